"""The parameters of an update, and how a fitted one serves its predictions."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_array, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.core.arguments import check_alpha, check_finite, check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.metrics.losses import Loss, as_loss
from riskcert.sklearn.linear import LinearModel
from riskcert.sklearn.training import is_fitted


class ServedUpdate(MetaEstimatorMixin, BaseEstimator, ABC):
    """The parameters and attributes are described on the two estimators.

    After a release, either `_linear` serves the step in `decision_`, or `_release` blends
    `challenger_` into `_fallback`. That is `incumbent_` unless the challenger replaced the last.
    """

    _TARGETS: ClassVar[tuple[str, ...]]
    """The kinds of target that a loss for this estimator can have."""

    incumbent: Any
    challenger: Any
    loss: str | Loss
    alpha: float
    margin: float
    radius: float | None
    norm_bound: float | None
    max_weight: float | None
    average: str | None
    max_group_size: int | None
    holdout: float
    max_models: int | None
    random_state: Any
    target_range: Sequence[float] | None = None

    decision_: Any
    incumbent_: Any
    challenger_: Any
    _linear: LinearModel | None
    _release: Any
    _fallback: Any

    @property
    def estimator_(self) -> Any:
        """What was certified as an ordinary estimator. Absent after a blend or behind a guard."""
        decision = self.decision_
        if not decision.released:
            return self.incumbent_
        if (decision if self._linear else self._release).requires_apply:
            raise AttributeError(
                "Only this estimator's own predictions are certified, as they enforce a guard or "
                "a blend. For plain coefficients, give a linear incumbent and norm_bound."
            )
        return self._linear.moved_to(decision.theta) if self._linear else self.challenger_

    @property
    def coef_(self) -> Floats:
        """Present only where the plain linear model is what was certified."""
        return self.estimator_.coef_

    @property
    def intercept_(self) -> Any:
        """Present only where the plain linear model is what was certified."""
        return self.estimator_.intercept_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "decision_")

    def __sklearn_clone__(self) -> Self:
        """A clone keeps a copy of a fitted incumbent, or it would answer another question."""
        twin = super().__sklearn_clone__()
        if is_fitted(self.incumbent):
            twin.incumbent = copy.deepcopy(self.incumbent)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = self._default() if self.incumbent is None else self.incumbent
        if hasattr(inner, "__sklearn_tags__"):
            tags.input_tags = copy.copy(get_tags(inner).input_tags)
        return tags

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = rows_of(X)
        if np.ndim(X) == 2:  # Otherwise the incumbent says what shape it wants.
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _served(self, X: Any) -> Floats:
        """The released scores of a step, or the released outputs of a blend."""
        if self._linear:
            return self.decision_.apply(self._linear.features(X))
        challenger = {"challenger": self._outputs(self.challenger_, X)}
        return self._release.apply(self._outputs(self._fallback, X), challenger)

    def _without_history(self) -> Self:
        """A copy that predicts the same, and keeps no earlier model that it does not evaluate."""
        twin = copy.copy(self)
        if self.decision_.released:
            twin.incumbent_ = self._fallback
        twin.incumbent = twin.incumbent_
        return twin

    def _check_parameters(self) -> None:
        check_alpha(self.alpha)
        check_finite(self.margin, "`margin`")
        if not 0 < self.holdout < 1:
            raise InputError(f"`holdout` is a share of the rows in (0, 1), not {self.holdout!r}.")
        for name in ("radius", "norm_bound", "max_weight"):
            if getattr(self, name) is not None:
                check_positive(getattr(self, name), f"`{name}`")
        if self.max_models is not None and not self.max_models >= 3:
            raise InputError(f"`max_models` must be at least 3, or None, not {self.max_models!r}.")
        kind = self.__sklearn_tags__().estimator_type
        if self.loss != "auto" and as_loss(self.loss).target not in self._TARGETS:
            raise InputError(
                f"The {as_loss(self.loss).name} loss is not for a {kind}.", 'Use loss="auto".'
            )
        for name in ("incumbent", "challenger"):
            model = getattr(self, name)
            found = get_tags(model).estimator_type if isinstance(model, BaseEstimator) else None
            if found not in (None, kind):
                raise InputError(f"The {name} must be a {kind}, but {model!r} is a {found}.")

    @abstractmethod
    def _default(self) -> Any:
        """The estimator that stands in for a missing incumbent."""

    @abstractmethod
    def _outputs(self, model: Any, X: Any) -> Floats:
        """The predictions that are blended."""


def thawed(model: Any) -> Any:
    """The model inside any `FrozenEstimator`."""
    return thawed(model.estimator) if isinstance(model, FrozenEstimator) else model


def plainest(model: Any) -> Any:
    """The same predictor without wrappers that change nothing, and apart from the caller's."""
    model = thawed(model)
    if not isinstance(model, ServedUpdate):
        return copy.deepcopy(model)
    return plainest(model.estimator_) if hasattr(model, "estimator_") else model._without_history()


def count_models(model: Any) -> int:
    """How many models the result of `plainest` evaluates for one prediction."""
    return 1 + count_models(model._fallback) if isinstance(model, ServedUpdate) else 1


def rows_of(X: Any) -> Any:
    """X in a form whose rows can be picked. What they may hold is for the incumbent to say."""
    return X if sparse.issparse(X) or hasattr(X, "columns") else np.asarray(X)


def vector(y: Any, dtype: type | None) -> Any:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
