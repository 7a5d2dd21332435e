"""Certified early stopping: checkpoints are tested in the order in which training made them."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from riskcert.core.arguments import check_alpha
from riskcert.core.decision import Decision
from riskcert.core.errors import InputError
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate import gate
from riskcert.metrics.losses import Loss
from riskcert.report.phrases import bound_text


@dataclass(frozen=True, kw_only=True, eq=False)
class StopDecision(Decision):
    """`best` names the checkpoint to ship, or is None; `passed` names all that were proved.

    A checkpoint's name is its key in a mapping, or else its position, counted from 0. `tested`
    counts those that were read. After a release, `upper` is the threshold that was proved.
    """

    best: Any
    passed: tuple[Any, ...]
    tested: int
    against: str

    def __str__(self) -> str:
        confidence = f"{100 * (1 - self.alpha):g}% confidence"
        if self.released:
            rival = "the one before" if self.against == "previous" else "the incumbent"
            said = (
                f"Release checkpoint {self.best!r}: its change in risk is at most {self.upper:g} "
                f"with {confidence} (estimate {self.estimate:+.3g}; {self.n:,} rows).\n"
                f"{len(self.passed)} of the {self.tested} tested were proved against {rival}."
            )
        else:
            said = (
                f"Retain the incumbent: no checkpoint of the {self.tested} tested was proved.\n"
                f"The closest changes the risk by at most {bound_text(self.upper, upward=True)} "
                f"with {confidence} (estimate {self.estimate:+.3g}; {self.n:,} rows)."
            )
        return "\n".join([said, "Assumed:", *(f"- {line}" for line in self.assumptions)])


class _Tested(NamedTuple):
    name: Any
    predictions: Any
    place: int
    test: GateDecision

    def rank(self) -> tuple[bool, float]:
        """Proved checkpoints first, by estimate; then the others, by how close they came."""
        return not self.test.released, self.test.estimate if self.test.released else self.test.upper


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
) -> StopDecision:
    """Read checkpoints' holdout predictions until one is not proved, with no cost per checkpoint.

    `checkpoints` may be a generator that trains as it goes: nothing is read after the stop.
    Against "previous", each must beat the one before by `margin`, and the last that does is
    released. Against the "incumbent", reading survives `patience` failures, each test is at
    alpha / (patience + 1), and the proved checkpoint with the best estimate is released.
    `max_change` bounds each comparison made. The other arguments are those of `gate`.

    Guarantee: with probability at least 1 - alpha, every pass is right (docs/proofs/steps.md).
    Assumed: the rows are i.i.d., and training would go the same way whatever they held.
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
        )

    # Copies, since a training loop may write each checkpoint's predictions into the same array.
    incumbent = rival = copy.deepcopy(incumbent)
    passed: list[Any] = []
    chosen: _Tested | None = None
    for tested, (name, predictions) in enumerate(_named(checkpoints), start=1):
        try:
            test = compare(rival, predictions, alpha / (patience + 1))
        except InputError as error:  # The gate's advice includes a guard, which is not on offer.
            advice = [line for line in str(error).splitlines() if "`guard=True`" not in line]
            raise type(error)(f"At checkpoint {name!r}: " + "\n".join(advice)) from None
        latest = _Tested(name, copy.deepcopy(predictions), tested, test)
        if test.released:
            passed.append(name)
        if test.released and against == "previous":
            chosen, rival = latest, latest.predictions
        else:
            chosen = min(chosen or latest, latest, key=_Tested.rank)
        if tested - len(passed) > patience:
            break
    if chosen is None:
        raise InputError("`checkpoints` is empty. Give each checkpoint's holdout predictions.")
    place, links = chosen.place, chosen.place if against == "previous" else 1
    shown = compare(incumbent, chosen.predictions, alpha / (place * (place + 1)), links)
    return StopDecision(
        released=bool(passed),
        estimate=shown.estimate,
        lower=shown.lower,
        upper=0 - margin * links if passed else chosen.test.upper,
        alpha=alpha,
        margin=margin,
        n=shown.n,
        assumptions=(*shown.assumptions, "Training did not depend on these rows."),
        best=chosen.name if passed else None,
        passed=tuple(passed),
        tested=tested,
        against=against,
    )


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
