"""The policy for a pool, whose predictions must be read without any label."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcert.data.arrays import ArrayTable
from riskcert.data.classes import ClassReading, read_classes
from riskcert.data.columns import Columns, distinct
from riskcert.data.frames import stems
from riskcert.data.labels import canonical
from riskcert.data.needs import Needs
from riskcert.data.rows import RowReader, shared_width
from riskcert.data.table import Chunk, Request, T, Table
from riskcert.gating.policy import Policy
from riskcert.gating.requirements import Requirement
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import as_metric

TARGET = "y"
"""The name of the labels, until the user gives theirs."""


def target_kind(settings: Settings) -> str:
    """What the labels are: "class", "number", or "none" where each model has per-item scores."""
    metric = settings.metric or Requirement.parse(settings.require[0]).metric
    return as_metric(metric).needs.target


def pool_policy(table: Table, columns: Columns, settings: Settings) -> Policy:
    """The policy that the labelled rows will be gated under, as far as the pool can tell it."""
    settings.check(columns)
    if target_kind(settings) == "none":
        return Policy.declared(replace(columns, target=None), settings)
    labelled = replace(columns, target=columns.target or TARGET)
    declared = Policy.declared(labelled, settings, width=table.width(columns.incumbent))
    width = shared_width(table, replace(columns, target=None), declared.needs)
    reading = _reading(table, labelled, declared.needs, settings)
    return Policy.declared(labelled, settings, reading, width)


def pool_reader(policy: Policy) -> RowReader:
    """A reader of the predictions alone, or for per-item scores of the judge's."""
    columns, reading = policy.columns, policy.setup.reading
    if columns.proxies:
        return replace(policy.reader, columns=columns.judged)
    target = columns.incumbent if reading.predicts_labels else None
    return replace(policy.reader, columns=replace(columns, target=target))


def _reading(table: Table, columns: Columns, needs: Needs, settings: Settings) -> ClassReading:
    """The classes as the gate will read them, if the labels turn out as the arguments suggest."""
    if needs.target != "class":
        return ClassReading()
    classes, positive = settings.classes, settings.positive
    width, names = table.width(columns.incumbent), table.class_names(columns.incumbent)
    labels: Sequence[object]
    if classes is not None:
        labels = classes
    elif width and (settings.threshold is not None or needs.binary):
        labels = stems(names) if names else [0, 1] if positive is None else [positive]
    elif width:
        labels, positive = stems(names) if names else range(width), None
    elif needs.labels != "never" and _holds_labels(table, columns):
        return ClassReading(None, predicts_labels=True)
    else:
        labels, positive = (
            [0, 1],
            0 if positive is not None and canonical(positive) == "0" else None,
        )
    presumed = _WithLabels(table, ArrayTable({"": list(labels)}))
    return read_classes(presumed, replace(columns, target=""), needs, classes, positive)


def _holds_labels(table: Table, columns: Columns) -> bool:
    """Whether the predictions are text, or whole numbers that cannot be probabilities."""
    if not all(map(table.is_numeric, columns.models)):
        return True
    request = Request(distinct(*columns.models), stage="Reading the predictions")
    return table.fold(request, _kinds, operator.or_) == {"large"}


def _kinds(chunk: Chunk) -> set[str]:
    kinds = set()
    for values in chunk.numbers.values():
        if (values[:64] % 1).any() or (values != np.rint(values)).any():
            return {"fraction"}
        kinds |= {"large"} if values.min() < 0 or values.max() > 1 else set()
    return kinds


@dataclass(frozen=True)
class _WithLabels:
    """The pool with a column "" that holds each presumed label, for `read_classes` alone."""

    pool: Table
    labels: Table

    def is_numeric(self, column: str) -> bool:
        return (self.pool if column else self.labels).is_numeric(column)

    def width(self, column: str) -> int | None:
        return self.pool.width(column) if column else None

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return self.pool.class_names(column) if column else None

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        return (self.labels if "" in request.labels else self.pool).fold(request, summarize, merge)
