"""Covers of a region by cells, each with a fixed share of alpha.

A cover is implicit: a step is rounded to its cell, and no list is built unless one is asked for.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from riskcert.bands.regions import TOLERANCE, Finite, Region
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.paper.peeling import Shells

MOST_LISTED = 50_000
"""The largest cover that will be listed."""


class Cells(NamedTuple):
    """Cells of a cover, one in each row of these arrays.

    Attributes
    ----------
    centres, slack, length : ndarray
        Every step of a cell lies within `slack` (η) of its centre, and is at most `length` long.
    price : ndarray
        Minus the log of the cell's share of alpha. The shares of all cells sum to at most one.

    Examples
    --------
    >>> import riskcert as rc
    >>> rc.paper.ExactCover(rc.Finite([[3.0, 4.0]])).listed().length.tolist()
    [5.0]
    """

    centres: Floats
    slack: Floats
    length: Floats
    price: Floats

    def part(self, which: slice) -> "Cells":
        return Cells(*(field[which] for field in self))


class Cover(ABC):
    """Cells, fixed without the sample, that between them hold every step of a region."""

    log_size: float
    """The logarithm of a bound on the number of cells."""

    @abstractmethod
    def cells(self, steps: Floats) -> Cells:
        """The cell of each step."""

    @abstractmethod
    def listed(self) -> Cells:
        """All cells."""


class ExactCover(Cover):
    """Each step of a finite region is its own cell.

    Parameters
    ----------
    region : Finite
        The steps.

    Examples
    --------
    >>> import riskcert as rc
    >>> len(rc.paper.ExactCover(rc.Finite([[1.0], [-1.0]])).listed().centres)
    2
    """

    def __init__(self, region: Finite) -> None:
        self._steps = region.vertices[region.vertices.any(axis=1)]
        self.log_size = math.log(len(self._steps))

    def cells(self, steps: Floats) -> Cells:
        count = len(steps)
        lengths = np.linalg.norm(steps, axis=1)
        return Cells(steps, np.zeros(count), lengths, np.full(count, self.log_size))

    def listed(self) -> Cells:
        return self.cells(self._steps)


class LatticeCover(Cover):
    """Cubic lattices in the region's span, one for each of `shells` dyadic ranges of length.

    In the shell of radius r the slack is `resolution`·r; at a resolution of 1 the only centre is
    the null step. Centres stay in the ball of that radius. The shells share alpha equally, as do
    the cells of one shell.

    Parameters
    ----------
    region : Ball, Hull or Finite
        The steps to cover.
    d : int
        The number of coefficients.
    resolution : float
        A cell's radius, as a share of its shell's.
    shells : int
        The number of ranges of length.

    Examples
    --------
    >>> import riskcert as rc
    >>> cover = rc.paper.LatticeCover(rc.Ball(1.0), d=1, resolution=0.25)
    >>> cover.listed().centres.round(3).ravel().tolist()
    [-1.0, -0.5, 0.0, 0.5, 1.0]
    """

    def __init__(self, region: Region, d: int, resolution: float, shells: int = 1) -> None:
        if not 1e-9 <= resolution <= 1:
            raise InputError(
                f"resolution is a cell's radius as a share of the region's, so it must lie in "
                f"[1e-9, 1], not {resolution!r}."
            )
        if shells not in range(1, 65):
            raise InputError(f"shells must be a whole number from 1 to 64, not {shells!r}.")
        self.span = region.span(d)
        self.dimension = region.dimension(d)
        self.resolution = resolution
        outermost = region.radius * (1 + 2 * TOLERANCE)
        self.shells = Shells(outermost * 0.5 ** np.arange(shells)[::-1], "uniform")
        self._spacing = 2 * resolution / math.sqrt(self.dimension)
        self._log_shell_size = log_lattice_size(self.dimension, resolution)
        self.log_size = self._log_shell_size + math.log(shells)

    @classmethod
    def finest(cls, region: Region, d: int, size: float, shells: int = 1) -> "LatticeCover":
        """The cover with the least slack that has at most `size` cells in a shell."""
        dimension = region.dimension(d)
        # This inverts log_lattice_size.
        reach = math.exp((math.log(size) - _log_volume(dimension)) / dimension)
        spare = 2 * reach / math.sqrt(dimension) - 2
        return cls(region, d, 1 / max(spare, 1.0), shells)

    def cells(self, steps: Floats) -> Cells:
        coordinates = steps if self.span is None else steps @ self.span
        shell = self.shells.index(np.linalg.norm(coordinates, axis=1))
        points = np.rint(coordinates / (self._spacing * self.shells.radii[shell, None]))
        return self._cells(points * (self.resolution < 1), shell)

    def listed(self) -> Cells:
        if self.log_size > math.log(MOST_LISTED):
            raise InputError(
                f"A cover of resolution {self.resolution:g} in {self.dimension} dimensions has up "
                f"to 10^{self.log_size / math.log(10):.1f} cells, and at most {MOST_LISTED:,} are "
                "listed. Use a coarser resolution, a subspace, or a certificate that needs no "
                'list, such as "bernstein" or "local_rademacher".'
            )
        points = self._lattice()
        shell = np.repeat(np.arange(len(self.shells)), len(points))
        return self._cells(np.tile(points, (len(self.shells), 1)), shell)

    def _lattice(self) -> Floats:
        """The integer points whose cubes meet the ball, found one axis at a time."""
        if self.resolution == 1:
            return np.zeros((1, self.dimension))
        reach = (1 + TOLERANCE) / self._spacing
        axis = np.arange(-math.floor(reach + 0.5), math.floor(reach + 0.5) + 1, dtype=float)
        gaps = np.square(np.maximum(np.abs(axis) - 0.5, 0.0))
        points, distances = np.zeros((1, 0)), np.zeros(1)
        for _ in range(self.dimension):
            old, new = np.nonzero(distances[:, None] + gaps <= reach**2)
            points = np.column_stack([points[old], axis[new]])
            distances = distances[old] + gaps[new]
        return points

    def _cells(self, points: Floats, shell: Ints) -> Cells:
        radius = self.shells.radii[shell]
        unit = points * self._spacing
        norms = np.linalg.norm(unit, axis=1)
        # Projection onto the ball brings a centre no farther from any step inside it.
        centres = unit * (radius / np.maximum(norms, 1.0))[:, None]
        slack = self.resolution * (1 + TOLERANCE) * radius
        return Cells(
            centres if self.span is None else centres @ self.span.T,
            slack,
            np.minimum(norms * radius + slack, radius),
            self._log_shell_size - np.log(self.shells.weights[shell]),
        )


def log_lattice_size(dimension: int, resolution: float) -> float:
    """The logarithm of a bound on how many cubes of half-diagonal `resolution` meet the unit ball.

    They are disjoint and lie in the ball of radius 1 + 2·resolution.
    """
    if resolution == 1:
        return 0.0
    return _log_volume(dimension) + dimension * math.log(
        (1 / resolution + 2) * math.sqrt(dimension) / 2
    )


def log_ball_net_size(dimension: int, resolution: float) -> float:
    """log (1 + 2/resolution)^dimension: the unit ball, or any part of it, has a net no larger."""
    return dimension * math.log1p(2 / resolution)


def _log_volume(dimension: int) -> float:
    return dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2 + 1)
