"""An update keeps to what the incumbent was trained for, and behaves as scikit-learn does."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskcert import AssumptionError, InputError, Loss
from riskcert.metrics.losses import as_loss
from riskcert.sklearn import SafeUpdateClassifier, SafeUpdateRegressor, replacement
from riskcert.sklearn.base import count_models, plainest


def draw(n, seed, turn=0.0, offset=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, rng.random(n) < expit(X @ [2 * np.cos(turn), 2 * np.sin(turn)] + offset)


def numbers(n, seed, turn=0.0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 2))
    return X, X @ [3 * np.cos(turn), 3 * np.sin(turn)] + rng.normal(size=n)


def booster(library, **options):
    if library == "sklearn":
        return GradientBoostingRegressor(n_estimators=2, loss="quantile", alpha=0.8)
    module = pytest.importorskip(library)
    if library == "xgboost":
        options = options or {"objective": "reg:quantileerror", "quantile_alpha": 0.8}
        return module.XGBRegressor(n_estimators=2, n_jobs=1, **options)
    options = options or {"objective": "quantile", "alpha": 0.8}
    return module.LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1, **options)


WRAPPERS = [
    lambda model: model,
    lambda model: GridSearchCV(model, {"n_estimators": [2]}, cv=2),
    lambda model: make_pipeline(StandardScaler(), TransformedTargetRegressor(model)),
]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("library", ["sklearn", "lightgbm", "xgboost"])
def test_a_quantile_model_is_judged_at_its_quantile(library, wrap):
    old = wrap(booster(library)).fit(*numbers(100, 0))
    assert SafeUpdateRegressor(FrozenEstimator(old)).fit(*numbers(60, 1)).loss_ == "pinball:0.8"


def test_the_default_quantile_of_lightgbm_is_known():
    old = booster("lightgbm", objective="quantile").fit(*numbers(100, 0))
    assert SafeUpdateRegressor(old).fit(*numbers(60, 1)).loss_ == "pinball:0.9"


def test_an_objective_that_cannot_be_read_asks_for_the_loss():
    mixed = VotingRegressor([("high", QuantileRegressor(quantile=0.9)), ("mean", Ridge())])
    with pytest.raises(InputError, match="pinball"):
        SafeUpdateRegressor(mixed.fit(*numbers(50, 0))).fit(*numbers(60, 1))
    own = booster("xgboost", objective=lambda y, p: (p - y, np.ones(len(y))))
    with pytest.raises(InputError, match="pinball"):
        SafeUpdateRegressor(own.fit(*numbers(50, 0))).fit(*numbers(60, 1))


@pytest.mark.parametrize("weights", ["balanced", {True: 6.0}])
@pytest.mark.parametrize("blend", [False, True])
def test_class_weights_are_honoured_and_not_calibrated_away(weights, blend):
    old = make_pipeline(StandardScaler(), LogisticRegression(class_weight=weights))
    old.fit(*draw(3000, 0, turn=0.6, offset=-3))
    X, y = draw(6000, 1, offset=-3)
    challenger = old if blend else None
    new = SafeUpdateClassifier(old, challenger=challenger).fit(X, y)
    assert new.class_weight_[True] / new.class_weight_[False] == pytest.approx(6.5, rel=0.2)
    assert new.decision_.released
    assert new.predict(X).mean() == pytest.approx(old.predict(X).mean(), abs=0.06)
    unweighted = SafeUpdateClassifier(old, risk_class_weight=None).fit(X, y)
    assert unweighted.predict(X).mean() < old.predict(X).mean() - 0.12


def test_a_boosters_positive_weight_counts_and_a_calibrator_undoes_weights():
    rows = draw(200, 0)
    old = pytest.importorskip("xgboost").XGBClassifier(n_estimators=2, scale_pos_weight=20)
    assert SafeUpdateClassifier(old.fit(*rows)).fit(*draw(99, 1)).class_weight_ == {0: 1, 1: 20}
    old = CalibratedClassifierCV(LogisticRegression(class_weight="balanced"), cv=2)
    assert SafeUpdateClassifier(old.fit(*rows)).fit(*draw(99, 1)).class_weight_ is None


@pytest.mark.parametrize("max_weight", [None, 9])
@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(max_depth=1)])
def test_sample_weights_set_the_risk(model, max_weight):
    X, y = np.ones((4000, 1)), np.arange(4000) % 4 == 0
    update = SafeUpdateClassifier(model.fit(X, y), max_weight=max_weight)
    chance = update.fit(X, y, sample_weight=1 + 8 * y).predict_proba(X[:1])[0, 1]
    assert chance == pytest.approx(0.75, abs=0.1)


def test_a_weight_far_above_the_rest_asks_for_max_weight():
    X, y = draw(500, 0)
    update = SafeUpdateClassifier(LogisticRegression().fit(X, ~y), random_state=0)
    with pytest.raises(AssumptionError, match="max_weight"):
        update.fit(X, y, sample_weight=np.append(np.ones(499), 1e3))


def test_a_search_over_the_incumbents_parameters_leaves_the_callers_model_alone():
    old = LogisticRegression().fit(*draw(100, 0))
    GridSearchCV(SafeUpdateClassifier(old), {"incumbent__C": [0.1, 7]}, cv=2).fit(*draw(200, 1))
    assert old.C == 1


@pytest.mark.parametrize("stage", [FunctionTransformer(np.tanh), Normalizer(), "passthrough"])
def test_a_stateless_stage_may_come_before_a_linear_model(stage):
    head = make_pipeline(stage, LogisticRegression())
    old = make_pipeline(StandardScaler(), head).fit(*draw(300, 0, turn=1))
    X, y = draw(1000, 1)
    new = SafeUpdateClassifier(old).fit(X, y)
    assert new.challenger_ is None
    assert new.score(X, y) > old.score(X, y) + 0.05


@pytest.mark.parametrize(
    "challenger",
    [
        GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, cv=GroupKFold(2)),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(GaussianNB(), cv=GroupKFold(2))),
    ],
)
def test_a_challengers_splitter_gets_the_groups(challenger):
    update = SafeUpdateClassifier(GaussianNB().fit(*draw(300, 0, turn=1.2)), challenger=challenger)
    assert update.fit(*draw(1500, 1), groups=np.arange(1500) // 2).decision_.released


@pytest.mark.parametrize("drift", [0.0, 0.5])
@pytest.mark.parametrize(
    ("kind", "model", "rows"),
    [
        (SafeUpdateClassifier, LogisticRegression(), draw),
        (SafeUpdateRegressor, DecisionTreeRegressor(max_depth=3), numbers),
    ],
)
def test_monthly_updates_stay_small_and_keep_their_bounds(kind, model, rows, drift):
    model, sizes, released = model.fit(*rows(2000, 0)), [], []
    for month in range(1, 9):
        old, model = (
            model,
            kind(model, alpha=0.002, max_models=4).fit(*rows(4000, month, drift * month)),
        )
        sizes.append(len(pickle.dumps(model)))
        released.append(model.decision_.released)
        assert count_models(plainest(model)) <= 4
        if model.decision_.released:
            X, y = rows(20_000, 99, drift * month)
            after, before = (risk(one, model.loss_, X, y) for one in (model, old))
            assert after - before < model.decision_.upper
    assert sum(released) >= 5 or not drift
    assert sizes[-1] < 1.5 * max(sizes[:4])
    X = rows(9, 0)[0]
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def risk(model, loss, X, y):
    if loss == "log":
        return -np.log(model.predict_proba(X)[np.arange(len(y)), y * 1]).mean()
    return as_loss(loss).value(y, model.predict(X)).mean()


def test_no_label_moves_the_loss_of_a_replacement_beyond_its_declared_change():
    model = Ridge().fit(*numbers(500, 0))
    for month in 1, 2, 3:
        old, model = model, SafeUpdateRegressor(model, max_models=3)
        model.fit(*numbers(3000, month, month))
    assert model._fallback is not model.incumbent_
    most = sum(replacement._largest_change(one._release) for one in (old, model))
    X = np.random.default_rng(0).normal(size=(20_000, 2)) * 3
    assert 0.5 * most < np.abs(model.predict(X) - old.predict(X)).max() <= most
    assert model.fallback_share_ < 0.01


def test_a_tree_that_drift_has_reversed_is_not_taken_for_misread():
    old = DecisionTreeClassifier().fit(*draw(300, 0, turn=np.pi))
    X, y = draw(2000, 1)
    assert SafeUpdateClassifier(old, challenger=GaussianNB()).fit(X, y).score(X, y) > 0.7


def full_chain(**options):
    model = Ridge().fit(*numbers(500, 0))
    for month in 1, 2:
        model = SafeUpdateRegressor(model, challenger=Ridge(), random_state=0, **options)
        model.fit(*numbers(3000, month, month))
    assert count_models(plainest(model)) == 3
    return model


def test_a_replacement_checks_the_target_range_that_bounds_its_change():
    options = {"loss": "squared", "target_range": (-15, 15), "max_models": 3}
    update = SafeUpdateRegressor(full_chain(**options), random_state=0, **options)
    X, y = numbers(3000, 3, 3)
    assert update.fit(X, y)._fallback is not update.incumbent_
    y[::50] = 16
    with pytest.raises(InputError, match="target_range"):
        update.fit(X, y)


class ScaledError(Loss):
    convex = True

    def __init__(self, factor):
        self.lipschitz = factor

    def value(self, y, prediction):
        return self.lipschitz * np.abs(prediction - y)


@pytest.mark.parametrize("factor", [1.0, 1.2])
def test_a_challenger_replaces_only_one_that_was_judged_by_the_same_loss(factor):
    last = full_chain(loss=ScaledError(1.0))
    update = SafeUpdateRegressor(last, loss=ScaledError(factor), max_models=3, random_state=0)
    update.fit(*numbers(3000, 3, 3))
    assert (update._fallback is not update.incumbent_) == (factor == 1.0)
