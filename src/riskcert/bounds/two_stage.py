"""A bound on the mean of a large matrix of pairs: Gaffke's on the rows, and bets on the columns.

Given the columns, the row means are i.i.d., so Gaffke's p-value is valid for their expectation.
The bets measure how far the columns can have moved that expectation from the population's, and
their wealth multiplies the level of Gaffke's test. This avoids most of the price of Markov's
inequality. See docs/proofs/auc.md.
"""

import math

import numpy as np

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.dirichlet_tail import Exceedance
from riskcert.bounds.matchings import tuned_bets
from riskcert.bounds.mean_bounds import summarize
from riskcert.bounds.pairs import PairMatrix
from riskcert.core.types import ROUNDING, Floats

_SPREAD_SHARE = 0.03  # The share of alpha that bounds the spread of the columns' true means.
_FAR_SHARE = 0.005  # The share that rules out very large expectations of the row means.
# A bet does best when its log wealth rises as fast as the log of Gaffke's p-value falls. For row
# means with each of these deviations, that slope is about 2√m / deviation, and at most about m.
_DEVIATIONS = np.array([0.01, 0.045, 0.1, 0.25])
_STEEPEST = np.array([1.8, 1.3, 1.0, 0.7])
_PRIOR = np.array([0.04, 0.26, 0.48, 0.22])
_TOLERANCE = 0.015  # The search overstates the radius by at most about this share of it.


def two_stage_upper(matrix: PairMatrix, alpha: float) -> float:
    """Upper confidence bound on the population mean of the matrix's entries.

    Guarantee: P(true mean <= result) >= 1 - alpha.
    Assumed: the rows are i.i.d., the columns are i.i.d., and the two are independent.
    """
    m, n = matrix.shape
    high, origin = matrix.support.high, matrix.origin
    rows = summarize(np.minimum(matrix.row_means() + ROUNDING, high), alpha)
    farthest = dirichlet_upper(rows, high, _FAR_SHARE * alpha)
    if not farthest < high:
        return high
    variance = _spread_upper(matrix, _SPREAD_SHARE * alpha) ** 2
    slopes = np.minimum(2 * (high - origin) / (math.sqrt(m) * _DEVIATIONS), _STEEPEST)
    bets = tuned_bets(slopes * m / n, _PRIOR)
    level = (1 - _SPREAD_SHARE - _FAR_SHARE) * alpha

    def p_values(means: Floats) -> Floats:
        logs = [Exceedance(rows, high, t).tail().log if t > rows.low else 0.0 for t in means]
        return np.exp(np.fmin(logs, 0.0))

    def upper(means: Floats, p: Floats) -> Floats:
        logs = n * least_log_payoff(bets.stakes, means[:, None], variance, high, origin)
        return bets.upper(logs, n, high, origin, level / p)

    # The unknown expectation lies in one of the pieces that end at these means. Each piece is
    # judged by the worse end for each of the two stages, and the worst pieces are halved.
    means = rows.mean + (farthest - rows.mean) * np.linspace(-0.5, 1.0, 10)
    p = p_values(means)
    for _ in range(6):
        pieces = upper(means, np.append(1.0, p[:-1]))
        least = float(upper(means, p).max())
        coarse = np.flatnonzero(pieces > least + _TOLERANCE * (least - rows.mean))
        if not coarse.size:
            break
        starts = np.append(2 * means[0] - farthest, means[:-1])
        middles = (starts[coarse] + means[coarse]) / 2
        means, p = np.insert(means, coarse, middles), np.insert(p, coarse, p_values(middles))
    return float(pieces.max())


def least_log_payoff(
    stakes: Floats, mean: Floats | float, variance: float, high: float, origin: float
) -> Floats:
    """The least average of log(1 - stake · (x - origin) / (high - origin)) over values x <= `high`.

    Their mean is at most `mean`, and their variance at most `variance`. As in Bennett's
    inequality, the worst case has two points, of which one is `high`.
    """
    room = np.maximum(high - mean, 1e-12)
    at_high = variance / (variance + room * room)
    other = np.log1p(stakes * (origin - mean + variance / room) / (high - origin))
    return at_high * np.log1p(-stakes) + (1 - at_high) * other - ROUNDING


def _spread_upper(matrix: PairMatrix, alpha: float) -> float:
    """A bound on the standard deviation, over these columns, of their means over all rows.

    It is the mean over rows of a projection that the columns fix. That projection is unknown,
    but its mean and its variance over the sampled rows are bounded.
    """
    m, high = matrix.shape[0], matrix.support.width / 2
    bets = tuned_bets(high * math.sqrt(15 / m) / np.array([0.05, 0.15, 0.45]), np.ones(3))
    spread, variance = float(matrix.column_means().std()), matrix.interaction_norm() ** 2
    logs = m * least_log_payoff(bets.stakes, min(spread, high), variance, high, 0.0)
    return float(bets.upper(logs, m, high, 0.0, alpha))
