"""Digests of a table's columns, the same in any row order and from any source.

Only ids are hashed row by row. Labels and predictions enter digests of whole columns.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.chunks import length
from riskcert.data.columns import Columns
from riskcert.data.hashing import Words, scramble
from riskcert.data.parallel import ordered_map
from riskcert.data.spelling import EXACT, spelled
from riskcert.data.table import Chunk, Request, Table
from riskcert.io.tables import FileTable
from riskcert.io.tables.base import Held, Piece
from riskcert.io.tables.fingerprint import Hasher, cell_words, digest
from riskcert.io.tables.notation import Style
from riskcert.ledger.store import smallest

STAGE = "Fingerprinting"
_TIMES = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M")


@dataclass(frozen=True)
class Digests:
    """Hashes of a table's columns. Files and arrays that hold the same values agree.

    Values may be missing only in the columns that have `gaps`.
    """

    table: Table
    gaps: Collection[str] = ()

    @classmethod
    def of(cls, table: Table, columns: Columns) -> "Digests":
        """Beside a judge's scores, people's are missing for most rows."""
        return cls(table, columns.models if columns.proxies else ())

    def rows(self, names: Sequence[str]) -> str:
        """`FileTable.fingerprint`, for any table."""
        if isinstance(self.table, FileTable):
            return self.table.fingerprint(names)
        return digest(*self.table.fold(self._request(names), partial(_sums, names), _add))

    def computed(self, request: Request, compute: Callable[[Chunk], Sequence[Floats]]) -> str:
        """`rows`, for columns that are computed from each chunk."""
        return digest(*self.table.fold(request, partial(_computed, compute), _add))

    def count(self, name: str) -> int:
        if isinstance(self.table, FileTable):
            return self.table.rows
        return self.table.fold(self._request([name]), length, operator.add)

    def values(self, name: str) -> Words:
        """The smallest hashes of a column's distinct values: a sample that ignores row order."""
        if not isinstance(self.table, FileTable):
            return self.table.fold(self._request([name]), partial(_chunk_sample, name), smallest)
        key, style = self.table.columns[name].styles()[0]

        def sample(piece: Piece) -> Words:
            return smallest(_hashes(_loosely(piece.read([key])[key]), style))

        return reduce(smallest, ordered_map(sample, self.table.pieces))

    def check_unique(self, ids: str) -> None:
        """For arrays, what `open_table` checks for files."""
        if self.table.width(ids):
            raise InputError("`ids` must hold one value per row.")
        parts = self.table.fold(self._request([ids]), partial(_chunk_hashes, ids), operator.add)
        hashes = np.sort(np.concatenate(parts))
        if repeats := np.count_nonzero(hashes[1:] == hashes[:-1]):
            raise InputError(
                f"The {hashes.size:,} rows have only {hashes.size - repeats:,} different `ids`. "
                "Rows that share an id are not independent.",
                "If they belong to one user or item, give the ids as `groups` too.",
            )

    def _request(self, names: Sequence[str]) -> Request:
        """Columns are read as numbers where that loses nothing; long ids would lose digits."""
        numbers = {name for name in names if self.table.is_numeric(name)}
        if plain := tuple(name for name in numbers - {*self.gaps} if not self.table.width(name)):
            numbers -= self._inexact(plain)
        return Request(tuple(numbers), tuple(set(names) - numbers), stage=STAGE)

    def _inexact(self, names: tuple[str, ...]) -> set[str]:
        try:
            return self.table.fold(Request(names, stage=STAGE), _inexact, operator.or_)
        except InputError:  # Objects that are neither text nor numbers, such as dates or UUIDs.
            if len(names) == 1:
                return set(names)
            return {name for name in names if self._inexact((name,))}


def _cells(chunk: Chunk, name: str) -> list[pl.Series]:
    if name in chunk.labels:
        codes, levels = chunk.labels[name]
        return [pl.Series(levels, dtype=pl.String).gather(codes)]
    values = chunk.numbers[name]
    return [pl.Series(column) for column in values.reshape(len(values), -1).T]


def _hashed(cells: Sequence[pl.Series]) -> tuple[int, Words]:
    frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
    return Hasher(frame.columns, ["text"] * frame.width)(Held(frame))


def _computed(compute: Callable[[Chunk], Sequence[Floats]], chunk: Chunk) -> tuple[int, Words]:
    return _hashed([pl.Series(values) for values in compute(chunk)])


def _sums(names: Sequence[str], chunk: Chunk) -> tuple[int, Words]:
    return _hashed([column for name in names for column in _cells(chunk, name)])


def _inexact(chunk: Chunk) -> set[str]:
    return {name for name, values in chunk.numbers.items() if not np.abs(values).max() < EXACT}


def _loosely(ids: pl.Series) -> pl.Series:
    """Ids without what a change of format or type can change: padding, bytes and time zones."""
    if ids.dtype.is_numeric() or ids.dtype.is_nested() or ids.dtype == pl.Boolean:
        return ids
    text = ids if ids.dtype == pl.String else spelled(ids)
    if not text.str.contains(r"^\s*0[0-9]|^b'|:").any():
        return text
    text = text.str.replace(r"^b'(.*)'$", "$1").str.replace(r"^\s*0+([0-9]+)\s*$", "$1")
    stamps = text.str.replace("T", " ", literal=True)
    for layout in _TIMES:
        times = stamps.str.to_datetime(layout, time_unit="ns", time_zone="UTC", strict=False)
        text = spelled(times.dt.replace_time_zone(None)).fill_null(text)
    return text


def _hashes(cells: pl.Series, style: Style) -> Words:
    return scramble(next(cell_words(cells, style)))


def _chunk_hashes(name: str, chunk: Chunk) -> list[Words]:
    return [_hashes(_cells(chunk, name)[0], "text")]


def _chunk_sample(name: str, chunk: Chunk) -> Words:
    return smallest(_hashes(_loosely(_cells(chunk, name)[0]), "text"))


def _add(first: tuple[int, Words], second: tuple[int, Words]) -> tuple[int, Words]:
    return first[0] + second[0], first[1] + second[1]
