"""Gaffke's p-value for thousands of samples at once, each of which has few distinct values.

A closed form overstates the exact p-value, by about a tenth near 0.05. See
docs/proofs/operating_point.md.
"""

import math
from dataclasses import dataclass

import numpy as np

from riskcert.core.types import ROUNDING, Floats, Ints


@dataclass(frozen=True, slots=True)
class Tallies:
    """Each row is one sample, which holds `counts[j]` copies of `values[j]`."""

    values: Floats
    counts: Floats

    def __getitem__(self, rows: Ints) -> "Tallies":
        return Tallies(self.values[rows], self.counts[rows])

    def __neg__(self) -> "Tallies":
        return Tallies(-self.values, self.counts)

    def log_p_value(self, high: float, means: Floats) -> Floats:
        """At least the log of Gaffke's p-value against "the true mean is at least this".

        No value may exceed `high`. `means` is a column; the result has a row for each mean and a
        column for each sample. It is 0 where a mean is not below `high`.
        """

        def total(terms: Floats) -> Floats:
            return np.einsum("msj,sj->ms", terms, self.counts)

        room = np.maximum(high - means, 1e-9)[..., None]
        scaled = np.minimum((self.values - means[..., None]) / room, 1.0)
        first, second = total(scaled) + 1, total(scaled * scaled) + 1
        # Any tilt in (0, 1) is valid. This one is best for a normal law, and stays short of 1.
        tilt = (np.hypot(first, 2 * np.sqrt(second)) - first) / (2 * second)
        tilt = tilt / (1 + tilt**6) ** (1 / 6) * (1 - 1e-3)
        shrunk = -tilt[..., None] * scaled
        chernoff = -total(np.log1p(shrunk))
        squares = np.square(shrunk / (1 + shrunk)) * (self.counts > 0)
        extra = np.square(tilt / (1 - tilt))
        spread = total(squares) + extra - 2 * np.maximum(squares.max(axis=-1), extra)
        density = -0.5 * np.log(2 * math.pi * np.maximum(spread, 1e-9)) - np.log1p(-tilt)
        log = chernoff + np.minimum(density, 0.0) + ROUNDING * (1 + total(np.abs(shrunk)))
        return np.where(high - means > 1e-9, np.minimum(log, 0.0), 0.0)
