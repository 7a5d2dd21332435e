"""Metrics of how each query's results are ordered. A query is a group of rows.

Results with equal scores are taken in random order, and the metric is its mean over those orders.
"""

import math
from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval, Ints
from riskcert.data.needs import UNIT, Needs
from riskcert.data.rows import Rows
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import Prediction
from riskcert.metrics.setup import Setup


class _Ordered(NamedTuple):
    """The rows by query and then by falling score. A `tie` numbers each run of equal scores."""

    query: Ints
    place: Ints
    tie: Ints
    relevance: Floats

    @classmethod
    def of(cls, queries: Ints, scores: Floats, relevance: Floats) -> "_Ordered":
        order = np.argsort(-scores)
        sizes = np.bincount(queries)
        small = queries.astype(np.min_scalar_type(sizes.size))  # Short keys sort in linear time.
        order = order[np.argsort(small[order], kind="stable")]
        query, score = queries[order], scores[order]
        place = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[query]
        starts = (place == 0) | (score != np.roll(score, 1))
        return cls(query, place, np.cumsum(starts) - 1, relevance[order])


class _QueryMetric(MeanMetric):
    higher_is_better = True
    value_range = UNIT
    supports = MeanMetric.supports - {"guard"}
    of_whole_groups = True
    depth: float

    def __init__(self, depth: float = math.inf) -> None:
        if not (depth >= 1 and (math.isinf(depth) or depth % 1 == 0)):
            raise InputError(f"K in {self.name}@K must be a whole number from 1 up, not {depth:g}.")
        self.depth = depth
        self.name += f"@{depth:.0f}" * math.isfinite(depth)
        self.title = self.name.upper()

    def prepared(self, setup: Setup) -> Self:
        if "groups" not in setup.features or setup.pooled:
            raise InputError(
                f"The {self.title} is a mean over queries.",
                "Give each row's query as `groups`, and leave out `average`.",
            )
        return super().prepared(setup)

    @property
    def needs(self) -> Needs:
        relevance = Interval(0.0, math.inf)
        return Needs(title=self.title, target="number", targets=relevance, on_order=True)

    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        assert rows.groups is not None
        ordered = _Ordered.of(rows.groups, prediction.values, rows.y)
        return np.clip(self.query_values(ordered, rows), 0.0, 1.0)[rows.groups]

    @abstractmethod
    def query_values(self, ordered: _Ordered, rows: Rows) -> Floats:
        """The metric of each query; 0 for one that has no relevant result."""


class Ndcg(_QueryMetric):
    """The target is each result's relevance, which is also its gain, as in scikit-learn."""

    names = ("ndcg", "ndcg@K")
    name = "ndcg"

    def query_values(self, ordered: _Ordered, rows: Rows) -> Floats:
        assert rows.groups is not None
        ideal = self._gain(_Ordered.of(rows.groups, rows.y, rows.y))
        return self._gain(ordered) / np.where(ideal > 0, ideal, 1.0)

    def _gain(self, ordered: _Ordered) -> np.ndarray:
        query, place, tie, relevance = ordered
        shared = np.bincount(tie, relevance) / np.bincount(tie)
        return np.bincount(query, shared[tie] * (place < self.depth) / np.log2(place + 2))


class ReciprocalRank(_QueryMetric):
    """One over the rank of the first result whose target is above 0."""

    names = ("mrr", "mrr@K")
    name = "mrr"

    def query_values(self, ordered: _Ordered, rows: Rows) -> np.ndarray:
        from scipy.special import gammaln

        query, place, tie, relevance = ordered
        sizes, hits = np.bincount(tie), np.bincount(tie, relevance > 0)
        first = np.full(query[-1] + 1, len(sizes))  # Each query's first tie with a relevant row.
        np.minimum.at(first, query[relevance > 0], tie[relevance > 0])
        after = np.cumsum(sizes)[tie] - 1 - np.arange(len(tie))  # The rows later in the same tie.
        can = (tie == first[query]) & (after >= hits[tie] - 1) & (place < self.depth)

        def log_choices(n: Floats | Ints, k: Floats) -> Floats:
            return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

        size, count = sizes[tie[can]], hits[tie[can]]
        chance = np.exp(log_choices(after[can], count - 1) - log_choices(size, count))
        return np.bincount(query[can], chance / (place[can] + 1), len(first))
