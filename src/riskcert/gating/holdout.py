"""The arguments of a call in Python, as a table of columns and the settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.data.arrays import ArrayTable, check_aligned
from riskcert.data.columns import Columns
from riskcert.data.frames import is_frame
from riskcert.data.preferences import are_preferences, as_scores
from riskcert.data.table import Table
from riskcert.gating.models import predictions_of
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings

_COLUMN_ARGUMENTS = ("groups", "slices", "sample_weight", "per", "strata", "ids", "proxy")


def question(
    y: Any, incumbent: Any, candidates: Any, **arguments: Any
) -> tuple[Table, Columns, Settings]:
    """The table and the settings that the arguments of `riskcert.gate` stand for."""
    given = {name: arguments.pop(name) for name in _COLUMN_ARGUMENTS if name in arguments}
    X = arguments.pop("X", None)
    settings = Settings.of(**arguments)
    if are_preferences(settings.metric, settings.require, y):
        y, (incumbent, candidates) = None, as_scores(y, incumbent, candidates)
    elif X is not None:
        incumbent, candidates, settings = from_models(y, incumbent, candidates, X, settings, given)
    elif hasattr(incumbent, "predict") or callable(incumbent):
        raise InputError("The incumbent is a model, not its predictions.", "Give its rows as `X`.")
    return *holdout(y, incumbent, candidates, **given), settings


def from_models(
    y: Any, incumbent: Any, candidates: Any, X: Any, settings: Settings, given: Mapping[str, Any]
) -> tuple[Any, dict[str, Any], Settings]:
    """The models' predictions for `X`, and the settings with the classes that the models name."""
    check_aligned({"y": y, "X": X, **given})
    models = named(candidates, "candidate")
    columns = _columns(y, models, given)
    settings.check(columns)
    by_column = dict(zip(columns.models, [incumbent, *models.values()], strict=True))
    found, classes = predictions_of(by_column, X, Policy.declared(columns, settings))
    return found[0], dict(zip(models, found[1:], strict=True)), replace(settings, classes=classes)


def _columns(y: Any, models: Mapping[str, Any], given: Mapping[str, Any]) -> Columns:
    def role(name: str) -> str | None:
        return None if given.get(name) is None else name

    cuts = named(given["slices"], "slice") if role("slices") else {}
    return Columns(
        target=None if y is None else "y",
        incumbent="incumbent",
        candidates={name: f"candidate {name!r}" for name in models},
        group=role("groups"),
        slices={name: f"slice {name!r}" for name in cuts},
        weight=role("sample_weight"),
        per=role("per"),
        strata=role("strata"),
    )


def holdout(
    y: Any,
    incumbent: Any,
    candidates: Any,
    groups: Any = None,
    slices: Any = None,
    sample_weight: Any = None,
    ids: Any = None,
    per: Any = None,
    strata: Any = None,
    proxy: Any = None,
) -> tuple[Table, Columns]:
    """The columns as a table, each named as errors should name it. Any `ids` are named "ids"."""
    _refuse_unnamed(candidates, "candidates", incumbent)
    _refuse_unnamed(slices, "slices", incumbent)
    models = named(candidates, "candidate")
    cuts = {} if slices is None else named(slices, "slice")
    judged = {} if proxy is None else _judged(proxy, list(models))
    data = {"y": y, "incumbent": incumbent, "groups": groups, "sample_weight": sample_weight}
    data |= {"per": per, "strata": strata, "slices": slices} | judged
    columns = replace(_columns(y, models, data), proxies=tuple(judged))
    data |= {columns.candidates[name]: values for name, values in models.items()}
    data |= {columns.slices[name]: values for name, values in cuts.items()}
    data = {name: data[name] for name in columns.names} | ({} if ids is None else {"ids": ids})
    if any(map(is_dask, data.values())):
        from riskcert.dask import dask_table

        return dask_table(data), columns
    return ArrayTable(data), columns


def named(columns: Any, default: str) -> dict[str, Any]:
    """Columns by name, from a mapping, a data frame, or one column that takes the default name."""
    if not (is_frame(columns) or isinstance(columns, Mapping)):
        return {default: columns}
    keys = list(columns if isinstance(columns, Mapping) else columns.columns)
    if len(set(map(str, keys))) < len(keys):
        raise InputError(f"Each {default} needs a name of its own, not {keys}.")
    return {str(key): columns[key] for key in keys}


def _judged(proxy: Any, names: list[str]) -> dict[str, Any]:
    """A judge's scores of the incumbent and of each candidate, as columns."""
    paired = isinstance(proxy, list | tuple) and len(proxy) == 2 and names
    if not paired or set(scores := named(proxy[1], names[0])) != set(names):
        raise InputError(
            "`proxy` must be a pair: the judge's scores of the incumbent, and its scores of every "
            f"candidate by name ({', '.join(names)})."
        )
    return {"the incumbent's proxy": proxy[0]} | {f"the proxy of {n!r}": scores[n] for n in names}


def _refuse_unnamed(columns: Any, argument: str, incumbent: Any) -> None:
    """Tell a list of columns from one column that is a list of rows."""
    listed = isinstance(columns, list | tuple) and columns and np.ndim(columns[0]) > 0
    if listed and np.ndim(incumbent) and len(columns) != len(incumbent) == len(columns[0]):
        raise InputError(
            f"Give the {argument} by name, as in {{'first': ..., 'second': ...}}, not as a list."
        )


def is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")
