"""How a convex loss bends: its slopes, its kinks, and its curvature between them."""

import math

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.core.errors import AssumptionError
from riskcert.core.types import Floats, Interval
from riskcert.metrics.losses.base import Loss, Targets
from riskcert.metrics.losses.margins import Softmax

_BESIDE = 1e-9
"""How far to either side of a kink, relative to its position, the two slopes are read."""


def jumps(loss: Loss, y: Targets, position: Floats, slope: Floats) -> Floats:
    """At least how much each kink changes `slope` as the score moves down, and as it moves up.

    Off the kink one of the two is 0. On it, `slope` may be any value between the two sides'.
    """
    beside = _BESIDE * (1 + np.abs(position))
    left, right = (loss.derivative(y, position + shift, 1) for shift in (-beside, beside))
    between = np.clip(slope, left, right)
    return np.array([between - left, right - between])


def kink_count(problem: LinearProblem) -> int:
    return problem.loss.kinks(problem.y[:1]).size


def curvature_bound(problem: LinearProblem, scores: Interval) -> float:
    """A bound on the second derivative away from kinks, for scores in that interval."""
    if isinstance(problem.loss, Softmax):
        return 0.5  # The Hessian is the covariance matrix of a random unit axis.
    most = problem.loss.derivative_range(2, scores, problem.target_range).high
    if not math.isfinite(most):
        raise AssumptionError(
            f"The loss {problem.loss.name!r} has unbounded curvature for scores in {scores}, so no "
            "band covers a continuous region.",
            "List the steps with Finite(steps).",
        )
    return most


def curvature_trace(problem: LinearProblem, most: float, copies: int) -> float:
    """A bound on the sum of the second derivatives along `copies` scores, each at most `most`."""
    if isinstance(problem.loss, Softmax) and copies > 1:
        return 1 - 1 / copies
    return most * copies


def slope_swing(problem: LinearProblem, radius: float) -> float:
    """How much the slope of any one row's loss can change under steps within `radius`."""
    if problem.theta.ndim == 2:
        return 2 * problem.slope_bound(radius)
    labels = [Interval(y, y) for y in (-1.0, 1.0)]
    targets = labels if problem.loss.target == "sign" else [problem.target_range]
    scores = problem.score_range(radius)
    swing = max(problem.loss.derivative_range(1, scores, target).width for target in targets)
    return min(swing, 2 * problem.slope_bound(radius))


def steepest_slopes(part: LinearProblem, most: Floats) -> Floats:
    """The largest size of each row's slope while its score moves by at most `most`."""
    if part.theta.ndim == 2:
        return np.full(part.n, part.loss.lipschitz)
    low, high = (part.loss.derivative(part.y, part.scores + move, 1) for move in (-most, most))
    return np.maximum(np.abs(low), np.abs(high))


def squared_slopes(part: LinearProblem, moves: Floats) -> Floats:
    """The squared size of each row's slope after each of m changes in scores: shape (m, rows)."""
    if part.theta.ndim == 1:
        return np.square(part.loss.derivative(part.y, part.scores + moves, 1), dtype=float)
    slopes = np.array([part.loss.derivative(part.y, part.scores + move, 1) for move in moves])
    return np.einsum("mic,mic->mi", slopes, slopes)
