"""Recall at a false-positive rate or at an alert budget. See docs/proofs/operating_point.md."""

from typing import ClassVar

from riskcert.bounds.operating_point import OperatingPoint
from riskcert.core.errors import InputError
from riskcert.metrics.held_rows import CertifiedRankMetric, HeldRows
from riskcert.metrics.predictions import Weights


class RecallAtFpr(CertifiedRankMetric):
    """Recall when each model's threshold is set to flag `rate` of the population's negatives.

    Rows that tie at the threshold are flagged at random, so the ROC curve is interpolated.
    """

    names = ("recall@fpr:RATE",)
    method = "paired tests that must pass at every pair of thresholds that the sample leaves open."
    supports = frozenset({"blend", "slices"})
    budget: ClassVar[bool] = False

    def __init__(self, rate: float) -> None:
        prefix = self.names[0].removesuffix("RATE")
        if not 0 < rate < 1:
            raise InputError(
                f"The rate in {prefix}{rate:g} must lie between 0 and 1.",
                f"For 5%, write {prefix}0.05.",
            )
        limit = "an alert budget" if self.budget else "a false-positive rate"
        self.rate, self.name = rate, f"{prefix}{rate!r}"
        self.title = f"recall at {limit} of {100 * rate:.10g}%"

    def ranked(self, rows: HeldRows, update: Weights) -> OperatingPoint:
        def rank() -> OperatingPoint:
            earlier = rows.shared(("operating points", self.budget), list[OperatingPoint])
            scores = earlier[0].old if earlier else rows.scores(), rows.scores(update)
            earlier.append(OperatingPoint.of(rows.y == 1, *scores, self.rate, budget=self.budget))
            return earlier[-1]

        return rows.shared((self.name, *update.items()), rank)


class RecallAtBudget(RecallAtFpr):
    """Recall when each model's threshold is set to flag `rate` of all the population's rows."""

    names = ("recall@budget:RATE",)
    budget = True
