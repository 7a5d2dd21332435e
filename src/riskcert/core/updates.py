"""The updates that a gate may consider, and each one's share of alpha, fixed before any data.

A *ray* mixes the candidates in whole-number proportions. An update goes some sixteenths of the
way from the incumbent along a ray. Simple rays, and round lengths, get larger shares.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

STEPS = 16
_SINGLES, _EVEN_MIX, _OTHER_MIXES = 0.6, 0.08, 0.32
_LENGTH_SHARES = {16: 0.26, 8: 0.22, 4: 0.2 / 2, 2: 0.18 / 4, 1: 0.14 / 8}  # By gcd(steps, 16).

Ray = tuple[tuple[int, int], ...]
"""Pairs of a candidate's index and its number of parts, in lowest terms."""


def ray_of(picks: Iterable[int]) -> Ray:
    """The ray that gives a candidate one part for each time it is picked."""
    parts = Counter(picks)
    common = math.gcd(*parts.values())
    return tuple((index, parts[index] // common) for index in sorted(parts))


class Update(NamedTuple):
    ray: Ray
    steps: int = STEPS

    @property
    def weights(self) -> dict[int, float]:
        whole = STEPS * sum(parts for _, parts in self.ray)
        return {index: parts * self.steps / whole for index, parts in self.ray}


class Choice(NamedTuple):
    """An update, and the form of its guard: a `closed` one also serves the rows at its limit."""

    update: Update
    closed: bool = False


@dataclass(frozen=True)
class Lattice:
    """Shares sum to at most one over rays, and over the lengths of each ray.

    If `nested`, one test of the sign serves a whole ray, so no length needs to be favoured.
    """

    candidates: int
    blend: bool
    nested: bool = False

    @property
    def vertices(self) -> list[Update]:
        """Each candidate as it is."""
        return [Update(ray_of([index])) for index in range(self.candidates)]

    def along(self, ray: Ray) -> list[Update]:
        return [Update(ray, steps) for steps in range(1 if self.blend else STEPS, STEPS + 1)]

    def ray_share(self, ray: Ray) -> float:
        count = self.candidates
        if len(ray) == 1:
            return (_SINGLES if self.blend and count > 1 else 1.0) / count
        size = sum(parts for _, parts in ray)
        mixes = math.comb(count + size - 1, size) - count
        share = _OTHER_MIXES / (size * (size - 1) * mixes)
        return share + _EVEN_MIX * (size == len(ray) == count)

    def share(self, update: Update) -> float:
        length = 1 / STEPS if self.nested else _LENGTH_SHARES[math.gcd(update.steps, STEPS)]
        return self.ray_share(update.ray) * (length if self.blend else 1.0)
