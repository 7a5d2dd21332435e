"""AUC, Gini, recall at a fixed rate and the uncertified estimates, through the gate."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import ks_2samp
from sklearn.metrics import average_precision_score, roc_auc_score

import riskcert as rc
from riskcert.bounds.auc import AucSample
from riskcert.data import arrays
from riskcert.data.columns import Columns
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import Settings
from riskcert.io.tables import open_table
from riskcert.metrics import held_rows, uncertified


def holdout(n=4000, seed=0, decimals=2):
    """Scores that are no probabilities, and that tie. The candidate is clearly better."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.3).astype(int)
    old = rng.normal(0.8 * y)
    new = old + 0.5 * y + 0.2 * rng.normal(size=n)
    return y, 600 + 50 * old.round(decimals), 600 + 50 * new.round(decimals)


@pytest.mark.parametrize("name", ["auc", "roc_auc", "gini"])
@pytest.mark.parametrize("weighted", [False, True])
def test_values_are_scikit_learns_and_only_the_better_model_is_released(name, weighted):
    y, old, new = holdout()
    w = np.random.default_rng(1).integers(0, 3, y.size) if weighted else None
    options = {"metric": name} | ({"sample_weight": w, "max_weight": 2} if weighted else {})
    decision = rc.gate(y, old, {"new": new}, **options)
    result, scale = decision.criteria[0], 2 if name == "gini" else 1
    expected = [scale * roc_auc_score(y, s, sample_weight=w) + 1 - scale for s in (old, new)]
    assert [result.incumbent, result.candidate] == pytest.approx(expected, abs=1e-12)
    assert decision.released
    assert 0 < result.lower < result.change < result.upper
    assert not rc.gate(y, new, {"old": old}, **options).released
    precisions = [average_precision_score(y, s, sample_weight=w) for s in (old, new)]
    assert decision.estimates["average precision"] == pytest.approx(precisions)


@pytest.mark.parametrize("sign", [1, -1])
def test_ks_is_scipys(sign):
    y, old, new = holdout(decimals=0)
    decision = rc.gate(y, old, {"new": sign * new}, metric="auc")
    expected = [ks_2samp(s[y == 1], s[y == 0]).statistic for s in (old, new)]
    assert decision.estimates["KS statistic"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["auc", "gini", "recall@fpr:0.2", "recall@budget:0.3"])
def test_limits_and_factors_are_met_only_well_short_of_the_estimate(name):
    y, old, new = holdout()
    result = rc.gate(y, old, {"new": new}, metric=name).criteria[0]
    for value, met in [(result.candidate - 0.1, True), (result.candidate - 0.004, False)]:
        forms = [f"{value}", f"incumbent * {value / result.incumbent}"]
        forms.append(f"incumbent + {abs(value - result.incumbent)}" if not met else "incumbent")
        for form in forms:
            assert rc.gate(y, old, {"new": new}, require=f"{name} >= {form}").released == met, form


@pytest.mark.parametrize("name", ["auc", "recall@fpr:0.1"])
def test_chunks_and_row_order_do_not_matter(name, monkeypatch):
    y, old, new = holdout()
    whole = rc.gate(y, old, {"new": new}, metric=name)
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 300)
    order = np.lexsort((new, y))
    chunked = rc.gate(y[order], old[order], {"new": new[order]}, metric=name)
    assert (chunked.lower, chunked.upper) == pytest.approx((whole.lower, whole.upper), abs=1e-7)
    assert pickle.loads(pickle.dumps(chunked)).upper == chunked.upper


@pytest.mark.parametrize("average", ["groups", "rows"])
def test_groups_give_the_weighted_auc_in_any_chunks(average, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 2000)
    y, old, new = holdout(9000)
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(6000), [1, 2] * 3000))
    options = {"max_group_size": 2} if average == "rows" else {}
    decision = rc.gate(y, old, {"new": new}, "auc", groups=groups, average=average, **options)
    w = 1 / np.bincount(groups)[groups] if average == "groups" else np.full(y.size, 0.5)
    result = decision.criteria[0]
    assert result.candidate == pytest.approx(roc_auc_score(y, new, sample_weight=w))
    direct = AucSample.of(y == 1, old, new, w, groups).upper(1, -1, 0.05)
    assert decision.upper == pytest.approx(direct, abs=1e-6)
    assert decision.released
    if average == "groups":
        assert result.per_row == pytest.approx([roc_auc_score(y, s) for s in (old, new)])


def test_copies_of_a_row_in_one_group_prove_no_more_than_the_row():
    y, old, new = holdout(1500)
    once = rc.gate(y, old, {"new": new}, metric="auc")
    copies = [np.repeat(column, 5) for column in (y, old, new, np.arange(y.size))]
    grouped = rc.gate(*copies[:2], {"new": copies[2]}, metric="auc", groups=copies[3])
    assert grouped.estimate == pytest.approx(once.estimate)
    assert once.upper < grouped.upper < 0


@pytest.mark.parametrize("name", ["auc", "recall@budget:0.3"])
def test_a_list_and_a_blend_release_what_they_measured(name):
    y, old, new = holdout()
    listed = rc.gate(y, old, {"noise": old[::-1], "new": new}, metric=name)
    assert listed.weights == {"new": 1.0}
    other = 600 + 50 * np.random.default_rng(5).normal(0.8 * y)
    blend = rc.gate(y, old, {"other": other}, metric=name, blend=True)
    assert 0 < blend.weights["other"] < 1
    served = rc.gate(y, old, {"served": blend.apply(old, {"other": other})}, metric=name)
    assert served.estimate == pytest.approx(blend.estimate)


def test_a_slice_with_one_class_is_unmet_and_the_others_are_measured():
    y, old, new = holdout()
    region = np.where((y == 0) & (np.arange(y.size) < 50), "c", np.array(["a", "b"] * 2000))
    policy = {"require": "auc >= incumbent for each region", "slices": {"region": region}}
    decision = rc.gate(y, old, {"new": new}, **policy)
    a, b, c = decision.criteria[0].slices
    assert (a.met, b.met, c.met, decision.released) == (True, True, False, False)
    assert math.isnan(c.change)
    assert a.candidate == pytest.approx(roc_auc_score(y[region == "a"], new[region == "a"]))


@pytest.mark.parametrize("name", ["auc", "recall@fpr:0.1"])
def test_plan_is_near_the_size_at_which_releases_begin(name):
    y, old, new = holdout(20_000)
    new = old + 0.3 * (new - old) + 10 * np.random.default_rng(1).normal(size=y.size)
    needed = rc.plan(y, old, {"new": new}, metric=name).rows
    rng = np.random.default_rng(2)

    def released(n):
        drawn = (rng.integers(y.size, size=round(n)) for _ in range(10))
        return sum(rc.gate(y[i], old[i], {"new": new[i]}, metric=name).released for i in drawn)

    assert released(needed / 2.5) <= 6 < released(needed * 1.5)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "recall@fpr:0.1", "groups": np.arange(100) // 2},
        {"metric": "recall@budget:0.1", "sample_weight": np.ones(100), "max_weight": 1},
        {"metric": "auc", "sample_weight": np.ones(100)},
        {"metric": "auc", "strata": np.arange(100) % 2},
    ],
)
def test_combinations_with_no_valid_bound_are_refused(options):
    y, old, new = holdout(100)
    with pytest.raises(rc.AssumptionError):
        rc.gate(y, old, {"new": new}, **options)


@pytest.mark.parametrize("name", ["recall@fpr:5", "recall@fpr:0", "recall@budget:nan"])
def test_a_rate_outside_the_unit_interval_is_refused(name):
    with pytest.raises(rc.InputError):
        rc.as_metric(name)


@pytest.mark.parametrize("name", ["ks", "average_precision", "roc_auc_ovr", "roc_auc_ovo_weighted"])
def test_an_uncertified_metric_is_no_criterion_and_its_remedy_is_one(name):
    y, old, new = holdout(100)
    nearest = rc.as_metric(name).certified_by
    assert rc.as_metric(nearest).certified_by is None
    for options in ({"metric": name}, {"metric": "auc", "require": f"{name} >= 0.1"}):
        with pytest.raises(rc.InputError) as caught:
            rc.gate(y, old, {"new": new}, **options)
        assert nearest in caught.value.remedies[0]


@pytest.mark.parametrize("kind", ["ovr", "ovo"])
@pytest.mark.parametrize("suffix", ["", "_weighted"])
def test_multiclass_auc_is_shown(kind, suffix):
    rng = np.random.default_rng(0)
    y = rng.choice(3, size=300, p=[0.6, 0.3, 0.1])
    old, new = (np.array([rng.dirichlet(1 + k * np.eye(3)[c]) for c in y]) for k in (1, 3))
    decision = rc.gate(y, old, {"new": new}, metric="brier", show=f"roc_auc_{kind}{suffix}")
    average = suffix[1:] or "macro"
    expected = [roc_auc_score(y, p, multi_class=kind, average=average) for p in (old, new)]
    assert list(decision.estimates.values()) == [pytest.approx(expected)]


@pytest.mark.parametrize("options", [{}, {"guard": True}, {"blend": True}])
@pytest.mark.parametrize("matrix", [False, True])
def test_a_loss_on_probabilities_shows_the_auc_of_what_is_served(options, matrix):
    y, *scores = holdout(decimals=1)
    old, new = (1 / (1 + np.exp(1 + (600 - s) / 70)) for s in scores)
    given = [np.column_stack([1 - p, p]) if matrix else p for p in (old, new)]
    decision = rc.gate(y, given[0], {"new": given[1]}, metric="brier", **options)
    served = decision.apply(given[0], {"new": given[1]})
    expected = [roc_auc_score(y, p) for p in (old, served[:, 1] if matrix else served)]
    assert decision.released
    assert decision.estimates["AUC"] == pytest.approx(expected, abs=1e-12)


def test_a_large_gate_on_a_loss_holds_no_rows_for_the_auc(monkeypatch):
    monkeypatch.setattr(uncertified, "MOST_COMPANION_ROWS", 1000)
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 300)
    y, *scores = holdout()
    old, new = (1 / (1 + np.exp(1 + (600 - s) / 70)) for s in scores)
    decision = rc.gate(y, old, {"new": new}, metric="brier")
    assert (decision.released, decision.estimates) == (True, {})


def test_bounds_found_on_demand_ignore_later_changes_to_the_arrays():
    def proved(overwrite):
        y, old, new = holdout()
        models = {"new": new, "half": (old + new) / 2}
        decision = rc.gate(y, old, models, metric="auc", require="recall@fpr:0.2 >= incumbent")
        if overwrite:
            models["half"][:] = 0
        return decision.candidates["half"].proved

    assert proved(overwrite=False) is proved(overwrite=True) is True


@pytest.mark.parametrize("source", ["arrays", "dask arrays", "dask frame", "file"])
def test_too_many_rows_are_refused_unread_if_their_number_is_known(source, monkeypatch, tmp_path):
    frame = pd.DataFrame(dict(zip(["y", "old", "new"], holdout(), strict=True)))
    table = arrays.ArrayTable(dict(frame.items()))
    if source == "file":
        frame.to_parquet(path := tmp_path / "holdout.parquet")
        table = open_table([path], list(frame))
    elif source != "arrays":
        lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
        counted = source == "dask arrays"
        table = pytest.importorskip("riskcert.dask.table").dask_table(
            {c: lazy[c].to_dask_array(lengths=True) if counted else lazy[c] for c in frame}
        )
    columns = Columns(target="y", incumbent="old", candidates={"new": "new"})
    monkeypatch.setattr(held_rows, "MOST_ROWS", 4000)
    assert gate_table(table, columns, Settings(metric="auc")).released
    monkeypatch.setattr(held_rows, "MOST_ROWS", 3999)
    if source != "dask frame":
        monkeypatch.setattr(table, "fold", lambda *_: pytest.fail("The rows were read."))
    with pytest.raises(rc.InputError, match="3,999"):
        gate_table(table, columns, Settings(metric="auc"))


@pytest.mark.parametrize("name", ["auc", "recall@fpr:0.2"])
def test_two_columns_of_logits_are_refused_and_their_probabilities_are_ranked(name):
    """The incumbent is better, but a shift of both its logits hides that in either column."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    shift, old, new = rng.normal([0 * y, 1.5 * y, 1.0 * y], [[3], [1], [1]])
    logits = np.column_stack([shift, shift + old]), np.column_stack([0 * new, new])
    assert roc_auc_score(y, logits[0][:, 1]) < roc_auc_score(y, logits[1][:, 1]) - 0.1
    with pytest.raises(rc.InputError):
        rc.gate(y, logits[0], {"new": logits[1]}, metric=name)
    with pytest.raises(rc.InputError):
        rc.gate(y, logits[0], {"new": logits[1]}, metric="f1", threshold=0)
    decision = rc.gate(y, softmax(logits[0], 1), {"new": softmax(logits[1], 1)}, metric=name)
    assert decision.lower > 0
    assert decision.estimate == pytest.approx(rc.gate(y, old, {"new": new}, metric=name).estimate)


@pytest.mark.parametrize("name", ["auc", "f1", "macro_f1", "balanced_accuracy"])
def test_weights_far_below_any_maximum_are_shown_and_prove_nothing(name):
    y, *scores = holdout(1000)
    old, new = (1 / (1 + np.exp(1 + (600 - s) / 70)) for s in scores)
    w = np.random.default_rng(1).random(y.size)
    result = rc.gate(y, old, {"new": new}, name, sample_weight=w, max_weight=1e200).criteria[0]
    assert (result.met, result.lower, result.upper) == (False, -1, 1)
    shown = rc.gate(y, old, {"new": new}, "brier", sample_weight=w, trim=True, show=name)
    assert shown.estimates[result.title] == pytest.approx((result.incumbent, result.candidate))


@pytest.mark.parametrize("name", ["auc", "recall@fpr:0.5"])
def test_tiny_and_constant_holdouts_retain_and_one_class_is_refused(name):
    for y in ([0, 1], [0, 1, 1], [0, 0, 1] * 700):
        decision = rc.gate(y, np.zeros(len(y)), {"new": np.ones(len(y))}, metric=name)
        assert (decision.released, decision.estimate) == (False, 0)
        assert decision.lower < 0 < decision.upper
    with pytest.raises(rc.InputError):
        rc.gate([0, 0, 0], [1, 2, 3], {"new": [3, 2, 1]}, metric=name)


@pytest.mark.parametrize("name", ["auc", "recall@budget:0.3"])
def test_dask_arrays_give_the_same_bounds(name):
    da = pytest.importorskip("dask.array")
    y, old, new = holdout()
    lazy = [da.from_array(column, chunks=700) for column in (y, old, new)]
    expected = rc.gate(y, old, {"new": new}, metric=name).upper
    assert rc.gate(*lazy[:2], {"new": lazy[2]}, metric=name).upper == pytest.approx(expected)


def test_scores_too_many_for_the_auc_beside_a_loss_are_not_copied():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.1, 0.9, 50_000)
    y, candidates = 1 * (rng.random(truth.size) < truth), dict.fromkeys(range(300), truth)
    tracemalloc.start()
    try:
        assert rc.gate(y, (truth + 0.5) / 2, candidates, "brier").released
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(candidates) * truth.nbytes / 2
