"""Ids: checking that they do not repeat, and joining one file per model by them."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import Held, Piece, Progress, counter
from riskcert.io.tables.columns import Column, Converted
from riskcert.io.tables.source import Source
from riskcert.io.tables.store import Stacked, Store, bucket_count, by_hash, scatter

_ID, _PIECE, _ROW = "id", "piece", "row"
_TOLERANCE = 2e-7
"""Fractions that agree to single precision are the same target, saved in two ways."""


class _Faults:
    """Counts each kind of fault over all buckets, and keeps the first example of each."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str, str], tuple[int, int, str]] = {}
        self._lock = threading.Lock()

    def add(self, kind: tuple[int, str, str], count: int, place: int, example: str) -> None:
        """`kind` is a rank, the words before the count and the remedy."""
        with self._lock:
            known, *earlier = self._found.get(kind, (0, place, example))
            self._found[kind] = (known + count, *min((place, example), tuple(earlier)))  # type: ignore

    def __bool__(self) -> bool:
        return bool(self._found)

    def error(self) -> InputError:
        kinds = sorted(self._found)
        kinds = [kind for kind in kinds if kind[0] == kinds[0][0]]
        facts = [
            f"{kind[1]}: {self._found[kind][0]:,}, such as {self._found[kind][2]}."
            for kind in kinds
        ]
        return InputError(" ".join([*facts, kinds[0][2]]))


def check_unique(ids: Column, progress: Progress) -> None:
    source, faults = ids.source, _Faults()
    remedy = (
        "Rows that share an id are not independent. If they belong to one user or item, add "
        f"--group {ids.keys[0].removeprefix(source.prefix)}; if they are copies, remove them."
    )
    buckets = _by_id(ids, [], ids.integers, bucket_count(source.rows, 2), progress)

    def check(bucket: Piece) -> None:
        _note_repeats(bucket.read([_ID, source.places.key]), source, faults, remedy)

    list(ordered_map(check, buckets.values()))
    if faults:
        raise faults.error()


def join(
    ids: Sequence[Column], meanings: Mapping[str, Sequence[Column]], progress: Progress
) -> list[Piece]:
    """The used columns of all sources side by side, in the order of the first one's rows."""
    sources = [column.source for column in ids]
    lead, faults = sources[0], _Faults()
    integers = all(column.integers for column in ids)
    keys = [[*source.types, source.places.key] for source in sources]
    count = bucket_count(max(source.rows for source in sources), sum(map(len, keys)))
    buckets = [_by_id(c, list(c.source.types), integers, count, progress, c is ids[0]) for c in ids]
    shared = [
        (name, found[0], other)
        for name, found in meanings.items()
        for other in found[1:]
        if other not in ids
    ]

    kept = list(dict.fromkeys(key for found in meanings.values() for key in found[0].keys))
    kept += [source.places.key for source in sources]

    def joined(number: int) -> pl.DataFrame:
        frames = []
        for source, own, its in zip(sources, keys, buckets, strict=True):
            wanted = [_ID, *own, *[_PIECE, _ROW] * (source is lead)]
            if number in its:
                frames.append(its[number].read(wanted))
            else:
                frames.append(next(iter(its.values())).pieces[0].read(wanted).clear())
            remedy = (
                "Files are joined by id, so each row needs an id of its own, even with --group."
            )
            _note_repeats(frames[-1], source, faults, remedy)
        rows = frames[0]
        for source, frame in zip(sources[1:], frames[1:], strict=True):
            _note_strangers(frames[0], lead, frame, source, faults)
            _note_strangers(frame, source, frames[0], lead, faults)
            rows = rows.join(frame.unique(_ID) if faults else frame, on=_ID)
        for name, one, other in shared if len(rows) else []:
            _note_differences(rows, name, one, other, faults)
        return rows[[*kept, _PIECE, _ROW]]

    numbers = sorted({number for its in buckets for number in its})
    stretch = pl.col(_PIECE).cast(pl.Int64) * 2**32 + pl.col(_ROW) // (lead.rows // count + 1)
    back = scatter(joined, numbers, stretch, counter(progress, "Joining", lead.rows))
    if faults:
        raise faults.error()
    store = Store()
    return list(
        ordered_map(lambda part: store.put(part.read(kept).sort(lead.places.key)), back.values())
    )


def _by_id(
    ids: Column,
    keys: list[str],
    integers: bool,
    count: int,
    progress: Progress,
    ordered: bool = False,
) -> dict[int, Stacked]:
    """The columns `keys` in buckets of ids; if `ordered`, with each row's piece and row in it."""
    source = ids.source
    readers = {_ID: replace(ids.labels(), dtype=pl.Int64() if integers else pl.String())}

    def load(number: int) -> pl.DataFrame:
        frame = Converted(source.pieces[number], readers).read([_ID, source.places.key, *keys])
        if not ordered:
            return frame
        return frame.with_row_index(_ROW).with_columns(pl.lit(number, pl.Int32).alias(_PIECE))

    advance = counter(progress, f"Checking the ids of {source}", source.rows)
    return scatter(load, range(len(source.pieces)), by_hash(_ID, count), advance)


def _note_repeats(frame: pl.DataFrame, source: Source, faults: _Faults, remedy: str) -> None:
    ids, places = frame[_ID], frame[source.places.key]
    if repeats := len(ids) - ids.n_unique():
        again = int((~ids.is_first_distinct()).arg_true()[0])
        original = int((ids == ids[again]).arg_true()[0])
        one, other = (source.places.describe(places[row]) for row in (original, again))
        kind = (0, f"Duplicate ids in {source}", remedy)
        faults.add(kind, repeats, places[again], f"{ids[again]!r} in {one} and {other}")


def _note_strangers(
    frame: pl.DataFrame, source: Source, others: pl.DataFrame, other: Source, faults: _Faults
) -> None:
    alone = frame[[_ID, source.places.key]].join(others[[_ID]], on=_ID, how="anti")
    if len(alone):
        cell, place = alone.sort(source.places.key).row(0)
        remedy = (
            "Every model must predict the same rows. If the files are parts of one table, name "
            "their folder or a pattern in quotes."
        )
        kind = (1, f"Ids of {source} that are missing from {other}", remedy)
        faults.add(kind, len(alone), place, f"{cell!r} in {source.places.describe(place)}")


def _note_differences(
    rows: pl.DataFrame, name: str, one: Column, other: Column, faults: _Faults
) -> None:
    def values(as_numbers: bool) -> list[pl.Series]:
        readers = {
            str(index): c.numbers() if as_numbers else replace(c.labels(), dtype=pl.String())
            for index, c in enumerate((one, other))
        }
        return Converted(Held(rows), readers).read(list(readers)).get_columns()

    nested = any(dtype.is_nested() for dtype in one.types + other.types)
    several = nested or bool(one.classes or other.classes)
    left, right = values(several)
    differ = np.ones(len(rows), bool) if several else (left != right).to_numpy()
    if differ.any() and one.is_numeric() and other.is_numeric():
        a, b = (cells.to_numpy().astype(float).reshape(len(rows), -1) for cells in values(True))
        if a.shape == b.shape:
            close = np.isclose(a, b, _TOLERANCE, 0, equal_nan=True) & ((a % 1 != 0) | (a == b))
            differ = differ & ~(close & ~(abs(a) >= 2.0**53)).all(axis=1)
    places = rows[one.source.places.key]
    if differ.any():
        row = int(np.flatnonzero(differ)[places.to_numpy()[differ].argmin()])
        cells = [
            f"{shown[row : row + 1].to_list()[0]!r} in "
            f"{column.source.places.describe(rows[column.source.places.key][row])}"
            for shown, column in ((left, one), (right, other))
        ]
        remedy = (
            f"A column in several files must agree. If it holds each model's predictions, name "
            f"the models by their files: {one.source.listing.name!r}, "
            f"{other.source.listing.name!r}."
        )
        kind = (2, f"Rows in which {one.source} and {other.source} differ in {name!r}", remedy)
        faults.add(
            kind,
            int(differ.sum()),
            places[row],
            f"id {rows[_ID][row]!r}, with " + " but ".join(cells),
        )
