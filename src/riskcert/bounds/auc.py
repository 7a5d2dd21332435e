"""Two models' AUCs on one sample, and confidence bounds on weighted sums of the two.

Which bound is used depends only on how the rows were drawn and on the sizes of the two classes.
See docs/proofs/auc.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from riskcert.bounds.betting import Bets
from riskcert.bounds.group_matchings import Groups, log_pairing_mean
from riskcert.bounds.matchings import log_matching_mean, matching_logs, tuned_bets
from riskcert.bounds.pairs import PairMatrix, Wins
from riskcert.bounds.two_stage import two_stage_upper
from riskcert.core.types import ROUNDING, Bools, Floats, Ints

TWO_STAGE_FROM = 1500
"""From this many rows in the larger class, the two-stage bound needs fewer rows."""
_TUNING = 3.0
"""The standard errors that the bets aim at. It must not depend on alpha, or the tests at different
levels would not be nested, as a ranking needs them to be."""


@dataclass(frozen=True, slots=True)
class AucSample:
    """The ranks of two models' scores, with the weights and groups of the rows if they have any."""

    old: Wins
    new: Wins
    weights: tuple[Floats, Floats] | None
    groups: Groups | None

    @classmethod
    def of(
        cls,
        positive: Bools,
        old: Floats,
        new: Floats,
        weights: Floats | None = None,
        groups: Ints | None = None,
        old_wins: Wins | None = None,
    ) -> "AucSample":
        """Rank the scores. Both classes must occur with some weight, and no score may be NaN.

        `weights` are divided by the most that a row, or a whole group, can weigh. `groups` numbers
        the groups from 0, and needs weights. `old_wins` may come from an earlier result.
        """
        is_row = positive
        if 2 * np.count_nonzero(positive) > positive.size:
            is_row, old, new = ~positive, -old, -new  # The same wins, seen by the negatives.
        is_column = ~is_row
        old_wins = old_wins or Wins.of(old[is_row], old[is_column])
        new_wins = Wins.of(new[is_row], new[is_column])
        if weights is None:
            return cls(old_wins, new_wins, None, None)
        grouped = None
        if groups is not None:
            grouped = Groups.of(groups, weights, is_row, (old, new)).with_moments(
                old_wins, new_wins
            )
        return cls(old_wins, new_wins, (weights[is_row], weights[is_column]), grouped)

    def matrix(self, old_weight: float, new_weight: float) -> PairMatrix:
        return PairMatrix(self.old, self.new, old_weight, new_weight)

    @property
    def values(self) -> tuple[float, float]:
        """The incumbent's and the candidate's AUC on the sample, with ties counting half."""
        if self.weights is None:
            old, new = (wins.mean for wins in (self.old, self.new))
        else:
            rows, columns = (w / w.mean() for w in self.weights)
            old, new = ((rows * x.rows.weight_below(columns)).mean() for x in (self.old, self.new))
        return float(old), float(new)

    def standard_error(self, old_weight: float, new_weight: float) -> float:
        """DeLong's standard error of the weighted sum, by groups if there are any. No bound."""
        matrix = self.matrix(old_weight, new_weight)
        m, n = matrix.shape
        if self.weights is None:
            return math.sqrt(matrix.row_means().var() / m + matrix.column_means().var() / n)
        rows, columns = (w / w.mean() for w in self.weights)
        mean = float(np.dot((old_weight, new_weight), self.values))
        of_rows = rows * (matrix.row_means(columns) - mean) / m
        of_columns = columns * (matrix.column_means(rows) - mean) / n
        terms = np.append(of_rows, of_columns)
        if self.groups:
            terms = np.bincount(np.append(self.groups.of_rows, self.groups.of_columns), terms)
        return math.sqrt(np.square(terms).sum())

    def rough_radius(self, error: float, headroom: float, alpha: float, growth: float) -> float:
        """About how far `upper` lies above the estimate, on `growth` times the rows. No bound.

        `error` is the standard error, and `headroom` the most that the estimate could rise.
        """
        (rare, common), level = map(float, self.new.shape), -math.log(alpha)
        if self.weights:
            rare, common = (float(each.sum()) for each in self.weights)
            rare *= common / (1.5 * self.groups.count if self.groups else self.new.shape[1])
        price, power = (0.9, 4) if self.weights or common * growth < TWO_STAGE_FROM else (-0.8, 2)
        normal = math.sqrt(2 * max(level + price, 0.2) / growth) * error
        far = -headroom * math.expm1(-(level + 0.5) / max(rare * growth, 1e-9))
        return min((normal**power + far**power) ** (1 / power), headroom)

    def upper(self, old_weight: float, new_weight: float, alpha: float) -> float:
        """Upper confidence bound on `old_weight` × the old AUC + `new_weight` × the new AUC.

        Guarantee: P(true value <= result) >= 1 - alpha. The result ignores the order of the rows.
        Assumed: the rows with their weights are i.i.d., or else the groups are.
        """
        matrix = self.matrix(old_weight, new_weight)
        (m, n), high, origin = matrix.shape, matrix.support.high, matrix.origin
        if self.weights is None and n >= TWO_STAGE_FROM:
            return two_stage_upper(matrix, alpha)
        # The best stake is about this over the standard deviation of one unit's influence.
        best = _TUNING * (high - origin)
        if self.weights is None:
            bets = _bets(best / math.sqrt(m), {0.07: 0.35, 0.14: 0.4, 0.28: 0.25})
            return float(bets.upper(matching_logs(matrix, bets), m, high, origin, alpha))
        log_mean: Callable[[float, float], float]
        if self.groups:
            best /= math.sqrt(self.groups.count)
            stakes = np.minimum(best / np.array([0.008, 0.025, 0.08]), [0.9, 0.6, 0.35])
            bets = Bets(stakes, np.full(3, -math.log(3) - ROUNDING))
            log_mean = partial(log_pairing_mean, matrix, self.groups)
        else:
            bets = _bets(best / math.sqrt(m), {0.01: 0.2, 0.03: 0.3, 0.08: 0.3, 0.2: 0.2})
            log_mean = partial(log_matching_mean, matrix, weights=self.weights)

        def surplus(value: float) -> float:
            logs = [log_mean(stake, value) for stake in bets.stakes]
            return float(np.logaddexp.reduce(bets.log_prior + logs)) + math.log(alpha)

        estimate = float(np.dot((old_weight, new_weight), self.values))
        error = self.standard_error(old_weight, new_weight)
        radius = self.rough_radius(error, max(high - estimate, 0.0), alpha, 1.0)
        return _least_rejected(surplus, (estimate, math.log(alpha)), estimate + radius, high)


def _bets(size: float, prior_by_deviation: dict[float, float]) -> Bets:
    deviations, prior = np.array(list(prior_by_deviation.items())).T
    return tuned_bets(size / deviations, prior)


def _least_rejected(
    surplus: Callable[[float], float], start: tuple[float, float], guess: float, high: float
) -> float:
    """A value whose `surplus` is just positive, or else `high`, by guarded secant steps."""
    (failing, last_surplus), last, proved = start, start[0], high
    for _ in range(14):
        if proved - failing < 1e-6:
            break
        if not failing < guess < proved - 1e-7:
            guess = (failing + proved) / 2
        found = surplus(guess)
        if found >= 0:
            proved = guess
            if found < 0.02:
                break
        else:
            failing = guess
        slope = (found - last_surplus) / (guess - last)
        last, last_surplus = guess, found
        guess = guess + (0.01 - found) / slope if slope > 0 else high
    return proved
