"""From a table's chunks to checked rows: targets encoded, every declared range enforced."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import REAL_LINE, Floats, Interval, Ints
from riskcert.data.classes import ClassReading, label_indices
from riskcert.data.columns import Columns, distinct
from riskcert.data.labels import FILL_IN, canonical, indices_in
from riskcert.data.needs import Needs
from riskcert.data.table import Chunk, Labels, Request, Table

Locate = Callable[[int], str]
_SUM_TOLERANCE = 0.02
_CODE = "If that is a code for a failure or for a missing value, replace it with {}."
_NOT_FROM_SAMPLE = "Take a range from how the values are made, and do not widen it to fit a sample."


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The checked rows of one chunk.

    Class labels, in `y` or as predictions, are indices into the classes; of two classes, the
    positive one is 1. A predicted label that is not among them is -1.
    """

    y: NDArray[Any]
    incumbent: Floats
    candidates: Sequence[Floats]
    weights: Floats | None = None
    per: Floats | None = None
    groups: Ints | None = None
    strata: Labels | None = None
    slices: Mapping[str, Labels]
    locate: Locate

    def weights_or_ones(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights


@dataclass(frozen=True, kw_only=True)
class RowReader:
    """How to read one holdout. It holds no rows, so it can travel to other processes."""

    columns: Columns
    needs: Needs
    reading: ClassReading
    max_weight: float = math.inf
    max_per: float = math.inf

    def request(self, stage: str, slices: bool = False) -> Request:
        """The columns of a pass over the rows."""
        columns = self.columns
        numbers = [columns.weight, columns.per]
        labels = [columns.strata, *(columns.slices.values() if slices else ())]
        (labels if self.reading.predicts_labels else numbers).extend(columns.models)
        if self.needs.target != "none":
            (labels if self.needs.target == "class" else numbers).append(columns.target)
        scale = 4 if columns.strata or (slices and columns.slices) else 1
        return Request(distinct(*numbers), distinct(*labels), columns.group, stage, scale)

    def rows(self, chunk: Chunk) -> Rows:
        columns = self.columns
        if self.reading.predicts_labels:
            names = (str(columns.target), *columns.models)
            y, *labels = label_indices(chunk, names, self.reading.classes)
            incumbent, *candidates = (values.astype(float) for values in labels)
        else:
            incumbent, *candidates = (self._predictions(chunk, name) for name in columns.models)
            y = self._targets(chunk, len(incumbent))
        return Rows(
            y=y,
            incumbent=incumbent,
            candidates=candidates,
            weights=_sizes(chunk, columns.weight, self.max_weight, "`max_weight`"),
            per=_sizes(chunk, columns.per, self.max_per, "`max_per`"),
            groups=chunk.groups,
            strata=None if columns.strata is None else chunk.labels[columns.strata],
            slices={
                name: chunk.labels[column]
                for name, column in columns.slices.items()
                if column in chunk.labels
            },
            locate=chunk.locate,
        )

    def _targets(self, chunk: Chunk, count: int) -> NDArray[Any]:
        name = self.columns.target
        if name is None or self.needs.target == "none":
            return np.zeros(count)
        if self.reading.ties:
            codes, levels = chunk.labels[name]
            shares = {label: index for index, label in enumerate(self.reading.classes or ())}
            return np.array([shares.get(canonical(level), 0.5) for level in levels], float)[codes]
        if self.reading.classes:
            return indices_in(chunk.labels[name], self.reading.classes)
        remedies = (
            _CODE.format("the true value"),
            f"The {self.needs.title} must be defined there, and `target_range` must hold every "
            f"target that can occur. {_NOT_FROM_SAMPLE}",
        )
        return within(chunk.numbers[name], self.needs.targets, name, chunk.locate, *remedies)

    def _predictions(self, chunk: Chunk, name: str) -> Floats:
        needs, values = self.needs, chunk.numbers[name]
        if name in self.reading.orders:
            values = values[:, self.reading.orders[name]]
        values = checked_predictions(values, needs, name, chunk.locate)
        if needs.predictions == REAL_LINE:
            return values
        remedy = (
            "Declare a `support` that the values can never leave."
            if needs.target == "none"
            else "Without the guard, `target_range` must hold the predictions too."
        )
        code = _CODE.format("the value that a failure deserves, such as the worst one")
        remedies = code, f"{remedy} {_NOT_FROM_SAMPLE}"
        return within(values, needs.predictions, name, chunk.locate, *remedies)


def _sizes(chunk: Chunk, name: str | None, most: float, option: str) -> Floats | None:
    if name is None:
        return None
    remedy = f"It cannot be negative or exceed {option}."
    return within(chunk.numbers[name], Interval(0.0, most), name, chunk.locate, remedy)


def checked_predictions(values: Floats, needs: Needs, name: str, locate: Locate) -> Floats:
    """Predictions that the metric is defined on; rows of probabilities are made to sum to one."""
    as_labels = "If these are predicted labels, list every class in `classes`."
    remedies = needs.domain_remedy, as_labels * (needs.labels != "never" and values.ndim == 1)
    values = within(values, needs.domain, name, locate, *remedies)
    if values.ndim == 1 or not needs.probabilities:
        return values
    sums = values @ np.ones(values.shape[1])
    near_one = Interval(1 - _SUM_TOLERANCE, 1 + _SUM_TOLERANCE)
    check_range(sums, near_one, f"The sum of {name}", locate, "Give every class's probability.")
    return values / np.where(np.abs(sums - 1) > 1e-6, sums, 1.0)[:, None]


def within(values: Floats, allowed: Interval, name: str, locate: Locate, *remedies: str) -> Floats:
    """`check_range` for input, where a value that is outside only by rounding is moved inside."""
    try:
        check_range(values, allowed, name, locate, *remedies)
    except AssumptionError:
        size = max((abs(end) for end in allowed if math.isfinite(end)), default=0.0) or 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            slack = size * np.where(values == values.astype(np.float32), 2.0**-22, 2.0**-48)
            inside = np.clip(values, *allowed)
            values = np.where(np.abs(values - inside) <= slack, inside, values)
    else:
        return values
    check_range(values, allowed, name, locate, *remedies)
    return values


def check_range(
    values: Floats, allowed: Interval, name: str, locate: Locate, *remedies: str
) -> None:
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
        raise InputError(f"{name} is {state} at {where}.", FILL_IN, where=where)
    problem = f"{name} is {value:.12g} at {where}, outside {allowed}."
    raise AssumptionError(problem, *remedies, where=where)


def shared_width(table: Table, columns: Columns, needs: Needs) -> int | None:
    """The number of class probabilities per row, which all models must share."""
    width = table.width(columns.incumbent)
    for name in columns.models:
        if table.width(name) != width:
            raise InputError(
                f"{name} has {table.width(name) or 1} values per row but {columns.incumbent} has "
                f"{width or 1}. Give every model's predictions in the same form."
            )
    if width and not needs.matrix:
        raise InputError(f"The {needs.title} takes one value per row, not {width}.")
    if needs.binary and (width or 2) != 2:
        raise InputError(
            f"The {needs.title} is for two classes, but the predictions are for {width}.",
            "Choose a metric for many classes, such as accuracy, macro_f1 or log.",
            "Compare one class with the rest: give its column, and a target of 0 and 1.",
        )
    for other in (columns.target, columns.weight, columns.per):
        if other is not None and table.width(other):
            raise InputError(f"{other} must hold one value per row, not {table.width(other)}.")
    return width
