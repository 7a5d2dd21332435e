"""Building merges, and the incumbent, as private copies of the caller's models."""

import os
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from riskcert.core.errors import InputError
from riskcert.torch.adapters import (
    holds_adapter,
    with_adapter_folded_in,
    with_adapter_left_out,
    wraps,
)
from riskcert.torch.copies import private_copy, untie
from riskcert.torch.fine_tunes import Delta, Lora, check_class_names, saved_config
from riskcert.torch.layout import FineTune, Layout
from riskcert.torch.running import check_model


class MergeBuilder:
    """Builds base + Σ weight·(fine-tune − base), and the `incumbent` that it must beat.

    `notes` say how a base that holds an adapter was read.
    """

    def __init__(self, base: nn.Module, fine_tunes: dict[str, Any], incumbent: Any) -> None:
        labelled = {f"the fine-tune {name!r}": given for name, given in fine_tunes.items()}
        check_class_names({"the base model": base, "the incumbent": incumbent} | labelled)
        self.notes: list[str] = []
        if incumbent is base and any(wraps(given, base) for given in labelled.values()):
            incumbent = None
        for label, given in [*labelled.items(), ("the incumbent", incumbent)]:
            alone = given is base and len(labelled) == 1 and given is not incumbent
            if holds_adapter(base) and (alone or wraps(given, base)):
                base = with_adapter_left_out(base, label)
                self.notes = [f"The base model is {label} without its adapter."]
        self._given_base = base
        if holds_adapter(base):
            base = with_adapter_folded_in(base, "the base model")
            self.notes = ["The base model includes the adapter that it holds."]
        self._base, self._layout = base, Layout(base)
        self._buffers = {name for name, _ in base.named_buffers(remove_duplicate=False)}
        self.fine_tunes = [self._read(given, label) for label, given in labelled.items()]
        self._incumbent = self._served(incumbent, fine_tunes)

    def build(self, weights: Sequence[float]) -> nn.Module:
        """A new model in evaluation mode. The same weights always give the same bits."""
        return self._merge([part for part in zip(weights, self.fine_tunes, strict=True) if part[0]])

    def incumbent(self) -> nn.Module:
        """A new copy of the incumbent, in evaluation mode."""
        if isinstance(self._incumbent, FineTune):
            return self._merge([(1.0, self._incumbent)])
        return private_copy(self._incumbent).eval()

    def _served(self, incumbent: Any, fine_tunes: dict[str, Any]) -> nn.Module | FineTune:
        if incumbent is None:
            return self._given_base
        if isinstance(incumbent, str) and incumbent in fine_tunes:
            incumbent = fine_tunes[incumbent]
        if hasattr(self._base, "config_class") and saved_config(incumbent, "config.json"):
            incumbent = _loaded(incumbent, self._base)
        if isinstance(incumbent, nn.Module):
            check_model(incumbent)
            return incumbent
        if isinstance(incumbent, str) and not os.path.exists(incumbent):
            raise InputError(
                f"`incumbent` is {incumbent!r}, which is no path, nor one of {list(fine_tunes)}.",
                "Give the model that is served, its folder, or its name among the fine-tunes.",
            )
        return self._read(incumbent, "the incumbent")

    def _read(self, given: Any, label: str) -> FineTune:
        if self._given_base is not self._base:
            if isinstance(given, Lora | Delta) or saved_config(given, "adapter_config.json"):
                raise InputError(
                    f"The base model already holds an adapter, and {label} could either replace "
                    "it or go on top of it.",
                    "To replace it, pass a base model without it, and the model that holds it as "
                    "`incumbent`. get_peft_model changes the model that it is given, so load the "
                    "base model again.",
                    "To go on top of it, pass base.merge_and_unload() as the base model.",
                )
            if isinstance(given, dict) and given.keys() <= self._given_base.state_dict().keys():
                state, given = given, private_copy(self._given_base)
                given.load_state_dict(state, strict=False)
        return self._layout.read(given, label)

    def _merge(self, parts: Sequence[tuple[float, FineTune]]) -> nn.Module:
        # Buffers are never extrapolated, which could make a running variance negative.
        positive = [(weight, tune) for weight, tune in parts if weight > 0]
        total = max(sum(weight for weight, _ in positive), 1.0)
        averaged = [(weight / total, tune) for weight, tune in positive]
        model = private_copy(self._base)
        for name in sorted({name for _, tune in parts for name in tune.untied}):
            layer, _, parameter = name.rpartition(".")
            untie(model, model.get_submodule(layer), parameter)
        state = model.state_dict()
        for name, base in self._layout.tensors.items():
            mixed = averaged if name in self._buffers else parts
            if changing := [(weight, tune) for weight, tune in mixed if tune.changes(name)]:
                state[name].copy_(_merged(name, base, changing))
        return model.eval()


def _loaded(folder: str | os.PathLike[str], base: Any) -> nn.Module:
    """A saved incumbent keeps its own configuration and precision, as it does in service."""
    import transformers

    [name, *_] = saved_config(folder, "config.json").get("architectures") or [""]
    kind = type(base) if name in ("", type(base).__name__) else getattr(transformers, name, None)
    remedy = "Load the model as it is served, and pass that as `incumbent`."
    if kind is None or not os.path.isdir(folder):
        raise InputError(f"Cannot load the incumbent, a {name}, from {folder}.", remedy)
    try:
        model, info = kind.from_pretrained(folder, dtype="auto", output_loading_info=True)
    except OSError as error:
        raise InputError(f"Cannot load the incumbent from {folder} ({error}).", remedy) from None
    if info["missing_keys"]:
        raise InputError(f"The incumbent in {folder} lacks {min(info['missing_keys'])!r}.", remedy)
    return model.to(base.device)


def _merged(name: str, base: Tensor, parts: Sequence[tuple[float, FineTune]]) -> Tensor:
    if not (base.is_floating_point() or base.is_complex()):
        # Counts and indices have no average: they come from the heaviest fine-tune.
        return max(parts, key=lambda part: part[0])[1].values.get(name, base)
    start = base.float() if base.element_size() < 4 else base
    # In this form a single weight of one gives that fine-tune exactly.
    merged = start * (1 - sum(weight for weight, tune in parts if name in tune.values))
    for weight, tune in parts:
        for term in tune.values.get(name), tune.delta(name, start):
            if term is not None:
                merged.add_(term.to(start), alpha=weight)
    return merged.where(start.isfinite(), start)  # Attention masks hold infinities.
