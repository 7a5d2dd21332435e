"""What the gate decides, and that `apply` serves exactly that."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from populations import classification
from sklearn import metrics

import riskcert as rc
from riskcert.data import arrays
from riskcert.gating import blend_search as search
from riskcert.gating import subsample as sketch
from riskcert.metrics.losses import as_loss

Y, OLD, NEW = classification()
BETTER = {"better": NEW["better"]}


def numbers(decision):
    return [decision.lower, decision.estimate, decision.upper, *decision.weights.values()]


def test_a_plain_release_is_the_candidate_itself():
    decision = rc.gate(Y, OLD, NEW, loss="brier")
    assert (decision.weights, decision.guard, decision.requires_apply) == (
        {"better": 1},
        None,
        False,
    )
    assert decision.lower < decision.estimate < decision.upper < 0
    assert [b.proved_worse for b in decision.candidates.values()] == [False, False, True]
    np.testing.assert_array_equal(decision.apply(OLD, NEW), NEW["better"])
    assert "RELEASE better" in str(pickle.loads(pickle.dumps(decision)))


def test_one_candidate_gets_the_whole_of_alpha_on_each_side():
    decision = rc.gate(Y, OLD, BETTER, loss="zero_one")
    changes = 1.0 * ((NEW["better"] > 0.5) != Y) - ((OLD > 0.5) != Y)
    both = rc.mean_bounds(changes, (-1, 1), alpha=0.1, side="both")
    assert numbers(decision)[:3] == pytest.approx([both.lower, both.estimate, both.upper])


def test_a_retain_serves_the_incumbent_and_says_why():
    decision = rc.gate(Y, OLD, {"worse": NEW["worse"]}, loss="brier")
    assert (decision.released, decision.weights, decision.guard) == (False, {}, None)
    np.testing.assert_array_equal(decision.apply(OLD, {}), OLD)
    assert "Proved worse than the incumbent: worse" in str(decision)
    short = rc.gate(Y[:60], OLD[:60], NEW["better"][:60], loss="brier")
    assert 60 < short.rows_needed < 3000
    assert "more rows" in str(short)


def test_a_blend_succeeds_where_the_candidate_cannot():
    equal = {"equal": NEW["equal"]}
    assert not rc.gate(Y, OLD, equal, loss="log", guard=True).released
    decision = rc.gate(Y, OLD, equal, loss="log", blend=True)
    assert 0.3 < decision.weights["equal"] < 0.7
    assert decision.requires_apply


def test_the_band_toward_a_candidate_ends_at_its_bounds():
    decision = rc.gate(Y, OLD, NEW, loss="log", blend=True)
    band, whole = decision.band_toward("worse"), decision.candidates["worse"]
    assert (band.at(0), band.at(1)) == ((0, 0), (whole.lower, whole.upper))
    assert band.at(0.1).high <= 0 < whole.lower


def test_a_blend_of_sixteen_nearly_matches_their_average():
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    models = {f"m{j}": y + rng.normal(size=3000) for j in range(16)}
    old = y + rng.normal(size=3000)
    decision = rc.gate(y, old, models, loss="absolute", blend=True)
    average = np.mean([old, *models.values()], axis=0)
    assert decision.estimate < 0.97 * (np.abs(average - y) - np.abs(old - y)).mean()
    assert decision.guard.limits.keys() == decision.weights.keys()


def regression(rng):
    y = rng.poisson(5, 1500).clip(0, 20).astype(float)
    old, new = (np.abs(y + rng.normal(0, noise, 1500)) + 1 for noise in (3, 1.5))
    return y, old, new


@pytest.mark.parametrize("blend", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        "log",
        "brier",
        "zero_one",
        "hinge",
        "squared_hinge",
        "absolute",
        "pinball:0.8",
        "huber:2",
        "squared",
        "poisson",
    ],
)
def test_apply_reproduces_the_certified_change(loss, blend):
    y, old, new = Y, OLD, NEW["better"]
    if as_loss(loss).target == "sign":
        y, old, new = 2 * y - 1, 3 * old - 1.5, 3 * new - 1.5
    elif as_loss(loss).target != "class":
        y, old, new = regression(np.random.default_rng(0))
    decision = rc.gate(y, old, {"new": new}, loss, guard=True, blend=blend, target_range=(0, 20))
    assert decision.released
    value = as_loss(loss).value
    served = value(y, decision.apply(old, {"new": new})) - value(y, old)
    assert served.mean() == pytest.approx(decision.estimate, rel=1e-9)


def test_the_guard_keeps_the_incumbent_on_wilder_rows():
    decision = rc.gate(Y, OLD, BETTER, loss="log", guard=True)
    assert decision.apply([0.5, 0.5], {"better": [0.6, 1e-9]}).tolist() == [0.6, 0.5]
    assert (decision.apply(OLD, BETTER) == OLD).sum() == 1


@pytest.mark.parametrize("options", [{"blend": True}, {"guard": True}, {}])
def test_row_order_changes_nothing(options):
    order = np.argsort(Y, kind="stable")
    shuffled = rc.gate(
        Y[order], OLD[order], {k: v[order] for k, v in NEW.items()}, "log", **options
    )
    assert numbers(shuffled) == numbers(rc.gate(Y, OLD, NEW, "log", **options))


@pytest.mark.parametrize("extra", [{}, {"groups": np.arange(4000) % 900, "slices": Y}])
def test_chunking_changes_nothing(extra, monkeypatch):
    monkeypatch.setattr(sketch, "SIZE", 500)
    whole = rc.gate(Y, OLD, NEW, "log", blend=True, **extra)
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 333)
    chunked = rc.gate(Y, OLD, NEW, "log", blend=True, **extra)
    assert numbers(chunked) == pytest.approx(numbers(whole), rel=1e-6)
    assert [s.upper for s in chunked.slices] == pytest.approx([s.upper for s in whole.slices])


@pytest.mark.parametrize("copies", [1, 3, 20])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["log", "brier", "absolute"])
def test_rows_at_the_guards_limit_are_found_across_chunks(loss, weighted, copies, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 5000)
    rows = np.tile(np.arange(len(Y)), copies)
    models = {name: values[rows] for name, values in NEW.items()}
    options = {"guard": True, "sample_weight": 1 + OLD[rows] if weighted else None}

    def bounds():
        found = rc.gate(Y[rows], OLD[rows], models, loss, **options).candidates.values()
        return [value for b in found for value in (b.lower, b.estimate, b.upper)]

    chunked = bounds()
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 10**7)
    assert chunked == pytest.approx(bounds(), rel=1e-6)


def test_the_record_is_left_out_though_a_later_pass_rounds_differently(monkeypatch):
    """A row's sum of probabilities can differ in its last bit with the row's place in a chunk."""
    monkeypatch.setattr("riskcert.gating.gate_table._SLICED_AT_ONCE", 0)
    old, new = (np.column_stack([1 - p, p]) for p in (OLD, NEW["better"]))
    expected = rc.gate(Y, old, new, "log", guard=True, slices=0 * Y).slices[0]
    exact = arrays.ArrayTable._chunk

    def nudged(table, request, *part):
        chunk = exact(table, request, *part)
        if "slices" in request.stage:
            chunk.numbers["incumbent"] = np.nextafter(chunk.numbers["incumbent"], 0)
        return chunk

    monkeypatch.setattr(arrays.ArrayTable, "_chunk", nudged)
    found = rc.gate(Y, old, new, "log", guard=True, slices=0 * Y).slices[0]
    assert found.estimate == pytest.approx(expected.estimate, rel=1e-9)


def test_a_thrifty_search_finds_the_same_blend(monkeypatch):
    thorough = rc.gate(Y, OLD, NEW, "log", blend=True)
    monkeypatch.setattr(search, "_EFFORT", 1)
    assert numbers(rc.gate(Y, OLD, NEW, "log", blend=True)) == numbers(thorough)


def test_a_thrifty_search_falls_back_to_shorter_steps(monkeypatch):
    monkeypatch.setattr(search, "_EFFORT", 1)
    found = [
        rc.gate(Y[:n], OLD[:n], NEW["equal"][:n], "log", blend=True).weights.get("candidate", 1)
        for n in range(60, 400, 20)
    ]
    assert min(found) <= 0.25


@pytest.mark.parametrize("count", [2, 4])
def test_multiclass_losses_match_scikit_learn(count):
    rng = np.random.default_rng(1)
    truth = rng.dirichlet(np.full(count, 0.4), 3000)
    y = (rng.random((3000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    old = 0.4 * truth + 0.6 * rng.dirichlet(np.ones(count), 3000)
    names = np.array(list("abcd"))[y]
    references = {
        "log": metrics.log_loss,
        "brier": metrics.brier_score_loss,
        "zero_one": lambda y, p: metrics.zero_one_loss(y, p.argmax(axis=1)),
    }
    for loss, reference in references.items():
        decision = rc.gate(names, old, {"new": truth}, loss, blend=True, classes=np.unique(names))
        served = decision.apply(old, {"new": truth})
        assert decision.released
        assert decision.estimate == pytest.approx(reference(y, served) - reference(y, old))


@pytest.mark.parametrize(
    "labels",
    [
        2 * Y - 1,
        Y == 1,
        Y * 1.0,
        Y + 1,
        np.where(Y, "yes", "no"),
        pd.Series(np.where(Y, "True", "false"), dtype="category"),
        pl.Series(Y),
    ],
)
def test_labels_may_take_any_usual_form(labels):
    expected = numbers(rc.gate(Y, OLD, NEW, "log"))
    assert numbers(rc.gate(labels, pl.Series(OLD), pd.DataFrame(NEW), "log")) == expected


def test_named_labels_that_sort_the_wrong_way_are_not_guessed():
    labels = np.where(Y, "default", "paid")
    with pytest.raises(ValueError, match="`positive`"):
        rc.gate(labels, OLD, NEW, "log")
    declared = rc.gate(labels, OLD, NEW, "log", classes=["paid", "default"])
    assert numbers(declared) == numbers(rc.gate(Y, OLD, NEW, "log"))


@pytest.mark.parametrize("names", [["cat", "dog", "owl"], [0, 1, 2], [-1, 1], [1, 2]])
def test_predicted_labels_are_compared_with_the_target(names):
    rng = np.random.default_rng(2)
    y, old, guess = rng.choice(names, (3, 600))
    new = np.where(rng.random(600) < 0.5, y, guess)
    decision = rc.gate(y, old, {"new": new}, "zero_one")
    assert decision.estimate == pytest.approx((new != y).mean() - (old != y).mean())
    np.testing.assert_array_equal(decision.apply(old, {"new": new}), new)


def test_higher_scores_and_lower_losses_are_better():
    old, new = np.random.default_rng(3).random((2, 500)) < [[0.5], [0.7]]
    assert rc.gate(None, old, new, "score", support=(0, 1)).released
    assert rc.gate(None, old, new, "loss", support=(0, 1)).lower > 0


def test_margins_of_either_sign():
    upper = rc.gate(Y, OLD, BETTER, "brier").upper
    assert rc.gate(Y, OLD, BETTER, "brier", margin=-0.99 * upper).released
    assert not rc.gate(Y, OLD, BETTER, "brier", margin=-1.01 * upper).released
    assert rc.gate(Y, OLD, OLD.copy(), "brier", margin=-0.002).released
    assert rc.gate(Y, OLD, NEW, "log", blend=True, margin=0.02).upper <= -0.02


@pytest.mark.parametrize("loss", ["log", "brier", "zero_one", "absolute"])
@pytest.mark.parametrize("blend", [False, True])
def test_identical_models_are_retained(loss, blend):
    decision = rc.gate(Y, OLD, {"same": OLD.copy()}, loss, guard=True, blend=blend)
    assert not decision.released
    assert decision.lower <= 0 <= decision.upper
    assert "RETAIN" in str(decision)


def test_a_copy_of_the_incumbent_does_not_hide_a_better_model():
    assert "better" in rc.gate(Y, OLD, {"same": OLD, **BETTER}, "log", blend=True).weights


def test_a_constant_shift_is_released_on_every_row():
    rng = np.random.default_rng(4)
    y = rng.normal(50, 10, 2000)
    old = y - 1 + rng.normal(size=2000)
    decision = rc.gate(y, old, old + 0.7, "absolute", guard=True)
    assert decision.guard.closed
    np.testing.assert_array_equal(decision.apply(old, old + 0.7), old + 0.7)
    assert decision.apply([0.0], [0.8]) == [0.0]


def test_probabilities_of_exactly_zero_and_one():
    hard, accept = np.round(NEW["better"]), ["hard-labels", "no-skill"]
    assert rc.gate(Y, OLD, hard, "log", accept=accept).lower > 1
    assert 0 < rc.gate(Y, OLD, hard, "log", blend=True, accept=accept).weights["candidate"] < 0.5
    assert rc.gate(Y, np.round(OLD), NEW["better"], as_loss("log"), accept=accept).released


def test_a_holdout_that_lacks_a_class():
    ones = np.ones(400, dtype=int)
    decision = rc.gate(ones, ones * 0.5, ones * 0.9, "log", accept="no-skill")
    assert decision.estimate == pytest.approx(np.log(0.5 / 0.9))


@pytest.mark.parametrize("options", [{"blend": True}, {"guard": True, "relative_margin": -0.01}])
def test_an_incumbent_with_zero_loss_is_kept(options):
    assert not rc.gate(Y, Y * 1.0, NEW, "absolute", **options).released


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("options", [{}, {"blend": True}, {"blend": True, "groups": True}])
def test_a_few_rows_prove_nothing(n, options):
    options = options | {"groups": np.arange(n) if "groups" in options else None, "slices": Y[:n]}
    decision = rc.gate(Y[:n], OLD[:n], {k: v[:n] for k, v in NEW.items()}, "log", **options)
    assert "RETAIN" in str(decision)
    assert decision.plot().axes


def test_a_loss_of_ones_own_is_held_to_its_word():
    class Capped(rc.Loss):
        lipschitz = 1.0

        def value(self, y, prediction):
            return np.minimum(np.abs(y - prediction), 3.0)

        def bounds(self, targets):
            return rc.Interval(0.0, 3.0)

    y, old, new = regression(np.random.default_rng(5))
    assert not rc.gate(y, old, new, Capped()).requires_apply
    assert rc.gate(y, old, new, Capped(), blend=True).released
    Capped.lipschitz = 0.1
    with pytest.raises(rc.AssumptionError, match="declares about itself"):
        rc.gate(y, old, new, Capped(), guard=True)
