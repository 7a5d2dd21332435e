"""Moments of a unit's change in loss when the step is drawn from a Gaussian posterior.

Noise in the step is noise in each row's scores. Each variable is therefore its value at the step,
plus a normal term from the slope there, plus a small term D from the curvature and the kinks. One
pass sums the powers of these parts separately. The proofs are in docs/proofs/bands.md.
"""

import functools
import math

import numpy as np

from riskcert.bands import curvature
from riskcert.bands.coordinates import StepCoordinates
from riskcert.bands.linear import LinearProblem
from riskcert.bounds.pac_bayes import SampleMoments
from riskcert.core.types import Floats

_PER_DEVIATION = 32
_LAST = 7 * _PER_DEVIATION

_POWERS = np.array([[1], [2], [4]])
"""The norms of D that are bounded. Each table below has a row for each."""
_BEND_OF_CHANGE = np.array([[0.5], [0.867], [1.602]]) ** _POWERS
_BEND_OF_TANGENT = np.array([[1.5], [1.867], [3.335]]) ** _POWERS
_KINK_OF_CHANGE = np.array([[1.0], [1.254], [3.76]])
_KINK_OF_TANGENT = np.array([[1.0], [1.0], [12.0]])

_CENTRE, _NORMAL, _SHIFT, _BEND, _KINK = slice(4), slice(4, 6), 6, slice(7, 10), slice(10, 13)
"""Where each sum lies: the powers 1 to 4 of the value at the step; the normal term's variance and
its square; the mean of D; and the `_POWERS` of the two parts of D."""


class PosteriorChunk:
    """One chunk of rows, ready for any number of posteriors with the given `axes`."""

    def __init__(
        self,
        part: LinearProblem,
        coordinates: StepCoordinates,
        axes: Floats,
        radius: float,
        most_curvature: float,
    ) -> None:
        self.part, self.copies, self.curvature = part, coordinates.copies, most_curvature
        self.trace = curvature.curvature_trace(part, most_curvature, coordinates.copies)
        features = coordinates.features(part)
        self.squares = coordinates.by_row(np.square(features @ axes)).T
        self.steepest = curvature.steepest_slopes(part, radius * coordinates.row_lengths(features))
        self.losses = part.loss.value(part.y, part.scores)
        self.slope = part.loss.derivative(part.y, part.scores, 1)
        self.squared_slope = np.square(self.slope).reshape(part.n, -1).sum(axis=1)
        self.kinks = [
            (at - part.scores, curvature.jumps(part.loss, part.y, at, self.slope).sum(axis=0))
            for at in part.loss.kinks(part.y).T
        ]
        # By Jensen's inequality, these turn a power of each row's term into a bound for its unit.
        weights = 1.0 if part.weights is None else part.weights
        self.shares = part.row_shares() * weights ** (_POWERS - 1)
        self._last = np.full(len(part.y), float(_LAST))  # A scalar is not vectorised.
        self._variances = np.empty(0)

    @np.errstate(over="ignore", invalid="ignore")  # A power that overflows is not used.
    def totals(self, steps: Floats, variances: Floats, *, two_sided: bool) -> Floats:
        """The sums that `sample_moments` needs, of shape (variables, sums, steps).

        The first variable is the change at a draw with these `variances` along the axes. If
        `two_sided`, two follow: minus the linear term there, and minus the tangent plane of one
        draw at another.
        """
        if not np.array_equal(variances, self._variances):
            self._use(variances)
        part, moves = self.part, self.part.moves(steps)
        sums = np.repeat(self._same_at_every_step, len(steps), axis=2)
        change, linear, tangent = sums
        change[_CENTRE] = self._power_sums(part.loss_at(moves) - self.losses)
        squared_slopes = curvature.squared_slopes(part, moves)
        change[_NORMAL] = self._normal_sums(squared_slopes)
        if two_sided:
            falling = -self.slope
            rows = moves * falling if moves.ndim == 2 else np.vecdot(moves, falling)
            linear[_CENTRE] = self._power_sums(rows)
            tangent[_CENTRE] = change[_CENTRE] * [[-1], [1], [-1], [1]]
            tangent[_NORMAL] = change[_NORMAL]
        for (offset, _), sizes in zip(self.kinks, self._kink_sizes, strict=True):
            place = np.abs(np.subtract(offset, moves, out=squared_slopes), out=squared_slopes)
            place *= self._entries_per_gap
            entry = np.fmin(place, self._last, out=place).astype(np.intp)
            excess, tangent_shift, tangent_size = _kink_tables()
            found = np.vecdot(sizes[:, None], excess.take(entry))
            change[_SHIFT] += found[0]
            change[_KINK] += _KINK_OF_CHANGE * found
            if two_sided:
                tangent[_SHIFT] += tangent_shift.take(entry) @ sizes[0]
                found = np.vecdot(sizes[:, None], tangent_size.take(entry))
                tangent[_KINK] += _KINK_OF_TANGENT * found
        return sums if two_sided else sums[:1]

    def _use(self, variances: Floats) -> None:
        """Find what depends on the posterior's shape but not on its centre."""
        self._variances, variance = variances, variances @ self.squares + 1e-280
        deviation = np.sqrt(variance)
        self._entries_per_gap = _PER_DEVIATION / deviation
        self._normal_shares = self.shares[1] * variance, self.shares[2] * np.square(variance)
        # The factor pays for the power of a sum over several kinks.
        factor = self.shares * len(self.kinks) ** (_POWERS - 1)
        self._kink_sizes = [factor * _powers(jump * deviation) for _, jump in self.kinks]
        self._same_at_every_step = np.zeros((3, _KINK.stop, 1))
        change, linear, tangent = self._same_at_every_step
        linear[_NORMAL] = self._normal_sums(self.squared_slope[None].copy())
        if self.curvature:
            trace = self.curvature * self.copies
            most = deviation * (self.steepest * math.sqrt(self.copies))
            change[_SHIFT] = self.shares[0] @ np.minimum(variance * (self.trace / 2), most)
            shift = variance * min(trace / 2, self.trace)
            tangent[_SHIFT] = self.shares[0] @ np.minimum(shift, 2 * most)
            bends = np.vecdot(self.shares, _powers(np.minimum(variance * trace, 4 * most)))[:, None]
            change[_BEND], tangent[_BEND] = _BEND_OF_CHANGE * bends, _BEND_OF_TANGENT * bends

    def _power_sums(self, rows: Floats) -> Floats:
        units = self.part.average(rows.T).T
        squares, ones = np.square(units), np.ones(units.shape[1])
        pairs = (units, ones), (squares, ones), (squares, units), (squares, squares)
        return np.array([np.vecdot(*pair) for pair in pairs])

    def _normal_sums(self, squared_slopes: Floats) -> Floats:
        """Overwrites `squared_slopes`."""
        variance = squared_slopes @ self._normal_shares[0]
        fourth_powers = np.square(squared_slopes, out=squared_slopes)
        return np.array([variance, fourth_powers @ self._normal_shares[1]])


@np.errstate(over="ignore", invalid="ignore")
def sample_moments(means: Floats) -> SampleMoments:
    """One variable's moments, from its `totals` divided by the number of units."""
    (mean, square, cube, fourth), (variance, squared_variance) = means[_CENTRE], means[_NORMAL]
    # First without D, and then with it, by the inequalities of Hölder and Minkowski.
    cube = cube + 3 * np.sqrt(square) * np.sqrt(squared_variance)
    fourth = fourth + 6 * np.sqrt(fourth) * np.sqrt(squared_variance) + 3 * squared_variance
    square, norm4 = square + variance, fourth**0.25
    small1, small2, small4 = means[_BEND] ** (1 / _POWERS) + means[_KINK] ** (1 / _POWERS)
    product = np.fmin(np.sqrt(square) * small2, norm4 * np.sqrt(small1 * small2))
    return SampleMoments(
        mean + means[_SHIFT],
        square + 2 * product + small2**2,
        cube + 3 * small2 * (norm4 + small4) ** 2,
        (norm4 + small4) ** 4,
    )


def _powers(values: Floats) -> Floats:
    squares = np.square(values)
    return np.array([values, squares, np.square(squares)])


@functools.cache
def _kink_tables() -> Floats:
    """For a kink u deviations away: E max(Z − u, 0), and the tangent's shift and size.

    Each entry holds from its own u to the next, and the last one from there on.
    """
    from scipy.special import ndtr

    u = np.arange(_LAST + 1) / _PER_DEVIATION
    tail, next_u = ndtr(-u), u + 1 / _PER_DEVIATION
    excess = np.exp(-u * u / 2) / math.sqrt(math.tau) - u * tail
    size = np.maximum(1 + next_u**2, (next_u**4 + 6 * next_u**2 + 3) / 12)
    return np.array([excess, next_u * tail, size * tail]) * (1 + 1e-9)
