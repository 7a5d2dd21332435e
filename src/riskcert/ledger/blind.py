"""Blind mode: a gate that shows only what is released. See docs/proofs/ledger.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn, TypeVar

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.verdict import Verdict
from riskcert.data.columns import Columns
from riskcert.gating.conclusion import assumptions_of, demand_of, release_of
from riskcert.gating.decision import GateDecision, PredictionDecision
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.ledger.accounts import Budget, Receipt
from riskcert.metrics.mean_loss import GUARD_REMEDY
from riskcert.metrics.setup import Mixture
from riskcert.report.assumptions import UNSEEN, quantity
from riskcert.report.comparison import how_to_serve
from riskcert.report.phrases import describe

T = TypeVar("T")

_NO_GUARD = "Blind mode cannot use the guard, whose limits come from the holdout."
_WITHHELD = (
    "Blind mode withholds the row and the value. Try the same call on other rows, or have the "
    "holdout's keeper run it without a ledger to see the error in full."
)


def blinded(settings: Settings, columns: Columns) -> Settings:
    """The settings with the guard off. Errors that need no rows are raised here, in full."""
    if settings.guard:
        raise InputError(f"{_NO_GUARD} Drop `guard=True`, and declare a range if one is needed.")
    settings = replace(settings, guard=False)
    try:
        Policy.declared(columns, settings)
    except AssumptionError as error:
        if GUARD_REMEDY not in error.remedies:
            raise
        remedies = [remedy for remedy in error.remedies if remedy != GUARD_REMEDY]
        raise error.replace(problem=f"{error.problem} {_NO_GUARD}", remedies=remedies) from None
    return settings


def unless_checks_fail(gate: Callable[[], GateDecision]) -> GateDecision | Literal["retain"]:
    """Sound rows can fail a check by chance, so that must look like any other retain."""
    try:
        return gate()
    except InputError as error:
        if error.check is None or error.discreet:
            raise
        return "retain"


def concealed(work: Callable[[], T], declares_range: bool = False) -> T:
    """Do `work`, and replace an error that might quote the holdout with one that cannot.

    If `declares_range`, a value out of range raises `AssumptionError`, which costs an attempt.
    """
    try:
        return work()
    except (ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        breached = declares_range and isinstance(error, AssumptionError) and not error.check
        discreet = error.discreet if isinstance(error, InputError) else None
        check = error.check if isinstance(error, InputError) else None
    # Raised out here, the new error keeps no reference to the old one.
    if breached:
        raise breach()
    if discreet:
        raise InputError(f"{discreet} Nothing was spent.", check=check)
    raise InputError(
        "The rows cannot be used: a value is missing or malformed, ids repeat or do not match, or "
        f"the predictions do not suit the loss or the labels. {_WITHHELD} Nothing was spent."
    )


def breach() -> AssumptionError:
    return AssumptionError(
        "A value lies outside a declared range, or outside what the loss allows. That tells "
        "something of the holdout, so it counts as one attempt. Declare ranges that no row of the "
        f"population can leave; do not widen them until the holdout fits. {_WITHHELD}"
    )


def inherited(decision: GateDecision) -> Budget:
    """The budget after a blind release: the level of the released update's own bound."""
    return Budget(decision.level)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BlindDecision(PredictionDecision):
    """What is released, and nothing more: `estimate`, `lower` and `upper` are NaN.

    So is `margin` under a `relative_margin`. `demand` says in words what a release proves.
    """

    demand: str
    ledger: Receipt

    @classmethod
    def of(cls, policy: Policy, rows: int, receipt: Receipt) -> "BlindDecision":
        """Built from the ledger's entry, so that no measurement can reach it."""
        weights, names = dict(receipt.attempt.weights), list(policy.columns.candidates)
        main, update = policy.criteria[0], {names.index(k): w for k, w in weights.items()}
        adaptive = (
            "Models and settings may respond to this ledger's earlier verdicts, but to nothing "
            "else about the holdout: whoever builds them has not seen its rows."
        )
        return cls(
            released=bool(weights),
            estimate=math.nan,
            lower=math.nan,
            upper=math.nan,
            alpha=receipt.attempt.level,
            margin=0.0 - main.allowed_change(math.nan),
            n=rows,
            assumptions=tuple(
                adaptive if said == UNSEEN else said for said in assumptions_of(policy)
            ),
            release=release_of(policy, Mixture(update)),
            considered=weights,
            quantity=quantity(policy.main),
            demand=_demand(policy),
            ledger=receipt,
        )

    def __post_init__(self) -> None:
        """There is no bound to check the verdict against."""

    def verdict(self) -> Verdict:
        basis = f"from {self.n:,} row{'s' * (self.n != 1)}"
        if not self.released:
            headline = "RETAIN the incumbent"
            findings = [f"No update is proved {self.demand}, {basis}."]
        else:
            headline = f"RELEASE {describe(self.weights)}"
            findings = [
                f"On the population it is proved {self.demand}, {basis}.",
                how_to_serve(self, None, self.threshold),
            ]
        findings.append("The ledger is blind: it shows no estimate, no bound and no reason.")
        return Verdict(headline, [*findings, *self.ledger.findings()], [], self.assumptions)

    def to_dict(self) -> dict[str, Any]:
        hidden = ("units", "incumbent_risk", "considered", "rows_needed", "candidates", "slices")
        shown = {key: value for key, value in super().to_dict().items() if key not in hidden}
        return shown | {"demand": self.demand, "ledger": self.ledger.to_dict()}

    def plot(self) -> NoReturn:
        raise InputError("A blind decision has no bounds to plot. Print it to see the verdict.")


def _demand(policy: Policy) -> str:
    binding = [each for each in policy.criteria if each.binds]
    words = ", and ".join(
        f"to meet '{each.text}'"
        if each.text
        else f"{demand_of(policy, each)} in {quantity(policy.main)}"
        for each in binding
    )
    unproved = policy.columns.slices and not any(each.slices for each in binding)
    return words + " with no slice found worse (which certifies no slice)" * bool(unproved)
