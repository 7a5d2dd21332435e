"""The predictor that a gate certifies: a blend of models, perhaps behind a guard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.core.errors import InputError
from riskcert.core.types import REAL_LINE, Floats, Interval
from riskcert.data.arrays import as_column, as_numbers, check_aligned
from riskcert.data.classes import column_orders
from riskcert.data.frames import column_names, reordered
from riskcert.data.labels import few
from riskcert.data.needs import Needs
from riskcert.data.rows import Locate, check_range, checked_predictions
from riskcert.metrics.losses import Loss
from riskcert.metrics.mean_loss import needs_of
from riskcert.metrics.predictions import guarded_change, mix


@dataclass(frozen=True)
class Guard:
    """Use the incumbent's prediction when a candidate differs from it by more than its limit.

    The difference is the most that the row's loss can change, whatever its label.

    Attributes
    ----------
    limits : mapping of str to float
        The limit for each candidate in the release.
    closed : bool
        Whether a row exactly at a limit still gets the update.
    weighted : bool
        Whether the difference is multiplied by the row's weight.

    Examples
    --------
    >>> import numpy as np
    >>> import riskcert as rc
    >>> old = np.linspace(1, 2, 101)
    >>> rc.gate(np.zeros(101), old, {"new": old / 2}, "mae", guard=True).guard.limits
    {'new': 1.0}
    """

    limits: Mapping[str, float]
    closed: bool = False
    weighted: bool = False


@dataclass(frozen=True)
class Release:
    """What to serve: a decision's `release`, or the result of `load_release`.

    Attributes
    ----------
    loss : Loss or None
        The loss whose change the guard limits, and whose domain the predictions must lie in.
    weights : mapping of str to float
        The candidates' weights; the rest stays with the incumbent, which is all of it if empty.
    guard : Guard or None
        Where to keep the incumbent's prediction.
    target_range : Interval
        The targets over which the guard takes a row's largest change in loss.
    threshold : float or None
        The score above which a row is positive, if the gate was given one.
    classes, positive
        The classes in the order of a matrix whose columns have no names and, of two classes, the
        one that the `threshold` is for.
    predicts_labels, decides : bool
        Whether the models give class labels, and not scores; and whether the gate settled which
        class is predicted, and not only the scores.

    Examples
    --------
    >>> import riskcert as rc
    >>> rc.Release(None, {"new": 0.25}).apply([0.0, 4.0], {"new": [4.0, 0.0]})
    array([1., 3.])
    """

    loss: Loss | None
    weights: Mapping[str, float]
    guard: Guard | None = None
    target_range: Interval = REAL_LINE
    threshold: float | None = None
    classes: tuple[str, ...] | None = None
    positive: str | None = None
    predicts_labels: bool = field(default=False, compare=False)
    decides: bool = field(default=True, compare=False)

    @property
    def requires_apply(self) -> bool:
        """False when the release is one model just as it is."""
        return self.guard is not None or list(self.weights.values()) not in ([], [1.0])

    def apply(
        self,
        incumbent: Any,
        candidates: Mapping[str, Any],
        sample_weight: Any = None,
        locate: Locate = "row {}".format,
        headers: Sequence[tuple[str, ...] | None] | None = None,
    ) -> NDArray[Any]:
        """The predictions of exactly what was certified, for new rows.

        Parameters
        ----------
        incumbent, candidates
            The models' predictions, the candidates' by name. Columns with names are matched by
            name, and are served in the order of the incumbent's.
        sample_weight : array-like, optional
            Each row's weight. It is needed only if the guard is `weighted`.
        locate : callable
            Turns a row's position into the words by which an error names it.
        headers : sequence, optional
            The names of the columns of plain matrices: the incumbent's, then those in `weights`.

        Returns
        -------
        ndarray
        """
        return self.serve(incumbent, candidates, sample_weight, locate, headers)[0]

    def serve(
        self,
        incumbent: Any,
        candidates: Mapping[str, Any],
        sample_weight: Any = None,
        locate: Locate = "row {}".format,
        headers: Sequence[tuple[str, ...] | None] | None = None,
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The result of `apply`, and for each row whether the guard fell back on the incumbent."""
        base = as_column(incumbent, "incumbent")
        used = {name: self._column(candidates, name, base.shape) for name in self.weights}
        given = {"incumbent": incumbent} | {f"candidate {n!r}": candidates[n] for n in used}
        check_aligned(given | {"sample_weight": sample_weight})
        if base.ndim == 2:
            names = dict(zip(given, headers or map(column_names, given.values()), strict=True))
            ours, *orders = self._orders(names, base.shape[1])
            for name, theirs in zip(used, orders, strict=True):
                used[name] = reordered(used[name], np.array(theirs)[np.argsort(ours)].tolist())
        elif len(self.classes or ()) > 2 and base.dtype.kind == "f" and (base % 1 > 0).any():
            raise self._other_classes(1)
        outside = np.zeros(len(base), bool)
        if not self.requires_apply or not len(base):
            name, values = next(iter(used.items()), ("incumbent", base))
            if values.ndim == 2 and len(values):
                return self._checked(values, name, locate), outside
            if values.dtype.kind == "f":
                check_range(values, REAL_LINE, name, locate)
            # In single precision, a score could fall on the other side of the threshold.
            exact = self.threshold is not None and values.dtype.kind == "f"
            return values.astype(float if exact else values.dtype), outside
        base = self._checked(base, "incumbent", locate)
        used = {name: self._checked(values, name, locate) for name, values in used.items()}
        blend = mix(base, [(self.weights[name], values) for name, values in used.items()])
        served = self.loss.served(blend) if self.loss else blend
        if self.loss and self.guard:
            weights = self._row_weights(sample_weight, len(base), locate)
            loss = self.loss.for_classes(base.shape[1] if base.ndim == 2 else 2)
            for name, limit in self.guard.limits.items():
                change = guarded_change(loss, base, used[name], self.target_range, weights)
                outside |= ~(change <= limit if self.guard.closed else change < limit)
            served[outside] = base[outside]
        return served, outside

    def served_classes(self, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """The class of each column that is served, given the names of the incumbent's."""
        if not self.classes or len(names or self.classes) != len(self.classes):
            return names
        order = self._orders({"incumbent": names}, len(self.classes))[0]
        return tuple(self.classes[index] for index in np.argsort(order))

    def positive_column(self, names: tuple[str, ...] | None) -> int:
        """Which of two served columns the `threshold` is for."""
        return (self.served_classes(names) or ()).index(self.positive) if self.positive else 1

    def _orders(self, headers: Mapping[str, tuple[str, ...] | None], width: int) -> list[list[int]]:
        """For each model, the column of each class. An older release file names no classes."""
        classes = self.classes or headers["incumbent"] or tuple(map(str, range(width)))
        if len(classes) != width:
            raise self._other_classes(width)
        return column_orders(headers, classes)

    def _other_classes(self, width: int) -> InputError:
        return InputError(
            f"The release is for the classes {few(self.classes or ())}, but the predictions have "
            f"{width} value{'s' * (width > 1)} per row.",
            "Give one column for each class.",
        )

    def _column(self, candidates: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Any:
        if name not in candidates:
            raise InputError(f"The release needs the predictions of {name!r}.")
        values = as_column(candidates[name], name)
        if values.shape != shape:
            raise InputError(f"{name} has shape {values.shape}, but the incumbent has {shape}.")
        return values

    def _checked(self, values: NDArray[Any], name: str, locate: Locate) -> Floats:
        needs = Needs(title="release", target="none")
        if self.loss:
            needs = needs_of(self.loss, f"{self.loss.name} loss")
        return checked_predictions(as_numbers(values, name, locate), needs, name, locate)

    def _row_weights(self, sample_weight: Any, count: int, locate: Locate) -> Floats | None:
        if not (self.guard and self.guard.weighted):
            return None
        if sample_weight is None:
            raise InputError(
                "This release's guard also bounds each row's weight, so it needs `sample_weight`. "
                "To serve without weights, gate again with `max_weight`."
            )
        name = "sample_weight"
        weights = as_numbers(self._column({name: sample_weight}, name, (count,)), name, locate)
        check_range(weights, Interval(0.0, np.inf), name, locate, "Weights cannot be negative.")
        return weights
