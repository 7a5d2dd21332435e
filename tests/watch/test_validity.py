"""Miss rates with a look after every batch, judged on what `apply` serves."""

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from populations import Population, classification

import riskcert as rc
from riskcert.watching.criterion import CriterionEvidence

ALPHA, RUNS = 0.2, 100


def looks(population, seed, batches, size, repeats=1, grouped=False, **options):
    rng, watch = (
        np.random.default_rng(seed),
        rc.Watch(population.loss, accept="no-skill", **options),
    )
    for batch in range(batches):
        rows = np.repeat(rng.integers(len(population.y), size=size), repeats)
        columns = {name: column[rows] for name, column in population.columns.items()}
        if grouped:
            columns["groups"] = batch * size + np.arange(rows.size) // repeats
        candidates = {name: column[rows] for name, column in population.candidates.items()}
        y = None if population.loss == "loss" else population.y[rows]
        yield watch.update(y, population.incumbent[rows], candidates, **columns)


def tie(**columns):
    """Each model is right just where the other is wrong."""
    return Population(
        np.ones(2), np.array([0.0, 1]), {"new": np.array([1.0, 0])}, "zero_one", columns
    )


def ever(runs, event):
    return sum(any(map(event, run)) for run in runs)


def test_a_tie_is_seldom_called_either_way_though_a_rerun_gate_often_calls_it():
    runs = [list(looks(tie(), seed, 15, 40, alpha=ALPHA)) for seed in range(RUNS)]
    assert_covers(ever(runs, lambda d: d.released), RUNS, ALPHA)
    assert_covers(ever(runs, lambda d: d.outcome == "worse"), RUNS, ALPHA)
    assert_caught(ever(runs, lambda d: d.estimate + (d.upper - d.estimate) / 4 < 0), RUNS, ALPHA)


def test_rare_large_harm():
    new = np.r_[1.0, np.full(249, -1 / 249)]
    population = Population(np.zeros(250), np.zeros(250), {"new": new}, "loss")

    def released(most):
        runs = (looks(population, s, 4, 100, alpha=ALPHA, max_change=most) for s in range(RUNS))
        return ever(runs, lambda d: d.released)

    assert_covers(released(1.0), RUNS, ALPHA)
    population.candidates["new"] = np.minimum(new, 0.01)
    assert_caught(released(0.01), RUNS, ALPHA)


def test_repeated_rows_are_valid_only_as_groups():
    def released(grouped):
        runs = (looks(tie(), s, 5, 10, 30, grouped, alpha=ALPHA) for s in range(RUNS))
        return ever(runs, lambda d: d.released)

    assert_covers(released(True), RUNS, ALPHA)
    assert_caught(released(False), RUNS, ALPHA)


@pytest.mark.parametrize("options", [{"guard": True}, {"blend": True}], ids=str)
def test_the_frozen_guard_certifies_what_is_served_and_not_the_raw_model(options):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    new = y + np.where(np.arange(2000) < 4, 2000.0, rng.normal(0, 0.5, 2000))
    population = Population(y, y + rng.normal(size=2000), {"new": new}, "absolute")
    runs = [
        list(looks(population, s, 3, 150, burn_in=30, alpha=ALPHA, **options)) for s in range(40)
    ]
    assert sum(run[-1].released for run in runs) > 30
    assert_covers(sum(population.misses(run) > 0 for run in runs), 40, ALPHA)
    assert_caught(ever(runs, lambda d: population.change(new) > d.upper), 40, ALPHA)


def test_useless_blends_are_seldom_released():
    rng = np.random.default_rng(1)
    y = np.tile([-1.0, 1.0], 200)
    candidates = {name: np.repeat(rng.normal(0, 0.5, 200), 2) for name in "ab"}
    population = Population(y, np.zeros(400), candidates, "huber:5")
    options = {"alpha": ALPHA, "blend": True, "burn_in": 20}
    runs = [list(looks(population, s, 3, 100, **options)) for s in range(40)]
    assert_covers(ever(runs, lambda d: d.released), 40, ALPHA)


def test_weights_that_reverse_the_verdict():
    old, new = np.array([0.0, 0, 0, 1]), np.array([1.0, 1, 1, 0])

    def released(weights):
        columns = {"sample_weight": np.array(weights)}
        population = Population(np.ones(4), old, {"new": new}, "zero_one", columns)
        runs = (looks(population, s, 4, 40, alpha=ALPHA, max_weight=3) for s in range(60))
        return ever(runs, lambda d: d.released)

    assert_covers(released([1.0, 1, 1, 3]), 60, ALPHA)
    assert_caught(released([1.0, 1, 1, 1]), 60, ALPHA)


def test_a_relative_margin_at_its_edge():
    population = Population(
        np.zeros(4), np.array([1.0, 1, 0, 0]), {"new": np.array([0.0, 0, 1, 0])}, "loss"
    )

    def released(relative):
        options = {"alpha": ALPHA, "support": (0, 1), "relative_margin": relative}
        return ever(
            (looks(population, s, 4, 150, **options) for s in range(50)), lambda d: d.released
        )

    assert_covers(released(0.5), 50, ALPHA)
    assert_caught(released(0.2), 50, ALPHA)


def test_a_slice_at_the_edge_of_its_margin():
    old, new = np.array([0.0, 1, 0, 0]), np.array([1.0, 0, 1, 1])
    columns = {"slices": np.array(list("aabb"))}
    population = Population(np.ones(4), old, {"new": new}, "zero_one", columns)

    def released(margin):
        runs = (looks(population, s, 4, 80, alpha=ALPHA, slice_margin=margin) for s in range(50))
        return ever(runs, lambda d: d.released)

    assert_covers(released(0.0), 50, ALPHA)
    assert_caught(released(-0.3), 50, ALPHA)


def test_fixes_three_percent_breaks_two_is_released_by_8500_rows():
    old, new = np.repeat([[0.0, 1, 1], [1, 0, 1]], [3, 2, 95], axis=1)
    population = Population(np.ones(100), old, {"new": new}, "zero_one")
    assert ever((looks(population, s, 10, 850) for s in range(100)), lambda d: d.released) >= 80


def test_a_released_blend_takes_most_of_the_gain():
    y, incumbent, candidates = classification()
    equal = candidates["equal"]
    population = Population(y, incumbent, {"equal": equal}, "log")
    best = min(population.change(incumbent + w * (equal - incumbent)) for w in np.linspace(0, 1, 9))
    runs = (looks(population, seed, 40, 150, blend=True) for seed in range(8))
    first = [next(d for d in run if d.released) for run in runs]
    assert np.mean([population.served_change(d) / best for d in first]) > 0.6


def test_a_burn_in_among_mingled_groups_does_not_take_the_large_ones():
    """The update gains on groups of one row as much as it loses on groups of 30."""

    def released(seed):
        rng = np.random.default_rng(seed)
        large = rng.random(120) < 0.5
        groups = rng.permutation(np.repeat(np.arange(120), np.where(large, 30, 1)))
        old, watch = np.ones(groups.size), rc.Watch("absolute", ALPHA, guard=True, average="groups")
        return watch.update(0 * old, old, 2.0 * large[groups], groups=groups).released

    assert_covers(sum(map(released, range(40))), 40, ALPHA)


@pytest.mark.parametrize("require", [[], ["recall >= 0.4", "f1 >= 0.5 for each slice"]])
def test_the_ways_to_be_proved_worse_share_one_alpha(monkeypatch, require):
    levels, looked = {False: 0.0, True: 0.0}, CriterionEvidence.looked

    def recorded(evidence, question, low, *others):
        levels[question.in_slice] += low
        return looked(evidence, question, low, *others)

    monkeypatch.setattr(CriterionEvidence, "looked", recorded)
    rc.Watch("brier", ALPHA, require=require).update([1], [0.5], [0.6], slices=["first"])
    total = levels[False] + sum(levels[True] / k for k in range(1, 1001))
    assert 0.99 * ALPHA < total <= ALPHA
