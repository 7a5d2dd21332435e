"""The band over a finite list: Gaffke's bound at each step, for any loss with a known range."""

import functools
import math

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import TOLERANCE, Finite
from riskcert.bands.sharp import SharpBand, Side, lengths
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import REAL_LINE, Floats
from riskcert.data.parallel import ordered_map


class ListedBand(SharpBand):
    """Each side of each distinct non-null step has the same share of alpha."""

    _STEPS_AT_ONCE = 32

    def __init__(self, problem: LinearProblem, region: Finite, alpha: float, side: Side) -> None:
        from scipy.spatial import KDTree

        super().__init__(problem, region, alpha, side, {"listed steps": 1.0})
        self._listed = np.unique(np.vstack([region.vertices, np.zeros(problem.d)]), axis=0)
        self._tree = KDTree(self._listed)
        self._each = self.level / ((len(self._listed) - 1) * (1 + self.two_sided))
        self._width, self._lipschitz = problem.loss.bounds(REAL_LINE).width, None
        if math.isinf(self._width) or (problem.continuous and problem.norm_bound is not None):
            self._lipschitz = problem.declared_norm_bound() * problem.slope_bound(self.radius)

    def _most(self, steps: Floats) -> Floats:
        if self._lipschitz is None:
            return np.where(steps.any(axis=1), self._width, 0.0)
        return np.minimum(self._lipschitz * lengths(steps), self._width)

    def _snapped(self, steps: Floats) -> tuple[Floats, Floats]:
        """A step that differs from a listed one by rounding stands for that one."""
        distance, index = self._tree.query(steps, p=math.inf)  # Squares could underflow.
        nearest = self._listed[index]
        slack = self._most(steps - nearest)
        if self._lipschitz is None:
            slack[distance <= 2 * TOLERANCE * lengths(steps)] = 0.0
        return nearest, slack

    def _bound(self, steps: Floats, moments: Floats) -> tuple[Floats, Floats]:
        most = self._most(steps)

        def summarize(part: LinearProblem) -> list[Summary]:
            changes, limit = part.changes(steps), most[:, None]
            self._check_declared(changes, limit + self.problem.n * self._rounding, "change")
            changes = np.clip(changes, -limit, limit)
            return [Summary.of(line, self._each) for line in changes]

        summaries = functools.reduce(
            lambda left, right: [a + b for a, b in zip(left, right, strict=True)],
            ordered_map(summarize, self.problem.chunks()),
        )
        limits = np.full((2, len(steps)), -math.inf)
        for index, (summary, high) in enumerate(zip(summaries, most, strict=True)):
            limits[1, index] = dirichlet_upper(summary, high, self._each)
            if self.two_sided:
                limits[0, index] = -dirichlet_upper(-summary, high, self._each)
        return limits[0], limits[1]
