"""Certificates for the signed crossing term P C_v (section 3.4).

On an `ExactCover` they are the finite-list certificates; on a `LatticeCover`, the inflated ones.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from riskcert.core.types import Floats, Interval, Seed
from riskcert.paper.certificates import scalar
from riskcert.paper.certificates.decomposition import Decomposition
from riskcert.paper.certificates.scalar import Batch, ScalarBound
from riskcert.paper.covers import Cells, Cover
from riskcert.paper.rademacher import DRAWS, draw_signs, rademacher_radius, signed_suprema
from riskcert.paper.truncation import Moment


class CrossingCertificate(ABC):
    """Bounds on the mean crossing term P C_v over the region, through `upper`.

    Notes
    -----
    Each kind takes these options.

    moment : Moment, optional
        A bound on a moment of C_v/‖v‖ at every step. Larger values are then clipped, and the tail
        is added.
    expected : bool
        Make each side hold in mean, and not with a given probability.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> band = rc.paper.paper_band(problem, rc.Ball(0.4))
    >>> isinstance(band.crossing, rc.paper.CrossingCertificate)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        cover: Cover,
        bound: ScalarBound,
        level: float,
        moment: Moment | None,
        *,
        expected: bool,
        needs_range: bool = True,
    ) -> None:
        self.split, self.cover, self.n = split, cover, split.problem.n
        self.expected = expected
        declared = split.crossing_range
        limit, self._tail = scalar.truncate(declared.magnitude, moment, bound, self.n, level)
        if needs_range and math.isinf(limit):
            quantity = "the crossing term per unit of step"
            remedy = split.problem.why_unbounded()
            raise scalar.unbounded("crossing term", remedy, "crossing_moment", quantity)
        self.range = Interval(max(declared.low, -limit), min(declared.high, limit))

    def upper(self, steps: Floats, sign: int) -> Floats:
        """An upper bound on sign·P C_v."""
        cells = self.cover.cells(steps)
        bounds = self._upper(self._envelope(cells, sign), cells, sign) + self._tail * cells.length
        declared = self.split.crossing_range if sign > 0 else -self.split.crossing_range
        if self.expected or math.isinf(declared.high):
            return bounds
        return np.minimum(bounds, declared.high * np.linalg.norm(steps, axis=1))

    @abstractmethod
    def _upper(self, values: Floats, cells: Cells, sign: int) -> Floats: ...

    def _ends(self, cells: Cells, sign: int) -> tuple[Floats, Floats]:
        low, high = self.range if sign > 0 else -self.range
        moves = cells.length > 0
        return np.where(moves, low, 0.0) * cells.length, np.where(moves, high, 0.0) * cells.length

    def _envelope(self, cells: Cells, sign: int) -> Floats:
        """Clipping to the range of the crossing term itself leaves it an envelope."""
        low, high = self._ends(cells, sign)
        return self.split.crossing_envelope(cells, sign).clip(low[:, None], high[:, None])


class CellCrossing(CrossingCertificate):
    """A scalar bound for each cell: (36)-(39), (56)-(59), and with Rademacher's (66) and (67).

    Parameters
    ----------
    split : Decomposition
        The problem and the region.
    alpha : float
        The probability that one side fails.
    cover : ExactCover or LatticeCover
        The cells that hold the region's steps.
    bound : callable
        A bound on one mean, from `SCALAR_BOUNDS` or your own; see `Batch`.
    moment, expected
        As for `CrossingCertificate`.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> cover = rc.paper.LatticeCover(split.region, d=1, resolution=0.1)
    >>> bool(rc.paper.CellCrossing(split, 0.01, cover).upper(np.array([[0.4]]), sign=1)[0] < 0.2)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        cover: Cover,
        bound: ScalarBound = scalar.bernstein,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        self.level = -math.log(alpha)
        super().__init__(
            split, cover, bound, self.level + cover.log_size, moment, expected=expected
        )
        self.bound = bound
        self._failure = alpha * self.range.width * split.radius if expected else 0.0

    def _upper(self, values: Floats, cells: Cells, sign: int) -> Floats:
        low, high = self._ends(cells, sign)
        bounds = self.bound(Batch(values, low, high, self.level + cells.price, 0 * low))
        return bounds + self._failure


class GlobalCrossing(CrossingCertificate):
    """One Rademacher radius for all cells, which must be listed: (40)-(43) and (60)-(63).

    Parameters
    ----------
    split : Decomposition
        The problem and the region.
    alpha : float
        The probability that one side fails.
    cover : ExactCover or LatticeCover
        The cells that hold the region's steps.
    draws, rng
        How many vectors of random signs to average over, and their seed.
    moment, expected
        As for `CrossingCertificate`.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> cover = rc.paper.LatticeCover(split.region, d=1, resolution=0.1)
    >>> bool(rc.paper.GlobalCrossing(split, 0.01, cover).upper(np.array([[0.4]]), sign=1)[0] < 0.2)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        cover: Cover,
        draws: int = DRAWS,
        rng: Seed = 0,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        level = -math.log(alpha)
        super().__init__(
            split,
            cover,
            scalar.rademacher,
            level,
            moment,
            expected=expected,
            needs_range=not expected,
        )
        self._cells, self._signs = cover.listed(), draw_signs(self.n, draws, rng)
        self._oscillation = 0.0 if expected else self.range.width * split.radius
        self._radii: dict[int, float] = {}
        self.level = level

    def radius(self, sign: int) -> float:
        """The radius of that side, computed on first use."""
        if sign not in self._radii:
            suprema = [
                signed_suprema(self._envelope(self._cells.part(chunk), sign), self._signs)
                for chunk in self.split.chunks(len(self._cells.centres))
            ]
            average = float(np.max(suprema, axis=0).mean())
            self._radii[sign] = rademacher_radius(average, self.n, self._oscillation, self.level)
        return self._radii[sign]

    def _upper(self, values: Floats, cells: Cells, sign: int) -> Floats:
        return values.mean(axis=1) + self.radius(sign)
