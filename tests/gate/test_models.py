"""Model objects in, and one model out, against the real libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_regression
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
