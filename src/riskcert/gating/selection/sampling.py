"""How the labelled rows were drawn from the pool: all that a bound needs to know of the draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import Floats, Interval


class PriorityFloor(NamedTuple):
    """Each row's priority is at least `change` times the most harm that it could suffer under a
    metric, plus `level` times its weight if it has a level. A `level` of 0 leaves that unknown."""

    change: float
    level: float


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """A unit was drawn if its uniform number, over its priority, was below `cutoff`.

    The default describes rows that were labelled at random.

    Attributes
    ----------
    pool, set_aside, drawn
        The units that took part in the draw, those that did not, and those that were drawn.
    cutoff
        Infinite if every unit with a positive priority was drawn.
    covers
        By the metric's name. It is empty unless the predictions gave the priorities.
    steered_by
        The name of the metric, if a judge's scores in it gave the priorities. These are then 1
        plus the largest change that the judge sees in the unit, as a share of the most possible.
    judged
        A judge's values on the units that were not drawn, under the keys of `judged_key`.
    limits
        The guard's limit for each candidate, from units that took no part in the draw.
    fallback_shares
        For each candidate, the share of the pool's rows beyond its limit.
    slices
        The values of each slice column in the pool.
    reading
        What the priorities took the predictions to mean, as `meaning_of` gives it.
    alpha_share
        This round's part of alpha.
    """

    pool: int = 0
    set_aside: int = 0
    drawn: int = 0
    cutoff: float = math.inf
    covers: Mapping[str, PriorityFloor] = field(default_factory=dict)
    steered_by: str | None = None
    judged: Mapping[str, Summary] = field(default_factory=dict)
    limits: Mapping[int, float] = field(default_factory=dict)
    fallback_shares: Mapping[int, float] = field(default_factory=dict)
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    reading: str = ""
    alpha_share: float = 1.0

    @property
    def uniform(self) -> bool:
        """Whether the drawn units are a plain random sample."""
        return not self.covers and self.steered_by is None

    def chances(self, priorities: Floats) -> Floats:
        """Each drawn unit's chance of being drawn, up to a common factor if they are all equal."""
        return np.ones(len(priorities)) if self.uniform else np.minimum(self.cutoff * priorities, 1)

    @property
    def share(self) -> float:
        """An estimate of the mean of `chances` over the population."""
        return 1.0 if self.uniform else self.drawn / self.pool

    def share_bounds(self, alpha: float) -> Interval:
        """Bounds on that mean; each side fails with probability `alpha`."""
        if self.uniform:
            return Interval(1.0, 1.0)
        reached = self.drawn + math.isfinite(self.cutoff)
        low = 1 - _most_share(self.pool - reached, self.pool, alpha)
        return Interval(max(low - 2.0**-50, 0.0), _most_share(self.drawn, self.pool, alpha))


def judged_key(metric: str, candidate: int, factor: float) -> str:
    """The name of the judge's values of a candidate's risk less `factor` times the incumbent's."""
    return f"{metric} {candidate} {factor:.12g}"


def _most_share(count: int, total: int, alpha: float) -> float:
    """The Clopper-Pearson limit, which is Gaffke's on zeros and ones."""
    counts = np.array([total - count, count], dtype=float)
    sample = Summary(np.array([0.0, 1.0])[counts > 0], counts[counts > 0], None, math.inf)
    return dirichlet_upper(sample, 1.0, alpha)
