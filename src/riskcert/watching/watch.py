"""`Watch`: the gate for rows that keep coming."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from riskcert.core.errors import InputError
from riskcert.data.arrays import check_aligned
from riskcert.data.checks import CLEARLY
from riskcert.data.columns import Columns
from riskcert.data.labels import FILL_IN
from riskcert.data.table import Table
from riskcert.gating.checking import check_stream
from riskcert.gating.holdout import from_models, holdout
from riskcert.gating.settings import Settings
from riskcert.metrics.as_metric import MetricLike
from riskcert.watching.conclusion import decision_of
from riskcert.watching.decision import WatchDecision
from riskcert.watching.policy import needs_of
from riskcert.watching.state import WatchState
from riskcert.watching.waiting import LateLabels, has_gaps, late_labels

BURN_IN = 100
_HISTORY_SPACING = 1.03
_AT_ANY_LOOK = 5.0
"""The standard errors by which a check must fail at a look that gives no verdict."""
_NAME_THE_ROWS = "If labels arrive later, give `ids` with every batch, so that rows can wait."


class Watch:
    """Compare models on a stream of rows, with a verdict that stays valid however often you look.

    Parameters
    ----------
    loss : str, Metric, Loss or callable, optional
        The main metric. `metric` is another name for it.
    alpha : float
        The probability that the guarantee ever fails.
    burn_in : int
        With a guard, so many of the first rows on which the models differ set its limits, and
        certify nothing.
    **options
        The settings of `riskcert.gate`, such as `require`, `threshold`, `margin`, `blend`, `guard`
        and `positive`. Its columns, such as `groups`, go to `update`.

    Attributes
    ----------
    decision : WatchDecision or None
        The decision at the latest look, or None before the first.

    Notes
    -----
    With probability at least 1 - alpha, whatever is released at any look meets every criterion on
    the population (docs/proofs/watch.md). This assumes that rows, or groups, are independent draws
    from it in the order given, and that the models and settings were fixed first. A watch can be
    pickled; for a file that later releases can read, use `riskcert.save_watch`.

    Examples
    --------
    >>> import riskcert as rc
    >>> watch = rc.Watch(metric="accuracy", require="recall >= incumbent - 0.1")
    >>> y, old, new = [0, 1] * 5, [0, 0] * 5, [0, 1] * 5
    >>> [watch.update(y, old, {"new": new}).outcome for _ in range(2)]
    ['undecided', 'better']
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
        self._needs_labels = needs_of(self.settings).target != "none"
        if not (burn_in >= 1 and burn_in % 1 == 0):
            raise InputError(f"`burn_in` must be a positive whole number, not {burn_in!r}.")
        self.burn_in = int(burn_in)
        self.state: WatchState | None = None

    @property
    def decision(self) -> WatchDecision | None:
        """The decision at the latest look, or None before the first."""
        return decision_of(self.state) if self.state else None

    def update(
        self,
        y: Any,
        incumbent: Any,
        candidates: Any,
        *,
        X: Any = None,
        groups: Any = None,
        slices: Any = None,
        sample_weight: Any = None,
        per: Any = None,
        ids: Any = None,
    ) -> WatchDecision:
        """Take in new rows, and look at the evidence so far. After an error, nothing has changed.

        Parameters
        ----------
        y, incumbent, candidates, X, groups, slices, sample_weight, per
            As for `riskcert.gate`, in the order of prediction. Every batch needs the same
            candidates and the same optional columns. All the rows of a group come in one batch.
        ids : array-like, optional
            A name for each row. A copy of a row that was counted is then skipped, and labels may
            arrive late: give None or NaN for some, or None for `y`, and call `label` later.

        Returns
        -------
        WatchDecision
        """
        given = {"groups": groups, "slices": slices, "sample_weight": sample_weight, "per": per}
        settings, labels = self.settings, None
        late = ids is not None and self._needs_labels
        if late and (y is None or has_gaps(y) or (self.state and self.state.waiting)):
            check_aligned({"y": y, "incumbent": incumbent, "X": X, "ids": ids})
            labels = {} if y is None else late_labels(ids, y)
        if X is not None:
            known = ids if y is None and late else y
            incumbent, candidates, settings = from_models(
                known, incumbent, candidates, X, settings, given
            )
        table, columns = holdout(
            y if labels is None else None, incumbent, candidates, ids=ids, **given
        )
        columns = columns if labels is None else replace(columns, target="y")
        tables, id_column = [table] * bool(len(incumbent)), None if ids is None else "ids"
        try:
            return self._looked(self._state_for(columns, id_column, settings), tables, labels)
        except InputError as error:
            if ids is None and y is not None and FILL_IN in error.remedies and has_gaps(y):
                raise error.replace(remedies=(*error.remedies, _NAME_THE_ROWS)) from None
            raise

    def label(self, ids: Any, y: Any) -> WatchDecision:
        """Give labels that have arrived, in any order, and look at the evidence so far.

        A row is counted once it and every earlier row have a label. A label for a row that was
        counted already is ignored.

        Parameters
        ----------
        ids : array-like
            The ids of rows that were given to `update`.
        y : array-like
            Their labels. Empty ones are passed over.

        Returns
        -------
        WatchDecision

        Examples
        --------
        >>> import riskcert as rc
        >>> watch = rc.Watch("brier")
        >>> watch.update(None, [0.4, 0.6, 0.5], [0.2, 0.9, 0.7], ids=["a", "b", "c"]).waiting
        3
        >>> decision = watch.label(["c", "a"], [1, 0])
        >>> decision.n, decision.waiting
        (1, 2)
        """
        labels, state = late_labels(ids, y), self.state
        if state is None or state.id_column is None:
            raise InputError("This watch has no rows with ids yet.", _NAME_THE_ROWS)
        others = sorted(labels.keys() - set(state.waiting.ids if state.waiting else ()))
        if not (counted := state.memory.has_ids(others)).all():
            raise InputError(
                f"No row of this watch has the id {others[counted.argmin()]!r}.",
                "Give its predictions to `update` first.",
            )
        return self._looked(state, [], labels)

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
        self._change(accept=(*self.settings.accept, *checks))

    def weigh_groups_equally(self) -> None:
        """Set `average` to "groups", and go on with the same watch, after it has stopped to ask."""
        if self.settings.average == "rows":
            raise InputError("This watch pools the rows of its groups.", "Start a new watch.")
        self._change(average="groups")

    def update_from(
        self,
        tables: Sequence[Table],
        columns: Columns,
        id_column: str | None = None,
        labels: LateLabels | None = None,
    ) -> WatchDecision:
        """`update` for rows from any source. The tables are one batch, with one look at its end.

        With `labels`, the tables need no target, and the rows that lack a label wait.
        """
        return self._looked(self._state_for(columns, id_column, self.settings), tables, labels)

    def _state_for(self, columns: Columns, id_column: str | None, settings: Settings) -> WatchState:
        state = self.state
        if state is None:
            settings.check(columns)
            return WatchState(
                settings=settings, burn_in=self.burn_in, columns=columns, id_column=id_column
            )
        if (state.columns, state.id_column) != (columns, id_column):
            raise InputError(
                f"This watch began with {_listed(state.columns, state.id_column)}, but now has "
                f"{_listed(columns, id_column)}.",
                "Keep to the first, or start a new watch.",
            )
        return state if settings is self.settings else state.changed(settings=settings)

    def _looked(
        self, state: WatchState, tables: Sequence[Table], labels: LateLabels | None
    ) -> WatchDecision:
        seen = state.rows
        if labels is None:
            for table in tables:
                state = state.after(table)
        else:
            state = state.after_late(tables, labels)
        state = state.looked() if state.rows > seen else state
        decision, history = decision_of(state), state.history
        state.check_predictions(CLEARLY if decision.stopped else _AT_ANY_LOOK)
        if decision.released and not state.decided and labels is None:
            gain, radius = -decision.estimate - decision.margin, decision.upper - decision.estimate
            check_stream(tables, state.policy, decision.weights, gain, radius, decision.units)
        if decision.units and not (history and state.rows < _HISTORY_SPACING * history[-1][0]):
            history = (*history, (state.rows, decision.lower, decision.estimate, decision.upper))
        self.state = state.changed(history=history, decided=state.decided or decision.stopped)
        self.settings = state.settings
        return replace(decision, history=history)

    def _change(self, **settings: Any) -> None:
        self.settings = replace(self.settings, **settings)
        self.state = self.state and self.state.changed(settings=self.settings)


def _listed(columns: Columns, id_column: str | None) -> str:
    roles = {
        "target": columns.target,
        "incumbent": columns.incumbent,
        "candidates": list(columns.candidates),
        "group": columns.group,
        "slices": list(columns.slices),
        "weight": columns.weight,
        "per": columns.per,
        "id": id_column,
    }
    return ", ".join(f"{role} {name!r}" for role, name in roles.items() if name)
