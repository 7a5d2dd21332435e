"""The mean of a `Loss`, with the ranges that the user declared for it and with the guard."""

import math
from functools import lru_cache, partial
from typing import ClassVar, Self

import numpy as np

from riskcert.bounds.guard import ceiling
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import REAL_LINE, Floats, Interval
from riskcert.data.needs import UNIT, Needs
from riskcert.data.rows import Rows, check_range
from riskcert.metrics import losses
from riskcert.metrics.base import TRIM_REMEDY, Metric
from riskcert.metrics.losses import Loss, as_loss
from riskcert.metrics.losses.function import FunctionLoss
from riskcert.metrics.mean import MeanMetric, scaled
from riskcert.metrics.predictions import Prediction, Predictions, Weights
from riskcert.metrics.setup import Mixture, Setup

_ALIASES = {
    "log_loss": "log",
    "neg_log_loss": "log",
    "logistic": "log",
    "logistic:FLOOR": "log",
    "neg_brier_score": "brier",
    "mae": "absolute",
    "neg_mean_absolute_error": "absolute",
    "mse": "squared",
    "neg_mean_squared_error": "squared",
    "neg_mean_absolute_percentage_error": "mape",
}
_TITLES = {
    "loss": "mean loss",
    "score": "mean score",
    "absolute": "mean absolute error",
    "mape": "MAPE",
    "brier": "mean Brier loss",
    "squared": "mean squared error",
    "poisson": "mean Poisson loss",
}


class MeanLoss(MeanMetric):
    """Any `Loss` as a metric. With `per`, it is the losses' sum over that column's."""

    names: ClassVar[tuple[str, ...]] = (
        *(name for name in losses.NAMES if name != "zero_one"),
        *_ALIASES,
    )
    supports = MeanMetric.supports | {"per"}
    loss: Loss

    def __init__(self, loss: Loss) -> None:
        self.loss, self.name, self.convex = loss, loss.name, loss.convex
        self.title = _TITLES.get(loss.name, f"mean {loss.name} loss")
        self.is_custom = not type(loss).__module__.startswith(losses.__name__)
        self.is_custom |= isinstance(loss, FunctionLoss)
        self.higher_is_better = loss.name == "score" and not self.is_custom

    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> Metric:
        name = _ALIASES.get(pattern, pattern).partition(":")[0]
        return cls(as_loss(name if parameter is None else f"{name}:{parameter}"))

    def prepared(self, setup: Setup) -> Self:
        if "blend" in setup.features and self.loss.target == "none":
            raise InputError(
                "Columns of per-item losses or scores cannot be blended.",
                "Drop `blend=True`, or give the predictions and the target.",
            )
        metric = super().prepared(setup)
        if isinstance(loss := self.loss, FunctionLoss):
            loss = FunctionLoss(loss.function, bool(setup.width or setup.reading.classes))
        metric.loss = loss = loss.for_classes(setup.class_count)
        if loss.target == "none":
            risks = loss.bounds(setup.support & loss.domain)
        else:
            risks = loss.bounds(metric._bounded_predictions) & setup.support
        metric.value_range = -risks if self.higher_is_better else risks
        if "per" in setup.features:
            metric.max_denominator = setup.max_per
        return metric

    @property
    def needs(self) -> Needs:
        declared = self.setup.support if self.loss.target == "none" else self._bounded_predictions
        return needs_of(self.loss, self.title, self.setup.target_range, declared)

    @property
    def _bounded_predictions(self) -> Interval:
        """`target_range` holds the predictions too, where nothing else gives the loss a range."""
        setup = self.setup
        stated = setup.support != REAL_LINE or math.isfinite(setup.max_change)
        if self.loss.target not in ("real", "count") or stated or self._guard_scale:
            return REAL_LINE
        return setup.target_range

    @property
    def _guard_scale(self) -> float:
        """What turns the guard's limits into limits on this loss's change; 0 if nothing does."""
        guard, loss = self.setup.guard, self.loss
        if guard is None or not loss.guardable:
            return 0.0
        if (type(guard), guard.name) == (type(loss), loss.name):
            return 1.0
        by_distance = all(
            type(each).max_loss_change is Loss.max_loss_change for each in (guard, loss)
        )
        return loss.lipschitz / guard.lipschitz if by_distance else 0.0

    @property
    def _most_change(self) -> float:
        return min(self.value_range.width, self.setup.max_change)

    def change_range(self, update: Mixture) -> Interval:
        return self._change_range(tuple(update.weights.values()), tuple(update.limits.values()))

    @lru_cache(maxsize=1024)  # noqa: B019  Each chunk asks again, and a metric holds no rows.
    def _change_range(self, shares: tuple[float, ...], guards: tuple[float, ...]) -> Interval:
        loss, setup, most = self.loss, self.setup, self._most_change
        weights, limits = np.array(shares), self._guard_scale * ceiling(np.array(guards))
        guarded = bool(guards and self._guard_scale)
        if guarded and setup.guards_weights:
            harm = float(weights @ limits if loss.convex else limits.max())
            return Interval(-loss.gain_factor * float(limits.max()), harm)
        change = Interval(-most, most)
        if loss.convex and change.finite and "blend" in setup.features:
            change &= Interval(-most, loss.change_range(weights, np.full(weights.size, most)).high)
        if guarded:
            change &= loss.change_range(weights, limits)
        return scaled(change, setup.max_weight)

    def check_range(self) -> None:
        if math.isfinite(self._most_change) or self._guard_scale:
            return
        loss, remedies = self.loss, []
        if loss.target == "none" or isinstance(loss, FunctionLoss):
            remedies.append("Declare `support`, the range of a row's value (0 and 1 for accuracy).")
        remedies.append("Declare `max_change`, the most that one row's loss can change.")
        if loss.target != "none" and loss.bounds(Interval(1.0, 2.0)).finite:
            remedies.append("Declare a `target_range` that holds the target and the predictions.")
        guard_remedy = GUARD_REMEDY * (loss.guardable and self.setup.guard is None)
        raise AssumptionError(
            f"The {self.title} has no known range, and without one no sample can rule out rare "
            "large harm. A range must not be taken from this sample.",
            TRIM_REMEDY,
            *remedies,
            guard_remedy,
        )

    def denominators(self, rows: Rows) -> Floats:
        assert rows.per is not None
        return rows.per

    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        return self.sign * self.loss.value(self.loss.encoded(rows.y), prediction.values)

    def row_risks(self, predictions: Predictions, weights: Weights | None) -> Floats:
        """Blends are formed from only the part of each prediction that the loss depends on."""
        loss, rows = self.loss, predictions.rows
        focused = predictions.focused(loss, None)
        if weights is not None:
            focused = predictions.blend(weights, focused, partial(predictions.focused, loss))
        risks = loss.focused_value(predictions.targets(loss), focused)
        if self._checks_values or self.name == "mape":
            remedy = "Declare a range that the loss can never leave."
            if self.name == "mape" and not rows.y.all():
                where = rows.locate(int(np.argmin(rows.y != 0)))
                problem = f"The target is 0 at {where}, where a percentage error is not defined."
                raise InputError(problem, "Use wape or mae instead.", where=where)
            what = f"The loss of {predictions.name_of(weights)}"
            check_range(risks, _loosened(self.risk_range), what, rows.locate, remedy)
        return risks

    @property
    def _checks_values(self) -> bool:
        """Whether the loss's range rests on the user's word, so the sample must be checked."""
        return self.loss.target != "none" and (self.is_custom or self.setup.support != REAL_LINE)

    def row_changes(self, predictions: Predictions, weights: Weights) -> Floats:
        """Each declared range is checked, and rounding is kept from leaving it."""
        rows, before = predictions.rows, self.incumbent_risks(predictions)
        change = self.row_risks(predictions, weights) - before
        what = f"The change in loss under {predictions.name_of(weights)}"
        if (most := self.setup.max_change) < self.value_range.width:
            remedy = (
                "Declare a `max_change` that no row can exceed; do not take it from the sample."
            )
            check_range(change, _loosened(Interval(-most, most)), what, rows.locate, remedy)
        if rows.weights is not None:
            change *= rows.weights
        allowed = self.change_range(Mixture(weights, predictions.limits_of(weights)))
        if not (allowed.low <= change.min() and change.max() <= allowed.high):
            if self._checks_values:
                sizes = np.abs(before).max() + 1e-5 * np.abs(predictions.of(weights).values).max()
                slack = 1e-9 * sizes * (1.0 if rows.weights is None else rows.weights.max())
                remedy = f"What the loss {self.loss.name!r} declares about itself is false."
                check_range(change, _loosened(allowed, slack), what, rows.locate, remedy)
            np.clip(change, *allowed, out=change)
        return change


GUARD_REMEDY = (
    "Use `guard=True` or `blend=True`, and serve the release through `apply`, which falls back to "
    "the incumbent where the models disagree more than in the holdout."
)


def needs_of(
    loss: Loss, title: str, target_range: Interval = REAL_LINE, predictions: Interval = REAL_LINE
) -> Needs:
    """What a loss needs of each row."""
    of_classes = loss.target in ("class", "sign")
    remedy = f"The {title} is not defined there."
    if loss.target == "class":
        remedy = f"The {title} needs probabilities, not percentages or logits."
    elif loss.name == "negative log-likelihood":
        remedy = f"The {title} takes minus the log-likelihood, which is never below 0."
    on_probabilities = loss.target == "class" and loss.domain == UNIT and loss.convex
    return Needs(
        title=title,
        target="class" if of_classes else "none" if loss.target == "none" else "number",
        domain=loss.domain,
        domain_remedy=remedy,
        targets=REAL_LINE if of_classes else loss.possible_targets(target_range),
        predictions=predictions,
        matrix=loss.target == "class",
        ties=loss.name == "brier",
        on_probabilities=on_probabilities,
        on_decisions=not on_probabilities,
    )


def _loosened(allowed: Interval, slack: float = 0.0) -> Interval:
    """The interval with room for rounding error."""
    slack += 1e-9 * max((abs(end) for end in allowed if math.isfinite(end) and end), default=1.0)
    return Interval(allowed.low - slack, allowed.high + slack)
