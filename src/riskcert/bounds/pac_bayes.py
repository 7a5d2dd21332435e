"""Bounds on the mean of a variable that is averaged over Gaussian noise, and on its second moment.

The proofs are in docs/proofs/bands.md.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np

from riskcert.bounds.dirichlet_moments import cubic_coefficient
from riskcert.core.types import Floats

STAKE = 0.9
"""The largest share of the wealth that one unit can cost (ν). Values beyond it are clipped."""

_QUADRATIC = 0.5 + float(cubic_coefficient(STAKE)) * STAKE
_QUARTIC = (float(cubic_coefficient(STAKE)) - 1 / 3) / STAKE

_RANKS = 2 ** np.arange(10)
_RANK_SHARES = np.array([0.55] + [0.05] * 9)
LARGEST_KEPT = int(_RANKS[-1])


class SampleMoments(NamedTuple):
    """Upper bounds on the sample means of G and of its powers, each averaged over the noise."""

    mean: Floats
    square: Floats
    cube: Floats
    fourth: Floats


class ClippingBound(NamedTuple):
    """One way to bound what clipping removes from the population mean of G.

    G is at most size·(length + noise·χ), in increasing convex order, where the size belongs to
    the unit and χ is the length of a standard normal vector. Sizes above `at` are paid for by
    `beyond`, a bound on the mean of max(size − at, 0), or by `square`, a bound on their part of
    the mean of max(G, 0)².
    """

    at: float
    beyond: float = 0.0
    square: Floats | float = 0.0


class GaussianPosterior(NamedTuple):
    """The `length` and `noise` of `ClippingBound`, and the number of entries behind χ."""

    length: Floats
    noise: Floats
    freedom: int


def smoothed_upper(
    n: int,
    sample: SampleMoments,
    posterior: GaussianPosterior,
    clipping: ClippingBound,
    cost: Floats,
    bet: Floats,
) -> Floats:
    """An upper bound on the population mean of G, averaged over the noise.

    `cost` is the noise law's divergence from its prior, plus −log of the share of alpha that this
    prior and this `bet` were given before the sample was seen.
    """
    length, noise, freedom = posterior
    with np.errstate(over="ignore", invalid="ignore"):
        series = sample.square / 2 + bet * (sample.cube / 3 + _QUARTIC * bet * sample.fourth)
    bend = np.fmin(series, _QUADRATIC * sample.square)
    clipped = bet * clipping.square / (4 * STAKE) + clipping.beyond * (
        length + noise * math.sqrt(freedom)
    )
    if clipping.at:
        clipped += (
            clipping.at
            * noise
            * _chi_excess((STAKE / (bet * clipping.at) - length) / noise, freedom)
        )
    return sample.mean + cost / (n * bet) + bet * bend + clipped


def mixed_upper(n: int, uppers: Floats, bets: Floats) -> Floats:
    """One bound from those of several bets (first axis), which is no larger than their least.

    The bets share one event, on which the mean f has Σ exp(n·bet·(f − upper)) <= 1. The logarithm
    of that sum is convex in f, so Newton's method never passes below its root.
    """
    bound = uppers.min(axis=0)
    for _ in range(2):
        terms = np.exp(n * bets * (bound - uppers))
        total = terms.sum(axis=0)
        bound = bound - np.log(total) * total / (n * (bets * terms).sum(axis=0))
    return bound + 2.0**-40 * np.abs(bound)


def likely_bet(
    n: int,
    sample: SampleMoments,
    posterior: GaussianPosterior,
    clipping: ClippingBound,
    cost: Floats,
) -> Floats:
    """About the bet at which `smoothed_upper` is least."""
    longest = posterior.length + posterior.noise * (math.sqrt(posterior.freedom) + 2.5)
    paid = 0.6 * sample.square + clipping.square / (4 * STAKE)
    return 1 / np.maximum(np.sqrt(n * paid / cost), clipping.at * longest / STAKE)


def sample_clipping(largest: Floats, most: float, n: int, alpha: float) -> ClippingBound:
    """A clipping near the top of the sample that holds with probability 1 − alpha.

    Of n i.i.d. sizes of at most `most`, `largest` holds the `LARGEST_KEPT` largest.
    """
    from scipy.special import betainccinv

    ranks, shares = (part[n >= _RANKS] for part in (_RANKS, _RANK_SHARES))
    sizes = np.clip(np.sort(largest)[-ranks], 2.0**-40 * most, most)
    above = betainccinv(ranks, n - ranks + 1, alpha * shares) * (1 + 1e-9)
    beyond = np.cumsum(above * -np.diff(sizes, prepend=most))
    best = np.argmin(beyond + 30 * sizes / n)  # A bound pays some 30/n for each unit of range.
    return ClippingBound(float(sizes[best]), beyond=float(beyond[best]))


class SecondMoments(NamedTuple):
    """Bounds on the mean of positive semi-definite matrices, in the matrix order and in trace."""

    matrix: Floats
    trace: float

    @classmethod
    def of(
        cls, mean: Floats, most: float, most_trace: float, n: int, alpha: float, tilt: float
    ) -> Self:
        """Chernoff's bounds, which hold together with probability 1 − alpha.

        `mean` is the sample mean of n i.i.d. matrices between 0 and `most`·I. A small `tilt`
        inflates it less, and allows more for what the sample lacks.
        """
        size, trace = len(mean), float(np.trace(mean))
        unseen = most * math.log(size / (0.8 * alpha)) / n + 2.0**-40 * trace
        matrix = (tilt * mean + unseen * np.eye(size)) / -math.expm1(-tilt)
        unseen = most_trace * -math.log(0.2 * alpha) / n
        return cls(matrix, trace + unseen + math.sqrt(unseen) * math.sqrt(unseen + 2 * trace))


def _chi_excess(threshold: Floats, freedom: int) -> Floats:
    """At least E max(χ − threshold, 0), which is convex and so lies below its chords."""
    knots, values = _chi_table(freedom)
    return np.interp(threshold, knots, values) - np.minimum(threshold, 0.0)


@functools.cache
def _chi_table(freedom: int) -> tuple[Floats, Floats]:
    from scipy.special import gammaincc

    knots = np.arange(0, math.sqrt(freedom) + 9, 1 / 8)
    mean = math.sqrt(2) * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    above, weighted = (gammaincc((freedom + j) / 2, knots**2 / 2) for j in (0, 1))
    return knots, (mean * weighted - knots * above) * (1 + 1e-6)
