"""Miss rates of gates on chosen labels. Each experiment must also expose a narrowed bound."""

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from scipy.stats import binom, kstest

import riskcert as rc
from riskcert.bounds import proxy, two_means
from riskcert.gating.selection import rounds, sample
from riskcert.gating.selection.draw import uniforms_at
from riskcert.gating.selection.sampling import Sampling
from riskcert.metrics.losses import as_loss

ALPHA = 0.1
SCORE = {"metric": "score", "support": (0, 1), "alpha": ALPHA}


def misses(trial, count):
    return sum(trial(np.random.default_rng([7, seed])) for seed in range(count))


def check(trial, narrow, count=60):
    assert_covers(misses(trial, count), count, ALPHA)
    narrow()
    assert_caught(misses(trial, 30), 30, ALPHA)


@pytest.fixture
def no_radius(monkeypatch):
    """Narrows every bound to the sample's mean."""

    def narrow():
        def narrowed(summary, high, alpha):
            return summary.mean

        for module in (sample, proxy):
            monkeypatch.setattr(module, "dirichlet_upper", narrowed)

    return narrow


def miscalibrated(rng, size):
    """The labels follow neither model, and are likeliest where both are sure that they are not."""
    old = rng.uniform(0.02, 0.98, size)
    new = np.clip(old + rng.normal(0, 0.1, size), 0.01, 0.99)
    return (rng.random(size) < np.where(old < 0.15, 0.9, old)).astype(int), old, new


POPULATION = miscalibrated(np.random.default_rng(0), 5000)


def pool(rng, size):
    rows = rng.integers(len(POPULATION[0]), size=size)
    return tuple(column[rows] for column in POPULATION)


def change(loss, y, old, new):
    return (as_loss(loss).value(y, new) - as_loss(loss).value(y, old)).mean()


@pytest.mark.parametrize(
    ("loss", "size", "budget"), [("brier", 3000, 200), ("zero_one", 150, 100), ("brier", 120, 100)]
)
def test_miscalibrated_models_and_small_pools(loss, size, budget, no_radius):
    truth = change(loss, *POPULATION)

    def trial(rng):
        y, old, new = pool(rng, size)
        selection = rc.select(old, new, loss, budget=budget, rounds=1, alpha=ALPHA, rng=rng)
        return selection.gate(y[selection.rows]).upper < truth

    check(trial, no_radius)


def test_harm_where_the_draw_is_least_likely_to_look(monkeypatch):
    """Both models call the harmed rows safe, so they get the least priority that is allowed."""

    def trial(rng):
        hidden, y = rng.random(3000) < 0.005, rng.integers(2, size=3000)
        old, new = 0.5 + 0.1 * (2 * y - 1), 0.5 + 0.11 * (2 * y - 1)
        old[hidden], new[hidden], y[hidden] = 1e-3, 3.6e-5, 1
        selection = rc.select(old, new, "log", budget=4, alpha=ALPHA, rng=rng)
        return selection.gate(y[selection.rows]).released

    assert 0.005 * np.log(1e-3 / 3.6e-5) > 0.995 * np.log(0.61 / 0.6)
    check(trial, lambda: monkeypatch.setattr(sample.LabelledSample, "most", lambda *_: 0.0))


def test_a_look_after_every_round(monkeypatch):
    def trial(rng):
        old, new = rng.random((2, 1000)) < 0.5
        selection = rc.select(ids=range(1000), budget=20, rng=rng, **SCORE | {"alpha": 0.3})
        for _ in range(5):
            if selection.gate(None, old[selection.rows], new[selection.rows]).released:
                return True
            selection = selection.next_round()
        return False

    assert_covers(misses(trial, 50), 50, 0.3)
    monkeypatch.setattr(rounds.Rounds, "share", lambda *_: 1.5)
    assert_caught(misses(trial, 50), 50, 0.3)


@pytest.mark.parametrize("schedule", [(50, None), (50, 4), (None, None), (10**6, None)])
@pytest.mark.parametrize("size", [1, 99, 101, 14_042, 10**8])
def test_the_rounds_share_one_alpha(schedule, size):
    plan = rounds.Rounds(*schedule)
    assert sum(plan.share(k + 1, size) for k in range(plan.last(size))) == pytest.approx(1)


def test_a_benchmark_sorted_by_task_may_stop_early(no_radius):
    """The candidate wins the first tasks and loses the last, and is no better overall."""
    old = np.repeat([0, 1, 1], [100, 100, 100])
    new = np.repeat([1, 1, 0], [100, 100, 100])

    def trial(rng):
        selection = rc.select(ids=range(300), rng=rng, **SCORE)
        heads = (selection.rows[:stop] for stop in selection.stops)
        return any(selection.gate(None, old[rows], new[rows]).released for rows in heads)

    check(trial, no_radius, 40)


@pytest.mark.parametrize("way", ["proxy", "select", "steer"])
def test_a_judge_that_favours_the_candidate(way, no_radius):
    def trial(rng):
        old, new = 1.0 * (rng.random((2, 1500)) < 0.6)
        judge = old, np.maximum(new, rng.random(1500) < 0.1)
        if way == "proxy":
            unscored = np.where(np.arange(1500) < 300, 0, np.nan)
            return rc.gate(None, old + unscored, new + unscored, proxy=judge, **SCORE).upper < 0
        options = {"budget": 300, "rounds": 1, "steer": way == "steer", "rng": rng}
        selection = rc.select(proxy=judge, **options, **SCORE)
        return selection.gate(None, old[selection.rows], new[selection.rows]).upper < 0

    check(trial, no_radius, 30)


@pytest.mark.parametrize("metric", ["recall", "f1"])
def test_ratios(metric, no_radius):
    y, old, new = POPULATION
    truth = rc.gate(y, old, new, metric, accept="no-skill").estimate

    def trial(rng):
        y, old, new = pool(rng, 2000)
        options = {"budget": 200, "rounds": 1, "alpha": ALPHA, "margin": -truth, "rng": rng}
        selection = rc.select(old, new, metric, **options)
        return selection.gate(y[selection.rows]).released

    check(trial, no_radius, 30)


def test_a_guard_with_groups(no_radius):
    """The candidate's error is the incumbent's, mirrored, so no guarded part of it is better."""

    def trial(rng):
        shift = rng.exponential(size=1200)
        y = np.repeat(rng.normal(size=400), 3)
        options = {"guard": True, "groups": np.arange(1200) // 3, "alpha": ALPHA, "rng": rng}
        selection = rc.select(shift, -shift, "mae", budget=60, rounds=1, **options)
        return selection.gate(y[selection.rows]).upper < 0

    check(trial, no_radius, 40)


def test_labels_that_go_missing_when_they_are_bad():
    def trial(rng, missing):
        y, new = 1.0 * (rng.random((2, 400)) < 0.5)
        selection = rc.select(1 - new, new, "accuracy", budget=60, alpha=ALPHA, rng=rng)
        rows = selection.rows
        labels = np.where((y != new)[rows] & (rng.random(60) < 0.5), missing(new[rows]), y[rows])
        return selection.gate(labels, missing="worst").released

    assert_covers(misses(lambda rng: trial(rng, lambda new: np.nan), 80), 80, ALPHA)
    assert_caught(misses(lambda rng: trial(rng, lambda new: new), 20), 20, ALPHA)


@pytest.mark.parametrize("usable", [0.02, 0.1, 0.13, 1.0])
def test_bounds_on_the_chance_of_being_drawn(usable):
    """Exact: the chance is the least of `usable` and the next uniform, which has a Beta law."""
    size, budget, level = 200, 20, 0.05
    counts = np.arange(budget + 1)
    ran_out = [Sampling(pool=size, drawn=k, steered_by="").share_bounds(level) for k in counts]
    low, high = Sampling(pool=size, drawn=budget, cutoff=1, steered_by="").share_bounds(level)
    chances = binom.pmf(counts, size, usable)

    def next_is_below(share):
        return binom.sf(budget, size, min(share, usable))

    too_high = chances @ [each.low > usable for each in ran_out] + next_is_below(low)
    too_low = chances @ [each.high < usable for each in ran_out]
    too_low += next_is_below(usable) - next_is_below(high)
    assert max(too_high, too_low) <= level
    assert usable < 1 or min(too_high, too_low) == pytest.approx(level, rel=1e-5)


@pytest.mark.parametrize("ratio", [0.01, 0.3, 1, 20])
def test_two_means_share_their_level_exactly(ratio):
    pairs = two_means.level_pairs(ratio, 0.05)
    first, second = np.random.default_rng(0).random((2, 200_000))
    fails = np.all([(first <= a) | (second <= b) for a, b in pairs], axis=0)
    assert_covers(fails.sum(), fails.size, 0.05)
    assert_caught(fails.sum(), fails.size, 0.047)


def test_the_draw_is_uniform_and_unrelated_to_its_neighbours():
    numbers = uniforms_at(np.arange(50_000), stream=12345)
    assert kstest(numbers, "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 0.015
