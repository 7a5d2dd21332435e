"""The tables of a decision among candidates. Each shows a metric in its own direction."""

import math
from collections.abc import Sequence

from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import CandidateBounds, ComparisonDecision, SliceBounds
from riskcert.core.verdict import Listing
from riskcert.report.phrases import change_text, describe, interval_cells, value_cells

_BOUNDS = ["incumbent", "update", "change", "lower", "upper", "finding"]


def listings(decision: ComparisonDecision) -> list[Listing]:
    """Those of the tables that have something to show."""
    results, found = decision.criteria, []
    whole_policy = len(results) > 1 or any(result.slices for result in results)
    if whole_policy:
        found.append(_criteria(decision))
    if decision.candidates and not (
        whole_policy and list(decision.candidates) == [_update(decision)]
    ):
        found.append(_candidates(decision))
    if any(each.meets_margin is None for each in decision.slices) or (
        decision.slices and not any(result.slices for result in results)
    ):
        found.append(_slices(decision))
    if decision.estimates:
        rows = [
            [title, *value_cells(old, new), change_text(new - old), "not certified"]
            for title, (old, new) in decision.estimates.items()
        ]
        header = ["metric", "incumbent", "update", "change", "finding"]
        found.append(Listing(f"Other estimates for {_update(decision)}", header, rows))
    return found


def worst_first(slices: Sequence[SliceBounds]) -> list[SliceBounds]:
    return sorted(slices, key=lambda each: (not each.blocks, -_known(each.estimate)))


def _known(change: float) -> float:
    return 0.0 if math.isnan(change) else change


def _update(decision: ComparisonDecision) -> str:
    return describe(decision.considered)


def _criteria(decision: ComparisonDecision) -> Listing:
    def row(name: str, result: CriterionResult) -> list[str]:
        finding = (
            "met" if result.met else "undefined" if math.isnan(result.change) else "not proved"
        )
        values = value_cells(result.incumbent, result.candidate)
        return [name, *values, *interval_cells(result.change, result.lower, result.upper), finding]

    rows = []
    for result in decision.criteria:
        name = result.demand if result.is_requirement else f"{result.title}: {result.demand}"
        if result.slices:
            rows.append([name, *[""] * 5, "met" if result.met else "not proved"])
            sign = 1 if result.higher_is_better else -1
            ordered = sorted(result.slices, key=lambda r: (r.met, sign * _known(r.change)))
            rows += [row(f"  {each.slice} ({each.n:,} rows)", each) for each in ordered]
        else:
            rows.append(row(name, result))
    title = f"Criteria for {_update(decision)} (each bound on a change holds by itself)"
    return Listing(title, ["criterion", *_BOUNDS], rows)


def _cells(decision: ComparisonDecision, bounds: CandidateBounds | SliceBounds) -> list[str]:
    """The two models' values, the change and its bounds."""
    old = bounds.incumbent_risk if isinstance(bounds, SliceBounds) else decision.incumbent_risk
    sign = -1 if decision.higher_is_better else 1
    ends = (bounds.lower, bounds.upper)[::sign]
    values = value_cells(sign * old, sign * (old + bounds.estimate))
    return [*values, *interval_cells(sign * bounds.estimate, *(sign * end for end in ends))]


def _change_in(decision: ComparisonDecision) -> str:
    better = "positive" if decision.higher_is_better else "negative"
    return f"in {decision.quantity} ({better} is better)"


def _candidates(decision: ComparisonDecision) -> Listing:
    plain = all(result.demand == "better" for result in decision.criteria) and not decision.margin

    def finding(bounds: CandidateBounds) -> str:
        if not bounds.proved:
            if bounds.upper < 0 and len(decision.criteria) > 1:
                return "better, but a criterion is not proved"
            return "proved worse" if bounds.proved_worse else "not proved"
        if not plain:
            return "meets the demand" if len(decision.criteria) < 2 else "passes overall"
        return "proved better" if bounds.upper < 0 else "proved no worse"

    rows = [[name, *_cells(decision, b), finding(b)] for name, b in decision.candidates.items()]
    guarded = ", each candidate behind its guard" * (decision.fallback_share is not None)
    return Listing(f"Change {_change_in(decision)}{guarded}", ["candidate", *_BOUNDS], rows)


def _slices(decision: ComparisonDecision) -> Listing:
    def finding(bounds: SliceBounds) -> str:
        if math.isnan(bounds.estimate):
            return "undefined"
        if bounds.meets_margin:
            return "passes"
        if bounds.proved_worse or bounds.looks_worse:
            return "proved worse" if bounds.proved_worse else "looks worse"
        return "not proved" if bounds.blocks else "not proved worse"

    rows = [
        [f"{each.column} = {each.value}", f"{each.n:,}", *_cells(decision, each), finding(each)]
        for each in worst_first(decision.slices)
    ]
    title = f"Slices under {_update(decision)}, worst first: change {_change_in(decision)}"
    return Listing(title, ["slice", "rows", *_BOUNDS], rows)
