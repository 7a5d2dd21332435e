"""What it costs to take a range from the sample. The proofs are in docs/proofs/guard.md.

Each row has a maximum loss change, which does not depend on its label. A guard's limit is the
largest of these in the sample. Under an *open* guard the update serves the rows below the limit,
and the sample's rows below it are bounded as usual. A *closed* guard also serves rows at the limit.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats

CLOSED_SHARE = 0.2
"""The part of a closed guard's level that is spent on the units it has not seen."""


def coarse(changes: Floats) -> NDArray[np.float32]:
    """Maximum loss changes as a guard compares them: rounded, so that noise breaks no tie."""
    with np.errstate(over="ignore"):
        return changes.astype(np.float32)


def ceiling(limits: Floats) -> Floats:
    """Bounds on every maximum loss change whose coarse form is at most the limit."""
    return limits * (1 + 2.0**-22) + 2.0**-126


def uncovered_share(at_limit: Iterable[int], n: int, alpha: float) -> float:
    """Upper bound on the population share outside some open guards.

    `at_limit` counts, for each guard, how many of the n rows reach its limit. Each share gets
    Chernoff's relaxation of the Clopper-Pearson limit.
    """
    counts = list(at_limit)
    level = math.log(max(len(counts), 1) / alpha)
    return min(sum(k + level + math.sqrt(level * (level + 2 * k)) for k in counts) / n, 1.0)


def open_limit(covered_upper: float, uncovered: float, idle: float = 0.0) -> float:
    """An upper bound on a guarded mean, from one on the covered rows' mean.

    No row outside the guard exceeds `idle`, which is 0 for a change in loss.
    """
    return max(covered_upper, (1 - uncovered) * covered_upper + uncovered * idle)


def closed_limit(inner_upper: float, high: float, guards: int, n: int, alpha: float) -> float:
    """An upper bound on the change under closed guards, where no unit changes by more than `high`.

    `inner_upper` bounds the mean of the n units less their `guards` smallest values; `alpha` is
    spent here, on top of its level.
    """
    if n <= guards:
        return high
    return inner_upper + _unseen_share(guards, n, alpha) * (high - inner_upper)


@lru_cache(maxsize=1024)
def _unseen_share(guards: int, n: int, alpha: float) -> float:
    """The 1 - alpha quantile of Beta(guards, n - guards + 1), never understated.

    It is Gaffke's bound for n zeros and ones, of which `guards` - 1 are ones.
    """
    if guards == 1:
        return min(-math.expm1(math.log(alpha) / n) * (1 + 1e-9), 1.0)
    counts = np.array([n - guards + 1.0, guards - 1.0])
    return dirichlet_upper(Summary(np.array([0.0, 1.0]), counts, None, 0.0), 1.0, alpha)
