"""Moments of a unit's change in loss when the step is blurred by Gaussian noise.

Noise in the step is noise in each row's scores, so every average over it has a bound in closed
form, from the slope at the step, the curvature and the distance to each kink.
"""

import functools
import math

import numpy as np

from riskcert.bands import curvature
from riskcert.bands.coordinates import Coordinates
from riskcert.bands.linear import LinearProblem
from riskcert.core.types import Floats

_PER_DEVIATION = 32
_LAST = 7 * _PER_DEVIATION


class PosteriorChunk:
    """One chunk, ready for any number of clouds with the given `axes`."""

    def __init__(
        self,
        part: LinearProblem,
        frame: Coordinates,
        axes: Floats,
        radius: float,
        most_curvature: float,
    ) -> None:
        self.part, self.copies, self.curvature = part, frame.copies, most_curvature
        self.trace = curvature.curvature_trace(part, most_curvature, frame.copies)
        lines = frame.lines(part)
        self.squares = frame.by_row(np.square(lines @ axes)).T
        self.steepest = curvature.steepest_slopes(part, radius * frame.row_lengths(lines))
        self.losses = part.loss.value(part.y, part.scores)
        self.slope = part.loss.derivative(part.y, part.scores, 1)
        self.slope_size = np.linalg.norm(self.slope.reshape(part.n, -1), axis=1)
        self.kinks = [
            (at - part.scores, curvature.jumps(part.loss, part.y, at, self.slope).sum(axis=0))
            for at in part.loss.kinks(part.y).T
        ]

    def totals(self, steps: Floats, variances: Floats, wider: Floats | None) -> Floats:
        """Sums for `pac_bayes.Sample`, of shape (variables, 3, steps).

        The first variable is the change at a draw with these `variances` along the axes. With
        `wider`, two follow: minus the linear term there, and minus the tangent plane of one `wider`
        draw at another. The steps share their clouds, so each row's noise is found only once.
        """
        part = self.part
        moves = part.moves(steps)
        change = part.loss_at(moves) - self.losses
        slope = curvature.slope_sizes(part, moves)
        gaps = [np.abs(offset - moves) for offset, _ in self.kinks]

        along = np.sqrt(variances @ self.squares + 1e-280)
        found = [self._sums(change, *self._noise(along, slope, gaps, tangent=False))]
        if wider is not None:
            falling = -self.slope
            linear = moves * falling if moves.ndim == 2 else np.vecdot(moves, falling)
            found.append(self._sums(linear, np.zeros(part.n), self.slope_size * along))
            along = np.sqrt(wider @ self.squares + 1e-280)
            found.append(self._sums(-change, *self._noise(along, slope, gaps, tangent=True)))
        return np.array(found)

    def _noise(
        self, along: Floats, slope: Floats, gaps: list[Floats], *, tangent: bool
    ) -> tuple[Floats, Floats]:
        """The `shift` and `spread` of each row, when each score has noise of deviation `along`."""
        variance, most_trace = np.square(along), self.curvature * self.copies
        shift = variance * min(most_trace / 2, self.trace if tangent else self.trace / 2)
        spread = slope * along
        if most_trace:
            spread += variance * (most_trace * (2.4 if tangent else 1.2))
        shifts, spreads = _kink_tables(tangent)
        for gap, (_, jump) in zip(gaps, self.kinks, strict=True):
            place, size = gap * (_PER_DEVIATION / along), jump * along
            index = np.minimum(place, np.full(len(along), float(_LAST)), out=place).astype(np.intp)
            spread += np.multiply(size, spreads.take(index), out=place)
            shift = np.add(shift, np.multiply(size, shifts.take(index), out=place), out=place)
        most = along * (self.steepest * math.sqrt(self.copies))
        np.minimum(shift, 2 * most if tangent else most, out=shift)
        return shift, np.minimum(spread, 3 * most if tangent else most, out=spread)

    def _sums(self, centre: Floats, shift: Floats, spread: Floats) -> Floats:
        """For centre + N, where 0 <= E N <= shift, E N² <= spread² and E|N|³ <= 1.6·spread³."""
        centre, shift, spread = (self.part.average(rows.T).T for rows in (centre, shift, spread))
        ones = np.ones(centre.shape[1])
        positive, variance = np.maximum(centre, 0 * ones), np.square(spread)
        squared = np.square(positive)
        return np.array(
            [
                centre @ ones + shift @ ones,
                np.vecdot(centre, centre) + 2 * np.vecdot(positive, shift) + variance @ ones,
                np.vecdot(squared, positive)
                + 3 * (np.vecdot(squared, shift) + np.vecdot(positive, variance))
                + 1.6 * np.vecdot(variance, spread),
            ]
        )


@functools.cache
def _kink_tables(tangent: bool) -> tuple[Floats, Floats]:
    """The most that a kink u deviations away adds to `shift` and `spread`, per jump × deviation.

    Each entry holds from its own u to the next, and the last one from there on.
    """
    from scipy.special import ndtr

    u = np.arange(_LAST + 1) / _PER_DEVIATION
    tail, next_u = ndtr(-u) * (1 + 1e-9), u + 1 / _PER_DEVIATION
    if tangent:
        return next_u * tail, (1 + next_u) * np.cbrt(tail)
    return (np.exp(-u * u / 2) / math.sqrt(math.tau) - u * ndtr(-u)) * (1 + 1e-9), np.cbrt(tail)
