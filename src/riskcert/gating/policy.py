"""The user's whole question: the metrics, the criteria on them, and how to read the rows."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from riskcert.core.alpha import Levels
from riskcert.core.arguments import as_interval
from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.core.types import REAL_LINE
from riskcert.core.updates import Lattice
from riskcert.data.classes import ClassReading, read_classes
from riskcert.data.columns import Columns
from riskcert.data.needs import UNIT, Needs
from riskcert.data.rows import RowReader, shared_width
from riskcert.data.table import Table
from riskcert.gating.requirements import Requirement
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import as_metric
from riskcert.metrics.base import Metric
from riskcert.metrics.held_rows import RankMetric
from riskcert.metrics.losses import Loss
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.mean_loss import MeanLoss
from riskcert.metrics.setup import Feature, Setup
from riskcert.metrics.uncertified import CompanionAuc


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Everything that is settled before any update is measured. It holds no rows.

    The first of the `criteria` is overall, and ranks the updates. Those that do not bind are only
    measured. `metrics` holds each criterion's metric, prepared for this gate, by its name there.
    """

    columns: Columns
    settings: Settings
    setup: Setup
    criteria: tuple[Criterion, ...]
    metrics: Mapping[str, Metric]

    @classmethod
    def of(cls, table: Table, columns: Columns, settings: Settings) -> "Policy":
        """The policy for a holdout. What needs no rows is refused before any is read."""
        settings.check(columns)
        width = table.width(columns.incumbent)
        declared = cls.declared(columns, settings, width=width)
        shared_width(table, columns, needs := declared.needs)
        for metric in declared.metrics.values():
            if isinstance(metric, RankMetric):  # Most tables know their size without a pass.
                metric.can_hold(getattr(table, "rows", None) or 0)
        reading = read_classes(table, columns, needs, settings.classes, settings.positive)
        return cls.declared(columns, settings, reading, width)

    @classmethod
    def declared(
        cls,
        columns: Columns,
        settings: Settings,
        reading: ClassReading = ClassReading(),  # noqa: B008
        width: int | None = None,
        watched: bool = False,
    ) -> "Policy":
        """The policy for rows that are read in a known way, by a gate or else by a watch."""
        requirements = list(map(Requirement.parse, settings.require))
        metrics = _named_metrics(settings, [each.metric for each in requirements])
        setup = _setup(columns, settings, list(metrics.values()), reading, width)
        if watched:
            setup = replace(setup, features=setup.features | {"watch"})
        main = next(iter(metrics.values()))
        unranked = [each for each in main.shown_with if each not in metrics]
        shown = [each for each in unranked if setup.features <= as_metric(each).supports]
        shown = [name for name in dict.fromkeys([*settings.show, *shown]) if name not in metrics]
        metrics = _prepared(metrics | {name: as_metric(name) for name in shown}, setup)
        criteria = _main_criteria(next(iter(metrics)), metrics, columns, settings)
        criteria += [_resolved(r.criterion(metrics[r.metric]), columns) for r in requirements]
        if criteria[0].slices:  # With requirements alone, the first one's metric ranks the updates.
            criteria.insert(0, Criterion(metric=criteria[0].metric, offset=math.inf))
        criteria += [Criterion(metric=name, offset=math.inf) for name in shown]
        policy = cls(
            columns=columns,
            settings=settings,
            setup=setup,
            criteria=tuple(criteria),
            metrics=metrics,
        )
        policy._check()
        return policy

    def with_companion(self) -> "Policy":
        """The policy that also shows the AUC, beside a threshold or a loss on probabilities."""
        metrics, companion = self.metrics.values(), CompanionAuc()
        wanted = any(isinstance(m, MeanLoss) and m.needs.probabilities for m in metrics)
        wanted = wanted or bool(self.setup.thresholds)
        possible = self.setup.class_count == 2 and self.setup.features <= companion.supports
        possible = possible and not self.setup.reading.ties
        if not (wanted and possible) or any(metric.name == companion.name for metric in metrics):
            return self
        criteria = (*self.criteria, Criterion(metric=companion.name, offset=math.inf))
        shown = {companion.name: companion.prepared(self.setup)}
        return replace(self, criteria=criteria, metrics={**self.metrics, **shown})

    @property
    def main(self) -> Metric:
        """The metric that ranks the updates."""
        return self.metrics[self.criteria[0].metric]

    @property
    def judges_classes(self) -> bool:
        """Whether any metric is about the predicted class, and not only about scores."""
        return any(metric.needs.labels != "never" for metric in self.metrics.values())

    @property
    def has_two_classes(self) -> bool:
        return len(self.setup.reading.classes or ()) == 2

    @property
    def needs(self) -> Needs:
        needs = reduce(operator.and_, (metric.needs for metric in self.metrics.values()))
        if self.setup.thresholds:  # A threshold is for one class, even if no metric uses it.
            return replace(needs, binary=True, symmetric=False, thresholds=self.setup.thresholds)
        return needs

    @property
    def reader(self) -> RowReader:
        setup = self.setup
        return RowReader(
            columns=self.columns,
            needs=self.needs,
            reading=setup.reading,
            max_weight=setup.max_weight,
            max_per=setup.max_per,
        )

    @property
    def loss(self) -> Loss | None:
        """The loss that says how a release is served: the guard's, or else the strictest."""
        losses = [metric.loss for metric in self.metrics.values() if metric.loss]
        return self.setup.guard or min(losses, key=lambda loss: loss.domain.width, default=None)

    @property
    def levels(self) -> Levels:
        blend, first = self.settings.blend, self.criteria[0]
        nested = blend and first.any_gain and self.main.convex
        return Levels(
            self.settings.alpha,
            Lattice(len(self.columns.candidates), blend, nested),
            two_guards=self.setup.guard is not None and self.columns.group is None,
            has_requirements=any(criterion.binds for criterion in self.criteria[1:]),
        )

    @property
    def fixed_limits(self) -> Mapping[int, float]:
        """The guard's limits, if they were found on other rows than those of the gate."""
        return {}

    def _check(self) -> None:
        settings, setup, needs = self.settings, self.setup, self.needs
        if self.columns.target is None and needs.target != "none":
            raise InputError(
                f"The {needs.title} needs the true values.",
                "Give `y`.",
                "If the columns hold each item's result already, such as 1 for right and 0 for "
                "wrong, use the `metric` score, or loss if lower is better.",
            )
        if settings.blend and not any(map(self.demands_gain, self.criteria)):
            raise InputError(
                "With `blend=True`, something must demand a gain: otherwise a tiny weight of any "
                "model would pass.",
                "Gate the candidate as it is, or demand a gain with no negative margin.",
            )
        if setup.reading.predicts_labels and settings.blend:
            raise InputError(
                "Class labels cannot be blended.", "Give probabilities, or no `blend=True`."
            )
        if len(set(setup.thresholds)) > 1 and (settings.blend or setup.guard):
            raise InputError(
                "A blend or a guard mixes the models' scores, so it has one `threshold` for all.",
                "Give a single threshold, or gate the candidates as they are.",
            )
        if setup.thresholds and (needs.target != "class" or (setup.width or 2) != 2):
            raise InputError("A `threshold` is for the scores of a classifier of two classes.")
        binding = [(self.metrics[each.metric], each) for each in self.criteria if each.binds]
        if settings.trim and not any(isinstance(metric, MeanMetric) for metric, _ in binding):
            raise InputError(
                f"`trim=True` is for metrics that are a mean, and the {self.main.title} is not.",
                "Leave it out: this metric needs no range.",
            )
        for metric, criterion in binding:
            metric.check(criterion)
            _refuse_percentages(metric, criterion)

    def metric_of(self, index: int) -> Metric:
        """The metric of the criterion at this place."""
        return self.metrics[self.criteria[index].metric]

    def judge_of(self, column: str) -> int | None:
        """The criterion, if any, that says how much a column's slices may lose in the main metric.

        It is never the first, which is about the whole population.
        """
        for index, criterion in enumerate(self.criteria):
            if column in criterion.slices and self.metric_of(index) is self.main:
                return index
        return None

    def demands_gain(self, criterion: Criterion) -> bool:
        """Whether a model that equals the incumbent fails the criterion."""
        if criterion.offset > 0 or criterion.factor == 0:
            return False
        gain = 0 if criterion.factor == 1 else self.metrics[criterion.metric].relative_factor(1) - 1
        return (criterion.factor - 1) * gain >= 0


def _refuse_percentages(metric: Metric, criterion: Criterion) -> None:
    """Every model would meet "auc >= incumbent - 1", which is meant as one point."""
    is_share = not isinstance(metric, MeanMetric) or metric.value_range == UNIT
    is_loss = isinstance(metric, MeanLoss) and not metric.higher_is_better
    size = abs(criterion.offset)
    if size >= 1 and is_share and not is_loss and "per" not in metric.setup.features:
        raise InputError(
            f"The {metric.title} is at most 1, so a limit or margin of {size:g} says nothing.",
            f"For {size:g}%, write {size / 100:g}.",
        )


def _named_metrics(settings: Settings, required: Sequence[str]) -> dict[str, Metric]:
    """The main metric first. A requirement may name it, even if it is the user's own."""
    metrics, own = {}, settings.named or {}
    if settings.metric is not None:
        main = own.get(str(settings.metric)) or as_metric(settings.metric)
        metrics[settings.metric.strip() if isinstance(settings.metric, str) else main.name] = main
        metrics |= {name: main for name in required if name == main.name.partition(":")[0]}
    metrics |= {name: own.get(name) or as_metric(name) for name in required if name not in metrics}
    for metric in metrics.values():
        if metric.certified_by:
            raise InputError(
                f"No useful finite-sample bound is known for the {metric.title}, so a release "
                "cannot rest on it.",
                f"Gate on {metric.certified_by}, the nearest metric that can be certified, and "
                f"add {metric.name} to `show` to see its estimate.",
            )
    return metrics


def _setup(
    columns: Columns,
    settings: Settings,
    metrics: Sequence[Metric],
    reading: ClassReading,
    width: int | None,
) -> Setup:
    guard = _guard(settings, metrics, columns)
    pooled = settings.average == "rows" and bool(columns.group)
    used: dict[Feature, object] = {
        "blend": settings.blend,
        "groups": columns.group,
        "weights": columns.weight,
        "slices": columns.slices,
        "guard": guard or (settings.guard and any("guard" not in m.supports for m in metrics)),
        "per": columns.per,
        "strata": columns.strata,
    }
    return Setup(
        features=frozenset(feature for feature, value in used.items() if value),
        reading=reading,
        width=width,
        model_names=columns.models,
        thresholds=settings.thresholds(columns),
        guard=guard and guard.for_classes(width or 2),
        trim=settings.trim,
        pooled=pooled,
        max_weight=settings.max_weight or (math.inf if columns.weight else 1.0),
        max_per=settings.max_per or (math.inf if columns.per else 1.0),
        max_group_size=settings.max_group_size or (math.inf if pooled else 1.0),
        support=as_interval(settings.support, "`support`"),
        max_change=settings.max_change or math.inf,
        target_range=as_interval(settings.target_range, "`target_range`"),
        finest=settings.alpha * (1e-3 if settings.blend else 1.0) / max(len(columns.candidates), 1),
    )


def _guard(settings: Settings, metrics: Sequence[Metric], columns: Columns) -> Loss | None:
    """The first loss that has a guard, if one is asked for or is a blend's default."""
    losses = [metric.loss for metric in metrics if metric.loss and metric.loss.guardable]
    if settings.guard is None:
        stated = settings.support is not None or settings.max_change is not None or settings.trim
        possible = not columns.strata and all("guard" in metric.supports for metric in metrics)
        useful = [each for each in losses if each is metrics[0].loss or not each.domain.finite]
        losses = useful if settings.blend and possible and not stated else []
    return losses[0] if losses and settings.guard is not False else None


def _prepared(metrics: Mapping[str, Metric], setup: Setup) -> dict[str, Metric]:
    """`support` and `max_change` describe the first loss only. Equal metrics become one."""
    losses = [metric.loss.name for metric in metrics.values() if isinstance(metric, MeanLoss)]
    others = replace(setup, support=REAL_LINE, max_change=math.inf)
    prepared: dict[tuple[type, str], Metric] = {}
    for metric in metrics.values():
        described = isinstance(metric, MeanLoss) and metric.loss.name == losses[0]
        if (key := (type(metric), metric.name)) not in prepared:
            prepared[key] = metric.prepared(setup if described else others)
    return {name: prepared[type(metric), metric.name] for name, metric in metrics.items()}


def _main_criteria(
    name: str, metrics: Mapping[str, Metric], columns: Columns, settings: Settings
) -> list[Criterion]:
    if settings.metric is None:
        return []
    relative, each = settings.relative_margin, settings.slice_margin
    factor = metrics[name].relative_factor(relative) if relative else 1.0
    if abs(relative or 0) >= 1:
        raise InputError(
            f"`relative_margin` is a share of the incumbent's value, so it cannot be {relative}.",
            "For a gain of 1%, give 0.01. For at most 1% worse, give -0.01.",
        )
    criteria = [Criterion(metric=name, factor=factor, offset=0.0 - settings.margin)]
    if each is not None and columns.slices:
        criteria.append(Criterion(metric=name, offset=0.0 - each, slices=tuple(columns.slices)))
    return criteria


def _resolved(criterion: Criterion, columns: Columns) -> Criterion:
    """The criterion with its slice column named as the holdout names it."""
    if not criterion.slices or criterion.slices[0] in columns.slices:
        return criterion
    wanted = criterion.slices[0]
    if len(alike := [name for name in columns.slices if name.lower() == wanted.lower()]) == 1:
        return replace(criterion, slices=tuple(alike))
    raise InputError(
        f"The requirement {criterion.text!r} names {wanted!r}, which is not among the `slices`.",
        f"Give that column, as in slices={{{wanted!r}: ...}}.",
    )
