"""What a watch fixes before its first certifying row: the updates, their levels and the bets."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from riskcert.bounds.betting import BETS, Bets
from riskcert.core.criterion import Criterion
from riskcert.core.types import Floats, Interval
from riskcert.core.updates import STEPS, Lattice, Update, ray_of
from riskcert.gating.conclusion import release_of
from riskcert.gating.measure import Measure
from riskcert.gating.policy import Policy
from riskcert.gating.release import Release
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.setup import Mixture

_LENGTHS = (1, 2, 3, 4, 6, 8, 12, STEPS)
_MOST_PAIRED = 5


@dataclass(frozen=True, kw_only=True)
class WatchDesign:
    """The updates of a ray are adjacent, shortest first. `shares` of alpha sum to one.

    `ranges` bound each update's weighted change, and `limits` are the guards', if any. If
    `nested`, the signs along a ray are tested in order at the ray's whole share.
    """

    updates: tuple[Update, ...]
    shares: Floats
    ranges: tuple[Interval, ...]
    limits: tuple[float, ...]
    nested: bool
    bets: Bets

    @classmethod
    def of(cls, policy: Policy, limits: tuple[float, ...]) -> "WatchDesign":
        lattice, metric = policy.levels.lattice, policy.main
        assert isinstance(metric, MeanMetric)
        updates = _updates(lattice)
        shares = np.array([lattice.share(update) for update in updates])
        return cls(
            updates=tuple(updates),
            shares=shares / shares.sum(),
            ranges=tuple(metric.change_range(_mixture(update, limits)) for update in updates),
            limits=limits,
            nested=lattice.nested,
            bets=BETS,
        )

    @property
    def null(self) -> np.ndarray:
        """Which updates the guards reduce to the incumbent."""
        limits = self.limits
        return np.array(
            [bool(limits) and not any(limits[i] for i, _ in ray) for ray, _ in self.updates]
        )

    def by_ray(self, values: np.ndarray) -> np.ndarray:
        """A value for each update, as one row for each ray."""
        return values.reshape(len({update.ray for update in self.updates}), -1)

    def measure(self, policy: Policy) -> Measure:
        """Only the changes are measured, since the watch applies the margins to their bounds."""
        criteria = (Criterion(metric=policy.criteria[0].metric),)
        return Measure(
            policy=replace(policy, criteria=criteria),
            updates=self.updates,
            by_slice=bool(policy.columns.slices),
            limits=dict(enumerate(self.limits)),
            fixed=True,
        )

    def release(self, policy: Policy, update: Update) -> Release:
        return release_of(policy, _mixture(update, self.limits))


def _mixture(update: Update, limits: tuple[float, ...]) -> Mixture:
    return Mixture(update.weights, {i: limits[i] for i in update.weights if limits}, closed=True)


def _updates(lattice: Lattice) -> list[Update]:
    """A stream cannot be searched again, so the rays are each candidate, all, and each pair."""
    if not lattice.blend:
        return lattice.vertices
    everyone = range(lattice.candidates)
    rays = [*(vertex.ray for vertex in lattice.vertices), ray_of(everyone)]
    if lattice.candidates <= _MOST_PAIRED:
        rays += map(ray_of, combinations(everyone, 2))
    return [Update(ray, steps) for ray in dict.fromkeys(rays) for steps in _LENGTHS]
