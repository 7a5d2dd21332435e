"""A metric as a ratio of two sums over rows, with what is known of a row before its label is.

All numerators are risks. See docs/proofs/select.md.
"""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riskcert.core.criterion import Criterion
from riskcert.core.errors import AssumptionError
from riskcert.core.types import Bools, Floats, Interval
from riskcert.data.rows import Rows
from riskcert.metrics.base import Metric
from riskcert.metrics.losses import Loss
from riskcert.metrics.losses.base import SteepLoss
from riskcert.metrics.mean import MeanMetric, scaled
from riskcert.metrics.mean_loss import MeanLoss
from riskcert.metrics.predictions import Prediction, Predictions, Weights
from riskcert.metrics.ratios import FBeta
from riskcert.metrics.setup import Mixture

MOST_ENUMERATED = 20
"""With up to this many classes, a row is tried under each label that it could have."""
_ROUNDING = 1e-12


class Combination(NamedTuple):
    """A value for each unit, as so many times each of its four terms."""

    numerator_change: float = 0.0
    denominator_change: float = 0.0
    numerator: float = 0.0
    denominator: float = 0.0

    def __neg__(self) -> "Combination":
        return Combination(*(-coefficient for coefficient in self))


def terms_of(metric: Metric, option: str) -> "MetricTerms":
    """The metric's terms. `option` names what needs them, for the error if it has none."""
    if isinstance(metric, MeanMetric):
        return MeanTerms(metric)
    if isinstance(metric, FBeta):
        return RatioTerms(metric)
    raise AssumptionError(
        f"{option} works with metrics that are a mean or a ratio of means, and the {metric.title} "
        "is neither.",
        "Choose another metric, such as log, brier, accuracy, recall, precision, f1 or mae.",
        "Label rows at random, and gate on those alone.",
    )


@dataclass(frozen=True)
class MetricTerms:
    """A row's *change* is what the update adds to its numerator, less any possible value of the
    metric times what it adds to its denominator. Its *level* is the incumbent's two terms."""

    metric: Metric

    def of(self, predictions: Predictions, weights: Weights) -> Floats:
        """Each row's weighted terms, in the order of `Combination`, with shape (4, rows)."""
        raise NotImplementedError

    def change_range(self, update: Mixture) -> Interval:
        """The range of a row's weighted change."""
        raise NotImplementedError

    @property
    def level_ranges(self) -> tuple[Interval, Interval]:
        """The ranges of a row's unweighted numerator and denominator."""
        raise NotImplementedError

    @property
    def is_ratio(self) -> bool:
        """Whether units differ in their denominators."""
        return True

    @property
    def loss(self) -> Loss | None:
        """The loss, if the metric is its mean and it bounds a row's change without the label."""
        return None

    def demand(self, criterion: Criterion) -> tuple[float, float] | None:
        """The criterion's factor and offset on the ratio itself, if it is linear in it."""
        return criterion.factor, criterion.offset

    @cached_property
    def of_classes(self) -> bool:
        """Whether the metric sees only the predicted class, as one that takes labels does."""
        plain = copy.copy(self.metric)
        plain.setup = replace(plain.setup, thresholds=())
        return plain.needs.labels != "never"

    @property
    def varies(self) -> bool:
        """Whether the predictions tell which rows can change most, as they do under a guard."""
        return self.loss is not None or self.of_classes or self.metric.setup.guard is not None

    @cached_property
    def _most_change(self) -> float:
        most = self.change_range(Mixture({0: 1.0})).magnitude
        return most / self.metric.setup.max_weight

    def most_harm(self, predictions: Predictions, index: int) -> Floats:
        """The most that each row's weighted change can be under one candidate, for any label."""
        rows, setup = predictions.rows, self.metric.setup
        if loss := self.loss:
            targets = loss.possible_targets(setup.target_range)
            most = loss.max_loss_change(rows.incumbent, rows.candidates[index], targets)
        elif self.of_classes:
            old, new = predictions.incumbent, predictions.of({index: 1.0})
            most = np.where(
                _may_differ(old, new, "blend" in setup.features), self._most_change, 0.0
            )
        else:
            most = np.full(len(rows.y), self._most_change)
        if (served := predictions.served({index: 1.0})) is not None:
            most = most * served
        return most if rows.weights is None else most * rows.weights

    def spread(self, update: Mixture) -> Interval:
        """The range of a row's change under an update, in units of its candidates' `most_harm`."""
        if not (loss := self.loss):
            return Interval(-1.0, 1.0)
        return Interval(-loss.gain_factor, sum(update.weights.values()) if loss.convex else 1.0)

    def level_sizes(self, predictions: Predictions) -> Floats:
        """Each row's weight, or 0 where no label could give it a level."""
        rows = predictions.rows
        return rows.weights_or_ones()

    def extremes(self, predictions: Predictions, weights: Weights) -> Floats:
        """The least and the most that each row's change can be, with shape (2, rows)."""
        most = np.max([self.most_harm(predictions, index) for index in weights], axis=0)
        return np.outer(self.spread(Mixture(weights)), most)

    def level_range(self, combination: Combination) -> Interval:
        """The range of the level's part of a combination, on a row of weight 1."""
        numerators, denominators = map(scaled, self.level_ranges, combination[2:])
        return Interval(numerators.low + denominators.low, numerators.high + denominators.high)

    def stretch(self, combination: Combination) -> float:
        """How many times a row's change the first two terms of a combination can add up to."""
        return combination.numerator_change

    def most(self, combination: Combination, update: Mixture) -> float:
        """The most that a combination can be on any unit."""
        setup = self.metric.setup
        change = scaled(self.change_range(update), self.stretch(combination)).high
        return (change + self._weighted(self.level_range(combination).high)) * setup.max_group_size

    def _weighted(self, most: float) -> float:
        return max(most, 0.0) * self.metric.setup.max_weight if self.is_ratio else most


def _may_differ(old: Prediction, new: Prediction, blended: bool) -> Bools:
    """The rows on which two models may predict different classes, or a blend may leave them.

    Which of two tied columns wins depends on the order of the classes, which a pool may not show.
    """
    if old.values.ndim == 1 or old.threshold is not None:
        differs = old.classes != new.classes
    else:
        differs = (_on_top(old.values) != _on_top(new.values)).any(axis=1)
    return differs | _near_a_tie(old) | _near_a_tie(new) if blended else differs


def _on_top(probabilities: Floats, slack: float = 0.0) -> Bools:
    return probabilities >= probabilities.max(axis=1, keepdims=True) * (1 - slack)


def _near_a_tie(prediction: Prediction) -> Bools:
    """Where rounding in a blend could change the class."""
    values, threshold = prediction.values, prediction.threshold
    if values.ndim == 2 and threshold is None:
        return (_on_top(values, _ROUNDING) != _on_top(values)).any(axis=1)
    return np.isclose(prediction.scores, 0.5 if threshold is None else threshold, _ROUNDING, 0)


class MeanTerms(MetricTerms):
    """A metric whose denominator is the same under every model."""

    metric: MeanMetric

    def of(self, predictions: Predictions, weights: Weights) -> Floats:
        metric, rows = self.metric, predictions.rows
        change, (before, sizes) = (
            metric.row_changes(predictions, weights),
            metric.sum_terms(predictions),
        )
        terms = np.array(np.broadcast_arrays(change, 0.0, before, 1.0 if sizes is None else sizes))
        return terms * metric.counted(rows) if metric.of_some_rows else terms

    def change_range(self, update: Mixture) -> Interval:
        return self.metric.change_range(update)

    @property
    def level_ranges(self) -> tuple[Interval, Interval]:
        most = self.metric.max_denominator
        return self.metric.risk_range, Interval(1.0, 1.0) if most is None else Interval(0.0, most)

    @property
    def is_ratio(self) -> bool:
        return self.metric.is_ratio or self.metric.of_some_rows

    @property
    def loss(self) -> Loss | None:
        if not (isinstance(self.metric, MeanLoss) and (loss := self.metric.loss).guardable):
            return None
        unbounded = not loss.possible_targets(self.metric.setup.target_range).finite
        return None if isinstance(loss, SteepLoss) and unbounded else loss

    def demand(self, criterion: Criterion) -> tuple[float, float] | None:
        return self.metric.linear_demand(criterion)

    def extremes(self, predictions: Predictions, weights: Weights) -> Floats:
        rows, setup = predictions.rows, self.metric.setup
        if not 0 < len(setup.reading.classes or ()) <= MOST_ENUMERATED:
            return super().extremes(predictions, weights)
        labelled = (replace(rows, y=np.full(len(rows.y), k)) for k in range(setup.class_count))
        tried = (Predictions(each, setup, predictions.limits, fixed=True) for each in labelled)
        changes = [self.of(each, weights)[0] for each in tried]
        return np.array([np.min(changes, axis=0), np.max(changes, axis=0)])

    def most(self, combination: Combination, update: Mixture) -> float:
        """A row's two risks may limit the combination more than its change does."""
        on_update = combination.numerator_change
        rest = combination._replace(numerator=combination.numerator - on_update)
        apart = scaled(self.metric.risk_range, on_update).high + self.level_range(rest).high
        apart = self._weighted(apart) * self.metric.setup.max_group_size
        return min(super().most(combination, update), math.inf if math.isnan(apart) else apart)


class RatioTerms(MetricTerms):
    """A share, such as precision, whose denominator depends on the model."""

    metric: FBeta

    def _row_terms(self, rows: Rows, prediction: Prediction) -> Floats:
        numerators, denominators = self.metric.row_terms(rows, prediction)
        return np.array([-numerators, denominators], dtype=float)

    @cached_property
    def _cells(self) -> Floats:
        """The two terms, by the true class and then the predicted one."""
        y, predicted = np.array([0, 0, 1, 1]), np.array([0.0, 1.0, 0.0, 1.0])
        rows = Rows(y=y, incumbent=predicted, candidates=(), slices={}, locate=str)
        return self._row_terms(rows, Prediction(predicted, are_labels=True)).reshape(2, 2, 2)

    def of(self, predictions: Predictions, weights: Weights) -> Floats:
        rows = predictions.rows
        before = self._row_terms(rows, predictions.incumbent)
        terms = np.vstack([self._row_terms(rows, predictions.of(weights)) - before, before])
        return terms if rows.weights is None else terms * rows.weights

    def change_range(self, update: Mixture) -> Interval:
        numerators, denominators = np.diff(self._cells)
        most = float(np.abs([numerators, numerators + denominators]).max())
        return scaled(Interval(-most, most), self.metric.setup.max_weight)

    @property
    def level_ranges(self) -> tuple[Interval, Interval]:
        numerators, denominators = self._cells
        return Interval(float(numerators.min()), 0.0), Interval(0.0, float(denominators.max()))

    def level_sizes(self, predictions: Predictions) -> Floats:
        sizes = super().level_sizes(predictions)
        if predictions.incumbent.are_labels and not self.metric.setup.reading.classes:
            return sizes
        return sizes * self._cells[1].any(axis=0)[predictions.incumbent.classes.clip(0, 1)]

    def stretch(self, combination: Combination) -> float:
        """A demand may ask for a ratio that lies outside [0, 1]."""
        if not (sign := combination.numerator_change):
            return 2 * combination.denominator_change
        ratio = combination.denominator_change / sign
        return sign * (1 + 2 * max(-ratio, ratio - 1, 0.0))
