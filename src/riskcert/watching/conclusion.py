"""From a watch's state to its decision, which is plain data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import CandidateBounds, SliceBounds
from riskcert.core.updates import STEPS
from riskcert.core.winner import pick_winner
from riskcert.data.units import Scope
from riskcert.gating.decision_parts import (
    decision_fields,
    missed_when_pooled,
    over_scopes,
    release_of,
    result_of,
)
from riskcert.report import advice
from riskcert.report import watching as words
from riskcert.watching.decision import WatchDecision
from riskcert.watching.evidence import Standing
from riskcert.watching.state import WatchState


def decision_of(state: WatchState) -> WatchDecision:
    """The decision at the latest look."""
    policy, evidence = state.policy, state.evidence
    fields = decision_fields(policy, None)
    fields["assumptions"] += (words.ARRIVAL,)
    undecided = WatchDecision(
        released=False,
        outcome="undecided",
        estimate=math.nan,
        lower=-math.inf,
        upper=math.inf,
        alpha=policy.settings.alpha,
        margin=policy.settings.margin,
        n=state.rows,
        **fields,
        incumbent_name=policy.columns.incumbent,
        burn_in=state.burnt,
        copies_skipped=state.copies,
        waiting=len(state.waiting or ()),
        first_waiting=state.waiting.first_missing if state.waiting else None,
        history=state.history,
    )
    if evidence is None or not evidence.units:
        note = words.burning_in(state.rows, state.burn_in, state.differing)
        return replace(undecided, notes=(note,))
    standing, design = Standing(evidence, policy), evidence.design
    main, names = standing.findings[None, 0], list(policy.columns.candidates)
    places = range(len(design.updates))
    winner = pick_winner(places, main.changes.item, standing.releasable.item)
    released = winner is not None and not state.doubt
    refused = standing.ruled_out.all() and not state.doubt
    closeness = [main.upper, ~standing.passes_overall, standing.ruled_out, design.null]
    place = int(np.lexsort(closeness)[0]) if winner is None else winner
    release = release_of(policy, design.mixture(design.updates[place]))
    criteria = [_result(standing, place, i) for i, c in enumerate(policy.criteria) if c.binds]
    if released and (doubtful := missed_when_pooled(policy, criteria)):
        raise advice.which_average(doubtful).replace(remedies=words.AVERAGE_REMEDIES)
    upper, margin = float(main.upper[place]), 0.0 - evidence.criteria[None, 0].least_allowed
    if margin == math.inf:  # The criterion has a test of its own, and no bound on its margin.
        margin = 0.0 - policy.criteria[0].allowed_change(main.incumbent)
    notes = [words.doubting(state.doubt)] if state.doubt else []
    if idle := [name for name, limit in zip(names, design.limits, strict=False) if not limit]:
        notes.append(words.never_served(idle))
    guard: dict[str, Any] = {"fallback_share": math.nan} if release.guard else {}
    if release.guard and evidence.fallbacks is not None:
        count = int(evidence.fallbacks[place])
        guard = {"fallback_rows": count, "fallback_share": count / evidence.guarded_rows}
    return replace(
        undecided,
        released=released,
        outcome="better" if released else "worse" if refused else "undecided",
        estimate=float(main.changes[place]),
        lower=float(main.lower[place]),
        upper=upper,
        margin=min(margin, 0.0 - upper) if released else margin,
        criteria=tuple(criteria),
        release=release if released else undecided.release,
        considered=release.weights,
        candidates={
            names[ray[0][0]]: _candidate(standing, index)
            for index, (ray, steps) in enumerate(design.updates)
            if len(ray) == 1 and steps == STEPS
        },
        slices=tuple(_slice(standing, place, scope) for scope in standing.slices),
        units=evidence.units,
        incumbent_risk=main.incumbent,
        estimates={
            (shown := _result(standing, place, index)).title: (shown.incumbent, shown.candidate)
            for index, each in enumerate(policy.criteria)
            if not each.binds
        },
        notes=tuple(notes),
        drifted=any(found.crossed.any() for found in standing.findings.values()),
        **guard,
    )


def _candidate(standing: Standing, place: int) -> CandidateBounds:
    found = standing.findings[None, 0]
    return CandidateBounds(
        estimate=float(found.changes[place]),
        lower=float(found.lower[place]),
        upper=float(found.upper[place]),
        proved=bool(standing.passes_overall[place]),
    )


def _slice(standing: Standing, place: int, scope: tuple[str, str]) -> SliceBounds:
    judge = standing.policy.judge_of(scope[0]) or 0
    found = standing.findings[scope, judge]
    return SliceBounds(
        column=scope[0],
        value=scope[1],
        n=standing.evidence.rows[scope],
        estimate=float(found.changes[place]),
        lower=float(found.lower[place]),
        upper=float(found.upper[place]),
        incumbent_risk=found.incumbent,
        meets_margin=bool(found.proved[place]) if judge else None,
        looks_worse=not judge and bool(standing.looks_worse((scope, 0))[place]),
    )


def _result(standing: Standing, place: int, index: int) -> CriterionResult:
    evidence, policy = standing.evidence, standing.policy

    def on(scope: Scope) -> CriterionResult:
        found, key, pooled = standing.findings[scope, index], (scope, index), None
        if policy.columns.group is not None and not policy.setup.pooled:
            rows = evidence.criteria[key].stream.pooled_estimates(evidence.question(policy, key))
            if rows and not math.isnan(rows.incumbent):
                pooled = rows.incumbent, rows.incumbent + float(rows.changes[place])
        return result_of(
            policy,
            index,
            scope,
            (found.incumbent, float(found.changes[place])),
            (float(found.lower[place]), float(found.upper[place])),
            pooled,
            met=bool(found.proved[place]),
            n=evidence.rows[scope],
            method=words.METHOD,
        )

    columns = policy.criteria[index].slices
    return over_scopes([on(s) for s in standing.slices if s[0] in columns] or [on(None)])
