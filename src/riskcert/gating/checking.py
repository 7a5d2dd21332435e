"""The named checks, as a gate runs them. They are defined in `riskcert.data`."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from riskcert.core.types import Floats
from riskcert.core.updates import Choice
from riskcert.data import checks
from riskcert.data.check_sums import CheckSums
from riskcert.data.clusters import Claim, check_dependence
from riskcert.data.rows import RowReader, Rows
from riskcert.data.table import Chunk, Request, T, Table, excerpt_of
from riskcert.gating.assessment import Assessment
from riskcert.gating.policy import Policy
from riskcert.metrics.base import Metric
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import Prediction, Predictions, Weights

_Checked = tuple[Any, CheckSums | None, frozenset[str]]
"""A pass's own summary, the checks' sums, and the candidates that equal the incumbent."""


class CheckedTable:
    """A table whose first pass over the predictions also runs the checks, at little extra cost.

    After that pass, `equal` names the candidates whose predictions are the incumbent's.
    """

    def __init__(self, table: Table, policy: Policy) -> None:
        check_sources(table, policy)
        self.is_numeric, self.width = table.is_numeric, table.width
        self.class_names = table.class_names
        self.equal: frozenset[str] = frozenset()
        self._table, self._policy, self._checked = table, policy, False

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        if self._checked:
            return self._table.fold(request, summarize, merge)
        reader = self._policy.reader
        summary, sums, equal = self._table.fold(
            request, partial(_summarize, reader, summarize), partial(_merge, merge)
        )
        if sums is not None:
            checks.check_predictions(sums, reader, self._policy.settings.accept)
        self._checked = True
        self.equal = equal if len(set(self._policy.setup.thresholds)) <= 1 else frozenset()
        return summary

    def excerpt(self) -> tuple[Table, int] | None:
        return excerpt_of(self._table)

    def check_release(self, assessment: Assessment, choice: Choice) -> None:
        """Stop if this choice's release rests on rows that a file shows to be dependent."""
        policy = assessment.policy
        if "dependence" in policy.settings.accept:
            return
        claims = []
        for index in assessment.indices(by_slice=False):
            evidence = assessment.evidence(choice, index)
            metric = policy.metric_of(index)
            z_score = (
                -evidence.shortfall / error if (error := evidence.standard_error) else math.inf
            )
            claims.append(Claim(z_score, partial(row_changes, metric, choice.update.weights)))
        check_dependence(self._table, policy.reader, claims, policy.settings.alpha)


def check_sources(table: Table, policy: Policy) -> None:
    """The checks that need no rows: on the columns that are named, and on the files."""
    accept = policy.settings.accept
    # Two names for one array are common in Python, and harmless unless an equal model can pass.
    lenient = not any(map(policy.demands_gain, policy.criteria))
    if "same-model" not in accept and (lenient or hasattr(table, "copied_files")):
        checks.check_same_model(table, policy.columns, policy.setup.thresholds)
    if "dependence" not in accept:
        checks.check_copies(table)


def check_stream(
    tables: Iterable[Table],
    policy: Policy,
    weights: Mapping[str, float],
    gain: float,
    radius: float,
    units: int,
) -> None:
    """`check_release` for a watch, whose estimate from `units` beats the margin by `gain`.

    `radius` is the distance from that estimate to its bound.
    """
    if "dependence" in policy.settings.accept:
        return
    names, alpha = list(policy.columns.candidates), policy.settings.alpha
    changes = partial(row_changes, policy.main, {names.index(k): w for k, w in weights.items()})
    if isinstance(policy.main, MeanMetric):
        claim = Claim(gain * math.sqrt(units), changes, scaled=True)
    else:
        # A watch's bound is wider than a t-test's, so this understates the z-score.
        claim = Claim(-NormalDist().inv_cdf(alpha) * gain / max(radius, 1e-300), changes)
    for table in tables:
        check_dependence(table, policy.reader, [claim], alpha)


def row_changes(metric: Metric, weights: Weights, rows: Rows) -> Floats:
    """Each row's change in a mean. For other metrics, that in a mean which moves with them."""
    predictions = Predictions(rows, metric.setup)
    if isinstance(metric, MeanMetric):
        changes = metric.row_risks(predictions, weights) - metric.row_risks(predictions, None)
        return changes * metric.counted(rows) if metric.of_some_rows else changes
    old, new = (
        _stand_in(metric, rows, p) for p in (predictions.incumbent, predictions.of(weights))
    )
    return new - old


def _stand_in(metric: Metric, rows: Rows, prediction: Prediction) -> Floats:
    """A row's mistake for a metric of decisions, or how well it is ranked for one of scores."""
    if metric.needs.labels != "never" or metric.setup.thresholds or (metric.setup.width or 2) > 2:
        return (prediction.classes != rows.y).astype(float)
    ordered = np.sort(scores := prediction.scores)
    ranks = np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, side="right")
    return (ranks - ranks.mean()) * (rows.y - rows.y.mean())


def _summarize(reader: RowReader, summarize: Callable[[Chunk], T], chunk: Chunk) -> _Checked:
    summary, columns = summarize(chunk), reader.columns
    equal = (n for n, c in columns.candidates.items() if _same(chunk, c, columns.incumbent))
    sums = CheckSums.of(reader, chunk) if reader.needs.target != "none" else None
    return summary, sums, frozenset(equal)


def _same(chunk: Chunk, first: str, second: str) -> bool:
    if first in chunk.numbers:
        ours, theirs = chunk.numbers[first], chunk.numbers[second]
    elif chunk.labels[first].levels == chunk.labels[second].levels:
        ours, theirs = chunk.labels[first].codes, chunk.labels[second].codes  # type: ignore[assignment]
    else:
        return False
    return all(np.array_equal(ours[:stop], theirs[:stop]) for stop in (1000, None))


def _merge(merge: Callable[[T, T], T], first: _Checked, second: _Checked) -> _Checked:
    sums = first[1] and second[1] and first[1] + second[1]
    return merge(first[0], second[0]), sums, first[2] & second[2]
