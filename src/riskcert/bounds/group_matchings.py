"""Bets on a weighted AUC when rows come in groups, averaged over every pairing of the groups.

A pair of groups sets each one's positives against the other's negatives, so disjoint pairs are
independent. See docs/proofs/auc.md.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskcert.bounds.pairs import PairMatrix, Wins
from riskcert.bounds.two_stage import least_log_payoff
from riskcert.core.types import ROUNDING, Bools, Floats, Ints

_MOST_STEPS = 30
_MOST_TABULATED = 1500  # Every pair of groups is visited for at most this many groups,
_MOST_WORK = 2e8  # and if groups times rows are at most this.


@dataclass(frozen=True, slots=True)
class Groups:
    """The group and the weight of each row and each column of a matrix of pairs.

    The weights of a group sum to at most one. `own_wins` holds, for the incumbent and for the
    candidate, each group's weighted wins over its own columns, which no bet may use.

    Two different groups have three sums: of the incumbent's wins, of the candidate's, and of the
    weights. If the groups are few, `moments` holds the means and the covariances of the three.
    """

    count: int
    of_rows: Ints
    of_columns: Ints
    row_weights: Floats
    column_weights: Floats
    own_wins: Floats
    moments: tuple[Floats, Floats] | None = None

    @classmethod
    def of(
        cls, codes: Ints, weights: Floats, is_row: Bools, scores: tuple[Floats, Floats]
    ) -> "Groups":
        """`codes` numbers the groups from 0, and `is_row` marks the class that forms the rows."""
        count = int(codes.max()) + 1
        of_rows, of_columns = codes[is_row], codes[~is_row]
        row_weights, column_weights = weights[is_row], weights[~is_row]
        earlier = np.append(0.0, np.bincount(of_columns, column_weights, count).cumsum())

        def own(values: Floats) -> Floats:
            keys = codes * codes.size + np.unique(values, return_inverse=True)[1]
            beaten = Wins.of(keys[is_row], keys[~is_row]).rows.weight_below(column_weights)
            wins = row_weights * (beaten * of_columns.size - earlier[of_rows])
            return np.bincount(of_rows, wins, count).astype(float)

        own_wins = np.array([own(values) for values in scores])
        return cls(count, of_rows, of_columns, row_weights, column_weights, own_wins)

    def with_moments(self, old: Wins, new: Wins) -> "Groups":
        count, m = self.count, self.of_rows.size
        if not 2 <= count <= _MOST_TABULATED or count * m > _MOST_WORK:
            return self
        order = np.argsort(self.of_columns)
        members = np.split(order, self.of_columns[order].searchsorted(np.arange(1, count)))

        def table(wins: Wins) -> Floats:
            places, rows = wins.columns, wins.columns.order_of_others
            groups, weights = self.of_rows[rows], self.row_weights[rows] / 2
            sums = np.empty((count, count))
            for group, columns in enumerate(members):
                ends = np.append(places.below[columns], places.through[columns])
                steps = np.bincount(ends, np.tile(self.column_weights[columns], 2), m + 1)
                sums[group] = np.bincount(groups, weights * steps[:m].cumsum(), count)
            return sums

        above = np.triu(np.ones((count, count), dtype=bool), 1)
        sums = np.array(
            [(x + x.T)[above] for x in (table(old), table(new), np.outer(*self.totals()))]
        )
        return replace(self, moments=(sums.mean(axis=1), np.cov(sums, bias=True)))

    def totals(self, on_rows: Floats | float = 1.0, on_columns: Floats | float = 1.0) -> Floats:
        """Each group's weighted sum over its rows, and below it that over its columns."""
        rows = np.bincount(self.of_rows, self.row_weights * on_rows, self.count)
        columns = np.bincount(self.of_columns, self.column_weights * on_columns, self.count)
        return np.array([rows, columns], dtype=float)


def log_pairing_mean(matrix: PairMatrix, groups: Groups, stake: float, origin: float) -> float:
    """At most the log of the mean, over all pairings of the groups, of the product of payoffs.

    The payoff of two groups is 1 - stake · Σ wᵢwⱼ (entry - origin) / (high - origin), summed over
    the rows of either and the columns of the other.
    """
    half, least = groups.count // 2, math.log1p(-stake) - ROUNDING
    if groups.moments:  # By Jensen's inequality, the mean of the logs is a lower bound.
        means, covariances = groups.moments
        terms = np.array([matrix.old_weight, matrix.new_weight, -origin])
        terms /= matrix.support.high - origin
        variance = max(terms @ covariances @ terms, 0.0) + ROUNDING * float(terms @ terms)
        least = float(least_log_payoff(np.array(stake), float(terms @ means), variance, 1.0, 0.0))
    return max(half * least, _from_splits(matrix, groups, stake, origin))


def _from_splits(matrix: PairMatrix, groups: Groups, stake: float, origin: float) -> float:
    """A lower bound on the same mean that removes the noise of pairing, given many groups."""
    count, half = groups.count, groups.count // 2
    if count < 4:
        return -math.inf
    (m, n), (low, high) = matrix.shape, matrix.support
    rows, columns = groups.totals()
    own = np.array([matrix.old_weight, matrix.new_weight]) @ groups.own_wins
    own = 2 * (own - origin * rows * columns)

    def mean_payoffs(x: Floats) -> Floats:
        """For each group, the mean over the others of their payoff with it, times their x."""
        on_rows = groups.row_weights * x[groups.of_rows]
        on_columns = groups.column_weights * x[groups.of_columns]
        excess = groups.totals(
            n * matrix.row_means(on_columns) - origin * on_columns.sum(),
            m * matrix.column_means(on_rows) - origin * on_rows.sum(),
        ).sum(axis=0)
        return (x.sum() - x - stake * (excess - own * x) / (high - origin)) / (count - 1)

    # Scale the payoffs to xᵢxⱼAᵢⱼ, whose rows have means close to one.
    means = np.ones(count)
    for _ in range(_MOST_STEPS):
        x = 1 / means
        means = mean_payoffs(x)
        size = math.sqrt((x * means).mean())
        x, means = x / size, means / size
        errors = x * means - 1
        if np.square(errors).sum() < 2e-3:
            break

    most_weight = min(1.0, 2 * rows.max() * columns.max())
    swing = stake * max(1.0, (origin - low) / (high - origin))
    least = (1 - stake * most_weight) * x.min() ** 2
    width = (1 + swing * most_weight) * x.max() ** 2 - least
    a, b = rows * x, columns * x
    squares = a * a * (b * b).sum() + 2 * a * b * (a * b).sum() + b * b * (a * a).sum()
    from_scales = count * ((x * x.mean() - 1) ** 2 + x * x * x.var())
    variances = (np.sqrt(from_scales) + swing * np.sqrt(squares)) ** 2 / (count - 1)

    # Split the groups in two at random. Unless a row's mean over the opposite half strays by a
    # third of the least payoff, a coupling with exact margins bounds that split's permanent.
    room = np.maximum(least / 3 - np.abs(errors), 1e-12)
    strays = 2 * float(np.exp(-half * room**2 / (2 * (variances + width * room / 3))).sum())
    if not strays < 0.5:
        return -math.inf
    logs = -np.log(x)
    unsampled = (count - 1 - half) / (count - 2)
    cost = float((errors**2 + variances * unsampled / half).sum()) / least
    cost += strays * (half * width + float(np.ptp(logs)))
    log = half * float(2 * logs.mean() + errors.mean()) - cost / (1 - strays) + math.log1p(-strays)
    return log - ROUNDING * count * math.sqrt(m + n) / least
