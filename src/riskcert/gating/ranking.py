"""What `rank` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from riskcert.core.verdict import Verdict
from riskcert.report import ranking

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranking:
    """Who is proved above whom. With probability at least 1 - `alpha`, all of it is true.

    It prints and plots, and `save_report` and `to_markdown` take it as they take a decision.

    Attributes
    ----------
    better : list of (str, str)
        Every pair (winner, loser) that is proved.
    ranks : dict of str to (int, int)
        The best and the worst rank that each model may hold on the population. The best is 1.
    values : dict of str to float
        Each model's value of the metric on the sample, from the best to the worst.
    title, quantity : str
        The metric's name in prose, and the same with how it is averaged.
    higher_is_better : bool
        The metric's direction.
    alpha, level : float
        The probability that any claim is false, and the level of each test in the last step.
    n, units : int
        The rows, and the independent units that they form.
    assumptions, notes : sequence of str
        What the guarantee takes on trust, and any further findings.

    Examples
    --------
    >>> import riskcert as rc
    >>> ranking = rc.rank({"a": [1] * 20, "b": [0] * 20}, metric="score", support=(0, 1))
    >>> ranking.better, ranking.values
    ([('a', 'b')], {'a': 1.0, 'b': 0.0})
    """

    better: list[tuple[str, str]]
    ranks: dict[str, tuple[int, int]]
    values: dict[str, float]
    title: str
    quantity: str
    higher_is_better: bool
    alpha: float
    level: float
    n: int
    units: int
    assumptions: Sequence[str]
    notes: Sequence[str] = ()

    def verdict(self) -> Verdict:
        """The ranking in plain language; `print` shows it."""
        counts = len(self.values), len(self.better)
        groups = None if self.units == self.n else self.units
        return Verdict(
            ranking.headline(self.ranks),
            [*ranking.findings(*counts, self.quantity, self.n, groups, self.alpha), *self.notes],
            ranking.listings(self.values, self.ranks, self.better, self.title),
            self.assumptions,
        )

    def plot(self) -> "Figure":
        """Each model's value beside its range of ranks, as a Matplotlib figure."""
        from riskcert.report.plots.ranking import draw_ranking

        return draw_ranking(self.values, self.ranks, self.title)

    def to_dict(self) -> dict[str, Any]:
        """The ranking as plain data."""
        return asdict(self)

    def __str__(self) -> str:
        return str(self.verdict())

    def __repr__(self) -> str:
        return f"Ranking(ranks={self.ranks!r}, alpha={self.alpha!r}, n={self.n!r})"
