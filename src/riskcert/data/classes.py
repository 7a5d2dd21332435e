"""Which class each label and each prediction stands for."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.columns import Columns
from riskcert.data.labels import canonical, indices_in, ordered_classes
from riskcert.data.misreadings import check_order, check_vocabulary
from riskcert.data.needs import Needs
from riskcert.data.table import Chunk, Request, Table

MOST_CLASSES = 100_000
_STAGE = "Reading the labels"


@dataclass(frozen=True)
class ClassReading:
    """The classes in the order of the predictions, and whether the predictions are labels.

    `classes` is None for a numeric target, and for labels that are only compared with the target.
    """

    classes: tuple[str, ...] | None = None
    predicts_labels: bool = False


def read_classes(
    table: Table,
    columns: Columns,
    needs: Needs,
    classes: Sequence[object] | None,
    positive: object = None,
) -> ClassReading:
    """Which class each label and each prediction stands for."""
    if needs.target != "class":
        return ClassReading()
    target, width = str(columns.target), table.width(columns.incumbent)
    by_label = needs.labels != "never" and not width and predicts_labels(table, columns, classes)
    if by_label and needs.labels == "compared":
        return ClassReading(None, True)
    labels = labels_in(table, target)
    if positive is not None and classes is None:
        classes = [*sorted(labels - {canonical(positive)}), positive]
    count = None if by_label and not needs.binary else width or 2
    found = ordered_classes(
        labels, count, target, declared_classes(table, columns, classes, labels)
    )
    if classes is None and not by_label and not self_evident(table, target, labels, found):
        check_order(table, target, columns.incumbent, found)
    return ClassReading(found, by_label)


def declared_classes(
    table: Table, columns: Columns, classes: Sequence[object] | None, labels: frozenset[str]
) -> Sequence[object] | None:
    """The order of the classes, if the user or the names of the columns give it."""
    if classes is not None:
        return classes
    spelling = {label.casefold(): label for label in labels}
    names = map(canonical, table.class_names(columns.incumbent) or ())
    named = [name if name in labels else spelling.get(name.casefold(), name) for name in names]
    return named if named and labels <= set(named) else None


def self_evident(table: Table, target: str, labels: frozenset[str], classes: Sequence[str]) -> bool:
    """Whether the labels can only be the indices of their classes."""
    if len(classes) == 2:
        return labels <= {"-1", "0", "1"} or len(labels) == 1
    sorts_as_text = len(classes) > 10 and not table.is_numeric(target)
    return "0" in labels and classes[0] == "0" and not sorts_as_text


def predicts_labels(table: Table, columns: Columns, classes: Sequence[object] | None) -> bool:
    """Whether single columns of predictions hold class labels rather than probabilities."""
    if all(map(table.is_numeric, columns.models)):
        labels = labels_in(table, str(columns.target))
        labels |= set(map(canonical, () if classes is None else classes))
        if labels <= {"0", "1"} or not all(label.lstrip("-").isdigit() for label in labels):
            return False
        request = Request(numbers=columns.models, stage=_STAGE)
        if len(labels) <= 2 and table.fold(request, _within_unit, operator.and_):
            return False
    check_vocabulary(table, str(columns.target), columns.models, classes)
    return True


def label_indices(chunk: Chunk, names: Sequence[str], classes: Sequence[str] | None) -> list[Ints]:
    """Columns of labels as indices into `classes`, or else into the labels of the first."""
    for name in names:
        labels = chunk.labels[name]
        for code, level in enumerate(labels.levels):
            if "." in (label := canonical(level)) and label.lstrip("-").replace(".", "").isdigit():
                raise InputError(
                    f"{name} is {level} at {chunk.locate(int(np.argmax(labels.codes == code)))}, "
                    "which is not a class label. Give labels for every model, or one probability "
                    "per class."
                )
    classes = classes or sorted(set(map(canonical, chunk.labels[names[0]].levels)))
    return [indices_in(chunk.labels[name], classes) for name in names]


def labels_in(table: Table, target: str) -> frozenset[str]:
    return table.fold(Request(labels=(target,), stage=_STAGE), partial(_levels, target), _union)


def _levels(target: str, chunk: Chunk) -> frozenset[str]:
    return frozenset(map(canonical, chunk.labels[target].levels))


def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    if len(first) > MOST_CLASSES:
        raise InputError(f"The target holds over {MOST_CLASSES:,} classes. Is the loss right?")
    return first | second


def _within_unit(chunk: Chunk) -> bool:
    return not any(((values < 0) | (values > 1)).any() for values in chunk.numbers.values())
