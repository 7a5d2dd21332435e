"""Peeling: how nested radii share one alpha, and what that proves about a class of risks.

The proofs are in docs/proofs/paper.md.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints

Allocation = str | Sequence[float] | Floats
LocalizedBound = Callable[[float, float], float]
"""b(r, t): the largest |Pₙg − Pg| over {g: Pg <= r} exceeds it with probability at most e^−t."""

_RULES: dict[str, Callable[[Floats], Floats]] = {
    "dyadic": lambda j: 0.5 ** (j + 1),
    "harmonic": lambda j: 1 / ((j + 1) * (j + 2)),
    "uniform": lambda j: np.full(len(j), 1 / len(j)),
}


def allocate(count: int, allocation: Allocation = "dyadic") -> Floats:
    """Divide alpha into shares.

    Parameters
    ----------
    count : int
        The number of shares.
    allocation : str or sequence of float
        Share j is 2^−(j+1) for "dyadic", 1/((j+1)(j+2)) for "harmonic" and 1/count for "uniform".
        Shares of your own are checked and returned.

    Returns
    -------
    ndarray
        Positive shares that sum to at most one.

    Examples
    --------
    >>> from riskcert import paper
    >>> paper.allocate(3).tolist()
    [0.5, 0.25, 0.125]
    """
    if isinstance(allocation, str):
        if allocation not in _RULES:
            raise InputError(
                f"Unknown allocation {allocation!r}. Choose from {', '.join(_RULES)}, or list "
                "the shares."
            )
        shares = _RULES[allocation](np.arange(count, dtype=float))
    else:
        shares = np.array(allocation, dtype=float)
    if shares.shape != (count,) or not (shares > 0).all() or not shares.sum() <= 1 + 1e-12:
        raise InputError(
            f"The allocation must give {count} positive shares that sum to at most 1, not "
            f"{allocation!r}. A larger sum would spend more than alpha."
        )
    return shares


class Shells:
    """Shell j holds the sizes in (radii[j−1], radii[j]]; the first also holds zero.

    `weights[j]` is its share of alpha.

    Parameters
    ----------
    radii : array-like
        The increasing outer radii.
    allocation : str or sequence of float
        The shares, as for `allocate`.

    Examples
    --------
    >>> from riskcert import paper
    >>> paper.Shells.dyadic(0.25, 1).index([0.1, 0.6]).tolist()
    [0, 2]
    """

    def __init__(self, radii: ArrayLike, allocation: Allocation = "dyadic") -> None:
        self.radii: Floats = np.atleast_1d(np.array(radii, dtype=float))
        valid = self.radii.ndim == 1 and self.radii.size and np.isfinite(self.radii).all()
        if not (valid and (self.radii > self.inner_radii).all()):
            raise InputError(f"The radii must be positive, finite and increasing, not {radii!r}.")
        self.weights = allocate(len(self.radii), allocation)

    @classmethod
    def dyadic(cls, smallest: float, largest: float, allocation: Allocation = "dyadic") -> "Shells":
        """Radii that double from `smallest` until they reach `largest`."""
        return cls.geometric(smallest, largest, 2.0, allocation)

    @classmethod
    def geometric(
        cls, smallest: float, largest: float, ratio: float, allocation: Allocation = "uniform"
    ) -> "Shells":
        """Radii that grow by `ratio` from `smallest` until they reach `largest`."""
        check_positive(smallest, "The smallest radius")
        check_positive(largest, "The largest radius")
        if not 1.001 <= ratio < math.inf:
            raise InputError(f"ratio must be finite and at least 1.001, not {ratio!r}.")
        enough = max(math.ceil(math.log(largest / smallest, ratio)), 0) + 2
        radii = smallest * ratio ** np.arange(enough, dtype=float)
        return cls(radii[: np.searchsorted(radii, largest) + 1], allocation)

    @property
    def inner_radii(self) -> Floats:
        return np.append(0.0, self.radii[:-1])

    def levels(self, alpha: float) -> Floats:
        """Each shell's confidence parameter t = −log(its share of alpha)."""
        check_alpha(alpha)
        return -math.log(alpha) - np.log(self.weights)

    def index(self, sizes: ArrayLike) -> Ints:
        """The shell that holds each size."""
        values = np.asarray(sizes, dtype=float)
        if not ((values >= 0) & (values <= self.radii[-1])).all():
            raise InputError(f"The shells cover [0, {self.radii[-1]:g}], but not {sizes!r}.")
        return np.searchsorted(self.radii, values)

    def __len__(self) -> int:
        return len(self.radii)


class RiskBounds(NamedTuple):
    """Bounds that hold for every function of a class together.

    Attributes
    ----------
    lower, upper : ndarray
        One bound on the population risk for each function.

    Examples
    --------
    >>> from riskcert import paper
    >>> shells = paper.Shells([0.25, 0.5, 1.0])
    >>> peeled = paper.peel(lambda radius, level: radius / 10, shells)
    >>> print(*(round(float(end), 2) for end in peeled.risk_bounds(0.8)))
    0.7 0.9
    """

    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class Peeling:
    """With probability 1 − alpha, |Pₙg − Pg| <= deviations[j] for all g with Pg <= radii[j].

    Parameters
    ----------
    shells : Shells
        The radii, and their shares of alpha.
    deviations : ndarray
        How far a sample mean can be from its risk, in each shell.
    alpha : float
        The probability that any of them fails.

    Examples
    --------
    >>> from riskcert import paper
    >>> shells = paper.Shells([0.25, 0.5, 1.0])
    >>> peeled = paper.peel(lambda radius, level: radius / 10, shells)
    >>> peeled.absolute([0.1, 0.8]).tolist()
    [0.025, 0.1]
    """

    shells: Shells
    deviations: Floats
    alpha: float

    def absolute(self, risk: ArrayLike) -> Floats:
        """The bound on |Pₙg − Pg| for functions with these population risks."""
        return self.deviations[self.shells.index(risk)]

    def relative(self, least_risk: float) -> float:
        """An η such that |Pₙg − Pg| <= η·Pg whenever Pg >= least_risk."""
        first = int(self.shells.index(least_risk))
        if first == 0:
            raise InputError(
                f"A risk of {least_risk:g} lies in the first shell, which reaches down to zero, so "
                f"only the absolute bound {self.deviations[0]:g} holds there. Ask about risks "
                f"above {self.shells.radii[0]:g}."
            )
        return float((self.deviations[first:] / self.shells.inner_radii[first:]).max())

    def risk_bounds(self, means: ArrayLike) -> RiskBounds:
        """The least and greatest Pg, over all shells, that each sample mean Pₙg leaves possible."""
        mean = np.asarray(means, dtype=float)[..., None]
        if not np.isfinite(mean).all():
            raise InputError(f"Every sample mean must be a finite number, not {means!r}.")
        inner, outer = self.shells.inner_radii, self.shells.radii
        low, high = mean - self.deviations, mean + self.deviations
        # Each end is monotone in the mean, so a bound on the mean may stand in for it.
        lower = np.where(low <= outer, np.maximum(low, inner), outer[-1]).min(axis=-1)
        upper = np.where(high >= inner, np.minimum(high, outer), 0.0).max(axis=-1)
        return RiskBounds(lower, upper)


def peel(localized: LocalizedBound, shells: Shells, alpha: float = 0.05) -> Peeling:
    """One guarantee for a whole class, from a bound that holds at one radius at a time.

    Parameters
    ----------
    localized : callable
        b(r, t): the largest |Pₙg − Pg| over the functions with Pg <= r exceeds it with probability
        at most e^−t.
    shells : Shells
        The radii. Every risk must lie between 0 and the last.
    alpha : float
        The probability that the guarantee fails.

    Returns
    -------
    Peeling

    Examples
    --------
    >>> from riskcert import paper
    >>> shells = paper.Shells([0.25, 0.5, 1.0])
    >>> peeled = paper.peel(lambda radius, level: radius / 10, shells)
    >>> peeled.relative(0.3)
    0.2
    """
    pairs = zip(shells.radii, shells.levels(alpha), strict=True)
    deviations = np.array([localized(float(radius), float(level)) for radius, level in pairs])
    if not (deviations >= 0).all():
        raise InputError(f"A localized bound must be non-negative, not {deviations!r}.")
    return Peeling(shells, deviations, alpha)
