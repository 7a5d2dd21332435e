"""From the paper's band to a decision."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.bands.regions import Region
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Bools, Floats
from riskcert.paper.certificates.assembly import PaperBand, paper_band
from riskcert.paper.certificates.linear import LinearScores
from riskcert.paper.certificates.problem import LocalProblem, Predictor
from riskcert.steps.decision import StepDecision

_ASSUMED = (
    "The rows are independent draws from the population on which the model will be used.",
    "The incumbent and the region were fixed without these rows.",
    "The declared limits, such as norm_bound, hold for every row of the population.",
)


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelStepDecision(StepDecision):
    """A step in the parameters of a model that is not linear."""

    predictor: Predictor | None

    def apply(self, X: Any) -> Floats:
        if self.predictor is None:
            raise AssumptionError(
                "The problem lacks `predictor`, which `apply` needs. Give `theta` to the model."
            )
        return self.predictor(X, self.theta)

    def serves(self, X: Any) -> Bools:
        return np.full(np.shape(X)[0], self.released)


class BandTest:
    """The upper side of the paper's band at `alpha`, and the decisions that it supports."""

    def __init__(
        self,
        problem: LocalProblem,
        region: Region,
        alpha: float,
        margin: float,
        options: dict[str, Any],
    ) -> None:
        if options.get("expected"):
            raise InputError(
                "A band that is valid in mean has no error probability, so it cannot release a "
                "step. Drop expected=True, or inspect such a band with riskcert.band."
            )
        if "side" in options:
            raise InputError("A decision spends all of alpha on the upper side. Drop `side`.")
        if not 0 <= margin < math.inf:
            raise InputError(
                f"margin is the improvement demanded, so it must be zero or more, not {margin!r}."
            )
        self.problem, self.margin, self._options = problem, margin, options
        self.band: PaperBand = paper_band(problem, region, alpha, side="upper", **options)

    def decide(self, step: Floats, name: str, alpha: float | None = None) -> StepDecision:
        """Release `step` if it is proved. `alpha` is the whole call's, if the band had a share.

        The decision's `lower` is a second one-sided statement.
        """
        band, problem = self.band, self.problem
        below = paper_band(problem, band.region, band.alpha, side="lower", **self._options)
        upper = float(band.upper(step)[0])
        moments = any(key.endswith("moment") and value for key, value in self._options.items())
        fields: dict[str, Any] = {
            "released": bool(step.any()) and upper <= -self.margin,
            "estimate": float(band.estimate(step)[0]),
            "lower": float(below.lower(step)[0]),
            "upper": upper,
            "alpha": alpha or band.alpha,
            "margin": self.margin,
            "n": problem.n,
            "assumptions": _ASSUMED + ("The declared moment bounds are true.",) * moments,
            "incumbent": problem.theta,
            "candidate": np.reshape(step, problem.theta.shape),
            "method": f"{name}, {band.method}",
        }
        if isinstance(problem, LinearScores):
            return StepDecision(**fields)
        return ModelStepDecision(**fields, predictor=problem.predictor())
