"""Metrics of ranks that a verdict can show, but on which no release may rest."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from riskcert.core.criterion import Criterion
from riskcert.core.types import Bools, Floats
from riskcert.data.needs import UNIT, Needs
from riskcert.metrics.base import Evidence, Metric
from riskcert.metrics.held_rows import MOST_SCORES, HeldRows, RankMetric
from riskcert.metrics.predictions import Weights
from riskcert.metrics.setup import Mixture

MOST_COMPANION_ROWS = 1_000_000


class EstimateOnly(Evidence):
    """Two risks on the sample, which prove nothing."""

    standard_error = math.inf

    def __init__(self, criterion: Criterion, incumbent: float, candidate: float) -> None:
        self.criterion, self.incumbent, self.estimate = criterion, incumbent, candidate - incumbent

    def find_upper(self, level: float) -> float:
        return math.inf

    def find_lower(self, level: float) -> float:
        return -math.inf


@dataclass(frozen=True)
class RocPoints:
    """Where the ROC curve passes each positive, whose share of its class is in `weights`.

    The rates have two rows: without the rows that tie with that positive, and with them. `odds`
    is the weight of the positives over that of the negatives.
    """

    weights: Floats
    odds: float
    true_rates: Floats
    false_rates: Floats

    @classmethod
    def of(cls, positive: Bools, scores: Floats, weights: Floats | None) -> "RocPoints":
        def descending(rows: Bools) -> tuple[Floats, Floats]:
            values = -scores.compress(rows)
            if weights is None:
                return np.sort(values), np.arange(values.size + 1.0)
            order = np.argsort(values)
            return values[order], np.append(0.0, weights.compress(rows)[order].cumsum())

        (places, caught), (others, alarms) = descending(positive), descending(~positive)

        def rates(values: Floats, totals: Floats) -> Floats:
            ends = [values.searchsorted(places), values.searchsorted(places, "right")]
            return totals[np.array(ends)] / totals[-1]

        true_rates, false_rates = rates(places, caught), rates(others, alarms)
        return cls(np.diff(caught) / caught[-1], caught[-1] / alarms[-1], true_rates, false_rates)


class _Uncertified(RankMetric):
    @abstractmethod
    def value(self, rows: HeldRows, update: Weights) -> float:
        """The metric of an update, or with no weights of the incumbent. Every class occurs."""

    def evidence(self, summary: HeldRows, criterion: Criterion, update: Mixture) -> Evidence:
        if not summary.has_classes(self.setup.class_count):
            return EstimateOnly(criterion, math.nan, math.nan)
        old, new = (-float(self.value(summary, each)) for each in ({}, update.weights))
        return EstimateOnly(criterion, old, new)

    def curve(self, rows: HeldRows, update: Weights) -> RocPoints:
        return rows.shared(
            (RocPoints, *update.items()),
            lambda: RocPoints.of(rows.y == 1, rows.scores(update), rows.weights(self.setup.pooled)),
        )


class KolmogorovSmirnov(_Uncertified):
    """The largest gap between the two classes' distributions of scores."""

    names = ("ks",)
    name, title, certified_by = "ks", "KS statistic", "auc"

    def value(self, rows: HeldRows, update: Weights) -> float:
        curve = self.curve(rows, update)
        return np.abs(curve.true_rates - curve.false_rates).max()


class AveragePrecision(_Uncertified):
    """The mean, over the positives, of the precision at their own scores."""

    names = ("average_precision", "pr_auc")
    name, title, certified_by = "average_precision", "average precision", "recall@budget:0.01"

    def value(self, rows: HeldRows, update: Weights) -> float:
        curve = self.curve(rows, update)
        caught = curve.odds * curve.true_rates[1]
        return (curve.weights * caught / np.maximum(caught + curve.false_rates[1], 1e-300)).sum()


class MulticlassAuc(_Uncertified):
    """The mean AUC of each class against the rest, or of each pair of classes."""

    names = ("roc_auc_ovr", "roc_auc_ovr_weighted", "roc_auc_ovo", "roc_auc_ovo_weighted")
    certified_by = "log"

    def __init__(self, name: str = "roc_auc_ovr") -> None:
        self.name, self.pairwise, self.weighted = name, "ovo" in name, "weighted" in name
        kind = "one-vs-one" if self.pairwise else "one-vs-rest"
        self.title = "weighted " * self.weighted + f"{kind} AUC"
        if self.pairwise:  # scikit-learn defines it for unweighted rows only.
            self.supports = self.supports - {"weights", "groups"}

    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> Metric:
        return cls(pattern)

    @property
    def needs(self) -> Needs:
        remedy = f"The {self.title} needs the probability of each class."
        return Needs(
            title=self.title, target="class", domain=UNIT, domain_remedy=remedy, matrix=True
        )

    def value(self, rows: HeldRows, update: Weights) -> float:
        from sklearn.metrics import roc_auc_score

        return roc_auc_score(
            rows.y,
            rows.scores(update),
            sample_weight=rows.weights(self.setup.pooled),
            multi_class="ovo" if self.pairwise else "ovr",
            average="weighted" if self.weighted else "macro",
        )


class CompanionAuc(RankMetric):
    """The AUC that is shown beside a loss on the probabilities of two classes.

    It never stops a gate, and lets a large one stream: past `MOST_COMPANION_ROWS` it holds no
    rows, and is undefined.
    """

    name, title, certified_by = "auc", "AUC", "auc"
    supports = RankMetric.supports | {"guard"}

    def can_hold(self, count: int) -> bool:
        return (
            count <= MOST_COMPANION_ROWS and count * len(self.setup.model_names) <= MOST_SCORES / 10
        )

    def evidence(self, summary: HeldRows, criterion: Criterion, update: Mixture) -> Evidence:
        if not summary.has_classes(2):
            return EstimateOnly(criterion, math.nan, math.nan)
        setup, old, new = self.setup, summary.served_scores(None), summary.served_scores(update)
        positive, weights = summary.y == 1, summary.weights(setup.pooled)
        curves = (RocPoints.of(positive, scores, weights) for scores in (old, new))
        risks = (float((each.weights * each.false_rates).sum()) / 2 - 1 for each in curves)
        return EstimateOnly(criterion, *risks)
