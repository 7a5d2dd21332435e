"""A bound on the average of several means, from a sample of fixed size for each."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskcert.bounds.betting import Bets
from riskcert.bounds.dirichlet import dirichlet_upper, rough_radius
from riskcert.bounds.inversion import least_proved
from riskcert.bounds.summary import Summary
from riskcert.core.errors import AssumptionError
from riskcert.core.types import ROUNDING, Floats, Interval, round_up

_COARSE = np.arange(-20.0, 13.0)  # The log-odds of the stakes that are tried first.
_FINE = np.linspace(-1.0, 1.0, 33)


def strata_upper(
    strata: Sequence[Summary], high: float, alpha: float, scales: Sequence[Interval] = ()
) -> float:
    """Upper confidence bound on the equally weighted average of the strata's means.

    A limit is proved if some constant bet against it multiplies its capital by 1 / alpha. The
    bet may be chosen in hindsight at no cost. One stratum gets Gaffke's bound, which is tighter.
    With `scales`, each mean is first multiplied by some positive number in its interval.

    Guarantee: P(true average <= result) >= 1 - alpha (docs/proofs/strata.md).
    Checked: no observation exceeds `high`.
    Assumed: all observations are independent, and those of a stratum share a mean. The sizes of
    the strata, `high` and `alpha` were fixed before seeing them.
    """
    if not (largest := max(stratum.high for stratum in strata)) <= high:
        raise AssumptionError(f"The value {largest!r} exceeds the declared limit {high!r}.")
    if len(strata) == 1 and not scales:
        return dirichlet_upper(strata[0], high, alpha)
    ends = np.array(scales).T if scales else np.ones((1, len(strata)))
    if not (math.isfinite(high) and np.isfinite(ends).all()):
        return math.inf
    high = float((ends * high).max())
    sizes = np.array([stratum.count for stratum in strata])
    if not sizes.all():
        return high
    weights = sizes.min() / sizes
    versions = [[each * end for each, end in zip(strata, row, strict=True)] for row in ends]

    def best_wealth(log_odds: Floats, limit: float) -> tuple[float, float]:
        stakes = 1 / (1 + np.exp(-log_odds))
        logs = [_log_wealth(version, weights, stakes, high, limit) for version in versions]
        totals = np.min(logs, axis=0).sum(axis=1)
        return float(totals.max()), float(log_odds[totals.argmax()])

    def surplus(limit: float) -> float:
        wealth = best_wealth(best_wealth(_COARSE, limit)[1] + _FINE, limit)[0]
        return math.sqrt(2 * max(wealth, 0.0)) - math.sqrt(-2 * math.log(alpha))

    worst = [max(each, key=lambda stratum: stratum.mean) for each in zip(*versions, strict=True)]
    mean, radius = strata_mean(worst), rough_strata_radius(worst, high, alpha)
    spread = radius / math.sqrt(-2 * math.log(alpha))
    return min(round_up(least_proved(surplus, mean + radius, spread, mean, high)), high)


def _log_wealth(
    strata: Sequence[Summary], weights: Floats, stakes: Floats, high: float, limit: float
) -> Floats:
    """Σ log(1 + stake × weight × (limit - x) / (high - limit)), by stake and stratum."""
    lengths = [stratum.values.size for stratum in strata]
    gains = (limit - np.concatenate([stratum.values for stratum in strata])) / (high - limit)
    terms = np.log1p(np.multiply.outer(stakes, gains * np.repeat(weights, lengths)))
    terms -= ROUNDING * np.abs(terms)
    terms *= np.concatenate([stratum.counts for stratum in strata])
    logs, listed = np.zeros((stakes.size, len(strata))), np.flatnonzero(lengths)
    if listed.size:
        logs[:, listed] = np.add.reduceat(terms, (np.cumsum(lengths) - lengths)[listed], axis=1)
    for place, stratum in enumerate(strata):
        if stratum.bulk:
            bulk = replace(stratum, values=gains[:0], counts=gains[:0])
            logs[:, place] += Bets(stakes * weights[place], stakes[:0]).logs(bulk, high, limit)
    return logs


def strata_mean(strata: Sequence[Summary]) -> float:
    """The equally weighted average of the strata's sample means."""
    return math.fsum(stratum.mean for stratum in strata) / len(strata)


def strata_error(strata: Sequence[Summary]) -> float:
    """The standard error of `strata_mean`."""
    return math.sqrt(sum(each.variance / max(each.count, 1) for each in strata)) / len(strata)


def rough_strata_radius(
    strata: Sequence[Summary], high: float, alpha: float, growth: float = 1.0
) -> float:
    """About how far `strata_upper` lies above the mean, with `growth` times the rows. No bound."""
    mean = strata_mean(strata)
    if len(strata) == 1:
        deviation = math.sqrt(strata[0].variance)
        return rough_radius(deviation, high - mean, growth * strata[0].count, alpha)
    sizes = growth * np.array([max(stratum.count, 1) for stratum in strata])
    squares = np.array([stratum.variance + (stratum.mean - mean) ** 2 for stratum in strata])
    cost = -math.log(alpha)
    normal = math.sqrt(2 * cost * float((squares / sizes).sum())) / len(strata)
    far = cost * (high - mean) / (len(strata) * float(sizes.min()))
    return min(math.hypot(normal, far), high - mean)
