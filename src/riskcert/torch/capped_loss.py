"""A bounded loss for each row of a batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from riskcert.core.arguments import as_interval, check_finite
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import REAL_LINE, Bools, Floats, Interval
from riskcert.metrics.losses import Loss, as_loss
from riskcert.metrics.losses.probabilities import Brier, Log, ZeroOne
from riskcert.torch.batches import IGNORED, as_floats, logits_of
from riskcert.torch.classes import ClassReader, squeezed
from riskcert.torch.own_loss import OwnLoss, RowLoss

_ROUNDING = 1e-5  # How far single precision may put a loss outside its range.


class CappedLoss:
    """The loss that is certified: `loss`, lowered to `cap` where it is larger.

    `range` holds every value that it can take, and `quantity` names its mean.
    """

    def __init__(
        self,
        loss: str | Loss | RowLoss,
        cap: float | None,
        support: Sequence[float] | None,
    ) -> None:
        self.loss = as_loss(loss) if isinstance(loss, str | Loss) else OwnLoss(loss)
        self.from_logits = isinstance(self.loss, Log | Brier | ZeroOne)
        self.classes = ClassReader()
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

    def counted(self, target: Any) -> Bools | None:
        """Which rows have a target that is not skipped, if this loss skips any."""
        if isinstance(self.loss, OwnLoss):
            kept = self.loss.kept(target)
        else:
            kept = torch.as_tensor(target) != IGNORED if self.from_logits else None
        return None if kept is None else kept.reshape(len(kept), -1).any(1).cpu().numpy()

    def __call__(self, output: Any, target: Any, guided: bool = False) -> Floats:
        """Shape (2, rows): the loss, and a smoother guide for the search, else the loss again.

        A row whose loss is undefined gets NaN.
        """
        guide = None
        if isinstance(self.loss, OwnLoss):
            losses = self.loss(output, target)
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
        logits, target = self.classes.read(output, target)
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


def _scored(loss: Loss, output: Floats, target: Tensor) -> Floats:
    """One of riskcert's losses on raw outputs."""
    y = as_floats(target)
    if loss.target == "class":
        values = loss.value(y.astype(np.intp), output)
        return np.where(np.isnan(_row_means(output)), np.nan, values)
    if len(output) != len(y) or squeezed(output.shape) != squeezed(y.shape):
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


def _row_means(values: Floats) -> Floats:
    return values.reshape(len(values), -1).mean(axis=1)
