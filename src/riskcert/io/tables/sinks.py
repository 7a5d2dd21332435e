"""Writing a stream of frames, which all have one schema, in each format."""

import datetime
import math
import tempfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from riskcert.core.errors import InputError
from riskcert.data.spelling import spelled
from riskcert.io.tables.columns import is_text

Sink = Callable[[Iterator[pl.DataFrame], BinaryIO], None]

SHEET_ROWS = (1 << 20) - 1
_SHEET_COLUMNS = 1 << 14
_CELL_LETTERS = (1 << 15) - 1
_SHEET_DIGITS = 15

_FORMULA = r"(?s)^\s*[-+=@].*"
_HARMLESS = (
    r"(?i)^\s*([-+]([0-9.,]*(e[-+]?[0-9]+)?\s?%?|inf|nan)|\+[0-9 ()-]+|@([a-z]+|[a-z_]{4}\w*))\s*$"
)
"""A spreadsheet runs text that starts like a formula. Numbers, phones and handles do no harm."""


def _parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    head, failures = next(frames), []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([head], frames)
        except Exception as error:  # Polars would report it as an error of its own.
            failures.append(error)

    register_io_source(source, schema=head.schema).sink_parquet(file)
    if failures:
        raise failures[0]


def _delimited(separator: str, frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for number, frame in enumerate(frames):
        flat = _flat(frame)
        flat = pl.DataFrame([_as_text(cells) if is_text(cells.dtype) else cells for cells in flat])
        flat.columns = _as_text(pl.Series(flat.columns)).to_list()
        flat.write_csv(file, separator=separator, include_header=not number)


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    if not text.str.contains(_FORMULA).any():
        return text
    return text.zip_with(text.str.contains(_HARMLESS), text.str.replace(_FORMULA, "'$0"))


def _json_lines(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for frame in frames:
        binary = [spelled(cells) for cells in frame if cells.dtype == pl.Binary]
        frame.with_columns(binary).write_ndjson(file)


def _workbook(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    import xlsxwriter

    # The writer's drafts hold rows, and it leaves them behind if it fails.
    with tempfile.TemporaryDirectory() as drafts:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": drafts}
        book = xlsxwriter.Workbook(file, options)
        sheet, row = book.add_worksheet(), 0
        styles = {
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        sheet.freeze_panes(1, 0)
        for frame in frames:
            if frame.width > _SHEET_COLUMNS:
                raise InputError(f"A sheet holds {_SHEET_COLUMNS:,} columns.", "Write .parquet.")
            for cells in chain([] if row else [frame.columns], _flat(frame).iter_rows()):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str) and len(cell) > _CELL_LETTERS:
                        raise InputError(
                            f"Column {frame.columns[column]!r} holds {len(cell):,} characters in "
                            f"data row {row}, and a cell takes {_CELL_LETTERS:,}.",
                            "Write .parquet.",
                        )
                    _write_cell(sheet, row, column, cell, styles)
                row += 1
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _write_cell(sheet: Any, row: int, column: int, cell: Any, styles: dict[Any, Any]) -> None:
    """Text is never a formula, link or number, and what a sheet would round is written as text."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif math.isfinite(cell) if isinstance(cell, float) else _fits(cell):
        sheet.write_number(row, column, cell)
    elif type(cell) in styles and cell.year > 1900 and getattr(cell, "tzinfo", None) is None:
        sheet.write_datetime(row, column, cell, styles[type(cell)])
    elif cell is not None:
        text = str(cell)
        if text.startswith("<r>") and text.endswith("</r>"):  # The writer would take it for XML.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)


def _fits(cell: Any) -> bool:
    if isinstance(cell, Decimal):
        return len(cell.normalize().as_tuple().digits) <= _SHEET_DIGITS
    return isinstance(cell, int) and abs(cell) < 10**_SHEET_DIGITS


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists and records as JSON text, and the other values that have no cell as text."""
    texts = [spelled(cells) for cells in frame if cells.dtype in (pl.Binary, pl.Duration)]
    for cells in (cells for cells in frame if cells.dtype.is_nested()):
        wrapped = cells.alias("v").to_frame().to_struct().struct.json_encode()
        text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
        texts.append(text.replace("null", None).alias(cells.name))
    return frame.with_columns(texts)


SINKS: dict[str, Sink] = {
    ".parquet": _parquet,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".xlsx": _workbook,
}
