"""The results of asking for a step in the coefficients, or for a path of them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.bands import inputs
from riskcert.bands.envelope import Envelope
from riskcert.core.criterion import CriterionResult
from riskcert.core.decision import Decision
from riskcert.core.types import Bools, Floats
from riskcert.core.verdict import Verdict
from riskcert.data.frames import by_name
from riskcert.report.phrases import demand
from riskcert.report.steps import loss_title, step_verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StepDecision(Decision):
    """A step in a model's coefficients, or none. It holds no rows, so it can be shared.

    It has the attributes of `Decision`, and these.

    Attributes
    ----------
    incumbent : ndarray
        The coefficients before the step.
    candidate : ndarray
        The step that the bounds describe, released or not, in the shape of `incumbent`.
    method : str
        The name of the proof.
    guard : Envelope or None
        The limits outside which a row keeps the incumbent's score.
    fallback_share : float or None
        The share of the certifying rows that lie outside the guard, if there is one.
    feature_names : tuple of str or None
        The feature of each coefficient, if `X` or `theta` named them.
    labels : sequence of pandas.Index
        The labels of a `theta` that was a pandas object, which `theta` is given back with.
    predictor : callable or None
        For a model that is not linear, its scores as a function of features and parameters.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 200, [1] * 200, [0.0], "log", norm_bound=1)
    >>> decision = rc.safe_step(problem, rc.Finite([[0.5], [-0.5]]), rng=0)
    >>> decision.released, decision.theta, decision.apply([[0.2]])
    (True, array([0.5]), array([0.1]))
    """

    incumbent: Floats
    candidate: Floats
    method: str
    guard: Envelope | None = None
    fallback_share: float | None = None
    feature_names: tuple[str, ...] | None = None
    labels: tuple[Any, ...] = ()
    predictor: Callable[[Any, Floats], Floats] | None = None

    @property
    def step(self) -> Floats:
        """The released step: zeros if the incumbent is retained."""
        return self.candidate if self.released else np.zeros_like(self.incumbent)

    @property
    def theta(self) -> Floats:
        """The coefficients after the step, with the labels that the problem's `theta` had."""
        return inputs.labelled(self.incumbent + self.step, self.labels)

    @property
    def requires_apply(self) -> bool:
        """Whether only the output of `apply`, and not `X @ theta`, is certified."""
        return self.released and self.guard is not None

    def apply(self, X: Any) -> Floats:
        """The scores of exactly what was certified. Named columns are matched by name."""
        return self._scores(X, self.incumbent + self.step)

    def serves(self, X: Any) -> Bools:
        """Which of these rows get the step. The others keep the incumbent's score."""
        if self.guard is None or not self.released:
            return np.full(np.shape(X)[0], self.released)
        features = inputs.features_for(X, self.feature_names, self.incumbent)
        return self.guard.holds(features, features @ self.incumbent)

    def verdict(self) -> Verdict:
        return step_verdict(
            self,
            length=float(np.linalg.norm(self.candidate)),
            steps=sum(step.any() for step in np.diff(self._stages(), axis=0)),
            method=self.method,
            fallback_share=self.fallback_share,
        )

    def plot(self) -> "Figure":
        """The bounds on the change in risk, and the coefficients that move most."""
        from riskcert.report.plots.steps import draw_step

        return draw_step(self, self._stages(), None if self.predictor else self.feature_names)

    def to_dict(self) -> dict[str, Any]:
        guard = self.guard and asdict(self.guard)
        return super().to_dict() | {
            "method": self.method,
            "feature_names": self.feature_names and list(self.feature_names),
            "incumbent": self.incumbent.tolist(),
            "candidate": self.candidate.tolist(),
            "theta": np.asarray(self.theta).tolist(),
            "requires_apply": self.requires_apply,
            "guard": guard and {name: np.asarray(part).tolist() for name, part in guard.items()},
            "fallback_share": self.fallback_share,
        }

    def _stages(self) -> Floats:
        """The change in the coefficients at each stage, starting with none."""
        return np.array([np.zeros_like(self.candidate), self.candidate])

    def _scores(self, X: Any, theta: Floats) -> Floats:
        if self.predictor:
            return self.predictor(by_name(X, self.feature_names, "X"), theta)
        features = inputs.features_for(X, self.feature_names, self.incumbent)
        if self.guard is None or not self.released:
            return features @ theta
        return self.guard.scores_after(features, self.incumbent, theta)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PathDecision(StepDecision):
    """A run of coefficients, each proved no worse than the one before.

    It has the attributes of `StepDecision`, which describe the whole way from first to last.

    Attributes
    ----------
    thetas : ndarray
        The incumbent, and then the coefficients after each step.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1.0]] * 400, [1] * 400, [0.0], "log", norm_bound=1)
    >>> path = rc.safe_path(problem, rc.Finite([[0.5], [1.0]]), rng=0)
    >>> path.thetas.ravel(), path.apply([[1.0]], stage=1)
    (array([0. , 0.5, 1. ]), array([0.5]))
    """

    thetas: Floats

    @property
    def steps(self) -> Floats:
        """The difference between each entry of `thetas` and the one before."""
        return np.diff(self.thetas, axis=0)

    def apply(self, X: Any, stage: int = -1) -> Floats:
        """The scores of exactly what was certified at `thetas[stage]`."""
        return self._scores(X, self.thetas[stage])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"thetas": self.thetas.tolist()}

    def _stages(self) -> Floats:
        return self.thetas - self.incumbent if self.released else super()._stages()


def bounded_change(
    loss: str,
    incumbent_risk: float,
    *,
    released: bool,
    lower: float,
    estimate: float,
    upper: float,
    margin: float,
    n: int,
    weighted: bool = False,
) -> dict[str, Any]:
    """The fields of a decision whose only criterion is the change in the mean of this loss."""
    lower, estimate, upper, margin = map(float, (lower, estimate, upper, margin))
    shared: dict[str, Any] = {"lower": lower, "upper": upper, "n": n}
    criterion = CriterionResult(
        metric=loss,
        title=loss_title(loss, weighted),
        demand=demand(margin),
        incumbent=incumbent_risk,
        candidate=incumbent_risk + estimate,
        change=estimate,
        met=bool(released),
        **shared,
    )
    found = {"released": criterion.met, "estimate": estimate, "margin": margin}
    return shared | found | {"criteria": (criterion,)}
