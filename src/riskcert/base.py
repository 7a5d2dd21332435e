"""The types, errors and argument checks that every layer shares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Seed = int | np.random.Generator | None


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy.

    `discreet`, if given, is a wording that tells nothing of the rows, so blind mode may show it.
    """

    def __init__(self, *args: object, discreet: str | None = None) -> None:
        super().__init__(*args)
        self.discreet = discreet


class AssumptionError(InputError):
    """Something the guarantee needs is undeclared, or the sample contradicts it."""


class Interval(NamedTuple):
    """A closed interval; either end may be infinite."""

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
    if not 0 < alpha < 1:
        raise InputError(
            f"alpha is the probability that the guarantee fails, so it must lie strictly between "
            f"0 and 1, not {alpha!r}. For 95% confidence use 0.05."
        )


def check_positive(value: float, name: str) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")


def check_finite(value: float, name: str) -> None:
    if not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def round_up(value: float, scale: float = 0.0) -> float:
    """`value` moved up past the rounding error of arithmetic on numbers of size `scale`."""
    return value + 2.0**-40 * (abs(value) + scale)
