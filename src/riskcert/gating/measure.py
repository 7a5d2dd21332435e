"""The pass over the rows that summarizes each of some updates under each criterion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.core.criterion import Criterion
from riskcert.core.errors import AssumptionError
from riskcert.core.merging import added_by_key
from riskcert.core.types import Floats
from riskcert.core.updates import Update
from riskcert.data.rows import RowReader, Rows
from riskcert.data.table import Chunk, Request
from riskcert.data.units import Scope, Units, check_slice_count, slices_of, whole
from riskcert.gating.policy import Policy
from riskcert.metrics.predictions import Predictions


@dataclass(frozen=True)
class GuardLimits:
    """Each candidate's largest maximum loss change, and how many rows have it."""

    limits: Floats
    ties: Floats

    @classmethod
    def of(cls, predictions: Predictions) -> "GuardLimits":
        count = len(predictions.rows.candidates) if predictions.setup.guard else 0
        return cls(*np.array(list(map(predictions.extreme, range(count)))).reshape(-1, 2).T)

    @classmethod
    def fixed(cls, limits: Mapping[int, float]) -> "GuardLimits | None":
        """Limits that were found on other rows, if there are any."""
        return cls(np.array(list(limits.values())), np.zeros(len(limits))) if limits else None

    def __add__(self, other: "GuardLimits") -> "GuardLimits":
        limits = np.maximum(self.limits, other.limits)
        ties = self.ties * (self.limits == limits) + other.ties * (other.limits == limits)
        return GuardLimits(limits, ties)


@dataclass(frozen=True)
class Measured:
    """`summaries` are by scope, update and the criterion's place in the policy.

    `rows` and `units` count them in each scope, and `events` the positive rows of two classes.
    `guard` is None if its limits were known before.
    """

    rows: Mapping[Scope, int]
    units: Mapping[Scope, int]
    guard: GuardLimits | None
    summaries: Mapping[tuple[Scope, Update, int], Any]
    events: int = 0

    def __add__(self, other: "Measured") -> "Measured":
        rows = added_by_key(self.rows, other.rows)
        check_slice_count(len(rows) - (None in rows))
        return Measured(
            rows,
            added_by_key(self.units, other.units),
            self.guard and other.guard and self.guard + other.guard,
            added_by_key(self.summaries, other.summaries),
            self.events + other.events,
        )


@dataclass(frozen=True, kw_only=True)
class Measure:
    """Summarizes a chunk: `overall`, `by_slice`, or both.

    `limits`, `fixed` and `untied` are as for `Predictions`. Slices are measured under their own
    criteria, and under the main metric.
    """

    policy: Policy
    updates: Sequence[Update]
    overall: bool = True
    by_slice: bool = False
    limits: Mapping[int, float] = field(default_factory=dict)
    fixed: bool = False
    untied: frozenset[int] = frozenset()

    @cached_property
    def reader(self) -> RowReader:
        return self.policy.reader

    def request(self) -> Request:
        stage = "Measuring the updates" if self.overall else "Measuring the slices"
        return self.reader.request(stage, slices=self.by_slice)

    def __call__(self, chunk: Chunk) -> Measured:
        rows = self.reader.rows(chunk)
        return self.of(Predictions(rows, self.policy.setup, self.limits, self.fixed, self.untied))

    def of(self, predictions: Predictions) -> Measured:
        policy, rows = self.policy, predictions.rows
        scopes = self.scopes(rows)
        wanted = [
            [units for units in scopes if _applies(units.scope, criterion.slices, index)]
            for index, criterion in enumerate(policy.criteria)
        ]
        summaries: dict[tuple[Scope, Update, int], Any] = {}
        for update in self.updates:
            for index, (criterion, own) in enumerate(zip(policy.criteria, wanted, strict=True)):
                parts = self.summarize(predictions, update, criterion, own) if own else []
                summaries |= {(u.scope, update, index): s for u, s in zip(own, parts, strict=True)}
            predictions.finish_update()
        counts = {units.scope: units.count(len(rows.y)) for units in scopes}
        return Measured(
            counts,
            {u.scope: counts[u.scope] if u.sizes is None else u.sizes.size for u in scopes},
            None if self.limits else GuardLimits.of(predictions),
            summaries,
            int(np.count_nonzero(rows.y == 1)) if policy.has_two_classes else 0,
        )

    def summarize(
        self, predictions: Predictions, update: Update, criterion: Criterion, scopes: list[Units]
    ) -> list[Any]:
        metric = self.policy.metrics[criterion.metric]
        return metric.summarize(predictions, update.weights, criterion, scopes)

    def scopes(self, rows: Rows) -> list[Units]:
        setup = self.policy.setup
        everyone = whole(rows, setup.pooled)
        if setup.pooled and (sizes := everyone.sizes) is not None and sizes.size:
            row = int(sizes[everyone.codes].argmax())
            if (size := int(sizes.max())) > setup.max_group_size:
                raise AssumptionError(
                    f"The group at {rows.locate(row)} has {size:,} rows, more than "
                    "`max_group_size`.",
                    "Declare a size that no group of the population can exceed.",
                    where=rows.locate(row),
                )
        return [everyone] * self.overall + [*slices_of(rows, setup.pooled)] * self.by_slice


def _applies(scope: Scope, columns: Sequence[str], index: int) -> bool:
    return not columns if scope is None else scope[0] in columns or index == 0
