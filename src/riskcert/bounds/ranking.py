"""A step-down procedure for all the pairs among several models. See docs/proofs/rank.md."""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

from riskcert.core.types import Bools, Floats

Test = Callable[[int, int, float], bool]
"""Whether the first model is proved better than the second, at a level."""
_STEPS = 4
"""How many times the level may rise, for a test that is not known to be monotone."""


def step_down(
    risks: Floats, proves: Test, alpha: float, monotone: bool = True
) -> tuple[Bools, float]:
    """Who is proved above whom, as `above[winner, loser]`, and the level that the tests reached.

    A pair is tested only in the direction that `risks`, the models' estimates, point to.

    Guarantee: with probability at least 1 - alpha, every claim is true.
    Assumed: each test is valid at every level. A `monotone` test passes at any level above one
    that it passes; any other is run at a few fixed levels, and must pass at all the higher ones.
    """
    count = len(risks)
    order = np.argsort(risks, kind="stable")
    # Neighbours first: a pair that follows from two others then needs no test of its own.
    pairs = [(order[at], order[at + gap]) for gap in range(1, count) for at in range(count - gap)]
    above = np.zeros((count, count), dtype=bool)
    passes, level = cache(proves), 0.0
    stride = 1 if monotone else math.ceil(len(pairs) / _STEPS)

    def level_at(ties: int) -> float:
        return alpha / (len(pairs) + min(stride * math.ceil(ties / stride), len(pairs)))

    while level < (reached := level_at(ties := most_ties(above))):
        # The highest level comes first, so a pair that fails there is never tested again.
        levels = [*map(level_at, [0] if monotone else range(0, ties, stride)), reached]
        for winner, loser in pairs:
            if not above[winner, loser] and all(passes(winner, loser, each) for each in levels):
                winners, losers = above[:, winner].copy(), above[loser].copy()
                winners[winner] = losers[loser] = True
                above[np.ix_(winners, losers)] = True
        level = reached
    return above, level


def most_ties(above: Bools) -> int:
    """At least as many pairs as can be exactly tied, if the transitive relation `above` is true.

    Models that tie with each other come from different chains, in any division into chains.
    """
    left = [int(model) for model in np.argsort(above.sum(axis=0), kind="stable")]
    lengths = []
    while left:
        ending_at: dict[int, list[int]] = {}
        for model in left:
            before = (chain for end, chain in ending_at.items() if above[end, model])
            ending_at[model] = [*max(before, key=len, default=[]), model]
        longest = max(ending_at.values(), key=len)
        lengths.append(len(longest))
        left = [model for model in left if model not in longest]
    return sum(map(min, combinations(lengths, 2)))
