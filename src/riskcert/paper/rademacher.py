"""Rademacher averages, and the comparison inequality that makes a radius of one (Lemma 3.3)."""

import math

import numpy as np

from riskcert.bounds.classical import Size, hoeffding_radius
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Seed

DRAWS = 16


def draw_signs(n: int, draws: int = DRAWS, rng: Seed = 0) -> Floats:
    """Independent fair signs of shape (n, draws)."""
    if not (isinstance(draws, int | np.integer) and draws >= 1):
        raise InputError(f"draws must be a positive whole number, not {draws!r}.")
    return np.random.default_rng(rng).integers(2, size=(n, draws), dtype=np.int8) * 2.0 - 1.0


def signed_suprema(values: Floats, signs: Floats) -> Floats:
    """For each column of signs ε, the largest |Σ εᵢ f(Zᵢ)| / n over the rows f of `values`."""
    return np.abs(values @ signs).max(axis=0) / len(signs)


def rademacher_average(values: Floats, draws: int = DRAWS, rng: Seed = 0) -> float:
    """The empirical Rademacher average R̂ of a finite class of functions.

    Parameters
    ----------
    values : ndarray of shape (functions, rows)
        Each function's values on the sample.
    draws, rng
        How many vectors of random signs to average over, and their seed.

    Returns
    -------
    float
        `rademacher_radius` is valid with this in place of the exact R̂, for any number of draws and
        with no allowance for their error (docs/proofs/paper.md).

    Examples
    --------
    >>> from riskcert import paper
    >>> import numpy as np
    >>> paper.rademacher_average(np.eye(4))
    0.25
    """
    return float(signed_suprema(values, draw_signs(values.shape[1], draws, rng)).mean())


def rademacher_ceiling(norms: Floats) -> Floats:
    """An upper bound on the Rademacher average E‖Σ εᵢxᵢ‖ / n, by Jensen's inequality.

    Parameters
    ----------
    norms : ndarray
        The lengths ‖xᵢ‖, along the last axis. A single function's values serve as its norms, and
        the result is then within √2 of the exact R̂.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> from riskcert import paper
    >>> import numpy as np
    >>> float(paper.rademacher_ceiling(np.ones(100)))
    0.1
    """
    return np.sqrt(np.einsum("...i,...i->...", norms, norms)) / norms.shape[-1]


def rademacher_radius(average: Size, n: int, oscillation: Size, level: Size) -> Size:
    """How far any function's sample mean can be from its population mean (Lemma 3.3).

    Parameters
    ----------
    average : float
        The Rademacher average R̂ of the class.
    n : int
        The number of i.i.d. rows.
    oscillation : float
        B, the most that any function varies.
    level : float
        t, where the bound may fail with probability e^−t.

    Returns
    -------
    float
        2R̂ + 3B√((t + log 2)/2n).

    Examples
    --------
    >>> from riskcert import paper
    >>> round(float(paper.rademacher_radius(0.01, 10_000, 1.0, 3.0)), 3)
    0.061
    """
    scaled = 3 * oscillation * (level + math.log(2)) ** 0.5
    return 2 * average + hoeffding_radius(n, scaled, math.exp(-1))
