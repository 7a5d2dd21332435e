"""What the reader of each file format provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

Progress = Callable[[str, int, int | None], None]
"""Called with the stage, the rows done and the rows in all, where that is known."""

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
        return self.frame[list(columns)]


@dataclass(frozen=True, kw_only=True, eq=False)
class File:
    """An opened file. Every format but Parquet gives its cells as text, just as they were saved.

    `where` holds the words before and after a row's `PLACE` in a message. `rows` is exact for
    Parquet and otherwise an upper limit. `typed` gives a schema and pieces for copying every
    column, if the format declares types.
    """

    path: Path
    schema: dict[str, pl.DataType]
    pieces: Sequence[Piece]
    rows: int
    where: tuple[str, str]
    separator: str | None = None
    typed: Callable[[], tuple[dict[str, pl.DataType], Sequence[Piece]]] | None = None


def first(mask: pl.Series) -> int | None:
    """The position of the first true entry."""
    return int(mask.arg_true()[0]) if mask.any() else None


def reason(error: Exception) -> str:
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
