"""A watch's decision in plain language."""

from typing import TYPE_CHECKING

from riskcert.core.verdict import Verdict
from riskcert.report.comparison import how_to_serve, slice_rule
from riskcert.report.listings import listings
from riskcert.report.phrases import demand, describe, proved_size

if TYPE_CHECKING:
    from riskcert.watching.decision import WatchDecision


def verdict(decision: "WatchDecision") -> Verdict:
    state = decision._state
    if decision.released:
        headline = f"BETTER: release {describe(decision.weights)}"
        headline += ", guarded" * bool(decision.guard)
        findings = _better(decision)
    elif decision.stopped:
        headline, findings = "WORSE: retain the incumbent", _worse(decision)
    else:
        headline, findings = "UNDECIDED: retain the incumbent and keep watching", _open(decision)
    if state.book and (state.book.proved & state.book.refuted).any():
        findings.append(
            "One update was proved to pass at one look and to fail at another, so the rows have "
            "probably drifted or are sorted. It will not be released. Start a new watch."
        )
    if state.book and (
        idle := [
            n for n, top in zip(state.columns.candidates, state.limits, strict=False) if not top
        ]
    ):
        findings.append(
            f"Not tested: {', '.join(idle)} never differed from the incumbent during the burn-in, "
            "so the guard never lets it serve. Watch it on its own."
        )
    if state.copies:
        findings.append(f"Skipped {_rows(state.copies)} whose ids had already been counted.")
    findings += slice_rule(decision)
    if decision.slices and (margin := state.settings.slice_margin) is not None:
        findings.append(f"A release needs every slice seen so far to be proved {demand(margin)}.")
    return Verdict(headline, findings, listings(decision), decision.assumptions)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _basis(decision: "WatchDecision") -> str:
    rows = _rows(decision.n - decision.burn_in)
    if decision._state.columns.group is not None:
        rows += f" in {decision.units:,} groups"
    if decision.burn_in:
        rows += f" (after {decision.burn_in:,} that set the guard)"
    return f"with {100 * (1 - decision.alpha):.12g}% confidence over all looks, from {rows}"


def _demand(decision: "WatchDecision") -> str:
    return demand(decision.margin, decision._state.settings.relative_margin)


def _better(decision: "WatchDecision") -> list[str]:
    size = proved_size(decision.upper)
    findings = [f"Its {decision.quantity} on the population is proved {size}, {_basis(decision)}."]
    if decision.margin:
        findings.append(f"That meets the demand that it be {_demand(decision)}.")
    return [
        *findings,
        how_to_serve(
            decision, "over twice as much as on any row of the burn-in" * bool(decision.guard), None
        ),
    ]


def _worse(decision: "WatchDecision") -> list[str]:
    settings = decision._state.settings
    plain = not (settings.margin or settings.relative_margin or settings.slice_margin)
    finding = "worse than the incumbent" if plain else "to miss the margin"
    subject = "Every update" if settings.blend else "Every tested candidate"
    if len(decision.candidates) == 1 and not settings.blend:
        subject = next(iter(decision.candidates))
    book, where = decision._state.book, ""
    if book and not (book.refuted | book.design.null).all():
        where = ", overall or on some slice" if book.refuted.any() else " on some slice"
    found = f"{subject} is proved {finding} in {decision.quantity}{where}, {_basis(decision)}."
    bar = -(settings.slice_margin or 0.0)
    if decision.upper < 0 and (failed := [s for s in decision.slices if s.lower > bar]):
        names = ", ".join(f"{s.column} = {s.value}" for s in failed[:3]) + ", ..." * bool(
            failed[3:]
        )
        found += f" Overall {describe(decision.considered)} is better; it fails where {names}."
    return [found]


def _open(decision: "WatchDecision") -> list[str]:
    state = decision._state
    if not decision.n:
        return ["There are no rows yet."]
    if not (state.book and decision.units):
        return [
            f"The {_rows(decision.n)} so far only set the guard. Certifying starts after "
            f"{state.burn_in:,} on which the models differ, and there have been "
            f"{state.differing:,}."
        ]
    if state.doubt:
        return [f"A verdict waits until more rows show how to read the labels. {state.doubt}"]
    if (state.book.proved & ~state.book.ruled_out(state.settings)).any():
        waiting = (
            "not every slice is proved to meet its margin"
            if any(bounds.blocks for bounds in decision.slices)
            else "it takes too little of the gain that seems to be there"
        )
        return [f"{describe(decision.considered)} passes, {_basis(decision)}, but {waiting}."]
    return [
        f"No update can yet be released as {_demand(decision)} in {decision.quantity}, "
        f"{_basis(decision)}. Looking again costs nothing."
    ]
