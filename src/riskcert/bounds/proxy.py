"""A bound on a mean from a few true values, and a judge's guess at the value of every unit.

The labelled units bound how far the judge errs, and the others bound the judge's own mean. A
biased judge therefore costs labels, never validity. See docs/proofs/select.md.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary
from riskcert.bounds.two_means import level_pairs
from riskcert.core.types import Floats, Interval, round_up

MULTIPLIERS = (0.0, 0.4, 0.8)
"""How much of the judge's value may be subtracted from the true one."""

CHOICE_SHARE = 0.05
"""The part of a level spent on ruling out multipliers that do not suit the judge."""


@dataclass(frozen=True, kw_only=True)
class Judged:
    """The labelled units' true values, the judge's values for them, and its values for the rest.

    A true value lies between `lows` and `highs`, which differ only where a label is missing.
    No true value can leave `limits`, and no value of the judge can leave `judge_limits`.
    `chances` holds each labelled unit's chance of being labelled. None is below `least_chance`.
    If `steered`, a chance below 1 is at least `least_chance` × (1 + the judge's value over its
    limit, in size).
    """

    lows: Floats
    highs: Floats
    guesses: Floats
    others: Summary
    limits: Interval
    judge_limits: Interval
    chances: Floats
    least_chance: float
    steered: bool = False

    def upper(self, share: Interval, alpha: float) -> float:
        """Upper confidence bound on the true mean, if `share` holds the mean of the chances.

        Guarantee: P(true mean <= result) >= 1 - alpha, whatever the judge does.
        Assumed: units are i.i.d., and each was labelled by chance alone.
        """
        level = alpha * (1 - CHOICE_SHARE)
        plausible = self.plausible(alpha * CHOICE_SHARE)
        return max(self._upper(multiplier, share, level) for multiplier in plausible)

    def plausible(self, alpha: float) -> list[float]:
        """The multipliers that may be nearest to the population's slope of truth on judge."""
        above, below = [False], []
        for slope in (sum(pair) / 2 for pair in pairwise(MULTIPLIERS)):
            above.append(self._slope_beyond(slope, -1.0, alpha / 2))
            below.append(self._slope_beyond(slope, 1.0, alpha / 2))
        ruled_out = map(any, zip(above, [*below, False], strict=True))
        kept = [each for each, out in zip(MULTIPLIERS, ruled_out, strict=True) if not out]
        return kept or list(MULTIPLIERS)

    @property
    def multiplier(self) -> float:
        """The multiplier nearest to the sample's slope, for estimates and forecasts."""
        slope = float(self.guesses @ self.highs) / (float(self.guesses @ self.guesses) or 1.0)
        return min(MULTIPLIERS, key=lambda multiplier: abs(multiplier - slope))

    def residuals(self, multiplier: float) -> tuple[Floats, float]:
        """The labelled units' part of the estimate, and the most that a unit can add to it."""
        values = (self.highs - multiplier * (1 - self.chances) * self.guesses) / self.chances
        least, high = self.least_chance, self.limits.high
        if self.steered:
            return values, max(high, self.judge_limits.magnitude) / least
        most = high - multiplier * (1 - least) * self.judge_limits.low
        return values, max(most / least, high)

    def _upper(self, multiplier: float, share: Interval, alpha: float) -> float:
        values, high = self.residuals(multiplier)
        residuals, others = Summary.of(values, alpha / 1000), self.others
        high, judge_high = max(high, residuals.high), max(self.judge_limits.high, others.high)
        if not multiplier:
            upper = dirichlet_upper(residuals, high, alpha)
            return round_up(max(upper * end for end in share))
        bounds = (
            (dirichlet_upper(residuals, high, first), dirichlet_upper(others, judge_high, second))
            for first, second in level_pairs(self._error_ratio(multiplier), alpha)
        )
        return max(
            round_up(end * labelled + (1 - end) * multiplier * rest, abs(labelled * end))
            for labelled, rest in bounds
            for end in share
        )

    def _error_ratio(self, multiplier: float) -> float:
        """The other units' standard error over the labelled ones', were the multiplier ideal."""
        labelled, others = max(len(self.highs), 1), max(self.others.count, 1)
        used = multiplier * others / (labelled + others)
        return used * math.sqrt(labelled / others / (1 - 2 * used * multiplier + used * used))

    def _slope_beyond(self, slope: float, side: float, alpha: float) -> bool:
        """Whether the population's slope is proved to be above this one (side 1) or below (-1)."""

        def against(truth: Floats | float, guess: Floats) -> Floats:
            return side * guess * (slope * guess - truth)

        values = np.maximum(against(self.lows, self.guesses), against(self.highs, self.guesses))
        peaks = np.clip(np.array(self.limits) / (2 * slope), *self.judge_limits)
        extremes = np.append(peaks, self.judge_limits)
        high = max(float(against(end, extremes).max()) for end in self.limits)
        summary = Summary.of(values, alpha)
        return dirichlet_upper(summary, max(round_up(high), summary.high), alpha) < 0
