"""Turning a family of tests into a confidence bound."""

import math
from collections.abc import Callable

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
