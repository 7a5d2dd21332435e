"""The user's columns: which stored columns each name means, and their checked values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.labels import FILL_IN
from riskcert.data.spelling import spelled
from riskcert.io.tables.base import Piece, first
from riskcert.io.tables.notation import UNCALCULATED, Notation, Style, parse
from riskcert.io.tables.source import Places, Source

Locate = Callable[[int], str]

WRITTEN_DATE = r"^\s*([0-9]{1,4}[-/. ](?:[0-9]{1,2}|\p{L}{3,9})[-/. ][0-9]{1,4})(?:$|[T ,]+[0-9]+:)"
_ISO_TIME = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[T ]([0-9]{2}:[0-9]{2})(:[0-9]{2})?.*"
_WIDE = (pl.UInt64, pl.Int128, pl.UInt128)


def _name(key: str) -> str:
    return key.split(":", 1)[1]


def _missing(key: str, where: str, cell: str = "") -> InputError:
    problem = f"Column {_name(key)!r} has no value in {where}"
    if cell == UNCALCULATED:
        return InputError(
            f"{problem}, only a formula that was never calculated.",
            "Open the workbook in a spreadsheet program, let it recalculate, and save it.",
            where=where,
        )
    return InputError(
        problem + (f" (it holds {cell!r})." if cell else "."),
        FILL_IN,
        where=where,
    )


def check_complete(source: Source, keys: Iterable[str]) -> None:
    """Raise for the first missing cell in these columns of text."""
    if gaps := [(gap, key) for key in keys if (gap := source.notation(key).gap)]:
        gap, key = min(gaps)
        raise _missing(key, source.places.describe(gap.place), gap.cell)


def _complete(cells: pl.Series, key: str, locate: Locate) -> pl.Series:
    if cells.null_count():
        raise _missing(key, locate(int(cells.is_null().arg_true()[0])))
    return cells


def _is_numeric(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner.is_numeric()
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def categories(cells: pl.Series) -> pl.Series:
    """Text as categories, which are forgotten with the result if they are new."""
    if cells.dtype == pl.Categorical:
        return cells
    return cells.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))


@dataclass(frozen=True)
class NumberReader:
    """Reads a column as numbers: one a row, or an array of `width`.

    `styles` holds the notation of each stored column, used where that is text.
    """

    places: Places
    keys: tuple[str, ...]
    styles: tuple[Style, ...]
    width: int | None
    optional: bool

    def __call__(self, frame: pl.DataFrame, locate: Locate) -> pl.Series:
        parts = []
        for key, style in zip(self.keys, self.styles, strict=True):
            cells = frame[key]
            if is_text(cells.dtype):
                cells = parse(cells.cast(pl.String), style)
                if style == "words" and (row := first(self._unread(frame[key], cells))) is not None:
                    raise InputError(
                        f"Column {_name(key)!r} holds {frame[key][row]!r} in {locate(row)}, which "
                        f"is not a score.",
                        "Write scores as numbers, or else all as words such as PASS and FAIL.",
                        where=locate(row),
                    )
            if cells.dtype.is_decimal() or cells.dtype == pl.Null:
                cells = cells.cast(pl.Float64)
            parts.append(cells if self.optional else _complete(cells, key, locate))
        if self.width is None:
            return parts[0].cast(pl.Int8) if parts[0].dtype == pl.Boolean else parts[0]
        if len(parts) > 1:
            return pl.DataFrame(parts).select(pl.concat_arr(pl.all().cast(pl.Float64))).to_series()
        lists = parts[0] if parts[0].dtype == pl.List else parts[0].arr.to_list()
        if (row := first(lists.list.len() != self.width)) is not None:
            raise InputError(
                f"Column {_name(self.keys[0])!r} holds {len(lists[row])} numbers in {locate(row)} "
                f"but {self.width} in the first row.",
                "Give one for each class in every row.",
                where=locate(row),
            )
        return lists.cast(pl.Array(pl.Float64, self.width))

    def _unread(self, text: pl.Series, numbers: pl.Series) -> pl.Series:
        """The cells that gave no number, apart from the empty ones of an optional column."""
        filled = text.cast(pl.String).str.strip_chars().fill_null("") != ""
        return numbers.is_null() & filled if self.optional else numbers.is_null()


@dataclass(frozen=True)
class LabelReader:
    """Reads a column as ids or labels: text in one spelling, or the cheaper `dtype` it has.

    If the values are `few`, text may come as categories.
    """

    places: Places
    keys: tuple[str, ...]
    dtype: pl.DataType
    optional: bool = False
    few: bool = False

    def __call__(self, frame: pl.DataFrame, locate: Locate) -> pl.Series:
        cells = frame[self.keys[0]]
        if self.few and is_text(cells.dtype) and not cells.null_count():
            levels = (cells := categories(cells)).unique().cast(pl.String)
            if spelled(levels).equals(levels):
                return cells
        cells = spelled(cells) if self.dtype == pl.String else cells.cast(self.dtype)
        if self.dtype.is_float() and cells.is_nan().any():
            cells = cells.fill_nan(None)
        return cells.fill_null("") if self.optional else _complete(cells, self.keys[0], locate)


@dataclass(frozen=True)
class KeyReader:
    """Reads several columns as one label, such as `north+2024-03-01`, each cut to its period."""

    places: Places
    keys: tuple[str, ...]
    periods: tuple[str, ...]

    def __call__(self, frame: pl.DataFrame, locate: Locate) -> pl.Series:
        parts = []
        for key, period in zip(self.keys, self.periods, strict=True):
            cells = frame[key]
            text = spelled(period_starts(cells, period) if period else cells)
            if (row := first(text.is_null())) is not None and spelled(cells[row : row + 1])[0]:
                raise InputError(
                    f"Column {_name(key)!r} holds {cells[row]!r} in {locate(row)}, which cannot be "
                    f"cut into periods of {period}.",
                    "Write times as 2024-03-01 or 2024-03-01 14:30:00, with a period such as 1d; "
                    "or give numbers a period with no unit.",
                    where=locate(row),
                )
            # A plus inside a value is marked, so that unlike keys never read alike.
            parts.append(_complete(text, key, locate).str.replace_many({"+": "\\+", "\\": "\\\\"}))
        return pl.select(pl.concat_str(parts, separator="+")).to_series()


def period_starts(cells: pl.Series, period: str) -> pl.Series:
    """The start of each cell's period by the local clock, or null where it has none."""
    if period.isdigit():
        numbers = (spelled(cells) if cells.dtype.is_temporal() else cells).cast(
            pl.Float64, strict=False
        )
        return (numbers / int(period)).floor() * int(period)
    if cells.dtype not in (pl.Date, pl.Datetime):
        text = cells.cast(pl.String).str.strip_chars()
        clock = (text + " 00:00:00").str.replace(_ISO_TIME, "$1 $2${3}:00").str.head(19)
        cells = clock.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        if period == "1d" and cells.null_count() > text.null_count():
            # 01/02/2024 names one day, whichever of its numbers is the month.
            return spelled(cells.dt.date()).fill_null(text.str.extract(WRITTEN_DATE))
    times = cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells
    return times.dt.replace_time_zone(None).dt.truncate(period)


Reader = NumberReader | LabelReader | KeyReader


@dataclass(frozen=True)
class Column:
    """What one of the user's names means: a stored column, or one for each of `classes`.

    With `periods`, the stored columns make up one key; once that is stored whole, they are its
    `parts`. An `optional` column may have empty cells. With `scores`, PASS is 1 and FAIL is 0.
    """

    source: Source
    keys: tuple[str, ...]
    classes: tuple[str, ...] | None = None
    periods: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    optional: bool = False
    scores: bool = False

    @property
    def types(self) -> list[pl.DataType]:
        return [dtype for key in self.keys for dtype in self.source.types[key]]

    @property
    def integers(self) -> bool:
        """Whether every file stores the column as integers that fit 64 signed bits."""
        return all(dtype.is_integer() and dtype not in _WIDE for dtype in self.types)

    @cached_property
    def width(self) -> int | None:
        """How many numbers a row holds, if several: one for each class, or as the first row has."""
        if self.classes:
            return len(self.keys)
        ((key, style),) = self.styles()
        if style != "list":
            return None
        piece = self.source.pieces[0]
        head = _complete(piece.read([key])[key][:1], key, self.source.places.locator(piece))
        return len((parse(head.cast(pl.String), "list") if is_text(head.dtype) else head)[0])

    def is_numeric(self) -> bool:
        return bool(self.classes) or self._notation(self.keys[0]).style != "text"

    def styles(self) -> list[tuple[str, Style]]:
        """Each stored column with its notation: "text" unless all its cells are plain numbers."""
        found = ((key, self._notation(key)) for key in self.keys)
        return [(key, "text" if its.problem or its.percent else its.style) for key, its in found]

    def _notation(self, key: str) -> Notation:
        types = self.source.types[key]
        if any(map(is_text, types)):
            return self.source.notation(key)
        if any(dtype.is_nested() for dtype in types):
            return Notation("list")
        return Notation("point" if all(map(_is_numeric, types)) else "text")

    def numbers(self) -> NumberReader:
        """The reader of the column's numbers. Raises unless every cell has one meaning."""
        styles = tuple(map(self._number_style, self.keys))
        if self.classes and "list" in styles:
            name = _name(self.keys[styles.index("list")])
            raise InputError(f"Column {name!r} holds lists.", "Name it without a pattern.")
        return NumberReader(self.source.places, self.keys, styles, self.width, self.optional)

    def _number_style(self, key: str) -> Style:
        types = self.source.types[key]
        if other := [dtype for dtype in types if not (_is_numeric(dtype) or is_text(dtype))]:
            raise InputError(
                f"Column {_name(key)!r} of {self.source} holds values of type {other[0]}, not "
                f"numbers.",
                "Name a column of numbers, or convert this one.",
            )
        found = self._notation(key)
        if found.gap and not self.optional:
            check_complete(self.source, [key])
        if self.scores and found.style == "text":
            return "words"
        if found.problem:
            raise found.problem
        return found.style

    def labels(self, as_text: bool = False) -> LabelReader:
        if self.classes or any(dtype.is_nested() for dtype in self.types):
            raise InputError(
                f"Column {_name(self.keys[0])!r} of {self.source} holds several values in each "
                f"row, so it cannot serve as a label, group or id.",
                "Name a column of single values.",
            )
        dtype, *others = set(self.types)
        if others or dtype.is_decimal() or dtype in _WIDE or not _is_numeric(dtype):
            dtype = pl.Int64() if self.integers else pl.String()
        dtype = pl.String() if as_text or self.optional else dtype
        return LabelReader(self.source.places, self.keys, dtype, self.optional)

    def as_one_key(self, name: str) -> tuple["Column", KeyReader]:
        """For a key of several parts, the column that holds it whole, and what makes that."""
        reader = KeyReader(self.source.places, self.keys, self.periods)
        return replace(self, keys=(self.source.prefix + name,), periods=(), parts=self.keys), reader


@dataclass(frozen=True)
class Converted:
    """A piece with more columns, which `readers` make from its own."""

    piece: Piece
    readers: Mapping[str, Reader]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        needs = [self.readers[key].keys if key in self.readers else (key,) for key in columns]
        frame = self.piece.read(list(dict.fromkeys(key for keys in needs for key in keys)))
        return pl.DataFrame(
            {
                key: reader(frame, reader.places.locator(self.piece))
                if (reader := self.readers.get(key))
                else frame[key]
                for key in columns
            }
        )
