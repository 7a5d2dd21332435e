"""What the classifier and the regressor share: dividing the rows, certifying and serving."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from riskcert.bands.inputs import group_codes
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball
from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.decision import Decision
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.arrays import check_aligned
from riskcert.gating.gate import gate
from riskcert.metrics.losses import Loss, as_loss
from riskcert.sklearn.linear import LinearModel
from riskcert.steps.safe_step import safe_step
from riskcert.steps.shuffle import shuffler

_NO_LIMIT = 1e100


class SafeUpdate(MetaEstimatorMixin, BaseEstimator, ABC):
    """The parameters and attributes are described on the two subclasses."""

    _UNSTEPPED: ClassVar[tuple[str, ...]]
    """How the names start of losses that are not of a linear model's raw outputs, so blend."""

    _TARGETS: ClassVar[tuple[str, ...]]
    """The kinds of target that a loss for this estimator can have."""

    incumbent: Any
    challenger: Any
    loss: str | Loss
    alpha: float
    margin: float
    radius: float | None
    norm_bound: float | None
    holdout: float
    random_state: Any
    target_range: Sequence[float] | None = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Update the incumbent as far as these rows prove safe. It must not have seen them.

        `groups` names each row's sampling unit, where rows are not independent.
        """
        if self.__sklearn_is_fitted__():
            delattr(self, "decision_")  # If this fit fails, it must not vouch for new models.
        self._check_parameters()
        check_aligned({"X": X, "y": y, "groups": groups})
        X, y = indexable(_rows_of(X), self._checked_target(y))
        validate_data(self, X, skip_check_array=True)
        units = np.arange(len(y)) if groups is None else group_codes(groups, len(y))
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        random = shuffler(seed, self._numbers(y))
        count = int(units.max()) + 1
        places = random.permutation(count)[units]  # Each row's turn in a shuffle.

        start = 0
        if _is_fitted(self.incumbent):
            self.incumbent_ = _plainest(copy.deepcopy(self.incumbent))
        else:
            start = max(math.ceil(count / 3), self._enough(places, y, every_class=True))
            fresh = self._default() if self.incumbent is None else clone(self.incumbent)
            self.incumbent_ = fresh.fit(*_take(places < start, X, y))
        targets = self._encoded(y)
        linear = LinearModel.of(self.incumbent_)
        self.loss_ = self._default_loss(linear) if self.loss == "auto" else self.loss
        unstepped = as_loss(self.loss_).name.startswith(self._UNSTEPPED)
        stepping = linear and self.challenger is None and not unstepped
        self._linear = linear if stepping else None

        self.challenger_ = None
        if isinstance(self.challenger, FrozenEstimator):
            self.challenger_ = copy.deepcopy(self.challenger.estimator)
        elif not stepping:
            start += math.ceil((1 - self.holdout) * (count - start))
            start = max(start, self._enough(places, y, every_class=False))
            self.challenger_ = clone(self._template()).fit(*_take(places < start, X, y))

        if start >= count:
            self.decision_: Any = self._nothing_to_certify()
            return self
        X, targets, units = _take(places >= start, X, targets, units)
        certify = self._step if stepping else self._blend
        self.decision_ = certify(X, targets, None if groups is None else units, random)
        return self

    @property
    def estimator_(self) -> Any:
        """What was certified as an ordinary estimator. Absent after a blend or behind a guard."""
        decision = self.decision_
        if not decision.released:
            return self.incumbent_
        if decision.requires_apply:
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
        return self.estimator_.intercept_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "decision_")

    def __sklearn_clone__(self) -> Self:
        """A clone keeps a fitted incumbent, without which it would answer another question."""
        twin = super().__sklearn_clone__()
        if _is_fitted(self.incumbent):
            twin.incumbent = self.incumbent
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = self._default() if self.incumbent is None else self.incumbent
        if hasattr(inner, "__sklearn_tags__"):
            tags.input_tags = copy.copy(get_tags(inner).input_tags)
        return tags

    def _step(self, X: Any, y: Any, groups: Any, random: Any) -> Decision:
        assert self._linear
        theta, bound = self._linear.theta, self.norm_bound
        problem = LinearProblem(
            self._linear.features(X),
            y,
            theta,
            self.loss_,
            norm_bound=bound and math.hypot(bound, self._linear.has_intercept),
            target_range=self.target_range,
            groups=groups,
            classes=self._class_indices(),
        )
        region = Ball(self.radius or _NO_LIMIT)
        return safe_step(problem, region, self.alpha, self.margin, random, guard=bound is None)

    def _blend(self, X: Any, y: Any, groups: Any, _: Any) -> Decision:
        return gate(
            y,
            *self._both_outputs(X),
            self.loss_,
            blend=self.margin >= 0,
            guard=True,
            alpha=self.alpha,
            margin=self.margin,
            target_range=self.target_range,
            groups=groups,
            classes=self._class_indices(),
        )

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        X = _rows_of(X)
        if np.ndim(X) == 2:  # Otherwise the incumbent says what shape it wants.
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _served(self, X: Any) -> Floats:
        """The released scores of a step, or the released outputs of a blend."""
        if self._linear:
            return self.decision_.apply(self._linear.features(X))
        return self.decision_.apply(*self._both_outputs(X))

    def _both_outputs(self, X: Any) -> tuple[Floats, dict[str, Floats]]:
        return self._outputs(self.incumbent_, X), {"challenger": self._outputs(self.challenger_, X)}

    def _enough(self, places: Ints, y: Any, every_class: bool) -> int:
        """How many units, in their shuffled order, it takes before a model can be fitted."""
        return 1

    def _template(self) -> Any:
        """The estimator to refit as the challenger, looking through earlier updates."""
        model = self.incumbent if self.challenger is None else self.challenger
        while isinstance(model, FrozenEstimator):
            model = model.estimator
        if isinstance(model, SafeUpdate):
            return model._template()
        return self._default() if model is None else model

    def _nothing_to_certify(self) -> Decision:
        bounds: dict[str, Any] = {"lower": -math.inf, "estimate": 0.0, "upper": math.inf}
        return Decision(
            released=False, **bounds, alpha=self.alpha, margin=self.margin, n=0, assumptions=()
        )

    def _check_parameters(self) -> None:
        check_alpha(self.alpha)
        if not 0 < self.holdout < 1:
            raise InputError(f"holdout is a share of the rows in (0, 1), not {self.holdout!r}.")
        for name in ("radius", "norm_bound"):
            if getattr(self, name) is not None:
                check_positive(getattr(self, name), name)
        kind = self.__sklearn_tags__().estimator_type
        if self.loss != "auto" and as_loss(self.loss).target not in self._TARGETS:
            raise InputError(
                f'The {as_loss(self.loss).name} loss is not for a {kind}. Use loss="auto".'
            )
        for name in ("incumbent", "challenger"):
            model = getattr(self, name)
            found = get_tags(model).estimator_type if isinstance(model, BaseEstimator) else None
            if found not in (None, kind):
                raise InputError(f"The {name} must be a {kind}, but {model!r} is a {found}.")

    def _numbers(self, y: Any) -> Any:
        """The target as numbers, before the incumbent's classes are known."""
        return y

    def _class_indices(self) -> range | None:
        return None

    @abstractmethod
    def _default(self) -> Any:
        """The estimator that stands in for a missing incumbent."""

    @abstractmethod
    def _default_loss(self, linear: LinearModel | None) -> str | Loss: ...

    @abstractmethod
    def _checked_target(self, y: Any) -> Any: ...

    @abstractmethod
    def _encoded(self, y: Any) -> Any:
        """The target as the loss reads it."""

    @abstractmethod
    def _outputs(self, model: Any, X: Any) -> Floats:
        """The predictions that are blended."""


def _is_fitted(model: Any) -> bool:
    if not isinstance(model, BaseEstimator):
        return model is not None
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _plainest(model: Any) -> Any:
    """The same predictor without wrappers that change nothing, so that updates do not pile up."""
    if isinstance(model, FrozenEstimator):
        return _plainest(model.estimator)
    if isinstance(model, SafeUpdate) and hasattr(model, "estimator_"):
        return _plainest(model.estimator_)
    return model


def _rows_of(X: Any) -> Any:
    """X in a form whose rows can be picked. What they may hold is for the incumbent to say."""
    return X if sparse.issparse(X) or hasattr(X, "columns") else np.asarray(X)


def _take(chosen: Any, *arrays: Any) -> Any:
    if chosen.all():
        return arrays
    return [_safe_indexing(array, np.flatnonzero(chosen)) for array in arrays]
