"""Which class each label and each prediction stands for."""

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.columns import Columns
from riskcert.data.labels import canonical, indices_in, ordered_classes
from riskcert.data.table import Chunk, Request, Table
from riskcert.gating.misreadings import check_order, check_vocabulary
from riskcert.gating.settings import Settings

MOST_CLASSES = 100_000
_STAGE = "Reading the labels"


def classes_of(table: Table, columns: Columns, settings: Settings, count: int) -> tuple[str, ...]:
    """The classes, in the order in which the predictions refer to them."""
    target = str(columns.target)
    labels = labels_in(table, target)
    declared = declared_classes(table, columns, settings, labels)
    classes = ordered_classes(labels, count, target, declared)
    if settings.classes is None and not self_evident(table, target, labels, classes):
        check_order(table, target, columns.incumbent, classes)
    return classes


def declared_classes(
    table: Table, columns: Columns, settings: Settings, labels: frozenset[str]
) -> Sequence[object] | None:
    """The order of the classes, if the user or the names of the columns give it."""
    if settings.classes is not None:
        return settings.classes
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


def predicts_labels(table: Table, columns: Columns, settings: Settings) -> bool:
    """Whether single columns of predictions hold class labels rather than probabilities."""
    if all(map(table.is_numeric, columns.models)):
        labels = labels_in(table, str(columns.target))
        labels |= set(map(canonical, () if settings.classes is None else settings.classes))
        if labels <= {"0", "1"} or not all(label.lstrip("-").isdigit() for label in labels):
            return False
        request = Request(numbers=columns.models, stage=_STAGE)
        if len(labels) <= 2 and table.fold(request, _within_unit, operator.and_):
            return False
    if settings.blend:
        raise InputError("Class labels cannot be blended. Give probabilities, or no `blend=True`.")
    check_vocabulary(table, str(columns.target), columns.models, settings.classes)
    return True


def mistakes(chunk: Chunk, target: str, model: str) -> Floats:
    """1 where the model's label is not the target's, else 0."""
    truth, guess = chunk.labels[target], chunk.labels[model]
    for name, labels in ((target, truth), (model, guess)):
        for code, level in enumerate(labels.levels):
            if "." in (label := canonical(level)) and label.lstrip("-").replace(".", "").isdigit():
                raise InputError(
                    f"{name} is {level} at {chunk.locate(int(np.argmax(labels.codes == code)))}, "
                    "which is not a class label. Give labels for every model, or one probability "
                    "per class."
                )
    classes = sorted(set(map(canonical, truth.levels)))
    return (indices_in(truth, classes) != indices_in(guess, classes)).astype(float)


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
