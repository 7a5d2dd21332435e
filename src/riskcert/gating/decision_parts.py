"""The parts of a decision that a gate, a watch and a ledger build alike from their policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.core.criterion import Criterion, CriterionResult
from riskcert.data.units import Scope
from riskcert.gating.models import output_methods
from riskcert.gating.policy import Policy
from riskcert.gating.release import Guard, Release
from riskcert.metrics.setup import Mixture
from riskcert.report import advice, phrases
from riskcert.report.assumptions import assumptions, quantity


def decision_fields(policy: Policy, released: Mixture | None) -> dict[str, Any]:
    """The fields of a decision that no measurement affects, given what it releases."""
    return {
        "assumptions": assumptions_of(policy),
        "release": release_of(policy, released),
        "methods": output_methods(policy),
        "quantity": quantity(policy.main),
        "higher_is_better": policy.main.higher_is_better,
        "grouped": policy.columns.group is not None,
    }


def criterion_fields(policy: Policy, criterion: Criterion) -> dict[str, Any]:
    """The fields of a criterion's result that no measurement affects."""
    return {
        "metric": criterion.metric,
        "higher_is_better": policy.metrics[criterion.metric].higher_is_better,
        "demand": demand_of(policy, criterion),
        "is_requirement": bool(criterion.text),
        "is_relative": criterion.factor != 1,
    }


def assumptions_of(policy: Policy) -> tuple[str, ...]:
    said = assumptions(policy.columns, list(dict.fromkeys(policy.metrics.values())))
    return (*said, *map(advice.vouched_for, policy.settings.accept))


def release_of(policy: Policy, update: Mixture | None) -> Release:
    """What to serve for an update, or for None the incumbent."""
    setup, names = policy.setup, list(policy.columns.candidates)
    update = update or Mixture({})
    limits = {names[index]: limit for index, limit in update.limits.items()}
    return Release(
        policy.loss,
        {names[index]: weight for index, weight in update.weights.items()},
        Guard(limits, update.closed, setup.guards_weights) if limits else None,
        setup.guard_targets,
        setup.thresholds[1 + next(iter(update.weights), -1)] if setup.thresholds else None,
        setup.reading.plain or setup.reading.classes,
        classes[1] if len(classes := setup.reading.classes or ()) == 2 else None,
        setup.reading.predicts_labels,
        bool(setup.thresholds) or policy.judges_classes,
    )


def demand_of(policy: Policy, criterion: Criterion) -> str:
    """What a criterion demands, in words."""
    relative = None if criterion.slices else policy.settings.relative_margin
    words = phrases.demand(0.0 - criterion.offset, relative)
    return criterion.text or words + " on each slice" * bool(criterion.slices)


def result_of(
    policy: Policy,
    index: int,
    scope: Scope,
    risks: tuple[float, float],
    ends: Sequence[float],
    pooled: tuple[float, float] | None,
    **fields: Any,
) -> CriterionResult:
    """One criterion in the metric's own direction, from the incumbent's risk and the change in it,
    the bounds on that change, and both models' risks with all rows pooled."""
    criterion, (incumbent, change) = policy.criteria[index], risks
    metric = policy.metrics[criterion.metric]
    sign = metric.sign
    lower, upper = sorted(sign * end + 0.0 for end in ends)
    if pooled and np.allclose(pooled, (incumbent, incumbent + change), 1e-9, 0):
        pooled = None
    return CriterionResult(
        **criterion_fields(policy, criterion),
        title=metric.title,
        incumbent=sign * incumbent + 0.0,
        candidate=sign * (incumbent + change) + 0.0,
        change=sign * change + 0.0,
        lower=lower,
        upper=upper,
        per_row=pooled and (sign * pooled[0], sign * pooled[1]),
        slice=scope and f"{scope[0]} = {scope[1]}",
        **fields,
    )


def over_scopes(results: Sequence[CriterionResult]) -> CriterionResult:
    """The overall result, or for a criterion on each slice the weakest one with all the rest."""
    if results[0].slice is None:
        return results[0]
    weakest = max(results, key=lambda r: (not r.met, -r.lower if r.higher_is_better else r.upper))
    return replace(weakest, slices=tuple(results), left_out=max(r.left_out for r in results))


def missed_when_pooled(
    policy: Policy, results: Sequence[CriterionResult]
) -> CriterionResult | None:
    """Of the binding criteria's results, one that pooling the groups' rows would not support."""
    binding = (each for each in policy.criteria if each.binds)
    for criterion, result in zip(binding, results, strict=True):
        if policy.settings.average is None and result.per_row and not criterion.slices:
            old, new = (policy.metrics[criterion.metric].sign * value for value in result.per_row)
            if not new - old < criterion.allowed_change(old):
                return result
    return None
