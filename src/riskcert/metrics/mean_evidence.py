"""Bounds on the change in a metric that is a mean. See docs/proofs/gate.md."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from riskcert.bounds import trimming
from riskcert.bounds.dirichlet import dirichlet_upper, rough_radius
from riskcert.bounds.guard import CLOSED_SHARE, closed_limit, open_limit, uncovered_share
from riskcert.bounds.quotient import SLIVER, mean_interval, quotient_interval, quotient_upper
from riskcert.bounds.summary import Summary
from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.types import Interval, round_up
from riskcert.metrics.base import Evidence
from riskcert.metrics.mean_summary import GuardedSample, MeanSummary
from riskcert.metrics.setup import Mixture

INCUMBENT_SHARE = 0.05
"""The part of a level for the incumbent's mean, where a curve makes the change depend on it."""


class Curve(ABC):
    """An increasing function, convex or concave, that turns a non-negative mean into a metric."""

    @abstractmethod
    def __call__(self, mean: float) -> float:
        """The metric."""

    @abstractmethod
    def rise(self, mean: float, change: float) -> float:
        """The metric's change when the mean, which may be infinite, changes by that much."""

    @abstractmethod
    def linear_demand(self, factor: float, offset: float) -> tuple[float, float] | None:
        """The factor and offset of the same demand on the mean, or None if it is not linear."""

    def most_rise(self, means: Interval, change: float) -> float:
        """An upper bound on the metric's change, from one on the mean's and the mean's range."""
        if math.isinf(change):
            return change
        most = max(self.rise(max(mean, -change), change) for mean in means)
        return min(round_up(most), 0.0) if change <= 0 else round_up(most)

    def least_rise(self, means: Interval, change: float) -> float:
        """A lower bound on the metric's change, from one on the mean's and the mean's range."""
        if math.isinf(change):
            return -self(means.high)
        return -round_up(-min(self.rise(max(mean, -change), change) for mean in means))


class MeanRanges(NamedTuple):
    """What no unit can exceed.

    `excess` is for the change with the demand put inside, and `idle_excess` for the same on a row
    that the update leaves alone. `ratio` holds the change in the metric's mean itself.
    """

    change: Interval
    excess: float
    idle_excess: float
    denominator: float
    incumbent: float
    ratio: Interval


@dataclass(eq=False)
class MeanEvidence(Evidence):
    """`demand` is the criterion's factor and offset on the mean, if the demand is linear in it."""

    summary: MeanSummary
    criterion: Criterion
    update: Mixture
    ranges: MeanRanges
    demand: tuple[float, float] | None
    curve: Curve | None
    trim: bool

    def __post_init__(self) -> None:
        summary, curve = self.summary, self.curve or float
        assert summary.change
        self.change = summary.change
        self.units = summary.units
        total = summary.denominators.total if summary.denominators else summary.units
        self.mean_denominator = total / max(self.units, 1)
        served, _, fallbacks = self._served(self.change)
        self.fallback_share = fallbacks / max(self.units, 1)
        mean, change = math.nan, math.nan
        if total:
            mean, change = summary.incumbent_total / total, served.total / total
        self.incumbent = curve(mean)
        self.mean_change = 0.0 if self.update.null and total else change
        self.estimate = self.mean_change
        if self.curve:
            self.estimate = self.curve.rise(mean, self.mean_change)
        if math.isinf(self.incumbent):
            raise InputError(
                f"The incumbent's {self.criterion.metric} is too large to compute.",
                "If the values are totals over documents, give their lengths as `per`.",
            )
        if summary.pooled.size and summary.pooled[2]:
            before, moved = summary.pooled[:2] / summary.pooled[2]
            self.per_row = float(curve(before)), float(curve(before + moved))

    def find_upper(self, level: float) -> float:
        if not self.curve:
            return self._mean_upper(level)
        upper = self._mean_upper(level * (1 - INCUMBENT_SHARE), trim_level=level)
        return self.curve.most_rise(self._incumbent_mean(level), upper)

    def find_lower(self, level: float) -> float:
        """A bound on the whole population, even under `trim`."""
        ranges = self.ranges._replace(change=-self.ranges.change, ratio=-self.ranges.ratio)
        summary = replace(self.summary, change=-self.change)
        mirror = replace(self, summary=summary, ranges=ranges, curve=None, trim=False)
        if not self.curve:
            return 0.0 - mirror._mean_upper(level)
        lower = 0.0 - mirror._mean_upper(level * (1 - INCUMBENT_SHARE))
        return self.curve.least_rise(replace(self, trim=False)._incumbent_mean(level), lower)

    def meets(self, level: float) -> bool:
        if self.update.null:
            return False
        if excess := self.summary.excess:
            return self._numerator(excess, self.ranges.excess, self.ranges.idle_excess, level) <= 0
        if self.curve and self.demand:
            return self._mean_upper(level) <= self.demand[1]
        return super().meets(level)

    def proves_gain(self, level: float) -> bool:
        """Whether the change is negative; the sign needs neither coverage nor a denominator."""
        level /= self.update.tests if self.update.closed else 1
        return not self.update.null and self._inner(self.change, self.ranges.change.high, level) < 0

    @cached_property
    def _tested(self) -> tuple[Summary, float, float]:
        """The sample that decides, the limit on its values, and what turns it into the metric."""
        sample, high = self.change, self.ranges.change.high
        if self.summary.excess:
            sample, high = self.summary.excess, self.ranges.excess
        served = self._served(sample)[0]
        scale = served.count / max(self.units, 1) / (self.mean_denominator or 1.0)
        if self.curve and self.mean_change:
            scale *= self.estimate / self.mean_change
        return served, served.high if self.trim else high, scale

    @property
    def standard_error(self) -> float:
        served, _, scale = self._tested
        return scale * math.sqrt(served.variance / max(served.count, 1))

    def rough_radius(self, level: float, growth: float = 1.0) -> float:
        served, high, scale = self._tested
        if math.isinf(high) or self.update.null or not served.count:
            return math.inf
        count, gap = served.count * growth, high - served.mean
        radius = rough_radius(math.sqrt(served.variance), gap, count, level)
        if self.update.closed:
            radius += (len(self.update.limits) - math.log(CLOSED_SHARE * level)) * gap / count
        return scale * radius

    def looks_worse(self, level: float, overall: Self) -> bool:
        """Whether the slice is worse unless unseen rows gain more than any in the holdout moved."""
        everyone, served = overall.change.whole, self._served(self.change)[0]
        most = min(max(-everyone.low, everyone.high), -self.ranges.change.low)
        if self.update.null or not served.mean > 0:
            return False
        return dirichlet_upper(-served, max(most, -served.low), level) < 0

    def left_out(self, level: float) -> float:
        share = trimming.left_out(self.units, level)
        return share if self.trim and share <= trimming.MOST_LEFT_OUT else 0.0

    def meets_if_trimmed(self, level: float) -> bool:
        return (self if self.update.limits else replace(self, trim=True)).meets(level)

    def _mean_upper(self, level: float, trim_level: float | None = None) -> float:
        """An upper bound on the change in the mean, or in the ratio of sums."""
        if self.update.null:
            return 0.0
        denominators, ranges = self.summary.denominators, self.ranges
        slivers = 2 * bool(denominators)
        upper = self._numerator(self.change, ranges.change.high, 0.0, level, slivers, trim_level)
        if not denominators:
            return upper
        sizes = self._interval(denominators, ranges.denominator, level, trim_level)
        upper = quotient_upper(upper, sizes)
        return min(upper, round_up(ranges.ratio.high))

    def _numerator(
        self,
        sample: GuardedSample,
        high: float,
        idle: float,
        level: float,
        slivers: int = 0,
        trim_level: float | None = None,
    ) -> float:
        """An upper bound on the units' mean, with some slivers of the level left unspent.

        No unit exceeds `high`, and none that the guard gives to the incumbent exceeds `idle`.
        """
        update = self.update
        if update.limits:
            slivers = min(self._guarded_slivers, 1)
        inner = level / (update.tests if update.closed else 1) * (1 - SLIVER * slivers)
        upper = self._inner(sample, high, inner, trim_level or level)
        if update.closed or not update.limits:
            return upper
        outside = uncovered_share(self._served(sample)[1], self.units, self._sliver(level))
        return open_limit(upper, outside, idle)

    @property
    def _guarded_slivers(self) -> int:
        """How many bounds, of the test and the size together, are not conditional on the guard."""
        return (not self.update.closed) + 2 * bool(self.summary.denominators) + 2 * bool(self.curve)

    def _sliver(self, level: float) -> float:
        """Under a guard, all the slivers of all the tests share one."""
        shared = self.update.tests * self._guarded_slivers if self.update.limits else 1
        return SLIVER * level / shared

    def _inner(
        self, sample: GuardedSample, high: float, level: float, trim_level: float | None = None
    ) -> float:
        """An upper bound on the units' mean; under an open guard, of those that it serves."""
        served, trim_level = self._served(sample)[0], trim_level or level
        if self.left_out(trim_level):
            return trimming.trimmed_upper(served, trim_level, spent=trim_level - level)
        high = max(high, served.high)  # Rounding may have carried a value past its limit.
        if not self.update.closed or math.isinf(high):
            return dirichlet_upper(served, high, level)
        inner = dirichlet_upper(served.without(sample.smallest), high, level * (1 - CLOSED_SHARE))
        return closed_limit(inner, high, sample.guards, self.units, level * CLOSED_SHARE)

    def _served(self, sample: GuardedSample) -> tuple[Summary, list[int], int]:
        if self.update.closed or not self.update.limits:
            return sample.whole, [], 0
        return sample.below(tuple(self.update.limits.values()))

    def _interval(
        self, sizes: Summary, high: float, level: float, trim_level: float | None = None
    ) -> Interval:
        """Bounds on a mean that scales the change. If that is trimmed, so is this mean."""
        high = min(high, sizes.high) if self.left_out(trim_level or level) else high
        return mean_interval(sizes, high, self._sliver(level))

    def _incumbent_mean(self, level: float) -> Interval:
        """Bounds on the incumbent's mean, from four slivers of the level."""
        assert self.summary.incumbent
        total = self._interval(self.summary.incumbent, self.ranges.incumbent, level)
        if not (denominators := self.summary.denominators):
            return total
        sizes = self._interval(denominators, self.ranges.denominator, level)
        return quotient_interval(total, sizes)
