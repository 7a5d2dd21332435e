"""The wording of decisions on a merge of fine-tunes, and on a network's last layer."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np

from riskcert.core.decision import ComparisonDecision
from riskcert.core.types import Floats, Ints
from riskcert.core.verdict import Listing, Verdict
from riskcert.report import comparison
from riskcert.report.assumptions import INDEPENDENT_ROWS, TRIMMING, UNSEEN
from riskcert.report.phrases import change_text, counted, movement

Shares = Mapping[str, float]
"""The weight of each fine-tune in a merge."""

_MOST_LISTED = 8
_BASE = "The incumbent here is the base model. If another model is served, pass it as `incumbent`."
_SLICES = (
    "No slice was found to be worse, which certifies no slice. To prove that each is safe, give "
    "`slice_margin`."
)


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


def merge_assumptions(grouped: bool, own_search_data: bool, trim: bool) -> list[str]:
    return [
        "Groups are independent draws from the population." if grouped else INDEPENDENT_ROWS,
        UNSEEN,
        "No model was trained on it either.",
        *["The search data share no row or group with the holdout."] * own_search_data,
        "A row's loss does not depend on the other rows of its batch, or on its padding.",
        *[TRIMMING] * trim,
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
        f'show {movement(before, after)}; to certify that, pass average="{other}s".'
    ]


def merge_verdict(
    decision: ComparisonDecision,
    name: str,
    against: str,
    searched: Sequence[tuple[Shares, float]],
    search_rows: int,
    forward_rows: int,
) -> Verdict:
    """The gate's verdict on the merge of this `name`, with the search and its cost."""
    plain = {field.name: getattr(decision, field.name) for field in fields(ComparisonDecision)}
    gated = replace(ComparisonDecision(**plain), considered={name: 1.0})
    if decision.criteria:
        serving = "The certificate is for exactly the weights of `model`, in evaluation mode."
        verdict = comparison.verdict(gated, serving)
    else:
        findings = ["Every merge that was tested has a NaN or infinite loss on some row."]
        verdict = Verdict("", [*findings, *decision.notes], [], decision.assumptions)
    rule = comparison.slice_rule(gated)  # Its advice is for a gate, which takes requirements.
    findings = [finding for finding in verdict.findings if finding not in rule]
    findings += [_SLICES] * bool(rule) + [_BASE] * (against == "base model")
    tried = f"The search tried {counted(len(searched), 'merge')} on {search_rows:,} other rows. "
    findings.append(
        f"{tried * bool(searched)}In all it took {forward_rows:,} forward passes of one row, "
        f"{forward_rows / (decision.n + search_rows):.1f} for each row."
    )
    return Verdict(
        verdict.headline if decision.released else f"RETAIN the {against}",
        findings,
        [*verdict.listings, *_each_alone(searched, decision.considered)],
        verdict.assumptions,
    )


def last_layer_verdict(step: Verdict, released: bool) -> Verdict:
    """The verdict on a step, for a network's last layer."""
    serving = (
        "`model` is the network with that step in its last layer, and with any guard built in."
    )
    return replace(step, findings=[*step.findings, *[serving] * released])


def _each_alone(searched: Sequence[tuple[Shares, float]], chosen: Shares) -> list[Listing]:
    rows: dict[str, list[str]] = {}
    for merge, change in searched:
        if len(merge) == 1:
            [name] = merge
            use = "used" if name in chosen else "left out"
            rows.setdefault(name, [merge_name(merge), change_text(change), use])
    title = "Each fine-tune alone on the search rows, which prove nothing"
    return [Listing(title, ["merge", "change", "finding"], [*rows.values()])] * (len(rows) > 1)
