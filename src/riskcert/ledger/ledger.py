"""`Ledger`: one alpha for all the attempts on a holdout. See docs/ledger.md."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.accounts import Account
from riskcert.gating.decision import GateDecision
from riskcert.gating.holdout import question
from riskcert.gating.settings import Settings
from riskcert.ledger.blind import blinded, concealed
from riskcert.ledger.store import opened
from riskcert.metrics.as_metric import MetricLike

T = TypeVar("T")


class Ledger:
    """A file that shares one alpha among all the attempts on each holdout.

    Parameters
    ----------
    path : str or path
        The ledger's file. The first attempt creates it.
    blind : bool
        Show only what is released, with no estimate or bound. Candidates may then be built in
        response to earlier verdicts.
    unrelated : bool
        Declare that rows with a new `holdout` name were never gated under this ledger. Without
        it, only ids or groups that the ledger has not seen get a fresh alpha.

    Notes
    -----
    With probability at least 1 - alpha, no attempt on a holdout, past or future, releases falsely
    (docs/proofs/ledger.md). This assumes what `riskcert.gate` does and, unless the ledger is blind,
    that no candidate responds to an earlier result.

    Examples
    --------
    >>> import tempfile
    >>> import riskcert as rc
    >>> y, old, new = [0, 1] * 50, [0.5] * 100, [0.1, 0.9] * 50
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ledger = rc.Ledger(f"{folder}/ledger.db")
    ...     for metric in ("brier", "accuracy", "brier"):
    ...         decision = ledger.gate(y, old, {"new": new}, metric, ids=range(100))
    ...         print(decision.released, decision.alpha, decision.ledger.repeat)
    True 0.0125 False
    True 0.0075 False
    True 0.0125 True
    """

    def __init__(
        self, path: str | os.PathLike[str], *, blind: bool = False, unrelated: bool = False
    ) -> None:
        self.path, self.blind, self.unrelated = Path(path).absolute(), blind, unrelated

    def gate(
        self,
        y: Any,
        incumbent: Any,
        candidates: Any,
        loss: MetricLike | None = None,
        *,
        ids: Any = None,
        holdout: str | None = None,
        **options: Any,
    ) -> GateDecision:
        """`riskcert.gate` at this attempt's share of `alpha`, which is recorded first.

        A whole policy is one attempt, however many candidates and requirements it has. An
        identical call costs nothing.

        Parameters
        ----------
        y, incumbent, candidates, loss
            As in `riskcert.gate`.
        ids : array-like, optional
            Each row's id. Calls that share an id share one alpha. Without ids, `groups` serve.
        holdout : str, optional
            A name for the holdout, in place of ids or beside them. Letter case does not matter.
        **options
            Any other argument of `riskcert.gate`. `alpha` is the total for all attempts.

        Returns
        -------
        GateDecision
            Its `alpha` is the attempt's share, and its `ledger` holds the holdout's account.
        """
        table, columns, settings = question(y, incumbent, candidates, loss=loss, ids=ids, **options)
        if ids is not None and columns.group is None:
            from riskcert.ledger.digests import Digests

            Digests(table).check_unique("ids")
        return self.gate_table(table, columns, settings, None if ids is None else "ids", holdout)

    def gate_table(
        self,
        table: Table,
        columns: Columns,
        settings: Settings,
        ids: str | None = None,
        holdout: str | None = None,
    ) -> GateDecision:
        """`gate` for rows from any source. `ids` names a column of the table."""
        from riskcert.ledger.attempting import LedgerCall

        settings = self.checked(columns, settings, ids, holdout)
        identify = partial(LedgerCall.of, table, columns, settings, ids, holdout, self.blind)
        return self.shielded(identify).decide(self.path, self.unrelated)

    def accounts(self) -> list[Account]:
        """What the ledger knows of each holdout.

        Returns
        -------
        list of Account
            Each has a `name`, its `attempts`, its total `alpha`, what is `spent` and `left` of
            that, the `next_level`, `attempts_until_due`, `fresh_data_due` and `outlook()`.
        """
        if not self.path.exists():
            return []
        with opened(self.path, write=False) as file:
            return list(map(file.account, file.numbers()))

    def checked(
        self, columns: Columns, settings: Settings, ids: str | None, holdout: str | None
    ) -> Settings:
        """The settings to gate with, after every check that needs no rows."""
        if holdout is None and ids is None and columns.group is None:
            raise InputError(
                "A ledger must know which holdout this is.",
                "Give the rows' `ids`, or a name with `holdout`.",
            )
        if holdout is not None and not (isinstance(holdout, str) and holdout.strip()):
            raise InputError(f"`holdout` must be a name, not {holdout!r}.")
        if holdout is None and self.unrelated:
            raise InputError(
                "`unrelated=True` is about rows with a new name, and these have none.",
                "Name them with `holdout`.",
            )
        settings.check(columns)
        return blinded(settings, columns) if self.blind else settings

    def shielded(self, work: Callable[[], T]) -> T:
        """Do some work on the rows. If blind, its errors do not quote them."""
        return concealed(work) if self.blind else work()
