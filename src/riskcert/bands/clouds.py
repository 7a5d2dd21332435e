"""Moments of a unit's change in loss when the step is blurred by Gaussian noise.

Noise in the step is noise in each row's scores, so every average over it has a bound in closed
form, from the slope at the step, the curvature and the distance to each kink.
"""

import functools
import math

import numpy as np

from riskcert.bands import curvature
from riskcert.bands.frame import Frame
from riskcert.bands.linear import LinearProblem
from riskcert.base import Floats

_PER_DEVIATION, _DEVIATIONS = 32, 7


class Rows:
    """One chunk, ready for any number of clouds with the given `axes`."""

    def __init__(
        self, part: LinearProblem, frame: Frame, axes: Floats, radius: float, most_curvature: float
    ) -> None:
        self.part, self.copies, self.curvature = part, frame.copies, most_curvature
        lines = frame.lines(part)
        self.squares = frame.by_row(np.square(lines @ axes)).T
        self.steepest = curvature.steepest_slopes(part, radius * frame.row_lengths(lines))
        self.losses = part.loss.value(part.y, part.scores)
        self.slope = part.loss.derivative(part.y, part.scores, 1)
        self.slope_size = np.linalg.norm(self.slope.reshape(part.n, -1), axis=1)
        self.kinks = curvature.kinks(part, self.slope)

    def totals(self, steps: Floats, variances: Floats, two_sided: bool) -> Floats:
        """Sums for `pac_bayes.Sample`, of shape (variables, 3, steps).

        The variables are the change at a draw; and if `two_sided`, minus the linear term at a
        draw, and minus the tangent plane of one draw at another.
        """
        part = self.part
        moves = part.moves(steps)
        change = part.loss_at(moves) - self.losses
        along = np.sqrt(variances @ self.squares + 1e-280)
        total = along if self.copies == 1 else along * math.sqrt(self.copies)
        most = self.steepest * total

        bend = self.curvature * np.square(total) if self.curvature else np.zeros(())
        rise = sag = bend / 2
        wobble = 1.2 * bend
        spread = curvature.slope_sizes(part, moves) * along + wobble
        for kink in self.kinks:
            distance = np.abs(kink.offset - moves) / along
            place = np.minimum(distance * _PER_DEVIATION, _PER_DEVIATION * _DEVIATIONS)
            index, size, table = place.astype(np.intp), kink.jump * along, _kink_table()
            rise = rise + size * table[0].take(index)
            spread += size * table[1].take(index)
            if two_sided:
                sag = sag + size * table[2].take(index)
                wobble = wobble + size * table[3].take(index)
        np.minimum(spread, most, out=spread)

        found = [self._sums(change, np.minimum(rise, most), spread)]
        if two_sided:
            linear = moves * self.slope if moves.ndim == 2 else np.vecdot(moves, self.slope)
            found.append(self._sums(-linear, None, self.slope_size * along))
            most *= 2
            found.append(
                self._sums(-change, np.minimum(sag, most), spread + np.minimum(wobble, most))
            )
        return np.array(found)

    def _sums(self, centre: Floats, shift: Floats | None, spread: Floats) -> Floats:
        """For centre + N, where 0 <= E N <= shift, E N² <= spread² and E|N|³ <= 1.6·spread³."""
        centre, spread = (self.part.average(rows.T).T for rows in (centre, spread))
        positive, variance = np.maximum(centre, 0.0), np.square(spread)
        squared = np.square(positive)
        sums = np.array(
            [
                centre.sum(axis=1),
                np.vecdot(centre, centre) + np.vecdot(spread, spread),
                np.vecdot(squared, positive)
                + 3 * np.vecdot(variance, positive)
                + 1.6 * np.vecdot(variance, spread),
            ]
        )
        if shift is not None:
            shift = self.part.average(shift.T).T
            sums += [
                shift.sum(axis=1),
                2 * np.vecdot(positive, shift),
                3 * np.vecdot(squared, shift),
            ]
        return sums


@functools.cache
def _kink_table() -> Floats:
    """For a kink u deviations away, and T = P(Z > u), the most that four functions reach from
    each tabulated u to the next: E max(Z − u, 0), ∛T, u·T and u·∛T."""
    from scipy.special import ndtr

    u = np.arange(_PER_DEVIATION * _DEVIATIONS + 1) / _PER_DEVIATION
    tail, next_u = ndtr(-u), u + 1 / _PER_DEVIATION
    excess = np.exp(-u * u / 2) / math.sqrt(math.tau) - u * tail
    return np.array([excess, np.cbrt(tail), next_u * tail, next_u * np.cbrt(tail)]) * (1 + 1e-9)
