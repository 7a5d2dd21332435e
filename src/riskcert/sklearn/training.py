"""Fitting a copy of the user's estimator on the rows that certify nothing."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from riskcert.core.types import Bools


def fit_on(model: Any, rows: Bools, X: Any, y: Any, groups: Any, weights: Any) -> Any:
    """The model, fitted on these rows, with their groups and weights wherever it can use them."""
    X, y, groups, weights = take(rows, X, y, groups, weights)
    splitters = {} if groups is None else _group_splitters(model)
    # Few estimators pass groups on to their splitter, but all take the folds that it makes.
    model.set_params(**{name: list(cv.split(X, y, groups)) for name, cv in splitters.items()})
    name = weights is not None and _weight_parameter(model)
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **({name: weights} if name else {}))
    return model.set_params(**splitters)


def take(rows: Bools, *arrays: Any) -> list[Any]:
    """These rows of each array, frame or sparse matrix. None stays None."""
    chosen = np.flatnonzero(rows)
    return [a if a is None or rows.all() else _safe_indexing(a, chosen) for a in arrays]


def is_fitted(model: Any) -> bool:
    if not isinstance(model, BaseEstimator):
        return model is not None
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _group_splitters(model: Any) -> dict[str, Any]:
    """The `cv` parameters that need groups, except those inside another cross-validation."""
    found = {key: cv for key, cv in model.get_params().items() if key.split("__")[-1] == "cv"}
    return {
        key: cv
        for key, cv in found.items()
        if get_routing_for_object(cv).consumes("split", ["groups"])
        and not any(key != outer and key.startswith(outer.removesuffix("cv")) for outer in found)
    }


def _weight_parameter(model: Any) -> str | None:
    """The name under which `fit` passes row weights to the final estimator, if it takes them."""
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if hasattr(model, "steps"):
        step, last = model.steps[-1]
        return (name := _weight_parameter(last)) and f"{step}__{name}"
    searches = any(hasattr(model, grid) for grid in ("param_grid", "param_distributions"))
    return _weight_parameter(model.estimator) if searches else None
