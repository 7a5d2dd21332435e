"""The first pass over a holdout: the guards' limits, and what the search for a blend needs."""

from dataclasses import dataclass

import numpy as np

from riskcert.bounds.guard import coarse
from riskcert.bounds.summary import dot
from riskcert.core.types import Floats, Ints
from riskcert.data.table import Chunk
from riskcert.gating.reader import Reader, Rows
from riskcert.gating.release import reach_of
from riskcert.gating.subsample import Subsample

_MOST_MARKS = 16


@dataclass(frozen=True)
class FirstPassStats:
    """`limits` holds each candidate's largest reach, `ties` how many rows have it, and
    `moved` how many have any reach.

    `marks` holds, for each candidate, a line for each row at the limit: the incumbent's prediction,
    by which a later pass finds the row, and the weighted change. It is None if they are many.

    `totals` holds the total weight and then each model's total loss; it goes with `sketch`.
    """

    rows: int
    limits: Floats
    ties: Floats
    moved: Floats
    totals: Floats
    sketch: Subsample | None
    marks: tuple[Floats | None, ...] = ()

    def __add__(self, other: "FirstPassStats") -> "FirstPassStats":
        limits = np.maximum(self.limits, other.limits)
        return FirstPassStats(
            self.rows + other.rows,
            limits,
            self.ties * (self.limits == limits) + other.ties * (other.limits == limits),
            self.moved + other.moved,
            self.totals + other.totals,
            self.sketch + other.sketch if self.sketch and other.sketch else None,
            tuple(
                _joined([side.marks[i] for side in (self, other) if side.limits[i] == limits[i]])
                for i in range(len(self.marks))
            ),
        )


def _joined(marks: list[Floats | None]) -> Floats | None:
    known = [values for values in marks if values is not None]
    few = len(known) == len(marks) > 0 and sum(map(len, known)) <= _MOST_MARKS
    return np.concatenate(known) if few else None


def survey(reader: Reader, blend: bool, chunk: Chunk) -> FirstPassStats:
    rows, loss = reader.rows(chunk), reader.loss
    limits, ties, moved = np.zeros((3, len(rows.candidates)))
    marks: tuple[Floats | None, ...] = ()
    if reader.ranges.guarded:
        for index in range(len(rows.candidates)):
            reach = candidate_reach(reader, rows, index)
            limits[index] = limit = reach.max()
            at_limit = np.flatnonzero(reach == limit)
            ties[index] = at_limit.size
            marks += (_marks(reader, rows, index, at_limit),)
            moved[index] = np.count_nonzero(reach > 0)
    if not blend:
        return FirstPassStats(len(rows.y), limits, ties, moved, np.zeros(0), None, marks)
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    if rows.groups is not None:
        weights = weights / np.bincount(rows.groups)[rows.groups]
    focused = [loss.focus(rows.y, values) for values in (rows.incumbent, *rows.candidates)]
    losses = (dot(weights, loss.focused_value(rows.y, values)) for values in focused)
    totals = np.array([weights.sum(), *losses])
    return FirstPassStats(
        len(rows.y), limits, ties, moved, totals, Subsample.of(weights, rows.y, focused), marks
    )


def _marks(reader: Reader, rows: Rows, index: int, at_limit: Ints) -> Floats | None:
    if at_limit.size > _MOST_MARKS:
        return None
    y, models = rows.y[at_limit], (rows.candidates[index], rows.incumbent)
    change = np.subtract(*(reader.loss.value(y, values[at_limit]) for values in models))
    weights = 1.0 if rows.weights is None else rows.weights[at_limit]
    return np.column_stack([mark_of(rows)[at_limit], change * weights])


def mark_of(rows: Rows) -> np.ndarray:
    """Rescaled probabilities are rounded: their last bit can vary with the place in a chunk."""
    return rows.incumbent if rows.incumbent.ndim == 1 else coarse(rows.incumbent[:, 0])


def candidate_reach(reader: Reader, rows: Rows, index: int) -> np.ndarray:
    ranges = reader.ranges
    weights = rows.weights if ranges.guards_weights else None
    return reach_of(reader.loss, rows.incumbent, rows.candidates[index], ranges.targets, weights)
