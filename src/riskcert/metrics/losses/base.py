"""What riskcert needs to know about a loss."""

import math
from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import AssumptionError
from riskcert.core.types import REAL_LINE, Floats, Interval

Targets = NDArray[Any]


class Loss(ABC):
    """A function of a target and a prediction; lower is better.

    A subclass writes `value` and declares what is true of it. A gate needs a finite `bounds`, or
    a finite `lipschitz` for the guard, or `trim`. Steps in coefficients also use `derivative`,
    `kinks` and `derivative_range`. The declarations are part of the proof: they must hold for
    every possible row, not only for the sample.

    Attributes
    ----------
    target : {"real", "count", "class", "sign", "none"}
        What `y` holds: numbers, non-negative counts, class indices 0, 1, ..., a sign of -1 or +1,
        or nothing, for columns that already hold a value per item.
    domain : Interval
        Where predictions must lie.
    convex : bool
        Whether the loss is convex in the prediction.
    lipschitz : float
        The most that the loss changes per unit of the prediction.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> class CappedError(rc.Loss):
    ...     def value(self, y, prediction):
    ...         return np.minimum(np.abs(prediction - y), 1.0)
    ...
    ...     def bounds(self, targets):
    ...         return rc.Interval(0.0, 1.0)
    >>> y = np.arange(50.0)
    >>> rc.gate(y, y + 3, {"new": y + 0.1}, CappedError()).released
    True
    """

    target: Literal["real", "count", "class", "sign", "none"] = "real"
    domain: Interval = REAL_LINE
    convex: bool = False
    lipschitz: float = math.inf
    gain_factor: float = 1.0
    """A row's loss rises by at most `max_loss_change`, and falls by at most this many times it."""
    least_at_kinks: bool = False
    """Whether the loss is at its minimum at every kink, which halves the paper's crossing range."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def value(self, y: Targets, prediction: Floats) -> Floats:
        """The loss of each row."""

    def bounds(self, targets: Interval) -> Interval:
        """The range of `value` when targets and predictions both lie in `targets`."""
        return REAL_LINE

    def possible_targets(self, declared: Interval) -> Interval:
        """The targets that can occur, given the declared `target_range`."""
        if self.target == "sign":
            return Interval(-1.0, 1.0)
        return declared & Interval(0.0, math.inf) if self.target == "count" else declared

    def encoded(self, y: Targets) -> Targets:
        """Class indices or numbers, as `value` takes them."""
        return 2.0 * y - 1 if self.target == "sign" else y

    def for_classes(self, count: int) -> "Loss":
        """The same loss, for predictions over that many classes."""
        return self

    @property
    def guardable(self) -> bool:
        """Whether `max_loss_change` is available."""
        return (
            math.isfinite(self.lipschitz) or type(self).max_loss_change is not Loss.max_loss_change
        )

    def max_loss_change(self, incumbent: Floats, candidate: Floats, targets: Interval) -> Floats:
        """A bound on each row's change in loss that does not use its label, for the guard.

        `change_range` must hold for every blend of candidates with these maximum changes.
        """
        if math.isinf(self.lipschitz):
            raise self._lacks("a finite `lipschitz` or its own `max_loss_change`", "the guard")
        distance = candidate - incumbent
        distance = np.abs(distance, out=distance)
        if distance.ndim == 2:
            distance = np.linalg.norm(distance, axis=1)
        return distance if self.lipschitz == 1 else self.lipschitz * distance

    def change_range(self, weights: Floats, limits: Floats) -> Interval:
        """The range of a row's change under a blend, given each candidate's maximum change."""
        most = float(weights @ limits)
        return Interval(-self.gain_factor * most, most)

    def focus(self, y: Targets, prediction: Floats) -> Floats:
        """The part of a prediction that the loss depends on; it must be affine in the prediction.

        Blends are formed after this step, so a loss may override the pair to save work.
        """
        return prediction

    def focused_value(self, y: Targets, focused: Floats) -> Floats:
        """`value`, from the result of `focus`."""
        return self.value(y, focused)

    def served(self, blend: Floats) -> Floats:
        """A blend as it is handed out, in a new array; its loss must be the same."""
        return np.clip(blend, *self.domain)

    def on_scores(self, multiclass: bool) -> "Loss":
        """The same loss as a function of a linear model's raw scores."""
        if multiclass:
            raise self._lacks("a multiclass form", "a coefficient matrix")
        return self

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        """The derivative of that order in the prediction; at a kink, either one-sided value."""
        raise self._lacks(f"a derivative of order {order}", "this method")

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        """The range of `derivative` away from kinks, for predictions and targets in these sets."""
        raise self._lacks(f"a range for its derivative of order {order}", "this method")

    def kinks(self, y: Targets) -> Floats:
        """The predictions at which the formula changes (the interfaces), shape (rows, kinks)."""
        return np.empty((len(y), 0))

    def _lacks(self, what: str, user: str) -> AssumptionError:
        return AssumptionError(f"The loss {self.name!r} lacks {what}, which {user} needs.")


class SteepLoss(Loss):
    """A convex loss with no Lipschitz constant, whose slope is monotone in the target."""

    convex = True

    def max_loss_change(self, incumbent: Floats, candidate: Floats, targets: Interval) -> Floats:
        if not targets.finite:
            raise AssumptionError(
                f"The change in {self.name} loss grows with the target, so even the guard needs "
                "`target_range`: bounds that the target can never leave. Without them, use the "
                "absolute or huber loss."
            )
        # By convexity a blend's change lies between the tangent's and the candidates' own.
        move, most = candidate - incumbent, np.zeros(len(incumbent))
        for y in np.array(targets)[:, None]:
            np.maximum(most, self.value(y, candidate) - self.value(y, incumbent), out=most)
            np.maximum(most, -move * self.derivative(y, incumbent, 1), out=most)
        return most


ZERO = Interval(0.0, 0.0)
