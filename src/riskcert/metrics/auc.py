"""AUC and the Gini coefficient, on any scores. See docs/proofs/auc.md."""

import math
from typing import ClassVar

import numpy as np

from riskcert.bounds.auc import AucSample
from riskcert.core.criterion import Criterion
from riskcert.metrics.held_rows import CertifiedRankMetric, HeldRows, RankEvidence
from riskcert.metrics.predictions import Weights
from riskcert.metrics.setup import Mixture


class Auc(CertifiedRankMetric):
    """The chance that a positive scores higher than a negative, with ties counting half."""

    names: ClassVar[tuple[str, ...]] = ("auc", "roc_auc")
    symmetric = True
    name, title = "auc", "AUC"
    method = "a bound by betting on pairs of a positive and a negative, averaged over all pairings."
    supports = CertifiedRankMetric.supports | {"watch"}
    shown_with = ("ks", "average_precision")

    def ranked(self, rows: HeldRows, update: Weights) -> AucSample:
        def rank() -> AucSample:
            weights = rows.weights(self.setup.pooled)
            if weights is not None:
                # With no declared maximum, `check` lets the AUC be shown but not bounded.
                most = self.setup.max_unit_weight
                weights = weights / (most if math.isfinite(most) else weights.max())
            earlier = rows.shared("auc samples", list[AucSample])
            old_wins = earlier[0].old if earlier else None
            scores = rows.scores(), rows.scores(update)
            earlier.append(AucSample.of(rows.y == 1, *scores, weights, rows.groups(), old_wins))
            return earlier[-1]

        return rows.shared(("auc", *update.items()), rank)

    def evidence(self, summary: HeldRows, criterion: Criterion, update: Mixture) -> RankEvidence:
        evidence, groups = super().evidence(summary, criterion, update), summary.groups()
        unequal = groups is not None and groups.size and np.ptp(np.bincount(groups))
        if evidence.defined and unequal and not self.setup.pooled:
            scores = summary.scores(), summary.scores(update.weights)
            pooled = AucSample.of(summary.y == 1, *scores, summary.weights(pooled=True))
            old, new = (-(self.scale * auc + self.shift) for auc in pooled.values)
            evidence.per_row = old, new
        return evidence


class Gini(Auc):
    """Twice the AUC, less one."""

    names = ("gini",)
    name, title = "gini", "Gini coefficient"
    scale, shift = 2.0, -1.0
