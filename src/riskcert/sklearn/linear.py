"""Reading and writing the coefficients of a linear model, alone or at the end of a pipeline."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from riskcert.core.types import Floats


@dataclass(frozen=True)
class LinearModel:
    """A fitted `model` whose scores are `features(X) @ theta`."""

    model: Any

    @classmethod
    def of(cls, model: Any) -> "LinearModel | None":
        """None unless the outputs are those of the coefficients, on made-up rows near and far.

        The rows that certify must not choose the method, and may miss where a model bends.
        """
        linear = cls(model)
        head, stored = linear.head, getattr(linear.head, "__dict__", {})
        if not (isinstance(stored.get("coef_"), np.ndarray) and "intercept_" in stored):
            return None
        method = "decision_function" if is_classifier(head) else "predict"
        if not hasattr(head, method):
            return None
        X = linear._probes()
        scores = linear._with_ones(X) @ linear.theta
        expected = {method: scores}
        if hasattr(head, "predict_proba"):
            expected["predict_proba"] = probabilities(scores)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The rows have no feature names, and may overflow.
            outputs = [getattr(head, name)(X) for name in expected]
        agree = all(
            np.shape(got) == want.shape and np.allclose(got, want, 1e-4, 1e-6 * np.abs(want).max())
            for got, want in zip(outputs, expected.values(), strict=True)
        )
        return linear if agree else None

    @property
    def head(self) -> Any:
        return _stages(self.model)[-1]

    @property
    def has_intercept(self) -> bool:
        return bool(getattr(self.head, "fit_intercept", True) or np.any(self.head.intercept_))

    @property
    def theta(self) -> Floats:
        """Shape (features,) or (features, classes), with the intercept last."""
        columns = np.atleast_2d(self.head.coef_).T.astype(float)
        if self.has_intercept:
            columns = np.vstack([columns, np.ravel(self.head.intercept_)])
        return columns[:, 0] if columns.shape[1] == 1 else columns

    def features(self, X: Any) -> Any:
        for stage in _stages(self.model)[:-1]:  # A slice of a pipeline may not count as fitted.
            X = stage.transform(X)
        validate_data(self.head, X, reset=False, skip_check_array=True)
        return self._with_ones(check_array(X, accept_sparse="csr"))

    def _probes(self) -> Floats:
        """The origin, and rows whose first score is zero or, with either sign, 0.3 to 3,000."""
        theta = self.theta.reshape(len(self.theta), -1)[:, 0]
        slopes, offset = (theta[:-1], theta[-1]) if self.has_intercept else (theta, 0.0)
        sizes = np.array([0.3, 3, 30, 3000])
        shifts = np.concatenate([[offset, 0], sizes, -sizes]) - offset
        return np.outer(shifts, slopes / (slopes @ slopes or 1.0))

    def _with_ones(self, X: Any) -> Any:
        if not self.has_intercept:
            return X
        ones = np.ones((X.shape[0], 1), dtype=X.dtype)
        return (
            sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
        )

    def moved_to(self, theta: Floats) -> Any:
        """A copy of the model with these coefficients."""
        moved = LinearModel(copy.deepcopy(self.model))
        head = moved.head
        if self.has_intercept:
            theta, head.intercept_ = (
                theta[:-1],
                np.reshape(theta[-1], np.shape(head.intercept_))[()],
            )
        head.coef_ = theta.T.reshape(head.coef_.shape)
        return moved.model


def _stages(model: Any) -> list[Any]:
    """The transformers that a prediction passes through, and then the final estimator."""
    if not isinstance(model, Pipeline):
        return [model]
    steps = [step for _, step in model.steps if step not in (None, "passthrough")]
    return [stage for step in steps for stage in _stages(step)]


def probabilities(scores: Floats) -> Floats:
    if scores.ndim == 2:
        return special.softmax(scores, axis=1)
    return special.expit(np.column_stack([-scores, scores]))
