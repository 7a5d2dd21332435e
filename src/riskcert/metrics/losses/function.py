"""A plain Python function as a loss."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.metrics.losses.base import Loss, Targets

_PROBED, _COMPARED = 3, 256


class FunctionLoss(Loss):
    """`function(y, prediction)` gives each row's loss, for arrays or for one row at a time.

    Nothing is known of it, so it needs `support`, `max_change` or `trim`.
    """

    def __init__(self, function: Callable[[Any, Any], Any], of_classes: bool = False) -> None:
        self.function = function
        self.target = "class" if of_classes else "real"

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "custom"

    def value(self, y: Targets, prediction: Floats) -> Floats:
        values = self._called(y, prediction)
        if values.shape != y.shape:
            raise InputError(
                f"The function {self.name} must return one loss for each row, but returned shape "
                f"{values.shape} for {len(y):,} rows.",
                "Return the rows' losses without averaging them, or name a built-in metric.",
            )
        alone = self._called(y[:_PROBED], prediction[:_PROBED])
        if not np.allclose(alone, values[:_PROBED], equal_nan=True):
            raise InputError(
                f"The function {self.name} gives a row a loss that depends on the other rows.",
                "Compute each row's loss from that row alone, with no mean or rank of the sample.",
            )
        if prediction.ndim == 1 and len(y):
            self._refuse_a_score(y[:_COMPARED], prediction[:_COMPARED], values[:_COMPARED])
        return values

    def _refuse_a_score(self, y: Targets, prediction: Floats, values: Floats) -> None:
        """Among predictions that lie between the targets, a loss is least for the perfect one."""
        between = (y.min() <= prediction) & (prediction <= y.max())
        try:
            with np.errstate(all="ignore"):
                gains = (self._called(y, y.astype(float)) - values)[between]
        except Exception:  # It need not be defined there, as with the logarithm of 0.
            return
        if (gains >= 0).all() and (gains > 0).sum() >= 5:
            raise InputError(
                f"The function {self.name} is highest for a perfect prediction, but it is read as "
                "a loss, for which lower is better.",
                "Return minus the score.",
            )

    def _called(self, y: Targets, prediction: Floats) -> Floats:
        try:
            return np.array(self.function(y.copy(), prediction.copy()), dtype=float)
        except (TypeError, ValueError):  # It is written for one row, as with `if y > prediction`.
            return np.array(list(map(self.function, y.tolist(), prediction.tolist())), dtype=float)
