"""Pieces: the parts of a table that fit in memory, and what each file format's reader provides."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from riskcert.data.spelling import spelled

Progress = Callable[[str, int, int | None], None]
"""Called with the stage, the rows done and the rows in all, where that is known."""

Schema = dict[str, pl.DataType]

PLACE = "\x1fplace"
"""A column that any piece of a file can be asked for: each row's line or row number."""


class Piece(Protocol):
    """Some rows that fit in memory. A piece can be pickled and read any number of times."""

    def read(self, columns: Sequence[str]) -> pl.DataFrame: ...


@dataclass(frozen=True, eq=False)
class Held:
    """A piece in memory."""

    frame: pl.DataFrame

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        return chosen(self.frame, columns)


@dataclass(frozen=True)
class Stacked:
    """Several pieces as one. A column that they type in unlike ways becomes text.

    Where the pieces hold just the columns `stored`, it is quicker to choose among those once.
    """

    pieces: Sequence[Piece]
    stored: Sequence[str] = ()

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        frames = [piece.read(self.stored or columns) for piece in self.pieces]
        with suppress(pl.exceptions.PolarsError):
            return chosen(pl.concat(frames), columns).rechunk()
        for name, *types in zip(frames[0].columns, *(f.dtypes for f in frames), strict=True):
            if len(set(types)) > 1 and not all(map(_has_common_type, types)):
                frames = [frame.with_columns(_as_text(frame[name])) for frame in frames]
        return chosen(pl.concat(frames, how="vertical_relaxed"), columns).rechunk()


def _has_common_type(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_nested() or dtype == pl.Boolean


def _as_text(cells: pl.Series) -> pl.Series:
    keep = cells.dtype == pl.String or cells.dtype.is_nested()
    return cells if keep else spelled(cells).alias(cells.name)


@dataclass(frozen=True, kw_only=True, eq=False)
class File:
    """An opened file. Text formats and workbooks give their cells as text, as they were saved.

    `where` holds the words before and after a row's `PLACE` in a message. `rows` may be only an
    upper limit. `typed` gives a schema and pieces for copying every column, if it has types.
    """

    path: Path
    schema: Schema
    pieces: Sequence[Piece]
    rows: int
    where: tuple[str, str]
    separator: str | None = None
    typed: Callable[[], tuple[Schema, Sequence[Piece]]] | None = None


def chosen(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    return frame if frame.columns == columns else frame[list(columns)]


def first(mask: pl.Series) -> int | None:
    """The position of the first true entry."""
    return int(mask.arg_true()[0]) if mask.any() else None


def reason(error: BaseException) -> str:
    """A library's complaint without its advice to programmers."""
    return str(error).strip().split("\n")[0][:200].rstrip(".")


def counter(progress: Progress, stage: str, total: int) -> Callable[[int], None]:
    """A function to call with each batch of rows done."""
    done = 0

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        progress(stage, done, total)

    advance(0)
    return advance
