"""Rows set aside between passes: in memory while they are few, then in a temporary file."""

import io
import math
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from riskcert.core.errors import InputError
from riskcert.data.parallel import ordered_map
from riskcert.io.tables.base import Held, Piece, Stacked, chosen

A = TypeVar("A")

MEMORY_BYTES = 1 << 25
"""What a store keeps in memory for each of its `shares`."""

BUCKET_CELLS = 1 << 21
SORTING_THREADS = 4
"""Sorting holds several copies of a piece, so more threads would take over 1 GB."""

_SPOOL_BYTES = 1 << 23


class Store:
    """Keeps frames and bytes for as long as it exists. Its file has no name, so none is left."""

    def __init__(self, shares: int = 1) -> None:
        self.size = 0
        self._room = MEMORY_BYTES * shares
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, frame: pl.DataFrame) -> Piece:
        with self._lock:
            if self._room > 0:  # The estimate leaves out the 16 bytes that point to each text.
                texts = frame.height * frame.dtypes.count(pl.String())
                self._room -= int(frame.estimated_size()) + 16 * texts
            if self._room > 0:
                return Held(frame)
        data = io.BytesIO()
        frame.write_ipc_stream(data, compat_level=pl.CompatLevel.oldest())
        return Spilled(self, self.append(data.getbuffer()), data.tell())

    def append(self, data: bytes | memoryview) -> int:
        """Add bytes to the file, and give their position."""
        try:
            with self._lock:
                start = self._file.seek(self.size)
                self.size += self._file.write(data)
                self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot set rows aside in {tempfile.gettempdir()}: {error.strerror}.",
                "Set TMPDIR to a folder with room for three times the columns in use.",
            ) from None
        return start

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True, slots=True)
class Spilled:
    store: Store
    start: int
    size: int

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        return chosen(self._frame(), columns)

    def _frame(self) -> pl.DataFrame:
        return pl.read_ipc_stream(self.store.read(self.start, self.size))

    def __reduce__(self) -> tuple[type[Held], tuple[pl.DataFrame]]:
        """No other process can open the file, so the rows themselves travel."""
        return Held, (self._frame(),)


def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its integers in as few bytes as they need."""
    return pl.DataFrame([c.shrink_dtype() if c.dtype == pl.Int64 else c for c in frame])


def bucket_count(rows: int, width: int) -> int:
    """How many buckets make each small enough to sort or join in memory."""
    return math.ceil(rows * width / BUCKET_CELLS)


def by_hash(key: str, count: int) -> pl.Expr:
    """A bucket number that rows with equal `key` share."""
    hashes = pl.col(key).hash().cast(pl.UInt32, wrap_numerical=True)
    return hashes // ((2**32 - 1) // count + 1)


def scatter(
    load: Callable[[A], pl.DataFrame],
    items: Iterable[A],
    bucket: pl.Expr,
    advance: Callable[[int], None],
) -> dict[int, Stacked]:
    """The rows of every item sorted into buckets, in their order, with integers narrowed.

    Empty buckets are left out.
    """
    store, stored = Store(), list[str]()

    def split(item: A) -> tuple[int, dict[int, Piece]]:
        frame = load(item)
        stored[:] = frame.columns
        numbers = frame.select(bucket).to_series().shrink_dtype().to_numpy()
        frame = narrowed(frame).rechunk()
        frame, sizes = frame[np.argsort(numbers, kind="stable")], np.bincount(numbers)
        spans = enumerate(zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True))
        return len(frame), {n: store.put(frame.slice(*span)) for n, span in spans if span[1]}

    buckets: dict[int, list[Piece]] = {}
    for rows, parts in ordered_map(split, items, SORTING_THREADS):
        advance(rows)
        for number, part in parts.items():
            buckets.setdefault(number, []).append(part)
    return {number: Stacked(buckets[number], stored) for number in sorted(buckets)}
