"""The chance that a gate releases on a holdout of some size, if the pilot is the population.

The means are taken as normal and the gate's radii as their quick approximations. Criteria
are taken as independent of each other. A forecast carries no guarantee, and no release
depends on it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from riskcert.bounds import trimming
from riskcert.bounds.dirichlet import rough_radius
from riskcert.bounds.guard import CLOSED_SHARE, closed_limit, uncovered_share
from riskcert.bounds.inversion import least_size
from riskcert.bounds.quotient import SLIVER
from riskcert.core.types import Bools, Floats, Ints
from riskcert.core.updates import Choice
from riskcert.gating.planning.cutoffs import NORMAL, SAMPLES, Cutoffs
from riskcert.gating.planning.pilot import Pilot
from riskcert.metrics.base import Evidence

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
            low, high = high, high * (2.0 if self.pilot.assessment.slices else 8.0)
            if low > MOST_UNITS:
                return math.inf
        return float(math.ceil(least_size(lambda n: not self.power(n) < power, low, high)))

    def power(self, n: float, doubting: bool = False) -> float:
        """With `doubting`, the true changes are as uncertain as the pilot leaves them."""
        pilot, assessment = self.pilot, self.pilot.assessment
        if assessment.policy.setup.trim and n < trimming.fewest_units(
            assessment.levels.size(pilot.choices[0])
        ):
            return 0.0
        if pilot.cutoffs:
            passing = self._mean_passes(pilot.cutoffs, n, doubting)
        else:
            chances = [self._chance(choice, 0, None, n, doubting) for choice in pilot.choices]
            passing = ndtr(NORMAL)[:, None] <= np.array(chances)
        others = [
            self._others_pass(choice, n, doubting) if column.any() else 0.0
            for choice, column in zip(pilot.choices, passing.T, strict=True)
        ]
        return float((passing * np.array(others)).max(axis=1).mean())

    def _mean_passes(self, cut: Cutoffs, n: float, doubting: bool) -> Bools:
        """Whether each choice meets the main criterion in each imagined holdout."""
        size = self.pilot.units
        rank = np.floor(-size * np.expm1(-_EXCEEDED / n)) + 1
        middles = np.sqrt(cut.ranks[1:] * cut.ranks[:-1])
        used, cutoff = np.unique(np.searchsorted(middles, rank), return_inverse=True)

        count = np.maximum((n - cut.guards) * cut.share[used], 1e-9)
        mean = cut.mean[used] + self.shift * cut.deviation[0] / math.sqrt(size)
        mean += cut.closed * cut.guards * (mean - cut.least[used]) / count
        deviation, high, bar = cut.deviation[used], cut.high[used], _bar(cut, n)
        radius = _radius(deviation, high - mean, count, cut.level, n, cut.closed * cut.guards)
        error = (deviation * np.sqrt(1 / count + doubting / size))[cutoff]
        # Cornish and Fisher's terms: for the bound's quantile z, for the sample's mean, and for
        # the sample's deviation, which moves with that mean.
        z, noise = -ndtri(cut.level), cut.noise
        lean = np.clip(cut.skewness[used] / np.sqrt(count), -_MOST_LEAN, _MOST_LEAN)[cutoff]
        skew = lean * ((z * z - 1) / 3 + (noise * noise - 1) / 6 + z * noise / 2)
        estimate = mean[cutoff] + error * noise
        passing = (estimate + radius[cutoff] + error * skew <= bar) & (estimate < bar)
        passing &= estimate <= _highest_mean(bar, cut.low[used], high, count, cut.level)[cutoff]
        return passing & ((cut.share[used] > 0) & ~cut.null[used])[cutoff]

    def _others_pass(self, choice: Choice, n: float, doubting: bool) -> float:
        """The chance that the requirements are met, and that no slice blocks the release."""
        assessment, chance = self.pilot.assessment, 1.0
        for index in range(1, len(assessment.policy.criteria)):
            for scope in assessment.scopes(index):
                chance *= self._chance(choice, index, scope, n, doubting)
        for scope in assessment.slices:
            evidence = assessment.evidence(choice, 0, scope)
            if evidence.defined and assessment.policy.judge_of(scope[0]) is None:
                radius = evidence.rough_radius(assessment.blocking_level, n / self.pilot.units)
                if math.isinf(radius):
                    radius = -ndtri(assessment.blocking_level) * self._error(evidence, n, False)
                chance *= ndtr((radius - evidence.estimate) / self._error(evidence, n, doubting))
        return float(chance)

    def _chance(
        self, choice: Choice, index: int, scope: tuple[str, str] | None, n: float, doubting: bool
    ) -> float:
        """The chance that one criterion is proved in one scope."""
        assessment = self.pilot.assessment
        evidence = assessment.evidence(choice, index, scope)
        if not (evidence.criterion.binds and evidence.defined):
            return float(not evidence.criterion.binds)
        level = assessment.levels.of_criterion(choice, index)
        level /= assessment.tests(index) if choice.closed else 1
        room = -evidence.shortfall - self.shift * evidence.standard_error
        room -= evidence.rough_radius(level, n / self.pilot.units)
        return float(ndtr(room / self._error(evidence, n, doubting)))

    def _error(self, evidence: Evidence, n: float, doubting: bool) -> float:
        return max(evidence.standard_error * math.sqrt(self.pilot.units / n + doubting), 1e-100)


def _bar(cut: Cutoffs, n: float) -> Floats:
    """What each choice's bound must reach, allowing for the rows outside an open guard."""
    if not cut.idle:
        return np.array([cut.bar])
    each = zip(cut.guards * ~cut.closed, cut.level, strict=True)
    outside = np.array([uncovered_share([1] * g, math.ceil(n), SLIVER * a) for g, a in each])
    return cut.bar - min(cut.idle, 1e100) * outside / np.maximum(1 - outside, 1e-9)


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
