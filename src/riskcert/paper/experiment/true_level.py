"""The paper's data at a true level: one alpha covers everything that a method releases."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball
from riskcert.core.types import Floats
from riskcert.paper.algorithms.proposals import certified_sgd
from riskcert.paper.algorithms.search import full_ball_step
from riskcert.paper.experiment.hinge_task import (
    LEARNING_RATE,
    ROWS,
    SEEDS,
    STEPS,
    Task,
    Trajectory,
    over_seeds,
)
from riskcert.steps.safe_path import safe_path
from riskcert.steps.safe_step import safe_step

ALPHA = 0.05
REGION = Ball(2.0)

Method = Callable[[LinearProblem], Floats]
"""Returns the coefficients that it passes through, starting from the incumbent."""


def _gated_sgd(batch_size: int) -> Method:
    return lambda problem: certified_sgd(problem, LEARNING_RATE, batch_size, ALPHA).thetas


def _algorithm_1(**options: Any) -> Method:
    def path(problem: LinearProblem) -> Floats:
        return np.array([problem.theta, full_ball_step(problem, REGION, ALPHA, **options).theta])

    return path


METHODS: dict[str, Method] = {
    "Certified-SGD, fresh batches of 64": _gated_sgd(64),
    f"Algorithm 3, one batch of {ROWS:,}": _gated_sgd(ROWS),
    "Algorithm 1, Bernstein": _algorithm_1(),
    "Algorithm 1, Gaffke's bound": _algorithm_1(taylor="dirichlet", crossing="dirichlet"),
    "safe_step": lambda problem: np.array([problem.theta, safe_step(problem, REGION, ALPHA).theta]),
    "safe_path": lambda problem: safe_path(problem, REGION, ALPHA, STEPS).thetas,
}


def measure(seeds: int = SEEDS) -> dict[str, dict[str, Floats]]:
    """Each method's measures by seed; `gain` is the share of the available fall in risk taken."""
    runs: dict[str, list[Trajectory]] = {name: [] for name in METHODS}
    available = []
    for seed in range(seeds):
        task = Task(seed, fixed_scale=True)
        for name, method in METHODS.items():
            thetas = method(task.problem)
            moved = np.linalg.norm(np.diff(thetas, axis=0), axis=1) > 0
            runs[name].append(Trajectory(task.risks(thetas), np.zeros(len(moved)), moved))
        available.append(task.risks(task.problem.theta[None])[0] - task.least_risk)
    return {
        name: over_seeds(paths)
        | {"gain": np.divide([p.risks[0] - p.risks[-1] for p in paths], available)}
        for name, paths in runs.items()
    }
