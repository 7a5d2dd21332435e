"""Parquet, read in slices that each thread or worker decodes for itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.table import CHUNK_ROWS
from riskcert.io.tables.base import PLACE, File, reason

PIECE_ROWS = 1 << 20
"""A power of two, like the row groups that Arrow writes, so that few are decoded twice."""

_PIECE_COLUMNS = 8
"""A piece has fewer rows when more columns than this are used."""

_PIECE_ROW_BYTES = 128
"""A piece of all columns has fewer rows when a row may take more memory than this."""


@dataclass(frozen=True)
class ParquetPiece:
    path: Path
    size: int
    start: int
    rows: int

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        if self.path.stat().st_size != self.size:
            raise InputError(f"{self.path} changed while it was being read. Run again.")
        places = pl.int_range(self.start + 1, self.start + self.rows + 1).alias(PLACE)
        chosen = [places if column == PLACE else pl.selectors.by_name(column) for column in columns]
        try:
            return _scan(self.path).slice(self.start, self.rows).select(chosen).collect()
        except pl.exceptions.PolarsError as error:
            raise _damaged(self.path, error) from None


def open_parquet(path: Path, wanted: Sequence[str]) -> File:
    try:
        scan = _scan(path.absolute())
        schema, rows = dict(scan.collect_schema()), scan.select(pl.len()).collect().item()
    except pl.exceptions.PolarsError as error:
        raise _damaged(path, error) from None
    width = sum(16 if "*" in n or schema.get(n, pl.Null).is_nested() else 1 for n in wanted)
    step = PIECE_ROWS >> (max(width - 1, 0) // _PIECE_COLUMNS).bit_length()
    while step > CHUNK_ROWS and rows < 4 * step:  # A small file still occupies several cores.
        step //= 2
    size = path.stat().st_size
    row_bytes = 8 * len(schema) + 4 * size // max(rows, 1)
    narrow = max(PIECE_ROWS >> (row_bytes // _PIECE_ROW_BYTES).bit_length(), 1)

    def pieces(step: int) -> list[ParquetPiece]:
        return [
            ParquetPiece(path.absolute(), size, start, min(step, rows - start))
            for start in range(0, rows, step)
        ]

    return File(
        path=path,
        schema=schema,
        pieces=pieces(step),
        rows=rows,
        where=("row ", f" of {path}"),
        typed=lambda: (schema, pieces(narrow)),
    )


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read {path} as Parquet ({reason(error)}). Export it again.")
