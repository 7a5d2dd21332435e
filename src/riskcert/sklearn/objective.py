"""What a fitted model was trained to do: predict a quantile, or favour some classes.

An update that is judged by another objective would undo that choice, and be proved to gain by it.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from riskcert.core.errors import InputError

ClassWeight = Mapping[Any, float] | str | None

_OBJECTIVES = ("loss", "objective", "objective_type", "application", "app", "loss_function")
_PARTS = ("best_estimator_", "regressor_", "final_estimator_", "estimators_", "estimator_")
"""Where a wrapper keeps the fitted models whose predictions it passes on."""


def trained_quantile(model: Any) -> float | None:
    """The quantile that a regressor predicts, or None if it aims at the centre."""
    remedy = 'Name the loss that it was trained for, such as loss="pinball:0.9".'
    return _agreed(model, _own_quantile, "quantiles", remedy)  # type: ignore[no-any-return]


def trained_class_weight(model: Any) -> ClassWeight:
    """The weights that a classifier gave its classes: a mapping, "balanced" or None."""
    remedy = "Give the weights to certify under as `risk_class_weight`."
    return _agreed(model, _own_class_weight, "class weights", remedy)  # type: ignore[no-any-return]


def _agreed(model: Any, read: Callable[[Any], Any], what: str, remedy: str) -> Any:
    """What `read` finds in the model, or else in all the models that it wraps."""
    if isinstance(model, FrozenEstimator):
        return _agreed(model.estimator, read, what, remedy)
    if (own := read(model)) is not None:
        return own
    found = [_agreed(part, read, what, remedy) for part in _parts(model)]
    if any(one != found[0] for one in found):
        raise InputError(f"The parts of {type(model).__name__} differ in their {what}.", remedy)
    return found[0] if found else None


def _parts(model: Any) -> list[Any]:
    if hasattr(model, "steps"):
        return [model.steps[-1][1]]
    parts: Any = next((getattr(model, name) for name in _PARTS if hasattr(model, name)), [])
    if isinstance(parts, np.ndarray):  # Boosted trees, which fit gradients and not the target.
        return []
    return parts if isinstance(parts, list) else [parts]


def _parameters(model: Any) -> dict[str, Any]:
    given = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    return {name: value for name, value in given.items() if value is not None}


def _own_quantile(model: Any) -> float | None:
    given = _parameters(model)
    objectives = [given[name] for name in (*_OBJECTIVES, "strategy") if name in given]
    if not objectives:
        return given.get("quantile")
    text = " ".join(map(str, objectives)).lower()
    if all(isinstance(one, str) for one in objectives) and "expectile" not in text:
        if "quantile" not in text:
            return None
        if written := re.fullmatch(r"quantile:alpha=([\d.]+)", text):
            return float(written[1])
        # XGBoost's `alpha` is a penalty, so it comes last. LightGBM's default is not listed.
        levels = [given[name] for name in ("quantile", "quantile_alpha", "alpha") if name in given]
        levels += [0.9] * type(model).__module__.startswith("lightgbm")
        if levels and np.size(levels[0]) == 1:
            return float(np.ravel(levels[0])[0])
    raise InputError(
        f'loss="auto" cannot tell which loss suits the objective of this {type(model).__name__}.',
        'Name the loss that it was trained for, such as loss="pinball:0.9" or loss="absolute".',
    )


def _own_class_weight(model: Any) -> ClassWeight:
    given = _parameters(model)
    weights = given.get("class_weight")
    if given.get("is_unbalance") or given.get("unbalance") or isinstance(weights, str):
        return "balanced"
    if (positive := given.get("scale_pos_weight", 1)) != 1 and len(model.classes_) == 2:
        label = np.asarray(model.classes_).tolist()[1]
        return {**(weights or {}), label: positive * (weights or {}).get(label, 1)}
    return weights  # type: ignore[no-any-return]
