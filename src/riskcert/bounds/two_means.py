"""How two independent samples share one level when their means are added.

Dividing alpha between two bounds and adding them adds their radii. Independent errors add in
squares, and a few pairs of levels come close to that. See docs/proofs/select.md.
"""

import math
from functools import lru_cache

import numpy as np

from riskcert.bounds.inversion import bisected
from riskcert.core.types import Floats

_PAIRS = 7

LevelPairs = tuple[tuple[float, float], ...]


@lru_cache(256)
def level_pairs(ratio: float, alpha: float) -> LevelPairs:
    """Pairs (a, b) for which the largest U₁(a) + U₂(b) bounds the sum of two means.

    `ratio` is a guess at the second mean's standard error over the first's. A poor guess only
    loosens the bound.

    Guarantee: that bound fails with probability at most alpha.
    Assumed: U₁ and U₂ are upper bounds from independent samples, which rise as their levels
    fall; `ratio` was fixed before seeing either.
    """

    def is_safe(distance: Floats) -> bool:
        return failure_chance(_along(ratio, float(distance))) <= alpha * (1 - 1e-9)

    return _along(ratio, float(bisected(is_safe, 30.0, 0.0, halvings=40)))


def failure_chance(pairs: LevelPairs) -> float:
    """The chance that, for every pair (a, b), one uniform p is below a or another is below b."""
    firsts, seconds = np.array(pairs).T
    return float(firsts[0] + np.diff(firsts, append=1.0) @ seconds)


def _along(ratio: float, distance: float) -> LevelPairs:
    """Levels whose normal scores lie on the line z₁ + ratio·z₂ = constant, at that distance."""
    across, up = np.array([1.0, ratio]) / math.hypot(1.0, ratio)
    extent = 1.4 + distance
    ends = max(-extent, -distance * up / across), min(extent, distance * across / up)
    return tuple(
        (_tail(distance * across - step * up), _tail(distance * up + step * across))
        for step in np.linspace(*ends, _PAIRS).tolist()
    )


def _tail(score: float) -> float:
    return math.erfc(score / math.sqrt(2)) / 2
