"""`Metric`: what it needs of each row, a mergeable summary, and bounds from that summary.

All values here are *risks*: the metric, negated if higher is better.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, Self

from riskcert.bounds.inversion import least_size
from riskcert.core.arguments import number_in
from riskcert.core.criterion import Criterion
from riskcert.core.errors import AssumptionError
from riskcert.core.types import REAL_LINE
from riskcert.data.needs import UNIT, LabelUse, Needs
from riskcert.data.units import Units
from riskcert.metrics.losses import Loss
from riskcert.metrics.predictions import Predictions, Weights
from riskcert.metrics.setup import Feature, Mixture, Setup

NAMED: dict[str, type["Metric"]] = {}
"""Every metric's names. Capitals at the end stand for a parameter, as in "ndcg@K"."""

_OPTIONS: Mapping[Feature, str] = {
    "blend": "`blend=True`",
    "groups": "`groups`",
    "weights": "`sample_weight`",
    "slices": "`slices`",
    "guard": "`guard=True`",
    "per": "`per`",
    "strata": "`strata`",
    "watch": "a watch",
}


class Metric(ABC):
    """A measure of a model on a population, with bounds on how an update changes it.

    To add a metric that is a mean over rows, subclass `MeanMetric` instead. A subclass that lists
    `names` can be asked for by any of them.

    Attributes
    ----------
    name, title : str
        The metric's own name, and its name in prose.
    higher_is_better : bool
        Its direction.
    supports : set of str
        What it may be combined with. Anything else is refused before a row is read.
    method : str
        The bound behind its proof, in a sentence for a report.
    convex : bool
        Whether each row's risk is convex in the prediction, which makes blends cheaper to prove.
    loss : Loss or None
        A loss of each row that steers the search for a blend, and that a guard can limit.
    certified_by : str or None
        For a metric that has no known bound, the nearest one that has.
    shown_with : tuple of str
        Metrics whose estimates a verdict shows beside this one's.

    Examples
    --------
    >>> import riskcert as rc
    >>> metric = rc.as_metric("neg_root_mean_squared_error")
    >>> isinstance(metric, rc.Metric), metric.title, metric.higher_is_better
    (True, 'RMSE', False)
    """

    names: ClassVar[tuple[str, ...]] = ()
    name: str
    title: str
    higher_is_better: bool = False
    supports: frozenset[Feature] = frozenset({"blend", "groups", "weights", "slices"})
    method: str = ""
    convex: bool = False
    loss: Loss | None = None
    certified_by: str | None = None
    shown_with: tuple[str, ...] = ()
    setup: Setup = Setup()

    def __init_subclass__(cls) -> None:
        NAMED.update(dict.fromkeys(vars(cls).get("names", ()), cls))

    @classmethod
    def named(cls, pattern: str, parameter: str | None) -> "Metric":
        """The metric that one of `names` stands for, with the text that replaced its capitals."""
        return cls() if parameter is None else cls(number_in(pattern, parameter))  # type: ignore[call-arg]

    def prepared(self, setup: Setup) -> Self:
        """A copy for one gate. A subclass may extend this, to refuse a setup or to adapt to it.

        It is called before the classes are known, and again afterwards.
        """
        if refused := sorted(setup.features - self.supports):
            raise AssumptionError(
                f"No valid bound is known for the {self.title} with {_OPTIONS[refused[0]]}.",
                "Choose another metric for it, or gate without it if the claim still suits you.",
            )
        prepared = copy.copy(self)
        prepared.setup = setup
        return prepared

    def check(self, criterion: Criterion) -> None:
        """Refuse a criterion that no sample could prove, for want of a declared range."""
        if math.isinf(self.setup.max_unit_weight):
            raise undeclared_weight(self.setup, trimmable=False)

    def relative_factor(self, margin: float) -> float:
        """The factor of a criterion that demands this share of the incumbent's value as a gain."""
        return 1 + margin if self.higher_is_better else 1 - margin

    @property
    def sign(self) -> float:
        """What turns the metric into a risk, and back."""
        return -1.0 if self.higher_is_better else 1.0

    @property
    @abstractmethod
    def needs(self) -> Needs:
        """What the metric needs of each row."""

    def score_needs(self) -> Needs:
        """The needs of a metric of any scores for two classes.

        Two columns must be probabilities: one of two logits does not rank rows as the model does.
        """
        return Needs(
            title=self.title,
            target="class",
            domain=UNIT if self.setup.width else REAL_LINE,
            domain_remedy=(
                "Two columns must be probabilities. For logits, give the positive class's less the "
                "other's; for other scores, give the one column that ranks the rows."
            )
            * bool(self.setup.width),
            matrix=True,
            binary=True,
        )

    def decision_needs(self, binary: bool, labels: LabelUse = "named") -> Needs:
        """The needs of a metric of predicted classes: labels, probabilities, or a threshold."""
        if self.setup.thresholds:
            return self.score_needs()
        return Needs(
            title=self.title,
            target="class",
            domain=UNIT,
            domain_remedy=(
                f"The {self.title} needs probabilities, not percentages or logits. For other "
                "scores, give the `threshold` above which a row is positive."
            ),
            matrix=True,
            binary=binary,
            labels=labels,
        )

    @abstractmethod
    def summarize(
        self,
        predictions: Predictions,
        weights: Weights,
        criterion: Criterion,
        scopes: Sequence[Units],
    ) -> list[Any]:
        """For each scope of one chunk, a summary of how the update compares with the incumbent.

        Summaries of different chunks must merge by `+`, to the same result in any order up to
        rounding, and they must pickle. A group is never split between chunks.
        """

    @abstractmethod
    def evidence(self, summary: Any, criterion: Criterion, update: Mixture) -> "Evidence":
        """What the merged summary of one scope shows."""


class Evidence(ABC):
    """What a sample shows about one update on one criterion.

    Each method that takes a `level` makes one statement that is false with at most that
    probability. A subclass sets `incumbent` and `estimate`, the incumbent's risk and the change
    in it, to NaN where the metric is undefined, and is then asked for nothing else.
    """

    criterion: Criterion
    incumbent: float
    estimate: float
    per_row: tuple[float, float] | None = None
    """With groups that weigh equally: the two models' risks if all rows were pooled instead."""
    fallback_share: float = 0.0
    """The share of the sample's rows that the guard gives to the incumbent."""

    @abstractmethod
    def find_upper(self, level: float) -> float:
        """An upper bound on the change in risk."""

    @abstractmethod
    def find_lower(self, level: float) -> float:
        """A lower bound on the change in risk."""

    @property
    @abstractmethod
    def standard_error(self) -> float:
        """That of `shortfall`. It only steers effort and forecasts."""

    def meets(self, level: float) -> bool:
        """Whether the criterion is proved. Override this to take factors other than 1."""
        return self.criterion.factor == 1 and self.upper(level) <= self.criterion.offset

    def proves_gain(self, level: float) -> bool:
        """Whether the change is negative. A `convex` metric's test must be nested along a ray."""
        return self.meets(level)

    def upper(self, level: float) -> float:
        if ("upper", level) not in self._bounds:
            self._bounds["upper", level] = self.find_upper(level) + 0.0
        return self._bounds["upper", level]

    def lower(self, level: float) -> float:
        if ("lower", level) not in self._bounds:
            self._bounds["lower", level] = self.find_lower(level) + 0.0
        return self._bounds["lower", level]

    @property
    def defined(self) -> bool:
        return not math.isnan(self.estimate)

    @property
    def shortfall(self) -> float:
        """By how much the estimate misses the criterion; negative if it meets it."""
        return self.estimate - self.criterion.allowed_change(self.incumbent)

    def rough_radius(self, level: float, growth: float = 1.0) -> float:
        """About how far below 0 `shortfall` must be for a proof, in a sample `growth` times as
        large. It is not a bound."""
        return -NormalDist().inv_cdf(level) * self.standard_error / math.sqrt(growth)

    def growth_needed(self, level: float, power: float = 0.8) -> float:
        """About how many times larger the sample must be for a proof, were the estimate true."""
        luck, low, high = NormalDist().inv_cdf(power) * self.standard_error, 1e-6, 1e9

        def enough(growth: float) -> bool:
            return self.rough_radius(level, growth) + luck / math.sqrt(growth) <= -self.shortfall

        if not (self.shortfall < 0 and enough(high)):
            return math.inf
        return least_size(enough, low, high)

    def looks_worse(self, level: float, overall: Self) -> bool:
        """Whether this slice should hold back a release. It need not be proved worse."""
        return self.lower(level) > 0

    def left_out(self, level: float) -> float:
        """The share of the population that `upper` and `meets` leave out, under `trim`."""
        return 0.0

    def meets_if_trimmed(self, level: float) -> bool:
        """Whether `trim` would have proved the criterion."""
        return self.meets(level)

    @cached_property
    def _bounds(self) -> dict[tuple[str, float], float]:
        return {}


TRIM_REMEDY = (
    "Use `trim=True`, which needs no range and serves the candidate as it is, but leaves the "
    "worst few rows of the population out of the claim."
)


def undeclared_weight(setup: Setup, trimmable: bool) -> AssumptionError:
    """The error for units that could weigh any amount."""
    if math.isinf(setup.max_group_size):
        problem = "When rows are pooled, one unseen group of huge size could reverse any verdict."
        remedy = "Declare `max_group_size`, a size that no group of the population can exceed."
    else:
        problem = "One unseen row with a huge weight could reverse any verdict."
        remedy = "Declare `max_weight`, a weight that no row of the population can exceed."
    return AssumptionError(problem, remedy, TRIM_REMEDY * trimmable)
