"""Columns that already hold a value per item, as in language-model evaluations."""

from riskcert.core.types import Floats, Interval
from riskcert.metrics.losses.base import Loss, Targets


class ItemLoss(Loss):
    """Each column holds per-item losses. `bounds` takes the declared range of the columns."""

    name = "loss"
    target = "none"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return prediction

    def bounds(self, targets: Interval) -> Interval:
        return targets

    def on_scores(self, multiclass: bool) -> Loss:
        raise self._lacks("a formula in the prediction", "a linear problem")


class ItemScore(ItemLoss):
    """Each column holds per-item scores; the loss is minus the score."""

    name = "score"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        return -prediction

    def bounds(self, targets: Interval) -> Interval:
        return -targets
