"""Writing a certified model so that it loads again as it was certified."""

import os
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.torch.adapters import holds_adapter, with_adapter_folded_in

_VERDICT = "riskcert.txt"
_MODEL_FILES = ("*.safetensors", "*.bin", "*.index.json", "config.json", "adapter_config.json")
_WHOLE = "Save the whole module, with torch.save(decision.model, path)."


def save_model(model: nn.Module, path: str | os.PathLike[str], verdict: str) -> None:
    """A folder for a Hugging Face model, unless `path` ends in .safetensors; else one file."""
    if holds_adapter(model):  # An incumbent that was retained.
        model = with_adapter_folded_in(model, "the incumbent")
    if hasattr(model, "config_class") and Path(path).suffix != ".safetensors":
        _save_folder(model, Path(os.path.realpath(path)), verdict)
        return
    if Path(path).is_file() and not _is_ours(path):
        raise InputError(f"{path} exists, and riskcert did not save it.", "Give another name.")
    tensors = {  # Copies, since the format cannot hold tied tensors.
        name: value.to("cpu", copy=True).contiguous()
        for name, value in model.state_dict().items()
        if isinstance(value, Tensor)
    }
    with atomic_write(path) as file:
        file.write(safetensors.torch.save(tensors, {"format": "pt", "riskcert": verdict}))


def refuse_to_save(*_: Any, **__: Any) -> NoReturn:
    """Stands in for `save_pretrained` on a model whose weights alone would load as another."""
    raise InputError(
        "The last layer has a guard, or more precision than the rest of the model, and saved "
        "weights would load without that, as a model that was not certified.",
        _WHOLE,
    )


def _is_ours(path: str | os.PathLike[str]) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return "riskcert" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return not os.path.getsize(path)


def _save_folder(model: Any, folder: Path, verdict: str) -> None:
    earlier = [file for pattern in _MODEL_FILES for file in folder.glob(pattern)]
    if folder.is_file() or (earlier and not (folder / _VERDICT).is_file()):
        raise InputError(
            f"{folder} is a file, or holds a model that riskcert did not save.",
            "Give the name of a new folder.",
        )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as draft:
            model.save_pretrained(draft)
            _check_reloads(model, draft)
            Path(draft, _VERDICT).write_text(verdict + "\n", "utf-8")
            folder.mkdir(exist_ok=True)
            written = [file.replace(folder / file.name) for file in sorted(Path(draft).iterdir())]
        for file in set(folder.glob("model*.safetensors*")) - set(written):
            file.unlink()  # Shards of an earlier save would be loaded in place of these.
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot write {folder}: {error}.", "Choose a folder that is writable and has room."
        ) from None


def _check_reloads(model: Any, folder: str) -> None:
    with torch.random.fork_rng([]):
        loaded = type(model).from_pretrained(folder, dtype="auto").state_dict()
    for name, value in model.state_dict().items():
        if name not in loaded or not torch.equal(loaded[name].double(), value.cpu().double()):
            raise InputError(
                f"from_pretrained would not load {name!r} as it was certified.", _WHOLE
            )
