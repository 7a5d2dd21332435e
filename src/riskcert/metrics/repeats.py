"""pass@k, from several samples of each problem. See docs/proofs/rank.md."""

from typing import Self

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints
from riskcert.data.needs import UNIT, Needs
from riskcert.data.rows import Rows
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import Prediction
from riskcert.metrics.setup import Setup


class PassAtK(MeanMetric):
    """Each row is one sample of its group's problem, and passes if its score is 1."""

    names = ("pass@K",)
    higher_is_better = True
    value_range = UNIT
    supports = frozenset({"groups", "slices", "strata", "watch"})

    def __init__(self, k: float) -> None:
        if not (k >= 1 and float(k).is_integer()):
            raise InputError(f"The k of pass@k must be a whole number of samples, not {k:g}.")
        self.k = int(k)
        self.name = self.title = f"pass@{self.k}"

    def prepared(self, setup: Setup) -> Self:
        if "groups" not in setup.features or setup.pooled:
            raise InputError(
                f"{self.name} is an average over problems, each of which has several samples.",
                "Give each sample's problem as `groups`. If the problems differ in their number "
                "of samples, set `average` to groups.",
            )
        return super().prepared(setup)

    @property
    def needs(self) -> Needs:
        remedy = "A sample's score must be 1 if it passes, and from 0 to below 1 if it does not."
        return Needs(title=self.title, target="none", domain=UNIT, domain_remedy=remedy)

    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        """Every sample has its problem's value, which is thus the group's mean."""
        assert rows.groups is not None
        passed = np.bincount(rows.groups, prediction.values >= 1)
        return pass_at_k(np.bincount(rows.groups), passed, self.k)[rows.groups]


def pass_at_k(samples: Ints, passed: Floats | Ints, k: int) -> Floats:
    """For each problem, the chance that k of its samples, drawn without replacement, hold a pass.

    That is an unbiased estimate of the chance that k fresh samples hold one.
    """
    if (samples < k).any():
        raise InputError(
            f"pass@{k} needs at least {k} samples of every problem, but one has {samples.min()}.",
            "Draw more samples, or choose a smaller k.",
        )
    none_pass = np.ones(len(samples))
    for drawn in range(k):
        none_pass *= np.maximum(samples - passed - drawn, 0) / (samples - drawn)
    return 1 - none_pass
