"""The bounds on precision and F-beta, for two classes and averaged over many."""

import itertools
import operator
from functools import reduce

import numpy as np
import pytest
from coverage_checks import assert_caught, assert_covers
from scipy.stats import beta, binom, multinomial

from riskcert.bounds import macro_ratios
from riskcert.bounds.betting import BETS
from riskcert.bounds.cells import CellSample, CountedCells
from riskcert.bounds.dirichlet import dirichlet_upper
from riskcert.bounds.macro_ratios import PairedMacroRatios, PairedRecalls, proportion_interval
from riskcert.bounds.ratio_stream import RatioTally, StreamedRatios
from riskcert.bounds.ratios import (
    INTERVAL_SHARE,
    Guess,
    PairedRatios,
    cell_classes,
    cell_codes,
    hits_and_bases,
)
from riskcert.core.errors import AssumptionError

PRECISION, F1, RECALL = 0.0, 0.5, 1.0
ORDINARY = np.array([0.55, 0.03, 0.05, 0.07, 0.08, 0.04, 0.03, 0.15])


def counted(counts):
    return CountedCells(np.flatnonzero(counts), np.asarray(counts, dtype=float)[np.nonzero(counts)])


def law(**chances):
    """The chances of the cells, each named by its label and the two predictions, as in c101."""
    return np.array([chances.get(f"c{cell:03b}", 0.0) for cell in range(8)])


def gain(chances, share):
    return np.diff(PairedRatios(counted(chances), share).estimates)[0]


class PluggedIn(PairedRatios):
    """Narrowed: it takes the incumbent's estimate for the truth."""

    def _plausible(self, alpha):
        return [Guess(self.estimates[0])], alpha


def exact_rate(chances, n, event):
    """The least and the most that an event's probability can be; the rarest samples are skipped."""
    used = np.flatnonzero(chances)
    heads = [h for h in itertools.product(range(n + 1), repeat=used.size - 1) if sum(h) <= n]
    samples = np.zeros((len(heads), 8))
    samples[:, used] = [(*head, n - sum(head)) for head in heads]
    mass = multinomial.pmf(samples[:, used], n, chances[used])
    likely = mass > 2e-5
    least = mass[likely] @ [event(counted(sample)) for sample in samples[likely]]
    return least, least + mass[~likely].sum()


def test_equal_models_are_seldom_told_apart_and_a_narrowed_test_is_caught():
    chances = law(c101=0.25, c110=0.25, c011=0.5)

    def rate(alpha):
        return exact_rate(chances, 50, lambda s: PairedRatios(s, F1).exceeds(1, 0, alpha))

    assert rate(0.2)[1] <= 0.2 < rate(0.3)[0]


def test_the_incumbents_ratio_is_not_taken_for_known():
    chances = law(c111=0.1, c011=0.1, c101=0.4, c001=0.4)
    assert gain(chances, PRECISION) == 0
    samples = [counted(c) for c in np.random.default_rng(0).multinomial(300, chances, 300)]
    for kind, check in ((PairedRatios, assert_covers), (PluggedIn, assert_caught)):
        check(sum(kind(s, PRECISION).exceeds(1, 0, 0.05) for s in samples), 300, 0.05)


def test_cells_that_were_never_seen_count():
    """A gain in a fifth of the rows is undone by rare harm, if each harmful row weighs enough."""
    rng, misses, narrowed = np.random.default_rng(1), 0, 0
    chances, weights = law(c101=0.2, c110=0.02, c011=0.78), law(c101=1, c110=10, c011=1)
    assert gain(chances * weights, F1) == pytest.approx(0)
    for _ in range(150):
        cell = rng.choice(8, 100, p=chances)
        sample = CellSample.of(cell, weights[cell])
        misses += PairedRatios(sample, F1, 10.0).exceeds(1, 0, 0.05)
        narrowed += PairedRatios(sample, F1, weights[cell].max()).exceeds(1, 0, 0.05)
    assert_covers(misses, 150, 0.05)
    assert_caught(narrowed, 150, 0.05)


def test_groups_count_once():
    rng, chances = np.random.default_rng(2), law(c101=0.25, c110=0.25, c011=0.5)
    cells = rng.choice(8, (150, 60), p=chances).repeat(8, axis=1)
    group = np.arange(60).repeat(8)
    grouped = [PairedRatios(CellSample.of(cell, group=group), F1, 8.0) for cell in cells]
    ungrouped = [PairedRatios(CellSample.of(cell), F1) for cell in cells]
    assert_covers(sum(each.exceeds(1, 0, 0.05) for each in grouped), 150, 0.05)
    assert_caught(sum(each.exceeds(1, 0, 0.05) for each in ungrouped), 150, 0.05)


def test_the_guesses_hold_the_truth_and_the_bounds_cover_it_closely():
    """The models predict positives at different rates, so both parts of a guess matter."""
    chances = law(c111=0.3, c011=0.2, c110=0.2, c010=0.25, c101=0.03, c001=0.02)
    truth, outside, misses = gain(chances, PRECISION), 0, np.zeros(2)
    for counts in np.random.default_rng(9).multinomial(1_000_000, chances, 200):
        ratios = PairedRatios(counted(counts), PRECISION)
        guesses = np.array(ratios._plausible(0.2)[0])
        truths = 0.5 / 0.95, 0.55 / 0.95
        outside += (
            (truths < guesses.min(axis=0) - 3e-4) | (truths > guesses.max(axis=0) + 3e-4)
        ).any()
        estimate = np.diff(ratios.estimates)[0]
        misses += (truth - estimate) / (ratios.lower(0.2) - estimate) > [1.0, 0.4]
    assert_covers(outside, 200, 0.2 * INTERVAL_SHARE)
    assert_covers(misses[0], 200, 0.2)
    assert_caught(misses[1], 200, 0.2)


@pytest.mark.parametrize(("hits", "misses"), [(3, 0), (30, 20), (900, 4_000)])
def test_a_fixed_limit_on_precision_is_clopper_and_pearsons(hits, misses):
    ratios = PairedRatios(counted(law(c101=hits, c001=misses, c000=70, c110=9)), PRECISION)
    exact = beta.ppf(0.05, hits, misses + 1)
    assert ratios.exceeds(0, exact - 1e-6, 0.05)
    assert not ratios.exceeds(0, exact + 1e-9, 0.05)


def test_the_bounds_invert_the_test_on_any_counts():
    rng = np.random.default_rng(3)
    for _ in range(60):
        counts = rng.multinomial(int(10 ** rng.uniform(0, 8)), rng.dirichlet(np.full(8, 0.3)))
        ratios = PairedRatios(counted(counts), rng.choice([PRECISION, 0.2, F1, 0.8]))
        lower, upper = ratios.lower(0.05), ratios.upper(0.05)
        assert -1 <= lower <= np.diff(ratios.estimates)[0] <= upper <= 1
        assert lower == -1 or ratios.exceeds(1, lower - 1e-4 * (upper - lower), 0.05)
        assert not ratios.exceeds(1, lower + 1e-4 * (upper - lower), 0.05)


def test_a_forecast_looks_at_few_guesses_however_wide_the_intervals():
    ratios = PairedRatios(counted(law(c101=10)), PRECISION)
    assert len(ratios._search(0.05, growth=1e9)) == 4


def test_a_relative_demand_is_the_matching_margin_in_a_large_sample():
    ratios = PairedRatios(counted(1e7 * ORDINARY), F1)
    factor = ratios.estimates[1] / ratios.estimates[0]
    assert ratios.exceeds(factor - 0.002, 0, 0.05)
    assert not ratios.exceeds(factor, 0, 0.05)


@pytest.mark.parametrize("form", ["rows", "weights", "groups"])
def test_samples_merge_to_the_whole(form):
    rng = np.random.default_rng(4)
    cell = np.sort(rng.choice(8, 12_000, p=ORDINARY))[::-1]
    weight = None if form == "rows" else rng.uniform(0, 0.25, cell.size)
    group = np.arange(cell.size) // 4 if form == "groups" else None

    def part(rows):
        return CellSample.of(*(x if x is None else x[rows] for x in (cell, weight, group)))

    parts = map(part, [slice(0, 0), slice(0, 40), slice(40, 7_000), slice(7_000, None)])
    whole, merged = part(slice(None)), reduce(operator.add, parts)
    values = rng.normal(size=8)
    rows = values[cell] * (1 if weight is None else weight)
    units = rows if group is None else np.bincount(group, rows)
    assert (merged.count, merged.project(values).mean) == (units.size, pytest.approx(units.mean()))
    assert merged.products(values) @ values == pytest.approx(units @ units)
    assert PairedRatios(merged, F1).lower(0.05) == pytest.approx(
        PairedRatios(whole, F1).lower(0.05), abs=1e-7
    )


def streamed(counts, share=F1):
    return StreamedRatios(RatioTally.of(np.arange(8).repeat(counts)), share, BETS)


def test_a_stream_may_be_looked_at_again_and_again():
    chances = law(c101=0.25, c110=0.25, c011=0.5)
    sizes = np.diff(np.geomspace(10, 5_000, 8).astype(int), prepend=0)
    paths = np.random.default_rng(5).multinomial(sizes, chances, (100, 8)).cumsum(axis=1)
    ahead = [[counts for counts in path if counts[5] > counts[6]] for path in paths]
    anytime = [any(streamed(c).lower(0.2) >= 0 for c in path) for path in ahead]
    fixed = [any(PairedRatios(counted(c), F1).exceeds(1, 0, 0.2) for c in path) for path in ahead]
    assert_covers(sum(anytime), 100, 0.2)
    assert_caught(sum(fixed), 100, 0.2)


def test_a_stream_covers_exactly_at_a_fixed_limit_and_a_narrowed_one_is_caught():
    def ever_proved(alpha, precision=0.1):
        """The chance of proving the true precision at some row, by following every path."""
        alive, needed = np.ones(1), 0
        for n in range(1, 150):
            alive = np.convolve(alive, [1 - precision, precision])
            while (
                needed <= n
                and streamed(law(c101=needed, c001=n - needed).astype(int), PRECISION).lower(
                    alpha, 0
                )
                < precision
            ):
                needed += 1
            alive[needed:] = 0
        return 1 - alive.sum()

    assert ever_proved(0.1) <= 0.1 < ever_proved(0.3)


def test_a_streams_bounds_are_not_much_wider_than_those_for_one_look():
    counts = (20_000 * ORDINARY).astype(int)
    stream, once = streamed(counts), PairedRatios(counted(counts), F1)
    hits, bases = np.array(hits_and_bases(stream.truth_share)) @ stream.tally.totals
    assert hits / bases == pytest.approx(once.estimates)
    lower, upper = stream.lower(0.05), stream.upper(0.05)
    assert lower < once.lower(0.05) < once.upper(0.05) < upper
    assert upper - lower < 2.2 * (once.upper(0.05) - once.lower(0.05))


def test_a_tally_keeps_the_totals_and_never_overstates_the_wealth():
    rng = np.random.default_rng(6)
    cell, weight = rng.choice(8, 900, p=ORDINARY), rng.uniform(0, 2, 900) ** 5
    group, values = np.arange(900) // 3, rng.uniform(-1, 1, 8)
    tally = RatioTally.of(cell[:600], weight[:600], group[:600], 96.0)
    tally += RatioTally.of(cell[600:], weight[600:], group[600:] - 200, 96.0)
    assert 96 * tally.totals == pytest.approx(np.bincount(cell, weight))
    exact = np.log1p(-np.outer(BETS.stakes, np.bincount(group, weight * values[cell]) / 96))
    assert (StreamedRatios(tally, F1, BETS)._logs(values) <= exact.sum(axis=1)).all()
    with pytest.raises(AssumptionError):
        RatioTally.of(cell, weight, group, 32.0)


def confusions(rng, classes, n, skill=(2.0, 2.0)):
    y = rng.choice(classes, n, p=rng.dirichlet(np.full(classes, 10.0)))
    shared, truth = rng.normal(size=(n, classes)), np.eye(classes)[y]
    old, new = ((s * truth + shared + rng.normal(size=shared.shape) / 2).argmax(1) for s in skill)
    return cell_codes(y, old, new, classes)


@pytest.mark.parametrize(
    ("kind", "share"), [(PairedMacroRatios, F1), (PairedMacroRatios, 0.0), (PairedRecalls, 1.0)]
)
def test_macro_averages_are_covered_and_a_narrowed_bound_is_caught(kind, share):
    rng = np.random.default_rng(7)
    counts = np.bincount(confusions(rng, 3, 5_000))
    truth = np.diff(kind(counted(counts), 3, share).estimates)[0]
    misses = np.zeros(2)
    for trial, sample in enumerate(rng.multinomial(20_000, counts / 5_000, 300)):
        ratios = kind(counted(sample), 3, share)
        estimate = np.diff(ratios.estimates)[0]
        bound = ratios.lower(0.2) if trial % 2 else ratios.upper(0.2)
        misses += (truth - estimate) / (bound - estimate) > [1.0, 0.25]
    assert_covers(misses[0], 300, 0.2)
    assert_caught(misses[1], 300, 0.2)


@pytest.mark.parametrize("form", ["rows", "weights", "groups"])
@pytest.mark.parametrize(("share", "factor", "margin"), [(F1, 1, 0), (0.2, 0.9, 0.1), (1, 0, 0.5)])
def test_the_macro_bound_is_above_gaffkes_everywhere_in_the_box(form, share, factor, margin):
    """The step that the proof rests on, against each value computed plainly."""
    rng, classes, n = np.random.default_rng(8), 3, 1_500
    cell = confusions(rng, classes, n, skill=(1.5, 2.0))
    weight = None if form == "rows" else rng.uniform(0.3, 0.5, n)
    sample = CellSample.of(cell, weight, np.arange(n) // 2 if form == "groups" else None)
    ratios = PairedMacroRatios(sample, classes, share)
    bases, olds = ratios._box(0.05 * macro_ratios.BOX_SHARE, factor)
    label, *predicted = np.eye(classes)[cell_classes(np.arange(classes**3), classes)]
    hit, base = label * predicted, share * label + (1 - share) * np.array(predicted)
    for sign in (1.0, -1.0):
        limits = []
        for ends in rng.integers(2, size=(25, 2, classes)):
            mean_base, old = np.choose(ends[0], bases), np.choose(ends[1], olds)
            terms = factor * (hit[0] - old * base[0]) - (hit[1] - (factor * old + margin) * base[1])
            values = sign * (terms / mean_base).mean(axis=1)
            units = sample.project(values[sample.cells])
            level = 0.05 * (1 - macro_ratios.BOX_SHARE)
            limits.append(dirichlet_upper(units, max(values.max(), 0.0), level))
        assert max(limits) <= ratios._limit(sign, 0.05, factor, margin) < max(limits) + 0.03


@pytest.mark.parametrize(("kind", "share"), [(PairedMacroRatios, F1), (PairedRecalls, RECALL)])
def test_a_class_that_is_too_rare_to_be_seen_counts_at_its_worst(kind, share):
    """The candidate gains in two classes, and loses all of a third that no sample shows."""
    cell = cell_codes(*np.array([[0, 0, 0], [1, 1, 1], [0, 1, 0], [1, 0, 1], [2, 2, 0]]).T, 3)
    counts = np.bincount(cell, [4e4, 4e4, 1e4, 1e4, 1e-3])
    truth = np.diff(kind(counted(counts), 3, share).estimates)[0]
    sample = kind(counted(counts.round()), 3, share)
    assert sample.lower(0.05) < truth < 0 < np.diff(sample.estimates)[0]


def test_the_intervals_of_the_box_cover_exactly():
    ones = np.arange(41.0)
    low, high = proportion_interval(ones, 40 - ones, cost=3.0)
    chances = np.linspace(0, 1, 401)[:, None]
    mass = binom.pmf(ones, 40, chances)
    for missed in (chances < low, chances > high):
        assert 0.004 < (mass * missed).sum(axis=1).max() <= np.exp(-3.0)
