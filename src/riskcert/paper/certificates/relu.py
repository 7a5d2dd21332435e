"""A one-hidden-layer ReLU network: a model that is not linear in the step."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands.inputs import matrix, squared_norms
from riskcert.bands.linear import LinearProblem
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.metrics.losses import Loss
from riskcert.paper.certificates.problem import Predictor
from riskcert.paper.certificates.scores import Geometry, ScoreProblem


class Layers(NamedTuple):
    """Flat parameters, or a stack of them, in the shapes of the network."""

    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats

    @classmethod
    def of(cls, parameters: Floats, units: int) -> "Layers":
        return cls(
            parameters[..., : -2 * units - 1].reshape(*parameters.shape[:-1], -1, units),
            parameters[..., -2 * units - 1 : -units - 1],
            parameters[..., -units - 1 : -1],
            parameters[..., -1:],
        )

    def inputs(self, X: Any) -> Floats:
        """What enters each unit: shape (..., rows, units)."""
        return X @ self.hidden + self.hidden_bias[..., None, :]

    def combine(self, units: Floats) -> Floats:
        """The output weights applied to the units, without the bias."""
        return (units @ self.output[..., None])[..., 0]


def _scores(X: Any, theta: Floats, units: int) -> Floats:
    features, layers = matrix(X), Layers.of(theta, units)
    if features.shape[1] != layers.hidden.shape[-2]:
        raise InputError(
            f"X has {features.shape[1]} features but the network has {layers.hidden.shape[-2]}. "
            "Pass the columns that were certified, in the same order."
        )
    return layers.combine(np.maximum(layers.inputs(features), 0.0)) + layers.output_bias


class ReluNetwork(ScoreProblem):
    """A network with one hidden layer, in which a step moves every parameter.

    Scores are relu(X @ hidden + hidden_bias) @ output + output_bias. `theta` and every step list
    hidden (row by row), hidden_bias, output and output_bias; `layers` unpacks them. The interfaces
    are the units' inputs and the kinks of the loss.

    Parameters
    ----------
    X, y, loss, norm_bound, target_range, classes
        As for `LinearProblem`.
    hidden, hidden_bias : array-like
        The first layer: shapes (features, units) and (units,).
    output, output_bias : array-like
        The second layer: one weight for each unit, and one number.

    Examples
    --------
    >>> from riskcert import paper
    >>> paper.ReluNetwork([[1.0], [-1.0]], [1, 0], [[1.0, -1.0]], [0.5, -0.5], norm_bound=1).d
    7
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        hidden: ArrayLike,
        output: ArrayLike,
        loss: str | Loss = "hinge",
        *,
        hidden_bias: ArrayLike | None = None,
        output_bias: ArrayLike = 0.0,
        norm_bound: float | None = None,
        target_range: Sequence[float] | None = None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        features = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        rows = LinearProblem(
            X if hasattr(X, "columns") else features,
            y,
            np.zeros(features.shape[-1:]),
            loss,
            norm_bound=norm_bound,
            target_range=target_range,
            classes=classes,
        )
        self.width = units = np.size(output)
        bias = np.zeros(units) if hidden_bias is None else hidden_bias
        if (np.shape(hidden), np.size(bias), np.size(output_bias)) != ((rows.d, units), units, 1):
            raise InputError(
                f"With {rows.d} features and {units} output weights, hidden must have shape "
                f"({rows.d}, {units}), hidden_bias {units} entries and output_bias one, not "
                f"{np.shape(hidden)}, {np.size(bias)} and {np.size(output_bias)}."
            )
        theta = np.concatenate([np.ravel(p) for p in (hidden, bias, output, output_bias)])
        if not (units and np.isfinite(theta).all()):
            raise InputError("The network needs at least one unit, and finite weights.")
        super().__init__(rows, theta.astype(float))

    def layers(self, parameters: Floats) -> Layers:
        return Layers.of(parameters, self.width)

    def predict(self, X: Any, theta: Floats) -> Floats:
        return _scores(X, theta, self.width)

    def predictor(self) -> Predictor:
        return partial(_scores, units=self.width)

    def clearance(self, steps: Floats) -> Floats:
        ends = self._inputs + self.layers(steps).inputs(self.X)
        kept_sign = np.maximum(np.minimum(self._inputs, ends), -np.maximum(self._inputs, ends))
        # While no unit switches, the score is the quadratic that the base class follows.
        return np.minimum(np.maximum(kept_sign.min(axis=-1), 0.0), super().clearance(steps))

    def gradient(self) -> Floats:
        slopes = self._derivatives_up_to(1)[0] / self.n
        back = slopes[:, None] * self._active * self.layers(self.theta).output
        parts = self.X.T @ back, back.sum(axis=0), slopes @ self._units, slopes.sum()
        return np.concatenate([np.ravel(part) for part in parts])

    def _start(self) -> None:
        super()._start()
        self._inputs = self.layers(self.theta).inputs(self.X)
        self._active = self._inputs > 0
        self._units = self._inputs * self._active
        self.smooth = False

    def _score_path(self, steps: Floats) -> tuple[Floats, Floats]:
        step = self.layers(steps)
        moves = step.inputs(self.X) * self._active
        slope = self.layers(self.theta).combine(moves) + step.output @ self._units.T
        return slope + step.output_bias, step.combine(moves)

    def _moved_scores(self, steps: Floats) -> Floats:
        return self.predict(self.X, self.theta + steps)

    def _geometry(self, radius: float, *, by_row: bool) -> Geometry:
        # The hidden bias is a weight on a feature that is always one.
        lengths = np.sqrt((squared_norms(self.X) if by_row else self.norm_bound**2) + 1)
        size = math.hypot(*self._layer_norms())
        # This also bounds `lengths`, the Lipschitz constant of each unit's input.
        steepest = np.maximum(np.hypot(lengths * (size + radius), 1), lengths)
        if not by_row:
            gradient = np.hypot(lengths * size, 1) if size else 1.0
            return Geometry(gradient, steepest, lengths / 2, lengths * math.sqrt(self.width / 2))
        outgoing = self._active @ np.square(self.layers(self.theta).output)
        gradient = np.sqrt(lengths**2 * outgoing + squared_norms(self._units) + 1)
        bend_norm = lengths * np.sqrt(self._active.sum(axis=1) / 2)
        return Geometry(gradient, steepest, lengths / 2, bend_norm)

    def _largest_score(self) -> float:
        return math.hypot(self.norm_bound, 1) * math.prod(self._layer_norms()) + abs(self.theta[-1])

    def _layer_norms(self) -> tuple[float, float]:
        layers = self.layers(self.theta)
        first = np.vstack([layers.hidden, layers.hidden_bias])
        return float(np.linalg.norm(first, 2)), float(np.linalg.norm(layers.output))
