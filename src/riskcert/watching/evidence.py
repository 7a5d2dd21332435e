"""A watch's evidence on every criterion, and what it allows. See docs/proofs/watch.md."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from riskcert.core.alpha import WatchLevels
from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats
from riskcert.core.updates import Update
from riskcert.data.parallel import ordered_map
from riskcert.data.table import Chunk
from riskcert.data.units import MOST_SLICES, Scope, Units, natural_order
from riskcert.gating.measure import Measure, Measured
from riskcert.gating.policy import Policy
from riskcert.metrics.predictions import Predictions
from riskcert.watching.criterion import CriterionEvidence, Findings, stream_for
from riskcert.watching.design import WatchDesign
from riskcert.watching.stream import Question

MOST_BOUNDS = 20_000
_WORTHWHILE = 0.6
"""A watch for a blend goes on until a proved one has this much of the best estimated gain."""

Key = tuple[Scope, int]
"""A scope, and the place of a criterion in the policy."""


class _StreamMeasure(Measure):
    def summarize(
        self, predictions: Predictions, update: Update, criterion: Criterion, scopes: list[Units]
    ) -> list[Any]:
        metric = self.policy.metrics[criterion.metric]
        return stream_for(metric).summarize(metric, predictions, update.weights, criterion, scopes)

    def with_fallbacks(self, chunk: Chunk) -> tuple[Measured, Floats]:
        """Also how many rows each update's guard gives to the incumbent."""
        counts = np.zeros(len(self.updates))
        if self.limits:
            predictions = Predictions(self.reader.rows(chunk), self.policy.setup, self.limits, True)
            masks = (predictions.served(update.weights) for update in self.updates)
            counts[:] = [0 if mask is None else np.count_nonzero(~mask) for mask in masks]
        return self(chunk), counts


@dataclass(frozen=True, kw_only=True)
class WatchEvidence:
    """`rows` counts those of each scope, and `units` the independent ones overall.

    Of `guarded_rows`, each update's guard gave `fallbacks` to the incumbent. `has_released` says
    that some look has allowed a release.
    """

    design: WatchDesign
    rows: Mapping[Scope, int] = field(default_factory=dict)
    units: int = 0
    criteria: Mapping[Key, CriterionEvidence] = field(default_factory=dict)
    guarded_rows: int = 0
    fallbacks: Floats | None = None
    has_released: bool = False

    def after(self, chunks: Sequence[Chunk], policy: Policy) -> "WatchEvidence":
        """The evidence with these rows taken in. It is not a look, so no bound changes."""
        design, rows, criteria = self.design, dict(self.rows), dict(self.criteria)
        measure = _StreamMeasure(
            policy=policy,
            updates=design.updates,
            by_slice=bool(policy.columns.slices),
            limits=dict(enumerate(design.limits)),
            fixed=True,
        )
        parts = zip(*ordered_map(measure.with_fallbacks, chunks), strict=True)
        measured, fallbacks = (reduce(operator.add, each) for each in parts)
        most = min(MOST_SLICES, MOST_BOUNDS // len(design.updates))
        if len(rows.keys() | measured.rows.keys()) - 1 > most:
            raise InputError(
                f"The `slices` have over {most:,} values in all, the limit for a watch of "
                f"{len(design.updates):,} updates.",
                "Slice by a coarser column.",
            )
        for scope, count in measured.rows.items():
            rows[scope] = rows.get(scope, 0) + count
            for index in _measured_on(policy, scope and scope[0]):
                question = self.question(policy, (scope, index))
                own = criteria.get((scope, index)) or CriterionEvidence.start(question)
                summaries = [measured.summaries[scope, u, index] for u in design.updates]
                criteria[scope, index] = replace(own, stream=own.stream.after(question, summaries))
        return replace(
            self,
            rows=rows,
            units=self.units + measured.units[None],
            criteria=criteria,
            guarded_rows=self.guarded_rows + measured.rows[None],
            fallbacks=fallbacks if self.fallbacks is None else fallbacks + self.fallbacks,
        )

    def question(self, policy: Policy, key: Key) -> Question[Any]:
        """A slice that no criterion covers in the main metric is asked only not to be worse."""
        scope, index = key
        criterion = policy.criteria[index]
        if scope and not index:
            criterion = Criterion(metric=criterion.metric)
        return Question(policy.metrics[criterion.metric], criterion, self.design, bool(scope))

    def levels(self, policy: Policy) -> WatchLevels:
        settings, columns = policy.settings, policy.columns.slices
        return WatchLevels(
            alpha=settings.alpha,
            nested=self.design.nested,
            relative_margin=bool(settings.relative_margin),
            slice_margin=settings.slice_margin is not None,
            has_requirements=bool(settings.require),
            overall=sum(each.binds and not each.slices for each in policy.criteria),
            per_slice=max((len(_measured_on(policy, column)) for column in columns), default=1),
            slices=len(self.rows) - 1,
        )

    def looked(self, policy: Policy) -> "WatchEvidence":
        levels, criteria = self.levels(policy), dict(self.criteria)
        for (scope, index), own in self.criteria.items():
            low, high, sign = levels.lower, levels.upper, 0.0 if index else levels.sign
            if scope:
                low, sign = levels.slice_bound, 0.0
                high = levels.slice_test if index else low
            question = self.question(policy, (scope, index))
            if question.criterion.binds or not index:
                criteria[scope, index] = own.looked(question, low, high, sign, levels.baseline)
        return replace(self, criteria=criteria)


@dataclass(frozen=True)
class Standing:
    """Where every update stands under the whole policy."""

    evidence: WatchEvidence
    policy: Policy

    @cached_property
    def findings(self) -> dict[Key, Findings]:
        evidence = self.evidence
        return {
            key: own.findings(evidence.question(self.policy, key))
            for key, own in evidence.criteria.items()
        }

    @cached_property
    def slices(self) -> list[tuple[str, str]]:
        return sorted(filter(None, self.evidence.rows), key=natural_order)

    @property
    def passes_overall(self) -> Bools:
        return self._all([self.findings[key].proved for key in self._required if not key[0]])

    @cached_property
    def ruled_out(self) -> Bools:
        """The updates that no further rows can release. After drift, that is all of them."""
        if (crossed := self.findings[None, 0].crossed).any():
            return np.ones_like(crossed)
        keys = [*self._required, *self._free]
        return ~self._all([~self.findings[key].refuted for key in keys]) | self.evidence.design.null

    @cached_property
    def passes(self) -> Bools:
        """The updates that meet every criterion, and that no slice holds back."""
        proved = [self.findings[key].proved for key in self._required]
        return self._all(
            [*proved, *(~self.looks_worse(key) for key in self._free), ~self.ruled_out]
        )

    @cached_property
    def releasable(self) -> Bools:
        if self.evidence.has_released or not self.policy.settings.blend:
            return self.passes
        changes = self.findings[None, 0].changes
        best = np.fmin.reduce(changes[~self.ruled_out], initial=0.0)
        return self.passes & (changes <= _WORTHWHILE * best) if best < 0 else self.passes

    def looks_worse(self, key: Key) -> Bools:
        level = self.policy.settings.alpha / len(self.slices)
        found = self.evidence.criteria[key].stream.looks_worse(level)
        return self.findings[key].refuted | (False if found is None else found)

    @cached_property
    def _required(self) -> list[Key]:
        criteria = self.policy.criteria
        return [(s, i) for s, i in self.findings if criteria[i].binds and (i or not s)]

    @cached_property
    def _free(self) -> list[Key]:
        return [(scope, index) for scope, index in self.findings if scope and not index]

    def _all(self, masks: Sequence[Bools]) -> Bools:
        return np.logical_and.reduce([np.ones(len(self.evidence.design.updates), bool), *masks])


def _measured_on(policy: Policy, column: str | None) -> list[int]:
    """The criteria that are kept for each slice of a column, or for None overall."""
    criteria = enumerate(policy.criteria)
    if column is None:
        return [index for index, each in criteria if not each.slices]
    return sorted(
        {policy.judge_of(column) or 0, *(i for i, each in criteria if column in each.slices)}
    )
