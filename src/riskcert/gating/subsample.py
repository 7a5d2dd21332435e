"""A subsample that does not depend on the order of the rows, for steering the search.

It keeps the distinct rows with the smallest hashes, each with its total weight. No bound is
computed from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.types import Floats
from riskcert.data.hashing import row_hashes
from riskcert.metrics.losses.base import Targets

SIZE = 1 << 15
_ALL = np.uint64(2**64 - 1)

Part = Sequence[NDArray[Any]]
"""Hashes, weights, and the columns."""


@dataclass(frozen=True)
class Subsample:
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
        cutoff = min(self.cutoff, other.cutoff)
        both = Subsample(self._below(cutoff) + other._below(cutoff), cutoff)
        if both._size > 2 * SIZE:  # Sorting the hashes alone is far cheaper than merging the rows.
            hashes = np.sort(np.concatenate([part[0] for part in both.parts]))
            distinct = hashes[np.append(True, hashes[1:] != hashes[:-1])]
            cutoff = distinct[SIZE - 1] if distinct.size > SIZE else cutoff
            both = Subsample(both._below(cutoff), cutoff)
        return both.compact() if both._size > 2 * SIZE or len(both.parts) > 64 else both

    @property
    def _size(self) -> int:
        return sum(len(part[0]) for part in self.parts)

    def _below(self, cutoff: np.uint64) -> tuple[Part, ...]:
        if cutoff == self.cutoff:
            return self.parts
        kept = [np.flatnonzero(part[0] <= cutoff) for part in self.parts]
        return tuple(
            [column[rows] for column in part] for part, rows in zip(self.parts, kept, strict=True)
        )

    def compact(self) -> "Subsample":
        """One part of at most `SIZE` distinct rows."""
        hashes, weights, *columns = map(np.concatenate, zip(*self.parts, strict=True))
        hashes, first, place = np.unique(hashes, return_index=True, return_inverse=True)
        part = [hashes[:SIZE], np.bincount(place, weights)[:SIZE]]
        part += [column[first[:SIZE]] for column in columns]
        return Subsample((part,), hashes[SIZE - 1] if hashes.size > SIZE else self.cutoff)
