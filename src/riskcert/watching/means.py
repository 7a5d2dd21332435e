"""Confidence sequences for several bounded means that are observed on the same units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.betting import Bets
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats, Interval


@dataclass(frozen=True, kw_only=True)
class MeanSequences:
    """`downward` holds the log wealth from bets that a mean is low; `upward`, that it is high."""

    low: Floats
    origin: Floats
    high: Floats
    count: int
    totals: Floats
    downward: Floats
    upward: Floats

    @classmethod
    def start(cls, ranges: Sequence[Interval], origin: float, bets: Bets) -> "MeanSequences":
        low, high = np.array(ranges).T
        nothing = np.zeros((len(ranges), bets.stakes.size))
        return cls(
            low=low,
            origin=np.full(len(ranges), origin),
            high=high,
            count=0,
            totals=np.zeros(len(ranges)),
            downward=nothing,
            upward=nothing,
        )

    def without_first_unit(self, bets: Bets) -> "MeanSequences":
        """The start, charged the most that one unit can win, as if the first were left out."""
        below, above = self.origin - self.low, self.high - self.origin
        return replace(
            self,
            count=-1,
            downward=-np.log1p(np.multiply.outer(below / above, bets.stakes)),
            upward=-np.log1p(np.multiply.outer(above / below, bets.stakes)),
        )

    def after(self, summaries: Sequence[Summary], bets: Bets) -> "MeanSequences":
        each = list(zip(summaries, self.low, self.origin, self.high, strict=True))
        return replace(
            self,
            count=self.count + summaries[0].count,
            totals=self.totals + np.array([summary.total for summary in summaries]),
            downward=self.downward + np.array([bets.logs(s, high, o) for s, _, o, high in each]),
            upward=self.upward + np.array([bets.logs(-s, -low, -o) for s, low, o, _ in each]),
        )

    def upper(self, level: ArrayLike, bets: Bets) -> Floats:
        return bets.upper(self.downward, self.count, self.high, self.origin, level)

    def lower(self, level: ArrayLike, bets: Bets) -> Floats:
        return -bets.upper(self.upward, self.count, -self.low, -self.origin, level)
