"""What is fixed before a metric sees any row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from riskcert.core.types import REAL_LINE, Interval
from riskcert.data.classes import ClassReading
from riskcert.metrics.losses import Loss

Feature = Literal["blend", "groups", "weights", "slices", "guard", "per", "strata", "watch"]
"""What a metric may be combined with. `trim` applies to those metrics that are means."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The form of the rows, and what the user declared of the population.

    Attributes
    ----------
    features
        What the metric is combined with in this gate.
    width
        The number of values in each prediction, or None for a single one.
    model_names, thresholds
        The incumbent's and then each candidate's. There are no thresholds if none was given.
    guard
        The loss whose `max_loss_change` the guard limits, if there is a guard.
    pooled
        Whether the rows of all groups are pooled. Otherwise each group weighs the same.
    max_weight, max_per, max_group_size
        The declared maxima: infinite if undeclared, and 1 where they do not apply.
    support, max_change
        Declared for one loss only, so other metrics of the same gate get the defaults.
    finest
        About the smallest level at which a bound will be asked for.
    """

    features: frozenset[Feature] = frozenset()
    reading: ClassReading = field(default_factory=ClassReading)
    width: int | None = None
    model_names: Sequence[str] = ()
    thresholds: Sequence[float] = ()
    guard: Loss | None = None
    trim: bool = False
    pooled: bool = False
    max_weight: float = 1.0
    max_per: float = 1.0
    max_group_size: float = 1.0
    support: Interval = REAL_LINE
    max_change: float = math.inf
    target_range: Interval = REAL_LINE
    finest: float = 1e-6

    @property
    def class_count(self) -> int:
        return len(self.reading.classes or ()) or self.width or 2

    @property
    def max_unit_weight(self) -> float:
        """The most that the rows of one unit can weigh together."""
        return self.max_weight * self.max_group_size

    @property
    def guard_targets(self) -> Interval:
        """The targets over which the guard takes a row's largest change in loss."""
        return self.guard.possible_targets(self.target_range) if self.guard else self.target_range

    @property
    def guards_weights(self) -> bool:
        """Whether the guard must bound the weights too, for want of a declared maximum."""
        return self.guard is not None and math.isinf(self.max_weight)


@dataclass(frozen=True)
class Mixture:
    """An update as a metric sees it: each candidate's weight, by index, and any guard.

    `limits` are the guard's, for the same candidates. A `closed` guard also serves the rows at a
    limit. `tests` counts the tests that must all pass, which under a guard share some of their
    level (docs/proofs/gate.md).
    """

    weights: Mapping[int, float]
    limits: Mapping[int, float] = field(default_factory=dict)
    closed: bool = False
    tests: int = 1

    @property
    def null(self) -> bool:
        """Whether the guard leaves the incumbent's predictions as they are on every row."""
        return bool(self.limits) and not any(self.limits.values())
