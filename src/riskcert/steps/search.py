"""The best step that a band proves. A band holds everywhere, so the search may use its rows."""

import math

import numpy as np

from riskcert.bands.build import sharp_band
from riskcert.bands.envelope import Envelope
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Finite, Region
from riskcert.core.types import Floats
from riskcert.core.winner import pick_winner
from riskcert.steps.decision import StepDecision
from riskcert.steps.learner import Learner
from riskcert.steps.listed import allowed
from riskcert.steps.problem import StepBounds, step_decision

_FRACTIONS = np.append(np.linspace(1, 0.2, 9), 0.2 * 0.7 ** np.arange(1, 8))


def decide_on_band(
    problem: LinearProblem, region: Region, alpha: float, margin: float
) -> StepDecision:
    """Among steps along the best directions found, the proved one with the best estimate."""
    band = sharp_band(problem, region, alpha, side="upper")
    with np.errstate(over="ignore", invalid="ignore"):
        steps = allowed(region, _candidates(problem, region))
    step, lower, estimate, upper = np.zeros(problem.d), -math.inf, 0.0, math.inf
    if len(steps):
        uppers, estimates = band.upper(steps), band.estimate(steps)
        winner = pick_winner(range(len(steps)), estimates.item, lambda i: uppers[i] <= -margin)
        best = uppers.argmin() if winner is None else winner
        step, estimate, upper = steps[best], float(estimates[best]), float(uppers[best])
        lower = float(sharp_band(problem, region, alpha).lower(step)[0])
    found, released = StepBounds(step, lower, estimate, upper), upper <= -margin
    return step_decision(
        problem, found, released=released, margin=margin, alpha=alpha, method="band"
    )


def _candidates(problem: LinearProblem, region: Region) -> Floats:
    if isinstance(region, Finite):
        return region.vertices
    shuffled = problem.take(np.random.default_rng(0).permutation(problem.units))
    declared = problem.norm_bound is not None
    envelope = Envelope.declared(problem) if declared else Envelope.around(shuffled, problem.units)
    ends = []
    for horizon in problem.units, 1 + problem.units // 16:  # The shorter sets a heavier ridge.
        learner = Learner(problem, region, envelope, horizon).fit(shuffled)
        proposal = learner.propose()
        for step in proposal.first, proposal.full:
            ends.append(learner.project(step / proposal.shrink))
    return np.vstack([_FRACTIONS[:, None] * end for end in np.unique(ends, axis=0)])
