"""Algorithm 3 and Certified-SGD: the certificate as a gate on a step proposed from outside."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.regions import Ball
from riskcert.bands.shuffle import Shuffle
from riskcert.core.arguments import check_alpha, check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Seed
from riskcert.paper.algorithms.decision import AnyProblem, BandTest
from riskcert.paper.certificates.linear import as_local
from riskcert.paper.certificates.problem import LocalProblem
from riskcert.paper.peeling import Allocation, allocate
from riskcert.steps.decision import PathDecision, StepDecision, bounded_change

Problem = TypeVar("Problem", bound=AnyProblem)


def proposal_gate(
    problem: Problem,
    proposal: ArrayLike | Callable[[Problem], ArrayLike],
    radius: float,
    alpha: float = 0.05,
    margin: float = 0.0,
    **options: Any,
) -> StepDecision:
    """Algorithm 3: release one proposed step, or the step that a rule returns, if it is proved.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The incumbent, its loss, and rows that it was not trained on.
    proposal : array or callable
        The step, or a function from the problem to it. It may have been fitted to these very
        rows, since it is judged by a band over the whole ball.
    radius : float
        The radius of that ball.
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
    most `alpha`. Assumed: the rows are i.i.d., and the radius was fixed without them.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 2000, [1] * 2000, [0.0], "log", norm_bound=1)
    >>> rc.paper.proposal_gate(problem, [0.3], radius=0.5).theta
    array([0.3])
    """
    if not np.isscalar(radius):
        raise InputError(
            f"radius must be a number, not {radius!r}: a region built around the proposal would "
            "not cover a proposal that saw the rows.",
            "For a region fixed beforehand, use full_ball_step.",
        )
    local, ball = as_local(problem), Ball(float(radius))  # type: ignore[arg-type]
    test = BandTest(local, ball, alpha, margin, options)
    steps = ball.check(proposal(problem) if callable(proposal) else proposal, local.d)
    if len(steps) != 1:
        raise InputError(f"The proposal must be one step of {local.d} entries, not {len(steps)}.")
    return test.decide(steps[0], "Algorithm 3")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CertifiedRun(PathDecision):
    """A pass of Certified-SGD. All its released steps are safe together, at level `alpha`.

    It has the attributes of `PathDecision`, with one entry of `thetas` after each mini-batch. The
    bounds are the sums of those of the released steps, or those of the step that came closest.

    Attributes
    ----------
    decisions : tuple of StepDecision
        The decision on each mini-batch.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 2000, [1] * 2000, [0.0], "log", norm_bound=1)
    >>> run = rc.paper.certified_sgd(problem, learning_rate=0.5, batch_size=1000, rng=0)
    >>> [decision.alpha for decision in run.decisions]
    [0.025, 0.025]
    """

    decisions: tuple[StepDecision, ...]

    @classmethod
    def of(cls, decisions: Sequence[StepDecision], alpha: float) -> "CertifiedRun":
        first = decisions[0]
        released = [step for step in decisions if step.released]
        shown = released or [min(decisions, key=lambda step: step.upper)]
        sums: dict[str, Any] = {
            name: sum(getattr(step, name) for step in shown)
            for name in ("lower", "estimate", "upper", "candidate")
        }
        whole: dict[str, Any] = {
            "candidate": sums.pop("candidate"),
            "alpha": alpha,
        } | bounded_change(
            first.criteria[0].metric,
            first.criteria[0].incumbent,
            released=bool(released),
            **sums,
            margin=first.margin,
            n=sum(step.n for step in decisions),
        )
        thetas = np.array([*(step.incumbent for step in decisions), decisions[-1].theta])
        return cls(**vars(first) | whole, thetas=thetas, decisions=tuple(decisions))

    @property
    def accepted(self) -> int:
        """The number of steps that were released."""
        return sum(step.released for step in self.decisions)


def certified_sgd(
    problem: AnyProblem,
    learning_rate: float,
    batch_size: int,
    alpha: float = 0.05,
    margin: float = 0.0,
    *,
    radius: float | None = None,
    allocation: Allocation = "uniform",
    rng: Seed = None,
    **options: Any,
) -> CertifiedRun:
    """One pass of SGD in which Algorithm 3 gates every step.

    Each mini-batch is used once, so each incumbent is independent of the rows that judge its step.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The incumbent, its loss, and rows that it was not trained on.
    learning_rate : float
        A step is this multiple of the mini-batch's gradient.
    batch_size : int
        The rows in a mini-batch. Those that do not fill one are spread over the others.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove, which is zero or more.
    radius : float, optional
        A longer proposal is shortened to this. By default, it is the longest that one can be.
    allocation : str or sequence of float
        The mini-batches' shares of `alpha`.
    rng : int or numpy.random.Generator, optional
        Shuffles the rows. By default a fresh seed is drawn and recorded as `decision.seed`.
    **options
        Those of `paper_band`, such as `method` and `order`.

    Returns
    -------
    CertifiedRun
        The whole path, and the decision on each mini-batch.

    Notes
    -----
    Guarantee: with probability at least 1 - alpha, every released step lowers the risk by
    `margin`. Assumed: the rows are i.i.d.; a given seed assumes what it does in `safe_step`.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 2000, [1] * 2000, [0.0], "log", norm_bound=1)
    >>> run = rc.paper.certified_sgd(problem, learning_rate=0.5, batch_size=1000, rng=0)
    >>> run.accepted, run.thetas.ravel().round(2)
    (2, array([0.  , 0.25, 0.47]))
    """
    check_alpha(alpha)
    check_positive(learning_rate, "learning_rate")
    local = as_local(problem)
    if batch_size not in range(2, local.n + 1):
        raise InputError(f"batch_size must be from 2 to the {local.n} rows, not {batch_size!r}.")
    shuffle = Shuffle.of(rng)
    batches = np.array_split(shuffle.generator().permutation(local.n), local.n // batch_size)
    moved, decisions = np.zeros(local.d), []
    for rows, share in zip(batches, allocate(len(batches), allocation), strict=True):
        batch = local.subproblem(rows, moved)
        longest = learning_rate * _longest_gradient(batch) if radius is None else radius
        step = -learning_rate * batch.gradient()
        step *= longest / max(float(np.linalg.norm(step)), longest)
        level = alpha * float(share)
        test = BandTest(batch, Ball(longest), level, margin, options | {"rng": shuffle})
        decisions.append(test.decide(step, "Algorithm 3", shuffled=True))
        moved = moved + decisions[-1].step.ravel()
    return CertifiedRun.of(decisions, alpha)


def _longest_gradient(problem: LocalProblem) -> float:
    longest = float(problem.limits(1, 0.0).jets[0])
    if not 0 < longest < math.inf:
        raise InputError(
            "The gradient has no known greatest length.",
            f"{problem.why_unbounded()}.",
            "With a moment bound, pass `radius`, the longest step to take.",
        )
    return longest
