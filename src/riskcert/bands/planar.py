"""The band in one or two dimensions: δ = J + R, each bounded on lattices that are never listed.

J is the linear term, whose gradient lies in a polygon. R >= 0 is the convex remainder. It lies
below its values at the corners of a grid's cell, and above its tangent plane at the centre; one
evaluation at the step itself bounds both. The proofs are in docs/proofs/bands.md.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskcert.bands import curvature
from riskcert.bands.crossings import Crossings, KinkDensity, KinkLines, positive_power_sums
from riskcert.bands.linear import LinearProblem
from riskcert.bands.polygon import EXACT_UP_TO, Polygons, Vectors
from riskcert.bands.regions import Region
from riskcert.bands.sharp import ConvexBand, Side, Totals, index_cost, lengths
from riskcert.bounds.dirichlet_moments import Shape, dirichlet_radius
from riskcert.core.types import Floats
from riskcert.data.parallel import ordered_map

_SHARES = {"linear term": 0.88, "remainder": 0.12}

_FINENESS = np.array([[2], [6], [24], [200], [3000]])
_GRID_SHARES = np.array([[0.6], [0.2], [0.1], [0.05], [0.05]])
"""Each halving of the radius has these grids, with about fineness·∜n cells from centre to edge."""


class _PlanarSums(NamedTuple):
    """Sums and maxima over units."""

    gradients: Vectors
    longest_row: float
    squared_rows: float
    histogram: Floats
    kept: list[tuple[KinkLines, NDArray[np.int16]]]
    """The kinks that a step can cross, and their sectors, if they alone make up the remainder."""

    def merged(self, other: "_PlanarSums") -> "_PlanarSums":
        return _PlanarSums(
            self.gradients + other.gradients,
            max(self.longest_row, other.longest_row),
            self.squared_rows + other.squared_rows,
            self.histogram + other.histogram,
            self.kept + other.kept,
        )


class PlanarBand(ConvexBand):
    def __init__(self, problem: LinearProblem, region: Region, alpha: float, side: Side) -> None:
        super().__init__(problem, region, alpha, side, _SHARES)
        self._k, span = region.dimension(problem.d), region.span(problem.d)
        self._plane = np.zeros((problem.d, 2))
        self._plane[:, : self._k] = np.eye(problem.d) if span is None else span
        self._norm_bound, self._tiny = problem.declared_norm_bound(), 2.0**-40 * self.lipschitz
        self._gradient_bound = self._norm_bound * problem.slope_bound(0.0)
        self._swing = curvature.slope_swing(problem, self.radius)
        self._most_curvature = curvature.curvature_bound(problem, problem.score_range(self.radius))
        self._kinks = curvature.kink_count(problem)
        self._two_pieces = problem.groups is None and (self._kinks, self._most_curvature) == (1, 0)

        summary = functools.reduce(
            _PlanarSums.merged, ordered_map(self._summarize, problem.chunks())
        )
        self._linear = Polygons(
            summary.gradients,
            self._gradient_bound,
            self.spending["linear term"],
            on_axis=self._k == 1,
        )
        self._longest_row = min(summary.longest_row, self._norm_bound)
        self._density = KinkDensity(summary.histogram / (problem.units * self.radius))
        seen = curvature.curvature_bound(problem, self._scores_seen(self._longest_row))
        self._bending = seen * summary.squared_rows / problem.units
        if self._two_pieces:
            lines, sectors = zip(*summary.kept, strict=True)
            joined = KinkLines(*(np.hstack(parts) for parts in zip(*lines, strict=True)))
            self._crossings = Crossings(joined, np.hstack(sectors))

    def _linear_parts(self, part: LinearProblem) -> tuple[Floats, Floats, Floats]:
        """Each row's slope, its moves along the two axes, and each unit's gradient (2, units)."""
        slope, moves = part.loss.derivative(part.y, part.scores, 1), part.moves(self._plane.T)
        rows = slope * moves if slope.ndim == 1 else np.vecdot(moves, slope)
        return slope, moves, part.average(rows.T).T

    def _summarize(self, part: LinearProblem) -> _PlanarSums:
        slope, moves, gradients = self._linear_parts(part)
        self._check_declared(slope, part.slope_bound(0.0), "slope")
        squares = np.einsum("ki,ki->i" if slope.ndim == 1 else "kic,kic->i", moves, moves)
        length, shares = np.sqrt(squares), part.row_shares()
        self._check_smooth(part, length)
        histogram, kept = np.zeros(()), []
        for position in part.loss.kinks(part.y).T:
            gap, most_move = np.abs(position - part.scores), self.radius * length
            rows = np.flatnonzero(gap < most_move)
            jumps = curvature.jumps(part.loss, part.y[rows], position[rows], slope[rows]).ravel()
            real = np.flatnonzero(jumps)
            ahead, rows = 2.0 * (real >= len(rows)) - 1, np.tile(rows, 2).take(real)
            most_move = most_move[rows]
            normals = moves.take(rows, axis=1) * (ahead / length[rows])
            lines = KinkLines(
                normals, gap[rows] / most_move, jumps.take(real) * most_move * shares[rows]
            )
            sectors = lines.sectors()
            histogram = histogram + lines.histogram(sectors)
            kept += [(lines, sectors)] * self._two_pieces
        vectors = Vectors.of(gradients, self._gradient_bound, self.problem.units <= EXACT_UP_TO)
        return _PlanarSums(vectors, float(length.max()), float(shares @ squares), histogram, kept)

    def _moments(self, steps: Floats) -> Floats:
        """The sample's change, then the first three moments of the remainder."""
        points = steps @ self._plane

        def prepare(part: LinearProblem) -> Totals:
            gradients = self._linear_parts(part)[2]
            return lambda some: positive_power_sums(
                part.changes(steps[some]) - points[some] @ gradients
            )

        if self._two_pieces:
            remainder = self._crossings.power_sums(points / self.radius) / self.problem.units
        else:
            remainder = self._means(prepare, [len(steps)])
        return np.vstack([points @ self._linear.mean + remainder[0], remainder])

    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        points = steps @ self._plane
        linear = points @ self._linear.mean
        least, most = self._remainder(points, *moments[1:])
        lower = linear - self._linear.radius(-points) + (least if self.two_sided else 0.0)
        return lower, linear + self._linear.radius(points) + most

    def _remainder(
        self, points: Floats, mean: Floats, square: Floats, cube: Floats
    ) -> tuple[Floats, Floats]:
        """Limits for the remainder's mean: the best that any grid gives (first axis)."""
        n, k, length = self.problem.units, self._k, lengths(points)
        octave = np.maximum(np.floor(np.log2(self.radius / length)), 0.0)
        cells = np.ceil(_FINENESS * n**0.25)
        level = self.spending["remainder"] / (1 + self.two_sided) * _GRID_SHARES
        cost = k * np.log(2 * cells + 3) - np.log(level) + index_cost(octave, 4.0)

        side = self.radius * 2.0**-octave / cells
        centres = (np.floor(points / side[..., None]) + 0.5) * side[..., None]
        centres[..., k:] = 0.0
        corner = side * math.sqrt(k) / 2
        outermost = np.linalg.norm(centres, axis=-1) + corner
        swing = np.full(side.shape, self._swing)
        if not self._kinks:
            swing = np.minimum(swing, self._most_curvature * self._norm_bound * outermost)
        # The remainder's slope within the cell is at most `steepest`, and `slope` on average.
        meeting, passed = self._density.around(centres / self.radius, corner / self.radius)
        slope, steepest = self._bending * outermost + passed, swing * self._longest_row
        # The variance that the choice of corner adds is at most `jitter`.
        wander = side / 2 if self.problem.theta.ndim == 1 else corner
        jitter = slope * steepest * wander**2
        seen, error = steepest * outermost, 2.0**-40 * square
        least_sd = np.sqrt(np.maximum(square - mean**2 - error, 0.0))
        least_sd = least_sd - 2 * corner * np.sqrt(slope * steepest)

        def shape(gap: Floats, most_gap: Floats, top: Floats, headroom: Floats) -> Shape:
            """For a random corner's variable, whose mean is within `gap` of the remainder's."""
            most_sd = np.sqrt(np.maximum(square - mean**2, 0.0) + error) + np.sqrt(gap * most_gap)
            return Shape(
                least_variance=np.square(np.maximum(least_sd, 0.0)),
                most_variance=most_sd**2 + jitter,
                cube=cube + 3 * most_gap * square + 4 * seen * jitter,
                top=top,
                depth=mean + 2 * corner * slope,
                headroom=headroom + self._tiny * length,
            )

        # `rise` and `sag` bound how far the corners lie above the step, and the tangent below.
        rise = self._bending * side**2 / 8 + meeting * side / 4
        possible = swing * self._norm_bound
        above = shape(rise, steepest * wander, seen, possible * outermost)
        upper = mean + rise + dirichlet_radius(n, above, cost)

        sag = self._bending * corner**2 / 2 + meeting * corner
        highest = mean + 2 * corner * slope
        below = shape(
            sag, 2 * steepest * corner, highest + steepest * corner, highest + possible * corner
        )
        below = below._replace(cube=np.full(side.shape, math.inf), depth=seen + steepest * corner)
        lower = mean - sag - dirichlet_radius(n, below, cost + k * math.log(2))
        return np.maximum(lower.max(axis=0), 0.0), upper.min(axis=0)
