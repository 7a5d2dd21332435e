"""Bounds on the mean of a variable that is averaged over Gaussian noise, and on its second moment.

The proofs are in docs/proofs/bands.md.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from riskcert.base import Floats
from riskcert.bounds.dirichlet_moments import cubic_coefficient

STAKE = 0.85
"""The largest share of the wealth that one unit can cost (ν). Values beyond it are clipped."""

_CUBIC = float(cubic_coefficient(STAKE))
_QUADRATIC = 0.5 + _CUBIC * STAKE
_TILT = 2.0


class Sample(NamedTuple):
    """Upper bounds on the sample means of G, G² and max(G, 0)³, each averaged over the noise."""

    mean: Floats
    square: Floats
    cube: Floats


class Population(NamedTuple):
    """Every unit has G <= reach + noise·χ, in convex order, and the mean of max(G, 0)² is at most
    `square`. Here χ is the length of a standard normal vector with `freedom` entries."""

    reach: Floats
    noise: Floats
    freedom: int
    square: Floats


def smoothed_upper(
    n: int, sample: Sample, population: Population, cost: Floats, bet: Floats
) -> Floats:
    """An upper bound on the population mean of G, averaged over the noise.

    `cost` is the noise law's divergence from its prior, plus −log of the share of alpha that this
    prior and this `bet` were given before the sample was seen.
    """
    curvature = np.minimum(
        sample.square / 2 + _CUBIC * bet * sample.cube, _QUADRATIC * sample.square
    )
    room = (STAKE / bet - population.reach) / population.noise
    clipped = np.minimum(
        population.noise * _chi_excess(room, population.freedom),
        bet * population.square / (4 * STAKE),
    )
    return sample.mean + cost / (n * bet) + bet * curvature + clipped


def likely_bets(n: int, sample: Sample, population: Population, cost: Floats) -> list[Floats]:
    """About the best bet that hardly ever clips, and about the best one that pays for clipping."""
    safe = STAKE / (population.reach + population.noise * (math.sqrt(population.freedom) + 2))
    paying = sample.square * _QUADRATIC + population.square / (4 * STAKE)
    free = np.sqrt(cost / (n * (0.6 * sample.square + 1e-9 * paying)))
    return [np.minimum(free, safe), np.sqrt(cost / (n * paying))]


def second_moment_upper(sample: Floats, most: float, n: int, alpha: float) -> Floats:
    """The matrix Chernoff bound on the mean of n i.i.d. matrices between 0 and `most`·I.

    `sample` holds all eigenvalues of their sample mean. With probability 1 − alpha, the matrix with
    the same eigenvectors and the returned eigenvalues exceeds the population mean.
    """
    return (_TILT * sample + most * math.log(sample.size / alpha) / n) / -math.expm1(-_TILT)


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
