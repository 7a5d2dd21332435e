"""The band in three or more dimensions: PAC-Bayes bounds on Gaussian clouds around each step.

By convexity the change at a step is at most its average over a cloud, and at least the average of
the tangent planes there. A cloud is narrow where the features are large, so neither their scales
nor their correlations need be known. The proofs are in docs/proofs/bands.md.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from riskcert.bands import curvature
from riskcert.bands import posteriors as clouds
from riskcert.bands.coordinates import Coordinates
from riskcert.bands.linear import LinearProblem
from riskcert.bands.priors import Choice, Priors, Spread
from riskcert.bands.regions import Region
from riskcert.bands.sharp import ConvexBand, Side, Totals, lengths
from riskcert.bounds import pac_bayes
from riskcert.bounds.pac_bayes import Cut, Sample, SecondMoments, smoothed_upper
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.parallel import ordered_map

MOST_FEATURES = 4096
"""The band holds a square matrix of this size, or of a subspace's, and diagonalises it."""

_POPULATION = {"second moments": 0.06, "second moments of long rows": 0.06, "longest rows": 0.04}
_BOTH = {"upper": 0.42, "lower by the gradient": 0.24, "lower by tangents": 0.18, **_POPULATION}
_UPPER = {"upper": 0.84, **_POPULATION}

_LONG = 1 / 6
"""A row is long above this share of the largest possible size. Good bets clip no shorter one."""


class _SmoothedSums(NamedTuple):
    """Sums and maxima over units. A unit's size is its length times its steepest slope."""

    grams: Floats
    """Of each row's features times its steepest slope in the region: all rows, and long ones."""
    gradient: Floats
    squared_rows: float
    squared_gradients: float
    longest_row: float
    largest_sizes: Floats

    def merged(self, other: "_SmoothedSums") -> "_SmoothedSums":
        return _SmoothedSums(
            self.grams + other.grams,
            self.gradient + other.gradient,
            self.squared_rows + other.squared_rows,
            self.squared_gradients + other.squared_gradients,
            max(self.longest_row, other.longest_row),
            _largest(np.append(self.largest_sizes, other.largest_sizes)),
        )


class SmoothedBand(ConvexBand):
    def __init__(self, problem: LinearProblem, region: Region, alpha: float, side: Side) -> None:
        super().__init__(problem, region, alpha, side, _BOTH if side == "both" else _UPPER)
        self._frame = frame = Coordinates(problem, region)
        if frame.size > MOST_FEATURES:
            raise InputError(
                f"A band covers at most {MOST_FEATURES:,} features or directions, not "
                f"{frame.size:,}. Narrow the region with Ball(radius, basis=...), or use safe_step."
            )
        n, most, levels = problem.units, self.reach**2, self.spending
        chunks = problem.chunks(
            1 if frame.span is None else frame.size * frame.blocks, 2 * frame.size
        )
        summary = functools.reduce(_SmoothedSums.merged, ordered_map(self._summarize, chunks))
        self._curvature = curvature.curvature_bound(problem, self._scores_seen(summary.longest_row))

        values, self._axes = np.linalg.eigh(summary.grams[0] / n)
        values = np.maximum(values, 0.0) + 2.0**-40 * values[-1] + 2.0**-100 * most
        total, long = values.sum(), self._axes.T @ summary.grams[1] @ self._axes / n
        above = {
            at: SecondMoments.of(mean, most, most * frame.blocks, n, levels[event], tilt)
            for at, mean, event, tilt in [
                (0.0, np.diag(values), "second moments", 0.6),
                (_LONG * self.reach, long, "second moments of long rows", 2.0),
            ]
        }
        near = pac_bayes.sample_cut(summary.largest_sizes, self.reach, n, levels["longest rows"])
        self._priors = Priors(frame, self.radius, n, Spread(values, [Cut(self.reach), near], above))

        # These steer the choice of a cloud, and enter no bound.
        self._values, self._gradient = values, summary.gradient / n
        self._slope_guess = summary.squared_gradients / (n * total)
        trace = curvature.curvature_trace(problem, self._curvature, frame.copies)
        self._bend_guess = trace * summary.squared_rows / (2 * n * total)

    def _summarize(self, part: LinearProblem) -> _SmoothedSums:
        lines = self._frame.lines(part)
        length, shares = self._frame.row_lengths(lines), part.row_shares()
        slope = part.loss.derivative(part.y, part.scores, 1).reshape(part.n, -1)
        steepest = curvature.steepest_slopes(part, self.radius * length)
        self._check_declared(steepest, part.slope_bound(self.radius), "slope")
        self._check_smooth(part, length)
        squared_shares = shares if part.weights is None else shares * part.weights
        scale, sizes = steepest * np.sqrt(squared_shares), steepest * length
        scaled = lines * np.repeat(scale, self._frame.blocks)[:, None]
        scaled = scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()
        long = np.repeat(sizes > _LONG * self.reach, self._frame.blocks)
        grams = [rows.T @ rows for rows in (scaled[long], scaled[~long])]
        of_long, of_rest = (
            gram if isinstance(gram, np.ndarray) else gram.toarray() for gram in grams
        )
        return _SmoothedSums(
            np.array([of_long + of_rest, of_long]),
            (part.X.T @ (slope * shares[:, None])).ravel(),
            float(shares @ length**2),
            float(squared_shares @ (length**2 * np.vecdot(slope, slope))),
            float(length.max()),
            _largest(part.average(sizes)),
        )

    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        n, priors, length = self.problem.units, self._priors, lengths(steps)
        points = np.tensordot(self._frame.coordinates(steps), self._axes, 1)
        single = self._choose(steps, points, moments, tangent=False)
        double = self._choose(steps, points, moments, tangent=True) if self.two_sided else single
        choices = np.column_stack([single.rung, single.shape, double.rung, double.shape])
        _, kinds, runs = np.unique(choices, axis=0, return_inverse=True, return_counts=True)
        order = np.argsort(kinds.ravel())
        narrow, wide = priors.variances(single)[order], priors.variances(double)[order]

        def prepare(part: LinearProblem) -> Totals:
            rows = clouds.PosteriorChunk(
                part, self._frame, self._axes, self.radius, self._curvature
            )
            return lambda some: rows.totals(
                steps[order[some]], narrow[some.start], wide[some.start] if self.two_sided else None
            )

        def upper(event: str, sample: Floats, choice: Choice) -> Floats:
            cost = priors.cost(length, choice) + priors.bet_costs - math.log(self.spending[event])
            cloud, bets = priors.cloud(length, choice), priors.bets(choice)
            cuts = priors.cuts(points, choice)
            bounds = [smoothed_upper(n, Sample(*sample), cloud, cut, cost, bets) for cut in cuts]
            return np.min(bounds, axis=(0, 1))

        width = self._frame.size * self._frame.blocks // 8
        samples = self._means(prepare, runs.tolist(), width)[..., np.argsort(order)]
        above, below = upper("upper", samples[0], single), np.full(len(steps), math.inf)
        if self.two_sided:
            below = np.minimum(
                upper("lower by the gradient", samples[1], single),
                upper("lower by tangents", samples[2], double),
            )
        return -below, above

    def _choose(self, steps: Floats, points: Floats, moments: Floats, *, tangent: bool) -> Choice:
        """The prior and cloud that promise the tightest bound. Every choice would be valid."""
        n, priors, length = self.problem.units, self._priors, lengths(steps)
        options = priors.options(length, tangent=tangent)
        noise, bend = priors.sample_noise(options), self._bend_guess
        if curvature.kink_count(self.problem):
            remainder = (moments[0] - steps @ self._gradient).clip(0)
            bend = bend + remainder / (np.square(points).sum(axis=1) @ self._values)
        square = moments[1] + self._slope_guess * noise
        guess = Sample(bend * noise, square, square * np.sqrt(square))
        cloud = priors.cloud(length, options)
        cost = priors.cost(length, options) + priors.bet_costs[0] - math.log(self.spending["upper"])
        widths = np.full(cost.shape, math.inf)
        for cut in priors.cuts(points, options):
            bet = pac_bayes.likely_bet(n, guess, cloud, cut, cost)
            np.minimum(widths, smoothed_upper(n, guess, cloud, cut, cost, bet), out=widths)
        rung, shape = np.divmod(widths.reshape(-1, len(steps)).argmin(axis=0), widths.shape[1])
        return Choice(options.rung[rung, 0, np.arange(len(steps))], shape, tangent)


def _largest(sizes: Floats) -> Floats:
    return np.sort(sizes)[-pac_bayes.LARGEST_KEPT :]
