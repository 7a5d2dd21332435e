"""Algorithm 3 and Certified-SGD: the certificate as a gate on a step proposed from outside."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball
from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Seed
from riskcert.paper.algorithms.decision import BandTest
from riskcert.paper.certificates.linear import as_local
from riskcert.paper.certificates.problem import LocalProblem
from riskcert.paper.peeling import Allocation, allocate
from riskcert.steps.decision import StepDecision
from riskcert.steps.shuffle import Shuffle

Problem = TypeVar("Problem", bound=LinearProblem | LocalProblem)


def proposal_gate(
    problem: Problem,
    proposal: ArrayLike | Callable[[Problem], ArrayLike],
    radius: float,
    alpha: float = 0.05,
    margin: float = 0.0,
    **options: Any,
) -> StepDecision:
    """Algorithm 3: release one proposed step, or the step that a rule returns, if it is proved.

    The proposal may have been fitted to these very rows: it is judged by a band over the whole
    ball of `radius`, and there is no way to name a smaller region around it.

    Guarantee: a step that lowers the risk by less than `margin` is released with probability at
    most `alpha`. Assumed: the incumbent and `radius` were fixed without the rows.
    """
    if not np.isscalar(radius):
        raise InputError(
            f"radius must be a number, not {radius!r}: a region built around the proposal would "
            "not cover a proposal that saw the rows. For a region fixed beforehand, use "
            "full_ball_step."
        )
    local, ball = as_local(problem), Ball(float(radius))  # type: ignore[arg-type]
    judge = BandTest(local, ball, alpha, margin, options)
    steps = ball.check(proposal(problem) if callable(proposal) else proposal, local.d)
    if len(steps) != 1:
        raise InputError(f"The proposal must be one step of {local.d} entries, not {len(steps)}.")
    return judge.decide(steps[0], "Algorithm 3")


@dataclass(frozen=True, kw_only=True, eq=False)
class CertifiedRun:
    """One decision per mini-batch. All the released steps are safe together, at level `alpha`."""

    decisions: tuple[StepDecision, ...]
    alpha: float

    @property
    def thetas(self) -> Floats:
        """The incumbent, and then the parameters after each mini-batch."""
        return np.array([self.decisions[0].incumbent, *(step.theta for step in self.decisions)])

    @property
    def accepted(self) -> int:
        return sum(step.released for step in self.decisions)


def certified_sgd(
    problem: LinearProblem | LocalProblem,
    learning_rate: float,
    batch_size: int,
    alpha: float = 0.05,
    margin: float = 0.0,
    *,
    radius: float | None = None,
    allocation: Allocation = "uniform",
    rng: Seed = 0,
    **options: Any,
) -> CertifiedRun:
    """One pass of SGD in which Algorithm 3 gates every step.

    Each mini-batch is used once, so each incumbent is independent of the rows that judge its step,
    and the batches share `alpha`. Rows that do not fill a batch are spread over the others. A
    proposal longer than `radius` is shortened; by default no proposal can be.

    Guarantee: with probability at least 1 - alpha, every released step lowers the risk by `margin`.
    """
    check_alpha(alpha)
    check_positive(learning_rate, "learning_rate")
    local = as_local(problem)
    if batch_size not in range(2, local.n + 1):
        raise InputError(f"batch_size must be from 2 to the {local.n} rows, not {batch_size!r}.")
    generator = Shuffle.of(rng).generator()
    batches = np.array_split(generator.permutation(local.n), local.n // batch_size)
    moved, decisions = np.zeros(local.d), []
    for rows, share in zip(batches, allocate(len(batches), allocation), strict=True):
        batch = local.subproblem(rows, moved)
        reach = learning_rate * _longest_gradient(batch) if radius is None else radius
        step = -learning_rate * batch.gradient()
        step *= reach / max(float(np.linalg.norm(step)), reach)
        level = alpha * float(share)
        decisions.append(proposal_gate(batch, step, reach, level, margin, rng=generator, **options))
        moved = moved + decisions[-1].step.ravel()
    return CertifiedRun(decisions=tuple(decisions), alpha=alpha)


def _longest_gradient(problem: LocalProblem) -> float:
    longest = float(problem.limits(1, 0.0).jets[0])
    if not 0 < longest < math.inf:
        raise InputError(
            f"The gradient has no known greatest length. {problem.why_unbounded()}. With a "
            "moment bound, pass radius, the longest step to take."
        )
    return longest
