"""From a table's chunks to checked rows: targets encoded, every declared range enforced."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import REAL_LINE, Floats, Interval, Ints
from riskcert.data.columns import Columns
from riskcert.data.labels import indices_in
from riskcert.data.table import Chunk, Labels, Request, Table
from riskcert.gating.classes import classes_of, mistakes, predicts_labels
from riskcert.gating.settings import Ranges, Settings
from riskcert.metrics.losses import Loss, as_loss
from riskcert.metrics.losses.base import Targets
from riskcert.metrics.losses.items import Mistakes

Locate = Callable[[int], str]
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True, kw_only=True)
class Rows:
    y: Targets
    incumbent: Floats
    candidates: Sequence[Floats]
    weights: Floats | None
    groups: Ints | None
    slices: Mapping[str, Labels]
    locate: Locate


@dataclass(frozen=True, kw_only=True)
class Reader:
    """How to read one holdout. It holds no rows, so it can travel to other processes."""

    columns: Columns
    loss: Loss
    ranges: Ranges
    classes: tuple[str, ...] | None

    @classmethod
    def of(cls, table: Table, columns: Columns, settings: Settings) -> "Reader":
        settings.check(columns)
        loss, classes = as_loss(settings.loss), None
        weighted = columns.weight is not None
        Ranges.declared(settings, loss, weighted)  # Refuse before any rows are read.
        width = shared_width(table, columns, loss)
        if loss.target in ("class", "sign"):
            if loss.name == "zero_one" and not width and predicts_labels(table, columns, settings):
                loss = Mistakes()
            else:
                classes = classes_of(table, columns, settings, width or 2)
                loss = loss.for_classes(width or 2)
        ranges = Ranges.declared(settings, loss, weighted)
        return cls(columns=columns, loss=loss, ranges=ranges, classes=classes)

    def request(self, stage: str, slices: bool = False) -> Request:
        columns = self.columns
        numbers = [columns.weight]
        labels: list[str | None] = [*columns.slices.values()] if slices else []
        if isinstance(self.loss, Mistakes):
            labels += [columns.target, *columns.models]
        else:
            numbers += columns.models
            if self.loss.target != "none":
                (labels if self.classes else numbers).append(columns.target)
        return Request(_distinct(numbers), _distinct(labels), columns.group, stage)

    def rows(self, chunk: Chunk) -> Rows:
        columns = self.columns
        incumbent, *candidates = (self._predictions(chunk, name) for name in columns.models)
        weights = None
        if columns.weight is not None:
            weights = chunk.numbers[columns.weight]
            check_range(
                weights,
                Interval(0.0, self.ranges.weight),
                columns.weight,
                chunk.locate,
                "Weights cannot be negative or exceed `max_weight`.",
            )
        return Rows(
            y=self._targets(chunk, len(incumbent)),
            incumbent=incumbent,
            candidates=candidates,
            weights=weights,
            groups=chunk.groups,
            slices={
                name: chunk.labels[column]
                for name, column in columns.slices.items()
                if column in chunk.labels
            },
            locate=chunk.locate,
        )

    def _targets(self, chunk: Chunk, count: int) -> Targets:
        name = self.columns.target
        if name is None or self.loss.target == "none":
            return np.zeros(count)
        if self.classes:
            indices = indices_in(chunk.labels[name], self.classes)
            return 2.0 * indices - 1 if self.loss.target == "sign" else indices
        y = chunk.numbers[name]
        remedy = "Counts cannot be negative, and " if self.loss.target == "count" else ""
        remedy += "`target_range` must hold every target that can occur."
        check_range(y, self.ranges.targets, name, chunk.locate, remedy)
        return y

    def _predictions(self, chunk: Chunk, name: str) -> Floats:
        if isinstance(self.loss, Mistakes):
            return mistakes(chunk, str(self.columns.target), name)
        values = checked_predictions(chunk.numbers[name], self.loss, name, chunk.locate)
        if self.ranges.predictions != self.loss.domain:
            remedy = (
                "Declare a `support` that the values can never leave."
                if self.loss.target == "none"
                else "Without the guard, `target_range` must hold the predictions too."
            )
            check_range(values, self.ranges.predictions, name, chunk.locate, remedy)
        return values


def checked_predictions(values: Floats, loss: Loss, name: str, locate: Locate) -> Floats:
    """Predictions that the loss is defined on; rows of probabilities are made to sum to one."""
    if loss.target != "class":
        remedy = f"The {loss.name} loss is not defined there."
        check_range(values, loss.domain, name, locate, remedy)
        return values
    remedy = f"The {loss.name} loss needs probabilities, not percentages or logits."
    check_range(values, loss.domain, name, locate, remedy)
    if values.ndim == 1 or loss.domain == REAL_LINE:
        return values
    sums = values @ np.ones(values.shape[1])
    near_one = Interval(1 - _SUM_TOLERANCE, 1 + _SUM_TOLERANCE)
    check_range(sums, near_one, f"The sum of {name}", locate, "Give every class's probability.")
    return values / np.where(np.abs(sums - 1) > 1e-6, sums, 1.0)[:, None]


def check_range(values: Floats, allowed: Interval, name: str, locate: Locate, remedy: str) -> None:
    """Raise an error that names the first value that is missing, infinite or not allowed."""
    if allowed == REAL_LINE:
        if np.isfinite(values).all():
            return
    else:
        low, high = float(values.min()), float(values.max())
        if allowed.low <= low and high <= allowed.high and math.isfinite(high - low):
            return
    good = np.isfinite(values) & (values >= allowed.low) & (values <= allowed.high)
    place = np.unravel_index(np.argmin(good), values.shape)
    value, where = float(values[place]), locate(int(place[0]))
    if not math.isfinite(value):
        state = "missing" if math.isnan(value) else "infinite"
        raise InputError(f"{name} is {state} at {where}. Correct the value or remove the row.")
    raise AssumptionError(f"{name} is {value:.12g} at {where}, outside {allowed}. {remedy}")


def shared_width(table: Table, columns: Columns, loss: Loss) -> int | None:
    """The number of class probabilities per row, which all models must share."""
    width = table.width(columns.incumbent)
    for name in columns.models:
        if table.width(name) != width:
            raise InputError(
                f"{name} has {table.width(name) or 1} values per row but {columns.incumbent} has "
                f"{width or 1}. Give every model's predictions in the same form."
            )
        theirs, ours = (table.class_names(model) or () for model in (name, columns.incumbent))
        if theirs != ours and set(theirs) & set(ours):
            raise InputError(f"{name} and {columns.incumbent} must list the same classes in order.")
    if width and loss.target != "class":
        raise InputError(f"The {loss.name} loss takes one value per row, not {width}.")
    for other in (columns.target, columns.weight):
        if other is not None and table.width(other):
            raise InputError(f"{other} must hold one value per row, not {table.width(other)}.")
    return width


def _distinct(names: Sequence[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name in names if name is not None))
