"""What a gate returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.core.decision import CandidateBounds, Decision, SliceBounds
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval
from riskcert.core.verdict import Verdict
from riskcert.gating.assessment import Assessment
from riskcert.gating.assumptions import assumptions, quantity
from riskcert.gating.lattice import STEPS, Ray, Update
from riskcert.gating.release import Guard, Release
from riskcert.gating.verdict import verdict
from riskcert.report.phrases import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class BlendBand:
    """Bounds on the change in risk as weight moves from the incumbent toward a mix of candidates.

    The upper bounds of all bands hold together with the decision's, and so do the lower bounds.
    """

    toward: Mapping[str, float]
    weights: Floats
    lower: Floats
    estimate: Floats
    upper: Floats
    convex: bool

    def at(self, weight: float) -> Interval:
        """Bounds at any weight in [0, 1]. Between listed weights they need a convex loss."""
        if not 0 <= weight <= 1:
            raise InputError(f"A blend weight must lie in [0, 1], not {weight!r}.")
        below = int(np.searchsorted(self.weights, weight, side="right")) - 1
        if self.weights[below] == weight:
            return Interval(float(self.lower[below]), float(self.upper[below]))
        if not self.convex or weight > self.weights[-1]:
            return Interval(-math.inf, math.inf)
        low = self.lower[below] * weight / self.weights[below] if below else -math.inf
        return Interval(float(low), float(np.interp(weight, self.weights, self.upper)))

    def to_dict(self) -> dict[str, Any]:
        curves = ("weights", "lower", "estimate", "upper")
        return asdict(self) | {name: getattr(self, name).tolist() for name in curves}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PredictionDecision(Decision, ABC):
    """A decision between models that are known by their predictions."""

    release: Release

    @abstractmethod
    def verdict(self) -> Verdict:
        """The decision in plain language; `print` shows it."""

    @abstractmethod
    def plot(self) -> "Figure":
        """The decision as a Matplotlib figure."""

    def to_dict(self) -> dict[str, Any]:
        """The decision as plain data."""
        shown = ("estimate", "lower", "upper", "alpha", "margin", "n")
        return {
            "released": self.released,
            "weights": self.weights,
            "guard": self.guard and asdict(self.guard),
            "requires_apply": self.requires_apply,
            **{name: getattr(self, name) for name in shown},
            "loss": self.release.loss.name,
            "assumptions": list(self.assumptions),
        }

    def __str__(self) -> str:
        return str(self.verdict())

    @property
    def weights(self) -> dict[str, float]:
        """The released candidates' weights; the rest stays with the incumbent."""
        return dict(self.release.weights)

    @property
    def guard(self) -> Guard | None:
        return self.release.guard

    @property
    def requires_apply(self) -> bool:
        """False when one model, just as it is, is what to serve."""
        return self.release.requires_apply

    def apply(self, incumbent: Any, candidates: Any, sample_weight: Any = None) -> Any:
        """The predictions of exactly what was certified; after a retain, the incumbent's."""
        from riskcert.gating.gate import apply_release

        return apply_release(self.release, incumbent, candidates, sample_weight)

    def __repr__(self) -> str:
        shown = ("released", "weights", "estimate", "lower", "upper", "alpha", "n")
        return f"{type(self).__name__}({', '.join(f'{k}={getattr(self, k)!r}' for k in shown)})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GateDecision(PredictionDecision):
    """The result of `riskcert.gate`.

    `considered` holds the weights of the update that the bounds and `slices` describe, released
    or not. `units` counts groups if there are any, else rows. `quantity` names what is certified.
    """

    considered: Mapping[str, float]
    slices: Sequence[SliceBounds]
    units: int
    incumbent_risk: float
    quantity: str
    _trial: Assessment = field(repr=False)
    _update: Update = field(repr=False)

    @classmethod
    def of(
        cls, trial: Assessment, update: Update, slices: Sequence[SliceBounds], released: bool
    ) -> "GateDecision":
        return cls(
            released=released,
            estimate=trial.evidence[update].estimate,
            lower=trial.lower(update),
            upper=trial.upper(update),
            alpha=trial.settings.alpha,
            margin=trial.margin,
            n=trial.rows,
            assumptions=assumptions(trial.reader, trial.settings),
            release=trial.release(update if released else None),
            considered=trial.release(update).weights,
            slices=tuple(slices),
            units=trial.units,
            incumbent_risk=trial.incumbent_risk,
            quantity=quantity(trial.reader),
            _trial=trial,
            _update=update,
        )

    @cached_property
    def candidates(self) -> dict[str, CandidateBounds]:
        trial = self._trial
        return {
            name: CandidateBounds(
                estimate=trial.evidence[vertex].estimate,
                lower=trial.lower(vertex),
                upper=trial.upper(vertex),
                proved=trial.proves(vertex),
            )
            for name, vertex in zip(trial.names, trial.lattice.vertices, strict=True)
        }

    @cached_property
    def band(self) -> BlendBand | None:
        """The band along the blend that the decision describes; None without `blend`."""
        return self._band(self._update.ray) if self._trial.settings.blend else None

    def band_toward(self, candidate: str) -> BlendBand:
        """The band from the incumbent to one candidate, at the weights that were measured."""
        if candidate not in (names := self._trial.names):
            raise InputError(f"There is no candidate {candidate!r}. Choose from {names}.")
        return self._band(((names.index(candidate), 1),))

    @cached_property
    def rows_needed(self) -> float:
        """About how many rows give some update an 80% chance overall, were the estimates true."""
        return self._trial.units_needed() * self.n / self.units

    def verdict(self) -> Verdict:
        return verdict(self)

    def to_dict(self) -> dict[str, Any]:
        band = self.band
        return super().to_dict() | {
            "quantity": self.quantity,
            "units": self.units,
            "incumbent_risk": self.incumbent_risk,
            "considered": dict(self.considered),
            "rows_needed": None if self.released else self.rows_needed,
            "candidates": {name: asdict(bounds) for name, bounds in self.candidates.items()},
            "slices": [asdict(bounds) for bounds in self.slices],
            "band": band and band.to_dict(),
        }

    def plot(self) -> "Figure":
        """Each candidate's interval, the band over the blend weight, and the slices."""
        from riskcert.report.plots.intervals import Curve, Whisker, draw_gate

        curve = None
        if band := self.band:
            marked = sum(self.weights.values()) if self.released else None
            bounds = (band.lower, band.estimate, band.upper)
            curve = Curve(describe(band.toward), band.weights, *bounds, marked)
        return draw_gate(
            [Whisker(name, b.lower, b.estimate, b.upper) for name, b in self.candidates.items()],
            curve,
            [Whisker(f"{s.column} = {s.value}", s.lower, s.estimate, s.upper) for s in self.slices],
            threshold=-self.margin,
        )

    def _band(self, ray: Ray) -> BlendBand:
        trial = self._trial
        updates = sorted(update for update in trial.evidence if update.ray == ray)
        return BlendBand(
            toward=trial.release(Update(ray)).weights,
            weights=np.array([0, *(update.steps / STEPS for update in updates)]),
            lower=np.array([0, *map(trial.lower, updates)]),
            estimate=np.array([0, *(trial.evidence[update].estimate for update in updates)]),
            upper=np.array([0, *map(trial.upper, updates)]),
            convex=trial.reader.loss.convex,
        )
