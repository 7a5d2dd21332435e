"""What a pilot says about the mean that decides a gate, in holdouts of any size.

A guard's limit, and the largest value under `trim`, grow with the sample. So the pilot is cut off
at a series of ranks: at rank r, each limit is the pilot's r-th largest, and only the units within
the limits count.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from riskcert.bounds import trimming
from riskcert.core.types import Bools, Floats, Ints
from riskcert.core.updates import Choice
from riskcert.data.rows import Rows
from riskcert.data.units import whole
from riskcert.gating.assessment import Assessment
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import Predictions
from riskcert.metrics.setup import Mixture

SAMPLES = 2_000
"""How many holdouts a forecast imagines."""
NORMAL = ndtri((np.arange(SAMPLES) + 0.5) / SAMPLES)
_RANKS, _BUCKETS = 28, 512


@dataclass(frozen=True, kw_only=True)
class Cutoffs:
    """The values that each choice's test bounds, as arrays of shape (ranks, choices).

    The test passes if their mean is proved to be at most `bar`. `share` is the part of the units
    within the limits that the guard serves, and no other unit exceeds `bar` by more than `idle`.
    Under a closed guard, `least` stands for the smallest values, which the gate leaves out.
    `noise` holds standard normal errors of the means in `SAMPLES` imagined holdouts, correlated as
    the pilot's values are. `differing` counts the units that the first choice changes.
    """

    ranks: Ints
    share: Floats
    mean: Floats
    deviation: Floats
    skewness: Floats
    low: Floats
    high: Floats
    least: Floats
    null: Bools
    level: Floats
    closed: Bools
    guards: Ints
    bar: float
    idle: float
    noise: Floats
    differing: int

    @classmethod
    def of(cls, assessment: Assessment, rows: Rows, choices: Sequence[Choice]) -> "Cutoffs":
        policy, count = assessment.policy, assessment.units[None]
        metric, criterion, setup = policy.main, policy.criteria[0], policy.setup
        assert isinstance(metric, MeanMetric)
        predictions, units = Predictions(rows, setup), whole(rows, setup.pooled)
        varies = setup.guard is not None or setup.trim
        ranks = np.unique(np.geomspace(1, count, _RANKS if varies else 1).round()).astype(np.intp)
        inside, demand = metric.demand_inside(criterion), metric.linear_demand(criterion)
        used = {index for choice in choices for index, _ in choice.update.ray if setup.guard}
        guarded = {i: _cut(_by_unit(predictions.max_change(i), rows), ranks) for i in used}

        sums, ends = (
            np.zeros((5, ranks.size, len(choices))),
            np.zeros((3, ranks.size, len(choices))),
        )
        samples, differing = [], 0
        for place, (update, closed) in enumerate(choices):
            change, excess = metric.row_terms(predictions, update.weights, criterion)
            differing = differing or int(np.count_nonzero(units.values(change)))
            samples.append(values := units.values(change if excess is None else excess))
            cuts = [guarded[index] for index in update.weights if guarded]
            cuts = cuts or [_cut(values if setup.trim else np.zeros(count), ranks)]
            below, within = np.min([lasting for _, lasting in cuts], axis=0)
            served = below if guarded and not closed else within
            powers = None, values, values * values, values * values * values
            terms = [(within, None), *((served, power) for power in powers)]
            for row, (lasting, term) in enumerate(terms):
                sums[row, :, place] = np.cumsum(np.bincount(lasting, term, ranks.size + 1)[:0:-1])[
                    ::-1
                ]
            for rank in range(ranks.size):
                limits = {i: float(guarded[i][0][rank]) for i in update.weights if guarded}
                ranges = metric.ranges(criterion, mixture := Mixture(update.weights, limits))
                low, high = (-np.inf, ranges.excess) if inside else ranges.change
                ends[:, rank, place] = low, cuts[0][0][rank] if setup.trim else high, mixture.null

        mean, square, cube = sums[2:] / np.maximum(sums[1], 1)
        deviation = np.sqrt(np.maximum(square - mean**2, 0.0))
        third = cube - 3 * mean * square + 2 * mean**3
        bar = 0.0 if inside or not demand else demand[1]
        levels = np.array(list(map(assessment.levels.deciding, choices)))
        return cls(
            ranks=ranks,
            share=sums[1] / np.maximum(sums[0], 1),
            mean=mean,
            deviation=deviation,
            skewness=np.divide(third, deviation**3, out=0 * third, where=deviation**3 > 0),
            low=ends[0],
            high=ends[1],
            least=np.array([np.sort(values)[ranks - 1] for values in samples]).T,
            null=ends[2] > 0,
            level=levels * (1 - trimming.SHARE * setup.trim),
            closed=np.array([choice.closed for choice in choices]),
            guards=np.array([len(choice.update.ray) * bool(guarded) for choice in choices]),
            bar=bar,
            idle=max(ranges.idle_excess if inside else -bar, 0.0),
            noise=_noise(samples),
            differing=differing,
        )


def _by_unit(values: np.ndarray, rows: Rows) -> np.ndarray:
    """The largest of each group's values."""
    if rows.groups is None:
        return values
    largest = np.zeros(rows.groups.max() + 1, values.dtype)
    np.maximum.at(largest, rows.groups, values)
    return largest


def _cut(values: np.ndarray, ranks: Ints) -> tuple[Floats, Ints]:
    """The limit at each rank, and for how many ranks each unit is below it, and up to it."""
    limits = np.sort(values)[values.size - ranks]
    return limits, np.array([(-limits).searchsorted(-values, side) for side in ("left", "right")])


def _noise(samples: Sequence[Floats]) -> Floats:
    """Normal multiples of random buckets' sums have the joint law of all the means' errors."""
    rng = np.random.default_rng(0)
    buckets = rng.permutation(samples[0].size) % _BUCKETS
    sums = np.array([np.bincount(buckets, each - each.mean(), _BUCKETS) for each in samples])
    noise = rng.standard_normal((SAMPLES, _BUCKETS)) @ sums.T
    return NORMAL[noise.argsort(axis=0).argsort(axis=0)]
