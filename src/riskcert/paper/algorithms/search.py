"""Algorithms 1 and 2, and the split gate: the certificate as an objective."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball, Hull, Region
from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Seed
from riskcert.paper.algorithms.decision import BandTest
from riskcert.paper.algorithms.minimise import least_upper
from riskcert.paper.certificates.linear import as_local
from riskcert.paper.certificates.problem import LocalProblem
from riskcert.paper.peeling import Allocation, Shells
from riskcert.steps.decision import StepDecision
from riskcert.steps.shuffle import Shuffle

_DESCENT_STEPS = 64


def full_ball_step(
    problem: LinearProblem | LocalProblem,
    region: Region,
    alpha: float = 0.05,
    margin: float = 0.0,
    **options: Any,
) -> StepDecision:
    """Algorithm 1: minimise the upper bound over the region, and release if it is <= −margin.

    Guarantee: a step that lowers the risk by less than `margin` is released with probability at
    most `alpha`. `options` are those of `paper_band`, such as `method` and `order`.
    """
    local = as_local(problem)
    judge = BandTest(local, region, alpha, margin, options)
    return judge.decide(least_upper(judge.band, local.gradient())[0], "Algorithm 1")


def radius_grid_step(
    problem: LinearProblem | LocalProblem,
    ball: Ball,
    alpha: float = 0.05,
    margin: float = 0.0,
    *,
    radii: Sequence[float] | None = None,
    allocation: Allocation = "dyadic",
    **options: Any,
) -> StepDecision:
    """Algorithm 2: Algorithm 1 at each of several radii, which share `alpha` by peeling.

    `radii` default to the ball's and four halvings of it. `allocation` gives their shares from the
    smallest radius up. The guarantee is that of `full_ball_step`.
    """
    check_alpha(alpha)
    if not isinstance(ball, Ball):
        raise InputError(f"Algorithm 2 shrinks a Ball, not {ball!r}. Use full_ball_step.")
    grid = ball.radius * 0.5 ** np.arange(5) if radii is None else radii
    shells = Shells(np.sort(grid), allocation)
    if shells.radii[-1] > ball.radius:
        raise InputError(f"The radius {shells.radii[-1]:g} reaches outside {ball!r}.")
    local = as_local(problem)
    gradient, trials = local.gradient(), []
    for radius, weight in zip(shells.radii, shells.weights, strict=True):
        inner = Ball(radius, ball.basis, feasible=ball.feasible)
        judge = BandTest(local, inner, alpha * float(weight), margin, {"shells": 1} | options)
        trials.append((judge, *least_upper(judge.band, gradient)))
    judge, step, _ = min(trials, key=lambda trial: trial[2])
    return judge.decide(step, "Algorithm 2", alpha)


def split_gate(
    problem: LinearProblem | LocalProblem,
    radius: float,
    alpha: float = 0.05,
    margin: float = 0.0,
    *,
    family: Literal["hull", "subspace"] = "hull",
    directions: int = 2,
    proposal_share: float = 0.25,
    rng: Seed = 0,
    **options: Any,
) -> StepDecision:
    """Build a small continuous family on some rows, and run Algorithm 1 over it on the others.

    A random `proposal_share` of the rows runs gradient descent within `radius`. The family is the
    hull of `directions` of its iterates, or the ball in their span. The guarantee is that of
    `full_ball_step`, and its cost depends on `directions`, not on the size of the model.
    """
    check_positive(radius, "radius")
    local = as_local(problem)
    if family not in ("hull", "subspace"):
        raise InputError(f'family must be "hull" or "subspace", not {family!r}.')
    if directions not in range(1, _DESCENT_STEPS + 1):
        raise InputError(f"directions must be from 1 to {_DESCENT_STEPS}, not {directions!r}.")
    if not 1 <= proposal_share * local.n <= local.n - 2:
        raise InputError(
            f"proposal_share={proposal_share!r} of {local.n} rows must leave at least one row to "
            "propose and two to certify."
        )
    generator = Shuffle.of(rng).generator()
    proposing, certifying = np.split(
        generator.permutation(local.n), [int(proposal_share * local.n)]
    )
    iterates = _descend(local.subproblem(proposing), radius)
    chosen = iterates[np.linspace(-1, -len(iterates), directions).astype(int)]
    region = Hull(chosen) if family == "hull" else Ball(radius, chosen.T)
    decision = full_ball_step(
        local.subproblem(certifying), region, alpha, margin, rng=generator, **options
    )
    return replace(decision, n=local.n, method=decision.method.replace("Algorithm 1", "split gate"))


def _descend(problem: LocalProblem, radius: float) -> Floats:
    """The iterates of normalised subgradient descent in the ball, as steps from the incumbent."""
    step, iterates = np.zeros(problem.d), []
    for count in range(1, _DESCENT_STEPS + 1):
        gradient = problem.subproblem(slice(None), step).gradient()
        if not gradient.any():
            if step.any():
                iterates.append(step)
                continue
            gradient = np.ones(problem.d)  # These rows favour no direction, so any will do.
        step = step - gradient * (radius / (count * np.linalg.norm(gradient)))
        step = step * (radius / max(float(np.linalg.norm(step)), radius))
        iterates.append(step)
    return np.array(iterates)
