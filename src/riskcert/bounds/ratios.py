"""Bounds that compare two models' precision or F-beta, which are ratios of two means.

A row falls in one of eight cells, by its label and the two predictions. A model's ratio is
E[hit] / E[base], where `hit` marks a true positive, and `base` is `truth_share` times the label
plus the rest times the prediction. So a share of 0 gives precision, and β² / (1 + β²) F-beta.
The proof is in docs/proofs/ratios.md.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from riskcert.bounds.cells import CellSample
from riskcert.bounds.dirichlet import rough_radius, rough_upper
from riskcert.bounds.dirichlet_tail import Exceedance
from riskcert.bounds.inversion import least_proved
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats, Ints

INTERVAL_SHARE = 0.08
"""The share of alpha that is spent on an interval for the incumbent's ratio."""

_SPACING = 0.25  # Of the grid of ratios, in arcsine units and times the root of the sample's size.
_ROUNDING = 2.0**-44
_quantile = NormalDist().inv_cdf


def cell_codes(label: Ints, incumbent: Ints, candidate: Ints, classes: int = 2) -> Ints:
    """Each row's cell, from its class and the two predicted classes."""
    return (label.astype(np.intp) * classes + incumbent) * classes + candidate


def cell_classes(cells: Ints, classes: int = 2) -> Ints:
    """The inverse of `cell_codes`, as an array of three rows."""
    return np.array(np.unravel_index(cells, (classes,) * 3))


def hits_and_bases(truth_share: float) -> tuple[Floats, Floats]:
    """The terms of the ratios: a row for each model, and a column for each of the eight cells."""
    label, *predicted = cell_classes(np.arange(8)).astype(float)
    return label * predicted, truth_share * label + (1 - truth_share) * np.array(predicted)


def shortfall(hit: Floats, base: Floats, ratio: float, factor: float, gain: float) -> Floats:
    """Values of the cells whose mean, if `ratio` is the incumbent's, is negative just when the
    candidate's ratio exceeds `factor` × `ratio` + `gain`."""
    return factor * (hit[0] - ratio * base[0]) - (hit[1] - (factor * ratio + gain) * base[1])


class PairedRatios:
    """The two models' ratios on a sample, no unit of which can weigh more than `most_weight`.

    Guarantee: each bound or test below errs with probability at most its alpha.
    Assumed: the units are i.i.d.; all else was fixed before seeing them.
    """

    def __init__(self, sample: CellSample, truth_share: float, most_weight: float = 1.0) -> None:
        self.sample, self.most_weight = sample, most_weight
        self.hit, self.base = hits_and_bases(truth_share)
        self._grids: dict[float, Floats] = {}

    @property
    def defined(self) -> bool:
        """Whether either ratio has a denominator in the sample."""
        return bool(self._total(self.base).any())

    @property
    def estimates(self) -> Floats:
        """The incumbent's and the candidate's ratio. As in scikit-learn, 0 / 0 counts as 0."""
        bases = self._total(self.base)
        return self._total(self.hit) / np.where(bases > 0, bases, 1.0)

    def standard_error(self, factor: float = 1.0) -> float:
        """Of the candidate's ratio less `factor` times the incumbent's, by the delta method."""
        bases = self._total(self.base)
        influence = self.hit - self.estimates[:, None] * self.base
        values = np.array([-factor, 1.0]) / np.where(bases > 0, bases, 1.0) @ influence
        units = self.sample.project(values[self.sample.cells])
        return math.sqrt(units.variance * units.count)

    def exceeds(self, factor: float, gain: float, alpha: float) -> bool:
        """Whether the candidate's ratio is proved above `factor` × the incumbent's + `gain`."""
        ratios, level = self._plausible(alpha) if factor else (np.zeros(1), alpha)
        return all(
            self._surplus(shortfall(self.hit, self.base, ratio, factor, gain), level) >= 0
            for ratio in ratios
        )

    def lower(self, alpha: float) -> float:
        """A lower bound on the candidate's ratio less the incumbent's."""
        return -self._limit(1.0, alpha)

    def upper(self, alpha: float) -> float:
        """An upper bound on the same."""
        return self._limit(-1.0, alpha)

    def rough_radius(self, factor: float, gain: float, alpha: float, growth: float) -> float:
        """About how far the estimates must clear the demand for `exceeds` to prove it, in a sample
        `growth` times as large. It is not a bound."""
        ratio, (old_base, new_base) = self.estimates[0], self._total(self.base)
        if new_base == 0:
            return math.inf
        units, high = self._units(shortfall(self.hit, self.base, ratio, factor, gain))
        n, level = units.count, alpha * (1 - INTERVAL_SHARE) if factor else alpha
        radius = n * rough_radius(math.sqrt(units.variance), high - units.mean, n * growth, level)
        # Across the interval for the incumbent's ratio, the mean drifts with the gap in the bases.
        own = self._units(self.hit[0] - ratio * self.base[0])[0]
        spread = -_quantile(alpha * INTERVAL_SHARE / 2) * math.sqrt(n * own.variance / growth)
        doubt = min(spread / old_base, 1.0) if old_base else 1.0
        return (radius + factor * abs(new_base - old_base) * doubt) / new_base

    def _limit(self, sign: float, alpha: float) -> float:
        """An upper bound on `sign` × (the incumbent's ratio less the candidate's)."""
        ratios, level = self._plausible(alpha)
        base = float(self._total(self.base)[1]) / max(self.sample.count, 1)
        if base == 0:
            return 1.0
        limit = estimate = sign * float(self.estimates @ [1.0, -1.0])

        def values(ratio: float, limit: float) -> Floats:
            return sign * shortfall(self.hit, self.base, ratio, 1.0, -sign * limit)

        radii = {ratio: self._rough(values(ratio, estimate), level) / base for ratio in ratios}
        spread = max(radii.values()) / -_quantile(level / 2)
        # The ratio that looks worst comes first, so that the others seldom need a search.
        for turn, ratio in enumerate(sorted(radii, key=radii.__getitem__, reverse=True)):

            def surplus(limit: float, ratio: float = ratio) -> float:
                return self._surplus(values(ratio, limit), level)

            if turn == 0:
                limit = least_proved(surplus, limit + radii[ratio], spread, limit, 1.0)
            elif limit < 1 and (short := surplus(limit)) < 0:
                limit = least_proved(surplus, limit - short * spread, spread, limit, 1.0)
        return limit

    def _plausible(self, alpha: float) -> tuple[Floats, float]:
        """Points of a fixed grid that span an interval for the incumbent's ratio, and the level
        that is left for the tests at those points."""
        if alpha not in self._grids:
            units = self.sample.units_in(self.base[:, self.sample.cells].sum(axis=0) > 0)
            steps = math.ceil(math.pi / 2 * math.sqrt(units + 1) / _SPACING)
            grid = np.sin(np.linspace(0, math.pi / 2, steps + 1)) ** 2
            level = alpha * INTERVAL_SHARE / 2
            hit, base = self.hit[0], self.base[0]
            first = self._last_proved(lambda step: grid[step] * base - hit, steps, level)
            last = self._last_proved(lambda step: hit - grid[-1 - step] * base, steps, level)
            ends = sorted([first, steps - last])
            self._grids[alpha] = grid[ends[0] : ends[1] + 1]
        return self._grids[alpha], alpha * (1 - INTERVAL_SHARE)

    def _last_proved(self, values: Callable[[int], Floats], steps: int, level: float) -> int:
        """About the last step at which increasing `values` have a provably negative mean, or 0."""
        guess = bisect_left(range(steps), True, key=lambda s: self._rough(values(s), level) >= 0)
        step, stride = guess - 1, 1
        while step > 0 and not self._surplus(values(step), level) >= 0:
            step, stride = step - stride, 2 * stride
        return max(step, 0)

    def _total(self, values: Floats) -> Floats:
        return values[:, self.sample.cells] @ self.sample.totals

    def _units(self, values: Floats) -> tuple[Summary, float]:
        """The units' values, and a limit on them that covers all eight cells, seen or not."""
        values = values + _ROUNDING * (values != 0)
        units = self.sample.project(values[self.sample.cells])
        return units, self.most_weight * max(float(values.max()), _ROUNDING) * (1 + 1e-9)

    def _rough(self, values: Floats, level: float) -> float:
        return rough_upper(*self._units(values), level)

    def _surplus(self, values: Floats, level: float) -> float:
        """By how many normal deviations Gaffke's test proves a negative mean; 0 is just enough."""
        units, high = self._units(values)
        if not (units.total < 0 and units.high <= high):
            return -math.inf
        tail = Exceedance(units, high, 0.0).tail().log
        if not -700 < tail < 0:
            return math.inf if tail < math.log(level) else -math.inf
        return _quantile(level) - _quantile(min(math.exp(tail), 0.999)) - 1e-9
