"""The two estimators, and what differs between classification and regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.metrics.losses import Loss, as_loss
from riskcert.sklearn.linear import LinearModel, probabilities
from riskcert.sklearn.update import SafeUpdate


def _gives_probabilities(update: SafeUpdate) -> bool:
    return update.incumbent is None or hasattr(update.incumbent, "predict_proba")


def _gives_scores(update: SafeUpdate) -> bool:
    return getattr(update, "_linear", None) is not None


class SafeUpdateClassifier(ClassifierMixin, SafeUpdate):
    """A classifier that is proved no worse than a fitted incumbent, or else the incumbent.

    A linear incumbent, alone or at the end of a pipeline, gets a step in its coefficients. Any
    other is blended with a challenger that is fitted on rows that certify nothing.

    Guarantee: with probability at least 1 - alpha, the change in the risk of this estimator's
    predictions is at most `decision_.upper`.
    Assumed: the rows given to `fit` are i.i.d., and the incumbent was made without them.

    Args:
        incumbent: Today's model; it is never changed. One that is not fitted is first fitted on
            a third of the rows. None stands for an unfitted `LogisticRegression`.
        challenger: The estimator to fit and blend in; by default the incumbent's clone. A
            `FrozenEstimator` is used as it is. Giving one asks for a blend in every case.
        loss: "auto" is "log" where there are probabilities, "hinge" for another binary linear
            model, and otherwise "zero_one".
        alpha: The probability that the guarantee fails.
        margin: The improvement to prove.
        radius: The longest step in the coefficients; None sets no limit.
        norm_bound: A length that no row reaching the linear model can exceed. With it the plain
            linear model is certified; without it, unusual rows keep the incumbent's prediction.
        holdout: The share of the rows that certifies a blend.
        random_state: Shuffles the rows. Fix it before seeing any result.

    Attributes:
        decision_: The `Decision`; print it.
        incumbent_, challenger_, loss_: What was compared, and by which loss.
        estimator_, coef_, intercept_: Present only where a plain model is what was certified.
    """

    _UNSTEPPED = ("brier", "log:")
    _TARGETS = ("class", "sign")

    def __init__(
        self,
        incumbent: Any = None,
        *,
        challenger: Any = None,
        loss: str | Loss = "auto",
        alpha: float = 0.05,
        margin: float = 0.0,
        radius: float | None = None,
        norm_bound: float | None = None,
        holdout: float = 0.4,
        random_state: Any = 0,
    ) -> None:
        self.incumbent = incumbent
        self.challenger = challenger
        self.loss = loss
        self.alpha = alpha
        self.margin = margin
        self.radius = radius
        self.norm_bound = norm_bound
        self.holdout = holdout
        self.random_state = random_state

    def predict(self, X: Any) -> Any:
        X = self._checked(X)
        if not self.decision_.released:
            return self.incumbent_.predict(X)
        served = self._served(X)
        return self.classes_[served.argmax(axis=1) if served.ndim == 2 else (served > 0) * 1]

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        X = self._checked(X)
        if not self.decision_.released:
            return self.incumbent_.predict_proba(X)
        return probabilities(self._served(X)) if self._linear else self._served(X)

    @available_if(_gives_scores)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """The certified scores, where the update is a step in the coefficients."""
        X = self._checked(X)
        return self._served(X) if self.decision_.released else self.incumbent_.decision_function(X)

    def _default(self) -> Any:
        return LogisticRegression()

    def _default_loss(self, linear: LinearModel | None) -> str:
        if hasattr(self.incumbent_, "predict_proba"):
            return "log"
        binary = linear and linear.theta.ndim == 1
        return "hinge" if binary and self.challenger is None else "zero_one"

    def _blend(self, *arguments: Any) -> Any:
        loss = as_loss(self.loss_)
        if loss.target != "class":
            raise InputError(
                f"A blend of probabilities cannot be judged by the {loss.name} loss. Choose "
                "log, brier or zero_one."
            )
        if loss.name != "zero_one" and not hasattr(self.incumbent_, "predict_proba"):
            raise InputError(
                f"The {loss.name} loss needs an incumbent with predict_proba. Choose zero_one."
            )
        return super()._blend(*arguments)

    def _checked_target(self, y: Any) -> Any:
        y = _vector(y, dtype=None)
        check_classification_targets(y)
        return y

    def _enough(self, places: Ints, y: Any, every_class: bool) -> int:
        order = np.argsort(places)
        firsts = np.sort(places[order][np.unique(y[order], return_index=True)[1]])
        if len(firsts) < 2:  # Stopping sooner would be a choice made by looking at the later units.
            return int(places.max()) + 1
        return int(firsts[-1 if every_class else 1]) + 1

    def _numbers(self, y: Any) -> Ints:
        return np.unique(y, return_inverse=True)[1]

    def _encoded(self, y: Any) -> Ints:
        self.classes_ = np.asarray(self.incumbent_.classes_)
        return self._positions(y, "y")

    def _positions(self, labels: Any, name: str) -> Ints:
        known = {label: index for index, label in enumerate(self.classes_.tolist())}
        levels, codes = np.unique(labels, return_inverse=True)
        if strangers := [label for label in levels.tolist() if label not in known]:
            raise InputError(
                f"{name} holds the class {strangers[0]!r}, but the incumbent knows only "
                f"{list(known)}. Spell the labels as it does, or fit a new model."
            )
        return np.array([known[label] for label in levels.tolist()])[codes]

    def _class_indices(self) -> range:
        return range(len(self.classes_))

    def _outputs(self, model: Any, X: Any) -> Floats:
        if not hasattr(model, "predict_proba"):
            return self._votes(model, X)
        own = model.predict_proba(X)
        outputs = np.zeros((len(own), len(self.classes_)))
        outputs[:, self._positions(model.classes_, "The challenger")] = own
        if as_loss(self.loss_).name == "zero_one":
            # Errors are those of `predict`, which may use a threshold of its own.
            votes = self._votes(model, X)
            differ = votes.argmax(axis=1) != outputs.argmax(axis=1)
            outputs[differ] = 0.49 * outputs[differ] + 0.51 * votes[differ]
        return outputs

    def _votes(self, model: Any, X: Any) -> Floats:
        return np.eye(len(self.classes_))[self._positions(model.predict(X), "A prediction")]


class SafeUpdateRegressor(RegressorMixin, SafeUpdate):
    """A regressor that is proved no worse than a fitted incumbent, or else the incumbent.

    It works as `SafeUpdateClassifier` does and has the same parameters, except these.

    Args:
        incumbent: None stands for an unfitted `Ridge`.
        loss: "auto" is the pinball loss for a quantile model, "squared" if `target_range` is
            given, and otherwise "absolute".
        target_range: Bounds that the target can never leave, which "squared" and "poisson" need.
    """

    _UNSTEPPED = ("poisson",)
    _TARGETS = ("real", "count")

    def __init__(
        self,
        incumbent: Any = None,
        *,
        challenger: Any = None,
        loss: str | Loss = "auto",
        alpha: float = 0.05,
        margin: float = 0.0,
        radius: float | None = None,
        norm_bound: float | None = None,
        target_range: Sequence[float] | None = None,
        holdout: float = 0.4,
        random_state: Any = 0,
    ) -> None:
        self.incumbent = incumbent
        self.challenger = challenger
        self.loss = loss
        self.alpha = alpha
        self.margin = margin
        self.radius = radius
        self.norm_bound = norm_bound
        self.target_range = target_range
        self.holdout = holdout
        self.random_state = random_state

    def predict(self, X: Any) -> Floats:
        X = self._checked(X)
        return self._served(X) if self.decision_.released else self.incumbent_.predict(X)

    def _default(self) -> Any:
        return Ridge()

    def _default_loss(self, linear: LinearModel | None) -> str | Loss:
        head = self.incumbent_
        if isinstance(head, SafeUpdate):
            return head.loss_
        head = head[-1] if isinstance(head, Pipeline) else head
        if isinstance(head, QuantileRegressor) or getattr(head, "loss", None) == "quantile":
            return f"pinball:{getattr(head, 'quantile', None) or head.alpha}"
        return "absolute" if self.target_range is None else "squared"

    def _checked_target(self, y: Any) -> Floats:
        return _vector(y, dtype=float)

    def _encoded(self, y: Any) -> Floats:
        return y

    def _outputs(self, model: Any, X: Any) -> Floats:
        return column_or_1d(model.predict(X), dtype=float)


def _vector(y: Any, dtype: type | None) -> Any:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
