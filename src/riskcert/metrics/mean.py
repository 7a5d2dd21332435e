"""Metrics that are a mean over rows, or a ratio of two sums. See docs/proofs/gate.md."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from riskcert.bounds.summary import Summary
from riskcert.core.criterion import Criterion
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import REAL_LINE, Bools, Floats, Interval
from riskcert.data.rows import Rows, within
from riskcert.data.units import Units
from riskcert.metrics.base import TRIM_REMEDY, Evidence, Metric, undeclared_weight
from riskcert.metrics.mean_evidence import Curve, MeanEvidence, MeanRanges
from riskcert.metrics.mean_summary import GuardedSample, MeanSummary
from riskcert.metrics.predictions import Prediction, Predictions, Weights
from riskcert.metrics.setup import Mixture, Setup
from riskcert.metrics.strata import StrataEvidence, StrataSummary, check_strata, split_by_stratum


class MeanMetric(Metric):
    """The mean of a value that each row has under a model.

    A subclass sets `name`, `title`, `higher_is_better` and `value_range`, and writes `needs` and
    `row_values`. It then works with everything that a gate offers.

    Attributes
    ----------
    value_range : Interval
        Holds the value of every possible row. The proof rests on it.
    of_some_rows : bool
        Whether the mean is over only the rows that `counted` picks.
    of_whole_groups : bool
        Whether all the rows of a group carry one value, which is the group's.
    max_denominator : float or None
        If the metric divides by the sum of `denominators`, the most that one of them can be.
    curve : Curve or None
        An increasing function of the mean that gives the metric, as a root gives the RMSE.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> class WithinOne(rc.MeanMetric):
    ...     name, title, higher_is_better = "within_one", "share within 1", True
    ...     value_range = rc.Interval(0, 1)
    ...     needs = rc.Needs(title=title, target="number")
    ...
    ...     def row_values(self, rows, prediction):
    ...         return 1.0 * (np.abs(prediction.values - rows.y) <= 1)
    >>> y = np.arange(100.0)
    >>> rc.gate(y, y + 2, {"new": y + 0.5}, metric=WithinOne()).released
    True
    """

    supports = Metric.supports | {"guard", "strata", "watch"}
    method = (
        "Gaffke's bound on the mean of the paired differences, or with strata a bound by betting."
    )
    value_range: Interval = REAL_LINE
    of_some_rows: bool = False
    of_whole_groups: bool = False
    max_denominator: float | None = None
    curve: Curve | None = None

    def prepared(self, setup: Setup) -> Self:
        check_strata(setup, self.title)
        metric = super().prepared(setup)
        metric.convex &= "strata" not in setup.features  # Strata have no test of the sign alone.
        return metric

    @abstractmethod
    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        """Each row's value under one model, in the metric's own direction."""

    def counted(self, rows: Rows) -> Bools:
        """With `of_some_rows`: the rows that count. They must not depend on the model."""
        raise NotImplementedError

    def denominators(self, rows: Rows) -> Floats:
        """With `max_denominator`: what each row adds to the denominator, under every model."""
        raise NotImplementedError

    def row_risks(self, predictions: Predictions, weights: Weights | None) -> Floats:
        """Each row's risk under an update, or with no weights under the incumbent."""
        prediction = predictions.incumbent if weights is None else predictions.of(weights)
        values = self.row_values(predictions.rows, prediction)
        if not type(self).__module__.startswith("riskcert."):
            what = f"The {self.title} of {predictions.name_of(weights)}"
            remedy = "Declare a `value_range` that no row can leave."
            values = within(values, self.value_range, what, predictions.rows.locate, remedy)
        return self.sign * values

    def row_changes(self, predictions: Predictions, weights: Weights) -> Floats:
        """Each row's change in risk, times its weight."""
        change = self.row_risks(predictions, weights) - self.incumbent_risks(predictions)
        return _times(change, self.row_weights(predictions))

    def incumbent_risks(self, predictions: Predictions) -> Floats:
        return predictions.shared((self, "risks"), lambda: self.row_risks(predictions, None))

    def row_weights(self, predictions: Predictions) -> Floats | None:
        """Each row's weight. In a group, a row that does not count has a weight of 0."""
        rows = predictions.rows
        if not (self.of_some_rows and rows.groups is not None):
            return rows.weights
        return predictions.shared(
            (self, "weights"), lambda: _times(self.counted(rows).astype(float), rows.weights)
        )

    @property
    def risk_range(self) -> Interval:
        return -self.value_range if self.higher_is_better else self.value_range

    @property
    def is_ratio(self) -> bool:
        """Whether units differ in what they add to the denominator."""
        setup = self.setup
        some = self.of_some_rows and "groups" in setup.features
        weighted = "weights" in setup.features or setup.pooled
        return weighted or some or self.max_denominator is not None

    def change_range(self, update: Mixture) -> Interval:
        """The range of one row's change in risk, times its weight."""
        width = self.risk_range.width
        return scaled(Interval(-width, width), self.setup.max_weight)

    def linear_demand(self, criterion: Criterion) -> tuple[float, float] | None:
        """The factor and offset of the same demand on the mean itself, if there are any."""
        demand = criterion.factor, criterion.offset
        return self.curve.linear_demand(*demand) if self.curve and criterion.binds else demand

    def demand_inside(self, criterion: Criterion) -> tuple[float, float] | None:
        """The demand, if it is put inside each row's value so that only a sign must be proved."""
        demand = self.linear_demand(criterion)
        if demand is None or not criterion.binds:
            return None
        return demand if demand[0] != 1 or (demand[1] != 0 and self.is_ratio) else None

    def ranges(self, criterion: Criterion, update: Mixture) -> MeanRanges:
        """What no unit of the population can exceed."""
        setup, change = self.setup, self.change_range(update)
        excess = idle = math.inf
        if demand := self.demand_inside(criterion):
            idle = self._most_excess(1 - demand[0], 0.0, demand[1])
            excess = min(change.high + idle, self._most_excess(-demand[0], 1.0, demand[1]))
        is_mean = self.max_denominator is None and math.isfinite(setup.max_weight)
        weight = setup.max_unit_weight
        return MeanRanges(
            change=scaled(change, setup.max_group_size),
            excess=excess * setup.max_group_size if excess > 0 else excess,
            idle_excess=idle,
            denominator=weight * (self.max_denominator or 1.0),
            incumbent=scaled(self.risk_range, weight).magnitude,
            ratio=scaled(change, 1 / setup.max_weight) if is_mean else REAL_LINE,
        )

    def least_excess(self, criterion: Criterion, update: Mixture) -> float:
        """The lower limit that goes with `MeanRanges.excess`, for a demand that is put inside."""
        factor, offset = self.demand_inside(criterion) or (1.0, 0.0)
        idle = self._most_excess(factor - 1, 0.0, -offset)
        most = min(idle - self.change_range(update).low, self._most_excess(factor, -1.0, -offset))
        return -most * self.setup.max_group_size if most > 0 else -most

    def _most_excess(self, on_incumbent: float, on_update: float, offset: float) -> float:
        """The most that a row's weighted sum of the two risks, less the offset, can be."""
        most = scaled(self.risk_range, on_incumbent).high + scaled(self.risk_range, on_update).high
        if self.max_denominator is None:
            most -= offset
        elif offset < 0:
            most -= offset * self.max_denominator
        if most > 0:
            return most * self.setup.max_weight
        return 0.0 if self.is_ratio else most

    def check(self, criterion: Criterion) -> None:
        setup, demand = self.setup, self.demand_inside(criterion)
        if self.linear_demand(criterion) is None and criterion.factor != 1:
            raise InputError(
                f"A requirement on the {self.title} cannot both multiply the incumbent's value "
                "and add to it.",
                "Write it as 'incumbent * 1.02' or as 'incumbent + 0.5'.",
            )
        if setup.trim or not criterion.binds:
            return
        limits = {0: 1.0} if setup.guard else {}
        update = Mixture({0: 1.0}, limits)
        if math.isinf(self.change_range(update).high * setup.max_group_size):
            self.check_range()
            raise undeclared_weight(setup, trimmable=True)
        if "strata" in setup.features and math.isinf(self.ranges(criterion, update).denominator):
            raise AssumptionError(
                f"With `strata`, the {self.title} is an average of ratios, and an unseen row with "
                "a huge denominator could erase the gain in any of them.",
                "Declare `max_per` for `per`, or a `target_range` for the WAPE.",
            )
        unbounded = demand and math.isinf(self.ranges(criterion, update).excess)
        curved = self.linear_demand(criterion) is None and criterion.offset < 0
        if unbounded or (curved and math.isinf(self.ranges(criterion, update).incumbent)):
            raise AssumptionError(
                f"This demand on the {self.title} needs a limit on one row's value itself, and "
                "not only on its change: unseen rows with huge values could make it false.",
                "Declare a `support` for the values or a `target_range`, with `max_weight` for "
                "weights and `max_per` for `per`.",
                TRIM_REMEDY,
            )

    def relative_factor(self, margin: float) -> float:
        """Under `trim`, values with no lower limit are taken as positive. A gate checks that."""
        low, high = self.value_range
        if low < -1e-9 and high > 0 and not (self.setup.trim and math.isinf(low)):
            raise AssumptionError(
                f"`relative_margin` needs values of one sign, but these span {self.value_range}.",
                "Use `margin`, or for a loss or a score declare a `support` of one sign.",
            )
        return super().relative_factor(-margin if high <= 0 else margin)

    def check_range(self) -> None:
        """Refuse if a row's change, before it is weighted, has no known range."""
        if not self.value_range.finite:
            raise AssumptionError(f"The {self.title} has no known range.", TRIM_REMEDY)

    def summarize(
        self,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[MeanSummary] | list[StrataSummary]:
        if (rows := predictions.rows).strata is None:
            return self._summaries(predictions, weights, criterion, scopes)
        splits = [predictions.shared(s, partial(split_by_stratum, rows, s)) for s in scopes]
        parts = [units for split in splits for units in split.values()]
        summaries = iter(self._summaries(predictions, weights, criterion, parts))
        return [StrataSummary({level: next(summaries) for level in split}) for split in splits]

    def _summaries(
        self,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[MeanSummary]:
        rows, finest = predictions.rows, self.setup.finest
        change, excess = self.row_terms(predictions, weights, criterion)
        before, sizes = self.sum_terms(predictions)
        at_limits = predictions.at_limits(weights)
        guards = len(weights) * predictions.may_close(weights)
        needs_risk = self.curve is not None or (predictions.fixed and criterion.factor != 1)

        def baseline(units: Units) -> tuple[Units, MeanSummary]:
            if self.of_some_rows and rows.groups is None:
                units = units.where(self.counted(rows))
            risks, counted = units.values(before), units.count(len(before))
            denominators = None
            if self.is_ratio:
                denominators = units.values(np.ones(len(before)) if sizes is None else sizes)
            poolable = units.codes is not None and not (units.pooled or self.of_whole_groups)
            pooled = [before[units.rows].sum(), 0.0, counted] if poolable else []
            if pooled and sizes is not None:
                pooled[2] = sizes[units.rows].sum()
            return units, MeanSummary(
                units=risks.size,
                incumbent_total=float(risks.sum()),
                pooled=np.array(pooled),
                denominators=None if denominators is None else Summary.of(denominators, finest),
                incumbent=Summary.of(np.abs(risks), finest) if needs_risk else None,
            )

        summaries = []
        for scope in scopes:
            units, summary = predictions.shared((self, scope, needs_risk), partial(baseline, scope))
            sample = partial(
                GuardedSample.of, units, at_limits=at_limits, guards=guards, finest=finest
            )
            total = 0.0 if units.codes is None else float(change[units.rows].sum())
            summaries.append(
                summary.of_update(sample(change), None if excess is None else sample(excess), total)
            )
        return summaries

    def row_terms(
        self, predictions: Predictions, weights: Weights, criterion: Criterion
    ) -> tuple[Floats, Floats | None]:
        """Each row's weighted change, and the same with the demand inside if it is put there."""
        change = self.row_changes(predictions, weights)
        if not (demand := self.demand_inside(criterion)):
            return change, None
        before, sizes = self.sum_terms(predictions)
        return change, change + (1 - demand[0]) * before - demand[1] * (
            1 if sizes is None else sizes
        )

    def sum_terms(self, predictions: Predictions) -> tuple[Floats, Floats | None]:
        """What each row adds to the incumbent's numerator and, if not 1, to the denominator."""

        def terms() -> tuple[Floats, Floats | None]:
            sizes = weights = self.row_weights(predictions)
            if self.max_denominator is not None:
                sizes = _times(self.denominators(predictions.rows), weights)
            return _times(self.incumbent_risks(predictions), weights), sizes

        return predictions.shared((self, "terms"), terms)

    def evidence(
        self, summary: MeanSummary | StrataSummary, criterion: Criterion, update: Mixture
    ) -> Evidence:
        ranges, demand = self.ranges(criterion, update), self.linear_demand(criterion)
        if isinstance(summary, StrataSummary):
            return StrataEvidence(summary, criterion, ranges, demand, self.curve)
        return MeanEvidence(summary, criterion, update, ranges, demand, self.curve, self.setup.trim)


def scaled(interval: Interval, factor: float) -> Interval:
    """The interval times a number, where zero times infinity is zero."""
    return Interval(*sorted(end * factor if end and factor else 0.0 for end in interval))


def _times(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights
