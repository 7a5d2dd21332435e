"""A shortcut for losses made of two straight pieces, on steps in a plane.

There the remainder δ − J of a row is zero unless the step carries it across its kink. Rows are
binned by the direction and distance of that crossing, and a bin meets only the steps that reach it.
"""

import math

import numpy as np

from riskcert.base import Floats

_ROWS_PER_BIN = 1500


class Crossings:
    """Rows whose remainder under the step v is max(pull·v − gap, 0); one (*pull, gap) a column."""

    def __init__(self, rows: Floats, radius: float) -> None:
        self._bins: list[tuple[Floats, Floats, Floats]] = []
        if not rows.size:
            return
        scaled = rows / np.sqrt(np.square(rows[:-1]).sum(axis=0))
        count = min(math.isqrt(rows.shape[1] // _ROWS_PER_BIN) + 1, 128)
        sector = (np.arctan2(scaled[-2], scaled[0]) / math.tau + 0.5) * count
        ring = scaled[-1] * (count / radius)
        key = sector.astype(np.uint16) * np.uint16(count + 1) + ring.astype(np.uint16)
        order = np.argsort(key, kind="stable")
        rows, scaled = rows.take(order, axis=1), scaled.take(order, axis=1)
        sizes = np.bincount(key)
        ends = np.cumsum(sizes[sizes > 0])
        for start, end in zip([0, *ends[:-1]], ends, strict=True):
            for first in range(start, end, 2 * _ROWS_PER_BIN):
                members = slice(first, min(first + 2 * _ROWS_PER_BIN, end))
                box = scaled[:, members]
                self._bins.append((rows[:, members], box.min(axis=1), box.max(axis=1)))

    def power_sums(self, points: Floats) -> Floats:
        """The sums of the remainder, its square and its cube at each of m points: shape (3, m)."""
        points = np.column_stack([points, np.full(len(points), -1.0)])
        forward, backward = np.maximum(points, 0.0), np.minimum(points, 0.0)
        sums = np.zeros((3, len(points)))
        for rows, low, high in self._bins:
            reaching = np.flatnonzero(forward @ high + backward @ low > 0)
            for start in range(0, len(reaching), 32):
                some = reaching[start : start + 32]
                remainders = points[some] @ rows
                sums[:, some] += power_sums(np.maximum(remainders, 0.0, out=remainders))
        return sums


def power_sums(values: Floats) -> Floats:
    """The sums of each line of `values`, of its squares and of its cubes."""
    squares, ones = np.square(values), np.ones(values.shape[1])
    return np.array([values @ ones, squares @ ones, np.vecdot(squares, values)])
