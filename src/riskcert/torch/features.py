"""What enters a network's last layer."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from riskcert.core.errors import InputError
from riskcert.torch.batches import Forward, as_floats, logits_of
from riskcert.torch.holdout import Holdout
from riskcert.torch.running import Report, outputs

_BOUNDED = (nn.Tanh, nn.Sigmoid, nn.LayerNorm)


class WideLinear(nn.Linear):
    """A single-precision layer in a half-precision model, which would round a small step away."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype))


def find_layer(model: nn.Module, name: str | None) -> str:
    names = [found for found, module in model.named_modules() if isinstance(module, nn.Linear)]
    if not names or name not in (None, *names):
        raise InputError(
            f"`layer` must name an nn.Linear, not {name!r}. The last are {names[-4:]}."
        )
    name = names[-1] if name is None else name
    head = model.get_submodule(name)
    linear = type(head).forward in (nn.Linear.forward, WideLinear.forward)
    if not linear or head._forward_hooks or head._forward_pre_hooks:
        raise InputError(
            f"The layer {name!r} has hooks or a forward method of its own, so its output may not "
            "be weight·input + bias.",
            "Fold those into a plain nn.Linear, or use certify_merge.",
        )
    return name


def read_features(
    network: nn.Module, head: nn.Linear, holdout: Holdout, forward: Forward, report: Report
) -> tuple[NDArray[Any], NDArray[Any], float]:
    """The head's inputs (and ones for a bias), the targets, and a bound on the inputs' length.

    The bound follows from the architecture alone, and may be infinite. `network` gains hooks.
    """
    calls: list[tuple[Tensor, Tensor, float]] = []
    latest: list[tuple[nn.Module, Tensor, int]] = []

    def note_bounded(module: nn.Module, _: Any, output: Tensor) -> None:
        latest[:] = [] if output.is_inference() else [(module, output, output._version)]

    def note_head(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        x = inputs[0]
        makers = [maker for maker, made, version in latest if made is x and version == x._version]
        calls.append((x, output.clone(), _length_bound(makers[0], x) if makers else math.inf))

    for module in network.modules():
        if type(module) in _BOUNDED:
            module.register_forward_hook(note_bounded, prepend=True)
    head.register_forward_hook(note_head)

    precision = np.float64 if head.weight.dtype == torch.float64 else np.float32
    X = np.ones((holdout.n, head.in_features + (head.bias is not None)), precision)
    targets, bound, done = [], 0.0, 0
    for output, target in outputs(network, holdout.batches(np.arange(holdout.n)), forward):
        logits = logits_of(output)
        if len(calls) != 1 or not _equal(calls[0][1], logits):
            raise InputError(
                "The last layer must run once, and its output must be the model's.",
                "Name that nn.Linear with `layer`, and take off any softmax or sigmoid after it.",
            )
        x, _, length = calls.pop()
        if x.numel() != len(x) * head.in_features:
            raise InputError(
                f"The last layer must see one vector per row, not the shape {tuple(x.shape)}.",
                "For a model that labels tokens, use certify_merge.",
            )
        X[done : done + len(x), : head.in_features] = as_floats(x).reshape(len(x), -1)
        targets.append(as_floats(torch.as_tensor(target)))
        bound, done = max(bound, length), done + len(x)
        report("Reading the features", done, holdout.n)
    return X, np.concatenate(targets), bound


def _length_bound(module: nn.Module, output: Tensor) -> float:
    length = math.sqrt(output.shape[-1])
    if isinstance(module, nn.LayerNorm):
        if module.weight is not None:
            length *= float(np.abs(as_floats(module.weight)).max())
        if module.bias is not None:
            length += float(np.linalg.norm(as_floats(module.bias)))
    return length * (1 + max(4 * torch.finfo(output.dtype).eps, 1e-4))


def _equal(one: Tensor, other: Tensor) -> bool:
    return one.numel() == other.numel() and np.array_equal(
        as_floats(one).ravel(), as_floats(other).ravel(), equal_nan=True
    )
