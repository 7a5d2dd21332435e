"""Parquet and Feather, read in slices that each thread or worker decodes for itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    stored: Path
    format: str
    size: int
    start: int
    rows: int
    repetitive: tuple[str, ...] = ()
    """Columns of text with few values, which are many times quicker to read as categories."""

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        if self.stored.stat().st_size != self.size:
            raise InputError(f"{self.path} changed while it was being read.", "Run again.")
        places = pl.int_range(self.start + 1, self.start + self.rows + 1).alias(PLACE)
        chosen = [places if column == PLACE else pl.selectors.by_name(column) for column in columns]
        with _scan(self.stored, self.format, self.path) as scan:
            coded = pl.selectors.by_name(self.repetitive, require_all=False).cast(pl.Categorical)
            return scan.slice(self.start, self.rows).select(chosen).with_columns(coded).collect()


def open_parquet(
    path: Path, wanted: Sequence[str], format: str = "Parquet", stored: Path | None = None
) -> File:
    stored = (stored or path).absolute()
    with _scan(stored, format, path) as scan:
        schema, rows = dict(scan.collect_schema()), scan.select(pl.len()).collect().item()
        texts = [name for name in wanted if schema.get(name) == pl.String and rows > CHUNK_ROWS]
        head = scan.select(pl.selectors.by_name(texts)).head(5000).collect() if texts else ()
    repetitive = tuple(cells.name for cells in head if cells.n_unique() <= 100)
    width = sum(16 if "*" in n or schema.get(n, pl.Null).is_nested() else 1 for n in wanted)
    step = PIECE_ROWS >> (max(width - 1, 0) // _PIECE_COLUMNS).bit_length()
    while step > CHUNK_ROWS and rows < 4 * step:  # A small file still occupies several cores.
        step //= 2
    size = stored.stat().st_size
    row_bytes = 8 * len(schema) + 4 * size // max(rows, 1)
    narrow = max(PIECE_ROWS >> (row_bytes // _PIECE_ROW_BYTES).bit_length(), 1)

    def pieces(step: int, coded: tuple[str, ...] = ()) -> list[ParquetPiece]:
        return [
            ParquetPiece(path, stored, format, size, start, min(step, rows - start), coded)
            for start in range(0, rows, step)
        ]

    return File(
        path=path,
        schema=schema,
        pieces=pieces(step, repetitive),
        rows=rows,
        where=("row ", f" of {path}"),
        typed=lambda: (schema, pieces(narrow)),
    )


@contextmanager
def _scan(stored: Path, format: str, path: Path) -> Iterator[pl.LazyFrame]:
    scan = pl.scan_parquet if format == "Parquet" else pl.scan_ipc
    try:
        yield scan(stored, glob=False, hive_partitioning=False)
    except pl.exceptions.PolarsError as error:
        problem = f"Cannot read {path} as {format} ({reason(error)})."
        raise InputError(problem, "Export it again.") from None
