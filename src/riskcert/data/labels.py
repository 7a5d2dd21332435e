"""Categorical columns, and class labels as class indices.

Ids and groups keep their letter case. Class labels ignore it, unless the classes are stated and
two of them differ only in case.
"""

import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Ints
from riskcert.data.spelling import spellings
from riskcert.data.table import Labels

FILL_IN = (
    "Find the true value and fill it in. Leaving such rows out would certify only the rows that "
    "have a value, and those may differ from the rest."
)
"""The remedy for a missing value."""

_TRUTH = {"false": "0", "true": "1"}
_MISSING = {"None", "nan", "NaN", "<NA>", "NaT"}


def canonical(label: object) -> str:
    """A class label as it is shown and stored: True, 1, 1.0 and "1" are all "1"."""
    return _canonical(str(label).strip())


@lru_cache(maxsize=4096)
def _canonical(text: str) -> str:
    try:
        number = _number(_TRUTH.get(text.lower(), text))
    except ValueError:
        return text
    return str(int(number)) if number % 1 == 0 else text


def class_key(label: object) -> str:
    """What two labels of the same class have in common, whatever their type and letter case."""
    return unicodedata.normalize("NFC", canonical(label)).casefold()


def _number(text: str) -> int | float:
    """Whole numbers are read exactly, since as floats large ones would fall together."""
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def is_missing(values: np.ndarray) -> Bools:
    """Which values are blank text, or stand for a gap, as None and NaN do."""
    if values.dtype.kind in "biuf":
        return np.isnan(values)
    found = (not v.strip() if isinstance(v, str) else str(v) in _MISSING for v in values.flat)
    return np.fromiter(found, bool, values.size).reshape(values.shape)


def factorize(values: ArrayLike, name: str) -> Labels:
    """A vector of any type as codes and spelled levels. A missing value is an error."""
    codes, levels = coded(values, name)
    return Labels(codes, tuple(levels if isinstance(levels, list) else spellings(levels.tolist())))


def coded(values: ArrayLike, name: str) -> tuple[Ints, list[str] | np.ndarray]:
    """Codes 0, 1, ... without gaps, and what each stands for. Integers are left unspelled."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, not an array of shape {array.shape}.")
    codes, levels = _codes(array)
    if array.dtype.kind in "iub":
        return codes, np.asarray(levels)
    names = spellings(levels)
    for code, (level, text) in enumerate(zip(levels, names, strict=True)):
        if not text or (text in _MISSING and not isinstance(level, str)):
            where = f"row {np.argmax(codes == code)}"
            raise InputError(f"{name} is missing at {where}.", FILL_IN, where=where)
    if len(set(names)) < len(names):  # Such as 1 and "1", or "a" and " a".
        merged, names = _codes(np.array(names, dtype=object))
        codes = merged[codes]
    return codes, names


def _codes(array: np.ndarray) -> tuple[Ints, Any]:
    if array.dtype.kind in "OUST":
        seen: dict[object, int] = {}
        codes = [seen.setdefault(value, len(seen)) for value in array.tolist()]
        return np.array(codes, dtype=np.intp), list(seen)
    if array.dtype.kind == "f":
        array = array + 0.0  # Minus zero becomes zero, so that every chunk names it alike.
    if array.dtype.kind in "iubf" and array.size:
        low, high = array.min(), array.max()
        is_high = array == high
        if low != high and np.count_nonzero(is_high | (array == low)) == array.size:
            return is_high.astype(np.intp), [low, high]
        if array.dtype.kind in "iu" and int(high) - int(low) < array.size and high < 2**62:
            offsets = np.subtract(array, low, dtype=np.intp, casting="unsafe")
            present = np.bincount(offsets) > 0
            return (np.cumsum(present) - 1)[offsets], np.flatnonzero(present) + int(low)
    levels, inverse = np.unique(array, return_inverse=True)
    return inverse, levels


def positions(labels: Iterable[object], classes: Iterable[object]) -> list[int]:
    """Each label's position in `classes`, or -1 where it is not there."""
    exact = {canonical(label): index for index, label in enumerate(classes)}
    loose: dict[str, int] = {}
    for label, index in exact.items():
        loose[class_key(label)] = -1 if class_key(label) in loose else index
    return [
        exact[label] if label in exact else loose.get(class_key(label), -1)
        for label in map(canonical, labels)
    ]


def indices_in(labels: Labels, classes: Iterable[object]) -> Ints:
    """Each row's position in `classes`, or -1 where its label is not there."""
    table = positions(labels.levels, classes)
    if table == list(range(len(table))):
        return labels.codes
    return np.array(table, dtype=np.intp)[labels.codes]


def holds_text(array: np.ndarray) -> bool:
    if array.dtype == object:
        return any(isinstance(value, str) for value in array.flat)
    return array.dtype.kind not in "biuf"


def ordered_classes(
    labels: Iterable[str],
    count: int | None,
    name: str,
    declared: Iterable[object] | None = None,
    positive: object = None,
    text: bool = False,
) -> tuple[str, ...]:
    """The `count` classes in the order of the predictions, given the labels that occur.

    `declared` states that order, and `positive` states the second of two classes. With neither,
    the labels must speak for themselves: 0, 1, ... are their own indices, other whole numbers rise,
    and no comes before yes. `text` says that the labels were stored as text, so that a model may
    have sorted "10" before "2". A `count` of None is for predicted labels, where any order will do.
    """
    found = sorted(set(map(canonical, labels)), reverse=True)
    if declared is not None:
        stated = stated_classes(declared)
        return _stated(found, count or len(stated), name, stated)
    seen = {class_key(label): label for label in found}
    listed = sorted(seen.values())
    if fractions := [label for label in listed if is_fraction(label)]:
        raise InputError(
            f"{name} holds {few(fractions)}, which is not a class label.",
            f"Check that {name} is the column of true labels.",
            "If it holds shares or ties between 0 and 1, use the squared loss with a "
            "`target_range` of 0 to 1.",
        )
    if count is None:
        return _evident(seen, max(len(seen), 2)) or tuple(listed)
    if len(seen) > count:
        raise InputError(
            f"The predictions are for {count} classes, but {name} holds {len(seen)}: "
            f"{few(listed)}.",
            "Give one probability for each class.",
            "Correct any labels that are misspelt.",
        )
    if positive is not None and count == 2:
        return _with_positive(seen, name, canonical(positive))
    classes = _evident(seen, count)
    if classes and not (text and classes[0].isdecimal() and list(classes) != sorted(classes)):
        return classes
    raise InputError(
        f"{name} holds {few(listed)}, and nothing says which "
        + ("class the predictions are for." if count == 2 else f"of {count} columns is whose."),
        "Give `positive`: the class that a score, a threshold or a recall is for." * (count == 2),
        f"Give `classes`: all {count}, in the order of the predictions (in scikit-learn, the "
        "model's classes_)." * (count > 2),
        discreet="Nothing says which class each prediction is for. Give `positive` or `classes`.",
    )


def stated_classes(classes: Iterable[object]) -> tuple[str, ...]:
    """The option `classes`, whose order must mean something."""
    if isinstance(classes, str | set | frozenset):
        raise InputError(
            f"`classes` must be in the order of the predictions, so it cannot be a "
            f"{type(classes).__name__}.",
            "Give a list of the labels.",
        )
    return tuple(map(canonical, classes))


def _stated(labels: list[str], count: int, name: str, classes: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(classes)) != len(classes) or count != len(classes):
        raise InputError(f"`classes` must name {count} different classes, not {few(classes)}.")
    places = positions(labels, classes)
    if strangers := [label for label, place in zip(labels, places, strict=True) if place < 0]:
        raise InputError(f"{name} holds {few(sorted(strangers))}, not among {few(classes)}.")
    return classes


def _with_positive(seen: dict[str, str], name: str, positive: str) -> tuple[str, ...]:
    key = class_key(positive)
    others = sorted(label for other, label in seen.items() if other != key)
    if len(others) > 1:
        raise InputError(f"`positive` is {positive!r}, but {name} holds {few(others)}.")
    negative = {"0": "1", "1": "0", "yes": "no", "no": "yes"}.get(key, f"not {positive}")
    return next(iter(others), negative), seen.get(key, positive)


def _evident(seen: dict[str, str], count: int) -> tuple[str, ...] | None:
    known = [tuple(map(str, range(count))), *[("-1", "1"), ("no", "yes")] * (count == 2)]
    for classes in known:
        if seen.keys() <= set(classes):
            return tuple(seen.get(key, key) for key in classes)
    if len(seen) == count and all(map(is_whole, seen)):
        return tuple(sorted(seen, key=int))
    return None


def is_whole(label: str) -> bool:
    """Whether a canonical label is a whole number."""
    return label.removeprefix("-").isdecimal()


def is_fraction(label: str) -> bool:
    """Whether a canonical label is a number that is not whole."""
    try:
        return not is_whole(label) and 0 < float(label) % 1 <= 1
    except ValueError:
        return False


def few(labels: Collection[str]) -> str:
    """The first few labels, for a message."""
    return ", ".join(map(repr, list(labels)[:6])) + (", ..." if len(labels) > 6 else "")
