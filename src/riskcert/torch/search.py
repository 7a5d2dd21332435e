"""Choosing one merge on the search rows. Nothing here can affect validity.

The rows are few, so the search starts from even mixes and leaves them only on clear evidence.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from riskcert.bounds.dirichlet import rough_radius
from riskcert.core.types import Floats

Weights = tuple[float, ...]
Parts = tuple[int, ...]

SCALES = {
    "soup": (0.125, 0.25, 0.5, 0.75, 1.0),
    "task_arithmetic": (0.1, 0.2, 0.3, 0.5, 0.75, 1.0),
}
_FIRST_SCALE = {"soup": 1.0, "task_arithmetic": 0.5}
_LUCK = NormalDist().inv_cdf(0.8)
_CLEAR = 2.0  # Standard errors.


@dataclass(kw_only=True)
class MergeSearch:
    """`changes` gives each search unit's change in the loss and in its guide: shape (2, units).

    The chosen merge will face `certifying` units at level `alpha`, with changes up to `width`.
    That is None under trimming, where only the changes that are seen count.
    """

    changes: Callable[[Weights], Floats]
    count: int
    method: str
    scales: Sequence[float]
    certifying: int
    alpha: float
    width: float | None
    tried: dict[Weights, Floats] = field(default_factory=dict)

    def run(self) -> Weights:
        first = min(self.scales, key=lambda scale: abs(scale - _FIRST_SCALE[self.method]))
        parts = self._members(first)
        scale = self._scale(parts)
        refined = self._refined(parts, scale)
        return self._weights(refined, scale if refined == parts else self._scale(refined))

    def _members(self, scale: float) -> Parts:
        """Of the even mixes of the best few fine-tunes, the largest that is as good as any."""
        everyone = range(self.count)
        alone = [self._weights(tuple(int(i == j) for j in everyone), scale) for i in everyone]
        ranked = sorted(everyone, key=lambda index: self._mean(alone[index]))
        mixes = [
            tuple(int(i in ranked[:size]) for i in everyone) for size in range(self.count, 0, -1)
        ]
        merges = {self._weights(parts, scale): parts for parts in mixes}
        contenders = self._contenders(list(merges))
        best = min(contenders, key=self._mean)
        return next(merges[w] for w in contenders if not self._beats(best, w, errors=1.0))

    def _scale(self, parts: Parts) -> float:
        scales = {self._weights(parts, scale): scale for scale in self.scales}
        return scales[min(self._contenders(list(scales)), key=self._provable)]

    def _refined(self, parts: Parts, scale: float) -> Parts:
        """Each fine-tune in turn is added, dropped or doubled, if that clearly helps."""
        for index in range(self.count):
            for share in (0, 2) if parts[index] else (1,):
                other = (*parts[:index], share, *parts[index + 1 :])
                if not any(other):
                    continue
                old, new = self._weights(parts, scale), self._weights(other, scale)
                if self._beats(new, old) and not self._beats(old, new, errors=0.0, row=0):
                    parts = other
        return parts

    def _contenders(self, merges: list[Weights]) -> list[Weights]:
        """The guide may choose only among merges that the loss itself cannot tell from its best."""
        best = min(merges, key=lambda weights: self._mean(weights, row=0))
        return [weights for weights in merges if not self._beats(best, weights, row=0)]

    def _provable(self, weights: Weights) -> float:
        """The upper bound that four holdouts in five would give; a shorter step has less noise."""
        mean, deviation = self._mean(weights), float(self._seen(weights)[1].std())
        if math.isinf(mean):
            return mean
        highest = self._seen(weights)[1].max() if self.width is None else self.width
        radius = rough_radius(deviation, highest - mean, self.certifying, self.alpha)
        return mean + radius + _LUCK * deviation / math.sqrt(self.certifying)

    def _beats(self, one: Weights, other: Weights, errors: float = _CLEAR, row: int = 1) -> bool:
        gain = self._seen(other)[row] - self._seen(one)[row]
        if np.isnan(gain).any():
            return self._mean(one) < self._mean(other)
        return bool(gain.mean() > errors * gain.std() / math.sqrt(len(gain)))

    def _mean(self, weights: Weights, row: int = 1) -> float:
        mean = float(self._seen(weights)[row].mean())
        return math.inf if math.isnan(mean) else mean

    def _seen(self, weights: Weights) -> Floats:
        if weights not in self.tried:
            self.tried[weights] = self.changes(weights)
        return self.tried[weights]

    def _weights(self, parts: Parts, scale: float) -> Weights:
        whole = sum(parts) if self.method == "soup" else max(parts)
        return tuple(scale * (share / whole) for share in parts)
