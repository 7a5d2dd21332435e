"""What the paper's certificates need to know about a model, its loss and its rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskcert.core.errors import AssumptionError
from riskcert.core.types import Floats, Interval, Ints

Predictor = Callable[[Any, Floats], Floats]
"""Maps features and parameters to scores."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Limits:
    """Bounds for a Taylor order m and all steps within a radius; infinity declares nothing.

    Each is one number for the whole population, or an array with one entry per row.

    Parameters
    ----------
    jets : ndarray
        `jets[j − 1]` bounds ‖ξⱼ‖, the Frobenius norm of Dʲℓ(θ)/j!, for j = 1, ..., m: (5).
    envelope
        Γ, which bounds |Dᵐ⁺¹ℓ[uᵐ⁺¹]| over unit u, away from the interfaces: (25).
    change_slope
        L_δ, a Lipschitz constant of the loss in the step: (48).
    margin_slope
        Γ_A, the same for every interface margin: (45).
    residual_slope
        L_Q, the same for δ − J. It follows from the others if it is left out.

    Examples
    --------
    >>> from riskcert import paper
    >>> import numpy as np
    >>> limits = paper.Limits(jets=np.array([2.0, 1.0]), envelope=0.0, change_slope=3.0)
    >>> float(limits.jet_bound(0.5))
    1.25
    """

    jets: Floats
    envelope: Floats | float
    change_slope: Floats | float
    margin_slope: Floats | float = math.inf
    residual_slope: Floats | float | None = None

    def jet_bound(self, lengths: Floats | float) -> Floats:
        """A bound on |J_v| for steps of these lengths."""
        return np.sum([bound * lengths**j for j, bound in enumerate(self.jets, 1)], axis=0)

    def jet_slope(self, radius: float, lowest: int = 1) -> Floats:
        """A Lipschitz constant of the part of J_v of degree `lowest` and above."""
        degrees = np.arange(lowest, len(self.jets) + 1)
        return (degrees * radius ** (degrees - 1.0)) @ self.jets[lowest - 1 :]


class LocalProblem(ABC):
    """A loss ℓ(θ, z) near the incumbent `theta`, on `n` i.i.d. rows.

    Subclass it to certify a model that is not linear in the step. Steps arrive as an array of
    shape (m, d), and each method returns one value per step and row, of shape (m, n). What is
    declared must hold on the whole ball of the given radius, feasible or not, and an array in
    `row_limits` must be a fixed function of each row alone.

    `smooth` says that there are no interfaces. `width` is about how many numbers a method holds
    per step and row, which sets the size of a chunk.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> isinstance(split.problem, rc.paper.LocalProblem)
    True
    >>> split.problem.change(np.array([[0.1]])).shape
    (1, 2000)
    """

    theta: Floats
    n: int
    smooth: bool = False
    width: int = 1

    @property
    def d(self) -> int:
        return self.theta.size

    @abstractmethod
    def change(self, steps: Floats) -> Floats:
        """δ_v = ℓ(θ + v, z) − ℓ(θ, z)."""

    @abstractmethod
    def jet(self, steps: Floats, order: int) -> Floats:
        """J_v, the Taylor increment up to that order; on an interface, that of either side."""

    @abstractmethod
    def clearance(self, steps: Floats) -> Floats:
        """The least |A_ν(θ + sv, z)| over all interfaces ν and all s in [0, 1], exactly."""

    @abstractmethod
    def limits(self, order: int, radius: float) -> Limits:
        """Bounds that hold for every row of the population."""

    def row_limits(self, order: int, radius: float) -> Limits:
        """Bounds for each row of the sample, at most `limits`. Smaller ones narrow the band."""
        return self.limits(order, radius)

    def crossing_range(self, order: int, radius: float, tube: float) -> Interval:
        """An interval that holds 0 and C_v/‖v‖, for every row of the population."""
        limits = self.limits(order, radius)
        most = float(limits.change_slope + limits.jet_bound(radius) / radius)
        return Interval(-most, most)

    def rounding(self) -> Floats | float:
        """How far rounding may move each row's `change`, however short the step."""
        return 0.0

    def within(self, span: Floats | None) -> Self:
        """The problem for steps in the span of these orthonormal columns; its limits may shrink."""
        return self

    def why_unbounded(self) -> str:
        """What to declare when a limit is infinite."""
        return f"Have {type(self).__name__}.limits return finite bounds"

    def gradient(self) -> Floats:
        """The gradient of the sample's risk at `theta`."""
        return self.jet(np.eye(self.d), 1).mean(axis=1)

    def subproblem(self, rows: Ints | slice, step: Floats | None = None) -> Self:
        """The problem on these rows, with the incumbent moved by `step`."""
        raise self._lacks("`subproblem`, which splitting the rows needs")

    def predictor(self) -> Predictor | None:
        """The model, for a decision's `apply`. It is saved with the decision, so it must hold no
        rows: return a plain function, not a method of the problem.
        """
        return None

    def _lacks(self, what: str) -> AssumptionError:
        return AssumptionError(f"The problem {type(self).__name__} lacks {what}.")
