"""The words and the figure of a decision among candidates."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from riskcert.core.decision import ComparisonDecision
from riskcert.core.verdict import Verdict
from riskcert.report.listings import listings, worst_first
from riskcert.report.method import facts, method
from riskcert.report.phrases import (
    about,
    capitalized,
    confidence,
    describe,
    movement,
    proved_size,
    sample_size,
    share_text,
    some,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def verdict(decision: ComparisonDecision, serving: str) -> Verdict:
    """`serving` says how to serve a release."""
    if decision.released:
        headline = f"RELEASE {released_update(decision)}"
        findings = [*measured(decision), *proved(decision, basis(decision)), serving]
    else:
        headline = "RETAIN the incumbent"
        findings = _retained(decision)
    findings += [*decision.notes, *slice_rule(decision)]
    return with_details(decision, headline, findings)


def with_details(decision: ComparisonDecision, headline: str, findings: Sequence[str]) -> Verdict:
    """A verdict with the decision's tables and assumptions, and all that a report adds."""
    details = facts(decision), method(decision), decision.curves
    return Verdict(headline, findings, listings(decision), decision.assumptions, *details)


def released_update(decision: ComparisonDecision) -> str:
    """The update, with anything that narrows the claim."""
    words = describe(decision.weights) + ", guarded" * (decision.fallback_share is not None)
    if share := max((result.left_out for result in decision.criteria), default=0.0):
        units = "groups" if decision.grouped else "rows"
        words += f", trimmed: the claim leaves out the worst {share_text(share)} of {units}"
    return words


def basis(decision: ComparisonDecision) -> str:
    groups = decision.units if decision.grouped else None
    return f"with {confidence(decision.alpha)} from {sample_size(decision.n, groups)}"


def measured(decision: ComparisonDecision) -> list[str]:
    """Both models' values of the main metric on the holdout."""
    if math.isnan(decision.incumbent_risk + decision.estimate):
        return []
    sign = -1 if decision.higher_is_better else 1
    old, new = sign * decision.incumbent_risk, sign * (decision.incumbent_risk + decision.estimate)
    under = "" if decision.released else f" under {describe(decision.considered)}"
    where = "by a rough estimate from the drawn rows" if decision.labelling else "on the holdout"
    words = f"{capitalized(decision.quantity)} {movement(old, new)} {where}{under}."
    if decision.criteria and (pooled := decision.criteria[0].per_row):
        words += f" With all rows pooled it is {movement(*pooled)}, which is not certified."
    return [words]


def proved(decision: ComparisonDecision, basis: str) -> list[str]:
    """What a release proves."""
    results, upper = decision.criteria, decision.upper
    size = proved_size(upper, decision.higher_is_better)
    where = claimed_population(decision)
    demand = results[0].demand if results else "better"
    if len(results) > 1 or any(result.is_requirement for result in results):
        few = {1: repr(demand), 2: "both criteria"}
        count = few.get(len(results), f"all {len(results)} criteria")
        findings = [f"On {where} it is proved to meet {count}, {basis}."]
        if upper < 0:
            findings.append(f"Its {decision.quantity} is proved {size}.")
        return findings
    if results and results[0].is_relative:
        return [f"Its {decision.quantity} on {where} is proved {demand}, {basis}."]
    findings = [f"Its {decision.quantity} on {where} is proved {size}, {basis}."]
    return findings + [f"That meets the demand that it be {demand}."] * (demand != "better")


def claimed_population(decision: ComparisonDecision) -> str:
    """What a release makes its claim about, which trimming narrows."""
    trimmed = any(result.left_out for result in decision.criteria)
    return "the rest of the population" if trimmed else "the population"


def how_to_serve(decision: ComparisonDecision, limit: str | None, threshold: float | None) -> str:
    """Under a guard, `limit` says how far the models must disagree for it to act."""
    if limit:
        words = (
            "Serve it through `apply`. Only the guarded predictor is certified: it keeps the "
            f"incumbent's prediction where the models disagree {limit}."
        )
        if share := decision.fallback_share:
            words += f" That is so on {share_text(share)} of these rows."
        else:
            words += " None of these rows falls back."
    elif list(decision.weights.values()) != [1.0]:
        words = "Serve it through `apply`: the blend is certified, not its members."
    elif any(result.left_out for result in decision.criteria):
        words = "The candidate ships as it is. Nothing is claimed of the part that is left out."
    else:
        words = "The candidate itself is certified, so it can ship as it is."
    return words if threshold is None else f"{words} Its threshold is {threshold:g}."


def unmet(decision: ComparisonDecision) -> list[str]:
    """Why an update that passes the main criterion is not released."""
    reasons = []
    for result in decision.criteria:
        failed = [each for each in result.slices if not each.met]
        if undefined := [str(each.slice) for each in failed if math.isnan(each.change)]:
            reasons.append(f"its {result.title} is not defined on {some(undefined)}")
        places = [str(each.slice) for each in failed if not math.isnan(each.change)]
        if places or not (result.met or result.slices):
            demand = f"to meet '{result.demand}'" if result.is_requirement else "to meet the margin"
            reasons.append(f"it is not proved {demand}" + f" on {some(places)}" * bool(places))
    for worse, words in ((True, "it is proved worse"), (False, "it looks worse")):
        free = [s for s in decision.slices if s.meets_margin is None and s.blocks]
        if names := [f"{s.column} = {s.value}" for s in free if s.proved_worse == worse]:
            reasons.append(f"{words} on {some(names)}")
    return reasons


def _retained(decision: ComparisonDecision) -> list[str]:
    first, update = decision.criteria[0], describe(decision.considered)
    reasons = "; and ".join(unmet(decision))
    if first.is_requirement:
        findings = [f"{update} is not released: {basis(decision)}, {reasons}."]
    elif first.met:
        findings = [
            f"{update} passes overall in {decision.quantity}, {basis(decision)}, but {reasons}."
        ]
    else:
        findings = [
            f"No update is proved {first.demand} in {decision.quantity}, {basis(decision)}."
        ]
    findings = [*measured(decision), *findings]
    worse = [name for name, bounds in decision.candidates.items() if bounds.proved_worse]
    if worse:
        guarded = ", behind the guard" * (decision.fallback_share is not None)
        findings.append(f"Proved worse than the incumbent{guarded}: {some(worse)}.")
    if all(result.met for result in decision.criteria):
        return findings
    if decision.labelling:  # Its notes say what the next round is.
        return findings
    if math.isinf(decision.rows_needed):
        hopeless = "No update looks good enough on the holdout, so more rows may not help."
        return findings + [hopeless] * (len(worse) < len(decision.candidates))
    if any(result.slices for result in decision.criteria):
        return [*findings, "More rows may settle it; `plan` estimates how many the slices need."]
    more = max(decision.rows_needed - decision.n, 0.1 * decision.n, 10)
    return [
        *findings,
        f"If the holdout's estimates are right, about {about(more, 2)} more rows "
        "would probably settle it. Gating again spends alpha again.",
    ]


def slice_rule(decision: ComparisonDecision) -> list[str]:
    """What is claimed of the slices that no criterion covers."""
    free = [each for each in decision.slices if each.meets_margin is None]
    if not free or any(each.blocks for each in free):
        return []
    return [
        f"No slice was found to be worse in {decision.quantity}, which certifies no slice. To "
        "prove that each is safe, add a requirement 'for each' slice."
    ]


def figure(decision: ComparisonDecision, band: Mapping[str, Any] | None = None) -> "Figure":
    """Each candidate's interval, the band over the blend weight, and the slices."""
    from riskcert.report.plots.intervals import BandCurve, Whisker, draw_gate

    curve = None
    if band:
        marked = sum(decision.weights.values()) if decision.released else None
        lines: Sequence[Any] = [band[name] for name in ("weights", "lower", "estimate", "upper")]
        curve = BandCurve.of(describe(band["toward"]), lines, marked)
    return draw_gate(
        [
            Whisker(name, b.lower, b.estimate, b.upper, b.proved)
            for name, b in decision.candidates.items()
        ],
        curve,
        [
            Whisker(f"{s.column} = {s.value}", s.lower, s.estimate, s.upper, bool(s.meets_margin))
            for s in worst_first(decision.slices)
        ],
        threshold=-decision.margin if math.isfinite(decision.margin) else 0.0,
        quantity=decision.quantity,
        higher_is_better=decision.higher_is_better,
    )
