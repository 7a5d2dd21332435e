"""From pieces to the chunks that a gate sees, without copying where the file allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from riskcert.core.types import Ints
from riskcert.data.labels import factorize
from riskcert.data.parallel import keep_freed_memory
from riskcert.data.table import CHUNK_ROWS, Chunk, Labels, Request
from riskcert.io.tables.base import Piece
from riskcert.io.tables.columns import categories, is_text
from riskcert.io.tables.source import Places

T = TypeVar("T")

NUMBER, LABEL = "number:", "label:"
"""The keys of converted columns are one of these before the user's name."""


@dataclass(frozen=True)
class Chunker:
    """Cuts a piece that holds the converted columns of `request` into chunks.

    With a group, the piece holds whole groups and is one chunk.
    """

    request: Request
    places: tuple[Places, ...]
    position: str

    def chunks(self, piece: Piece) -> Iterator[tuple[int, Chunk]]:
        """Each chunk with its number of rows."""
        request = self.request
        keys = [NUMBER + name for name in request.numbers]
        keys += [LABEL + name for name in (*request.labels, request.group) if name is not None]
        frame = piece.read(list(dict.fromkeys(keys)) or [self.position])
        most = CHUNK_ROWS * request.chunk_scale
        cuts = _cuts(frame, most) if request.group is None else [0, len(frame)]
        for start, stop in pairwise(cuts):
            rows = frame.slice(start, stop - start)
            chunk = Chunk(
                numbers={
                    name: rows[NUMBER + name].to_numpy().astype(np.float64, copy=False)
                    for name in request.numbers
                },
                labels={name: _labels(rows[LABEL + name]) for name in request.labels},
                groups=None if request.group is None else _groups(rows[LABEL + request.group]),
                locate=partial(self._locate, piece, start),
                positions=partial(self._positions, piece, start, stop),
            )
            yield stop - start, chunk

    def fold(
        self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], piece: Piece
    ) -> tuple[int, T]:
        """One piece's share of a pass: its number of rows and its merged summary."""
        keep_freed_memory()
        parts = [(rows, summarize(chunk)) for rows, chunk in self.chunks(piece)]
        return sum(rows for rows, _ in parts), reduce(merge, (part for _, part in parts))

    def _positions(self, piece: Piece, start: int, stop: int) -> Ints:
        return piece.read([self.position])[start:stop, 0].to_numpy().astype(np.intp)

    def _locate(self, piece: Piece, start: int, row: int) -> str:
        return " and ".join(places.locator(piece)(start + int(row)) for places in self.places[:3])


def _cuts(frame: pl.DataFrame, most: int) -> list[int]:
    """Where chunks begin and end: between the stored arrays, unless those are short."""
    lengths = frame.to_series().chunk_lengths()
    if len(frame) < len(lengths) * most // 4:
        lengths = [len(frame)]
    cuts = [0]
    for length in lengths:
        start, parts = cuts[-1], -(-length // most)
        cuts += [start + length * part // parts for part in range(1, parts + 1)]
    return cuts


def _groups(cells: pl.Series) -> Ints:
    if cells.dtype == pl.String:
        return np.subtract(cells.rank("dense").to_numpy(), 1, dtype=np.intp)
    keys, bits = cells.to_numpy(), len(cells).bit_length()
    if keys.dtype.kind != "i" or (int(keys.max()) - int(keys.min())) >> (63 - bits):
        return np.unique(keys, return_inverse=True)[1]
    # Sorting keys with their rows in the low bits is several times quicker than an argsort.
    packed = np.subtract(keys, keys.min(), dtype=np.int64) << bits | np.arange(keys.size)
    packed.sort()
    groups, ordered = np.zeros(keys.size, np.intp), packed >> bits
    groups[packed[1:] & (1 << bits) - 1] = np.cumsum(ordered[1:] != ordered[:-1])
    return groups


def _labels(cells: pl.Series) -> Labels:
    if not is_text(cells.dtype):
        return factorize(cells.to_numpy(), cells.name)
    cells = categories(cells)
    levels = cells.unique().sort()
    numbers = levels.to_physical().to_numpy()
    codes = np.zeros(numbers.max() + 1, np.intp)
    codes[numbers] = np.arange(len(levels))
    return Labels(codes.take(cells.to_physical().to_numpy()), tuple(levels))
