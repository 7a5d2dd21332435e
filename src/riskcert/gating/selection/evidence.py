"""What the labelled units show about one update on one criterion. See docs/proofs/select.md."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from riskcert.bounds.inversion import least_proved
from riskcert.bounds.quotient import SLIVER, quotient_interval, quotient_upper
from riskcert.core.criterion import Criterion
from riskcert.core.types import Interval, round_up
from riskcert.gating.selection.sample import MISSING_LEVEL, TERMS, LabelledSample, Moments
from riskcert.gating.selection.terms import Combination, RatioTerms
from riskcert.metrics.base import Evidence
from riskcert.metrics.mean_evidence import INCUMBENT_SHARE, Curve

_CHANGE = Combination(numerator_change=1.0)
_NUMERATOR = Combination(numerator=1.0)
_DENOMINATOR = Combination(denominator=1.0)
_PIECES = 3


class SampledEvidence(Evidence):
    """For a metric whose denominator is the same under every model."""

    def __init__(self, sample: LabelledSample, criterion: Criterion) -> None:
        self.sample, self.criterion, self.terms = sample, criterion, sample.terms
        self.curve: Curve | None = getattr(self.terms.metric, "curve", None)
        self.demand = self.terms.demand(criterion)
        self.plain = sample.absolute and not self.terms.is_ratio
        self.fallback_share = min(
            sum(sample.sampling.fallback_shares.get(i, 0.0) for i in sample.update.weights), 1.0
        )
        lines = sample.units.values / sample.chances
        self.totals = lines[TERMS].sum(axis=1)
        share = sample.sampling.share if sample.absolute else 1.0
        size = float(self.totals[3] + lines[MISSING_LEVEL].sum()) * share / max(sample.count, 1)
        self.size = 1.0 if self.plain else size or math.nan
        self.ratio = math.nan
        if sample.knows_level and self.totals[3]:
            self.ratio = float(self.totals[2] / self.totals[3])
        self.incumbent, self.estimate = self.ratio, self._change()
        if self.curve:
            self.incumbent = self.curve(self.ratio)
            self.estimate = self.curve.rise(self.ratio, self.estimate)
        elif (pooled := sample.units.pooled).size and sample.knows_level and pooled[3]:
            after = (pooled[0] + pooled[2]) / (pooled[1] + pooled[3] or math.nan)
            self.per_row = float(pooled[2] / pooled[3]), float(after)

    def _change(self) -> float:
        return self.sample.moments(_CHANGE).mean / self.size

    def find_upper(self, level: float) -> float:
        if not self.curve:
            return self._bound(1.0, level)
        upper = self._bound(1.0, level * (1 - INCUMBENT_SHARE))
        return self.curve.most_rise(self._incumbent_means(level), upper)

    def find_lower(self, level: float) -> float:
        if not self.curve:
            return -self._bound(-1.0, level)
        lower = -self._bound(-1.0, level * (1 - INCUMBENT_SHARE))
        return self.curve.least_rise(self._incumbent_means(level), lower)

    def meets(self, level: float) -> bool:
        if self.demand is None:
            return super().meets(level)
        combination, limit = self.test
        return self.sample.upper(combination, level=level) <= limit

    def proves_gain(self, level: float) -> bool:
        """Whether the change is negative, by a test that is nested along a blend's ray."""
        return self.sample.upper(_CHANGE, level=level) < 0

    @property
    def standard_error(self) -> float:
        return self._moments.error() * self._scale

    def rough_radius(self, level: float, growth: float = 1.0) -> float:
        return self._moments.radius(level, growth) * self._scale

    @cached_property
    def test(self) -> tuple[Combination, float]:
        """The value whose mean decides the criterion, and what that mean must not exceed."""
        factor, offset = self.demand if self.demand and self.criterion.binds else (1.0, 0.0)
        inside = Combination(1.0, 0.0, 1 - factor, 0.0 if self.plain else -offset)
        return inside, offset if self.plain else 0.0

    @cached_property
    def _moments(self) -> Moments:
        return self.sample.moments(self.test[0])

    @property
    def _scale(self) -> float:
        """What turns the tested mean into the metric's units."""
        change = self._change() if self.curve else 0.0
        return (self.estimate / change if change else 1.0) / self.size

    def _bound(self, sign: float, level: float) -> float:
        """An upper bound on the change in the ratio, or with a sign of -1 on minus that."""
        change = Combination(numerator_change=sign)
        if self.plain:
            most = round_up(self.terms.most(change, self.sample.update))
            upper = min(self.sample.upper(change, level=level), most)
        else:
            numerator = self.sample.upper(change, level=level * (1 - 2 * SLIVER))
            upper = quotient_upper(numerator, self._interval(_DENOMINATOR, SLIVER * level))
        numerators, denominators = self.terms.level_ranges
        return min(upper, round_up(numerators.width)) if denominators.low else upper

    def _interval(self, combination: Combination, level: float) -> Interval:
        """Bounds on a mean that is not negative; each side fails with probability `level`."""
        low = -self.sample.upper(-combination, level=level)
        return Interval(max(low, 0.0), self.sample.upper(combination, level=level))

    def _incumbent_means(self, level: float) -> Interval:
        """Bounds on the incumbent's ratio, from four slivers of the level."""
        total = self._interval(_NUMERATOR, SLIVER * level)
        if self.plain:
            return total
        return quotient_interval(total, self._interval(_DENOMINATOR, SLIVER * level))


class SampledRatioEvidence(SampledEvidence):
    """For a share whose denominator depends on the model.

    At the incumbent's true ratio its own terms cancel, and a value is then 0 wherever the models
    agree. So a test must pass at every ratio that a part of the level cannot rule out.
    """

    def _change(self) -> float:
        sample = self.sample
        worst = sample.moments(Combination(1.0, 0.0 if math.isnan(self.ratio) else -self.ratio))
        self.size *= float(1 + self.totals[1] / self.totals[3]) if self.totals[3] else math.nan
        return worst.mean / (self.size or math.nan)

    def meets(self, level: float) -> bool:
        if not self.criterion.factor:
            return self.sample.upper(self._at(0.0), level=level) <= 0
        tests = [list(map(self._at, piece)) for piece in self._pieces(level)]
        return all(self.sample.upper(*t, level=level * (1 - INCUMBENT_SHARE)) <= 0 for t in tests)

    @cached_property
    def test(self) -> tuple[Combination, float]:
        return self._at(self.ratio) if self.criterion.binds else Combination(1.0, -self.ratio), 0.0

    def _at(self, ratio: float) -> Combination:
        """A value whose mean is negative if the criterion is met, at the incumbent's ratio."""
        factor = self.criterion.factor
        limit = factor * ratio + self.criterion.offset
        return (
            Combination(1.0, -limit, 0.0, ratio - limit)
            if factor
            else Combination(1.0, -limit, 1.0, -limit)
        )

    def _bound(self, sign: float, level: float) -> float:
        rest = level * (1 - INCUMBENT_SHARE - 2 * SLIVER)
        numerator = max(
            self.sample.upper(*(Combination(sign, -sign * ratio) for ratio in piece), level=rest)
            for piece in self._pieces(level)
        )
        return min(quotient_upper(numerator, self._update_sizes(SLIVER * level)), 1.0)

    def _update_sizes(self, level: float) -> Interval:
        return self._interval(Combination(0.0, 1.0, 0.0, 1.0), level)

    def _pieces(self, level: float) -> list[tuple[float, float]]:
        """Pieces of an interval that holds the incumbent's ratio."""
        if level not in self._ratios:
            low, high = (self._ratio_limit(sign, INCUMBENT_SHARE * level / 2) for sign in (-1, 1))
            self._ratios[level] = np.linspace(-low, high, _PIECES + 1).tolist()
        return list(pairwise(self._ratios[level]))

    def _ratio_limit(self, sign: int, level: float) -> float:
        """An upper bound on the incumbent's ratio times the sign."""

        def surplus(limit: float) -> float:
            return -self.sample.upper(Combination(0.0, 0.0, sign, -limit), level=level) / self.size

        most = 0.0 if sign > 0 else 1.0
        return least_proved(surplus, sign * self.ratio, 1.0, most - 1, most)

    @cached_property
    def _ratios(self) -> dict[float, list[float]]:
        return {}


def evidence_of(sample: LabelledSample, criterion: Criterion) -> SampledEvidence:
    kind = SampledRatioEvidence if isinstance(sample.terms, RatioTerms) else SampledEvidence
    return kind(sample, criterion)
