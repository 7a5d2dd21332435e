"""A small, mergeable stand-in for a sample, from which Gaffke's bound can be computed.

Values that could matter one by one are kept exactly. The crowd around the mean, the bulk, is
kept as power sums.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats

ORDER = 8
"""The highest power summed."""

_SORTED_UP_TO = 1 << 15  # Sorting makes the result independent of row order to the last bit.
LARGEST = 1e150  # Squares must not overflow.
_DOT_BLOCK = 1 << 13
_POWERS = np.arange(ORDER + 1)
_BINOMIALS = np.array([[math.comb(k, j) for j in _POWERS] for k in _POWERS], dtype=float)
_GAPS = np.abs(_POWERS[:, None] - _POWERS)
_NONE = np.empty(0)


@dataclass(frozen=True, slots=True)
class Bulk:
    """Values in [low, high]; `sums[k]` is the sum of ((x - centre) / radius) ** k."""

    low: float
    high: float
    centre: float
    sums: Floats

    @property
    def count(self) -> float:
        return float(self.sums[0])

    @property
    def radius(self) -> float:
        return max(self.high - self.centre, self.centre - self.low)

    def squares_about(self, point: float) -> float:
        """The sum of the values' squared distances from the point."""
        shift, radius = self.centre - point, self.radius
        return float(self.sums[:3] @ [shift * shift, 2 * shift * radius, radius * radius])

    def twins(self) -> tuple[Floats, Floats]:
        """Two points and their counts that share the bulk's first three moments."""
        mean, second, third = self.sums[1:4] / self.count
        variance = max(second - mean**2, 1e-30)
        lean = (third - 3 * mean * variance - mean**3) / (2 * variance)
        offsets = lean + np.array([-1.0, 1.0]) * math.sqrt(lean**2 + variance)
        points = np.clip(self.centre + self.radius * (mean + offsets), self.low, self.high)
        return points, self.count * np.abs(offsets[::-1]) / np.ptp(offsets)

    def __neg__(self) -> "Bulk":
        return Bulk(-self.high, -self.low, -self.centre, self.sums * (-1.0) ** _POWERS)

    def __add__(self, other: "Bulk") -> "Bulk":
        share = other.count / (self.count + other.count)
        centre = self.centre + share * (other.centre - self.centre)
        both = Bulk(min(self.low, other.low), max(self.high, other.high), centre, _NONE)
        return Bulk(both.low, both.high, centre, self._sums_about(both) + other._sums_about(both))

    def _sums_about(self, frame: "Bulk") -> Floats:
        shift = (self.centre - frame.centre) / frame.radius
        expansion = _BINOMIALS * (shift**_POWERS).take(_GAPS)
        return expansion @ (self.sums * (self.radius / frame.radius) ** _POWERS)


@dataclass(frozen=True)
class Summary:
    """Distinct `values` in increasing order with their `counts`, and a `bulk` for the rest.

    No value of the bulk carries more than 1 / `crowd` of its sum of squares, which is what makes
    its power series converge quickly.
    """

    values: Floats
    counts: Floats
    bulk: Bulk | None
    crowd: float

    @classmethod
    def of(cls, x: Floats, alpha: float = 1e-6) -> "Summary":
        """Summarize `x` finely enough for levels down to `alpha`. Below, bounds only loosen."""
        return _summarize(x, crowd=100 * (2 - math.log(alpha)))

    @cached_property
    def count(self) -> int:
        return round(float(self.counts.sum()) + (self.bulk.count if self.bulk else 0.0))

    @cached_property
    def low(self) -> float:
        return float(self.values.min(initial=self.bulk.low if self.bulk else math.inf))

    @cached_property
    def high(self) -> float:
        return float(self.values.max(initial=self.bulk.high if self.bulk else -math.inf))

    @cached_property
    def total(self) -> float:
        exact = float(self.counts @ self.values)
        if not (bulk := self.bulk):
            return exact
        return exact + bulk.count * bulk.centre + bulk.radius * float(bulk.sums[1])

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)

    @cached_property
    def variance(self) -> float:
        """The mean square about the mean."""
        mean = self.mean
        squares = float(self.counts @ np.square(self.values - mean))
        if self.bulk:
            squares += self.bulk.squares_about(mean)
        return max(squares, 0.0) / max(self.count, 1)

    def __neg__(self) -> "Summary":
        return Summary(-self.values[::-1], self.counts[::-1], self.bulk and -self.bulk, self.crowd)

    def __mul__(self, factor: float) -> "Summary":
        """The summary of the values times `factor`."""
        if factor < 0:
            return -self * -factor
        if factor == 0:
            return Summary(np.zeros(1), np.array([float(self.count)]), None, self.crowd)
        if bulk := self.bulk:
            bulk = Bulk(factor * bulk.low, factor * bulk.high, factor * bulk.centre, bulk.sums)
        return Summary(factor * self.values, self.counts, bulk, self.crowd)

    def __add__(self, other: "Summary") -> "Summary":
        both = self._joined(other)
        if both.values.size <= both.crowd:
            return both
        if bulk := both.bulk:
            scaled = (both.values - bulk.centre) / bulk.radius
            near = np.abs(scaled) <= math.sqrt(bulk.sums[2] / both.crowd)
            values = both.values[near]
            low, high = values.min(initial=bulk.low), values.max(initial=bulk.high)
            grown = Bulk(float(low), float(high), bulk.centre, _NONE)
            sums = bulk.sums + both.counts[near] @ np.vander(scaled[near], ORDER + 1, True)
            grown = replace(grown, sums=sums * (bulk.radius / grown.radius) ** _POWERS)
            return Summary(both.values[~near], both.counts[~near], grown, both.crowd)
        light = both.counts <= 16
        loose = np.repeat(both.values[light], both.counts[light].astype(np.intp))
        heavy = replace(both, values=both.values[~light], counts=both.counts[~light])
        return heavy._joined(_summarize(loose, both.crowd))

    def _joined(self, other: "Summary") -> "Summary":
        values, counts = self.values, self.counts
        if other.values.size:
            values, place = np.unique(np.append(values, other.values), return_inverse=True)
            counts = np.bincount(place, np.append(counts, other.counts)).astype(float)
        bulk = self.bulk + other.bulk if self.bulk and other.bulk else self.bulk or other.bulk
        return Summary(values, counts, bulk, max(self.crowd, other.crowd))

    def without(self, members: Floats) -> "Summary":
        """The summary of the sample less these values, each of which must be in it."""
        counts, bulk = self.counts.copy(), self.bulk
        for value in members:
            matches = np.flatnonzero((self.values == value) & (counts > 0))
            if matches.size:
                counts[matches[0]] -= 1
            elif bulk and bulk.low <= value <= bulk.high:
                powers = ((value - bulk.centre) / bulk.radius) ** _POWERS
                bulk = replace(bulk, sums=bulk.sums - powers)
            else:
                raise ValueError(f"{value} is not in the summarized sample.")
        return Summary(self.values[counts > 0], counts[counts > 0], bulk, self.crowd)


def _summarize(x: Floats, crowd: float) -> Summary:
    """Peel off the values that stand out until the rest is a crowd, or too few to be one."""
    inner = np.sort(x) if x.size <= _SORTED_UP_TO else x
    outer = [_NONE]
    bulk = None
    while inner.size > 2 * crowd:
        low, high = float(inner.min()), float(inner.max())
        if not (low > -LARGEST and low + 1e-300 < high < LARGEST):
            break
        if inner is x and (counted := _few_values(x, low, high)):
            return Summary(*counted, None, crowd)
        centre = min(max(float(inner.sum()) / inner.size, low), high)
        scaled = inner - centre
        scaled *= 1 / max(high - centre, centre - low)
        squares = dot(scaled, scaled)
        if squares >= crowd:
            bulk = Bulk(low, high, centre, _power_sums(scaled, squares))
            if len(outer) == 1:
                return Summary(_NONE, _NONE, bulk, crowd)
            inner = _NONE
            break
        far = np.abs(scaled, out=scaled) > 0.7 * math.sqrt(squares / crowd)
        outer.append(inner[far])
        inner = inner[~far]
    values = np.concatenate([*outer, inner])
    counts = np.ones(values.size, np.intp)
    if not (values[1:] > values[:-1]).all():
        values, counts = np.unique(values, return_counts=True)
    if not (np.abs(values) < LARGEST).all():
        raise InputError(f"A value is NaN or beyond {LARGEST:g}. Rescale it, or check the loss.")
    return Summary(values, counts.astype(float), bulk, crowd)


def _few_values(x: Floats, low: float, high: float) -> tuple[Floats, Floats] | None:
    """The values and their counts, if there are only the two ends and zero, as for a rate."""
    possible = sorted({low, 0.0, high})
    if not set(x[:8].tolist()) <= set(possible):
        return None
    counts = np.array([np.count_nonzero(x == value) for value in possible], dtype=float)
    return (np.array(possible)[counts > 0], counts[counts > 0]) if counts.sum() == x.size else None


def dot(a: Floats, b: Floats) -> float:
    """In blocks too short for BLAS to start threads, which would fight those that run chunks."""
    if a.size <= _DOT_BLOCK:
        return float(a @ b)
    whole = a.size - a.size % _DOT_BLOCK
    blocks = np.vecdot(a[:whole].reshape(-1, _DOT_BLOCK), b[:whole].reshape(-1, _DOT_BLOCK))
    return float(blocks.sum() + a[whole:] @ b[whole:])


def _power_sums(x: Floats, squares: float) -> Floats:
    even = x * x
    cube = even * x
    low = [x.size, x.sum(), squares, dot(even, x), dot(even, even), dot(even, cube)]
    even *= even
    return np.array([*low, dot(cube, cube), dot(cube, even), dot(even, even)])
