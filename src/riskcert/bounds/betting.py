"""A bound that holds at every sample size at once, from the wealth of a mixture of fixed bets.

For a stake s, let λ = s / (high - origin). The product of (1 - λ(x - origin)) / (1 - λ(μ - origin))
over values with mean μ is a martingale. The bets never adapt to the data, so its numerator merges
and ignores the order of the rows. See docs/proofs/watch.md.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.summary import ORDER, Summary
from riskcert.core.types import ROUNDING, Floats

_TERMS = np.arange(1, ORDER + 1)


@dataclass(frozen=True, slots=True)
class Bets:
    """Stakes in (0, 1), and the logs of their weights in the mixture, which sum to at most one."""

    stakes: Floats
    log_prior: Floats

    @classmethod
    def of(cls, stakes: Floats, prior: Floats) -> "Bets":
        """Bets that share the starting wealth in proportion to `prior`, rounded down."""
        return cls(stakes, np.log(prior / prior.sum()) - ROUNDING)

    def logs(self, summary: Summary, high: float, origin: float = 0.0) -> Floats:
        """Σ log(1 - λ(x - origin)) for each stake, never overstated.

        `origin` is any number below `high`, fixed beforehand; bets are best scaled near it.
        """
        bets = self.stakes / (high - origin)
        terms = np.log1p(np.multiply.outer(bets, origin - summary.values))
        logs, size = terms @ summary.counts, np.abs(terms) @ summary.counts
        if bulk := summary.bulk:
            # About the bulk's centre, for every t <= T < 1 and an even K,
            # -log(1 - t) <= t + t²/2 + ... + t^(K-1)/(K-1) + t^K / (K(1 - T)).
            centre = np.log1p(bets * (origin - bulk.centre))
            slope = bets * np.exp(-centre)
            with np.errstate(over="ignore", invalid="ignore"):
                series = (slope * bulk.radius)[:, None] ** _TERMS / _TERMS
                series[:, -1] /= 1 - slope * (bulk.high - bulk.centre)
                expanded = bulk.count * (centre - ROUNDING * series.sum(axis=1))
                expanded -= series @ bulk.sums[1:]
            logs += np.fmax(expanded, bulk.count * np.log1p(bets * (origin - bulk.high)))
            size += bulk.count * np.abs(centre)
        return logs - ROUNDING * size

    def upper(
        self, logs: Floats, count: ArrayLike, high: ArrayLike, origin: ArrayLike, alpha: ArrayLike
    ) -> Floats:
        """Upper confidence bounds on means. The arguments broadcast; `logs` ends in the stakes.

        Guarantee: with probability at least 1 - alpha, a true mean is at most its result at
        every count together.
        Assumed: each value is at most `high`, and has that mean given the values before it.
        """
        stakes, n = self.stakes, np.maximum(count, 1e-300)[..., None]
        needed = -np.log(alpha)[..., None] - self.log_prior - logs + ROUNDING * np.abs(logs)
        # The mixture reaches 1 / alpha no later than its best bet does alone, and its log is
        # convex in the mean, so Newton's steps from there never cross the limit.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            mean = np.minimum((-np.expm1(-needed / n) / stakes).min(axis=-1, keepdims=True), 1.0)
            for _ in range(50):
                wealth = np.exp(-n * np.log1p(-stakes * mean) - needed)
                total = wealth.sum(axis=-1, keepdims=True)
                if not (moving := total > 1 + 1e-7).any():
                    break
                slope = n * (wealth * stakes / (1 - stakes * mean)).sum(axis=-1, keepdims=True)
                mean = np.where(moving, mean - (np.log(total) - 1e-8) * total / slope, mean)
            scale, mean = np.subtract(high, origin), mean[..., 0]
            upper = origin + scale * mean
            return np.fmin(upper + ROUNDING * (np.abs(upper) + scale), high)


def _default_bets() -> Bets:
    """Stakes evenly spaced in log-odds, weighted as a Beta(1/2, 3/4) law.

    The best stake is about gain × range / variance, which is seldom tiny when a sample can
    settle the question at all.
    """
    stakes = 1 / (1 + np.exp(-np.arange(4.0, -10.0, -0.5)))
    prior = stakes**0.5 * (1 - stakes) ** 0.75
    return Bets.of(stakes, prior)


BETS = _default_bets()
"""Saved wealth must keep the bets it was made with, since these may be tuned."""


@dataclass(frozen=True, slots=True)
class Wealth:
    """The default bets on one mean, after `count` values."""

    origin: float
    high: float
    count: int
    logs: Floats

    @classmethod
    def of(cls, x: Floats, high: float, origin: float = 0.0) -> "Wealth":
        return cls(origin, high, x.size, BETS.logs(Summary.of(x), high, origin))

    def __add__(self, other: "Wealth") -> "Wealth":
        return replace(self, count=self.count + other.count, logs=self.logs + other.logs)

    def upper(self, alpha: float) -> float:
        return float(BETS.upper(self.logs, self.count, self.high, self.origin, alpha))
