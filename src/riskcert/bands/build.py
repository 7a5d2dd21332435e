"""The default band for each kind of region, on one side or both."""

from riskcert.bands.linear import LinearProblem
from riskcert.bands.listed import ListedBand
from riskcert.bands.planar import PlanarBand
from riskcert.bands.regions import Finite, Region
from riskcert.bands.sharp import SharpBand, Side
from riskcert.bands.smoothed import SmoothedBand
from riskcert.core.arguments import check_alpha
from riskcert.core.errors import AssumptionError, InputError


def sharp_band(
    problem: LinearProblem, region: Region, alpha: float, side: Side = "both"
) -> SharpBand:
    """The band of `riskcert.band` with its defaults, or only its upper limit.

    Parameters
    ----------
    problem, region, alpha
        As in `riskcert.band`.
    side : {"both", "upper"}
        With "upper", the upper limit gets all of alpha. The lower limit still holds on the same
        event, but may be trivial.

    Returns
    -------
    Band
        Its construction depends on the kind of region and its dimension, never on the rows.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 200, [1] * 200, [0.0], "log", norm_bound=1)
    >>> sharp_band(problem, rc.Ball(1.0), 0.05, side="upper").upper([0.5]) < 0
    array([ True])
    """
    check_alpha(alpha)
    if side not in ("both", "upper"):
        raise InputError(f'`side` must be "both" or "upper", not {side!r}.')
    if isinstance(region, Finite):
        return ListedBand(problem, region, alpha, side)
    if not problem.loss.convex:
        raise AssumptionError(
            f"The loss {problem.loss.name!r} is not convex, so nothing is known between the steps "
            "that were tried.",
            "List the steps with Finite(steps).",
            "Use a convex loss, such as log.",
        )
    kind = PlanarBand if region.dimension(problem.d) <= 2 else SmoothedBand
    return kind(problem, region, alpha, side)
