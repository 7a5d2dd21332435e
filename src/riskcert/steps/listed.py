"""Steps fixed without the sample, each bounded directly at its own share of alpha."""

import numpy as np

from riskcert.bands.regions import Finite, Region
from riskcert.bounds.dirichlet import dirichlet_upper, rough_upper
from riskcert.bounds.mean_bounds import summarize
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats
from riskcert.steps.problem import StepBounds, StepProblem, changes, moves

_VALUES_AT_ONCE = 1 << 24


def listed(task: StepProblem, steps: Floats, shares: Floats) -> list[StepBounds]:
    """The proved step with the best estimate, or else the one that comes closest.

    Steps are ranked by rough bounds, which can only forgo a release, and then bounded exactly.
    """
    ranges, levels = task.ranges(steps), task.level * shares
    usable = np.flatnonzero(steps.any(axis=1) & np.isfinite(ranges))
    if not (usable.size and task.sample.units):
        return []
    batches = np.array_split(usable, 1 + usable.size * task.sample.units // _VALUES_AT_ONCE)
    summaries = {
        index: summary_within(values, ranges[index], levels[index])
        for batch in batches
        if batch.size
        for index, values in zip(batch.tolist(), task.values(steps[batch]), strict=True)
    }
    rough = {i: rough_upper(summary, ranges[i], levels[i]) for i, summary in summaries.items()}

    def bound(i: int) -> StepBounds:
        summary, most, level = summaries[i], float(ranges[i]), float(levels[i])
        lower, upper = (dirichlet_upper(side, most, level) for side in (-summary, summary))
        return StepBounds(steps[i], -lower, summary.mean, upper)

    for i in sorted(summaries, key=lambda i: summaries[i].mean):
        hopeful = rough[i] <= 0.2 * (rough[i] - summaries[i].mean)
        if hopeful and (found := bound(i)).upper <= 0:
            return [found]
    return [bound(min(rough, key=lambda i: rough[i]))]


def summary_within(values: Floats, most: float, level: float) -> Summary:
    """Exact values are at most `most` in size, but a difference of large losses may round past."""
    return summarize(np.clip(values, -most, most), level)


def direct(task: StepProblem, region: Finite, ranked: bool) -> list[StepBounds]:
    """Every feasible step of a list. If `ranked`, those best on the pilot get more of alpha."""
    steps = allowed(region, region.vertices)
    shares = np.ones(len(steps))
    if ranked:
        shares[np.argsort(pilot_totals(task, steps))] /= np.arange(1, len(steps) + 1)
    return listed(task, steps, shares / shares.sum())


def allowed(region: Region, steps: Floats) -> Floats:
    """Of steps that lie in the region's shape, those that are feasible and not null."""
    steps = steps[steps.any(axis=1)]
    return steps[region.contains(steps)] if region.feasible and len(steps) else steps


def pilot_totals(task: StepProblem, steps: Floats) -> Floats:
    """Each step's total change in loss on the pilot."""
    parts = task.pilot.chunks(len(steps)) if len(steps) else ()
    return sum((changes(p, moves(p, steps)).sum(axis=1) for p in parts), np.zeros(len(steps)))


def split(task: StepProblem) -> list[StepBounds]:
    """Three steps fitted to the pilot. Without convexity, short ones have no advantage."""
    learner = task.learner()
    shares = [0.6, 0.2, 0.2] if task.problem.loss.convex else [0.1, 0.4, 0.5]
    return listed(task, learner.three_lengths(learner.propose()), np.array(shares))
