"""xlsx. The user's column names find the sheet and its header."""

import io
import re
import zipfile
import zlib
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
from riskcert.io.tables.notation import UNCALCULATED

_KINDS: tuple[fastexcel.DType, ...] = ("string", "float")
_EMPTY_CELLS = 1 << 23

_FAR = r' r="(?:[A-Z]{2}|[A-Z][0-9]{6})'
_FILLED = r'<(?:\w+:)?c [^>]*r="[A-Z]+[0-9]+"(?:[^>]*[^>/])?>'
_FORMULA = re.compile(
    rb'<c r="(([A-Z]+)[0-9]+)"[^>]*><f[^<]*(?:</f>)?(?:<v>([^<]*)</v>|<v ?/>)?</c>'
)
_NEW_ERROR = re.compile(rb"<v>#(?:SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!</v>")


def open_workbook(path: Path, wanted: Sequence[str]) -> File:
    try:
        book = _prepared(path)
        titles = fastexcel.read_excel(book).sheet_names
        loads = list(product(titles, _KINDS))
        cells = dict(zip(loads, ordered_map(partial(_cells, book), loads), strict=True))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        problem = f"Cannot read {path} as xlsx ({reason(error)})."
        raise InputError(problem, "Save it again.") from None
    headers = {
        title: find_header(cells[title, "string"].head(HEADER_ROWS).iter_rows(), wanted)
        for title in titles
        if len(cells[title, "string"])
    }
    if not headers:
        raise InputError(f"{path} is empty, so it has no rows.", "Export it again.")
    most = max(held for _, held in headers.values())
    sheet, *others = (name for name, (_, held) in headers.items() if held == most)
    if others and (most == len(set(wanted)) or most > 1):
        raise InputError(
            f"Several sheets of {path} hold these columns: {listed([sheet, *others])}.",
            "Save the one with the holdout as a file of its own.",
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
        typed=partial(_typed, book, sheet, position, frame, names),
    )


def _prepared(path: Path) -> Path | bytes:
    """The workbook, with a mark in the cells that the reader would fail on or take for 0."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    stale = b"fullCalcOnLoad" in parts.get("xl/workbook.xml", b"")
    edited: dict[str, bytes] = {}
    for name, sheet in parts.items():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            _refuse_stray_cell(path, sheet)
            marked = _NEW_ERROR.sub(b"<v>#VALUE!</v>", sheet)
            marked = _marked_formulas(marked) if stale and b"</f>" in marked else marked
            edited |= {name: marked} if marked != sheet else {}
    if not edited:
        return path
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, data in (parts | edited).items():
            archive.writestr(name, data)
    return copy.getvalue()


def _marked_formulas(sheet: bytes) -> bytes:
    """Programs that write formulas cannot calculate them, and store 0 or nothing throughout."""
    calculated = {cell[2] for cell in _FORMULA.finditer(sheet) if cell[3] not in (b"0", b"", None)}
    mark = b'<c r="%s" t="str"><v>' + UNCALCULATED.encode() + b"</v></c>"
    return _FORMULA.sub(lambda cell: cell[0] if cell[2] in calculated else mark % cell[1], sheet)


def _refuse_stray_cell(path: Path, sheet: bytes) -> None:
    """The reader takes memory for every cell of the rectangle that holds all the values."""
    text = pl.Series([sheet.decode(errors="replace")])
    if not text.str.contains(_FAR)[0]:
        return
    cells = text.str.extract_all(_FILLED)[0]
    names = cells.str.extract('r="([A-Z]+[0-9]+)"')
    columns = names.str.extract("([A-Z]+)")
    widths = {
        letters: sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))
        for letters in columns.unique()
    }
    rows = names.str.extract("([0-9]+)").cast(pl.Int64)
    corners = rows * columns.replace_strict(widths, return_dtype=pl.Int64)
    if len(cells) and rows[-1] * max(widths.values()) > _EMPTY_CELLS + 4 * len(cells):
        where = f"cell {names[corners.arg_max() or 0]} of {path}"
        raise InputError(
            f"There is a value in {where}, far from the others, which makes the sheet too large.",
            "Clear the cells outside the table.",
            where=where,
        )


def _cells(saved: Path | bytes, load: tuple[str, fastexcel.DType]) -> pl.DataFrame:
    book, (sheet, kind) = fastexcel.read_excel(saved), load
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells as text, with the digits of numbers that the reader's own text rounds away."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text) if rounded.any() else text


def _typed(
    saved: Path | bytes, sheet: str, position: int, text: pl.DataFrame, names: list[str]
) -> tuple[dict[str, pl.DataType], list[Held]]:
    body = fastexcel.read_excel(saved).load_sheet(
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
