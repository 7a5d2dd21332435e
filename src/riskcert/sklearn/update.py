"""Fitting an update: dividing the rows between training and certifying, and certifying."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable
from sklearn.utils.validation import validate_data

from riskcert.bands.inputs import group_codes
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball
from riskcert.bands.shuffle import Shuffle
from riskcert.core.arguments import as_interval
from riskcert.core.decision import Decision
from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Ints
from riskcert.core.verdict import Verdict
from riskcert.data.arrays import check_aligned
from riskcert.gating.gate import gate
from riskcert.metrics.losses import Loss, as_loss
from riskcert.report.steps import (
    AVERAGE_REMEDIES,
    replacement_assumption,
    untested_verdict,
    weight_assumptions,
)
from riskcert.sklearn.base import ServedUpdate, count_models, plainest, rows_of, thawed
from riskcert.sklearn.linear import LinearModel
from riskcert.sklearn.objective import ClassWeight
from riskcert.sklearn.replacement import loss_changes, replacing
from riskcert.sklearn.training import fit_on, is_fitted, take
from riskcert.sklearn.weights import Weights, bounded_weights, check_uncapped, checked_weights
from riskcert.steps.decision import bounded_change
from riskcert.steps.safe_step import safe_step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RULED_OUT = ("no-skill", "hard-labels", "scale")
"""Checks for misread predictions. Here the models themselves are asked, on the same rows."""
_NO_LIMIT = 1e100
_PILOT_SHARE = 0.2
"""The least share of the units that is set aside where weights or a limit are read from rows."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UntestedDecision(Decision):
    """The incumbent is retained, because training left no rows to certify with."""

    def verdict(self) -> Verdict:
        return untested_verdict(self)

    def plot(self) -> "Figure":
        from riskcert.report.plots.steps import draw_bounds

        return draw_bounds(self)


class SafeUpdate(ServedUpdate):
    """What fitting the classifier and the regressor have in common."""

    _BLENDED: ClassVar[tuple[str, ...]]
    """How the names start of losses that are not of a linear model's raw outputs, so blend."""

    _template: Any
    """The estimator that is cloned as the challenger, which later updates inherit."""

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Update the incumbent as far as these rows prove safe. It must not have seen them.

        Parameters
        ----------
        X : array, data frame, sparse matrix or list
            The features, in the form that the incumbent takes.
        y : array of shape (rows,)
            The true values or labels.
        groups : array of shape (rows,), optional
            Each row's sampling unit, where rows are not independent. A challenger's group
            splitter, such as `GroupKFold`, gets them too.
        sample_weight : array of shape (rows,), optional
            Each row's weight in the risk, and in training if the challenger takes weights.

        Returns
        -------
        self
            The update, with the result in `decision_`.
        """
        if self.__sklearn_is_fitted__():
            delattr(self, "decision_")  # If this fit fails, it must not vouch for new models.
        self._check_parameters()
        check_aligned({"X": X, "y": y, "groups": groups, "sample_weight": sample_weight})
        X, y = indexable(rows_of(X), self._checked_target(y))
        validate_data(self, X, skip_check_array=True)
        sample_weight = checked_weights(sample_weight, self.max_weight, len(y))
        units = np.arange(len(y)) if groups is None else group_codes(groups, len(y))
        groups = None if groups is None else units
        shuffle, count = Shuffle.of(self.random_state), int(units.max()) + 1
        places = shuffle.generator(stage=1).permutation(count)[units]  # Each row's turn.

        start = self._fit_incumbent(places, X, y, groups, sample_weight)
        targets = self._encoded(y)
        if self._class_indices():  # The challenger must learn each class under one spelling.
            y = np.asarray(self.incumbent_.classes_)[targets]
        start = self._fit_challenger(start, places, X, y, groups, sample_weight)
        class_weight = self._wanted_class_weight()
        unbounded = sample_weight is not None and self.max_weight is None
        if class_weight == "balanced" or unbounded or self._is_full():
            start = max(start, math.ceil(_PILOT_SHARE * count))
        pilot = places < start
        weights = bounded_weights(sample_weight, self.max_weight, pilot)
        cap = weights.most if unbounded else None
        weights = self._with_class_weight(weights, class_weight, targets, pilot)

        self._fallback, self._release = self.incumbent_, None
        self.fallback_share_: float | None = None
        rows, targets, groups = take(~pilot, X, targets, groups)
        given = weights.arguments(~pilot) | {"groups": groups, "classes": self._class_indices()}
        if groups is not None:
            given |= {"average": self.average, "max_group_size": self.max_group_size}
        if pilot.all() or not (weights.values is None or weights.values[~pilot].any()):
            decision = self._untested()
        elif self._linear:
            decision = self._step(rows, targets, given, shuffle)
        elif self._is_full():
            decision = self._replace(rows, targets, given, *take(pilot, X))
        else:
            decision = self._blend(rows, targets, given)
        if decision.released:
            check_uncapped(sample_weight, cap)
        weighted = weight_assumptions(getattr(self, "class_weight_", None), cap)
        assumed = dict.fromkeys([*decision.assumptions, *weighted, shuffle.assumption])
        self.decision_ = replace(decision, seed=shuffle.seed, assumptions=tuple(assumed))
        return self

    def _fit_incumbent(self, places: Ints, X: Any, y: Any, *extras: Any) -> int:
        """Set `incumbent_`, and return how many units that took."""
        given = thawed(self.incumbent)
        self._template = thawed(self.challenger if self.challenger is not None else given)
        if self._template is None:
            self._template = self._default()
        elif isinstance(self._template, SafeUpdate) and is_fitted(self._template):
            self._template = self._template._template
        if not is_fitted(given):
            start = max(math.ceil((places.max() + 1) / 3), self._enough(places, y, True))
            fresh = self._default() if given is None else given
            self.incumbent_ = plainest(fit_on(clone(fresh), places < start, X, y, *extras))
            return start
        if isinstance(given, SafeUpdate):  # Or each month's update would hold all earlier ones.
            self.incumbent = given._without_history()
        self.incumbent_ = plainest(given)
        return 0

    def _fit_challenger(self, start: int, places: Ints, X: Any, y: Any, *extras: Any) -> int:
        """Choose the loss and the kind of update, and return how many units are now used."""
        linear = LinearModel.of(self.incumbent_)
        self.loss_ = self._default_loss(linear) if self.loss == "auto" else self.loss
        blended = self.challenger is not None or as_loss(self.loss_).name.startswith(self._BLENDED)
        self._linear, self.challenger_ = None if blended else linear, None
        if self._linear:
            return start
        self._check_blend()
        if isinstance(self.challenger, FrozenEstimator):
            self.challenger_ = plainest(self.challenger)
            return start
        start += math.ceil((1 - self.holdout) * (places.max() + 1 - start))
        start = max(start, self._enough(places, y, False))
        self.challenger_ = fit_on(clone(self._template), places < start, X, y, *extras)
        return start

    def _is_full(self) -> bool:
        """Whether the challenger must replace the last one, which was judged by the same loss."""
        if self.max_models is None or count_models(self.incumbent_) < self.max_models:
            return False
        return self._judged_by() == self.incumbent_._judged_by()

    def _judged_by(self) -> tuple[object, ...]:
        """What a guard's limit refers to. Losses of one name may differ in their parameters."""
        loss = as_loss(self.loss_)
        return type(loss), repr(vars(loss)), as_interval(self.target_range, "target_range")

    def _step(self, X: Any, y: Any, given: dict[str, Any], shuffle: Shuffle) -> Decision:
        assert self._linear
        bound = self.norm_bound
        problem = LinearProblem(
            self._linear.features(X),
            y,
            self._linear.theta,
            self.loss_,
            norm_bound=bound and math.hypot(bound, self._linear.has_intercept),
            target_range=self.target_range,
            **given,
        )
        region = Ball(self.radius or _NO_LIMIT)
        decision = safe_step(problem, region, self.alpha, self.margin, shuffle, guard=bound is None)
        self.fallback_share_ = decision.fallback_share if decision.released else None
        return decision

    def _blend(self, X: Any, y: Any, given: dict[str, Any]) -> Decision:
        old, new = self._outputs(self.incumbent_, X), self._outputs(self.challenger_, X)
        options = {"blend": self.margin >= 0, "guard": True, "target_range": self.target_range}
        decision = self._gate(y, old, {"challenger": new}, given | options)
        self._release = decision.release
        self.fallback_share_ = decision.fallback_share if decision.released else None
        return decision

    def _replace(self, X: Any, y: Any, given: dict[str, Any], pilot: Any) -> Decision:
        last = self.incumbent_
        self._fallback = last._fallback
        models = self._fallback, self.challenger_
        self._release, most = replacing(last._release, *(self._outputs(m, pilot) for m in models))
        older, new = (self._outputs(model, X) for model in models)
        name = "guarded challenger" if self._release.guard else "challenger"
        served = {name: self._release.apply(older, {"challenger": new})}
        options = {"guard": False, "max_change": most, "target_range": self.target_range}
        decision = self._gate(y, self._outputs(last, X), served, given | options)
        if decision.released and (guard := self._release.guard):
            changes = loss_changes(self._release, older, new)
            self.fallback_share_ = float(np.mean(changes > guard.limits["challenger"]))
        said = replacement_assumption(self.fallback_share_)
        return replace(decision, assumptions=(*decision.assumptions, said))

    def _gate(self, y: Any, old: Any, new: Any, options: dict[str, Any]) -> Any:
        try:
            return gate(y, old, new, self.loss_, alpha=self.alpha, margin=self.margin, **options)
        except InputError as error:
            if error.check == "average":
                raise error.replace(remedies=AVERAGE_REMEDIES) from None
            if error.check not in _RULED_OUT or "accept" in options:
                raise
        return self._gate(y, old, new, options | {"accept": _RULED_OUT})

    def _untested(self) -> Decision:
        unknown: dict[str, Any] = {"lower": -math.inf, "estimate": 0.0, "upper": math.inf, "n": 0}
        name = as_loss(self.loss_).name
        change = bounded_change(name, math.nan, released=False, margin=self.margin, **unknown)
        return UntestedDecision(**change, alpha=self.alpha, assumptions=())

    def _enough(self, places: Ints, y: Any, every_class: bool) -> int:
        """How many units, in their shuffled order, it takes before a model can be fitted."""
        return 1

    def _check_blend(self) -> None:
        """Refuse a loss that cannot judge a blend with this incumbent."""

    def _class_indices(self) -> range | None:
        return None

    def _wanted_class_weight(self) -> ClassWeight:
        return None

    def _with_class_weight(
        self, weights: Weights, wanted: ClassWeight, targets: Any, pilot: Bools
    ) -> Weights:
        return weights

    @abstractmethod
    def _default_loss(self, linear: LinearModel | None) -> str | Loss: ...

    @abstractmethod
    def _checked_target(self, y: Any) -> Any: ...

    @abstractmethod
    def _encoded(self, y: Any) -> Any:
        """The target as the loss reads it."""
