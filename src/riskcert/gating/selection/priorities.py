"""Each unit's priority for a label, which is a fixed function of the predictions.

A row's label is worth the more, the more the models' losses can differ on it. Only the lower
limits that `PriorityFloor` states enter the proof (docs/proofs/select.md); the rest saves labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from riskcert.core.criterion import Criterion
from riskcert.core.types import Floats
from riskcert.data.units import Units
from riskcert.gating.selection.sampling import PriorityFloor
from riskcert.gating.selection.terms import MOST_ENUMERATED, MetricTerms
from riskcert.metrics.predictions import Predictions

FLOOR = 0.25
"""However unlikely the models find a harm, its row has this part of it as a priority."""
_LEAST_FOR_LEVEL, _MOST_FOR_LEVEL = 0.2, 3.0


@dataclass(frozen=True)
class Interest:
    """What one metric wants labelled. `criteria` are those on it, and `sliced` is for any slice."""

    terms: MetricTerms
    criteria: Sequence[Criterion]
    sliced: bool

    @property
    def needs_level(self) -> bool:
        """Whether a bound needs the incumbent's own level, and not only the change."""
        relative = any(each.factor != 1 for each in self.criteria)
        curved = getattr(self.terms.metric, "curve", None) is not None
        return self.terms.is_ratio or self.sliced or relative or curved

    @property
    def floor(self) -> float:
        """The least part of a row's most harm that `changes` gives it."""
        loss, setup = self.terms.loss, self.terms.metric.setup
        guessed = loss and loss.target == "class" and setup.class_count <= MOST_ENUMERATED
        return FLOOR if guessed else 1.0

    def most_harm(self, predictions: Predictions) -> Floats:
        indices = range(len(predictions.rows.candidates))
        return reduce(np.maximum, (self.terms.most_harm(predictions, i) for i in indices))

    def changes(self, predictions: Predictions) -> Floats:
        """About how large each row's change will be."""
        most = self.most_harm(predictions)
        if self.floor == 1:
            return most
        indices = range(len(predictions.rows.candidates))
        typical = reduce(np.maximum, (self._typical(predictions, i) for i in indices))
        return np.clip(typical, FLOOR * most, most)

    def _typical(self, predictions: Predictions, index: int) -> Floats:
        """The root mean square change, were the two models' average probabilities true."""
        rows, loss = predictions.rows, self.terms.loss
        assert loss
        old, new = rows.incumbent, rows.candidates[index]
        average = (old + new) / 2
        squares = np.zeros(len(old))
        for label, chances in enumerate((1 - average, average) if old.ndim == 1 else average.T):
            y = np.full(len(old), label)
            squares += chances * np.square(loss.value(y, new) - loss.value(y, old))
        return np.sqrt(squares) * (1.0 if rows.weights is None else rows.weights)

    def scales(self, change: float, level: float) -> tuple[float, float]:
        """What multiplies `changes` and the level, given their means on other rows.

        The level gets about as much as the demands put into a row, within limits. The sum of the
        two has a mean of 1, so that metrics in different units share the labels.
        """
        change, level = change or level or 1.0, level or 1.0
        if not self.needs_level:
            return 1 / change, 0.0
        numerators, denominators = self.terms.level_ranges
        typical = min(numerators.magnitude, 1.0), min(denominators.high, 1.0)
        demands = (self.terms.demand(each) or (1, 0) for each in self.criteria if each.binds)
        wanted = max((abs(1 - f) * typical[0] + abs(m) * typical[1] for f, m in demands), default=0)
        part = min(max(wanted * level / change, _LEAST_FOR_LEVEL), _MOST_FOR_LEVEL)
        return 1 / change / (1 + part), part / level / (1 + part)


@dataclass(frozen=True)
class Priorities:
    """`scales` holds the result of `Interest.scales` for each metric's name."""

    interests: Mapping[str, Interest]
    scales: Mapping[str, tuple[float, float]]

    @property
    def covers(self) -> dict[str, PriorityFloor]:
        return {
            name: PriorityFloor(change * self.interests[name].floor, level)
            for name, (change, level) in self.scales.items()
        }

    def of_rows(self, predictions: Predictions, least: bool = False) -> Floats:
        """With `least`, the lower limit that the covers state. The priority is at most that over
        `FLOOR`."""

        def wanted(name: str) -> Floats:
            interest, (change, level) = self.interests[name], self.scales[name]
            if least:
                values = interest.most_harm(predictions) * (change * interest.floor)
            else:
                values = interest.changes(predictions) * change
            return values + level * interest.terms.level_sizes(predictions) if level else values

        return reduce(np.maximum, map(wanted, self.scales))


def needs_survey(interests: Mapping[str, Interest]) -> bool:
    """Whether a guard's limits or the metrics' scales must be found on rows that are set aside."""
    first, *others = interests.values()
    return bool(others or first.needs_level or first.terms.metric.setup.guard)


def unit_priorities(by_row: Floats, units: Units, sliced: bool) -> Floats:
    """A group's priority must cover its value in each slice, which may rest on a single row."""
    if units.codes is None or units.pooled or not sliced:
        return units.values(by_row)
    most = np.zeros(int(units.codes.max()) + 1)
    np.maximum.at(most, units.codes, by_row)
    return most
