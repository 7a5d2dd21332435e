"""What a metric needs of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from riskcert.core.errors import InputError
from riskcert.core.types import REAL_LINE, Interval

UNIT = Interval(0.0, 1.0)
LabelUse = Literal["never", "named", "compared"]
_STRICTEST_FIRST: tuple[LabelUse, ...] = ("never", "named", "compared")


@dataclass(frozen=True, kw_only=True)
class Needs:
    """How to read the target and the predictions. `&` gives what several metrics need together.

    Parameters
    ----------
    title : str
        The metric's name in errors.
    target : {"number", "class", "none"}
        Whether the target holds numbers or class labels, or is not used.
    domain, domain_remedy : Interval, str
        Where the metric is defined, and what to do about a prediction outside that.
    targets, predictions : Interval
        The ranges that the user declared.
    matrix, binary : bool
        Whether a prediction may hold one value for each class, and whether there must be two.
    labels : {"never", "named", "compared"}
        Whether predictions may be class labels: "compared" if they are only compared with the
        target, and "named" if the classes must be known.
    symmetric, ties : bool
        Whether it makes no difference which class is positive, and whether a label may be 0.5.
    on_probabilities, on_decisions : bool
        For the checks: whether the metric judges a classifier's probabilities, as the log loss
        does, or its decisions and rankings.
    on_order, thresholds : bool, sequence of float
        For the checks: whether it judges only the order of the scores, as AUC and NDCG do, and
        each model's threshold if any is given.

    Examples
    --------
    >>> import riskcert as rc
    >>> counts = rc.Needs(title="deviance", target="number", targets=rc.Interval(0, 1e6))
    >>> print((rc.Needs(title="error", target="number") & counts).targets)
    [0, 1e+06]
    """

    title: str
    target: Literal["number", "class", "none"]
    domain: Interval = REAL_LINE
    domain_remedy: str = ""
    targets: Interval = REAL_LINE
    predictions: Interval = REAL_LINE
    matrix: bool = False
    binary: bool = False
    labels: LabelUse = "never"
    symmetric: bool = False
    ties: bool = False
    on_probabilities: bool = False
    on_decisions: bool = True
    on_order: bool = False
    thresholds: Sequence[float] = ()

    @property
    def probabilities(self) -> bool:
        return self.target == "class" and self.domain == UNIT

    def __and__(self, other: "Needs") -> "Needs":
        if self.target != other.target:
            kinds = {"number": "a numeric target", "class": "class labels", "none": "item scores"}
            raise InputError(
                f"The {self.title} needs {kinds[self.target]}, but the {other.title} needs "
                f"{kinds[other.target]}, so one gate cannot measure both.",
                "Gate them separately.",
            )
        both = (self, other)
        stricter = min(both, key=lambda n: (n.labels != "never", n.domain.width, n.matrix))
        narrower = min(both, key=lambda needs: needs.domain.width)
        return replace(
            stricter if stricter.domain == narrower.domain else narrower,
            domain=self.domain & other.domain,
            targets=self.targets & other.targets,
            predictions=self.predictions & other.predictions,
            matrix=self.matrix and other.matrix,
            binary=self.binary or other.binary,
            symmetric=all(needs.symmetric or not needs.binary for needs in both),
            ties=self.ties and other.ties,
            on_probabilities=self.on_probabilities or other.on_probabilities,
            on_decisions=self.on_decisions or other.on_decisions,
            on_order=self.on_order or other.on_order,
            labels=min(self.labels, other.labels, key=_STRICTEST_FIRST.index),
        )
