"""Remembering the groups and ids that were counted, so that none is counted again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import AssumptionError
from riskcert.core.types import Bools, Ints
from riskcert.data.hashing import Words, row_hashes, text_hashes
from riskcert.data.labels import canonical, is_whole
from riskcert.data.spelling import Respelled
from riskcert.data.table import Chunk, Labels


def _nothing() -> Words:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True)
class SeenUnits:
    """Digests of `groups` and of `ids`, sorted, and a digest of each id's predictions.

    State files hold these digests, so they must never change.
    """

    groups: Words = field(default_factory=_nothing)
    ids: Words = field(default_factory=_nothing)
    contents: Words = field(default_factory=_nothing)

    def with_groups(self, chunk: Chunk, column: str) -> "SeenUnits":
        codes, levels = chunk.labels[column]
        digests = _digests(levels, self.groups)
        if (back := _find(self.groups, digests)[1]).any():
            row = int(np.argmax(back[codes]))
            raise AssumptionError(
                f"The group {levels[codes[row]]!r} of {column} returns at {chunk.locate(row)}, "
                "after it was counted as complete. A group is one draw, so all its rows must "
                "arrive together.",
                "Group by something that ends, such as a day or a visit.",
                "Gate the finished data instead.",
                where=chunk.locate(row),
            )
        digests.sort()
        groups = np.insert(self.groups, np.searchsorted(self.groups, digests), digests)
        return SeenUnits(groups, self.ids, self.contents)

    def has_ids(self, ids: Sequence[str]) -> Bools:
        return _find(self.ids, _digests(ids, self.ids))[1]

    def with_ids(
        self, chunk: Chunk, column: str, models: Sequence[str]
    ) -> tuple["SeenUnits", Ints]:
        """Also the rows whose ids are new. Any other row must be a copy of the one counted."""
        codes, levels = chunk.labels[column]
        ids, contents = _digests(levels, self.ids)[codes], _contents(chunk, models)
        distinct, first = np.unique(ids, return_index=True)
        places, known = _find(self.ids, distinct)
        memory = SeenUnits(
            self.groups,
            np.insert(self.ids, places[~known], distinct[~known]),
            np.insert(self.contents, places[~known], contents[first[~known]]),
        )
        if (differs := memory.contents[np.searchsorted(memory.ids, ids)] != contents).any():
            row = int(np.argmax(differs))
            raise AssumptionError(
                f"The id {levels[codes[row]]!r} at {chunk.locate(row)} was already given to a row "
                f"with other values ({int(differs.sum()):,} such rows).",
                "Give each row an id of its own.",
                "If the rows belong to one user or item, name that column in `groups`.",
                where=chunk.locate(row),
            )
        return memory, np.sort(first[~known])


def burn_order(chunk: Chunk, column: str) -> Ints:
    """The chunk's groups in an order that says nothing about them.

    Where their rows mingle, large groups tend to appear first, so the order is by name's digest.
    """
    codes, levels = chunk.labels[column]
    arrivals = codes[np.flatnonzero(np.diff(codes, prepend=-1))]
    return arrivals if arrivals.size == len(levels) else np.argsort(text_hashes(levels))


def closed_prefix(groups: Ints, most: int) -> int:
    """The largest number of first rows, up to `most`, whose groups have no later row."""
    positions, last = np.arange(groups.size), np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(last, groups, positions)
    ends = 1 + np.flatnonzero(np.maximum.accumulate(last[groups]) == positions)
    return int(ends[ends <= most].max(initial=0))


def _find(known: Words, wanted: Words) -> tuple[Ints, NDArray[np.bool_]]:
    places = np.searchsorted(known, wanted)
    return places, places < np.searchsorted(known, wanted, side="right")


def _digests(levels: Sequence[str], known: Words) -> Words:
    """Older state files know a value from Python as it prints, such as "True" for "true"."""
    digests = text_hashes(levels)
    respelled = [code for code, level in enumerate(levels) if isinstance(level, Respelled)]
    printed = text_hashes(cast(Respelled, levels[code]).printed for code in respelled)
    digests[respelled] = np.where(_find(known, printed)[1], printed, digests[respelled])
    return digests


def _contents(chunk: Chunk, names: Sequence[str]) -> Words:
    """A digest of each row. It is the same whether a number was read as one or as a label."""
    columns = []
    for name in names:
        values = chunk.numbers[name] if name in chunk.numbers else _as_numbers(chunk.labels[name])
        with np.errstate(over="ignore"):
            single = values.reshape(len(values), -1).astype(np.float32) + np.float32(0)
        columns += list(single.view(np.uint32).T)
    return row_hashes(columns)


def _as_numbers(labels: Labels) -> NDArray[np.float64]:
    texts = [canonical(level) for level in labels.levels]
    numbers = (text_hashes(texts) >> np.uint64(40)).astype(float)
    whole = [code for code, text in enumerate(texts) if is_whole(text)]
    numbers[whole] = [float(texts[code]) for code in whole]
    return numbers[labels.codes]
