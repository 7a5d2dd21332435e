"""Metrics that are made from a mean loss by a root, an exponential or a ratio."""

import math
from typing import Self

import numpy as np

from riskcert.core.types import Floats, Interval
from riskcert.data.rows import Rows
from riskcert.metrics.base import Metric
from riskcert.metrics.losses.items import ItemLoss
from riskcert.metrics.losses.regression import Absolute, Squared
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.mean_evidence import Curve
from riskcert.metrics.mean_loss import MeanLoss
from riskcert.metrics.setup import Setup


class Root(Curve):
    def __call__(self, mean: float) -> float:
        return math.sqrt(mean)

    def rise(self, mean: float, change: float) -> float:
        return change / (math.sqrt(max(mean + change, 0.0)) + math.sqrt(mean)) if change else 0.0

    def linear_demand(self, factor: float, offset: float) -> tuple[float, float] | None:
        if factor and offset:
            return None
        return factor**2, offset * abs(offset)


class Exponential(Curve):
    def __call__(self, mean: float) -> float:
        return math.inf if mean > 700 else math.exp(mean)

    def rise(self, mean: float, change: float) -> float:
        return self(mean) * (math.inf if change > 700 else math.expm1(change)) if change else 0.0

    def linear_demand(self, factor: float, offset: float) -> tuple[float, float] | None:
        if factor and offset:
            return None
        return (1.0, math.log(factor)) if factor else (0.0, math.log(max(offset, 1e-300)))


class _Derived(MeanLoss):
    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> Metric:
        return cls()  # type: ignore[call-arg]


class RootMeanSquaredError(_Derived):
    names = ("rmse", "neg_root_mean_squared_error")
    curve = Root()

    def __init__(self) -> None:
        super().__init__(Squared())
        self.name, self.title = "rmse", "RMSE"


class WeightedPercentageError(_Derived):
    """The sum of the absolute errors over the sum of the targets' sizes."""

    names = ("wape",)
    supports = MeanMetric.supports

    def __init__(self) -> None:
        super().__init__(Absolute())
        self.name, self.title = "wape", "WAPE"

    def prepared(self, setup: Setup) -> Self:
        metric = super().prepared(setup)
        metric.max_denominator = setup.target_range.magnitude
        return metric

    def denominators(self, rows: Rows) -> Floats:
        return np.abs(rows.y)


class NegativeLogLikelihood(ItemLoss):
    name = "negative log-likelihood"
    domain = Interval(0.0, math.inf)


class Perplexity(_Derived):
    """The columns hold each document's negative log-likelihood in nats, and `per` its length."""

    names = ("perplexity",)
    curve = Exponential()

    def __init__(self) -> None:
        super().__init__(NegativeLogLikelihood())
        self.name = self.title = "perplexity"
        self.is_custom = False
