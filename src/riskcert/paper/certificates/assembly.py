"""Theorem 2.6: three certificates and one alpha make a band."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.base import Band
from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Finite, Region
from riskcert.core.arguments import check_alpha
from riskcert.core.errors import InputError
from riskcert.core.seeds import seed_of
from riskcert.core.types import Floats, Seed
from riskcert.paper.certificates.crossing import CellCrossing, CrossingCertificate, GlobalCrossing
from riskcert.paper.certificates.decomposition import Decomposition
from riskcert.paper.certificates.problem import LocalProblem
from riskcert.paper.certificates.remainder import RemainderCertificate
from riskcert.paper.certificates.scalar import ScalarBound, as_scalar_bound
from riskcert.paper.certificates.taylor import (
    GlobalTaylor,
    ListTaylor,
    PatchTaylor,
    PolarTaylor,
    TaylorCertificate,
)
from riskcert.paper.covers import Cover, ExactCover, LatticeCover
from riskcert.paper.peeling import allocate
from riskcert.paper.rademacher import DRAWS
from riskcert.paper.truncation import Moment

METHODS = ("bernstein", "rademacher", "local_rademacher")
_SIDES = {"both": ("lower", "upper"), "upper": ("upper",), "lower": ("lower",)}
_SHELLS = 10
_LISTED_CELLS = 1_000
_UNDERFLOW = 1e-140
"""Lengths and deviations below this may be lost when they are squared."""

Choice = str | ScalarBound | None


class Components(NamedTuple):
    """The parts of a band at each step.

    upper = taylor_upper + remainder + crossing_upper, which is (3), and
    lower = taylor_lower − remainder + crossing_lower, which is (4).

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> parts = rc.paper.paper_band(problem, rc.Ball(0.4)).components([[0.2]])
    >>> parts.taylor_estimate.round(3).tolist()
    [-0.1]
    """

    taylor_lower: Floats
    taylor_estimate: Floats
    taylor_upper: Floats
    remainder: Floats
    crossing_lower: Floats
    crossing_estimate: Floats
    crossing_upper: Floats


class PaperBand(Band):
    """A band assembled from the paper's three certificates. `paper_band` builds one.

    Attributes
    ----------
    taylor, remainder, crossing
        The certificates. `crossing` is None if the loss has no interfaces.
    decomposition : Decomposition
        The problem, split into the three terms.
    expected : bool
        Whether the band holds in mean. Then its `alpha` is NaN, and it spends nothing.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> list(rc.paper.paper_band(problem, rc.Ball(0.4), side="upper").spending)
    ['taylor upper', 'crossing upper']
    """

    def __init__(
        self,
        taylor: TaylorCertificate,
        remainder: RemainderCertificate,
        crossing: CrossingCertificate | None,
        alpha: float,
        method: str,
        spending: Mapping[str, float],
        side: str,
        seed: int | None = None,
    ) -> None:
        self.decomposition = split = taylor.split
        self.taylor, self.remainder, self.crossing = taylor, remainder, crossing
        self.expected, self.side = taylor.expected, side
        if self.expected:
            alpha, spending = math.nan, {}
        super().__init__(split.region, split.problem.d, alpha, method, spending, seed)

    def components(self, steps: ArrayLike) -> Components:
        matrix = self.region.check(steps, self.d)
        lower, upper = self._parts(matrix, -1), self._parts(matrix, 1)

        def estimates(chunk: Floats) -> Floats:
            terms = self.decomposition.terms(chunk)
            return np.array([terms.taylor.mean(axis=1), terms.crossing.mean(axis=1)])

        taylor, crossing = self._in_chunks(estimates, matrix)
        return Components(-lower[0], taylor, upper[0], upper[1], -lower[2], crossing, upper[2])

    def _estimate(self, steps: Floats) -> Floats:
        problem = self.decomposition.problem
        return self._in_chunks(lambda chunk: problem.change(chunk).mean(axis=1), steps)

    def _upper(self, steps: Floats) -> Floats:
        return self._total(steps, 1)

    def _lower(self, steps: Floats) -> Floats:
        return 0.0 - self._total(steps, -1)

    def _total(self, steps: Floats, sign: int) -> Floats:
        parts = self._parts(steps, sign)
        total = parts.sum(axis=0) + 2.0**-40 * np.abs(parts).sum(axis=0)
        total += _UNDERFLOW * steps.any(axis=1)
        return np.where(np.isnan(total), math.inf, total)

    def _parts(self, steps: Floats, sign: int) -> Floats:
        """Upper bounds on sign times the mean of each of the three terms."""

        def parts(chunk: Floats) -> Floats:
            result = np.zeros((3, len(chunk)))
            result[1] = self.remainder.size(chunk)
            if ("upper" if sign > 0 else "lower") not in _SIDES[self.side]:
                result[0] = result[2] = math.inf
                return result
            result[0] = self.taylor.upper(chunk, sign)
            if self.crossing is not None:
                result[2] = self.crossing.upper(chunk, sign)
            return result

        result = self._in_chunks(parts, steps)
        if not self.expected:  # A band that holds in mean needs its slack at the null step too.
            result[:, ~steps.any(axis=1)] = 0.0
        return result

    def _in_chunks(self, work: Callable[[Floats], Floats], steps: Floats) -> Floats:
        chunks = self.decomposition.chunks(len(steps))
        return np.concatenate([work(steps[chunk]) for chunk in chunks], axis=-1)

    def __repr__(self) -> str:
        spent = ", ".join(f"{event} {share:.3g}" for event, share in self.spending.items())
        level = "valid in mean" if self.expected else f"alpha={self.alpha:g}: {spent}"
        return f"PaperBand({self.method!r} over {self.region!r}, {level})"


def paper_band(
    problem: LinearProblem | LocalProblem,
    region: Region,
    alpha: float = 0.05,
    method: str = "bernstein",
    *,
    taylor: Choice = None,
    remainder: Choice = None,
    crossing: Choice = None,
    order: int = 1,
    tube: float = 0.0,
    side: Literal["both", "upper", "lower"] = "both",
    expected: bool = False,
    moment: Moment | None = None,
    remainder_moment: Moment | None = None,
    crossing_moment: Moment | None = None,
    resolution: float | None = None,
    shells: int | None = None,
    patch: float | None = None,
    draws: int = DRAWS,
    rng: Seed = None,
) -> PaperBand:
    """The paper's band on the change in risk (Theorem 2.6). docs/paper.md maps it to the text.

    Parameters
    ----------
    problem : LinearProblem or LocalProblem
        The model, its loss and i.i.d. rows.
    region : Ball, Hull or Finite
        The steps. It and every option must be fixed without the rows.
    alpha : float
        The probability that the band misses the true change at any step.
    method : {"bernstein", "rademacher", "local_rademacher"}
        The certificate for all three terms.
    taylor, remainder, crossing : str or callable, optional
        Another certificate for that term alone.
    order : int
        The Taylor order m.
    tube : float
        The radius r of the tube around the interfaces.
    side : {"both", "upper", "lower"}
        Which sides share alpha.
    expected : bool
        Make each side hold in mean: its largest shortfall has mean at most zero.
    moment, remainder_moment, crossing_moment : Moment, optional
        A declared moment of each term, in place of a range.
    resolution, shells
        The cover for the crossing term; see `LatticeCover`.
    patch : float, optional
        The radius of the patches of `PatchTaylor`.
    draws, rng
        How many vectors of random signs to average over, and their seed.

    Returns
    -------
    PaperBand

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> bool(rc.paper.paper_band(problem, rc.Ball(0.4)).upper([[0.4]])[0] < 0)
    True
    """
    check_alpha(alpha)
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    if side not in _SIDES:
        raise InputError(f"side must be one of {', '.join(_SIDES)}, not {side!r}.")
    for declared in (moment, remainder_moment, crossing_moment):
        if not isinstance(declared, Moment | None):
            raise InputError(f"A moment must be a riskcert.paper.Moment, not {declared!r}.")
    taylor, remainder, crossing = taylor or method, remainder or method, crossing or method
    taylor_bound = as_scalar_bound(taylor, "taylor")
    crossing_bound = as_scalar_bound(crossing, "crossing")
    remainder_bound = None
    if remainder != "envelope":
        remainder_bound = as_scalar_bound(remainder, "remainder", "envelope")

    split = Decomposition(problem, region, order, tube)
    if split.problem.n < 2:
        raise InputError(f"The paper's certificates need at least 2 rows, not {split.problem.n}.")
    events = [f"taylor {name}" for name in _SIDES[side]]
    if remainder_bound is not None and split.limits.envelope > 0:
        events.append("remainder")
    if not split.problem.smooth:
        events += [f"crossing {name}" for name in _SIDES[side]]
    share = alpha * float(allocate(len(events), "uniform")[0])
    seed = seed_of(rng) if "rademacher" in (taylor, crossing) else None
    generator = np.random.default_rng(seed)

    shared: dict[str, Any] = {"moment": moment, "expected": expected}
    linear_part: TaylorCertificate
    if taylor == "rademacher":
        linear_part = GlobalTaylor(split, share, draws, generator, **shared)
    elif isinstance(region, Finite):
        linear_part = ListTaylor(split, share, taylor_bound, **shared)
    elif taylor == "local_rademacher":
        linear_part = PatchTaylor(split, share, patch, **shared)
    else:
        linear_part = PolarTaylor(split, share, taylor_bound, **shared)

    shared["moment"] = remainder_moment
    curved_part = RemainderCertificate(split, share, remainder_bound, **shared)
    split.check_declarations(remainder_moment, crossing_moment)

    shared["moment"] = crossing_moment
    kinked_part: CrossingCertificate | None = None
    if not split.problem.smooth:
        cover = _cover(split, resolution, shells, listed=crossing == "rademacher")
        if crossing == "rademacher":
            kinked_part = GlobalCrossing(split, share, cover, draws, generator, **shared)
        else:
            kinked_part = CellCrossing(split, share, cover, crossing_bound, **shared)

    spending = dict.fromkeys(events, share)
    choices = {"taylor": taylor, "remainder": remainder, "crossing": crossing}
    method += "".join(
        f", {term}={getattr(choice, '__name__', choice)}"
        for term, choice in choices.items()
        if choice != method
    )
    return PaperBand(linear_part, curved_part, kinked_part, alpha, method, spending, side, seed)


def _cover(
    split: Decomposition, resolution: float | None, shells: int | None, *, listed: bool
) -> Cover:
    region, d = split.region, split.problem.d
    if isinstance(region, Finite) and resolution is None:
        return ExactCover(region)
    if shells is None:
        shells = 1 if listed else _SHELLS
    if resolution is None and listed:
        return LatticeCover.finest(region, d, _LISTED_CELLS, shells)
    if resolution is None:
        resolution = min(math.sqrt(split.dimension / split.problem.n) / 4, 0.25)
    return LatticeCover(region, d, resolution, shells)
