"""The three kinds of region. Each contains the null step."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from riskcert.core.arguments import check_positive
from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats

TOLERANCE = 1e-9
"""How far outside a region rounding may put a step that lies in it, relative to the step's length.

Bounds shrink with the step, so a fixed distance would admit short steps in every direction.
"""

Feasible = Callable[[Floats], Bools]


class Region(ABC):
    """A set of steps, fixed without the rows that will certify it.

    `feasible` narrows the set: it maps steps of shape (m, d) to m booleans.
    """

    radius: float
    """No step in the region is longer."""

    def __init__(self, feasible: Feasible | None) -> None:
        self.feasible = feasible

    @abstractmethod
    def span(self, d: int) -> Floats | None:
        """Orthonormal columns (d, k) that span the region, or None for the whole space."""

    @abstractmethod
    def _holds(self, steps: Floats) -> Bools:
        """Membership, feasibility aside."""

    def dimension(self, d: int) -> int:
        span = self.span(d)
        return d if span is None else span.shape[1]

    def contains(self, steps: Floats) -> Bools:
        inside = self._holds(steps)
        if self.feasible is None:
            return inside
        return inside & (np.asarray(self.feasible(steps), dtype=bool) | ~steps.any(axis=1))

    def check(self, steps: ArrayLike, d: int) -> Floats:
        """`steps` as an (m, d) array, or an error if one of them lies outside the region."""
        matrix = np.atleast_2d(_finite(steps, "steps"))
        if matrix.ndim != 2 or matrix.shape[1] != d:
            raise InputError(f"Steps must have shape (m, {d}), not {np.shape(steps)}.")
        outside = np.flatnonzero(~self.contains(matrix))
        if outside.size:
            raise InputError(
                f"{outside.size} of {len(matrix)} steps lie outside the region {self!r} (first: "
                f"step {outside[0]}, of length {np.linalg.norm(matrix[outside[0]]):g}), where the "
                "band says nothing.",
                "Choose a larger region before looking at the sample.",
            )
        return matrix


def check_region(region: object) -> None:
    if not isinstance(region, Region):
        raise InputError(f"The region must be a Ball, Hull or Finite, not {region!r}.")


class Ball(Region):
    """The steps up to a given length, in all directions or in a few.

    Parameters
    ----------
    radius : float
        The greatest Euclidean length of a step.
    basis : array of shape (coefficients, directions), optional
        Steps must lie in the span of its columns. Fewer directions need fewer rows.
    feasible : callable, optional
        Narrows the region. It maps steps of shape (m, coefficients) to m booleans.

    Examples
    --------
    >>> import numpy as np, riskcert as rc
    >>> first_only = rc.Ball(0.5, basis=[[1.0], [0.0]])
    >>> first_only.contains(np.array([[0.4, 0.0], [0.6, 0.0], [0.0, 0.1]]))
    array([ True, False, False])
    """

    def __init__(
        self, radius: float, basis: ArrayLike | None = None, *, feasible: Feasible | None = None
    ) -> None:
        super().__init__(feasible)
        check_positive(radius, "The radius")
        self.radius = float(radius)
        self.basis = None
        if basis is not None:
            columns = _finite(basis, "The basis")
            self.basis = _orthonormal(columns.reshape(len(columns), -1))

    def span(self, d: int) -> Floats | None:
        if self.basis is not None and len(self.basis) != d:
            raise InputError(
                f"The basis has {len(self.basis)} rows but the model has {d} coefficients.",
                f"Give it shape ({d}, k), one direction per column.",
            )
        return self.basis

    def _holds(self, steps: Floats) -> Bools:
        inside = np.linalg.norm(steps, axis=1) <= self.radius * (1 + TOLERANCE)
        return inside if self.basis is None else inside & _in_span(steps, self.basis)

    def __repr__(self) -> str:
        within = "" if self.basis is None else f", basis of {self.basis.shape[1]} directions"
        return f"Ball({self.radius:g}{within})"


class _Listed(Region):
    """A region given by steps, one per row of `vertices`."""

    def __init__(self, vertices: ArrayLike, *, feasible: Feasible | None = None) -> None:
        super().__init__(feasible)
        steps = np.atleast_2d(_finite(vertices, "The steps"))
        self.vertices = steps.reshape(len(steps), -1)
        self.radius = float(np.linalg.norm(self.vertices, axis=1).max())
        self._span = _orthonormal(self.vertices.T)

    def span(self, d: int) -> Floats:
        if self.vertices.shape[1] != d:
            raise InputError(
                f"The region's steps have {self.vertices.shape[1]} entries but the model has {d} "
                "coefficients.",
                f"Give them shape (m, {d}), one step per row.",
            )
        return self._span

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.vertices)} steps)"


class Finite(_Listed):
    """A list of steps, and the null step. It suits any loss, such as `zero_one`.

    Parameters
    ----------
    vertices : array of shape (steps, coefficients)
        One step in each row, chosen without the rows that will certify them.
    feasible : callable, optional
        Narrows the region. It maps steps of shape (m, coefficients) to m booleans.

    Examples
    --------
    >>> import numpy as np, riskcert as rc
    >>> rc.Finite([[1, 0], [0, 1]]).contains(np.array([[1.0, 0.0], [0.5, 0.5]]))
    array([ True, False])
    """

    def _holds(self, steps: Floats) -> Bools:
        from scipy.spatial import KDTree

        listed = np.vstack([self.vertices, np.zeros(steps.shape[1])])
        return KDTree(listed).query(steps, p=np.inf)[0] <= np.abs(steps).max(axis=1) * TOLERANCE


class Hull(_Listed):
    """Every weighted average of some steps and the null step: their convex hull.

    Parameters
    ----------
    vertices : array of shape (steps, coefficients)
        One step in each row, chosen without the rows that will certify them.
    feasible : callable, optional
        Narrows the region. It maps steps of shape (m, coefficients) to m booleans.

    Examples
    --------
    >>> import numpy as np, riskcert as rc
    >>> rc.Hull([[1, 0], [0, 1]]).contains(np.array([[0.5, 0.3], [0.8, 0.8]]))
    array([ True, False])
    """

    def _holds(self, steps: Floats) -> Bools:
        from scipy.optimize import nnls

        corners = np.vstack([self.vertices, np.zeros(steps.shape[1])]) / self.radius
        system = np.vstack([corners.T, np.ones(len(corners))])
        misfit = [nnls(system, np.append(step / self.radius, 1.0))[1] for step in steps]
        return (np.array(misfit) <= TOLERANCE) & _in_span(steps, self._span)


def _in_span(steps: Floats, span: Floats) -> Bools:
    stray = np.linalg.norm(steps - steps @ span @ span.T, axis=1)
    return stray <= np.linalg.norm(steps, axis=1) * TOLERANCE


def _finite(values: ArrayLike, name: str) -> Floats:
    array = np.array(values, dtype=float)
    if array.size == 0 or not np.isfinite(array).all():
        raise InputError(f"{name} must be a non-empty array of finite numbers.")
    return array


def _orthonormal(columns: Floats) -> Floats:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    if sizes[0] == 0:
        raise InputError("The region holds only the null step.", "Give it a non-zero direction.")
    return vectors[:, sizes > sizes[0] * 1e-12]
