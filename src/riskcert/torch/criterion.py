"""A bounded loss for each row of a batch."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from riskcert.base import (
    REAL_LINE,
    AssumptionError,
    Floats,
    InputError,
    Interval,
    as_interval,
    check_finite,
)
from riskcert.losses import Loss, as_loss
from riskcert.losses.probabilities import Brier, Log, ZeroOne
from riskcert.torch.batches import IGNORED, logits_of

RowLoss = Callable[[Any, Any], Tensor]
"""Maps an output and a target to one loss per row."""

_ROUNDING = 1e-5  # How far single precision may put a loss outside its range.


def as_floats(values: Tensor) -> Floats:
    """Widened on the CPU, since some devices have no double precision."""
    return values.detach().cpu().double().numpy()


class Criterion:
    """The loss that is certified: `loss`, lowered to `cap` where it is larger.

    `range` holds every value that it can take, and `quantity` names its mean.
    """

    def __init__(
        self,
        loss: str | Loss | RowLoss,
        cap: float | None,
        support: Sequence[float] | None,
        model: nn.Module,
    ) -> None:
        self.loss = as_loss(loss) if isinstance(loss, str | Loss) else _unreduced(loss)
        self.from_logits = isinstance(self.loss, Log | Brier | ZeroOne)
        self.from_probabilities = self.from_logits and _ends_in_probabilities(model)
        self.cap = math.inf if cap is None else cap
        self.assumptions: list[str] = []
        if isinstance(self.loss, Loss):
            if self.loss.target == "none":
                raise InputError(f"For a loss of your own, pass a function, not {loss!r}.")
            name = f"{self.loss.name} loss"
            known = _known_range(self.loss)
        else:
            name = getattr(loss, "__name__", type(loss).__name__).replace("<lambda>", "loss")
            known = REAL_LINE
        self.allowed = known & as_interval(support, "`support`")
        if support is not None:
            self.assumptions.append(f"Every row's loss lies in {self.allowed}, under any merge.")
        if cap is not None:
            check_finite(cap, "`cap`")
            if math.isinf(self.allowed.low):
                self.allowed &= Interval(0.0, math.inf)
                self.assumptions.append("The loss is never negative.")
            if not cap > self.allowed.low:
                raise InputError(
                    f"`cap` must exceed the least loss, {self.allowed.low:g}: {cap!r}."
                )
        self.range = self.allowed & Interval(-math.inf, self.cap)
        if not self.range.finite:
            raise AssumptionError(
                f"The {name} has no known range, and without one no sample can rule out rare large "
                "harm. Give `cap`, to certify the loss lowered to at most that value (for log "
                "loss, cap=5 treats all probabilities below 0.7% alike), or declare its `support`."
                " Do not take either from this holdout."
            )
        self.quantity = "error rate" if name == "zero_one loss" else f"mean {name}"
        if self.cap < self.allowed.high:
            self.quantity += f" capped at {cap:g}"
        if self.from_logits and not self.from_probabilities:
            self.assumptions.append("The model's outputs are logits.")

    def __call__(self, output: Any, target: Any, guided: bool = False) -> Floats:
        """Shape (2, rows): the loss, and a smoother guide for the search, else the loss again.

        A row whose loss is undefined gets NaN.
        """
        guide = None
        if not isinstance(self.loss, Loss):
            losses = _own(self.loss, output, target)
        elif self.from_logits:
            losses, guide = self._classified(logits_of(output), torch.as_tensor(target), guided)
        else:
            losses = _scored(self.loss, as_floats(logits_of(output)), torch.as_tensor(target))
        slack = _ROUNDING * self.range.magnitude
        outside = (losses < self.allowed.low - slack) | (losses > self.allowed.high + slack)
        if outside.any():
            raise AssumptionError(
                f"A row's loss is {losses[outside][0]:g}, outside {self.allowed}, so the bound "
                "would not hold. Declare a `support` that the loss can never leave (its upper end "
                "may be infinite if there is a `cap`)."
            )
        losses = np.clip(losses, *self.range)
        return np.array([losses, losses if guide is None else guide])

    def _classified(
        self, output: Tensor, target: Tensor, guided: bool
    ) -> tuple[Floats, Floats | None]:
        logits, target = _classes_last(output, target.to(output.device), self.from_probabilities)
        counted = target != IGNORED
        true = target.masked_fill(~counted, 0).unsqueeze(-1)
        logs = functional.log_softmax(logits, -1)
        own = logs.gather(-1, true).squeeze(-1)

        def per_row(values: Tensor) -> Floats:
            totals = values.masked_fill(~counted, 0).reshape(len(values), -1).sum(1)
            return as_floats(totals) / as_floats(counted.reshape(len(values), -1).sum(1)).clip(1)

        def half_brier() -> Floats:
            return per_row((1 - 2 * own.exp() + (2 * logs).exp().sum(-1)) / 2)

        if isinstance(self.loss, Brier):
            worst = Brier(logits.shape[-1]).worst
            return worst * half_brier(), None
        if isinstance(self.loss, Log):
            if self.loss.name != "log":
                own = (own.exp() + self.loss.floor).log()
            return per_row(-own), None
        wrong = (logits.argmax(-1) != target).to(logits.dtype).masked_fill(own.isnan(), math.nan)
        return per_row(wrong), half_brier() if guided else None


def _known_range(loss: Loss) -> Interval:
    if isinstance(loss, Brier):
        return Brier(classes=3).bounds(REAL_LINE)  # The classes are not yet counted.
    return Interval(0.0, math.inf) if loss.name == "log" else loss.bounds(REAL_LINE)


def _classes_last(output: Tensor, target: Tensor, probabilities: bool) -> tuple[Tensor, Tensor]:
    """Logits with the classes on the last axis, in at least single precision, and class indices."""
    logits = output.to(torch.promote_types(output.dtype, torch.float32))
    shape, wanted = tuple(logits.shape), tuple(target.shape)
    if logits.numel() == target.numel():  # One logit for each yes-or-no target.
        logits = (logits.logit() if probabilities else logits).reshape(wanted)
        logits = torch.stack([-logits.clamp(min=0), logits.clamp(max=0)], -1)
    else:
        logits = logits.log() if probabilities else logits
        if shape[:-1] != wanted and shape[:1] + shape[2:] == wanted:
            logits = logits.movedim(1, -1)
        elif (*shape[:-1], 1) == wanted:
            target = target.squeeze(-1)
        elif shape[:-1] != wanted:
            raise InputError(f"Logits of shape {shape} do not go with targets of shape {wanted}.")
    indices, classes = target.long(), logits.shape[-1]
    bad = (indices != target) | (indices >= classes) | ((indices < 0) & (indices != IGNORED))
    if bad.any():
        raise InputError(
            f"The model has {classes} classes, so targets must be 0 to {classes - 1} (or {IGNORED} "
            f"to skip a token), not {target[bad][0].item():g}. For a regression, name its `loss`."
        )
    return logits, indices


def _scored(loss: Loss, output: Floats, target: Tensor) -> Floats:
    """One of riskcert's losses on raw outputs."""
    y = as_floats(target)
    if loss.target == "class":
        values = loss.value(y.astype(np.intp), output)
        return np.where(np.isnan(_row_means(output)), np.nan, values)
    if output.size != y.size:
        raise InputError(
            f"The {loss.name} loss needs one output per target, but they have shapes "
            f"{output.shape} and {y.shape}."
        )
    if loss.target == "sign":
        if not np.isin(y, (-1, 0, 1)).all():
            raise InputError(f"The {loss.name} loss needs targets of 0 and 1, or -1 and +1.")
        y = np.where(y > 0, 1.0, -1.0)
    with np.errstate(all="ignore"):
        values = np.where(np.isnan(output.ravel()), np.nan, loss.value(y.ravel(), output.ravel()))
    return _row_means(values.reshape(y.shape))


def _own(loss: RowLoss, output: Any, target: Any) -> Floats:
    values = torch.as_tensor(loss(output, target))
    if not values.ndim:
        raise InputError("The loss must return one value per row. Use reduction='none'.")
    shapes = {tuple(getattr(part, "shape", ())) for part in (output, target)}
    rows = len(values)
    if rows > 1 and values.shape == (rows, rows) and shapes == {(rows,), (rows, 1)}:
        raise InputError(
            f"The loss broadcast shapes {(rows, 1)} and {(rows,)}, comparing each output with "
            "every target. Give the output and the target one shape."
        )
    return _row_means(as_floats(values))


def _row_means(values: Floats) -> Floats:
    return values.reshape(len(values), -1).mean(axis=1)


def _unreduced(loss: Any) -> RowLoss:
    if not callable(loss):
        raise InputError(f"`loss` must be a name, a Loss or a function, not {loss!r}.")
    if hasattr(loss, "reduction"):
        loss = copy.copy(loss)
        loss.reduction = "none"
    return loss


def _ends_in_probabilities(model: nn.Module) -> bool:
    while isinstance(model, nn.Sequential) and len(model):
        model = model[-1]
    return isinstance(model, nn.Softmax | nn.Sigmoid)
