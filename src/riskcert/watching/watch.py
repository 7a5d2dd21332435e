"""`Watch`: the gate for rows that keep coming."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from riskcert.core.errors import InputError
from riskcert.data.checks import CLEARLY
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.checking import check_stream
from riskcert.gating.holdout import holdout
from riskcert.gating.policy import Policy
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import MetricLike
from riskcert.watching.decision import WatchDecision
from riskcert.watching.state import WatchState

BURN_IN = 100
_HISTORY_SPACING = 1.03
_AT_ANY_LOOK = 5.0
"""The standard errors by which a check must fail at a look that gives no verdict."""
_ANY_COLUMNS = Columns(target="y", incumbent="incumbent", candidates={"candidate": "candidate"})


class Watch:
    """Compares models on a stream of rows, with a verdict after every batch.

    Guarantee: with probability at least 1 - alpha, at every look together, the change in
    population risk of what `apply` serves is at most `upper` (docs/proofs/watch.md).
    Checked: values are finite and inside every declared range; no group or id is counted twice.
    Assumed: rows (or groups) are i.i.d. in the order given; models and settings were fixed first.

    The arguments are those of `riskcert.gate`. With the guard, the first `burn_in` rows on which
    the models differ set its limits and certify nothing. A watch can be pickled; for a file that
    later releases can read, use `riskcert.save_watch`.
    """

    def __init__(
        self,
        loss: MetricLike | None = None,
        alpha: float = 0.05,
        *,
        burn_in: int = BURN_IN,
        **options: Any,
    ) -> None:
        self.settings = Settings.of(loss, alpha=alpha, **options)
        Policy.declared(_ANY_COLUMNS, self.settings)
        if not (burn_in >= 1 and burn_in % 1 == 0):
            raise InputError(f"`burn_in` must be a positive whole number, not {burn_in!r}.")
        self.burn_in = int(burn_in)
        self.state: WatchState | None = None

    @property
    def decision(self) -> WatchDecision | None:
        """The decision at the latest look, or None before the first."""
        return WatchDecision.of(self.state) if self.state else None

    def update(
        self,
        y: Any,
        incumbent: Any,
        candidates: Any,
        *,
        groups: Any = None,
        slices: Any = None,
        sample_weight: Any = None,
        ids: Any = None,
    ) -> WatchDecision:
        """Take in new rows and look at the evidence so far. After an error, nothing has changed.

        Every batch needs the same candidates and the same optional columns. All the rows of a
        group must come in one batch. With `ids`, a copy of a row that was counted is skipped.
        """
        table, columns = holdout(y, incumbent, candidates, groups, slices, sample_weight, ids)
        tables = [table] if len(incumbent) else []
        return self.update_from(tables, columns, None if ids is None else "ids")

    def accept(self, *checks: str) -> None:
        """Vouch for data that fails these checks, and go on with the same watch.

        Parameters
        ----------
        *checks : str
            The names of checks, as the option `accept` takes them.

        Examples
        --------
        >>> import riskcert as rc
        >>> watch = rc.Watch("brier")
        >>> watch.accept("hard-labels")
        >>> watch.update([0, 1] * 50, [0, 1] * 50, [0.4, 0.6] * 50).outcome
        'worse'
        """
        self.settings = replace(self.settings, accept=(*self.settings.accept, *checks))
        self.state = self.state and replace(self.state, settings=self.settings)

    def update_from(
        self, tables: Iterable[Table], columns: Columns, id_column: str | None = None
    ) -> WatchDecision:
        """`update` for rows from any source. The tables are one batch, with one look at its end."""
        state = self.state
        if state is None:
            state = WatchState(
                settings=self.settings, burn_in=self.burn_in, columns=columns, id_column=id_column
            )
            state.check()
        elif (state.columns, state.id_column) != (columns, id_column):
            raise InputError(
                f"This watch began with {_listed(state.columns, state.id_column)}, but now has "
                f"{_listed(columns, id_column)}. Keep to the first, or start a new watch."
            )
        seen, tables = state.rows, list(tables)
        for table in tables:
            state = state.after(table)
        if state.book and state.rows > seen:
            state = replace(state, book=state.book.looked(state.settings))
        decision, history = WatchDecision.of(state), state.history
        state.check_predictions(CLEARLY if decision.stopped else _AT_ANY_LOOK)
        if decision.released and not state.decided:
            gain = -decision.estimate - decision.margin
            check_stream(tables, state.policy, decision.weights, gain, decision.units)
        if decision.units and not (history and state.rows < _HISTORY_SPACING * history[-1][0]):
            point = (state.rows, decision.lower, decision.estimate, decision.upper)
            state = replace(state, history=(*history, point))
        self.state = replace(state, decided=state.decided or decision.stopped)
        return decision


def _listed(columns: Columns, id_column: str | None) -> str:
    roles = {
        "target": columns.target,
        "incumbent": columns.incumbent,
        "candidates": list(columns.candidates),
        "group": columns.group,
        "slices": list(columns.slices),
        "weight": columns.weight,
        "id": id_column,
    }
    return ", ".join(f"{role} {name!r}" for role, name in roles.items() if name)
