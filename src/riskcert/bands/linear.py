"""A linear model, its loss, and the rows that will certify steps in its coefficients."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from riskcert.base import AssumptionError, Floats, InputError, as_interval, check_positive
from riskcert.losses import Loss, as_loss


class LinearProblem:
    """Scores are `X @ theta`; every row of the population has Euclidean norm <= `norm_bound`."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        theta: ArrayLike,
        loss: str | Loss = "hinge",
        *,
        norm_bound: float | None = None,
        target_range: Sequence[float] | None = None,
    ) -> None:
        self.X = np.asarray(X, dtype=float)
        self.theta = np.array(theta, dtype=float)
        self.loss = as_loss(loss).on_scores(multiclass=self.theta.ndim == 2)
        self.y = np.asarray(y, dtype=float)
        if self.X.ndim != 2 or self.X.shape != (len(self.y), len(self.theta)):
            raise InputError(
                f"X must have shape (rows, coefficients) = ({len(self.y)}, {len(self.theta)}), "
                f"not {self.X.shape}."
            )
        if self.loss.target == "sign":
            self.y = np.where(self.y > 0, 1.0, -1.0)
        self.target_range = as_interval(target_range, "target_range")
        self.norm_bound = norm_bound
        if norm_bound is not None:
            check_positive(norm_bound, "norm_bound")
            if np.linalg.norm(self.X, axis=1).max() > norm_bound * (1 + 1e-9):
                raise AssumptionError(f"A row of X is longer than norm_bound={norm_bound:g}.")
        self.scores: Floats = self.X @ self.theta

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def d(self) -> int:
        return self.theta.size
