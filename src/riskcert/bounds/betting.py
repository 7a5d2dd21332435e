"""A bound that holds at every sample size at once, from the wealth of a mixture of fixed bets."""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskcert.base import Floats, round_up

_STAKES = 1 / (1 + np.exp(-np.arange(3.0, -10.0, -0.5)))
_LOG_PRIOR = np.full(_STAKES.size, -math.log(_STAKES.size))


@dataclass(frozen=True, slots=True)
class Wealth:
    """`logs[j]` is Σ log(1 - λⱼ(x - origin)) over `count` values, λⱼ = stakeⱼ / (high - origin).

    The bets never adapt to the data, so the result merges and ignores the order of the rows.
    """

    origin: float
    high: float
    count: int
    logs: Floats

    @classmethod
    def of(cls, x: Floats, high: float, origin: float = 0.0) -> "Wealth":
        """`origin` is any number below `high`, fixed beforehand; bets are best scaled near it."""
        scaled = (origin - x) / (high - origin)
        logs = np.array([np.log1p(stake * scaled).sum() for stake in _STAKES])
        return cls(origin, high, x.size, logs)

    def __add__(self, other: "Wealth") -> "Wealth":
        return replace(self, count=self.count + other.count, logs=self.logs + other.logs)

    def upper(self, alpha: float) -> float:
        """Upper confidence bound on the mean.

        Guarantee: with probability at least 1 - alpha, the true mean is at most the result at
        every count together (docs/proofs/mean.md).
        Assumed: each value is at most `high`, and has that mean given the values before it.
        """
        if self.count == 0:
            return self.high
        needed = -math.log(alpha) - _LOG_PRIOR - self.logs + 2.0**-40 * np.abs(self.logs)
        # The mixture reaches 1 / alpha no later than its best bet does alone, and its log is
        # convex in the mean, so Newton's steps from there never cross the limit.
        with np.errstate(over="ignore"):
            mean = min(float((-np.expm1(-needed / self.count) / _STAKES).min()), 1.0)
        for _ in range(50):
            excess = -self.count * np.log1p(-_STAKES * mean) - needed
            surplus = float(np.logaddexp.reduce(excess))
            if surplus < 1e-7:
                break
            slope = self.count * float(np.exp(excess - surplus) @ (_STAKES / (1 - _STAKES * mean)))
            mean -= (surplus - 1e-8) / slope
        scale = self.high - self.origin
        return min(round_up(self.origin + scale * mean, scale), self.high)
