"""The labelled units of one scope, and bounds on the population mean of any value of theirs.

See docs/proofs/select.md.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskcert.bounds.dirichlet import dirichlet_upper, rough_radius
from riskcert.bounds.proxy import Judged
from riskcert.bounds.quotient import SLIVER
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats, Interval, round_up
from riskcert.gating.selection.sampling import Sampling, judged_key
from riskcert.gating.selection.terms import Combination, MetricTerms
from riskcert.metrics.mean import scaled
from riskcert.metrics.setup import Mixture

TERMS, GUESSES, MISSING_CHANGE, MISSING_LEVEL, PRIORITY = (
    slice(0, 4),
    slice(4, 8),
    slice(8, 10),
    10,
    11,
)
"""The lines of `LabelledUnits.values`: the terms of a unit's labelled rows, the judge's terms, the
least and most change and the weight of its rows with a missing label, and its priority."""


@dataclass(frozen=True)
class LabelledUnits:
    """The mergeable summary. Labelled units are few, so each one is kept, as a column of `parts`.

    `judged` holds a judge's values on the other units. `whole` is False for a slice. With groups,
    `pooled` holds the terms' estimated sums over rows, up to a common factor.
    """

    parts: Sequence[Floats]
    judged: Mapping[str, Summary]
    whole: bool
    pooled: Floats

    @cached_property
    def values(self) -> Floats:
        return np.concatenate(self.parts, axis=1)

    def __add__(self, other: "LabelledUnits") -> "LabelledUnits":
        judged = {key: summary + other.judged[key] for key, summary in self.judged.items()}
        parts = [*self.parts, *other.parts]
        return LabelledUnits(parts, judged, self.whole, self.pooled + other.pooled)


class Moments(NamedTuple):
    """What a forecast needs of a mean. Only the first part of its variance falls with labels."""

    mean: float
    deviation: float
    headroom: float
    labels: float
    fixed_error: float = 0.0

    def error(self, growth: float = 1.0) -> float:
        return math.hypot(self.deviation / math.sqrt(self.labels * growth), self.fixed_error)

    def radius(self, level: float, growth: float = 1.0) -> float:
        if math.isinf(self.headroom):
            return math.inf
        count = self.labels * growth
        return rough_radius(self.error(growth) * math.sqrt(count), self.headroom, count, level)


@dataclass(frozen=True)
class LabelledSample:
    """Means are those of the population if `absolute`, and else have a common positive factor."""

    units: LabelledUnits
    terms: MetricTerms
    update: Mixture
    sampling: Sampling

    @cached_property
    def absolute(self) -> bool:
        sampling = self.sampling
        ratio = self.terms.is_ratio and sampling.steered_by is None
        return sampling.uniform or (self.units.whole and not ratio)

    @cached_property
    def chances(self) -> Floats:
        return self.sampling.chances(self.units.values[PRIORITY])

    @property
    def count(self) -> int:
        return len(self.chances)

    @property
    def knows_level(self) -> bool:
        """Whether every unit that has a level could have been drawn."""
        cover = self.sampling.covers.get(self.terms.metric.name)
        return cover is None or cover.level > 0

    def values(self, combination: Combination) -> Floats:
        """Each unit's value, with every missing label at its worst."""
        lines, terms = self.units.values, self.terms
        values = np.array(combination) @ lines[TERMS]
        if lines[MISSING_CHANGE].any() or lines[MISSING_LEVEL].any():
            values += (terms.stretch(combination) * lines[MISSING_CHANGE]).max(axis=0)
            level, missing = terms.level_range(combination).high, lines[MISSING_LEVEL] > 0
            level = max(level, 0.0) if terms.is_ratio else level
            values[missing] += level * lines[MISSING_LEVEL][missing]
        return values

    def most(self, combination: Combination) -> float:
        """The most that a value over its chance can be, on any unit that could have been drawn."""
        terms, sampling = self.terms, self.sampling
        most = terms.most(combination, self.update)
        if sampling.uniform:
            return most
        if (cover := sampling.covers.get(terms.metric.name)) is None:
            return max(most, most / min(sampling.cutoff, 1.0))
        change = scaled(terms.spread(self.update), terms.stretch(combination)).high / cover.change
        level = max(terms.level_range(combination).high, 0.0)
        if any(combination[2:]):
            level = level / cover.level if cover.level else math.inf
        return (
            math.inf
            if math.isinf(level)
            else max(most, round_up(max(change, level) / sampling.cutoff))
        )

    def upper(self, *combinations: Combination, level: float) -> float:
        """An upper bound on the mean of each unit's largest value under these combinations."""
        if (combinations, level) not in self._uppers:
            self._uppers[combinations, level] = self._upper(combinations, level)
        return self._uppers[combinations, level]

    @cached_property
    def _uppers(self) -> dict[tuple[tuple[Combination, ...], float], float]:
        return {}

    def _upper(self, combinations: Sequence[Combination], level: float) -> float:
        values = np.max([self.values(each) for each in combinations], axis=0) / self.chances
        high = max(map(self.most, combinations))
        if math.isinf(high) or not np.isfinite(values).all():
            return math.inf
        share = Interval(1.0, 1.0)
        if self.absolute and not self.sampling.uniform:
            share, level = self.sampling.share_bounds(SLIVER * level), level * (1 - 2 * SLIVER)
        if judged := self.judged(combinations[0]):
            nominal = Interval(judged.least_chance, judged.least_chance)
            return judged.upper(nominal if self.sampling.uniform else share, level)
        summary = Summary.of(values, level)
        high = max(high, summary.high)  # Rounding, or a missing label, may pass the limit.
        upper = dirichlet_upper(summary, high, level)
        return round_up(max(upper * end for end in share))

    def moments(self, combination: Combination) -> Moments:
        """The estimate of a mean, and about how uncertain it is."""
        share = self.sampling.share if self.absolute else 1.0
        values, high = self.values(combination) / self.chances, self.most(combination)
        rest, fixed_error = 0.0, 0.0
        if not (self.count and np.isfinite(values).all()):
            return Moments(math.nan, math.inf, math.inf, 1)
        if judged := self.judged(combination):
            others, multiplier = judged.others, judged.multiplier
            share = self.count / (self.count + others.count)
            values, high = judged.residuals(multiplier)
            rest = (1 - share) * multiplier * others.mean
            fixed_error = (1 - share) * multiplier * math.sqrt(others.variance / others.count)
        mean, deviation = float(values.mean()), float(values.std())
        return Moments(
            share * mean + rest, share * deviation, share * (high - mean), self.count, fixed_error
        )

    def judged(self, combination: Combination) -> Judged | None:
        """The judge's help with a combination of the change and the incumbent's risk, if any."""
        sampling, terms, sign = self.sampling, self.terms, combination.numerator_change
        if not (sign and self.count):
            return None
        factor = 1 - combination.numerator / sign
        key = judged_key(terms.metric.name, next(iter(self.update.weights)), factor)
        others = self.units.judged.get(key)
        if others is None or not others.count:
            return None
        guess = combination._replace(denominator=0.0)
        least = self.count / (self.count + others.count)
        judged = Judged(
            lows=-self.values(-combination),
            highs=self.values(combination),
            guesses=np.array(guess) @ self.units.values[GUESSES],
            others=others if sign > 0 else -others,
            limits=self._limits(combination),
            judge_limits=self._limits(guess),
            chances=np.full(self.count, least) if sampling.uniform else self.chances,
            least_chance=least if sampling.uniform else min(sampling.cutoff, 1.0),
            steered=sampling.steered_by == terms.metric.name and factor == 1,
        )
        return judged if judged.limits.finite and judged.judge_limits.finite else None

    def _limits(self, combination: Combination) -> Interval:
        most = self.terms.most
        return Interval(-most(-combination, self.update), most(combination, self.update))
