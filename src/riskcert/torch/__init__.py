"""Certified updates to PyTorch models. See docs/torch.md."""

try:
    import safetensors as _safetensors  # noqa: F401
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"riskcert.torch needs torch and safetensors, but {error.name} is missing. Install "
        "riskcert with its torch extra: pip install '.[torch]' in its folder.",
        name=error.name,
    ) from error

from riskcert.torch.certify_merge import certify_merge
from riskcert.torch.decision import MergeDecision
from riskcert.torch.fine_tunes import Delta, Lora
from riskcert.torch.jets import AutogradLoss, AutogradProblem
from riskcert.torch.last_layer import LastLayerDecision, certify_last_layer, last_layer_problem

__all__ = [
    "AutogradLoss",
    "AutogradProblem",
    "Delta",
    "LastLayerDecision",
    "Lora",
    "MergeDecision",
    "certify_last_layer",
    "certify_merge",
    "last_layer_problem",
]
