"""Metrics that need the rank of every score, so that their summary is the rows themselves."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.needs import Needs
from riskcert.data.rows import Rows
from riskcert.data.units import Units
from riskcert.metrics.base import Evidence, Metric
from riskcert.metrics.predictions import Predictions, Weights, guarded_change, mix
from riskcert.metrics.setup import Mixture

T = TypeVar("T")
MOST_ROWS = 20_000_000
MOST_SCORES = 100_000_000
"""The most numbers that all the models' predictions may hold together."""


@dataclass(frozen=True, eq=False)
class HeldChunk:
    """The rows of one scope in one chunk. Every update and criterion refers to the same one.

    `scores` are the incumbent's and then each candidate's. `worked_out` keeps what was computed
    from a summary that starts with this chunk.
    """

    y: NDArray[Any]
    scores: Sequence[Floats]
    weights: Floats | None
    groups: Ints | None
    worked_out: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, units: Units) -> "HeldChunk":
        """Copies, since some figures are found on demand, when the caller may have moved on."""

        def own(values: NDArray[Any]) -> NDArray[Any]:
            return np.array(values[units.rows])

        scores = [own(values) for values in (rows.incumbent, *rows.candidates)]
        weights = None if rows.weights is None else own(rows.weights)
        return cls(own(rows.y), scores, weights, units.codes)


@dataclass(frozen=True)
class HeldRows:
    """The rows of one scope. Past its metric's limit, it holds none of them."""

    metric: "RankMetric"
    count: int
    chunks: tuple[HeldChunk, ...]

    def __add__(self, other: "HeldRows") -> "HeldRows":
        count = self.count + other.count
        chunks = self.chunks + other.chunks if self.metric.can_hold(count) else ()
        return replace(self, count=count, chunks=chunks)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is called once for each key on these rows."""
        known, key = self.chunks[0].worked_out, (key, self.count)
        if key not in known:
            known[key] = make()
        return known[key]

    @cached_property
    def y(self) -> NDArray[Any]:
        return self.shared("y", lambda: np.concatenate([c.y for c in self.chunks], dtype=np.int32))

    def predictions(self, update: Weights | None = None) -> Floats:
        """An update's predictions, or with no weights the incumbent's."""
        parts = [(weight, 1 + index) for index, weight in (update or {}).items()] or [(1.0, 0)]
        blends = (mix(c.scores[0], [(w, c.scores[i]) for w, i in parts]) for c in self.chunks)
        return np.concatenate(list(blends))

    def scores(self, update: Weights | None = None) -> Floats:
        """The same, but of two classes only the positive one's."""
        values = self.predictions(update)
        return values[:, 1] if values.shape[1:] == (2,) else values

    def served_scores(self, update: Mixture | None) -> Floats:
        """The scores of what an update serves behind its guard, or for None the incumbent's."""
        if update is None:
            return self.scores()
        setup, served = self.metric.setup, self.scores(update.weights)
        for index, limit in update.limits.items():
            assert setup.guard
            models = self.predictions(), self.predictions({index: 1.0})
            weights = self.weights(pooled=True) if setup.guards_weights else None
            change = guarded_change(setup.guard, *models, setup.guard_targets, weights)
            inside = change <= limit if update.closed else change < limit
            served = np.where(inside, served, self.scores())
        return served

    def groups(self) -> Ints | None:
        """Each row's group, numbered from 0 across the chunks."""
        codes = [chunk.groups for chunk in self.chunks if chunk.groups is not None]
        starts = np.cumsum([0, *(each.max(initial=-1) + 1 for each in codes)])
        return np.concatenate(list(map(np.add, codes, starts))) if codes else None

    def weights(self, pooled: bool) -> Floats | None:
        """Each row's weight. Unless groups are pooled, it is divided by its group's size."""
        parts = [chunk.weights for chunk in self.chunks if chunk.weights is not None]
        weights = np.concatenate(parts) if parts else None
        if (groups := self.groups()) is None:
            return weights
        shares = np.ones(groups.size) if pooled else 1 / np.bincount(groups)[groups]
        return shares if weights is None else shares * weights

    def has_classes(self, count: int) -> bool:
        """Whether each of that many classes occurs with some weight."""
        return bool(self.chunks) and bool(np.bincount(self.y, self.weights(True), count).all())


class RankMetric(Metric):
    """A metric of how a classifier's scores order the rows. Higher is better."""

    higher_is_better = True
    symmetric = False
    """Whether a release on it means the same whichever class is the positive one."""

    @property
    def needs(self) -> Needs:
        symmetric = self.symmetric or self.certified_by is not None
        on_order = isinstance(self, CertifiedRankMetric)
        return replace(self.score_needs(), symmetric=symmetric, on_order=on_order)

    def can_hold(self, count: int) -> bool:
        """Whether that many rows may be kept in memory. If not, the gate is refused."""
        each = max(len(self.setup.model_names), 1) * (self.setup.width or 1)
        if count > (most := min(MOST_ROWS, MOST_SCORES // each)):
            raise InputError(
                f"The {self.title} ranks all the scores in memory, so with these models it takes "
                f"at most {most:,} rows. The holdout has more.",
                "Gate on a random sample of the rows, or of the groups if there are any.",
                "Choose a metric that streams, such as brier or recall.",
            )
        return True

    def summarize(
        self,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[HeldRows]:
        rows = predictions.rows

        def held(scope: Units) -> HeldRows:
            if not self.can_hold(count := len(rows.y[scope.rows])):
                return HeldRows(self, count, ())
            chunk = predictions.shared((HeldChunk, scope), partial(HeldChunk.of, rows, scope))
            return HeldRows(self, count, (chunk,))

        return list(map(held, scopes))


class RankedSample(Protocol):
    """Two models on one sample. A pair of weights stands for that sum of their two values."""

    @property
    def values(self) -> tuple[float, float]: ...

    def upper(self, old_weight: float, new_weight: float, alpha: float) -> float: ...

    def standard_error(self, old_weight: float, new_weight: float) -> float: ...

    def rough_radius(self, error: float, headroom: float, alpha: float, growth: float) -> float: ...


class CertifiedRankMetric(RankMetric):
    """A metric that is `scale` × a value between 0 and 1 + `shift`."""

    scale, shift = 1.0, 0.0

    @abstractmethod
    def ranked(self, rows: HeldRows, update: Weights) -> RankedSample:
        """The incumbent and the update on these rows, which have both classes."""

    def evidence(self, summary: HeldRows, criterion: Criterion, update: Mixture) -> "RankEvidence":
        return RankEvidence(self, summary, criterion, update.weights)


class RankEvidence(Evidence):
    """Bounds on a weighted sum of the two models' values cover every form of criterion."""

    def __init__(
        self, metric: CertifiedRankMetric, rows: HeldRows, criterion: Criterion, update: Weights
    ) -> None:
        self.criterion, self.scale, self.shift = criterion, metric.scale, metric.shift
        self.incumbent = self.estimate = math.nan
        if rows.has_classes(2):
            self.sample = metric.ranked(rows, update)
            old, new = self.sample.values
            self.incumbent = -(self.scale * old + self.shift)
            self.estimate = self.scale * (old - new)
            self._headroom = 1e-9 + max(criterion.factor, 0) - criterion.factor * old + new
            self._uppers: dict[tuple[float, float], float] = {}

    def find_upper(self, level: float) -> float:
        return self._excess(1.0, level)

    def find_lower(self, level: float) -> float:
        return -self.scale * self.sample.upper(-1.0, 1.0, level)

    def meets(self, level: float) -> bool:
        return self._excess(self.criterion.factor, level) <= self.criterion.offset

    def _excess(self, factor: float, level: float) -> float:
        """An upper bound on the update's risk less `factor` times the incumbent's."""
        if (factor, level) not in self._uppers:
            self._uppers[factor, level] = self.sample.upper(factor, -1.0, level)
        return self.scale * self._uppers[factor, level] + self.shift * (factor - 1)

    @cached_property
    def standard_error(self) -> float:  # type: ignore[override]
        return self.scale * self.sample.standard_error(self.criterion.factor, -1.0)

    def rough_radius(self, level: float, growth: float = 1.0) -> float:
        error = self.standard_error / self.scale
        return self.scale * self.sample.rough_radius(error, self._headroom, level, growth)
