"""A linear model, its loss, and the rows that will certify steps in its coefficients."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bands import inputs
from riskcert.bands.inputs import Matrix
from riskcert.core.arguments import as_interval
from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Bools, Floats, Interval, Ints
from riskcert.data.arrays import check_aligned
from riskcert.data.frames import by_name
from riskcert.metrics.losses import Loss, as_loss
from riskcert.metrics.losses.base import Targets

CHUNK_VALUES = 1 << 18
"""Numbers per chunk: enough to hide Python's overhead, few enough to stay in the cache."""


class LinearProblem:
    """A linear model with scores `X @ theta`, its loss, and rows that will certify steps in it.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (rows, features)
        An array is neither copied nor converted, so it may be memory-mapped. It must not change
        while the problem is in use.
    y : array of shape (rows,)
        The true values or labels.
    theta : array or pandas object of shape (features,) or (features, classes)
        The incumbent's coefficients. If they are named, the columns of `X` are matched to them
        by name. A step is flat, in the order of `theta`, and has length `d = theta.size`.
    loss : str or Loss
        The loss of a score, such as "log", "hinge" or "absolute".
    norm_bound : float, optional
        A Euclidean length that no row of the population can exceed.
    target_range : (float, float), optional
        Bounds that the target can never leave.
    groups : array of shape (rows,), optional
        The sampling unit of each row, where rows are not independent. A group's change in loss
        is the average over its rows.
    sample_weight : array of shape (rows,), optional
        Each row's weight. The risk is then E[weight × loss] / E[weight].
    max_weight : float, optional
        A weight that no row of the population exceeds, which `sample_weight` needs.
    classes : sequence, optional
        The labels in the order of the columns of `theta`. For two, pass `[negative, positive]`.
    positive : label, optional
        The class that a positive score predicts. Text labels need this or `classes`, unless they
        are yes and no, or true and false.
    average : {"groups", "rows"}, optional
        Whether groups or rows weigh equally. Left out, it means groups, but a release stops
        with an error if the average over rows disagrees.
    max_group_size : int, optional
        A number of rows that no group of the population exceeds, which "rows" needs.

    Examples
    --------
    >>> import riskcert as rc
    >>> problem = rc.LinearProblem([[1, 0], [0, 1]], [1, 0], [0.5, -2], "log", norm_bound=1)
    >>> problem, problem.scores
    (LinearProblem(2 rows, d=2, loss='log'), array([ 0.5, -2. ]))
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        theta: ArrayLike,
        loss: str | Loss = "hinge",
        *,
        norm_bound: float | None = None,
        target_range: Sequence[float] | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        max_weight: float | None = None,
        classes: Sequence[Any] | None = None,
        positive: object = None,
        average: Literal["rows", "groups"] | None = None,
        max_group_size: int | None = None,
    ) -> None:
        check_aligned({"X": X, "y": y, "groups": groups, "sample_weight": sample_weight})
        self.feature_names = inputs.feature_names(X, theta)
        self.labels = inputs.labels_of(theta)
        self._source = inputs.matrix(by_name(X, self.feature_names, "X"))
        self._rows: Ints | None = None
        n, features = self._source.shape
        self.theta = inputs.coefficients(theta, features)
        self.loss = as_loss(loss).on_scores(multiclass=self.theta.ndim == 2)
        self.target_range = as_interval(target_range, "target_range")
        self.classes: tuple[str, ...] | None = None
        self.y: Targets
        if self.loss.target in ("sign", "class"):
            stated = inputs.named_classes(theta, classes), positive
            self.y, self.classes = inputs.class_targets(y, n, self.loss, self.theta, *stated)
        else:
            self.y = inputs.number_targets(y, n, self.loss, self.target_range)
        self.groups = None if groups is None else inputs.group_codes(groups, n)
        """Each row's group, numbered 0, 1, ... without gaps."""
        self.weights = inputs.relative_weights(sample_weight, max_weight, n)
        """Each row's weight as a share of the most that it can be."""
        self.weighted = sample_weight is not None
        self.averaged, self.max_group_size = average, max_group_size
        if (shares := inputs.group_shares(self.groups, average, max_group_size)) is not None:
            self.weights = shares if self.weights is None else shares * self.weights
        self.norm_bound = None if norm_bound is None else float(norm_bound)
        self.scores: Floats = inputs.checked_scores(
            self._source, self.theta, self.norm_bound, self._chunk_rows()
        )
        self._index_groups()

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.y)

    @property
    def units(self) -> int:
        """The number of independent draws: groups if there are any, else rows."""
        return self.n if self.groups is None else len(self._starts) - 1

    @property
    def d(self) -> int:
        return self.theta.size

    @property
    def plain(self) -> bool:
        """Whether rows are independent and weigh equally."""
        return self.groups is None and self.weights is None

    @property
    def continuous(self) -> bool:
        """Whether the loss is known to have no jumps."""
        return self.loss.convex or math.isfinite(self.loss.lipschitz)

    @property
    def X(self) -> Matrix:
        """The features: a dense array of any numeric type, or a CSR array."""
        return self._source if self._rows is None else self._source[self._rows]

    def take(self, units: slice | Ints | Bools) -> Self:
        """The problem on these units, in this order. No features are read or copied."""
        part = copy.copy(self)
        rows: Any = units if isinstance(units, slice) else np.asarray(units)
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if self.groups is not None:
            chosen = np.arange(*rows.indices(self.units)) if isinstance(rows, slice) else rows
            sizes = self._starts[1:][chosen] - self._starts[:-1][chosen]
            part.groups = np.repeat(np.arange(len(sizes)), sizes)
            shift = self._starts[:-1][chosen] - (np.cumsum(sizes) - sizes)
            rows = self._by_group[np.arange(len(part.groups)) + shift[part.groups]]
            part._index_groups()
        if self._rows is not None:
            part._rows = self._rows[rows]
        elif not isinstance(rows, slice):
            part._rows = rows
        elif isinstance(self._source, np.ndarray):
            part._source = self._source[rows]
        else:
            part._rows = np.arange(*rows.indices(self.n))
        part.y, part.scores = self.y[rows], self.scores[rows]
        part.weights = None if self.weights is None else self.weights[rows]
        return part

    def chunks(self, width: int = 1, least: int = 0) -> Iterator[Self]:
        """Consecutive runs of whole units, each with its features in memory as float64.

        `width` is how many numbers per row the caller will hold at once; a run has about
        `least` rows even if they outgrow the cache.
        """
        size = max(max(self._chunk_rows(width), least) * self.units // max(self.n, 1), 1)
        for start in range(0, self.units, size):
            part = self.take(slice(start, start + size))
            part._source, part._rows = part.X.astype(float, copy=False), None
            yield part

    def average(self, values: Floats) -> Floats:
        """Values per unit from values per row (first axis): weighted, then averaged by group.

        Weights lie in [0, 1], so a range that contains 0 and every row's value contains these.
        With weights, their mean is the risk's change times the mean of `average(ones)`.
        """
        if self.weights is not None:
            values = (values.T * self.weights).T
        if self.groups is None:
            return values
        sums = np.add.reduceat(values[self._by_group], self._starts[:-1])
        return (sums.T / np.diff(self._starts)).T

    def row_shares(self) -> Floats:
        """The factor with which each row enters its unit's value in `average`."""
        shares = np.ones(self.n) if self.weights is None else self.weights
        return shares if self.groups is None else shares / np.diff(self._starts)[self.groups]

    def moves(self, steps: Floats) -> Floats:
        """The change in scores under each of m steps: shape (m, rows) or (m, rows, classes)."""
        if self.theta.ndim == 1:
            return steps @ self.X.T
        features, classes = self.theta.shape
        columns = steps.reshape(-1, features, classes).transpose(1, 0, 2).reshape(features, -1)
        return (self.X @ columns).reshape(self.n, -1, classes).transpose(1, 0, 2)

    def loss_at(self, moves: Floats) -> Floats:
        """Each row's loss after each of m changes in scores: shape (m, rows)."""
        if self.theta.ndim == 1:
            return self.loss.value(self.y, self.scores + moves)
        return np.array([self.loss.value(self.y, self.scores + move) for move in moves])

    def changes(self, steps: Floats) -> Floats:
        """Each unit's change in loss (the paper's δ) under each of m steps: shape (m, units)."""
        if self.continuous:
            after = self.loss_at(self.moves(steps))
        else:  # At a tie rounding picks the class, so add up as the updated model will.
            X, thetas = self.X, self.theta + steps.reshape(-1, *self.theta.shape)
            after = np.array([self.loss.value(self.y, X @ theta) for theta in thetas])
        rows = after - self.loss.value(self.y, self.scores)
        return self.average(rows.T).T

    def risk(self) -> float:
        """The incumbent's mean loss on these rows, weighted as the population's risk is."""
        with np.errstate(over="ignore", invalid="ignore"):
            return float(np.average(self.loss.value(self.y, self.scores), 0, self.row_shares()))

    def declared_norm_bound(self) -> float:
        """`norm_bound`, widened by the rounding that its check allows, or an error."""
        if self.norm_bound is None:
            raise AssumptionError(
                "No finite sample bounds the change in risk unless rows have a known greatest "
                "length.",
                "Declare LinearProblem(..., norm_bound=B), where B comes from how the features "
                "are built (clipping or normalising rows gives one) and not from this sample.",
                "Pass guard=True to band or safe_step, which then needs no bound.",
            )
        return self.norm_bound * (1 + inputs.NORM_SLACK)

    def score_range(self, radius: float) -> Interval:
        """Where the score of any row lies after any step within `radius`."""
        most = self.declared_norm_bound() * (float(np.linalg.norm(self.theta)) + radius)
        return Interval(-most, most)

    def slope_bound(self, radius: float) -> float:
        """A bound on the loss's slope in the scores, for every row and step within `radius`."""
        if math.isfinite(self.loss.lipschitz):
            return self.loss.lipschitz
        scores = self.score_range(radius)
        slope = self.loss.derivative_range(1, scores, self.target_range).magnitude
        if math.isfinite(slope):
            return slope
        if self.target_range.finite or self.loss.target == "sign":
            raise InputError(
                f"The {self.loss.name} loss overflows at scores of size {scores.magnitude:g}.",
                "Rescale the features.",
                "Choose a smaller region.",
            )
        raise self.needs_target_range()

    def needs_target_range(self) -> AssumptionError:
        """The error for a loss whose slope has no bound until the target has one."""
        return AssumptionError(
            f"The change in {self.loss.name} loss grows with the target, which has no bounds.",
            "Declare target_range=(low, high): bounds that the target can never leave.",
            "Use the absolute or huber loss.",
        )

    def __repr__(self) -> str:
        grouped = "" if self.groups is None else f" in {self.units:,} groups"
        return f"LinearProblem({self.n:,} rows{grouped}, d={self.d}, loss={self.loss.name!r})"

    def _chunk_rows(self, width: int = 1) -> int:
        source = self._source
        stored = source.size // source.shape[0] if source.shape[0] else 1
        return max(CHUNK_VALUES // max(stored, width, 8), 256)

    def _index_groups(self) -> None:
        if self.groups is not None:
            self._by_group = np.argsort(self.groups, kind="stable")
            self._starts = np.append(0, np.cumsum(np.bincount(self.groups)))
