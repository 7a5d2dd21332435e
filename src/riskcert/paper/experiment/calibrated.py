"""The paper's three methods, with its calibrated score.

The score multiplies the Bernstein radii by 0.15 and is reused along the path. It is no
certificate, and nothing outside this reproduction uses it.
"""

import math
from collections.abc import Iterable

import numpy as np

from riskcert.bands.regions import Ball
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.paper.certificates.decomposition import Decomposition
from riskcert.paper.certificates.linear import LinearScores
from riskcert.paper.certificates.taylor import polar_entropy
from riskcert.paper.experiment.hinge_task import (
    LEARNING_RATE,
    NORM_BOUND,
    ROWS,
    SEEDS,
    STEPS,
    Task,
    Trajectory,
)

BATCH_SIZES = (16, 32, 64, 128, 256, 512)
TABLE_BATCH_SIZE = 64
METHODS = {"sgd": "Raw SGD", "gate": "Gate", "full_ball": "Full-Ball"}
MULTIPLIER, BUDGET = 0.15, 1.0

_ANGLES = 2 * np.pi * np.arange(64) / 64
GRID = np.concatenate(
    [r * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) for r in (0.02, 0.05, 0.1, 0.2, 0.4)]
)
"""The polar grid, less its null step."""
_EVERY_PROPOSAL = Ball(LEARNING_RATE * NORM_BOUND)

Runs = dict[str, list[Trajectory]]
"""For each method, one trajectory per seed."""


def score(batch: LinearScores, steps: Floats) -> Floats:
    """The endpoint (80), with the polar budget (71) and the finite-list crossing term (36)."""
    n = batch.n
    terms = Decomposition(batch, _EVERY_PROPOSAL).terms(steps)
    scale = NORM_BOUND * np.linalg.norm(steps, axis=1)
    taylor_budget = 2 + BUDGET + math.log(2) + polar_entropy(1, 2, 1.0, 1 / n)
    crossing_budget = 1 + BUDGET + math.log(2 * (len(GRID) + 1))
    return np.sum(
        [
            term.mean(axis=1)
            + MULTIPLIER * (term.std(axis=1) * math.sqrt(budget / n) + scale * budget / n)
            for term, budget in ((terms.taylor, taylor_budget), (terms.crossing, crossing_budget))
        ],
        axis=0,
    )


def run(task: Task, batch_size: int, method: str) -> Trajectory:
    """One method on one seed. The mini-batches depend on the seed and their size alone."""
    rng = np.random.default_rng([task.seed, batch_size])
    whole = LinearScores(task.problem)
    thetas, scores = np.zeros((STEPS + 1, 2)), np.zeros(STEPS)
    released = np.zeros(STEPS, dtype=bool)
    for t in range(STEPS):
        batch = whole.subproblem(rng.choice(ROWS, batch_size, replace=False), thetas[t])
        steps = GRID if method == "full_ball" else -LEARNING_RATE * batch.gradient()[None]
        values = score(batch, steps)
        best = values.argmin()
        released[t] = method == "sgd" or values[best] <= 0
        thetas[t + 1] = thetas[t] + released[t] * steps[best]
        scores[t] = values[best] if released[t] else 0.0
    return Trajectory(task.risks(thetas), scores, released)


def sweep(batch_sizes: Iterable[int] = BATCH_SIZES, seeds: int = SEEDS) -> dict[int, Runs]:
    """All methods at each batch size."""
    results: dict[int, Runs] = {size: {method: [] for method in METHODS} for size in batch_sizes}
    for size in results:
        if not 2 <= size <= ROWS:
            raise InputError(f"The batch size must be from 2 to the {ROWS:,} rows, not {size}.")
    for task in map(Task, range(seeds)):
        for size, runs in results.items():
            for method, trajectories in runs.items():
                trajectories.append(run(task, size, method))
    return results
