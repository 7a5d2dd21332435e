"""Certified early stopping: checkpoints are tested in the order in which training made them."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from riskcert.core.arguments import check_alpha
from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import Decision
from riskcert.core.errors import InputError
from riskcert.core.verdict import Verdict
from riskcert.core.winner import pick_winner
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate import gate
from riskcert.metrics.base import TRIM_REMEDY
from riskcert.metrics.losses import Loss
from riskcert.metrics.mean_loss import GUARD_REMEDY
from riskcert.report.steps import TRAINING_UNSEEN, stop_verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOT_OFFERED = GUARD_REMEDY, TRIM_REMEDY
"""Remedies of the gate that need an argument which `safe_stop` lacks."""


class CheckpointTest(NamedTuple):
    """A checkpoint's name, its estimated change in risk against its rival, and the result."""

    name: Any
    estimate: float
    proved: bool


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StopDecision(Decision):
    """The checkpoint to ship, if any was proved.

    It has the attributes of `Decision`, and these. After a release, `upper` is the threshold that
    was proved, and not a measure of the gain.

    Attributes
    ----------
    best : object
        The name of the checkpoint to ship, or None. A name is a key in a mapping, or else a
        position, counted from 0.
    tests : tuple of CheckpointTest
        The `name`, `estimate` and `proved` of each checkpoint that was read.
    against : {"previous", "incumbent"}
        What each checkpoint had to beat.

    Examples
    --------
    >>> import riskcert as rc
    >>> losses = {"first": [0.6] * 100, "second": [0.3] * 100, "third": [0.4] * 100}
    >>> stop = rc.safe_stop(None, [0.9] * 100, losses, "loss", support=(0, 1))
    >>> stop.best, stop.passed, stop.tested
    ('second', ('first', 'second'), 3)
    """

    best: Any
    tests: tuple[CheckpointTest, ...]
    against: str

    @property
    def passed(self) -> tuple[Any, ...]:
        """The names of the checkpoints that were proved."""
        return tuple(test.name for test in self.tests if test.proved)

    @property
    def tested(self) -> int:
        """The number of checkpoints that were read."""
        return len(self.tests)

    def verdict(self) -> Verdict:
        return stop_verdict(self, best=self.best, tests=self.tests, against=self.against)

    def plot(self) -> "Figure":
        """The bounds on the change in risk, and each checkpoint's estimate."""
        from riskcert.report.plots.steps import draw_checkpoints

        return draw_checkpoints(self, self.tests)

    def to_dict(self) -> dict[str, Any]:
        tests = [test._asdict() | {"name": _plain(test.name)} for test in self.tests]
        return super().to_dict() | {
            "best": _plain(self.best),
            "passed": list(map(_plain, self.passed)),
            "tested": self.tested,
            "tests": tests,
            "against": self.against,
        }


class _Checkpoint(NamedTuple):
    name: Any
    predictions: Any
    place: int
    test: GateDecision


def safe_stop(
    y: Any,
    incumbent: Any,
    checkpoints: Iterable[Any] | Mapping[Any, Any],
    loss: str | Loss,
    *,
    alpha: float = 0.05,
    margin: float = 0.0,
    against: Literal["previous", "incumbent"] = "previous",
    patience: int = 0,
    support: Sequence[float] | None = None,
    max_change: float | None = None,
    target_range: Sequence[float] | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    max_weight: float | None = None,
    classes: Sequence[object] | None = None,
    positive: object = None,
    average: Literal["rows", "groups"] | None = None,
    max_group_size: int | None = None,
    accept: str | Sequence[str] = (),
) -> StopDecision:
    """Read checkpoints' holdout predictions until one is not proved, with no cost per checkpoint.

    Parameters
    ----------
    y : array
        The true values or labels; None for the losses "loss" and "score".
    incumbent : array or data frame
        Today's predictions: a column, or a matrix of class probabilities.
    checkpoints : iterable, mapping or data frame
        Each checkpoint's predictions, in the order of training. A generator may train as it
        goes, since nothing is read after the stop.
    loss : str or Loss
        A name such as "brier", "absolute" or "pinball:0.9".
    alpha : float
        The probability that the guarantee fails, at most 0.5.
    margin : float
        The gain to prove in each comparison.
    against : {"previous", "incumbent"}
        Against "previous", each checkpoint must beat the one before, and the last that does is
        released. Against the "incumbent", the proved one with the best estimate is released.
    patience : int
        The number of failures that reading survives. Each test is at alpha / (patience + 1).
    support, max_change, target_range
        The range of the loss, as in `gate`. `max_change` bounds each comparison that is made.
    groups, average, max_group_size, sample_weight, max_weight, classes, positive, accept
        As in `gate`.

    Returns
    -------
    StopDecision
        Its `best` names the checkpoint to ship.

    Notes
    -----
    Guarantee: with probability at least 1 - alpha, every pass is right (docs/proofs/steps.md).
    Assumed: the rows are i.i.d., and training would go the same way whatever they held.

    Examples
    --------
    >>> import riskcert as rc
    >>> scores = ([value] * 100 for value in (0.5, 0.8, 0.7, 0.9))
    >>> rc.safe_stop(None, [0.2] * 100, scores, "score", support=(0, 1)).best
    1
    """
    check_alpha(alpha)
    _check(against, patience, margin)

    def compare(old: Any, new: Any, level: float, links: int = 1) -> GateDecision:
        return gate(
            y,
            old,
            {"checkpoint": new},
            loss,
            alpha=level,
            margin=margin,
            guard=False,
            support=support,
            max_change=max_change and links * max_change,
            target_range=target_range,
            groups=groups,
            sample_weight=sample_weight,
            max_weight=max_weight,
            classes=classes,
            positive=positive,
            average=average,
            max_group_size=max_group_size,
            accept=accept,
        )

    # Copies, since a training loop may write each checkpoint's predictions into the same array.
    incumbent = rival = copy.deepcopy(incumbent)
    tests: list[CheckpointTest] = []
    chosen: _Checkpoint | None = None
    for place, (name, predictions) in enumerate(_named(checkpoints), start=1):
        try:
            test = compare(rival, predictions, alpha / (patience + 1))
        except InputError as error:
            problem = f"At checkpoint {name!r}: {error.problem}"
            raise error.without(*_NOT_OFFERED).replace(problem=problem) from None
        latest = _Checkpoint(name, copy.deepcopy(predictions), place, test)
        tests.append(CheckpointTest(name, test.estimate, test.released))
        if test.released and against == "previous":
            chosen, rival = latest, latest.predictions
        else:
            chosen = _better(chosen or latest, latest)
        if sum(not test.proved for test in tests) > patience:
            break
    if chosen is None:
        raise InputError("`checkpoints` is empty.", "Give each checkpoint's holdout predictions.")
    place, links = chosen.place, chosen.place if against == "previous" else 1
    shown = compare(incumbent, chosen.predictions, alpha / (place * (place + 1)), links)
    released = chosen.test.released
    upper = 0 - margin * links if released else chosen.test.upper
    return StopDecision(
        released=released,
        estimate=shown.estimate,
        lower=shown.lower,
        upper=upper,
        alpha=alpha,
        margin=margin,
        n=shown.n,
        criteria=[_with_upper(main, upper, released) for main in shown.criteria[:1]],
        assumptions=(*shown.assumptions, TRAINING_UNSEEN),
        best=chosen.name if released else None,
        tests=tuple(tests),
        against=against,
    )


def _better(*checkpoints: _Checkpoint) -> _Checkpoint:
    """The proved checkpoint with the best estimate, or else the one that came closest."""
    winner = pick_winner(checkpoints, lambda one: one.test.estimate, lambda one: one.test.released)
    return winner or min(checkpoints, key=lambda one: one.test.upper)


def _with_upper(result: CriterionResult, upper: float, met: bool) -> CriterionResult:
    """The result with this bound on the rise in risk, which is a fall if higher is better."""
    if result.higher_is_better:
        return replace(result, lower=0 - upper, met=met)
    return replace(result, upper=upper, met=met)


def _plain(name: Any) -> Any:
    """A checkpoint's name as JSON can hold it."""
    name = name.item() if isinstance(name, np.generic) else name
    return name if isinstance(name, str | int | float | None) else str(name)


def _named(checkpoints: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(checkpoints, Mapping) or hasattr(checkpoints, "columns"):
        names = getattr(checkpoints, "columns", checkpoints)
        return ((name, checkpoints[name]) for name in names)
    return enumerate(checkpoints)


def _check(against: str, patience: int, margin: float) -> None:
    if against not in ("previous", "incumbent"):
        raise InputError(f"`against` must be 'previous' or 'incumbent', not {against!r}.")
    if not (isinstance(patience, int | np.integer) and patience >= 0):
        raise InputError(f"`patience` must be a whole number from 0 up, not {patience!r}.")
    if against == "previous" and patience:
        raise InputError(
            "`patience` needs `against='incumbent'`: after a failure, which checkpoint counts as "
            "the previous one would depend on the holdout."
        )
    if against == "previous" and margin < 0:
        raise InputError(
            "A negative `margin` needs `against='incumbent'`, or the harm allowed would add up "
            "over the checkpoints."
        )
