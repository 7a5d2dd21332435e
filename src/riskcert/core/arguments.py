"""Checks of plain arguments, which every entry point shares."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real

from riskcert.core.errors import InputError
from riskcert.core.types import REAL_LINE, Interval


def as_interval(ends: Sequence[float] | None, name: str) -> Interval:
    """The interval a caller declared as `name`; None declares nothing."""
    if ends is None:
        return REAL_LINE
    try:
        low, high = (float(end) for end in ends)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be two numbers (low, high), not {ends!r}.") from None
    if not low < high:
        raise InputError(f"{name} must have low < high, not ({low:g}, {high:g}).")
    return Interval(low, high)


def check_alpha(alpha: float) -> None:
    """Refuses a confidence level given as `alpha`, which would release most harmful updates."""
    if not (isinstance(alpha, Real) and 0 < float(alpha) <= 0.5):
        raise InputError(
            "`alpha` is the probability that the guarantee fails, so it must be above 0 and at "
            f"most 0.5, not {alpha!r}.",
            "For 95% confidence use 0.05.",
        )


def check_positive(value: float, name: str) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")


def check_finite(value: float, name: str) -> None:
    if not (hasattr(value, "__float__") and math.isfinite(value)):
        raise InputError(f"{name} must be a finite number, not {value!r}.")


def as_texts(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """An argument that takes one text, several or none."""
    return (given,) if isinstance(given, str) else tuple(given or ())


def number_in(pattern: str, parameter: str) -> float:
    try:
        return float(parameter)
    except ValueError:
        raise InputError(f"{pattern} needs a number, not {parameter!r}.") from None
