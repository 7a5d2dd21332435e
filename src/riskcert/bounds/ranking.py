"""A step-down procedure for all the pairs among several models. See docs/proofs/rank.md."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from riskcert.core.types import Bools, Floats

Test = Callable[[int, int, float], bool]
"""Whether the first model is proved better than the second, at a level."""


def step_down(risks: Floats, proves: Test, alpha: float) -> tuple[Bools, float]:
    """Who is proved above whom, as `above[winner, loser]`, and the level that the tests reached.

    A pair is tested only in the direction that `risks`, the models' estimates, point to.

    Guarantee: with probability at least 1 - alpha, every claim is true.
    Assumed: each test is valid at every level, and passes at any level above one that it passes.
    """
    count = len(risks)
    order = np.argsort(risks, kind="stable")
    # Neighbours first: a pair that follows from two others then needs no test of its own.
    pairs = [(order[at], order[at + gap]) for gap in range(1, count) for at in range(count - gap)]
    above = np.zeros((count, count), dtype=bool)
    hopeless, level = set(), 0.0
    while level < (reached := alpha / (len(pairs) + most_ties(above))):
        for winner, loser in pairs:
            if above[winner, loser] or (winner, loser) in hopeless:
                continue
            if not level and not proves(winner, loser, alpha / len(pairs)):
                hopeless.add((winner, loser))  # No later step has a higher level than that.
            elif proves(winner, loser, reached):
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
