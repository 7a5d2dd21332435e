"""A `LinearProblem` as the paper's certificates see it."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from riskcert.bands.inputs import squared_norms
from riskcert.bands.linear import LinearProblem
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval
from riskcert.paper.certificates.problem import Limits, LocalProblem
from riskcert.paper.certificates.scores import Geometry, ScoreProblem


class LinearScores(ScoreProblem):
    """The interfaces are the kinks of the loss."""

    _span: Floats | None = None

    def __init__(self, problem: LinearProblem) -> None:
        super().__init__(problem, problem.theta)

    @staticmethod
    def predict(X: Any, theta: Floats) -> Floats:
        return X @ theta

    def gradient(self) -> Floats:
        return self._derivatives_up_to(1)[0] @ self.X / self.n

    def within(self, span: Floats | None) -> Self:
        restricted = copy.copy(self)
        restricted._span = span
        return restricted

    def row_limits(self, order: int, radius: float) -> Limits:
        limits = super().row_limits(order, radius)
        if not self.loss.convex:
            return limits
        lengths = np.asarray(limits.margin_slope)
        turns = np.abs(self._end_slopes(lengths * radius) - self._derivatives_up_to(1)[0])
        residual_slope = turns.max(axis=0) * lengths + limits.jet_slope(radius, lowest=2)
        return replace(limits, residual_slope=residual_slope)

    def crossing_range(self, order: int, radius: float, tube: float) -> Interval:
        """For the hinge with no tube this is [0, B], a sixth of the paper's (77)."""
        signs = [Interval(-1.0, -1.0), Interval(1.0, 1.0)]
        labels = signs if self.loss.target == "sign" else [self.targets]
        slopes = [self.loss.derivative_range(1, self._score_range(radius), y) for y in labels]
        steepest = max(slope.magnitude for slope in slopes) * self.norm_bound
        turn = max(slope.width for slope in slopes) * self.norm_bound
        jets = self.limits(order, radius).jets
        higher = math.fsum(bound * radius**j for j, bound in enumerate(jets[1:], 1))
        # C_v is δ_v for a row that starts in the tube, and otherwise δ_v − J_v or zero.
        only_rises = tube == 0 and self.loss.least_at_kinks
        fall = max(0.0 if only_rises else steepest, (0.0 if self.loss.convex else turn) + higher)
        return Interval(-fall, max(steepest, turn + higher))

    def _start(self) -> None:
        super()._start()
        self._last_path: tuple[Floats, Floats] | None = None

    def _score_path(self, steps: Floats) -> tuple[Floats, None]:
        # The change, the jet and the clearance are asked for in turn, and share this product.
        last = self._last_path
        if last is None or not np.array_equal(last[0], steps):
            self._last_path = last = steps.copy(), np.ascontiguousarray(steps @ self.X.T)
        return last[1], None

    def _moved_scores(self, steps: Floats) -> Floats:
        return self.scores + self._score_path(steps)[0]

    def _geometry(self, radius: float, *, by_row: bool) -> Geometry:
        if not by_row:
            return Geometry(self.norm_bound, self.norm_bound)
        lengths = np.sqrt(squared_norms(self.X if self._span is None else self.X @ self._span))
        return Geometry(lengths, lengths)

    def _largest_score(self) -> float:
        return self.norm_bound * float(np.linalg.norm(self.theta))


def as_local(problem: LinearProblem | LocalProblem) -> LocalProblem:
    if isinstance(problem, LinearProblem):
        return LinearScores(problem)
    if not isinstance(problem, LocalProblem):
        raise InputError(
            "The problem must be a LinearProblem, a ReluNetwork or another subclass of "
            f"riskcert.paper.LocalProblem, not {type(problem).__name__}."
        )
    return problem
