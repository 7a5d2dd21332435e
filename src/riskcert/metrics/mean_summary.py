"""The mergeable summary of one update under a metric that is a mean."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from riskcert.bounds.summary import Summary
from riskcert.core.merging import added_if_both
from riskcert.core.types import Bools, Floats
from riskcert.data.units import Units
from riskcert.metrics.predictions import AT_NO_LIMIT

Key = tuple[float, ...]


@dataclass(frozen=True)
class GuardedSample:
    """A value for each unit, kept so that both forms of a guard can be bounded from one pass.

    A guard's limits are known only once all the rows are read. So the rows that lie at the
    largest limits so far are kept apart, in `at_limits`, under the keys of
    `Predictions.at_limits`; the others are `inside`. For the closed guard, `smallest` and
    `largest` hold as many extreme values as there are limits, with the largest negated.
    """

    inside: Summary
    at_limits: Mapping[Key, Summary]
    smallest: Floats
    largest: Floats
    guards: int

    @classmethod
    def of(
        cls,
        units: Units,
        by_row: Floats,
        at_limits: Mapping[Key, Bools],
        guards: int,
        finest: float,
    ) -> "GuardedSample":
        inside = values = units.values(by_row)
        masks = {key: mask[units.rows] for key, mask in at_limits.items()}
        apart = {key: Summary.of(values[m], finest) for key, m in masks.items() if m.any()}
        if apart:
            inside = values[~reduce(operator.or_, masks.values())]
        return cls(Summary.of(inside, finest), apart, *_extremes(values, guards), guards)

    def __add__(self, other: "GuardedSample") -> "GuardedSample":
        parts = [*self.at_limits.items(), *other.at_limits.items()]
        limits = tuple(map(max, zip(*(key for key, _ in parts), strict=True)))
        return GuardedSample(
            *_split(self.inside + other.inside, parts, limits),
            np.sort(np.append(self.smallest, other.smallest))[: self.guards],
            np.sort(np.append(self.largest, other.largest))[: self.guards],
            self.guards,
        )

    def __neg__(self) -> "GuardedSample":
        at_limits = {key: -part for key, part in self.at_limits.items()}
        return GuardedSample(-self.inside, at_limits, self.largest, self.smallest, self.guards)

    @cached_property
    def whole(self) -> Summary:
        return reduce(operator.add, self.at_limits.values(), self.inside)

    def below(self, limits: Key) -> tuple[Summary, list[int], int]:
        """The units below every limit, how many lie at each one, and how many at any."""
        inside, apart = _split(self.inside, list(self.at_limits.items()), limits)
        counts = [
            sum(part.count for key, part in apart.items() if key[place] != AT_NO_LIMIT)
            for place in range(len(limits))
        ]
        return inside, counts, sum(part.count for part in apart.values())


def _split(
    inside: Summary, parts: list[tuple[Key, Summary]], limits: Key
) -> tuple[Summary, dict[Key, Summary]]:
    """Return to `inside` the parts that attain none of the limits."""
    apart: dict[Key, Summary] = {}
    for old, part in parts:
        key = tuple(v if v == top else AT_NO_LIMIT for v, top in zip(old, limits, strict=True))
        if max(key) == AT_NO_LIMIT:
            inside += part
        else:
            apart[key] = apart[key] + part if key in apart else part
    return inside, apart


def _extremes(values: Floats, count: int) -> tuple[Floats, Floats]:
    if not (count and values.size):
        return np.empty(0), np.empty(0)
    if count == 1:
        return values.min(keepdims=True), -values.max(keepdims=True)
    if values.size > 2 * (some := 256 * count):  # The extremes of some values rule out most.
        head, rest = np.sort(values[:some]), values[some:]
        values = np.append(head, rest[(rest < head[count - 1]) | (rest > head[-count])])
    ordered = np.sort(values)
    return ordered[:count], -ordered[::-1][:count]


@dataclass(frozen=True, kw_only=True)
class MeanSummary:
    """Sums and samples over the units of one scope.

    `change` holds each unit's weighted change in risk, and `excess` the same with the demand put
    inside, if it is. `denominators` is None where they are all 1, and `incumbent`, the size of the
    incumbent's risk, where no bound needs it. With groups, `pooled` holds the sums over all rows
    of the incumbent's risk, the change and the denominator.
    """

    units: int
    incumbent_total: float
    pooled: Floats
    denominators: Summary | None
    incumbent: Summary | None
    change: GuardedSample | None = None
    excess: GuardedSample | None = None

    def of_update(
        self, change: GuardedSample | None, excess: GuardedSample | None, pooled_change: float
    ) -> "MeanSummary":
        """The incumbent's part of a summary, completed for one update."""
        pooled = self.pooled + np.array([0, pooled_change, 0])[: self.pooled.size]
        return replace(self, change=change, excess=excess, pooled=pooled)

    def __add__(self, other: "MeanSummary") -> "MeanSummary":
        return MeanSummary(
            units=self.units + other.units,
            incumbent_total=self.incumbent_total + other.incumbent_total,
            pooled=self.pooled + other.pooled,
            denominators=added_if_both(self.denominators, other.denominators),
            incumbent=added_if_both(self.incumbent, other.incumbent),
            change=added_if_both(self.change, other.change),
            excess=added_if_both(self.excess, other.excess),
        )
