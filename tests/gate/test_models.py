"""Model objects in, and one model out, against the real libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC

import riskcert as rc

_X, _Y = make_classification(4500, n_features=6, n_informative=4, random_state=0)
_X = pd.DataFrame(_X, columns=[f"feature {i}" for i in range(6)])
X, Y, TRAIN, LABELS = _X[1500:], _Y[1500:], _X[:1500], _Y[:1500]
NAMES = np.array(["legit", "fraud"])  # The positive class sorts first.
OLD = LogisticRegression(C=0.002).fit(TRAIN[:200], LABELS[:200])
NEW = LogisticRegression().fit(TRAIN, LABELS)


def named(model):
    rows = slice(200 if model is OLD else None)
    return LogisticRegression(C=model.C).fit(TRAIN[rows], NAMES[LABELS[rows]])


def booster(kind):
    if kind.startswith("xgboost"):
        model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=10, n_jobs=1)
    else:
        model = pytest.importorskip("lightgbm").LGBMClassifier(
            n_estimators=20, n_jobs=1, verbose=-1
        )
    model.fit(TRAIN, LABELS)
    native = model.get_booster() if kind.startswith("xgboost") else model.booster_
    return native if kind.endswith("booster") else model, model.predict_proba(X)[:, 1]


@pytest.mark.parametrize("kind", ["xgboost", "xgboost booster", "lightgbm", "lightgbm booster"])
@pytest.mark.parametrize("metric", ["log", "accuracy"])
def test_boosters_give_what_their_predictions_do(kind, metric):
    model, chances = booster(kind)
    decision = rc.gate(Y, OLD, {"new": model}, X=X, metric=metric, blend=metric == "log")
    old = OLD.predict_proba(X)[:, 1]
    plain = rc.gate(Y, old, {"new": chances}, metric, blend=metric == "log")
    assert decision.released
    assert (decision.weights, decision.upper) == (plain.weights, pytest.approx(plain.upper))
    served = pickle.loads(pickle.dumps(decision.as_model(OLD, {"new": model})))
    expected = plain.apply(old, {"new": chances})
    np.testing.assert_allclose(served.predict_proba(X)[:, 1], expected, rtol=1e-6)
    np.testing.assert_array_equal(served.predict(X), expected > 0.5)


@pytest.mark.parametrize("kind", ["lightgbm", "lightgbm booster"])
def test_features_are_matched_by_name(kind):
    model, chances = booster(kind)
    flipped = X[X.columns[::-1]]
    decision = rc.gate(Y, lambda X: np.full(len(X), 0.5), model, "brier", X=flipped)
    assert decision.criteria[0].candidate == pytest.approx(metrics.brier_score_loss(Y, chances))


def test_models_name_their_classes_but_not_the_positive_one():
    old, new, y = named(OLD), named(NEW), NAMES[Y]
    assert rc.gate(y, old, new, "log", X=X).upper == pytest.approx(
        rc.gate(Y, OLD, NEW, "log", X=X).upper, rel=1e-4
    )
    with pytest.raises(rc.InputError, match="`positive`"):
        rc.gate(y, old, new, "recall", X=X)
    options = {"positive": "fraud", "threshold": 0.3, "require": "recall >= 0.5"}
    decision = rc.gate(y, old, new, "brier", X=X, blend=True, **options)
    served = decision.as_model(old, new)
    assert decision.released
    assert is_classifier(served)
    assert list(served.classes_) == ["fraud", "legit"]
    recall = metrics.recall_score(y, served.predict(X), pos_label="fraud")
    brier = metrics.brier_score_loss(Y, served.predict_proba(X)[:, 0])
    assert [each.candidate for each in decision.criteria] == pytest.approx([brier, recall])


def test_a_tuned_threshold_is_honoured_or_asked_for():
    tuned = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(TRAIN, LABELS)
    result = rc.gate(Y, OLD, tuned, "recall", X=X).criteria[0]
    assert result.candidate == pytest.approx(metrics.recall_score(Y, tuned.predict(X)))
    with pytest.raises(rc.InputError, match="`threshold`"):
        rc.gate(Y, OLD, tuned, "recall", X=X, require="brier <= incumbent")


def test_scores_are_used_where_there_are_no_probabilities():
    old, new = LinearSVC(C=1e-4).fit(TRAIN, LABELS), LinearSVC().fit(TRAIN, LABELS)
    decision = rc.gate(Y, old, new, "hinge", X=X, blend=True)
    served = decision.as_model(old, new)
    scores = served.decision_function(X)
    assert decision.criteria[0].candidate == pytest.approx(metrics.hinge_loss(Y, scores))
    assert not hasattr(served, "predict_proba")
    np.testing.assert_array_equal(served.predict(X), scores > 0)
    with pytest.raises(rc.InputError, match="predict_proba"):
        rc.gate(Y, old, new, "log", X=X)


def test_a_guarded_regressor_counts_its_fallbacks():
    features, y = make_regression(1000, n_features=3, noise=5, random_state=0)
    old, new = LinearRegression().fit(features[:4], y[:4]), LinearRegression().fit(features, y)
    features, y = features + 0.01, y + 0.01 * new.coef_.sum()
    served = rc.gate(y, old, new, "mae", X=features, guard=True).as_model(old, new)
    rows = np.vstack([features[:3], 1000 * features[:2]])
    np.testing.assert_allclose(
        served.predict(rows), [*new.predict(rows[:3]), *old.predict(rows[3:])]
    )
    assert (served.n_rows_, served.n_fallbacks_) == (5, 2)


def test_after_a_retain_the_incumbent_is_served():
    served = rc.gate(Y, NEW, OLD, "brier", X=X).as_model(NEW, OLD)
    np.testing.assert_allclose(served.predict_proba(X), NEW.predict_proba(X))
    assert not served.candidates


def test_slips_are_named():
    with pytest.raises(rc.InputError, match="`X`"):
        rc.gate(Y, OLD, NEW, "log")
    with pytest.raises(rc.InputError, match="fitted model"):
        rc.gate(Y, OLD, NEW.predict_proba(X), "log", X=X)
    with pytest.raises(rc.InputError, match="index"):
        rc.gate(pd.Series(Y, X.index).sample(frac=1, random_state=0), OLD, NEW, "log", X=X)


@pytest.mark.parametrize("as_function", [False, True])
def test_a_threshold_is_served_on_the_positive_class_when_it_is_the_first_column(as_function):
    old, new = named(OLD), named(NEW)
    options = {"metric": "recall", "margin": -0.2, "threshold": 0.3, "positive": "fraud"}
    matrices = old.predict_proba(X), {"new": new.predict_proba(X)}
    decision = rc.gate(NAMES[Y], *matrices, classes=["fraud", "legit"], **options)
    models = (old.predict_proba, new.predict_proba) if as_function else (old, new)
    served = decision.as_model(*models)
    assert decision.released
    assert np.array_equal(served.predict(X) == "fraud", new.predict_proba(X)[:, 0] > 0.3)
    assert np.allclose(served.predict_proba(X), new.predict_proba(X))


def test_functions_that_return_two_columns_are_read_as_their_matrices_are():
    old, new = named(OLD), named(NEW)
    options = {"metric": "recall", "margin": -0.2, "positive": "fraud"}
    classes = {"classes": ["fraud", "legit"]}
    decision = rc.gate(NAMES[Y], old.predict_proba, new.predict_proba, X=X, **classes, **options)
    assert decision.criteria[0].candidate == pytest.approx(metrics.recall_score(Y, NEW.predict(X)))
    assert np.array_equal(decision.as_model(old, new).predict(X), new.predict(X))
    with pytest.raises(rc.InputError, match="two columns"):
        rc.gate(NAMES[Y], old, new.predict_proba, X=X, **options)


def test_single_precision_scores_meet_the_threshold_as_they_did_in_the_gate():
    y = np.arange(400) % 2

    def new(rows):
        return np.float32(0.3) * rows.astype(np.float32)  # Just above 0.3, or else 0.

    def old(rows):
        return new(rows) * (np.arange(len(rows)) < 200)

    decision = rc.gate(y, old, new, "accuracy", X=y, threshold=0.3)
    assert (decision.released, decision.criteria[0].candidate) == (True, 1)
    assert np.array_equal(decision.as_model(old, new).predict(y), y)
    assert np.array_equal(decision.apply(old(y), new(y)) > decision.threshold, y)


@pytest.mark.parametrize("labels", [np.arange(3), np.array(["a", "b", "c"]), np.array([1, 2])])
def test_functions_that_return_labels_are_served_as_labels(labels):
    y = labels[np.arange(600) % len(labels)]

    def old(rows):
        return np.where(np.arange(len(rows)) < 300, rows, labels[0])

    decision = rc.gate(y, old, np.copy, "macro_f1", X=y)
    served = decision.as_model(old, np.copy)
    assert decision.released
    assert np.array_equal(served.predict(y), y)
    assert not hasattr(served, "predict_proba")


def test_a_classifier_that_does_not_predict_its_most_probable_class_is_refused():
    class Cautious(LogisticRegression):
        def predict(self, X):
            return (self.predict_proba(X) * [3, 1, 1]).argmax(axis=1)

    y = Y + (X.iloc[:, 0] > 0).to_numpy()
    old, new = LogisticRegression(C=0.001).fit(X, y), Cautious().fit(X, y)
    with pytest.raises(rc.InputError, match="most probable"):
        rc.gate(y, old, new, "log", X=X, require="accuracy >= incumbent")


def test_a_tie_that_a_classifier_calls_positive_is_not_certified_as_negative():
    forest = RandomForestClassifier(2, random_state=0).fit(TRAIN, NAMES[LABELS])
    options = {"X": X, "positive": "fraud", "require": "fpr <= 0.9"}
    with pytest.raises(rc.InputError, match="threshold"):
        rc.gate(NAMES[Y], named(OLD), forest, "brier", **options)
    matrices = named(OLD).predict_proba(X), forest.predict_proba(X)
    decision = rc.gate(NAMES[Y], *matrices, "fpr", positive="fraud", classes=["fraud", "legit"])
    assert decision.criteria[0].candidate == pytest.approx(np.mean(matrices[1][Y == 0, 0] > 0.5))
    assert any("tie goes to 'legit'" in each for each in decision.assumptions)
