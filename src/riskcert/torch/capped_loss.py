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
from riskcert.core.types import REAL_LINE, Floats, Interval, Ints
from riskcert.metrics.losses import Loss, as_loss
from riskcert.metrics.losses.probabilities import Brier, Log, ZeroOne
from riskcert.torch.batches import IGNORED, as_floats, logits_of
from riskcert.torch.class_outputs import ClassOutputs, squeezed
from riskcert.torch.own_loss import OwnLoss, RowLoss

TRIM_REMEDY = "Use `trim=True`, which leaves the worst few rows of the population unproved."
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
        trim: bool,
    ) -> None:
        self.loss = as_loss(loss) if isinstance(loss, str | Loss) else OwnLoss(loss)
        self.from_logits = isinstance(self.loss, Log | Brier | ZeroOne)
        self.outputs = ClassOutputs()
        self.cap = math.inf if cap is None else cap
        self._declared: list[str] = []
        if isinstance(self.loss, Loss):
            if self.loss.target == "none":
                raise InputError(f"For a loss of your own, pass a function, not {loss!r}.")
            name = f"{self.loss.name} loss"
            known = _known_range(self.loss)
        else:
            name = getattr(loss, "__name__", type(loss).__name__).replace("<lambda>", "loss")
            known = REAL_LINE
        self.name = name.removesuffix(" loss")
        self.allowed = known & as_interval(support, "`support`")
        if support is not None:
            self._declared.append(
                f"Every row's loss lies in {self.allowed}, under the incumbent and any merge."
            )
        if cap is not None:
            check_finite(cap, "`cap`")
            if math.isinf(self.allowed.low):
                self.allowed &= Interval(0.0, math.inf)
                self._declared.append("The loss is never negative.")
            if not cap > self.allowed.low:
                raise InputError(
                    f"`cap` must exceed the least loss, {self.allowed.low:g}: {cap!r}."
                )
        self.range = self.allowed & Interval(-math.inf, self.cap)
        if not (self.range.finite or trim):
            raise AssumptionError(
                f"The {name} has no known range, and without one no sample can rule out rare large "
                "harm.",
                "Give `cap`, to certify the loss lowered to at most that value. For log loss, "
                "cap=5 treats all probabilities below 0.7% alike. Do not tune it on this holdout.",
                "Declare a `support` that the loss can never leave.",
                TRIM_REMEDY,
            )
        self.quantity = "error rate" if name == "zero_one loss" else f"mean {name}"
        if self.cap < self.allowed.high:
            self.quantity += f" capped at {cap:g}"

    @property
    def assumptions(self) -> list[str]:
        logits = self.from_logits and not self.outputs.probabilities
        return self._declared + ["The model's outputs are logits."] * logits

    def count_targets(self, target: Any, rows: int) -> Ints:
        """How many targets each row has, such as tokens, without those that are skipped."""
        kept = self.loss.kept(target) if isinstance(self.loss, OwnLoss) else None
        if kept is None and isinstance(target, Tensor):
            of_tokens = isinstance(self.loss, OwnLoss) and target.ndim > 1
            if self.from_logits or (of_tokens and not target.is_floating_point()):
                kept = target != IGNORED
        if kept is None or kept.shape[:1] != (rows,):
            return np.ones(rows, np.intp)
        return kept.reshape(rows, -1).sum(1).cpu().numpy()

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
        slack = _ROUNDING * (self.range.magnitude if self.range.finite else 1.0)
        outside = (losses < self.allowed.low - slack) | (losses > self.allowed.high + slack)
        if outside.any():
            raise AssumptionError(
                f"A row's loss is {losses[outside][0]:g}, outside {self.allowed}, so the bound "
                "would not hold.",
                "Declare a `support` that the loss can never leave. Its upper end may be infinite "
                "if there is a `cap`.",
            )
        losses = np.clip(losses, *self.range)
        losses = np.where(np.isinf(losses), np.nan, losses)  # Only an uncapped loss can be.
        return np.array([losses, losses if guide is None else guide])

    def _classified(
        self, output: Tensor, target: Tensor, guided: bool
    ) -> tuple[Floats, Floats | None]:
        logits, target = self.outputs.read(output, target)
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
