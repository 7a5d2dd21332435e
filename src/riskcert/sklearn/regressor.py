"""The regressor, and the loss that suits its incumbent."""

from collections.abc import Sequence
from typing import Any, Literal

from sklearn.base import RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.utils import column_or_1d

from riskcert.core.types import Floats
from riskcert.metrics.losses import Loss, as_loss
from riskcert.sklearn.base import thawed, vector
from riskcert.sklearn.linear import LinearModel
from riskcert.sklearn.objective import trained_quantile
from riskcert.sklearn.training import is_fitted
from riskcert.sklearn.update import SafeUpdate


class SafeUpdateRegressor(RegressorMixin, SafeUpdate):
    """A regressor that is proved no worse than a fitted incumbent, or else the incumbent.

    It works as `SafeUpdateClassifier` does, and has the same guarantee.

    Parameters
    ----------
    incumbent : estimator, optional
        Today's model, which is never changed. None stands for an unfitted `Ridge`.
    challenger : estimator, optional
        The estimator to fit and blend in; by default a clone of the incumbent. A
        `FrozenEstimator` is used as it is. Giving one asks for a blend in every case.
    loss : str or Loss
        "auto" is the pinball loss for a quantile model, "squared" if `target_range` is given,
        and otherwise "absolute".
    target_range : (float, float), optional
        Bounds that the target can never leave, which "squared" and "poisson" need.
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

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).uniform(-1, 1, (1100, 2))
    >>> old = Ridge().fit(X[:100], X[:100, 0])
    >>> new = SafeUpdateRegressor(old, random_state=0).fit(X[100:], X[100:].sum(axis=1))
    >>> new.decision_.released, new.loss_
    (True, 'absolute')
    """

    _BLENDED = ("poisson",)
    _TARGETS = ("real", "count")

    def __init__(
        self,
        incumbent: Any = None,
        *,
        challenger: Any = None,
        loss: str | Loss = "auto",
        alpha: float = 0.05,
        margin: float = 0.0,
        radius: float | None = None,
        norm_bound: float | None = None,
        target_range: Sequence[float] | None = None,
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
        self.alpha = alpha
        self.margin = margin
        self.radius = radius
        self.norm_bound = norm_bound
        self.target_range = target_range
        self.max_weight = max_weight
        self.average = average
        self.max_group_size = max_group_size
        self.holdout = holdout
        self.max_models = max_models
        self.random_state = random_state

    def predict(self, X: Any) -> Floats:
        """The certified predictions, or the incumbent's after a retain."""
        X = self._checked(X)
        return self._served(X) if self.decision_.released else self.incumbent_.predict(X)

    def _default(self) -> Any:
        return Ridge()

    def _default_loss(self, linear: LinearModel | None) -> str | Loss:
        if isinstance(last := thawed(self.incumbent), SafeUpdate) and is_fitted(last):
            if as_loss(last.loss_).name != "squared" or self.target_range is not None:
                return last.loss_
        elif (quantile := trained_quantile(self.incumbent_)) is not None:
            return f"pinball:{quantile}"
        return "absolute" if self.target_range is None else "squared"

    def _checked_target(self, y: Any) -> Floats:
        return vector(y, dtype=float)

    def _encoded(self, y: Any) -> Floats:
        return y

    def _outputs(self, model: Any, X: Any) -> Floats:
        return column_or_1d(model.predict(X), dtype=float)
