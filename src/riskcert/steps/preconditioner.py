"""The inner product in which proposals are made, so that features' units and overlap cancel.

Nothing here enters a guarantee: a poor metric only costs rows.
"""

from collections.abc import Callable

import numpy as np

from riskcert.bands.envelope import DENSE_UP_TO
from riskcert.bands.inputs import Matrix, dense, squared_norms
from riskcert.bands.regions import Hull, Region
from riskcert.core.types import Floats

_RANK, _SKETCH_UP_TO = 16, 1 << 15

Operator = Callable[[Floats], Floats]


class Preconditioner:
    """H = mean of weight·x·xᵀ, plus a ridge, acting on flat steps within a region's span.

    Where the features are many, H is a diagonal plus its few strongest directions.
    """

    def __init__(
        self, X: Matrix, weights: Floats, ridge: Floats, region: Region, d: int, prior: float
    ) -> None:
        """`ridge` is a matrix or a diagonal; `prior` adds that share of H's own diagonal."""
        self.region, self.span = region, region.span(d)
        self.d, features = d, X.shape[1]
        rows = X * np.sqrt(weights / len(weights))[:, None]
        self.matrix: Floats | None = None
        if self.span is not None:
            columns = self.span.reshape(features, -1)
            k = self.span.shape[1]
            moves = (rows @ columns).reshape(-1, k)
            ridged = ridge @ columns if ridge.ndim == 2 else ridge[:, None] * columns
            self.matrix = _firm(moves.T @ moves, prior) + self.span.T @ ridged.reshape(d, k)
        elif features <= DENSE_UP_TO:
            self.matrix = _firm(dense(rows.T @ rows), prior)
            self.matrix += ridge if ridge.ndim == 2 else np.diag(ridge)
        else:
            diagonal = squared_norms(rows.T)
            self.factor = _strongest(rows, diagonal + ridge)
            rest = np.maximum(diagonal - np.square(self.factor).sum(axis=1), 0.0)
            self.diagonal = rest * (1 + prior) + ridge
        self._solve = self._inverse(0.0)

    def solve(self, gradient: Floats) -> Floats:
        """H⁻¹ times a flat gradient."""
        return self._lift(self._solve(self._drop(gradient)))

    def nearest(self, step: Floats) -> Floats:
        """The point of the region, feasibility aside, that is closest to `step` as H measures."""
        target, radius = self._drop(step), self.region.radius
        if isinstance(self.region, Hull):
            return self._nearest_mixture(target[:, 0], self.region.vertices)
        if np.linalg.norm(target) <= radius:
            return step
        # Newton's method on 1/‖point‖ as a function of the multiplier, as for a trust region.
        pull, point, solve, multiplier = self._times(target), target, self._solve, 0.0
        for _ in range(12):
            length = float(np.linalg.norm(point))
            if length <= 1.02 * radius:
                break
            multiplier += (length / radius - 1) * length**2 / float(np.vdot(point, solve(point)))
            solve = self._inverse(multiplier)
            point = solve(pull)
        return self._lift(point * min(radius / float(np.linalg.norm(point)), 1.0))

    def _nearest_mixture(self, target: Floats, vertices: Floats) -> Floats:
        from scipy.optimize import nnls

        assert self.matrix is not None
        assert self.span is not None
        root = np.linalg.cholesky(self.matrix).T
        corners = np.vstack([vertices @ self.span, np.zeros(len(target))])
        offsets = root @ (corners - target).T
        offsets /= np.abs(offsets).max()
        # The least-norm point of a hull solves this cone problem, up to the scale of the shares.
        system = np.vstack([offsets, np.ones(len(corners))])
        shares = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(corners))[0]
        return shares[:-1] @ vertices / shares.sum()

    def _inverse(self, shift: float) -> Operator:
        if self.matrix is not None:
            inverse = np.linalg.inv(self.matrix + shift * np.eye(len(self.matrix)))
            return lambda columns: inverse @ columns
        diagonal = (self.diagonal + shift)[:, None]
        scaled = self.factor / diagonal
        core = np.linalg.inv(np.eye(scaled.shape[1]) + self.factor.T @ scaled)
        return lambda columns: columns / diagonal - scaled @ (core @ (scaled.T @ columns))

    def _times(self, columns: Floats) -> Floats:
        if self.matrix is not None:
            return self.matrix @ columns
        return self.diagonal[:, None] * columns + self.factor @ (self.factor.T @ columns)

    def _drop(self, flat: Floats) -> Floats:
        if self.span is not None:
            return (flat @ self.span)[:, None]
        return flat.reshape(len(self.diagonal if self.matrix is None else self.matrix), -1)

    def _lift(self, columns: Floats) -> Floats:
        return columns.ravel() if self.span is None else self.span @ columns[:, 0]


def _firm(moments: Floats, prior: float) -> Floats:
    return moments + np.diag(np.diag(moments) * (prior + 1e-10))


def _strongest(rows: Matrix, diagonal: Floats) -> Floats:
    """F with FFᵀ below rowsᵀ·rows and near it where the standardised features vary most."""
    if len(diagonal) > _SKETCH_UP_TO:
        return np.empty((len(diagonal), 0))
    probes = np.random.default_rng(0).standard_normal((len(diagonal), _RANK))
    scale = np.sqrt(diagonal)[:, None]
    sharpened = rows.T @ (rows @ (probes / scale)) / scale**2
    return rows.T @ np.linalg.qr(rows @ sharpened)[0]
