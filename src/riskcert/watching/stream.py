"""`Stream`: what a watch keeps of one metric, with bounds that hold at every look together."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from riskcert.core.criterion import Criterion
from riskcert.core.types import Bools, Floats, Interval
from riskcert.data.units import Units
from riskcert.metrics.base import Metric
from riskcert.metrics.predictions import Predictions, Weights
from riskcert.watching.design import WatchDesign

M = TypeVar("M", bound=Metric)


@dataclass(frozen=True)
class Question(Generic[M]):
    """One criterion for every update of the design, overall or `in_slice`."""

    metric: M
    criterion: Criterion
    design: WatchDesign
    in_slice: bool


class Estimates(NamedTuple):
    """The incumbent's risk and each update's change in it; NaN where the metric is undefined."""

    incumbent: float
    changes: Floats


class Stream(ABC, Generic[M]):
    """The counterpart of the gate's `Evidence`. It is immutable, and holds only what is saved.

    Arrays have one entry for each update. Each statement is false, at all looks together, with at
    most the probability that its level gives. In a slice, that stays true if the level depends on
    all the rows up to and including the slice's first unit.
    """

    @classmethod
    @abstractmethod
    def start(cls, question: Question[M]) -> Self:
        """The stream before any row."""

    @classmethod
    def summarize(
        cls,
        metric: M,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[Any]:
        """As `Metric.summarize`, in the form that `after` takes."""
        return metric.summarize(predictions, weights, criterion, scopes)

    @abstractmethod
    def after(self, question: Question[M], summaries: Sequence[Any]) -> Self:
        """The stream with more rows, given as one summary for each update."""

    @abstractmethod
    def estimates(self, question: Question[M]) -> Estimates:
        """The values on the rows so far."""

    def pooled_estimates(self, question: Question[M]) -> Estimates | None:
        """With groups that weigh equally: the same if all rows were pooled instead."""
        return None

    @abstractmethod
    def bounds(self, question: Question[M], low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Lower bounds on the change in risk at the levels `low`, and upper ones at `high`."""

    @abstractmethod
    def tested(self, question: Question[M], low: Floats, high: Floats) -> tuple[Bools, Bools]:
        """Whether the criterion is proved to be met, and to be missed, where nothing is known to
        be `allowed`."""

    def allowed(self, question: Question[M], level: float) -> Interval | None:
        """Bounds on the largest change in risk that meets the criterion, if there are any."""
        criterion = question.criterion
        return Interval(criterion.offset, criterion.offset) if criterion.factor == 1 else None

    def gains(self, question: Question[M], levels: Floats) -> Bools:
        """Whether the change is negative."""
        return self.bounds(question, levels, levels)[1] < 0

    def harms(self, question: Question[M], levels: Floats) -> Bools | None:
        """Whether the change is positive, if the test behind the lower bound can tell more."""
        return None

    def looks_worse(self, level: float) -> Bools | None:
        """Whether a slice should hold back a release, though it is not proved worse."""
        return None


class ScaledStream(Stream[M]):
    """A stream that also bounds the update's risk less any `factor` times the incumbent's."""

    @abstractmethod
    def bounds(
        self, question: Question[M], low: Floats, high: Floats, factor: float = 1.0
    ) -> tuple[Floats, Floats]: ...

    def tested(self, question: Question[M], low: Floats, high: Floats) -> tuple[Bools, Bools]:
        lower, upper = self.bounds(question, low, high, question.criterion.factor)
        return upper <= question.criterion.offset, lower > question.criterion.offset
