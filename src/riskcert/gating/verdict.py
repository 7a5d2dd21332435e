"""A gate's decision in plain language."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from riskcert.core.verdict import Listing, Verdict
from riskcert.report.phrases import bound_text, describe, interval_cells

if TYPE_CHECKING:
    from riskcert.core.decision import CandidateBounds, SliceBounds
    from riskcert.gating.decision import GateDecision
    from riskcert.gating.release import Release


class _Compared(Protocol):
    @property
    def candidates(self) -> "Mapping[str, CandidateBounds]": ...
    @property
    def margin(self) -> float: ...
    @property
    def quantity(self) -> str: ...
    @property
    def release(self) -> "Release": ...


def verdict(decision: "GateDecision") -> Verdict:
    if decision.released:
        headline = f"RELEASE {describe(decision.weights)}" + ", guarded" * bool(decision.guard)
        findings = _released(decision)
    else:
        headline = "RETAIN the incumbent"
        findings = _retained(decision)
    listings = [candidate_listing(decision, guarded=bool(decision._trial.limits))]
    if decision.slices:
        findings.append(_slice_rule(decision))
        listings.append(slice_listing(decision.slices, decision.considered))
    return Verdict(headline, findings, listings, decision.assumptions)


def _basis(decision: "GateDecision") -> str:
    rows = f"{decision.n:,} row{'s' * (decision.n != 1)}"
    if decision._trial.reader.columns.group is not None:
        rows += f" in {decision.units:,} group{'s' * (decision.units != 1)}"
    return f"with {100 * (1 - decision.alpha):.12g}% confidence from {rows}"


def proved_size(upper: float) -> str:
    if upper < 0:
        return f"better than the incumbent's by at least {bound_text(-upper, False, '')}"
    if upper == 0:
        return "no worse than the incumbent's"
    return f"at most {bound_text(upper, True, '')} worse than the incumbent's"


def _released(decision: "GateDecision") -> list[str]:
    size = proved_size(decision.upper)
    side = "better" if decision.estimate < 0 else "worse"
    seen = f"{abs(decision.estimate):.3g} {side} than" if decision.estimate else "equal to"
    findings = [
        f"Its {decision.quantity} on the population is proved {size}, {_basis(decision)}. On the "
        f"holdout it is {seen} the incumbent's {_incumbent(decision):.4g}."
    ]
    if decision.margin:
        findings.append(f"That meets the demand that it be {_demand(decision)}.")
    return [*findings, how_to_serve(decision.release, "any row of the holdout")]


def how_to_serve(release: "Release", limit: str, far: str = "") -> str:
    """The guard acts where the models disagree as `far` as on the row that set its `limit`."""
    if release.guard:
        far = far or ("more than" if release.guard.closed else "at least as much as")
        return (
            "Serve it through `apply`. Only the guarded predictor is certified: it keeps the "
            f"incumbent's prediction where the models disagree {far} on {limit}."
        )
    if release.requires_apply:
        return "Serve it through `apply`: the blend is certified, not its members."
    return "The candidate itself is certified, so it can ship as it is."


def _incumbent(decision: "GateDecision") -> float:
    return decision.incumbent_risk * (-1 if decision.release.loss.name == "score" else 1)


def _demand(decision: "GateDecision") -> str:
    return demand(decision.margin, decision._trial.settings.relative_margin)


def demand(margin: float, relative: float | None) -> str:
    size = f"{100 * abs(relative):g}% ({abs(margin):.3g})" if relative else f"{abs(margin):g}"
    if not (margin or relative):
        return "better"
    return f"better by at least {size}" if (relative or margin) > 0 else f"at most {size} worse"


def _retained(decision: "GateDecision") -> list[str]:
    trial = decision._trial
    if not trial.live:
        return ["Every candidate predicts just what the incumbent does on this holdout."]
    if decision.upper <= -decision.margin and (
        blocking := [s for s in decision.slices if s.blocks]
    ):
        why = (
            "proved worse" if blocking[0].meets_margin is None else "not proved to meet the margin"
        )
        return [
            f"{describe(decision.considered)} passes overall, {_basis(decision)}, but is {why} "
            f"on {_some([f'{s.column} = {s.value}' for s in blocking])}."
        ]
    findings = [
        f"No update is proved {_demand(decision)} in {decision.quantity}, {_basis(decision)}."
    ]
    worse = [name for name, bounds in decision.candidates.items() if bounds.proved_worse]
    if worse:
        findings.append(f"Proved worse than the incumbent: {_some(worse)}.")
    if math.isfinite(decision.rows_needed) and trial.settings.slice_margin is not None:
        findings.append("More rows may settle it; `plan` estimates how many the slices need.")
    elif math.isfinite(decision.rows_needed):
        more = max(decision.rows_needed - decision.n, 0.1 * decision.n, 10)
        findings.append(
            f"If the holdout's estimates are right, about {float(f'{more:.2g}'):,.0f} more rows "
            "would probably settle it. Gating again spends alpha again."
        )
        findings += _remedies(decision)
    elif len(worse) < len(decision.candidates):
        findings.append("No update looks good enough on the holdout, so more rows may not help.")
    return findings


def _remedies(decision: "GateDecision") -> list[str]:
    trial = decision._trial
    loss, grouped = trial.reader.loss, trial.reader.columns.group is not None
    if trial.tied & set(trial.live) and not grouped:
        return ["Most changed rows tie at the guard's limit, so `max_change` may need fewer rows."]
    if loss.guardable and not (trial.settings.blend or trial.limits or decision.margin < 0):
        return [
            "`guard=True` or `blend=True` may need far fewer, if you can serve through `apply`."
        ]
    return []


def _slice_rule(decision: "GateDecision") -> str:
    if decision._trial.settings.slice_margin is None:
        return "A slice that is proved worse blocks a release. That rule certifies no slice."
    margin = f"the slice margin of {decision._trial.settings.slice_margin:g}"
    if decision.released:
        return f"All {len(decision.slices)} slices in the holdout are proved to meet {margin}."
    passed = f"{sum(not bounds.blocks for bounds in decision.slices)} of {len(decision.slices)}"
    return f"{passed} slices pass {margin}; that is a proof only when all do."


def candidate_listing(decision: "_Compared", guarded: bool) -> Listing:
    def finding(bounds: "CandidateBounds") -> str:
        if not bounds.proved:
            return "proved worse" if bounds.proved_worse else "not proved"
        if decision.margin:
            return "meets the margin"
        return "proved better" if bounds.upper < 0 else "proved no worse"

    rows = [
        [
            name,
            *interval_cells(b.estimate, b.lower, b.upper),
            finding(b),
        ]
        for name, b in decision.candidates.items()
    ]
    scored = decision.release.loss.name == "score"
    title = f"{'Drop' if scored else 'Change'} in {decision.quantity} (negative is better)"
    title += ", each candidate behind its guard" * guarded
    return Listing(title, ["candidate", "estimate", "lower", "upper", "finding"], rows)


def slice_listing(slices: Sequence["SliceBounds"], weights: Mapping[str, float]) -> Listing:
    def finding(bounds: "SliceBounds") -> str:
        if bounds.meets_margin:
            return "passes"
        return (
            "proved worse"
            if bounds.proved_worse
            else "not proved"
            if bounds.blocks
            else "not proved worse"
        )

    rows = [
        [
            f"{s.column} = {s.value}",
            f"{s.n:,}",
            *interval_cells(s.estimate, s.lower, s.upper),
            finding(s),
        ]
        for s in slices
    ]
    header = ["slice", "rows", "estimate", "lower", "upper", "finding"]
    return Listing(f"Slices under {describe(weights)}", header, rows)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
