"""`safe_step`: its arguments, and the choice of proof."""

from typing import Any

import numpy as np

from riskcert.bands.envelope import GUARD_SHARE
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Finite, Region, check_region
from riskcert.bands.shuffle import Shuffle
from riskcert.core.arguments import check_alpha, check_finite
from riskcert.core.errors import InputError
from riskcert.core.types import Seed
from riskcert.data.frames import by_name
from riskcert.metrics.losses.margins import ScoreZeroOne
from riskcert.steps.decision import StepDecision
from riskcert.steps.listed import direct, split
from riskcert.steps.problem import StepProblem
from riskcert.steps.progressive import progressive
from riskcert.steps.search import decide_on_band

_PILOT_SHARES = {"progressive": 0.04, "split": 0.4, "direct": 0.0}
_USE_AUTO = 'Use method="auto".'
METHODS = ("auto", *_PILOT_SHARES, "band")


def safe_step(
    problem: LinearProblem,
    region: Region,
    alpha: float = 0.05,
    margin: float = 0.0,
    rng: Seed | Shuffle = None,
    *,
    guard: bool = False,
    proposal: LinearProblem | tuple[Any, Any] | None = None,
    method: str = "auto",
) -> StepDecision:
    """The best step in the coefficients that is proved to lower the risk, or no step.

    Parameters
    ----------
    problem : LinearProblem
        The incumbent, its loss, and rows that it was not trained on.
    region : Ball, Hull or Finite
        The steps that are allowed.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove. A negative one allows that much harm.
    rng : int or numpy.random.Generator, optional
        Shuffles the rows. By default a fresh seed is drawn and recorded as `decision.seed`.
    guard : bool
        Do without `norm_bound`. The step then serves only rows within limits that are set on a
        part of the sample, and `decision.apply` enforces them.
    proposal : LinearProblem or (X, y), optional
        Further rows, which help to choose the step and certify nothing. They may be the
        incumbent's training rows.
    method : {"auto", "progressive", "split", "direct", "band"}
        The proof, as docs/steps.md describes. "auto" looks only at the loss and the region.

    Returns
    -------
    StepDecision
        Its `theta` holds the new coefficients, or the old ones after a retain.

    Notes
    -----
    Guarantee: P(true change <= upper) >= 1 - alpha, and separately so for `lower`.
    Assumed: the rows (or groups) are i.i.d., and every other argument was fixed without them.
    With a fresh seed they may be in any order. A given seed must have been drawn at random, or
    the order of the rows must be unrelated to their values. Each run spends `alpha`.

    Examples
    --------
    >>> import numpy as np, riskcert as rc
    >>> X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.0, 0.0], "log", norm_bound=1.5)
    >>> decision = rc.safe_step(problem, rc.Ball(1.0), rng=0)
    >>> decision.released, decision.theta.round().tolist()[0], decision.seed
    (True, 1.0, 0)
    """
    check_arguments(problem, region, alpha)
    check_finite(margin, "margin")
    method = _choose(method, problem, region)
    if method == "band":
        if guard or proposal is not None:
            raise InputError(
                'The method "band" takes neither `guard` nor `proposal`.',
                "Leave them out.",
                _USE_AUTO,
            )
        return decide_on_band(problem, region, alpha, margin)
    task = StepProblem.arrange(
        problem,
        region,
        alpha=alpha,
        margin=margin,
        guard=guard,
        proposal=as_proposal(proposal, problem),
        pilot_share=max(_PILOT_SHARES[method], GUARD_SHARE * guard),
        rng=rng,
    )
    with np.errstate(over="ignore", invalid="ignore"):  # A step that overflows is never proved.
        if isinstance(region, Finite):
            bounds = direct(task, region, ranked=proposal is not None)
        else:
            bounds = split(task) if method == "split" else progressive(task, task.learner())
    return task.decide(bounds, method)


def check_arguments(problem: LinearProblem, region: Region, alpha: float) -> None:
    if not isinstance(problem, LinearProblem):
        raise InputError(f"The problem must be a LinearProblem, not {type(problem).__name__}.")
    check_region(region)
    region.span(problem.d)
    check_alpha(alpha)


def can_average(problem: LinearProblem, region: Region) -> bool:
    """Whether an average of steps is sure to be allowed, and as good as their average risk."""
    return problem.loss.convex and region.feasible is None and not isinstance(region, Finite)


def as_proposal(
    rows: LinearProblem | tuple[Any, Any] | None, problem: LinearProblem
) -> LinearProblem | None:
    if rows is None:
        return None
    if not isinstance(rows, LinearProblem):
        if not (isinstance(rows, tuple | list) and len(rows) == 2):
            raise InputError("proposal must be a LinearProblem or a pair (X, y).")
        X = by_name(rows[0], problem.feature_names, "The X of `proposal`")
        loss = "zero_one" if isinstance(problem.loss, ScoreZeroOne) else problem.loss
        classes = None if problem.classes in (("0", "1"), ("-1", "1")) else problem.classes
        rows = LinearProblem(X, rows[1], problem.theta, loss, classes=classes)
    if not np.array_equal(rows.theta, problem.theta) or rows.loss.name != problem.loss.name:
        raise InputError(
            "The proposal rows must have the problem's coefficients and loss.",
            "Pass them as a pair (X, y) to have that done.",
        )
    if _same_rows(rows, problem):
        raise InputError(
            "The proposal rows are the rows that would certify, so a step fitted to noise would "
            "pass.",
            "Leave `proposal` out: the rows are then shared safely between the two jobs.",
        )
    return rows


def _same_rows(one: LinearProblem, other: LinearProblem) -> bool:
    """Catches the slip of passing one sample twice, in any order; other overlap cannot be seen."""
    if not np.array_equal(np.sort(one.y), np.sort(other.y)):
        return False
    probe = np.random.default_rng(0).normal(size=(1, one.d))
    ours, theirs = (
        np.sort(np.concatenate([part.moves(probe).ravel() for part in rows.chunks()]))
        for rows in (one, other)
    )
    return np.allclose(ours, theirs, rtol=0, atol=1e-6 * np.abs(ours).max())


def _choose(method: str, problem: LinearProblem, region: Region) -> str:
    """The method, from the loss and the region alone."""
    finite = isinstance(region, Finite)
    if method == "auto":
        return "direct" if finite else "progressive" if can_average(problem, region) else "split"
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}.", f"Choose from {', '.join(METHODS)}.")
    if method != "band" and finite != (method == "direct"):
        needs = "a Ball or a Hull" if finite else "a Finite region"
        raise InputError(f"The method {method!r} needs {needs}, not {region!r}.", _USE_AUTO)
    if method == "progressive" and not problem.loss.convex:
        raise InputError(
            f"Progressive validation needs a convex loss, which {problem.loss.name} is not.",
            _USE_AUTO,
        )
    return method
