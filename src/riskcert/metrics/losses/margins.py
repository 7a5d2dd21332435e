"""Classification losses of raw scores."""

import functools
import math

import numpy as np
from numpy.polynomial import Polynomial

from riskcert.core.types import Floats, Interval
from riskcert.metrics.losses.base import ZERO, Loss, SteepLoss, Targets


def _by_sign(positive: Interval, negative: Interval, targets: Interval) -> Interval:
    """The range for one label where `targets` is that single point, and otherwise for both."""
    if targets.low == targets.high:
        return positive if targets.low > 0 else negative
    return Interval(min(positive.low, negative.low), max(positive.high, negative.high))


class _UnitMargin(Loss):
    """A convex loss that is zero once the score has the right sign and size at least one."""

    target = "sign"
    convex = True
    least_at_kinks = True

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, math.inf)

    def kinks(self, y: Targets) -> Floats:
        return y[:, None]


class Hinge(_UnitMargin):
    name = "hinge"
    lipschitz = 1.0

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return np.maximum(1 - y * prediction, 0.0)

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        return (y * prediction < 1) * (-y * float(order == 1))

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        return _by_sign(Interval(-1.0, 0.0), Interval(0.0, 1.0), targets) if order == 1 else ZERO


class SquaredHinge(_UnitMargin, SteepLoss):
    name = "squared_hinge"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return np.square(np.maximum(1 - y * prediction, 0.0))

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        shortfall = np.maximum(1 - y * prediction, 0.0)
        return (
            -2 * y * shortfall if order == 1 else np.where(shortfall > 0, 2.0 * (order == 2), 0.0)
        )

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        if order > 1:
            return Interval(0.0, 2.0) if order == 2 else ZERO
        positive = Interval(-2 * max(1 - predictions.low, 0.0), 0.0)
        return _by_sign(positive, Interval(0.0, 2 * max(1 + predictions.high, 0.0)), targets)


@functools.cache
def _softplus_derivative(order: int) -> Polynomial:
    """That derivative of log(1 + exp(z)), as a polynomial in the sigmoid of z."""
    result = Polynomial([0.0, 1.0])
    for _ in range(order - 1):
        result = result.deriv() * Polynomial([0.0, 1.0, -1.0])
    return result


@functools.cache
def _turning_points(order: int) -> Floats:
    """The values of the sigmoid at which that derivative may have an extremum."""
    return _softplus_derivative(order).deriv().roots().real.astype(float)


class Logistic(Loss):
    """Log loss of a log-odds score."""

    name = "log"
    target = "sign"
    convex = True
    lipschitz = 1.0

    def value(self, y: Targets, prediction: Floats) -> Floats:
        margin = y * prediction
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0.0)

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, math.inf)

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        wrong = 0.5 - 0.5 * np.tanh(0.5 * y * prediction)
        return -y * wrong if order == 1 else (-y) ** order * _softplus_derivative(order)(wrong)

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        low, high = (0.5 + 0.5 * math.tanh(0.5 * end) for end in predictions)
        low, high = max(low - 1e-15, 0.0), min(high + 1e-15, 1.0)
        if order == 1:
            return _by_sign(Interval(low - 1, high - 1), Interval(low, high), targets)
        sigmoids = np.append(np.clip(_turning_points(order), low, high), [low, high])
        values = _softplus_derivative(order)(sigmoids)
        error = 1e-9 * float(np.abs(values).max())
        least = float(values.min()) - error
        return Interval(max(least, 0.0) if order == 2 else least, float(values.max()) + error)


class Softmax(Loss):
    """Log loss of a row of class scores. Norms of scores and of the gradient are Euclidean."""

    name = "log"
    target = "class"
    convex = True
    lipschitz = math.sqrt(2)

    def value(self, y: Targets, prediction: Floats) -> Floats:
        shifted = prediction - prediction.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y]

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, math.inf)

    def max_loss_change(self, incumbent: Floats, candidate: Floats, targets: Interval) -> Floats:
        return np.ptp(candidate - incumbent, axis=1)

    def on_scores(self, multiclass: bool) -> Loss:
        return self

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        if order > 1:
            return super().derivative(y, prediction, order)
        gradient = np.exp(prediction - prediction.max(axis=1, keepdims=True))
        gradient /= gradient.sum(axis=1, keepdims=True)
        gradient[np.arange(len(y)), y] -= 1
        return gradient


class ScoreZeroOne(Loss):
    """Misclassification by the sign of a score, or by the largest of a row of scores."""

    name = "zero_one"

    def __init__(self, multiclass: bool) -> None:
        self.target = "class" if multiclass else "sign"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        if prediction.ndim == 2 and self.target == "class":
            return (prediction.argmax(axis=1) != y).astype(float)
        return ((prediction > 0) != (y > 0)).astype(float)

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, 1.0)
