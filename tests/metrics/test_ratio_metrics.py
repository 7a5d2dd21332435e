"""Precision, F-beta, their macro averages and balanced accuracy, through the gate."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import riskcert as rc
from riskcert.bounds.cells import CellSample
from riskcert.bounds.ratios import PairedRatios, cell_codes
from riskcert.data import arrays
from riskcert.metrics import ratios
from riskcert.metrics.ratios import RatioEvidence

N = 6_000
RNG = np.random.default_rng(0)
Y = (RNG.random(N) < 0.3).astype(int)
SHARED = RNG.normal(size=N)
OLD, NEW = (1 / (1 + np.exp(1 - s * (Y - 0.5) - SHARED - RNG.normal(0, 0.3, N))) for s in (1, 2))
WEIGHT, GROUP, REGION = RNG.uniform(0, 2, N), RNG.integers(0, 2_000, N), RNG.choice(["n", "s"], N)
CLASS = RNG.choice(4, N, p=[0.4, 0.3, 0.2, 0.1])
NOISE = RNG.normal(size=(N, 4))
OLD_4, NEW_4 = (np.exp(s * np.eye(4)[CLASS] + NOISE) for s in (1.0, 1.6))
OLD_4, NEW_4 = (each / each.sum(axis=1, keepdims=True) for each in (OLD_4, NEW_4))

BINARY = {
    "precision": sk.precision_score,
    "f1": sk.f1_score,
    "f2": partial(sk.fbeta_score, beta=2),
    "f0.5": partial(sk.fbeta_score, beta=0.5),
    "fbeta:3.141": partial(sk.fbeta_score, beta=3.141),
    "f1_micro": partial(sk.f1_score, average="micro"),
}
MACRO = {
    "macro_f1": partial(sk.f1_score, average="macro"),
    "f1_macro": partial(sk.f1_score, average="macro"),
    "macro_fbeta:0.7": partial(sk.fbeta_score, beta=0.7, average="macro"),
    "precision_macro": partial(sk.precision_score, average="macro"),
    "recall_macro": partial(sk.recall_score, average="macro"),
    "balanced_accuracy": sk.balanced_accuracy_score,
}
SAMPLING = {
    "rows": ({}, None),
    "weights": ({"sample_weight": WEIGHT, "max_weight": 2}, WEIGHT),
    "pooled": ({"groups": GROUP, "average": "rows", "max_group_size": 12}, None),
    "groups": (
        {"groups": GROUP, "average": "groups", "sample_weight": WEIGHT, "max_weight": 2},
        WEIGHT / np.bincount(GROUP)[GROUP],
    ),
}


def assert_matches(result, score, y, old, new, weight=None):
    expected = [score(y, predicted, sample_weight=weight) for predicted in (old, new)]
    assert [result.incumbent, result.candidate] == pytest.approx(expected)
    assert result.higher_is_better
    assert result.lower < result.change < result.upper


@pytest.mark.parametrize(
    ("name", "sampling"),
    [*product(BINARY | MACRO, ["rows"]), *product(["precision", "f2"], list(SAMPLING)[1:])],
)
def test_two_classes_have_scikit_learns_values_at_each_models_threshold(name, sampling):
    options, weight = SAMPLING[sampling]
    thresholds = {"incumbent": 0.35, "new": 0.38}
    decision = rc.gate(Y, OLD, {"new": NEW}, name, threshold=thresholds, **options)
    assert decision.released
    assert_matches(decision.criteria[0], (BINARY | MACRO)[name], Y, OLD > 0.35, NEW > 0.38, weight)


@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize("name", ["macro_f1", "precision_macro", "balanced_accuracy"])
def test_many_classes_have_scikit_learns_values(name, sampling):
    options, weight = SAMPLING[sampling]
    decision = rc.gate(CLASS, OLD_4, {"new": NEW_4}, name, **options)
    assert decision.released
    predicted = OLD_4.argmax(axis=1), NEW_4.argmax(axis=1)
    assert_matches(decision.criteria[0], MACRO[name], CLASS, *predicted, weight)


def test_predicted_labels_give_the_same_result_as_probabilities():
    names = np.array(["ant", "bee", "cat", "dog"])
    labels = [names[each] for each in (CLASS, OLD_4.argmax(axis=1), NEW_4.argmax(axis=1))]
    assert rc.gate(*labels, "macro_f1").upper == rc.gate(CLASS, OLD_4, NEW_4, "macro_f1").upper
    labels = [np.where(each, "fraud", "ok") for each in (Y, OLD > 0.5, NEW > 0.5)]
    assert rc.gate(*labels, "f1", positive="fraud").upper == rc.gate(Y, OLD, NEW, "f1").upper


@pytest.mark.parametrize("name", BINARY | MACRO)
def test_a_metrics_own_name_finds_it_again(name):
    metric = rc.as_metric(name)
    assert vars(rc.as_metric(metric.name)) == vars(metric)


def test_the_gate_reports_the_bounds_of_the_cells():
    ratios = PairedRatios(CellSample.of(cell_codes(Y, OLD > 0.5, NEW > 0.5)), 0.5)
    result = rc.gate(Y, OLD, NEW, "f1").criteria[0]
    assert (result.lower, result.upper) == (ratios.lower(0.05), ratios.upper(0.05))


@pytest.mark.parametrize("name", ["f1", "macro_f1", "balanced_accuracy"])
def test_margins_relative_margins_and_fixed_limits(name):
    result = rc.gate(Y, OLD, NEW, name).criteria[0]
    radius = result.change - result.lower
    for short, met in ((2.0 * radius, True), (0.3 * radius, False)):
        gain = result.change - short
        demands = [
            {"metric": name, "margin": gain},
            {"metric": name, "relative_margin": gain / result.incumbent},
            {"require": f"{name} >= {result.incumbent + gain:.6f}"},
        ]
        assert [rc.gate(Y, OLD, NEW, **demand).released for demand in demands] == [met] * 3


def test_a_list_a_blend_and_slices():
    decision = rc.gate(
        Y,
        OLD,
        {"worse": OLD * 0.7, "new": NEW},
        "f1",
        blend=True,
        slices={"region": REGION},
        require="precision >= incumbent for each region",
    )
    served = decision.apply(OLD, {"worse": OLD * 0.7, "new": NEW})
    assert decision.released
    assert_matches(decision.criteria[0], sk.f1_score, Y, OLD > 0.5, served > 0.5)
    for result, level in zip(decision.criteria[1].slices, "ns", strict=True):
        inside = level == REGION
        assert_matches(result, sk.precision_score, *(x[inside] > 0.5 for x in (Y, OLD, served)))


@pytest.mark.parametrize("sampling", SAMPLING)
def test_partitions_give_the_same_bounds_as_arrays(sampling):
    dd = pytest.importorskip("dask.dataframe")
    options = SAMPLING[sampling][0]
    arrays = {key: value for key, value in options.items() if isinstance(value, np.ndarray)}
    frame = dd.from_pandas(pd.DataFrame({"y": Y, "old": OLD, "new": NEW, **arrays}), npartitions=3)
    lazy = options | {key: frame[key] for key in arrays}
    demands = {"metric": "f1", "require": "macro_f1 >= incumbent"}
    found = rc.gate(frame["y"], frame["old"], {"new": frame["new"]}, **demands, **lazy)
    expected = rc.gate(Y, OLD, {"new": NEW}, **demands, **options)
    for ours, theirs in zip(found.criteria, expected.criteria, strict=True):
        assert (ours.lower, ours.upper) == pytest.approx((theirs.lower, theirs.upper), abs=1e-5)


@pytest.mark.parametrize("name", ["precision", "f1", "macro_f1", "balanced_accuracy"])
def test_the_forecast_of_the_rows_needed_is_about_right(name):
    noise = np.random.default_rng(2).normal(0, 0.3, N)
    new = 1 / (1 + np.exp(1 - 1.2 * (Y - 0.5) - SHARED - noise))
    metric, criterion = rc.as_metric(name), rc.Criterion(metric=name)
    cell = cell_codes(Y, OLD > 0.4, new > 0.4)
    pilot = RatioEvidence(metric.ratios(CellSample.of(cell)), criterion, None)
    rng, n = np.random.default_rng(1), round(N * pilot.growth_needed(0.05))
    samples = (metric.ratios(CellSample.of(rng.choice(cell, n))) for _ in range(100))
    assert 65 <= sum(each.exceeds(1.0, 0.0, 0.05) for each in samples) <= 93


def test_a_model_that_predicts_no_positives_has_a_precision_of_zero():
    decision = rc.gate(Y, OLD, NEW * 0.4, "precision")
    assert (decision.criteria[0].candidate, decision.released) == (0, False)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["macro_f1", "balanced_accuracy"])
def test_a_class_with_no_rows_is_left_out_of_the_value_but_not_of_the_bound(name):
    wide = [np.column_stack([each, np.zeros(N)]) for each in (OLD_4, NEW_4)]
    result = rc.gate(CLASS, *wide, name, classes=range(5)).criteria[0]
    assert_matches(result, MACRO[name], CLASS, OLD_4.argmax(axis=1), NEW_4.argmax(axis=1))
    assert result.lower < result.change * 4 / 5 - 1 / 5


@pytest.mark.parametrize(
    "options",
    [
        {"sample_weight": WEIGHT},
        {"groups": GROUP, "average": "rows"},
        {"strata": REGION},
        {"per": WEIGHT},
        {"trim": True},
        {"metric": "fbeta:-1"},
        {"metric": "fbeta:nan"},
        {"metric": "fbeta:"},
        {"metric": "f1.2.3"},
        {"metric": "f1_weighted"},
    ],
)
def test_what_has_no_bound_is_refused(options):
    with pytest.raises(rc.InputError):
        rc.gate(Y, OLD, NEW, **{"metric": "f1", **options})


@pytest.mark.parametrize("name", ["macro_f1", "precision_macro"])
def test_a_class_that_only_one_model_predicts_cannot_buy_a_release(name):
    """Its score of 0 enters only that model's average, which outweighs a gain in the others."""
    y = CLASS % 3
    old, new = (np.where(cut < SHARED, (y + 1) % 3, y) for cut in (1.0, 1.5))
    new[:60] = 3
    old_value, new_value = (MACRO[name](y, each, zero_division=0) for each in (old, new))
    result = rc.gate(y, old, {"new": new}, name, classes=range(4)).criteria[0]
    assert (result.incumbent, result.candidate) == pytest.approx((old_value, new_value))
    assert result.lower < new_value - old_value < min(result.upper, 0)
    reverse = rc.gate(y, new, {"old": old}, name, classes=range(4)).criteria[0]
    assert reverse.lower < old_value - new_value < reverse.upper


def test_groups_past_the_limit_on_memory_are_refused_but_rows_have_no_limit(monkeypatch):
    entries = np.unique([GROUP, Y, OLD > 0.5, NEW > 0.5], axis=1).shape[1]
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 1_000)
    monkeypatch.setattr(ratios, "MOST_GROUP_ENTRIES", entries)
    gate = partial(rc.gate, Y, OLD, metric="f1")
    assert gate({"new": NEW}, groups=GROUP).released
    with pytest.raises(rc.InputError, match=f"{entries // 2:,}"):
        gate({"new": NEW, "other": NEW**2}, groups=GROUP)
    monkeypatch.setattr(ratios, "MOST_GROUP_ENTRIES", 1)
    assert gate({"new": NEW}, sample_weight=WEIGHT, max_weight=2).released


def test_f1_of_many_classes_and_an_unknown_label_are_refused():
    with pytest.raises(rc.InputError):
        rc.gate(CLASS, OLD_4, NEW_4, "f1")
    y = np.array(["ant", "bee", "cat"] * 100)
    new = np.where(np.arange(300) == 7, "eel", y)
    with pytest.raises(rc.InputError) as caught:
        rc.gate(y, y[::-1], new, "macro_f1")
    assert "7" in caught.value.where
