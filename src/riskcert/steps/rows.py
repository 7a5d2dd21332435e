"""Rows in the learner's memory, which may come from more than one problem."""

from dataclasses import dataclass

import numpy as np

from riskcert.bands.inputs import Matrix
from riskcert.bands.linear import LinearProblem
from riskcert.core.types import Floats, Ints
from riskcert.metrics.losses import Loss
from riskcert.metrics.losses.base import Targets


@dataclass(frozen=True)
class TrainingRows:
    """`slopes` are the loss's derivatives at the incumbent's `scores`."""

    X: Matrix
    y: Targets
    scores: Floats
    slopes: Floats
    weights: Floats
    unit: Ints

    @classmethod
    def of(cls, part: LinearProblem, loss: Loss) -> "TrainingRows":
        X, weights = part.X, part.row_shares()
        if not weights.all():  # Rows outside a guard may be too long to score.
            X = X * (weights > 0)[:, None]
        unit = np.arange(part.n) if part.groups is None else part.groups
        return cls(X, part.y, part.scores, loss.derivative(part.y, part.scores, 1), weights, unit)

    def changes(self, loss: Loss, steps: Floats) -> Floats:
        """Each unit's change in loss under each of m flat steps: shape (m, units)."""
        shape, before = (-1, *self.scores.shape[1:]), loss.value(self.y, self.scores)
        after = (loss.value(self.y, self.scores + self.X @ step.reshape(shape)) for step in steps)
        return np.array([np.bincount(self.unit, self.weights * (one - before)) for one in after])

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    def gradient_sum(self, slopes: Floats) -> Floats:
        """The sum of the rows' gradients, flat."""
        return np.ravel(self.X.T @ (slopes.T * self.weights).T)

    @classmethod
    def joined(cls, parts: list["TrainingRows"]) -> "TrainingRows":
        if all(isinstance(part.X, np.ndarray) for part in parts):
            X = np.vstack([part.X for part in parts])
        else:
            from scipy.sparse import csr_array, vstack

            X = vstack([csr_array(part.X) for part in parts], format="csr")
        starts = np.cumsum([0, *(part.units for part in parts[:-1])])
        columns = [
            (part.y, part.scores, part.slopes, part.weights, part.unit + start)
            for part, start in zip(parts, starts, strict=True)
        ]
        return cls(X, *(np.concatenate(column) for column in zip(*columns, strict=True)))
