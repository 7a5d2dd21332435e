"""Slips in a policy, or in the form of the predictions, that would release a worse model."""

import numpy as np
import pandas as pd
import pytest
from checks_fired import fired
from populations import classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import riskcert as rc
from riskcert.sklearn import SafeUpdateRegressor

Y, OLD, CANDIDATES = classification(2000)
NEW = CANDIDATES["better"]
TEXT = np.where(Y, "fraud", "legit")


@pytest.mark.parametrize("metric", ["auc", "recall@fpr:0.1"])
def test_predicted_classes_under_a_metric_of_ranks(metric):
    assert fired(rc.gate, Y, NEW > 0.5, OLD, metric) == "hard-labels"
    assert rc.gate(Y, OLD > 0.5, OLD, "auc", accept="hard-labels").released


def test_a_rule_may_face_scores_at_a_threshold():
    assert fired(rc.gate, Y, OLD > 0.5, NEW, "f1", threshold=0.4) is None


@pytest.mark.parametrize("other", [100 * NEW, np.log(NEW / (1 - NEW))], ids=["percent", "logit"])
def test_one_threshold_for_two_scales(other):
    assert fired(rc.gate, Y, other, OLD, "f1", threshold=0.4) == "scale"
    assert fired(rc.gate, Y, OLD, other, "f1", threshold=0.4) == "scale"
    assert fired(rc.Watch("f1", threshold=0.4).update, Y, other, OLD) == "scale"
    own = {"incumbent": other[np.argmin(abs(NEW - 0.4))], "candidate": 0.4}
    assert fired(rc.gate, Y, other, OLD, "f1", threshold=own) is None
    assert fired(rc.gate, Y, 1.4 * NEW - 0.2, OLD, "f1", threshold=0.4) is None


@pytest.mark.parametrize("threshold", [0, 20])
def test_a_threshold_that_no_probability_can_cross(threshold):
    policy = {"threshold": threshold, "require": "accuracy >= incumbent - 0.01"}
    assert fired(rc.gate, Y, OLD, NEW, "auc", **policy) == "scale"


def test_a_threshold_needs_the_positive_class_under_any_metric():
    X = np.column_stack([OLD, NEW])
    old, new = LogisticRegression().fit(X[:20], TEXT[:20]), LogisticRegression().fit(X, TEXT)
    for metric in ("auc", "brier"):
        with pytest.raises(rc.InputError, match="`positive`"):
            rc.gate(TEXT, old, new, metric, X=X, threshold=0.2)
    decision = rc.gate(TEXT, old, new, "brier", X=X, threshold=0.2, positive="fraud")
    flagged = decision.as_model(old, new).predict(X) == "fraud"
    assert np.array_equal(flagged, new.predict_proba(X)[:, 0] > 0.2)


def test_the_order_of_two_columns_does_not_choose_the_class_of_a_recall():
    old, new = (np.column_stack([p, 1 - p]) for p in (OLD, NEW))
    for given in ({"classes": ["fraud", "legit"]}, {"positive": "fraud"}):
        with pytest.raises(rc.InputError) as caught:
            rc.gate(TEXT, old, new, "recall", **given)
        assert ("`classes`" in str(caught.value)) == ("positive" in given)
    decision = rc.gate(TEXT, old, new, "recall", classes=["fraud", "legit"], positive="fraud")
    assert decision.criteria[0].candidate == pytest.approx(np.mean(NEW[Y == 1] > 0.5))


@pytest.mark.parametrize("names", [["low", "mid", "high"], [0, 1, 2]])
def test_costs_keep_their_order_whatever_that_of_the_columns(names):
    y, old, new = (np.tile(each, 40) for each in ([0, 1, 2], [0, 1, 1], [0, 1, 2]))
    metric, labels = "cost:0,1,4/2,0,1/9,3,0", np.array(names)
    columns = [f"p_{name}" for name in names]
    frames = [pd.DataFrame(np.eye(3)[p], columns=columns).iloc[:, [2, 0, 1]] for p in (old, new)]
    for first, second in (frames, (labels[old], labels[new])):
        arguments = labels[y], first, {"new": second}, metric
        assert rc.gate(*arguments, classes=names).criteria[0].incumbent == pytest.approx(1)
        if names[0] == 0:
            assert rc.gate(*arguments).criteria[0].incumbent == pytest.approx(1)
        else:
            with pytest.raises(rc.InputError, match="`classes`"):
                rc.gate(*arguments)


def test_ranks_in_place_of_scores():
    rng = np.random.default_rng(0)
    y, query = rng.integers(4, size=2000), np.arange(2000) // 10
    good, bad = (y + rng.normal(0, noise, 2000) for noise in (1, 2))
    ranks = [pd.Series(s).groupby(query).rank(ascending=False) for s in (good, bad)]
    assert fired(rc.gate, y, *ranks, "ndcg@5", groups=query) == "no-skill"
    level = np.repeat(y.reshape(-1, 10).mean(axis=1), 10)  # Scores may fall as queries get easier.
    for sound in (-ranks[0], good - 100 * level, np.full(2000, 0.1), rng.random(2000)):
        assert fired(rc.gate, y, sound, bad, "ndcg@5", groups=query) is None


def test_an_incumbent_in_other_units():
    rng = np.random.default_rng(0)
    mean = rng.gamma(2, 50, 2000)
    y, worse = mean * rng.exponential(size=2000), mean * rng.uniform(0.5, 1.5, 2000)
    for other in (100 * mean, mean / 1000, np.log1p(mean)):
        assert fired(rc.gate, mean + y / 4, other, worse, "mae", trim=True) == "scale"
    for sound in (np.zeros(2000), np.full(2000, 0.1), mean / 2, mean / 10 + 90):
        assert fired(rc.gate, y, sound, worse, "mae", trim=True) is None
    assert fired(rc.gate, y, mean / 30, mean / 20, "pinball:0.05", trim=True) is None


@pytest.mark.parametrize(
    "policy",
    [
        {"require": "auc >= incumbent - 1"},
        {"metric": "auc", "require": "fpr <= 5"},
        {"metric": "auc", "require": "precision >= 40"},
        {"metric": "accuracy", "margin": -1},
        {"metric": "brier", "relative_margin": -2},
    ],
)
def test_a_percentage_in_place_of_a_share(policy):
    with pytest.raises(rc.InputError, match="%"):
        rc.gate(Y, NEW, OLD, **policy)


def test_predictions_are_not_taken_for_losses():
    with pytest.raises(rc.InputError, match="`y`"):
        rc.gate(Y, NEW, OLD / 10, "loss", support=(0, 1))
    with pytest.raises(rc.InputError, match="`y`"):
        rc.Watch("loss", support=(0, 1)).update(Y, NEW, OLD / 10)


def test_a_function_for_which_higher_is_better():
    def hit(y, p):
        return (p > 0.5) == y

    with pytest.raises(rc.InputError, match="lower is better"):
        rc.gate(Y, NEW, OLD, hit, support=(0, 1))
    assert not rc.gate(Y, NEW, OLD, lambda y, p: 1 - hit(y, p), support=(0, 1)).released
    sure = 6.0 * Y - 3  # Logits that do better than the labels would in their place.
    assert rc.gate(Y, sure, 2 * sure, lambda y, z: np.logaddexp(0, z) - y * z, trim=True).released


def test_a_plan_from_models():
    models = (lambda X: X[:, 0]), (lambda X: X[:, 1])
    planned = rc.plan(Y, *models, "brier", X=np.column_stack([OLD, NEW]))
    assert planned.rows == rc.plan(Y, OLD, NEW, "brier").rows


def test_drift_over_weeks_is_seen_whatever_the_times_are_used_for(command):
    rng = np.random.default_rng(0)
    hours = np.datetime64("2024-01-01T00", "ms") + np.arange(24 * 84).astype("m8[h]")
    flags = "--incumbent old --candidate new --loss score --support 0 1"

    def columns(block):
        effects = rng.permutation(np.linspace(-0.35, 0.35, len(hours) // block))
        change = 0.07 + np.repeat(effects, block) + rng.normal(0, 0.02, len(hours))
        return {"time": hours, "old": np.full(len(hours), 0.5), "new": np.clip(0.5 + change, 0, 1)}

    for use in ("", "--id time", "--group time:1d"):
        assert "dependence" in command(columns(24 * 7), f"{flags} {use}", "hours.csv")
    assert command(columns(24), f"{flags} --group time:1d", "hours.csv")["released"]


def test_a_model_keeps_its_own_threshold_where_the_gate_judged_no_decisions():
    X = np.column_stack([OLD, NEW])
    tuned = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, Y)
    worse = LogisticRegression().fit(X * [1, 0], Y)
    for old, new in ((tuned, worse), (worse, tuned)):
        served = rc.gate(Y, old, new, "auc", X=X).as_model(old, new)
        assert np.array_equal(served.predict(X), tuned.predict(X))
    scores = [model.predict_proba(X)[:, 1] for model in (worse, tuned)]
    at_half = rc.gate(Y, *scores, "auc", require="recall >= 0.1").as_model(worse, tuned)
    assert np.array_equal(at_half.predict(X), scores[1] > 0.5)


def test_a_missing_label_in_a_list_of_text():
    with pytest.raises(rc.InputError) as caught:
        rc.gate(["cat", "dog", np.nan], ["cat"] * 3, ["dog"] * 3, "accuracy")
    assert caught.value.where == "row 2"


def test_an_estimator_may_follow_a_target_that_has_grown():
    X = np.random.default_rng(0).uniform(1, 2, (1100, 1))
    old = LinearRegression().fit(X[:100], X[:100, 0])
    new = SafeUpdateRegressor(old, challenger=LinearRegression(), random_state=0)
    assert new.fit(X[100:], 9 * X[100:, 0]).decision_.released
