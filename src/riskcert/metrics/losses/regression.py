"""Losses of a point prediction."""

import math
from dataclasses import dataclass

import numpy as np

from riskcert.core.arguments import check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval
from riskcert.metrics.losses.base import ZERO, Loss, SteepLoss, Targets


class _TwoSlopes(Loss):
    """Zero at the target, and linear on either side of it."""

    convex = True
    least_at_kinks = True
    slopes: Interval

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, self.lipschitz * targets.width)

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        above = prediction > y
        if order > 1:
            return np.zeros(above.shape)
        return self.slopes.low + self.slopes.width * above

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        return self.slopes if order == 1 else ZERO

    def kinks(self, y: Targets) -> Floats:
        return y[:, None]


class Absolute(_TwoSlopes):
    name = "absolute"
    lipschitz = 1.0
    slopes = Interval(-1.0, 1.0)

    def value(self, y: Targets, prediction: Floats) -> Floats:
        error = prediction - y
        return np.abs(error, out=error)


class Pinball(_TwoSlopes):
    """The loss whose minimiser is the quantile `tau`."""

    def __init__(self, tau: float) -> None:
        if not 0 < tau < 1:
            raise InputError(f"The quantile in pinball:TAU must lie in (0, 1), not {tau!r}.")
        self.tau = tau
        self.slopes = Interval(-tau, 1 - tau)
        self.lipschitz = self.slopes.magnitude

    @property
    def name(self) -> str:
        return f"pinball:{self.tau}"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        error = prediction - y
        return np.maximum(self.slopes.low * error, self.slopes.high * error)


@dataclass
class Huber(Loss):
    """Half the squared error up to `delta`, and linear beyond."""

    delta: float
    convex = True

    def __post_init__(self) -> None:
        check_positive(self.delta, "DELTA in huber:DELTA")
        self.lipschitz = self.delta

    @property
    def name(self) -> str:
        return f"huber:{self.delta}"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        error = np.abs(prediction - y)
        inner = np.minimum(error, self.delta)
        return inner * (error - inner / 2)

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, float(self.value(np.zeros(1), np.array([targets.width]))[0]))

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        if order == 1:
            return np.clip(prediction - y, -self.delta, self.delta)
        # Rounded as `kinks` is, so that the two agree on which side of a kink a row lies.
        between = (y - self.delta < prediction) & (prediction < y + self.delta)
        return np.where(between, float(order == 2), 0.0)

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        return {1: Interval(-self.delta, self.delta), 2: Interval(0.0, 1.0)}.get(order, ZERO)

    def kinks(self, y: Targets) -> Floats:
        return y[:, None] + np.array([-self.delta, self.delta])


class Squared(SteepLoss):
    name = "squared"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return np.square(prediction - y)

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, targets.width * targets.width)

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        error = prediction - y
        return 2 * error if order == 1 else np.full(error.shape, 2.0 * (order == 2))

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        if order > 1:
            return Interval(2.0, 2.0) if order == 2 else ZERO
        return Interval(2 * (predictions.low - targets.high), 2 * (predictions.high - targets.low))


class PercentageError(Loss):
    """The absolute error as a share of the target, which must not be 0."""

    name = "mape"
    convex = True

    def value(self, y: Targets, prediction: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.abs((prediction - y) / y)

    def bounds(self, targets: Interval) -> Interval:
        nearest = max(targets.low, -targets.high)
        return Interval(0.0, targets.width / nearest if nearest > 0 else math.inf)


def _saturated(y: Targets) -> Floats:
    """y log y - y, the term that makes the Poisson loss zero at a perfect prediction."""
    return y * np.log(np.where(y > 0, y, 1.0)) - y


class Poisson(SteepLoss):
    """Half the Poisson deviance of a predicted mean."""

    name = "poisson"
    target = "count"
    domain = Interval(1e-300, math.inf)

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return prediction - y * np.log(prediction) + _saturated(y)

    def bounds(self, targets: Interval) -> Interval:
        if not (targets.finite and targets.low > 0):
            return Interval(0.0, math.inf)
        ends = np.array(targets)
        return Interval(0.0, float(self.value(ends, ends[::-1]).max()))

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        return (order == 1) + math.factorial(order - 1) * y / (-prediction) ** order

    def on_scores(self, multiclass: bool) -> Loss:
        return LogLinkPoisson().on_scores(multiclass)


class LogLinkPoisson(SteepLoss):
    """Half the Poisson deviance of a predicted log mean."""

    name = "poisson"
    target = "count"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return np.exp(prediction) - y * prediction + _saturated(y)

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        return np.exp(prediction) - y * (order == 1)

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        with np.errstate(over="ignore"):
            low, high = map(float, np.exp(predictions))
        if order > 1:
            return Interval(low, high)
        return Interval(low - targets.high, high - max(targets.low, 0.0))
