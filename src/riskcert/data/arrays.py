"""A table over arrays that are already in memory, or mapped into it."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.chunks import subset
from riskcert.data.frames import column_names, in_class_order
from riskcert.data.labels import coded, factorize, holds_text
from riskcert.data.parallel import ordered_map
from riskcert.data.table import CHUNK_ROWS, Chunk, Labels, Request, T

_Part = tuple[slice | Ints, Ints | None]
"""The rows of one chunk, and their groups."""


def as_column(values: Any, name: str) -> NDArray[Any]:
    """An array, list, pandas or Polars column as a vector, or a matrix with a row per row."""
    try:
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values
        array = np.asarray(array)
        kind = array.dtype.kind if isinstance(values, list | tuple) else None
        # As text, a NaN would be a label. As floats, ids past 2**63 would fall together.
        if kind == "U" or (kind == "f" and all(isinstance(value, int) for value in values)):
            array = np.array(values, dtype=object)
        if array.dtype == object and array.ndim == 1 and array.size and np.ndim(array[0]):
            array = np.stack(list(array))
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length: {error}") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have one entry per row, not shape {array.shape}.")
    return array


def as_numbers(array: NDArray[Any], name: str, locate: Callable[[int], str]) -> Floats:
    if array.dtype.kind in "mMc":
        raise InputError(f"{name} holds {array.dtype} values. Give plain numbers, in one unit.")
    try:
        return np.ascontiguousarray(array, dtype=float)
    except (TypeError, ValueError):
        for row, value in enumerate(array):
            try:
                np.asarray(value, dtype=float)
            except (TypeError, ValueError):
                where = locate(row)
                raise InputError(
                    f"{name} must hold numbers, but holds {str(value)!r} at {where}.", where=where
                ) from None
        raise


def check_aligned(columns: Mapping[str, Any]) -> None:
    """Rows pair by position, so refuse pandas indexes that would pair them in another way.

    A default index, 0 to n - 1, says nothing, unless another index is a permutation of it.
    """
    found = ((name, getattr(values, "index", None)) for name, values in columns.items())
    indexes: list[tuple[str, Any]] = [pair for pair in found if hasattr(pair[1], "equals")]
    if len(indexes) < 2:
        return
    indexes.sort(key=lambda pair: is_default(pair[1]))
    (first, ours), *others = indexes
    for name, theirs in others:
        if len(theirs) == len(ours) and not theirs.equals(ours):
            permuted = bool(theirs.isin(ours).all() and ours.isin(theirs).all())
            if permuted or not is_default(theirs):
                raise unequal_indexes(name, first, permuted)


def is_default(index: Any) -> bool:
    """Whether a pandas index is 0, 1, ..., n - 1."""
    if hasattr(index, "step"):
        return (index.start, index.step) == (0, 1)
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def unequal_indexes(name: str, other: str, permuted: bool) -> InputError:
    fault = "the same index in a different order" if permuted else "different indexes"
    return InputError(
        f"{name} and {other} have {fault}, so it is not clear which rows belong together.",
        "If the index identifies the rows, join them into one frame and pass its columns.",
        "If the rows are in the same order already, pass plain arrays (.to_numpy()).",
    )


class ArrayTable:
    """Named columns of one length."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._given, columns = dict(columns), in_class_order(columns)
        self._columns = {name: as_column(values, name) for name, values in columns.items()}
        (first, self.rows), *others = ((name, len(c)) for name, c in self._columns.items())
        for name, rows in others:
            if rows != self.rows:
                raise InputError(
                    f"{name} has {rows:,} rows but {first} has {self.rows:,}. Every column needs "
                    "one entry for each row of the holdout, in the same order."
                )
        self._labels: dict[str, Labels] = {}
        self._grouped: dict[str, list[_Part]] = {}
        self._headers = {name: column_names(values) for name, values in columns.items()}
        check_aligned(columns)

    def is_numeric(self, column: str) -> bool:
        return not holds_text(self._columns[column])

    def width(self, column: str) -> int | None:
        array = self._columns[column]
        return array.shape[1] if array.ndim == 2 else None

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return self._headers.get(column) if self.width(column) else None

    def origin(self, column: str) -> object:
        return id(self._given[column])

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        if self.rows == 0:
            raise InputError("The holdout has no rows.")
        for name in set(request.labels) - set(self._labels):
            self._labels[name] = factorize(self._columns[name], name)

        def visit(part: _Part) -> T:
            return summarize(self._chunk(request, *part))

        return reduce(merge, ordered_map(visit, self._parts(request.group, request.chunk_scale)))

    def _parts(self, group: str | None, scale: int) -> list[_Part]:
        count = -(-self.rows // (CHUNK_ROWS * scale))
        if group is None:
            cuts = np.arange(count + 1) * self.rows // count
            return [(slice(start, stop), None) for start, stop in pairwise(cuts)]
        if group not in self._grouped:
            codes = coded(self._columns[group], group)[0]
            sizes = np.bincount(codes)
            # Consecutive groups share a chunk, and so small a key sorts in linear time.
            chunks = (np.cumsum(sizes) - sizes) * count // self.rows
            keys = chunks.astype(np.min_scalar_type(count))[codes]
            members = np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys))[:-1])
            self._grouped[group] = [(rows, codes[rows]) for rows in members if rows.size]
        return self._grouped[group]

    def _chunk(self, request: Request, rows: slice | Ints, groups: Ints | None) -> Chunk:
        locate = partial(_locate, rows)
        return Chunk(
            numbers={
                name: as_numbers(self._columns[name][rows], name, locate)
                for name in request.numbers
            },
            labels={name: subset(self._labels[name], rows) for name in request.labels},
            groups=None if groups is None else groups - groups.min(),
            locate=locate,
            positions=partial(_positions, rows),
        )


def _positions(rows: slice | Ints) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def _locate(rows: slice | Ints, position: int) -> str:
    return f"row {rows.start + position if isinstance(rows, slice) else rows[position]}"
