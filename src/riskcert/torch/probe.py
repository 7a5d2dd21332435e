"""What two runs on a few rows show about a model: whether rows mix, and what it outputs."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats
from riskcert.torch.batches import Forward, as_floats, batch_rows, take_rows, tensors
from riskcert.torch.holdout import Holdout
from riskcert.torch.running import outputs, own_randomness

_ROWS = 13
_SQUASHES = {"softmax", "sigmoid", "sigmoid_", "special_expit", "special_softmax"}
_COPIES = {"to", "float", "double", "cpu", "clone", "contiguous", "reshape", "flatten", "clamp"}


class Probe(NamedTuple):
    """`probabilities`: whether the output comes from a softmax or a sigmoid."""

    probabilities: bool
    forward_rows: int


def probe(
    model: nn.Module,
    holdout: Holdout,
    forward: Forward,
    loss: Callable[[Any, Any], Floats] | None = None,
) -> Probe:
    """Refuses a model, or a `loss`, whose value on some rows changes with the rows beside them."""
    batch = next(holdout.batches(np.arange(min(holdout.n, _ROWS))))
    with own_randomness(model), _Squashes() as squashes:
        [(output, target)] = outputs(model, [batch], forward)
    first = next((tensor for tensor in tensors(output) if tensor.ndim), None)
    if first is None:
        return Probe(False, 0)
    count, half = len(first), len(first) // 2
    probabilities = squashes.made(first) and not ((first < 0) | (first > 1)).any()
    if not half or _rows(batch) != count:
        return Probe(probabilities, count)

    # The same shapes and random numbers, so that only the second half of the rows differs.
    with own_randomness(model):
        [(again, retarget)] = outputs(model, [take_rows(batch, np.arange(count) % half)], forward)
    rounding = [torch.finfo(p.dtype).eps for p in model.parameters() if p.is_floating_point()]
    tolerance = max(0.01, 2 * max(rounding, default=0.0))
    second = next(tensor for tensor in tensors(again) if tensor.ndim)
    if _differ(as_floats(first[:half]), as_floats(second[:half]), tolerance):
        raise AssumptionError(
            "The model's output for a row depends on the other rows of its batch, so the rows "
            "are not independent.",
            "Look for a missing batch_first=True, or for a mean, softmax or normalisation over "
            "the first axis.",
        )
    if loss and _differ(loss(output, target)[:half], loss(again, retarget)[:half], tolerance):
        raise AssumptionError(
            "The loss of a row depends on the other rows of its batch. Shapes (rows, 1) and "
            "(rows,) do that, by comparing each output with every target.",
            "Give them one shape.",
        )
    return Probe(probabilities, 2 * count)


class _Squashes(TorchFunctionMode):
    """Remembers the latest results of a softmax or a sigmoid, and copies of them."""

    def __init__(self) -> None:
        self._latest: deque[Tensor] = deque(maxlen=4)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "")
        if name in _SQUASHES or (name in _COPIES and args and self.made(args[0])):
            self._latest.append(result)
        return result

    def made(self, tensor: Tensor) -> bool:
        return any(_source(tensor) is _source(squashed) for squashed in self._latest)


def _source(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _rows(batch: Any) -> int | None:
    try:
        return batch_rows(batch)
    except InputError:  # Such as a batch of graphs, which cannot be cut into rows.
        return None


def _differ(one: Floats, other: Floats, tolerance: float) -> bool:
    if one.shape != other.shape:  # The padding was trimmed.
        return False
    one, other = (np.where(np.isfinite(v), v, 0).reshape(len(v), -1) for v in (one, other))
    return bool(np.median(np.abs(one - other).max(axis=1)) > tolerance * np.abs(one).max())
