"""Which class each label and each prediction stands for.

The order of the classes is stated or named, and never guessed from how well it fits. See
docs/checks.md for the rules.
"""

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.columns import Columns, distinct
from riskcert.data.frames import class_order, stems
from riskcert.data.labels import (
    canonical,
    class_key,
    few,
    indices_in,
    is_fraction,
    is_whole,
    ordered_classes,
    positions,
    stated_classes,
)
from riskcert.data.needs import Needs
from riskcert.data.table import Chunk, Request, Table

MOST_CLASSES = 100_000
_STAGE = "Reading the labels"
_BITS = frozenset({"0", "1"})
_SYNONYMS = {"no": "0", "yes": "1", "0": "no", "1": "yes"}
_TWO_COLUMNS = (
    "Give only the column of one class, and name that class as `positive`.",
    "Give `classes`, in the order of the columns (in scikit-learn, the model's classes_).",
)


@dataclass(frozen=True)
class ClassReading:
    """How labels and predictions are read, and what was seen that decided it.

    Attributes
    ----------
    classes
        In the order in which metrics see the predictions; of two, the positive one is last. It is
        None for a numeric target, and for labels that are only compared with the target.
    predicts_labels
        Whether the predictions are class labels, and not probabilities or scores.
    plain
        The classes in the order of a matrix whose columns have no names.
    orders
        For each model whose columns are in another order, the column of each class.
    ties
        Whether the target holds 0.5 for a tie, beside 0 and 1.
    stated
        The `classes` that the user gave.
    width, names
        How many values the incumbent has in a row, and the names of those columns.
    labels, guesses
        The labels seen in the target, and the kinds of number seen where predictions might be
        labels: "0", "1", "whole", "fraction", or "text".
    """

    classes: tuple[str, ...] | None = None
    predicts_labels: bool = False
    plain: tuple[str, ...] | None = None
    orders: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    ties: bool = False
    stated: tuple[str, ...] | None = None
    width: int | None = None
    names: tuple[str, ...] | None = None
    labels: frozenset[str] = frozenset()
    guesses: frozenset[str] = frozenset()

    def __str__(self) -> str:
        if self.predicts_labels:
            return "predicted labels"
        return f"predictions for the classes {', '.join(self.classes or ())}"


def read_classes(
    table: Table,
    columns: Columns,
    needs: Needs,
    classes: Sequence[object] | None,
    positive: object = None,
    earlier: ClassReading | None = None,
) -> ClassReading:
    """Which class each label and each prediction stands for.

    A stream passes the reading of its `earlier` rows, and gets that of all its rows together.
    """
    target, width = str(columns.target), table.width(columns.incumbent)
    seen = earlier or ClassReading()
    stated = seen.stated if classes is None else stated_classes(classes)
    reading = ClassReading(stated=stated, width=width, names=table.class_names(columns.incumbent))
    if needs.target == "none" and columns.target not in (None, getattr(table, "winners", None)):
        raise InputError(
            f"The {needs.title} takes each model's column as its results, and ignores `y`.",
            "If the columns are predictions, choose a `metric` such as auc, accuracy or mae.",
            "If they hold each item's score or loss already, leave out `y`.",
        )
    if needs.target != "class":
        return reading
    may_be_labels = needs.labels != "never" and not width
    guesses = seen.guesses
    if may_be_labels and not all(map(table.is_numeric, columns.models)):
        guesses |= {"text"}
    compared = needs.labels == "compared"
    labels = (
        frozenset() if compared and "text" in guesses else seen.labels | labels_in(table, target)
    )
    reading = replace(reading, labels=labels)
    if may_be_labels:
        known = labels | set(stated or ())
        upside_down = stated == ("1", "0") or (positive is not None and canonical(positive) == "0")
        unclear = len(known) <= 2 and all(map(is_whole, known)) and (upside_down or known - _BITS)
        if "text" not in guesses and (unclear or earlier is not None):
            guesses |= table.fold(Request(distinct(*columns.models)), _kinds, operator.or_)
        by_label = _are_labels(guesses, known, upside_down)
        reading = replace(reading, guesses=guesses, predicts_labels=by_label)
    if reading.predicts_labels and compared:
        by_case = stated and len(set(map(class_key, stated))) < len(stated)
        return replace(reading, classes=stated if by_case else None)
    if width:
        return _of_matrices(reading, table, columns, needs, positive)
    if needs.ties and (ties := set(filter(_is_tie, labels))) and labels - ties <= _BITS:
        labels, reading = _BITS, replace(reading, ties=True)
    if needs.binary and len(found_labels := set(map(class_key, labels))) > 2:
        raise InputError(
            f"The {needs.title} is for two classes, but {target} holds {len(found_labels):,}: "
            f"{few(sorted(found_labels))}.",
            "Choose a metric for more classes, such as macro_f1, or for numbers, such as mae.",
            "Correct any labels that are misspelt, and fill in any that are a code for unknown.",
        )
    count = None if reading.predicts_labels and not needs.binary else 2
    text = not reading.predicts_labels and _sorts_as_text(table, target, labels, 2)
    found = ordered_classes(labels, count, target, stated, positive, text)
    if count and positive is not None and positions([positive], found) != [1]:
        raise InputError(
            f"`positive` is {canonical(positive)!r}, but the positive class is the last of "
            f"`classes`, which are {few(found)}.",
            "Give only one of the two.",
        )
    return replace(reading, classes=found)


def _sorts_as_text(table: Table, target: str, labels: frozenset[str], count: int) -> bool:
    """Whether numerals were stored as text. That matters only where some have two digits."""
    if count <= 10 and not any(is_whole(label) and len(label) > 1 for label in labels):
        return False
    typed = getattr(table, "is_typed_as_text", lambda column: False)
    return typed(target) or not table.is_numeric(target)


def _are_labels(guesses: frozenset[str], known: frozenset[str], upside_down: bool) -> bool:
    """Whether single columns of predictions are class labels.

    Predictions of 0 and 1 for the classes 0 and 1 mean the same either way. They count as
    probabilities, which can be blended.
    """
    if "text" in guesses:
        return True
    if not all(map(is_whole, known)) or (known <= _BITS and not upside_down):
        return False
    if len(known) > 2:
        return True
    if "fraction" in guesses:
        return False
    if known <= _BITS:
        return "whole" not in guesses
    return "whole" in guesses or (guesses <= known and not known <= {"-1", "1"})


def _of_matrices(
    reading: ClassReading, table: Table, columns: Columns, needs: Needs, positive: object
) -> ClassReading:
    """Columns that are named after their classes are matched by name, whatever `classes` says."""
    target, width, stated = str(columns.target), reading.width, reading.stated
    if positive is not None and width != 2:
        raise InputError(
            f"`positive` is for two classes, but the predictions are for {width}.",
            "Leave it out, and give `classes` unless the columns name them.",
            "Compare one class with the rest: give its column, and a target of 0 and 1.",
        )
    headers = {model: table.class_names(model) for model in columns.models}
    named = {
        model: found
        for model, names in headers.items()
        if names and (found := _named_classes(names, reading.labels, stated, model))
    }
    unnamed = stated or named.get(columns.incumbent)
    unnamed = unnamed or next((own for own in named.values() if list(own) == sorted(own)), None)
    if unnamed is None and positive is not None:
        # Two columns could be in sorted order, or have the positive class last. Both must agree.
        both = ordered_classes(reading.labels, 2, target, None, positive)
        unnamed = both if list(both) == sorted(both) and not all(map(is_whole, both)) else None
    text = unnamed is None and _sorts_as_text(table, target, reading.labels, width or 2)
    try:
        unnamed = ordered_classes(reading.labels, width, target, unnamed, text=text)
    except InputError as error:
        if unnamed is None and width == len(reading.labels) == 2:
            raise error.replace(remedies=_TWO_COLUMNS) from None
        raise
    classes = named.get(columns.incumbent, unnamed)
    if sorted(positions(classes, unnamed)) != list(range(len(classes))):
        raise InputError(f"{columns.incumbent} has columns for {few(classes)}, not {few(unnamed)}.")
    if width == 2 and (positive is not None or (needs.binary and not needs.symmetric)):
        # Here `classes` is only the order of the columns, so it does not name the positive one.
        classes = ordered_classes(classes, 2, target, None, positive)
    orders = {}
    for model, order in zip(headers, column_orders(headers, unnamed), strict=True):
        order = [order[index] for index in positions(classes, unnamed)]
        if order != sorted(order):
            orders[model] = tuple(order)
    return replace(reading, classes=classes, plain=unnamed, orders=orders)


def column_orders(
    headers: Mapping[str, tuple[str, ...] | None], classes: tuple[str, ...]
) -> list[list[int]]:
    """For each model, given the names of its columns, the column of each of the `classes`.

    Columns that are not named after the classes follow those of the first model that have the
    same names, and are otherwise in the order of `classes`.
    """
    orders: list[list[int]] = []
    first = next(iter(headers.values()))
    for model, names in headers.items():
        order = list(range(len(classes)))
        if names and (own := _named_classes(names, frozenset(), classes, model)):
            order = class_order(own, classes, model) or order
        elif names and first and orders and (beside := class_order(names, first, model)):
            order = [beside[index] for index in orders[0]]
        orders.append(order)
    return orders


def _named_classes(
    names: tuple[str, ...], labels: frozenset[str], stated: tuple[str, ...] | None, model: str
) -> tuple[str, ...] | None:
    """The class of each column, spelled as the labels are, if the names say it."""
    wanted = sorted(labels, reverse=True) if stated is None else list(stated)
    forms = [tuple(map(canonical, form)) for form in (names, stems(names))]
    for form in [*forms, tuple(_SYNONYMS.get(class_key(name), name) for name in forms[1])]:
        if min(places := positions(wanted, form)) >= 0:
            spelled = dict(zip(places, wanted, strict=True))
            return tuple(spelled.get(index, name) for index, name in enumerate(form))
    for form in forms:
        places = positions(wanted, form)
        # Numbers that are not the classes only count the columns. So may names that `classes` fits.
        fits = stated is not None and all(p in (-1, i) for i, p in enumerate(places))
        if max(places) >= 0 and not fits and not all(map(is_whole, form)):
            strangers = [label for label, place in zip(wanted, places, strict=True) if place < 0]
            raise InputError(
                f"{model} has columns for {few(form)}, but none for {few(sorted(strangers))}.",
                "Give one column for each class, and spell the labels as the columns are.",
            )
    return None


def label_indices(
    chunk: Chunk, names: Sequence[str], classes: Collection[str] | None
) -> list[Ints]:
    """Columns of labels as indices into `classes`, or else into the labels of the first."""
    for name in names:
        codes, levels = chunk.labels[name]
        for code, level in enumerate(levels):
            if "." in level and is_fraction(level):
                where = chunk.locate(int(np.argmax(codes == code)))
                raise InputError(
                    f"{name} is {level} at {where}, which is not a class label.",
                    "Give labels for every model, or one probability per class.",
                    where=where,
                )
    classes = classes or sorted(set(map(class_key, chunk.labels[names[0]].levels)))
    return [indices_in(chunk.labels[name], classes) for name in names]


def labels_in(table: Table, target: str) -> frozenset[str]:
    return table.fold(Request(labels=(target,), stage=_STAGE), partial(_levels, target), _union)


def _levels(target: str, chunk: Chunk) -> frozenset[str]:
    return frozenset(map(canonical, chunk.labels[target].levels))


def _union(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    if len(first) > MOST_CLASSES:
        raise InputError(f"The target holds over {MOST_CLASSES:,} classes. Is the metric right?")
    return first | second


def _is_tie(label: str) -> bool:
    return label.replace(",", ".").strip("0") == ".5"


def _kinds(chunk: Chunk) -> frozenset[str]:
    values = np.concatenate(list(chunk.numbers.values()))
    whole = values == np.rint(values)
    kinds = {
        "0": values == 0,
        "1": values == 1,
        "whole": whole & (values != 0) & (values != 1),
        "fraction": ~whole & ~np.isnan(values),
    }
    return frozenset(kind for kind, found in kinds.items() if found.any())
