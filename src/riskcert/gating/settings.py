"""What the user asks of a gate, and which columns hold the rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from riskcert.core.arguments import as_interval, check_alpha, check_finite, check_positive
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import REAL_LINE, Interval
from riskcert.data.columns import Columns
from riskcert.metrics.losses import Loss, as_loss

MOST_CANDIDATES = 10_000
MOST_BLENDED = 64
MOST_SLICES = 1_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `riskcert.gate`, which documents them."""

    loss: str | Loss
    alpha: float = 0.05
    margin: float = 0.0
    relative_margin: float | None = None
    slice_margin: float | None = None
    blend: bool = False
    guard: bool | None = None
    support: Sequence[float] | None = None
    max_change: float | None = None
    target_range: Sequence[float] | None = None
    max_weight: float | None = None
    classes: Sequence[object] | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Settings":
        """The settings among a function's arguments, which must include every one of them."""
        return cls(**{option.name: arguments[option.name] for option in fields(cls)})

    def __post_init__(self) -> None:
        for option in fields(self):  # A float32 would make every level single precision.
            if isinstance(value := getattr(self, option.name), np.generic):
                object.__setattr__(self, option.name, value.item())
        check_alpha(self.alpha)
        if self.alpha > 0.5:
            raise InputError(
                f"alpha is the chance that the guarantee fails, so {self.alpha:g} would prove "
                f"nothing. For {100 * self.alpha:g}% confidence use {1 - self.alpha:g}."
            )
        for name in ("margin", "relative_margin", "slice_margin"):
            check_finite(getattr(self, name) or 0.0, f"`{name}`")
        for name in ("max_change", "max_weight"):
            if (value := getattr(self, name)) is not None:
                check_positive(value, f"`{name}`")
        if self.margin and self.relative_margin is not None:
            raise InputError("Give `margin` or `relative_margin`, not both.")
        if self.blend and (self.relative_margin or self.margin) < 0:
            raise InputError(
                "A negative margin cannot go with `blend=True`: a tiny weight of any model would "
                "pass. Gate the candidate as it is."
            )
        if self.blend and as_loss(self.loss).target == "none":
            raise InputError(
                "Columns of per-item losses or scores cannot be blended. Drop `blend=True`, or "
                "give the predictions and the target."
            )

    def check(self, columns: Columns) -> None:
        """Refuse columns that do not go with these settings."""
        loss, count = as_loss(self.loss), len(columns.candidates)
        most = MOST_BLENDED if self.blend else MOST_CANDIDATES
        if not 0 < count <= most:
            kind = "A blend" if self.blend else "A gate"
            raise InputError(f"{kind} takes from 1 to {most:,} candidates, not {count:,}.")
        if columns.target is None and loss.target != "none":
            raise InputError(f"The {loss.name} loss needs the true values: give `y`.")
        if self.slice_margin is not None and not columns.slices:
            raise InputError("`slice_margin` needs `slices`.")
        if self.max_weight is not None and columns.weight is None:
            raise InputError("`max_weight` needs `sample_weight`.")


@dataclass(frozen=True, kw_only=True)
class Ranges:
    """What is known of every row of the population before the sample is seen.

    `values` bounds the loss, and `change` a row's change in loss. If `checks_values`, the first
    rests on the user's word, so the sample must be checked against it.
    """

    guarded: bool
    targets: Interval
    predictions: Interval
    values: Interval
    checks_values: bool
    change: float
    weight: float

    @classmethod
    def declared(cls, settings: Settings, loss: Loss, weighted: bool) -> "Ranges":
        support = as_interval(settings.support, "`support`")
        targets = as_interval(settings.target_range, "`target_range`")
        stated = settings.support is not None or settings.max_change is not None
        wanted = settings.blend and not stated if settings.guard is None else settings.guard
        guarded = wanted and loss.guardable
        predictions = loss.domain
        if loss.target == "none":
            predictions &= support
            values = loss.bounds(support)
        elif loss.target in ("real", "count") and not (guarded or stated):
            predictions &= targets
            values = loss.bounds(targets)
        else:
            values = loss.bounds(REAL_LINE) & support
        if loss.target == "count":
            targets &= Interval(0.0, math.inf)
        ranges = cls(
            guarded=guarded,
            targets=Interval(-1.0, 1.0) if loss.target == "sign" else targets,
            predictions=predictions,
            values=values,
            checks_values=loss.target != "none"
            and (settings.support is not None or not isinstance(settings.loss, str)),
            change=min(values.width, settings.max_change or math.inf),
            weight=settings.max_weight or (math.inf if weighted else 1.0),
        )
        ranges._check(settings, loss)
        return ranges

    @property
    def guards_weights(self) -> bool:
        """Whether the guard must bound the weights too, for want of a declared maximum."""
        return math.isinf(self.weight)

    def _check(self, settings: Settings, loss: Loss) -> None:
        if math.isinf(self.change) and not self.guarded:
            raise AssumptionError(_no_range(loss, offer_guard=settings.guard is not False))
        if self.guards_weights and not self.guarded:
            raise AssumptionError(
                "One unseen row with a huge weight could reverse any verdict. Declare "
                "`max_weight`, a weight that no row of the population can exceed."
            )
        if settings.relative_margin:
            if self.values.low < -1e-9 and self.values.high > 0:
                raise AssumptionError(
                    f"`relative_margin` needs a loss of one sign, but this one spans {self.values}."
                    " Use `margin`."
                )
            if settings.relative_margin > 0 and math.isinf(self.values.width * self.weight):
                raise AssumptionError(
                    "A positive `relative_margin` needs an upper bound on the incumbent's risk, so "
                    "the loss needs a `support`, and weights a `max_weight`. Or use `margin`."
                )


def _no_range(loss: Loss, offer_guard: bool) -> str:
    if loss.target == "none":
        remedies = ["declare `support`, the range of the per-item values (0 and 1 for accuracy)"]
    else:
        remedies = ["declare `max_change`, the most that one row's loss can change"]
        if loss.bounds(Interval(1.0, 2.0)).finite:
            remedies.append("declare a `target_range` that holds the target and the predictions")
        if loss.guardable and offer_guard:
            remedies.append(
                "use `guard=True` or `blend=True`, and serve the release through `apply`, which "
                "falls back to the incumbent where the models disagree more than in the holdout"
            )
    listed = "".join(f"\n  - {remedy}" for remedy in remedies)
    return (
        f"The loss {loss.name!r} has no known range, and without one no sample can rule out rare "
        f"large harm. To go on:{listed}\nDo not take a range from this sample."
    )
