"""`band`: its arguments, and the choice of construction."""

from typing import Any

from riskcert.bands.base import Band
from riskcert.bands.build import sharp_band
from riskcert.bands.guarded import GuardedBand
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Finite, Region, check_region
from riskcert.bands.shuffle import Shuffle
from riskcert.core.arguments import check_alpha
from riskcert.core.errors import InputError
from riskcert.core.types import REAL_LINE, Seed
from riskcert.metrics.losses import Loss


def band(
    problem: Any,
    region: Region,
    alpha: float = 0.05,
    method: str = "auto",
    *,
    guard: bool = False,
    rng: Seed = None,
    **options: Any,
) -> Band:
    """Bounds on the change in risk that hold at every step of a region together.

    Parameters
    ----------
    problem : LinearProblem
        The incumbent, its loss, and rows that it was not trained on. The paper's methods also
        take the networks of `riskcert.paper`.
    region : Ball, Hull or Finite
        The steps to cover.
    alpha : float
        The probability that the band fails anywhere, at most 0.5.
    method : {"auto", "bernstein", "rademacher", "local_rademacher"}
        The construction. The last three are the paper's, and are much wider. "auto" means
        "bernstein" if there are `options`, if the problem is not linear, or if a smooth loss
        that is not convex meets a ball or a hull.
    guard : bool
        Do without `norm_bound`. A step then serves only rows within limits that are set on a
        part of the sample, and `Band.apply` enforces them. Use it where features have outliers
        or unlike scales.
    rng : int or numpy.random.Generator, optional
        Chooses the rows that set the guard, or the signs of "rademacher". By default a fresh
        seed is drawn and recorded as `Band.seed`. Other bands need no randomness.
    **options
        Options of `riskcert.paper.paper_band`.

    Returns
    -------
    Band
        Its `lower`, `estimate` and `upper` take any steps of the region.

    Notes
    -----
    Guarantee: with probability at least 1 - alpha, `lower(v) <= true change <= upper(v)` for all v.
    Assumed: the rows (or groups) are i.i.d., and every other argument was fixed without them.
    A given seed must have been drawn at random, or the order of the rows must be unrelated to
    their values.

    Examples
    --------
    >>> import numpy as np, riskcert as rc
    >>> X = np.random.default_rng(0).standard_t(3, (5000, 3))
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.0, 0.0, 0.0], "log")
    >>> band = rc.band(problem, rc.Ball(1.0), guard=True, rng=0)
    >>> band.upper([[0.5, 0, 0], [0, 0.5, 0]]) < 0
    array([ True, False])
    """
    check_alpha(alpha)
    check_region(region)
    linear = isinstance(problem, LinearProblem)
    if linear and method == "auto" and not options and not _needs_the_paper(problem, region):
        if guard and not problem.loss.bounds(REAL_LINE).finite:
            return GuardedBand(problem, region, alpha, Shuffle.of(rng))
        return sharp_band(problem, region, alpha)
    if guard:
        raise InputError(
            "The paper's methods take no `guard`.",
            'Use method="auto" with no further options, on a linear model with a convex loss.',
            "Leave `guard` out, and declare `norm_bound`.",
        )
    if linear and not problem.plain:
        raise InputError(
            "The paper's methods treat rows as independent and equally weighted, so they cannot "
            "take `groups` or `sample_weight`.",
            'Use method="auto" with no further options.',
        )
    from riskcert.paper.certificates.assembly import paper_band

    method = "bernstein" if method == "auto" else method
    return paper_band(problem, region, alpha, method, rng=rng, **options)


def _needs_the_paper(problem: LinearProblem, region: Region) -> bool:
    """Whether the paper's band covers this case and the default one does not."""
    smooth = type(problem.loss).derivative is not Loss.derivative
    return smooth and problem.plain and not (problem.loss.convex or isinstance(region, Finite))
