"""Certificates for the fixed-mask Taylor term P J⁰_v (section 3.2)."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from riskcert.bands.regions import Finite, Hull
from riskcert.core.arguments import check_positive
from riskcert.core.errors import AssumptionError
from riskcert.core.types import Floats, Seed
from riskcert.paper.certificates import scalar
from riskcert.paper.certificates.decomposition import Decomposition
from riskcert.paper.certificates.scalar import Batch, ScalarBound
from riskcert.paper.covers import ExactCover, log_ball_net_size
from riskcert.paper.rademacher import (
    DRAWS,
    draw_signs,
    rademacher_ceiling,
    rademacher_radius,
    signed_suprema,
)
from riskcert.paper.truncation import Moment


def feature_norm(lengths: Floats | float, order: int) -> Floats:
    """‖a(v)‖ for steps of these lengths, where J_v = ⟨Ξ, a(v)⟩.

    Parameters
    ----------
    lengths : float or ndarray
        The steps' lengths ‖v‖.
    order : int
        The Taylor order.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> from riskcert import paper
    >>> round(float(paper.feature_norm(2.0, order=2)), 3)
    4.472
    """
    return np.hypot.reduce([np.power(lengths, j) for j in range(1, order + 1)], axis=0)


def polar_entropy(order: int, dimension: int, radius: float, scale: float) -> float:
    """The logarithm of the size of a `scale`-net of the directions a(v)/‖a(v)‖.

    This is (11) for order 1 and (13) for order 2.

    Parameters
    ----------
    order, dimension : int
        The Taylor order, and the dimension of the region.
    radius, scale : float
        The region's radius, and how close the net comes to every direction.

    Returns
    -------
    float

    Examples
    --------
    >>> from riskcert import paper
    >>> round(paper.polar_entropy(1, dimension=2, radius=1.0, scale=1.0), 3)
    2.303
    """
    if order == 1:
        return float(np.logaddexp(0, log_ball_net_size(dimension, scale)))
    sphere = log_ball_net_size(dimension, scale / (2 * max(2, math.sqrt(order))))
    arc = math.atan(radius) if order == 2 else 2 * order
    return float(np.logaddexp(0, sphere + math.log1p(2 * arc / scale)))


class TaylorCertificate(ABC):
    """Bounds on the mean Taylor term P J⁰_v over the region, through `upper`.

    Notes
    -----
    Each kind takes these options.

    moment : Moment, optional
        A bound on a moment of ‖X₀‖. Longer jets are then shortened, and the tail is added.
    expected : bool
        Make each side hold in mean, and not with a given probability.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> band = rc.paper.paper_band(problem, rc.Ball(0.4))
    >>> isinstance(band.taylor, rc.paper.TaylorCertificate)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        bound: ScalarBound,
        entropy: float,
        moment: Moment | None,
        *,
        expected: bool,
        needs_range: bool = True,
    ) -> None:
        self.split, self.n, self.expected = split, split.problem.n, expected
        self.level = entropy - math.log(alpha)
        declared = math.hypot(*split.limits.jets)
        self.jet_norm, self._tail = scalar.truncate(declared, moment, bound, self.n, self.level)
        """κ_J of (5)."""
        if needs_range and math.isinf(self.jet_norm):
            remedy = split.problem.why_unbounded()
            length = "the gradient's length" if split.order == 1 else "the whole jet's length"
            raise scalar.unbounded("Taylor term", remedy, "moment", length)
        if self._tail and np.ndim(split.problem.row_limits(split.order, split.radius).jets) < 2:
            raise AssumptionError(
                f"The problem {type(split.problem).__name__} lacks `row_limits` with the length of "
                "each row's jets, which `moment` needs in order to shorten only the long ones."
            )
        self._limits = replace(split.limits, jets=np.minimum(split.limits.jets, self.jet_norm))
        jets = split.row_limits.jets * ~split.in_tube
        norms = np.hypot.reduce(jets, axis=0)
        if moment is not None and self._tail:
            moment.check(norms, "moment")
        too_long = (norms > self.jet_norm) & (self._tail > 0)
        self._shrink = np.divide(self.jet_norm, norms, out=np.ones(self.n), where=too_long)
        self._row_jets = jets * self._shrink
        self._failure = 0.0
        if expected and needs_range:
            self._failure = 2 * alpha * float(self._limits.jet_bound(split.radius))

    def upper(self, steps: Floats, sign: int) -> Floats:
        """An upper bound on sign·P J⁰_v."""
        lengths = np.linalg.norm(steps, axis=1)
        tail = self._tail * feature_norm(lengths, self.split.order)
        return self._upper(sign * self._values(steps), lengths) + tail + self._failure

    @abstractmethod
    def _upper(self, values: Floats, lengths: Floats) -> Floats: ...

    def _values(self, steps: Floats, order: int | None = None) -> Floats:
        values = self.split.taylor(steps, order)
        return values * self._shrink if self._tail else values


class ListTaylor(TaylorCertificate):
    """A scalar bound for each step of a finite region: (14), (15) and (18).

    Parameters
    ----------
    split : Decomposition
        The problem, and a `Finite` region.
    alpha : float
        The probability that one side fails.
    bound : callable
        A bound on one mean, from `SCALAR_BOUNDS` or your own; see `Batch`.
    moment, expected
        As for `TaylorCertificate`.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Finite([[0.4]]))
    >>> bool(rc.paper.ListTaylor(split, 0.01).upper(np.array([[0.4]]), sign=1)[0] < 0)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        bound: ScalarBound = scalar.bernstein,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        assert isinstance(split.region, Finite)
        entropy = ExactCover(split.region).log_size
        super().__init__(split, alpha, bound, entropy, moment, expected=expected)
        self.bound = bound

    def _upper(self, values: Floats, lengths: Floats) -> Floats:
        most, level = self._limits.jet_bound(lengths), np.full(len(values), self.level)
        return self.bound(Batch(values, -most, most, level, 0 * most))


class PolarTaylor(TaylorCertificate):
    """A scalar bound on a net of directions, which is never listed: (9), (10), (19) and (20).

    Parameters
    ----------
    split : Decomposition
        The problem and the region.
    alpha : float
        The probability that one side fails.
    bound : callable
        A bound on one mean, from `SCALAR_BOUNDS` or your own; see `Batch`.
    moment, expected
        As for `TaylorCertificate`.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> bool(rc.paper.PolarTaylor(split, 0.01).upper(np.array([[0.4]]), sign=1)[0] < 0.1)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        bound: ScalarBound = scalar.bernstein,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        n = split.problem.n
        self.scale = min(2.5 * split.dimension / n + 0.125 / math.sqrt(n), 1.0)
        """The net's ε, near where its entropy and its blur balance."""
        entropy = polar_entropy(split.order, split.dimension, split.radius, self.scale)
        super().__init__(split, alpha, bound, entropy, moment, expected=expected)
        self.bound = bound
        if expected:
            widest = self.jet_norm * float(feature_norm(split.radius, split.order))
            self._failure = 2 * alpha * widest

    def _upper(self, values: Floats, lengths: Floats) -> Floats:
        most = self.jet_norm * feature_norm(lengths, self.split.order)
        # All lengths share a direction's event only if the bound is shown the same function.
        one, scaled = np.ones(len(values)), values / np.where(most > 0, most, 1.0)[:, None]
        return most * self.bound(Batch(scaled, -one, one, self.level * one, self.scale * one))


class PatchTaylor(TaylorCertificate):
    """The localized Rademacher certificate (24).

    Parameters
    ----------
    split : Decomposition
        The problem and the region.
    alpha : float
        The probability that one side fails.
    patch : float, optional
        The radius δ_a of the patches around a(v); by default 1/128 of the region's.
    moment, expected
        As for `TaylorCertificate`.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> bool(rc.paper.PatchTaylor(split, 0.01).upper(np.array([[0.4]]), sign=1)[0] < 0.1)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        patch: float | None = None,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        self.patch = split.radius / 128 if patch is None else patch
        check_positive(self.patch, "patch")
        stretch = math.hypot(*(j * split.radius ** (j - 1) for j in range(1, split.order + 1)))
        entropy = log_ball_net_size(split.dimension, self.patch / (split.radius * stretch))
        super().__init__(split, alpha, scalar.rademacher, entropy, moment, expected=expected)
        self._whole_jet = math.hypot(*rademacher_ceiling(self._row_jets))
        """An upper bound on the paper's M̂_J."""

    def _upper(self, values: Floats, lengths: Floats) -> Floats:
        average = rademacher_ceiling(values) + 2 * self.patch * self._whole_jet
        oscillation = 2 * self.jet_norm * (feature_norm(lengths, self.split.order) + 2 * self.patch)
        level = np.full(len(values), self.level)
        return values.mean(axis=1) + rademacher_radius(average, self.n, oscillation, level)


class GlobalTaylor(TaylorCertificate):
    """One Rademacher radius for the whole region: (6), (7), (16), (17), (21) and (22).

    Parameters
    ----------
    split : Decomposition
        The problem and the region.
    alpha : float
        The probability that one side fails.
    draws, rng
        How many vectors of random signs to average over, and their seed.
    moment, expected
        As for `TaylorCertificate`.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> bool(rc.paper.GlobalTaylor(split, 0.01).upper(np.array([[0.4]]), sign=1)[0] < 0.1)
    True
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        draws: int = DRAWS,
        rng: Seed = 0,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        super().__init__(
            split,
            alpha,
            scalar.rademacher,
            0.0,
            moment,
            expected=expected,
            needs_range=not expected,
        )
        region = split.region
        # Degrees that a supremum over the vertices does not cover get Jensen's upper bound.
        listed = split.order if isinstance(region, Finite) else int(isinstance(region, Hull))
        powers = split.radius ** np.arange(listed + 1.0, split.order + 1)
        self.average = float(powers @ rademacher_ceiling(self._row_jets[listed:]))
        if isinstance(region, Finite | Hull):
            signs = draw_signs(self.n, draws, rng)
            suprema = [
                signed_suprema(self._values(region.vertices[chunk], listed), signs)
                for chunk in split.chunks(len(region.vertices))
            ]
            self.average += float(np.max(suprema, axis=0).mean())
        oscillation = 0.0 if expected else 2 * float(self._limits.jet_bound(split.radius))
        self.radius = rademacher_radius(self.average, self.n, oscillation, self.level)

    def _upper(self, values: Floats, lengths: Floats) -> Floats:
        return values.mean(axis=1) + self.radius
