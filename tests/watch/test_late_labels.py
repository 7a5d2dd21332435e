"""Labels that arrive late, and sooner for one outcome than for the other."""

import numpy as np
import pandas as pd
import pytest
from coverage_checks import assert_caught, assert_covers
from populations import classification

import riskcert as rc

Y, OLD, MODELS = classification(1200)
NEW, IDS, ALPHA = MODELS["better"], np.arange(1200), 0.2


def figures(decision):
    return decision.n, decision.estimate, decision.lower, decision.upper


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"loss": "brier"}, {"groups": IDS // 7 % 50 + IDS // 350 * 50}),
        ({"loss": "log", "guard": True}, {"sample_weight": 1.0 + IDS % 3, "slices": IDS % 2}),
        ({"loss": "auc"}, {}),
        ({"loss": "f1"}, {}),
        ({"loss": "rmse", "target_range": (0, 1)}, {}),
    ],
)
def test_labels_in_any_order_end_in_the_decision_of_labels_on_time(options, columns, tmp_path):
    watch, order = rc.Watch(**options), np.random.default_rng(0).permutation(1200)
    assert watch.update(None, OLD, NEW, ids=IDS, **columns).waiting == 1200
    for ids in np.array_split(order[np.argsort(order // 300, kind="stable")], 7):
        rc.save_watch(watch, tmp_path / "state.json")
        watch = rc.load_watch(tmp_path / "state.json")
        decision = watch.label(ids, Y[ids])
        assert decision.n + decision.waiting == 1200
    on_time = rc.Watch(**options).update(Y, OLD, NEW, **columns)
    assert figures(decision) == pytest.approx(figures(on_time), rel=1e-4)


def test_delays_do_not_choose_the_burn_in_among_mingled_groups():
    groups, options = IDS % 2 + IDS // 4 * 2, {"loss": "log", "guard": True, "average": "groups"}
    watch = rc.Watch(**options)
    watch.update(None, OLD, NEW, ids=IDS, groups=groups)
    for ids in np.array_split(IDS, 6):
        decision = watch.label(ids, Y[ids])
    on_time = rc.Watch(**options).update(Y, OLD, NEW, groups=groups)
    assert figures(decision) == pytest.approx(figures(on_time), rel=1e-4)


@pytest.mark.parametrize("empty", [None, np.nan, "", pd.NA])
def test_rows_count_up_to_the_first_empty_label_and_may_be_given_again(empty):
    watch, ids = rc.Watch("accuracy"), list("abcd")
    decision = watch.update(["cat", empty, "dog", empty], ["cat"] * 4, ["dog"] * 4, ids=ids)
    assert (decision.n, decision.waiting) == (1, 3)
    assert "'b'" in decision.first_waiting
    assert "Waiting for labels: 3 rows" in str(decision)
    decision = watch.update([empty, "dog"], ["cat"] * 2, ["dog"] * 2, ids=ids[:2])
    assert (decision.n, decision.waiting, decision.estimate) == (3, 1, pytest.approx(-1 / 3))


def test_named_class_columns_keep_their_meaning_while_they_wait():
    old, new = (pd.DataFrame({"spam": p, "ham": 1 - p}) for p in (OLD, NEW))
    watch = rc.Watch("brier")
    watch.update(None, old, {"new": new[["ham", "spam"]]}, ids=IDS)
    decision = watch.label(IDS, np.array(["ham", "spam"])[Y])
    assert decision.estimate == pytest.approx(
        rc.gate(np.array(["ham", "spam"])[Y], old, {"new": new}, "brier").estimate
    )


def test_faults_are_reported_while_they_can_be_corrected():
    watch = rc.Watch("brier")
    with pytest.raises(rc.InputError, match="give `ids`"):
        watch.update([1, np.nan], [0.5, 0.5], [0.5, 0.6])
    with pytest.raises(rc.InputError) as caught:
        watch.update(None, [0.5, 0.5], [0.5, 7.5], ids=[1, 2])
    assert caught.value.where == "row 1"
    watch.update(None, [0.5, 0.5], [0.5, 0.6], ids=[1, 2])
    with pytest.raises(rc.InputError, match="other values"):
        watch.update(None, [0.5], [0.9], ids=[2])
    with pytest.raises(rc.InputError, match="has the id '3'"):
        watch.label([3], [1])
    watch.label([2], ["maybe"])
    with pytest.raises(rc.InputError, match="maybe"):
        watch.label([1], [0])
    assert watch.label([1.0, 2.0], [0, 1]).n == 2


def sooner_for_positives(seed, in_order):
    """The candidate is the incumbent's mirror image: as good overall, but better on positives."""
    rng, ids = np.random.default_rng(seed), np.arange(400)
    y, strong = rng.integers(2, size=400), rng.random((2, 400)) < 0.6
    right = np.array([strong[0] | (y == 0), strong[1] | (y == 1)])
    old, new = 0.1 + 0.8 * (right == y)
    known = ids + rng.exponential(np.where(y, 2, 80))
    watch, before = rc.Watch("brier", ALPHA, accept="no-skill"), -1
    if in_order:
        watch.update(None, old, new, ids=ids)
    for now in (60, 120, 240, 400, 600, np.inf):
        rows, before = np.flatnonzero((before < known) & (known <= now)), now
        decision = (
            watch.label(rows, y[rows]) if in_order else watch.update(y[rows], old[rows], new[rows])
        )
        if decision.released:
            return True
    return False


def test_positives_that_are_labelled_sooner_do_not_raise_the_miss_rate():
    assert_covers(sum(sooner_for_positives(seed, True) for seed in range(60)), 60, ALPHA)
    assert_caught(sum(sooner_for_positives(seed, False) for seed in range(20)), 20, ALPHA)
