"""The one entry point for bands."""

from typing import Any

from riskcert.bands.base import Band
from riskcert.bands.linear import LinearProblem
from riskcert.base import InputError, check_alpha
from riskcert.regions import Region


def band(
    problem: Any, region: Region, alpha: float = 0.05, method: str = "auto", **options: Any
) -> Band:
    """Bounds on the change in risk that hold at every step of `region` together.

    Guarantee: with probability at least 1 - alpha, `lower(v) <= true change <= upper(v)` for all v.
    Assumed: the rows (or groups) are i.i.d.; the incumbent, the region and every declared bound
    were fixed without them.

    `method` is "auto", or the paper's "bernstein", "rademacher" or "local_rademacher". `options`
    belong to the paper's methods; with any of them, or for a problem that is not a
    `LinearProblem`, "auto" means "bernstein".
    """
    check_alpha(alpha)
    if not isinstance(region, Region):
        raise InputError(f"The region must be a Ball, Hull or Finite, not {region!r}.")
    linear = isinstance(problem, LinearProblem)
    if linear and method == "auto" and not options:
        from riskcert.bands.sharp import sharp_band

        return sharp_band(problem, region, alpha)
    if linear and not problem.plain:
        raise InputError(
            "The paper's methods treat rows as independent and equally weighted, so they cannot "
            'take groups or sample_weight. Use method="auto" with no further options.'
        )
    from riskcert.bands.paper.assembly import paper_band

    return paper_band(
        problem, region, alpha, "bernstein" if method == "auto" else method, **options
    )
