"""A closed form that lies above Gaffke's bound and needs only a few moments of the sample."""

import math
from typing import NamedTuple

import numpy as np

from riskcert.core.types import Floats

_STAKES = np.array([1.0, 0.88, 0.75, 0.6, 0.45])
_CAPS = np.array([1.0, 0.9, 0.8, 0.7, 0.55])


class Shape(NamedTuple):
    """Bounds on the deviations d = x − (sample mean) of one sample, or of an array of samples."""

    least_variance: Floats
    most_variance: Floats
    cube: Floats
    """At least the mean of max(d, 0)³."""
    top: Floats
    """At least the largest d."""
    depth: Floats
    """At least the largest −d."""
    headroom: Floats
    """At least the largest d that the population allows, and positive."""


def cubic_coefficient(most: Floats | float) -> Floats:
    """A g with −log(1 − u) <= u + u²/2 + g·max(u, 0)³ for every u <= `most` < 1."""
    u = np.maximum(most, 0.01)
    return (-np.log1p(-u) - u - u * u / 2) / u**3 * (1 + 1e-9)


def dirichlet_radius(n: int, shape: Shape, cost: Floats, at_most: float = math.inf) -> Floats:
    """How far above the sample mean Gaffke's bound at level exp(−cost) can lie.

    Chernoff's bound on the Dirichlet tail, times the factor that it misses on a nearly normal
    law. It also bounds an average of several samples' radii, given the same average of their
    `most_variance` and `cube`. The bets tried affect only the sharpness (docs/proofs/bands.md).
    `at_most` is a number that no result can exceed, if one is known; it sharpens the factor.
    """
    least, most, cube, top, depth, headroom, cost = (
        np.asarray(part)[..., None] for part in (*shape, cost)
    )
    # In units of the headroom, so that a bet is a number in (0, 1).
    least, most, cube = least / headroom**2, most / headroom**2, cube / headroom**3
    top, depth = np.clip(top / headroom, 0.0, 1.0), depth / headroom
    normal = np.sqrt(2 * cost / (n * most + 1e-30))
    bet = np.minimum(normal * _STAKES, _CAPS * cost / (cost + 1))

    skew = cubic_coefficient(bet * top) * bet * np.minimum(cube, top * most)
    exponent = cost + n * bet**2 * (most / 2 + skew) - np.log1p(-bet)

    negative = np.minimum(bet * (depth + at_most / headroom) / (1 + bet * depth), 1.0)
    largest = np.maximum(bet * top / (1 - bet * top), negative)
    spread = n * least * np.square(bet / (1 + bet * depth)) - 2 * np.square(largest)
    exponent -= np.minimum(np.log(np.maximum(2 * math.pi * spread, 1.0)) / 2, cost)
    radius = -np.expm1(-exponent / (n + 1)) / bet
    return (headroom * radius).min(axis=-1)
