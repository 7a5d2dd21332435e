"""Problems whose loss is a function of one score: the chain rule, written once."""

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert.bands.inputs import NORM_SLACK
from riskcert.bands.linear import LinearProblem
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Interval, Ints
from riskcert.paper.certificates.problem import Limits, LocalProblem

_GRID = 8
"""Each row's range of scores is widened to multiples of 1/_GRID, so that few are distinct."""
_ROUNDING = 2.0**-46


class Geometry(NamedTuple):
    """How a score f can move within a radius. Along a good path it is f + s·slope + s²·bend.

    `gradient` bounds ‖∇f‖ at the incumbent and `steepest` anywhere within the radius. `bend`
    bounds the quadratic form over unit steps, and `bend_norm` its Frobenius norm.
    """

    gradient: Any
    steepest: Any
    bend: Any = 0.0
    bend_norm: Any = 0.0


class ScoreProblem(LocalProblem):
    """A listed loss of a score that is at most quadratic in the step between interfaces."""

    scores: Floats

    def __init__(self, rows: LinearProblem, theta: Floats) -> None:
        if rows.theta.ndim != 1 or not rows.plain:
            what = "groups or sample_weight" if rows.theta.ndim == 1 else "a coefficient matrix"
            raise InputError(
                "The paper's methods are for one score per row, on independent rows of equal "
                f'weight, so they cannot take {what}. Use band(..., method="auto") or safe_step.'
            )
        self.loss, self.targets, self.theta = rows.loss, rows.target_range, theta
        self.X, self.y = rows.X.astype(float, copy=False), rows.y
        self.feature_names, self.labels = rows.feature_names, rows.labels
        self.norm_bound = (rows.norm_bound or math.inf) * (1 + NORM_SLACK)
        self._start()
        if not (self.smooth or self.loss.convex or math.isfinite(self.loss.lipschitz)):
            raise AssumptionError(
                f"The loss {self.loss.name!r} lacks `convex` or a finite `lipschitz`, one of which "
                "the crossing certificates need in order to rule out a jump at a kink."
            )

    @abstractmethod
    def predict(self, X: Any, theta: Floats) -> Floats:
        """The scores of the model with parameters `theta`."""

    @abstractmethod
    def _score_path(self, steps: Floats) -> tuple[Floats, Floats | None]:
        """The slope of the score along each step, and its bend unless that is always zero."""

    @abstractmethod
    def _moved_scores(self, steps: Floats) -> Floats: ...

    @abstractmethod
    def _geometry(self, radius: float, *, by_row: bool) -> Geometry: ...

    @abstractmethod
    def _largest_score(self) -> float:
        """A bound on the incumbent's score over the population."""

    def _start(self) -> None:
        """Compute what depends on the rows and the incumbent."""
        self.n = len(self.y)
        self.scores = self.predict(self.X, self.theta)
        self._losses = self.loss.value(self.y, self.scores)
        self._kinks = self.loss.kinks(self.y).T
        self._derivatives: list[Floats] = []
        self.smooth = len(self._kinks) == 0

    def subproblem(self, rows: Ints | slice, step: Floats | None = None) -> Self:
        part = copy.copy(self)
        part.X, part.y = self.X[rows], self.y[rows]
        part.theta = self.theta if step is None else self.theta + step
        part._start()
        return part

    def change(self, steps: Floats) -> Floats:
        return self.loss.value(self.y, self._moved_scores(steps)) - self._losses

    def rounding(self) -> Floats:
        nudged = self.scores * (1 + _ROUNDING * np.array([[-1.0], [1.0]]))
        moved = np.abs(self.loss.value(self.y, nudged) - self._losses).max(axis=0)
        return moved + _ROUNDING * np.abs(self._losses)

    def jet(self, steps: Floats, order: int) -> Floats:
        slope, bend = self._score_path(steps)
        derivatives = self._derivatives_up_to(order)
        total = derivatives[0] * slope
        for degree in range(2, order + 1):
            total += _coefficient(degree, derivatives, slope, bend)
        return total

    def clearance(self, steps: Floats) -> Floats:
        slope, bend = self._score_path(steps)
        end = slope if bend is None else slope + bend
        least, most = np.minimum(end, 0.0), np.maximum(end, 0.0)
        if bend is not None:
            turn = np.divide(-slope, 2 * bend, out=np.zeros_like(slope), where=bend != 0).clip(0, 1)
            extreme = turn * (slope + turn * bend)
            least, most = np.minimum(least, extreme), np.maximum(most, extreme)
        nearest = np.full(slope.shape, math.inf)
        for gap in self._kinks - self.scores:
            np.minimum(nearest, np.maximum(least - gap, gap - most), out=nearest)
        return np.maximum(nearest, 0.0, out=nearest)

    def limits(self, order: int, radius: float) -> Limits:
        at_incumbent, nearby = self._score_range(0.0), self._score_range(radius)
        return _chain_rule(
            [self._peak(j, at_incumbent) for j in range(1, order + 1)],
            [self._peak(j, nearby) for j in range(1, order + 2)],
            self._geometry(radius, by_row=False),
        )

    def row_limits(self, order: int, radius: float) -> Limits:
        geometry = self._geometry(radius, by_row=True)
        move = geometry.steepest * radius
        peaks = self._row_peaks(order + 1, move, self._score_range(radius))
        if self.loss.convex:
            peaks[0] = np.maximum(*np.abs(self._end_slopes(move)))
        return _chain_rule(list(np.abs(self._derivatives_up_to(order))), peaks, geometry)

    def why_unbounded(self) -> str:
        if math.isinf(self.norm_bound):
            return "Declare norm_bound, a length that no row of the population can exceed"
        steep = math.isinf(self.loss.lipschitz) and self.loss.target != "sign"
        if steep and not self.targets.finite:
            return (
                f"The {self.loss.name} loss grows with the target: declare target_range, or use "
                "the absolute or huber loss"
            )
        return f"The {self.loss.name} loss overflows: rescale the features or shrink the region"

    def _derivatives_up_to(self, order: int) -> list[Floats]:
        for degree in range(len(self._derivatives) + 1, order + 1):
            self._derivatives.append(self.loss.derivative(self.y, self.scores, degree))
        return self._derivatives[:order]

    def _end_slopes(self, move: Floats) -> Floats:
        """The loss's slope `move` below and above each score; if convex, its extremes between."""
        return np.array([self.loss.derivative(self.y, self.scores + m, 1) for m in (-move, move)])

    def _score_range(self, radius: float) -> Interval:
        if math.isinf(self.norm_bound):
            return Interval(-math.inf, math.inf)
        reach = self._largest_score() + radius * self._geometry(radius, by_row=False).steepest
        return Interval(-reach, reach)

    def _peak(self, order: int, scores: Interval) -> float:
        ends = self.loss.derivative_range(order, scores, self.targets)
        return math.inf if any(map(math.isnan, ends)) else ends.magnitude

    def _row_peaks(self, order: int, move: Floats, possible: Interval) -> list[Floats]:
        """For each derivative up to that order, its largest size within `move` of each score."""
        low = np.maximum(np.floor((self.scores - move) * _GRID) / _GRID, possible.low)
        high = np.minimum(np.ceil((self.scores + move) * _GRID) / _GRID, possible.high)
        spans, which = np.unique(low + 1j * high, return_inverse=True)
        ranges = [Interval(span.real, span.imag) for span in spans.tolist()]
        return [np.array([self._peak(j, r) for r in ranges])[which] for j in range(1, order + 1)]


def _chain_rule(at_incumbent: list[Any], nearby: list[Any], geometry: Geometry) -> Limits:
    """Limits from the sizes of the loss's derivatives in the score."""
    order = len(at_incumbent)
    with np.errstate(invalid="ignore", over="ignore"):
        jets = [
            _size(degree, at_incumbent, geometry.gradient, geometry.bend_norm)
            for degree in range(1, order + 1)
        ]
        beyond = _size(order + 1, nearby, geometry.steepest, geometry.bend)
        change_slope = _size(1, nearby, geometry.steepest, 0.0)
    return Limits(
        jets=np.array(jets),
        envelope=math.factorial(order + 1) * beyond,
        change_slope=change_slope,
        margin_slope=geometry.steepest,
    )


def _summands(degree: int, derivatives: Sequence[Any], slope: Any, bend: Any) -> list[Any]:
    """The parts of the coefficient of s^degree in loss(f + s·slope + s²·bend)."""
    parts = []
    for j in range(degree if bend is None else (degree + 1) // 2, degree + 1):
        part = derivatives[j - 1] * (math.comb(j, degree - j) / math.factorial(j))
        part = part * np.power(slope, 2 * j - degree)
        parts.append(part if j == degree else part * np.power(bend, degree - j))
    return parts


def _coefficient(degree: int, derivatives: Sequence[Any], slope: Any, bend: Any) -> Any:
    return sum(_summands(degree, derivatives, slope, bend))


def _size(degree: int, derivatives: Sequence[Any], slope: Any, bend: Any) -> Any:
    """`_coefficient` for bounds, where a factor that is zero outweighs one that is infinite."""
    parts = _summands(degree, derivatives, slope, bend)
    return sum(np.where(np.isnan(part), 0.0, part) for part in parts)
