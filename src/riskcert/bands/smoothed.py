"""The band in three or more dimensions: PAC-Bayes bounds with a Gaussian posterior at each step.

By convexity the change at a step is at most its average over the posterior, and at least the
average of the tangent planes there. A posterior is narrow where the features are large, so neither
their scales nor their correlations need be known. The proofs are in docs/proofs/bands.md.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from riskcert.bands import curvature
from riskcert.bands.coordinates import StepCoordinates
from riskcert.bands.inputs import dense
from riskcert.bands.linear import LinearProblem
from riskcert.bands.posteriors import PosteriorChunk, sample_moments
from riskcert.bands.priors import FeatureMoments, PosteriorChoice, Priors
from riskcert.bands.regions import Region
from riskcert.bands.sharp import NEGLIGIBLE, ConvexBand, Side, Totals, lengths
from riskcert.bounds import pac_bayes
from riskcert.bounds.pac_bayes import ClippingBound, SampleMoments, SecondMoments, smoothed_upper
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

_KINK_DISTANCES = np.append(0.0, 2.0 ** np.arange(-50, 5))
"""The lengths of step, as shares of the radius, at which a row can first cross a kink."""


class _SmoothedSums(NamedTuple):
    """Sums and maxima over units. A unit's size is its length times its steepest slope."""

    grams: Floats
    """Of each row's features times its steepest slope in the region: all rows, and long ones."""
    kinks_by_distance: Floats
    """Jump × row length, summed over the kinks at about each of `_KINK_DISTANCES`."""
    squared_rows: float
    squared_gradients: float
    longest_row: float
    largest_sizes: Floats

    def merged(self, other: "_SmoothedSums") -> "_SmoothedSums":
        return _SmoothedSums(
            self.grams + other.grams,
            self.kinks_by_distance + other.kinks_by_distance,
            self.squared_rows + other.squared_rows,
            self.squared_gradients + other.squared_gradients,
            max(self.longest_row, other.longest_row),
            _largest(np.append(self.largest_sizes, other.largest_sizes)),
        )


class SmoothedBand(ConvexBand):
    def __init__(self, problem: LinearProblem, region: Region, alpha: float, side: Side) -> None:
        super().__init__(problem, region, alpha, side, _BOTH if side == "both" else _UPPER)
        self._coordinates = coordinates = StepCoordinates(problem, region)
        if coordinates.size > MOST_FEATURES:
            raise InputError(
                f"A band covers at most {MOST_FEATURES:,} features or directions, not "
                f"{coordinates.size:,}.",
                "Narrow the region with Ball(radius, basis=...).",
                "Use safe_step.",
            )
        n, most, levels = problem.units, self.lipschitz**2, self.spending
        chunks = problem.chunks(
            1 if coordinates.span is None else coordinates.size * coordinates.blocks,
            2 * coordinates.size,
        )
        summary = functools.reduce(_SmoothedSums.merged, ordered_map(self._summarize, chunks))
        self._curvature = curvature.curvature_bound(problem, self._scores_seen(summary.longest_row))

        values, self._axes = np.linalg.eigh(summary.grams[0] / n)
        values = np.maximum(values, 0.0) + 2.0**-40 * values[-1] + 2.0**-100 * most
        total, long = values.sum(), self._axes.T @ summary.grams[1] @ self._axes / n
        above = {
            at: SecondMoments.of(mean, most, most * coordinates.blocks, n, levels[event], tilt)
            for at, mean, event, tilt in [
                (0.0, np.diag(values), "second moments", 0.6),
                (_LONG * self.lipschitz, long, "second moments of long rows", 2.0),
            ]
        }
        near = pac_bayes.sample_clipping(
            summary.largest_sizes, self.lipschitz, n, levels["longest rows"]
        )
        self._priors = Priors(
            coordinates,
            self.radius,
            n,
            FeatureMoments(values, [ClippingBound(self.lipschitz), near], above),
        )

        # These steer the choice of a posterior, and enter no bound.
        self._values, self._kinks_by_distance = values, summary.kinks_by_distance / n
        self._slope_guess = summary.squared_gradients / (n * total)
        trace = curvature.curvature_trace(problem, self._curvature, coordinates.copies)
        self._bend_guess = trace * summary.squared_rows / (2 * n * total)

    def _summarize(self, part: LinearProblem) -> _SmoothedSums:
        features = self._coordinates.features(part)
        length, shares = self._coordinates.row_lengths(features), part.row_shares()
        slope = part.loss.derivative(part.y, part.scores, 1).reshape(part.n, -1)
        steepest = curvature.steepest_slopes(part, self.radius * length)
        self._check_declared(steepest, part.slope_bound(self.radius), "slope")
        self._check_smooth(part, length)
        squared_shares = shares if part.weights is None else shares * part.weights
        scale, sizes = steepest * np.sqrt(squared_shares), steepest * length
        scaled = features * np.repeat(scale, self._coordinates.blocks)[:, None]
        scaled = scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()
        long = np.repeat(sizes > _LONG * self.lipschitz, self._coordinates.blocks)
        of_long, of_rest = (dense(rows.T @ rows) for rows in (scaled[long], scaled[~long]))
        return _SmoothedSums(
            np.array([of_long + of_rest, of_long]),
            self._count_kinks(part, length, slope[:, 0]),
            float(shares @ length**2),
            float(squared_shares @ (length**2 * np.vecdot(slope, slope))),
            float(length.max()),
            _largest(part.average(sizes)),
        )

    def _count_kinks(self, part: LinearProblem, length: Floats, slope: Floats) -> Floats:
        totals, edges = np.zeros(len(_KINK_DISTANCES)), _KINK_DISTANCES[1:] / math.sqrt(2)
        for at in part.loss.kinks(part.y).T:
            sizes = curvature.jumps(part.loss, part.y, at, slope).sum(axis=0) * length
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                bins = edges.searchsorted(np.abs(at - part.scores) / (self.radius * length))
            totals += np.bincount(bins, sizes * part.row_shares(), len(totals))
        return totals

    def _estimate(self, steps: Floats) -> Floats:
        if np.array_equal(self._last.steps, steps):
            return super()._estimate(steps)
        change = super()._moments(self._snapped(steps)[0])[0]  # This pass leaves out the limits.
        return np.where(steps.any(axis=1), change / self._weight.estimate, 0.0)

    def _moments(self, steps: Floats) -> Floats:
        """The sample's change and both limits, since one pass gives all three."""
        starts = range(0, len(steps), self._STEPS_AT_ONCE)
        return np.hstack([self._curves(steps[i : i + self._STEPS_AT_ONCE]) for i in starts])

    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        return moments[1], moments[2]

    def _curves(self, steps: Floats) -> Floats:
        n, priors = self.problem.units, self._priors
        length = np.maximum(lengths(steps), NEGLIGIBLE / self.lipschitz)
        points = np.tensordot(self._coordinates.of_steps(steps), self._axes, 1)
        choice = self._choose(length, points)
        order = np.lexsort([choice.shape, choice.prior])
        _, runs = np.unique([choice.prior, choice.shape], axis=1, return_counts=True)
        variances = priors.variances(choice)[order]

        def prepare(part: LinearProblem) -> Totals:
            rows = PosteriorChunk(part, self._coordinates, self._axes, self.radius, self._curvature)
            return lambda some: rows.totals(
                steps[order[some]], variances[some.start], two_sided=self.two_sided
            )

        def upper(event: str, means: Floats, choice: PosteriorChoice) -> Floats:
            cost = priors.cost(length, choice) + priors.bet_costs - math.log(self.spending[event])
            sample, posterior = sample_moments(means), priors.posterior(length, choice)
            bounds = [
                smoothed_upper(n, sample, posterior, clipping, cost, priors.bets(choice))
                for clipping in priors.clippings(points, choice)
            ]
            return pac_bayes.mixed_upper(n, np.min(bounds, axis=0), priors.bets(choice))

        width = self._coordinates.size * self._coordinates.blocks // 8
        means = self._means(prepare, runs.tolist(), width)[..., np.argsort(order)]
        above, below = upper("upper", means[0], choice), np.full(len(steps), math.inf)
        if self.two_sided:
            below = np.minimum(
                upper("lower by the gradient", means[1], choice),
                upper("lower by tangents", means[2], choice._replace(tangent=True)),
            )
        return np.array([means[0, 0], -below, above])

    def _choose(self, length: Floats, points: Floats) -> PosteriorChoice:
        """The prior and posterior that promise the narrowest band. Every choice would be valid."""
        n, priors = self.problem.units, self._priors
        options = priors.options(length)
        move = np.square(points).sum(axis=1) @ self._values + 1e-280
        # A row's score moves by about its length times `scale`, which crosses the nearer kinks.
        scale = np.sqrt(move / self._values.sum())
        crossing = np.exp(-1.5 * self.radius * _KINK_DISTANCES / scale[:, None])
        bend = self._bend_guess + 0.4 * scale * (crossing @ self._kinks_by_distance) / move
        noise = priors.sample_noise(options)
        square = self._slope_guess * (move + noise)
        with np.errstate(over="ignore"):
            guess = SampleMoments(bend * noise, square, square * np.sqrt(square), 4 * square**2)

        def width(event: str, choice: PosteriorChoice) -> Floats:
            cost = (
                priors.cost(length, choice) + priors.bet_costs[0] - math.log(self.spending[event])
            )
            posterior, widths = priors.posterior(length, choice), []
            for clipping in priors.clippings(points, choice):
                bet = pac_bayes.likely_bet(n, guess, posterior, clipping, cost)
                widths.append(smoothed_upper(n, guess, posterior, clipping, cost, bet))
            return np.min(widths, axis=0)

        total = width("upper", options)
        if self.two_sided:
            by_tangents = width("lower by tangents", options._replace(tangent=True))
            # The gradient's limit lies lower by the remainder, mostly far less than `bend` allows.
            remainder = (bend - 0.8 * self._bend_guess) * move
            total += np.minimum(by_tangents, total - bend * noise + remainder)
        index, shape = np.divmod(total.reshape(-1, len(length)).argmin(axis=0), total.shape[1])
        return PosteriorChoice(options.prior[index, 0, np.arange(len(length))], shape)


def _largest(sizes: Floats) -> Floats:
    return np.sort(sizes)[-pac_bayes.LARGEST_KEPT :]
