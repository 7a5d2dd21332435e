import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from coverage_checks import assert_caught, assert_covers
from scipy import sparse, special
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    RidgeClassifier,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskcert import AssumptionError, InputError
from riskcert.metrics.losses import as_loss
from riskcert.sklearn import SafeUpdateClassifier, SafeUpdateRegressor

NAMES = np.array(["ant", "bee", "cat"])


def draw(n, seed, classes=2, turn=0.0):
    """Labels from a softmax model in three features; `turn` rotates it."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    angles = turn + 2 * np.pi * np.arange(classes) / classes
    scores = X[:, :2] @ [np.cos(angles), np.sin(angles)] + 0.3 * np.arange(classes)
    return X, NAMES[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]


def draw_numbers(n, seed, slope=1.0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    return X, 6 + X @ [slope, 0.5, 0] + rng.uniform(-1, 1, n)


def stale(model, classes=2):
    return model.fit(*draw(300, 0, classes, turn=0.9))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()], ids=["step", "blend"])
def test_a_stale_classifier_improves_by_what_was_proved(model, classes):
    old = stale(clone(model), classes)
    before = pickle.dumps(old)
    new = SafeUpdateClassifier(old).fit(*draw(2000, 1, classes))
    X, y = draw(20_000, 2, classes)
    change = log_loss(y, new.predict_proba(X)) - log_loss(y, old.predict_proba(X))
    assert change < new.decision_.upper < -0.02
    assert (new.predict(X) == new.classes_[new.predict_proba(X).argmax(axis=1)]).all()
    assert (new.challenger_ is None) == isinstance(model, LogisticRegression)
    assert pickle.dumps(old) == before
    assert np.array_equal(pickle.loads(pickle.dumps(new)).predict_proba(X), new.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "classes", "loss", "steps"),
    [
        (LinearSVC(), 2, "hinge", True),
        (RidgeClassifier(), 2, "hinge", True),
        (RidgeClassifier(), 3, "zero_one", True),
        (SVC(kernel="linear"), 2, "zero_one", False),
        (NearestCentroid(metric="manhattan"), 3, "zero_one", False),
        (SGDClassifier(loss="log_loss", random_state=0), 3, "log", False),  # One against the rest.
    ],
)
def test_each_kind_of_classifier_gets_a_loss_and_an_update_that_fit(model, classes, loss, steps):
    old = stale(model, classes)
    new = SafeUpdateClassifier(old).fit(*draw(2000, 1, classes))
    X, y = draw(5000, 2, classes)
    assert (new.loss_, new.challenger_ is None) == (loss, steps)
    assert hasattr(new, "predict_proba") == hasattr(old, "predict_proba")
    assert new.score(X, y) > old.score(X, y) + 0.03


def test_coefficients_are_shown_only_where_the_plain_model_is_certified():
    old, (X, y) = stale(LogisticRegression()), draw(2000, 1)
    guarded = SafeUpdateClassifier(old).fit(X, y)
    assert guarded.decision_.requires_apply
    assert not any(hasattr(guarded, name) for name in ("coef_", "intercept_", "estimator_"))
    assert np.allclose(guarded.decision_function(50 * X[:9]), old.decision_function(50 * X[:9]))

    plain = SafeUpdateClassifier(old, norm_bound=12**0.5, radius=0.5).fit(X, y)
    scores = X @ plain.coef_[0] + plain.intercept_
    assert np.allclose(plain.predict_proba(X)[:, 1], special.expit(scores))
    assert np.allclose(plain.estimator_.predict_proba(X), plain.predict_proba(X))
    assert 0.3 < np.linalg.norm(plain.coef_ - old.coef_) <= 0.5
    with pytest.raises(AssumptionError, match="norm_bound"):
        SafeUpdateClassifier(old, norm_bound=1).fit(X, y)


@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()])
def test_a_retained_incumbent_is_served_exactly(model):
    old, (X, y) = stale(model), draw(200, 1)
    new = SafeUpdateClassifier(old, margin=5.0).fit(X, y)
    assert not new.decision_.released
    assert np.array_equal(new.predict_proba(X), old.predict_proba(X))
    assert type(new.estimator_) is type(old)


def test_a_challenger_that_memorises_noise_is_not_released():
    """Were it fitted on the rows that certify it, it would pass every time."""
    X = np.zeros((2, 3))
    fair = DecisionTreeClassifier(random_state=0).fit(X, [0, 1])
    released = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        new = SafeUpdateClassifier(fair).fit(
            rng.random((300, 3)), np.sort(rng.integers(2, size=300))
        )
        released += new.decision_.released
        assert new.decision_.n == 120
    assert_covers(released, 60, 0.05)


def test_a_sorted_file_does_not_bias_the_rows_that_certify():
    """Labels are fair coins, so the two models are equally good."""
    old, new = (
        DummyClassifier(strategy="constant", constant=c).fit([[0], [0]], [0, 1]) for c in (0, 1)
    )

    def releases(counts, seed=None):
        options = {"loss": "zero_one", "margin": -1e-9, "random_state": seed}
        model = SafeUpdateClassifier(old, challenger=new, **options)
        labels = (np.arange(200) < ones for ones in counts)
        return sum(model.fit(np.zeros((200, 1)), y).decision_.released for y in labels)

    counts = np.random.default_rng(0).binomial(200, 0.5, 50)
    assert_covers(releases(counts), 50, 0.05)
    assert_caught(releases(counts, next(s for s in range(500) if releases([100], s))), 50, 0.05)


class Capped(LinearRegression):
    def predict(self, X):
        return np.minimum(super().predict(X), 7)


def test_a_model_that_bends_beyond_the_first_rows_is_not_taken_for_linear():
    old, (X, y) = Capped().fit(*draw_numbers(200, 0)), draw_numbers(500, 1)
    order = np.argsort(y)
    assert SafeUpdateRegressor(old).fit(X[order], y[order]).challenger_ is not None


def test_a_floor_on_the_log_loss_is_honoured():
    new = SafeUpdateClassifier(stale(LogisticRegression()), loss="log:0.1").fit(*draw(500, 1))
    assert new.decision_.release.loss.name == "log:0.1"


def test_one_class_cannot_end_training_early():
    new = SafeUpdateClassifier(stale(DecisionTreeClassifier())).fit(draw(200, 1)[0], ["ant"] * 200)
    assert (new.decision_.released, new.decision_.n) == (False, 0)


def test_a_failed_refit_leaves_no_certificate_behind():
    X, y = draw(1000, 1)
    new = SafeUpdateClassifier(stale(GaussianNB())).fit(X, y)
    with pytest.raises(InputError, match="hinge"):
        new.set_params(loss="hinge").fit(X[:20], y[:20])
    with pytest.raises(NotFittedError):
        new.predict(X)


def test_labels_indexed_in_another_order_than_the_rows_are_refused():
    X, y = draw(100, 1)
    with pytest.raises(InputError, match="different order"):
        SafeUpdateClassifier(stale(GaussianNB())).fit(pd.DataFrame(X), pd.Series(y)[::-1])


@pytest.mark.parametrize("blend", [False, True])
def test_a_pickle_holds_no_features_or_targets(blend):
    old, (X, y) = LinearRegression().fit(*draw_numbers(200, 0, slope=0.2)), draw_numbers(300, 1)
    saved = pickle.dumps(SafeUpdateRegressor(old, challenger=old if blend else None).fit(X, y))
    assert not any(value.tobytes() in saved for value in np.append(X, y))


def test_groups_are_not_divided_between_training_and_certifying():
    rng = np.random.default_rng(0)
    X, y = (np.repeat(a, 10, axis=0) for a in (rng.random((200, 3)), rng.integers(2, size=200)))
    update = SafeUpdateClassifier(DecisionTreeClassifier().fit(np.zeros((2, 3)), [0, 1]))
    assert update.fit(X, y).decision_.released  # The copies fool it.
    assert not update.fit(X, y, groups=np.repeat(np.arange(200), 10)).decision_.released


def test_an_error_rate_is_compared_with_the_incumbents_own_threshold():
    X, y = draw(4000, 1)
    biased = stale(GaussianNB(priors=[0.02, 0.98]))
    old = FixedThresholdClassifier(FrozenEstimator(biased), threshold=0.98).fit(X[:50], y[:50])
    challenger = FrozenEstimator(stale(GaussianNB(priors=[0.1, 0.9])))
    assert biased.score(X, y) < challenger.score(X, y) < old.score(X, y)
    new = SafeUpdateClassifier(old, challenger=challenger, loss="zero_one").fit(X, y)
    assert new.score(X, y) >= old.score(X, y)


def test_a_frozen_challenger_leaves_every_row_to_certify():
    challenger = FrozenEstimator(GaussianNB().fit(*draw(500, 3)))
    new = SafeUpdateClassifier(stale(LogisticRegression()), challenger=challenger)
    decision = new.fit(*draw(800, 1)).decision_
    assert (decision.released, decision.n) == (True, 800)


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda model: model])
@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()])
def test_clones_and_pipelines_keep_the_fitted_incumbent(model, wrap):
    old, (X, y) = stale(clone(model)), draw(1500, 1)
    update = SafeUpdateClassifier(wrap(old), random_state=0)
    twin = clone(make_pipeline("passthrough", update)).fit(X, y)[-1]
    assert np.array_equal(twin.incumbent_.predict_proba(X), old.predict_proba(X))
    assert np.array_equal(twin.predict_proba(X), update.fit(X, y).predict_proba(X))
    assert cross_val_score(update, X, y, cv=2).min() > old.score(X, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("head", [LogisticRegression(), GaussianNB()])
def test_a_pipeline_incumbent_reads_frames_with_text_columns(frame, head):
    def table(X):
        return frame({"a": 1e4 * X[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 0, "up", "down")})

    prepare = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["c"]))
    X, y = draw(300, 0, turn=0.9)
    old = make_pipeline(prepare, clone(head)).fit(table(X), y)
    X, y = draw(2000, 1)
    new = SafeUpdateClassifier(old).fit(table(X), y)
    assert new.score(table(X), y) > old.score(table(X), y) + 0.05
    assert list(new.feature_names_in_) == ["a", "b", "c"]


def test_columns_in_another_order_than_the_incumbent_knows_are_refused():
    X, y = draw(300, 0)
    old = LogisticRegression().fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.raises(ValueError, match="feature names"):
        SafeUpdateClassifier(old).fit(pd.DataFrame(X, columns=list("bac")), y)


def test_sparse_features_give_the_same_model():
    update = SafeUpdateClassifier(stale(LogisticRegression()), random_state=0)
    X, y = draw(1500, 1)
    dense = update.fit(X, y).predict_proba(X)
    assert np.allclose(
        update.fit(sparse.csc_matrix(X), y).predict_proba(sparse.coo_array(X)), dense
    )


@pytest.mark.parametrize("norm_bound", [None, 12**0.5])
def test_an_update_can_be_the_next_incumbent(norm_bound):
    model = stale(LogisticRegression())
    for month, turn in enumerate([0.0, -0.9, -1.8]):
        X, y = draw(1500, month + 1, turn=turn)
        before = model.score(X, y)
        model = SafeUpdateClassifier(model, norm_bound=norm_bound).fit(X, y)
        assert model.score(X, y) > before + 0.04
    assert isinstance(model.incumbent_, LogisticRegression) == bool(norm_bound)


@pytest.mark.parametrize(
    ("model", "options", "loss", "steps"),
    [
        (LinearRegression(), {}, "absolute", True),
        (LinearRegression(), {"target_range": (0, 12)}, "squared", True),
        (SGDRegressor(random_state=0), {"loss": "huber:1", "norm_bound": 4}, "huber:1", True),
        (QuantileRegressor(quantile=0.9, alpha=0), {}, "pinball:0.9", True),
        (
            PoissonRegressor(),
            {},
            "absolute",
            False,
        ),  # It has coef_, but predicts their exponential.
        (DecisionTreeRegressor(max_depth=4), {}, "absolute", False),
    ],
)
def test_a_stale_regressor_improves(model, options, loss, steps):
    old = model.fit(*draw_numbers(200, 0, slope=0.2))
    new = SafeUpdateRegressor(old, **options).fit(*draw_numbers(3000, 1))
    X, y = draw_numbers(20_000, 2)
    after, before = (as_loss(loss).value(y, m.predict(X)).mean() for m in (new, old))
    assert (new.loss_, new.challenger_ is None) == (loss, steps)
    assert after - before < new.decision_.upper < 0
    assert after < 0.85 * before
    if "norm_bound" in options:
        assert np.allclose(new.estimator_.predict(X), new.predict(X))


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({}, ["ant", "yak"], "yak"),
        ({"holdout": 1.0}, ["ant", "bee"], "holdout"),
        ({"loss": "hinge"}, ["ant", "bee"], "hinge"),
        ({"loss": "absolute"}, ["ant", "bee"], "not for a classifier"),
        ({"challenger": LinearRegression()}, ["ant", "bee"], "is a regressor"),
        ({"alpha": 5}, ["ant", "bee"], "alpha"),
    ],
)
def test_bad_input_is_named(options, labels, message):
    with pytest.raises(InputError, match=message):
        SafeUpdateClassifier(stale(GaussianNB()), **options).fit(draw(40, 0)[0], labels * 20)
