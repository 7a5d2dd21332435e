"""Running a model over many batches, with no effect on the caller's model or seed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import torch
from torch import nn

from riskcert.core.errors import AssumptionError, InputError
from riskcert.io.progress import progress as terminal_progress
from riskcert.torch.batches import Forward, device_of, to_model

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
                "not independent.",
                "Give it running statistics, or use another normalisation.",
            )
        if isinstance(vars(module).get("forward"), FunctionType):
            raise InputError(
                f"The `forward` of {name or 'the model'} was replaced by a function, so a copy "
                "would still run the original's weights.",
                "Pass the model without that wrapper.",
            )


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
                "rows did not all meet one model.",
                "Freeze that layer.",
            )
