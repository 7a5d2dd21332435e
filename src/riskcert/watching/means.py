"""Confidence sequences for metrics that are a mean, or a ratio of two sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.betting import Bets
from riskcert.bounds.quotient import SLIVER, quotient_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import Bools, Floats, Interval
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.mean_evidence import INCUMBENT_SHARE
from riskcert.metrics.mean_summary import MeanSummary
from riskcert.watching.stream import Estimates, Question, Stream

_LEAST_RANGE = 1e-12


@dataclass(frozen=True, kw_only=True)
class MeanSequences:
    """`downward` holds the log wealth from bets that a mean is low; `upward`, that it is high."""

    low: Floats
    origin: Floats
    high: Floats
    count: int
    totals: Floats
    downward: Floats
    upward: Floats

    @classmethod
    def start(cls, ranges: Sequence[Interval], origin: float, bets: Bets) -> "MeanSequences":
        low, high = np.array(ranges).T
        nothing = np.zeros((len(ranges), bets.stakes.size))
        return cls(
            low=low,
            origin=np.full(len(ranges), origin),
            high=high,
            count=0,
            totals=np.zeros(len(ranges)),
            downward=nothing,
            upward=nothing,
        )

    def without_first_unit(self, bets: Bets) -> "MeanSequences":
        """The start, charged the most that one unit can win, as if the first were left out."""
        below, above = self.origin - self.low, self.high - self.origin
        with np.errstate(invalid="ignore"):  # A metric that is only shown may have no range.
            return replace(
                self,
                count=-1,
                downward=-np.log1p(np.multiply.outer(below / above, bets.stakes)),
                upward=-np.log1p(np.multiply.outer(above / below, bets.stakes)),
            )

    def after(self, summaries: Sequence[Summary], bets: Bets) -> "MeanSequences":
        each = list(zip(summaries, self.low, self.origin, self.high, strict=True))
        return replace(
            self,
            count=self.count + summaries[0].count,
            totals=self.totals + np.array([summary.total for summary in summaries]),
            downward=self.downward + np.array([bets.logs(s, high, o) for s, _, o, high in each]),
            upward=self.upward + np.array([bets.logs(-s, -low, -o) for s, low, o, _ in each]),
        )

    def upper(self, level: ArrayLike, bets: Bets) -> Floats:
        return bets.upper(self.downward, self.count, self.high, self.origin, level)

    def lower(self, level: ArrayLike, bets: Bets) -> Floats:
        return -bets.upper(self.upward, self.count, -self.low, -self.origin, level)


@dataclass(frozen=True, kw_only=True)
class MeanStream(Stream[MeanMetric]):
    """Sequences for the parts of a `MeanSummary`, with one entry for each update where they differ.

    `excess` is kept for a requirement that scales the incumbent's value. `baseline`, the size of
    the incumbent's risk, is kept for a relative margin and for a curve. `pooled` holds the sums
    over all rows of grouped data, and `moments` the sums of the changes and of their squares.
    """

    changes: MeanSequences
    excess: MeanSequences | None = None
    denominators: MeanSequences | None
    baseline: MeanSequences | None
    units: int = 0
    incumbent_total: float = 0.0
    pooled: Floats | None = None
    moments: Floats | None = None

    @classmethod
    def start(cls, question: Question[MeanMetric]) -> "MeanStream":
        metric, criterion, bets = question.metric, question.criterion, question.design.bets
        updates = list(map(question.design.mixture, question.design.updates))
        ranges = [metric.ranges(criterion, update) for update in updates]

        def sequences(ends: Sequence[Interval], origin: float = 0.0) -> MeanSequences:
            made = MeanSequences.start(ends, origin, bets)
            return made.without_first_unit(bets) if question.in_slice else made

        def sizes(most: float, typical: float) -> MeanSequences:
            return sequences([Interval(0.0, most)], most / 2 if math.isfinite(most) else typical)

        scaled, excess, baseline = criterion.factor != 1, None, None
        if scaled and (criterion.text or metric.curve) and metric.demand_inside(criterion):
            lows = [min(metric.least_excess(criterion, u), -_LEAST_RANGE) for u in updates]
            highs = [max(each.excess, _LEAST_RANGE) for each in ranges]
            excess = sequences(list(map(Interval, lows, highs)))
        if metric.curve or (scaled and not excess):
            typical = max(each.change.magnitude for each in ranges)
            baseline = sizes(ranges[0].incumbent, typical if math.isfinite(typical) else 1.0)
        return cls(
            changes=sequences([each.change for each in ranges]),
            excess=excess,
            denominators=sizes(ranges[0].denominator, 1.0) if metric.is_ratio else None,
            baseline=baseline,
        )

    def after(
        self, question: Question[MeanMetric], summaries: Sequence[MeanSummary]
    ) -> "MeanStream":
        def extended(own: MeanSequences | None, *parts: Summary | None) -> MeanSequences | None:
            return own and own.after(list(filter(None, parts)), question.design.bets)

        first, changes = summaries[0], [each.change.whole for each in summaries if each.change]
        moments = np.array([[c.total, c.count * (c.variance + c.mean**2)] for c in changes]).T
        pooled = np.array([each.pooled for each in summaries]).T if first.pooled.size else None
        return MeanStream(
            changes=self.changes.after(changes, question.design.bets),
            excess=extended(self.excess, *(s.excess.whole for s in summaries if s.excess)),
            denominators=extended(self.denominators, first.denominators),
            baseline=extended(self.baseline, first.incumbent),
            units=self.units + first.units,
            incumbent_total=self.incumbent_total + first.incumbent_total,
            pooled=pooled if pooled is None or self.pooled is None else pooled + self.pooled,
            moments=moments if self.moments is None else moments + self.moments,
        )

    def estimates(self, question: Question[MeanMetric]) -> Estimates:
        total = self.denominators.totals[0] if self.denominators else self.units
        return _estimates(question.metric, self.incumbent_total, self.changes.totals, total)

    def pooled_estimates(self, question: Question[MeanMetric]) -> Estimates | None:
        if (sums := self.pooled) is None:
            return None
        return _estimates(question.metric, sums[0, 0], sums[1], sums[2, 0])

    def bounds(
        self, question: Question[MeanMetric], low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        bets, curve = question.design.bets, question.metric.curve
        if not curve:
            return self._mean_bounds(low, high, bets)
        rest = 1 - INCUMBENT_SHARE
        lower, upper = self._mean_bounds(low * rest, high * rest, bets)
        below, above = (self._baselines(x * INCUMBENT_SHARE / 2, bets) for x in (low, high))
        return (
            np.array(list(map(curve.least_rise, below, lower.tolist()))),
            np.array(list(map(curve.most_rise, above, upper.tolist()))),
        )

    def tested(
        self, question: Question[MeanMetric], low: Floats, high: Floats
    ) -> tuple[Bools, Bools]:
        bets, demand = question.design.bets, question.metric.linear_demand(question.criterion)
        if self.excess:
            return self.excess.upper(high, bets) <= 0, self.excess.lower(low, bets) > 0
        if demand and demand[0] == 1:  # A factor on the perplexity is an offset on its log.
            lower, upper = self._mean_bounds(low, high, bets)
            return upper <= demand[1], lower > demand[1]
        return np.zeros(low.size, bool), np.zeros(low.size, bool)

    def allowed(self, question: Question[MeanMetric], level: float) -> Interval | None:
        if not self.baseline or question.metric.curve:
            return super().allowed(question, level)
        (size,) = self._baselines(np.array([level]), question.design.bets)
        risks = -size if question.metric.risk_range.high <= 0 else size
        return Interval(*sorted(map(question.criterion.allowed_change, risks)))

    def gains(self, question: Question[MeanMetric], levels: Floats) -> Bools:
        return self.changes.upper(levels, question.design.bets) < 0

    def harms(self, question: Question[MeanMetric], levels: Floats) -> Bools | None:
        """The sign needs no bound on the mean denominator, and there may be none."""
        if not self.denominators:
            return None
        levels = levels * self._unspent * (1 - INCUMBENT_SHARE * bool(question.metric.curve))
        return self.changes.lower(levels, question.design.bets) > 0

    def looks_worse(self, level: float) -> Bools | None:
        """A sum of changes beyond what random signs would give. It needs no range."""
        if self.moments is None:
            return None
        return self.moments[0] > -NormalDist().inv_cdf(level) * np.sqrt(self.moments[1])

    @property
    def _unspent(self) -> float:
        """The part of a level that `_divided` leaves for the numerator."""
        return 1 - 2 * SLIVER * bool(self.denominators)

    def _mean_bounds(self, low: Floats, high: Floats, bets: Bets) -> tuple[Floats, Floats]:
        lower = self.changes.lower(low * self._unspent, bets)
        upper = self.changes.upper(high * self._unspent, bets)
        return -self._divided(-lower, low, bets), self._divided(upper, high, bets)

    def _baselines(self, levels: Floats, bets: Bets) -> list[Interval]:
        """Bounds on the size of the incumbent's mean. Each end holds at its level."""
        assert self.baseline
        low = np.maximum(self.baseline.lower(levels * self._unspent, bets), 0.0)
        high = self.baseline.upper(levels * self._unspent, bets)
        low, high = -self._divided(-low, levels, bets), self._divided(high, levels, bets)
        return list(map(Interval, low.tolist(), high.tolist()))

    def _divided(self, uppers: Floats, levels: Floats, bets: Bets) -> Floats:
        """Upper bounds on means, divided by the mean denominator."""
        if not self.denominators:
            return uppers
        low = np.maximum(self.denominators.lower(SLIVER * levels, bets), 0.0)
        high = self.denominators.upper(SLIVER * levels, bets)
        ends = map(Interval, low.tolist(), high.tolist())
        return np.array(list(map(quotient_upper, uppers.tolist(), ends)))


def _estimates(metric: MeanMetric, incumbent: float, changes: Floats, total: float) -> Estimates:
    total = float(total) or math.nan
    mean, changes = float(incumbent) / total, changes / total
    if not (curve := metric.curve):
        return Estimates(mean, changes)
    return Estimates(curve(mean), np.array([curve.rise(mean, each) for each in changes.tolist()]))
