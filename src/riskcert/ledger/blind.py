"""Blind mode: a gate that shows only what is released. See docs/proofs/ledger.md."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeVar

from riskcert.core.errors import AssumptionError, InputError
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.accounts import Budget
from riskcert.gating.checking import check_sources
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.policy import Policy
from riskcert.gating.selection.policy import SampledPolicy
from riskcert.gating.settings import Settings
from riskcert.metrics.mean import MeanMetric
from riskcert.metrics.mean_loss import GUARD_REMEDY

T = TypeVar("T")

_NO_GUARD = "Blind mode cannot use the guard, whose limits come from the holdout."
_WITHHELD = "Blind mode withholds the row and the value."
_SEE_IN_FULL = (
    "To see the error in full, try the same call on other rows, or have the holdout's keeper run "
    "it without a ledger."
)


def blinded(settings: Settings, columns: Columns) -> Settings:
    """The settings with the guard off. Errors that need no rows are raised here, in full."""
    if settings.guard:
        raise InputError(_NO_GUARD, "Drop `guard=True`, and declare a range if one is needed.")
    settings = replace(settings, guard=False)
    try:
        policy = Policy.declared(columns, settings)
    except AssumptionError as error:
        if GUARD_REMEDY not in error.remedies:
            raise
        problem = f"{error.problem} {_NO_GUARD}"
        raise error.without(GUARD_REMEDY).replace(problem=problem) from None
    if columns.proxies:
        SampledPolicy.wrapping(policy, None)
    for criterion in (each for each in policy.criteria if each.binds and settings.trim):
        metric = policy.metrics[criterion.metric]
        if isinstance(metric, MeanMetric) and (criterion.slices or metric.of_some_rows):
            part = "each slice" if criterion.slices else "one class"
            raise InputError(
                f"Blind mode cannot trim the {metric.title} of {part}: the share that is left out "
                "would depend on a count of the holdout's rows.",
                "Declare a range in place of `trim=True`.",
            )
    return settings


def gate_blindly(table: Table, policy: Policy) -> GateDecision | Literal["retain", "breach"]:
    """Gate the rows. An error in reading them is raised without any of their values.

    Any other stop, such as a check or an undefined metric, can befall valid rows by chance. It
    would tell something of the holdout, so it must look like any other retain.
    """
    settings, watched = policy.settings, _WatchedTable(table)

    def gate() -> GateDecision | Literal["retain"]:
        check_sources(table, policy)
        try:
            return gate_table(watched, policy.columns, settings)
        except InputError:
            if watched.failed:
                raise
            return "retain"

    ranges = (settings.support, settings.max_change, settings.target_range, settings.max_weight)
    ranges += (settings.max_per, settings.max_group_size)  # type: ignore[assignment]
    try:
        return concealed(gate, declares_range=any(each is not None for each in ranges))
    except AssumptionError:
        return "breach"


class _WatchedTable:
    """A table that notes whether an error arose while its rows were read."""

    def __init__(self, table: Table) -> None:
        self._table, self.failed = table, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._table, name)

    def fold(self, *arguments: Any) -> Any:
        try:
            return self._table.fold(*arguments)
        except Exception:
            self.failed = True
            raise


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
        f"the predictions do not suit the metric or the labels. {_WITHHELD} Nothing was spent.",
        _SEE_IN_FULL,
    )


def breach() -> AssumptionError:
    return AssumptionError(
        "A value lies outside a declared range, or outside what the metric allows. That tells "
        f"something of the holdout, so it counts as one attempt. {_WITHHELD}",
        "Declare ranges that no row of the population can leave; do not widen them until the "
        "holdout fits.",
        _SEE_IN_FULL,
    )


def inherited(decision: GateDecision) -> Budget:
    """The budget after a blind release: the level of the released update's own bound."""
    return Budget(decision.level)
