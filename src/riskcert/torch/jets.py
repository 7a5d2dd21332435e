"""Derivatives of a user's own smooth loss, by autograd, in double precision on the CPU.

Autograd gives derivatives at a point. Bounds on them over the population must be declared.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.func import grad, jvp, vmap

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Floats, Interval, Ints
from riskcert.metrics.losses.base import Loss, Targets
from riskcert.paper.certificates.problem import Limits, LocalProblem
from riskcert.torch.batches import as_tensors

_ROUNDING = 1e-9


class AutogradLoss(Loss):
    """A smooth loss `function(score, y)` that acts on each entry of two tensors by itself.

    It works wherever a named loss of a linear model does. Every derivative that is computed is
    checked against what you declare.

    Parameters
    ----------
    function : callable
        Maps tensors of scores and targets to a tensor of losses. It must have no kinks.
    derivative_bounds : sequence of float
        The greatest size of the first derivative in the score, the second, and so on, over every
        score and target. A band of order m needs m + 1 of them.
    target : {"real", "count", "sign"}
        The kind of target. With "sign", two classes reach `function` as -1 and +1.
    convex : bool
        Whether the loss is convex in the score, which makes steps need fewer rows.

    Examples
    --------
    >>> import numpy as np
    >>> from riskcert.torch import AutogradLoss
    >>> loss = AutogradLoss(lambda score, y: (1 + (score - y) ** 2).sqrt(), (1, 1), convex=True)
    >>> loss.derivative(np.array([0.0]), np.array([0.75]), order=1)
    array([0.6])
    """

    def __init__(
        self,
        function: Callable[[Tensor, Tensor], Tensor],
        derivative_bounds: Sequence[float],
        *,
        target: Literal["real", "count", "sign"] = "real",
        convex: bool = False,
    ) -> None:
        if target not in ("real", "count", "sign"):
            raise InputError(f'`target` must be "real", "count" or "sign", not {target!r}.')
        self.function, self.target, self.convex = function, target, convex
        self.derivative_bounds = _declared(derivative_bounds)
        self.lipschitz = self.derivative_bounds[0]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "autograd").strip("<>")

    def value(self, y: Targets, prediction: Floats) -> Floats:
        with torch.no_grad():
            return self._values(*_broadcast(prediction, y)).numpy()

    def derivative(self, y: Targets, prediction: Floats, order: int) -> Floats:
        scores, targets = _broadcast(prediction, y)
        found = [np.zeros(scores.shape)] * max(order, 2 * self.convex)
        with torch.enable_grad():
            result = self._values(scores.requires_grad_(), targets)
            for index in range(len(found)):
                if result.requires_grad:
                    (result,) = torch.autograd.grad(
                        result.sum(), scores, create_graph=True, materialize_grads=True
                    )
                    found[index] = self._checked(result.detach().contiguous().numpy(), index + 1)
        return found[order - 1]

    def derivative_range(self, order: int, predictions: Interval, targets: Interval) -> Interval:
        if order > len(self.derivative_bounds):
            raise self._lacks(f"entry {order} of `derivative_bounds`", "a band of this order")
        return self._allowed(order)

    def _checked(self, values: Floats, order: int) -> Floats:
        allowed = self._allowed(order)
        slack = _ROUNDING * (np.abs(values) + 1)
        outside = ~((values >= allowed.low - slack) & (values <= allowed.high + slack))  # Or NaN.
        if outside.any():
            raise AssumptionError(
                f"The derivative of order {order} of the loss {self.name!r} reaches "
                f"{values[outside][0]:g}, outside {allowed}, so no bound would hold.",
                "Correct `derivative_bounds` or `convex`.",
            )
        return values

    def _allowed(self, order: int) -> Interval:
        most = self.derivative_bounds[order - 1] if order <= len(self.derivative_bounds) else np.inf
        return Interval(0.0 if self.convex and order == 2 else -most, most)

    def _values(self, scores: Tensor, y: Tensor) -> Tensor:
        values = self.function(scores, y)
        if values.shape != scores.shape:
            raise InputError(
                f"The loss must return one value per score, of shape {tuple(scores.shape)}, not "
                f"{tuple(values.shape)}.",
                "Do not take a mean.",
            )
        return values


class AutogradProblem(LocalProblem):
    """A smooth loss `function(theta, *row)` of a flat `theta` and one row of each of `columns`.

    Parameters
    ----------
    function : callable
        Maps the parameters and one row to that row's loss.
    theta : array-like
        The incumbent's parameters, as a vector.
    *columns : array-like
        The holdout, with the rows on the first axis of each.
    derivative_bounds : sequence of float
        Bounds on the Frobenius norm of the first derivative in `theta`, the second, and so on, for
        every row of the population. A band of order m needs m + 1 of them, and for the last the
        operator norm is enough. One may be infinite where the band is given a moment in its place.
    radius : float
        The distance from `theta` within which those bounds hold.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import AutogradProblem
    >>> def wave(theta, x):
    ...     return torch.sin(x @ theta)
    >>> AutogradProblem(wave, [0.0, 0.0], torch.eye(2), derivative_bounds=(1, 1)).gradient()
    array([0.5, 0.5])
    """

    smooth = True

    def __init__(
        self,
        function: Callable[..., Tensor],
        theta: Any,
        *columns: Any,
        derivative_bounds: Sequence[float],
        radius: float = math.inf,
    ) -> None:
        self.function, self.radius = function, radius
        self.derivative_bounds = _declared(derivative_bounds)
        self.theta = _wide(*as_tensors([theta])).double().numpy().copy()
        self.columns = tuple(map(_wide, as_tensors(columns)))
        if self.theta.ndim != 1 or not np.isfinite(self.theta).all():
            raise InputError("theta must be a finite vector; unflatten it inside the loss.")
        if len(sizes := {len(column) for column in self.columns}) != 1 or 0 in sizes:
            raise InputError(f"Give columns with one number of rows, not {sorted(sizes)}.")
        self.n, self.width = sizes.pop(), self.d
        undefined = ~self._losses(torch.tensor(self.theta)).isfinite()
        if undefined.any():
            raise InputError(
                f"The loss at theta is not finite at row {int(undefined.nonzero()[0])}."
            )

    def change(self, steps: Floats) -> Floats:
        theta = torch.tensor(self.theta)
        after = vmap(self._losses)(theta + torch.tensor(steps))
        return (after - self._losses(theta)).detach().numpy()

    def jet(self, steps: Floats, order: int) -> Floats:
        theta = torch.tensor(self.theta)

        def increment(step: Tensor) -> Tensor:
            derivative, terms = self._losses, []
            for degree in range(1, order + 1):
                derivative = _along(derivative, step)  # type: ignore[assignment]
                terms.append(derivative(theta) / math.factorial(degree))
            return torch.stack(terms).sum(0)

        return vmap(increment)(torch.tensor(steps)).detach().numpy()

    def clearance(self, steps: Floats) -> Floats:
        return np.full((len(steps), self.n), math.inf)

    def limits(self, order: int, radius: float) -> Limits:
        bounds = self.derivative_bounds
        if len(bounds) <= order:
            raise self._lacks(f"entry {order + 1} of `derivative_bounds`, for a band of this order")
        if radius > self.radius * (1 + 1e-7):
            raise AssumptionError(
                f"The region reaches {radius:g}, but `derivative_bounds` hold only within "
                f"{self.radius:g} of theta.",
                "Choose a smaller region.",
            )
        jets = np.array([bounds[j - 1] / math.factorial(j) for j in range(1, order + 1)])
        return Limits(jets=jets, envelope=bounds[order], change_slope=bounds[0])

    def row_limits(self, order: int, radius: float) -> Limits:
        """Each row's own gradient length, which the band checks against the declared bound."""
        limits = self.limits(order, radius)
        jets = np.repeat(limits.jets[:, None], self.n, axis=1)
        theta, slope = torch.tensor(self.theta), grad(self._loss)
        lengths = vmap(lambda *row: slope(theta, *row).norm(), chunk_size=1 + (1 << 22) // self.d)
        jets[0] = lengths(*self.columns).detach().numpy()
        return replace(limits, jets=jets)

    def why_unbounded(self) -> str:
        return "Give finite `derivative_bounds`"

    def gradient(self) -> Floats:
        slope = grad(lambda theta: self._losses(theta).mean())
        return slope(torch.tensor(self.theta)).detach().numpy()

    def subproblem(self, rows: Ints | slice, step: Floats | None = None) -> Self:
        part = copy.copy(self)
        part.columns = tuple(column[rows] for column in self.columns)
        part.n = len(part.columns[0])
        if step is not None:
            part.theta, part.radius = self.theta + step, self.radius - float(np.linalg.norm(step))
        return part

    def _loss(self, theta: Tensor, *row: Tensor) -> Tensor:
        value = self.function(theta, *row)
        if value.numel() != 1:
            raise InputError(f"The loss of one row must be one number, not {tuple(value.shape)}.")
        return value.reshape(())

    def _losses(self, theta: Tensor) -> Tensor:
        return vmap(lambda *row: self._loss(theta, *row))(*self.columns)


def _along(function: Callable[[Tensor], Tensor], step: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda theta: jvp(function, (theta,), (step,))[1]


def _declared(bounds: Sequence[float]) -> tuple[float, ...]:
    values = tuple(np.ravel(bounds).astype(float).tolist())
    if not values or not all(value >= 0 for value in values):
        raise InputError(
            "`derivative_bounds` must list bounds of zero or more on the first derivative, the "
            f"second, and so on, not {bounds!r}."
        )
    return values


def _wide(values: Tensor) -> Tensor:
    tensor = values.detach().cpu()
    return tensor.double() if tensor.is_floating_point() else tensor


def _broadcast(prediction: Floats, y: Targets) -> tuple[Tensor, Tensor]:
    scores, targets = (
        torch.from_numpy(a.astype(float)) for a in np.broadcast_arrays(prediction, y)
    )
    return scores, targets
