"""From pieces to the chunks that a gate sees, without copying where the file allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from riskcert.data.labels import canonical, factorize
from riskcert.data.parallel import keep_freed_memory
from riskcert.data.table import CHUNK_ROWS, Chunk, Labels, Request
from riskcert.io.tables.base import Piece
from riskcert.io.tables.source import Places

T = TypeVar("T")

NUMBER, LABEL, GROUP = "number:", "label:", "group"
"""The keys of converted columns: a prefix before the user's name, and the groups' numbers."""


@dataclass(frozen=True)
class Chunker:
    """Cuts a piece that holds the converted columns of `request` into chunks."""

    request: Request
    places: tuple[Places, ...]

    def read(self, piece: Piece) -> pl.DataFrame:
        keys = [NUMBER + name for name in self.request.numbers]
        keys += [LABEL + name for name in self.request.labels]
        keys += [GROUP] * (self.request.group is not None)
        return piece.read(list(dict.fromkeys(keys)) or [self.places[0].key])

    def chunks(self, piece: Piece, frame: pl.DataFrame) -> Iterator[Chunk]:
        for start, stop in pairwise(self._cuts(frame)):
            rows = frame.slice(start, stop - start)
            groups = None if self.request.group is None else rows[GROUP].to_numpy()
            yield Chunk(
                numbers={
                    name: rows[NUMBER + name].to_numpy().astype(np.float64, copy=False)
                    for name in self.request.numbers
                },
                labels={name: _labels(rows[LABEL + name]) for name in self.request.labels},
                groups=None if groups is None else np.subtract(groups, groups[0], dtype=np.intp),
                locate=partial(self._locate, piece, start),
            )

    def _cuts(self, frame: pl.DataFrame) -> list[int]:
        """Where chunks begin and end: between groups, or else between the stored arrays."""
        if self.request.group is not None:
            groups = frame[GROUP].to_numpy()
            starts = np.searchsorted(groups, groups[::CHUNK_ROWS])
            return [*dict.fromkeys(starts.tolist()), len(frame)]
        lengths = frame.to_series().chunk_lengths()
        if len(frame) < len(lengths) * CHUNK_ROWS // 4:
            lengths = [len(frame)]
        cuts = [0]
        for length in lengths:
            start, parts = cuts[-1], -(-length // CHUNK_ROWS)
            cuts += [start + length * part // parts for part in range(1, parts + 1)]
        return cuts

    def _locate(self, piece: Piece, start: int, row: int) -> str:
        return " and ".join(places.locator(piece)(start + int(row)) for places in self.places)


@dataclass(frozen=True)
class Summarizer(Generic[T]):
    """One piece's share of a pass: its number of rows and its merged summary."""

    chunker: Chunker
    summarize: Callable[[Chunk], T]
    merge: Callable[[T, T], T]

    def __call__(self, piece: Piece) -> tuple[int, T]:
        keep_freed_memory()
        frame = self.chunker.read(piece)
        return len(frame), reduce(
            self.merge, map(self.summarize, self.chunker.chunks(piece, frame))
        )


def in_groups(bucket: Piece, columns: Sequence[str], key: str) -> pl.DataFrame:
    """The rows with each group's together, and the groups numbered 0, 1, ... in that order."""
    frame = bucket.read(columns).sort(key, maintain_order=True)
    return frame.with_columns(pl.col(key).rle_id().alias(GROUP))


def _labels(cells: pl.Series) -> Labels:
    if cells.dtype != pl.String:
        found = factorize(cells.to_numpy(), cells.name)
        if cells.dtype.is_integer():
            return found
        spell = canonical if cells.dtype.is_float() else str.lower
        return Labels(found.codes, tuple(map(spell, found.levels)))
    levels = cells.unique().sort()
    codes = cells.cast(pl.Enum(levels)).to_physical().to_numpy().astype(np.intp)
    return Labels(codes, tuple(levels))
