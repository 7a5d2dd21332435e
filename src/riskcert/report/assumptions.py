"""In plain words: what a gate certifies, and what it takes on trust."""

import math
from collections.abc import Iterator, Sequence

from riskcert.core.types import REAL_LINE
from riskcert.data.columns import Columns
from riskcert.metrics.base import Metric
from riskcert.metrics.losses.probabilities import Log
from riskcert.metrics.ratios import RatioMetric
from riskcert.metrics.setup import Setup

UNSEEN = "No model and no setting was chosen by looking at this holdout."
INDEPENDENT_ROWS = "Rows are independent draws from the population. If they are not, give `groups`."
TRIMMING = (
    "Trimming leaves out the part of the population that fares worst under the update, "
    "where harm may be of any size, and each criterion and slice leaves out its own part. "
    "That share counts rows or groups, which may hold any share of the weight. Where the "
    "size of a change depends on a second mean, as for a ratio or the RMSE, the largest "
    "values of that mean are left out too."
)


def quantity(metric: Metric) -> str:
    """The metric, with how it is averaged."""
    features = metric.setup.features
    words = "macro-averaged " * ("strata" in features) + "weighted " * ("weights" in features)
    words += metric.title
    if "groups" in features:
        words += " over all rows" if metric.setup.pooled else " per group"
    return words


def assumptions(columns: Columns, metrics: Sequence[Metric]) -> tuple[str, ...]:
    """`metrics` are those of one gate, prepared for it."""
    setup = metrics[0].setup
    said = [*_sampling(columns, setup), UNSEEN, *_classes(setup)]
    for metric in metrics:
        said += _declared(metric)
    return tuple(dict.fromkeys([*said, *_limits(setup)]))


def _sampling(columns: Columns, setup: Setup) -> Iterator[str]:
    if columns.group is None:
        yield INDEPENDENT_ROWS
    else:
        weigh = "by their mean weight" if columns.weight else "equally"
        yield (
            f"Rows that share a value of {columns.group!r} form a group, and groups are "
            "independent draws from the population. "
        ) + (
            "All their rows are pooled, so a large group counts for more."
            if setup.pooled
            else f"A row counts as its share of its group, so groups weigh {weigh}."
        )
    if columns.strata is not None:
        yield (
            f"Each value of {columns.strata!r} is a stratum with a population of its own, and its "
            "size was fixed beforehand. The strata weigh equally."
        )
    if columns.per is not None:
        yield f"Values are each row's total, and their sum is divided by that of {columns.per!r}."


def _classes(setup: Setup) -> Iterator[str]:
    classes, thresholds = setup.reading.classes or (), setup.thresholds
    if len(classes) == 2 and classes[1] != "1":
        what = (
            "The positive class is"
            if setup.reading.predicts_labels
            else "Predictions are for the class"
        )
        yield f"{what} {classes[1]!r}."
    elif len(classes) > 2 and classes != tuple(map(str, range(len(classes)))):
        yield f"Predictions list the classes as {', '.join(classes)}."
    if len(set(thresholds)) == 1:
        yield f"A row is positive when its score exceeds {thresholds[0]:g}."
    elif thresholds:
        each = ", ".join(
            f"{t:g} for {m}" for m, t in zip(setup.model_names, thresholds, strict=True)
        )
        yield f"A row is positive when its score exceeds {each}."


def _declared(metric: Metric) -> Iterator[str]:
    setup, loss, needs = metric.setup, metric.loss, metric.needs
    if needs.labels != "never" and not setup.reading.predicts_labels:
        classes, plain = setup.reading.classes or (), setup.reading.plain
        flipped = len(classes) == 2 and plain not in (None, classes)
        tie = repr(classes[0]) if flipped else "the earlier one"
        yield f"The most probable class is chosen, and a tie goes to {tie}."
    if isinstance(metric, RatioMetric) and setup.reading.predicts_labels and not needs.binary:
        yield (
            f"The population has these {setup.class_count:,} classes and no other. If it has "
            "more, name them all with `classes`."
        )
    if isinstance(loss, Log):
        yield f"Log loss is -log(p + {loss.floor:g}), for the true class's probability p."
    if loss and setup.support != REAL_LINE:
        value = "per-item value" if loss.target == "none" else f"row's {loss.name} loss"
        yield f"Every {value} in the population lies in {setup.support}."
    if loss and math.isfinite(setup.max_change):
        value = "value" if loss.target == "none" else f"{loss.name} loss"
        under = " under any candidate or blend" * ("blend" in setup.features)
        yield f"No row's {value} changes by more than {setup.max_change:g}{under}."
    if setup.target_range != REAL_LINE and needs.target == "number":
        both = " and prediction" * (needs.predictions != REAL_LINE)
        yield f"Every target{both} lies in {needs.targets}."


def _limits(setup: Setup) -> Iterator[str]:
    if "weights" in setup.features and math.isfinite(setup.max_weight):
        yield f"No row's weight exceeds {setup.max_weight:g}."
    elif setup.guards_weights:
        yield (
            "A row's weight is known when it is served, since the guard uses it. If weights depend "
            "on the label, declare `max_weight`."
        )
    if "per" in setup.features and math.isfinite(setup.max_per):
        yield f"No row's `per` exceeds {setup.max_per:g}."
    if setup.pooled and math.isfinite(setup.max_group_size):
        yield f"No group has more than {setup.max_group_size:,.0f} rows."
    if setup.trim:
        yield TRIMMING
