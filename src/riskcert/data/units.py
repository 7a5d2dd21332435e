"""Sampling units: single rows, or groups of rows. A scope is the whole holdout or one slice."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.data.rows import Rows
from riskcert.data.table import Labels

MOST_SLICES = 1_000

Scope = tuple[str, str] | None
"""A slice, as its column and value, or None for the whole holdout."""


class Units:
    """The `rows` of a chunk that lie in one scope, and the units that they form.

    `groups` are those of the whole chunk. If `pooled`, a group's value is the sum over its rows;
    otherwise it is their mean.
    """

    def __init__(self, scope: Scope, rows: slice | Ints, groups: Ints | None, pooled: bool) -> None:
        self.scope, self.rows, self.groups, self.pooled = scope, rows, groups, pooled

    @cached_property
    def codes(self) -> Ints | None:
        """The unit of each of the scope's rows, numbered from 0; None if each row is a unit."""
        if self.groups is None or isinstance(self.rows, slice):
            return self.groups
        return np.unique(self.groups[self.rows], return_inverse=True)[1]

    @cached_property
    def sizes(self) -> Ints | None:
        """How many of the scope's rows each group has."""
        return None if self.codes is None else np.bincount(self.codes)

    def count(self, chunk_rows: int) -> int:
        """How many rows the scope has, in a chunk of that many."""
        return chunk_rows if isinstance(self.rows, slice) else self.rows.size

    def values(self, by_row: Floats) -> Floats:
        """Each unit's value, from a value for every row of the chunk."""
        chosen = by_row[self.rows]
        if self.codes is None or self.sizes is None:
            return chosen
        sums = np.bincount(self.codes, chosen).astype(float, copy=False)
        if self.pooled or not sums.size:
            return sums
        return np.clip(sums / self.sizes, chosen.min(), chosen.max())

    def where(self, kept: Bools) -> "Units":
        """The units that the kept rows of the scope form."""
        rows = np.flatnonzero(kept) if isinstance(self.rows, slice) else self.rows[kept[self.rows]]
        return Units(self.scope, rows, self.groups, self.pooled)


def whole(rows: Rows, pooled: bool) -> Units:
    return Units(None, slice(None), rows.groups, pooled)


def slices_of(rows: Rows, pooled: bool) -> Iterator[Units]:
    check_slice_count(sum(len(labels.levels) for labels in rows.slices.values()))
    for name, labels in rows.slices.items():
        for level, positions in members(labels):
            yield Units((name, level), positions, rows.groups, pooled)


def members(labels: Labels) -> Iterator[tuple[str, Ints]]:
    """Each value of a categorical column, with the positions of its rows."""
    codes, levels = labels
    short = codes.astype(np.min_scalar_type(len(levels)))  # Short keys sort in linear time.
    order = np.argsort(short, kind="stable")
    starts = short.searchsorted(np.arange(1, len(levels), dtype=short.dtype), sorter=order)
    return zip(levels, np.split(order, starts), strict=True)


def check_slice_count(count: int) -> None:
    if count > MOST_SLICES:
        raise InputError(
            f"The `slices` have at least {count:,} values in all, and the limit is "
            f"{MOST_SLICES:,}.",
            "Slice by a coarser column.",
        )


def natural_order(texts: tuple[str, ...]) -> tuple[str, ...]:
    """A sort key that lists month 2 before month 10."""
    padded = (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text) for text in texts)
    return (*padded, *texts)
