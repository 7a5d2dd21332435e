"""The results of asking for a step in the coefficients, or for a path of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.bands import inputs
from riskcert.core.decision import Decision
from riskcert.core.errors import InputError
from riskcert.core.types import Bools, Floats
from riskcert.report.phrases import bound_text
from riskcert.steps.envelope import Envelope

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class StepDecision(Decision):
    """A step in the coefficients, or none.

    `incumbent` holds the coefficients before, and `candidate` the step that the bounds describe,
    in the same shape. `method` names the proof. Under a `guard` the step serves only the rows
    that it holds, and the incumbent serves the rest.
    """

    incumbent: Floats
    candidate: Floats
    method: str
    guard: Envelope | None = None

    @property
    def step(self) -> Floats:
        """The released step: zeros if the incumbent is retained."""
        return self.candidate if self.released else np.zeros_like(self.incumbent)

    @property
    def theta(self) -> Floats:
        """The coefficients after the step."""
        return self.incumbent + self.step

    @property
    def requires_apply(self) -> bool:
        """Whether only the output of `apply`, and not `X @ theta`, is certified."""
        return self.released and self.guard is not None

    def apply(self, X: Any) -> Floats:
        """The scores of exactly what was certified."""
        return self._scores(X, self.theta)

    def serves(self, X: Any) -> Bools:
        """Which of these rows get the step."""
        features = self._features(X)
        if self.guard is None or not self.released:
            return np.full(features.shape[0], self.released)
        return self.guard.holds(features, features @ self.incumbent)

    def plot(self) -> "Figure":
        """The bounds on the change in risk, and the coefficients that move most."""
        from riskcert.report.plots.steps import draw_step

        bounds = self.lower, self.estimate, self.upper
        return draw_step(self._verdict(), bounds, self.margin, self._moves())

    def __str__(self) -> str:
        lines = [f"{self._verdict()}."]
        if self.candidate.any():
            subject = "Its" if self.released else "The closest step's"
            lines.append(
                f"{subject} change in risk is at most {bound_text(self.upper, upward=True)} with "
                f"{100 * (1 - self.alpha):g}% confidence (estimate {self.estimate:+.3g}; "
                f"{self.n:,} rows; method {self.method}). A release needs "
                f"{0 - self.margin:g} or less."
            )
        if self.requires_apply:
            lines.append("Serve it through apply(X): rows outside the guard keep the incumbent.")
        return "\n".join([*lines, "Assumed:", *(f"- {line}" for line in self.assumptions)])

    def _verdict(self) -> str:
        if self.released:
            return f"Release a step of length {np.linalg.norm(self.step):.3g}"
        return "Retain the incumbent: no step was proved"

    def _moves(self) -> Floats:
        return np.array([np.zeros_like(self.candidate), self.candidate])

    def _features(self, X: Any) -> inputs.Matrix:
        features = inputs.matrix(X)
        if features.shape[1] != len(self.incumbent):
            raise InputError(
                f"X has {features.shape[1]} features but the model has {len(self.incumbent)}. "
                "Pass the columns that were certified, in the same order."
            )
        return features

    def _scores(self, X: Any, theta: Floats) -> Floats:
        features = self._features(X)
        scores = features @ theta
        if self.requires_apply:
            outside = ~self.serves(features)
            scores[outside] = (features @ self.incumbent)[outside]
        return scores


@dataclass(frozen=True, kw_only=True, eq=False)
class PathDecision(StepDecision):
    """`thetas[0]` is the incumbent, and each later entry is proved no worse than the one before.

    `step` and the bounds describe the whole way, from the first entry to the last.
    """

    thetas: Floats

    @property
    def steps(self) -> Floats:
        """The difference between each entry of `thetas` and the one before."""
        return np.diff(self.thetas, axis=0)

    def apply(self, X: Any, stage: int = -1) -> Floats:
        """The scores of exactly what was certified at `thetas[stage]`."""
        return self._scores(X, self.thetas[stage])

    def _verdict(self) -> str:
        if len(self.thetas) <= 2:
            return super()._verdict()
        return f"Release a path of {len(self.thetas) - 1} steps, none of which raises the risk"

    def _moves(self) -> Floats:
        return self.thetas - self.incumbent if self.released else super()._moves()
