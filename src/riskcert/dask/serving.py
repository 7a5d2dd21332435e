"""Applying a release to Dask collections, without computing them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from dask.delayed import delayed

from riskcert.core.errors import InputError
from riskcert.dask.blocks import Aligned, split
from riskcert.data.frames import column_names
from riskcert.gating.release import Release

_INCUMBENT, _WEIGHT = "incumbent", "sample_weight"


def apply_lazily(
    release: Release, incumbent: Any, candidates: Mapping[str, Any], sample_weight: Any = None
) -> Any:
    """`release.apply` as a Dask collection.

    Columns of one data frame give a series, or a frame of class probabilities, with its index.
    Any others give an array, for which the lengths of their partitions are computed if unknown.
    """
    if absent := [name for name in release.weights if name not in candidates]:
        raise InputError(f"The release needs the predictions of {absent[0]!r}.")
    if not release.requires_apply and np.ndim(incumbent) == 1:
        return next((candidates[name] for name in release.weights), incumbent)
    columns = {_INCUMBENT: incumbent} | {_key(name): candidates[name] for name in release.weights}
    serve = partial(_serve, release, list(map(column_names, columns.values())))
    if sample_weight is not None:
        columns[_WEIGHT] = sample_weight
    if not any(map(is_dask_collection, columns.values())):  # Only an unused candidate was lazy.
        return release.apply(incumbent, candidates, sample_weight)
    aligned = Aligned.of(columns)
    if aligned.lengths is None:
        frame, layout = aligned.frame(list(columns))
        wide = isinstance(incumbent, dd.DataFrame) and len(incumbent.columns) > 1
        classes = list(incumbent.columns) if wide else None
        meta = dict.fromkeys(classes, float) if classes else (None, float)
        return frame.map_partitions(partial(_serve_frame, serve, layout, classes), meta=meta)
    shape = aligned.columns[_INCUMBENT].shape[1:]
    return da.concatenate(
        [
            da.from_delayed(
                delayed(partial(serve, f"partition {number}"))(block),
                (rows, *(() if shape == (1,) else shape)),
                float,
            )
            for number, (block, rows) in enumerate(
                zip(aligned.blocks(list(columns)), aligned.lengths, strict=True)
            )
        ]
    )


def _key(name: str) -> str:
    return f"candidate {name!r}"


def _serve(
    release: Release, headers: list[tuple[str, ...] | None], where: str, block: Mapping[str, Any]
) -> Any:
    models = {name: block[_key(name)] for name in release.weights}
    locate = f"row {{}} of {where}".format
    return release.apply(block[_INCUMBENT], models, block.get(_WEIGHT), locate, headers).astype(
        float
    )


def _serve_frame(
    serve: Callable[..., Any],
    layout: Mapping[str, list[str]],
    classes: list[Any] | None,
    frame: Any,
) -> Any:
    served = serve("its partition", split(layout, frame))
    if classes:
        return pd.DataFrame(served, frame.index, classes)
    return pd.Series(list(served) if served.ndim > 1 else served, frame.index)
