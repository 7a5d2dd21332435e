"""The labels that `select` and `proxy` would need, if the pilot is the population.

The means are taken as normal and the radii as their quick approximations, as in the rest of a
plan. Slices are left aside.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from riskcert.bounds.inversion import least_size
from riskcert.bounds.proxy import CHOICE_SHARE
from riskcert.bounds.quotient import SLIVER
from riskcert.bounds.summary import Summary
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.core.updates import Choice
from riskcert.data.arrays import ArrayTable
from riskcert.data.chunks import collected, joined
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.data.units import whole
from riskcert.gating.measure import GuardLimits
from riskcert.gating.policy import Policy
from riskcert.gating.selection.draw import SET_ASIDE
from riskcert.gating.selection.metric import SampledMetric, judged_values
from riskcert.gating.selection.policy import SampledPolicy, interests_of
from riskcert.gating.selection.priorities import Priorities, needs_survey, unit_priorities
from riskcert.gating.selection.reading import LabelledRows
from riskcert.gating.selection.rounds import FIRST_SHARE, Rounds
from riskcert.gating.selection.sample import LabelledSample, Moments
from riskcert.gating.selection.sampling import Sampling
from riskcert.gating.selection.terms import Combination
from riskcert.gating.settings import Settings
from riskcert.metrics.predictions import Predictions
from riskcert.metrics.setup import Mixture

DEFAULT_POOL = 200_000


@dataclass(frozen=True)
class _Test:
    """One criterion on one update: the whole pilot as a sample, and what its mean must reach."""

    sample: LabelledSample
    combination: Combination
    limit: float
    level: float

    def passes(self, moments: Moments, share: float, power: float, slack: float = 0.0) -> bool:
        """`slack` is the relative error of the factor that scales the bound."""
        luck = NormalDist().inv_cdf(power) * moments.error()
        upper = moments.mean + moments.radius(self.level * share) + luck
        return upper + slack * abs(upper) <= self.limit

    def at_random(self, count: float) -> Moments:
        values, most = self.sample.values(self.combination), self.sample.most(self.combination)
        return Moments(float(values.mean()), float(values.std()), most - values.mean(), count)

    def selected(self, sampling: Sampling, priorities: Floats) -> Moments:
        values, chances = self.sample.values(self.combination), sampling.chances(priorities)
        share, mean, possible = float(chances.mean()), float(values.mean()), chances > 0
        squares = share * float(np.sum(values[possible] ** 2 / chances[possible])) / len(values)
        most = share * replace(self.sample, sampling=sampling).most(self.combination)
        return Moments(
            mean, math.sqrt(max(squares - mean**2, 0)), most - mean, share * sampling.pool
        )

    def judged(self, count: float, pool: int) -> Moments:
        if (judged := self.sample.judged(self.combination)) is None:
            return self.at_random(count)
        share, multiplier = count / pool, judged.multiplier
        values, most = replace(judged, chances=np.array(share), least_chance=share).residuals(
            multiplier
        )
        rest = (1 - share) * multiplier * float(judged.guesses.std()) / math.sqrt(pool - count + 1)
        spread, headroom = share * float(values.std()), share * (most - float(values.mean()))
        return Moments(float(judged.highs.mean()), spread, headroom, count, rest)


def labels_needed(
    table: Table, columns: Columns, settings: Settings, power: float, pool: int
) -> dict[str, float]:
    """The labelled units for a release from a pool of that many, in each way that applies.

    The ways are "select", "proxy" and "order". A size is infinite if the pool is too small.
    """
    policy = Policy.of(table, columns, settings)
    try:
        interests = interests_of(policy, "`select`")
    except InputError:
        return {}
    sampled = SampledPolicy.wrapping(policy, None)
    reader = sampled.reader if columns.proxies else policy.reader
    rows = reader.rows(joined(collected(table, reader.request("Reading the pilot"))))
    rows = replace(LabelledRows(**vars(rows)), unlabelled=None)
    setup = policy.setup
    plain = Predictions(rows, setup)
    limits = dict(enumerate(GuardLimits.of(plain).limits.tolist()))
    predictions = Predictions(rows, setup, limits, fixed=True)
    updates = _tests(sampled, predictions)

    def least(passes: Callable[[_Test, float], bool], most: float) -> float:
        def enough(size: float) -> bool:
            return any(all(passes(test, size) for test in each) for each in updates)

        return math.ceil(least_size(enough, 1.0, most)) if enough(most) else math.inf

    found = {}
    if columns.proxies:
        share = 1 - CHOICE_SHARE
        found["proxy"] = least(lambda t, n: t.passes(t.judged(n, pool), share, power), pool)
    if not any(each.terms.varies for each in interests.values()):
        order, last = Rounds(None), Rounds(None).last(pool)
        size = least(lambda t, n: t.passes(t.at_random(n), 1 / last, power), pool)
        found["order"] = (
            min(order.size(order.last(math.ceil(size))), pool) if size <= pool else size
        )
        return found

    means = {
        name: each.scales(each.changes(plain).mean(), each.terms.level_sizes(plain).mean())
        for name, each in interests.items()
    }
    scheme = Priorities(interests, means)
    priorities = unit_priorities(scheme.of_rows(predictions), whole(rows, setup.pooled), False)
    usable = round(pool * (1 - SET_ASIDE * needs_survey(interests)))

    def passes(test: _Test, cutoff: float) -> bool:
        sampling = Sampling(pool=usable, cutoff=cutoff / pool, covers=scheme.covers)
        if (moments := test.selected(sampling, priorities)).labels < 1:
            return False
        slack = -NormalDist().inv_cdf(SLIVER * test.level) / math.sqrt(moments.labels)
        return test.passes(moments, FIRST_SHARE, power, min(slack, 0.99))

    cutoff = least(passes, 1e6 * pool)
    drawn = usable * np.minimum(min(cutoff, 1e300) / pool * priorities, 1).mean()
    return found | {"select": math.ceil(drawn) if math.isfinite(cutoff) else cutoff}


def scored_rows(table: Table, policy: Policy) -> tuple[Table, Columns]:
    """The rows of a pilot that people scored, without the judge's scores."""
    columns = replace(policy.columns, proxies=())
    chunk = joined(collected(table, policy.reader.request("Reading the pilot", slices=True)))
    scored = ~np.isnan([chunk.numbers[name] for name in columns.models]).all(axis=0)
    cells = {name: np.array(levels)[codes] for name, (codes, levels) in chunk.labels.items()}
    cells |= chunk.numbers
    return ArrayTable({name: values[scored] for name, values in cells.items()}), columns


def _tests(policy: SampledPolicy, predictions: Predictions) -> list[list[_Test]]:
    """For some updates, the tests that each must pass."""
    rows, levels = predictions.rows, policy.levels
    assert isinstance(rows, LabelledRows)
    rays = (vertex.ray for vertex in levels.lattice.vertices)
    updates = [each for ray in rays for each in levels.lattice.along(ray) if each.steps % 4 == 0]
    overall = [(i, c) for i, c in enumerate(policy.criteria) if c.binds and not c.slices]
    found = []
    for update in updates * bool(overall):
        tests, weights = [], update.weights
        for index, criterion in overall:
            metric = policy.metrics[criterion.metric]
            assert isinstance(metric, SampledMetric)
            units = whole(rows, policy.setup.pooled)
            (summary,) = metric.summarize(predictions, weights, criterion, [units])
            if rows.judged is not None:
                guesses = judged_values(
                    metric.terms, rows.judged, None, update.ray[0][0], [criterion]
                )
                summary = replace(summary, judged={k: Summary.of(v) for k, v in guesses.items()})
            mixture = Mixture(weights, predictions.limits_of(weights), closed=True)
            evidence = metric.evidence(summary, criterion, mixture)
            level = levels.of_criterion(Choice(update), index)
            tests.append(_Test(evidence.sample, *evidence.test, level))
        found.append(tests)
    return found
