"""Copying a model, and changing the copy. The caller's own model is only ever read."""

import copy
import operator
from types import CellType, FunctionType, MethodType
from typing import Any

from torch import Tensor, nn

from riskcert.core.errors import InputError

GATE_IT = "Compute each row's loss under both models, and compare them with riskcert.gate."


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


def replace_module(model: nn.Module, old: nn.Module, new: nn.Module) -> None:
    """Put `new` wherever `model` holds `old`, which may be under several names."""
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if module is old and name:
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, new)


def untie(model: Any, layer: nn.Module, name: str) -> None:
    """Give a layer of `model` its own copy of a parameter that it shares with one other layer."""
    shared = layer.get_parameter(name)
    users = [m for _, m in model.named_modules(remove_duplicate=False) if _has(m, shared)]
    if len(users) > 2 or users.count(layer) > 1:
        raise InputError(
            f"An adapter changes one use of a {name} that the model has in {len(users)} places, "
            "so it cannot be merged as a change to the model's weights.",
            GATE_IT,
        )
    setattr(layer, name, copy.deepcopy(shared))
    forget_ties(model)


def forget_ties(model: Any) -> None:
    """Keep a Hugging Face model's head from being tied to anything again when it is loaded."""
    for module in model.modules():
        if getattr(getattr(module, "config", None), "tie_word_embeddings", False):
            module.config.tie_word_embeddings = False
            head = module.get_output_embeddings() if hasattr(module, "config_class") else None
            if head is not None and getattr(head, "bias", None) is not None:
                head.bias = copy.deepcopy(head.bias)


def _has(module: nn.Module, parameter: Tensor) -> bool:
    return any(own is parameter for own in module.parameters(recurse=False))
