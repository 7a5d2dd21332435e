"""A digest of values that release files and ledgers keep for good, so it must never change.

A cell that is a number smaller than 2⁵³ is hashed by its 64 bits, and any other by the UTF-8 bytes
of its spelling. A row chains the hashes of its cells, and the rows are summed modulo 2⁶⁴, which
forgets their order. The digest tells data sets apart; it is no defence against a forger.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskcert.data.hashing import GOLDEN, Words, scramble
from riskcert.data.spelling import EXACT, spelled
from riskcert.data.table import CHUNK_ROWS
from riskcert.io.tables.base import Piece
from riskcert.io.tables.notation import Style, parse

_BYTE_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


@dataclass(frozen=True)
class Hasher:
    """One piece's share of a digest: its number of rows and two sums over them."""

    keys: Sequence[str]
    styles: Sequence[Style]

    def __call__(self, piece: Piece) -> tuple[int, Words]:
        frame, sums = piece.read(list(dict.fromkeys(self.keys))), np.zeros(2, np.uint64)
        for rows in frame.iter_slices(CHUNK_ROWS):
            state = np.zeros(len(rows), np.uint64)
            for key, style in zip(self.keys, self.styles, strict=True):
                for words in cell_words(rows[key], style):
                    state += GOLDEN
                    state ^= words
                    scramble(state)
            sums += np.array([state.sum(), scramble(state).sum()], np.uint64)
        return len(frame), sums


def digest(rows: int, sums: Words) -> str:
    return hashlib.sha256(f"{rows} {sums[0]} {sums[1]}".encode()).hexdigest()[:32]


def cell_words(cells: pl.Series, style: Style) -> Iterator[Words]:
    """A word for each cell, or for each entry of a list in turn."""
    if style == "list":
        lists = cells if cells.dtype.is_nested() else parse(cells.cast(pl.String), style)
        lists = lists.cast(pl.List(pl.Float64))
        for index in range(int(lists.list.len().to_numpy().max())):
            yield from cell_words(lists.list.get(index, null_on_oob=True), "point")
        return
    numeric = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    if numeric:
        numbers = cells.cast(pl.Float64).to_numpy() + 0.0  # Minus zero becomes zero.
    else:
        cells = spelled(cells) if style == "text" or cells.dtype != pl.String else cells
        numbers = parse(cells, style).to_numpy() + 0.0
        if not np.isnan(numbers).all():  # The id 007 is not the id 7.
            numbers[cells.str.contains(r"^\s*0[0-9]").fill_null(False).to_numpy()] = np.nan
    words = numbers.view(np.uint64)
    if not -EXACT < numbers.min() <= numbers.max() < EXACT:
        others = ~(np.abs(numbers) < EXACT)
        text = cells if others.all() else cells.filter(others)
        words[others] = _text_words(
            (spelled(text) if numeric or style != "text" else text).fill_null("")
        )
    yield words


def _text_words(text: pl.Series) -> Words:
    """Each text's 8-byte words, mixed with their positions and summed, mixed with its length."""
    sizes = text.str.len_bytes().to_numpy().astype(np.intp)
    data = text.str.join("").cast(pl.Binary).item() + bytes(8)
    at_any_byte = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    counts = sizes // 8 + 1
    ends = np.cumsum(counts)
    firsts = ends - counts
    positions = np.arange(ends[-1]) - np.repeat(firsts, counts)
    words = at_any_byte[np.repeat(np.cumsum(sizes) - sizes, counts) + 8 * positions]
    words[ends - 1] &= _BYTE_MASKS[sizes % 8]
    words += (positions.astype(np.uint64) + 1) * GOLDEN
    return scramble(np.add.reduceat(scramble(words), firsts) ^ sizes.astype(np.uint64))
