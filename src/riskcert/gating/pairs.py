"""The gate's test of a gain, for any pair among many models."""

import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from statistics import NormalDist

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Ints
from riskcert.data.clusters import Claim
from riskcert.data.rows import Rows
from riskcert.data.table import Labels
from riskcert.data.units import Units, members, whole
from riskcert.gating.checking import row_changes
from riskcert.gating.policy import Policy
from riskcert.metrics.base import Evidence
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import Predictions
from riskcert.metrics.setup import Mixture

_HOPELESS = 0.7
"""No exact bound is computed for a gain below this share of what a z-test would need.

On the boldest samples found, Gaffke's bound needs 0.85 of that (docs/proofs/rank.md).
"""


class Pairs:
    """Rows held in memory, whose candidates are the models.

    Model i is candidate i where it is claimed to win, and candidate `as_loser[i]` where to lose.
    """

    def __init__(self, policy: Policy, rows: Sequence[Rows], as_loser: Sequence[int]) -> None:
        self.policy, self.metric, self.rows, self.as_loser = policy, policy.main, rows, as_loser
        self._scopes = [whole(part, policy.setup.pooled) for part in rows]
        self.units = sum(len(p.y) if p.groups is None else int(p.groups.max()) + 1 for p in rows)
        own = [self._evidence(model, model) for model in range(len(as_loser))]
        self.risks = np.array([evidence.incumbent for evidence in own])
        if not all(evidence.defined for evidence in own):
            raise InputError(
                f"The {self.metric.title} is not defined on these rows for every model.",
                "Check the columns and `positive`, or label more rows.",
            )
        self._pooled = np.array([(each.per_row or [each.incumbent])[0] for each in own])
        self._z = self._z_scores()
        self._latest: dict[tuple[int, int], Evidence] = {}
        self._proved: dict[tuple[int, int], float] = {}

    def proves(self, winner: int, loser: int, level: float) -> bool:
        pair, needed = (winner, self.as_loser[loser]), -NormalDist().inv_cdf(level)
        if self._z is not None and self._z[pair] < _HOPELESS * needed:
            return False
        if pair not in self._latest:
            self._latest = {pair: self._evidence(*pair)}
        evidence = self._latest[pair]
        if not -evidence.estimate > _HOPELESS / 2 * needed * evidence.standard_error:
            return False
        if proved := evidence.meets(level):
            self._proved[pair] = -evidence.estimate / (evidence.standard_error or 1e-300)
        return proved

    def closest_claims(self) -> list[Claim]:
        """The few proved pairs that dependence among the rows would undo first."""

        def changes(winner: int, loser: int, rows: Rows) -> Floats:
            pair = self._predictions(rows, winner, loser)
            return row_changes(self.metric, {0: 1.0}, pair.rows)

        closest = sorted(self._proved.items(), key=operator.itemgetter(1))[:5]
        return [Claim(z_score, partial(changes, *pair)) for pair, z_score in closest]

    def reversed_by_pooling(self, above: Bools) -> tuple[int, int] | None:
        """A proved pair whose order does not hold when the rows of all groups are pooled."""
        found = np.argwhere(above & (self._pooled[:, None] >= self._pooled))
        return (found[0, 0], found[0, 1]) if found.size else None

    def _predictions(self, rows: Rows, candidate: int, incumbent: int) -> Predictions:
        setup, places = self.policy.setup, (1 + incumbent, 1 + candidate)
        setup = replace(
            setup,
            model_names=[setup.model_names[place] for place in places],
            thresholds=[setup.thresholds[place] for place in places if setup.thresholds],
        )
        models = rows.candidates
        pair = replace(rows, incumbent=models[incumbent], candidates=[models[candidate]])
        return Predictions(pair, setup)

    def _evidence(self, candidate: int, incumbent: int) -> Evidence:
        criterion, weights = self.policy.criteria[0], {0: 1.0}
        summaries = (
            self.metric.summarize(
                self._predictions(rows, candidate, incumbent), weights, criterion, [units]
            )[0]
            for rows, units in zip(self.rows, self._scopes, strict=True)
        )
        return self.metric.evidence(reduce(operator.add, summaries), criterion, Mixture(weights))

    def _z_scores(self) -> Floats | None:
        """For a mean, every pair's gain in standard errors, from one product of matrices."""
        metric, count = self.metric, len(self.policy.columns.candidates)
        if not isinstance(metric, MeanMetric) or metric.of_some_rows:
            return None
        if metric.is_ratio and self.policy.columns.strata:
            return None
        sizes = Counter[str]()
        for rows, units in zip(self.rows, self._scopes, strict=True):
            sizes.update({stratum: len(at) for stratum, at in _units_by_stratum(rows, units)})
        means = {stratum: np.zeros(count) for stratum in sizes}
        products = np.zeros((count, count))
        for rows, units in zip(self.rows, self._scopes, strict=True):
            weights = 1.0 if rows.weights is None else rows.weights
            risks = (metric.row_risks(self._predictions(rows, i, i), None) for i in range(count))
            values = np.array([units.values(each * weights) for each in risks])
            values -= values.mean(axis=0)
            for stratum, at in _units_by_stratum(rows, units):
                shares = values[:, at] / sizes[stratum]
                means[stratum] += shares.sum(axis=1)
                products += shares @ shares.T
        rounding = 1e-9 * np.diag(products)
        products -= sum(np.outer(mean, mean) / sizes[stratum] for stratum, mean in means.items())
        total, squares = np.sum(list(means.values()), axis=0), np.diag(products) - rounding
        variances = squares + squares[:, None] - 2 * products
        return (total - total[:, None]) / np.sqrt(np.maximum(variances, 1e-300))


def _units_by_stratum(rows: Rows, units: Units) -> Iterable[tuple[str, Ints]]:
    """Without strata, all the units form one."""
    codes, levels = rows.strata or (np.zeros(len(rows.y), dtype=np.intp), ("",))
    if units.codes is not None:
        codes = codes[np.unique(units.codes, return_index=True)[1]]
    return members(Labels(codes, levels))
