"""The randomness that divides rows between proposing and certifying."""

import math

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.linear import LinearProblem
from riskcert.core.types import Seed
from riskcert.paper.certificates.problem import LocalProblem

_COLUMNS = 16


def shuffler(rng: Seed, *contents: ArrayLike) -> np.random.Generator:
    """A generator seeded by `rng` and by checksums of `contents` that ignore order and zeros.

    A fixed seed alone would deal every sorted file of one length the same ranks, and an uneven
    deal would bias them all alike. Checksums that ignore order leave i.i.d. rows i.i.d.
    """
    with np.errstate(over="ignore"):
        numbers = [np.asarray(values, np.float32) + np.float32(0) for values in contents]  # No -0.
    sums = [int(values.view(np.uint32).sum(dtype=np.uint64)) for values in numbers]
    return np.random.default_rng([int(np.random.default_rng(rng).integers(2**63)), *sums])


def shuffler_for_local(problem: LocalProblem, rng: Seed) -> np.random.Generator:
    """The checksum covers each row's slope along one fixed direction."""
    return shuffler(rng, problem.jet(np.sqrt(2.0 + np.arange(problem.d))[None], 1))


def shuffler_for(problem: LinearProblem, rng: Seed) -> np.random.Generator:
    """The checksums cover the targets, any weights and a few evenly spaced features."""
    X = problem.X[:, :: math.ceil(len(problem.theta) / _COLUMNS)]
    weights = () if problem.weights is None else problem.weights
    return shuffler(rng, problem.y, weights, X if isinstance(X, np.ndarray) else X.data)
