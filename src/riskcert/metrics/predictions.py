"""The predictions of the incumbent and of each update on one chunk of rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from riskcert.bounds.guard import coarse
from riskcert.core.types import Bools, Floats, Interval, Ints
from riskcert.data.rows import Rows
from riskcert.metrics.losses import Loss
from riskcert.metrics.losses.base import Targets
from riskcert.metrics.setup import Setup

T = TypeVar("T")
Weights = Mapping[int, float]
AT_NO_LIMIT = -1.0
_MOST_KEPT = 64


@dataclass(frozen=True)
class Prediction:
    """One model's predictions: numbers, rows of class probabilities, or class indices."""

    values: Floats
    threshold: float | None = None
    are_labels: bool = False

    @property
    def scores(self) -> Floats:
        """For two classes, the score of the positive one."""
        return self.values if self.values.ndim == 1 else self.values[:, 1]

    @cached_property
    def classes(self) -> Ints:
        """The predicted class: 1 above the threshold, or else the most probable one."""
        if self.are_labels:
            return self.values.astype(np.intp)
        if self.values.ndim == 2 and self.threshold is None:
            return self.values.argmax(axis=1)
        return (self.scores > (0.5 if self.threshold is None else self.threshold)).astype(np.intp)


def mix(incumbent: Floats, parts: Iterable[tuple[float, Floats]]) -> Floats:
    """The blend that gives each part its weight and the incumbent the rest."""
    (weight, values), *others = parts
    rest = 1 - weight - sum(share for share, _ in others)
    if rest > 1e-12:
        others.append((rest, incumbent))
    if not others:
        return values
    blend = weight * values
    for weight, values in others:
        blend += weight * values
    return blend


def guarded_change(
    loss: Loss, incumbent: Floats, candidate: Floats, targets: Interval, weights: Floats | None
) -> NDArray[np.float32]:
    """What a guard compares with its limit: the most that each row's weighted loss can change."""
    with np.errstate(over="ignore"):
        most = loss.max_loss_change(incumbent, candidate, targets)
        return coarse(most if weights is None else most * weights)


class Predictions:
    """Forms each update's predictions, and keeps the work that updates and metrics share.

    Parameters
    ----------
    rows, setup
        The chunk, and what was fixed beforehand.
    limits
        The guard's limit for each candidate, if an earlier pass found them.
    fixed
        Whether those limits come from other rows, so that one of these may lie beyond them. Such
        a row keeps the incumbent's prediction.
    untied
        The candidates whose limit is known to be reached by only one row.
    """

    def __init__(
        self,
        rows: Rows,
        setup: Setup,
        limits: Weights | None = None,
        fixed: bool = False,
        untied: frozenset[int] = frozenset(),
    ) -> None:
        self.untied = untied
        self.rows, self.setup, self.limits, self.fixed = rows, setup, limits or {}, fixed
        self.extremes: dict[int, tuple[float, int]] = {}
        self._shared: dict[Hashable, Any] = {}
        self._recent: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which is called once for each key in this chunk."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def recent(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `shared`, for results of which a long list of candidates would make too many."""
        if key not in self._recent:
            if len(self._recent) > 3 * _MOST_KEPT:
                del self._recent[next(iter(self._recent))]
            self._recent[key] = make()
        return self._recent[key]

    def finish_update(self) -> None:
        """Free what no other update will use, since fresh memory is slower than reused memory."""
        if "blend" not in self.setup.features:
            self._recent.clear()

    @cached_property
    def incumbent(self) -> Prediction:
        return self._prediction(self.rows.incumbent, 0)

    def of(self, weights: Weights) -> Prediction:
        """The predictions of the update with these weights."""
        key = tuple(weights.items())
        if self._shared.get("latest", (None,))[0] != key:
            values = self.blend(weights, self.rows.incumbent, self.rows.candidates.__getitem__)
            self._shared["latest"] = key, self._prediction(values, 1 + next(iter(weights)))
        return self._shared["latest"][1]

    def targets(self, loss: Loss) -> Targets:
        """The targets as a loss takes them."""
        return self.shared((id(loss), "y"), lambda: loss.encoded(self.rows.y))

    def focused(self, loss: Loss, index: int | None) -> Floats:
        """The part that a loss depends on of a candidate's predictions, or of the incumbent's."""
        keep = self.shared if index is None else self.recent
        values = self.rows.incumbent if index is None else self.rows.candidates[index]
        return keep((id(loss), index), lambda: loss.focus(self.targets(loss), values))

    def blend(
        self, weights: Weights, incumbent: Floats, candidate: Callable[[int], Floats]
    ) -> Floats:
        """An update's blend of the models' predictions, or of some affine function of them."""
        values = mix(incumbent, [(weight, candidate(index)) for index, weight in weights.items()])
        served = self.served(weights)
        return values if served is None else np.where(served, values.T, incumbent.T).T

    def served(self, weights: Weights) -> Bools | None:
        """Under fixed limits, the rows that the update serves."""
        if not (self.fixed and self.limits):
            return None
        return np.logical_and.reduce([self.max_change(i) <= self.limits[i] for i in weights])

    def max_change(self, index: int) -> NDArray[np.float32]:
        """What the guard compares with its limit for one candidate."""
        rows, setup = self.rows, self.setup

        def measure() -> NDArray[np.float32]:
            assert setup.guard
            weights = rows.weights if setup.guards_weights else None
            models = rows.incumbent, rows.candidates[index]
            return guarded_change(setup.guard, *models, setup.guard_targets, weights)

        return self.recent(("max_change", index), measure)

    def extreme(self, index: int) -> tuple[float, int]:
        """The largest `max_change` in this chunk, and how many rows have it."""
        if index not in self.extremes:
            most = (values := self.max_change(index)).max()
            self.extremes[index] = float(most), int(np.count_nonzero(values == most))
        return self.extremes[index]

    def limits_of(self, weights: Weights) -> dict[int, float]:
        """Limits that hold for every row that the update serves in this chunk."""
        if self.setup.guard is None:
            return {}
        return {i: self.limits[i] if self.limits else self.extreme(i)[0] for i in weights}

    def may_close(self, weights: Weights) -> bool:
        """Whether the update may be tested under a closed guard whose limits these rows set."""
        return not (self.setup.guard is None or self.fixed or self.untied.issuperset(weights))

    def at_limits(self, weights: Weights) -> dict[tuple[float, ...], Bools]:
        """The rows that may turn out to lie at a limit of the update's open guard.

        A key has an entry for each candidate: the limit that the rows attain, or `AT_NO_LIMIT`.
        """
        if self.setup.guard is None or self.fixed or self.rows.groups is not None:
            return {}

        def find() -> dict[tuple[float, ...], Bools]:
            found: dict[tuple[float, ...], Bools] = {}
            for place, (index, limit) in enumerate(self.limits_of(weights).items()):
                if self.extreme(index)[0] < limit:
                    continue
                rest = self.max_change(index) >= limit
                for key, rows in list(found.items()):
                    found[key], found[*key[:place], limit, *key[place + 1 :]] = (
                        rows & ~rest,
                        rows & rest,
                    )
                    rest = rest & ~rows
                found[tuple(limit if i == index else AT_NO_LIMIT for i in weights)] = rest
                found = {key: rows for key, rows in found.items() if rows.any()}
            return found

        return self.recent(("at_limits", *weights), find)

    def name_of(self, weights: Weights | None) -> str:
        """An update, or with no weights the incumbent, as an error names it."""
        if weights is None:
            return self.setup.model_names[0]
        names = " and ".join(self.setup.model_names[1 + index] for index in weights)
        return names if list(weights.values()) == [1.0] else f"a blend with {names}"

    def _prediction(self, values: Floats, model: int) -> Prediction:
        thresholds = self.setup.thresholds
        threshold = thresholds[model] if thresholds else None
        return Prediction(values, threshold, self.setup.reading.predicts_labels)
