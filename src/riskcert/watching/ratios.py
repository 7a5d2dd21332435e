"""Confidence sequences for precision, F-beta and their averages over the classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskcert.bounds.cells import sums
from riskcert.bounds.ratio_stream import RatioTally, StreamedRatios
from riskcert.bounds.ratios import cell_classes, cell_codes, hits_and_bases
from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.units import Units
from riskcert.metrics.predictions import Predictions, Weights
from riskcert.metrics.ratios import FBeta, RatioMetric
from riskcert.watching.stream import Estimates, Question, ScaledStream

MOST_CLASSES = 100


@dataclass(frozen=True)
class RatioStream(ScaledStream[RatioMetric]):
    """For each update, and each class in turn as the positive one: the `counts` of a `RatioTally`,
    and the weight in each cell with all rows `pooled`. The rows of a chunk have the same form."""

    counts: Floats | None = None
    pooled: Floats | None = None

    @classmethod
    def start(cls, question: Question[RatioMetric]) -> "RatioStream":
        return cls()

    @classmethod
    def summarize(
        cls,
        metric: RatioMetric,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list["RatioStream"]:
        setup, rows = metric.setup, predictions.rows
        if setup.class_count > MOST_CLASSES:
            raise InputError(
                f"A watch takes the {metric.title} of at most {MOST_CLASSES} classes.",
                "Watch the accuracy, or gate the finished data.",
            )
        classes = cell_classes(metric.cells(predictions, weights), setup.class_count)
        positives = [1] if isinstance(metric, FBeta) else range(setup.class_count)
        by_class = [cell_codes(*(classes == each)) for each in positives]

        def tallied(units: Units) -> "RatioStream":
            cells = [each[units.rows] for each in by_class]
            own = np.ones(cells[0].size) if rows.weights is None else rows.weights[units.rows]
            mass = own if units.sizes is None or units.pooled else own / units.sizes[units.codes]
            tallies = [RatioTally.of(c, mass, units.codes, setup.max_unit_weight) for c in cells]
            pooled = [sums(each, own, 8) for each in cells]
            return cls(np.array([[tally.counts for tally in tallies]]), np.array([pooled]))

        return list(map(tallied, scopes))

    def __add__(self, other: "RatioStream") -> "RatioStream":
        if self.counts is None or self.pooled is None:
            return other
        assert other.counts is not None
        assert other.pooled is not None
        if self.counts.shape != other.counts.shape:
            raise InputError(
                "These rows bring a new class, which would change an average over the classes.",
                "Start a new watch, and list every class in `classes`.",
            )
        return RatioStream(self.counts + other.counts, self.pooled + other.pooled)

    def after(
        self, question: Question[RatioMetric], summaries: Sequence["RatioStream"]
    ) -> "RatioStream":
        parts = zip(*((each.counts, each.pooled) for each in summaries), strict=True)
        return self + RatioStream(*map(np.concatenate, parts))

    def estimates(self, question: Question[RatioMetric]) -> Estimates:
        assert self.counts is not None
        return _estimates(question.metric, RatioTally(self.counts).totals)

    def pooled_estimates(self, question: Question[RatioMetric]) -> Estimates | None:
        return None if self.pooled is None else _estimates(question.metric, self.pooled)

    def bounds(
        self, question: Question[RatioMetric], low: Floats, high: Floats, factor: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Each class gets an equal part of the level, and the bounds are averaged."""
        assert self.counts is not None
        # One unit multiplies the wealth by at most 2 + factor, which a slice's first must repay.
        parts = self.counts.shape[1] * (2 + factor if question.in_slice else 1)
        ends = np.empty((*self.counts.shape[:2], 2))
        for place in np.ndindex(self.counts.shape[:2]):
            tally, update = RatioTally(self.counts[place]), place[0]
            gain = StreamedRatios(tally, question.metric.truth_share, question.design.bets)
            ends[place] = (
                gain.upper(low[update] / parts, factor),
                gain.lower(high[update] / parts, factor),
            )
        lower, upper = -ends.mean(axis=1).T
        return lower, upper


def _estimates(metric: RatioMetric, totals: Floats) -> Estimates:
    """As in scikit-learn, 0 / 0 counts as 0, unless neither model's ratio has a denominator."""
    hits, bases = (totals @ terms.T for terms in hits_and_bases(metric.truth_share))
    ratios = (hits / np.where(bases > 0, bases, 1.0)).mean(axis=1)
    old, new = np.where(bases.any(axis=(1, 2)), ratios.T, math.nan)
    return Estimates(0.0 - float(np.fmax.reduce(old)), old - new)
