"""Everything that a watch remembers, and how a batch of rows changes it."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from riskcert.bounds.guard import coarse
from riskcert.core.errors import InputError
from riskcert.data import checks
from riskcert.data.check_sums import CheckSums
from riskcert.data.chunks import collected, joined, length, taken
from riskcert.data.classes import ClassReading
from riskcert.data.columns import Columns, distinct
from riskcert.data.table import Chunk, Table
from riskcert.gating.checking import check_sources
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.metrics.predictions import Predictions
from riskcert.watching.design import WatchDesign
from riskcert.watching.evidence import Standing, WatchEvidence
from riskcert.watching.policy import watched_policy
from riskcert.watching.reading import reading_after
from riskcert.watching.repeats import SeenUnits, burn_order
from riskcert.watching.waiting import LabelledTable, LateLabels, WaitingRows

HEADROOM = 2.0
"""A guard's limit is this many times the largest change in the burn-in.

Much of a gain can lie in the few rows where the models disagree most, and a wider range costs a
stream little.
"""

_EARLY_ROWS, _WEAKLY = 300, 1.5
"""Misread labels can make so large a difference that it is proved before a check is sure. So in
the first rows, a verdict waits while a check fails by this many standard errors."""


@dataclass(frozen=True, kw_only=True)
class WatchState:
    """`rows` counts every row taken in, and `copies` those skipped because their ids were known.

    The first `burnt` rows only set the guards' `limits`; that goes on until the models have
    differed on `burn_in` of them, which `differing` counts. Then the `evidence` starts. `history`
    holds the rows, lower bound, estimate and upper bound of the leading update at some looks.
    `decided` says that some look has given a verdict; until then, `sums` are kept for the checks.
    The rows that are `waiting` for labels are in none of these.
    """

    settings: Settings
    burn_in: int
    columns: Columns
    id_column: str | None = None
    reading: ClassReading = field(default_factory=ClassReading)
    sums: CheckSums | None = None
    memory: SeenUnits = field(default_factory=SeenUnits)
    rows: int = 0
    copies: int = 0
    burnt: int = 0
    differing: int = 0
    limits: tuple[float, ...] = ()
    evidence: WatchEvidence | None = None
    waiting: WaitingRows | None = None
    decided: bool = False
    history: tuple[tuple[float, ...], ...] = ()

    @cached_property
    def policy(self) -> Policy:
        return watched_policy(self.columns, self.settings, self.reading)

    def changed(self, **fields: Any) -> "WatchState":
        """A copy with other values. It keeps the policy if it can, since that is slow to make."""
        state = replace(self, **fields)
        if state.settings is self.settings and state.reading == self.reading:
            vars(state)["policy"] = self.policy
        return state

    @cached_property
    def doubt(self) -> str | None:
        """Why a first verdict must wait for more rows, if the labels may be misread."""
        try:
            if self.sums and self.sums.rows < _EARLY_ROWS:
                self.check_predictions(_WEAKLY)
        except InputError as error:
            return error.problem
        return None

    def check_predictions(self, clearly: float) -> None:
        """Run the checks on the rows so far, unless there has been a verdict."""
        if self.sums and not self.decided:
            reader, accept = self.policy.reader, self.settings.accept
            checks.check_predictions(self.sums, reader, accept, clearly)
            if "no-skill" not in accept:
                checks.check_outcomes(self.sums, reader, clearly)

    def after(self, table: Table) -> "WatchState":
        """The state with these rows taken in. It is not a look: no verdict changes."""
        check_sources(table, self.policy)
        reading = reading_after(table, self.policy, self.rows)
        state, chunks = self.changed(reading=reading)._new_rows(table)
        sums, reader = state.sums, state.policy.reader
        for chunk in chunks if reader.needs.target != "none" and not self.decided else ():
            sums = sums + CheckSums.of(reader, chunk) if sums else CheckSums.of(reader, chunk)
        state = state.changed(rows=state.rows + sum(map(length, chunks)), sums=sums)
        while chunks and state.evidence is None:
            state, rest = state._burn(chunks[0])
            chunks[:1] = rest
        if not (chunks and state.evidence):
            return state
        return state.changed(evidence=state.evidence.after(chunks, state.policy))

    def after_late(self, tables: Sequence[Table], labels: LateLabels) -> "WatchState":
        """As `after`, for rows whose `labels` come by id. Those that must wait are kept."""
        assert self.id_column is not None
        parts = [self.waiting] if self.waiting else []
        for table in tables:
            check_sources(table, self.policy)
            parts.append(WaitingRows.of(table, self.policy, self.id_column))
        if not parts:
            return self
        rows = reduce(operator.add, parts).once_each().labelled(labels)
        counted = self.memory.has_ids(rows.ids.tolist())
        copies, rows = rows[counted], rows[~counted]
        ready, unlabelled = rows.ready(self.columns.group), copies.missing
        state = self.changed(
            waiting=rows[ready:] or None, copies=self.copies + int(unlabelled.sum())
        )
        for part in filter(None, [copies[~unlabelled], rows[:ready]]):
            state = state.after(LabelledTable(part, str(self.columns.target)))
        return state

    def looked(self) -> "WatchState":
        if self.evidence is None or not self.evidence.units:
            return self
        evidence = self.evidence.looked(self.policy)
        if not evidence.has_released and Standing(evidence, self.policy).releasable.any():
            evidence = replace(evidence, has_released=True)
        return self.changed(evidence=evidence)

    def _opened(self, limits: tuple[float, ...]) -> WatchEvidence:
        return WatchEvidence(design=WatchDesign.of(self.policy.levels.lattice, limits))

    def _new_rows(self, table: Table) -> tuple["WatchState", list[Chunk]]:
        columns, reader, memory = self.columns, self.policy.reader, self.memory
        request = reader.request("Reading new rows", slices=True)
        copies = 0
        if self.id_column is None:
            chunks = collected(table, request)
        else:
            request = replace(request, labels=distinct(*request.labels, self.id_column))
            chunk = joined(collected(table, request))
            used = [name for name in [columns.target, *columns.models] if name is not None]
            used = [name for name in used if name in (*request.numbers, *request.labels)]
            memory, fresh = memory.with_ids(chunk, self.id_column, used)
            chunks, copies = [taken(chunk, fresh)] * bool(fresh.size), length(chunk) - fresh.size
        if chunks and columns.group is not None:
            memory = memory.with_groups(chunks[0], columns.group)
        return self.changed(memory=memory, copies=self.copies + copies), chunks

    def _burn(self, chunk: Chunk) -> tuple["WatchState", list[Chunk]]:
        """Spend the chunk's first rows, or groups, on the guards. Also returns what is left."""
        policy = self.policy
        if policy.setup.guard is None:
            return self.changed(evidence=self._opened(())), [chunk]
        predictions = Predictions(policy.reader.rows(chunk), policy.setup)
        changes = np.array(list(map(predictions.max_change, range(len(self.columns.candidates)))))
        differs = changes.max(axis=0) > 0
        units = order = np.arange(differs.size)
        if (group := self.columns.group) is not None:
            units, order = chunk.labels[group].codes, burn_order(chunk, group)
        counts = np.bincount(units, differs)[order]
        spent = np.isin(units, order[self.differing + np.cumsum(counts) - counts < self.burn_in])
        widest = coarse(HEADROOM * changes[:, spent].max(axis=1).astype(float))
        limits = tuple(np.maximum(widest.tolist(), self.limits or 0).tolist())
        differing = self.differing + int(differs[spent].sum())
        state = self.changed(
            burnt=self.burnt + int(spent.sum()),
            differing=differing,
            limits=limits,
            evidence=self._opened(limits) if differing >= self.burn_in else None,
        )
        return state, [] if spent.all() else [taken(chunk, np.flatnonzero(~spent))]
