"""Radii from the mean and the variance alone. Each covers one side at level `alpha`."""

import math
from typing import TypeVar

from riskcert.core.types import ROUNDING, Floats

Size = TypeVar("Size", float, Floats)

_OUTWARD = 1 + ROUNDING


def hoeffding_radius(n: int, width: Size, alpha: float) -> Size:
    """Hoeffding's radius for the mean of n independent values in a range of that width."""
    return width * (_OUTWARD * math.sqrt(-math.log(alpha) / (2 * n)))


def bernstein_radius(deviation: Size, n: int, width: Size | float, alpha: float) -> Size:
    """Maurer and Pontil's empirical Bernstein radius, for n i.i.d. values.

    `deviation` is the root mean square about the sample mean.
    """
    if n < 2:
        return deviation * 0.0 + width
    level = _OUTWARD * math.log(2 / alpha) / (n - 1)
    return deviation * math.sqrt(2 * level) + width * (7 * level / 3)
