"""xlsx. The user's column names find the sheet and its header."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import fastexcel
import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import PLACE, File, Held, reason
from riskcert.io.tables.names import HEADER_ROWS, find_header, header_names, listed

_KINDS: tuple[fastexcel.DType, ...] = ("string", "float")


def open_workbook(path: Path, wanted: Sequence[str]) -> File:
    try:
        titles = fastexcel.read_excel(path).sheet_names
        loads = list(product(titles, _KINDS))
        cells = dict(zip(loads, ordered_map(partial(_cells, path), loads), strict=True))
    except fastexcel.FastExcelError as error:
        raise InputError(f"Cannot read {path} as xlsx ({reason(error)}). Save it again.") from None
    headers = {
        title: find_header(cells[title, "string"].head(HEADER_ROWS).iter_rows(), wanted)
        for title in titles
        if len(cells[title, "string"])
    }
    if not headers:
        raise InputError(f"{path} is empty, so it has no rows. Export it again.")
    most = max(held for _, held in headers.values())
    sheet, *others = (name for name, (_, held) in headers.items() if held == most)
    if others and (most == len(set(wanted)) or most > 1):
        raise InputError(
            f"Several sheets of {path} hold these columns: {listed([sheet, *others])}. Save the "
            f"one with the holdout as a file of its own."
        )
    position = headers[sheet][0]
    text, numbers = cells[sheet, "string"], cells[sheet, "float"]
    names = header_names(text.row(position))
    frame = pl.DataFrame(
        {name: _exact(*pair) for name, *pair in zip(names, text, numbers, strict=True)}
    ).with_row_index(PLACE, 1)[position + 1 :]
    blank = pl.all_horizontal(pl.exclude(PLACE).str.strip_chars().fill_null("") == "")
    frame = frame.filter(~blank).cast({PLACE: pl.Int64})
    # A column with neither a name nor a value is only a margin.
    names = [
        n for n, cell in zip(names, text.row(position), strict=True) if cell or frame[n].count()
    ]
    return File(
        path=path,
        schema=dict.fromkeys(names, pl.String()),
        pieces=[Held(frame)],
        rows=len(frame),
        where=("row ", f" of {path}" + (f", sheet {sheet!r}" if len(titles) > 1 else "")),
        typed=partial(_typed, path, sheet, position, frame, names),
    )


def _cells(path: Path, load: tuple[str, fastexcel.DType]) -> pl.DataFrame:
    book, (sheet, kind) = fastexcel.read_excel(path), load
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells as text, with the digits of numbers that the reader's own text rounds away."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text) if rounded.any() else text


def _typed(
    path: Path, sheet: str, position: int, text: pl.DataFrame, names: list[str]
) -> tuple[dict[str, pl.DataType], list[Held]]:
    body = fastexcel.read_excel(path).load_sheet(
        sheet, header_row=None, skip_rows=position + 1, schema_sample_rows=None
    )
    cells = body.to_polars()[text[PLACE] - position - 2]
    frame = text.drop(PLACE)
    for name, typed in zip(frame.columns, cells, strict=True):
        if typed.dtype.is_float():
            whole = frame[name].cast(pl.Int64, strict=False)
            typed = whole if whole.null_count() == typed.null_count() else typed
        if typed.dtype != pl.String:
            frame = frame.with_columns(typed.alias(name))
    return dict(frame[names].schema), [Held(frame)]
