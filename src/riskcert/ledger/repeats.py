"""Repeating an attempt at no cost. A repeat never releases anything that the attempt did not.

The gate may have changed since, and a second test of the same rows would be a second chance.
"""

import math
import operator
from functools import partial

import numpy as np

from riskcert.bounds import trimming
from riskcert.core.criterion import CriterionResult
from riskcert.core.types import Floats
from riskcert.data.table import Chunk, Table
from riskcert.gating.accounts import Attempt, Receipt
from riskcert.gating.conclusion import concluded
from riskcert.gating.decision import GateDecision
from riskcert.gating.decision_parts import (
    criterion_fields,
    decision_fields,
    release_of,
)
from riskcert.gating.gate_table import first_pass, gate_table, measure
from riskcert.gating.policy import Policy
from riskcert.gating.release import Guard
from riskcert.gating.selection.reading import DrawnTable
from riskcert.ledger.digests import STAGE
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.predictions import guarded_change
from riskcert.metrics.setup import Mixture
from riskcert.report.assumptions import quantity


def repeated(table: Table, policy: Policy, attempt: Attempt) -> GateDecision | None:
    """Today's decision on the update that the attempt released, or today's retain.

    None if today's gate would release something else instead. `policy` has the attempt's level.
    """
    again = gate_table(table, policy.columns, policy.settings)
    if not again.released or _as_entered(table, policy, attempt, again.weights, again.guard):
        return again
    if not attempt.weights or policy.columns.proxies or isinstance(table, DrawnTable):
        return None  # The search below takes the labelled rows to be a plain sample.
    assessment, rounds = first_pass(table, policy)
    for updates in rounds:
        measure(table, assessment, updates)
        for choice in assessment.choices(updates):
            release = release_of(policy, assessment.mixture(choice))
            if _as_entered(table, policy, attempt, dict(release.weights), release.guard):
                if policy.columns.slices:
                    measure(table, assessment, [choice.update], overall=False, by_slice=True)
                proved = assessment.passes_overall(choice) and assessment.passes_slices(choice)
                return concluded(assessment, choice, released=True) if proved else None
    return None


def _as_entered(
    table: Table, policy: Policy, attempt: Attempt, weights: dict[str, float], guard: Guard | None
) -> bool:
    """Whether this update is the one that the attempt released."""
    if weights != attempt.weights:
        return False
    if guard is None or not policy.levels.two_guards:
        return True
    if attempt.closed is not None:
        return guard.closed == attempt.closed
    # Format 1 closed the guard if most of the rows that some candidate changed were at its limit.
    excess = table.fold(policy.reader.request(STAGE), partial(_ties, policy, guard), operator.add)
    return guard.closed == bool((excess > 0).any())


def _ties(policy: Policy, guard: Guard, chunk: Chunk) -> Floats:
    """For each candidate, the rows at its limit less the other rows that it changes."""
    rows, setup = policy.reader.rows(chunk), policy.setup
    assert setup.guard is not None
    candidates, excess = dict(zip(policy.columns.candidates, rows.candidates, strict=True)), []
    weights = rows.weights if guard.weighted else None
    for name, limit in guard.limits.items():
        most = guarded_change(
            setup.guard, rows.incumbent, candidates[name], setup.guard_targets, weights
        )
        excess.append(2 * np.count_nonzero(most == limit) - np.count_nonzero(most))
    return np.array(excess, dtype=float)


def from_entry(policy: Policy, receipt: Receipt, rows: int, units: int) -> GateDecision:
    """A decision made of the ledger's entry and the settings, which no measurement can reach.

    Unless the ledger is blind, it is a retain. Every criterion is `met` after a release, and none
    after a retain. Groups are not counted for it: `units` only gives the share that is trimmed.
    """
    attempt, names = receipt.attempt, list(policy.columns.candidates)
    weights = dict(attempt.weights) if receipt.account.blind else {}
    trimmed = bool(weights) and policy.settings.trim
    unknown = dict.fromkeys(("incumbent", "candidate", "change", "lower", "upper"), math.nan)
    criteria = tuple(
        CriterionResult(
            **criterion_fields(policy, criterion),
            title=quantity(metric := policy.metrics[criterion.metric]),
            met=bool(weights),
            n=rows,
            # After a blind release, the total that is left is the level of its own bound.
            left_out=trimming.left_out(units, attempt.after.total)
            if trimmed and isinstance(metric, MeanMetric)
            else 0.0,
            **unknown,  # type: ignore[arg-type]
        )
        for criterion in policy.criteria
        if criterion.binds
    )
    update = Mixture({names.index(name): weight for name, weight in weights.items()})
    return GateDecision(
        released=bool(weights),
        estimate=math.nan,
        lower=math.nan,
        upper=math.nan,
        alpha=attempt.level,
        margin=0.0 - policy.criteria[0].allowed_change(math.nan),
        n=rows,
        units=0 if policy.columns.group else rows,
        criteria=criteria,
        **decision_fields(policy, update if weights else None),
        considered=weights,
        ledger=receipt,
    )
