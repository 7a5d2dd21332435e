"""Dask arrays, series and data frames cut at the same rows.

Rows pair by position, and indexes that would pair them in another way are refused, as in pandas.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from riskcert.core.errors import InputError
from riskcert.data.arrays import as_column, check_aligned, is_default, unequal_indexes
from riskcert.data.hashing import GOLDEN

_BASE, _WORD = int(GOLDEN), 1 << 64


class UnevenPartitionsError(InputError):
    """Columns with equally many partitions turned out to be cut at different rows."""


@dataclass(frozen=True)
class Aligned:
    """Series and frames read partition by partition, or else arrays with chunks of `lengths`."""

    columns: Mapping[str, Any]
    lengths: tuple[int, ...] | None

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "Aligned":
        """Nothing is computed where all are series and frames that seem to be cut alike."""
        if all(map(_is_lazy_frame, columns.values())):
            cuts = {values.divisions for values in columns.values() if values.known_divisions}
            if len(cuts) <= 1 and len({values.npartitions for values in columns.values()}) == 1:
                return cls(columns, None)
        return cls.by_counting(columns)

    @classmethod
    def by_counting(cls, columns: Mapping[str, Any]) -> "Aligned":
        """As arrays. This costs a pass over each series or frame, for its lengths and index."""
        surveys = {name: _survey(values) for name, values in columns.items()}
        indexes = compute({name: parts for name, parts in surveys.items() if parts})[0]
        arrays = {name: _as_array(columns[name], name, indexes.get(name)) for name in columns}
        first, lead = next(item for item in arrays.items() if isinstance(item[1], da.Array))
        for name, array in arrays.items():
            if len(array) != len(lead):
                raise InputError(
                    f"{name} has {len(array):,} rows but {first} has {len(lead):,}. Every column "
                    "needs one entry for each row of the holdout, in the same order."
                )
            chunks = (lead.chunks[0], *array.shape[1:])
            lazy = isinstance(array, da.Array)
            arrays[name] = (
                array.rechunk(chunks) if lazy else da.from_array(array, chunks, name=False)
            )
        _check_indexes({name: _IndexDigest.joined(parts) for name, parts in indexes.items()})
        return cls(arrays, lead.chunks[0])

    def frame(self, names: list[str]) -> tuple[Any, dict[str, list[str]]]:
        """Series and frames side by side in one frame, and the columns in it that each name has."""
        parts = [self.columns[name] for name in names]
        layout = {
            name: [f"{index}:{k}" for k in range(1 if part.ndim == 1 else len(part.columns))]
            for index, (name, part) in enumerate(zip(names, parts, strict=True))
        }
        return dd.map_partitions(partial(_side_by_side, layout), *parts), layout

    def blocks(self, names: list[str]) -> list[Any]:
        """For each partition, a delayed mapping from these names to NumPy arrays."""
        if self.lengths is None:
            frame, layout = self.frame(names)
            return [delayed(partial(split, layout))(part) for part in frame.to_delayed()]
        parts = [self.columns[name].to_delayed().ravel() for name in names]
        return [delayed(partial(_named, names))(*row) for row in zip(*parts, strict=True)]


def split(layout: Mapping[str, list[str]], frame: Any) -> dict[str, Any]:
    """A pandas frame as the columns that `layout` names."""
    return {
        name: as_column(frame[keys[0]] if len(keys) == 1 else frame[keys], name)
        for name, keys in layout.items()
    }


def _side_by_side(layout: Mapping[str, list[str]], *parts: Any) -> Any:
    """One partition of each column, paired by position, under the first one's index."""
    if len(set(map(len, parts))) > 1:
        raise UnevenPartitionsError(
            f"The partitions of {', '.join(layout)} differ in length.",
            "Pass the columns of one frame, or Dask arrays.",
        )
    if len(parts[0]) and not all(part.index.equals(parts[0].index) for part in parts):
        check_aligned(dict(zip(layout, parts, strict=True)))
    frames = [
        pd.DataFrame(part).set_axis(keys, axis=1).reset_index(drop=True)
        for part, keys in zip(parts, layout.values(), strict=True)
    ]
    return pd.concat(frames, axis=1).set_axis(parts[0].index)


class _IndexDigest(NamedTuple):
    """Enough of an index to compare it with one that is cut at other rows."""

    rows: int
    ordered: int
    unordered: int
    default: bool

    @classmethod
    def of(cls, part: Any) -> "_IndexDigest":
        hashes = pd.util.hash_pandas_object(part.index).to_numpy()
        powers = np.cumprod(np.full(len(hashes), _BASE, np.uint64))
        return cls(len(part), int(hashes @ powers), int(hashes.sum()), is_default(part.index))

    @classmethod
    def joined(cls, parts: list["_IndexDigest"]) -> "_IndexDigest":
        """An index that starts at 0 in every partition, as after `reset_index`, is a default."""
        rows = ordered = 0
        for part in parts:
            ordered += part.ordered * pow(_BASE, rows, _WORD)
            rows += part.rows
        unordered = sum(part.unordered for part in parts) % _WORD
        return cls(rows, ordered % _WORD, unordered, all(p.default for p in parts if p.rows))


def _survey(values: Any) -> list[Any]:
    if _is_lazy_frame(values):
        return [delayed(_IndexDigest.of)(part) for part in values.to_delayed()]
    return [_IndexDigest.of(values)] if isinstance(values, pd.Series | pd.DataFrame) else []


def _check_indexes(indexes: Mapping[str, _IndexDigest]) -> None:
    if len(indexes) < 2:
        return
    (first, ours), *others = sorted(indexes.items(), key=lambda item: item[1].default)
    for name, theirs in others:
        permuted = theirs.unordered == ours.unordered
        if theirs.ordered != ours.ordered and not ours.default and (permuted or not theirs.default):
            raise unequal_indexes(name, first, permuted)


def _is_lazy_frame(values: Any) -> bool:
    return isinstance(values, dd.Series | dd.DataFrame)


def _named(names: list[str], *blocks: Any) -> dict[str, Any]:
    return {name: as_column(block, name) for name, block in zip(names, blocks, strict=True)}


def _as_array(values: Any, name: str, index: list[_IndexDigest] | None) -> Any:
    if index and _is_lazy_frame(values):
        return values.to_dask_array(lengths=[part.rows for part in index])
    if not isinstance(values, da.Array):
        return as_column(values, name)
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must have one entry per row, not shape {values.shape}.")
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
