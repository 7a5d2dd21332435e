"""From a gate's assessment to its decision, which is plain data."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from riskcert.bounds import trimming
from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import UNDEFINED, CandidateBounds, SliceBounds
from riskcert.core.deferred import Deferred
from riskcert.core.errors import InputError
from riskcert.core.updates import STEPS, Choice, Ray, Update
from riskcert.core.verdict import ScoreCurves
from riskcert.core.winner import pick_winner
from riskcert.data.units import Scope
from riskcert.gating.assessment import Assessment
from riskcert.gating.decision import BlendBand, GateDecision
from riskcert.gating.decision_parts import (
    decision_fields,
    missed_when_pooled,
    over_scopes,
    release_of,
    result_of,
)
from riskcert.metrics.base import Evidence, Metric
from riskcert.metrics.held_rows import HeldRows
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.score_curves import score_curves
from riskcert.metrics.setup import Mixture
from riskcert.report import advice, phrases


def concluded(
    assessment: Assessment, choice: Choice, released: bool, equal: Collection[str] = ()
) -> GateDecision:
    """The decision that describes this choice. The `equal` candidates repeat the incumbent."""
    policy, main = assessment.policy, assessment.evidence(choice)
    _refuse_unanswerable(assessment, choice)
    results = tuple(
        _result(assessment, choice, i) for i, c in enumerate(policy.criteria) if c.binds
    )
    if released and (doubtful := missed_when_pooled(policy, results)):
        raise advice.which_average(doubtful)
    upper, mixture = assessment.upper(choice), assessment.mixture(choice)
    margin = 0.0 - policy.criteria[0].allowed_change(main.incumbent)
    names, vertices = policy.columns.candidates, assessment.levels.lattice.vertices
    rays: dict[str | None, Ray] = {name: v.ray for name, v in zip(names, vertices, strict=True)}
    rays |= {None: choice.update.ray} if policy.settings.blend else {}
    candidates: Mapping[str, CandidateBounds] = Deferred(
        lambda: {
            name: partial(_candidate, assessment, v)
            for name, v in zip(names, vertices, strict=True)
        }
    )
    bands: Mapping[str | None, BlendBand] = Deferred(
        lambda: {name: partial(_band, assessment, ray, choice) for name, ray in rays.items()}
    )
    if len(assessment.updates) == 1:  # These bounds are known already.
        candidates, bands = dict(candidates), dict(bands)
    rows_needed = assessment.growth_needed() * assessment.rows[None]
    return GateDecision(
        released=released,
        estimate=main.estimate,
        lower=assessment.lower(choice),
        upper=upper,
        alpha=policy.settings.alpha,
        margin=min(margin, 0.0 - upper) if released else margin,
        n=assessment.rows[None],
        criteria=results,
        **decision_fields(policy, mixture if released else None),
        considered=release_of(policy, mixture).weights,
        candidates=candidates,
        bands=bands,
        level=assessment.levels.size(choice),
        slices=tuple(_slice(assessment, choice, scope) for scope in assessment.slices),
        units=assessment.units[None],
        incumbent_risk=main.incumbent,
        fallback_share=_fallback_share(assessment, choice) if mixture.limits else None,
        rows_needed=rows_needed,
        estimates=Deferred(partial(_estimates, assessment, choice)),
        curves=Deferred(partial(_curves, assessment, choice)),
        incumbent_name=policy.columns.incumbent,
        events=assessment.events if policy.has_two_classes else None,
        notes=(
            *map(advice.same_predictions, filter(equal.__contains__, names)),
            *(() if released else _advice(assessment, choice, math.isfinite(rows_needed))),
        ),
    )


def _fallback_share(assessment: Assessment, choice: Choice) -> float:
    """The share of all rows that fall back, where the main metric may count only one class."""
    policy, guard = assessment.policy, assessment.guard
    for index in (0, *assessment.indices(by_slice=False)):
        metric = policy.metric_of(index)
        if choice.closed or not getattr(metric, "of_some_rows", False):
            return assessment.evidence(choice, index).fallback_share
    assert guard  # A row at the limits of two candidates counts twice here.
    return min(float(guard.ties[list(choice.update.weights)].sum()) / assessment.rows[None], 1.0)


def _result(assessment: Assessment, choice: Choice, index: int) -> CriterionResult:
    policy = assessment.policy

    def on(scope: Scope) -> CriterionResult:
        evidence, ends = assessment.evidence(choice, index, scope), [-math.inf, math.inf]
        if evidence.defined:
            ends = [assessment.lower(choice, index, scope), assessment.upper(choice, index, scope)]
        return result_of(
            policy,
            index,
            scope,
            (evidence.incumbent, evidence.estimate),
            ends,
            evidence.per_row,
            met=assessment.meets(choice, index, scope),
            n=assessment.rows[scope],
            method=policy.metric_of(index).method,
            left_out=evidence.left_out(assessment.levels.size(choice)) if evidence.defined else 0.0,
        )

    result = over_scopes(list(map(on, assessment.scopes(index))))
    if policy.criteria[0].binds:
        return result
    # The verdict states the overall change too.
    overall = assessment.evidence(choice).left_out(assessment.levels.size(choice))
    return replace(result, left_out=max(result.left_out, overall))


def _estimates(
    assessment: Assessment, choice: Choice
) -> dict[str, Callable[[], tuple[float, float]]]:
    """The two models' values of each metric that is only shown."""

    def values(metric: Metric, evidence: Evidence) -> tuple[float, float]:
        old = evidence.incumbent
        return metric.sign * old, metric.sign * (old + evidence.estimate)

    found = {}
    for index, criterion in enumerate(assessment.policy.criteria):
        metric = assessment.policy.metrics[criterion.metric]
        if not criterion.binds and (evidence := assessment.evidence(choice, index)).defined:
            found[metric.title] = partial(values, metric, evidence)
    return dict(found)


def _curves(assessment: Assessment, choice: Choice) -> dict[str, Callable[[], ScoreCurves]]:
    """The curves of the two models' scores, if some metric has kept them."""
    policy, mixture = assessment.policy, assessment.mixture(choice)
    for index in range(len(policy.criteria)) if policy.has_two_classes else ():
        rows = assessment.summaries.get((None, choice.update, index))
        if isinstance(rows, HeldRows) and rows.has_classes(2):
            update = phrases.describe(release_of(policy, mixture).weights)
            return {
                f"{policy.columns.incumbent} (served today)": partial(score_curves, rows, None),
                update: partial(score_curves, rows, mixture),
            }
    return {}


def _slice(assessment: Assessment, choice: Choice, scope: tuple[str, str]) -> SliceBounds:
    evidence, level = assessment.evidence(choice, 0, scope), assessment.slice_level(choice)
    judge, lower, upper = assessment.policy.judge_of(scope[0]), -math.inf, math.inf
    if evidence.defined and judge is None:
        lower, upper = evidence.lower(level), evidence.upper(level)
    elif evidence.defined and judge is not None:
        lower, upper = (
            assessment.lower(choice, judge, scope),
            assessment.upper(choice, judge, scope),
        )
    return SliceBounds(
        column=scope[0],
        value=scope[1],
        n=assessment.rows[scope],
        estimate=evidence.estimate,
        lower=lower,
        upper=upper,
        incumbent_risk=evidence.incumbent,
        meets_margin=None if judge is None else assessment.meets(choice, judge, scope),
        looks_worse=judge is None and assessment.looks_worse(choice, scope),
    )


def _candidate(assessment: Assessment, update: Update) -> CandidateBounds:
    forms = list(assessment.choices([update]))
    proved = pick_winner(forms, assessment.estimate, assessment.passes_overall)
    choice = proved or assessment.closest([update])
    if not assessment.evidence(choice).defined:
        return UNDEFINED
    return CandidateBounds(
        estimate=assessment.estimate(choice),
        lower=assessment.lower(choice),
        upper=assessment.upper(choice),
        proved=proved is not None,
    )


def _band(assessment: Assessment, ray: Ray, considered: Choice) -> BlendBand:
    """All of a band's updates have one form of the guard, so that it is convex."""
    updates = sorted(update for update in assessment.updates if update.ray == ray)
    closed = (considered if ray == considered.update.ray else assessment.closest(updates)).closed

    def curve(value: Callable[[Choice], float]) -> np.ndarray:
        return np.array([0.0, *(value(Choice(update, closed)) for update in updates)])

    main = assessment.policy.main
    return BlendBand(
        toward=release_of(assessment.policy, Mixture(Update(ray).weights)).weights,
        weights=curve(lambda choice: choice.update.steps / STEPS),
        lower=curve(assessment.lower),
        estimate=curve(assessment.estimate),
        upper=curve(assessment.upper),
        convex=main.convex and not (main.setup.trim or getattr(main, "curve", None)),
    )


def _refuse_unanswerable(assessment: Assessment, choice: Choice) -> None:
    policy, level = assessment.policy, assessment.levels.size(choice)
    assessment.refuse_undefined(choice)
    incumbent = assessment.evidence(choice).incumbent
    if (policy.settings.relative_margin or 0) * policy.criteria[0].allowed_change(incumbent) > 0:
        raise InputError(
            f"The incumbent's {policy.main.title} is {policy.main.sign * incumbent:.3g}, and as a "
            "share of a negative value, `relative_margin` would point the wrong way.",
            "Use `margin`, or for values that are never positive declare a `support` up to 0.",
        )
    if policy.setup.trim and assessment.units[None] < (fewest := trimming.fewest_units(level)):
        units = "groups" if policy.columns.group else "rows"
        raise InputError(
            f"With {assessment.units[None]:,} {units}, `trim=True` would leave out "
            f"{trimming.left_out(assessment.units[None], level):.1%} of the population, and the "
            f"limit is {trimming.MOST_LEFT_OUT:.0%}.",
            f"Gate on at least {fewest:,} {units}.",
            "Declare a range instead.",
        )


def _advice(assessment: Assessment, choice: Choice, promising: bool) -> tuple[str, ...]:
    """What might have settled a retain."""
    policy, level = assessment.policy, assessment.levels.size(choice)
    limits, settings = assessment.limits, policy.settings
    if limits and not any(limits.values()):
        return (advice.NO_DIFFERENCE,)
    if not promising or assessment.passes_overall(choice):
        return ()
    overall = [assessment.evidence(choice, i) for i in assessment.indices(by_slice=False)]
    is_mean = isinstance(policy.main, MeanMetric)
    return advice.remedies(
        trim=not (settings.trim or limits) and all(e.meets_if_trimmed(level) for e in overall),
        ties=bool(assessment.levels.two_guards and choice.closed),
        guard=is_mean
        and bool(policy.main.loss and policy.main.loss.guardable)
        and not (settings.blend or limits or settings.trim or policy.criteria[0].offset > 0),
    )
