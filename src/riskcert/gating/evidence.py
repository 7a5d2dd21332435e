"""Bounds on one update's change in risk, from its tally. See docs/proofs/gate.md."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

from riskcert.bounds.dirichlet import dirichlet_upper, rough_radius, rough_upper
from riskcert.bounds.guard import CLOSED_SHARE, closed_limit, open_limit, uncovered_share
from riskcert.bounds.summary import Summary
from riskcert.core.types import Interval, round_up
from riskcert.gating.measure import Tally, UpdateRange

SLIVER = 0.01
"""The part of a level spent on each factor that scales a bound but cannot change its sign."""


def mean_interval(summary: Summary, high: float, alpha: float) -> Interval:
    """Bounds on the mean of values in [0, high]; each side fails with probability `alpha`."""
    low = max(-dirichlet_upper(-summary, 0.0, alpha), 0.0)
    return Interval(low, dirichlet_upper(summary, max(high, summary.high), alpha))


def quotient_upper(numerator: float, denominator: Interval) -> float:
    """An upper bound on a ratio, from one on its numerator and a range of its denominator."""
    if numerator <= 0:
        return min(round_up(numerator / denominator.high), 0.0)
    return round_up(numerator / denominator.low) if denominator.low > 0 else math.inf


@dataclass(frozen=True)
class Evidence:
    """Each method that takes a `level` makes one statement that fails with at most that chance."""

    tally: Tally
    frame: UpdateRange
    units: int
    weights: Summary | None
    max_weight: float

    @property
    def null(self) -> bool:
        """Whether the guard leaves the incumbent's predictions as they are on every row."""
        return bool(self.frame.limits) and not any(self.frame.limits.values())

    @property
    def estimate(self) -> float:
        return 0.0 if self.null else self.tally.changes.total / self.units / self._mean_weight

    def upper(self, level: float, among: int = 1) -> float:
        """With `among`, one of that many tests that must all pass, so need not share the level.

        That argument does not reach the slivers or a closed guard, which do share it.
        """
        if self.null:
            return 0.0
        if self.frame.closed:
            level, among = level / among, 1
        open_guard = bool(self.frame.limits) and not self.frame.closed
        sliver = SLIVER * level / among
        upper = self._inner(level * (1 - SLIVER * (open_guard + 2 * bool(self.weights))))
        if open_guard:
            uncovered = uncovered_share(self.tally.at_limit, self.units, sliver)
            upper = float(open_limit(upper, uncovered))
        if not self.weights:
            return upper
        upper = quotient_upper(upper, mean_interval(self.weights, self.max_weight, sliver))
        if math.isinf(self.max_weight):
            return upper
        return min(upper, round_up(self.frame.change.high / self.max_weight))

    def lower(self, level: float) -> float:
        smallest, largest = self.tally.extremes
        mirror = replace(
            self,
            tally=Tally(-self.tally.changes, self.tally.at_limit, (largest, smallest)),
            frame=self.frame._replace(change=-self.frame.change),
        )
        return 0.0 - mirror.upper(level)

    def proves_gain(self, level: float) -> bool:
        """Whether the change is negative; the sign needs neither coverage nor mean weight."""
        return not self.null and self._inner(level) < 0

    def rough_upper(self, level: float) -> float:
        """A quick guess at `upper`, for ranking. It is not a bound."""
        return rough_upper(self.tally.changes, self.frame.change.high, level) / self._mean_weight

    def units_needed(self, level: float, margin: float, power: float = 0.8) -> float:
        """About how many units would prove the margin, were the estimate the truth."""
        room = -(self.estimate + margin) * self._mean_weight
        changes, high = self.tally.changes, self.frame.change.high
        if not room > 0 or math.isinf(high) or self.null:
            return math.inf
        deviation, gap = math.sqrt(changes.variance), high - changes.mean
        unseen = len(self.frame.limits) - math.log(CLOSED_SHARE * level) if self.frame.closed else 0
        units = 2.0
        while units < 1e15:
            luck = NormalDist().inv_cdf(power) * deviation / math.sqrt(units)
            if rough_radius(deviation, gap, units, level) + luck + unseen * gap / units <= room:
                return units * self.units / max(changes.count, 1)
            units *= 1.05
        return math.inf

    @property
    def _mean_weight(self) -> float:
        return (self.weights.mean or 1.0) if self.weights else 1.0

    def _inner(self, level: float) -> float:
        """An upper bound on the mean weighted change; under open guards, of the covered rows."""
        changes, high = self.tally.changes, self.frame.change.high
        if not self.frame.closed or math.isinf(high):
            return dirichlet_upper(changes, high, level)
        rest = changes.without(self.tally.extremes[0])
        inner = dirichlet_upper(rest, high, level * (1 - CLOSED_SHARE))
        return closed_limit(inner, high, len(self.frame.limits), self.units, level * CLOSED_SHARE)
