"""The chance that a gate releases on a holdout of some size, if the pilot is the population.

The means are taken as normal and the gate's radii as their quick approximations. A forecast
carries no guarantee, and no release depends on it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from riskcert.bounds.dirichlet import rough_radius
from riskcert.bounds.guard import CLOSED_SHARE, closed_limit, uncovered_share
from riskcert.bounds.summary import Summary
from riskcert.core.types import Bools, Floats, Interval, Ints
from riskcert.gating.evidence import SLIVER, quotient_upper
from riskcert.gating.planning.pilot import SAMPLES, Pilot

MOST_UNITS = 1e10
_MOST_LEAN = 0.3
_EXCEEDED = -np.log((np.arange(SAMPLES) * 0.6180339887498949 + 0.5 / SAMPLES) % 1)
"""For each imagined holdout of n units, n times the share of the population beyond its limits."""


@dataclass(frozen=True)
class Forecast:
    """`shift` moves every true change by that many of the pilot's standard errors."""

    pilot: Pilot
    shift: float = 0.0

    def units_needed(self, power: float) -> float:
        """The least size with that power, or infinity. Slices can make power fall again."""
        low, high = 1.0, 2.0
        while self.power(high) < power:
            low, high = high, high * (2.0 if self.pilot.slice_weights.size else 8.0)
            if low > MOST_UNITS:
                return math.inf
        while high > 1.01 * low:
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self.power(middle) < power else (low, middle)
        return float(math.ceil(high))

    def power(self, n: float, doubting: bool = False) -> float:
        """With `doubting`, the true changes are as uncertain as the pilot leaves them."""
        pilot, rungs, size = self.pilot, self.pilot.rungs, self.pilot.measured.units
        rank = np.floor(-size * np.expm1(-_EXCEEDED / n)) + 1
        middles = np.sqrt(rungs.ranks[1:] * rungs.ranks[:-1])
        used, rung = np.unique(np.searchsorted(middles, rank), return_inverse=True)

        covered, closed, guards = rungs.covered, rungs.closed[used], rungs.guards
        count = np.maximum((n - guards) * covered.share[used], 1e-9)
        mean = covered.mean[used] + self.shift * pilot.whole.deviation / math.sqrt(size)
        mean += closed * guards * (mean - rungs.least[used]) / count
        deviation, high = covered.deviation[used], rungs.high[used]
        level, bar = rungs.level[used], self._bar(n)
        radius = _radius(deviation, high - mean, count, level, n, closed * guards)
        error = (deviation * np.sqrt(1 / count + doubting / size))[rung]
        # Cornish and Fisher's terms: for the bound's quantile z, for the sample's mean, and for
        # the sample's deviation, which moves with that mean.
        z, noise = -ndtri(level)[rung], pilot.noise
        lean = np.clip(rungs.skewness[used] / np.sqrt(count), -_MOST_LEAN, _MOST_LEAN)[rung]
        skew = lean * ((z * z - 1) / 3 + (noise * noise - 1) / 6 + z * noise / 2)
        estimate = mean[rung] + error * noise
        passing = estimate + radius[rung] + error * skew <= bar
        passing &= estimate <= _highest_mean(bar, rungs.low[used], high, count, level)[rung]
        passing &= ((covered.share[used] > 0) & ~rungs.null[used])[rung]
        if pilot.slice_weights.size and passing.any():
            passing &= self._slices_pass(n, int(np.median(used[rung])), doubting)
        return float(passing.any(axis=1).mean())

    def _bar(self, n: float) -> Floats:
        """What the bound on each update's mean weighted change must reach."""
        pilot, settings = self.pilot, self.pilot.trial.settings
        ranges, measured = pilot.trial.reader.ranges, pilot.measured
        margin, relative = settings.margin, settings.relative_margin
        if not (margin or relative):
            return np.zeros(1)
        level, weight = settings.alpha * SLIVER, Interval(1.0, 1.0)
        if measured.weights:
            weight = _rough_interval(measured.weights, ranges.weight, n, level)
        if relative and measured.baseline:
            most = ranges.values.magnitude * ranges.weight
            risk = _rough_interval(measured.baseline, most, n, level)
            margin = quotient_upper(relative * (risk.high if relative > 0 else risk.low), weight)
        if margin <= 0:
            return np.array([-margin * weight.low])
        uncovered = [uncovered_share([1] * g, math.ceil(n), level) for g in pilot.rungs.guards]
        served = 1 - np.array(uncovered) * ~pilot.rungs.closed[0]
        return -margin * weight.high / np.maximum(served, 1e-9)

    def _slices_pass(self, n: float, rung: int, doubting: bool) -> Bools:
        pilot, rungs, slices = self.pilot, self.pilot.rungs, self.pilot.slices
        margin, parts = pilot.trial.settings.slice_margin, len(pilot.slice_weights)
        together, alone = np.array([pilot.trial.slice_levels(u, parts) for u in pilot.updates]).T
        count, seen = n * slices.share, pilot.measured.units * slices.share
        guards = rungs.closed[rung] * rungs.guards
        error = slices.deviation * np.sqrt(1 / count + doubting / seen)
        low, high = rungs.low[rung], rungs.high[rung]
        if margin is None:
            mean = slices.mean
            radius = _radius(slices.deviation, mean - low, count, together, count, guards)
            room = np.maximum(radius, -_highest_mean(0.0, -high, -low, count, together)) - mean
        else:
            mean = slices.mean + self.shift * slices.deviation / np.sqrt(seen)
            level = np.where(rungs.closed[rung], alone / parts, alone)
            radius = _radius(slices.deviation, high - mean, count, level, count, guards)
            bar = -margin * pilot.slice_weights[:, None]
            room = np.minimum(bar - radius, _highest_mean(bar, low, high, count, level)) - mean
        return np.logical_and.reduce(pilot.slice_noise <= room / np.maximum(error, 1e-100), axis=1)


def _highest_mean(
    bar: float | Floats, low: Floats, high: Floats, count: Floats, level: Floats
) -> Floats:
    """The largest sample mean that could clear the bar, were all the values equal to it.

    It keeps the normal approximation from passing samples that are too small to prove anything.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        highest = bar - (high - bar) * np.expm1(-np.log(level) / count)
    return np.where(highest >= low, highest, -math.inf)


def _radius(
    deviation: Floats,
    headroom: Floats,
    count: Floats,
    level: Floats,
    n: float | Floats,
    guards: Ints,
) -> Floats:
    """How far above the mean a gate's bound lies. `guards` counts those that are closed."""
    columns = np.broadcast_arrays(deviation, headroom, count, level, n, guards)
    radii = map(_one_radius, *(column.ravel().tolist() for column in columns))
    return np.fromiter(radii, float).reshape(columns[0].shape)


def _one_radius(
    deviation: float, headroom: float, count: float, level: float, n: float, guards: int
) -> float:
    if not 0 < headroom < math.inf:
        return max(headroom, 0.0)
    if not guards:
        return rough_radius(deviation, headroom, count, level)
    inner = rough_radius(deviation, headroom, count, level * (1 - CLOSED_SHARE))
    return closed_limit(inner, headroom, guards, round(n), level * CLOSED_SHARE)


def _rough_interval(summary: Summary, high: float, n: float, level: float) -> Interval:
    mean, deviation = summary.mean, math.sqrt(summary.variance)
    below, above = (_one_radius(deviation, gap, n, level, n, 0) for gap in (mean, high - mean))
    return Interval(mean - below, mean + above)
