"""Reading and checking the arguments of a `LinearProblem`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.core.arguments import check_positive
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Bools, Floats, Interval, Ints
from riskcert.data.frames import by_name, column_names
from riskcert.data.labels import (
    FILL_IN,
    coded,
    factorize,
    few,
    holds_text,
    indices_in,
    ordered_classes,
    positions,
)
from riskcert.metrics.losses import Loss
from riskcert.metrics.losses.base import Targets

Matrix = Any
"""A two-dimensional NumPy array of any numeric type, or a SciPy CSR array."""

NORM_SLACK = 1e-6
"""How far, relatively, rounding (in float32 too) may put a row beyond `norm_bound`."""


def matrix(X: Any) -> Matrix:
    if hasattr(X, "tocsr"):
        from scipy.sparse import csr_array

        features = csr_array(X)
    else:
        features = np.asarray(X)
        if features.dtype.kind not in "biuf":
            features = _numbers(features, "X", "Encode text columns as the model does.")
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"X must have shape (rows, features) with at least one of each, not {features.shape}.",
            "For a single feature, pass X.reshape(-1, 1).",
        )
    return features


def features_for(X: Any, names: tuple[str, ...] | None, theta: Floats) -> Matrix:
    """New rows for a model with these coefficients. Named columns are matched by name."""
    features = matrix(by_name(X, names, "X"))
    if features.shape[1] != len(theta):
        raise InputError(
            f"X has {features.shape[1]} features but the model has {len(theta)}.",
            "Pass the columns that were certified.",
        )
    return features


def labels_of(theta: Any) -> tuple[Any, ...]:
    """The labels along each axis of a pandas object; none for an array."""
    return tuple(getattr(theta, "axes", ()))


def labelled(theta: Floats, labels: Sequence[Any]) -> Any:
    """`theta` with the labels that `labels_of` found, so that pandas matches it by name."""
    if all(map(_numbered, labels)):
        return theta
    import pandas as pd

    return (pd.Series if len(labels) == 1 else pd.DataFrame)(theta, *labels)


def feature_names(X: Any, theta: Any) -> tuple[str, ...] | None:
    """The feature of each coefficient, as `theta` names them, or else as `X` does.

    The default labels 0, 1, ... name the features only where the columns are a permutation of them.
    """
    labels, columns = labels_of(theta), column_names(X)
    if not labels:
        return columns
    names = tuple(map(str, labels[0]))
    return columns if _numbered(labels[0]) and set(columns or ()) != set(names) else names


def named_classes(theta: Any, declared: Sequence[Any] | None) -> Sequence[Any] | None:
    """The classes that a data frame of coefficients names, or else those that were declared."""
    labels = labels_of(theta)
    if len(labels) < 2 or _numbered(labels[1]):
        return declared
    named = list(labels[1])
    if declared is not None and positions(named, declared) != list(range(len(named))):
        raise InputError(
            f"The columns of theta name the classes {few(named)}, but `classes` is "
            f"{few(declared)}.",
            "Leave `classes` out.",
        )
    return named


def _numbered(axis: Any) -> bool:
    return list(axis) == list(range(len(axis)))


def coefficients(theta: ArrayLike, features: int) -> Floats:
    values = _numbers(theta, "theta").copy()
    if values.ndim not in (1, 2) or len(values) != features or values.shape[1:] == (1,):
        raise InputError(
            f"X has {features} features, so theta must have shape ({features},), or "
            f"({features}, classes) for a multiclass model, not {values.shape}.",
            "Take scikit-learn's coef_ with .ravel() or .T, and add a column of ones to X for an "
            "intercept.",
        )
    if not np.isfinite(values).all():
        raise InputError(
            "theta has a missing or infinite entry.", "Check how the model was fitted."
        )
    return values


def class_targets(
    y: ArrayLike, n: int, loss: Loss, theta: Floats, classes: Sequence[Any] | None, positive: object
) -> tuple[Targets, tuple[str, ...]]:
    """`y` as the signs or indices that the loss reads, and the classes in the scores' order."""
    column, count = _column(y, n, "y"), theta.shape[1] if theta.ndim == 2 else 2
    labels = factorize(column, "y")
    ordered = ordered_classes(labels.levels, count, "y", classes, positive, holds_text(column))
    indices = indices_in(labels, ordered)
    return 2.0 * indices - 1 if loss.target == "sign" else indices, ordered


def number_targets(y: ArrayLike, n: int, loss: Loss, allowed: Interval) -> Targets:
    values = _numbers(_column(y, n, "y"), "y", f"The {loss.name} loss is for regression.")
    _refuse(~np.isfinite(values), values, "y is missing or infinite", FILL_IN)
    if loss.target == "count":
        _refuse(values < 0, values, "y is negative", f"The {loss.name} loss needs counts.")
    _refuse(
        (values < allowed.low) | (values > allowed.high),
        values,
        f"y lies outside target_range {allowed}",
        "Declare a range that the target can never leave; do not take it from this sample.",
        AssumptionError,
    )
    return values


def group_codes(groups: ArrayLike, n: int) -> Ints:
    return coded(_column(groups, n, "groups"), "groups")[0]


def group_shares(groups: Ints | None, average: str | None, most: int | None) -> Floats | None:
    """To average over rows, each row is weighted by its group's size as a share of `most`."""
    if average not in (None, "rows", "groups"):
        raise InputError(f"`average` must be 'rows' or 'groups', not {average!r}.")
    if groups is None or average != "rows":
        if most is not None:
            raise InputError("`max_group_size` needs `groups`, and `average` set to rows.")
        return None
    sizes = np.bincount(groups)[groups]
    if most is None or not sizes.max() <= most:
        raise AssumptionError(
            "An average over rows needs a limit on the size of a group, and the largest here has "
            f"{sizes.max():,} rows.",
            "Declare `max_group_size`: a number of rows that no group of the population can "
            "exceed. Do not take it from this sample.",
        )
    return sizes / most


def relative_weights(weights: ArrayLike | None, most: float | None, n: int) -> Floats | None:
    if weights is None:
        return None
    if most is None:
        raise AssumptionError(
            "sample_weight needs max_weight: a weight that no row of the population can exceed.",
            "Take it from how the weights are made, not from this sample.",
        )
    check_positive(most, "max_weight")
    values = _numbers(_column(weights, n, "sample_weight"), "sample_weight")
    _refuse(~(values >= 0), values, "sample_weight is missing or negative", "Correct those rows.")
    _refuse(
        values > most,
        values,
        f"sample_weight exceeds max_weight={most:g}",
        "Declare a bound that holds for every possible row, or cap the weights.",
        AssumptionError,
    )
    if not values.any():
        raise InputError("Every sample_weight is zero, so no row counts.")
    return values / most


def checked_scores(X: Matrix, theta: Floats, norm_bound: float | None, chunk: int) -> Floats:
    """`X @ theta`, in one pass that also checks each row's length."""
    if norm_bound is not None:
        check_positive(norm_bound, "norm_bound")
    n = X.shape[0]
    scores, squares = np.empty((n, *theta.shape[1:])), np.empty(n)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, n, chunk):
            rows = slice(start, start + chunk)
            part = X[rows].astype(float, copy=False)
            scores[rows], squares[rows] = part @ theta, squared_norms(part)
    if not squares.max() <= (np.finfo(float).max if norm_bound is None else norm_bound**2):
        lengths = np.sqrt(squares)
        problem = "X has a missing or infinite value"
        _refuse(~np.isfinite(lengths), lengths, problem, "Impute it as the model does in use.")
        assert norm_bound is not None
        _refuse(
            lengths > norm_bound * (1 + NORM_SLACK),
            lengths,
            f"X is longer than norm_bound={norm_bound:g}",
            "Declare a length that no row of the population can exceed (a column of ones counts), "
            "clip the rows in the model itself, or leave it out and pass guard=True.",
            AssumptionError,
        )
    return scores


def dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def squared_norms(X: Matrix) -> Floats:
    if not isinstance(X, np.ndarray):
        return X.multiply(X).sum(axis=1)
    return np.square(X) @ np.ones(X.shape[1]) if X.shape[1] < 16 else np.einsum("ij,ij->i", X, X)


def _column(values: ArrayLike, n: int, name: str) -> NDArray[Any]:
    column = np.asarray(values)
    if column.shape not in ((n,), (n, 1)):
        raise InputError(f"X has {n} rows, so {name} must have shape ({n},), not {column.shape}.")
    return column.reshape(n)


def _numbers(values: ArrayLike, name: str, remedy: str = "") -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers ({error}).", remedy) from None


def _refuse(
    bad: Bools, values: NDArray[Any], what: str, remedy: str, kind: type[InputError] = InputError
) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise kind(
            f"{what} in {bad.sum():,} of {len(bad):,} rows (first: {values[row]} at row {row}).",
            remedy,
            where=f"row {row}",
        )
