"""Fine-tunes in the forms in which people keep them."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from riskcert.core.errors import InputError
from riskcert.data.labels import class_key

Source = nn.Module | Mapping[str, Any] | str | os.PathLike[str]

_WRAPPERS = re.compile(r"^(module\.|base_model\.model\.)+|_orig_mod\.")


@dataclass(frozen=True)
class Delta:
    """A task vector: tensors to add to those of the base model.

    Parameters
    ----------
    source : module, state dict or path
        The tensors, under the base model's names. A path names safetensors.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import Delta, certify_merge
    >>> base = torch.nn.Linear(1, 2)
    >>> data = torch.zeros(50, 1), torch.ones(50, dtype=torch.long)
    >>> lean = Delta({"bias": torch.tensor([-9.0, 9.0])})
    >>> certify_merge(base, {"lean": lean}, data, "brier", weights=[1], margin=-0.5).weights
    {'lean': 1.0}
    """

    source: Source


@dataclass(frozen=True)
class Lora:
    """Low-rank factors NAME.lora_A and NAME.lora_B, which add `scaling`·B·A to NAME.weight.

    A folder that PEFT saved, or a `PeftModel`, needs no such wrapper.

    Parameters
    ----------
    source : state dict or path
        The factors. Any other tensor among them replaces the base model's.
    scaling : float, optional
        LoRA's alpha over its rank. The default is that of the adapter_config.json beside the
        file, or else 1.
    transposed : bool
        Whether the layers store their weights as (inputs, outputs). GPT-2's do, but those are
        recognised without it.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import Lora, certify_merge
    >>> base = torch.nn.Sequential(torch.nn.Linear(1, 2))
    >>> data = torch.ones(50, 1), torch.ones(50, dtype=torch.long)
    >>> factors = {"0.lora_A": torch.ones(1, 1), "0.lora_B": torch.tensor([[-1.0], [1.0]])}
    >>> lora = Lora(factors, scaling=16 / 2)
    >>> certify_merge(base, {"lora": lora}, data, "brier", weights=[1], margin=-0.5).weights
    {'lora': 1.0}
    """

    source: Source
    scaling: float | None = None
    transposed: bool = False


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


def saved_config(source: Any, name: str) -> dict[str, Any]:
    """The JSON file of this name in a folder, or beside a file; empty if there is none."""
    if not isinstance(source, str | os.PathLike):
        return {}
    file = (Path(source).parent if Path(source).is_file() else Path(source)) / name
    try:
        return dict(json.loads(file.read_text("utf-8"))) if file.is_file() else {}
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {str(file)!r} ({error}).", "Save it again.") from None


def check_class_names(models: Mapping[str, Any]) -> None:
    """Hugging Face models name their outputs, and those that do must agree."""
    named: dict[tuple[str, ...], str] = {}
    for label, model in models.items():
        names = getattr(getattr(model, "config", None), "id2label", None)
        names = names or saved_config(model, "config.json").get("id2label") or {}
        classes = tuple(class_key(names[key]) for key in sorted(names, key=int))
        if not all(name.startswith("label_") for name in classes):
            named.setdefault(classes, label)
    if len(named) > 1:
        (one, first), (other, second), *_ = named.items()
        raise InputError(
            f"The classes are {list(one[:5])} in {first} but {list(other[:5])} in {second}.",
            "If the order differs, reorder that model's outputs and its config.id2label.",
            "If only the spelling differs, give both one config.id2label.",
        )


def read_tensors(source: Any, label: str) -> dict[str, Tensor]:
    if isinstance(source, str | os.PathLike):
        source = _load(Path(source), label)
    elif isinstance(source, nn.Module):
        source = source.state_dict()
    pairs = source.items() if isinstance(source, Mapping) else ()
    state = {plain_name(key): value.detach() for key, value in pairs if isinstance(value, Tensor)}
    if not state:
        raise InputError(
            f"{label} holds no tensors.",
            "Give a module, a state dict, or the path of a safetensors file or a folder of them.",
        )
    return state


def _load(path: Path, label: str) -> dict[str, Tensor]:
    state: dict[str, Tensor] = {}
    for file in sorted(path.glob("*.safetensors")) if path.is_dir() else [path]:
        try:
            shard = load_file(file)
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"Cannot read {label} from {str(file)!r} as safetensors ({error}).",
                "For a PyTorch checkpoint, pass torch.load(path, weights_only=True).",
            ) from None
        if repeated := state.keys() & shard.keys():
            raise InputError(
                f"{min(repeated)!r} is in two files of {str(path)!r}.", "Name one file."
            )
        state |= shard
    return state


def plain_name(name: str) -> str:
    """Without the prefixes that DataParallel, torch.compile and PEFT add."""
    return _WRAPPERS.sub("", name)
