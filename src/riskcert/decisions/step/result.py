"""The result of asking for one step in the coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.base import Floats
from riskcert.decisions.decision import Decision


@dataclass(frozen=True, kw_only=True, eq=False)
class StepDecision(Decision):
    """A step in the coefficients, or none.

    `incumbent` holds the coefficients before, and `candidate` the step that the bounds describe,
    in the same shape. `method` names the proof.
    """

    incumbent: Floats
    candidate: Floats
    method: str
    guard: float | None = None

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
        return np.asarray(X @ self.theta)

    def __str__(self) -> str:
        verdict = "Release the step" if self.released else "Retain the incumbent"
        return f"{verdict}: the change in risk is at most {self.upper:.3g}."
