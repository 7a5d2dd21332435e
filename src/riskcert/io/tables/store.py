"""Rows set aside between passes: in memory while they are few, then in a temporary file."""

import io
import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import IO, TypeVar

import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import Held, Piece
from riskcert.io.tables.spelling import spelled

A = TypeVar("A")

MEMORY_BYTES = 1 << 25
BUCKET_CELLS = 1 << 21

_BUCKET = "\x1fbucket"


class Store:
    """Keeps frames for as long as their pieces exist. Its file has no name, so none is left."""

    def __init__(self) -> None:
        self._room = MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def put(self, frame: pl.DataFrame) -> Piece:
        with self._lock:
            self._room -= int(frame.estimated_size()) + 8 * frame.height * frame.width
            if self._room >= 0:
                return Held(frame)
        data = io.BytesIO()
        frame.write_ipc_stream(data, compat_level=pl.CompatLevel.oldest())
        try:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                start = self._file.seek(0, io.SEEK_END)
                size = self._file.write(data.getbuffer())
                self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot set rows aside in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR "
                f"to a folder with room for twice the columns in use."
            ) from None
        return Spilled(self, start, size)

    def get(self, start: int, size: int) -> pl.DataFrame:
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            data = self._file.read(size)
        return pl.read_ipc_stream(data)


@dataclass(frozen=True, slots=True)
class Spilled:
    store: Store
    start: int
    size: int

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.store.get(self.start, self.size)[list(columns)]

    def __reduce__(self) -> tuple[type[Held], tuple[pl.DataFrame]]:
        """No other process can open the file, so the rows themselves travel."""
        return Held, (self.store.get(self.start, self.size),)


@dataclass(frozen=True)
class Stacked:
    """Several pieces as one."""

    pieces: Sequence[Piece]

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        frames = [piece.read(columns) for piece in self.pieces]
        for name in columns:
            types = {frame[name].dtype for frame in frames}
            numeric = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types)
            if len(types) > 1 and not numeric and not any(dtype.is_nested() for dtype in types):
                frames = [frame.with_columns(_as_text(frame[name])) for frame in frames]
        return pl.concat(frames, how="vertical_relaxed", rechunk=True)


def _as_text(cells: pl.Series) -> pl.Series:
    """For files that type one column differently; Polars has no common type for some pairs."""
    return cells if cells.dtype == pl.String else spelled(cells).alias(cells.name)


def bucket_count(rows: int, width: int) -> int:
    """How many buckets make each small enough to sort or join in memory."""
    return math.ceil(rows * width / BUCKET_CELLS)


def by_hash(key: str, count: int) -> pl.Expr:
    """A bucket number that rows with equal `key` share."""
    return pl.col(key).hash() % count if count > 1 else pl.lit(0)


def scatter(
    load: Callable[[A], pl.DataFrame],
    items: Iterable[A],
    bucket: pl.Expr,
    advance: Callable[[int], None],
) -> dict[int, Stacked]:
    """The rows of every item sorted into buckets, in their order; empty buckets are left out."""
    store = Store()

    def split(item: A) -> tuple[int, dict[int, Piece]]:
        frame = load(item).with_columns(bucket.alias(_BUCKET))
        parts = frame.partition_by(_BUCKET, as_dict=True, include_key=False)
        return len(frame), {key[0]: store.put(part) for key, part in parts.items()}

    buckets: dict[int, list[Piece]] = {}
    for rows, parts in ordered_map(split, items):
        advance(rows)
        for number, part in parts.items():
            buckets.setdefault(number, []).append(part)
    return {number: Stacked(buckets[number]) for number in sorted(buckets)}
