"""The one entry point for bands."""

from typing import Any

from riskcert.bands.base import Band
from riskcert.bands.linear import LinearProblem
from riskcert.bands.listed import ListedBand
from riskcert.bands.planar import PlanarBand
from riskcert.bands.regions import Finite, Region
from riskcert.bands.sharp import Side
from riskcert.bands.smoothed import SmoothedBand
from riskcert.core.arguments import check_alpha
from riskcert.core.errors import AssumptionError, InputError
from riskcert.metrics.losses import Loss


def band(
    problem: Any, region: Region, alpha: float = 0.05, method: str = "auto", **options: Any
) -> Band:
    """Bounds on the change in risk that hold at every step of `region` together.

    Guarantee: with probability at least 1 - alpha, `lower(v) <= true change <= upper(v)` for all v.
    Assumed: the rows (or groups) are i.i.d.; the incumbent, the region and every declared bound
    were fixed without them.

    `method` is "auto", or the paper's "bernstein", "rademacher" or "local_rademacher". `options`
    belong to the paper's methods. With any of them, for a problem that is not a `LinearProblem`,
    or for a smooth loss that is not convex on a continuous region, "auto" means "bernstein".
    """
    check_alpha(alpha)
    if not isinstance(region, Region):
        raise InputError(f"The region must be a Ball, Hull or Finite, not {region!r}.")
    linear = isinstance(problem, LinearProblem)
    if linear and method == "auto" and not options:
        smooth = type(problem.loss).derivative is not Loss.derivative
        if problem.loss.convex or isinstance(region, Finite) or not (smooth and problem.plain):
            return sharp_band(problem, region, alpha)
    if linear and not problem.plain:
        raise InputError(
            "The paper's methods treat rows as independent and equally weighted, so they cannot "
            'take groups or sample_weight. Use method="auto" with no further options.'
        )
    from riskcert.paper.certificates.assembly import paper_band

    return paper_band(
        problem, region, alpha, "bernstein" if method == "auto" else method, **options
    )


def sharp_band(problem: LinearProblem, region: Region, alpha: float, side: Side = "both") -> Band:
    """The default band. With side="upper" the upper limit gets all of alpha, and the lower limit,
    though it still holds on the same event, may be trivial.

    The construction depends on the kind of region and its dimension, never on the rows.
    """
    check_alpha(alpha)
    if side not in ("both", "upper"):
        raise InputError(f'side must be "both" or "upper", not {side!r}.')
    if isinstance(region, Finite):
        return ListedBand(problem, region, alpha, side)
    if not problem.loss.convex:
        raise AssumptionError(
            f"The loss {problem.loss.name!r} is not convex, so nothing is known between the steps "
            "that were tried. List them with Finite(steps), or use a convex loss such as log."
        )
    kind = PlanarBand if region.dimension(problem.d) <= 2 else SmoothedBand
    return kind(problem, region, alpha, side)
