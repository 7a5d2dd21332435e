"""Algorithms 1 and 2, and the split gate: the certificate as an objective."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from riskcert.bands.regions import Ball, Hull, Region
from riskcert.bands.shuffle import Shuffle
from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Seed
from riskcert.paper.algorithms.decision import AnyProblem, BandTest
from riskcert.paper.algorithms.minimise import least_upper
from riskcert.paper.certificates.linear import as_local
from riskcert.paper.certificates.problem import LocalProblem
from riskcert.paper.peeling import Allocation, Shells
from riskcert.steps.decision import StepDecision

_DESCENT_STEPS = 64


def full_ball_step(
    problem: AnyProblem,
    region: Region,
    alpha: float = 0.05,
    margin: float = 0.0,
    **options: Any,
) -> StepDecision:
    """Algorithm 1: minimise the upper bound over the region, and release if it is <= −margin.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The incumbent, its loss, and rows that it was not trained on.
    region : Ball, Hull or Finite
        The steps that are allowed.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove, which is zero or more.
    **options
        Those of `paper_band`, such as `method` and `order`.

    Returns
    -------
    StepDecision
        Its `theta` holds the new parameters, or the old ones after a retain.

    Notes
    -----
    Guarantee: a step that lowers the risk by less than `margin` is released with probability at
    most `alpha`. Assumed: the rows are i.i.d., and the region was fixed without them.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 2000, [1] * 2000, [0.0], "log", norm_bound=1)
    >>> rc.paper.full_ball_step(problem, rc.Ball(0.5)).theta.round(1)
    array([0.5])
    """
    local = as_local(problem)
    test = BandTest(local, region, alpha, margin, options)
    return test.decide(least_upper(test.band, local.gradient())[0], "Algorithm 1")


def radius_grid_step(
    problem: AnyProblem,
    ball: Ball,
    alpha: float = 0.05,
    margin: float = 0.0,
    *,
    radii: Sequence[float] | None = None,
    allocation: Allocation = "dyadic",
    **options: Any,
) -> StepDecision:
    """Algorithm 2: Algorithm 1 at each of several radii, which share `alpha` by peeling.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The incumbent, its loss, and rows that it was not trained on.
    ball : Ball
        The steps that are allowed.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove, which is zero or more.
    radii : sequence of float, optional
        By default, the ball's radius and four halvings of it.
    allocation : str or sequence of float
        The radii's shares of `alpha`, from the smallest radius up.
    **options
        Those of `paper_band`, such as `method` and `order`.

    Returns
    -------
    StepDecision
        Its `theta` holds the new parameters, or the old ones after a retain.

    Notes
    -----
    Guarantee: a step that lowers the risk by less than `margin` is released with probability at
    most `alpha`. Assumed: the rows are i.i.d., and the radii were fixed without them.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 2000, [1] * 2000, [0.0], "log", norm_bound=1)
    >>> rc.paper.radius_grid_step(problem, rc.Ball(0.5), radii=[0.1, 0.5]).theta.round(1)
    array([0.5])
    """
    check_alpha(alpha)
    if not isinstance(ball, Ball):
        raise InputError(f"Algorithm 2 shrinks a Ball, not {ball!r}.", "Use full_ball_step.")
    grid = ball.radius * 0.5 ** np.arange(5) if radii is None else radii
    shells = Shells(np.sort(grid), allocation)
    if shells.radii[-1] > ball.radius:
        raise InputError(f"The radius {shells.radii[-1]:g} reaches outside {ball!r}.")
    local = as_local(problem)
    options = {"shells": 1} | options | {"rng": Shuffle.of(options.get("rng"))}
    gradient, searches = local.gradient(), []
    for radius, weight in zip(shells.radii, shells.weights, strict=True):
        inner = Ball(radius, ball.basis, feasible=ball.feasible)
        test = BandTest(local, inner, alpha * float(weight), margin, options)
        searches.append((test, *least_upper(test.band, gradient)))
    test, step, _ = min(searches, key=lambda search: search[2])
    return test.decide(step, "Algorithm 2", alpha)


def split_gate(
    problem: AnyProblem,
    radius: float,
    alpha: float = 0.05,
    margin: float = 0.0,
    *,
    family: Literal["hull", "subspace"] = "hull",
    directions: int = 2,
    proposal_share: float = 0.25,
    rng: Seed = None,
    **options: Any,
) -> StepDecision:
    """Build a small continuous family on some rows, and run Algorithm 1 over it on the others.

    The cost in rows depends on `directions`, not on the size of the model.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The incumbent, its loss, and rows that it was not trained on.
    radius : float
        The longest step. The proposing rows run gradient descent within it.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove, which is zero or more.
    family : {"hull", "subspace"}
        The family is the hull of some iterates of that descent, or the ball in their span.
    directions : int
        The number of those iterates.
    proposal_share : float
        The share of the rows that propose.
    rng : int or numpy.random.Generator, optional
        Shuffles the rows. By default a fresh seed is drawn and recorded as `decision.seed`.
    **options
        Those of `paper_band`, such as `method` and `order`.

    Returns
    -------
    StepDecision
        Its `theta` holds the new parameters, or the old ones after a retain.

    Notes
    -----
    Guarantee: a step that lowers the risk by less than `margin` is released with probability at
    most `alpha`. Assumed: the rows are i.i.d., and the radius was fixed without them.
    A given seed assumes what it does in `safe_step`.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 2000, [1] * 2000, [0.0], "log", norm_bound=1)
    >>> rc.paper.split_gate(problem, 0.5, directions=1, rng=0).theta.round(1)
    array([0.5])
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
    shuffle = Shuffle.of(rng)
    order = shuffle.generator().permutation(local.n)
    proposing, certifying = np.split(order, [int(proposal_share * local.n)])
    iterates = _descend(local.subproblem(proposing), radius)
    chosen = iterates[np.linspace(-1, -len(iterates), directions).astype(int)]
    region = Hull(chosen) if family == "hull" else Ball(radius, chosen.T)
    test = BandTest(local.subproblem(certifying), region, alpha, margin, options | {"rng": shuffle})
    step, _ = least_upper(test.band, test.problem.gradient())
    return replace(test.decide(step, "split gate", shuffled=True), n=local.n)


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
