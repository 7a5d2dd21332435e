"""Blind mode: a gate that shows only what is released. See docs/proofs/ledger.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.verdict import Verdict
from riskcert.data.columns import Columns
from riskcert.data.labels import ordered_classes
from riskcert.data.table import Table
from riskcert.gating.assumptions import UNSEEN, assumptions, quantity
from riskcert.gating.classes import declared_classes, labels_in, predicts_labels, self_evident
from riskcert.gating.decision import GateDecision, PredictionDecision
from riskcert.gating.reader import Reader, shared_width
from riskcert.gating.release import Release
from riskcert.gating.settings import Ranges, Settings
from riskcert.gating.verdict import how_to_serve
from riskcert.ledger.accounts import Budget, Receipt
from riskcert.metrics.losses import as_loss
from riskcert.report.phrases import describe

T = TypeVar("T")

_NO_GUARD = "Blind mode cannot use the guard, whose limits come from the holdout."
_NO_ORDER = (
    "Blind mode cannot use the holdout to check which class each prediction is for. Give `classes` "
    "in the order of the predictions; of two, the predicted one comes last."
)
_WITHHELD = (
    "Blind mode withholds the row and the value. Try the same call on other rows, or have the "
    "holdout's keeper run it without a ledger to see the error in full."
)


def blinded(settings: Settings, columns: Columns) -> Settings:
    """The settings with the guard off. Errors that need no rows are raised here, in full."""
    if settings.guard:
        raise InputError(f"{_NO_GUARD} Drop `guard=True`, and declare a range if one is needed.")
    settings, loss = replace(settings, guard=False), as_loss(settings.loss)
    try:
        Ranges.declared(settings, loss, columns.weight is not None)
    except AssumptionError as error:
        raise AssumptionError(f"{error}" + f" {_NO_GUARD}" * loss.guardable) from None
    return settings


def with_classes(table: Table, columns: Columns, settings: Settings) -> Settings:
    """The settings with the order of the classes settled, so that the gate does not test it.

    That test compares the incumbent with the labels, so its error would be a free outcome.
    """
    loss = as_loss(settings.loss)
    if settings.classes is not None or loss.target not in ("class", "sign"):
        return settings
    width, target = shared_width(table, columns, loss), str(columns.target)
    if loss.name == "zero_one" and not width and predicts_labels(table, columns, settings):
        return settings
    labels = labels_in(table, target)
    named = declared_classes(table, columns, settings, labels)
    classes = ordered_classes(labels, width or 2, target, named)
    yes_or_no = [label.lower() for label in classes] == ["no", "yes"]
    if named or yes_or_no or self_evident(table, target, labels, classes):
        return replace(settings, classes=classes)
    raise InputError(_NO_ORDER, discreet=_NO_ORDER)


def concealed(work: Callable[[], T], declares_range: bool = False) -> T:
    """Do `work`, and replace an error that might quote the holdout with one that cannot.

    If `declares_range`, a value out of range raises `AssumptionError`, which costs an attempt.
    """
    try:
        return work()
    except (ImportError, MemoryError, OSError):
        raise
    except Exception as error:
        breached = declares_range and isinstance(error, AssumptionError)
        discreet = error.discreet if isinstance(error, InputError) else None
    # Raised out here, the new error keeps no reference to the old one.
    if breached:
        raise breach()
    if discreet:
        raise InputError(f"{discreet} Nothing was spent.")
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
    return Budget(decision._trial.size_level(decision._update))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BlindDecision(PredictionDecision):
    """What is released, and nothing more: `estimate`, `lower` and `upper` are NaN.

    So is `margin` under a `relative_margin`. `demand` says in words what a release proves.
    """

    quantity: str
    demand: str
    ledger: Receipt

    @classmethod
    def of(cls, reader: Reader, settings: Settings, rows: int, receipt: Receipt) -> "BlindDecision":
        """Built from the ledger's entry, so that no measurement can reach it."""
        weights = dict(receipt.attempt.weights)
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
            margin=math.nan if settings.relative_margin else settings.margin,
            n=rows,
            assumptions=tuple(
                adaptive if said == UNSEEN else said for said in assumptions(reader, settings)
            ),
            release=Release(reader.loss, weights, None, reader.ranges.targets),
            quantity=quantity(reader),
            demand=_demand(settings, quantity(reader), bool(reader.columns.slices)),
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
                how_to_serve(self.release, "the holdout"),
            ]
        findings.append("The ledger is blind: it shows no estimate, no bound and no reason.")
        return Verdict(headline, [*findings, *self.ledger.findings()], [], self.assumptions)

    def to_dict(self) -> dict[str, Any]:
        shown = {"quantity": self.quantity, "demand": self.demand, "ledger": self.ledger.to_dict()}
        return super().to_dict() | shown

    def plot(self) -> NoReturn:
        raise InputError("A blind decision has no bounds to plot. Print it to see the verdict.")


def _demand(settings: Settings, quantity: str, sliced: bool) -> str:
    def gain(margin: float, size: str) -> str:
        if margin < 0:
            return f"at most {size} worse"
        return f"better by at least {size}" if margin else "better"

    relative, each = settings.relative_margin, settings.slice_margin
    size = f"{100 * abs(relative):g}%" if relative else f"{abs(settings.margin):g}"
    words = f"{gain(relative or settings.margin, size)} in {quantity}"
    if each is not None:
        return f"{words}, and {gain(each, f'{abs(each):g}')} on every slice in the holdout"
    return words + " with no slice proved worse (which certifies no slice)" * sliced
