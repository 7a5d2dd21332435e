"""Chunks held in memory in the order of their source, for work that depends on that order."""

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskcert.core.types import Ints
from riskcert.data.columns import distinct
from riskcert.data.table import Chunk, Labels, Request, Table


def collected(table: Table, request: Request) -> list[Chunk]:
    """The table's rows in order. With a group, they form one chunk, so that no group is split."""
    if request.group is None:
        return table.fold(request, _listed, operator.add)
    labels = distinct(*request.labels, request.group)
    chunk = joined(collected(table, replace(request, labels=labels, group=None)))
    return [replace(chunk, groups=chunk.labels[request.group].codes)]


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """Ungrouped chunks one after another."""
    first = chunks[0]
    if len(chunks) == 1:
        return first
    starts = np.cumsum([0, *map(length, chunks)])

    def locate(row: int) -> str:
        number = int(np.searchsorted(starts, row, side="right")) - 1
        return chunks[number].locate(row - int(starts[number]))

    return Chunk(
        numbers={name: np.concatenate([c.numbers[name] for c in chunks]) for name in first.numbers},
        labels={name: _joined_labels([c.labels[name] for c in chunks]) for name in first.labels},
        locate=locate,
    )


def taken(chunk: Chunk, rows: Ints) -> Chunk:
    groups = chunk.groups
    return Chunk(
        numbers={name: values.take(rows, axis=0) for name, values in chunk.numbers.items()},
        labels={name: subset(labels, rows) for name, labels in chunk.labels.items()},
        groups=None if groups is None else np.unique(groups[rows], return_inverse=True)[1],
        locate=lambda row: chunk.locate(int(rows[row])),
    )


def subset(labels: Labels, rows: slice | Ints) -> Labels:
    """The labels of some rows, without the levels that none of them has."""
    codes = labels.codes[rows]
    if len(labels.levels) == 2 and 0 < np.count_nonzero(codes) < len(codes):
        return Labels(codes, labels.levels)
    present = np.bincount(codes, minlength=len(labels.levels)) > 0
    if present.all():
        return Labels(codes, labels.levels)
    levels = tuple(labels.levels[code] for code in np.flatnonzero(present))
    return Labels((np.cumsum(present) - 1)[codes], levels)


def length(chunk: Chunk) -> int:
    return len(next(iter([*chunk.numbers.values(), *(c for c, _ in chunk.labels.values())])))


def _listed(chunk: Chunk) -> list[Chunk]:
    return [chunk]


def _joined_labels(parts: Sequence[Labels]) -> Labels:
    seen: dict[str, int] = {}
    codes = [
        np.array([seen.setdefault(level, len(seen)) for level in part.levels])[part.codes]
        for part in parts
    ]
    return Labels(np.concatenate(codes), tuple(seen))
