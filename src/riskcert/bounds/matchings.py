"""Bets on the mean of a matrix of pairs, averaged over every way of matching rows to columns.

That average is a permanent. Van der Waerden's inequality bounds it from below by a capacity, which
Sinkhorn's iteration finds. See docs/proofs/auc.md.
"""

import math

import numpy as np

from riskcert.bounds.betting import Bets
from riskcert.bounds.pairs import PairMatrix
from riskcert.core.types import ROUNDING, Floats

_CLOSE_ENOUGH = 2e-3  # The iteration stops once it has the logarithm to within this.
_MOST_STEPS = 50
_MOST_STAKED = 0.97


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


def tuned_bets(best_stakes: Floats, prior: Floats) -> Bets:
    """Bets with these stakes, squeezed smoothly below `_MOST_STAKED`."""
    stakes = best_stakes / (1 + (best_stakes / _MOST_STAKED) ** 4) ** 0.25
    return Bets.of(stakes, prior)


def matching_logs(matrix: PairMatrix, bets: Bets) -> Floats:
    """`log_matching_mean` for each of the bets, about the matrix's own origin."""
    return np.array([log_matching_mean(matrix, stake, matrix.origin) for stake in bets.stakes])
