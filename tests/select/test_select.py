"""`select`, `Selection.gate` and `proxy` in Python."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import riskcert as rc
from riskcert.data import arrays
from riskcert.gating import gate_table

SIZE = 20_000
_rng = np.random.default_rng(0)
TRUTH = _rng.uniform(0.02, 0.98, SIZE)
Y = (_rng.random(SIZE) < TRUTH).astype(int)
OLD, NEW, WORSE = (np.clip(TRUTH + _rng.normal(0, s, SIZE), 0.01, 0.99) for s in (0.2, 0.02, 0.4))
REGION = np.array(["north", "south"])[np.arange(SIZE) % 2]
SCORE = {"metric": "score", "support": (0, 1)}
_u = _rng.random(SIZE)
PEOPLE = 1.0 * (_u < 0.6), 1.0 * ((_u > 0.1) & (_u < 0.76))
JUDGE = tuple(np.abs(scores - (_rng.random(SIZE) < 0.02)) for scores in PEOPLE)


def select(metric="brier", budget=600, **options):
    return rc.select(OLD, {"new": NEW}, metric=metric, budget=budget, **{"rng": 0} | options)


def gated(selection, **options):
    return selection.gate(Y[selection.rows], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "brier"},
        {"metric": "log"},
        {"metric": "accuracy", "margin": 0.005},
        {"metric": "cost:1,3", "threshold": 0.25},
        {"metric": "precision"},
        {"metric": "f1", "relative_margin": -0.01},
        {"metric": "brier", "relative_margin": 0.02},
        {"metric": "brier", "groups": np.arange(SIZE) // 4},
        {"metric": "brier", "groups": np.arange(SIZE) // 4, "average": "rows", "max_group_size": 4},
        {"metric": "brier", "sample_weight": 1 + np.arange(SIZE) % 3, "max_weight": 3},
        {"metric": "rmse", "target_range": (0, 1)},
        {"metric": "mae", "guard": True, "margin": -0.02},
        {"metric": None, "require": ["recall >= incumbent - 0.03", "precision >= 0.6"]},
        {"slices": {"region": REGION}, "require": "accuracy >= incumbent for each region"},
    ],
    ids=str,
)
def test_the_bounds_hold_what_all_the_labels_show(options):
    options = {"metric": "brier"} | options
    selection = select(budget=1500, **options)
    decision, whole = gated(selection), rc.gate(Y, OLD, {"new": NEW}, **options)
    assert decision.released
    assert decision.n == len(selection.rows)
    assert decision.seed == 0
    for ours, theirs in zip(decision.criteria, whole.criteria, strict=True):
        assert ours.lower <= ours.change <= ours.upper
        if ours.slice == theirs.slice:
            assert abs(theirs.change - ours.change) < ours.upper - ours.lower
            assert not abs(ours.incumbent - theirs.incumbent) > 0.08


def test_accuracy_labels_only_disagreements_and_is_the_sign_test():
    from scipy.stats import binomtest

    selection = select("accuracy", 80, rounds=1)
    rows = selection.rows
    assert ((OLD > 0.5) != (NEW > 0.5))[rows].all()
    assert len(set(rows)) == 80
    right = 1 * (NEW[rows] > 0.5)
    for wins in (47, 48, 49):
        decision = selection.gate(np.where(np.arange(80) < wins, right, 1 - right))
        assert decision.released == (binomtest(wins, 80, alternative="greater").pvalue < 0.049)


def test_an_unknown_level_is_not_shown():
    decision = gated(select("accuracy"))
    assert math.isnan(decision.criteria[0].incumbent)
    assert math.isnan(decision.incumbent_risk)
    assert "→" not in str(decision)
    assert "nan" not in str(decision) + rc.to_markdown(decision)


def test_a_blend_is_served_behind_the_guard_of_the_rows_set_aside():
    models = {"new": NEW, "worse": WORSE}
    decision = gated(rc.select(OLD, models, "log", budget=800, blend=True, rng=0))
    assert decision.released
    assert decision.guard.closed
    assert 0 < decision.fallback_share < 0.02
    served = decision.apply(OLD, models)
    assert rc.gate(Y, OLD, served, "log").estimate <= decision.upper


def test_class_labels_and_named_probabilities():
    names = np.array(["cat", "dog"])
    by_label = rc.select(
        names[1 * (OLD > 0.5)], names[1 * (NEW > 0.5)], "accuracy", budget=600, rng=0
    )
    assert by_label.gate(names[Y[by_label.rows]]).upper == gated(select("accuracy")).upper
    old = pd.DataFrame({"dog": OLD, "cat": 1 - OLD})
    new = pd.DataFrame({"cat": 1 - NEW, "dog": NEW})
    framed = rc.select(old, {"new": new}, "f1", threshold=0.3, positive="dog", budget=600, rng=0)
    expected = gated(select("f1", threshold=0.3)).upper
    assert framed.gate(names[Y[framed.rows]]).upper == pytest.approx(expected)


def test_models_in_place_of_predictions():
    old, new = (lambda X, column=column: X[:, column] for column in (0, 1))
    by_model = rc.select(old, {"new": new}, "brier", X=np.c_[OLD, NEW], budget=600, rng=0)
    assert np.array_equal(by_model.rows, select().rows)


def test_a_positive_class_that_the_draw_did_not_know_is_refused():
    old, new = (np.column_stack([p, 1 - p]) for p in (OLD, NEW))
    selection = rc.select(old, new, "accuracy", threshold=0.2, budget=300, rng=0)
    with pytest.raises(rc.InputError):
        selection.gate(
            np.array(["a", "b"])[1 - Y[selection.rows]], classes=["a", "b"], positive="a"
        )


def test_the_draw_depends_on_the_seed_and_not_on_the_chunks(monkeypatch):
    options = {"groups": np.arange(SIZE) % 7001, "slices": REGION, "guard": True}
    whole = select(**options)
    assert not np.array_equal(whole.rows, select(rng=1, **options).rows)
    fresh = select(rng=None)
    assert np.array_equal(fresh.rows, select(rng=fresh.seed).rows)
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 900)
    assert np.array_equal(whole.rows, select(**options).rows)


def test_labels_come_back_by_id_in_any_order():
    ids = np.array([f"r{i}" for i in range(SIZE)])
    selection = select(ids=ids)
    rows, expected = selection.rows[::-1], gated(selection).upper
    assert selection.gate(Y[rows], ids=ids[rows]).upper == expected
    assert selection.gate(dict(zip(ids[rows], Y[rows], strict=True))).upper == expected
    other = np.setdiff1d(np.arange(SIZE), rows)[:1]
    for wrong in (np.append(rows, other), np.append(rows, rows[0]), rows[1:]):
        with pytest.raises(rc.InputError):
            selection.gate(Y[wrong], ids=ids[wrong])
    for unpaired in (Y, Y[rows[1:]], pd.Series(Y[rows], ids[rows])):
        with pytest.raises(rc.InputError):
            selection.gate(unpaired)


def test_a_gap_in_a_list_of_text_labels_is_missing():
    selection = rc.select(["a"] * 50, ["b"] * 50, "accuracy", budget=20, rng=0, accept="no-skill")
    labels = ["b"] * 8 + [math.nan] * 12
    with pytest.raises(rc.InputError):
        selection.gate(labels)
    decision = selection.gate(labels, missing="worst")
    assert (decision.labelling.missing, decision.released) == (12, False)


@pytest.mark.parametrize("metric", ["brier", "accuracy", "recall", "f1"])
def test_a_missing_label_is_an_error_or_at_least_as_bad_as_any(metric):
    selection = select(metric)
    labels = Y[selection.rows].astype(float)
    labels[:2] = np.nan
    with pytest.raises(rc.InputError):
        selection.gate(labels)
    worst, found = selection.gate(labels, missing="worst"), []
    for labels[:2] in ([0, 0], [0, 1], [1, 0], [1, 1]):
        found.append(selection.gate(labels))
    assert worst.labelling.missing == 2
    assert worst.lower <= min(each.lower for each in found) + 1e-9
    assert worst.upper >= max(each.upper for each in found) - 1e-9
    if metric in ("brier", "accuracy"):
        assert worst.upper == pytest.approx(max(each.upper for each in found))


def test_rounds_go_on_until_a_verdict():
    selection = select(budget=10)
    while (decision := gated(selection)).labelling.undecided:
        later = selection.next_round()
        assert np.array_equal(later.rows, np.append(selection.rows, later.new_rows))
        assert len(later.rows) == decision.labelling.next_size == 2 * len(selection.rows)
        selection = later
    assert decision.released
    assert selection.round > 2
    assert decision.alpha == 0.05
    assert not gated(rc.select(NEW, WORSE, "brier", budget=600)).labelling.undecided
    last = select(budget=3, rounds=2).next_round()
    assert last.stops == [3, 6]
    assert not gated(last).labelling.undecided
    with pytest.raises(rc.InputError):
        last.next_round()


def test_a_slice_without_labels_is_unmet():
    region = np.where(np.arange(SIZE) == np.argmin(np.abs(OLD - NEW)), "island", REGION)
    decision = gated(select(slices={"r": region}, require="brier <= incumbent for each r"))
    assert not decision.released
    assert [(each.n > 0, each.met) for each in decision.criteria[1].slices] == [
        (False, False),
        (True, True),
        (True, True),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "auc"},
        {"require": "macro_f1 >= 0.5"},
        {"trim": True},
        {"strata": REGION},
        {"metric": "mae"},
        {"budget": 0},
        {"budget": 2.5},
        {"budget": None, "rounds": 2},
        {"steer": True},
        {"ids": np.arange(SIZE) % 5},
        {"proxy": (OLD, {"new": NEW})},
        {"metric": "accuracy", "threshold": 2},
    ],
    ids=lambda options: " ".join(options),
)
def test_what_has_no_proof_is_refused(options):
    with pytest.raises(rc.InputError) as error:
        select(**options)
    assert options.get("metric") != "auc" or "AUC" in error.value.problem


def test_an_incumbent_in_other_units_is_caught_on_the_drawn_rows():
    selection = rc.select(100 * TRUTH, NEW, "mae", guard=True, budget=300, rng=0)
    with pytest.raises(rc.AssumptionError) as caught:
        selection.gate(TRUTH[selection.rows])
    assert caught.value.check == "scale"
    assert selection.gate(TRUTH[selection.rows], accept="scale").released


def test_checks():
    with pytest.raises(rc.InputError) as error:
        rc.select(1.0 * (OLD > 0.5), NEW, "log", budget=100)
    assert error.value.check == "hard-labels"
    selection = select()
    with pytest.raises(rc.InputError) as error:
        selection.gate(1 - Y[selection.rows])
    assert error.value.check == "no-skill"
    bug = rc.select(np.where(np.arange(SIZE) % 20, NEW, 1 - NEW), NEW, "brier", budget=600, rng=0)
    assert gated(bug).released


def test_a_file_keeps_the_selection_and_shows_any_edit(tmp_path):
    options = {"slices": {"region": REGION}, "guard": True, "classes": np.array([0, 1])}
    selection, path = select(**options), tmp_path / "selection.json"
    rc.save_selection(selection, path)
    loaded = rc.load_selection(path)
    assert str(gated(loaded)) == str(gated(selection))
    later = loaded.next_round(OLD, {"new": NEW}, slices={"region": REGION})
    assert np.array_equal(later.rows, selection.next_round().rows)
    for pool in ((), (OLD, {"new": WORSE}), (OLD, {"other": NEW})):
        with pytest.raises(rc.InputError):
            loaded.next_round(*pool, **{"slices": {"region": REGION}} if pool else {})
    record = json.loads(path.read_text())
    record["selection"]["settings"]["alpha"] = 0.5
    for text in (json.dumps(record), json.dumps(record | {"version": 2}), "{}"):
        path.write_text(text)
        with pytest.raises(rc.InputError):
            rc.load_selection(path)


def test_all_rounds_are_one_attempt_of_a_ledger(tmp_path):
    ledger, first = rc.Ledger(tmp_path / "ledger.db"), select(budget=100)
    level = gated(first, ledger=ledger).alpha
    left = ledger.accounts()[0].left
    second = first.next_round()
    assert gated(second, ledger=ledger).alpha == level
    assert ledger.accounts()[0].left == left
    relabelled = Y[second.rows] ^ (np.arange(200) == 0)
    assert second.gate(relabelled, ledger=ledger).alpha < level
    assert gated(select(budget=100, margin=0.001), ledger=ledger).alpha < level


def test_other_models_on_one_order_are_another_attempt(tmp_path):
    """Which rounds the first models leave unused depends on their results."""
    ledger, order = rc.Ledger(tmp_path / "ledger.db"), rc.select(ids=range(1000), rng=0, **SCORE)

    def level(new, stop):
        rows = order.rows[: order.stops[stop]]
        return order.gate(None, PEOPLE[0][rows], new[rows], ledger=ledger).alpha

    first, second = level(PEOPLE[1], 0), level(1 - PEOPLE[1], 2)
    assert second < first == level(PEOPLE[1], 1) == level(PEOPLE[1], 2)
    assert level(1 - PEOPLE[1], 3) == second


def test_a_repeat_never_takes_drawn_rows_for_a_plain_sample(tmp_path, monkeypatch):
    """Another version released the other candidate."""
    ledger = rc.Ledger(tmp_path / "ledger.db")
    selection = rc.select(WORSE, {"a": NEW, "b": TRUTH}, "brier", budget=600, rng=0)
    with monkeypatch.context() as patch:
        patch.setattr(gate_table, "pick_winner", lambda choices, *_: choices[-1])
        assert gated(selection, ledger=ledger).released
    assert not gated(selection, ledger=ledger).released


def test_a_benchmark_counts_up_to_the_last_stop():
    selection = rc.select(ids=range(SIZE), rng=0, **SCORE)
    assert sorted(selection.rows) == list(range(SIZE))
    with pytest.raises(rc.InputError):
        selection.gate(None, *(scores[selection.rows[:99]] for scores in PEOPLE))
    rows = selection.rows[:4000]
    decision = selection.gate(None, PEOPLE[0][rows], {"new": PEOPLE[1][rows]})
    rows, share = rows[: decision.n], decision.labelling.alpha_share
    plain = rc.gate(None, PEOPLE[0][rows], PEOPLE[1][rows], alpha=0.05 * share, **SCORE)
    assert decision.n == 3844
    assert decision.weights == {"new": 1.0}
    assert decision.upper == pytest.approx(plain.upper)


def scored(count=600):
    return tuple(np.where(np.arange(SIZE) < count, scores, np.nan) for scores in PEOPLE)


def test_a_good_judge_narrows_the_bounds_and_a_bad_one_costs_little():
    def width(decision):
        assert decision.n == 600
        return decision.upper - decision.lower

    plain = width(rc.gate(None, PEOPLE[0][:600], PEOPLE[1][:600], **SCORE))
    assert width(rc.gate(None, *scored(), proxy=JUDGE, **SCORE)) < 0.65 * plain
    assert width(rc.gate(None, *scored(), proxy=JUDGE[::-1], **SCORE)) < 1.03 * plain


@pytest.mark.parametrize(
    "options",
    [{}, {"relative_margin": -0.01}, {"groups": np.arange(SIZE) // 2}, {"slices": REGION}],
    ids=" ".join,
)
def test_a_judge_gives_one_answer_through_every_door(options, monkeypatch, tmp_path):
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 5000)
    drawn = rc.select(proxy=JUDGE, budget=600, rounds=1, rng=0, **options, **SCORE)
    rc.save_selection(drawn, tmp_path / "selection.json")
    rows = drawn.rows
    decision = rc.load_selection(tmp_path / "selection.json").gate(None, *(p[rows] for p in PEOPLE))
    people = (np.where(np.isin(np.arange(SIZE), rows), scores, np.nan) for scores in PEOPLE)
    direct = rc.gate(None, *people, proxy=JUDGE, **options, **SCORE)
    assert decision.released
    assert decision.upper == pytest.approx(direct.upper, rel=1e-6)
    assert rc.gate(None, *scored(), proxy=JUDGE, **options, **SCORE).released


@pytest.mark.parametrize("groups", [None, np.arange(SIZE) // 2])
def test_scores_of_items_that_were_not_picked_at_random_are_refused(groups):
    def gate(picked):
        picked = picked if groups is None else np.repeat(picked[::2], 2)
        people = (np.where(picked, scores, np.nan) for scores in PEOPLE)
        return rc.gate(None, *people, proxy=JUDGE, groups=groups, **SCORE)

    few = np.random.default_rng(1).random(SIZE) < 0.04
    assert gate(few).released
    for picked in (few & (JUDGE[0] != JUDGE[1]), few & (JUDGE[0] == 0), JUDGE[0] <= JUDGE[1]):
        with pytest.raises(rc.AssumptionError):
            gate(picked)


def test_bad_proxies():
    old, new = scored()
    for people, proxy in (
        ((old, scored(599)[1]), JUDGE),
        ((old, new), (JUDGE[0], 5 * JUDGE[1])),
        ((old, new), scored()),
        ((old, new), (JUDGE[0], {"other": JUDGE[1]})),
        ((old, new), JUDGE[0]),
        (scored(0), JUDGE),
    ):
        with pytest.raises(rc.InputError):
            rc.gate(None, *people, proxy=proxy, **SCORE)


def test_the_plan_forecasts_each_way():
    plan = rc.plan(Y, OLD, NEW, "brier", pool=SIZE)
    budget = plan.labels["select"]
    assert budget < 0.7 * plan.rows
    assert plan.to_dict()["labels"] == {"select": budget}
    released = [gated(select(budget=budget, rng=seed)).released for seed in range(40)]
    assert 0.6 < np.mean(released) < 0.97
    judged = rc.plan(None, *scored(5000), proxy=JUDGE, **SCORE)
    assert judged.n == 5000
    assert judged.labels["proxy"] < judged.rows < judged.labels["order"]
    assert math.isinf(rc.plan(Y, OLD, NEW, "log", pool=100).labels["select"])


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(SIZE) % 5000}], ids=" ".join)
def test_a_round_is_in_the_pools_order_so_that_a_filter_finds_the_same_labels(options):
    selection = select(**options)
    filtered = Y[np.isin(np.arange(SIZE), selection.rows)]
    assert selection.gate(filtered).upper == gated(selection).upper
    assert (np.diff(selection.next_round().new_rows) > 0).all()
