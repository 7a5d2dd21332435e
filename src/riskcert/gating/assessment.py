"""A gate's evidence on the updates it has measured, and the level at which each is judged.

All the spending of alpha is here. See docs/proofs/gate.md.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from riskcert.bounds.guard import ceiling
from riskcert.core.decision import SliceBounds
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Interval
from riskcert.gating.evidence import Evidence, mean_interval, quotient_upper
from riskcert.gating.first_pass import FirstPassStats
from riskcert.gating.lattice import Lattice, Update
from riskcert.gating.measure import Measure, Measured, Scope, UpdateRange
from riskcert.gating.reader import Reader
from riskcert.gating.release import Guard, Release
from riskcert.gating.settings import Settings

_TIED_SHARE = 0.04  # For the closed guard, which takes over where ties at the limit abound.
_SIGN_SHARE = 0.88  # For the sign along each ray; the rest bounds the size of the change.
_BASELINE_SHARE = 0.05  # For the incumbent's risk, which a relative margin multiplies.
_SLICE_SHARE = 0.5  # For the slices, when each must be proved.


def slice_order(scope: tuple[str, ...]) -> tuple[str, ...]:
    """A key that lists month 2 before month 10."""
    column, value = scope
    return column, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), value), value


@dataclass
class Assessment:
    reader: Reader
    settings: Settings
    lattice: Lattice
    limits: Mapping[int, float]
    tied: frozenset[int]
    marks: tuple[Floats | None, ...] = ()
    evidence: dict[Update, Evidence] = field(default_factory=dict)
    rows: int = 0
    units: int = 0
    incumbent_risk: float = math.nan
    margin: float = math.nan
    _uppers: dict[Update, float] = field(default_factory=dict)

    @classmethod
    def of(cls, reader: Reader, settings: Settings, survey: FirstPassStats | None) -> "Assessment":
        no_margin = not (settings.margin or settings.relative_margin)
        nested = settings.blend and reader.loss.convex and no_margin
        lattice = Lattice(len(reader.columns.candidates), settings.blend, nested)
        if survey is None or not reader.ranges.guarded:
            return cls(reader, settings, lattice, {}, frozenset())
        tied = frozenset(np.flatnonzero(2 * survey.ties > survey.moved).tolist())
        limits = dict(enumerate(survey.limits.tolist()))
        return cls(reader, settings, lattice, limits, tied, survey.marks)

    @property
    def live(self) -> list[int]:
        """The candidates that a guard does not reduce to the incumbent."""
        return [index for index in range(self.lattice.candidates) if self.limits.get(index, 1) > 0]

    def measure(self, updates: Iterable[Update], by_slice: bool = False) -> Measure:
        return Measure(
            reader=self.reader,
            frames={update: self._frame(update) for update in updates},
            finest=self.settings.alpha * (1e-3 if self.settings.blend else 1.0) / len(self.names),
            baseline=bool(self.settings.relative_margin) and not by_slice,
            by_slice=by_slice,
            marks=self.marks,
        )

    def record(self, measured: Measured) -> None:
        """Take in a pass over the whole holdout."""
        weight = measured.weights.total if measured.weights else measured.units
        if not weight:
            raise InputError("Every `sample_weight` is zero, so there is no risk to compare.")
        self.evidence |= {update: self._evidence(measured, update) for update in measured.tallies}
        self.rows, self.units = measured.rows, measured.units
        self.incumbent_risk = measured.incumbent_total / weight
        self.margin = self._absolute_margin(measured)

    @property
    def names(self) -> list[str]:
        return list(self.reader.columns.candidates)

    def release(self, update: Update | None) -> Release:
        loss, ranges, names = self.reader.loss, self.reader.ranges, self.names
        if update is None:
            return Release(loss, {})
        frame = self._frame(update)
        limits = {names[index]: limit for index, limit in frame.limits.items()}
        return Release(
            loss,
            {names[index]: weight for index, weight in update.weights.items()},
            Guard(limits, frame.closed, ranges.guards_weights) if limits else None,
            ranges.targets,
        )

    def upper(self, update: Update) -> float:
        if update not in self._uppers:
            evidence = self.evidence[update]
            upper = evidence.upper(self.size_level(update))
            if (
                upper > 0
                and self.lattice.nested
                and evidence.proves_gain(self.deciding_level(update))
            ):
                upper = 0.0
            self._uppers[update] = upper + 0.0
        return self._uppers[update]

    def lower(self, update: Update) -> float:
        return self.evidence[update].lower(self._share(update))

    def proves(self, update: Update) -> bool:
        evidence = self.evidence[update]
        rough = evidence.rough_upper(self.deciding_level(update))
        hopeless = evidence.estimate + 0.3 * (rough - evidence.estimate) > -self.margin
        return not (evidence.null or hopeless) and self.upper(update) <= -self.margin

    def closest(self) -> Update:
        """The non-null update with the least upper bound, if there is one."""
        updates = [u for u in self.evidence if not self.evidence[u].null] or list(self.evidence)
        updates.sort(key=lambda update: self.evidence[update].rough_upper(self.size_level(update)))
        return min(updates[:8], key=self.upper)

    def units_needed(self) -> float:
        """About how many units the most promising update needs; infinite if none promises."""

        def shortfall(update: Update) -> float:
            evidence = self.evidence[update]
            radius = evidence.rough_upper(self.deciding_level(update)) - evidence.estimate
            return (evidence.estimate + self.margin) / (radius or 1.0)

        best = min(self.evidence, key=shortfall)
        return self.evidence[best].units_needed(self.deciding_level(best), self.margin)

    def slices(self, update: Update, measured: Mapping[Scope, Measured]) -> list[SliceBounds]:
        together, alone = self.slice_levels(update, len(measured))
        margin = self.settings.slice_margin
        bounds = []
        for scope in sorted(filter(None, measured), key=slice_order):
            evidence = self._evidence(measured[scope], update)
            if margin is None:
                upper = evidence.upper(together)
            else:
                upper = evidence.upper(alone, among=len(measured))
            bounds.append(
                SliceBounds(
                    column=scope[0],
                    value=scope[1],
                    n=measured[scope].rows,
                    estimate=evidence.estimate,
                    lower=evidence.lower(together),
                    upper=upper,
                    meets_margin=None if margin is None else upper <= -margin,
                )
            )
        return bounds

    def slice_levels(self, update: Update, count: int) -> tuple[float, float]:
        """The level of each of `count` slices' bounds, and that of a test of the slice margin."""
        return self._share(update) / count, self._share(update) * _SLICE_SHARE

    def deciding_level(self, update: Update) -> float:
        """The largest level of a test that can release the update."""
        if not self.lattice.nested:
            return self.size_level(update)
        ray = self.settings.alpha * self._form_share(update) * self.lattice.ray_share(update.ray)
        return ray * self._overall_share * _SIGN_SHARE

    def size_level(self, update: Update) -> float:
        """The level of the update's own overall bound.

        A blind ledger spends it again after a release, so no other statement may draw on it.
        """
        return self._share(update) * self._overall_share * (1 - _SIGN_SHARE * self.lattice.nested)

    def _share(self, update: Update) -> float:
        """The update's level in a statement that has all of alpha to itself."""
        return self.settings.alpha * self._form_share(update) * self.lattice.share(update)

    @property
    def _overall_share(self) -> float:
        slices = _SLICE_SHARE * (self.settings.slice_margin is not None)
        return 1 - slices - _BASELINE_SHARE * bool(self.settings.relative_margin)

    def _closed(self, update: Update) -> bool:
        grouped = self.reader.columns.group is not None
        return bool(self.limits) and (grouped or any(i in self.tied for i, _ in update.ray))

    def _form_share(self, update: Update) -> float:
        if not self.limits or self.reader.columns.group is not None:
            return 1.0
        return _TIED_SHARE if self._closed(update) else 1 - _TIED_SHARE

    def _frame(self, update: Update) -> UpdateRange:
        loss, ranges = self.reader.loss, self.reader.ranges
        weights = np.array(list(update.weights.values()))
        limits = {index: self.limits[index] for index, _ in update.ray if self.limits}
        reaches = ceiling(np.array(list(limits.values())))
        if ranges.guards_weights:
            most = float(reaches.max())
            harm = float(weights @ reaches) if loss.convex else most
            change = Interval(-loss.gain_factor * most, harm)
            return UpdateRange(change, limits, self._closed(update))
        change = Interval(-ranges.change, ranges.change)
        if loss.convex and change.finite and self.settings.blend:
            declared = loss.change_range(weights, np.full(weights.size, ranges.change))
            change &= Interval(change.low, declared.high)
        if limits:
            change &= loss.change_range(weights, reaches)
        change = Interval(change.low * ranges.weight, change.high * ranges.weight)
        return UpdateRange(change, limits, self._closed(update))

    def _evidence(self, measured: Measured, update: Update) -> Evidence:
        tally, frame = measured.tallies[update], self._frame(update)
        return Evidence(tally, frame, measured.units, measured.weights, self.reader.ranges.weight)

    def _absolute_margin(self, measured: Measured) -> float:
        """A margin in units of loss that is at least as strict as the one asked for."""
        relative, ranges = self.settings.relative_margin, self.reader.ranges
        if not (relative and measured.baseline):
            return self.settings.margin
        level = self.settings.alpha * _BASELINE_SHARE / (2 if measured.weights else 1)
        risk = mean_interval(measured.baseline, ranges.values.magnitude * ranges.weight, level)
        margin = relative * (risk.high if relative > 0 else risk.low)
        if measured.weights:
            return quotient_upper(margin, mean_interval(measured.weights, ranges.weight, level))
        return margin
