"""What a gate returns."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.core.decision import ComparisonDecision
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval
from riskcert.core.verdict import Verdict
from riskcert.gating.accounts import Receipt
from riskcert.gating.holdout import is_dask, named
from riskcert.gating.models import shared_methods, unwrapped
from riskcert.gating.release import Guard, Release
from riskcert.report import comparison
from riskcert.report.ledger import without_bounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from riskcert.gating.certified_model import CertifiedModel


@dataclass(frozen=True, kw_only=True, eq=False)
class BlendBand:
    """Bounds on the change in risk as weight moves from the incumbent toward a mix of candidates.

    The upper bounds of all bands hold together with the decision's `upper`. The lower bounds hold
    together too, as a second statement at the same level.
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
class PredictionDecision(ComparisonDecision):
    """A decision between models that are known by their predictions.

    `methods` are those of a model object that give such predictions, in order of preference.
    """

    release: Release
    methods: tuple[str, ...] = ()

    @property
    def guard(self) -> Guard | None:
        """The released update's guard, if it has one."""
        return self.release.guard

    @property
    def threshold(self) -> float | None:
        """The score above which the served model calls a row positive, if one was given."""
        return self.release.threshold

    @property
    def requires_apply(self) -> bool:
        """False when one model, just as it is, is what to serve."""
        return self.release.requires_apply

    def apply(self, incumbent: Any, candidates: Any, sample_weight: Any = None) -> Any:
        """The predictions of exactly what was certified; after a retain, the incumbent's.

        Parameters
        ----------
        incumbent, candidates
            The models' predictions for new rows, in the form that `riskcert.gate` takes.
        sample_weight : array-like, optional
            Each row's weight. It is needed only if the guard is `weighted`.

        Returns
        -------
        ndarray or Dask collection
        """
        models = named(candidates, next(iter(self.release.weights), "candidate"))
        if any(map(is_dask, [incumbent, sample_weight, *models.values()])):
            from riskcert.dask import apply_lazily

            return apply_lazily(self.release, incumbent, models, sample_weight)
        return self.release.apply(incumbent, models, sample_weight)

    def as_model(self, incumbent: Any, candidates: Any) -> "CertifiedModel":
        """One estimator that serves exactly what was certified; after a retain, the incumbent.

        Parameters
        ----------
        incumbent, candidates
            The fitted models or functions whose predictions were gated, as `riskcert.gate` takes
            them with `X`. Only those that the release needs are kept.

        Returns
        -------
        CertifiedModel
        """
        from riskcert.gating.certified_model import CertifiedModel

        release = self.release
        models = named(candidates, next(iter(release.weights), "candidate"))
        if missing := [name for name in release.weights if name not in models]:
            raise InputError(f"The release needs the model {missing[0]!r}.")
        used = {name: unwrapped(models[name], name) for name in release.weights}
        incumbent = unwrapped(incumbent, "the incumbent")
        methods = shared_methods(self.methods or ("predict",), [incumbent, *used.values()])
        needed = release.requires_apply or not used
        return CertifiedModel(release, incumbent if needed else None, used, methods)

    def to_dict(self) -> dict[str, Any]:
        release = self.release
        return super().to_dict() | {
            "guard": release.guard and asdict(release.guard),
            "requires_apply": release.requires_apply,
            "loss": release.loss and release.loss.name,
            "threshold": release.threshold,
            "classes": release.classes and list(release.classes),
            "positive": release.positive,
        }


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GateDecision(PredictionDecision):
    """The result of `riskcert.gate`. It has the fields of `Decision`, and these.

    Attributes
    ----------
    weights : dict of str to float
        The released candidates' weights; the rest stays with the incumbent. Empty after a retain.
    considered : mapping of str to float
        The weights of the update that the bounds, `criteria` and `slices` describe.
    guard, threshold, requires_apply
        How to serve the release; see each of them.
    candidates : mapping
        For each candidate at full weight: `estimate`, `lower`, `upper` and `proved`.
    slices : sequence
        For each slice, the change in the main metric's risk.
    band : BlendBand or None
        For a blend, the bounds on the way from the incumbent to the considered mix.
    units : int
        The independent units: groups if there are any, and else rows.
    quantity : str
        What is certified, in words.
    incumbent_risk : float
        The incumbent's value of the main metric, negated if higher is better.
    fallback_share : float or None
        Under a guard, the share of the holdout's rows that keep the incumbent's prediction.
    rows_needed : float
        About how many rows would give an 80% chance of a release, slices aside.
    level : float
        The part of `alpha` at which each criterion of the considered update was bounded.
    estimates : mapping of str to (float, float)
        The incumbent's and the update's values of the metrics that are shown but not certified.
    ledger : Receipt or None
        Under a `Ledger`: the `attempt`, whether it was a `repeat`, and the holdout's `account`.
        `alpha` is then the attempt's share.
    has_bounds : bool
        False under a blind ledger. All estimates and bounds are then NaN, and there is no plot.

    Examples
    --------
    >>> import riskcert as rc
    >>> decision = rc.gate([0, 1] * 50, [0.5] * 100, {"new": [0.1, 0.9] * 50}, "brier")
    >>> decision.weights, decision.requires_apply
    ({'new': 1.0}, False)
    """

    level: float = math.nan
    bands: Mapping[str | None, BlendBand] = field(default_factory=dict)
    ledger: Receipt | None = None

    def __post_init__(self) -> None:
        if self.has_bounds:
            super().__post_init__()

    @property
    def has_bounds(self) -> bool:
        return not (self.ledger and self.ledger.entry_only)

    @property
    def band(self) -> BlendBand | None:
        return self.bands.get(None)

    def band_toward(self, candidate: str) -> BlendBand:
        """The band from the incumbent to one candidate, at the weights that were measured."""
        if candidate not in self.candidates:
            names = list(self.candidates)
            raise InputError(f"There is no candidate {candidate!r}.", f"Choose from {names}.")
        return self.bands[candidate]

    def verdict(self) -> Verdict:
        limit = None
        if self.guard:
            far = "more than" if self.guard.closed else "at least as much as"
            rows = "that the selection set aside" if self.labelling else "of the holdout"
            limit = f"{far} on any row {rows}"
        write = comparison.verdict if self.has_bounds else without_bounds
        verdict = write(self, comparison.how_to_serve(self, limit, self.threshold))
        entry = self.ledger.findings() if self.ledger else []
        return replace(verdict, findings=[*verdict.findings, *entry])

    def plot(self) -> "Figure":
        """Each candidate's interval, the band over the blend weight, and the slices."""
        if not self.has_bounds:
            raise InputError("This decision has no bounds to plot.", "Print it to see the verdict.")
        return comparison.figure(self, self.band.to_dict() if self.band else None)

    def to_dict(self) -> dict[str, Any]:
        entry = {"ledger": self.ledger.to_dict()} if self.ledger else {}
        return super().to_dict() | {"band": self.band and self.band.to_dict()} | entry
