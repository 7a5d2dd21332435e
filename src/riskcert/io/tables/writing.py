"""Writing a table's rows again, with new columns beside them."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Request
from riskcert.io.tables.base import Piece, counter, reason
from riskcert.io.tables.columns import Converted
from riskcert.io.tables.copying import first_source, other_sources
from riskcert.io.tables.names import fold
from riskcert.io.tables.sinks import SHEET_ROWS, SINKS
from riskcert.io.tables.table import FileTable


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
    target, suffix = Path(path), Path(path).suffix.lower()
    _check_target(table, target, suffix)
    if request.group is not None:
        raise InputError("Rows are written in their own order, so they cannot be grouped.")
    names, frames = first_source(table, as_text=suffix in (".csv", ".tsv"))
    others = other_sources(table, names)
    taken = {fold(name): name for name in [*names, *others]}
    readers, chunker = table.readers(request), table.chunker(request)

    def additions(piece: Piece) -> pl.DataFrame:
        converted = Converted(piece, readers)
        new = pl.concat(
            (
                pl.DataFrame({name: np.asarray(cells) for name, cells in compute(chunk).items()})
                for chunk in chunker.chunks(converted, chunker.read(converted))
            ),
            how="vertical_relaxed",
        )
        if clashes := [taken[fold(name)] for name in new.columns if fold(name) in taken]:
            raise InputError(
                f"{table.sources[0]} already has a column {clashes[0]!r}, which would be replaced. "
                f"Give the new column another name with --column."
            )
        if not others:
            return new
        stored = piece.read([key for key, _ in others.values()])
        kept = {name: retype(stored[key]) for name, (key, retype) in others.items()}
        return pl.DataFrame(kept).hstack(new)

    advance = counter(table.progress, request.stage, table.rows)
    rows = _side_by_side(frames, ordered_map(additions, table.pieces), advance)
    try:
        with atomic_write(target) as file:
            SINKS[suffix](rows, file)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot write {target}: {reason(error)}.") from error
    return table.rows


def _check_target(table: FileTable, target: Path, suffix: str) -> None:
    if suffix not in SINKS:
        raise InputError(f"Cannot write {target}: its name must end in one of {', '.join(SINKS)}.")
    if target.exists() and any(map(target.samefile, table.paths)):
        raise InputError(f"{target} is an input, and is never overwritten. Choose another name.")
    for source in table.sources:
        if source.listing.would_list(target):
            raise InputError(
                f"{target} would become part of the input {source}, whose rows would then count "
                f"twice. Write it to another folder."
            )
    if suffix == ".xlsx" and table.rows > SHEET_ROWS:
        raise InputError(
            f"A sheet holds {SHEET_ROWS:,} rows, not {table.rows:,}. Write .parquet or .csv."
        )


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
