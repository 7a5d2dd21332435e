"""Metrics beside their asymptotic tests: the rows needed for a release, and false releases.

A file serves as the population, and samples are drawn from it with replacement. A release is
false when the margin that it proves is the true gain. Where a bound depends only on the counts of
a table's cells, the counts are drawn directly; the other metrics go through `gate`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl

import riskcert as rc
from benchmarks.common import print_table, rate, rows, rows_needed
from riskcert.bounds.cells import CountedCells
from riskcert.bounds.macro_ratios import PairedMacroRatios, PairedRecalls
from riskcert.bounds.ratios import PairedRatios, cell_classes, cell_codes
from riskcert.bounds.strata import strata_upper

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA)
SMALL = 500  # The rows at which false releases are counted.
MOST_ROWS = 200_000  # A gain that takes the asymptotic test more rows is too small to measure.
CLASSIFIERS = ("credit_default", "bank_marketing")
CANDIDATES = ("retrained", "boosted")

Test = Callable[[float, int, np.random.Generator], bool]
"""Draws that many rows, and says whether they prove a gain of more than the margin."""


@dataclass
class Case:
    name: str
    gain: float
    deviation: float
    """The standard error of the gain, times the root of the number of rows."""
    limit: Test
    ours: Test
    fewest: int = 1
    """A smaller sample cannot be drawn."""


def from_counts(name: str, cells: np.ndarray, bounds: Callable, limit: Callable) -> Case:
    codes, counts = np.unique(cells, return_counts=True)

    def draw(n, rng):
        drawn = rng.multinomial(n, counts / cells.size)
        return bounds(CountedCells(codes[drawn > 0], drawn[drawn > 0].astype(float)))

    whole = bounds(CountedCells(codes, counts.astype(float)))
    return Case(
        name,
        gain_of(whole),
        whole.standard_error() * math.sqrt(cells.size),
        lambda margin, n, rng: limit(draw(n, rng), rng) > margin,
        lambda margin, n, rng: draw(n, rng).exceeds(1.0, margin, ALPHA),
    )


def gain_of(ratios) -> float:
    return float(np.diff(ratios.estimates)[0])


def delta_method(ratios, rng) -> float:
    """For balanced accuracy, this is the t-test stratified by class."""
    return gain_of(ratios) - Z * ratios.standard_error()


def bootstrap(ratios: PairedMacroRatios, rng, resamples: int = 300) -> float:
    """The percentile bootstrap's lower bound on the gain in macro-F1."""
    sample = ratios.sample
    counts = rng.multinomial(sample.count, sample.totals / sample.count, resamples).astype(float)
    label, *models = np.eye(ratios.classes)[cell_classes(sample.cells, ratios.classes)]
    old, new = (2 * counts @ (label * m) / np.maximum(counts @ (label + m), 1) for m in models)
    return float(np.quantile((new - old).mean(axis=1), ALPHA))


def from_gate(name: str, columns: list, gains: np.ndarray, **options) -> Case:
    """`gains` holds each row's gain, or NaN where the metric does not count the row."""

    def limit(margin, n, rng):
        drawn = rng.choice(gains, n)
        drawn = drawn[~np.isnan(drawn)]
        return drawn.mean() - Z * drawn.std(ddof=1) / math.sqrt(drawn.size) > margin

    def ours(margin, n, rng):
        drawn = rng.integers(gains.size, size=n)
        y, old, new = (column[drawn] for column in columns)
        try:
            return rc.gate(y, old, {"new": new}, margin=margin, **options).released
        except rc.InputError:  # Too few rows to trim, say.
            return False

    deviation = np.nanstd(gains) / math.sqrt(np.mean(~np.isnan(gains)))
    return Case(name, float(np.nanmean(gains)), float(deviation), limit, ours)


def holdouts(data: Path, names) -> Iterator[tuple[str, list]]:
    for name in names:
        frame = pl.read_parquet(data / f"{name}_predictions.parquet")
        for candidate in CANDIDATES:
            yield (
                f"{name}, {candidate}",
                [frame[c].to_numpy() for c in ("y", "incumbent", candidate)],
            )


def thresholded(data: Path) -> Iterator[tuple[str, float, list, np.ndarray]]:
    for name, (y, old, new) in holdouts(data, CLASSIFIERS):
        for threshold in (0.3, 0.5):
            classes = np.array([y, old > threshold, new > threshold], dtype=int)
            yield f"{name} at {threshold}", threshold, [y, old, new], classes


def precision_and_f1(data: Path) -> Iterator[Case]:
    for name, _, _, classes in thresholded(data):
        for metric, share in (("Precision", 0.0), ("F1", 0.5)):
            bounds = partial(PairedRatios, truth_share=share)
            yield from_counts(f"{metric}: {name}", cell_codes(*classes), bounds, delta_method)


def balanced_accuracy(data: Path) -> Iterator[Case]:
    bounds = partial(PairedRecalls, classes=2, truth_share=1.0)
    for name, _, _, classes in thresholded(data):
        yield from_counts(name, cell_codes(*classes), bounds, delta_method)


def macro_f1(data: Path | None) -> Iterator[Case]:
    """Simulated: each class's score is shared noise, a model's own noise and bias, and a signal."""
    rng, size = np.random.default_rng(0), 100_000
    bounds = partial(PairedMacroRatios, classes=10, truth_share=0.5)
    for name, decay, signal, noise, bias in (
        ("Similar models", 1.0, 2.54, 0.3, 0.1),
        ("A moderate gain", 1.0, 2.62, 0.4, 0.1),
        ("A large gain", 1.0, 2.8, 0.5, 0.1),
        ("Classes from 26% to 2% of the rows", 0.75, 2.62, 0.4, 0.1),
        ("Models that favour different classes", 1.0, 2.7, 0.4, 0.3),
    ):
        shares = decay ** np.arange(10)
        y, shared = rng.choice(10, size, p=shares / shares.sum()), rng.normal(size=(size, 10))
        old, new = (
            (s * np.eye(10)[y] + shared + rng.normal(rng.normal(0, bias, 10), noise, shared.shape))
            for s in (2.5, signal)
        )
        yield from_counts(name, cell_codes(y, old.argmax(1), new.argmax(1), 10), bounds, bootstrap)


def mmlu(data: Path) -> Iterator[Case]:
    """The 57 subjects in their own proportions. Swapping the models' scores shrinks the gain."""
    frame = pl.read_parquet(data / "llm_mmlu.parquet")
    gains = (frame["gpt_4_1106_preview"] - frame["mixtral_8x7b_instruct"]).to_numpy()
    subject = np.unique(frame["subject"].to_numpy(), return_inverse=True)[1]
    counts = np.bincount(3 * subject + gains + 1).reshape(-1, 3)
    shares, real = counts.sum(axis=1) / gains.size, counts / counts.sum(axis=1, keepdims=True)
    for swapped in (0.0, 0.25, 0.4, 0.45):
        chances = (1 - swapped) * real + swapped * real[:, ::-1]
        yield stratified(f"{swapped:.0%} of items swapped", shares, chances)


def stratified(name: str, shares: np.ndarray, chances: np.ndarray) -> Case:
    values = np.array([-1.0, 0.0, 1.0])

    def draw(n, rng):
        """The t-test needs two rows in a stratum; the other n - 2 × 57 go by the shares."""
        sizes = 2 + np.diff(np.round(shares.cumsum() * max(n - 2 * shares.size, 0)), prepend=0)
        return rng.multinomial(sizes.astype(int), chances).astype(float), sizes

    def limit(margin, n, rng):
        counts, sizes = draw(n, rng)
        means = counts @ values / sizes
        variances = (counts @ values**2 / sizes - means**2) / (sizes - 1)
        return means.mean() - Z * math.sqrt(variances.sum()) / shares.size > margin

    def ours(margin, n, rng):
        strata = [CountedCells(np.arange(3), row).project(-values) for row in draw(n, rng)[0]]
        return -strata_upper(strata, 1.0, ALPHA) > margin

    means = chances @ values
    deviation = math.sqrt(((chances @ values**2 - means**2) / shares).sum()) / shares.size
    return Case(name, float(means.mean()), deviation, limit, ours, fewest=2 * shares.size)


def rates_and_cost(data: Path) -> Iterator[Case]:
    costs = np.array([[0.0, 1.0], [5.0, 0.0]])
    for name, threshold, columns, (y, old, new) in thresholded(data):
        for title, metric, gains in (
            ("Recall", "recall", np.where(y == 1, new - old, np.nan)),
            ("Specificity", "specificity", np.where(y == 0, old - new, np.nan)),
            ("Cost", "cost:1,5", costs[y, old] - costs[y, new]),
        ):
            yield from_gate(f"{title}: {name}", columns, gains, metric=metric, threshold=threshold)


def trimmed(data: Path) -> Iterator[Case]:
    for name, (y, old, new) in holdouts(data, CLASSIFIERS):
        gains = np.log(np.where(y == 1, new / old, (1 - new) / (1 - old)))
        yield from_gate(f"Log loss: {name}", [y, old, new], gains, metric="log", trim=True)
    for name, (y, old, new) in holdouts(data, ["bike_hourly"]):
        for metric, power in (("mae", 1), ("rmse", 2)):
            gains = np.abs(old - y) ** power - np.abs(new - y) ** power
            yield from_gate(
                f"{metric.upper()}: {name}", [y, old, new], gains, metric=metric, trim=True
            )


TABLES = {
    precision_and_f1: ("Precision and F1", "Delta method"),
    balanced_accuracy: ("Balanced accuracy", "Stratified t-test"),
    mmlu: ("The macro average over MMLU's subjects", "Stratified t-test"),
    macro_f1: ("Macro-F1 with ten classes", "Bootstrap"),
    rates_and_cost: ("Recall, specificity and cost", "Paired t-test"),
    trimmed: ("Losses under trim", "t-test"),
}


def measure(case: Case, repetitions: int, count_false: bool) -> list[str] | None:
    guess = (2.487 * case.deviation / case.gain) ** 2 if case.gain > 0 else math.inf
    if guess > MOST_ROWS:
        return None
    limit = max(rows_needed(partial(case.limit, 0.0), round(guess), repetitions), case.fewest)
    ours = rows_needed(partial(case.ours, 0.0), round(1.1 * limit), repetitions)
    tests = (case.limit, case.ours) * count_false
    false = [f"{rate(partial(test, case.gain), SMALL, repetitions, 1):.1%}" for test in tests]
    return [case.name, rows(limit), rows(ours), f"{ours / limit:.2f}", *false]


def show(cases: Callable, data: Path | None, repetitions: int) -> None:
    title, peer = TABLES[cases]
    count_false = cases is not trimmed  # A trimmed claim is not about the whole file's gain.
    false = [f"False at {SMALL} rows: {peer.lower()}", "False: riskcert"] * count_false
    print_table(
        f"{title}: rows needed",
        ["Case", peer, "riskcert", "Ratio", *false],
        filter(None, (measure(case, repetitions, count_false) for case in cases(data))),
    )


def run(data: Path | None, quick: bool) -> None:
    if data is None:
        print("\nAll the metrics but macro-F1 need --data.")
    for cases in TABLES if data else [macro_f1]:
        show(cases, data, 10 if quick else 1_000)
