"""Counting a log's rows file by file, and recognizing them in a file that was written anew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from riskcert.core.types import Bools
from riskcert.data.chunks import collected, joined, length
from riskcert.data.hashing import Words, scramble
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Request
from riskcert.io.tables import FileTable
from riskcert.io.tables.base import Piece
from riskcert.io.tables.fingerprint import cell_words
from riskcert.io.tables.source import FILE_STRIDE
from riskcert.watching.repeats import closed_prefix


@dataclass(frozen=True)
class Span:
    """The rows from `start` up to `stop` of a piece."""

    piece: Piece
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.piece.read(columns)[self.start : self.stop]


def by_file(table: FileTable) -> list[tuple[list[Span], Words]]:
    """Each file's rows, and a digest of each row's used cells.

    Numbers count to seven digits, since a table that is read and written again may round them.
    State files depend on these digests, so they must never change.
    """
    source = table.sources[0]
    cells = [pair for name in sorted(table.columns) for pair in table.columns[name].styles()]

    def visit(piece: Piece) -> tuple[int, Span, Words]:
        frame = piece.read([source.places.key, *dict.fromkeys(key for key, _ in cells)])
        state = np.zeros(len(frame), np.uint64)
        for key, style in cells:
            for words in cell_words(frame[key], style):
                state = scramble(state + ((words + (1 << 28)) >> 29))
        return frame[0, 0] // FILE_STRIDE, Span(piece, 0, len(frame)), state

    spans: list[list[Span]] = [[] for _ in source.files]
    digests = [[np.zeros(0, np.uint64)] for _ in source.files]
    for file, span, state in ordered_map(visit, table.pieces):
        spans[file].append(span)
        digests[file].append(state)
    return list(zip(spans, map(np.concatenate, digests), strict=True))


def line_of(table: FileTable, span: Span) -> int:
    """The line of the log's own file on which the span begins."""
    return int(span.read([table.sources[0].places.key])[0, 0]) % FILE_STRIDE


def split(spans: Sequence[Span], rows: int) -> tuple[list[Span], list[Span]]:
    """The first `rows` rows, and the rest."""
    first, rest = [], []
    for span in spans:
        cut = span.start + min(max(rows, 0), len(span))
        first.append(replace(span, stop=cut))
        rest.append(replace(span, start=cut))
        rows -= len(span)
    return list(filter(len, first)), list(filter(len, rest))


def part(table: FileTable, spans: Sequence[Span]) -> FileTable:
    return FileTable(table.sources, table.columns, spans, lambda stage, done, total: None)


def running(rows: Words, start: int = 0, values: int = 0) -> Words:
    """A file's digest after 0, 1, ... of these rows, if it was `values` after `start` rows."""
    placed = scramble(rows ^ scramble(np.arange(start, start + rows.size, dtype=np.uint64)))
    return np.cumsum(np.append(np.uint64(values), placed), dtype=np.uint64)


def closed_rows(table: FileTable, group: str, most: int) -> int:
    """The largest number of first rows, up to `most`, that no group reaches beyond."""
    return closed_prefix(
        joined(collected(table, Request(labels=(group,)))).labels[group].codes, most
    )


def first_gap(table: FileTable, target: str) -> int | None:
    """The first row whose label is empty."""
    request = Request((target,)) if table.is_numeric(target) else Request(labels=(target,))
    gaps = table.fold(request, partial(_gaps, target), np.append)
    return int(gaps.argmax()) if gaps.any() else None


def _gaps(target: str, chunk: Chunk) -> Bools:
    if target in chunk.numbers:
        return np.isnan(chunk.numbers[target]).reshape(length(chunk), -1)[:, 0]
    codes, levels = chunk.labels[target]
    return codes == (levels.index("") if "" in levels else -1)


def place_of(table: FileTable, spans: Sequence[Span], row: int) -> str:
    """Words that find a row of the spans."""
    return table.sources[0].places.locator(split(spans, row)[1][0])(0)
