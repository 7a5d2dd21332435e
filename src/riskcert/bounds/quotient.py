"""Dividing a bound on one mean by bounds on another, such as the mean weight."""

import math

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import Interval, round_up

SLIVER = 0.01
"""The part of a level spent on each factor that scales a bound but cannot change its sign."""


def mean_interval(summary: Summary, high: float, alpha: float) -> Interval:
    """Bounds on the mean of values in [0, high]; each side fails with probability `alpha`."""
    low = max(-dirichlet_upper(-summary, 0.0, alpha), 0.0)
    return Interval(low, dirichlet_upper(summary, max(high, summary.high), alpha))


def quotient_upper(numerator: float, denominator: Interval) -> float:
    """An upper bound on a ratio, from one on its numerator and a range of its denominator."""
    if numerator <= 0:
        return min(round_up(numerator / denominator.high), 0.0) if denominator.high else 0.0
    return round_up(numerator / denominator.low) if denominator.low > 0 else math.inf


def quotient_interval(numerator: Interval, denominator: Interval) -> Interval:
    """The range of a ratio, from those of its two parts."""
    low = -quotient_upper(-numerator.low, denominator)
    return Interval(low, quotient_upper(numerator.high, denominator))
