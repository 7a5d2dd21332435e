"""Which points of the lattice are worth measuring.

Every point has its share of alpha whether it is measured or not, so nothing here can affect
validity: it only decides where the effort goes.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.bounds.summary import dot
from riskcert.core.updates import STEPS, Ray, Update, ray_of
from riskcert.gating.first_pass import FirstPassStats
from riskcert.gating.policy import Policy
from riskcert.metrics.predictions import mix

_EFFORT = 1 << 25  # Rows times updates that one round may measure beyond the essential ones.
_PROBES = (2, 8, 12, 16)
_ROUND_LENGTHS = (16, 8, 4, 12, 2)


class BlendSearch:
    """Chooses blends by their loss on a subsample, or takes round ones if there is no such loss."""

    def __init__(self, policy: Policy, stats: FirstPassStats) -> None:
        self.lattice, self.loss, self.stats = policy.levels.lattice, policy.main.loss, stats
        limits = stats.guard.limits
        self.live = [i for i in range(self.lattice.candidates) if not limits.size or limits[i] > 0]

    def rounds(self) -> Iterator[list[Update]]:
        """Batches of updates; a later one is needed only if the earlier ones prove nothing."""
        lattice = self.lattice
        rays = [vertex.ray for vertex in lattice.vertices]
        if self.loss is None:
            rays = list(dict.fromkeys([*rays, ray_of(range(lattice.candidates))]))
            count = max(_EFFORT // (self.stats.rows * len(rays)), 2)
            yield [Update(ray, steps) for ray in rays for steps in _ROUND_LENGTHS[:count]]
            return
        rays += self._mixes()
        updates = [update for ray in dict.fromkeys(rays) for update in lattice.along(ray)]
        room = max(_EFFORT // self.stats.rows, 1)
        if len(updates) <= room:
            yield updates
            return
        estimates = {update: self._estimate(update) for update in updates}
        ranked = sorted(updates, key=estimates.__getitem__)
        best = ranked[0]
        outline = lattice.along(best.ray)[::-1][:: -(-STEPS // min(room, STEPS))]
        first = list(dict.fromkeys([*lattice.vertices, *outline, *ranked[:room]]))
        yield first
        shorter = [
            u for u in ranked if STEPS % u.steps == 0 and u not in first and estimates[u] < 0
        ]
        if shorter:
            yield shorter[:: -(-len(shorter) // max(room, 24))]

    def _mixes(self) -> list[Ray]:
        """The even mix, and the rays met by adding, part by part, the candidate that helps most."""
        if len(self.live) < 2:
            return []
        rays = [ray_of(self.live)]
        picks: list[int] = []
        for _ in range(8 if len(self.live) <= 8 else 16):
            picks.append(min(self.live, key=lambda index: self._promise(ray_of([*picks, index]))))
            rays.append(ray_of(picks))
        return rays

    def _promise(self, ray: Ray) -> float:
        toward = self._prediction(Update(ray))
        drift = self._drift(Update(ray))
        return min(
            self._change(mix(self._sample[2][0], [(steps / STEPS, toward)])) + drift * steps / STEPS
            for steps in _PROBES
        )

    def _estimate(self, update: Update) -> float:
        return self._change(self._prediction(update)) + self._drift(update)

    def _prediction(self, update: Update) -> Any:
        incumbent, *candidates = self._sample[2]
        return mix(incumbent, [(weight, candidates[i]) for i, weight in update.weights.items()])

    def _drift(self, update: Update) -> float:
        """The subsample's error at the vertices, where the whole holdout's means are known."""
        return sum(weight * self._errors[index] for index, weight in update.weights.items())

    def _risk(self, prediction: Any) -> float:
        assert self.loss
        weights, y, _ = self._sample
        return dot(weights, self.loss.focused_value(y, prediction))

    def _change(self, prediction: Any) -> float:
        # Rounding keeps noise in the last bits from deciding between equal updates.
        return float(np.float32(self._risk(prediction) - self._incumbent_risk))

    @cached_property
    def _incumbent_risk(self) -> float:
        return self._risk(self._sample[2][0])

    @cached_property
    def _errors(self) -> list[float]:
        assert self.stats.subsample
        weight, incumbent, *totals = self.stats.totals
        if len(self._sample[0]) == self.stats.rows or not weight:
            return [0.0] * len(totals)
        return [
            float(np.float32((total - incumbent) / weight)) - self._change(values)
            for total, values in zip(totals, self._sample[2][1:], strict=True)
        ]

    @cached_property
    def _sample(self) -> tuple[Any, Any, list[Any]]:
        assert self.stats.subsample
        _, weights, y, *predictions = self.stats.subsample.rows()
        return weights / (weights.sum() or 1.0), y, predictions
