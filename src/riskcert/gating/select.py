"""`select`: which rows of an unlabelled pool to label."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Ints, Seed
from riskcert.data.arrays import as_column
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.holdout import from_models, holdout
from riskcert.gating.selection.drawing import Keys, drawn_again, first_round
from riskcert.gating.selection.labels import spelled_ids
from riskcert.gating.selection.pool import target_kind
from riskcert.gating.selection.rounds import Rounds
from riskcert.gating.selection.selection import Selection
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import MetricLike


def select(
    incumbent: Any = None,
    candidates: Any = None,
    loss: MetricLike | None = None,
    *,
    metric: MetricLike | None = None,
    X: Any = None,
    budget: int | None = None,
    rounds: int | None = None,
    proxy: tuple[Any, Any] | None = None,
    steer: bool = False,
    ids: Any = None,
    rng: Seed = None,
    groups: Any = None,
    slices: Any = None,
    sample_weight: Any = None,
    per: Any = None,
    strata: Any = None,
    **settings: Any,
) -> Selection:
    """Draw the rows of an unlabelled pool whose labels say most about which model is better.

    Parameters
    ----------
    incumbent, candidates
        The models' predictions for the whole pool, as for `riskcert.gate`. Leave them out for
        per-item scores, which do not exist until the drawn items are run or rated.
    loss, metric : str, Metric, Loss or callable
        The main metric. It, and every metric in `require`, must be a mean or a ratio of means.
    X : array-like, optional
        The pool's features, if the incumbent and the candidates are models.
    budget : int, optional
        How many rows to label in the first round; with `groups`, how many groups. Without it, the
        whole pool is put in an order in which labelling or evaluation may stop early.
    rounds : int, optional
        The most rounds, each of `budget` rows and with an equal part of `alpha`. By default the
        first round has 90% of `alpha`, and each further round doubles the labels.
    proxy : (array-like, mapping), optional
        A judge's scores of the incumbent and of the candidates, on every item.
    steer : bool
        Draw the items on which the judge sees a difference up to twice as often.
    ids : array-like, optional
        Each row's id, by which labels may come back. For a benchmark, they list its items.
    rng : int or numpy.random.Generator, optional
        By default the seed is fresh, and it is recorded.
    groups, slices, sample_weight, per, strata, **settings
        As for `riskcert.gate`, and fixed from now on. `trim`, `strata` and `show` are refused.

    Returns
    -------
    Selection
        Label its `rows`, and pass the labels to its `gate`.

    Notes
    -----
    The draw is part of the proof (docs/proofs/select.md). Label every drawn row, and do not draw
    again for the same models because of what the labels showed.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> rng = np.random.default_rng(0)
    >>> new = rng.uniform(size=20_000)
    >>> old = np.where(rng.uniform(size=20_000) < 0.05, 0.5, new)
    >>> selection = rc.select(old, {"new": new}, metric="brier", budget=200, rng=0)
    >>> labels = rng.uniform(size=200) < new[selection.rows]
    >>> selection.gate(labels).released
    True
    """
    fixed = Settings.of(loss, metric=metric, **settings)
    schedule = Rounds(budget, rounds)
    named = {"groups": groups, "slices": slices, "sample_weight": sample_weight, "per": per}
    if X is not None:
        incumbent, candidates, fixed = from_models((), incumbent, candidates, X, fixed, named)
    table, columns, keys = _pool(
        fixed, incumbent, candidates, proxy=proxy, ids=ids, strata=strata, **named
    )
    selection = first_round(table, columns, fixed, schedule, steer, rng, keys)
    return replace(selection, redraw=partial(next_round, table, keys))


def next_round(
    table: Table | None, keys: Keys | None, selection: Selection, /, *models: Any, **columns: Any
) -> Selection:
    """`Selection.next_round`, from the pool that it holds or from the one given."""
    if models or columns:
        table, given, keys = _pool(selection.settings, *models, **columns)
        if replace(given, target=selection.columns.target) != selection.columns:
            raise InputError(
                "These are not the columns that the selection was drawn from.",
                "Give `next_round` the same predictions and columns that `select` got.",
            )
    if table is None or keys is None:
        raise InputError(
            "A selection that was loaded from a file does not hold its pool.",
            "Give `next_round` the same predictions and columns that `select` got.",
        )
    return replace(drawn_again(selection, table, keys), redraw=partial(next_round, table, keys))


def _pool(
    settings: Settings,
    incumbent: Any = None,
    candidates: Any = None,
    *,
    proxy: Any = None,
    ids: Any = None,
    **named: Any,
) -> tuple[Table, Columns, Keys]:
    """The arguments as a table. Per-item scores in a pool can only be a judge's."""
    per_item = target_kind(settings) == "none"
    if per_item and proxy is None and incumbent is not None:
        proxy = incumbent, candidates
    if proxy is not None and isinstance(proxy, Sequence) and len(proxy) == 2:
        incumbent, candidates = proxy
    elif per_item and ids is not None:
        incumbent = candidates = np.broadcast_to(np.nan, len(ids))
    if incumbent is None or candidates is None:
        raise InputError(
            "`select` needs a pool to draw from.",
            "Give the predictions of the `incumbent` and of the `candidates`.",
            "For per-item scores, list the items as `ids`, or give a judge's scores as `proxy`.",
        )
    table, columns = holdout(None, incumbent, candidates, ids=ids, proxy=proxy, **named)
    return table, columns, partial(_keys, ids, named.get("groups"))


def _keys(ids: Any, groups: Any, positions: Ints) -> tuple[list[str], dict[str, list[str]]]:
    def at(values: Any, name: str) -> list[str]:
        return spelled_ids(as_column(values, name)[positions], name)

    own = list(map(str, positions.tolist())) if ids is None else at(ids, "ids")
    return own, {} if groups is None else {"groups": at(groups, "groups")}
