"""The evidence on every update from one scope: all the rows, or one slice of them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskcert.bounds.quotient import SLIVER, quotient_upper
from riskcert.core.types import Floats, Interval
from riskcert.data.units import Scope
from riskcert.gating.measure import Measured
from riskcert.gating.policy import Policy
from riskcert.metrics.mean import MeanMetric
from riskcert.watching.design import WatchDesign
from riskcert.watching.means import MeanSequences


@dataclass(frozen=True, kw_only=True)
class ScopeEvidence:
    """`baseline` is the size of the incumbent's loss, kept for a relative margin.

    `lower` and `upper` are the bounds at the latest look; `best_lower` and `best_upper` are the
    tightest at any look, which are as valid.
    """

    rows: int = 0
    units: int = 0
    incumbent_total: float = 0.0
    changes: MeanSequences
    weights: MeanSequences | None
    baseline: MeanSequences | None
    lower: Floats
    upper: Floats
    best_lower: Floats
    best_upper: Floats

    @classmethod
    def start(cls, design: WatchDesign, policy: Policy) -> "ScopeEvidence":
        metric, weight = policy.main, policy.setup.max_weight
        assert isinstance(metric, MeanMetric)

        def sizes(most: float, typical: float) -> MeanSequences:
            origin = most / 2 if math.isfinite(most) else typical
            return MeanSequences.start([Interval(0.0, most)], origin, design.bets)

        baseline = None
        if policy.settings.relative_margin:
            typical = max(change.magnitude for change in design.ranges)
            baseline = sizes(metric.value_range.magnitude * weight, typical)
        unknown = np.full(len(design.updates), math.inf)
        return cls(
            changes=MeanSequences.start(design.ranges, 0.0, design.bets),
            weights=sizes(weight, 1.0) if metric.is_ratio else None,
            baseline=baseline,
            lower=-unknown,
            upper=unknown,
            best_lower=-unknown,
            best_upper=unknown,
        )

    def for_slice(self, design: WatchDesign) -> "ScopeEvidence":
        """A new account whose levels may depend on the unit in which its slice first appears."""
        return replace(
            self,
            changes=self.changes.without_first_unit(design.bets),
            weights=self.weights and self.weights.without_first_unit(design.bets),
            baseline=None,
        )

    def after(self, measured: Measured, scope: Scope, design: WatchDesign) -> "ScopeEvidence":
        summaries = [measured.summaries[scope, update, 0] for update in design.updates]
        bets, weights, baseline = design.bets, summaries[0].denominators, summaries[0].incumbent
        changes = [summary.change.whole for summary in summaries]
        return replace(
            self,
            rows=self.rows + measured.rows[scope],
            units=self.units + summaries[0].units,
            incumbent_total=self.incumbent_total + summaries[0].incumbent_total,
            changes=self.changes.after(changes, bets),
            weights=self.weights.after([weights], bets) if self.weights and weights else None,
            baseline=self.baseline.after([baseline], bets) if self.baseline and baseline else None,
        )

    @property
    def weight(self) -> float:
        return (float(self.weights.totals[0]) if self.weights else self.units) or 1.0

    @property
    def estimates(self) -> Floats:
        return self.changes.totals / self.weight

    def looked(
        self, design: WatchDesign, lower_alpha: float, upper_alpha: float
    ) -> "ScopeEvidence":
        """With new bounds. Those on one side hold together, but for that side's alpha."""
        low, high = lower_alpha * design.shares, upper_alpha * design.shares
        lower = -self.per_weight(-self.changes.lower(low * self.unspent, design.bets), low, design)
        upper = self.per_weight(self.changes.upper(high * self.unspent, design.bets), high, design)
        lower, upper = (np.where(design.null, 0.0, bound + 0.0) for bound in (lower, upper))
        return replace(
            self,
            lower=lower,
            upper=upper,
            best_lower=np.fmax(self.best_lower, lower),
            best_upper=np.fmin(self.best_upper, upper),
        )

    @property
    def unspent(self) -> float:
        """The part of a level that `per_weight` leaves for its numerator."""
        return 1 - 2 * SLIVER * bool(self.weights)

    def per_weight(self, uppers: Floats, levels: Floats, design: WatchDesign) -> Floats:
        """Upper bounds on weighted means, divided by the mean weight."""
        if not self.weights:
            return uppers
        low = np.maximum(self.weights.lower(SLIVER * levels, design.bets), 0.0)
        high = self.weights.upper(SLIVER * levels, design.bets)
        ends = map(Interval, low.tolist(), high.tolist())
        return np.array(list(map(quotient_upper, uppers.tolist(), ends)))

    def shown(self, bar: float) -> tuple[Floats, Floats]:
        """The latest bounds, except where only an earlier one clears the bar."""
        failed = (self.best_lower > bar) & ~(self.lower > bar)
        passed = (self.best_upper <= bar) & ~(self.upper <= bar)
        lower = np.where(failed, self.best_lower, self.lower)
        return lower, np.where(passed, self.best_upper, self.upper)
