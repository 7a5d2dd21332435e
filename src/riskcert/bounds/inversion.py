"""Turning a family of tests into a confidence bound."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from riskcert.core.types import Bools, Floats

_SLACK = 1e-6


def least_proved(
    surplus: Callable[[float], float], guess: float, spread: float, low: float, high: float
) -> float:
    """About the least limit above `low` that a test proves, or `high` if it proves none below.

    `surplus(limit)` increases, and is at least 0 where the limit is proved. The search is quick
    if it rises by about 1 for each `spread`. Only a limit that was seen to be proved is returned,
    so the way in which the search moves affects nothing but tightness.
    """
    limit, previous = guess, None
    for _ in range(60):
        if not low < limit < high:
            limit = low + (high - low) / 2
            if not low < limit < high:
                break
        value = surplus(limit)
        low, high = (low, limit) if value >= 0 else (limit, high)
        if 0 <= value <= _SLACK:
            break
        if previous and math.isfinite(rise := value - previous[1]):
            spread = (limit - previous[0]) / rise if rise else math.nan
        previous = limit, value
        limit -= (value - _SLACK / 2) * spread
    return high


def bisected(
    proves: Callable[[Floats], Bools | bool], proved: ArrayLike, unproved: ArrayLike, halvings: int
) -> Floats:
    """By bisection, the point nearest to `unproved` at which a claim is seen to be proved.

    Each element of an array has a search of its own.
    """
    for _ in range(halvings):
        middle = np.add(proved, unproved) / 2
        holds = proves(middle)
        proved, unproved = np.where(holds, middle, proved), np.where(holds, unproved, middle)
    return np.asarray(proved)


def divergence(share: Floats | float, mean: Floats | float) -> Floats:
    """Kullback and Leibler's divergence of one coin from another, as in Chernoff's bound."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return share * np.log(share / mean) + (1 - share) * np.log((1 - share) / (1 - mean))


def least_size(enough: Callable[[float], bool], low: float, high: float) -> float:
    """To within 1%, the least size from `low` to `high` that is enough, as `high` must be."""
    while high > 1.01 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
