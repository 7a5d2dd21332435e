"""Reading and checking the arguments of a `LinearProblem`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert.core.arguments import check_positive
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Bools, Floats, Interval, Ints
from riskcert.data.labels import class_indices, coded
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
            f"X must have shape (rows, features) with at least one of each, not {features.shape}. "
            "For a single feature, pass X.reshape(-1, 1)."
        )
    return features


def coefficients(theta: ArrayLike, features: int) -> Floats:
    values = _numbers(theta, "theta").copy()
    if values.ndim not in (1, 2) or len(values) != features or values.shape[1:] == (1,):
        raise InputError(
            f"X has {features} features, so theta must have shape ({features},), or "
            f"({features}, classes) for a multiclass model, not {values.shape}. scikit-learn's "
            "coef_ needs .ravel() or .T, and an intercept needs a column of ones in X."
        )
    if not np.isfinite(values).all():
        raise InputError("theta has a missing or infinite entry. Check how the model was fitted.")
    return values


def targets(
    y: ArrayLike,
    n: int,
    loss: Loss,
    theta: Floats,
    allowed: Interval,
    classes: Sequence[Any] | None,
) -> Targets:
    """`y` in the form the loss reads: numbers, signs or class indices."""
    column = _column(y, n, "y")
    if loss.target in ("sign", "class"):
        indices = class_indices(column, theta.shape[1] if theta.ndim == 2 else 2, "y", classes)
        return 2.0 * indices - 1 if loss.target == "sign" else indices
    values = _numbers(column, "y", f"The {loss.name} loss is for regression.")
    _refuse(~np.isfinite(values), values, "y is missing or infinite", "Fill or remove those rows.")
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


def relative_weights(weights: ArrayLike | None, most: float | None, n: int) -> Floats | None:
    if weights is None:
        return None
    if most is None:
        raise AssumptionError(
            "sample_weight needs max_weight: a weight that no row of the population can exceed. "
            "Take it from how the weights are made, not from this sample."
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
            "clip the rows in the model itself, or use safe_step(..., guard=True).",
            AssumptionError,
        )
    return scores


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
        raise InputError(f"{name} must hold only numbers ({error}). {remedy}".strip()) from None


def _refuse(
    bad: Bools, values: NDArray[Any], what: str, remedy: str, kind: type[InputError] = InputError
) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise kind(
            f"{what} in {bad.sum():,} of {len(bad):,} rows (first: {values[row]} at row {row}). "
            f"{remedy}"
        )
