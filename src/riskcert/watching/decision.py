"""What a watch returns at a look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from riskcert.core.verdict import Verdict
from riskcert.gating.decision import PredictionDecision
from riskcert.report import watching

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WatchDecision(PredictionDecision):
    """The result of `Watch.update`. Its bounds hold at all looks together.

    It has `criteria`, `weights`, `candidates`, `slices`, `guard`, `apply` and `as_model`, as a
    `GateDecision` has, and these.

    Attributes
    ----------
    outcome : {"better", "worse", "undecided"}
        "better" for a release, and "worse" once every update is proved to miss a criterion, or
        once the main metric has `drifted`.
    stopped : bool
        Whether there is a verdict, so that watching can end.
    n : int
        The rows counted so far.
    burn_in : int
        How many of those only set the guard. The rest form `units` rows or groups.
    waiting : int
        The rows that are not counted yet, because their label or an earlier row's is missing.
    first_waiting : str or None
        The row whose label is needed next.
    copies_skipped : int
        The rows that were skipped because their ids had been counted.
    fallback_rows : int or None
        Under a guard, the rows that kept the incumbent's prediction.
    drifted : bool
        Whether the bounds at two looks contradict each other, as they do when the rows drift.
    history : sequence of (rows, lower, estimate, upper)
        The leading update at some of the earlier looks.

    Examples
    --------
    >>> import riskcert as rc
    >>> decision = rc.Watch("accuracy").update([0, 1] * 50, [0, 0] * 50, {"new": [0, 1] * 50})
    >>> decision.outcome, decision.weights, decision.criteria[0].change
    ('better', {'new': 1.0}, 0.5)
    """

    outcome: Literal["better", "worse", "undecided"]
    burn_in: int = 0
    waiting: int = 0
    first_waiting: str | None = None
    copies_skipped: int = 0
    fallback_rows: int | None = None
    drifted: bool = False
    history: Sequence[Sequence[float]] = ()

    @property
    def stopped(self) -> bool:
        """Whether there is a verdict, so that watching can end."""
        return self.outcome != "undecided"

    def verdict(self) -> Verdict:
        progress = (getattr(self, name) for name in watching.WatchProgress._fields)
        return watching.verdict(self, watching.WatchProgress(*progress))

    def to_dict(self) -> dict[str, Any]:
        shown = ("stopped", *watching.WatchProgress._fields)
        return super().to_dict() | {name: getattr(self, name) for name in shown}

    def plot(self) -> "Figure":
        """The leading update's bounds as the rows came in."""
        from riskcert.report.plots.watching import draw_history

        return draw_history(self, self.history, self.outcome)
