"""Everything that a watch remembers, and how a batch of rows changes it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from riskcert.bounds.guard import coarse
from riskcert.core.errors import AssumptionError
from riskcert.data.chunks import collected, joined, length, taken
from riskcert.data.columns import Columns
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Table
from riskcert.gating.first_pass import candidate_reach
from riskcert.gating.measure import merged
from riskcert.gating.reader import Reader
from riskcert.gating.settings import Settings
from riskcert.watching.evidence import WatchEvidence
from riskcert.watching.reading import Reading
from riskcert.watching.repeats import SeenUnits, burn_order

HEADROOM = 2.0
"""A guard's limit is this many times the largest reach in the burn-in.

Much of a gain can lie in the few rows where the models disagree most, and a wider range costs a
stream little.
"""


@dataclass(frozen=True, kw_only=True)
class WatchState:
    """`rows` counts every row taken in, and `copies` those skipped because their ids were known.

    The first `burnt` rows only set the guards' `limits`; that goes on until the models have
    differed on `burn_in` of them, which `differing` counts. Then the `book` opens. `history` holds
    the rows, lower bound, estimate and upper bound of the leading update at some of the looks.
    `decided` says that some look has given a verdict.
    """

    settings: Settings
    burn_in: int
    columns: Columns
    id_column: str | None = None
    reading: Reading = field(default_factory=Reading)
    memory: SeenUnits = field(default_factory=SeenUnits)
    rows: int = 0
    copies: int = 0
    burnt: int = 0
    differing: int = 0
    limits: tuple[float, ...] = ()
    book: WatchEvidence | None = None
    decided: bool = False
    history: tuple[tuple[float, ...], ...] = ()

    @cached_property
    def reader(self) -> Reader:
        return self.reading.reader(self.columns, self.settings)

    @cached_property
    def doubt(self) -> str | None:
        """Why a first verdict must wait for more rows, if the labels may be misread."""
        return None if self.decided else self.reading.doubt(self.columns, self.settings)

    def check(self) -> None:
        """Refuse settings that a stream in these columns cannot honour."""
        settings = self.settings
        settings.check(self.columns)
        sized = settings.margin or settings.relative_margin or self.columns.slices
        if math.isinf(self.reader.ranges.weight) and sized:
            raise AssumptionError(
                "Without a bound on the weights, a watch can prove only the sign of the overall "
                "change. For a margin or for `slices`, declare `max_weight`."
            )

    def after(self, table: Table) -> "WatchState":
        """The state with these rows taken in. It is not a look: no verdict changes."""
        reading = self.reading.after(table, self.columns, self.settings, self.rows)
        state, chunks = replace(self, reading=reading)._new_rows(table)
        reader, settings = state.reader, state.settings
        state = replace(state, rows=state.rows + sum(map(length, chunks)))
        while chunks and state.book is None:
            state, rest = state._burn(chunks[0])
            chunks[:1] = rest
        if not (chunks and state.book):
            return state
        kinds = [False, True] if self.columns.slices else [False]
        measures = [state.book.design.measure(reader, settings, by_slice) for by_slice in kinds]
        parts = (part for measure in measures for part in ordered_map(measure, chunks))
        return replace(state, book=state.book.after(reduce(merged, parts), reader, settings))

    def _new_rows(self, table: Table) -> tuple["WatchState", list[Chunk]]:
        columns, reader, memory = self.columns, self.reader, self.memory
        request = reader.request("Reading new rows", slices=True)
        copies = 0
        if self.id_column is None:
            chunks = collected(table, request)
        else:
            request = replace(request, labels=(*dict.fromkeys([*request.labels, self.id_column]),))
            chunk = joined(collected(table, request))
            used = [name for name in [columns.target, *columns.models] if name is not None]
            used = [name for name in used if name in (*request.numbers, *request.labels)]
            memory, fresh = memory.with_ids(chunk, self.id_column, used)
            chunks, copies = [taken(chunk, fresh)] * bool(fresh.size), length(chunk) - fresh.size
        if chunks and columns.group is not None:
            memory = memory.with_groups(chunks[0], columns.group)
        return replace(self, memory=memory, copies=self.copies + copies), chunks

    def _burn(self, chunk: Chunk) -> tuple["WatchState", list[Chunk]]:
        """Spend the chunk's first rows, or groups, on the guards. Also returns what is left."""
        reader = self.reader
        if not reader.ranges.guarded:
            return replace(self, book=WatchEvidence.start(reader, self.settings, ())), [chunk]
        rows = reader.rows(chunk)
        reach = np.array([candidate_reach(reader, rows, i) for i in range(len(rows.candidates))])
        differs = reach.max(axis=0) > 0
        units = order = np.arange(differs.size)
        if (group := self.columns.group) is not None:
            units, order = chunk.labels[group].codes, burn_order(chunk, group)
        counts = np.bincount(units, differs)[order]
        spent = np.isin(units, order[self.differing + np.cumsum(counts) - counts < self.burn_in])
        widest = coarse(HEADROOM * reach[:, spent].max(axis=1).astype(float))
        limits = tuple(np.maximum(widest.tolist(), self.limits or 0).tolist())
        differing = self.differing + int(differs[spent].sum())
        state = replace(
            self,
            burnt=self.burnt + int(spent.sum()),
            differing=differing,
            limits=limits,
            book=WatchEvidence.start(reader, self.settings, limits)
            if differing >= self.burn_in
            else None,
        )
        return state, [] if spent.all() else [taken(chunk, np.flatnonzero(~spent))]
