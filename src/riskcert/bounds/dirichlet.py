"""Gaffke's bound: a quantile of the sample's mean under random Dirichlet weights."""

import math
from statistics import NormalDist

from riskcert.bounds.dirichlet_tail import Exceedance
from riskcert.bounds.summary import Summary
from riskcert.core.errors import AssumptionError
from riskcert.core.types import round_up

_SLACK = 2e-8  # The search stops once the log tail is this close below log alpha.


def dirichlet_upper(summary: Summary, high: float, alpha: float) -> float:
    """Upper confidence bound on the mean of observations that cannot exceed `high`.

    The 1 - alpha quantile of D₀·high + Σ Dᵢxᵢ for uniform Dirichlet D, never understated.

    Guarantee: P(true mean <= result) >= 1 - alpha (docs/proofs/mean.md).
    Checked: no observation exceeds `high`.
    Assumed: they are independent with one mean; `high` and `alpha` were fixed before seeing them.
    """
    if not summary.high <= high:
        raise AssumptionError(f"The value {summary.high!r} exceeds the declared limit {high!r}.")
    if summary.count == 0 or summary.low == high or math.isinf(high):
        return high
    target = math.log(alpha)
    failing, proved = summary.low, high
    threshold = rough_upper(summary, high, alpha)
    for _ in range(100):
        if not failing < threshold < proved:
            threshold = failing + (proved - failing) / 2
            if not failing < threshold < proved:
                break
        tail = Exceedance(summary, high, threshold).tail()
        if tail.log <= target:
            proved = threshold
            if tail.log >= target - _SLACK:
                break
        else:
            failing = threshold
        # Newton's step in log(high - threshold), in which the far tail is exactly linear.
        jump = (target - _SLACK / 2 - tail.log) / tail.rate if tail.rate > 0 else math.nan
        move = (high - threshold) * math.expm1(max(min(jump, 20.0), -20.0))
        if abs(move) < (ulp := math.ulp(threshold)):
            move = math.copysign(ulp, move)
        threshold -= move
    return min(round_up(proved), high)


def rough_upper(summary: Summary, high: float, alpha: float) -> float:
    """A quick guess at `dirichlet_upper`, for ranking candidates. It is not a bound."""
    if math.isinf(high):
        return high
    mean = summary.mean
    return mean + rough_radius(math.sqrt(summary.variance), high - mean, summary.count, alpha)


def rough_radius(deviation: float, headroom: float, n: float, alpha: float) -> float:
    """About how far `dirichlet_upper` lies above a mean that is `headroom` below the limit."""
    shift = headroom / (n + 1)
    normal = -NormalDist().inv_cdf(alpha) * deviation / math.sqrt(n + 2)
    far = -headroom * math.expm1(math.log(alpha) / max(n, 1))
    return min(shift + math.hypot(normal, max(far - shift, 0.0)), headroom)
