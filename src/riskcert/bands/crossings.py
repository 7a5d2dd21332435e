"""For steps in a plane, each kink of a row's loss is a line. These classes index those lines."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskcert.core.types import Floats, Ints

_SECTORS, _RINGS_PER_OCTAVE, _OCTAVES = 64, 32, 16
_RINGS = _RINGS_PER_OCTAVE * _OCTAVES + 1
_ROWS_PER_BIN = 1500
_STEPS_AT_ONCE = 24


class KinkLines(NamedTuple):
    """The lines {v: normal·v = distance}, with lengths in units of the region's radius.

    Beyond its line, a kink adds slope·(normal·v − distance) to its unit's change in loss.
    """

    normals: Floats
    """Shape (2, lines)."""
    distances: Floats
    slopes: Floats

    def sectors(self) -> NDArray[np.int16]:
        turns = np.arctan2(self.normals[1], self.normals[0]) * (_SECTORS / math.tau)
        return np.minimum((turns + _SECTORS / 2).astype(np.int16), _SECTORS - 1)

    def histogram(self, sectors: NDArray[np.int16]) -> Floats:
        """The total slope by sector and ring. Histograms of chunks add."""
        cells = sectors * np.intp(_RINGS) + _ring(self.distances)
        totals = np.asarray(np.bincount(cells, self.slopes, _SECTORS * _RINGS), dtype=float)
        return totals.reshape(_SECTORS, _RINGS)


class KinkDensity:
    """Upper bounds on the total slope of the lines near a point, from their histogram."""

    def __init__(self, histogram: Floats) -> None:
        histogram = np.broadcast_to(histogram, (_SECTORS, _RINGS))
        self._below = np.pad(np.cumsum(histogram, axis=1), [(0, 0), (1, 0)])

    def around(self, centres: Floats, radii: Floats) -> tuple[Floats, Floats]:
        """For discs: the lines that meet each, and those that some point of it lies beyond."""
        half = math.pi / _SECTORS
        middles = (2 * np.arange(_SECTORS) + 1) * half - math.pi
        along = centres @ np.array([np.cos(middles), np.sin(middles)])
        across = centres @ np.array([-np.sin(middles), np.cos(middles)])
        margin = np.abs(across) * half + np.abs(along) * half**2 + radii[..., None] * (1 + 1e-9)
        start = np.arange(_SECTORS) * (_RINGS + 1)
        passed = self._below.take(start + _ring(along - margin))
        met_or_passed = self._below.take(
            start + (_ring(along + margin) + 1) * (along + margin >= 0)
        )
        return (met_or_passed - passed).sum(axis=-1), met_or_passed.sum(axis=-1)


class Crossings:
    """The remainder δ − J of a loss made of two straight pieces, without visiting most rows.

    It is zero unless the step lies beyond the row's line. KinkLines are binned by direction and
    distance, and a bin meets only the steps that can lie beyond one of its lines.
    """

    def __init__(self, lines: KinkLines, sectors: NDArray[np.int16]) -> None:
        count = min(math.isqrt(len(sectors) // _ROWS_PER_BIN) + 1, _SECTORS)
        key = sectors * count // _SECTORS * (count + 1) + (lines.distances * count).astype(np.int16)
        order = np.argsort(key, kind="stable")
        self._rows = np.array([part.take(order) for part in (*lines.normals, lines.distances)])
        sizes = np.bincount(key)
        starts = (np.cumsum(sizes) - sizes)[sizes > 0]
        starts = np.union1d(starts, np.arange(0, len(key), 4 * _ROWS_PER_BIN))
        self._edges = np.append(starts, len(key))
        self._low = np.minimum.reduceat(self._rows, starts, axis=1)
        self._high = np.maximum.reduceat(self._rows, starts, axis=1)
        self._rows *= lines.slopes.take(order)

    def power_sums(self, points: Floats) -> Floats:
        """The sums of the remainder, its square and its cube at each of m points: shape (3, m)."""
        points = np.column_stack([points, np.full(len(points), -1.0)])
        forward, backward = np.maximum(points, 0.0), np.minimum(points, 0.0)
        sums = np.zeros((3, len(points)))
        for index, (low, high) in enumerate(zip(self._low.T, self._high.T, strict=True)):
            rows = self._rows[:, self._edges[index] : self._edges[index + 1]]
            crossing = np.flatnonzero(forward @ high + backward @ low > 0)
            for start in range(0, len(crossing), _STEPS_AT_ONCE):
                some = crossing[start : start + _STEPS_AT_ONCE]
                sums[:, some] += positive_power_sums(points[some] @ rows)
        return sums


def positive_power_sums(values: Floats) -> Floats:
    """For each line, the sums of max(value, 0), its square and its cube. Overwrites `values`."""
    np.maximum(values, np.zeros(values.shape[1]), out=values)  # A scalar 0 is not vectorised.
    squares, ones = np.square(values), np.ones(values.shape[1])
    return np.array([values @ ones, squares @ ones, np.vecdot(squares, values)])


def _ring(distances: Floats) -> Ints:
    octaves = np.log2(np.clip(distances, 2.0**-_OCTAVES, 1.0)) + _OCTAVES
    return (octaves * _RINGS_PER_OCTAVE).astype(np.intp)
