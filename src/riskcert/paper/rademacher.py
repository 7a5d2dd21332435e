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
    """R̂ of a finite class, one function per row of `values`, averaged over `draws` sign vectors.

    `rademacher_radius` is valid with this average in place of the exact one, for any number of
    draws and with no allowance for their error (docs/proofs/paper.md).
    """
    return float(signed_suprema(values, draw_signs(values.shape[1], draws, rng)).mean())


def rademacher_ceiling(norms: Floats) -> Floats:
    """An upper bound on E‖Σ εᵢxᵢ‖ / n from the ‖xᵢ‖ along the last axis, by Jensen's inequality.

    For a single function, whose values serve as the norms, it is within √2 of the exact R̂.
    """
    return np.sqrt(np.einsum("...i,...i->...", norms, norms)) / norms.shape[-1]


def rademacher_radius(average: Size, n: int, oscillation: Size, level: Size) -> Size:
    """2R̂ + 3B√((t + log 2)/2n): sup |Pf − Pₙf| exceeds it with probability at most e^−t.

    Assumed: the rows are i.i.d., and no function varies by more than `oscillation` (B).
    """
    scaled = 3 * oscillation * (level + math.log(2)) ** 0.5
    return 2 * average + hoeffding_radius(n, scaled, math.exp(-1))
