"""A network's last layer as a `LinearProblem`, and a safe step in it."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball, Region
from riskcert.core.arguments import check_positive
from riskcert.core.types import Floats, Seed
from riskcert.metrics.losses import Loss, as_loss
from riskcert.steps.decision import StepDecision
from riskcert.steps.envelope import Envelope
from riskcert.steps.safe_step import safe_step
from riskcert.torch.batches import Forward, as_floats, standard_forward
from riskcert.torch.copies import private_copy, replace_module
from riskcert.torch.features import WideLinear, find_layer, read_features
from riskcert.torch.holdout import as_holdout
from riskcert.torch.probe import probe
from riskcert.torch.running import Report, check_model, own_randomness, reporting
from riskcert.torch.saving import refuse_to_save, save_model


@dataclass(frozen=True, kw_only=True, eq=False)
class LastLayerDecision(StepDecision):
    """`model` is a copy of the network that serves the step; after a retain, an unchanged one."""

    model: nn.Module

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `model` as `MergeDecision.save` does, unless its weights alone are not enough."""
        if _needs_its_code(self.model):
            refuse_to_save()
        save_model(self.model, path, str(self))


@torch.inference_mode(False)
def last_layer_problem(
    model: nn.Module,
    data: Any,
    loss: str | Loss = "log",
    *,
    layer: str | None = None,
    norm_bound: float | None = None,
    target_range: Sequence[float] | None = None,
    groups: Any = None,
    forward: Forward = standard_forward,
    progress: bool | Report = True,
) -> LinearProblem:
    """The last layer as a problem for `riskcert.band` and `safe_step`, from one forward pass.

    X holds the layer's inputs and, if it has a bias, a column of ones. `theta` is its weight,
    transposed, with the bias as the last row; for one output it is a vector.

    `layer` names the `nn.Linear` whose output is the model's; by default it is the last one.
    `norm_bound` bounds the length of its input for every row of the population. It is derived
    where that input comes straight from a Tanh, Sigmoid or LayerNorm module.
    """
    check_model(model)
    loss, network = as_loss(loss), private_copy(model).eval()
    head = network.get_submodule(find_layer(network, layer))
    assert isinstance(head, nn.Linear)
    if norm_bound is not None:
        check_positive(norm_bound, "norm_bound")
    with reporting(progress) as report, own_randomness(network):
        holdout = as_holdout(data, report)
        if groups is not None:
            groups = holdout.column(groups, "`groups`")
        probe(network, holdout, forward)
        X, y, derived = read_features(network, head, holdout, forward, report)
    if norm_bound is None and math.isfinite(derived):
        norm_bound = derived
    theta = as_floats(head.weight).T
    if head.bias is not None:
        theta = np.vstack([theta, as_floats(head.bias)])
        norm_bound = norm_bound and math.hypot(norm_bound, 1.0)
    outputs = head.out_features
    return LinearProblem(
        X,
        y,
        theta[:, 0] if outputs == 1 else theta,
        loss,
        norm_bound=norm_bound,
        target_range=target_range,
        groups=groups,
        classes=range(outputs) if outputs > 1 else None,
    )


@torch.inference_mode(False)
def certify_last_layer(
    model: nn.Module,
    data: Any,
    loss: str | Loss = "log",
    *,
    region: Region | float = 1.0,
    alpha: float = 0.05,
    margin: float = 0.0,
    guard: bool = False,
    method: str = "auto",
    rng: Seed = 0,
    layer: str | None = None,
    **options: Any,
) -> LastLayerDecision:
    """`riskcert.safe_step` on the last layer, within a `region` or a ball of that radius.

    `options` are those of `last_layer_problem`. With `guard` no `norm_bound` is needed, and the
    returned model keeps the old layer for inputs unlike the holdout's. `model` is never changed.

    Guarantee: P(true change <= upper) >= 1 - alpha, up to single-precision rounding in the layer.
    Assumed: rows (or groups) are i.i.d., and the network was trained without them.
    """
    region = region if isinstance(region, Region) else Ball(region)
    problem = last_layer_problem(model, data, loss, layer=layer, **options)
    found = safe_step(problem, region, alpha, margin, rng, guard=guard, method=method)
    updated = private_copy(model)
    if found.released:
        name = find_layer(updated, layer)
        old = updated.get_submodule(name)
        assert isinstance(old, nn.Linear)
        head: nn.Module = _linear(old, found.theta)
        if found.guard is not None:
            head = GuardedLinear(head, _linear(old, found.incumbent), found.guard)
        replace_module(updated, old, head)
        updated = updated if name else head
        for module in updated.modules():
            if hasattr(module, "save_pretrained") and _needs_its_code(module):
                vars(module)["save_pretrained"] = refuse_to_save
    decided = {field.name: getattr(found, field.name) for field in fields(found)}
    return LastLayerDecision(**decided, model=updated.eval())


class GuardedLinear(nn.Module):
    """The `updated` layer for inputs inside the guard, and the `incumbent` elsewhere."""

    def __init__(self, updated: nn.Module, incumbent: nn.Linear, guard: Envelope) -> None:
        super().__init__()
        self.updated, self.incumbent, self.guard = updated, incumbent, guard

    def forward(self, input: Tensor) -> Tensor:
        before = self.incumbent(input)
        X = as_floats(input).reshape(-1, input.shape[-1])
        if self.incumbent.bias is not None:
            X = np.column_stack([X, np.ones(len(X))])
        inside = self.guard.holds(X, as_floats(before).reshape(len(X), -1))
        served = torch.as_tensor(inside, device=input.device).reshape(*input.shape[:-1], 1)
        return torch.where(served, self.updated(input), before)


def _needs_its_code(model: nn.Module) -> bool:
    return any(isinstance(module, GuardedLinear | WideLinear) for module in model.modules())


def _linear(like: nn.Linear, theta: Floats) -> nn.Linear:
    dtype = torch.promote_types(like.weight.dtype, torch.float32)
    kind = nn.Linear if dtype == like.weight.dtype else WideLinear
    layer = kind(like.in_features, like.out_features, like.bias is not None, device="meta")
    values = torch.tensor(theta.reshape(len(theta), -1), dtype=dtype).to(like.weight.device)
    layer.weight = nn.Parameter(values[: like.in_features].T.contiguous())
    if like.bias is not None:
        layer.bias = nn.Parameter(values[-1].clone())
    return layer
