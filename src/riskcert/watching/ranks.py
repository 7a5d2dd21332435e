"""A confidence sequence for the AUC, from bets on disjoint blocks of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskcert.bounds.auc import AucSample
from riskcert.bounds.matchings import matching_logs
from riskcert.core.types import Floats
from riskcert.metrics.auc import Auc
from riskcert.metrics.held_rows import HeldRows
from riskcert.metrics.predictions import mix
from riskcert.watching.stream import Estimates, Question, ScaledStream

_FEWEST, _MOST, _GROWTH = 50, 5_000, 8
"""A block needs an eighth as many rows of each class as the earlier ones had, within limits."""
_MOST_UNEVEN = 20
"""Rows of a class beyond this many times what a block needs would add little, and are left out."""


@dataclass(frozen=True, kw_only=True)
class AucStream(ScaledStream[Auc]):
    """Where a block ends depends on its labels alone, and never on when the watch is looked at.

    `open_rows` holds the label and each model's score for the rows of the unfinished block.
    `count` is the number of pairs that were bet on, and `totals` that times the incumbent's and
    each update's AUC. `logs` is the log wealth by factor, side, update and stake.
    """

    open_rows: Floats | None = None
    count: int = 0
    totals: Floats
    logs: Floats

    @classmethod
    def start(cls, question: Question[Auc]) -> "AucStream":
        updates, stakes = len(question.design.updates), question.design.bets.stakes.size
        logs = np.zeros((len(_factors(question)), 2, updates, stakes))
        return cls(totals=np.zeros(1 + updates), logs=logs)

    def after(self, question: Question[Auc], summaries: Sequence[HeldRows]) -> "AucStream":
        parts = [np.column_stack([chunk.y, *chunk.scores]) for chunk in summaries[0].chunks]
        rows = np.concatenate(parts if self.open_rows is None else [self.open_rows, *parts])
        rows = rows[int(question.in_slice and self.open_rows is None) :]
        stream, start = self, 0
        by_class = [np.flatnonzero(rows[:, 0] == label) for label in (0, 1)]
        while True:
            needed = min(max(stream.count // _GROWTH, _FEWEST), _MOST)
            places = [
                each[each.searchsorted(start) :][: _MOST_UNEVEN * needed] for each in by_class
            ]
            kept = np.sort(np.concatenate(places))
            if min(map(len, places)) < needed:
                return replace(stream, open_rows=rows[kept])
            start = 1 + max(each[needed - 1] for each in places)
            stream = stream._after_block(question, rows[kept[kept < start]])

    def _after_block(self, question: Question[Auc], rows: Floats) -> "AucStream":
        samples, bets = _samples(question, rows), question.design.bets
        logs = [
            [[matching_logs(s.matrix(side * f, -side), bets) for s in samples] for side in (-1, 1)]
            for f in _factors(question)
        ]
        count, totals = _totals(samples)
        return AucStream(
            count=self.count + count, totals=self.totals + totals, logs=self.logs + np.array(logs)
        )

    def estimates(self, question: Question[Auc]) -> Estimates:
        """The mean of the blocks' AUCs, which is close to the AUC of all the rows."""
        count, totals, metric = self.count, self.totals, question.metric
        if self.open_rows is not None and 0 < self.open_rows[:, 0].sum() < len(self.open_rows):
            more, added = _totals(_samples(question, self.open_rows))
            count, totals = count + more, totals + added
        risks = -(metric.scale * totals / (count or math.nan) + metric.shift)
        return Estimates(float(risks[0]), risks[1:] - risks[0])

    def bounds(
        self, question: Question[Auc], low: Floats, high: Floats, factor: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Bounds on the update's risk less `factor` times the incumbent's."""
        bets, metric = question.design.bets, question.metric
        below, above = self.logs[_factors(question).index(factor)]
        origin = 0.75 * (factor - 1)  # As `PairMatrix` has it.
        ends = (
            -bets.upper(below, self.count, 1.0, -origin, low),
            bets.upper(above, self.count, factor, origin, high),
        )
        lower, upper = (metric.scale * end + metric.shift * (factor - 1) for end in ends)
        return lower, upper


def _factors(question: Question[Auc]) -> list[float]:
    return list(dict.fromkeys([1.0, question.criterion.factor]))


def _samples(question: Question[Auc], rows: Floats) -> list[AucSample]:
    labels, old, *candidates = rows.T
    samples: list[AucSample] = []
    for update in question.design.updates:
        new = mix(old, [(weight, candidates[i]) for i, weight in update.weights.items()])
        old_wins = samples[0].old if samples else None
        samples.append(AucSample.of(labels == 1, old, new, old_wins=old_wins))
    return samples


def _totals(samples: Sequence[AucSample]) -> tuple[int, Floats]:
    count = samples[0].new.shape[0]
    return count, count * np.array([samples[0].values[0], *(s.values[1] for s in samples)])
