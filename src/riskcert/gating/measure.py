"""The pass that summarizes the change in loss under each of some updates."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from riskcert.bounds.summary import Summary
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval, Ints
from riskcert.data.table import Chunk
from riskcert.gating.first_pass import candidate_reach, mark_of
from riskcert.gating.lattice import Update
from riskcert.gating.reader import Reader, Rows, check_range
from riskcert.gating.release import mix
from riskcert.gating.settings import MOST_BLENDED, MOST_SLICES

Scope = tuple[str, str] | None
"""A slice, as its column and value, or None for the whole holdout."""


class UpdateRange(NamedTuple):
    """How one update is bounded: the range of a unit's change, and its guards' limits."""

    change: Interval
    limits: Mapping[int, float]
    closed: bool


@dataclass(frozen=True)
class Tally:
    """One update on some units (rows, or groups of rows).

    Under open guards, `changes` omits the rows at a limit, and `at_limit` counts them for each
    guard. Under closed guards, `extremes` holds as many smallest and largest changes as guards.
    """

    changes: Summary
    at_limit: Floats
    extremes: tuple[Floats, Floats]

    def __add__(self, other: "Tally") -> "Tally":
        both = map(np.append, self.extremes, other.extremes)
        smallest, largest = (np.sort(values)[: self.at_limit.size] for values in both)
        return Tally(
            self.changes + other.changes, self.at_limit + other.at_limit, (smallest, largest)
        )


@dataclass(frozen=True)
class Measured:
    """Some units, and a tally for each update. `baseline` summarizes the incumbent's loss."""

    rows: int
    units: int
    incumbent_total: float
    weights: Summary | None
    baseline: Summary | None
    tallies: Mapping[Update, Tally]

    def __add__(self, other: "Measured") -> "Measured":
        return Measured(
            self.rows + other.rows,
            self.units + other.units,
            self.incumbent_total + other.incumbent_total,
            self.weights and other.weights and self.weights + other.weights,
            self.baseline and other.baseline and self.baseline + other.baseline,
            {update: tally + other.tallies[update] for update, tally in self.tallies.items()},
        )


@dataclass(frozen=True, kw_only=True)
class Measure:
    """Summarizes a chunk: as a whole, or with `by_slice`, slice by slice.

    If `frozen`, the closed guards were fixed before these rows, so a row may lie beyond a limit.
    It then keeps the incumbent's prediction.
    """

    reader: Reader
    frames: Mapping[Update, UpdateRange]
    finest: float
    baseline: bool = False
    by_slice: bool = False
    frozen: bool = False
    marks: tuple[Floats | None, ...] = ()

    def __call__(self, chunk: Chunk) -> dict[Scope, Measured]:
        rows = self.reader.rows(chunk)
        scopes = self.scopes(rows)
        outside = cache(partial(self._at_limit, rows))
        before, changes = self.changes(rows)

        tallies: dict[Scope, dict[Update, Tally]] = {scope: {} for scope in scopes}
        for (update, frame), change in zip(self.frames.items(), changes, strict=True):
            at_limit = [None if frame.closed else outside(*pair) for pair in frame.limits.items()]
            closed = frame.closed and not self.frozen
            for scope, units in scopes.items():
                tallies[scope][update] = self._tally(units, change, at_limit, closed)

        weighted = before if rows.weights is None else before * rows.weights
        measured: dict[Scope, Measured] = {}
        for scope, units in scopes.items():
            losses = units.means(weighted)
            measured[scope] = Measured(
                len(rows.y[units.rows]),
                losses.size,
                float(losses.sum()),
                None if rows.weights is None else self._summary(units.means(rows.weights)),
                self._summary(np.abs(losses)) if self.baseline else None,
                tallies[scope],
            )
        return measured

    def scopes(self, rows: Rows) -> "dict[Scope, _Units]":
        return dict(_slices(rows)) if self.by_slice else {None: _Units(slice(None), rows.groups)}

    def changes(self, rows: Rows) -> tuple[Floats, Iterator[Floats]]:
        """Each row's loss under the incumbent, and its weighted change under each update."""
        loss = self.reader.loss
        focused = lru_cache(MOST_BLENDED)(lambda index: loss.focus(rows.y, rows.candidates[index]))
        reach = cache(lambda index: candidate_reach(self.reader, rows, index))
        incumbent = loss.focus(rows.y, rows.incumbent)
        before = self._losses(rows, incumbent, self.reader.columns.incumbent)

        def change(update: Update, frame: UpdateRange) -> Floats:
            blend = mix(incumbent, [(w, focused(index)) for index, w in update.weights.items()])
            if self.frozen and frame.limits:
                served = np.logical_and.reduce([reach(i) <= top for i, top in frame.limits.items()])
                blend = np.where(served, blend.T, incumbent.T).T
            return self._change(rows, blend, before, update, frame)

        return before, (change(*pair) for pair in self.frames.items())

    def _at_limit(self, rows: Rows, index: int, limit: float) -> np.ndarray | None:
        marks = self.marks[index] if self.marks else None
        if marks is not None and not any((mark_of(rows) == mark).any() for mark in marks[:, 0]):
            return None
        mask = candidate_reach(self.reader, rows, index) >= limit
        return mask if mask.any() else None

    def _losses(self, rows: Rows, focused: Floats, name: str) -> Floats:
        values = self.reader.loss.focused_value(rows.y, focused)
        if self.reader.ranges.checks_values:
            allowed = _loosened(self.reader.ranges.values)
            remedy = "Declare a range that the loss can never leave."
            check_range(values, allowed, f"The loss of {name}", rows.locate, remedy)
        return values

    def _change(
        self, rows: Rows, blend: Floats, before: Floats, update: Update, frame: UpdateRange
    ) -> Floats:
        """Each row's weighted change in loss, kept inside the frame against rounding."""
        models, ranges = self.reader.columns.models, self.reader.ranges
        name = " and ".join(models[index + 1] for index, _ in update.ray)
        name = name if list(update.weights.values()) == [1.0] else f"a blend with {name}"
        change, what = self._losses(rows, blend, name) - before, f"The change in loss under {name}"
        if ranges.change < ranges.values.width:
            remedy = (
                "Declare a `max_change` that no row can exceed; do not take it from the sample."
            )
            allowed = _loosened(Interval(-ranges.change, ranges.change))
            check_range(change, allowed, what, rows.locate, remedy)
        if rows.weights is not None:
            change *= rows.weights
        if not (frame.change.low <= change.min() and change.max() <= frame.change.high):
            if ranges.checks_values:
                sizes = np.abs(before).max() + 1e-5 * np.abs(blend).max()
                slack = 1e-9 * sizes * (1.0 if rows.weights is None else rows.weights.max())
                remedy = f"What the loss {self.reader.loss.name!r} declares about itself is false."
                check_range(change, _loosened(frame.change, slack), what, rows.locate, remedy)
            np.clip(change, *frame.change, out=change)
        return change

    def _tally(
        self, units: "_Units", change: Floats, at_limit: list[np.ndarray | None], closed: bool
    ) -> Tally:
        values = units.means(change)
        masks = [None if mask is None else mask[units.rows] for mask in at_limit]
        counts = np.array([0 if mask is None else np.count_nonzero(mask) for mask in masks])
        if counts.any():
            values = values[~np.logical_or.reduce([mask for mask in masks if mask is not None])]
        ordered = np.sort(values) if closed else values[:0]
        extremes = (ordered[: len(masks)].copy(), -ordered[::-1][: len(masks)])
        return Tally(self._summary(values), counts, extremes)

    def _summary(self, values: Floats) -> Summary:
        return Summary.of(values, self.finest)


def merged(first: dict[Scope, Measured], second: dict[Scope, Measured]) -> dict[Scope, Measured]:
    both = first | second | {s: first[s] + second[s] for s in first.keys() & second.keys()}
    _check_slices(len(both))
    return both


class _Units:
    """Some rows of a chunk, and the sampling units they form."""

    def __init__(self, rows: slice | Ints, groups: Ints | None) -> None:
        self.rows, self.codes = rows, groups
        if groups is not None and not isinstance(rows, slice):
            self.codes = np.unique(groups[rows], return_inverse=True)[1]
        self.sizes = None if self.codes is None else np.bincount(self.codes)

    def means(self, values: Floats) -> Floats:
        chosen = values[self.rows]
        if self.codes is None or self.sizes is None:
            return chosen
        return np.clip(np.bincount(self.codes, chosen) / self.sizes, chosen.min(), chosen.max())


def _slices(rows: Rows) -> Iterator[tuple[Scope, _Units]]:
    _check_slices(sum(len(labels.levels) for labels in rows.slices.values()))
    for name, (codes, levels) in rows.slices.items():
        order = np.argsort(codes.astype(np.int16), kind="stable")
        members = np.split(order, np.cumsum(np.bincount(codes))[:-1])
        for level, positions in zip(levels, members, strict=True):
            yield (name, level), _Units(positions, rows.groups)


def _check_slices(count: int) -> None:
    if count > MOST_SLICES:
        raise InputError(
            f"The `slices` have at least {count:,} values in all, and the limit is "
            f"{MOST_SLICES:,}. Slice by a coarser column."
        )


def _loosened(allowed: Interval, slack: float = 0.0) -> Interval:
    """The interval with room for rounding error."""
    slack += 1e-9 * max((abs(end) for end in allowed if math.isfinite(end) and end), default=1.0)
    return Interval(allowed.low - slack, allowed.high + slack)
