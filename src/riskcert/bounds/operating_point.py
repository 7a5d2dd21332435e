"""Recall when each model flags a fixed share of the reference rows.

The reference is the negatives for a false-positive rate, and all rows for an alert budget. Both
models' thresholds are unknown quantiles of the population, so the bound must hold for every pair
of thresholds that the sample allows. See docs/proofs/operating_point.md.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from riskcert.bounds.inversion import bisected, divergence
from riskcert.bounds.tallies import Tallies
from riskcert.core.types import Bools, Floats, Ints

_THRESHOLD_SHARE = 0.1  # The share of alpha that confines the two thresholds.
_PREVALENCE_SHARE = 0.02  # The share that bounds the rate of positives, for a budget.
_MOST_PIECES = 128  # The pieces into which each threshold's interval is cut.


@dataclass(frozen=True, slots=True)
class Alerts:
    """One model's rows, from the highest score down, with tied rows as one level.

    Flagging the top u rows flags the same fraction of each row in the level that u falls in.
    `flagged`, `caught` and `used` count the rows, positives and reference rows above each level.
    """

    level_of_row: NDArray[np.int32]
    flagged: Floats
    caught: Floats
    used: Floats

    @classmethod
    def of(cls, scores: Floats, positive: Bools, reference: Bools) -> "Alerts":
        _, level = np.unique(-scores, return_inverse=True)

        def above(rows: Bools | None) -> Floats:
            return np.append(0.0, np.bincount(level, rows).cumsum())

        return cls(level.astype(np.int32), above(None), above(positive), above(reference))

    def depth(self, used: float, *, deepest: bool) -> float:
        """The least or the greatest number of top rows that holds that many reference rows."""
        end = int(self.used.searchsorted(used, "right" if deepest else "left"))
        if end in (0, self.used.size):
            return float(self.flagged[-1 if end else 0])
        piece = slice(end - 1, end + 1)
        return float(np.interp(used, self.used[piece], self.flagged[piece]))

    def recall(self, depth: float) -> float:
        return float(np.interp(depth, self.flagged, self.caught) / self.caught[-1])

    def flags(self, depths: Floats) -> tuple[Ints, Floats]:
        """Each row's class, and how much of each class is flagged at each of the depths."""
        ends = [self.flagged.searchsorted(depths, "right") - 1, self.flagged.searchsorted(depths)]
        edges = np.unique(np.concatenate([[0, self.flagged.size - 1], *ends]))
        classes = np.repeat(np.arange(edges.size - 1), np.diff(edges))[self.level_of_row]
        starts = self.flagged[edges]
        return classes, np.clip((depths[:, None] - starts[:-1]) / np.diff(starts), 0.0, 1.0)


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """Two models that each flag `rate` of the negatives, or of all rows if `budget` is set."""

    positive: Bools
    old: Alerts
    new: Alerts
    rate: float
    budget: bool

    @classmethod
    def of(
        cls,
        positive: Bools,
        old: Floats | Alerts,
        new: Floats,
        rate: float,
        *,
        budget: bool,
    ) -> "OperatingPoint":
        """Rank the scores. Both classes must occur. `old` may come from an earlier result."""
        reference = ~positive | budget
        ranked = old if isinstance(old, Alerts) else Alerts.of(old, positive, reference)
        return cls(positive, ranked, Alerts.of(new, positive, reference), rate, budget)

    @property
    def values(self) -> tuple[float, float]:
        """The incumbent's and the candidate's recall on the sample's interpolated curve."""
        old, new = (model.recall(self._depth(model)) for model in (self.old, self.new))
        return old, new

    def standard_error(self, old_weight: float, new_weight: float) -> float:
        """A normal approximation to the error of the weighted sum of recalls. It is no bound."""
        m, reference = self.old.caught[-1], ~self.positive | self.budget
        influence = np.zeros(self.positive.size)
        for weight, model in ((old_weight, self.old), (new_weight, self.new)):
            depth, near = self._depth(model), self._depths(model, 0.01)[[0, -1]]
            caught, used = (np.interp(near, model.flagged, x) for x in (model.caught, model.used))
            slope = np.ptp(caught) / max(np.ptp(used), 1.0)
            classes, shares = model.flags(np.array([depth]))
            flags = shares[0, classes]
            influence += weight * self.positive * (flags - model.recall(depth))
            influence -= weight * slope * reference * (flags - self.rate)
        return float(np.sqrt(np.square(influence).sum()) / m)

    def rough_radius(self, error: float, headroom: float, alpha: float, growth: float) -> float:
        """About how far `upper` lies above the estimate, on `growth` times the rows. No bound."""
        level = -math.log(alpha)
        normal = (1 + math.sqrt(2 * level - 0.6)) * error / math.sqrt(growth)
        return min(math.hypot(normal, (level + 4) / (self.old.caught[-1] * growth)), headroom)

    def upper(self, old_weight: float, new_weight: float, alpha: float) -> float:
        """Upper confidence bound on `old_weight` × old recall + `new_weight` × new recall.

        Guarantee: P(true value <= result) >= 1 - alpha, with or without tied scores.
        Assumed: the rows are i.i.d.
        """
        weights = np.array([old_weight, new_weight])
        low, high = float(np.minimum(weights, 0).sum()), float(np.maximum(weights, 0).sum())
        positives, negatives = self._worst_cases(weights, _THRESHOLD_SHARE * alpha)
        prevalences, level = np.zeros(1), (1 - _THRESHOLD_SHARE) * alpha
        if self.budget:
            n, m = self.positive.size, self.old.caught[-1]
            prevalences = _plausible(m / n, n, _PREVALENCE_SHARE * alpha, shares=False)
            prevalences = np.minimum(prevalences, 1 - 2.0**-53)
            level -= _PREVALENCE_SHARE * alpha

        def log_p(cells: Ints, values: Floats) -> Floats:
            """Fisher's combined p-value, for each of the true values and each cell."""
            values = values[:, None]
            flagged = weights.sum() * self.rate - prevalences * values
            among_negatives = (flagged / (1 - prevalences)).max(axis=1, keepdims=True)
            log = positives[cells].log_p_value(high, values)
            log += (-negatives[cells]).log_p_value(-low, -among_negatives)
            return log + np.log1p(-log)

        # The p-values fall as the value rises. Raise it until the worst cells reject it, and
        # then look at the other cells again.
        value, cells = float(weights @ self.values), np.arange(len(positives.counts))
        while value < high:
            (logs,) = log_p(cells, np.array([value]))
            if not (left := ~(logs <= math.log(level))).any():
                return value
            worst, cells = cells[np.argsort(-logs)[:24]], cells[left]
            failing, value = value, high
            for _ in range(5):
                grid = np.linspace(failing, value, 13)
                rejected = log_p(worst, grid[1:-1]).max(axis=1) <= math.log(level) - 1e-9
                first = int(np.append(rejected, True).argmax())
                failing, value = float(grid[first]), float(grid[first + 1])
        return high

    def _depth(self, model: Alerts) -> float:
        return model.depth(self.rate * model.used[-1], deepest=True)

    def _depths(self, model: Alerts, alpha: float) -> Floats:
        """Evenly spaced depths whose ends enclose the true threshold's, but for chance `alpha`."""
        count = float(model.used[-1])
        fewest, most_used = count * _plausible(self.rate, count, alpha, shares=True)
        least = math.floor(model.depth(fewest, deepest=False))
        most = math.ceil(model.depth(most_used, deepest=True))
        return np.linspace(least, most, min(most - least, _MOST_PIECES) + 1)

    def _worst_cases(self, weights: Floats, alpha: float) -> tuple[Tallies, Tallies]:
        """The weighted flags of the positives and the negatives, for each cell of thresholds.

        The positives are taken at the corner where they are largest, and the negatives at the
        opposite corner.
        """
        old_classes, old = self.old.flags(self._depths(self.old, alpha / 2))
        new_classes, new = self.new.flags(self._depths(self.new, alpha / 2))
        shape = (2, old.shape[1], new.shape[1])
        places = np.ravel_multi_index((self.positive, old_classes, new_classes), shape)
        tables = np.bincount(places, minlength=math.prod(shape)).reshape(shape).astype(float)

        def tallies(table: Floats, deep: Bools) -> Tallies:
            old_flags, old_members = _kinds(old[1:] if deep[0] else old[:-1])
            new_flags, new_members = _kinds(new[1:] if deep[1] else new[:-1])
            values = np.add.outer(weights[0] * old_flags, weights[1] * new_flags)
            counts = np.tensordot(old_members @ table, new_members, axes=(2, 2))
            return Tallies(*(x.swapaxes(1, 2).reshape(-1, 9) for x in (values, counts)))

        return tallies(tables[1], weights > 0), tallies(tables[0], weights <= 0)


def _kinds(flags: Floats) -> tuple[Floats, Floats]:
    """At each depth: the flag of rows that are unflagged, tied and flagged, and their classes."""
    tied = (flags > 0) & (flags < 1)
    values = np.column_stack(
        [np.zeros(len(flags)), (flags * tied).sum(axis=1), np.ones(len(flags))]
    )
    return values, np.stack([flags == 0, tied, flags == 1], axis=1).astype(float)


def _plausible(centre: float, n: float, alpha: float, *, shares: bool) -> Floats:
    """What Hoeffding's bound on n values in [0, 1] allows, missing with probability `alpha`.

    With `shares`, the sample means around a true mean; otherwise, the true means around a sample's.
    """

    def is_far(ends: Floats) -> Bools:
        share, mean = (ends, centre) if shares else (centre, ends)
        return n * divergence(share, mean) > math.log(2 / alpha)

    return bisected(is_far, [0.0, 1.0], centre, halvings=40)
