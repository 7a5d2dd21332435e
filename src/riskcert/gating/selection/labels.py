"""Putting the labels that came back beside the rows that were drawn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Ints
from riskcert.data.arrays import as_column
from riskcert.data.labels import factorize, few, is_missing

Column = NDArray[Any]


def spelled_ids(values: Any, name: str) -> list[str]:
    """Ids as text, in the one spelling that files and arrays share."""
    codes, levels = factorize(as_column(values, name), name)
    return [levels[code] for code in codes]


def columns_given(given: Mapping[str, Any], ids: Sequence[str] | None) -> dict[str, Column]:
    """The labels as vectors. `ids` are the drawn ones, if labels are to be paired by position."""
    columns = {name: as_column(values, name) for name, values in given.items()}
    for name, values in given.items():
        if columns[name].ndim != 1:
            raise InputError(f"{name} must hold one label for each row.")
        index = getattr(values, "index", None)
        if ids is not None and hasattr(index, "equals") and len(index) == len(ids) > 1:  # type: ignore[arg-type]
            own = spelled_ids(index, f"The index of {name}")
            if own != list(ids) and set(own) == set(ids):
                raise InputError(
                    f"The index of {name} holds the ids of the drawn rows in another order.",
                    "To pair the labels by that index, give it as `ids`.",
                    "To pair them by position, give a plain array.",
                )
    if len(set(map(len, columns.values()))) > 1:
        raise InputError(f"{', '.join(columns)} must all have one length.")
    return columns


def places_of(ids: Sequence[str], drawn: Sequence[str], empty: Bools) -> Ints:
    """Each labelled id's place among the drawn rows, or -1 for another row without a label."""
    known = {key: place for place, key in enumerate(drawn)}
    # A spreadsheet saves the id 007 as 7. That is the same row, unless 07 was drawn too.
    numbers = {key: key.lstrip("0") or "0" for key in drawn if key.isdecimal()}
    counts = Counter(numbers.values())
    known |= {number: known[key] for key, number in numbers.items() if counts[number] == 1}
    places = np.array([known.get(key, -1) for key in ids], dtype=np.intp)
    if (foreign := np.flatnonzero((places < 0) & ~empty)).size:
        raise InputError(
            f"{foreign.size:,} labelled rows were not drawn by this selection: "
            f"{few([ids[row] for row in foreign.tolist()])}.",
            "Use the selection that these rows came from, as it stood after their round.",
            "If the ids were changed, as when a spreadsheet rounds long numbers, restore them.",
            "If the labels cover more of the pool, give only those of the drawn rows.",
        )
    places[empty] = -1
    if (twice := np.flatnonzero(np.bincount(places[places >= 0], minlength=1) > 1)).size:
        repeated = few([drawn[place] for place in twice.tolist()])
        raise InputError(
            f"Some ids are labelled more than once: {repeated}.",
            "Give each row one label.",
        )
    return places


def filled(values: Column, places: Ints, count: int) -> tuple[Column, Bools]:
    """The labels of the first `count` drawn rows, and which of them are missing.

    A missing one holds another row's label, so that the column can be read. No bound reads it.
    """
    used = np.flatnonzero((places >= 0) & (places < count) & ~is_missing(values))
    if not used.size:
        raise InputError(
            "None of the drawn rows has a label.", "Fill in their labels, and give them as `y`."
        )
    source = np.full(count, -1)
    source[places[used]] = used
    missing = source < 0
    return values[np.where(missing, used[0], source)], missing
