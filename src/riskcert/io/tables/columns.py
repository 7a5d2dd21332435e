"""The user's columns: which stored columns each name means, and their checked values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from riskcert.core.errors import InputError
from riskcert.io.tables.base import Piece, first
from riskcert.io.tables.notation import Style, parse
from riskcert.io.tables.source import Places, Source
from riskcert.io.tables.spelling import spelled

Locate = Callable[[int], str]

_WIDE = (pl.UInt64, pl.Int128, pl.UInt128)


def _missing(key: str, place: str, cell: str = "") -> InputError:
    shown = f" (it holds {cell!r})" if cell else ""
    return InputError(
        f"Column {_name(key)!r} has no value in {place}{shown}. Fill it in, or delete the row if "
        f"it is not part of the holdout."
    )


def check_complete(source: Source, keys: Iterable[str]) -> None:
    """Raise for the first missing cell in these columns of text."""
    if gaps := [(gap, key) for key in keys if (gap := source.notation(key).gap)]:
        gap, key = min(gaps)
        raise _missing(key, source.places.describe(gap.place), gap.cell)


def _name(key: str) -> str:
    return key.split(":", 1)[1]


def _complete(cells: pl.Series, key: str, locate: Locate) -> pl.Series:
    if cells.null_count():
        raise _missing(key, locate(int(cells.is_null().arg_true()[0])))
    return cells


def _is_numeric(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner.is_numeric()
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def _is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True)
class NumberReader:
    """Reads a column as numbers: one a row, or an array of `width`.

    `styles` holds the notation of each stored column, used where that is text.
    """

    places: Places
    keys: tuple[str, ...]
    styles: tuple[Style, ...]
    width: int | None

    def __call__(self, frame: pl.DataFrame, locate: Locate) -> pl.Series:
        parts = []
        for key, style in zip(self.keys, self.styles, strict=True):
            cells = frame[key]
            if _is_text(cells.dtype):
                cells = parse(cells.cast(pl.String), style)
            if cells.dtype.is_decimal():
                cells = cells.cast(pl.Float64)
            parts.append(_complete(cells, key, locate))
        if self.width is None:
            return parts[0].cast(pl.Int8) if parts[0].dtype == pl.Boolean else parts[0]
        if len(parts) > 1:
            return pl.DataFrame(parts).select(pl.concat_arr(pl.all().cast(pl.Float64))).to_series()
        lists = parts[0] if parts[0].dtype == pl.List else parts[0].arr.to_list()
        if (row := first(lists.list.len() != self.width)) is not None:
            raise InputError(
                f"Column {_name(self.keys[0])!r} holds {len(lists[row])} numbers in {locate(row)} "
                f"but {self.width} in the first row. Give one for each class in every row."
            )
        return lists.cast(pl.Array(pl.Float64, self.width))


@dataclass(frozen=True)
class LabelReader:
    """Reads a column as ids or labels: text in one spelling, or the cheaper `dtype` it has."""

    places: Places
    keys: tuple[str]
    dtype: pl.DataType

    def __call__(self, frame: pl.DataFrame, locate: Locate) -> pl.Series:
        cells = frame[self.keys[0]]
        cells = spelled(cells) if self.dtype == pl.String else cells.cast(self.dtype)
        if self.dtype.is_float() and cells.is_nan().any():
            cells = cells.fill_nan(None)
        return _complete(cells, self.keys[0], locate)


@dataclass(frozen=True)
class Column:
    """What one of the user's names means: a stored column, or one for each of `classes`."""

    source: Source
    keys: tuple[str, ...]
    classes: tuple[str, ...] | None = None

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
        if not (_is_text(head.dtype) or isinstance(head.dtype, pl.List | pl.Array)):
            return None
        return len((parse(head.cast(pl.String), "list") if _is_text(head.dtype) else head)[0])

    def is_numeric(self) -> bool:
        if self.classes:
            return True
        if any(map(_is_text, self.types)):
            return self.source.notation(self.keys[0]).style != "text"
        return all(map(_is_numeric, self.types))

    def styles(self) -> list[tuple[str, Style]]:
        """Each stored column with its notation: "text" unless all its cells are numbers."""
        pairs: list[tuple[str, Style]] = []
        for key in self.keys:
            types = self.source.types[key]
            if any(map(_is_text, types)):
                notation = self.source.notation(key)
                pairs.append((key, "text" if notation.problem else notation.style))
            else:
                pairs.append(
                    (key, "list" if any(dtype.is_nested() for dtype in types) else "point")
                )
        return pairs

    def numbers(self) -> NumberReader:
        """The reader of the column's numbers. Raises unless every cell has one meaning."""
        for key in self.keys:
            types = self.source.types[key]
            if other := [dtype for dtype in types if not (_is_numeric(dtype) or _is_text(dtype))]:
                raise InputError(
                    f"Column {_name(key)!r} of {self.source} holds values of type {other[0]}, not "
                    f"numbers. Name a column of numbers, or convert this one."
                )
            if any(map(_is_text, types)):
                check_complete(self.source, [key])
                if problem := self.source.notation(key).problem:
                    raise InputError(problem)
        styles = tuple(style for _, style in self.styles())
        if self.classes and "list" in styles:
            key = self.keys[styles.index("list")]
            raise InputError(f"Column {_name(key)!r} holds lists. Name it without a pattern.")
        return NumberReader(self.source.places, self.keys, styles, self.width)

    def labels(self) -> LabelReader:
        if self.classes or any(dtype.is_nested() for dtype in self.types):
            raise InputError(
                f"Column {_name(self.keys[0])!r} of {self.source} holds several values in each "
                f"row, so it cannot serve as a label, group or id. Name a column of single values."
            )
        dtype, *others = set(self.types)
        if others or dtype.is_decimal() or dtype in _WIDE or not _is_numeric(dtype):
            dtype = pl.Int64() if self.integers else pl.String()
        return LabelReader(self.source.places, (self.keys[0],), dtype)


@dataclass(frozen=True)
class Converted:
    """A piece with more columns, which `readers` make from its own."""

    piece: Piece
    readers: Mapping[str, NumberReader | LabelReader]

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
