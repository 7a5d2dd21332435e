"""CSV and TSV. The user's column names find the header, and the header gives the separator."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.io.tables.base import PLACE, File
from riskcert.io.tables.blocks import TextBlock, TextFile
from riskcert.io.tables.names import HEADER_ROWS, find_header, header_names

_QUOTE, _NEWLINE = ord('"'), ord("\n")


class _StrayQuote(Exception):
    """A quotation mark that does not enclose a cell. The argument is its line."""


@dataclass(frozen=True)
class Dialect:
    """How records are written.

    `widths` are the numbers of cells that a record may have. `padded` says that a space follows
    each separator. If quotation marks are plain text, `stray` is the line that shows it.
    """

    separator: str
    names: tuple[str, ...]
    widths: range
    padded: bool
    stray: int = 0

    def tidy(self, data: bytes) -> bytes:
        if not self.padded:
            return data
        separator = self.separator.encode()
        return re.sub(re.escape(separator) + b' +"', separator + b'"', data)

    def whole_records(self, data: bytes, line: int) -> int:
        """How many bytes end outside quotes. Raises `_StrayQuote` unless those enclose cells."""
        text = np.frombuffer(b"\n" + self.tidy(data) + b"\n", np.uint8)
        quotes = np.flatnonzero(text == _QUOTE)
        outside = quotes - 1
        outside[1::2] += 2
        stray = ~np.isin(text[outside], list(f'{self.separator}"\r\n'.encode()))
        if stray.any():
            raise _StrayQuote(line + int((text[1 : quotes[stray.argmax()]] == _NEWLINE).sum()))
        end, count = len(data), len(quotes)
        while count % 2:
            previous = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
            end, count = previous, count - data.count(b'"', previous, end)
        return end


@dataclass(frozen=True)
class DelimitedPiece:
    block: TextBlock
    dialect: Dialect

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        dialect, block = self.dialect, self.block
        data = dialect.tidy(block.load())
        cells = [column for column in columns if column != PLACE] or [dialect.names[0]]
        scan = pl.scan_csv(
            data,
            has_header=False,
            separator=dialect.separator,
            quote_char=None if dialect.stray else '"',
            schema=dict.fromkeys(dialect.names, pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
        last = dialect.names[-1]
        if not dialect.stray and b'"' in data and data.count(b'"') % 2:
            start = dialect.whole_records(data, block.line)
            where = f"line {block.line + data.count(_NEWLINE, 0, start)} of {block.path}"
            raise InputError(
                f"A quotation mark in {where} is never closed.",
                "Close or remove it; if the file was cut short, export it again.",
                where=where,
            )
        frame = scan.select(pl.selectors.by_name(list({*cells, last}))).collect()
        # With columns left out, Polars accepts ragged rows, so the records are checked here.
        if self._is_regular(data, frame[last]):
            places = pl.int_range(block.line, block.line + block.lines, eager=True)
            return frame.with_columns(places.alias(PLACE))[list(columns)]
        starts, lines, widths = self._records(data)
        frame = frame.with_columns(pl.Series(PLACE, lines, pl.Int64))
        ragged = (widths < dialect.widths.start) | (widths >= dialect.widths.stop)
        # With a single column, two quotation marks are how a missing value is told from a blank.
        filler = f"{dialect.separator} \t\r\n".encode() + b'"' * (len(dialect.names) > 1)
        bare = (frame[cells[0]].str.strip_chars().fill_null("") == "").to_numpy()
        keep = np.ones(len(frame), bool)
        for row in np.flatnonzero(ragged | bare):
            keep[row] = bool(data[starts[row] : starts[row + 1]].strip(filler))
            if keep[row] and ragged[row]:
                raise self._ragged(lines[row], widths[row])
        return frame.filter(keep)[list(columns)]

    def _is_regular(self, data: bytes, last: pl.Series) -> bool:
        """If every line reaches the last column and no separator is left over, none is ragged."""
        dialect, lines = self.dialect, self.block.lines
        separators = np.count_nonzero(np.frombuffer(data, np.uint8) == ord(dialect.separator))
        return (
            len(dialect.names) in dialect.widths
            and separators == lines * (len(dialect.names) - 1)
            and len(last) == last.count() == lines
            and str(last.min()) >= "!"
        )

    def _records(self, data: bytes) -> tuple[Ints, Ints, Ints]:
        """Where each record starts and the last one ends; each one's line; its number of cells."""
        text = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(text == _NEWLINE)
        separators = np.flatnonzero(text == ord(self.dialect.separator))
        lines = np.arange(len(ends))
        if not self.dialect.stray and b'"' in data:
            quotes = np.flatnonzero(text == _QUOTE)
            lines = lines[np.searchsorted(quotes, ends) % 2 == 0]
            ends = ends[lines]
            separators = separators[np.searchsorted(quotes, separators) % 2 == 0]
        widths = np.diff(np.searchsorted(separators, ends), prepend=0) + 1
        return np.append(0, ends + 1), self.block.line + np.append(0, lines[:-1] + 1), widths

    def _ragged(self, line: int, width: int) -> InputError:
        dialect, where = self.dialect, f"line {line} of {self.block.path}"
        remedy = (
            f"Line {dialect.stray} has a quotation mark that does not enclose a cell: put that "
            f"cell in quotes and double the marks inside it."
            if dialect.stray
            else f"Put quotes around any cell that holds {dialect.separator!r}, give every column "
            f"a name, and remove notes."
        )
        return InputError(
            f"The row in {where} has {width} cell{'s' * (int(width) > 1)} where the header has "
            f"{len(dialect.names)}, so its columns cannot be told apart.",
            remedy,
            where=where,
        )


def open_delimited(path: Path, wanted: Sequence[str], text: TextFile | None = None) -> File:
    text = text or TextFile(path)
    head = [line.decode(errors="replace").rstrip("\r") for line in text.head[:HEADER_ROWS]]
    position, separator = _find_header(head, wanted)
    # A quoted name may hold a line break, so the header can span lines.
    reader = csv.reader(
        (line.replace("\r", " ") + "\n" for line in head[position:]),
        delimiter=separator,
        skipinitialspace=True,
    )
    cells = next(reader)
    skip = position + reader.line_num
    width = len(cells)
    while len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    below = [line.rstrip(" ") for line in head[skip:] if line.strip()]
    trailing = bool(below) and all(line.endswith(separator) for line in below)
    widths = range(len(cells), width + 1)
    if below and len(_split(below[0], separator)) == width + 1:
        row_names = {line.split(separator)[0] for line in below if line.startswith('"')}
        if not trailing and len(row_names) == len(below):  # R gives its row names no header cell.
            cells.insert(0, "")
        if trailing or len(cells) > width:
            widths = range(width + 1, width + 2)
    padded = f"{separator} " in head[position]
    dialect = Dialect(separator, tuple(header_names(cells)), widths, padded)
    try:
        blocks = list(text.blocks(skip, dialect.whole_records))
    except _StrayQuote as stray:
        dialect, blocks = replace(dialect, stray=stray.args[0]), list(text.blocks(skip))
    return File(
        path=path,
        schema=dict.fromkeys(dialect.names, pl.String()),
        pieces=[DelimitedPiece(block, dialect) for block in blocks],
        rows=sum(block.lines for block in blocks),
        where=("line ", f" of {path}"),
        separator=separator,
    )


def _find_header(head: list[str], wanted: Sequence[str]) -> tuple[int, str]:
    """The header's position and separator. Spaces also part a title's words, so they come last."""
    best, found = (-1, 0), (0, ",")
    for separator in sorted(",;\t|", key=lambda mark: -head[0].count(mark)) + [" "]:  # noqa: RUF005
        if best[0] == len(set(wanted)) or (separator == " " and best[0]):
            break
        position, held = find_header((_split(line, separator) for line in head), wanted)
        score = (held, len(_split(head[position], separator)) if separator != " " else 0)
        if score > best:
            best, found = score, (position, separator)
    return found


def _split(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return []
