"""The data and the stability measures of the paper's experiment (section 4.3)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.core.types import Bools, Floats

ROWS, POPULATION_ROWS, STEPS, SEEDS = 1200, 100_000, 60, 12
LEARNING_RATE = 1.2
NORM_BOUND = 2 * math.sqrt(2)
HARM = 1e-3
"""The rise in risk above which the paper counts a release as harmful."""

_CLASS_MEAN = 0.6 * np.array([1.0, 0.5])
_FLIPPED = 0.25


class Task:
    """One seed's training rows, as `problem` at θ = 0, and its population sample.

    The paper standardises with the training rows' own mean and spread. That makes the rows
    dependent, so `fixed_scale` uses the population's instead, on the same draws.
    """

    def __init__(self, seed: int, *, fixed_scale: bool = False) -> None:
        rng = np.random.default_rng(seed)
        (X, y), (X_population, y_population) = _draw(ROWS, rng), _draw(POPULATION_ROWS, rng)
        centre, spread = X.mean(axis=0), X.std(axis=0)
        if fixed_scale:
            centre, spread = np.zeros(2), np.hypot(1, _CLASS_MEAN)
        self.seed = seed
        self.problem, population = (
            LinearProblem(_clip((x - centre) / spread), labels, np.zeros(2), norm_bound=NORM_BOUND)
            for x, labels in ((X, y), (X_population, y_population))
        )
        self._signed_rows = np.ascontiguousarray(population.X.T * population.y)

    def risks(self, thetas: Floats) -> Floats:
        """The population risk along a path, computed once for each distinct point."""
        points, which = np.unique(thetas, axis=0, return_inverse=True)
        return np.array([self._risk(point) for point in points])[which.ravel()]

    @cached_property
    def least_risk(self) -> float:
        from scipy.optimize import minimize

        options = {"xatol": 1e-3, "fatol": 1e-6}
        return minimize(self._risk, _CLASS_MEAN, method="Nelder-Mead", options=options).fun

    def _risk(self, theta: Floats) -> float:
        return float(self.problem.loss.value(np.ones(()), theta @ self._signed_rows).mean())


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The risk before and after each step, and the score of each step that was released.

    A retained step has `released` false and score zero.
    """

    risks: Floats
    scores: Floats
    released: Bools

    def measures(self) -> dict[str, float]:
        changes = np.diff(self.risks)
        harmful = self.released & (changes > HARM)
        return {
            "final_risk": float(self.risks[-1]),
            "upward_jumps": float((changes > 0).sum()),
            "upward_variation": float(np.maximum(changes, 0).sum()),
            "unsafe_releases": float((harmful & (self.scores > 0)).sum()),
            "accepted_steps": float(self.released.sum()),
            "harmful_releases": float(harmful.sum()),
            "largest_jump": float(changes.max(initial=0.0)),
        }


def over_seeds(runs: list[Trajectory]) -> dict[str, Floats]:
    """Each measure, with one entry per seed."""
    measures = [run.measures() for run in runs]
    return {name: np.array([seed[name] for seed in measures]) for name in measures[0]}


def _draw(n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    classes = rng.choice([-1.0, 1.0], n)
    X = rng.standard_normal((n, 2)) + classes[:, None] * _CLASS_MEAN
    return X, np.where(rng.random(n) < _FLIPPED, -classes, classes)


def _clip(X: Floats) -> Floats:
    return X * (NORM_BOUND / np.maximum(np.hypot(*X.T), NORM_BOUND))[:, None]
