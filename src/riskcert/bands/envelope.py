"""Where rows can lie, and so how much one row's loss can change under a step."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from riskcert.bands.inputs import NORM_SLACK, Matrix, dense, squared_norms
from riskcert.bands.linear import LinearProblem
from riskcert.core.types import REAL_LINE, Bools, Floats, Interval

DENSE_UP_TO = 256
"""With more features than this, no full matrix of their second moments is formed."""

GUARD_SHARE = 0.15
"""The share of the units that is set aside to fit a guard."""

_PILOT_ROWS = 8000


@dataclass(frozen=True, eq=False)
class Envelope:
    """The rows x with ‖R⁻¹(x / scale)‖ <= `limit` whose incumbent score lies in `scores`.

    `root` is the lower triangular R, or None for the identity. A declared `norm_bound` is the
    envelope with unit scales. A guard is an envelope that is enforced instead of assumed.
    """

    limit: float
    scale: Floats
    root: Floats | None
    scores: Interval

    @classmethod
    def declared(cls, problem: LinearProblem) -> "Envelope":
        scale = np.ones(len(problem.theta))
        return cls(problem.declared_norm_bound(), scale, None, problem.score_range(0.0))

    @classmethod
    def around(cls, pilot: LinearProblem, units: int) -> "Envelope":
        """An ellipsoid that holds most rows like the pilot's, whatever their scales.

        The more `units` there are to certify with, the less a wide one costs, so the more it holds.
        """
        pilot = pilot.take(slice(max(pilot.units * _PILOT_ROWS // pilot.n, 2)))
        features = len(pilot.theta)
        # The shape comes from some rows and the limit from others, as new rows look farther out.
        half = (pilot.units + 1) // 2
        shaping, sizing = pilot.take(slice(half)), pilot.take(slice(pilot.units - half, None))
        X = shaping.X.astype(float, copy=False)
        rough = cls(1.0, _typical_sizes(X, np.log, np.exp), None, REAL_LINE).lengths(X)
        X = X[rough <= 10 * np.quantile(rough, 0.9, method="higher")]  # Wild rows would set it.
        scale, root = _typical_sizes(X, np.square, np.sqrt), None
        if features <= min(DENSE_UP_TO, X.shape[0]):
            moments = dense(X.T @ X) / np.outer(scale, scale)
            root = np.linalg.cholesky((moments + 2 * np.eye(features)) / X.shape[0])
        lengths = cls(1.0, scale, root, REAL_LINE).lengths(sizing.X)
        most, every = 1.4 * np.quantile(lengths, [0.9, 1.0])
        if math.isfinite(pilot.loss.lipschitz) or pilot.loss.bounds(REAL_LINE).finite:
            limit = float(np.clip(0.1 * math.sqrt(units), most, every))
            return cls(limit or 1.0, scale, root, REAL_LINE)
        # The slope of any other loss grows with the scores, so they are limited too.
        low, high = map(float, np.quantile(pilot.scores, [0.02, 0.98]))
        room = (high - low) / 4
        return cls(float(most) or 1.0, scale, root, Interval(low - room, high + room))

    def whiten(self, X: Matrix) -> Matrix:
        """The rows R⁻¹(x / scale), on which `whiten_steps(v)` acts as v does on x."""
        if self.root is not None:
            return X @ (np.linalg.inv(self.root) / self.scale).T
        scaled = X * (1 / self.scale)
        return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()

    def whiten_steps(self, steps: Floats) -> Floats:
        """Rᵀ(scale·v) for each flat step v."""
        shaped = steps.reshape(len(steps), len(self.scale), -1) * self.scale[:, None]
        return (shaped if self.root is None else self.root.T @ shaped).reshape(steps.shape)

    def stretch(self) -> float:
        """The largest factor by which `whiten_steps` lengthens a step."""
        if self.root is None:
            return float(self.scale.max())
        return float(np.linalg.norm(self.root.T * self.scale, ord=2))

    def lengths(self, X: Matrix) -> Floats:
        """Each row's length in the envelope's units, to compare with `limit`."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt(squared_norms(self.whiten(X)))

    def holds(self, X: Matrix, scores: Floats) -> Bools:
        """Which of these rows, with these incumbent scores, lie inside."""
        within = (self.scores.low <= scores) & (scores <= self.scores.high)
        return (self.lengths(X) <= self.limit) & within.reshape(len(scores), -1).all(axis=1)

    def holds_for(self, problem: LinearProblem) -> Bools:
        """Which of the problem's rows lie inside."""
        rows = copy.copy(problem)
        rows.groups = None  # So that chunks keep the order of the rows.
        return np.concatenate([self.holds(part.X, part.scores) for part in rows.chunks()])

    def scores_after(self, X: Matrix, incumbent: Floats, theta: Floats) -> Floats:
        """The scores under `theta` of the rows inside, and the incumbent's scores of the others."""
        before = X @ incumbent
        return np.where(self.holds(X, before), (X @ theta).T, before.T).T

    def form(self) -> Floats:
        """The matrix A, or its diagonal, with (x·v)² <= vᵀAv for every row inside."""
        scale = self.limit * self.scale
        return scale**2 if self.root is None else self.root @ self.root.T * np.outer(scale, scale)

    def slope(self, problem: LinearProblem, move: float) -> float:
        """A bound on the loss's slope at scores within `move` of the incumbent's."""
        loss = problem.loss
        if math.isfinite(loss.lipschitz):
            return loss.lipschitz
        scores = Interval(self.scores.low - move, self.scores.high + move)
        slope = loss.derivative_range(1, scores, problem.target_range).magnitude
        if math.isinf(slope) and not problem.target_range.finite and loss.target != "sign":
            raise problem.needs_target_range()
        return slope

    def moves(self, steps: Floats) -> Floats:
        """For each flat step, a bound on the norm of any inside row's change in scores."""
        shaped = self.whiten_steps(steps).reshape(len(steps), len(self.scale), -1)
        if shaped.shape[2] == 1:
            lengths = np.linalg.norm(shaped[:, :, 0], axis=1)
        else:
            lengths = np.linalg.norm(shaped, ord=2, axis=(1, 2))
        return self.limit * (1 + NORM_SLACK) * lengths


def _typical_sizes(X: Matrix, forth: np.ufunc, back: np.ufunc) -> Floats:
    """Each column's generalised mean of its non-zero magnitudes; the median for an empty one."""
    if isinstance(X, np.ndarray):
        used = X != 0
        counts = used.sum(axis=0)
        totals = forth(np.abs(X), out=np.zeros(X.shape), where=used).sum(axis=0)
    else:
        columns, values = X.indices[X.data != 0], X.data[X.data != 0]
        counts = np.bincount(columns, minlength=X.shape[1])
        totals = np.bincount(columns, forth(np.abs(values)), minlength=X.shape[1])
    sizes = back(totals / np.maximum(counts, 1)) * (counts > 0)
    return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
