"""A band for steps that serve only the rows inside a guard. The proof is in docs/proofs/bands.md.

In the guard's coordinates every served row has a known greatest length, and the features are about
uncorrelated. The ordinary band is built there.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.base import Band
from riskcert.bands.build import sharp_band
from riskcert.bands.envelope import GUARD_SHARE, Envelope
from riskcert.bands.inputs import Matrix, features_for
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import TOLERANCE, Ball, Finite, Hull, Region
from riskcert.bands.shuffle import Shuffle
from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Interval

_PILOT_UNITS_PER_FEATURE, _LEAST_PILOT_UNITS = 40, 600
_RANGE_COST = 6
"""A band pays more than one step does for a wide guard, so it takes that of fewer units."""


class GuardedBand(Band):
    """A pilot sets the guard, and the other units certify."""

    guard: Envelope

    def __init__(
        self, problem: LinearProblem, region: Region, alpha: float, shuffle: Shuffle
    ) -> None:
        region.span(problem.d)
        if problem.units < 2:
            raise InputError("A guarded band needs at least 2 rows or groups: one sets the guard.")
        order = shuffle.generator().permutation(problem.units)
        enough = max(_PILOT_UNITS_PER_FEATURE * len(problem.theta), _LEAST_PILOT_UNITS)
        cut = min(math.ceil(GUARD_SHARE * problem.units), enough)
        pilot, sample = problem.take(order[:cut]), problem.take(np.sort(order[cut:]))
        guard = Envelope.around(pilot, sample.units // _RANGE_COST)
        inside = guard.holds_for(sample)
        whitened = _WhitenedProblem(sample, guard, inside)
        self._band = sharp_band(whitened, _covering(region, guard, problem.d), alpha)
        super().__init__(region, problem.d, alpha, "auto", self._band.spending, shuffle.seed)
        self.problem, self.guard = problem, guard
        self.fallback_share = float(np.mean(~inside))

    def serves(self, X: ArrayLike) -> Bools:
        """Which of these rows get a step. The others keep the incumbent's score."""
        theta = self.problem.theta
        features = features_for(X, self.problem.feature_names, theta)
        return self.guard.holds(features, features @ theta)

    def apply(self, X: ArrayLike, step: ArrayLike) -> Floats:
        """The scores whose change in risk the band bounds at `step`."""
        theta = self.problem.theta
        features = features_for(X, self.problem.feature_names, theta)
        checked = self.region.check(np.ravel(step), self.d).reshape(theta.shape)
        return self.guard.scores_after(features, theta, theta + checked)

    def _lower(self, steps: Floats) -> Floats:
        return self._band._lower(self.guard.whiten_steps(steps))

    def _estimate(self, steps: Floats) -> Floats:
        return self._band._estimate(self.guard.whiten_steps(steps))

    def _upper(self, steps: Floats) -> Floats:
        return self._band._upper(self.guard.whiten_steps(steps))


class _WhitenedProblem(LinearProblem):
    """The rows in the guard's coordinates, with features of zero outside it, so that no step
    changes their loss. Features are converted one chunk at a time.
    """

    def __init__(self, sample: LinearProblem, guard: Envelope, inside: Bools) -> None:
        vars(self).update(vars(sample))
        self.guard, self.norm_bound = guard, guard.limit
        self.theta = guard.whiten_steps(sample.theta.reshape(1, -1)).reshape(sample.theta.shape)
        self.scores = np.where(inside, sample.scores.T, np.clip(0.0, *guard.scores)).T
        self._inside = np.zeros(self._source.shape[0], bool)
        self._inside[self._rows] = inside

    @property
    def X(self) -> Matrix:
        if self._rows is None:  # This is a chunk, which holds its converted features.
            return self._source
        return self.guard.whiten(self._source[self._rows] * self._inside[self._rows, None])

    @property
    def continuous(self) -> bool:
        """A guarded loss has a bounded slope. Its changes must start from `scores`, since
        `X @ theta` is not the score of a row outside the guard.
        """
        return True

    def score_range(self, radius: float) -> Interval:
        if not self.guard.scores.finite:
            return super().score_range(radius)
        move = self.declared_norm_bound() * radius
        return Interval(self.guard.scores.low - move, self.guard.scores.high + move)


def _covering(region: Region, guard: Envelope, d: int) -> Region:
    """A region, in the guard's coordinates, that holds every step of this one."""
    if isinstance(region, Finite):
        return Finite(guard.whiten_steps(region.vertices))
    span = region.span(d)
    if span is None:
        return Ball(region.radius * guard.stretch() * (1 + TOLERANCE))
    basis = guard.whiten_steps(span.T).T
    if isinstance(region, Hull):
        radius = np.linalg.norm(guard.whiten_steps(region.vertices), axis=1).max()
    else:
        radius = region.radius * np.linalg.norm(basis, ord=2)
    return Ball(radius + 4 * TOLERANCE * region.radius * guard.stretch(), basis)
