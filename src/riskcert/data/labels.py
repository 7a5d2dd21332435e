"""Categorical columns, and class labels as class indices."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.table import Labels

_TRUTH = {"false": "0", "true": "1"}
_MISSING = {"", "None", "nan", "NaN", "<NA>", "NaT"}


def canonical(label: object) -> str:
    """One spelling for each class label, so that True, 1, 1.0 and "1" agree."""
    text = str(label).strip()
    try:
        number = _number(_TRUTH.get(text.lower(), text))
    except ValueError:
        return text
    return str(int(number)) if number % 1 == 0 else text


def _number(text: str) -> int | float:
    """Whole numbers are read exactly, since as floats large ones would fall together."""
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def factorize(values: ArrayLike, name: str) -> Labels:
    """A vector of any type as codes and levels. A missing value is an error."""
    codes, levels = coded(values, name)
    return Labels(codes, tuple(map(str, levels)))


def coded(values: ArrayLike, name: str) -> tuple[Ints, Iterable[Any]]:
    """Codes 0, 1, ... without gaps, and the value that each stands for."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, not an array of shape {array.shape}.")
    codes, levels = _codes(array)
    if array.dtype.kind in "iub":
        return codes, levels
    names = list(map(str, levels))
    for code, (level, text) in enumerate(zip(levels, names, strict=True)):
        if text in _MISSING and not (isinstance(level, str) and level):
            raise InputError(
                f"{name} is missing at row {np.argmax(codes == code)}. Fill it in or drop the row."
            )
    if len(set(names)) < len(names):  # Such as 1 and "1".
        return coded(np.array(names)[codes], name)
    return codes, levels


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


def ordered_classes(
    labels: Iterable[str], count: int | None, name: str, declared: Iterable[object] | None = None
) -> tuple[str, ...]:
    """The `count` classes in the order of the predictions, given the labels that occur.

    Without `declared`, labels 0, 1, ... are their own indices, -1 and +1 are two classes, and
    any others are sorted, as scikit-learn sorts them. A `count` of None accepts any number.
    """
    seen = {canonical(label) for label in labels}
    if declared is not None:
        classes = tuple(map(canonical, declared))
        if len(set(classes)) != len(classes) or count not in (None, len(classes)):
            raise InputError(f"`classes` must name {count} different classes, not {_few(classes)}.")
        if strangers := sorted(seen - set(classes)):
            raise InputError(f"{name} holds {_few(strangers)}, not among {_few(classes)}.")
        return classes
    known = [tuple(map(str, range(count or 2)))]
    if count == 2:
        known += [("-1", "1"), ("no", "yes"), ("No", "Yes")]
    for classes in known:
        if seen <= set(classes):
            return classes
    try:
        classes = tuple(sorted(seen, key=_number))
    except ValueError:
        classes = tuple(sorted(seen))
    if count in (None, len(classes)):
        return classes
    remedy = (
        "Name them all, in the order of the predictions, with `classes`."
        if len(classes) < (count or 0)
        else "Give one probability per class, or choose a loss for numbers, such as absolute."
    )
    raise InputError(
        f"The predictions are for {count} classes, but {name} holds {len(classes)}: "
        f"{_few(classes)}. {remedy}"
    )


def indices_in(labels: Labels, classes: Sequence[str]) -> Ints:
    """Each row's position in `classes`, or -1 where its label is not there."""
    position = {label: index for index, label in enumerate(classes)}
    table = [position.get(canonical(level), -1) for level in labels.levels]
    if table == list(range(len(table))):
        return labels.codes
    return np.array(table, dtype=np.intp)[labels.codes]


def class_indices(
    y: ArrayLike, count: int, name: str = "y", classes: Iterable[object] | None = None
) -> Ints:
    """Labels as indices 0, ..., `count` - 1."""
    labels = factorize(y, name)
    return indices_in(labels, ordered_classes(labels.levels, count, name, classes))


def _few(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels[:6])) + (", ..." if len(labels) > 6 else "")
