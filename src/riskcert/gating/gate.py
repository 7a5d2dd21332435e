"""`gate` and `apply` for columns held in Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.data.arrays import ArrayTable
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.release import Release
from riskcert.gating.settings import Settings
from riskcert.metrics.losses import Loss


def gate(
    y: Any,
    incumbent: Any,
    candidates: Any,
    loss: str | Loss,
    *,
    blend: bool = False,
    alpha: float = 0.05,
    margin: float = 0.0,
    relative_margin: float | None = None,
    guard: bool | None = None,
    support: Sequence[float] | None = None,
    max_change: float | None = None,
    target_range: Sequence[float] | None = None,
    groups: Any = None,
    slices: Any = None,
    slice_margin: float | None = None,
    sample_weight: Any = None,
    max_weight: float | None = None,
    classes: Sequence[object] | None = None,
) -> GateDecision:
    """Release the best update that the holdout proves better than the incumbent, if any.

    Guarantee: with probability at least 1 - alpha, the change in population risk of what
    `apply` serves is at most `upper` (docs/proofs/gate.md).
    Checked: every value is finite and inside every declared range.
    Assumed: rows (or groups) are i.i.d.; models and settings were fixed before seeing them.

    Args:
        y: The true values or labels; None for the losses "loss" and "score".
        incumbent: Today's predictions: a column, or a matrix of class probabilities.
        candidates: The new models' predictions by name (a mapping or data frame), or one column.
        loss: A name such as "log", "absolute" or "pinball:0.9", or a `Loss`.
        blend: Also consider weighted averages of the candidates and the incumbent.
        alpha: The probability that the guarantee fails.
        margin: The improvement to prove; a negative one allows that much harm.
        relative_margin: The same as a share of the incumbent's risk: -0.01 allows 1% harm.
        guard: Certify the update only on rows where it differs from the incumbent less than it
            did somewhere in the holdout. By default, on for a blend with no declared range.
        support: The range of a per-item value.
        max_change: The most that one row's loss can change.
        target_range: The range of the target and, without the guard, of the predictions.
        groups: The sampling unit of each row, where rows are not independent.
        slices: A column, or columns by name, that divide the rows. A slice that is proved worse
            blocks a release.
        slice_margin: A margin that every slice must be proved to meet.
        sample_weight: Each row's weight in the risk.
        max_weight: A weight that no row of the population exceeds.
        classes: The class labels in the order of the predictions; of two, the predicted one last.
    """
    settings = Settings.among(locals())
    return gate_table(*holdout(y, incumbent, candidates, groups, slices, sample_weight), settings)


def holdout(
    y: Any,
    incumbent: Any,
    candidates: Any,
    groups: Any = None,
    slices: Any = None,
    sample_weight: Any = None,
    ids: Any = None,
) -> tuple[Table, Columns]:
    """The arguments of `gate` as a table, with each column named as errors should name it.

    Any `ids` are its column "ids".
    """
    _refuse_unnamed(candidates, "candidates", incumbent)
    _refuse_unnamed(slices, "slices", incumbent)
    models = named(candidates, "candidate")
    cuts = {} if slices is None else named(slices, "slice")
    columns = Columns(
        target=None if y is None else "y",
        incumbent="incumbent",
        candidates={name: f"candidate {name!r}" for name in models},
        group=None if groups is None else "groups",
        slices={name: f"slice {name!r}" for name in cuts},
        weight=None if sample_weight is None else "sample_weight",
    )
    data = {"y": y, "incumbent": incumbent, "groups": groups, "sample_weight": sample_weight}
    data |= {columns.candidates[name]: values for name, values in models.items()}
    data |= {columns.slices[name]: values for name, values in cuts.items()}
    data = {name: data[name] for name in columns.names} | ({} if ids is None else {"ids": ids})
    if any(map(_is_dask, data.values())):
        from riskcert.dask import dask_table

        return dask_table(data), columns
    return ArrayTable(data), columns


def apply_release(release: Release, incumbent: Any, candidates: Any, sample_weight: Any) -> Any:
    models = named(candidates, next(iter(release.weights), "candidate"))
    if any(map(_is_dask, [incumbent, sample_weight, *models.values()])):
        from riskcert.dask import apply_lazily

        return apply_lazily(release, incumbent, models, sample_weight)
    return release.apply(incumbent, models, sample_weight)


def named(columns: Any, default: str) -> dict[str, Any]:
    """Columns by name, from a mapping, a data frame, or one column that takes the default name."""
    is_frame = hasattr(columns, "columns") and getattr(columns, "ndim", 2) == 2
    if not (is_frame or isinstance(columns, Mapping)):
        return {default: columns}
    keys = list(columns if isinstance(columns, Mapping) else columns.columns)
    if len(set(map(str, keys))) < len(keys):
        raise InputError(f"Each {default} needs a name of its own, not {keys}.")
    return {str(key): columns[key] for key in keys}


def _refuse_unnamed(columns: Any, argument: str, incumbent: Any) -> None:
    """Tell a list of columns from one column that is a list of rows."""
    listed = isinstance(columns, list | tuple) and columns and np.ndim(columns[0]) > 0
    if listed and np.ndim(incumbent) and len(columns) != len(incumbent) == len(columns[0]):
        raise InputError(
            f"Give the {argument} by name, as in {{'first': ..., 'second': ...}}, not as a list."
        )


def _is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")
