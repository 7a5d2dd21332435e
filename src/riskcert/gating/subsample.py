"""A subsample that does not depend on the order of the rows, for steering the search.

It keeps the distinct rows with the smallest hashes, each with its total weight. No bound is
computed from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.types import Floats, Ints
from riskcert.data.hashing import GOLDEN, Words, row_hashes
from riskcert.metrics.losses.base import Targets

SIZE = 1 << 15
_ALL = np.uint64(2**64 - 1)

Part = Sequence[NDArray[Any]]
"""Hashes, weights, and the columns."""


@dataclass(frozen=True)
class Subsample:
    """Every row whose hash is at most `cutoff` is in one of the `parts`, which may repeat rows."""

    parts: tuple[Part, ...]
    cutoff: np.uint64 = _ALL

    @classmethod
    def of(cls, weights: Floats, y: Targets, predictions: Sequence[Floats]) -> "Subsample":
        columns = [
            (values * np.sqrt(2.0 + np.arange(values.shape[1]))).sum(axis=1)
            if values.ndim == 2
            else values
            for values in (y.astype(float), *predictions)
        ]
        hashes = row_hashes(values.view(np.uint64) for values in columns)
        return cls(([hashes, weights, y, *predictions],))

    def __add__(self, other: "Subsample") -> "Subsample":
        crowded = sum(len(part[0]) for part in self.parts) > 2 * SIZE or len(self.parts) > 64
        ours = self._merged() if crowded else self
        cutoff = min(ours.cutoff, other.cutoff)
        known, *parts = ours._below(cutoff)
        for part in other._below(cutoff):
            if cutoff == _ALL:  # So far there are few distinct rows, so most of these are repeats.
                known, part = _credited(known, part)
            parts.append(part)
        return Subsample((known, *parts), cutoff)

    def rows(self) -> Part:
        """At most `SIZE` distinct rows, in the order of their hashes."""
        (part,) = self._merged().parts
        return _taken(part, np.argsort(part[0]))

    def _below(self, cutoff: np.uint64) -> tuple[Part, ...]:
        if cutoff == self.cutoff:
            return self.parts
        return tuple(_taken(part, np.flatnonzero(part[0] <= cutoff)) for part in self.parts)

    def _merged(self) -> "Subsample":
        hashes, weights, *columns = map(np.concatenate, zip(*self.parts, strict=True))
        leaders, cutoff = _leaders(hashes), self.cutoff
        kept = np.flatnonzero(leaders == np.arange(hashes.size))
        if kept.size > SIZE:
            cutoff = np.partition(distinct := hashes.take(kept), SIZE - 1)[SIZE - 1]
            kept = kept.take(np.flatnonzero(distinct <= cutoff))
        return Subsample((_taken([hashes, np.bincount(leaders, weights), *columns], kept),), cutoff)


def _taken(part: Part, rows: Ints) -> Part:
    return [column.take(rows, axis=0) for column in part]


def _leaders(hashes: Words) -> Ints:
    """For each row, one row that has the same hash, and the same one for all of them."""
    hashes = hashes * GOLDEN  # Below a cutoff, the leading bits are alike.
    leaders, lost = _looked_up(hashes, hashes, room=1)
    if lost.size:
        leaders[lost] = lost.take(_leaders(hashes.take(lost)))
    return leaders


def _credited(known: Part, part: Part) -> tuple[Part, Part]:
    """`known` with the weight of most rows of `part` that repeat its own, and the other rows."""
    found, lost = _looked_up(part[0], known[0], room=8)
    found[lost] = count = len(known[0])
    weights = known[1] + np.bincount(found, part[1], count)[:count]
    return [known[0], weights, *known[2:]], _taken(part, lost)


def _looked_up(hashes: Words, among: Words, room: int) -> tuple[Ints, Ints]:
    """A place of each hash in `among`, and the rows for which that place is wrong.

    A table with one hash to a slot, by its leading bits, takes a fraction of the time of a sort.
    It misses the hashes that lost their slot to another.
    """
    bits = (among.size * room).bit_length()
    ours, theirs = ((each >> 64 - bits).view(np.int64) for each in (hashes, among))
    table = np.zeros(1 << bits, np.intp)
    table[theirs] = np.arange(among.size)
    found = table.take(ours)
    return found, np.flatnonzero(among.take(found) != hashes)
