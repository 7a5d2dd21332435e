"""The matrix of a model's wins over all pairs of a positive and a negative, held as ranks.

An entry is 1 where the positive scores higher, 1/2 where the two tie, and 0 otherwise. Its mean is
the AUC. The matrix is never formed: after one sort, a product with it is a cumulative sum.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from riskcert.core.types import Floats, Interval, Ints

Ranks = NDArray[np.int32]  # Half the memory of NumPy's own indices.


@dataclass(frozen=True, slots=True)
class Placements:
    """Where each of some scores falls among others: above `below`, and tied up to `through`."""

    order_of_others: Ranks
    below: Ranks
    through: Ranks

    @property
    def share_below(self) -> Floats:
        """For each score, the share of the others that it beats, with ties counting half."""
        return (self.below + self.through) / (2 * self.order_of_others.size)

    def weight_below(self, weights: Floats) -> Floats:
        """The same, after multiplying each of the others by its weight."""
        sums = np.zeros(weights.size + 1)
        np.cumsum(weights.take(self.order_of_others), out=sums[1:])
        if self.through is self.below:
            return sums.take(self.below) / weights.size
        return (sums.take(self.below) + sums.take(self.through)) / (2 * weights.size)


@dataclass(frozen=True, slots=True)
class Wins:
    """One model's matrix. Its rows are the rarer class, and its columns are the other."""

    rows: Placements
    columns: Placements
    column_ranks: Ranks  # How many columns score strictly less than each column.

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray) -> "Wins":
        """The matrix whose entry is 1 where the row's score exceeds the column's."""
        row_order, column_order = np.argsort(rows), np.argsort(columns)
        rows, columns = rows[row_order], columns[column_order]
        below, through = columns.searchsorted(rows), columns.searchsorted(rows, "right")

        def rows_below(places: Ints) -> Ranks:
            counts = np.bincount(places, minlength=columns.size + 1)[:-1]
            return _unsorted(counts.cumsum(), column_order)

        starts = np.flatnonzero(np.append(True, columns[1:] != columns[:-1]))
        ranks = np.repeat(starts, np.diff(starts, append=columns.size))
        ends = [below] if np.array_equal(below, through) else [below, through]  # Ties need both.
        of_rows, of_columns = [_unsorted(x, row_order) for x in ends], list(map(rows_below, ends))
        return cls(
            Placements(column_order.astype(np.int32), of_rows[0], of_rows[-1]),
            Placements(row_order.astype(np.int32), of_columns[-1], of_columns[0]),
            _unsorted(ranks, column_order),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.below.size, self.columns.below.size

    @property
    def mean(self) -> float:
        """The AUC, from whole numbers so that the order of the rows cannot matter."""
        return int(self.rows.below.sum() + self.rows.through.sum()) / (2 * math.prod(self.shape))

    @property
    def interaction(self) -> float:
        """At least the root mean square of the entries, less their row and column means."""
        rows, columns = self.rows.share_below, self.columns.share_below
        auc = rows.mean()
        return math.sqrt(max(auc * (1 - auc) - rows.var() - columns.var(), 0.0) + 1e-12)


def _unsorted(values: Ints, order: Ints) -> Ranks:
    result = np.empty(values.size, dtype=np.int32)
    result[order] = values
    return result


@dataclass(frozen=True, slots=True)
class PairMatrix:
    """`old_weight` × the incumbent's wins + `new_weight` × the candidate's."""

    old: Wins
    new: Wins
    old_weight: float
    new_weight: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.new.shape

    @property
    def support(self) -> Interval:
        weights = (self.old_weight, self.new_weight)
        return Interval(sum(min(w, 0.0) for w in weights), sum(max(w, 0.0) for w in weights))

    @property
    def total_weight(self) -> float:
        return self.old_weight + self.new_weight

    @property
    def origin(self) -> float:
        """What the mean would be if both AUCs were 0.75. Bets are scaled about this value."""
        return 0.75 * self.total_weight

    def row_means(self, weights: Floats | None = None) -> Floats:
        """The mean of each row, after multiplying the columns by `weights` if they are given."""
        return self._combined(self.old.rows, self.new.rows, weights)

    def column_means(self, weights: Floats | None = None) -> Floats:
        """The mean of each column, after multiplying the rows by `weights` if they are given."""
        mean_weight = 1.0 if weights is None else weights.mean()
        losses = self._combined(self.old.columns, self.new.columns, weights)
        return self.total_weight * mean_weight - losses

    def _combined(self, old: Placements, new: Placements, weights: Floats | None) -> Floats:
        if weights is None:
            return self.old_weight * old.share_below + self.new_weight * new.share_below
        old_part = self.old_weight * old.weight_below(weights)
        return old_part + self.new_weight * new.weight_below(weights)

    def interaction_norm(self) -> float:
        """At least the largest singular value of the doubly centred matrix, over √(its size)."""
        # The matrix is old_weight × (old - new) + total_weight × new.
        apart = _disagreement_norm(self.old, self.new) if self.old_weight else 0.0
        alone = self.new.interaction if self.total_weight else 0.0
        return abs(self.old_weight) * apart + abs(self.total_weight) * alone


def _disagreement_norm(old: Wins, new: Wins) -> float:
    """At least the largest singular value of old - new, over the root of its size.

    Rows and columns are put on a grid by their ranks under both models. Where one cell lies
    strictly above another under both, the models agree. Schur's test bounds the matrix that has
    ones for all other pairs of cells.
    """
    m, n = new.shape
    side = min(2 * math.isqrt(m), 96)
    step = n // side + 1

    def shares(old_ranks: Ranks, new_ranks: Ranks) -> Floats:
        cells = old_ranks // step * side + new_ranks // step
        return np.bincount(cells, minlength=side * side).reshape(side, side) / cells.size

    def may_disagree(mass: Floats) -> Floats:
        sums = np.zeros((side + 1, side + 1))
        sums[1:, 1:] = mass.cumsum(axis=0).cumsum(axis=1)
        return sums[-1:, 1:] + sums[1:, -1:] - sums[1:, 1:] - sums[:-1, :-1] + 1e-9 * sums[-1, -1]

    rows = shares(old.rows.below, new.rows.below)
    columns = shares(old.column_ranks, new.column_ranks)
    image = np.ones((side, side))
    for _ in range(4):
        vector, image = image, may_disagree(rows * may_disagree(columns * image))
    return math.sqrt((image / vector)[columns > 0].max())
