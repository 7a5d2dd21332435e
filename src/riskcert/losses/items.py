"""Columns that already hold a value per item, as in language-model evaluations."""

from riskcert.base import REAL_LINE, Floats, Interval
from riskcert.losses.base import Loss, Targets


class ItemLoss(Loss):
    """Each column holds per-item losses within `support`."""

    name = "loss"
    target = "none"

    def __init__(self, support: Interval = REAL_LINE) -> None:
        self.domain = support

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return prediction

    def bounds(self, targets: Interval) -> Interval:
        return self.domain

    def on_scores(self, multiclass: bool) -> Loss:
        raise self._lacks("a formula in the prediction", "a linear problem")


class ItemScore(ItemLoss):
    """Each column holds per-item scores within `support`; the loss is minus the score."""

    name = "score"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return -prediction

    def bounds(self, targets: Interval) -> Interval:
        return -self.domain
