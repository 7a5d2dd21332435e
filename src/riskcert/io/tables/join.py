"""Joining one source for each model by their ids, a bucket of ids at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import Held, Piece, Progress, Stacked, counter
from riskcert.io.tables.columns import Column, Converted
from riskcert.io.tables.pieces import matching
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import SORTING_THREADS, Store, bucket_count, by_hash, scatter

_ID = "id"
_BATCH = 4
_TOLERANCE = 2e-7
"""Numbers that agree to single precision are the same target, saved in two ways."""


class _Fault(NamedTuple):
    """Some `rows` of one bucket that have the fault `kind`, and the first of them."""

    rank: int
    kind: str
    place: int
    example: str
    where: str
    rows: int
    remedy: str


class Joined(NamedTuple):
    pieces: list[Piece]
    rows: int
    unpaired: InputError | None


def join(
    ids: Sequence[Column],
    meanings: Mapping[str, Sequence[Column]],
    where: Mapping[str, Sequence[str]],
    growing: bool,
    progress: Progress,
) -> Joined:
    """The used columns of all sources side by side, in the order of the first one's rows.

    No source may repeat an id. Only rows with one of the values in `where` for each key there are
    kept. If the sources are `growing` parts of one log, they end before the first id that some
    lack, and the error about that id is returned instead of raised.
    """
    sources = [column.source for column in ids]
    lead, faults = sources[0], list[_Fault]()
    keys = [list(dict.fromkeys([*s.types, s.places.key])) for s in sources]
    keys[0] = list(dict.fromkeys([*keys[0], lead.position]))
    count = bucket_count(max(source.rows for source in sources), sum(map(len, keys)))
    dtype = pl.Int64() if all(column.integers for column in ids) else pl.String()
    buckets = [_by_id(*pair, dtype, count, progress) for pair in zip(ids, keys, strict=True)]
    kept = list(dict.fromkeys(key for found in meanings.values() for key in found[0].keys))
    kept += [lead.position, *(source.places.key for source in sources)]

    def joined(number: int) -> pl.DataFrame:
        rows, *others = (
            its[number].read([_ID, *own])
            if number in its
            else next(iter(its.values())).pieces[0].read([_ID, *own]).clear()
            for own, its in zip(keys, buckets, strict=True)
        )
        leading = rows
        for source, frame in zip(sources[1:], others, strict=True):
            rows = rows.join(frame, on=_ID)
            if not len(rows) == len(leading) == len(frame):
                faults.extend(_strangers(leading, lead, frame, source))
                faults.extend(_strangers(frame, source, leading, lead))
        for name, (one, *copies) in meanings.items() if len(rows) else ():
            for other in copies if one not in ids else ():
                faults.extend(_differences(rows, name, one, other))
        return rows[kept]

    # Every batch of buckets is cut into stretches of rows, so larger batches make fewer parts.
    numbers = sorted({number for its in buckets for number in its})
    batches = [numbers[start : start + _BATCH] for start in range(0, len(numbers), _BATCH)]
    back = scatter(
        lambda batch: Stacked([Held(joined(number)) for number in batch]).read(kept),
        batches,
        pl.col(lead.position) // (lead.rows // bucket_count(lead.rows, len(kept)) + 1),
        counter(progress, "Joining", lead.rows),
    )
    if fatal := [fault for fault in faults if fault.rank or not growing]:
        raise _error(fatal)
    store, end = Store(), min((fault.place for fault in faults), default=None)

    def ordered(part: Piece) -> tuple[Piece, int]:
        rows = matching(part.read(kept).sort(lead.position), where)
        rows = rows if end is None else rows.filter(pl.col(lead.places.key) < end)
        return store.put(rows), len(rows)

    parts = list(ordered_map(ordered, back.values(), SORTING_THREADS))
    pieces, rows = [piece for piece, rows in parts if rows], sum(rows for _, rows in parts)
    return Joined(pieces, rows, _error(faults) if faults else None)


def _by_id(
    ids: Column, keys: list[str], dtype: pl.DataType, count: int, progress: Progress
) -> dict[int, Stacked]:
    source, readers = ids.source, {_ID: replace(ids.labels(), dtype=dtype)}
    pieces = [Converted(piece, readers) for piece in source.pieces]
    advance = counter(progress, f"Sorting {source} by id", source.rows)
    bucket = by_hash(_ID, count)
    return scatter(lambda piece: piece.read([_ID, *keys]), pieces, bucket, advance)


def _error(faults: list[_Fault]) -> InputError:
    """The first three kinds of the most basic fault, each with its count and first example."""
    faults = sorted(fault for fault in faults if fault.rank == min(faults).rank)
    counts, firsts = Counter[str](), dict[str, _Fault]()
    for fault in faults:
        counts[fault.kind] += fault.rows
        firsts.setdefault(fault.kind, fault)
    facts = [f"{kind}: {counts[kind]:,}, such as {f.example}." for kind, f in firsts.items()]
    return InputError(" ".join(facts[:3]), faults[0].remedy, where=faults[0].where)


def _strangers(
    frame: pl.DataFrame, source: Source, others: pl.DataFrame, other: Source
) -> Iterator[_Fault]:
    alone = frame[[_ID, source.places.key]].join(others[[_ID]], on=_ID, how="anti")
    if len(alone):
        cell, place = alone.sort(source.places.key).row(0)
        remedy = (
            "Give every model a value for every id; where one failed, give what its failure would "
            "cost, since leaving such ids out would bias the verdict."
        )
        if source.files is not other.files:
            remedy += " If the files are parts of one table, name their folder or a pattern."
        kind, where = (
            f"Ids of {source} that are missing from {other}",
            source.places.describe(place),
        )
        yield _Fault(0, kind, place, f"{str(cell)!r} in {where}", where, len(alone), remedy)


def _differences(rows: pl.DataFrame, name: str, one: Column, other: Column) -> Iterator[_Fault]:
    def values(as_numbers: bool) -> list[pl.Series]:
        readers = {
            str(index): column.numbers() if as_numbers else column.labels(as_text=True)
            for index, column in enumerate((one, other))
        }
        return Converted(Held(rows), readers).read(list(readers)).get_columns()

    stored = [rows[list(column.keys)].get_columns() for column in (one, other)]
    if len(stored[0]) == 1 and stored[0][0].equals(stored[1][0], check_dtypes=True):
        return
    several = any(t.is_nested() for t in one.types + other.types) or bool(one.classes)
    left, right = values(several)
    differ = np.ones(len(rows), bool) if several else (left != right).to_numpy()
    if differ.any() and one.is_numeric() and other.is_numeric():
        a, b = (cells.to_numpy().astype(float).reshape(len(rows), -1) for cells in values(True))
        if a.shape == b.shape:
            # Two whole numbers are codes, which must be equal.
            fraction = (a % 1 != 0) | (b % 1 != 0)
            close = np.isclose(a, b, _TOLERANCE, 0, equal_nan=True) & (fraction | (a == b))
            differ = differ & ~(close & ~(abs(a) >= 2.0**53)).all(axis=1)
    if differ.any():
        places = rows[one.source.places.key]
        row = int(np.flatnonzero(differ)[places.to_numpy()[differ].argmin()])
        wheres = [c.source.places.describe(rows[c.source.places.key][row]) for c in (one, other)]
        shown = [cells[row : row + 1].to_list()[0] for cells in (left, right)]
        example = (
            f"id {str(rows[_ID][row])!r}, with {shown[0]!r} in {wheres[0]} but {shown[1]!r} in "
            f"{wheres[1]}"
        )
        remedy = (
            f"A column that describes the item must agree. If it holds each model's predictions, "
            f"name the models instead: {one.source.listing.name!r}, {other.source.listing.name!r}."
        )
        kind = f"Rows in which {one.source} and {other.source} differ in {name!r}"
        yield _Fault(1, kind, places[row], example, wheres[1], int(differ.sum()), remedy)
