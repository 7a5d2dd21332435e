"""Bounds that compare two models' precision or F-beta, which are ratios of two means.

A row falls in one of eight cells, by its label and the two predictions. A model's ratio is
E[hit] / E[base], where `hit` marks a true positive, and `base` is `truth_share` times the label
plus the rest times the prediction. So a share of 0 gives precision, and β² / (1 + β²) F-beta.
The proof is in docs/proofs/ratios.md.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from riskcert.bounds.cells import CellSample, CountedCells
from riskcert.bounds.dirichlet import rough_radius
from riskcert.bounds.dirichlet_tail import Exceedance
from riskcert.bounds.inversion import least_proved
from riskcert.core.types import Floats, Ints

INTERVAL_SHARE = 0.08
"""The share of alpha that is spent on ruling out values of a `Guess`."""

# The grids' steps, in arcsine and in log units, times the root of the number of units that count.
_RATIO_SPACING = 0.4
_MULTIPLIER_SPACING = 1.0
_MOST_MULTIPLIER = 8.0
_FEWEST_TO_MULTIPLY = 400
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


class Guess(NamedTuple):
    """A value for the incumbent's ratio, and for the candidate's mean base over the incumbent's."""

    ratio: float
    multiplier: float = 1.0


def shortfall(hit: Floats, base: Floats, guess: Guess, factor: float, gain: float) -> Floats:
    """A value for each cell. If the guess of the ratio is right, their mean is negative just when
    the candidate's ratio exceeds `factor` × the incumbent's + `gain`. The nearer the multiplier is
    to the truth, the less a wrong ratio matters."""
    old = factor * guess.multiplier * (hit[0] - guess.ratio * base[0])
    return old - (hit[1] - (factor * guess.ratio + gain) * base[1])


class PairedRatios:
    """The two models' ratios on a sample, no unit of which can weigh more than `most_weight`.

    Guarantee: each bound or test below errs with probability at most its alpha.
    Assumed: the units are i.i.d.; all else was fixed before seeing them.
    """

    def __init__(self, sample: CellSample, truth_share: float, most_weight: float = 1.0) -> None:
        self.sample, self.most_weight = sample, most_weight
        self.hit, self.base = hits_and_bases(truth_share)
        self._guesses: dict[float, list[Guess]] = {}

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
        guesses, level = self._plausible(alpha) if factor else ([Guess(0.0)], alpha)
        return all(
            self._surplus(shortfall(self.hit, self.base, guess, factor, gain), level) >= 0
            for guess in guesses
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
        if not (base := self._mean_base):
            return math.inf
        estimate = float(self.estimates @ [factor, -1.0]) + gain
        guesses = self._search(alpha, growth) if factor else [Guess(0.0)]
        level = alpha * (1 - INTERVAL_SHARE) if factor else alpha
        values = (shortfall(self.hit, self.base, each, factor, gain) for each in guesses)
        return max(self._rough(each, level, growth) for each in values) / base - estimate

    def _limit(self, sign: float, alpha: float) -> float:
        """An upper bound on `sign` × (the incumbent's ratio less the candidate's)."""
        if not (base := self._mean_base):
            return 1.0
        guesses, level = self._plausible(alpha)
        limit = sign * float(self.estimates @ [1.0, -1.0])

        def values(guess: Guess, limit: float) -> Floats:
            return sign * shortfall(self.hit, self.base, guess, 1.0, -sign * limit)

        radii = {guess: self._rough(values(guess, limit), level) / base for guess in guesses}
        spread = max(radii.values()) / -_quantile(level / 2)
        # The guess that looks worst comes first, so that the others seldom need a search.
        for turn, guess in enumerate(sorted(radii, key=radii.__getitem__, reverse=True)):

            def surplus(limit: float, guess: Guess = guess) -> float:
                return self._surplus(values(guess, limit), level)

            if turn == 0:
                limit = least_proved(surplus, limit + radii[guess], spread, limit, 1.0)
            elif limit < 1 and (short := surplus(limit)) < 0:
                limit = least_proved(surplus, limit - short * spread, spread, limit, 1.0)
        return limit

    def _plausible(self, alpha: float) -> tuple[list[Guess], float]:
        """The guesses at which a test must pass, and the level that is left for it."""
        if alpha not in self._guesses:
            self._guesses[alpha] = self._search(alpha)
        return self._guesses[alpha], alpha * (1 - INTERVAL_SHARE)

    def _search(self, alpha: float, growth: float | None = None) -> list[Guess]:
        """The points of two fixed grids that the sample cannot rule out.

        With `growth`, they are a forecast of the outermost, for a sample that many times as large.
        """
        root = math.sqrt(self._units_with_a_base * (growth or 1) + 1)
        # A multiplier that is poorly known does harm, so it stays 1 without many plain rows.
        varies = isinstance(self.sample, CountedCells) and root**2 > _FEWEST_TO_MULTIPLY
        middle = math.ceil(math.log(_MOST_MULTIPLIER) * root / _MULTIPLIER_SPACING) * varies
        level = alpha * INTERVAL_SHARE / (4 if middle else 2)

        def span(top: Floats, bottom: Floats, grid: Callable[[int], float], size: int) -> range:
            """The cells of a grid, by their lower ends, in which E[top] / E[bottom] may lie."""
            first = self._last_proved(lambda i: grid(i) * bottom - top, size, level, growth)
            last = self._last_proved(lambda i: top - grid(size - i) * bottom, size, level, growth)
            return range(min(first, size - last - 1), max(first + 1, size - last))

        def ratio(step: int) -> float:
            return math.sin(math.pi / 2 * step / steps) ** 2

        def multiplier(step: float) -> float:
            return math.exp((step - middle) * _MULTIPLIER_SPACING / root)

        steps = math.ceil(math.pi / 2 * root / _RATIO_SPACING)
        cells = span(self.hit[0], self.base[0], ratio, steps)
        near = span(self.base[1], self.base[0], lambda i: multiplier(i - 0.5), 2 * middle + 1)
        axes: list[Sequence[int]] = [range(cells.start, cells.stop + 1), near]
        if growth:
            axes = [(axis[0], axis[-1]) for axis in axes]
        return [Guess(ratio(i), multiplier(j)) for i, j in product(*axes)]

    def _last_proved(
        self, values: Callable[[int], Floats], steps: int, level: float, growth: float | None
    ) -> int:
        """About the last step at which increasing `values` have a provably negative mean, or 0."""

        def too_high(step: int) -> bool:
            return self._rough(values(step), level, growth or 1.0) >= 0

        step, stride = bisect_left(range(steps), True, key=too_high) - 1, 1
        while step > 0 and growth is None and not self._surplus(values(step), level) >= 0:
            step, stride = step - stride, 2 * stride
        return max(step, 0)

    @cached_property
    def _units_with_a_base(self) -> int:
        return self.sample.units_in(self.base[:, self.sample.cells].sum(axis=0) > 0)

    @property
    def _mean_base(self) -> float:
        """The candidate's, over the units."""
        return float(self._total(self.base)[1]) / max(self.sample.count, 1)

    def _total(self, values: Floats) -> Floats:
        return values[:, self.sample.cells] @ self.sample.totals

    def _seen(self, values: Floats) -> tuple[Floats, float]:
        """The values of the sample's cells, and a limit on a unit that covers all eight cells."""
        values = values + _ROUNDING * (values != 0)
        high = self.most_weight * max(float(values.max()), _ROUNDING) * (1 + 1e-9)
        return values[self.sample.cells], high

    @cached_property
    def _products(self) -> Floats:
        """The sum over units of the product of their weights in each pair of cells."""
        size = self.sample.cells.size
        return np.array(list(map(self.sample.products, np.eye(size)))).reshape(size, size)

    def _rough(self, values: Floats, level: float, growth: float = 1.0) -> float:
        """A quick guess at Gaffke's bound on the units' mean."""
        (values, high), count = self._seen(values), max(self.sample.count, 1)
        mean = float(self.sample.totals @ values) / count
        deviation = math.sqrt(max(float(values @ self._products @ values) / count - mean**2, 0.0))
        return mean + rough_radius(deviation, high - mean, self.sample.count * growth, level)

    def _surplus(self, values: Floats, level: float) -> float:
        """By how many normal deviations Gaffke's test proves a negative mean; 0 is just enough."""
        values, high = self._seen(values)
        units = self.sample.project(values)
        if not (units.total < -1e-9 * high and units.high <= high):
            return -math.inf
        tail = Exceedance(units, high, 0.0).tail().log
        if not -700 < tail < 0:
            return math.inf if tail < math.log(level) else -math.inf
        return _quantile(level) - _quantile(min(math.exp(tail), 0.999)) - 1e-9
