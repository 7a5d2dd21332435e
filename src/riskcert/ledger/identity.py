"""How a ledger knows a holdout, and a call, in any row order and from any source.

Only ids are hashed row by row. Labels and predictions enter digests of whole columns.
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

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.hashing import scramble
from riskcert.data.labels import canonical
from riskcert.data.parallel import ordered_map
from riskcert.data.spelling import EXACT, spelled
from riskcert.data.table import Chunk, Request, Table
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.io.tables import FileTable
from riskcert.io.tables.base import Held, Piece
from riskcert.io.tables.fingerprint import Hasher, cell_words, digest
from riskcert.io.tables.notation import Style
from riskcert.ledger.store import HoldoutIdentity, Words, smallest
from riskcert.metrics.losses import Loss

_STAGE = "Fingerprinting"
_TELLING = 100
"""A holdout is known by its values alone if the incumbent's predictions take this many values."""
_KEYS = ("ids", "groups", "name")
_TIMES = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M")


@dataclass(frozen=True)
class Digests:
    """Hashes of a table's columns. Files and arrays that hold the same values agree."""

    table: Table

    def rows(self, names: Sequence[str]) -> str:
        """`FileTable.fingerprint`, for any table."""
        if isinstance(self.table, FileTable):
            return self.table.fingerprint(names)
        return digest(*self.table.fold(self._request(names), partial(_sums, names), _add))

    def rows_among(self, names: Sequence[str], known: Words) -> str:
        """`rows`, of only those rows whose id, the first of the columns, has a `known` hash."""
        if not isinstance(self.table, FileTable):
            sums = partial(_chunk_among, names, known)
            return digest(*self.table.fold(self._request(names), sums, _add))
        pairs = [pair for name in names for pair in self.table.columns[name].styles()]
        hasher = Hasher([key for key, _ in pairs], [style for _, style in pairs])
        return digest(*reduce(_add, ordered_map(partial(_among, hasher, known), self.table.pieces)))

    def count(self, name: str) -> int:
        if isinstance(self.table, FileTable):
            return self.table.rows
        return self.table.fold(self._request([name]), partial(_length, name), operator.add)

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
                "Rows that share an id are not independent: if they belong to one user or item, "
                "give the ids as `groups` too."
            )

    def _request(self, names: Sequence[str]) -> Request:
        """Columns are read as numbers where that loses nothing; long ids would lose digits."""
        numbers = {name for name in names if self.table.is_numeric(name)}
        if plain := tuple(name for name in numbers if not self.table.width(name)):
            numbers -= self._inexact(plain)
        return Request(tuple(numbers), tuple(set(names) - numbers), stage=_STAGE)

    def _inexact(self, names: tuple[str, ...]) -> set[str]:
        try:
            return self.table.fold(Request(names, stage=_STAGE), _inexact, operator.or_)
        except InputError:  # Objects that are neither text nor numbers, such as dates or UUIDs.
            if len(names) == 1:
                return set(names)
            return {name for name in names if self._inexact((name,))}


def holdout_of(
    table: Table, columns: Columns, ids: str | None, name: str | None
) -> HoldoutIdentity:
    """Groups stand in for missing ids. They count beside ids too: they are the sampling units."""
    target, digests = columns.target, Digests(table)
    key = "ids" if ids else "groups" if columns.group else "name"
    ids, marks, sample = ids or columns.group, [], np.zeros(0, np.uint64)
    content = [str(ids), target or columns.incumbent]
    if ids is not None:
        sample = digests.values(ids)
        marks.append("ids:" + digests.rows(content))
    if columns.group is not None:  # Flipping a bit keeps the group 5 apart from the id 5.
        sample = smallest(sample, digests.values(columns.group) ^ np.uint64(1))
    sizes, count = {}, digests.count(columns.incumbent)
    if digests.values(columns.incumbent).size >= _TELLING:
        marks.append("values:" + digests.rows([*filter(None, [target]), columns.incumbent]))
    else:
        sizes = {each: f"size:{count} by {each}" for each in _KEYS}
    return HoldoutIdentity(
        name=name,
        digests=marks,
        ids=sample,
        count=count,
        size=[mark for each, mark in sizes.items() if each == key],
        other_sizes=[mark for each, mark in sizes.items() if each != key],
        content_among=lambda known: "ids:" + digests.rows_among(content, known),
    )


def call_of(table: Table, policy: Policy, ids: str | None) -> str:
    """A digest of everything that decides a gate's verdict, except alpha, and of any `ids`.

    Without ids, rows of few different values are just a few counts, which a search could recover.
    """
    columns, settings, setup = policy.columns, policy.settings, policy.setup
    candidates, slices = (dict(sorted(c.items())) for c in (columns.candidates, columns.slices))
    single = {"target": columns.target, "group": columns.group, "weight": columns.weight}
    single |= {"per": columns.per, "strata": columns.strata}
    roles = {role: name for role, name in single.items() if name is not None}
    names = [columns.incumbent, *candidates.values(), *slices.values(), *roles.values()]
    names += columns.proxies
    call = _stated(settings) | {
        "loss": policy.main.name,
        "guard": setup.guard is not None,
        "classes": setup.reading.classes and list(map(canonical, setup.reading.classes)),
        "columns": [list(candidates), len(slices), list(roles)],
        "rows": Digests(table).rows([*names, *filter(None, [ids])]),
    }
    if setup.reading.orders:
        call["orders"] = [setup.reading.orders.get(name) for name in names]
    if not isinstance(settings.metric, str | None) and (loss := policy.main.loss):
        own = partial(_own_losses, policy, loss)
        losses = table.fold(policy.reader.request(_STAGE), own, _add)
        declared = loss.bounds(setup.target_range), loss.lipschitz
        call["own loss"] = [digest(*losses), repr(declared), loss.convex]
    return hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()[:32]


def _stated(settings: Settings) -> dict[str, Any]:
    """The numbers that differ from their defaults, so that a new option changes no old digest."""
    defaults = vars(Settings(metric="log"))
    as_text = ("require", "threshold", "average")
    return {
        name: repr(value) if name in as_text else (np.asarray(value, float) + 0.0).tolist()
        for name, value in vars(settings).items()
        if name
        not in ("metric", "named", "alpha", "guard", "classes", "positive", "show", "accept")
        and not np.array_equal(value, defaults[name])
    }


def _own_losses(policy: Policy, loss: Loss, chunk: Chunk) -> tuple[int, Words]:
    """Loss objects may differ under one name, so they are known by their values."""
    rows = policy.reader.rows(chunk)
    candidates = dict(zip(policy.columns.candidates, rows.candidates, strict=True))
    models = [rows.incumbent, *(candidates[name] for name in sorted(candidates))]
    if policy.settings.blend:  # Losses can agree on the models and differ between them.
        models += [0.75 * rows.incumbent + 0.25 * values for values in models[1:]]
    return _hashed([pl.Series(loss.value(loss.encoded(rows.y), values)) for values in models])


def _cells(chunk: Chunk, name: str) -> list[pl.Series]:
    if name in chunk.labels:
        codes, levels = chunk.labels[name]
        return [pl.Series(levels, dtype=pl.String).gather(codes)]
    values = chunk.numbers[name]
    return [pl.Series(column) for column in values.reshape(len(values), -1).T]


def _held(cells: Sequence[pl.Series]) -> tuple[Hasher, Piece]:
    frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
    return Hasher(frame.columns, ["text"] * frame.width), Held(frame)


def _hashed(cells: Sequence[pl.Series]) -> tuple[int, Words]:
    hasher, piece = _held(cells)
    return hasher(piece)


def _among(hasher: Hasher, known: Words, piece: Piece) -> tuple[int, Words]:
    frame = piece.read(list(dict.fromkeys(hasher.keys)))
    ids = _hashes(_loosely(frame[hasher.keys[0]]), hasher.styles[0])
    return hasher(Held(frame.filter(np.isin(ids, known))))


def _chunk_among(names: Sequence[str], known: Words, chunk: Chunk) -> tuple[int, Words]:
    hasher, piece = _held([column for name in names for column in _cells(chunk, name)])
    return _among(hasher, known, piece)


def _sums(names: Sequence[str], chunk: Chunk) -> tuple[int, Words]:
    return _hashed([column for name in names for column in _cells(chunk, name)])


def _inexact(chunk: Chunk) -> set[str]:
    return {name for name, values in chunk.numbers.items() if not np.abs(values).max() < EXACT}


def _length(name: str, chunk: Chunk) -> int:
    return len(chunk.labels[name].codes if name in chunk.labels else chunk.numbers[name])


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
