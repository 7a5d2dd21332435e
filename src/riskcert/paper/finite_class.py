"""Peeled Bernstein bounds for a finite class of risks. The proofs are in docs/proofs/paper.md."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats
from riskcert.paper.peeling import Peeling, RiskBounds, Shells


@dataclass(frozen=True, kw_only=True)
class FiniteClass:
    """Finitely many functions with Pg >= 0, |g| <= bound and Var g <= variance_factor·Pg.

    Parameters
    ----------
    n : int
        The number of i.i.d. rows.
    bound, variance_factor : float
        A loss in [0, bound] meets all three conditions with variance_factor = bound.

    Examples
    --------
    >>> from riskcert import paper
    >>> losses = paper.FiniteClass(n=10_000, bound=1, variance_factor=1)
    >>> bool(losses.risk_bounds([0.01, 0.3]).upper[0] < 0.02)
    True
    """

    n: int
    bound: float
    variance_factor: float

    def __post_init__(self) -> None:
        for name in ("n", "bound", "variance_factor"):
            check_positive(getattr(self, name), name)

    def deviation(self, radius: float, level: float, size: float) -> float:
        """Bernstein's localized bound b(r, t) where at most `size` functions have Pg <= r."""
        return float(self._bernstein(np.array(radius), level + np.log(2 * max(size, 1))))

    def peel(self, means: ArrayLike, alpha: float = 0.05, shells: Shells | None = None) -> Peeling:
        """The peeled bound, with the number of functions in each shell bounded from the data.

        By default there are four shells to a doubling, which loses less variance than one does.
        """
        return self._peel(self._checked(means), alpha, shells, from_best=False)

    def risk_bounds(
        self, means: ArrayLike, alpha: float = 0.05, shells: Shells | None = None
    ) -> RiskBounds:
        """Bounds on every Pg, from every Pₙg."""
        return self.peel(means, alpha, shells).risk_bounds(means)

    def excess_risk_bounds(
        self, risks: ArrayLike, alpha: float = 0.05, shells: Shells | None = None
    ) -> Floats:
        """Upper bounds on each model's risk minus that of the best model, which is unknown.

        `risks` are the models' sample risks, and g is a model's loss minus the best model's.
        """
        sample = np.asarray(risks, dtype=float)
        gaps = self._checked(sample - sample.min(initial=math.inf))
        return self._peel(gaps, alpha, shells, from_best=True).risk_bounds(gaps).upper

    def union_bounds(
        self, means: ArrayLike, alpha: float = 0.05, *, own_variance: bool = False
    ) -> RiskBounds:
        """The union bound over all functions, for comparison.

        The plain one charges every function the largest variance. With `own_variance`, each
        function's Bernstein inequality is solved for its own Pg.
        """
        check_alpha(alpha)
        mean = self._checked(means)
        exponent = math.log(2 * len(mean) / alpha)
        if own_variance:
            half = math.sqrt(self.variance_factor * exponent / (2 * self.n))
            offset = float(self._bernstein(np.zeros(()), exponent))
            lower = np.square(np.sqrt(half**2 + np.maximum(mean - offset, 0)) - half)
            upper = np.square(np.sqrt(np.maximum(half**2 + mean + offset, 0)) + half)
        else:
            radius = self._bernstein(np.array(self.bound), exponent)
            lower, upper = mean - radius, mean + radius
        return RiskBounds(np.clip(lower, 0, self.bound), np.clip(upper, 0, self.bound))

    def _bernstein(self, radius: Floats, exponent: Floats | float) -> Floats:
        share = exponent / self.n
        return np.sqrt(2 * self.variance_factor * radius * share) + 2 * self.bound * share / 3

    def _peel(
        self, means: Floats, alpha: float, shells: Shells | None, *, from_best: bool
    ) -> Peeling:
        if shells is None:
            check_alpha(alpha)
            noise_floor = 4 * self.variance_factor * math.log(2 / alpha) / self.n
            shells = Shells.geometric(noise_floor, self.bound, 2**0.25)
        if shells.radii[-1] < self.bound:
            raise InputError(
                f"The shells end at {shells.radii[-1]:g}, but a risk may reach {self.bound:g}."
            )
        ordered, levels = np.sort(means), shells.levels(alpha)
        sizes = np.full(len(shells), len(means))
        while True:
            deviations = self._bernstein(shells.radii, levels + np.log(2 * sizes))
            # The model that leads on the sample may be ahead of the best one by this much.
            lead = (deviations - shells.inner_radii).max() if from_best else 0.0
            counts = np.searchsorted(ordered, shells.radii + deviations + lead, side="right")
            counts = np.clip(counts, 1, sizes)
            if (counts == sizes).all():
                return Peeling(shells, deviations, alpha)
            sizes = counts

    def _checked(self, means: ArrayLike) -> Floats:
        mean = np.asarray(means, dtype=float)
        if mean.ndim != 1 or mean.size == 0:
            raise InputError(f"Give one sample mean per function, not shape {mean.shape}.")
        if (outside := np.flatnonzero(~(np.abs(mean) <= self.bound))).size:
            raise AssumptionError(
                f"Function {outside[0]} has sample mean {mean[outside[0]]:g}, which contradicts "
                f"bound={self.bound:g}. Declare a bound that no value can pass."
            )
        return mean
