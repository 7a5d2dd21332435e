"""Ids that occur twice: finding them in bounded memory, and advising on them."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import Piece, Progress, Stacked, counter
from riskcert.io.tables.columns import Column, Converted, LabelReader
from riskcert.io.tables.names import is_unnamed
from riskcert.io.tables.store import Store, bucket_count

_ID = "id"
_EXAMPLES = 1000
_ADVICE_CELLS, _ADVICE_COLUMNS = 1 << 22, 100


def check_unique(ids: Column, joined: bool, progress: Progress) -> None:
    """Raise if an id repeats. `joined` says that the ids pair the rows of several models."""
    source, reader = ids.source, ids.labels()
    advance = counter(progress, f"Checking the ids of {source}", source.rows)
    count, store = bucket_count(source.rows, 2), Store()
    bounds = np.array([(number << 64) // count for number in range(1, count)], np.uint64)

    def sort(piece: Piece) -> tuple[int, list[int]]:
        hashes = np.sort(_read(piece, reader)[_ID].hash().to_numpy())
        cuts = np.r_[0, np.searchsorted(hashes, bounds), hashes.size]
        return hashes.size, (store.append(hashes.data) + 8 * cuts).tolist()

    runs = []
    for size, offsets in ordered_map(sort, source.pieces):
        advance(size)
        runs.append(list(pairwise(offsets)))

    def repeats(bucket: Sequence[tuple[int, int]]) -> tuple[int, NDArray[np.uint64]]:
        data = b"".join(store.read(start, stop - start) for start, stop in bucket)
        hashes = np.sort(np.frombuffer(data, np.uint64))
        again = hashes[1:][hashes[1:] == hashes[:-1]]
        return again.size, np.unique(again)[:_EXAMPLES]

    counts, suspects = zip(*ordered_map(repeats, zip(*runs, strict=True)), strict=True)
    if not sum(counts):
        return
    # Unlike ids may share a hash, so the ids themselves decide.
    look = partial(_suspected, reader, np.concatenate(suspects))
    rows = pl.concat(ordered_map(look, source.pieces))
    again = rows.filter(~pl.col(_ID).is_first_distinct())
    if len(again):
        cell, place = again.row(0)
        original = rows.filter(pl.col(_ID) == cell)[reader.places.key][0]
        where = source.places.describe(place)
        raise InputError(
            f"Duplicate ids in {source}: {sum(counts):,}, such as {str(cell)!r} in "
            f"{source.places.describe(original)} and {where}.",
            *_remedies(ids, joined),
            where=where,
        )


def _read(piece: Piece, reader: LabelReader, *others: str) -> pl.DataFrame:
    return Converted(piece, {_ID: reader}).read([_ID, *others])


def _suspected(reader: LabelReader, hashes: NDArray[np.uint64], piece: Piece) -> pl.DataFrame:
    frame = _read(piece, reader, reader.places.key)
    frame = frame.filter(np.isin(frame[_ID].hash().to_numpy(), hashes))
    return frame.group_by(_ID, maintain_order=True).head(2)


def _remedies(ids: Column, joined: bool) -> list[str]:
    parts = [key.removeprefix(ids.source.prefix) for key in ids.parts or ids.keys]
    own = " ".join(f"--id {part}" for part in parts)
    group = f"--group {'+'.join(parts)}"
    copies = "If rows were saved or scored twice, keep one of each, and do not choose by its score."
    if others := _completing(ids, parts):
        more = " ".join(f"--id {name}" for name in others)
        which = " and ".join(map(repr, others))
        return [
            f"Those rows differ in {which}. If they are separate items, give {more} {own}.",
            "If they are repeats, turns or steps of one item, they are not independent: give "
            "those ids, and also the item's columns as --group.",
            f"To use only some of them, choose with --where {others[0]}=VALUE.",
        ]
    if joined:
        return ["Add the columns that tell those rows apart, each with its own --id.", copies]
    return [f"If those rows belong to one user or item, add {group}.", copies]


def _completing(ids: Column, parts: Sequence[str]) -> Sequence[str]:
    """The fewest other columns, with the fewest values, that make the first rows' ids unique."""
    source = ids.source
    spare = [name for name in source.plain_columns(in_lists=True) if name not in source.names]
    spare = [n for n in spare if not (is_unnamed(n) or source.header[n].is_float())]
    spare = spare[:_ADVICE_COLUMNS] + ["file"] * (len(source.files) > 1 and "file" not in spare)
    spare = [name for name in spare if name not in parts]
    pieces = source.select([*source.names, *spare])[1]
    most = max(len(pieces) * _ADVICE_CELLS // (source.rows * (len(spare) + 1)), 1)
    frame = Stacked(pieces[:most]).read([source.prefix + name for name in [*parts, *spare]])
    frame.columns = [*parts, *spare]
    sizes = {name: frame[name].n_unique() for name in spare}
    labels = sorted(
        (name for name in spare if 1 < sizes[name] <= len(frame) / 2), key=sizes.__getitem__
    )
    if frame[list(parts)].n_unique() < len(frame):
        for others in [*combinations(labels, 1), *combinations(labels[:8], 2)]:
            if frame[[*parts, *others]].n_unique() == len(frame):
                return others
    return ()
