"""Bets on the mean of a matrix of pairs, averaged over every way of matching rows to columns.

That average is a permanent. Van der Waerden's inequality bounds it from below by a capacity, which
Sinkhorn's iteration finds. See docs/proofs/auc.md.
"""

import math

import numpy as np

from riskcert.bounds.betting import BETS, Bets, Wealth
from riskcert.bounds.pairs import PairMatrix
from riskcert.core.types import Floats

_CLOSE_ENOUGH = 2e-3  # The iteration stops once it has the logarithm to within this.
_MOST_STEPS = 50
ROUNDING = 2.0**-40


def log_matching_mean(
    matrix: PairMatrix,
    stake: float,
    origin: float,
    weights: tuple[Floats, Floats] | None = None,
) -> float:
    """At most the log of the mean, over all matchings, of the product of the matched payoffs.

    The payoff of row i and column j is 1 - stake · wᵢwⱼ (entry - origin) / (high - origin), where
    `weights` holds the w of the rows and of the columns, each in [0, 1]. A matching gives each
    row a column of its own. The result is a lower bound wherever the iteration stops.
    """
    m, n = matrix.shape
    row_weights, column_weights = weights or (np.ones(m), np.ones(n))
    bet = stake / (matrix.support.high - origin)
    scales, best = np.ones(n), m * math.log1p(-stake)
    for _ in range(_MOST_STEPS):
        weighted = scales * column_weights
        rows = 1 - bet * row_weights * (matrix.row_means(weighted) - origin * weighted.mean())
        weighted = row_weights / rows
        inverse = float((1 / rows).mean())
        excess = matrix.column_means(weighted) - origin * weighted.mean()
        loads = scales * (m * (inverse - bet * column_weights * excess) + n - m) / n
        # Every row gives each column at least a share of `floor` in proportion to its scale.
        # Moving that mass among the columns makes every load one, at a cost that bounds the gap.
        floor = (m * (1 - stake) * inverse + n - m) / n
        moves = (1 - loads) / (floor * scales)
        if moves.min() > -1:
            gap = floor * float((scales * moves * moves).sum())
            best = max(best, float(np.log(rows).sum() - np.log(scales).sum()) - gap)
            if gap < _CLOSE_ENOUGH:
                break
        scales /= loads
        scales /= scales.mean()
    return best - ROUNDING * (n + m * math.sqrt(n) / (1 - stake))


def tuned_bets(best_stakes: Floats, prior: Floats, most: float = 0.97) -> Bets:
    """Bets with these stakes, squeezed smoothly below `most`."""
    stakes = best_stakes / (1 + (best_stakes / most) ** 4) ** 0.25
    return Bets(stakes, np.log(prior / prior.sum()) - ROUNDING)


def matching_logs(matrix: PairMatrix, bets: Bets) -> Floats:
    """`log_matching_mean` for each of the bets, about the matrix's own origin."""
    return np.array([log_matching_mean(matrix, stake, matrix.origin) for stake in bets.stakes])


def batch_wealth(matrix: PairMatrix) -> Wealth:
    """The default bets on the mean of the matrix of one batch of rows.

    Add the results of disjoint batches, and call `upper` on the sum.

    Guarantee: with probability at least 1 - alpha, the true mean is at most that result after
    every batch together.
    Assumed: rows are i.i.d. and unweighted, and where a batch ends depends on earlier batches and
    on its own labels, but not on its own scores.
    """
    logs = matching_logs(matrix, BETS)
    return Wealth(matrix.origin, matrix.support.high, matrix.shape[0], logs)
