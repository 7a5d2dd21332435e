"""From the paper's band to a decision."""

import math
from typing import Any, NoReturn

import numpy as np

from riskcert.bands.linear import LinearProblem
from riskcert.bands.regions import Region
from riskcert.bands.shuffle import Shuffle
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats
from riskcert.paper.certificates.assembly import PaperBand, paper_band
from riskcert.paper.certificates.linear import LinearScores
from riskcert.paper.certificates.problem import LocalProblem
from riskcert.paper.certificates.scores import ScoreProblem
from riskcert.report.steps import MOMENTS_DECLARED, PAPER_ASSUMPTIONS
from riskcert.steps.decision import StepDecision, bounded_change

AnyProblem = LinearProblem | LocalProblem

_BOUNDS = ("method", "taylor", "remainder", "crossing")


class BandTest:
    """The upper side of the paper's band at `alpha`, and the decisions that it supports.

    `options["rng"]` seeds the random signs of a Rademacher average, and is fresh by default.
    """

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
                "step.",
                "Drop expected=True.",
                "Inspect such a band with riskcert.band.",
            )
        if "side" in options:
            raise InputError("A decision spends all of alpha on the upper side.", "Drop `side`.")
        if not 0 <= margin < math.inf:
            raise InputError(
                f"margin is the improvement demanded, so it must be zero or more, not {margin!r}."
            )
        self.problem, self.margin = problem, margin
        self._shuffle, self._options = Shuffle.of(options.get("rng")), options
        self.band: PaperBand = paper_band(problem, region, alpha, side="upper", **self._seeded())

    def decide(
        self, step: Floats, name: str, alpha: float | None = None, *, shuffled: bool = False
    ) -> StepDecision:
        """Release `step` if it is proved. `alpha` is the whole call's, if the band had a share.

        `shuffled` says that the seed also chose the rows. The decision's `lower` is a second
        one-sided statement.
        """
        band, problem = self.band, self.problem
        below = paper_band(problem, band.region, band.alpha, side="lower", **self._seeded())
        upper = float(band.upper(step)[0])
        moments = any(key.endswith("moment") and value for key, value in self._options.items())
        seeded = shuffled or any(self._options.get(key) == "rademacher" for key in _BOUNDS)
        loss, risk = "loss", math.nan
        if isinstance(problem, ScoreProblem):
            loss = problem.loss.name
            risk = float(problem.loss.value(problem.y, problem.scores).mean())
        change = bounded_change(
            loss,
            risk,
            released=bool(step.any()) and upper <= -self.margin,
            lower=below.lower(step)[0],
            estimate=band.estimate(step)[0],
            upper=upper,
            margin=self.margin,
            n=problem.n,
        )
        further = (MOMENTS_DECLARED,) * moments + (self._shuffle.assumption,) * seeded
        linear = isinstance(problem, LinearScores)
        return StepDecision(
            **change,
            alpha=alpha or band.alpha,
            assumptions=PAPER_ASSUMPTIONS + further,
            seed=self._shuffle.seed if seeded else None,
            incumbent=problem.theta,
            candidate=np.reshape(step, problem.theta.shape),
            method=f"{name}, {band.method}",
            feature_names=getattr(problem, "feature_names", None),
            labels=getattr(problem, "labels", ()),
            predictor=None if linear else problem.predictor() or _no_predictor,
        )

    def _seeded(self) -> dict[str, Any]:
        return self._options | {"rng": self._shuffle.generator(stage=1)}


def _no_predictor(X: Any, theta: Floats) -> NoReturn:
    raise AssumptionError(
        "The problem lacks `predictor`, which `apply` needs.", "Give `theta` to the model."
    )
