"""A blend's first pass over a holdout: the guard's limits, and what steers the search."""

from dataclasses import dataclass

import numpy as np

from riskcert.bounds.summary import dot
from riskcert.core.types import Floats
from riskcert.data.table import Chunk
from riskcert.gating.measure import GuardLimits, Measure, Measured
from riskcert.gating.policy import Policy
from riskcert.gating.subsample import Subsample
from riskcert.metrics.predictions import Predictions


@dataclass(frozen=True)
class FirstPassStats:
    """`totals` holds the total weight and then each model's total loss.

    It and `subsample` are kept only if the main metric has a loss of each row. `guessed` holds the
    summaries of any updates that were measured on the way, in the hope that the search picks them.
    """

    rows: int
    guard: GuardLimits
    totals: Floats
    subsample: Subsample | None
    guessed: Measured | None

    @classmethod
    def of(cls, policy: Policy, guess: Measure | None, chunk: Chunk) -> "FirstPassStats":
        rows, loss = policy.reader.rows(chunk), policy.main.loss
        predictions = Predictions(rows, policy.setup)
        guessed = guess.of(predictions) if guess else None
        guard = GuardLimits.of(predictions)
        if loss is None:
            return cls(len(rows.y), guard, np.zeros(0), None, guessed)
        weights = rows.weights_or_ones()
        if rows.groups is not None and not policy.setup.pooled:
            weights = weights / np.bincount(rows.groups)[rows.groups]
        y = predictions.targets(loss)
        focused = [predictions.focused(loss, i) for i in (None, *range(len(rows.candidates)))]
        losses = (dot(weights, loss.focused_value(y, values)) for values in focused)
        totals = np.array([weights.sum(), *losses])
        return cls(len(y), guard, totals, Subsample.of(weights, y, focused), guessed)

    def __add__(self, other: "FirstPassStats") -> "FirstPassStats":
        return FirstPassStats(
            self.rows + other.rows,
            self.guard + other.guard,
            self.totals + other.totals,
            self.subsample and other.subsample and self.subsample + other.subsample,
            self.guessed and other.guessed and self.guessed + other.guessed,
        )
