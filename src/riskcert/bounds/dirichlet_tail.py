"""An upper bound on P(Σ Dᵢxᵢ > m), for uniform Dirichlet weights D.

That is P(S > 0) for S = Σ Eᵢcᵢ, with cᵢ = xᵢ - m and unit exponentials Eᵢ. The moment generating
function of S is M(z) = Π 1 / (1 - z·cᵢ). See docs/proofs/mean.md for why every error is upward.
"""

import math
from typing import NamedTuple

import numpy as np

from riskcert.bounds.summary import ORDER, Summary
from riskcert.core.types import Floats

_DIGITS = 21.0  # Errors are aimed below exp(-_DIGITS) of the result.
_ROUNDING = 2.0**-46
_MOST_NODES = 1 << 18
_BLOCK = 1 << 16


class Tail(NamedTuple):
    """`log` bounds the log probability; `rate` estimates its derivative in log(high - m)."""

    log: float
    rate: float


class Exceedance:
    """The variable S for a sample, the extra point `high` and a threshold below `high`.

    Values are scaled so that the extra point has c = 1. The bulk counts as that many copies of
    its centre, corrected by a power series.
    """

    def __init__(self, summary: Summary, high: float, threshold: float) -> None:
        def scaled(x: Floats) -> Floats:
            return (x - threshold) / (high - threshold)

        self.n = summary.count
        self.bulk = bulk = summary.bulk
        self.largest = float(scaled(np.array(summary.high)))
        self.c = self.rough_c = np.append(1.0, scaled(summary.values))
        self.counts = self.rough_counts = np.append(1.0, summary.counts)
        if bulk:
            self.low, self.centre, self.high = scaled(np.array([bulk.low, bulk.centre, bulk.high]))
            self.radius = bulk.radius / (high - threshold)
            # Two points with the bulk's moments steer the choices that cannot affect validity.
            twins, twin_counts = bulk.twins()
            self.rough_c = np.append(self.c, scaled(twins))
            self.rough_counts = np.append(self.counts, twin_counts)
            self.c = np.append(self.c, self.centre)
            self.counts = np.append(self.counts, bulk.count)

    def tail(self) -> Tail:
        return Tail(*map(float, self._residue() or self._contour()))

    def _residue(self) -> Tail | None:
        """The pole at z = 1 alone: always an upper bound, and used where it is also tight."""
        if self.largest > 0:
            c, counts = self.rough_c[1:], self.rough_counts[1:]
            tilt = min(-float(counts @ c) / float(counts @ (c * c)), 0.9 / self.largest)
            if tilt <= 1 or counts @ np.log1p((1 - tilt) * c / (1 - c)) < _DIGITS:
                return None
        logs = np.log1p(-self.c[1:])
        series, error = self._series(np.ones(1, dtype=complex))
        if error[0] > 1e-6:
            return None
        rounding = _ROUNDING * (1 + float(self.counts[1:] @ np.abs(logs)))
        return Tail(-float(self.counts[1:] @ logs) + series[0].real + error[0] + rounding, self.n)

    def _contour(self) -> Tail:
        """The trapezoid rule for M(z) / z on the line Re z = a, plus bounds on what it omits."""
        a = self._saddle()
        tilted = self.c / (1 - a * self.c)
        (series,), (error,) = self._series(np.array([complex(a)]))
        log_peak = -float(self.counts @ np.log1p(-a * self.c))
        fading, weights = self._envelope(a, tilted)

        rough = self.rough_c / (1 - a * self.rough_c)
        spread = math.sqrt(float(self.rough_counts @ (rough * rough)))
        depth = _DIGITS + math.log(1 + a * spread)
        period = max((depth + max(-log_peak - series.real, 0)) / a, 6.5 * spread + depth / (1 - a))
        step = 2 * math.pi / period
        nodes, beyond = _cut_off(fading, weights, step, start=6 / spread, depth=depth)

        y: Floats = step * np.arange(nodes + 1, dtype=float)
        z = a + 1j * y
        count = 1 + y.size * tilted.size // _BLOCK
        blocks = np.array_split(y, count) if count > 1 else [y]
        log_terms = np.concatenate([_log_factors(block, tilted, self.counts) for block in blocks])
        log_ceiling = log_terms.real + error
        if self.bulk:
            log_ceiling += _log_factors(y, tilted[-1:], -self.counts[-1:]).real
            log_ceiling += _log_factors(y, fading[-1:], weights[-1:]).real
        more, errors = self._series(z)
        errors += _ROUNDING * (64 + np.abs(z) * float(self.counts @ np.abs(tilted)))
        trusted = errors < 1
        terms = np.exp(np.where(trusted, log_terms + more - series.real, -np.inf))
        heights = (terms / z).real + np.abs(terms / z) * np.expm1(np.minimum(errors, 1))
        heights = np.where(trusted, heights, np.exp(log_ceiling + _ROUNDING) / np.abs(z))

        area = step * (heights.sum() - heights[0] / 2) + math.exp(error) * beyond
        density = step * (terms.real.sum() - terms[0].real / 2)
        if not area > 0:
            return Tail(0.0, math.nan)
        return Tail(log_peak + series.real + math.log(area / math.pi), self.n * density / area)

    def _saddle(self) -> float:
        """Roughly the minimiser of M(a) / a. Any a in (0, 1) gives a valid bound."""
        c, counts = self.rough_c, self.rough_counts
        first, second = float(counts @ c), float(counts @ (c * c))
        a = (math.hypot(first, 2 * math.sqrt(second)) - first) / (2 * second)
        low, high = 0.5 / (self.n + 2), 1 - 0.5 / (self.n + 2)
        for _ in range(60):
            if not low < a < high:
                odds = math.sqrt(low * high / ((1 - low) * (1 - high)))
                a = odds / (1 + odds)
            tilted = c / (1 - a * c)
            slope = float(counts @ tilted) - 1 / a
            curvature = float(counts @ (tilted * tilted)) + 1 / a**2
            if slope * slope < 0.05 * curvature:
                break
            low, high = (a, high) if slope < 0 else (low, a)
            a -= slope / curvature
        if self.bulk and (pace := 2 * self.radius + self.centre) * a > 1:
            return 1 / pace  # The bulk's series must converge briskly on the real axis.
        return a

    def _series(self, z: np.ndarray) -> tuple[np.ndarray, Floats]:
        """What the bulk adds to log M(z) beyond its centre, and a bound on the error."""
        if not self.bulk:
            return np.zeros_like(z), np.zeros(z.size)
        sums = self.bulk.sums
        w = z * self.radius / (1 - z * self.centre)
        ratio = np.abs(w)
        converges = ratio < 0.95
        w, ratio = w * converges, ratio * converges
        series = w * np.polyval((sums[1:] / np.arange(1, ORDER + 1))[::-1], w)
        remainder = abs(sums[ORDER]) * ratio ** (ORDER + 1) / ((ORDER + 1) * (1 - ratio))
        return series, np.where(converges, remainder + _ROUNDING * ratio * sums[0], np.inf)

    def _envelope(self, a: float, tilted: Floats) -> tuple[Floats, Floats]:
        """Points u and weights k with |M(a + iy)| <= M(a) · Π (1 + y²u²) ** (-k / 2)."""
        if not self.bulk:
            return tilted, self.counts
        widest = max(abs(end / (1 - a * end)) for end in (self.low, self.high))
        squares = self.bulk.sums[:3] @ [
            self.centre**2,
            2 * self.centre * self.radius,
            self.radius**2,
        ]
        weight = (1 - 1e-9) * squares / ((1 - a * self.low) * widest) ** 2
        return np.append(tilted[:-1], widest), np.append(self.counts[:-1], weight)


def _log_factors(y: Floats, u: Floats, counts: Floats) -> np.ndarray:
    """log Π (1 - i·y·u) ** -count, for each y."""
    product = np.multiply.outer(y, u)
    phase = np.einsum("ij,j", np.arctan(product), counts)
    product *= product
    return 1j * phase - 0.5 * np.einsum("ij,j", np.log1p(product, out=product), counts)


def _cut_off(
    u: Floats, weights: Floats, step: float, start: float, depth: float
) -> tuple[int, float]:
    """How many nodes to sum, and a bound on the integral of envelope(y) / y beyond them.

    The log of the envelope is concave in log y, so its tangent there bounds it further out.
    """
    nodes = math.ceil(start / step)
    while True:
        nodes = min(nodes, _MOST_NODES)
        squares = np.square(nodes * step * u)
        decay = float(weights @ (squares / (1 + squares)))
        log_beyond = -0.5 * float(weights @ np.log1p(squares)) - math.log(decay)
        if log_beyond <= -depth or nodes == _MOST_NODES:
            return nodes, math.exp(log_beyond)
        nodes = math.ceil(nodes * math.exp(min((log_beyond + depth) / decay, 0.7)) + 0.01)
