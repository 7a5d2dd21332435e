"""`safe_path`: a run of steps, each proved not to raise the risk, on one sample and one alpha."""

import bisect
import dataclasses
import math

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Finite, Region
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Seed
from riskcert.steps.decision import PathDecision, StepDecision
from riskcert.steps.learner import Learner
from riskcert.steps.listed import allowed, listed, pilot_totals, summary_within
from riskcert.steps.problem import StepProblem
from riskcert.steps.progressive import progressive
from riskcert.steps.safe_step import as_proposal, can_average, check_arguments

_SHARES = np.array([0.2, 0.2, 0.6])
"""For a short, a middling and a full destination."""

_STOPS_SHARE = 0.05
"""The part of a destination's share that pays for the stops before it, which gain nothing more."""


def safe_path(
    problem: LinearProblem,
    region: Region,
    alpha: float = 0.05,
    max_steps: int = 60,
    rng: Seed = None,
    *,
    guard: bool = False,
    proposal: LinearProblem | tuple[object, object] | None = None,
) -> PathDecision:
    """A run of coefficients, from the incumbent's on, each proved no worse than the one before.

    The destination is certified first, since a greedy run of short steps stalls where the next
    one can no longer be proved. The way there is then cut into equal steps for as long as the
    rest of it is still proved to lower the risk. The last step covers that rest.

    Parameters
    ----------
    problem : LinearProblem
        The incumbent, its loss, and rows that it was not trained on.
    region : Ball, Hull or Finite
        Every point of the path, less the incumbent, lies in it.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    max_steps : int
        The most steps that the way is cut into.
    rng : int or numpy.random.Generator, optional
        Shuffles the rows. By default a fresh seed is drawn and recorded as `decision.seed`.
    guard : bool
        Do without `norm_bound`, as in `safe_step`.
    proposal : LinearProblem or (X, y), optional
        Further rows, which help to choose the path and certify nothing.

    Returns
    -------
    PathDecision
        Its `thetas` holds the path.

    Notes
    -----
    Guarantee: with probability at least 1 - alpha, no step raises the risk and the whole change
    is at most `upper`. The assumptions are those of `safe_step`.

    Examples
    --------
    >>> import numpy as np, riskcert as rc
    >>> X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.0, 0.0], "log", norm_bound=1.5)
    >>> rc.safe_path(problem, rc.Ball(1.0), max_steps=4, rng=0).thetas.shape
    (5, 2)
    """
    check_arguments(problem, region, alpha)
    if not (isinstance(max_steps, int | np.integer) and 1 <= max_steps <= 10_000):
        raise InputError(f"max_steps must be a whole number from 1 to 10,000, not {max_steps!r}.")
    task = StepProblem.arrange(
        problem,
        region,
        alpha=alpha,
        margin=0.0,
        guard=guard,
        proposal=as_proposal(proposal, problem),
        pilot_share=0.25,
        rng=rng,
    )
    with np.errstate(over="ignore", invalid="ignore"):  # A step that overflows is never proved.
        if isinstance(region, Finite):
            return _through_list(task, region, max_steps)
        learner = task.learner()
        moved = task.sample.units // 3 if proposal is None else 0
        left = task.sample.units - moved
        if can_average(problem, region) and not _easily_proved(task, learner, left):
            decision = task.decide(progressive(task, learner, _SHARES), "progressive")
            return _path(task, decision, np.empty((0, problem.d)))
        learner.fit(task.sample.take(slice(moved)))
        rest = slice(moved, None)
        task = dataclasses.replace(task, sample=task.sample.take(rest), mass=task.mass[rest])
        ends = learner.three_lengths(learner.propose())
        decision = task.decide(listed(task, ends, (1 - _STOPS_SHARE) * _SHARES), "split")
        if not decision.released:
            return _path(task, decision, ends[:0])
        end = decision.step.ravel()
        level = task.level * _STOPS_SHARE * _SHARES[(ends == end).all(axis=1)].max()
        if problem.loss.convex:
            stops = _along_ray(task, end, max_steps, level)
        else:
            pieces = min(max_steps, 4)  # Shorter steps change too few decisions to be proved.
            stops = np.arange(1, pieces)[:, None] / pieces * end
            stops = _in_order(task, allowed(region, stops), end, level)
        return _path(task, decision, allowed(region, stops))


def _easily_proved(task: StepProblem, learner: Learner, units: int) -> bool:
    """Whether the pilot suggests that this many units will prove its full step with ease."""
    proposal = learner.propose()
    step = learner.project(proposal.full)[None]
    changes, units = learner.changes(step)[0], max(units, 1)
    fresh = changes.mean() * proposal.shrink / (2 - proposal.shrink)  # Less the pilot's optimism.
    return bool(fresh + 3 * changes.std() / math.sqrt(units) + 4 * task.ranges(step)[0] / units < 0)


def _downhill(task: StepProblem, start: Floats, end: Floats, level: float) -> bool:
    """Whether the sample proves, at that level, that `end` is no worse than `start`."""
    before, after = task.values(np.array([start, end]))
    most = task.gap(start, end)
    upper = dirichlet_upper(summary_within(after - before, most, level), most, level)
    return upper + task.rounding <= 0


def _along_ray(task: StepProblem, end: Floats, pieces: int, level: float) -> Floats:
    """Stops up to the last from which `end` is downhill. By convexity, so is all the way there."""
    fractions = np.arange(1, pieces) / pieces
    proved = bisect.bisect(fractions, False, key=lambda s: not _downhill(task, s * end, end, level))
    return fractions[:proved, None] * end


def _in_order(task: StepProblem, stops: Floats, end: Floats, level: float) -> Floats:
    """The stops before the first that is not proved to lie between its predecessor and `end`."""
    previous = 0 * end
    for index, stop in enumerate(stops):
        if not (_downhill(task, previous, stop, level) and _downhill(task, stop, end, level)):
            return stops[:index]
        previous = stop
    return stops


def _through_list(task: StepProblem, region: Finite, max_steps: int) -> PathDecision:
    """The listed steps that do best on the pilot are the destinations, and the next the stops."""
    steps = allowed(region, region.vertices)
    totals = pilot_totals(task, steps)
    steps, totals = steps[np.argsort(totals)], np.sort(totals)
    shares = 1 / np.arange(1, len(steps) + 1)
    shares /= shares.sum()
    decision = task.decide(listed(task, steps, (1 - _STOPS_SHARE) * shares), "direct")
    if not decision.released:
        return _path(task, decision, steps[:0])
    end = decision.step.ravel()
    rank = int((steps == end).all(axis=1).argmax())
    stops = steps[(totals > totals[rank]) & (totals < 0)][::-1]
    stops = _in_order(task, stops[: max_steps - 1], end, task.level * _STOPS_SHARE * shares[rank])
    return _path(task, decision, stops)


def _path(task: StepProblem, decision: StepDecision, stops: Floats) -> PathDecision:
    theta = task.problem.theta
    thetas = [theta, *(theta + stop.reshape(theta.shape) for stop in stops)]
    if decision.released:
        thetas.append(theta + decision.step)
    return PathDecision(**vars(decision), thetas=np.array(thetas))
