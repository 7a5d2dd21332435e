"""The digest by which a ledger recognises a repeated call.

Ledgers keep it for good. So a setting enters it only where it differs from its default, which
leaves the digests of earlier calls as they were when a setting is added.
"""

import hashlib
import json
import math
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.core.types import REAL_LINE, Floats, Interval
from riskcert.core.updates import STEPS, Update
from riskcert.data.labels import canonical
from riskcert.data.table import Chunk, Table
from riskcert.gating.gate_table import first_pass, measure
from riskcert.gating.policy import Policy
from riskcert.gating.selection.reading import MISSING, PRIORITY, DrawnTable
from riskcert.gating.settings import Settings
from riskcert.ledger.digests import STAGE, Digests
from riskcert.metrics.losses import Loss
from riskcert.metrics.mean_loss import MeanLoss

_AS_SETTLED = ("metric", "named", "require", "threshold", "guard", "classes", "positive")
"""These enter as the policy resolved them, so that two spellings of one policy agree."""
_NOT_DECIDING = ("alpha", "show", "accept", "average")
"""`accept`, and an `average` over groups, only answer a question that stopped the same call."""
_BY_ROUND = ("rows", "sampling", "classes", "own loss", "own metrics")
"""What may differ between the rounds of one selection."""


def call_of(table: Table, policy: Policy, blind: bool, ids: str | None) -> str:
    """A digest of everything that decides a gate's verdict, except alpha.

    In blind mode it covers the `ids` too. Without them, rows of few different values are just a few
    counts, which a search could recover. For a selection, two words stand before it: what all the
    rounds of these models and settings share, and the round.
    """
    columns, settings, setup = policy.columns, policy.settings, policy.setup
    candidates, slices = (dict(sorted(c.items())) for c in (columns.candidates, columns.slices))
    single = {"target": columns.target, "group": columns.group, "weight": columns.weight}
    single |= {"per": columns.per, "strata": columns.strata}
    roles = {role: name for role, name in single.items() if name is not None}
    models = [columns.incumbent, *candidates.values()]
    places = [0, *(1 + list(columns.candidates).index(name) for name in candidates)]
    names = [*models, *slices.values(), *roles.values()]
    names += [columns.proxies[place] for place in places if columns.proxies]
    names += [PRIORITY, MISSING] * isinstance(table, DrawnTable) + [ids] * bool(blind and ids)  # type: ignore[list-item]
    call = _stated(settings) | {
        "loss": policy.main.name,
        "guard": setup.guard is not None,
        "classes": setup.reading.classes and list(map(canonical, setup.reading.classes)),
        "columns": [list(candidates), len(slices), list(roles)],
        "rows": Digests.of(table, columns).rows(names),
    }
    if columns.proxies:  # People's scores have gaps, so a metric is known by the judge's.
        policy = replace(policy, columns=columns.judged)
    if_any = {
        "criteria": settings.require and _criteria(policy, list(slices)),
        "thresholds": [setup.thresholds[place] for place in places if setup.thresholds],
        "orders": setup.reading.orders and list(map(setup.reading.orders.get, models)),
        "pooled": setup.pooled,
        "proxies": bool(columns.proxies),
        "sampling": isinstance(table, DrawnTable) and asdict(table.sampling),
        "own loss": _own_loss(table, policy),
        "own metrics": _own_metrics(table, policy),
        # In blind mode an unanswered question is a retain, so the answer makes a new call.
        "answers": blind and [*settings.accept, *filter(None, [settings.average])],
    }
    call |= {name: value for name, value in if_any.items() if value}
    if not isinstance(table, DrawnTable):
        return _digest(call)
    question = {name: value for name, value in call.items() if name not in _BY_ROUND}
    question["models"] = Digests(table.first_round).rows(models)
    return f"{table.draw}-{_digest(question)} {table.round} {_digest(call)}"


def _digest(call: dict[str, Any]) -> str:
    text = json.dumps(call, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _stated(settings: Settings) -> dict[str, Any]:
    """All the other settings are numbers, or pairs of numbers."""
    return {
        option.name: (np.asarray(value, float) + 0.0).tolist()
        for option in fields(Settings)
        if option.name not in (*_AS_SETTLED, *_NOT_DECIDING)
        and not np.array_equal(value := getattr(settings, option.name), option.default)  # type: ignore[arg-type]
    }


def _criteria(policy: Policy, slices: list[str]) -> list[Any]:
    """Requirements may come in any order, except for the one that ranks the updates."""
    first, *others = (
        [policy.metrics[c.metric].name, c.factor, c.offset, sorted(map(slices.index, c.slices))]
        for index, c in enumerate(policy.criteria)
        if c.binds or not index
    )
    losses = [each.name for each in policy.metrics.values() if isinstance(each, MeanLoss)]
    ranged = policy.settings.support is not None or policy.settings.max_change is not None
    guard = policy.setup.guard
    return [first, sorted(others), ranged and losses[:1], guard and guard.name]


def _own_loss(table: Table, policy: Policy) -> list[Any] | None:
    """Functions and `Loss` objects may differ under one name, so they are known by their values."""
    main = policy.main
    if isinstance(policy.settings.metric, str | None) or not isinstance(main, MeanLoss):
        return None
    losses = Digests(table).computed(
        policy.reader.request(STAGE), partial(_losses, policy, main.loss)
    )
    return [losses, _declared_ranges(policy, main.loss), main.loss.convex]


def _losses(policy: Policy, loss: Loss, chunk: Chunk) -> list[Floats]:
    rows = policy.reader.rows(chunk)
    candidates = dict(zip(policy.columns.candidates, rows.candidates, strict=True))
    models = [rows.incumbent, *(candidates[name] for name in sorted(candidates))]
    if policy.settings.blend:  # Losses can agree on the models and differ between them.
        models += [0.75 * rows.incumbent + 0.25 * values for values in models[1:]]
    return [loss.value(loss.encoded(rows.y), values) for values in models]


def _declared_ranges(policy: Policy, loss: Loss) -> str:
    """The ranges of a loss of one's own. Ledgers of format 1 fixed this text, to the letter."""
    settings, setup = policy.settings, policy.setup
    guarded, targets = setup.guard is not None, setup.target_range
    stated = settings.support is not None or settings.max_change is not None
    if loss.target == "none":
        predictions, values = loss.domain & setup.support, loss.bounds(setup.support)
    elif loss.target in ("real", "count") and not (guarded or stated):
        predictions, values = loss.domain & targets, loss.bounds(targets)
    else:
        predictions, values = loss.domain, loss.bounds(REAL_LINE) & setup.support
    if loss.target == "count":
        targets &= Interval(0.0, math.inf)
    return (
        f"Ranges(guarded={guarded}, "
        f"targets={Interval(-1.0, 1.0) if loss.target == 'sign' else targets!r}, "
        f"predictions={predictions!r}, values={values!r}, checks_values={loss.target != 'none'}, "
        f"change={min(values.width, setup.max_change)!r}, weight={setup.max_weight!r})"
    )


def _own_metrics(table: Table, policy: Policy) -> list[Any]:
    """A `Metric` class of the user's is known by what it declares, and by what it measures."""
    metrics = {index: policy.metrics[each.metric] for index, each in enumerate(policy.criteria)}
    own = {i: m for i, m in metrics.items() if not type(m).__module__.startswith("riskcert.")}
    if not own:
        return []
    whole = sorted(zip(policy.columns.candidates, policy.levels.lattice.vertices, strict=True))
    lengths = [STEPS, STEPS // 4] if policy.settings.blend else [STEPS]
    updates = [Update(vertex.ray, steps) for _, vertex in whole for steps in lengths]
    assessment, _ = first_pass(table, policy)
    measure(table, assessment, updates)
    found = []
    for index, metric in own.items():
        found.append(repr([metric.convex, getattr(metric, "value_range", None)]))
        for update in updates:
            choice = next(assessment.choices([update]))
            seen = assessment.evidence(choice, index)
            values = [seen.incumbent, seen.estimate, seen.standard_error] if seen.defined else []
            found += [f"{value:.8e}" for value in values]  # The last digits vary with row order.
    return found
