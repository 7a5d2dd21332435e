"""Numbers and names as every verdict shows them."""

import math
from collections.abc import Mapping


def describe(weights: Mapping[str, float]) -> str:
    """A candidate's name, or the shares of a blend."""
    if list(weights.values()) == [1.0]:
        return next(iter(weights))
    shares = [*weights.items(), ("incumbent", 1 - sum(weights.values()))]
    return " + ".join(f"{100 * weight:.3g}% {name}" for name, weight in shares if weight > 1e-9)


def bound_text(value: float, upward: bool, sign: str = "+") -> str:
    """Three digits of a bound, rounded outward."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    unit = 10.0 ** (math.floor(math.log10(abs(value))) - 2)
    return f"{(math.ceil if upward else math.floor)(value / unit) * unit:{sign}.3g}"


def interval_cells(estimate: float, lower: float, upper: float) -> list[str]:
    centre = f"{estimate:+.3g}" if estimate else "0"
    return [centre, bound_text(lower, upward=False), bound_text(upper, upward=True)]
