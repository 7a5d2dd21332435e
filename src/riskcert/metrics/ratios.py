"""Precision, F-beta, their macro averages and balanced accuracy. See docs/proofs/ratios.md."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from riskcert.bounds.cells import CellSample, CountedCells, GroupedCells
from riskcert.bounds.macro_ratios import PairedMacroRatios, PairedRecalls
from riskcert.bounds.ratios import PairedRatios, cell_codes
from riskcert.core.arguments import number_in
from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.needs import Needs
from riskcert.data.rows import Rows
from riskcert.data.units import Units
from riskcert.metrics.base import Evidence, Metric
from riskcert.metrics.predictions import Prediction, Predictions, Weights
from riskcert.metrics.setup import Mixture

Ratios = PairedRatios | PairedMacroRatios
MOST_GROUP_ENTRIES = 10_000_000
"""For all the candidates together. A group has an entry of 24 bytes for each cell that it fills."""


@dataclass(frozen=True)
class ConfusionSummary:
    """The units by label and predictions. Where groups weigh equally, `pooled` has their rows.

    Only groups take memory that grows with the holdout, and they may have `most_entries`.
    """

    sample: CellSample
    pooled: CellSample | None
    most_entries: int

    def __post_init__(self) -> None:
        if isinstance(self.sample, GroupedCells) and self.sample.weight.size > self.most_entries:
            raise InputError(
                "With `groups`, precision, F-scores and their macro averages keep an entry in "
                "memory for each group and each combination of label and predictions in it. With "
                f"these models the limit is {self.most_entries:,} entries. The holdout has more.",
                "Gate on a random sample of the groups.",
                "Choose a metric that streams, such as accuracy or recall.",
            )

    def __add__(self, other: "ConfusionSummary") -> "ConfusionSummary":
        pooled = self.pooled and other.pooled and self.pooled + other.pooled
        return replace(self, sample=self.sample + other.sample, pooled=pooled)


class RatioEvidence(Evidence):
    """Turns bounds on the gain in a ratio into bounds on the change in risk, its negative."""

    def __init__(self, ratios: Ratios, criterion: Criterion, pooled: Ratios | None) -> None:
        self.ratios, self.criterion = ratios, criterion
        old, new = map(float, ratios.estimates) if ratios.defined else (math.nan, math.nan)
        self.incumbent, self.estimate = 0.0 - old, old - new
        if pooled:
            old, new = map(float, pooled.estimates)
            self.per_row = 0.0 - old, 0.0 - new

    def find_upper(self, level: float) -> float:
        return -float(self.ratios.lower(level))

    def find_lower(self, level: float) -> float:
        return -float(self.ratios.upper(level))

    def meets(self, level: float) -> bool:
        return not self.criterion.binds or bool(self.ratios.exceeds(*self._demand, level))

    @cached_property
    def standard_error(self) -> float:
        return self.ratios.standard_error(self.criterion.factor)

    def rough_radius(self, level: float, growth: float = 1.0) -> float:
        return float(self.ratios.rough_radius(*self._demand, level, growth))

    @property
    def _demand(self) -> tuple[float, float]:
        """The factor, and the gain that the update must show beyond it."""
        return self.criterion.factor, -self.criterion.offset if self.criterion.binds else 0.0


class RatioMetric(Metric):
    """A metric made of true positives over a mix of the positive labels and predictions.

    `truth_share` is the labels' part of that mix: 0 for precision, and 1 for recall.
    """

    higher_is_better = True
    supports = Metric.supports | {"watch"}
    truth_share: float

    @property
    def needs(self) -> Needs:
        return self.decision_needs(binary=False)

    @abstractmethod
    def ratios(self, sample: CellSample) -> Ratios:
        """The bounds that a sample gives."""

    def cells(self, predictions: Predictions, weights: Weights) -> Ints:
        """Each row's cell, by its label and the classes that the two models predict."""
        rows, models = predictions.rows, (predictions.incumbent, predictions.of(weights))
        for model, name in zip(models, (None, weights), strict=True):
            if model.are_labels and model.classes.min() < 0:
                where = rows.locate(int(model.classes.argmin()))
                raise InputError(
                    f"The label that {predictions.name_of(name)} predicts at {where} is not among "
                    f"the classes, so the {self.title} is not defined.",
                    "Correct the label, or name every class with `classes`.",
                    where=where,
                )
        return cell_codes(rows.y, models[0].classes, models[1].classes, self.setup.class_count)

    def summarize(
        self,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[ConfusionSummary]:
        """All these metrics have the same summary, so they share the work."""
        rows, update = predictions.rows, tuple(weights.items())
        cells = predictions.recent(("cells", update), lambda: self.cells(predictions, weights))
        most = MOST_GROUP_ENTRIES // len(rows.candidates)

        def summary(units: Units) -> ConfusionSummary:
            return predictions.recent((units, update), lambda: _summarize(cells, rows, units, most))

        return list(map(summary, scopes))

    def evidence(
        self, summary: ConfusionSummary, criterion: Criterion, update: Mixture
    ) -> RatioEvidence:
        pooled = self.ratios(summary.pooled) if summary.pooled else None
        return RatioEvidence(self.ratios(summary.sample), criterion, pooled)


def _summarize(cells: Ints, rows: Rows, units: Units, most_entries: int) -> ConfusionSummary:
    cells, weights = cells[units.rows], None if rows.weights is None else rows.weights[units.rows]
    sample = CellSample.of(cells, weights, units.codes)
    if units.sizes is None or not isinstance(sample, GroupedCells) or units.pooled:
        return ConfusionSummary(sample, None, most_entries)
    averaged = replace(sample, weight=sample.weight / units.sizes[sample.unit])
    return ConfusionSummary(averaged, CountedCells(sample.cells, sample.totals), most_entries)


class FBeta(RatioMetric):
    """F-beta of the positive class, in which recall counts beta times as much as precision."""

    names = ("precision", "f1", "fBETA", "fbeta:BETA")
    method = "a paired test of a mean, which must pass at every plausible value for the incumbent."

    def __init__(self, beta: float) -> None:
        if not 0 <= beta <= 1e3:
            raise InputError(f"The beta of an F-score must be from 0 to 1,000, not {beta:g}.")
        self.truth_share = beta**2 / (1 + beta**2)
        self.name = f"f{beta:g}" if beta == round(beta, 2) else f"fbeta:{beta:.15g}"
        self.title = f"F{beta:g} score"
        if beta == 0:
            self.name = self.title = "precision"

    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> Metric:
        return cls(_beta(pattern, parameter))

    @property
    def needs(self) -> Needs:
        return self.decision_needs(binary=True)

    def ratios(self, sample: CellSample) -> Ratios:
        return PairedRatios(sample, self.truth_share, self.setup.max_unit_weight)

    def row_terms(self, rows: Rows, prediction: Prediction) -> tuple[Floats, Floats]:
        """What each row, before it is weighted, adds to the numerator and to the denominator."""
        true, predicted, share = rows.y == 1, prediction.classes == 1, self.truth_share
        return (true & predicted).astype(float), share * true + (1 - share) * predicted


class MacroFBeta(RatioMetric):
    """The average over the classes of F-beta, with each class in turn as the positive one."""

    method = "paired tests of each class's ratio, combined over the classes."
    names = (
        *("macro_precision", "macro_f1", "macro_fBETA", "macro_fbeta:BETA"),
        *("precision_macro", "f1_macro"),
    )

    def __init__(self, beta: float) -> None:
        each = FBeta(beta)
        self.truth_share = each.truth_share
        self.name, self.title = f"macro_{each.name}", f"macro-averaged {each.title}"

    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> Metric:
        return cls(_beta(pattern, parameter))

    def ratios(self, sample: CellSample) -> Ratios:
        setup = self.setup
        return PairedMacroRatios(sample, setup.class_count, self.truth_share, setup.max_unit_weight)


class BalancedAccuracy(RatioMetric):
    """The average over the classes of the recall."""

    method = "a bound by betting on the paired differences, with the classes weighing equally."
    names = ("balanced_accuracy", "macro_recall", "recall_macro")
    name, title, truth_share = "balanced_accuracy", "balanced accuracy", 1.0

    def ratios(self, sample: CellSample) -> Ratios:
        setup = self.setup
        return PairedRecalls(sample, setup.class_count, self.truth_share, setup.max_unit_weight)


def _beta(pattern: str, parameter: str | None) -> float:
    """The beta in a name such as "macro_f1" or "fbeta:3". Precision is F-beta at 0."""
    short = pattern.replace("macro", "").strip("_")
    return (
        0.0
        if short == "precision"
        else number_in(pattern, short[1:] if parameter is None else parameter)
    )
