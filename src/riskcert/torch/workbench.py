"""Private copies of the caller's model, on which merges are built and run.

The caller's model is only ever read, so no error or interrupt can leave it changed.
"""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

from riskcert.core.errors import AssumptionError, InputError
from riskcert.io.progress import progress as terminal_progress
from riskcert.torch.batches import Forward, device_of, to_model
from riskcert.torch.fine_tunes import FineTune, Layout

Report = Callable[[str, int, int | None], None]
"""Is told the stage, the rows done and the rows in all."""


@contextmanager
def reporting(progress: bool | Report) -> Iterator[Report]:
    if progress is True:
        with terminal_progress() as report:
            yield report
    else:
        yield progress or (lambda *_: None)


@contextmanager
def own_randomness(model: nn.Module) -> Iterator[None]:
    """Puts PyTorch's global generators back, whatever samplers and layers drew from them."""
    device = device_of(model)
    devices = [] if device.index is None else [device.index]
    with torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        yield


def check_model(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(
            f"The model must be a torch.nn.Module, not {type(model).__name__}: it has to be run."
        )
    for name, module in model.named_modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module.running_mean is None:
            raise AssumptionError(
                f"The layer {name!r} normalises by each batch even in evaluation mode, so rows are "
                "not independent. Give it running statistics, or use another normalisation."
            )
        if isinstance(vars(module).get("forward"), FunctionType):
            raise InputError(
                f"The `forward` of {name or 'the model'} was replaced by a function, so a copy "
                "would still run the original's weights. Pass the model without that wrapper."
            )


def private_copy(model: nn.Module) -> nn.Module:
    # Autograd's intermediate results, such as weight_norm keeps, refuse to be copied.
    memo: dict[int, Any] = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    copied = copy.deepcopy(model, memo)
    for module in copied.modules():
        for name, value in vars(module).items():
            if isinstance(value, FunctionType) and value.__closure__:
                vars(module)[name] = _rebound(value, memo)
    return copied


def _rebound(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """A closure over the copy's parts, where `function` holds the original's."""

    def rebind(cell: CellType) -> CellType:
        held = CellType() != cell and cell.cell_contents
        if isinstance(held, MethodType) and id(held.__self__) in memo:
            return CellType(MethodType(held.__func__, memo[id(held.__self__)]))
        return CellType(memo[id(held)]) if id(held) in memo else cell

    cells = tuple(map(rebind, function.__closure__ or ()))
    if all(map(operator.is_, cells, function.__closure__ or ())):
        return function
    new = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def outputs(model: nn.Module, batches: Iterable[Any], forward: Forward) -> Iterator[Any]:
    """The output and the target of each batch."""
    saved = model.state_dict(keep_vars=True)
    before = {name: value.clone() for name, value in model.named_buffers() if name in saved}
    for batch in batches:
        with torch.no_grad():
            result = forward(model, to_model(model, batch))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("`forward` must return a pair: the model's output and the target.")
        yield result
    for name, value in before.items():
        now = model.get_buffer(name)
        if now.shape != value.shape or ((now != value) & (value == value)).any():
            raise AssumptionError(
                f"Running the model changed its buffer {name!r} even in evaluation mode, so the "
                "rows did not all meet one model. Freeze that layer."
            )


class Workbench:
    """Builds base + Σ weight·(fine-tune − base)."""

    def __init__(self, base: nn.Module, fine_tunes: dict[str, Any]) -> None:
        self._base, self._layout = base, Layout(base)
        self._buffers = {name for name, _ in base.named_buffers(remove_duplicate=False)}
        self.fine_tunes = [
            self._layout.read(given, f"the fine-tune {name!r}")
            for name, given in fine_tunes.items()
        ]

    def build(self, weights: Sequence[float]) -> nn.Module:
        """A new model in evaluation mode. The same weights always give the same bits."""
        parts = [pair for pair in zip(weights, self.fine_tunes, strict=True) if pair[0]]
        # Buffers are never extrapolated, which could make a running variance negative.
        positive = [(weight, tune) for weight, tune in parts if weight > 0]
        total = max(sum(weight for weight, _ in positive), 1.0)
        averaged = [(weight / total, tune) for weight, tune in positive]
        model = private_copy(self._base)
        state = model.state_dict()
        for name, base in self._layout.tensors.items():
            mixed = averaged if name in self._buffers else parts
            if changing := [(weight, tune) for weight, tune in mixed if tune.changes(name)]:
                merged = _merged(name, base, changing)
                for alias in self._layout.aliases[name]:
                    state[alias].copy_(merged)
        return model.eval()


def _merged(name: str, base: Tensor, parts: Sequence[tuple[float, FineTune]]) -> Tensor:
    if not (base.is_floating_point() or base.is_complex()):
        # Counts and indices have no average: they come from the heaviest fine-tune.
        return max(parts, key=lambda part: part[0])[1].values.get(name, base)
    start = base.float() if base.element_size() < 4 else base
    # In this form a single weight of one gives that fine-tune exactly.
    merged = start * (1 - sum(weight for weight, tune in parts if name in tune.values))
    for weight, tune in parts:
        term = tune.values[name].to(start) if name in tune.values else tune.delta(name, start)
        assert term is not None
        merged.add_(term, alpha=weight)
    return merged.where(start.isfinite(), start)  # Attention masks hold infinities.
