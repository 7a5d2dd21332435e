"""Losses of class probabilities: one column for class 1 of two, or one column per class."""

import math

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval, round_up
from riskcert.data.needs import UNIT
from riskcert.metrics.losses.base import Loss, Targets
from riskcert.metrics.losses.margins import Logistic, ScoreZeroOne, Softmax


class Log(Loss):
    """-log(p + floor), for the probability p given to the true class.

    Adding the floor, unlike clipping at it, keeps the loss convex in p.
    """

    target = "class"
    domain = UNIT
    convex = True
    gain_factor = 2.0  # Only harm costs rows, so a rare large gain should not set the guard.
    DEFAULT_FLOOR = 1e-15

    def __init__(self, floor: float = DEFAULT_FLOOR) -> None:
        if not 0 < floor < 1:
            raise InputError(f"The floor in log:FLOOR must lie in (0, 1), not {floor!r}.")
        self.floor = floor

    @property
    def name(self) -> str:
        return "log" if self.floor == self.DEFAULT_FLOOR else f"log:{self.floor}"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return self.focused_value(y, self.focus(y, prediction))

    def focus(self, y: Targets, prediction: Floats) -> Floats:
        if prediction.ndim == 2:
            return prediction[np.arange(len(y)), y] + self.floor
        true_class = prediction - (y == 0)
        np.abs(true_class, out=true_class)
        true_class += self.floor
        return true_class

    def focused_value(self, y: Targets, focused: Floats) -> Floats:
        value = np.log(focused)
        return np.negative(value, out=value)

    def bounds(self, targets: Interval) -> Interval:
        return Interval(-round_up(self.floor, 1.0), round_up(-math.log(self.floor)))

    def max_loss_change(self, incumbent: Floats, candidate: Floats, targets: Interval) -> Floats:
        ratio = (candidate + self.floor) / (incumbent + self.floor)
        if ratio.ndim == 2:
            least, most = ratio.min(axis=1), ratio.max(axis=1)
        else:
            other = (1 - candidate + self.floor) / (1 - incumbent + self.floor)
            least, most = np.minimum(ratio, other), np.maximum(ratio, other, out=other)
        # The larger of the harm, -log(least), and half the gain, log(most).
        harm, gain = np.log(least, out=least), np.log(most, out=most)
        gain *= 0.5
        return np.maximum(np.subtract(0.0, harm, out=harm), gain, out=gain)

    def change_range(self, weights: Floats, limits: Floats) -> Interval:
        kept = 1 - float(weights.sum())
        kept *= kept > 1e-12
        gains = np.minimum(self.gain_factor * limits, math.log1p(1 / self.floor))
        return Interval(
            -round_up(math.log(kept + float(weights @ np.exp(gains))), 1.0),
            round_up(-math.log(kept + float(weights @ np.exp(-limits))), 1.0),
        )

    def on_scores(self, multiclass: bool) -> Loss:
        return Softmax() if multiclass else Logistic()


class Brier(Loss):
    """(p - y)² for two classes; for more, the sum of that over the classes, as in scikit-learn."""

    name = "brier"
    target = "class"
    domain = UNIT
    convex = True

    def __init__(self, classes: int = 2) -> None:
        self.worst = 1.0 if classes == 2 else 2.0

    def for_classes(self, count: int) -> Loss:
        return Brier(count)

    def value(self, y: Targets, prediction: Floats) -> Floats:
        if prediction.ndim == 1:
            return np.square(prediction - y)
        error = prediction.copy()
        error[np.arange(len(y)), y] -= 1
        return np.einsum("ij,ij->i", error, error) * (self.worst / 2)

    def bounds(self, targets: Interval) -> Interval:
        return Interval(0.0, self.worst)

    def max_loss_change(self, incumbent: Floats, candidate: Floats, targets: Interval) -> Floats:
        move = candidate - incumbent
        if move.ndim == 1:
            return np.abs(move) * (1 + np.abs(incumbent + candidate - 1) + np.abs(move))
        slopes = (move - (end * move).sum(axis=1, keepdims=True) for end in (incumbent, candidate))
        return self.worst * np.maximum(*(np.abs(slope).max(axis=1) for slope in slopes))

    def on_scores(self, multiclass: bool) -> Loss:
        raise self._lacks("a form on raw scores", "a linear problem")


class ZeroOne(Loss):
    """Misclassification by the most probable class; a tie goes to the earlier class."""

    name = "zero_one"
    target = "class"
    domain = UNIT

    def value(self, y: Targets, prediction: Floats) -> Floats:
        chosen = prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1)
        return (chosen != y).astype(float)

    def bounds(self, targets: Interval) -> Interval:
        return UNIT

    def served(self, blend: Floats) -> Floats:
        served = super().served(blend)
        if served.ndim == 1:  # So that "above a half" and "at least a half" decide alike.
            served[served == 0.5] = np.nextafter(0.5, 0)
        return served

    def on_scores(self, multiclass: bool) -> Loss:
        return ScoreZeroOne(multiclass)
