"""Finding the user's column names in a header, whatever their letter case and spaces."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from riskcert.core.errors import InputError

HEADER_ROWS = 200
"""How far down a file the header may stand."""

_PERIOD = re.compile(r"(.*?)(?::([1-9][0-9]*(?:s|m|h|d|w|mo|q|y)?))?", re.DOTALL)
_GAP = re.compile(r"[\s_]+")
_REPEAT = re.compile(r" \(column [0-9]+\)$")
_PREDICTED_LABEL = {"pred", "predict", "predicted", "prediction"}
"""Tools write such a column beside p0 and p1, and it is no class's probability."""


def fold(name: str) -> str:
    return _GAP.sub("_", unicodedata.normalize("NFKC", name).strip()).casefold()


def header_names(cells: Sequence[str | None]) -> list[str]:
    """Distinct names for the cells of a header; blank and repeated ones get their position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = (cell or "").strip()
        names[name if name and name not in names else f"{name} (column {position})".strip()] = None
    return list(names)


def is_unnamed(name: str) -> bool:
    """Whether this is a blank header cell, or the index that pandas saves."""
    return bool(re.fullmatch(r"\(column [0-9]+\)|Unnamed: [0-9]+|__index_level_[0-9]+__", name))


def is_id(name: str) -> bool:
    return fold(name) == "id" or fold(name).endswith(("_id", ".id"))


class Header:
    """The column names of `file`, indexed so that each is found in constant time."""

    def __init__(self, names: Iterable[str], file: object) -> None:
        self._file = file
        self._spellings: list[dict[str, list[str]]] = [{}, {}, {}]
        exact, folded, other = self._spellings
        for position, column in enumerate(names):
            spelt = _REPEAT.sub("", column)
            exact.setdefault(spelt, []).append(column)
            folded.setdefault(fold(spelt), []).append(column)
            other[fold(column)] = [column]
            if is_unnamed(column):  # The names that pandas would give it.
                for alias in (f"unnamed:_{position}", "index", ""):
                    other.setdefault(alias, [column])

    def find(self, name: str) -> str | None:
        """The one column that `name` means, if there is any."""
        exact, folded, other = self._spellings
        found = exact.get(name) or folded.get(fold(name)) or other.get(fold(name), [])
        if len(found) > 1:
            problem = f"{self._file} has several columns called {name!r}: {listed(found)}."
            raise InputError(problem, "Rename all but one.")
        return found[0] if found else None


def classes(pattern: str, header: Iterable[str]) -> dict[str, str]:
    """For a pattern such as `old_*`, each column that fits and what stands for the star."""
    if "*" not in pattern:
        return {}
    before, after = (
        _GAP.pattern.join(map(re.escape, _GAP.split(part))) for part in pattern.split("*", 1)
    )
    shape = re.compile(rf"\s*{before}(.+?){after}\s*", re.IGNORECASE)
    others = (column for column in header if column.lower() not in _PREDICTED_LABEL)
    return {column: fit[1] for column in others if (fit := shape.fullmatch(column))}


def find_header(rows: Iterable[Sequence[str | None]], wanted: Sequence[str]) -> tuple[int, int]:
    """The position of the row that holds most of the names, and how many it holds.

    Of rows that hold equally many, but not all, the first of the fullest is taken.
    """
    folded = {name: fold(name) for name in wanted}
    best, position = (0, 0), 0
    for index, row in enumerate(rows):
        cells = [cell for cell in row if cell and cell.strip()]
        spelt = set(map(fold, cells))
        held = sum(key in spelt or bool(classes(name, cells)) for name, key in folded.items())
        if (held, len(cells)) > best:
            best, position = (held, len(cells)), index
        if held == len(folded):
            break
    return position, best[0]


def key_parts(name: str) -> list[tuple[str, str]]:
    """The columns in a key such as `store+time:1d`, each with its period or an empty string."""
    parts = (_PERIOD.fullmatch(part.strip()) for part in name.split("+"))
    return [(part[1], part[2] or "") for part in parts if part]


def listed(names: Iterable[str], most: int = 20) -> str:
    shown = [repr(name[:60]) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
