"""Array types, intervals and outward rounding."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Seed = int | np.random.Generator | None


class Interval(NamedTuple):
    """A closed interval. `&` gives the part that two have in common.

    Parameters
    ----------
    low, high : float
        The ends, either of which may be infinite.

    Examples
    --------
    >>> import riskcert as rc
    >>> print(rc.Interval(0, 2) & rc.Interval(1, 5))
    [1, 2]
    """

    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def finite(self) -> bool:
        return math.isfinite(self.width)

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __str__(self) -> str:
        return f"[{self.low:g}, {self.high:g}]"


REAL_LINE = Interval(-math.inf, math.inf)

# The relative error that a bound allows for rounding: some thousands of times one operation's.
ROUNDING = 2.0**-40


def round_up(value: float, scale: float = 0.0) -> float:
    """`value` moved up past the rounding error of arithmetic on numbers of size `scale`."""
    return value + ROUNDING * (abs(value) + scale)
