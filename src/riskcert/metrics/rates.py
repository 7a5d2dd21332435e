"""Metrics that are a mean of some value of the true and the predicted class."""

from typing import Any, ClassVar, Self

import numpy as np

from riskcert.core.arguments import number_in
from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats, Interval
from riskcert.data.labels import few, is_whole, positions
from riskcert.data.needs import UNIT, Needs
from riskcert.data.rows import Rows
from riskcert.metrics.base import Metric
from riskcert.metrics.losses.probabilities import ZeroOne
from riskcert.metrics.mean import MeanMetric, scaled
from riskcert.metrics.predictions import Prediction
from riskcert.metrics.setup import Mixture, Setup


class _Rate(MeanMetric):
    """The share of rows that are classified rightly if higher is better, and else wrongly."""

    value_range = UNIT

    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        return ((prediction.classes == rows.y) == self.higher_is_better).astype(float)


class ErrorRate(_Rate):
    names: ClassVar[tuple[str, ...]] = ("zero_one", "error_rate")
    name, title = "zero_one", "error rate"

    def prepared(self, setup: Setup) -> Self:
        metric = super().prepared(setup)
        metric.loss = None if setup.thresholds else ZeroOne()
        return metric

    @property
    def needs(self) -> Needs:
        return self.decision_needs(binary=False, labels="compared")


class Accuracy(ErrorRate):
    names = ("accuracy", "precision_micro", "recall_micro", "f1_micro", "recall_weighted")
    name, title, higher_is_better = "accuracy", "accuracy", True


class _RateOnClass(_Rate):
    of_some_rows = True
    true_class: int

    @property
    def needs(self) -> Needs:
        return self.decision_needs(binary=True)

    def counted(self, rows: Rows) -> Bools:
        return rows.y == self.true_class


class Recall(_RateOnClass):
    names = ("recall", "sensitivity", "tpr")
    name, title, higher_is_better, true_class = "recall", "recall", True, 1


class Specificity(_RateOnClass):
    names = ("specificity", "tnr")
    name, title, higher_is_better, true_class = "specificity", "specificity", True, 0


class FalsePositiveRate(_RateOnClass):
    names = ("fpr", "false_positive_rate")
    name, title, true_class = "fpr", "false-positive rate", 0


class FalseNegativeRate(_RateOnClass):
    names = ("fnr", "false_negative_rate")
    name, title, true_class = "fnr", "false-negative rate", 1


class CostMatrix(MeanMetric):
    """The mean cost of the predicted classes.

    By name, "cost:FP,FN" gives the costs of a false positive and of a false negative, and
    "cost:0,1,4/2,0,1/9,3,0" gives a whole matrix, row by row.

    Parameters
    ----------
    costs : array-like of shape (classes, classes)
        ``costs[i][j]`` is the cost of predicting class j for a row of class i, as in
        scikit-learn's confusion matrix. Of two classes, the negative one comes first. More
        classes are in the order of `classes`, or of a model's `classes_`, or else rising numbers.

    Examples
    --------
    >>> import riskcert as rc
    >>> y, old, new = [0, 1] * 50, [0.1, 0.3] * 50, [0.1, 0.8] * 50
    >>> result = rc.gate(y, old, {"new": new}, metric=rc.CostMatrix([[0, 1], [5, 0]])).criteria[0]
    >>> result.incumbent, result.candidate
    (2.5, 0.0)
    """

    names = ("cost:COSTS",)
    title = "mean cost"

    def __init__(self, costs: Any) -> None:
        try:
            self.costs = np.array(costs, dtype=float)
        except (TypeError, ValueError):
            self.costs = np.empty(0)
        size = len(self.costs) if self.costs.ndim else 0
        if size < 2 or self.costs.shape != (size, size) or not np.isfinite(self.costs).all():
            raise InputError(
                f"The costs must be a square matrix of numbers, not {costs!r}.",
                "Give a row for each true class and a column for each predicted class, or write "
                "cost:FP,FN for the costs of a false positive and of a false negative.",
            )
        self._ordered = self.costs  # In the order in which the predictions are read.
        self.name = "cost:" + "/".join(",".join(f"{c:.15g}" for c in row) for row in self.costs)
        self.value_range = Interval(float(self.costs.min()), float(self.costs.max()))

    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> Metric:
        lines = str(parameter).replace(";", "/").split("/")
        costs = [[number_in(pattern, cost) for cost in line.split(",")] for line in lines]
        if list(map(len, costs)) == [2]:
            costs = [[0.0, costs[0][0]], [costs[0][1], 0.0]]
        return cls(costs)

    def prepared(self, setup: Setup) -> Self:
        if setup.reading.classes and setup.class_count != len(self.costs):
            raise InputError(
                f"The costs are for {len(self.costs)} classes, but there are {setup.class_count}.",
                "Give a cost for every pair of classes, and name them all with `classes`.",
            )
        metric, classes = super().prepared(setup), setup.reading.classes or ()
        if len(classes) > 2:
            if not (setup.reading.stated or all(map(is_whole, classes))):
                raise InputError(
                    f"Nothing says which row of the costs is for which of {few(classes)}.",
                    "Give `classes`, in the order of the costs.",
                )
            order = positions(classes, setup.reading.stated or sorted(classes, key=int))
            metric._ordered = self.costs[np.ix_(order, order)]
        return metric

    @property
    def needs(self) -> Needs:
        return self.decision_needs(binary=len(self.costs) == 2)

    def change_range(self, update: Mixture) -> Interval:
        most = float(np.ptp(self.costs, axis=1).max())  # Both models face the same true class.
        return scaled(Interval(-most, most), self.setup.max_weight)

    def row_values(self, rows: Rows, prediction: Prediction) -> Floats:
        if prediction.classes.min() < 0:
            where = rows.locate(int(prediction.classes.argmin()))
            problem = f"The predicted label at {where} is not among the classes, so it has no cost."
            raise InputError(problem, "Name every class with `classes`.", where=where)
        return self._ordered[rows.y, prediction.classes]
