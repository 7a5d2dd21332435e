"""Losses, and the names they go by."""

from collections.abc import Callable

from riskcert.core.arguments import number_in
from riskcert.core.errors import InputError
from riskcert.metrics.losses.base import Loss
from riskcert.metrics.losses.items import ItemLoss, ItemScore
from riskcert.metrics.losses.margins import Hinge, SquaredHinge
from riskcert.metrics.losses.probabilities import Brier, Log, ZeroOne
from riskcert.metrics.losses.regression import (
    Absolute,
    Huber,
    PercentageError,
    Pinball,
    Poisson,
    Squared,
)

__all__ = ["NAMES", "Loss", "as_loss"]

_BY_NAME: dict[str, Callable[..., Loss]] = {
    "log": Log,
    "log:FLOOR": Log,
    "brier": Brier,
    "zero_one": ZeroOne,
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
    "absolute": Absolute,
    "pinball:TAU": Pinball,
    "huber:DELTA": Huber,
    "squared": Squared,
    "poisson": Poisson,
    "mape": PercentageError,
    "loss": ItemLoss,
    "score": ItemScore,
}
NAMES = tuple(_BY_NAME)


def as_loss(loss: str | Loss) -> Loss:
    """The loss with that name, such as "log" or "pinball:0.9". A `Loss` is returned as it is."""
    if isinstance(loss, Loss):
        return loss
    name, colon, parameter = str(loss).strip().lower().replace("logistic", "log").partition(":")
    for pattern, make in _BY_NAME.items():
        if pattern.partition(":")[:2] == (name, colon):
            return make(number_in(pattern, parameter)) if colon else make()
    raise InputError(f"Unknown loss {loss!r}. Choose from {', '.join(NAMES)}, or subclass Loss.")
