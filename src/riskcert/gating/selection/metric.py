"""A metric measured on rows that were drawn for labelling, or with the help of a judge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from riskcert.bounds.summary import Summary
from riskcert.core.criterion import Criterion
from riskcert.core.types import Floats
from riskcert.data.needs import Needs
from riskcert.data.rows import Rows
from riskcert.data.units import Scope, Units, slices_of, whole
from riskcert.gating.selection import sample as lines
from riskcert.gating.selection.evidence import SampledEvidence, evidence_of
from riskcert.gating.selection.reading import LabelledRows
from riskcert.gating.selection.sample import LabelledSample, LabelledUnits
from riskcert.gating.selection.sampling import Sampling, judged_key
from riskcert.gating.selection.terms import MetricTerms
from riskcert.metrics.base import Metric
from riskcert.metrics.predictions import Predictions, Weights
from riskcert.metrics.setup import Mixture


class SampledMetric(Metric):
    """The same metric, with summaries and evidence that allow for how the labels came about."""

    def __init__(self, terms: MetricTerms, sampling: Sampling) -> None:
        self.terms, self.sampling = terms, sampling
        for name in ("name", "title", "higher_is_better", "convex", "loss", "setup"):
            setattr(self, name, getattr(terms.metric, name))
        self.curve = getattr(terms.metric, "curve", None)

    @property
    def needs(self) -> Needs:
        return self.terms.metric.needs

    def summarize(
        self,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[LabelledUnits]:
        rows = predictions.rows
        assert isinstance(rows, LabelledRows)
        by_row = np.zeros((lines.PRIORITY + 1, len(rows.y)))
        if len(rows.y):
            self._fill(by_row, predictions, rows, weights)
        summaries = []
        for units in scopes:
            values = np.array([units.values(line) for line in by_row])
            if units.codes is not None:  # Every row of a group holds the group's priority.
                values[lines.PRIORITY, units.codes] = by_row[lines.PRIORITY, units.rows]
            judged, pooled = {}, np.zeros(0)
            if rows.unlabelled is not None:
                index, others = next(iter(weights)), rows.unlabelled
                guesses = judged_values(self.terms, others, units.scope, index, [criterion])
                judged = {key: Summary.of(each, self.setup.finest) for key, each in guesses.items()}
            if units.codes is not None and not units.pooled:
                chances = self.sampling.chances(by_row[lines.PRIORITY, units.rows])
                pooled = by_row[lines.TERMS][:, units.rows] @ (1 / chances)
            summaries.append(LabelledUnits([values], judged, units.scope is None, pooled))
        return summaries

    def _fill(
        self, by_row: Floats, predictions: Predictions, rows: LabelledRows, weights: Weights
    ) -> None:
        terms = self.terms
        by_row[lines.TERMS] = terms.of(predictions, weights)
        if rows.judged is not None:
            by_row[lines.GUESSES] = terms.of(Predictions(rows.judged, self.setup), weights)
        if rows.missing is not None and rows.missing.any():
            by_row[lines.TERMS, rows.missing] = 0.0
            by_row[lines.MISSING_CHANGE] = terms.extremes(predictions, weights) * rows.missing
            by_row[lines.MISSING_LEVEL] = terms.level_sizes(predictions) * rows.missing
        if rows.priorities is not None:
            by_row[lines.PRIORITY] = rows.priorities

    def evidence(
        self, summary: LabelledUnits, criterion: Criterion, update: Mixture
    ) -> SampledEvidence:
        if summary.whole and self.sampling.judged:
            summary = replace(summary, judged=self.sampling.judged)
        return evidence_of(LabelledSample(summary, self.terms, update, self.sampling), criterion)


def judged_values(
    terms: MetricTerms, rows: Rows, scope: Scope, candidate: int, criteria: Iterable[Criterion]
) -> dict[str, Floats]:
    """A judge's values on the units of one scope, in each form that the criteria need."""
    setup, units = terms.metric.setup, whole(rows, terms.metric.setup.pooled)
    if scope is not None:
        units = next(each for each in slices_of(rows, setup.pooled) if each.scope == scope)
    change = before = np.zeros(0)
    if len(rows.y):
        change, _, before, _ = terms.of(Predictions(rows, setup), {candidate: 1.0})
    demands = filter(None, map(terms.demand, criteria))
    return {
        judged_key(terms.metric.name, candidate, factor): units.values(
            change if factor == 1 else change + (1 - factor) * before
        )
        for factor in {1.0, *(factor for factor, _ in demands)}
    }
