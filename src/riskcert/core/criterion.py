"""What an update must meet to be released, and how one update fared against it.

Inside the library, a metric's *risk* is its value, negated if higher is better. A lower risk is
therefore always better, and a negative change is always a gain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """The demand that the update's risk be at most `factor` × the incumbent's + `offset`.

    The main metric, margins, slice margins and requirements are all criteria.

    Parameters
    ----------
    metric : str
        The name of the metric.
    factor, offset : float
        The defaults demand any gain. A margin of m is an offset of -m, "at most 2% worse" in a
        loss is a factor of 1.02, and a fixed limit has a factor of 0.
    slices : tuple of str
        The demand holds for each value of these slice columns, or overall if there are none.
    text : str
        The requirement as the user wrote it, if it is one.

    Examples
    --------
    >>> import riskcert as rc
    >>> rc.Criterion(metric="brier", factor=1.5).allowed_change(0.25)
    0.125
    """

    metric: str
    factor: float = 1.0
    offset: float = 0.0
    slices: tuple[str, ...] = ()
    text: str = ""

    @property
    def binds(self) -> bool:
        """False for a metric that is only measured, which has an infinite offset."""
        return math.isfinite(self.offset)

    @property
    def any_gain(self) -> bool:
        """Whether the demand is just that the update be better."""
        return self.factor == 1 and self.offset == 0

    def allowed_change(self, incumbent_risk: float) -> float:
        """The largest change in risk that meets the demand, if the incumbent has this risk."""
        return self.offset + (0.0 if self.factor == 1 else (self.factor - 1) * incumbent_risk)


@dataclass(frozen=True, kw_only=True)
class CriterionResult:
    """How an update fared on one criterion, in the metric's own units and direction.

    Attributes
    ----------
    metric, title : str
        The metric's name, and its name in prose.
    higher_is_better : bool
        The metric's direction.
    method : str
        The bound behind the proof, in a sentence.
    demand : str
        What had to be proved, in words.
    is_requirement, is_relative : bool
        Whether that is a requirement as the user wrote it, and whether it scales the incumbent's
        value, so that the bounds on the change do not show it.
    incumbent, candidate, change : float
        The two models' values on the holdout, and the second less the first.
    lower, upper : float
        Bounds on the change in the population. Each holds by itself, at the decision's level.
    met : bool
        Whether the demand is proved.
    n : int
        The rows that it was measured on.
    left_out : float
        Under `trim`, the share of the population that the proof leaves out; otherwise 0.
    per_row : (float, float) or None
        With groups of unequal size, the two models' values when all rows are pooled.
    slice : str or None
        For a criterion "for each" slice, the slice that the numbers describe: the weakest one.
    slices : sequence of CriterionResult
        For such a criterion, the result on every slice.

    Examples
    --------
    >>> import riskcert as rc
    >>> old, new = [1, 0] * 50, [1, 1, 1, 0] * 25
    >>> result = rc.gate(None, old, {"new": new}, "score", support=(0, 1)).criteria[0]
    >>> result.incumbent, result.candidate, result.met
    (0.5, 0.75, True)
    """

    metric: str
    title: str
    higher_is_better: bool = False
    method: str = ""
    demand: str = "better"
    is_requirement: bool = False
    is_relative: bool = False
    incumbent: float
    candidate: float
    change: float
    lower: float
    upper: float
    met: bool
    n: int
    left_out: float = 0.0
    per_row: tuple[float, float] | None = None
    slice: str | None = None
    slices: Sequence["CriterionResult"] = ()
