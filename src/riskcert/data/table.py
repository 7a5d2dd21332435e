"""The one way rows reach a gate: a table that folds a function over its chunks.

Arrays, streamed files and Dask collections each implement `Table`, so they run the same code.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from riskcert.core.types import Floats, Ints

T = TypeVar("T")

CHUNK_ROWS = 1 << 17
"""Rows per chunk: few enough for the processor's cache, and enough that threads seldom wait."""


class Labels(NamedTuple):
    """A categorical column: row i holds `levels[codes[i]]`. Every level occurs in the chunk."""

    codes: Ints
    levels: tuple[str, ...]

    def texts(self) -> NDArray[np.object_]:
        """Each row's label."""
        return np.array(self.levels, dtype=object)[self.codes]


@dataclass(frozen=True, slots=True)
class Request:
    """The columns one pass reads.

    With `group`, no group is split between chunks, however many rows that puts in one.
    `stage` says what the pass is for, in words fit for a progress bar. Chunks may be
    `chunk_scale` times as long as usual, which suits a pass that divides each into many parts.
    """

    numbers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    group: str | None = None
    stage: str = "Reading"
    chunk_scale: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Chunk:
    """Some rows of the requested columns.

    A number column has shape (rows,), or (rows, classes) for class probabilities. A missing
    number may be NaN, which the consumer reports; a missing label or group is the table's to
    report. `groups` numbers the chunk's groups 0, 1, ... without gaps. `locate` turns a position
    in the chunk into words that find the row in the source, such as "row 17 of holdout.csv".
    `positions` gives each row's place in the source, counted from 0, if the table can tell.
    """

    numbers: Mapping[str, Floats] = field(default_factory=dict)
    labels: Mapping[str, Labels] = field(default_factory=dict)
    groups: Ints | None = None
    locate: Callable[[int], str]
    positions: Callable[[], Ints] | None = None


class Table(Protocol):
    """Rows that can be read any number of times, a chunk at a time.

    A table that can tell without reading them also has `rows`, their number.
    """

    def is_numeric(self, column: str) -> bool:
        """Whether the column holds numbers (or booleans) and not text."""

    def width(self, column: str) -> int | None:
        """How many numbers each row of the column holds, or None for a plain column."""

    def class_names(self, column: str) -> tuple[str, ...] | None:
        """The class of each entry of a row of probabilities, where the source names them."""

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        """Summarize each non-empty chunk and merge the summaries in the order of the source.

        `summarize` and `merge` are pure and can be pickled, so they may run on any thread or
        machine, and more than once. A table without rows raises `InputError`.
        """


def excerpt_of(table: Table) -> tuple[Table, int] | None:
    """A small part of a table that is slow to read, if it offers one, and the whole one's rows."""
    return table.excerpt() if hasattr(table, "excerpt") else None
