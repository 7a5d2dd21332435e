"""Reading rows of which only some have labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.data.arrays import ArrayTable
from riskcert.data.chunks import taken
from riskcert.data.columns import distinct
from riskcert.data.rows import RowReader, Rows
from riskcert.data.table import Chunk, Labels, Request
from riskcert.gating.selection.sampling import Sampling

PRIORITY, MISSING = "the priority for a label", "whether the label is missing"
"""The names of the two columns that a selection adds to its labelled rows."""


class DrawnTable(ArrayTable):
    """The rows that a selection drew, and how.

    `names` are those of its class probabilities, and `clusters` the pool's unused columns of ids
    and dates. A ledger knows the rows' selection by `draw`, their `round`, and their models by
    the rows of the `first_round`.
    """

    def __init__(
        self,
        cells: Mapping[str, Any],
        names: Mapping[str, Sequence[str]],
        clusters: Sequence[str],
        sampling: Sampling,
        draw: str,
        round: int,
        first_rows: int,
    ) -> None:
        super().__init__(cells)
        self.first_round = ArrayTable({name: cells[name][:first_rows] for name in cells})
        self.sampling, self.draw, self.round = sampling, draw, round
        self._class_names, self._clusters = names, clusters

    def cluster_columns(self) -> Sequence[str]:
        return self._clusters

    def sampled_by(self, name: str) -> "DrawnTable":
        return self

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return tuple(self._class_names.get(column, ())) or None


@dataclass(frozen=True, kw_only=True)
class LabelledRows(Rows):
    """The labelled rows of a chunk. Where a label is `missing`, the row holds a stand-in.

    `judged` are the same rows with a judge's scores in place of people's, and `unlabelled` are the
    chunk's other rows in that form.
    """

    priorities: Floats | None = None
    missing: Bools | None = None
    judged: Rows | None = None
    unlabelled: Rows | None = None


@dataclass(frozen=True, kw_only=True)
class LabelledReader(RowReader):
    """For the rows of a selection if `drawn`, and else for a holdout with a judge's scores.

    `slices` lists each slice column's values in the pool, so that none is passed over for want of
    labels.
    """

    drawn: bool
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def request(self, stage: str, slices: bool = False) -> Request:
        request = super().request(stage, slices)
        more = [*self.columns.proxies, *[PRIORITY, MISSING] * self.drawn]
        return replace(request, numbers=distinct(*request.numbers, *more))

    def rows(self, chunk: Chunk) -> LabelledRows:
        if not self.drawn:
            labelled = self.labelled(chunk)
            judged, others = (self._judged(subset(chunk, kept)) for kept in (labelled, ~labelled))
            rows = self._plain(subset(chunk, labelled), self)
            return LabelledRows(**vars(rows), judged=judged, unlabelled=others)
        rows = super().rows(chunk)
        slices = {name: _widened(each, self.slices[name]) for name, each in rows.slices.items()}
        return LabelledRows(
            **vars(replace(rows, slices=slices)),
            priorities=chunk.numbers[PRIORITY],
            missing=chunk.numbers[MISSING] > 0,
            judged=self._judged(chunk) if self.columns.proxies else None,
        )

    def _judged(self, chunk: Chunk) -> Rows:
        return self._plain(chunk, replace(self, columns=self.columns.judged))

    @staticmethod
    def _plain(chunk: Chunk, reader: RowReader) -> Rows:
        if len(none := chunk.numbers[reader.columns.incumbent]):
            return RowReader.rows(reader, chunk)
        slices = {name: chunk.labels.get(column) for name, column in reader.columns.slices.items()}
        return Rows(
            y=none,
            incumbent=none,
            candidates=(),
            groups=chunk.groups,
            slices={name: labels for name, labels in slices.items() if labels},
            locate=chunk.locate,
        )

    def labelled(self, chunk: Chunk) -> Bools:
        """The rows that people scored. A unit is scored for every model, or not at all."""
        scored = ~np.isnan([chunk.numbers[name] for name in self.columns.models])
        labelled: Bools = scored.sum(axis=0) > 0
        if chunk.groups is not None:
            labelled = (np.bincount(chunk.groups, labelled) > 0)[chunk.groups]
        if (gaps := np.argwhere(labelled & ~scored)).size:
            model, row = gaps[0]
            where, unit = chunk.locate(int(row)), "item" if chunk.groups is None else "group"
            raise InputError(
                f"{self.columns.models[model]} is missing at {where}, although people scored part "
                f"of that {unit}.",
                f"With `proxy`, have every model scored on the whole of each {unit} that was "
                "picked.",
                where=where,
            )
        return labelled


def subset(chunk: Chunk, kept: Bools) -> Chunk:
    """As `taken`, but the categorical columns keep all their levels."""
    rows: Ints = np.flatnonzero(kept)
    labels = {name: Labels(codes[rows], levels) for name, (codes, levels) in chunk.labels.items()}
    return replace(taken(replace(chunk, labels={}), rows), labels=labels)


def _widened(labels: Labels, levels: Sequence[str]) -> Labels:
    return Labels(labels.codes, tuple(dict.fromkeys([*labels.levels, *levels])))
