"""The wording of a decision on a merge of fine-tunes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from riskcert.core.decision import CandidateBounds, ComparisonDecision
from riskcert.core.types import Floats, Ints
from riskcert.core.verdict import Listing, Verdict
from riskcert.report.phrases import bound_text, interval_cells

Shares = Mapping[str, float]
"""The weight of each fine-tune in a merge."""

_MOST_LISTED = 8


def merge_name(weights: Shares) -> str:
    terms = [f"{weight:.3g} × {name}" for name, weight in weights.items()]
    hidden = len(terms) - _MOST_LISTED
    return " + ".join(terms[:_MOST_LISTED]) + f" + {hidden} more" * (hidden > 0)


def merge_names(merges: Sequence[Shares]) -> list[str]:
    """Names that differ, even for merges whose weights round alike."""
    names = list(map(merge_name, merges))
    if len(set(names)) == len(names):
        return names
    return [f"{name} (merge {number})" for number, name in enumerate(names, 1)]


def merge_assumptions(grouped: bool, own_search_data: bool) -> list[str]:
    return [
        "Groups are independent draws from the population."
        if grouped
        else "Rows are independent draws from the population. If they are not, give `groups`.",
        "No model was trained or chosen on this holdout, and no setting either.",
        *["The search data share no row or group with the holdout."] * own_search_data,
        "A row's loss does not depend on the other rows of its batch, or on its padding.",
    ]


def average_note(average: str, tokens: Ints, old: Floats, new: Floats) -> list[str]:
    """Where rows differ in length: which average is certified, and what the other one shows."""
    if tokens.min() == tokens.max():
        return []
    weights, other = (None, "row") if average == "tokens" else (tokens, "token")
    before, after = (np.average(losses, weights=weights) for losses in (old, new))
    return [
        f"All {average} weigh the same in the certificate, and rows have from {tokens.min():,} to "
        f"{tokens.max():,} tokens. If every {other} weighed the same instead, the holdout would "
        f'show {before:.4g} → {after:.4g}; to certify that, pass average="{other}s".'
    ]


def merge_verdict(
    decision: ComparisonDecision,
    against: str,
    searched: Sequence[tuple[Shares, float]],
    search_rows: int,
    forward_rows: int,
) -> Verdict:
    headline = (
        f"RELEASE {merge_name(decision.weights)}" if decision.released else f"RETAIN the {against}"
    )
    findings = _released(decision, against) if decision.released else _retained(decision)
    tried = f"{len(searched)} merges were tried on {search_rows:,} other rows. " * bool(searched)
    cost = (
        f"{tried}It took {forward_rows:,} forward passes of one row, "
        f"{forward_rows / (decision.n + search_rows):.1f} for each row."
    )
    listings = _listings(decision, searched)
    return Verdict(headline, [*findings, *decision.notes, cost], listings, decision.assumptions)


def _basis(decision: ComparisonDecision) -> str:
    return f"with {100 * (1 - decision.alpha):.12g}% confidence from {decision.n:,} rows"


def _released(decision: ComparisonDecision, against: str) -> list[str]:
    if decision.upper <= 0:
        size = f"lower than the {against}'s by at least {bound_text(-decision.upper, False, '')}"
    else:
        size = f"at most {bound_text(decision.upper, True, '')} above the {against}'s"
    return [
        f"Its {decision.quantity} on the population is proved {size}, {_basis(decision)}. On those "
        f"rows it is {decision.incumbent_risk + decision.estimate:.4g} against "
        f"{decision.incumbent_risk:.4g}.",
        "The certificate is for exactly the weights of `model`, in evaluation mode.",
    ]


def _retained(decision: ComparisonDecision) -> list[str]:
    if math.isnan(decision.estimate):
        return ["Every merge that was tested has a NaN loss on some row."]
    if decision.upper <= -decision.margin:
        blocking = next(bounds for bounds in decision.slices if bounds.blocks)
        return [
            f"{merge_name(decision.considered)} passes overall, {_basis(decision)}, but "
            f"fails on the slice {blocking.column} = {blocking.value}."
        ]
    demand = f"by {decision.margin:g} " * bool(decision.margin)
    findings = [f"No merge is proved to lower the {decision.quantity} {demand}{_basis(decision)}."]
    if math.isinf(decision.rows_needed):
        return [*findings, "None looks good enough on those rows, so more rows may not help."]
    return [
        *findings,
        f"If the estimates are right, about {float(f'{decision.rows_needed:.2g}'):,.0f} certifying "
        "rows would probably settle it. Trying again on these rows spends alpha again.",
    ]


def _listings(
    decision: ComparisonDecision, searched: Sequence[tuple[Shares, float]]
) -> list[Listing]:
    def finding(bounds: CandidateBounds) -> str:
        if math.isnan(bounds.estimate):
            return "NaN loss"
        return "proved" if bounds.proved else "worse" if bounds.proved_worse else "not proved"

    rows = [
        [name, *interval_cells(b.estimate, b.lower, b.upper), finding(b)]
        for name, b in decision.candidates.items()
    ]
    title = f"Change in {decision.quantity} (negative is better)"
    header = ["estimate", "lower", "upper", "finding"]
    listings = [Listing(title, ["merge", *header], rows)]
    alone: dict[str, list[str]] = {}
    for merge, change in searched:
        if len(merge) == 1:
            use = "used" if next(iter(merge)) in decision.considered else "left out"
            alone.setdefault(next(iter(merge)), [merge_name(merge), f"{change:+.3g}", use])
    if len(alone) > 1:
        title = "Each fine-tune alone on the search rows, which prove nothing"
        listings.append(Listing(title, ["merge", "estimate", "finding"], [*alone.values()]))
    if decision.slices:
        rows = [
            [
                f"{s.column} = {s.value}",
                *interval_cells(s.estimate, s.lower, s.upper),
                "blocks" * s.blocks,
            ]
            for s in decision.slices
        ]
        listings.append(Listing("Slices", ["slice", *header], rows))
    return listings
