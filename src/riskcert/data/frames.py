"""The columns of data frames: whatever has names is matched by name, or refused.

Frames are known by their attributes, so that neither pandas, Polars nor Dask is imported.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from riskcert.core.errors import InputError
from riskcert.data.labels import few, positions


def is_frame(values: Any) -> bool:
    return hasattr(values, "columns") and getattr(values, "ndim", 2) == 2


def column_names(values: Any) -> tuple[str, ...] | None:
    """A frame's column names. Arrays have none, nor has a frame whose columns are just numbered."""
    if not is_frame(values):
        return None
    columns = list(values.columns)
    numbered = columns in (list(range(len(columns))), [f"column_{i}" for i in range(len(columns))])
    return None if numbered else tuple(map(str, columns))


def by_name(values: Any, names: Sequence[str] | None, what: str) -> Any:
    """A frame with its columns in the order of `names`. Whatever lacks names is left as it is."""
    found = _names_beside(values, names)
    if names is None or found is None or list(found) == list(names):
        return values
    place, wanted = {name: index for index, name in enumerate(found)}, set(names)
    missing = [name for name in names if name not in place]
    extra = [name for name in found if name not in wanted]
    if missing or extra or len(found) != len(place) or len(found) != len(names):
        faults = [f"lacks {few(missing)}"] * bool(missing) + [f"adds {few(extra)}"] * bool(extra)
        raise InputError(
            f"{what} must have the columns {few(names)}, but "
            f"{' and '.join(faults) or 'a name is repeated'}.",
            "Select or rename its columns.",
            "If they are in the right order already, pass a plain array (.to_numpy()).",
        )
    return reordered(values, [place[name] for name in names])


def _names_beside(values: Any, others: Sequence[str] | None) -> tuple[str, ...] | None:
    """Numbered columns count as named where the other names are those numbers in another order."""
    if is_frame(values) and set(numbers := tuple(map(str, values.columns))) == set(others or ()):
        return numbers
    return column_names(values)


def reordered(values: Any, order: Sequence[int] | None) -> Any:
    """A frame or matrix with its columns in that order."""
    if order is None or list(order) == list(range(len(order))):
        return values
    if not is_frame(values):
        return values[:, list(order)]
    if hasattr(values, "iloc"):
        return values.iloc[:, list(order)]
    columns = list(values.columns)
    return values[[columns[index] for index in order]]


def stems(names: Sequence[str]) -> tuple[str, ...]:
    """Names without the words that they all share: old_cat and old_dog become cat and dog."""
    if all(re.fullmatch(r"[^\W\d_]+[0-9]+", name) for name in names):  # Such as p0 and p1.
        start = _shared([name.rstrip("0123456789") for name in names])
        return tuple(name[start:] for name in names)
    words = [re.split(r"([\s_.:=/()\[\]]+)", name) for name in names]
    start = _shared(words)
    end = _shared([parts[start:][::-1] for parts in words])
    cuts = (
        tuple("".join(parts[start : len(parts) - ending]) for parts in words) for ending in (end, 0)
    )
    return next(filter(all, cuts), tuple(names))


def _shared(sequences: Sequence[Sequence[str]]) -> int:
    """The length of the start that all the sequences have in common."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def class_order(names: Sequence[str], wanted: Sequence[str], what: str) -> list[int] | None:
    """For each class in `wanted`, its position among the columns `names`.

    Letter case and shared words, such as a model's name, are ignored. The result is None where
    the two have no name in common, and so say nothing about each other.
    """
    related = False
    for ours in (names, stems(names)):
        for theirs in (wanted, stems(wanted)):
            order = positions(theirs, ours)
            if sorted(order) == list(range(len(names))):
                return order
            related = related or max(order) >= 0
    if related:
        raise InputError(
            f"{what} has columns for {few(names)}, but needs them for {few(wanted)}.",
            "Give one column for each of those classes, named after it.",
        )
    return None


def in_class_order(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns, with every frame of class probabilities in the order of the first named."""
    frames = {name: v for name, v in columns.items() if is_frame(v) and len(v.columns) > 1}
    first = next(filter(None, map(column_names, frames.values())), None)
    matched = dict(columns)
    for name, values in frames.items():
        if first and (names := _names_beside(values, first)):
            matched[name] = reordered(values, class_order(names, first, name))
    return matched
