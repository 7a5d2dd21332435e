"""The words of a ledger. An account or a receipt is given as the result of its `to_dict`."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

from riskcert.core.decision import ComparisonDecision
from riskcert.core.text import printable
from riskcert.core.verdict import Listing, Verdict
from riskcert.report.comparison import claimed_population, released_update
from riskcert.report.phrases import confidence, counted, describe

NO_RESPONSE = (
    "No candidate was built in response to an earlier result on this holdout. The ledger does not "
    "cover such candidates unless every attempt has `blind=True`."
)
MAY_RESPOND = (
    "Models and settings may respond to this ledger's earlier verdicts, but to nothing else about "
    "the holdout: whoever builds them has not seen its rows."
)
BLIND = (
    "The ledger is blind: it shows no estimate, no bound and no reason. A failed check, an "
    "undefined metric or a need to state `average` counts as a retain."
)
SLICES_CAN_BLOCK = "A slice that looks worse blocks a release, but that rule certifies no slice."
DECLARE_UNRELATED = (
    "If none of these rows was gated before, give them a new name with `holdout`, and use the "
    "ledger with `unrelated=True`."
)


def charge(receipt: Mapping[str, Any]) -> str:
    """What one call cost."""
    which = f"attempt {receipt['attempt']} on the holdout {receipt['holdout']}"
    if receipt["repeat"]:
        cost = f"this repeats {which}, at its level of {receipt['level']:g}, and costs nothing"
    else:
        cost = f"this is {which}, at a level of {receipt['level']:g}"
    return f"Ledger: {cost}. All attempts hold together with {confidence(receipt['alpha'])}."


def outlook(account: Mapping[str, Any], rows_factor: float | None) -> str:
    """The next attempt needs `rows_factor` times the rows of a first; None if there is no next."""
    left = f"Of its alpha of {account['alpha']:g}, {account['left']:.3g} is left."
    if rows_factor is None:
        return f"{left} That allows no further attempt: fresh data is due."
    cost = (
        f"The next attempt gets {account['next_level']:g}, which takes about {rows_factor:.1f} "
        "times the rows of a first attempt."
    )
    count = account["attempts_until_due"]
    due = f"after {counted(count, 'more attempt')}" if count else "now"
    sooner = ", or sooner after a release" * (account["blind"] and count > 0)
    return f"{left} {cost} Fresh data is due {due}{sooner}."


def renamed(holdouts: Sequence[str]) -> str:
    return f"These are the rows of {' and '.join(holdouts)}, so a new name gives them no new alpha."


def not_shown_new(holdouts: Sequence[str], overlap: bool) -> str:
    """Why rows draw on the alpha of other holdouts."""
    reason = "share ids or groups with" if overlap else "have no ids or groups to compare with"
    return (
        f"These rows {reason} {' and '.join(holdouts)}, so they draw on the same alpha. "
        + DECLARE_UNRELATED
    )


def declared_unrelated(holdouts: Sequence[str]) -> str:
    return (
        f"These rows were declared unrelated to {' and '.join(holdouts)}. The ledger cannot show "
        "that they are; if they are not, the guarantee does not hold."
    )


def decided_otherwise(weights: Mapping[str, float]) -> str:
    """For a repeat that today's gate does not confirm."""
    outcome = f"released {describe(weights)}" if weights else "released nothing"
    return (
        f"That attempt {outcome}, and this version of riskcert decides otherwise. A repeat "
        "releases only what both prove. To pay for a new attempt, give a candidate a new name."
    )


def without_bounds(decision: ComparisonDecision, serving: str) -> Verdict:
    """The verdict of a decision that holds only what was demanded and what is released."""
    demand = ", and ".join(
        f"to meet '{each.demand}'" if each.is_requirement else f"{each.demand} in {each.title}"
        for each in decision.criteria
    )
    basis = f"from {counted(decision.n)}"
    if not decision.released:
        headline, findings = "RETAIN the incumbent", [f"No update is proved {demand}, {basis}."]
    else:
        where = claimed_population(decision)
        headline = f"RELEASE {released_update(decision)}"
        findings = [f"On {where} it is proved {demand}, {basis}.", serving]
    return Verdict(headline, [*findings, *decision.notes], [], decision.assumptions)


def statement(account: Mapping[str, Any], outlook: str) -> str:
    """A holdout's attempts as a table."""
    rows = [
        [f"{a['number']}. {a['time']}", f"{a['level']:g}", f"{a['left']:.3g}", _result(a)]
        for a in account["attempts"]
    ]
    title = f"Holdout {account['holdout']} ({'blind' if account['blind'] else 'bounds shown'})"
    listing = Listing(title, ["attempt", "level", "left", "result"], rows)
    return f"{listing}\n{fill(printable(outlook), 96)}"


def _result(attempt: Mapping[str, Any]) -> str:
    if attempt["outcome"] == "release":
        return f"released {describe(attempt['weights'])}"
    tried = ", ".join(attempt["candidates"][:5]) + ", ..." * (len(attempt["candidates"]) > 5)
    return f"{'not released' if attempt['outcome'] == 'retain' else 'out of range'}: {tried}"
