"""What a watch fixes before its first certifying row: the updates, their levels and the bets."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from riskcert.bounds.betting import BETS, Bets
from riskcert.core.types import Floats, Interval
from riskcert.gating.assessment import Assessment
from riskcert.gating.lattice import STEPS, Lattice, Update, ray_of
from riskcert.gating.measure import Measure, UpdateRange
from riskcert.gating.reader import Reader
from riskcert.gating.release import Guard, Release
from riskcert.gating.settings import Settings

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
    def of(cls, reader: Reader, settings: Settings, limits: tuple[float, ...]) -> "WatchDesign":
        lattice = Assessment.of(reader, settings, None).lattice
        updates = _updates(lattice)
        closed = Assessment(
            reader, settings, lattice, dict(enumerate(limits)), frozenset(range(len(limits)))
        )
        shares = np.array([lattice.share(update) for update in updates])
        return cls(
            updates=tuple(updates),
            shares=shares / shares.sum(),
            ranges=tuple(frame.change for frame in closed.measure(updates).frames.values()),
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

    def measure(self, reader: Reader, settings: Settings, by_slice: bool) -> Measure:
        return Measure(
            reader=reader,
            frames={
                update: UpdateRange(change, self._limits(update), closed=True)
                for update, change in zip(self.updates, self.ranges, strict=True)
            },
            finest=settings.alpha * float(self.shares.min()),
            baseline=bool(settings.relative_margin) and not by_slice,
            by_slice=by_slice,
            frozen=True,
        )

    def release(self, reader: Reader, update: Update) -> Release:
        names = list(reader.columns.candidates)
        limits = {names[index]: limit for index, limit in self._limits(update).items()}
        return Release(
            reader.loss,
            {names[index]: weight for index, weight in update.weights.items()},
            Guard(limits, closed=True, weighted=math.isinf(reader.ranges.weight))
            if limits
            else None,
            reader.ranges.targets,
        )

    def _limits(self, update: Update) -> dict[int, float]:
        return {index: self.limits[index] for index, _ in update.ray if self.limits}


def _updates(lattice: Lattice) -> list[Update]:
    """A stream cannot be searched again, so the rays are each candidate, all, and each pair."""
    if not lattice.blend:
        return lattice.vertices
    everyone = range(lattice.candidates)
    rays = [*(vertex.ray for vertex in lattice.vertices), ray_of(everyone)]
    if lattice.candidates <= _MOST_PAIRED:
        rays += map(ray_of, combinations(everyone, 2))
    return [Update(ray, steps) for ray in dict.fromkeys(rays) for steps in _LENGTHS]
