"""Unbounded values with a declared moment: clip, bound the clipped mean, and add the tail."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from riskcert.base import InputError, Interval, check_alpha, check_positive
from riskcert.bounds.classical import bernstein_radius


@dataclass(frozen=True)
class Moment:
    """The declaration E|f|^power <= bound, made without the sample; `power` is 1 + η."""

    bound: float
    power: float = 2.0

    def __post_init__(self) -> None:
        check_positive(self.bound, "The moment bound")
        if not 1 < self.power < math.inf:
            raise InputError(f"The moment's power must be finite and above 1, not {self.power!r}.")

    def tail(self, threshold: float) -> float:
        """A bound on E(|f| − threshold)₊, which is the most that clipping can move the mean."""
        excess = self.power - 1
        scale = self.bound ** (1 / self.power)
        return scale / self.power * (excess / self.power * scale / threshold) ** excess

    def threshold(self, rate: float) -> float:
        """The κ that minimises the tail plus rate·κ, the cost to a bound of the range ±κ."""
        return (self.power - 1) / self.power * (self.bound / rate) ** (1 / self.power)


def truncated_mean_bounds(x: ArrayLike, moment: Moment, alpha: float = 0.05) -> Interval:
    """Bounds on the mean of unbounded observations.

    Guarantee: the interval holds the true mean with probability at least 1 - alpha.
    Assumed: `x` is i.i.d. and obeys `moment`. No sample can confirm a moment bound.
    """
    check_alpha(alpha)
    values = np.asarray(x, dtype=float)
    if values.ndim != 1 or values.size == 0 or not np.isfinite(values).all():
        raise InputError("x must be a non-empty, one-dimensional array of finite numbers.")
    threshold = moment.threshold(bernstein_radius(0.0, len(values), 2.0, alpha / 2))
    clipped = np.clip(values, -threshold, threshold)
    radius = bernstein_radius(float(clipped.std()), len(values), 2 * threshold, alpha / 2)
    radius += moment.tail(threshold)
    return Interval(float(clipped.mean()) - radius, float(clipped.mean()) + radius)
