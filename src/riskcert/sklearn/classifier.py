"""The classifier: its classes, their weights, and the probabilities that it blends."""

from typing import Any, Literal

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.data.labels import few, positions
from riskcert.metrics.losses import Loss, as_loss
from riskcert.sklearn.base import thawed, vector
from riskcert.sklearn.linear import LinearModel, probabilities
from riskcert.sklearn.objective import ClassWeight, trained_class_weight
from riskcert.sklearn.training import is_fitted
from riskcert.sklearn.update import SafeUpdate
from riskcert.sklearn.weights import Weights, class_factors


def _gives_probabilities(update: SafeUpdate) -> bool:
    return update.incumbent is None or hasattr(update.incumbent, "predict_proba")


def _gives_scores(update: SafeUpdate) -> bool:
    return getattr(update, "_linear", None) is not None


class SafeUpdateClassifier(ClassifierMixin, SafeUpdate):
    """A classifier that is proved no worse than a fitted incumbent, or else the incumbent.

    A linear incumbent, alone or at the end of a pipeline, gets a step in its coefficients. Any
    other is blended with a challenger that is fitted on rows that certify nothing.

    Parameters
    ----------
    incumbent : estimator, optional
        Today's model, which is never changed. One that is not fitted is first fitted on a third
        of the rows. None stands for an unfitted `LogisticRegression`.
    challenger : estimator, optional
        The estimator to fit and blend in; by default a clone of the incumbent. A
        `FrozenEstimator` is used as it is. Giving one asks for a blend in every case.
    loss : str or Loss
        "auto" is "log" where there are probabilities, "hinge" for another binary linear model,
        and otherwise "zero_one".
    risk_class_weight : "auto", "balanced", mapping or None
        The weights of the classes in the risk. "auto" takes those that the incumbent was
        trained with. "balanced" counts the classes on rows that certify nothing.
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove. A negative one allows that much harm.
    radius : float, optional
        The longest step in the coefficients.
    norm_bound : float, optional
        A length that no row reaching the linear model can exceed. With it, the plain linear model
        is certified. Without it, unusual rows keep the incumbent's prediction.
    max_weight : float, optional
        A `sample_weight` that no row of the population exceeds. By default it is twice the
        largest among rows that are set aside, and the verdict gives it.
    average, max_group_size : optional
        With groups of unequal size, whether groups or rows weigh equally, as in `LinearProblem`.
    holdout : float
        The share of the rows that certifies a blend.
    max_models : int or None
        The most models that a prediction evaluates when updates are chained. At that number, a
        new challenger must replace the last one.
    random_state : int, RandomState or Generator, optional
        Shuffles the rows. By default a fresh seed is drawn and recorded as `decision_.seed`.

    Attributes
    ----------
    decision_ : Decision
        The verdict; print it.
    incumbent_, challenger_, loss_
        What was compared, and by which loss. A step has no challenger.
    fallback_share_ : float or None
        The share of the certifying rows that a released guard leaves to the older model.
    estimator_, coef_, intercept_
        Present only where a plain model is what was certified.
    class_weight_ : dict or None
        The weight of each class in the risk that was certified.

    Notes
    -----
    Guarantee: with probability at least 1 - alpha, the change in the risk of this estimator's
    predictions is at most `decision_.upper`.
    Assumed: the rows given to `fit` are i.i.d., and the incumbent was made without them. A given
    seed assumes what it does in `safe_step`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).uniform(-1, 1, (1100, 2))
    >>> old = LogisticRegression().fit(X[:100], X[:100, 0] > 0)
    >>> new = SafeUpdateClassifier(old, random_state=0).fit(X[100:], X[100:].sum(axis=1) > 0)
    >>> new.decision_.released, new.loss_
    (True, 'log')
    """

    _BLENDED = ("brier", "log:")
    _TARGETS = ("class", "sign")

    def __init__(
        self,
        incumbent: Any = None,
        *,
        challenger: Any = None,
        loss: str | Loss = "auto",
        risk_class_weight: ClassWeight = "auto",
        alpha: float = 0.05,
        margin: float = 0.0,
        radius: float | None = None,
        norm_bound: float | None = None,
        max_weight: float | None = None,
        average: Literal["rows", "groups"] | None = None,
        max_group_size: int | None = None,
        holdout: float = 0.4,
        max_models: int | None = 8,
        random_state: Any = None,
    ) -> None:
        self.incumbent = incumbent
        self.challenger = challenger
        self.loss = loss
        self.risk_class_weight = risk_class_weight
        self.alpha = alpha
        self.margin = margin
        self.radius = radius
        self.norm_bound = norm_bound
        self.max_weight = max_weight
        self.average = average
        self.max_group_size = max_group_size
        self.holdout = holdout
        self.max_models = max_models
        self.random_state = random_state

    def predict(self, X: Any) -> Any:
        """The most probable class of each row, or the incumbent's prediction after a retain."""
        X = self._checked(X)
        if not self.decision_.released:
            return self.incumbent_.predict(X)
        served = self._served(X)
        return self.classes_[served.argmax(axis=1) if served.ndim == 2 else (served > 0) * 1]

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """The certified probabilities, with one column for each of `classes_`."""
        X = self._checked(X)
        if not self.decision_.released:
            return self.incumbent_.predict_proba(X)
        return probabilities(self._served(X)) if self._linear else self._served(X)

    @available_if(_gives_scores)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """The certified scores, where the update is a step in the coefficients."""
        X = self._checked(X)
        return self._served(X) if self.decision_.released else self.incumbent_.decision_function(X)

    def _default(self) -> Any:
        return LogisticRegression()

    def _default_loss(self, linear: LinearModel | None) -> str:
        if hasattr(self.incumbent_, "predict_proba"):
            return "log"
        binary = linear and linear.theta.ndim == 1
        return "hinge" if binary and self.challenger is None else "zero_one"

    def _check_blend(self) -> None:
        loss = as_loss(self.loss_)
        if loss.target != "class":
            raise InputError(
                f"A blend of probabilities cannot be judged by the {loss.name} loss.",
                "Choose log, brier or zero_one.",
            )
        if loss.name != "zero_one" and not hasattr(self.incumbent_, "predict_proba"):
            raise InputError(
                f"The {loss.name} loss needs an incumbent with predict_proba.", "Choose zero_one."
            )

    def _wanted_class_weight(self) -> ClassWeight:
        if self.risk_class_weight != "auto":
            return self.risk_class_weight
        if isinstance(last := thawed(self.incumbent), SafeUpdateClassifier) and is_fitted(last):
            return last.class_weight_
        return trained_class_weight(self.incumbent_)

    def _with_class_weight(
        self, weights: Weights, wanted: ClassWeight, targets: Any, pilot: Bools
    ) -> Weights:
        self.class_weight_: dict[Any, float] | None = None
        if wanted is None:
            return weights
        classes = self.classes_.tolist()
        shares = weights.arguments(pilot)["sample_weight"]
        counts = np.bincount(targets[pilot], shares, len(classes))
        factors = class_factors(wanted, classes, counts.astype(float))
        self.class_weight_ = dict(zip(classes, factors.tolist(), strict=True))
        return weights.times(factors, targets)

    def _checked_target(self, y: Any) -> Any:
        y = vector(y, dtype=None)
        check_classification_targets(y)
        return y

    def _enough(self, places: Ints, y: Any, every_class: bool) -> int:
        order = np.argsort(places)
        firsts = np.sort(places[order][np.unique(y[order], return_index=True)[1]])
        if len(firsts) < 2:  # Stopping sooner would be a choice made by looking at the later units.
            return int(places.max()) + 1
        return int(firsts[-1 if every_class else 1]) + 1

    def _encoded(self, y: Any) -> Ints:
        self.classes_ = np.asarray(self.incumbent_.classes_)
        return self._positions(y, "y")

    def _positions(self, labels: Any, name: str) -> Ints:
        levels, codes = np.unique(labels, return_inverse=True)
        found = np.array(positions(levels.tolist(), self.classes_.tolist()))
        if (found < 0).any():
            raise InputError(
                f"{name} holds {few(levels[found < 0].tolist())}, but the incumbent knows only "
                f"{few(self.classes_.tolist())}.",
                "Spell the labels as it does.",
                "Fit a new model.",
            )
        return found[codes]

    def _class_indices(self) -> range:
        return range(len(self.classes_))

    def _outputs(self, model: Any, X: Any) -> Floats:
        if not hasattr(model, "predict_proba"):
            return self._votes(model, X)
        own = model.predict_proba(X)
        outputs = np.zeros((len(own), len(self.classes_)))
        outputs[:, self._positions(model.classes_, "The challenger")] = own
        if as_loss(self.loss_).name == "zero_one":
            # Errors are those of `predict`, which may use a threshold of its own.
            votes = self._votes(model, X)
            differ = votes.argmax(axis=1) != outputs.argmax(axis=1)
            outputs[differ] = 0.49 * outputs[differ] + 0.51 * votes[differ]
        return outputs

    def _votes(self, model: Any, X: Any) -> Floats:
        return np.eye(len(self.classes_))[self._positions(model.predict(X), "A prediction")]
