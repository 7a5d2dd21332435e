"""The share of head-to-head comparisons with the incumbent that a model wins."""

import numpy as np

from riskcert.core.types import Floats, Interval
from riskcert.data.needs import UNIT, Needs
from riskcert.data.rows import Rows
from riskcert.metrics.mean import MeanMetric, scaled
from riskcert.metrics.predictions import Prediction
from riskcert.metrics.setup import Mixture


class WinRate(MeanMetric):
    """A model wins a row if its score is above the incumbent's there. A tie is half a win.

    The incumbent ties with itself, so its own win rate is one half.
    """

    names = ("win_rate",)
    name, title, higher_is_better = "win_rate", "win rate", True
    value_range = UNIT
    supports = MeanMetric.supports - {"blend", "guard"}
    needs = Needs(title=title, target="none")

    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        return (1 + np.sign(prediction.values - rows.incumbent)) / 2

    def change_range(self, update: Mixture) -> Interval:
        return scaled(Interval(-0.5, 0.5), self.setup.max_weight)
