"""The fixed-mask decomposition δ_v = J⁰_v + R°_v + C_v of section 2, row by row."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.linear import CHUNK_VALUES, LinearProblem
from riskcert.bands.regions import Region
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Bools, Floats, Interval
from riskcert.paper.certificates.linear import as_local
from riskcert.paper.certificates.problem import Limits, LocalProblem
from riskcert.paper.covers import Cells
from riskcert.paper.truncation import Moment

MOST_ORDER = 12


class Terms(NamedTuple):
    """change = taylor + remainder + crossing, which is (1). Each has shape (steps, rows).

    `touches` is the path mask b_v: whether the path to the step meets the interface tube.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> terms = split.terms([[0.3]])
    >>> np.allclose(terms.change, terms.taylor + terms.remainder + terms.crossing)
    True
    """

    change: Floats
    taylor: Floats
    remainder: Floats
    crossing: Floats
    touches: Bools


class Decomposition:
    """Each row's change in loss, split into a Taylor term, a remainder and a crossing term.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The model, its loss and its rows.
    region : Ball, Hull or Finite
        The steps.
    order : int
        The Taylor order m.
    tube : float
        The radius r of the tube around the interfaces.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> split.terms([[0.3], [-0.3]]).taylor.shape
    (2, 2000)
    """

    def __init__(
        self,
        problem: LinearProblem | LocalProblem,
        region: Region,
        order: int = 1,
        tube: float = 0.0,
    ) -> None:
        if not isinstance(region, Region):
            raise InputError(f"The region must be a Ball, Hull or Finite, not {region!r}.")
        if order not in range(1, MOST_ORDER + 1):
            raise InputError(f"order must be a whole number from 1 to {MOST_ORDER}, not {order!r}.")
        if not 0 <= tube < math.inf:
            raise InputError(f"tube must be a finite number, zero or more, not {tube!r}.")
        local = as_local(problem)
        self.span = region.span(local.d)
        self.problem = local.within(self.span)
        self.region, self.order, self.tube = region, int(order), tube
        self.dimension = region.dimension(local.d)
        self.radius = region.radius * (1 + 1e-8)
        """Just past the region's, to hold the steps that rounding puts outside it."""
        self.in_tube: Bools = self._meets(np.zeros((1, local.d)), tube)[0]
        """The base mask b₀."""

    @cached_property
    def limits(self) -> Limits:
        limits = self.problem.limits(self.order, self.radius)
        if np.shape(limits.jets) != (self.order,):
            raise AssumptionError(
                f"The problem {type(self.problem).__name__} lacks a jet of order {self.order}: its "
                f"limits must give one bound per degree, not shape {np.shape(limits.jets)}."
            )
        return limits

    @cached_property
    def row_limits(self) -> Limits:
        """The problem's row limits, with every entry filled in and one per row."""
        given = self.problem.row_limits(self.order, self.radius)
        ones = np.ones(self.problem.n)
        residual_slope = given.residual_slope
        if residual_slope is None:
            residual_slope = given.change_slope + given.jet_slope(self.radius)
        return Limits(
            jets=np.reshape(given.jets, (self.order, -1)) * ones,
            envelope=given.envelope * ones,
            change_slope=given.change_slope * ones,
            margin_slope=given.margin_slope * ones,
            residual_slope=residual_slope * ones,
        )

    @cached_property
    def crossing_range(self) -> Interval:
        """Holds C_v/‖v‖ for every row of the population."""
        return self.problem.crossing_range(self.order, self.radius, self.tube)

    @cached_property
    def _rounding(self) -> Floats | float:
        return self.problem.rounding()

    def terms(self, steps: ArrayLike) -> Terms:
        return self._terms(self.region.check(steps, self.problem.d))

    def taylor(self, steps: Floats, order: int | None = None) -> Floats:
        """J⁰_v, or its part up to a lower order."""
        return self.problem.jet(steps, order or self.order) * ~self.in_tube

    def remainder_scale(self, steps: Floats) -> Floats:
        """α_m(v) of (26): |R°_v| is at most this times the row's envelope Γ."""
        return np.linalg.norm(steps, axis=1) ** (self.order + 1) / math.factorial(self.order + 1)

    def crossing_envelope(self, cells: Cells, sign: int) -> Floats:
        """For each cell and row, a bound on sign·C_v over the cell: C⁺ of (49), or −C⁻ of (50).

        A cell without slack gets sign·C_v itself, (35), rounded up.
        """
        if not cells.slack.any():
            terms = self._terms(cells.centres)
            return sign * terms.crossing + terms.touches * self._rounding
        rows, slack = self.row_limits, cells.slack[:, None]
        change = self.problem.change(cells.centres)
        residual = sign * (change - self.problem.jet(cells.centres, self.order))
        near = self._meets(cells.centres, self.tube + slack * rows.margin_slope)
        envelope = np.maximum(residual, 0.0) + slack * np.asarray(rows.residual_slope)
        inside = self.in_tube
        envelope[:, inside] = (
            sign * change[:, inside] + slack * np.asarray(rows.change_slope)[inside]
        )
        return np.where(near, envelope + self._rounding, 0.0)

    def chunks(self, count: int) -> Iterator[slice]:
        """Runs of steps few enough to evaluate on all rows at once."""
        n, d, width = self.problem.n, self.problem.d, self.problem.width
        # With many features, each pass over them should serve several steps.
        size = max(CHUNK_VALUES // (4 * n * width), min(d // (8 * width), 32), 1)
        return (slice(start, start + size) for start in range(0, count, size))

    def check_declarations(
        self, remainder_moment: Moment | None = None, crossing_moment: Moment | None = None
    ) -> None:
        """Raise if the sample contradicts a limit or a moment at a few of the longest steps."""
        limits, rows, radius = self.limits, self.row_limits, self.radius
        directions = np.random.default_rng(0).standard_normal((2, self.dimension))
        steps = directions if self.span is None else directions @ self.span.T
        steps *= radius / np.linalg.norm(steps, axis=1, keepdims=True)
        steps = np.vstack([steps, -steps])
        terms = self._terms(steps)
        if not all(np.isfinite(term).all() for term in terms):
            raise InputError(
                f"The loss or its derivative is not finite for a step of length {radius:g}. "
                "Rescale the features or choose a smaller region."
            )
        rounding = 1e-6 * (np.abs(terms.change).max() + np.abs(terms.taylor).max()) + 1e-12
        rounding = rounding + self._rounding
        scale = self.remainder_scale(steps[:1])
        residual = np.abs(terms.change - terms.taylor) * ~self.in_tube
        start, least = (self.problem.clearance(path) for path in (0 * steps[:1], steps))
        claims = [
            ("jets", rows.jets.T, limits.jets),
            ("envelope", rows.envelope, limits.envelope),
            ("jets", np.abs(terms.taylor) - rounding, rows.jet_bound(radius)),
            ("envelope", np.abs(terms.remainder) - rounding, scale * rows.envelope),
            ("change_slope", np.abs(terms.change) - rounding, rows.change_slope * radius),
            ("residual_slope", residual - rounding, np.asarray(rows.residual_slope) * radius),
            ("margin_slope", start, least + rows.margin_slope * radius),
            ("smooth", terms.touches & self.problem.smooth, 0),
            ("crossing_range", terms.crossing - rounding, self.crossing_range.high * radius),
            ("crossing_range", -terms.crossing - rounding, -self.crossing_range.low * radius),
        ]
        for name, seen, declared in claims:
            if not np.all(seen <= declared * (1 + 1e-6)):
                raise AssumptionError(
                    f"The sample contradicts the declared limit `{name}` of "
                    f"{type(self.problem).__name__}, so the band would not hold. Correct the "
                    "problem's limits, or the loss's derivative_range and kinks."
                )
        for name, moment, term, unit in (
            ("remainder_moment", remainder_moment, terms.remainder, scale),
            ("crossing_moment", crossing_moment, terms.crossing, radius),
        ):
            if moment is not None:
                moment.check(np.maximum(np.abs(term) - rounding, 0.0) / unit, name)

    def _meets(self, steps: Floats, tube: Floats | float) -> Bools:
        return ~(self.problem.clearance(steps) > tube)  # Written so that NaN is no good path.

    def _terms(self, steps: Floats) -> Terms:
        change = self.problem.change(steps)
        taylor = self.taylor(steps)
        touches = self._meets(steps, self.tube)
        residual = change - taylor
        crossing = residual * touches
        return Terms(change, taylor, residual - crossing, crossing, touches)
