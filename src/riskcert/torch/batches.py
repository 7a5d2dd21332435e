"""Running a model on one batch."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.arrays import check_aligned

IGNORED = -100
"""The label of a token that has no target, in PyTorch and Hugging Face alike."""

Forward = Callable[[Any, Any], tuple[Any, Any]]
"""Maps a model and a batch to the model's output and the target."""

_TARGET_KEYS = ("labels", "label", "targets", "target", "y")
_NOT_BY_TOKEN = ("decoder_", "pixel_", "image_")
_OWN_FORWARD = "Pass forward=lambda model, batch: (output, target) to say how to run this model."


def as_floats(values: Tensor) -> Floats:
    """Widened on the CPU, since some devices have no double precision."""
    return values.detach().cpu().double().numpy()


def as_tensors(columns: Sequence[Any]) -> list[Tensor]:
    """Tensors, arrays or data frames that describe the same rows."""
    check_aligned({f"column {index}": column for index, column in enumerate(columns)})
    return [part if isinstance(part, Tensor) else torch.tensor(np.array(part)) for part in columns]


def map_tensors(change: Callable[[Tensor], Tensor], batch: Any) -> Any:
    if isinstance(batch, Tensor | np.ndarray) and not _holds_text(batch):
        return change(torch.as_tensor(batch))
    if isinstance(batch, PackedSequence):  # Its batch sizes must stay on the CPU.
        data, sizes, *orders = batch
        return PackedSequence(change(data), sizes, *map_tensors(change, orders))
    return _map_parts(lambda part: map_tensors(change, part), batch)


def tensors(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    elif isinstance(batch, Mapping | tuple | list):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from tensors(part)


def batch_rows(batch: Any) -> int:
    sizes = {len(tensor) for tensor in tensors(batch) if tensor.ndim}
    if len(sizes) != 1:
        raise InputError(
            "Every tensor of a streamed batch must have one entry per row on its first axis, but "
            f"they have {sorted(sizes) or 'none'}.",
            "Use a DataLoader over a map-style data set.",
        )
    return sizes.pop()


def take_rows(batch: Any, rows: Ints) -> Any:
    count = batch_rows(batch)

    def take(part: Any) -> Any:
        if isinstance(part, Tensor | np.ndarray):
            return part[rows] if part.ndim else part
        if isinstance(part, tuple | list) and len(part) == count and not list(tensors(part)):
            return [part[row] for row in rows]
        return _map_parts(take, part)

    return batch if np.array_equal(rows, np.arange(count)) else take(batch)


def device_of(model: nn.Module) -> torch.device:
    return next(chain(model.parameters(), model.buffers()), torch.empty(0)).device


def to_model(model: nn.Module, batch: Any) -> Any:
    """A copy of the batch on the model's device; a model may overwrite its inputs."""
    device = device_of(model)

    def move(tensor: Tensor) -> Tensor:
        too_wide = device.type == "mps" and tensor.dtype == torch.float64
        return (tensor.float() if too_wide else tensor).to(device, copy=True)

    return map_tensors(move, batch)


def standard_forward(model: nn.Module, batch: Any) -> tuple[Tensor, Tensor]:
    """The output and the target, for batches (*inputs, target) and dicts with labels."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    causal = _is_causal(model)
    if isinstance(batch, Mapping):
        key = next((key for key in _TARGET_KEYS if key in batch), None)
        if key is None and not (causal and "input_ids" in batch):
            raise InputError(
                f"The batch has the keys {list(batch)}, but no target: one of "
                f"{', '.join(_TARGET_KEYS)}.",
                _OWN_FORWARD,
            )
        inputs = [{name: value for name, value in batch.items() if name != key}]
        target = batch[key or "input_ids"]
    elif isinstance(batch, tuple | list) and len(batch) > 1:
        *inputs, target = batch
    else:
        raise InputError("A batch must be (inputs, target) or a dict with labels.", _OWN_FORWARD)

    if causal and getattr(target, "ndim", 2) < 2:
        raise InputError(
            "A language model's batch needs a row of tokens for each text, but this one is flat.",
            "If `data` is a list of rows and not of batches, put it in a DataLoader.",
        )
    if hasattr(model, "config") and isinstance(inputs[0], Mapping):
        inputs[0], target = _padded_on_the_right(inputs[0], target, model.config)
    if not causal:
        return logits_of(_call(model, inputs, target)), target
    mask = inputs[0].get("attention_mask") if isinstance(inputs[0], Mapping) else None
    target = target[:, 1:]
    if mask is not None:
        target = target.masked_fill((mask[:, 1:] == 0) | (mask[:, :-1] == 0), IGNORED)
    return logits_of(_call(model, inputs, target))[:, :-1], target


def logits_of(output: Any) -> Tensor:
    if isinstance(output, Mapping) and "logits" in output:
        output = output["logits"]
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    output = getattr(output, "logits", output)
    if not isinstance(output, Tensor):
        raise InputError(f"The model returned a {type(output).__name__}, not logits.", _OWN_FORWARD)
    return output


def _padded_on_the_right(inputs: Mapping[str, Any], target: Any, config: Any) -> tuple[Any, Any]:
    """Padding on the left would shift a row's positions by the longest row of its batch."""
    mask = inputs.get("attention_mask")
    if not isinstance(mask, Tensor) or mask.ndim != 2 or mask[:, 0].all():
        return inputs, target
    length = mask.shape[1]
    starts = (mask != 0).long().argmax(1, keepdim=True)
    order = (torch.arange(length, device=mask.device) + starts) % length
    rows = torch.arange(len(mask), device=mask.device)[:, None]

    def moved(values: Any, name: str) -> Any:
        fits = isinstance(values, Tensor) and values.shape[:2] == mask.shape
        return values[rows, order] if fits and not name.startswith(_NOT_BY_TOKEN) else values

    # A decoder's labels, and a row's several real or yes-or-no targets, do not follow the tokens.
    if not (
        getattr(config, "is_encoder_decoder", False) or torch.as_tensor(target).is_floating_point()
    ):
        target = moved(target, "labels")
    return {name: moved(values, name) for name, values in inputs.items()}, target


def _call(model: nn.Module, inputs: list[Any], target: Any) -> Any:
    dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), None)
    inputs = map_tensors(lambda x: x.to(dtype=dtype) if x.is_floating_point() else x, inputs)
    if len(inputs) > 1 or not isinstance(inputs[0], Mapping):
        return model(*inputs)
    named = {name: value for name, value in inputs[0].items() if isinstance(value, Tensor)}
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False) and target.ndim == 2:
        return model(**named, labels=target, return_dict=True)  # The decoder reads the labels.
    parameters = inspect.signature(model.forward).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return model(**named)
    if known := {name: value for name, value in inputs[0].items() if name in parameters}:
        return model(**known)
    if len(named) == 1:
        return model(*named.values())
    raise InputError(f"The model takes none of the batch's keys, {list(named)}.", _OWN_FORWARD)


def _is_causal(model: Any) -> bool:
    """Whether this is a Hugging Face model whose logits predict the next token."""
    return hasattr(model, "can_generate") and (
        model.can_generate() and not model.config.is_encoder_decoder
    )


def _map_parts(change: Callable[[Any], Any], batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {name: change(part) for name, part in batch.items()}
    if isinstance(batch, tuple | list):
        return getattr(batch, "_make", type(batch))(map(change, batch))
    return batch


def _holds_text(values: Tensor | np.ndarray) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind not in "biufc"
