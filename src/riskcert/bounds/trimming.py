"""A bound on a mean that needs no range, since it leaves out the population's largest values.

See docs/proofs/trim.md.
"""

import math

import numpy as np

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary

MOST_LEFT_OUT = 0.05
SHARE = 0.1
"""The part of a level that is spent on how much is left out."""


def left_out(count: int, alpha: float) -> float:
    """A share of the population that exceeds the share above the largest of `count` values.

    That fails with probability `SHARE` × `alpha`.
    """
    return min(-math.expm1(math.log(SHARE * alpha) / count) * (1 + 1e-12), 1.0) if count else 1.0


def fewest_units(alpha: float) -> int:
    """The smallest sample that leaves out no more than `MOST_LEFT_OUT`."""
    return math.ceil(math.log(SHARE * alpha) / math.log1p(-MOST_LEFT_OUT))


def trimmed_upper(summary: Summary, alpha: float, spent: float = 0.0) -> float:
    """Upper confidence bound on the mean of the population without its largest values.

    Guarantee: with probability at least 1 - (alpha - spent), the mean of the lowest
    1 - `left_out(n, alpha)` of the population is at most the result.
    Assumed: the values are i.i.d.
    """
    largest = summary.high
    rest = summary.without(np.array([largest]))
    return dirichlet_upper(rest, largest, alpha * (1 - SHARE) - spent)
