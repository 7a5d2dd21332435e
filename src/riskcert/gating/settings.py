"""What the user asks of a gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from riskcert.core.arguments import as_texts, check_alpha, check_finite, check_positive
from riskcert.core.errors import InputError
from riskcert.data.checks import accepted
from riskcert.data.columns import Columns
from riskcert.metrics.as_metric import MetricLike
from riskcert.metrics.base import Metric

MOST_CANDIDATES = 10_000
MOST_BLENDED = 64


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `riskcert.gate`, which documents them."""

    metric: MetricLike | None = None
    require: Sequence[str] = ()
    show: Sequence[str] = ()
    threshold: float | Mapping[str, float] | None = None
    alpha: float = 0.05
    margin: float = 0.0
    relative_margin: float | None = None
    slice_margin: float | None = None
    blend: bool = False
    guard: bool | None = None
    trim: bool = False
    average: Literal["rows", "groups"] | None = None
    support: Sequence[float] | None = None
    max_change: float | None = None
    target_range: Sequence[float] | None = None
    max_weight: float | None = None
    max_per: float | None = None
    max_group_size: int | None = None
    classes: Sequence[object] | None = None
    positive: object = None
    accept: Sequence[str] = ()
    named: Mapping[str, Metric] | None = None
    """Metrics that `metric` and `require` may name, such as the scores in a harness's logs."""

    @classmethod
    def of(cls, loss: MetricLike | None = None, **options: Any) -> "Settings":
        """The settings of a call in Python, where `loss` is another name for `metric`."""
        if loss is not None and options.get("metric") is not None:
            raise InputError("`loss` and `metric` are one option. Give only one of them.")
        if loss is not None:
            options["metric"] = loss
        return cls(**options)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if isinstance(value, np.generic):  # A float32 would make every level single precision.
                object.__setattr__(self, option.name, value.item())
            elif option.name in ("require", "show"):
                object.__setattr__(self, option.name, as_texts(value))
        object.__setattr__(self, "accept", accepted(self.accept))
        check_alpha(self.alpha)
        margins = ("margin", "relative_margin", "slice_margin")
        for name in margins:
            check_finite(getattr(self, name) or 0.0, f"`{name}`")
        for name in ("max_change", "max_weight", "max_per", "max_group_size"):
            if (value := getattr(self, name)) is not None:
                check_positive(value, f"`{name}`")
        if self.metric is None and not self.require:
            raise InputError(
                "A gate must know what to measure.",
                "Give a `metric`, such as auc, log or mae, or requirements with `require`.",
            )
        has_margin = self.margin or self.relative_margin or self.slice_margin is not None
        if self.metric is None and has_margin:
            raise InputError(
                "A margin is for the main metric, and there is none.",
                "Give a `metric`, or write the margin into a requirement.",
            )
        if self.margin and self.relative_margin is not None:
            raise InputError("Give `margin` or `relative_margin`, not both.")
        if self.trim and self.guard:
            raise InputError(
                "`trim=True` and `guard=True` are two ways to do without a range. Give only one."
            )
        if self.average not in (None, "rows", "groups"):
            raise InputError(f"`average` must be 'rows' or 'groups', not {self.average!r}.")

    def check(self, columns: Columns) -> None:
        """Refuse columns that do not go with these settings."""
        count, most = len(columns.candidates), MOST_BLENDED if self.blend else MOST_CANDIDATES
        if not 0 < count <= most:
            kind = "A blend" if self.blend else "A gate"
            raise InputError(f"{kind} takes from 1 to {most:,} candidates, not {count:,}.")
        pooled = self.average == "rows" and columns.group is not None
        for option, needed, present in (
            ("slice_margin", "`slices`", bool(columns.slices)),
            ("max_weight", "`sample_weight`", columns.weight is not None),
            ("max_per", "`per`", columns.per is not None),
            ("max_group_size", "`groups`, and `average` set to rows", pooled),
        ):
            if getattr(self, option) is not None and not present:
                raise InputError(f"`{option}` needs {needed}.")
        if self.average == "groups" and columns.group is None:
            raise InputError("An `average` over groups needs `groups`.")

    def thresholds(self, columns: Columns) -> tuple[float, ...]:
        """The incumbent's threshold and then each candidate's; empty if none is given."""
        names = ["incumbent", *columns.candidates]
        if self.threshold is None:
            return ()
        given = self.threshold
        if not isinstance(given, Mapping):
            given = dict.fromkeys(names, given)
        given = {"incumbent" if k == columns.incumbent else str(k): v for k, v in given.items()}
        if columns.incumbent in columns.candidates and "incumbent" in given:
            given.setdefault(columns.incumbent, given["incumbent"])
        if set(given) != set(names):
            raise InputError(
                f"`threshold` names {', '.join(given)}, but the models are {', '.join(names)}.",
                "Give one number for all the models, or one for each of them.",
            )
        for value in given.values():
            check_finite(value, "`threshold`")
        return tuple(float(given[name]) for name in names)
