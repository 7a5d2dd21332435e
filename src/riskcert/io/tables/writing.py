"""Writing a table's rows again, with new columns beside them."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Request
from riskcert.io.tables.base import Piece, counter, reason
from riskcert.io.tables.copying import first_source, other_sources
from riskcert.io.tables.names import fold
from riskcert.io.tables.sinks import SHEET_ROWS, SINKS
from riskcert.io.tables.table import FileTable

_TEXT = (".csv", ".tsv")


def write_rows(
    table: FileTable,
    request: Request,
    compute: Callable[[Chunk], Mapping[str, ArrayLike]],
    path: str | os.PathLike[str],
) -> int:
    """Write the rows in their order, with all their columns and those that `compute` makes.

    `compute` gets chunks of the columns in `request`, and returns for each new column a value, or
    an array of them, for every row. Of joined sources, all the first one's columns are written and
    the others' used ones. The ending of `path` gives the format. Returns the number of rows.
    """
    target = _checked(table, path, table.rows)
    if request.group is not None:
        raise InputError("Rows are written in their own order, so they cannot be grouped.")
    names, frames = first_source(table, as_text=target.suffix.lower() in _TEXT)
    others, chunker = other_sources(table, names), table.chunker(request)
    taken = {fold(name): name for name in [*names, *(name for name, _ in others.values())]}

    def additions(piece: Piece) -> pl.DataFrame:
        columns = (compute(chunk) for _, chunk in chunker.chunks(piece))
        parts = (pl.DataFrame({name: np.asarray(new[name]) for name in new}) for new in columns)
        new = pl.concat(parts, how="vertical_relaxed")
        if clashes := [taken[fold(name)] for name in new.columns if fold(name) in taken]:
            raise InputError(
                f"{table.sources[0]} already has a column {clashes[0]!r}, which would be replaced.",
                "Give the new column another name with --column.",
            )
        stored = piece.read(list(others)) if others else pl.DataFrame()
        kept = [retype(stored[key]).alias(name) for key, (name, retype) in others.items()]
        return pl.DataFrame([*kept, *new])

    advance = counter(table.progress, request.stage, table.rows)
    _write(_side_by_side(frames, ordered_map(additions, table.converted(request)), advance), target)
    return table.rows


def take_rows(table: FileTable, positions: Ints) -> pl.DataFrame:
    """The rows at these positions, in this order, with all the first source's columns."""
    order, parts, start = np.argsort(positions), [], 0
    wanted = np.asarray(positions)[order]
    for frame in first_source(table, as_text=False)[1]:
        low, high = np.searchsorted(wanted, [start, start + len(frame)])
        parts.append(frame[wanted[low:high] - start])
        start += len(frame)
    return pl.concat(parts)[np.argsort(order)]


def write_frame(frame: pl.DataFrame, path: str | os.PathLike[str], table: FileTable) -> None:
    """Write rows that come from `table` in the format that the ending of `path` gives."""
    _write(iter([frame]), _checked(table, path, len(frame)))


def _write(frames: Iterator[pl.DataFrame], target: Path) -> None:
    try:
        with atomic_write(target) as file:
            SINKS[target.suffix.lower()](frames, file)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot write {target}: {reason(error)}.") from error


def _checked(table: FileTable, path: str | os.PathLike[str], rows: int) -> Path:
    target, suffix = Path(path), Path(path).suffix.lower()
    if suffix not in SINKS:
        raise InputError(f"Cannot write {target}: its name must end in one of {', '.join(SINKS)}.")
    if target.exists() and any(map(target.samefile, filter(Path.exists, table.paths))):
        raise InputError(f"{target} is an input, and is never overwritten.", "Choose another name.")
    for source in table.sources:
        if source.listing.would_list(target):
            raise InputError(
                f"{target} would become part of the input {source}, whose rows would then count "
                f"twice.",
                "Write it to another folder.",
            )
    if suffix == ".xlsx" and rows > SHEET_ROWS:
        problem = f"A sheet holds {SHEET_ROWS:,} rows, not {rows:,}."
        raise InputError(problem, "Write .parquet or .csv.")
    return target


def _side_by_side(
    left: Iterator[pl.DataFrame], right: Iterator[pl.DataFrame], advance: Callable[[int], None]
) -> Iterator[pl.DataFrame]:
    """Two streams of the same rows, cut at different places, as one."""
    waiting = next(right)
    schema = waiting.schema
    for frame in left:
        while len(frame):
            if not len(waiting):
                waiting = next(right).cast(schema)
            rows = min(len(frame), len(waiting))
            yield frame[:rows].hstack(waiting[:rows])
            frame, waiting = frame[rows:], waiting[rows:]
            advance(rows)
