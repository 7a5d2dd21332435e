"""What a watch fixes before its first certifying row: the updates, their shares and the bets."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from riskcert.bounds.betting import BETS, Bets
from riskcert.core.types import Bools, Floats
from riskcert.core.updates import STEPS, Lattice, Update, ray_of
from riskcert.metrics.setup import Mixture

_LENGTHS = (1, 2, 3, 4, 6, 8, 12, STEPS)
_MOST_PAIRED = 5


@dataclass(frozen=True, kw_only=True)
class WatchDesign:
    """The updates of a ray are adjacent, shortest first. Their `shares` of alpha sum to one.

    `limits` are the guard's for each candidate, if there is one. If `nested`, the signs along a
    ray are tested in order at the ray's whole share.
    """

    updates: tuple[Update, ...]
    shares: Floats
    limits: tuple[float, ...]
    nested: bool
    bets: Bets

    @classmethod
    def of(cls, lattice: Lattice, limits: tuple[float, ...]) -> "WatchDesign":
        updates = _updates(lattice)
        shares = np.array([lattice.share(update) for update in updates])
        return cls(
            updates=tuple(updates),
            shares=shares / shares.sum(),
            limits=limits,
            nested=lattice.nested,
            bets=BETS,
        )

    def mixture(self, update: Update) -> Mixture:
        limits = {index: self.limits[index] for index in update.weights if self.limits}
        return Mixture(update.weights, limits, closed=True)

    @property
    def null(self) -> Bools:
        """Which updates the guard reduces to the incumbent."""
        return np.array([bool(self.limits) and self.mixture(u).null for u in self.updates])

    @property
    def ray_shares(self) -> Floats:
        """For each update, the share of its whole ray."""
        rays = self._by_ray(self.shares)
        return np.repeat(rays.sum(axis=1), rays.shape[1])

    def in_order(self, passed: Bools) -> Bools:
        """The updates that passed a test, as did every shorter one on their ray."""
        return np.logical_and.accumulate(self._by_ray(passed), axis=1).ravel()

    def _by_ray(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len({update.ray for update in self.updates}), -1)


def _updates(lattice: Lattice) -> list[Update]:
    """A stream cannot be searched again, so the rays are each candidate, all, and each pair."""
    if not lattice.blend:
        return lattice.vertices
    everyone = range(lattice.candidates)
    rays = [*(vertex.ray for vertex in lattice.vertices), ray_of(everyone)]
    if lattice.candidates <= _MOST_PAIRED:
        rays += map(ray_of, combinations(everyone, 2))
    return [Update(ray, steps) for ray in dict.fromkeys(rays) for steps in _LENGTHS]
