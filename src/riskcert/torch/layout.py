"""Lining up a fine-tune's tensors with those of the base model."""

import copy
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from riskcert.core.arguments import check_finite
from riskcert.core.errors import InputError
from riskcert.torch.adapters import check_saved_settings, holds_adapter, with_adapter_folded_in
from riskcert.torch.fine_tunes import Delta, Lora, Source, plain_name, read_tensors, saved_config

_FACTOR = re.compile(r"(.+)\.lora_(embedding_)?([AB])(?:\.default)?(\.bias)?(?:\.weight)?")
_PEFT_WRAPPERS = re.compile(r"\.(base_layer|modules_to_save(\.default)?)\.")


@dataclass
class FineTune:
    """What differs from the base, by the base's names.

    A tensor may get new `values`, and on top of those `deltas` or the product of two `factors`.
    `untied` names the tensors that change apart from those to which the base ties them.
    """

    values: dict[str, Tensor] = field(default_factory=dict)
    deltas: dict[str, Tensor] = field(default_factory=dict)
    factors: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    untied: set[str] = field(default_factory=set)

    def delta(self, name: str, like: Tensor) -> Tensor | None:
        if name in self.factors:
            left, right = self.factors[name]
            return (left.to(like) @ right.to(like)).reshape(like.shape)
        return self.deltas[name].to(like) if name in self.deltas else None

    def changes(self, name: str) -> bool:
        return name in self.values or name in self.deltas or name in self.factors


class Layout:
    """A model's saved `tensors`, and for each name the `aliases` that share its memory."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self.tensors: dict[str, Tensor] = {}
        self.aliases: dict[str, list[str]] = {}
        tied: dict[tuple[Any, ...], list[str]] = {}
        for name, tensor in model.state_dict().items():
            if isinstance(tensor, Tensor) and tensor.layout is torch.strided:
                place = (tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride())
                self.tensors[name], self.aliases[name] = tensor, tied.setdefault(place, [])
                self.aliases[name].append(name)
        self._names = {plain_name(name): name for name in self.tensors}
        self._unsaved = {plain_name(name) for name, _ in model.named_buffers()} - self._names.keys()

    def read(self, given: Source | Delta | Lora, label: str) -> FineTune:
        source = given.source if isinstance(given, Delta | Lora) else given
        if holds_adapter(source):
            if isinstance(given, Delta) or getattr(given, "scaling", None) is not None:
                raise InputError(
                    f"The adapter of {label} has settings of its own.", "Pass the model as it is."
                )
            folded = read_tensors(with_adapter_folded_in(source, label), label)  # type: ignore[arg-type]
            return self._replaced(folded, label, apart=folded.keys())
        state = read_tensors(source, label)
        if isinstance(given, Delta):
            deltas = self._lined_up(state, label)
            return FineTune(deltas={name: value for name, value in deltas.items() if value.any()})
        config = saved_config(source, "adapter_config.json")
        if isinstance(given, Lora) or (config and any(map(_FACTOR.fullmatch, state))):
            lora = given if isinstance(given, Lora) else Lora(source)
            return self._adapted(lora, config, state, label)
        if not state.keys() <= self._names.keys() | self._unsaved:
            if config:
                check_saved_settings(config, label)
            if isinstance(source, str | os.PathLike) and hasattr(self._model, "config_class"):
                state = _as_transformers_loads(state, self._model)
        return self._replaced(state, label)

    def _replaced(self, state: Mapping[str, Tensor], label: str, apart: Any = ()) -> FineTune:
        """The tensors named in `apart` are replaced alone, without those tied to them."""
        values = self._lined_up({k: v for k, v in state.items() if k not in apart}, label)
        values |= {self._name(k, label, v.shape): v for k, v in state.items() if k in apart}
        now = self.tensors | values
        return FineTune(
            values={name: v for name, v in values.items() if not _same(self.tensors[name], v)},
            untied={
                name
                for name in values
                if not all(_same(now[name], now[k]) for k in self.aliases[name] if k != name)
            },
        )

    def _lined_up(self, state: Mapping[str, Tensor], label: str) -> dict[str, Tensor]:
        lined_up: dict[str, Tensor] = {}
        for key in (key for key in state if key not in self._unsaved):
            name = self._name(key, label, state[key].shape)
            if name in lined_up and not _same(lined_up[name], state[key]):
                raise InputError(
                    f"The base model ties {self.aliases[name]}, but in {label} they differ.",
                    "Untie them in the base model.",
                )
            lined_up |= dict.fromkeys(self.aliases[name], state[key])
        return lined_up

    def _adapted(
        self, lora: Lora, config: Mapping[str, Any], state: Mapping[str, Tensor], label: str
    ) -> FineTune:
        scaling = _scaling(lora, config, label)
        layers: dict[tuple[str, bool], dict[str, Tensor]] = {}
        others: dict[str, Tensor] = {}
        for key, tensor in state.items():
            if found := _FACTOR.fullmatch(key):
                part = "bias" if found[4] else found[3]
                layers.setdefault((found[1], bool(found[2])), {})[part] = tensor
            elif ".original_module." not in key:  # PEFT runs its trained copy of that module.
                others[_PEFT_WRAPPERS.sub(".", key)] = tensor
        if not layers:
            raise InputError(f"{label} has no tensors named like NAME.lora_A.weight.")
        # PEFT trains copies of these modules, which are tied to nothing.
        copied = [f"{module}." for module in config.get("modules_to_save") or ()]
        tune = self._replaced(others, label, {k for k in others if any(m in k for m in copied)})
        for (layer, embedding), parts in layers.items():
            if not parts.keys() >= {"A", "B"}:
                raise InputError(f"{label} needs both lora_A and lora_B for {layer!r}.")
            name = self._name(f"{layer}.weight", label)
            weight, module = self.tensors[name], self._model.get_submodule(name[: -len(".weight")])
            if not weight.is_floating_point() or weight.element_size() < 2:
                raise InputError(
                    f"{label} adapts {name!r}, which is quantised in the base model.",
                    "Load the base model without quantisation.",
                )
            left, right = scaling * parts["B"].flatten(1).float(), parts["A"].flatten(1)
            if embedding or lora.transposed or type(module).__name__ == "Conv1D":
                left, right = right.T, left.T
            if (len(left), right.shape[1]) != weight.flatten(1).shape:
                raise self._misshapen(name, (len(left), right.shape[1]), label)
            tune.factors[name] = left, right
            if "bias" in parts:
                bias = self._name(f"{layer}.bias", label, parts["bias"].shape)
                tune.deltas[bias] = scaling * parts["bias"].float()
        tune.untied |= {n for n in [*tune.factors, *tune.deltas] if len(self.aliases[n]) > 1}
        return tune

    def _name(self, key: str, label: str, shape: tuple[int, ...] | None = None) -> str:
        if key not in self._names:
            raise InputError(
                f"{label} has a tensor {key!r} that the base model lacks; its names are like "
                f"{next(iter(self._names), '')!r}.",
                "Load the fine-tune into a model of the same class, and pass that.",
                "If these are LoRA factors, wrap them in Lora(tensors, scaling=alpha / rank).",
            )
        name = self._names[key]
        if shape is not None and shape != self.tensors[name].shape:
            raise self._misshapen(name, tuple(shape), label)
        return name

    def _misshapen(self, name: str, shape: tuple[int, ...], label: str) -> InputError:
        return InputError(
            f"{name!r} has shape {shape} in {label} but {tuple(self.tensors[name].shape)} in the "
            "base model. Only models of one architecture can be merged."
        )


def _scaling(lora: Lora, config: Mapping[str, Any], label: str) -> float:
    if not config:
        scaling = 1.0 if lora.scaling is None else lora.scaling
    else:
        check_saved_settings(config, label)
        rank = config.get("r", 8)  # PEFT's default, as for alpha.
        scaling = config.get("lora_alpha", 8) / (rank**0.5 if config.get("use_rslora") else rank)
        if lora.scaling is not None and not math.isclose(lora.scaling, scaling):
            raise InputError(
                f"{label} is given the scaling {lora.scaling:g}, but its adapter_config.json "
                f"says {scaling:g}.",
                "Pass the folder as it is. To try it at other strengths, give `scales`.",
            )
    check_finite(scaling, "A Lora's scaling")
    return scaling


def _as_transformers_loads(state: dict[str, Tensor], base: Any) -> dict[str, Tensor]:
    """Some architectures are saved under other names and shapes than they have in memory."""
    model, info = type(base).from_pretrained(
        None,
        config=copy.deepcopy(base.config),
        state_dict=dict(state),
        dtype=base.dtype,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    if info["unexpected_keys"] or info["mismatched_keys"]:
        return state  # It is no fine-tune of this model, as its names will show.
    return {k: v for k, v in model.state_dict().items() if k not in info["missing_keys"]}


def _same(one: Tensor, other: Tensor) -> bool:
    return torch.equal(one, other.to(one))
