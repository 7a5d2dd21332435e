"""A network's last layer as a `LinearProblem`, and a safe step in it."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riskcert.bands.envelope import Envelope
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Ball, Region
from riskcert.core.arguments import check_positive
from riskcert.core.types import Floats, Seed
from riskcert.core.verdict import Verdict
from riskcert.metrics.losses import Loss, as_loss
from riskcert.report.merge import last_layer_verdict
from riskcert.steps.decision import StepDecision
from riskcert.steps.safe_step import safe_step
from riskcert.torch.batches import Forward, as_floats, standard_forward
from riskcert.torch.copies import private_copy, replace_module
from riskcert.torch.features import WideLinear, find_layer, read_features
from riskcert.torch.holdout import as_holdout
from riskcert.torch.probe import probe
from riskcert.torch.running import Report, check_model, own_randomness, reporting
from riskcert.torch.saving import refuse_to_save, save_model


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LastLayerDecision(StepDecision):
    """A step in a network's last layer, or none.

    It has the attributes of `StepDecision`, and this one.

    Attributes
    ----------
    model : torch.nn.Module
        A copy of the network that serves the step; after a retain, an unchanged one.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import certify_last_layer
    >>> x = torch.randn(1000, 3, generator=torch.Generator().manual_seed(0))
    >>> model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(3, 3))
    >>> _ = torch.nn.init.zeros_(model[1].weight)
    >>> decision = certify_last_layer(model, (x, x.argmax(1)), rng=0)
    >>> decision.step.shape, decision.model(x).shape
    ((4, 3), torch.Size([1000, 3]))
    """

    model: nn.Module

    def verdict(self) -> Verdict:
        return last_layer_verdict(super().verdict(), self.released)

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

    Parameters
    ----------
    model : torch.nn.Module
        The network. It is never changed.
    data : DataLoader, Dataset, (inputs, targets), or iterable of batches
        The holdout.
    loss : str or Loss
        A loss of the layer's outputs.
    layer : str, optional
        The name of the `nn.Linear` whose output is the model's. The default is the last one.
    norm_bound : float, optional
        A length that the layer's input never exceeds in the population. It is derived where that
        input comes straight from a Tanh, Sigmoid or LayerNorm module.
    target_range : (float, float), optional
        A range that the target never leaves.
    groups : array-like, optional
        The sampling unit of each row of the data set, where rows are not independent.
    forward : callable
        Maps (model, batch) to (output, target), for batches of another shape.
    progress : bool or callable
        Report long work on standard error, or to a function of (stage, done, total).

    Returns
    -------
    LinearProblem
        `X` holds the layer's inputs and, if it has a bias, a column of ones. `theta` is its
        weight, transposed, with the bias as the last row; for one output it is a vector.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import last_layer_problem
    >>> x = torch.randn(1000, 3, generator=torch.Generator().manual_seed(0))
    >>> model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(3, 3))
    >>> _ = torch.nn.init.zeros_(model[1].weight)
    >>> problem = last_layer_problem(model, (x, x.argmax(1)))
    >>> problem.X.shape, round(problem.norm_bound, 2)
    ((1000, 4), 2.0)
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
    rng: Seed = None,
    layer: str | None = None,
    **options: Any,
) -> LastLayerDecision:
    """Take a step in the last layer that is proved to lower the risk, as `riskcert.safe_step` does.

    With probability at least 1 - alpha, the change in population risk is at most `upper`, up to
    single-precision rounding in the layer. This assumes that the rows, or groups, are independent
    draws, and that the network was trained without them.

    Parameters
    ----------
    model, data, loss, layer, **options
        As in `last_layer_problem`. The model is never changed.
    region : Region or float
        The steps that are allowed, or the radius of a ball of them.
    alpha : float
        The probability that the guarantee fails.
    margin : float
        The gain to prove.
    guard : bool
        Keep the old layer for inputs unlike the holdout's, so that no `norm_bound` is needed.
    method : str
        The proof, as in `riskcert.safe_step`.
    rng : int or numpy.random.Generator, optional
        Seeds the shuffle of the rows. The default is a fresh seed, kept in `decision.seed`.

    Returns
    -------
    LastLayerDecision
        Its `model` serves exactly what was certified.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import certify_last_layer
    >>> x = torch.randn(1000, 3, generator=torch.Generator().manual_seed(0))
    >>> model = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Linear(3, 3))
    >>> _ = torch.nn.init.zeros_(model[1].weight)
    >>> certify_last_layer(model, (x, x.argmax(1)), rng=0).released
    True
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
