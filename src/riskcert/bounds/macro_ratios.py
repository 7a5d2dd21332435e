"""Bounds that compare two models' macro-averaged precision, recall or F-beta.

Each class has a ratio E[hit] / E[base] for each model, as in `ratios`. The difference of the
averages is the mean of one value per unit, whose coefficients depend on the population. They are
boxed with a share of alpha, and the mean is bounded for the whole box at once. The proof is in
docs/proofs/ratios.md.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riskcert.bounds.cells import CellSample, CountedCells, sums
from riskcert.bounds.dirichlet_moments import Shape, dirichlet_radius
from riskcert.bounds.inversion import bisected, divergence
from riskcert.bounds.ratios import cell_classes, hits_and_bases
from riskcert.bounds.strata import strata_upper
from riskcert.bounds.summary import Summary
from riskcert.core.types import Bools, Floats, Ints, round_up

BOX_SHARE = 0.2
"""The share of alpha that is spent on the coefficients."""

_FEWEST = 8.0  # A class with a smaller expected base, in whole units, counts partly at its worst.
_SLABS = 256
_SPLITS = ([7], [6, 1], [5, 2], [4, 3], [4, 2, 1])  # The label is 4, and the predictions 2 and 1.


@dataclass(frozen=True)
class PairedMacroRatios:
    """The two models' average ratios over `classes` classes, on a sample of units.

    Guarantee: each bound below errs with probability at most its alpha.
    Assumed: the units are i.i.d., and none can weigh more than `most_weight`; all else, the list
    of classes included, was fixed before seeing them.

    A forecast sets `growth`, to treat the sample as that many times larger.
    """

    sample: CellSample
    classes: int
    truth_share: float
    most_weight: float = 1.0
    growth: float = 1.0

    @property
    def defined(self) -> bool:
        return bool(self._totals[1].any())

    @property
    def estimates(self) -> Floats:
        """The incumbent's and the candidate's average, as scikit-learn computes it: over the
        classes that occur as a label or as that model's prediction, with 0 / 0 counted as 0."""
        named = self._terms[0]
        occur = [np.unique(named[[0, model]]).size for model in (1, 2)]
        return self._ratios.sum(axis=1) / np.maximum(occur, 1)

    def standard_error(self, factor: float = 1.0) -> float:
        """Of the candidate's average less `factor` times the incumbent's, by the delta method."""
        named, hit, base = self._terms
        bases = self._totals[1]
        slopes = np.array([[-factor], [1.0]]) / np.where(bases > 0, bases, 1.0) / self.classes
        influence = slopes[:, named] * (hit - self._ratios[:, named] * base)
        units = self.sample.project(influence.sum(axis=(0, 1)))
        return math.sqrt(units.variance * units.count)

    def exceeds(self, factor: float, gain: float, alpha: float) -> bool:
        """Whether the candidate's average is proved above `factor` × the incumbent's + `gain`."""
        if factor == 1:
            return self.lower(alpha) > gain
        return self._limit(1.0, alpha, factor, gain) < 0

    def lower(self, alpha: float) -> float:
        """A lower bound on the candidate's average less the incumbent's."""
        return -min(self._limit(1.0, alpha, 1.0, 0.0), 1.0)

    def upper(self, alpha: float) -> float:
        """An upper bound on the same."""
        return min(self._limit(-1.0, alpha, 1.0, 0.0), 1.0)

    def rough_radius(self, factor: float, gain: float, alpha: float, growth: float) -> float:
        """About how far the estimates must clear the demand for `exceeds` to prove it, in a sample
        `growth` times as large. It is not a bound."""
        gain = 0.0 if factor == 1 else gain
        limit = replace(self, growth=growth)._limit(1.0, alpha, factor, gain)
        return max(limit - float(self.estimates @ [factor, -1.0]) - gain, 0.0)

    @cached_property
    def _terms(self) -> tuple[Ints, Floats, Floats]:
        """The three classes that each cell names, and each model's hit and base for each.

        A class that a cell names twice has its terms in the first of those places.
        """
        named = label, old, new = cell_classes(self.sample.cells, self.classes)
        first = np.array([label >= 0, old != label, (new != label) & (new != old)])
        true = first & (named == label)
        predicted = first & (named == named[1:, None])
        share = self.truth_share
        return named, 1.0 * (true & predicted), share * true + (1 - share) * predicted

    @cached_property
    def _totals(self) -> Floats:
        """The sums of the hits and of the bases, by model and class."""
        return np.array([self._by_class(term * self.sample.totals) for term in self._terms[1:]])

    def _by_class(self, terms: Floats) -> Floats:
        """For each array of one term per named class and cell, each class's sum."""
        named = self._terms[0].ravel()
        return np.array([sums(named, each.ravel(), self.classes) for each in terms])

    @property
    def _ratios(self) -> Floats:
        hits, bases = self._totals
        return hits / np.where(bases > 0, bases, 1.0)

    def _limit(self, sign: float, alpha: float, factor: float, gain: float) -> float:
        """An upper bound on `sign` × (`factor` × the incumbent's + `gain` - the candidate's)."""
        if (n := self.sample.count * self.growth) == 0:
            return math.inf
        bases, ratios = self._box(alpha * BOX_SHARE, factor)
        cap = n / _FEWEST
        weights = sign / np.maximum(bases, 1 / cap) / self.classes

        def corners(named: Ints, hit: Floats, base: Floats) -> Floats:
            """The named classes' parts of a row's value, at the four corners of their boxes."""
            slopes = factor * (base[1] - base[0])
            terms = factor * hit[0] - hit[1] + gain * base[1] + ratios[:, named] * slopes
            return np.concatenate(weights[:, None, named] * terms)

        # A row's label and its two predictions are shared out among one, two or three classes.
        roles = corners(np.arange(self.classes)[:, None], *hits_and_bases(self.truth_share)).max(
            axis=(0, 1)
        )
        highest = max(0.0, *(float(roles[split].sum()) for split in _SPLITS))
        mean = self._highest_mean(corners(*self._terms), highest, alpha * (1 - BOX_SHARE))
        # What the cap on the weights leaves out of a rare class counts at its worst.
        worst = (sign * (factor * ratios + gain)).max(axis=0) + (sign < 0)
        left_out = np.maximum(1 - cap * bases[0], 0.0) @ np.maximum(worst, 0.0) / self.classes
        return round_up(mean + float(left_out), 1.0)

    def _box(self, level: float, factor: float) -> tuple[Floats, Floats]:
        """Intervals, in two rows, for each class's E[candidate's base] and incumbent's ratio."""
        (hits, _), (old_bases, new_bases) = self._totals * self.growth / self.most_weight
        cancel = factor == 0 or self.truth_share == 1  # Then the ratios have no part in a value.
        cost = math.log(self.classes * (2 if cancel else 4) / level)
        bases = proportion_interval(new_bases, self.sample.count * self.growth - new_bases, cost)
        if cancel:
            return bases, np.outer([0.0, 1.0], np.ones(self.classes))
        miss = max(self.truth_share, 1 - self.truth_share)  # The most base in a row with no hit.
        shares = proportion_interval(hits, (old_bases - hits) / miss, cost)
        return bases, shares / (shares + miss * (1 - shares))

    def _highest_mean(self, parts: Floats, highest: float, level: float) -> float:
        """At least Gaffke's bound on the mean of the values, wherever in the box they are taken.

        `parts` has the axes (corner, named class, cell), and no value can exceed `highest`.
        """
        sample, n = self.sample, self.sample.count
        parts = parts / self.most_weight
        least, most = parts.min(axis=0).sum(axis=0), parts.max(axis=0).sum(axis=0)
        means = self._by_class(parts * sample.totals) / n
        mean_low, mean_high = float(means.min(axis=0).sum()), float(means.max(axis=0).sum())
        if not highest > mean_low + 1e-12:
            return highest
        # Each value lies within `slack` of its `centre`, which confines the standard deviation.
        centre, slack = sample.project((most + least) / 2), sample.project((most - least) / 2)
        deviation, give = math.sqrt(centre.variance), math.sqrt(slack.variance + slack.mean**2)
        give += 1e-9 * (deviation + highest - mean_low)
        variances = np.linspace(max(deviation - give, 0.0), deviation + give, _SLABS + 1) ** 2
        tops = sample.project(most)
        extremes = (
            _cube_above(tops, mean_low),
            tops.high - mean_low,
            mean_high - sample.project(least).low,
            highest - mean_low,
        )
        shape = Shape(variances[:-1], variances[1:], *map(np.array, extremes))
        cost = np.array(-math.log(level))
        size = math.ceil(n * self.growth)
        crude = float(dirichlet_radius(size, shape, cost).max())
        radii = dirichlet_radius(size, shape, cost, at_most=crude)
        # The mean and the variance are highest at different corners, so they are bounded together:
        # up to give², mean + price × variance is a sum of one term for each class.
        price = max(float((radii[-1] - radii[0]) / np.ptp(variances)), 0.0)
        spread = sample.products((most + least) / 2) - centre.mean * sample.totals
        covariances = self._by_class(parts * spread) / n
        together = (means + 2 * price * covariances).max(axis=0).sum()
        excess = radii + price * (give**2 - centre.variance - variances[:-1])
        return min(float(together + excess.max()), mean_high + float(radii.max()), highest)


class PairedRecalls(PairedMacroRatios):
    """The average recall, or balanced accuracy. Rows of equal weight need no box: given their
    labels, they are a stratified sample."""

    @property
    def estimates(self) -> Floats:
        """The averages over the classes that occur as a label, as scikit-learn computes them."""
        return self._ratios.sum(axis=1) / max(np.count_nonzero(self._totals[1, 0]), 1)

    def _limit(self, sign: float, alpha: float, factor: float, gain: float) -> float:
        if not (isinstance(self.sample, CountedCells) and self.sample.count):
            return super()._limit(sign, alpha, factor, gain)
        label, old, new = self._terms[0]
        outcome = 4 * label + 2 * (old == label) + (new == label)
        counts = sums(outcome, self.sample.counts, 4 * self.classes).reshape(-1, 4)
        values = sign * (factor * np.array([0, 0, 1, 1]) - [0, 1, 0, 1] + gain)
        strata = [
            CountedCells(np.arange(4), row * self.growth).project(values)
            for row in counts[counts.any(axis=1)]
        ]
        high, seen = float(values.max()), len(strata) / self.classes
        # A class with no rows counts at its worst.
        return round_up(seen * strata_upper(strata, high, alpha) + (1 - seen) * high, 1.0)


def proportion_interval(successes: Floats, failures: Floats, cost: float) -> Floats:
    """Intervals for E[success] / E[success + failure], each side at the level exp(-`cost`).

    The arguments are sums over i.i.d. units, in each of which the two add up to at most 1. The
    ends are Chernoff's bound on Gaffke's limits.
    """
    ours = np.maximum([failures, successes], 0.0) + 1
    total = ours + np.maximum([successes, failures], 0.0)
    share = ours / total

    def is_far(ends: Floats) -> Bools:
        return total * divergence(share, ends) >= cost * (1 + 1e-6)

    high = bisected(is_far, np.ones_like(share), share, halvings=40)
    return np.array([1 - high[0], high[1]])


def _cube_above(units: Summary, level: float) -> float:
    """At least the mean of max(value - level, 0)³."""
    cubes = float(units.counts @ np.maximum(units.values - level, 0.0) ** 3)
    if bulk := units.bulk:
        cubes += max(bulk.high - level, 0.0) * bulk.squares_about(level)
    return cubes / units.count
