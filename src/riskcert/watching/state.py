"""Everything that a watch remembers, and how a batch of rows changes it."""

import math
import operator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from riskcert.bounds.guard import coarse
from riskcert.core.errors import AssumptionError, InputError
from riskcert.data import checks
from riskcert.data.check_sums import CheckSums
from riskcert.data.chunks import collected, joined, length, taken
from riskcert.data.classes import ClassReading
from riskcert.data.columns import Columns
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk, Table
from riskcert.gating.checking import check_sources
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import Predictions
from riskcert.watching.evidence import WatchEvidence
from riskcert.watching.reading import reading_after
from riskcert.watching.repeats import SeenUnits, burn_order

HEADROOM = 2.0
"""A guard's limit is this many times the largest reach in the burn-in.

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
    differed on `burn_in` of them, which `differing` counts. Then the `book` opens. `history` holds
    the rows, lower bound, estimate and upper bound of the leading update at some of the looks.
    `decided` says that some look has given a verdict; until then, `sums` are kept for the checks.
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
    book: WatchEvidence | None = None
    decided: bool = False
    history: tuple[tuple[float, ...], ...] = ()

    @cached_property
    def policy(self) -> Policy:
        return Policy.declared(self.columns, self.settings, self.reading, self.reading.width)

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

    def check(self) -> None:
        """Refuse settings that a stream in these columns cannot honour."""
        settings = self.settings
        settings.check(self.columns)
        sized = settings.margin or settings.relative_margin or self.columns.slices
        metric = self.policy.main
        plain = isinstance(metric, MeanMetric) and not (metric.curve or metric.max_denominator)
        if not plain or len(self.policy.criteria) > 1 + (settings.slice_margin is not None):
            raise AssumptionError("A watch takes one metric that is a mean.")
        if settings.trim or settings.average == "rows":
            raise AssumptionError("A watch cannot use `trim=True`, or pool the rows of groups.")
        if math.isinf(self.policy.setup.max_weight) and sized:
            raise AssumptionError(
                "Without a bound on the weights, a watch can prove only the sign of the overall "
                "change. For a margin or for `slices`, declare `max_weight`."
            )

    def after(self, table: Table) -> "WatchState":
        """The state with these rows taken in. It is not a look: no verdict changes."""
        check_sources(table, self.policy)
        reading = reading_after(table, self.policy, self.rows)
        state, chunks = replace(self, reading=reading)._new_rows(table)
        sums, reader = state.sums, state.policy.reader
        for chunk in chunks if reader.needs.target == "class" and not self.decided else ():
            sums = sums + CheckSums.of(reader, chunk) if sums else CheckSums.of(reader, chunk)
        state = replace(state, rows=state.rows + sum(map(length, chunks)), sums=sums)
        while chunks and state.book is None:
            state, rest = state._burn(chunks[0])
            chunks[:1] = rest
        if not (chunks and state.book):
            return state
        measured = reduce(
            operator.add, ordered_map(state.book.design.measure(state.policy), chunks)
        )
        return replace(state, book=state.book.after(measured, state.policy))

    def _new_rows(self, table: Table) -> tuple["WatchState", list[Chunk]]:
        columns, reader, memory = self.columns, self.policy.reader, self.memory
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
        policy = self.policy
        if policy.setup.guard is None:
            return replace(self, book=WatchEvidence.start(policy, ())), [chunk]
        predictions = Predictions(policy.reader.rows(chunk), policy.setup)
        reach = np.array(list(map(predictions.max_change, range(len(self.columns.candidates)))))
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
            book=WatchEvidence.start(policy, limits) if differing >= self.burn_in else None,
        )
        return state, [] if spent.all() else [taken(chunk, np.flatnonzero(~spent))]
