"""Predictions from model objects: scikit-learn, XGBoost, LightGBM, MLflow, or a function.

Models are known by their methods, so that none of those libraries is imported.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.core.types import REAL_LINE
from riskcert.data.arrays import as_column
from riskcert.data.frames import by_name, column_names
from riskcert.data.labels import factorize, few, indices_in, ordered_classes, positions
from riskcert.gating.policy import Policy

_OF_A_BOOSTER = ("inplace_predict", "predict", "__call__")
"""Where a model does not name its classes, the first of these gives its scores."""


def output_methods(policy: Policy) -> tuple[str, ...]:
    """The methods that give what the metrics need of a model, in order of preference."""
    needs, loss = policy.needs, policy.loss
    if needs.target != "class" or (needs.labels != "never" and not policy.settings.blend):
        return ("predict",)
    if loss and loss.target == "sign":
        return ("decision_function",)
    return ("predict_proba", "decision_function")[: 1 + (needs.domain == REAL_LINE)]


def shared_methods(methods: tuple[str, ...], models: Sequence[Any]) -> tuple[str, ...]:
    """A booster or a function gives scores, so a classifier beside it must not give labels."""
    mixed = len({classes_of(model) is None for model in models}) > 1
    return ("predict_proba", "predict") if mixed and methods == ("predict",) else methods


def unwrapped(model: Any, name: str) -> Any:
    """The model itself. MLflow's wrapper is taken off, since it offers only `predict`."""
    if hasattr(model, "get_raw_model"):
        try:
            return model.get_raw_model()
        except NotImplementedError:  # A model written as a PythonModel has nothing inside.
            return model
    if not any(hasattr(model, method) for method in _OF_A_BOOSTER) or isinstance(model, type):
        raise InputError(
            f"With `X`, {name} must be a fitted model or a function, not {type(model).__name__}.",
            "Give models for all of them, or predictions for all of them and no `X`.",
        )
    return model


def classes_of(model: Any) -> Sequence[Any] | None:
    return getattr(model, "classes_", None)


def first_classes(models: Iterable[Any]) -> Sequence[Any] | None:
    """The classes of the first of these models that names its own."""
    return next((each for each in map(classes_of, models) if each is not None), None)


def predicted(
    model: Any, X: Any, name: str, methods: Sequence[str], classes: Sequence[Any] | None
) -> NDArray[Any]:
    """A model's predictions. A classifier's are put in the order of `classes`."""
    own = classes_of(model)
    if own is None:
        method = next(each for each in (*methods, *_OF_A_BOOSTER) if _offers(model, each))
    elif not (method := next((each for each in methods if hasattr(model, each)), "")):
        raise InputError(
            f"{name} has no {' or '.join(methods)}, which the metrics need.",
            "Choose metrics of the predicted class, such as accuracy or f1.",
            "Give a function that returns the model's probabilities or scores.",
        )
    values = as_column(getattr(model, method)(_in_feature_order(model, X, name)), name)
    if own is not None and classes is not None and method != "predict":
        order = positions(classes, own)
        if sorted(order) != list(range(len(own))):
            raise InputError(
                f"{name} predicts the classes {few(list(map(str, own)))}, but the gate is for "
                f"{few(list(map(str, classes)))}.",
                "Give a function that returns one probability for each of those classes.",
            )
        values = values[:, order] if values.ndim == 2 else values * (1 if order[1] else -1)
    return values


def is_pair(values: NDArray[Any], methods: Sequence[str]) -> bool:
    """Whether these are the columns of two classes, of which the positive one's is enough."""
    return values.ndim == 2 and values.shape[1] == 2 and methods[0] != "decision_function"


def _offers(model: Any, method: str) -> bool:
    """XGBoost's own `predict` takes only its own matrices."""
    return hasattr(model, method) and not (method == "predict" and hasattr(model, _OF_A_BOOSTER[0]))


def _in_feature_order(model: Any, X: Any, name: str) -> Any:
    """LightGBM takes a frame's columns by position, so they are put in the order of training."""
    booster = getattr(model, "booster_", model)
    if not (callable(getattr(booster, "feature_name", None)) and (given := column_names(X))):
        return X
    trained = booster.feature_name()
    if trained == [f"Column_{index}" for index in range(len(trained))]:
        return X
    spelled = {column.replace(" ", "_"): column for column in given}
    return by_name(X, [spelled.get(each, each) for each in trained], f"X, for {name},")


def predictions_of(
    models: Mapping[str, Any], X: Any, policy: Policy
) -> tuple[list[NDArray[Any]], Sequence[Any] | None]:
    """Each model's predictions for `X`, and the classes in their order if that is known."""
    models = {name: unwrapped(model, name) for name, model in models.items()}
    methods, classes = output_methods(policy), _gated_classes(list(models.values()), policy)
    methods = shared_methods(methods, list(models.values()))
    found = [predicted(model, X, name, methods, classes) for name, model in models.items()]
    pairs = [is_pair(values, methods) for values in found]
    has_classifier = any(classes_of(model) is not None for model in models.values())
    if has_classifier or not all(pairs):  # Otherwise they are read as any other matrices.
        if policy.settings.classes is None and classes is not None:
            _refuse_unordered_pairs(models, pairs, classes)
        found = [each[:, 1] if pair else each for each, pair in zip(found, pairs, strict=True)]
    if policy.judges_classes and classes is not None and methods != ("predict",):
        for (name, model), values in zip(models.items(), found, strict=True):
            _refuse_own_threshold(model, X, name, values, classes)
    return found, classes


def _gated_classes(models: Sequence[Any], policy: Policy) -> Sequence[Any] | None:
    """The classes that the user stated, or else those that the first classifier names."""
    settings, needs = policy.settings, policy.needs
    own = first_classes(models)
    if needs.target != "class" or own is None or settings.classes is not None:
        return settings.classes
    labels = list(map(str, own))
    if len(own) == 2 and (settings.positive is not None or (needs.binary and not needs.symmetric)):
        return ordered_classes(labels, 2, "The model", positive=settings.positive)
    return list(own)


def _refuse_unordered_pairs(
    models: Mapping[str, Any], pairs: Sequence[bool], classes: Sequence[Any]
) -> None:
    """A function's two columns could follow the classifier's order, or end with the positive."""
    owns = [classes_of(model) for model in models.values()]
    flipped = any(own is not None and positions(classes, own) == [1, 0] for own in owns)
    for name, own, pair in zip(models, owns, pairs, strict=True):
        if flipped and pair and own is None:
            raise InputError(
                f"{name} returns two columns, and does not say which is for {str(classes[1])!r}.",
                "Make it return only the positive class's probability.",
            )


def _refuse_own_threshold(
    model: Any, X: Any, name: str, scores: NDArray[Any], classes: Sequence[Any]
) -> None:
    """A model that decides at a tuned threshold would otherwise be judged at 0.5."""
    if classes_of(model) is None:
        return
    labels = indices_in(factorize(predicted(model, X, name, ["predict"], classes), name), classes)
    if scores.ndim == 2:
        if (scores[np.arange(len(scores)), labels] < scores.max(axis=1)).any():
            raise InputError(
                f"{name} does not always predict its most probable class.",
                "Gate its predicted classes and its probabilities separately.",
                "To serve the most probable class, give a function that returns the probabilities.",
            )
    elif ((labels == 1) != (scores > 0.5)).any():
        raise InputError(
            f"{name} does not predict the positive class just where its probability exceeds 0.5.",
            "Give the `threshold` at which each model is served.",
        )
