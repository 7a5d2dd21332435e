"""Dask arrays, series and data frames cut at the same rows. Rows are matched by position."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.delayed import delayed

from riskcert.core.errors import InputError
from riskcert.data.arrays import as_column, check_aligned


@dataclass(frozen=True)
class Aligned:
    """Columns that share the partitions of one data frame, or else arrays with chunks `lengths`."""

    columns: Mapping[str, Any]
    lengths: tuple[int, ...] | None

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "Aligned":
        check_aligned(columns)
        frames = [
            values for values in columns.values() if isinstance(values, dd.Series | dd.DataFrame)
        ]
        if len(frames) == len(columns) and are_co_aligned(*(frame.expr for frame in frames)):
            return cls(columns, None)
        arrays = {name: _as_array(values, name) for name, values in columns.items()}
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
        return cls(arrays, lead.chunks[0])

    def frame(self, names: list[str]) -> tuple[Any, dict[str, list[str]]]:
        """Series and frames as one frame, and the columns in it that each name has."""
        parts, layout = [], {}
        for index, name in enumerate(names):
            part = self.columns[name]
            part = part.to_frame() if isinstance(part, dd.Series) else part
            layout[name] = [f"{index}:{k}" for k in range(len(part.columns))]
            parts.append(part.rename(columns=dict(zip(part.columns, layout[name], strict=True))))
        return dd.concat(parts, axis=1, ignore_unknown_divisions=True), layout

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


def _named(names: list[str], *blocks: Any) -> dict[str, Any]:
    return {name: as_column(block, name) for name, block in zip(names, blocks, strict=True)}


def _as_array(values: Any, name: str) -> Any:
    if isinstance(values, dd.Series | dd.DataFrame):
        return values.to_dask_array(lengths=True)
    if not isinstance(values, da.Array):
        return as_column(values, name)
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must have one entry per row, not shape {values.shape}.")
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
