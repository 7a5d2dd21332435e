"""A watch's decision in plain language."""

from collections.abc import Sequence
from typing import NamedTuple

from riskcert.core.decision import ComparisonDecision
from riskcert.core.verdict import Verdict
from riskcert.report import comparison
from riskcert.report.advice import AVERAGE_BY_GROUP
from riskcert.report.phrases import confidence, counted, describe, sample_size, share_text, some

ARRIVAL = "Rows are in the order of arrival, and the population does not drift while watched."
METHOD = (
    "a fixed mixture of bets gives a martingale, so by Ville's inequality the bounds hold at all "
    "looks together."
)
AVERAGE_REMEDIES = (
    f"{AVERAGE_BY_GROUP} The same watch can then go on: in Python, call its method "
    "weigh_groups_equally.",
    "If each row matters equally, start a new watch with `average` set to rows and a "
    "`max_group_size`.",
)
_DRIFT = (
    "The bounds at two looks contradict each other, so the rows have probably drifted or are not "
    "in the order of arrival. Only the latest bounds are shown, and they assume that there is no "
    "drift. Start a new watch on recent rows."
)


class WatchProgress(NamedTuple):
    """The fields of a `WatchDecision` that other comparisons lack."""

    outcome: str
    burn_in: int
    waiting: int
    first_waiting: str | None
    copies_skipped: int
    fallback_rows: int | None
    drifted: bool
    threshold: float | None


def verdict(decision: ComparisonDecision, progress: WatchProgress) -> Verdict:
    basis, findings = _basis(decision, progress.burn_in), comparison.measured(decision)
    headline = "UNDECIDED: retain the incumbent and keep watching"
    if decision.released:
        headline = f"BETTER: release {comparison.released_update(decision)}"
        findings += [*comparison.proved(decision, basis), _serving(decision, progress.threshold)]
    elif progress.outcome == "worse" and progress.drifted:
        headline = "DRIFT: retain the incumbent"
    elif progress.outcome == "worse":
        guarded = decision.fallback_share is not None
        headline = f"WORSE{' behind the guard' * guarded}: retain the incumbent"
        findings += _worse(decision, basis)
    elif decision.units:
        findings.append(_undecided(decision, basis))
    findings += _guarded(decision, progress.fallback_rows) + [_DRIFT] * progress.drifted
    findings += decision.notes
    if progress.waiting:
        findings.append(
            f"Waiting for labels: {counted(progress.waiting)}. Rows count in the order of "
            f"prediction, so the next label that is needed is that of {progress.first_waiting}."
        )
    if copies := progress.copies_skipped:
        findings.append(f"Skipped {counted(copies)} whose ids had already been counted.")
    findings += comparison.slice_rule(decision)
    if any(result.slices for result in decision.criteria):
        findings.append("A demand on each slice covers only the slices that were seen so far.")
    return comparison.with_details(decision, headline, findings)


def burning_in(rows: int, needed: int, differing: int) -> str:
    if not rows:
        return "No row has been counted yet."
    return (
        f"The {counted(rows)} so far only set the guard. Certifying starts after {needed:,} on "
        f"which the models differ, and there have been {differing:,}."
    )


def doubting(problem: str) -> str:
    return f"A verdict waits until more rows show how to read the labels. {problem}"


def never_served(names: Sequence[str]) -> str:
    return (
        f"Not tested: {some(names)} never differed from the incumbent during the burn-in, so the "
        "guard never lets it serve. Watch it on its own."
    )


def _basis(decision: ComparisonDecision, burn_in: int) -> str:
    rows = sample_size(decision.n - burn_in, decision.units if decision.grouped else None)
    rows += f" (after {burn_in:,} that set the guard)" * bool(burn_in)
    return f"with {confidence(decision.alpha)} over all looks, from {rows}"


def _serving(decision: ComparisonDecision, threshold: float | None) -> str:
    if decision.fallback_share is None:
        return comparison.how_to_serve(decision, None, threshold)
    cut = "" if threshold is None else f" Its threshold is {threshold:g}."
    return f"Serve it through `apply`.{cut}"


def _guarded(decision: ComparisonDecision, count: int | None) -> list[str]:
    if (share := decision.fallback_share) is None:
        return []
    words = (
        "This verdict is about the guarded model, which keeps the incumbent's prediction where the "
        "models disagree over twice as much as on any row of the burn-in."
    )
    if count is not None:
        words += f" That was so on {counted(count)}" + f" ({share_text(share)})" * bool(count) + "."
    if count and not decision.released:
        words += (
            " The unguarded model may gain on just those rows: to judge it, start a watch with a "
            "declared range and no guard."
        )
    return [words]


def _worse(decision: ComparisonDecision, basis: str) -> list[str]:
    update, results = describe(decision.considered), decision.criteria
    alone = list(decision.candidates) == [update]
    subject = update if alone else "Every tested update"
    if len(results) > 1 or results[0].is_requirement:
        finding = "to miss a criterion" + ", or to be worse on a slice" * bool(decision.slices)
    elif results[0].demand == "better":
        finding = f"worse than the incumbent in {decision.quantity}"
        finding += ", overall or on a slice" * bool(decision.slices)
    else:
        finding = f"not to be {results[0].demand} in {decision.quantity}"
        finding += ", or to be worse on a slice" * bool(decision.slices)
    findings = [f"{subject} is proved {finding}, {basis}."]
    if (reasons := comparison.unmet(decision)) and (results[0].met or len(results) > 1):
        findings.append(f"{update} is not released: {'; and '.join(reasons)}.")
    return findings


def _undecided(decision: ComparisonDecision, basis: str) -> str:
    first, update = decision.criteria[0], describe(decision.considered)
    if not (first.met or first.is_requirement):
        return (
            f"No update can yet be released as {first.demand} in {decision.quantity}, {basis}. "
            "Looking again costs nothing."
        )
    if reasons := comparison.unmet(decision):
        return f"{update} is not released yet: {basis}, {'; and '.join(reasons)}."
    if sum(decision.considered.values()) < 1 or len(decision.considered) > 1:
        return f"{update} passes, {basis}, but the watch waits for a blend with more of the gain."
    return f"{update} passes, {basis}, but it is not released yet."
