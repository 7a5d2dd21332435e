"""Mergeable summaries of rows that each fall in one cell of a table, such as a confusion matrix.

A *unit* is an independent draw: a row, a weighted row or a group of rows. Given a value for each
cell, a unit's value is the weighted sum over its rows.
"""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from riskcert.bounds.summary import Summary
from riskcert.core.merging import added_by_key
from riskcert.core.types import Bools, Floats, Ints

_LEVEL = 1e-4  # Summaries are fine enough for levels down to this one, and only loosen below.
_EMPTY = Summary.of(np.empty(0), _LEVEL)


def sums(codes: Ints, values: Floats, size: int = 0) -> Floats:
    """The sum of the values that have each code."""
    return np.bincount(codes, values, size).astype(float, copy=False)


def _counted(codes: Ints) -> tuple[Ints, Ints]:
    """The codes that occur, and how often. Unless they are sparse, counting beats sorting."""
    if codes.max(initial=0) > 8 * codes.size:
        return np.unique(codes, return_counts=True)
    present = np.flatnonzero(counts := np.bincount(codes))
    return present, counts[present]


def _numbered(codes: Ints) -> tuple[Ints, Ints]:
    """The codes that occur, and the place of each code among them."""
    if (top := codes.max(initial=0)) > 8 * codes.size:
        return np.unique(codes, return_inverse=True)
    present, places = _counted(codes)[0], np.empty(top + 1, np.intp)
    places[present] = np.arange(present.size)
    return present, places.take(codes)


@dataclass(frozen=True)
class CellSample(ABC):
    """A sample of units. `cells` are the codes of the cells that occur, in increasing order."""

    cells: Ints

    @staticmethod
    def of(cell: Ints, weight: Floats | None = None, group: Ints | None = None) -> "CellSample":
        """Summarize rows. No group may have rows in another sample that this one is added to."""
        if weight is None and group is None:
            cells, counts = _counted(cell)
            return CountedCells(cells, counts.astype(float))
        weight = np.ones(cell.size) if weight is None else weight
        cells, place = _numbered(cell)
        if group is None:
            ends = np.cumsum(np.bincount(place))
            order = np.argsort(place.astype(np.min_scalar_type(cells.size)), kind="stable")
            parts = np.split(weight[order], ends)[:-1]
            return WeightedCells(cells, tuple(Summary.of(part, _LEVEL) for part in parts))
        unit = _numbered(group)[1]
        pairs, pair = _numbered(unit * cells.size + place)
        return GroupedCells(cells, *np.divmod(pairs, max(cells.size, 1)), sums(pair, weight))

    @property
    @abstractmethod
    def totals(self) -> Floats:
        """The total weight in each of `cells`."""

    @abstractmethod
    def units_in(self, chosen: Bools) -> int:
        """How many units have a row in any of the chosen `cells`."""

    @abstractmethod
    def project(self, values: Floats) -> Summary:
        """The units' values, given one value for each of `cells`."""

    @abstractmethod
    def products(self, values: Floats) -> Floats:
        """For each of `cells`, the sum over units of the weight in it times the unit's value."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @cached_property
    def count(self) -> int:
        """The number of units."""
        return self.units_in(np.ones(self.cells.size, dtype=bool))


@dataclass(frozen=True)
class CountedCells(CellSample):
    """Rows of equal weight, each a unit."""

    counts: Floats

    @property
    def totals(self) -> Floats:
        return self.counts

    def units_in(self, chosen: Bools) -> int:
        return round(self.counts[chosen].sum())

    def project(self, values: Floats) -> Summary:
        order = np.argsort(values)
        return Summary(values[order], self.counts[order], None, _EMPTY.crowd)

    def products(self, values: Floats) -> Floats:
        return self.counts * values

    def __add__(self, other: Self) -> Self:
        cells, place = np.unique(np.append(self.cells, other.cells), return_inverse=True)
        counts = sums(place, np.append(self.counts, other.counts))
        return replace(self, cells=cells, counts=counts)


@dataclass(frozen=True)
class WeightedCells(CellSample):
    """Weighted rows, each a unit: a summary of the weights in each cell."""

    weights: tuple[Summary, ...]

    @cached_property
    def totals(self) -> Floats:
        return np.array([weights.total for weights in self.weights])

    def units_in(self, chosen: Bools) -> int:
        return sum(self.weights[place].count for place in np.flatnonzero(chosen))

    def project(self, values: Floats) -> Summary:
        parts = [weights * value for weights, value in zip(self.weights, values, strict=True)]
        exact = np.concatenate([_EMPTY.values, *(part.values for part in parts)])
        counts = np.concatenate([_EMPTY.counts, *(part.counts for part in parts)])
        bulks = [part.bulk for part in parts if part.bulk]
        bulk = reduce(operator.add, bulks) if bulks else None
        return replace(_EMPTY, bulk=bulk) + replace(_EMPTY, values=exact, counts=counts)

    def products(self, values: Floats) -> Floats:
        return values * [each.count * (each.variance + each.mean**2) for each in self.weights]

    def __add__(self, other: Self) -> Self:
        merged = added_by_key(*(dict(zip(s.cells, s.weights, strict=True)) for s in (self, other)))
        cells = np.union1d(self.cells, other.cells)
        return replace(self, cells=cells, weights=tuple(merged[cell] for cell in cells))


@dataclass(frozen=True)
class GroupedCells(CellSample):
    """Groups of rows. Group `unit[i]` has the total weight `weight[i]` in `cells[place[i]]`."""

    unit: Ints
    place: Ints
    weight: Floats

    @cached_property
    def totals(self) -> Floats:
        return sums(self.place, self.weight, self.cells.size)

    def units_in(self, chosen: Bools) -> int:
        return int(np.count_nonzero(np.bincount(self.unit[chosen[self.place]])))

    def project(self, values: Floats) -> Summary:
        return Summary.of(self._unit_values(values), _LEVEL)

    def products(self, values: Floats) -> Floats:
        terms = self.weight * self._unit_values(values)[self.unit]
        return sums(self.place, terms, self.cells.size)

    def _unit_values(self, values: Floats) -> Floats:
        return sums(self.unit, self.weight * values[self.place])

    def __add__(self, other: Self) -> Self:
        cells = np.union1d(self.cells, other.cells)
        places = [
            p.place if p.cells.size == cells.size else np.searchsorted(cells, p.cells)[p.place]
            for p in (self, other)
        ]
        return replace(
            self,
            cells=cells,
            unit=np.append(self.unit, other.unit + self.unit.max(initial=-1) + 1),
            place=np.concatenate(places),
            weight=np.append(self.weight, other.weight),
        )
