"""PEFT's adapters: which settings are accepted, and a model with its adapter folded in or left out.

Many settings change what an adapter computes without changing the names of its tensors. So a
setting is accepted only if a test compares its logits with PEFT's own, and any other is refused.
"""

import re
from collections.abc import Mapping
from typing import Any

from torch import nn

from riskcert.core.errors import InputError
from riskcert.torch.copies import GATE_IT, forget_ties, private_copy, replace_module, untie

# These have no effect on a trained adapter in evaluation mode, or show in its tensors' names.
_INERT = {
    *("auto_mapping", "base_model_name_or_path", "peft_version", "revision", "task_type"),
    *("inference_mode", "lora_dropout", "megatron_core", "qalora_group_size"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"),
}
_CHECKED = _INERT | {
    *("peft_type", "r", "lora_alpha", "use_rslora", "fan_in_fan_out", "init_lora_weights"),
    *("bias", "lora_bias", "modules_to_save"),
}
_CHECKED_WHEN_LOADED = _CHECKED | {"use_dora", "rank_pattern", "alpha_pattern"}
_PLAIN_STARTS = re.compile("True|False|gaussian|orthogonal")
_STARTS_THAT_CHANGE_THE_BASE = re.compile(r"pissa(_niter_\d+)?|olora")
_LAYERS = ("Linear", "Embedding", "Conv1D", "Conv1d", "Conv2d", "Conv3d")


def check_saved_settings(config: Mapping[str, Any], label: str) -> None:
    """Refuse an adapter_config.json unless its adapter just adds scaling·B·A to some weights."""
    if setting := _unchecked(config, loaded=False):
        load = (
            "Pass peft.PeftModel.from_pretrained(copy.deepcopy(base), folder) in place of the "
            "folder, so that PEFT itself applies the setting."
        )
        raise InputError(
            f"The adapter of {label} has {setting}, so it is not a plain LoRA adapter.",
            GATE_IT if _unchecked(config, loaded=True) else load,
        )


def holds_adapter(model: Any) -> bool:
    """Whether this is a `PeftModel`, or a model into which PEFT has put an adapter."""
    return isinstance(model, nn.Module) and bool(_configs(model))


def wraps(fine_tune: Any, base: nn.Module) -> bool:
    """Whether `fine_tune` was made by `get_peft_model(base, ...)`, which changes `base` too."""
    return hasattr(fine_tune, "get_base_model") and fine_tune.get_base_model() is base


def with_adapter_folded_in(model: nn.Module, label: str) -> nn.Module:
    """A plain copy of the model that computes what it does with its active adapter."""
    for config in _configs(model):
        if setting := _unchecked(config, loaded=True):
            raise InputError(
                f"The adapter of {label} has {setting}, so it cannot be merged as a change to the "
                "base model's weights.",
                GATE_IT,
            )
    return _plain_copy(model, label, fold=True)


def with_adapter_left_out(model: nn.Module, label: str) -> nn.Module:
    """A plain copy of the model as it was before PEFT gave it an adapter."""
    for config in _configs(model):
        trains_base = config.get("bias", "none") != "none"
        if trains_base or not _PLAIN_STARTS.fullmatch(str(config.get("init_lora_weights"))):
            raise InputError(
                f"The base model is the one inside {label}, whose adapter has changed the base "
                "model's own weights, so the original is lost.",
                "Load the base model again, and pass that.",
            )
    return _plain_copy(model, label, fold=False)


def _configs(model: nn.Module) -> list[dict[str, Any]]:
    holder = next((module for module in model.modules() if hasattr(module, "peft_config")), None)
    configs: Any = getattr(holder, "peft_config", {})
    return [config.to_dict() for config in configs.values()]


def _unchecked(config: Mapping[str, Any], loaded: bool) -> str | None:
    """The first setting that is not known to be read as PEFT reads it."""
    kind, start = config.get("peft_type"), str(config.get("init_lora_weights", True))
    if kind != "LORA":
        return f"peft_type={getattr(kind, 'value', kind)!r}"
    if not (
        _PLAIN_STARTS.fullmatch(start) or (loaded and _STARTS_THAT_CHANGE_THE_BASE.fullmatch(start))
    ):
        return f"init_lora_weights={start!r}"
    checked = _CHECKED_WHEN_LOADED if loaded else _CHECKED
    return next((f"{k}={v!r}" for k, v in config.items() if v and k not in checked), None)


def _plain_copy(model: nn.Module, label: str, fold: bool) -> nn.Module:
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import ModulesToSaveWrapper

    plain: Any = private_copy(model)
    plain = plain.get_base_model() if hasattr(plain, "get_base_model") else plain
    head = plain.get_output_embeddings() if hasattr(plain, "get_output_embeddings") else None
    was_tied = _is_tied(plain, getattr(head, "original_module", head))
    layer: Any
    for name, wrapper in list(plain.named_modules()):
        if isinstance(wrapper, ModulesToSaveWrapper):
            active = [key for key in wrapper.active_adapters if key in wrapper.modules_to_save]
            used = fold and active and not wrapper.disable_adapters
            layer = wrapper.modules_to_save[active[0]] if used else wrapper.original_module
        elif isinstance(wrapper, BaseTunerLayer):
            layer = wrapper.get_base_layer()
            if type(wrapper).__name__ not in _LAYERS or not layer.weight.is_floating_point():
                raise InputError(
                    f"In {label}, the adapter of {name!r} is on a {type(layer).__name__}, which "
                    "cannot be merged.",
                    GATE_IT,
                )
            if fold and any(vars(wrapper)["lora_bias"].values()) and layer.bias is None:
                raise InputError(
                    f"In {label}, the adapter gives {name!r} a new bias, so it cannot be merged.",
                    GATE_IT,
                )
            if not fold or wrapper.disable_adapters:
                if wrapper.merged:
                    wrapper.unmerge()
            elif not wrapper.merged:
                if _is_tied(plain, layer):  # The adapter acts on this layer alone.
                    untie(plain, layer, "weight")
                wrapper.merge()
        else:
            continue
        replace_module(plain, wrapper, layer)
    if was_tied and not _is_tied(plain, plain.get_output_embeddings()):
        forget_ties(plain)
    for module in plain.modules():  # Else save_pretrained would look for an adapter to save.
        vars(module).pop("peft_config", None)
        vars(module).pop("_hf_peft_config_loaded", None)
    return plain


def _is_tied(model: nn.Module, layer: Any) -> bool:
    weight = getattr(layer, "weight", None)
    return sum(p is weight for _, p in model.named_parameters(remove_duplicate=False)) > 1
