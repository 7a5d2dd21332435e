"""`mean_bounds`: a confidence interval for one mean, by any of the methods."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.betting import Wealth
from riskcert.bounds.classical import bernstein_radius, hoeffding_radius
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import LARGEST, Summary
from riskcert.core.arguments import as_interval, check_alpha
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Interval, round_up

Side = Literal["upper", "lower", "both"]
_BLOCK = 1 << 16


@dataclass(frozen=True, slots=True, kw_only=True)
class MeanBounds:
    """A side that was not asked for is the end of the support."""

    lower: float
    estimate: float
    upper: float
    alpha: float
    n: int
    method: str


def mean_bounds(
    x: ArrayLike,
    support: Sequence[float],
    alpha: float = 0.05,
    side: Side = "upper",
    method: str = "dirichlet",
) -> MeanBounds:
    """Finite-sample confidence bounds on the mean of bounded observations.

    Parameters
    ----------
    x : array-like
        Independent draws from one population.
    support : (float, float)
        A range that no draw can leave. Only the end on a side that is asked for must be finite.
    alpha : float
        The probability that the bounds miss the population's mean.
    side : {"upper", "lower", "both"}
        With "both", each side gets half of `alpha`.
    method : {"dirichlet", "betting", "bernstein", "hoeffding"}
        "dirichlet" is Gaffke's bound, the tightest, and "bernstein" is Maurer and Pontil's.

    Returns
    -------
    MeanBounds
        With `lower`, `estimate` and `upper`.

    Notes
    -----
    With probability at least 1 - alpha, the true mean lies between `lower` and `upper`
    (docs/proofs/mean.md). The other arguments must be fixed before `x` is seen.

    Examples
    --------
    >>> import riskcert as rc
    >>> round(rc.mean_bounds([0] * 97 + [1] * 3, support=(0, 1)).upper, 4)
    0.0757
    """
    check_alpha(alpha)
    ends = as_interval(support, "support")
    if side not in ("upper", "lower", "both"):
        raise InputError(f"side must be 'upper', 'lower' or 'both', not {side!r}.")
    if method not in _UPPER:
        raise InputError(f"Unknown method {method!r}. Choose from {', '.join(_UPPER)}.")
    if (math.isinf(ends.high) and side != "lower") or (math.isinf(ends.low) and side != "upper"):
        raise AssumptionError(
            f"No finite-sample bound exists on a side where the support {ends} is unbounded. "
            "Declare a range that the values can never leave."
        )
    sample = _checked(x, ends)
    level = alpha / 2 if side == "both" else alpha
    return MeanBounds(
        lower=ends.low if side == "upper" else -_UPPER[method](-sample, -ends, level),
        estimate=float(sample.mean()),
        upper=ends.high if side == "lower" else _UPPER[method](sample, ends, level),
        alpha=alpha,
        n=sample.size,
        method=method,
    )


def _checked(x: ArrayLike, support: Interval) -> Floats:
    try:
        sample = np.asarray(x, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers: {error}") from None
    if sample.ndim != 1 or sample.size == 0:
        raise InputError(f"x must be a non-empty vector, not an array of shape {sample.shape}.")
    low, high = float(sample.min()), float(sample.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        row = int(np.argmin(np.isfinite(sample)))
        raise InputError(f"x[{row}] is {sample[row]}. Every value must be a finite number.")
    if max(-low, high) >= LARGEST:
        raise InputError(f"x holds values beyond {LARGEST:g}. Rescale them.")
    if low < support.low or high > support.high:
        outside = np.flatnonzero((sample < support.low) | (sample > support.high))
        raise AssumptionError(
            f"{outside.size} of {sample.size} values lie outside the declared support {support} "
            f"(first: {sample[outside[0]]:g} at index {outside[0]}), so the bound would not hold. "
            "Declare a range the values can never leave. Do not take it from this sample."
        )
    return sample


def _blocks(x: Floats) -> list[Floats]:
    return np.array_split(x, 1 + x.size // _BLOCK)


def summarize(x: Floats, alpha: float) -> Summary:
    """The summary of a sample of any size, built in blocks that fit the processor's cache."""
    return reduce(operator.add, (Summary.of(block, alpha) for block in _blocks(x)))


def _dirichlet(x: Floats, support: Interval, alpha: float) -> float:
    return dirichlet_upper(summarize(x, alpha), support.high, alpha)


def _betting(x: Floats, support: Interval, alpha: float) -> float:
    origin = support.high - (support.width / 2 if support.finite else 1 + abs(support.high))
    wealth = reduce(operator.add, (Wealth.of(part, support.high, origin) for part in _blocks(x)))
    return wealth.upper(alpha)


def _bernstein(x: Floats, support: Interval, alpha: float) -> float:
    unit = float(np.ptp(x)) or 1.0  # Squares of very small values would vanish.
    deviation = unit * float((x / unit).std())
    return _above_mean(x, support, bernstein_radius(deviation, x.size, support.width, alpha))


def _hoeffding(x: Floats, support: Interval, alpha: float) -> float:
    return _above_mean(x, support, hoeffding_radius(x.size, support.width, alpha))


def _above_mean(x: Floats, support: Interval, radius: float) -> float:
    return min(round_up(float(x.mean()) + radius, support.magnitude), support.high)


_UPPER: dict[str, Callable[[Floats, Interval, float], float]] = {
    "dirichlet": _dirichlet,
    "betting": _betting,
    "bernstein": _bernstein,
    "hoeffding": _hoeffding,
}
