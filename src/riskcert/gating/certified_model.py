"""One estimator that serves exactly what a gate certified."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from riskcert.core.errors import InputError
from riskcert.data.labels import positions
from riskcert.gating.models import classes_of, first_classes, is_pair, predicted
from riskcert.gating.release import Release
from riskcert.metrics.predictions import Prediction


def _has_scores(model: "CertifiedModel") -> bool:
    return model._gives("decision_function")


def _has_probabilities(model: "CertifiedModel") -> bool:
    if model._gives("predict") or model.release.predicts_labels:
        return hasattr(model._models[0], "predict_proba")
    return hasattr(model, "classes_") and not _has_scores(model)


class CertifiedModel(BaseEstimator):
    """A fitted scikit-learn estimator that serves a release. A decision's `as_model` makes one.

    It can be pickled and logged to MLflow, if the models inside it can.

    Parameters
    ----------
    release : Release
        What was certified.
    incumbent : model or None
        The incumbent, if the release needs it.
    candidates : mapping of str to model
        The candidates that have weight in the release.
    methods : sequence of str
        The methods whose outputs were certified, in order of preference.

    Attributes
    ----------
    classes_ : ndarray
        For a classifier, its classes in the order of the columns of `predict_proba`.
    n_rows_, n_fallbacks_ : int
        How many rows this object has served, and how many of them the guard gave to the
        incumbent. A share well above the holdout's means that the rows have drifted.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(1, 2, 200)[:, None]
    >>> old, new = (lambda X: 3 * X[:, 0]), {"new": lambda X: 2 * X[:, 0]}
    >>> model = rc.gate(2 * X[:, 0], old, new, "mae", X=X, guard=True).as_model(old, new)
    >>> model.predict(np.array([[1.5], [10.0]])).tolist(), model.n_fallbacks_
    ([3.0, 30.0], 1)
    """

    def __init__(
        self,
        release: Release,
        incumbent: Any,
        candidates: Mapping[str, Any],
        methods: Sequence[str],
    ) -> None:
        self.release, self.incumbent, self.candidates = release, incumbent, candidates
        self.methods = methods
        self.n_rows_ = self.n_fallbacks_ = 0

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuses, since a model that is fitted again is no longer the one that was certified."""
        raise InputError("A certified model cannot be fitted.", "Fit a candidate, and gate it.")

    @property
    def classes_(self) -> NDArray[Any]:
        """Labels keep the type that the models give them, and else are numbers if they can be."""
        if (own := first_classes(self._models)) is not None:
            return np.asarray(own)
        if not self.release.classes:
            raise AttributeError("classes_")
        labels = np.array(self.release.classes)
        return labels.astype(int) if all(k.lstrip("-").isdecimal() for k in labels) else labels

    def predict(self, X: Any, sample_weight: Any = None) -> NDArray[Any]:
        """The predicted values or classes. `sample_weight` is only for a weighted guard."""
        values = self._served(X, sample_weight)
        if not hasattr(self, "classes_") or self._gives("predict") or self.release.predicts_labels:
            return values
        model, threshold = self._models[0], self.release.threshold
        as_it_is = not (self.release.decides or self.release.requires_apply)
        if as_it_is and classes_of(model) is not None:  # It may have a threshold of its own.
            return predicted(model, X, "the model", ["predict"], None)
        if threshold is None and values.ndim == 1 and self._gives("decision_function"):
            threshold = 0.0
        return self.classes_[self._order][Prediction(values.astype(float), threshold).classes]

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, sample_weight: Any = None) -> NDArray[Any]:
        """The probability of each of `classes_`."""
        if self._gives("predict"):
            return self._models[0].predict_proba(X)
        values = self._served(X, sample_weight)
        matrix = values if values.ndim == 2 else np.column_stack([1 - values, values])
        return matrix[:, np.argsort(self._order)]

    @available_if(_has_scores)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any, sample_weight: Any = None) -> NDArray[Any]:
        """The score of each of `classes_`; of two, that of the second."""
        values = self._served(X, sample_weight)
        if values.ndim == 2:
            return values[:, np.argsort(self._order)]
        return values if self._order[1] else -values

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self, "classes_"):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    @property
    def _models(self) -> list[Any]:
        return [model for model in (self.incumbent, *self.candidates.values()) if model is not None]

    @property
    def _gated(self) -> Sequence[str] | None:
        """The classes as the gate saw them: of two, the positive one is last."""
        classes, positive = self.release.classes, self.release.positive
        return classes[::-1] if classes and classes[0] == positive else classes

    @property
    def _order(self) -> list[int]:
        """Where each of the gate's classes stands in `classes_`."""
        return positions(self._gated or self.classes_, self.classes_)

    def _gives(self, method: str) -> bool:
        """Whether that is the method by which a classifier inside gives its certified output."""
        model = self._models[0]
        if classes_of(model) is None:
            return method == self.methods[0] == "decision_function"
        return method == next((each for each in self.methods if hasattr(model, each)), None)

    def _served(self, X: Any, sample_weight: Any) -> NDArray[Any]:
        def output(name: str, model: Any) -> NDArray[Any]:
            values = predicted(model, X, name, self.methods, self._gated)
            if not is_pair(values, self.methods):
                return values
            return values[:, release.positive_column(None) if classes_of(model) is None else 1]

        release = self.release
        outputs = {name: output(name, model) for name, model in self.candidates.items()}
        if self.incumbent is None:
            (served,) = outputs.values()
        else:
            incumbent = output("the incumbent", self.incumbent)
            served, fallbacks = release.serve(incumbent, outputs, sample_weight)
            self.n_fallbacks_ += int(np.sum(fallbacks))
        self.n_rows_ += len(served)
        return served
