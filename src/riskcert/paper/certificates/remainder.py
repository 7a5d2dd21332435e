"""Certificates for the good-path remainder (section 3.3)."""

import math

import numpy as np

from riskcert.core.types import Floats
from riskcert.paper.certificates import scalar
from riskcert.paper.certificates.decomposition import Decomposition
from riskcert.paper.certificates.scalar import Batch, ScalarBound
from riskcert.paper.truncation import Moment


class RemainderCertificate:
    """Bounds the remainder |P R°_v| by α_m(v) times a bound on the mean of the envelope Γ.

    Parameters
    ----------
    split : Decomposition
        The problem and the region.
    alpha : float
        The probability that it fails.
    bound : callable or None
        A bound on one mean, which gives (30) or (33). With None, the declared limit (28) is used,
        which cannot fail.
    moment : Moment, optional
        A bound on a moment of Γ.
    expected : bool
        Make it hold in mean: (31) or (34).

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> X = np.linspace(-1, 1, 2000)[:, None]
    >>> problem = rc.LinearProblem(X, X[:, 0] > 0, [0.5], "hinge", norm_bound=1)
    >>> split = rc.paper.Decomposition(problem, rc.Ball(0.4))
    >>> rc.paper.RemainderCertificate(split, 0.01).size(np.array([[0.4]])).tolist()
    [0.0]
    """

    def __init__(
        self,
        split: Decomposition,
        alpha: float,
        bound: ScalarBound | None = scalar.bernstein,
        *,
        moment: Moment | None = None,
        expected: bool = False,
    ) -> None:
        self.split = split
        self._failure = 0.0
        limit, tail = float(split.limits.envelope), 0.0
        if bound is not None:
            limit, tail = scalar.truncate(limit, moment, bound, split.problem.n, -math.log(alpha))
        elif moment is not None:
            limit = min(limit, moment.bound ** (1 / moment.power))
        if math.isinf(limit):
            quantity = f"the loss's largest derivative of order {split.order + 1} in the step"
            remedy = split.problem.why_unbounded()
            raise scalar.unbounded("remainder", remedy, "remainder_moment", quantity)
        self.mean_envelope = limit
        if bound is None or limit == 0:
            return
        one, values = np.ones(1), np.minimum(split.row_limits.envelope, limit)
        batch = Batch(values[None], 0 * one, limit * one, -math.log(alpha) * one, 0 * one)
        self.mean_envelope = min(float(bound(batch)[0]), limit) + tail
        if expected:
            longest = split.remainder_scale(np.array([[split.radius]]))
            self._failure = alpha * limit * float(longest[0])

    def size(self, steps: Floats) -> Floats:
        return self.split.remainder_scale(steps) * self.mean_envelope + self._failure
