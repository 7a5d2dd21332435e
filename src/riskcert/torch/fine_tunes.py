"""Fine-tunes in the forms people keep them, lined up with the tensors of the base model."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from riskcert.core.arguments import check_finite
from riskcert.core.errors import InputError

Source = nn.Module | Mapping[str, Any] | str | os.PathLike[str]

_WRAPPERS = re.compile(r"^(module\.|base_model\.model\.)+|_orig_mod\.")
_FACTOR = re.compile(r"(.+)\.lora_(embedding_)?([AB])(?:\.default)?(?:\.weight)?")
_OTHER_ADAPTERS = ("use_dora", "rank_pattern", "alpha_pattern", "lora_bias", "target_parameters")


@dataclass(frozen=True)
class Delta:
    """A task vector: tensors to add to those of the base model."""

    source: Source


@dataclass(frozen=True)
class Lora:
    """Low-rank factors NAME.lora_A and NAME.lora_B, which add `scaling`·B·A to NAME.weight.

    `scaling` is LoRA's alpha over its rank. `transposed` is for layers that store their weight
    as (inputs, outputs), as GPT-2's do. Any other tensor replaces the base model's.
    """

    source: Source
    scaling: float = 1.0
    transposed: bool = False


@dataclass
class FineTune:
    """What differs from the base, by the base's names: new `values`, or `deltas` to add."""

    values: dict[str, Tensor] = field(default_factory=dict)
    deltas: dict[str, Tensor] = field(default_factory=dict)
    factors: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """A delta that is the product of two matrices."""

    def delta(self, name: str, like: Tensor) -> Tensor | None:
        if name in self.factors:
            left, right = self.factors[name]
            return (left.to(like) @ right.to(like)).reshape(like.shape)
        return self.deltas[name].to(like) if name in self.deltas else None

    def changes(self, name: str) -> bool:
        return name in self.values or name in self.deltas or name in self.factors


class Layout:
    """A model's saved tensors. Tied ones go by the first of their names, and list the `aliases`."""

    def __init__(self, model: nn.Module) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.aliases: dict[str, list[str]] = {}
        self._names: dict[str, str] = {}
        first: dict[tuple[Any, ...], str] = {}
        for name, tensor in model.state_dict().items():
            if isinstance(tensor, Tensor) and tensor.layout is torch.strided:
                place = (tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride())
                self._names[_plain(name)] = own = first.setdefault(place, name)
                self.tensors.setdefault(own, tensor)
                self.aliases.setdefault(own, []).append(name)
        self._unsaved = {_plain(name) for name, _ in model.named_buffers()} - self._names.keys()

    def read(self, given: Source | Delta | Lora, label: str) -> FineTune:
        given = _recognised(given, label)
        state = _state(given.source if isinstance(given, Delta | Lora) else given, label)
        factors = dict(self._factors(given, state, label)) if isinstance(given, Lora) else {}
        if isinstance(given, Lora):
            state = {key: value for key, value in state.items() if not _FACTOR.fullmatch(key)}
        lined_up: dict[str, Tensor] = {}
        for key, tensor in state.items():
            if key in self._unsaved:
                continue
            name = self._name(key, label)
            if tensor.shape != self.tensors[name].shape:
                raise self._misshapen(name, tuple(tensor.shape), label)
            if name in lined_up and not _same(lined_up[name], tensor):
                raise InputError(
                    f"The base model ties {key!r} to {name!r}, but in {label} they differ. Untie "
                    "them in the base model."
                )
            lined_up[name] = tensor
        if isinstance(given, Delta):
            return FineTune(deltas={name: v for name, v in lined_up.items() if v.any()})
        changed = {name: v for name, v in lined_up.items() if not _same(self.tensors[name], v)}
        return FineTune(values=changed, factors=factors)

    def _factors(
        self, lora: Lora, state: Mapping[str, Tensor], label: str
    ) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
        check_finite(lora.scaling, "A Lora's scaling")
        layers: dict[tuple[str, bool], dict[str, Tensor]] = {}
        for found in filter(None, map(_FACTOR.fullmatch, state)):
            layers.setdefault((found[1], bool(found[2])), {})[found[3]] = state[found[0]]
        if not layers:
            raise InputError(f"{label} has no tensors named like NAME.lora_A.weight.")
        for (layer, embedding), pair in layers.items():
            if len(pair) < 2:
                raise InputError(f"{label} needs both lora_A and lora_B for {layer!r}.")
            name = self._name(f"{layer}.weight", label)
            left, right = lora.scaling * pair["B"].flatten(1).float(), pair["A"].flatten(1)
            if embedding or lora.transposed:
                left, right = right.T, left.T
            if (len(left), right.shape[1]) != self.tensors[name].flatten(1).shape:
                raise self._misshapen(name, (len(left), right.shape[1]), label)
            yield name, (left, right)

    def _name(self, key: str, label: str) -> str:
        if key not in self._names:
            raise InputError(
                f"{label} has a tensor {key!r} that the base model lacks; its names are like "
                f"{next(iter(self._names), '')!r}. Load the fine-tune into a model of the same "
                "class and pass that, or wrap LoRA factors in Lora(...)."
            )
        return self._names[key]

    def _misshapen(self, name: str, shape: tuple[int, ...], label: str) -> InputError:
        return InputError(
            f"{name!r} has shape {shape} in {label} but {tuple(self.tensors[name].shape)} in the "
            "base model. Only models of one architecture can be merged."
        )


def by_name(fine_tunes: Any) -> dict[str, Any]:
    """From a mapping of names, a sequence, or one fine-tune on its own."""
    if isinstance(fine_tunes, nn.ModuleDict):
        return dict(fine_tunes.items())
    if isinstance(fine_tunes, Mapping) and not any(map(torch.is_tensor, fine_tunes.values())):
        return {str(name): given for name, given in fine_tunes.items()}
    if isinstance(fine_tunes, Sequence | Iterator | ValuesView | nn.ModuleList) and not isinstance(
        fine_tunes, str
    ):
        return {f"fine_tune_{index}": given for index, given in enumerate(fine_tunes)}
    return {"fine_tune": fine_tunes}


def _recognised(given: Source | Delta | Lora, label: str) -> Source | Delta | Lora:
    """A folder that PEFT saved, as the `Lora` that its settings describe."""
    if not isinstance(given, str | os.PathLike):
        return given
    settings = Path(given, "adapter_config.json")
    if not settings.is_file():
        return given
    config = json.loads(settings.read_text("utf-8"))
    if config.get("peft_type") != "LORA" or any(map(config.get, _OTHER_ADAPTERS)):
        raise InputError(
            f"{label} is not a plain LoRA adapter of one rank. Merge it into a copy of the base "
            "model with merge_and_unload(), and pass that."
        )
    rank = math.sqrt(config["r"]) if config.get("use_rslora") else config["r"]
    return Lora(given, config["lora_alpha"] / rank, bool(config.get("fan_in_fan_out")))


def _state(source: Any, label: str) -> dict[str, Tensor]:
    if isinstance(source, str | os.PathLike):
        source = _load(Path(source), label)
    elif isinstance(source, nn.Module):
        source = source.state_dict()
    pairs = source.items() if isinstance(source, Mapping) else ()
    state = {_plain(key): value.detach() for key, value in pairs if isinstance(value, Tensor)}
    if not state:
        raise InputError(
            f"{label} holds no tensors. A fine-tune is a module, a state dict, or the path of a "
            "safetensors file or of a folder of them."
        )
    return state


def _load(path: Path, label: str) -> dict[str, Tensor]:
    state: dict[str, Tensor] = {}
    for file in sorted(path.glob("*.safetensors")) if path.is_dir() else [path]:
        try:
            shard = load_file(file)
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"Cannot read {label} from {str(file)!r} as safetensors ({error}). For a PyTorch "
                "checkpoint, pass torch.load(path, weights_only=True)."
            ) from None
        if repeated := state.keys() & shard.keys():
            raise InputError(f"{min(repeated)!r} is in two files of {str(path)!r}. Name one file.")
        state |= shard
    return state


def _plain(name: str) -> str:
    """Without the prefixes that DataParallel, torch.compile and PEFT add."""
    return _WRAPPERS.sub("", name)


def _same(one: Tensor, other: Tensor) -> bool:
    return torch.equal(one, other.to(one))
