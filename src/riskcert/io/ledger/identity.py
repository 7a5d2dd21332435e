"""How a ledger knows a holdout, and a call, in any row order and from any source.

Nothing here lets a label or a prediction be read back: only ids are hashed row by row.
"""

import hashlib
import json
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from riskcert.base import InputError
from riskcert.data.labels import canonical
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Request, Table
from riskcert.decisions.gate.rows import Reader
from riskcert.decisions.gate.settings import Columns, Settings
from riskcert.io.ledger.store import Holdout, Words, smallest
from riskcert.io.tables import FileTable
from riskcert.io.tables.base import Held, Piece
from riskcert.io.tables.fingerprint import Hasher, cell_words, digest, scramble
from riskcert.io.tables.notation import Style
from riskcert.io.tables.spelling import EXACT

_STAGE = "Fingerprinting"
_TELLING = 100
"""A holdout is known by its values alone if the incumbent's predictions take this many values."""


@dataclass(frozen=True)
class Digests:
    """Hashes of a table's columns. Files and arrays that hold the same values agree."""

    table: Table

    def rows(self, names: Sequence[str]) -> str:
        """`FileTable.fingerprint`, for any table."""
        if isinstance(self.table, FileTable):
            return self.table.fingerprint(names)
        return digest(*self.table.fold(self._request(names), partial(_sums, names), _add))

    def values(self, name: str) -> Words:
        """The smallest hashes of a column's distinct values: a sample that ignores row order."""
        if not isinstance(self.table, FileTable):
            return self.table.fold(self._request([name]), partial(_chunk_sample, name), smallest)
        key, style = self.table.columns[name].styles()[0]

        def sample(piece: Piece) -> Words:
            return smallest(_hashes(piece.read([key])[key], style))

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
                "Rows that share an id are not independent: if they belong to one user or item, "
                "give the ids as `groups` too."
            )

    def _request(self, names: Sequence[str]) -> Request:
        """Columns are read as numbers where that loses nothing; long ids would lose digits."""
        numbers = {name for name in names if self.table.is_numeric(name)}
        if plain := tuple(name for name in numbers if not self.table.width(name)):
            numbers -= self.table.fold(Request(plain, stage=_STAGE), _inexact, operator.or_)
        return Request(tuple(numbers), tuple(set(names) - numbers), stage=_STAGE)


def holdout_of(table: Table, columns: Columns, ids: str | None, name: str | None) -> Holdout:
    """Groups stand in for missing ids. They count beside ids too: they are the sampling units."""
    target, digests = columns.target, Digests(table)
    ids, marks, sample = ids or columns.group, [], np.zeros(0, np.uint64)
    if ids is not None:
        sample = digests.values(ids)
        marks.append("ids:" + digests.rows([ids, target or columns.incumbent]))
    if columns.group is not None:  # Flipping a bit keeps the group 5 apart from the id 5.
        sample = smallest(sample, digests.values(columns.group) ^ np.uint64(1))
    if digests.values(columns.incumbent).size >= _TELLING:
        marks.append("values:" + digests.rows([*filter(None, [target]), columns.incumbent]))
    return Holdout(name, marks, sample)


def call_of(table: Table, reader: Reader, settings: Settings) -> str:
    """A digest of everything that decides a gate's verdict, except alpha."""
    columns = reader.columns
    candidates, slices = (dict(sorted(c.items())) for c in (columns.candidates, columns.slices))
    single = {"target": columns.target, "group": columns.group, "weight": columns.weight}
    roles = {role: name for role, name in single.items() if name is not None}
    names = [columns.incumbent, *candidates.values(), *slices.values(), *roles.values()]
    call = _stated(settings) | {
        "loss": reader.loss.name,
        "guard": reader.ranges.guarded,
        "classes": reader.classes and list(map(canonical, reader.classes)),
        "columns": [list(candidates), len(slices), list(roles)],
        "rows": Digests(table).rows(names),
    }
    if not type(reader.loss).__module__.startswith("riskcert."):
        losses = table.fold(reader.request(_STAGE), partial(_own_losses, reader), _add)
        call["own loss"] = [digest(*losses), repr(reader.ranges), reader.loss.convex]
    return hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()[:32]


def _stated(settings: Settings) -> dict[str, Any]:
    """The numbers that differ from their defaults, so that a new option changes no old digest."""
    defaults = vars(Settings(loss=settings.loss))
    return {
        name: (np.asarray(value, float) + 0.0).tolist()
        for name, value in vars(settings).items()
        if name not in ("loss", "alpha", "guard", "classes")
        and not np.array_equal(value, defaults[name])
    }


def _own_losses(reader: Reader, chunk: Chunk) -> tuple[int, Words]:
    """A loss of the user's may change under one name, so it is known by its values."""
    rows = reader.rows(chunk)
    candidates = dict(zip(reader.columns.candidates, rows.candidates, strict=True))
    models = [rows.incumbent, *(candidates[name] for name in sorted(candidates))]
    return _hashed([pl.Series(reader.loss.value(rows.y, values)) for values in models])


def _cells(chunk: Chunk, name: str) -> list[pl.Series]:
    if name in chunk.labels:
        codes, levels = chunk.labels[name]
        return [pl.Series(levels, dtype=pl.String).gather(codes)]
    values = chunk.numbers[name]
    return [pl.Series(column) for column in values.reshape(len(values), -1).T]


def _hashed(cells: Sequence[pl.Series]) -> tuple[int, Words]:
    frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
    return Hasher(frame.columns, ["text"] * frame.width)(Held(frame))


def _sums(names: Sequence[str], chunk: Chunk) -> tuple[int, Words]:
    return _hashed([column for name in names for column in _cells(chunk, name)])


def _inexact(chunk: Chunk) -> set[str]:
    return {name for name, values in chunk.numbers.items() if not np.abs(values).max() < EXACT}


def _hashes(cells: pl.Series, style: Style) -> Words:
    return scramble(next(cell_words(cells, style)))


def _chunk_hashes(name: str, chunk: Chunk) -> list[Words]:
    return [_hashes(_cells(chunk, name)[0], "text")]


def _chunk_sample(name: str, chunk: Chunk) -> Words:
    return smallest(*_chunk_hashes(name, chunk))


def _add(first: tuple[int, Words], second: tuple[int, Words]) -> tuple[int, Words]:
    return first[0] + second[0], first[1] + second[1]
