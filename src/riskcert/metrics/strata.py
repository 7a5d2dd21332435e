"""A mean metric averaged over strata that weigh equally. See docs/proofs/strata.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from riskcert.bounds.quotient import mean_interval
from riskcert.bounds.strata import rough_strata_radius, strata_error, strata_mean, strata_upper
from riskcert.bounds.summary import Summary
from riskcert.core.criterion import Criterion
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.merging import added_by_key
from riskcert.core.types import Interval, round_up
from riskcert.data.rows import Rows
from riskcert.data.table import Labels
from riskcert.data.units import Units, members
from riskcert.metrics.base import Evidence
from riskcert.metrics.mean_evidence import INCUMBENT_SHARE, Curve, MeanRanges
from riskcert.metrics.mean_summary import MeanSummary
from riskcert.metrics.setup import Setup

MOST_STRATA = 10_000
DENOMINATOR_SHARE = 0.1
"""The part of a level for the strata's mean denominators, where the metric is a ratio."""


def check_strata(setup: Setup, title: str) -> None:
    """Refuse what rests on all the units being draws from one population."""
    options = {
        "`trim=True`": setup.trim,
        "`guard=True`": "guard" in setup.features,
        "a watch": "watch" in setup.features,
    }
    refused = [option for option, used in options.items() if used]
    if refused and "strata" in setup.features:
        raise AssumptionError(
            f"No valid bound is known for the {title} with both `strata` and {refused[0]}.",
            "Leave out `strata` to weigh every row equally, if that claim suits you.",
            "Gate one holdout of fixed size, and declare the range of the loss if it has none.",
        )


def split_by_stratum(rows: Rows, units: Units) -> dict[str, Units]:
    """The part of a scope that lies in each stratum."""
    assert rows.strata
    codes, levels = rows.strata.codes[units.rows], rows.strata.levels
    positions = np.arange(len(rows.y))[units.rows]
    if units.codes is not None:
        theirs = np.empty(codes.size, dtype=codes.dtype)
        theirs[units.codes] = codes
        if (strays := np.flatnonzero(theirs[units.codes] != codes)).size:
            row = strays[0]
            where, other = rows.locate(int(positions[row])), theirs[units.codes[row]]
            raise InputError(
                f"The group at {where} has rows in two strata, {levels[codes[row]]!r} and "
                f"{levels[other]!r}, so the strata are not independent.",
                "If the strata merely number their groups alike, group by the stratum and that "
                "number together.",
                "If one group really spans them, gate without `strata`.",
                where=where,
            )
    present, codes = np.unique(codes, return_inverse=True)
    _check_count(present.size)
    return {
        level: Units(units.scope, positions[inside], units.groups, units.pooled)
        for level, inside in members(Labels(codes, tuple(levels[code] for code in present)))
    }


def _check_count(count: int) -> None:
    if count > MOST_STRATA:
        raise InputError(
            f"The `strata` have at least {count:,} values, and the limit is {MOST_STRATA:,}.",
            "If each value is an independent draw, such as a customer, give it as `groups`.",
        )


@dataclass(frozen=True)
class StrataSummary:
    """One summary for each stratum."""

    parts: Mapping[str, MeanSummary]

    def __add__(self, other: "StrataSummary") -> "StrataSummary":
        parts = added_by_key(self.parts, other.parts)
        _check_count(len(parts))
        return StrataSummary(parts)


class StrataEvidence(Evidence):
    """The other arguments are those of `MeanEvidence`. A stratum in which the metric is undefined
    makes the average undefined."""

    def __init__(
        self,
        summary: StrataSummary,
        criterion: Criterion,
        ranges: MeanRanges,
        demand: tuple[float, float] | None,
        curve: Curve | None,
    ) -> None:
        self.criterion, self.ranges, self.demand, self.curve = criterion, ranges, demand, curve
        self.parts = parts = [summary.parts[level] for level in sorted(summary.parts)]
        self.changes = [part.change.whole for part in parts if part.change]
        self.excesses = [part.excess.whole for part in parts if part.excess]
        self.denominators = [part.denominators for part in parts if part.denominators]
        self.totals = [
            part.denominators.total if part.denominators else part.units for part in parts
        ]
        self.incumbent = self.estimate = self.mean_change = math.nan
        if all(self.totals):
            mean = float(np.mean(np.divide([part.incumbent_total for part in parts], self.totals)))
            self.mean_change = strata_mean(self._in_own_units(self.changes))
            self.incumbent = curve(mean) if curve else mean
            self.estimate = curve.rise(mean, self.mean_change) if curve else self.mean_change
        pooled = np.array([part.pooled for part in parts])
        if pooled.size and pooled[:, 2].all():
            before, moved = (pooled[:, :2] / pooled[:, 2:]).mean(axis=0)
            old, new = (float(curve(x) if curve else x) for x in (before, before + moved))
            self.per_row = old, new

    def find_upper(self, level: float) -> float:
        if not self.curve:
            return self._change_upper(1.0, level)
        upper = self._change_upper(1.0, level * (1 - INCUMBENT_SHARE))
        return self.curve.most_rise(self._incumbent_mean(level), upper)

    def find_lower(self, level: float) -> float:
        if not self.curve:
            return -self._change_upper(-1.0, level)
        lower = -self._change_upper(-1.0, level * (1 - INCUMBENT_SHARE))
        return self.curve.least_rise(self._incumbent_mean(level), lower)

    def meets(self, level: float) -> bool:
        if self.excesses:
            return self._upper(self.excesses, self.ranges.excess, level) <= 0
        if self.curve and self.demand:
            return self._change_upper(1.0, level) <= self.demand[1]
        return super().meets(level)

    @property
    def standard_error(self) -> float:
        samples, _, slope = self._tested
        return slope * strata_error(samples)

    def rough_radius(self, level: float, growth: float = 1.0) -> float:
        samples, high, slope = self._tested
        if math.isinf(high):
            return high
        return slope * rough_strata_radius(samples, high, level, growth)

    def looks_worse(self, level: float, overall: Self) -> bool:
        """Whether the slice is worse unless unseen rows gain more than any in the holdout moved."""
        moved = max(max(-sample.low, sample.high) for sample in overall.changes)
        most = min(moved, -self.ranges.change.low)
        return self._upper([-sample for sample in self.changes], most, level) < 0

    @cached_property
    def _tested(self) -> tuple[list[Summary], float, float]:
        """The samples that decide, the limit on their values, and the slope of the curve."""
        high = self.ranges.excess if self.excesses else self.ranges.change.high
        high *= max(part.units / total for part, total in zip(self.parts, self.totals, strict=True))
        slope = self.estimate / self.mean_change if self.mean_change else 1.0
        return self._in_own_units(self.excesses or self.changes), high, slope

    def _in_own_units(self, samples: Sequence[Summary]) -> list[Summary]:
        """Each stratum's values over its sample's mean denominator."""
        pairs = zip(samples, self.totals, strict=True)
        return [sample * (sample.count / total) for sample, total in pairs]

    def _change_upper(self, sign: float, level: float) -> float:
        """An upper bound on `sign` times the change in the average mean."""
        ranges = self.ranges
        high, most = ((each if sign > 0 else -each).high for each in (ranges.change, ranges.ratio))
        upper = self._upper([sample * sign for sample in self.changes], high, level)
        return min(upper, round_up(most))

    def _incumbent_mean(self, level: float) -> Interval:
        samples = [part.incumbent for part in self.parts if part.incumbent]
        level *= INCUMBENT_SHARE / 2
        low = -self._upper([-sample for sample in samples], 0.0, level)
        return Interval(max(low, 0.0), self._upper(samples, self.ranges.incumbent, level))

    def _upper(self, samples: Sequence[Summary], high: float, level: float) -> float:
        """An upper bound on the average of the samples' means, each over its mean denominator."""
        high = max(high, *(sample.high for sample in samples))  # Rounding may pass the limit.
        if not self.denominators:
            return strata_upper(samples, high, level)
        each = level * DENOMINATOR_SHARE / (2 * len(samples))
        means = [mean_interval(sizes, self.ranges.denominator, each) for sizes in self.denominators]
        scales = [Interval(1 / most, 1 / least if least > 0 else math.inf) for least, most in means]
        return strata_upper(samples, high, level * (1 - DENOMINATOR_SHARE), scales)
