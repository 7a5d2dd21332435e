"""`strata`, through the gate."""

import numpy as np
import pandas as pd
import pytest
from coverage_checks import assert_caught, assert_covers

import riskcert as rc

RNG = np.random.default_rng(0)
SIZES = [100, 135, 152, 270, 545, 1_534]
TASK = RNG.permutation(np.repeat(list("abcdef"), SIZES))
N = TASK.size
OLD = 1.0 * (RNG.random(N) < np.where(TASK == "f", 0.4, 0.6))
NEW = np.where(RNG.random(N) < 0.3, RNG.random(N) < np.where(TASK == "f", 0.4, 0.9), OLD)
WEIGHT = RNG.uniform(1, 2, N)
SCORE = {"metric": "score", "support": (0, 1)}


def macro(values, weights=None):
    weights = np.ones(N) if weights is None else weights
    return np.mean([np.average(values[t == TASK], weights=weights[t == TASK]) for t in "abcdef"])


def gate(old=OLD, new=NEW, **options):
    return rc.gate(None, old, {"new": new}, **{**SCORE, "strata": TASK, **options})


def assert_values(decision, old, new):
    result = decision.criteria[0]
    assert (result.incumbent, result.candidate) == pytest.approx((old, new))
    assert result.lower < result.change < result.upper


def test_a_clear_gain_in_the_average_of_six_tasks_is_released():
    decision = gate()
    assert decision.released
    assert_values(decision, macro(OLD), macro(NEW))
    assert decision.criteria[0].lower > 0.6 * decision.criteria[0].change


def test_a_gain_in_the_largest_task_does_not_hide_harm_in_the_small_ones():
    """The average over the tasks does not change, though that over the rows rises."""
    rng, task = np.random.default_rng(1), np.repeat(["small", "large"], [20, 200])
    releases = np.zeros(2)
    for _ in range(60):
        moved = rng.random(220) < 0.3
        old, new = 1.0 * (moved & (task == "small")), 1.0 * (moved & (task == "large"))
        releases += [gate(old, new, strata=strata).released for strata in (task, None)]
    assert_covers(releases[0], 60, 0.05)
    assert_caught(releases[1], 60, 0.05)


def test_margins_relative_margins_and_fixed_limits():
    result = gate().criteria[0]
    for short, met in ((2.5, True), (0.5, False)):
        gain = result.change - short * (result.change - result.lower)
        demands = [
            {"margin": gain},
            {"relative_margin": gain / result.incumbent},
            {"require": f"score >= {result.incumbent + gain:.6f}"},
        ]
        assert [gate(**demand).released for demand in demands] == [met] * 3


def test_repeats_of_an_item_count_once():
    repeated = [np.tile(each, 4) for each in (OLD, NEW, TASK, np.arange(N))]
    decision = gate(*repeated[:2], strata=repeated[2], groups=repeated[3])
    assert (decision.lower, decision.upper) == pytest.approx((gate().lower, gate().upper))


def test_groups_whose_two_averages_disagree_stop_a_gate_and_a_ranking():
    """The candidate wins every group of one row, and loses the large groups that hold most rows."""
    sizes = np.tile([1] * 9 + [30], 20)
    groups = np.repeat(np.arange(sizes.size), sizes)
    old = 1.0 * (sizes[groups] > 1)
    options = {**SCORE, "groups": groups, "strata": groups < 50}
    with pytest.raises(rc.InputError):
        gate(old, 1 - old, **options)
    with pytest.raises(rc.InputError):
        rc.rank({"old": old, "new": 1 - old}, **options)
    decision = gate(old, 1 - old, **options, average="groups")
    assert decision.released
    assert decision.criteria[0].per_row == pytest.approx((30 / 39, 9 / 39))


def test_with_weights_or_per_each_stratum_has_its_own_ratio():
    weighted = gate(sample_weight=WEIGHT, max_weight=2)
    assert_values(weighted, macro(OLD, WEIGHT), macro(NEW, WEIGHT))
    per = gate(OLD * WEIGHT, NEW * WEIGHT, per=WEIGHT, max_per=2, support=(0, 2))
    assert_values(per, macro(OLD, WEIGHT), macro(NEW, WEIGHT))
    assert weighted.released
    assert per.released


def test_recall_and_a_stratum_in_which_it_is_undefined():
    y = (np.arange(N) % 3 > 0).astype(int)
    old, new = (np.where(y, each, 0.0) for each in (OLD, NEW))
    assert_values(rc.gate(y, old, new, "recall", strata=TASK), macro(OLD, y), macro(NEW, y))
    y[TASK == "a"] = 0
    with pytest.raises(rc.InputError):
        rc.gate(y, old, new, "recall", strata=TASK)


def test_rmse_is_the_root_of_the_average_mean_square():
    rng = np.random.default_rng(2)
    y = rng.uniform(0.3, 0.7, N)
    old, new = (y + rng.uniform(-size, size, N) for size in (0.3, 0.15))
    decision = rc.gate(y, old, new, "rmse", strata=TASK, target_range=(0, 1))
    assert decision.released
    assert_values(decision, *(np.sqrt(macro((each - y) ** 2)) for each in (old, new)))


def test_a_slice_that_is_one_stratum_has_its_plain_bound():
    each = {"slices": {"task": TASK}, "slice_margin": -0.2}
    for ours, plain in zip(
        *(gate(**each, strata=s).criteria[1].slices for s in (TASK, None)), strict=True
    ):
        assert (ours.lower, ours.upper) == pytest.approx((plain.lower, plain.upper))


def test_a_task_that_is_much_worse_holds_back_the_release():
    new = np.where(TASK == "a", OLD * (np.arange(N) % 3 > 0), np.maximum(NEW, np.arange(N) % 2))
    assert gate(new=new).released
    assert not gate(new=new, slices={"task": TASK}).released


def test_a_blend_is_served_with_no_guard():
    y = NEW.astype(int)
    decision = rc.gate(y, np.full(N, 0.5), 0.3 + 0.4 * OLD, "brier", blend=True, strata=TASK)
    assert decision.released
    assert not decision.guard


def test_partitions_give_the_same_bounds_as_arrays():
    dd = pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"old": OLD, "new": NEW, "task": TASK}).sort_values("task")
    frame = dd.from_pandas(table.reset_index(drop=True), npartitions=4)
    found = gate(frame["old"], frame["new"], strata=frame["task"])
    assert (found.lower, found.upper) == pytest.approx((gate().lower, gate().upper))


def test_the_plan_allows_for_the_strata():
    plan = rc.plan(None, OLD, {"new": NEW}, strata=TASK, **SCORE)
    rng, task = np.random.default_rng(3), np.unique(TASK, return_inverse=True)[1]
    sizes = np.round(np.array(SIZES) * plan.rows / N).astype(int)
    releases = 0
    for _ in range(50):
        rows = np.concatenate(
            [rng.choice(np.flatnonzero(task == t), n) for t, n in enumerate(sizes)]
        )
        releases += gate(OLD[rows], NEW[rows], strata=TASK[rows]).released
    assert 30 <= releases <= 48


def test_a_group_in_two_strata_is_refused():
    with pytest.raises(rc.InputError) as caught:
        gate(groups=np.arange(N) // 2)
    assert caught.value.where


@pytest.mark.parametrize(
    "options", [{"trim": True}, {"guard": True}, {"per": WEIGHT}, {"sample_weight": WEIGHT}]
)
def test_what_has_no_bound_is_refused(options):
    with pytest.raises(rc.AssumptionError):
        rc.gate(OLD.astype(int), 0.2 + 0.6 * OLD, 0.1 + 0.8 * OLD, "brier", strata=TASK, **options)
