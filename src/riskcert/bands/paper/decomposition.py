"""The fixed-mask decomposition δ_v = J⁰_v + R°_v + C_v of section 2, row by row."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.linear import CHUNK_VALUES, LinearProblem
from riskcert.bands.paper.linear import as_local
from riskcert.bands.paper.problem import Limits, LocalProblem
from riskcert.base import AssumptionError, Bools, Floats, InputError, Interval
from riskcert.regions import Region
from riskcert.regions.covers import Cells

MOST_ORDER = 12


class Terms(NamedTuple):
    """change = taylor + remainder + crossing, which is (1). Each has shape (steps, rows).

    `touches` is the path mask b_v: whether the path to the step meets the interface tube.
    """

    change: Floats
    taylor: Floats
    remainder: Floats
    crossing: Floats
    touches: Bools


class Decomposition:
    """A problem split at Taylor order `order` (m) and tube radius `tube` (r), over a region."""

    def __init__(
        self,
        problem: LinearProblem | LocalProblem,
        region: Region,
        order: int = 1,
        tube: float = 0.0,
    ) -> None:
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
        self.in_tube: Bools = self.problem.clearance(np.zeros((1, local.d)))[0] <= tube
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

        A cell without slack gets sign·C_v itself: (35).
        """
        if not cells.slack.any():
            return sign * self._terms(cells.centres).crossing
        rows, slack = self.row_limits, cells.slack[:, None]
        change = self.problem.change(cells.centres)
        residual = sign * (change - self.problem.jet(cells.centres, self.order))
        near = self.problem.clearance(cells.centres) <= self.tube + slack * rows.margin_slope
        envelope = near * (np.maximum(residual, 0.0) + slack * np.asarray(rows.residual_slope))
        inside = self.in_tube
        envelope[:, inside] = (
            sign * change[:, inside] + slack * np.asarray(rows.change_slope)[inside]
        )
        return envelope

    def chunks(self, count: int) -> Iterator[slice]:
        """Runs of steps few enough to evaluate on all rows at once."""
        n, d, width = self.problem.n, self.problem.d, self.problem.width
        # With many features, each pass over them should serve several steps.
        size = max(CHUNK_VALUES // (4 * n * width), min(d // (8 * width), 32), 1)
        return (slice(start, start + size) for start in range(0, count, size))

    def check_declarations(self) -> None:
        """Raise if the sample contradicts a declared limit at a few of the longest steps."""
        limits, rows, radius = self.limits, self.row_limits, self.radius
        directions = np.random.default_rng(0).standard_normal((2, self.dimension))
        steps = directions if self.span is None else directions @ self.span.T
        steps *= radius / np.linalg.norm(steps, axis=1, keepdims=True)
        terms = self._terms(np.vstack([steps, -steps]))
        if not all(np.isfinite(term).all() for term in terms):
            raise InputError(
                f"The loss or its derivative is not finite for a step of length {radius:g}. "
                "Rescale the features or choose a smaller region."
            )
        rounding = 1e-6 * (np.abs(terms.change).max() + np.abs(terms.taylor).max()) + 1e-12
        most_remainder = self.remainder_scale(steps[:1]) * rows.envelope
        claims = [
            ("jets", rows.jets.T, limits.jets),
            ("envelope", rows.envelope, limits.envelope),
            ("jets", np.abs(terms.taylor) - rounding, rows.jet_bound(radius)),
            ("envelope", np.abs(terms.remainder) - rounding, most_remainder),
            ("change_slope", np.abs(terms.change) - rounding, rows.change_slope * radius),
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

    def _terms(self, steps: Floats) -> Terms:
        change = self.problem.change(steps)
        taylor = self.taylor(steps)
        touches = self.problem.clearance(steps) <= self.tube
        residual = change - taylor
        crossing = residual * touches
        return Terms(change, taylor, residual - crossing, crossing, touches)
