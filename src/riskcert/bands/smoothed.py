"""The band in three or more dimensions: PAC-Bayes bounds on Gaussian clouds around each step.

By convexity the change at a step is at most its average over a cloud, and at least the average of
the tangent planes there. A cloud is narrow where the features are large, so neither their scales
nor their correlations need be known. The proofs are in docs/proofs/bands.md.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from riskcert.bands import clouds, curvature
from riskcert.bands.frame import Frame
from riskcert.bands.linear import LinearProblem
from riskcert.bands.sharp import ConvexBand, Side, Totals, lengths, rung_cost
from riskcert.base import Floats, InputError, Ints
from riskcert.bounds.pac_bayes import (
    Population,
    Sample,
    likely_bets,
    second_moment_upper,
    smoothed_upper,
)
from riskcert.data.parallel import ordered_map
from riskcert.regions import Region

MOST_FEATURES = 4096
"""The band holds a square matrix of this size, or of a subspace's, and diagonalises it."""

_BOTH = {"upper": 0.45, "lower by the gradient": 0.25, "lower by tangents": 0.2, "spread": 0.1}
_UPPER = {"upper": 0.9, "spread": 0.1}

_SQUEEZES = 2.0 ** np.arange(-4, 44)
_STEPS_AT_ONCE = 512


class _Summary(NamedTuple):
    """Sums over units, and the longest row."""

    gram: Floats
    """Of each row's features times its steepest slope in the region."""
    gradient: Floats
    squared_rows: float
    squared_gradients: float
    longest_row: float

    def merged(self, other: "_Summary") -> "_Summary":
        sums = [a + b for a, b in zip(self[:-1], other[:-1], strict=True)]
        return _Summary._make([*sums, max(self.longest_row, other.longest_row)])


class _Choice(NamedTuple):
    """The prior N(0, scale²·I) on a rung of its ladder, and the row of the table of clouds."""

    rung: Floats
    cloud: Ints


class SmoothedBand(ConvexBand):
    def __init__(self, problem: LinearProblem, region: Region, alpha: float, side: Side) -> None:
        super().__init__(problem, region, alpha, side, _BOTH if side == "both" else _UPPER)
        self._frame = frame = Frame(problem, region)
        if frame.size > MOST_FEATURES:
            raise InputError(
                f"A band covers at most {MOST_FEATURES:,} features or directions, not "
                f"{frame.size:,}. Narrow the region with Ball(radius, basis=...), or use safe_step."
            )
        n, k, most = problem.units, frame.size * frame.copies, self.reach**2
        parts = ordered_map(self._summarize, problem.chunks(frame.size * frame.blocks // 4))
        summary = functools.reduce(_Summary.merged, parts)
        self._gradient = summary.gradient / n
        self._curvature = curvature.curvature_bound(problem, self._scores_seen(summary.longest_row))
        sizes, self._axes = np.linalg.eigh(summary.gram / n)
        self._sizes = sizes = np.maximum(sizes, 0.0) + 2.0**-40 * sizes[-1] + 2.0**-100 * most

        level = self.spending["spread"]
        self._spread = second_moment_upper(sizes, most, n, 0.8 * level)
        trace = second_moment_upper(sizes.sum(keepdims=True), most * frame.blocks, n, 0.2 * level)

        # Each row of the table is a cloud's variances along the axes, as shares of the prior's.
        self._table = table = 1 / (1 + np.outer(_SQUEEZES, sizes / sizes[-1]))
        volume = -frame.copies * np.log(table).sum(axis=1) / 2
        self._divergence = volume + k * (table.mean(axis=1) - 1) / 2
        self._noise_square = frame.copies * np.minimum(table @ self._spread, table[:, 0] * trace)
        # A tangent is evaluated at a second draw, whose prior is a cloud around the first.
        rung = np.round(-np.log2(table.mean(axis=1)))
        around = 2.0 ** (1 - rung)
        self._second_draw = volume + k * (table.mean(axis=1) / around + (np.log(around) - 1) / 2)
        self._second_draw += rung_cost(rung, 3.0)

        self._rungs_per_octave = 1 if k <= 16 else 2
        lowest = min(1 / math.sqrt(n), 0.25 / math.sqrt(k))
        self._bets = 2.0 ** np.arange(1, math.log2(lowest), -0.5)

        # Guesses, which steer the choice of a cloud and do not enter a bound.
        self._slope_guess = summary.squared_gradients / (n * sizes.sum())
        self._bend_guess = self._curvature * frame.copies * summary.squared_rows / (n * sizes.sum())

    def _summarize(self, part: LinearProblem) -> _Summary:
        lines = self._frame.lines(part)
        length, shares = self._frame.row_lengths(lines), part.row_shares()
        slope = part.loss.derivative(part.y, part.scores, 1).reshape(part.n, -1)
        squared_shares = shares if part.weights is None else shares * part.weights
        scale = curvature.steepest_slopes(part, self.radius * length) * np.sqrt(squared_shares)
        scaled = lines * np.repeat(scale, self._frame.blocks)[:, None]
        gram = scaled.T @ scaled
        return _Summary(
            gram if isinstance(gram, np.ndarray) else gram.toarray(),
            (part.X.T @ (slope * shares[:, None])).ravel(),
            float(shares @ length**2),
            float(squared_shares @ (length**2 * np.square(slope).sum(axis=1))),
            float(length.max()),
        )

    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        starts = range(0, len(steps), _STEPS_AT_ONCE)
        batches = [slice(start, start + _STEPS_AT_ONCE) for start in starts]
        lower, upper = np.hstack([self._batch(steps[b], moments[:, b]) for b in batches])
        return lower, upper

    def _batch(self, steps: Floats, moments: Floats) -> Floats:
        length = lengths(steps)
        squares = np.square(self._frame.coordinates(steps) @ self._axes).sum(axis=1)
        signal = squares @ self._spread
        choice = self._choose(steps, squares, *moments)
        scale = self._scale(choice.rung)
        variances = scale[:, None] ** 2 * self._table[choice.cloud]

        def prepare(part: LinearProblem) -> Totals:
            rows = clouds.Rows(part, self._frame, self._axes, self.radius, self._curvature)
            return lambda some: rows.totals(steps[some], variances[some], self.two_sided)

        samples = self._means(prepare, len(steps), self._frame.size * self._frame.blocks)
        population = self._population(length, signal, choice)
        cost, bets = self._cost(length, choice), self._bets[:, None] / (self.reach * scale)

        def upper(index: int, event: str, population: Population, cost: Floats) -> Floats:
            sample, cost = Sample(*samples[index]), cost - math.log(self.spending[event])
            return smoothed_upper(self.problem.units, sample, population, cost, bets).min(axis=0)

        above = upper(0, "upper", population, cost)
        if not self.two_sided:
            return np.array([np.full(len(steps), -math.inf), above])
        # A tangent's value is within |first draw| + |second draw − first draw| of zero.
        between = np.sqrt(2 * (population.square - signal).clip(0))
        wider = population._replace(
            noise=population.noise * (1 + math.sqrt(2)),
            square=np.square(np.sqrt(population.square) + between),
        )
        by_gradient = upper(1, "lower by the gradient", population, cost)
        by_tangents = upper(2, "lower by tangents", wider, cost + self._second_draw[choice.cloud])
        return np.array([-np.minimum(by_gradient, by_tangents), above])

    def _scale(self, rung: Floats) -> Floats:
        return self.radius * 2.0 ** (-rung / self._rungs_per_octave)

    def _cost(self, length: Floats, choice: _Choice) -> Floats:
        """The cloud's divergence from the prior, and the price of choosing that prior and a bet."""
        divergence = np.square(length / self._scale(choice.rung)) / 2
        prior = rung_cost(choice.rung, 6.0 * self._rungs_per_octave)
        return divergence + self._divergence[choice.cloud] + prior + math.log(len(self._bets))

    def _population(self, length: Floats, signal: Floats, choice: _Choice) -> Population:
        scale = self._scale(choice.rung)
        return Population(
            reach=self.reach * length,
            noise=self.reach * scale * np.sqrt(self._table[choice.cloud, 0]),
            freedom=self._frame.classes,
            square=signal + scale**2 * self._noise_square[choice.cloud],
        )

    def _choose(self, steps: Floats, squares: Floats, mean: Floats, square: Floats) -> _Choice:
        """The prior and cloud that promise the least upper bound. Every choice would be valid."""
        n, per_octave, length = self.problem.units, self._rungs_per_octave, lengths(steps)
        octaves = math.log2(self._frame.size * self._frame.copies) / 2 + 1
        rungs = np.floor(per_octave * np.log2(self.radius / length)).clip(0)
        rungs = rungs + np.arange(math.ceil(per_octave * octaves) + 2)[:, None]
        options = _Choice(rungs[:, None], np.arange(len(_SQUEEZES))[:, None])

        noise = self._scale(options.rung) ** 2 * (self._table @ self._sizes)[options.cloud]
        bend = self._bend_guess / 2
        if curvature.has_kinks(self.problem):
            bend = bend + (mean - steps @ self._gradient).clip(0) / (squares @ self._sizes)
        square = square + self._slope_guess * noise
        guess = Sample(bend * noise, square, square**1.5)
        population = self._population(length, squares @ self._spread, options)
        cost = self._cost(length, options) - math.log(self.spending["upper"])
        bets = likely_bets(n, guess, population, cost)
        widths = np.minimum(*(smoothed_upper(n, guess, population, cost, bet) for bet in bets))
        rung, cloud = np.divmod(widths.reshape(-1, len(steps)).argmin(axis=0), len(_SQUEEZES))
        return _Choice(rungs[rung, np.arange(len(steps))], cloud)
