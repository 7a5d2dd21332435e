"""The band in one or two dimensions: δ = J + R, each bounded on a lattice that is never listed.

J is the linear term, whose error lies in a polygon. R >= 0 is the remainder, which is small enough
to afford a union bound over very small cells. The proofs are in docs/proofs/bands.md.
"""

import functools
import math
import operator
from dataclasses import dataclass

import numpy as np

from riskcert.bands import curvature
from riskcert.bands.crossings import Crossings, power_sums
from riskcert.bands.frame import Frame
from riskcert.bands.linear import LinearProblem
from riskcert.bands.sharp import ConvexBand, Side, Totals, lengths, rung_cost
from riskcert.base import Floats
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.dirichlet_moments import Shape, dirichlet_radius
from riskcert.bounds.summary import Summary
from riskcert.data.parallel import ordered_map
from riskcert.regions import Region

_SHARES = {"linear term": 0.9, "remainder": 0.1}

_FACES = 10 * 4 ** np.arange(7)
_POLYGON_SHARES = np.array([0.8, 0.1, 0.04, 0.02, 0.02, 0.01, 0.01])
"""Polygons with more faces serve features on unlike scales."""

_FINENESS = np.array([2, 16, 128, 1024])
_LATTICE_SHARES = np.array([0.6, 0.2, 0.1, 0.1])
"""A lattice cuts each doubling of length into about fineness·√n rings."""

_NEAR = 2.0 ** (-np.arange(256)[::-1] / 8)
"""Shares of the radius, by which the distances of rows from their kinks are counted."""


@dataclass(frozen=True)
class _Summary:
    """Sums and maxima over units. A unit's gradient is that of its loss at the incumbent."""

    along: list[Summary]
    """The gradients, along one of each pair of opposite faces of the first polygon."""
    gradient: Floats
    outer: Floats
    longest_gradient: float
    longest_row: float
    squared_rows: float
    near: Floats
    """Jump in slope × row length, by the shortest step that reaches the kink."""
    crossings: list[Floats]

    def __add__(self, other: "_Summary") -> "_Summary":
        return _Summary(
            list(map(operator.add, self.along, other.along)),
            self.gradient + other.gradient,
            self.outer + other.outer,
            max(self.longest_gradient, other.longest_gradient),
            max(self.longest_row, other.longest_row),
            self.squared_rows + other.squared_rows,
            self.near + other.near,
            self.crossings + other.crossings,
        )


class PlanarBand(ConvexBand):
    def __init__(self, problem: LinearProblem, region: Region, alpha: float, side: Side) -> None:
        super().__init__(problem, region, alpha, side, _SHARES)
        self._k, self._frame = region.dimension(problem.d), Frame(problem, region)
        self._span = np.eye(problem.d) if self._frame.span is None else self._frame.span
        self._norm_bound = problem.declared_norm_bound()
        self._gradient_bound = self._norm_bound * problem.slope_bound(0.0)
        self._swing = min(
            curvature.slope_swing(problem, self.radius), 2 * self.reach / self._norm_bound
        )
        self._most_curvature = curvature.curvature_bound(problem, problem.score_range(self.radius))
        one_kink = problem.loss.kinks(problem.y[:1]).size == 1
        self._two_pieces = problem.plain and one_kink and self._most_curvature == 0

        faces, share = (2, 1.0) if self._k == 1 else (_FACES[0], _POLYGON_SHARES[0])
        self._face_level = self.spending["linear term"] * share / faces
        self._normals = _directions(np.arange(faces // 2) * math.tau / faces)[:, : self._k]
        summary = functools.reduce(operator.add, ordered_map(self._summarize, problem.chunks(4)))

        self._gradient = summary.gradient / problem.units
        self._covariance = summary.outer / problem.units - np.outer(self._gradient, self._gradient)
        self._longest_gradient, self._longest_row = summary.longest_gradient, summary.longest_row
        self._near = np.cumsum(summary.near) / problem.units
        seen = curvature.curvature_bound(problem, self._scores_seen(self._longest_row))
        self._bending = seen * summary.squared_rows / problem.units
        self._first_polygon = np.array(
            [
                dirichlet_upper(along, self._gradient_bound, self._face_level) - along.mean
                for along in summary.along + [-along for along in summary.along]
            ]
        )
        self._crossings = None
        if self._two_pieces:
            self._crossings = Crossings(np.hstack(summary.crossings), self.radius)

    def _linear_parts(self, part: LinearProblem) -> tuple[Floats, Floats, Floats]:
        """Each row's slope, its moves along the k axes, and each unit's gradient (k, units)."""
        slope, moves = part.loss.derivative(part.y, part.scores, 1), part.moves(self._span.T)
        rows = slope * moves if slope.ndim == 1 else np.einsum("ic,kic->ki", slope, moves)
        return slope, moves, part.average(rows.T).T

    def _summarize(self, part: LinearProblem) -> _Summary:
        slope, moves, gradients = self._linear_parts(part)
        squares = np.square(moves).sum(axis=0).reshape(part.n, -1)
        squares = squares[:, 0] if slope.ndim == 1 else squares.sum(axis=1)
        length, shares = np.sqrt(squares), part.row_shares()
        near, crossings = np.zeros(len(_NEAR)), []
        for kink in curvature.kinks(part, slope):
            gap = np.abs(kink.offset)
            rows = np.flatnonzero((gap <= self.radius * length) & (kink.jump * length > 0))
            gap, jump, size = gap[rows], kink.jump[rows], length[rows]
            place = np.log2(np.maximum(gap / (self.radius * size), _NEAR[0])) * 8 + len(_NEAR) - 1
            near += np.bincount(place.astype(np.intp), jump * size * shares[rows], len(_NEAR))
            if self._two_pieces:
                pulls = moves.take(rows, axis=1) * (kink.ahead[rows] * jump)
                crossings.append(np.vstack([pulls, gap * jump]))
        along = np.clip(self._normals @ gradients, -self._gradient_bound, self._gradient_bound)
        return _Summary(
            [Summary.of(values, self._face_level) for values in along],
            gradients.sum(axis=1),
            np.vecdot(gradients[:, None], gradients),
            math.sqrt(np.square(gradients).sum(axis=0).max()),
            float(length.max()),
            float(np.vecdot(shares, squares)),
            near,
            crossings,
        )

    def _moments(self, steps: Floats) -> Floats:
        """The sample's change, then the first three moments of the remainder."""
        points = steps @ self._span

        def prepare(part: LinearProblem) -> Totals:
            gradients = self._linear_parts(part)[2]
            return lambda some: power_sums(
                np.maximum(part.changes(steps[some]) - points[some] @ gradients, 0.0)
            )

        if self._crossings is None:
            remainder = self._means(prepare, len(steps))
        else:
            remainder = self._crossings.power_sums(points) / self.problem.units
        return np.vstack([points @ self._gradient + remainder[0], remainder])

    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        points = steps @ self._span
        linear = points @ self._gradient
        least, most = self._remainder(lengths(points), *moments[1:])
        lower = linear - self._linear_radius(-points) + (least if self.two_sided else 0.0)
        return lower, linear + self._linear_radius(points) + most

    def _linear_radius(self, points: Floats) -> Floats:
        """How far the linear term's mean can lie above its estimate."""
        if self._k == 1:
            return np.abs(points[:, 0]) * self._first_polygon[(points[:, 0] < 0).astype(np.intp)]
        # Each point is a positive combination of the two face normals beside it.
        width = math.tau / _FACES[:, None]
        face, past = np.divmod(np.arctan2(points[:, 1], points[:, 0]), width)
        faces = np.array([face, face + 1])
        weights = np.sin([width - past, past]) / np.sin(width)

        normals = _directions(faces * width)
        mean = normals @ self._gradient
        variance = np.vecdot(normals @ self._covariance, normals)
        error, longest = 2.0**-40 * self._longest_gradient**2, self._longest_gradient
        shape = Shape(
            least_variance=np.maximum(variance - error, 0.0),
            most_variance=np.maximum(variance, 0.0) + error,
            cube=np.full(mean.shape, math.inf),
            top=longest - mean,
            depth=longest + mean,
            headroom=self._gradient_bound - mean + 2.0**-40 * self.reach,
        )
        cost = np.log(_FACES / (_POLYGON_SHARES * self.spending["linear term"]))[:, None]
        radii = dirichlet_radius(self.problem.units, shape, cost)
        radii[:, 0] = self._first_polygon[faces[:, 0].astype(np.intp) % _FACES[0]]
        return lengths(points) * (weights * radii).sum(axis=0).min(axis=0)

    def _remainder(
        self, length: Floats, mean: Floats, square: Floats, cube: Floats
    ) -> tuple[Floats, Floats]:
        """Limits for the remainder's mean, from its least and greatest value over a step's cell."""
        n = self.problem.units
        rings = (_FINENESS * (math.isqrt(n) + 1))[:, None].astype(float)
        cells = 2 * rings if self._k == 1 else 9 * rings**2
        level = self.spending["remainder"] / (1 + self.two_sided) * _LATTICE_SHARES[:, None]
        octave = np.maximum(np.floor(np.log2(self.radius / length)), 0.0)
        cost = np.log(cells / level) + rung_cost(octave, 4.0)

        outermost = np.minimum(length * 2 ** (1 / rings), self.radius)
        diameter = outermost / rings
        swing = np.full(outermost.shape, self._swing)
        if not curvature.has_kinks(self.problem):
            swing = np.minimum(swing, self._most_curvature * self._norm_bound * outermost)
        # Within a cell, a unit's remainder stays within a `blur` of its value at the step.
        reached = np.minimum(np.searchsorted(_NEAR, outermost / self.radius), len(_NEAR) - 1)
        blur = diameter * (self._bending * outermost + self._near[reached])
        most_blur = diameter * swing * self._longest_row
        spread_blur = np.sqrt(blur * most_blur)

        error = 2.0**-40 * square
        least_sd = np.maximum(np.sqrt(np.maximum(square - mean**2 - error, 0.0)) - spread_blur, 0)
        most_sd = np.sqrt(np.maximum(square - mean**2, 0.0) + error) + spread_blur
        seen, possible = (outermost * swing * row for row in (self._longest_row, self._norm_bound))
        tiny = 2.0**-40 * self.reach * length
        greatest = Shape(
            least_variance=least_sd**2,
            most_variance=most_sd**2,
            cube=(np.cbrt(cube) + np.cbrt(blur * most_blur**2)) ** 3,
            top=seen - mean,
            depth=mean + blur,
            headroom=np.maximum(possible - mean, 0.0) + tiny,
        )
        least = greatest._replace(
            cube=np.full(blur.shape, math.inf), top=mean + tiny, depth=seen, headroom=mean + tiny
        )
        lower = (mean - blur - dirichlet_radius(n, least, cost)).max(axis=0)
        upper = (mean + blur + dirichlet_radius(n, greatest, cost)).min(axis=0)
        return np.maximum(lower, 0.0), upper


def _directions(angles: Floats) -> Floats:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)
