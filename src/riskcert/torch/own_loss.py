"""A PyTorch loss, or a caller's own function, as one value for each row."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.torch.batches import IGNORED, as_floats, tensors
from riskcert.torch.class_outputs import squeezed

RowLoss = Callable[[Any, Any], Tensor]
"""Maps an output and a target to one loss per row."""


class OwnLoss:
    """A row with several values gets their average, leaving out the zeros of skipped targets."""

    def __init__(self, loss: Any) -> None:
        if not callable(loss):
            raise InputError(f"`loss` must be a name, a Loss or a function, not {loss!r}.")
        options = inspect.signature(loss).parameters if inspect.isfunction(loss) else {}
        option = getattr(options.get("ignore_index"), "default", None)
        self._skipped = getattr(loss, "ignore_index", option)
        self._builtin = (getattr(loss, "__module__", None) or "").startswith("torch.nn.")
        if hasattr(loss, "reduction"):
            loss = copy.copy(loss)
            loss.reduction = "none"
        elif "reduction" in options:
            loss = partial(loss, reduction="none")
        self._function = loss

    def kept(self, target: Any) -> Tensor | None:
        """Which targets are not skipped, if the loss has an `ignore_index`."""
        skips = isinstance(self._skipped, int) and isinstance(target, Tensor)
        return target != self._skipped if skips else None

    def __call__(self, output: Any, target: Any) -> Floats:
        if self._builtin and isinstance(output, Tensor) and isinstance(target, Tensor):
            output = output.to(torch.promote_types(output.dtype, torch.float32))
            if len(output) == len(target) and squeezed(output.shape) == squeezed(target.shape):
                target = target.reshape(output.shape).to(output.dtype)  # Else they may broadcast.
        values = as_floats(torch.as_tensor(self._function(output, target)))
        if not values.ndim:
            raise InputError("The loss must return one value per row.", "Use reduction='none'.")
        rows = len(values)
        shapes = {tuple(getattr(part, "shape", ())) for part in (output, target)}
        if rows > 1 and values.shape == (rows, rows) and shapes == {(rows,), (rows, 1)}:
            raise InputError(
                f"The loss broadcast shapes {(rows, 1)} and {(rows,)}, comparing each output with "
                "every target.",
                "Give the output and the target one shape.",
            )
        counted = np.ones(values.shape, bool)
        if isinstance(target, Tensor) and target.shape == values.shape:
            skipped = IGNORED if self._skipped is None else self._skipped
            counted = (as_floats(target) != skipped) | (values != 0)
        means = values.reshape(rows, -1).sum(1) / counted.reshape(rows, -1).sum(1).clip(1)
        # An argmax or a comparison would turn a NaN output into an ordinary loss.
        scores = next((tensor for tensor in tensors(output) if tensor.shape[:1] == (rows,)), None)
        if scores is not None:
            means[scores.isnan().reshape(rows, -1).any(1).cpu().numpy()] = np.nan
        return means
