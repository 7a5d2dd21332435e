"""Unbounded values with a declared moment: clip, bound the clipped mean, and add the tail."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.classical import bernstein_radius
from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Interval

_FALSE_ALARM = 1e-9
_CAP = 10.0


@dataclass(frozen=True)
class Moment:
    """The declaration E|f|^power <= bound, which must be made without the sample.

    Parameters
    ----------
    bound : float
        A bound on that moment in the population.
    power : float
        Which moment; the paper's 1 + η.

    Examples
    --------
    >>> from riskcert import paper
    >>> paper.Moment(4.0, power=2).tail(threshold=10)
    0.1
    """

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

    def check(self, values: Floats, name: str) -> None:
        """Raise if i.i.d. values along the last axis refute the declaration.

        If it is true, min(|f|^power / bound, _CAP) has mean at most 1, and Chernoff's bound gives
        each series a chance of at most _FALSE_ALARM of being refused.
        """
        sizes = np.minimum(
            np.abs(values) / self.bound ** (1 / self.power), _CAP ** (1 / self.power)
        )
        ratio = max(float((sizes**self.power).mean(axis=-1).max()), 1.0)
        surprise = values.shape[-1] * (ratio * math.log(ratio) - ratio + 1) / _CAP
        if not surprise <= -math.log(_FALSE_ALARM):
            raise AssumptionError(
                f"The sample contradicts {name}={self!r}: its own moment is at least {ratio:.3g} "
                "times that bound. Declare a bound that holds for the population."
            )


def truncated_mean_bounds(x: ArrayLike, moment: Moment, alpha: float = 0.05) -> Interval:
    """Bounds on the mean of unbounded observations.

    Parameters
    ----------
    x : array-like
        I.i.d. observations.
    moment : Moment
        What is known of their size. The sample can refute it, but never confirm it.
    alpha : float
        The probability that the interval misses the true mean.

    Returns
    -------
    Interval

    Examples
    --------
    >>> from riskcert import paper
    >>> low, high = paper.truncated_mean_bounds([0, 2] * 5000, paper.Moment(4))
    >>> 0.7 < low < 1 < high < 1.3
    True
    """
    check_alpha(alpha)
    values = np.asarray(x, dtype=float)
    if values.ndim != 1 or values.size == 0 or not np.isfinite(values).all():
        raise InputError("x must be a non-empty, one-dimensional array of finite numbers.")
    moment.check(values, "moment")
    threshold = moment.threshold(bernstein_radius(0.0, len(values), 2.0, alpha / 2))
    clipped = np.clip(values, -threshold, threshold)
    radius = bernstein_radius(float(clipped.std()), len(values), 2 * threshold, alpha / 2)
    radius += moment.tail(threshold)
    return Interval(float(clipped.mean()) - radius, float(clipped.mean()) + radius)
