"""The result that every procedure returns. Keeping the incumbent is a result too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from riskcert.core.criterion import CriterionResult
from riskcert.core.verdict import ScoreCurves, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Decision:
    """Whether an update is released, with bounds on its risk less the incumbent's.

    Every kind of decision prints, plots, and goes to JSON, Markdown and HTML. Each kind adds the
    update itself and how to serve it.

    Attributes
    ----------
    released : bool
        Whether an update is proved. If so, `upper` is at most -`margin`.
    estimate, lower, upper : float
        The change in risk of the released update or, after a retain, of the one that came
        closest. Negative is better, whatever the metric.
    alpha : float
        The probability that the guarantee fails.
    margin : float
        The gain that was demanded, in the metric's units. A negative one allows harm.
    n : int
        The number of rows.
    criteria : sequence of CriterionResult
        The main metric first, then each requirement, in their own units and directions.
    assumptions : sequence of str
        What the guarantee takes on trust.
    seed : int or None
        The seed that shuffled the rows, if any did. Passing it as `rng` repeats the decision.

    Examples
    --------
    >>> import riskcert as rc
    >>> decision = rc.gate(None, [0] * 20, {"new": [1] * 20}, "score", support=(0, 1))
    >>> isinstance(decision, rc.Decision), decision.released, decision.estimate
    (True, True, -1.0)
    """

    released: bool
    estimate: float
    lower: float
    upper: float
    alpha: float
    margin: float
    n: int
    criteria: Sequence[CriterionResult] = ()
    assumptions: tuple[str, ...]
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.released and not self.upper <= -self.margin:  # Written so that NaN fails.
            raise ArithmeticError(f"An upper bound of {self.upper} cannot release an update.")

    def verdict(self) -> Verdict:
        """The decision in plain language; `print` shows it."""
        raise NotImplementedError

    def plot(self) -> "Figure":
        """The decision as a Matplotlib figure."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The decision as plain data."""
        shown = ("released", "estimate", "lower", "upper", "alpha", "margin", "n", "seed")
        return {name: getattr(self, name) for name in shown} | {
            "criteria": list(map(asdict, self.criteria)),
            "assumptions": list(self.assumptions),
        }

    def __str__(self) -> str:
        return str(self.verdict())

    def __repr__(self) -> str:
        names = ("released", "weights", "estimate", "lower", "upper", "alpha", "n")
        shown = (f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name))
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, kw_only=True)
class CandidateBounds:
    """The change in risk under one candidate at full weight, behind its guard if it has one."""

    estimate: float
    lower: float
    upper: float
    proved: bool

    @property
    def proved_worse(self) -> bool:
        return self.lower > 0


# The bounds of a candidate on which the metric is not defined.
UNDEFINED = CandidateBounds(estimate=math.nan, lower=-math.inf, upper=math.inf, proved=False)


@dataclass(frozen=True, kw_only=True)
class SliceBounds:
    """The change in risk on one slice. `meets_margin` is None unless the slice had to be proved.

    `looks_worse` says that the slice is worse unless its unseen rows gain more than any seen row
    changed. That is no proof of harm, but it is enough to hold a release back.
    """

    column: str
    value: str
    n: int
    estimate: float
    lower: float
    upper: float
    meets_margin: bool | None
    looks_worse: bool = False
    incumbent_risk: float = math.nan

    @property
    def proved_worse(self) -> bool:
        return self.lower > 0

    @property
    def blocks(self) -> bool:
        """Whether this slice stops the release."""
        if self.meets_margin is None:
            return self.proved_worse or self.looks_worse
        return not self.meets_margin


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """Where a selection's labelling stands.

    By the end of this `round`, which has `alpha_share` of alpha, it has `drawn` so many of the
    `pool`'s rows or groups, as `unit` says. `missing` counts the rows without a label. If the
    result is `undecided`, the next round brings the labels to `next_size`. `in_order` is for a
    selection that put its whole pool in order.
    """

    round: int
    alpha_share: float
    pool: int
    drawn: int
    unit: str
    in_order: bool
    missing: int = 0
    undecided: bool = False
    next_size: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComparisonDecision(Decision):
    """A decision among named candidates, or blends of them, that were compared on the same rows.

    `considered` holds the weights of the update that the bounds, `criteria` and `slices`
    describe, released or not. `units` counts groups if the rows were `grouped`, and else rows.
    `quantity` names the main metric. `fallback_share` is the share of the rows on which that
    update's guard keeps the incumbent's prediction, or None if it has no guard. `estimates` holds
    the two models' values of metrics that are shown but not certified, and `notes` any further
    findings. `labelling` is for a gate on the rows that `select` drew. For two classes, `events`
    counts the positive rows, and `curves` are those of the incumbent's scores and the update's.
    """

    considered: Mapping[str, float] = field(default_factory=dict)
    candidates: Mapping[str, CandidateBounds] = field(default_factory=dict)
    slices: Sequence[SliceBounds] = ()
    quantity: str
    higher_is_better: bool = False
    units: int = 0
    grouped: bool = False
    incumbent_risk: float = math.nan
    fallback_share: float | None = None
    rows_needed: float = math.nan
    estimates: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    labelling: Labelling | None = None
    incumbent_name: str = "incumbent"
    events: int | None = None
    curves: Mapping[str, ScoreCurves] = field(default_factory=dict)

    @property
    def weights(self) -> dict[str, float]:
        """The released candidates' weights; the rest stays with the incumbent."""
        return dict(self.considered) if self.released else {}

    def to_dict(self) -> dict[str, Any]:
        shown = ("weights", "quantity", "units", "events", "incumbent_risk", "fallback_share")
        return super().to_dict() | {
            **{name: getattr(self, name) for name in shown},
            "considered": dict(self.considered),
            "rows_needed": None if self.released else self.rows_needed,
            "candidates": {name: asdict(bounds) for name, bounds in self.candidates.items()},
            "slices": list(map(asdict, self.slices)),
            "estimates": dict(self.estimates),
            "notes": list(self.notes),
            **({"labelling": asdict(self.labelling)} if self.labelling else {}),
        }
