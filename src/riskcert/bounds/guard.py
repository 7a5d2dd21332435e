"""What it costs to take a range from the sample. The proofs are in docs/proofs/guard.md.

A guard's limit is the largest reach (a label-free bound on a row's change) in the sample. Under
an *open* guard the update serves rows whose reach is below the limit, and the sample's rows below
it are bounded as usual. Under a *closed* guard it also serves rows at the limit.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from riskcert.core.types import Floats

CLOSED_SHARE = 0.2
"""The part of a closed guard's level that is spent on the units it has not seen."""


def coarse(reach: Floats) -> NDArray[np.float32]:
    """Reaches as a guard compares them: rounded, so that rounding noise does not break ties."""
    with np.errstate(over="ignore"):
        return reach.astype(np.float32)


def ceiling(limits: Floats) -> Floats:
    """Bounds on every reach whose coarse form is at most the limit."""
    return limits * (1 + 2.0**-22) + 2.0**-126


def uncovered_share(at_limit: Iterable[int], n: int, alpha: float) -> float:
    """Upper bound on the population share outside some open guards.

    `at_limit` counts, for each guard, how many of the n rows reach its limit. Each share gets
    Chernoff's relaxation of the Clopper-Pearson limit.
    """
    counts = list(at_limit)
    level = math.log(max(len(counts), 1) / alpha)
    return min(sum(k + level + math.sqrt(level * (level + 2 * k)) for k in counts) / n, 1.0)


def open_limit(covered_upper: float, uncovered: float) -> float:
    """An upper bound on the guarded change, from one on the covered rows' mean."""
    return max(covered_upper, (1 - uncovered) * covered_upper)


def closed_limit(inner_upper: float, high: float, guards: int, n: int, alpha: float) -> float:
    """An upper bound on the change under closed guards, where no unit changes by more than `high`.

    `inner_upper` bounds the mean of the n units less their `guards` smallest values; `alpha` is
    spent here, on top of its level.
    """
    from scipy.special import betainccinv

    if n <= guards:
        return high
    unseen = min(float(betainccinv(guards, n - guards + 1, alpha)) * (1 + 1e-9), 1.0)
    return inner_upper + unseen * (high - inner_upper)
