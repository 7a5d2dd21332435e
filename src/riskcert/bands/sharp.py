"""What the default bands share: passes over the rows, weights, sides and outward rounding."""

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riskcert.bands.base import Band
from riskcert.bands.curvature import curvature_bound, kink_count
from riskcert.bands.linear import LinearProblem
from riskcert.bands.mean_weight import WEIGHT_SHARE, MeanWeight
from riskcert.bands.regions import TOLERANCE, Region
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Interval
from riskcert.data.parallel import ordered_map

Side = Literal["both", "upper"]
Totals = Callable[[slice], Floats]
"""Sums over one chunk's units, for a slice of the steps, which are along the last axis."""

_BLOCK_VALUES = 1 << 16
_EXTREME = 1e30
NEGLIGIBLE = 1e-60
"""A step that cannot change a loss by more keeps its trivial bounds, lest its moments underflow."""


@dataclass
class _Query:
    """The steps last asked about. A caller usually wants all three curves at the same ones."""

    steps: Floats
    moments: Floats | None = None
    limits: tuple[Floats, Floats] | None = None


class SharpBand(Band):
    """A band on a `LinearProblem`. Subclasses bound the mean change of a unit at non-null steps.

    `shares` divide `level`, the part of alpha that is left after the mean weight is bounded.
    """

    _STEPS_AT_ONCE = 512

    def __init__(
        self,
        problem: LinearProblem,
        region: Region,
        alpha: float,
        side: Side,
        shares: Mapping[str, float],
    ) -> None:
        self.problem, self.two_sided = problem, side == "both"
        self.radius = region.radius * (1 + 2 * TOLERANCE)
        self.level = alpha if problem.weights is None else alpha * (1 - WEIGHT_SHARE)
        spending = {event: self.level * share for event, share in shares.items()}
        self._weight = MeanWeight()
        if problem.weights is not None:
            spending["mean weight"] = alpha * WEIGHT_SHARE
            self._weight = MeanWeight.of(problem.average(np.ones(problem.n)), alpha)
        super().__init__(region, problem.d, alpha, "auto", spending)
        self._last = _Query(np.empty((0, 0)))

    @abstractmethod
    def _most(self, steps: Floats) -> Floats:
        """The most that each step can change the loss of any row."""

    @abstractmethod
    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        """Lower and upper limits for the mean change of a unit. A side not covered is infinite."""

    def _snapped(self, steps: Floats) -> tuple[Floats, Floats]:
        """The steps moved into the region's span, and how much that can change the risk."""
        span = self.region.span(self.d)
        inside = steps if span is None else steps @ span @ span.T
        return inside, self._most(steps - inside)

    def _moments(self, steps: Floats) -> Floats:
        """What one pass learns about each step (last axis); first of all, the sample's change."""

        def prepare(part: LinearProblem) -> Totals:
            return lambda some: part.changes(steps[some]).sum(axis=1)[None]

        return self._means(prepare, [len(steps)])

    def _means(
        self, prepare: Callable[[LinearProblem], Totals], runs: Sequence[int], width: int = 1
    ) -> Floats:
        """One pass over the rows, for consecutive runs of steps with these lengths.

        A run is taken in blocks that stay in the processor's cache.
        """
        m = sum(runs)

        def summarize(part: LinearProblem) -> Floats:
            totals, size = prepare(part), max(_BLOCK_VALUES // part.scores.size, 1)
            blocks = [
                slice(start, min(start + size, end))
                for first, end in itertools.pairwise(itertools.accumulate(runs, initial=0))
                for start in range(first, end, size)
            ]
            return np.concatenate([totals(block) for block in blocks], axis=-1)

        chunks = self.problem.chunks(max(width, min(m, 64)))
        return functools.reduce(np.add, ordered_map(summarize, chunks)) / self.problem.units

    def _lower(self, steps: Floats) -> Floats:
        return self._limits(steps)[0].copy()

    def _upper(self, steps: Floats) -> Floats:
        return self._limits(steps)[1].copy()

    def _estimate(self, steps: Floats) -> Floats:
        moments = self._query(steps).moments
        assert moments is not None
        return np.where(steps.any(axis=1), moments[0] / self._weight.estimate, 0.0)

    def _query(self, steps: Floats) -> _Query:
        query = self._last
        if not np.array_equal(query.steps, steps):
            self._last = query = _Query(steps.copy(), self._moments(self._snapped(steps)[0]))
        return query

    def _limits(self, steps: Floats) -> tuple[Floats, Floats]:
        query = self._query(steps)
        if query.limits is None:
            assert query.moments is not None
            inside, slack = self._snapped(steps)
            most = self._most(steps)
            limits = np.array([-most, most])
            real = np.flatnonzero(self._most(inside) > NEGLIGIBLE)
            for start in range(0, len(real), self._STEPS_AT_ONCE):
                some = real[start : start + self._STEPS_AT_ONCE]
                found = np.array(self._bound(inside[some], query.moments[:, some]))
                found += np.outer([-1, 1], self._rounding + 2.0**-36 * most[some])
                lower, upper = self._weight.divide(*found)
                # Written so that NaN leaves the trivial bound in place.
                limits[0, some] = np.fmax(lower - slack[some], -most[some])
                limits[1, some] = np.fmin(upper + slack[some], most[some])
            query.limits = limits[0] + 0.0, limits[1]
        return query.limits

    def _check_declared(self, seen: Floats, most: Floats | float, what: str) -> None:
        if not (np.abs(seen) <= most * (1 + 1e-9)).all():
            raise AssumptionError(
                f"The loss {self.problem.loss.name!r} shows a {what} of {np.abs(seen).max():g} on "
                "this sample, more than its `lipschitz`, `bounds`, `derivative_range` and `kinks` "
                "allow.",
                "Correct those declarations: the guarantee rests on them.",
            )

    @functools.cached_property
    def _rounding(self) -> float:
        """More than the mean rounding error of a difference between two losses of a row."""
        problem = self.problem
        losses = np.abs(problem.loss.value(problem.y, problem.scores)).mean()
        if problem.norm_bound is None or not problem.continuous:
            return 2.0**-46 * float(losses)
        scores = 1 + problem.score_range(0.0).magnitude
        return 2.0**-46 * float(losses + problem.slope_bound(0.0) * scores)


class ConvexBand(SharpBand):
    """A band over a continuous region, which it covers by the ball of its radius in its span."""

    @functools.cached_property
    def lipschitz(self) -> float:
        """The most that a step of unit length can change the loss of any row."""
        length, slope = self.problem.declared_norm_bound(), self.problem.slope_bound(self.radius)
        if not all(1 / _EXTREME < size < _EXTREME for size in (length, slope, self.radius)):
            raise InputError(
                f"The greatest length of a row ({length:g}), the loss's steepest slope ({slope:g}) "
                f"and the longest step ({self.radius:g}) must lie between {1 / _EXTREME:g} and "
                f"{_EXTREME:g}, or moments overflow.",
                "Rescale the features.",
                "Choose a smaller region.",
            )
        return length * slope

    def _most(self, steps: Floats) -> Floats:
        return self.lipschitz * lengths(steps)

    def _check_smooth(self, part: LinearProblem, row_lengths: Floats) -> None:
        """A loss that declares no kinks may have forgotten one, and would get too narrow a band."""
        if part.theta.ndim == 1 and not kink_count(part):
            ends = part.scores + np.outer([-self.radius, self.radius], row_lengths)
            low, high = part.loss.derivative(part.y, ends, 1)
            bend = curvature_bound(part, Interval(float(ends.min()), float(ends.max())))
            most = bend * (ends[1] - ends[0]) + 1e-9 * part.slope_bound(self.radius)
            self._check_declared(high - low, most, "change of slope")

    def _scores_seen(self, longest_row: float) -> Interval:
        """Where steps of the region can take the sample's scores."""
        scores, move = self.problem.scores, self.radius * longest_row
        return Interval(float(scores.min()) - move, float(scores.max()) + move)


def lengths(steps: Floats) -> Floats:
    """Euclidean lengths, even where their squares would underflow."""
    return np.hypot.reduce(np.abs(steps), axis=1)


def index_cost(index: Floats, typical: float) -> Floats:
    """−log of a weight on the indices 0, 1, 2, ..., with half of the total below `typical`."""
    return np.log((index + typical) * (index + typical + 1)) - math.log(typical)
