"""`rank`: who is provably above whom. See docs/proofs/rank.md."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from riskcert.bounds.ranking import step_down
from riskcert.core.errors import InputError
from riskcert.data.checks import check_same_model
from riskcert.data.clusters import check_dependence
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.checking import CheckedTable
from riskcert.gating.decision_parts import (
    assumptions_of,
)
from riskcert.gating.holdout import named, question
from riskcert.gating.pairs import Pairs
from riskcert.gating.policy import Policy
from riskcert.gating.ranking import Ranking
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import MetricLike
from riskcert.metrics.base import TRIM_REMEDY
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.mean_loss import GUARD_REMEDY
from riskcert.metrics.win_rate import WinRate
from riskcert.report.assumptions import quantity

MOST_MODELS = 100


def rank(
    models: Any,
    metric: MetricLike,
    *,
    y: Any = None,
    alpha: float = 0.05,
    groups: Any = None,
    average: Literal["rows", "groups"] | None = None,
    strata: Any = None,
    support: Sequence[float] | None = None,
    **options: Any,
) -> Ranking:
    """Prove who is above whom among models that were scored on the same rows.

    Guarantee: with probability at least 1 - alpha, every pair in `better` is in that order on the
    population, and every model's rank lies in its range. For a metric that is a mean, every pair
    that Bonferroni's correction would prove is proved.

    Parameters
    ----------
    models : mapping or data frame
        From 2 to 100 models' predictions or per-item scores, by name.
    metric : str, Metric, Loss or callable
        Any metric that `gate` can certify. Per-item values take "score" or "loss".
    y : array-like, optional
        The true values or labels, if the metric needs them.
    alpha : float, default 0.05
        The probability that any of the claims is false.
    groups, average, strata, support
        As for `gate`.
    **options
        Also as for `gate`: `sample_weight`, `per`, `threshold`, `classes`, `positive`, `accept`,
        and the other declared ranges. `trim` is refused, because two models can each beat the
        other once their worst rows are left out.

    Returns
    -------
    Ranking

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> difficulty = np.linspace(0, 1, 200)
    >>> scores = {"a": difficulty < 0.8, "b": difficulty < 0.61, "c": difficulty < 0.6}
    >>> ranking = rc.rank(scores, metric="score", support=(0, 1))
    >>> ranking.better
    [('a', 'b'), ('a', 'c')]
    >>> ranking.ranks
    {'a': (1, 1), 'b': (2, 3), 'c': (2, 3)}
    """
    if isinstance(models, list | tuple):
        raise InputError("Give the models by name, as in {'first': ..., 'second': ...}.")
    models = named(models, "model")
    check_rankable(len(models), options)
    given = {"groups": groups, "average": average, "strata": strata, "support": support}
    table, columns, settings = question(
        y, next(iter(models.values())), models, metric=metric, alpha=alpha, **given, **options
    )
    return rank_table(table, columns, settings)


def check_rankable(models: int, options: Mapping[str, Any]) -> None:
    """Refuse what needs no rows to be refused."""
    if not 2 <= models <= MOST_MODELS:
        raise InputError(f"A ranking takes from 2 to {MOST_MODELS} models, not {models:,}.")
    if options.get("trim"):
        raise InputError(
            "A ranking cannot use `trim=True`: two models can each beat the other once their "
            "worst rows are left out.",
            "Declare a range, with `support` or `max_change`.",
        )
    of_a_gate = ("require", "show", "margin", "relative_margin", "slice_margin", "blend", "guard")
    given = [name for name in of_a_gate if options.get(name)]
    if given := given + ["slices"] * (options.get("slices") is not None):
        raise InputError(f"A ranking takes no `{given[0]}`.", "Use a gate for that.")


def rank_table(
    table: Table, columns: Columns, settings: Settings, at_best: Mapping[str, str] | None = None
) -> Ranking:
    """`riskcert.rank` for rows from any source. The models are the candidates of `columns`.

    A model with missing scores has them at their worst in its own column, and at their best in
    its column of `at_best`.
    """
    names, at_best = list(columns.candidates), at_best or {}
    extra = {column: column for column in at_best.values()}
    columns = replace(columns, incumbent=columns.candidates[names[0]])
    policy = _policy(table, replace(columns, candidates={**columns.candidates, **extra}), settings)
    reader, metric = policy.reader, policy.main
    if "same-model" not in settings.accept and hasattr(table, "origin"):
        others = {name: columns.candidates[name] for name in names[1:]}
        check_same_model(table, replace(columns, candidates=others), policy.setup.thresholds[1:])
    # The first model is both the incumbent and a candidate, and that is no slip.
    vouched = replace(settings, accept=[*settings.accept, "same-model"])
    checked = CheckedTable(table, replace(policy, settings=vouched))
    rows = checked.fold(reader.request("Reading"), lambda chunk: [reader.rows(chunk)], operator.add)
    places = list(policy.columns.candidates)
    pairs = Pairs(policy, rows, [places.index(at_best.get(name, name)) for name in names])
    monotone = isinstance(metric, MeanMetric)
    above, level = step_down(pairs.risks, pairs.proves, settings.alpha, monotone)
    if "dependence" not in settings.accept and above.any():
        check_dependence(table, reader, pairs.closest_claims(), level)
    if settings.average is None and (reversed_pair := pairs.reversed_by_pooling(above)):
        winner, loser = (names[model] for model in reversed_pair)
        raise InputError(
            f"{winner} is better than {loser} when the groups weigh equally, but not when their "
            "rows are pooled, so it matters which average you mean.",
            "To weigh the groups equally, set `average` to groups.",
            "To pool the rows, set `average` to rows, and declare `max_group_size`.",
        )
    order = np.argsort(pairs.risks, kind="stable")
    return Ranking(
        better=[(names[i], names[j]) for i in order for j in order if above[i, j]],
        ranks={
            names[i]: (1 + int(above[:, i].sum()), len(names) - int(above[i].sum())) for i in order
        },
        values={names[i]: metric.sign * float(pairs.risks[i]) + 0.0 for i in order},
        title=metric.title,
        quantity=quantity(metric),
        higher_is_better=metric.higher_is_better,
        alpha=settings.alpha,
        level=level,
        n=sum(len(part.y) for part in rows),
        units=pairs.units,
        assumptions=assumptions_of(policy),
    )


def _policy(table: Table, columns: Columns, settings: Settings) -> Policy:
    """A gate's policy, with its summaries fine enough for the level of a ranking's tests."""
    if isinstance(threshold := settings.threshold, Mapping) and columns.incumbent not in threshold:
        first = threshold.get(next(iter(columns.candidates)), 0.5)
        settings = replace(settings, threshold={"incumbent": first, **threshold})
    try:
        policy = Policy.of(
            table, columns, replace(settings, alpha=settings.alpha / len(columns.candidates))
        )
    except InputError as error:
        raise error.without(TRIM_REMEDY, GUARD_REMEDY) from None
    if isinstance(policy.main, WinRate):
        raise InputError(
            "Head-to-head wins can go round in a circle, so they need not rank the models.",
            "Score every model against one baseline, and rank those scores with `metric` score.",
        )
    return policy
