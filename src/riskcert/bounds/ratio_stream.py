"""Bounds on two models' precision or F-beta that hold at every sample size at once.

They use the cells' values from `ratios`, and the mixture of fixed bets from `betting`. The proof
is in docs/proofs/ratios.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from riskcert.bounds.betting import Bets
from riskcert.bounds.cells import sums
from riskcert.bounds.inversion import bisected
from riskcert.bounds.ratios import INTERVAL_SHARE, Guess, hits_and_bases, shortfall
from riskcert.core.errors import AssumptionError
from riskcert.core.types import ROUNDING, Floats, Ints

_SIZES = np.append(0.0, 2.0 ** (np.arange(-40, 1) / 2))  # Part of the stored format.
_PIECES = 8


@dataclass(frozen=True)
class RatioTally:
    """How many units fell in each of the eight cells, by their weight. Tallies merge by `+`.

    `counts[size, cell]` is for units that weigh `_SIZES[size]` times the most that one can. A unit
    between two sizes, or a group in several cells, is shared out in a way that keeps its mean
    value, and so can only lower the wealth of a bet. Rows of equal weight give plain counts.
    """

    counts: Floats

    @classmethod
    def of(
        cls,
        cell: Ints,
        weight: Floats | None = None,
        group: Ints | None = None,
        most_weight: float = 1.0,
    ) -> "RatioTally":
        """The tally of some rows. `group` holds codes from 0, and no group may come twice."""
        mass = (np.ones(cell.size) if weight is None else weight) / most_weight
        size = mass if group is None else sums(group, mass)[group]
        if not size.max(initial=0.0) <= 1 + 1e-9:
            raise AssumptionError(f"A unit weighs more than the declared limit, {most_weight:g}.")
        share = mass / np.where(size > 0, size, 1.0)
        above = np.clip(np.searchsorted(_SIZES, size), 1, _SIZES.size - 1)
        lean = np.minimum((size - _SIZES[above - 1]) / np.diff(_SIZES)[above - 1], 1.0)
        counts = sums(8 * above + cell, share * lean, 8 * _SIZES.size)
        counts += sums(8 * (above - 1) + cell, share * (1 - lean), 8 * _SIZES.size)
        return cls(counts.reshape(-1, 8))

    def __add__(self, other: "RatioTally") -> "RatioTally":
        return replace(self, counts=self.counts + other.counts)

    @property
    def totals(self) -> Floats:
        """The weight in each cell, in multiples of the most that a unit can weigh."""
        return _SIZES @ self.counts


@dataclass(frozen=True)
class StreamedRatios:
    """The two models' ratios on the units so far.

    Guarantee: each bound errs with probability at most its alpha, at all looks together.
    Assumed: the units are i.i.d.; all else, `bets` included, was fixed before the first.
    """

    tally: RatioTally
    truth_share: float
    bets: Bets

    def lower(self, alpha: float, factor: float = 1.0) -> float:
        """A lower bound on the candidate's ratio less `factor` times the incumbent's."""
        return -self._limit(1.0, alpha, factor)

    def upper(self, alpha: float, factor: float = 1.0) -> float:
        """An upper bound on the same."""
        return self._limit(-1.0, alpha, factor)

    def _limit(self, sign: float, alpha: float, factor: float) -> float:
        ratios, level = np.zeros(2), alpha
        if factor:
            ratios, level = self._plausible(alpha), alpha * (1 - INTERVAL_SHARE)
        ends = (factor, -1.0) if sign > 0 else (1.0, -factor)
        return _edge(lambda limit: self._proves(sign, ratios, factor, -sign * limit, level), *ends)

    def _plausible(self, alpha: float) -> Floats:
        """The ends of the pieces of an interval for the incumbent's ratio."""
        (hit, _), (base, _) = hits_and_bases(self.truth_share)
        level = alpha * INTERVAL_SHARE / 2
        low = _edge(lambda ratio: self._enough(self._logs(ratio * base - hit), level), 0.0, 1.0)
        high = _edge(lambda ratio: self._enough(self._logs(hit - ratio * base), level), 1.0, 0.0)
        return np.linspace(low, high, _PIECES + 1)

    def _proves(
        self, sign: float, ratios: Floats, factor: float, gain: float, level: float
    ) -> bool:
        """A bet's log wealth is concave in the ratio, so on a piece it is least at an end."""
        hit, base = hits_and_bases(self.truth_share)
        ends = [shortfall(hit, base, Guess(ratio), factor, gain) for ratio in ratios[[0, -1]]]
        logs = self._logs(
            sign * np.linspace(ends[0], ends[1], ratios.size)
        )  # They are linear in it.
        return self._enough(np.minimum(logs[:-1], logs[1:]), level)

    def _logs(self, values: Floats) -> Floats:
        """Each bet's log wealth. One that some cell, seen or not, could ruin is given up."""
        (size, cell), stakes = self.tally.counts.nonzero(), self.bets.stakes
        values = values + ROUNDING
        safe = stakes * values.max(axis=-1, keepdims=True) < 1
        terms = np.log1p(-(stakes * safe)[..., None] * (_SIZES[size] * values[..., None, cell]))
        logs = (terms - ROUNDING * np.abs(terms)) @ self.tally.counts[size, cell]
        return np.where(safe, logs, -np.inf)

    def _enough(self, logs: Floats, level: float) -> bool:
        wealth = np.logaddexp.reduce(logs + self.bets.log_prior, axis=-1)
        return bool(np.all(wealth >= -math.log(level)))


def _edge(proves: Callable[[float], bool], proved: float, unproved: float) -> float:
    return float(bisected(lambda point: proves(float(point)), proved, unproved, halvings=26))
