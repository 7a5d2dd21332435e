"""What a watch returns at a look."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from riskcert.core.decision import CandidateBounds, SliceBounds
from riskcert.core.updates import STEPS
from riskcert.core.verdict import Verdict
from riskcert.data.units import natural_order
from riskcert.gating.conclusion import assumptions_of, release_of
from riskcert.gating.decision import PredictionDecision
from riskcert.report.assumptions import quantity
from riskcert.watching.evidence import WatchEvidence
from riskcert.watching.state import WatchState
from riskcert.watching.verdict import verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARRIVAL = "Rows are in the order of arrival, and the population does not drift while watched."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WatchDecision(PredictionDecision):
    """The result of `Watch.update`.

    `outcome` is "better" for a release, "worse" once every update is proved to fall short, and
    otherwise "undecided". `n` counts all the rows so far. Of those, `burn_in` only set the guard,
    and the rest form `units` rows or groups. `considered` holds the weights of the update that the
    bounds and `slices` describe, released or not.
    """

    outcome: Literal["better", "worse", "undecided"]
    burn_in: int
    _state: WatchState = field(repr=False)

    @classmethod
    def of(cls, state: WatchState) -> "WatchDecision":
        policy, settings, book = state.policy, state.settings, state.book
        shared: dict[str, Any] = {
            "alpha": settings.alpha,
            "n": state.rows,
            "assumptions": (*assumptions_of(policy), _ARRIVAL),
            "burn_in": state.burnt,
            "quantity": quantity(policy.main),
            "higher_is_better": policy.main.higher_is_better,
            "grouped": state.columns.group is not None,
            "_state": state,
        }
        if book is None or not book.overall.units:
            return cls(
                released=False,
                estimate=math.nan,
                lower=-math.inf,
                upper=math.inf,
                margin=settings.margin,
                release=release_of(policy, None),
                outcome="undecided",
                considered={},
                candidates={},
                slices=(),
                units=0,
                incumbent_risk=math.nan,
                **shared,
            )
        (lower, upper), estimates = book.bounds, book.overall.estimates
        passing, ruled_out = book.releasable(settings), book.ruled_out(settings)
        released = bool(passing.any() and not state.doubt)
        refused = ruled_out.all() and not state.doubt
        if released:
            index = int(np.argmin(np.where(passing, estimates, math.inf)))
        else:
            index = int(np.lexsort([upper, ruled_out, book.design.null])[0])
        release = book.design.release(policy, book.design.updates[index])
        return cls(
            released=released,
            estimate=float(estimates[index]),
            lower=float(lower[index]),
            upper=float(upper[index]),
            margin=book.margin,
            release=release if released else release_of(policy, None),
            outcome="better" if released else "worse" if refused else "undecided",
            considered=release.weights,
            candidates=_candidates(book, list(state.columns.candidates)),
            slices=_slices(book, index, settings.slice_margin),
            units=book.overall.units,
            fallback_share=0.0 if release.guard else None,
            incumbent_risk=book.overall.incumbent_total / book.overall.weight,
            **shared,
        )

    @property
    def stopped(self) -> bool:
        """Whether there is a verdict, so that watching can end."""
        return self.outcome != "undecided"

    def verdict(self) -> Verdict:
        return verdict(self)

    def to_dict(self) -> dict[str, Any]:
        shown = {name: getattr(self, name) for name in ("outcome", "stopped", "burn_in")}
        return super().to_dict() | shown | {"copies_skipped": self._state.copies}

    def plot(self) -> "Figure":
        """The leading update's bounds as the rows came in."""
        from riskcert.report.plots.watching import draw_history

        latest = (self.n, self.lower, self.estimate, self.upper)
        return draw_history(np.array([*self._state.history, latest]), -self.margin, self.outcome)


def _candidates(book: WatchEvidence, names: list[str]) -> dict[str, CandidateBounds]:
    (lower, upper), estimates = book.bounds, book.overall.estimates
    proved = book.proved & ~book.refuted
    return {
        names[ray[0][0]]: CandidateBounds(
            estimate=float(estimates[index]),
            lower=float(lower[index]),
            upper=float(upper[index]),
            proved=bool(proved[index]),
        )
        for index, (ray, steps) in enumerate(book.design.updates)
        if len(ray) == 1 and steps == STEPS
    }


def _slices(book: WatchEvidence, index: int, margin: float | None) -> tuple[SliceBounds, ...]:
    bar, bounds = -(margin or 0.0), []
    for column, value in sorted(book.slices, key=natural_order):
        account = book.slices[column, value]
        lower, upper = (float(side[index]) for side in account.shown(bar))
        bounds.append(
            SliceBounds(
                column=column,
                value=value,
                n=account.rows,
                estimate=float(account.estimates[index]),
                lower=lower,
                upper=upper,
                meets_margin=None if margin is None else upper <= bar and not lower > bar,
            )
        )
    return tuple(bounds)
