"""A weighted risk is a weighted total divided by the mean weight, which has to be bounded too."""

from typing import NamedTuple

import numpy as np

from riskcert.bounds.mean_bounds import mean_bounds
from riskcert.core.types import Floats, Interval

WEIGHT_SHARE = 0.04
"""The part of alpha that bounds the mean weight, where there are weights."""

_LEAST = 1e-100


class MeanWeight(NamedTuple):
    """A unit's mean weight, on the sample and in the population. Without weights it is 1."""

    estimate: float = 1.0
    limits: Interval = Interval(1.0, 1.0)

    @classmethod
    def of(cls, weights: Floats, alpha: float) -> "MeanWeight":
        """From each unit's weight in [0, 1], spending `WEIGHT_SHARE` of alpha."""
        found = mean_bounds(np.minimum(weights, 1), (0, 1), alpha * WEIGHT_SHARE, "both")
        return cls(max(found.estimate, _LEAST), Interval(max(found.lower, _LEAST), found.upper))

    def divide(self, lower: Floats | float, upper: Floats | float) -> Floats:
        """Limits on a weighted mean as limits on the risk: each takes its less favourable end."""
        low, high = self.limits
        return np.array(
            [np.minimum(lower / low, lower / high), np.maximum(upper / low, upper / high)]
        )
