"""AUC and recall at a fixed rate: rows needed, false releases and time, beside other tests.

A file serves as the population: samples are drawn from it with replacement. To save time, the rows
and the false releases call the gate's own bounds directly; the time is that of the whole gate.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import riskcert as rc
from benchmarks.common import duration, print_table, rate, rows, rows_needed, seconds
from riskcert.bounds.auc import AucSample
from riskcert.bounds.classical import bernstein_radius
from riskcert.bounds.operating_point import OperatingPoint

ALPHA = 0.05
FILES = ("credit_default", "bank_marketing")
CANDIDATES = ("retrained", "boosted")
RATES = ((0.05, False), (0.1, False), (0.05, True))  # Each rate, and whether it is a budget.
RESAMPLES = 199
Sample = tuple[np.ndarray, np.ndarray, np.ndarray]
Test = Callable[[Sample, np.random.Generator], bool]


def ours(sample: Sample, rng: np.random.Generator) -> bool:
    return AucSample.of(*sample).upper(1, -1, ALPHA) <= 0


def delong(sample: Sample, rng: np.random.Generator) -> bool:
    ranked = AucSample.of(*sample)
    return np.diff(ranked.values)[0] > 1.6449 * ranked.standard_error(1, -1)


def bootstrap(sample: Sample, rng: np.random.Generator) -> bool:
    """The percentile bootstrap, with each class resampled by itself."""
    matrix = AucSample.of(*sample).matrix(-1, 1)
    gains = []
    for _ in range(RESAMPLES):
        u, v = (np.bincount(rng.integers(n, size=n), minlength=n) for n in matrix.shape)
        gains.append((u * matrix.row_means(v)).mean())
    return np.quantile(gains, ALPHA) > 0


def bernstein(sample: Sample, rng: np.random.Generator) -> bool:
    """Maurer and Pontil's bound on disjoint pairs. The rows are already in random order."""
    y, *models = sample
    m = min(y.sum(), (~y).sum())
    old, new = (np.sign(scores[y][:m] - scores[~y][:m]) / 2 for scores in models)
    return (new - old).mean() > bernstein_radius(float((new - old).std()), m, 2.0, ALPHA)


AUC_TESTS = {"DeLong": delong, "riskcert": ours, "Bootstrap": bootstrap, "Bernstein": bernstein}


def our_recall(share: float, budget: bool, sample: Sample, rng: np.random.Generator) -> bool:
    return OperatingPoint.of(*sample, share, budget=budget).upper(1, -1, ALPHA) <= 0


def bootstrap_recall(share: float, budget: bool, sample: Sample, rng: np.random.Generator) -> bool:
    """The percentile bootstrap. Rows far below both thresholds are resampled as two totals."""
    y, *models = sample
    reference = ~y | budget
    near = np.logical_or(*(s >= np.quantile(s[reference], 1 - 1.5 * share) for s in models))
    sizes = np.append(np.ones(near.sum()), [(y & ~near).sum(), (~y & ~near).sum()])
    counts = rng.multinomial(y.size, sizes / y.size, RESAMPLES)
    labels = np.append(y[near], [True, False])
    recalls = []
    for scores in models:
        values = -np.append(scores[near], [-np.inf, -np.inf])
        order = np.argsort(values)
        ends = np.append(np.flatnonzero(values[order][1:] != values[order][:-1]), values.size - 1)
        caught, used = (
            (counts * kind)[:, order].cumsum(axis=1)[:, ends] for kind in (labels, ~labels | budget)
        )
        curves = zip(used / used[:, -1:], caught / caught[:, -1:], strict=True)
        recalls.append(np.array([np.interp(share, *curve) for curve in curves]))
    return np.quantile(recalls[1] - recalls[0], ALPHA) > 0


def populations(data: Path) -> Iterator[tuple[str, Sample]]:
    for name in FILES:
        frame = pl.read_parquet(data / f"{name}_predictions.parquet")
        y, incumbent = frame["y"].to_numpy() == 1, frame["incumbent"].to_numpy()
        for candidate in CANDIDATES:
            yield f"{name}, {candidate}", (y, incumbent, frame[candidate].to_numpy())


def needed(test: Test, population: Sample, guess: float, repetitions: int) -> float:
    def trial(n: int, rng: np.random.Generator) -> bool:
        drawn = rng.integers(len(population[0]), size=n)
        return test(tuple(column[drawn] for column in population), rng)

    return rows_needed(trial, round(guess), repetitions)


def normal_rows(ranked: AucSample | OperatingPoint, count: int) -> float:
    """The rows that the normal approximation needs, or infinity if there is no gain."""
    gain = np.diff(ranked.values)[0]
    return count * (2.487 * ranked.standard_error(1, -1) / gain) ** 2 if gain > 0 else math.inf


def auc_rows(data: Path, repetitions: int) -> None:
    table = {}
    for name, population in populations(data):
        guess = normal_rows(AucSample.of(*population), len(population[0]))
        limit = needed(delong, population, guess, 3 * repetitions)
        others = ((ours, 1.4, 1), (bootstrap, 1, 4), (bernstein, 25, 4))
        ratios = [needed(t, population, k * limit, repetitions // r) / limit for t, k, r in others]
        table[name] = limit, ratios
    print_table(
        "AUC: rows as a multiple of DeLong's",
        ["File", "DeLong's rows", "riskcert", "Bootstrap", "Bernstein on pairs"],
        ([name, rows(n), *(f"{r:.2f}" for r in ratios)] for name, (n, ratios) in table.items()),
    )
    mean = np.exp(np.mean([np.log(ratios[0]) for _, ratios in table.values()]))
    print(f"\nriskcert's geometric mean is {mean:.2f}.")


def weighted_or_grouped(
    test: Test, size: int | None, sample: Sample, rng: np.random.Generator
) -> bool:
    """The test with groups of that many rows, or else with weights that are uniform on [0, 1]."""
    n = len(sample[0])
    extras = (np.full(n, 1 / size), np.arange(n) // size) if size else (rng.random(n),)
    return test((*sample, *extras), rng)


def unit_rows(data: Path, repetitions: int) -> None:
    name, population = list(populations(data))[1]

    def line(size: int | None) -> list[str]:
        limit = needed(partial(weighted_or_grouped, delong, size), population, 8000, repetitions)
        guess = limit * (2 + 0.7 * (size or 0))
        ratio = (
            needed(partial(weighted_or_grouped, ours, size), population, guess, repetitions) / limit
        )
        return [f"Groups of {size}" if size else "Weights", rows(limit), f"{ratio:.2f}"]

    header = ["Rows", "DeLong's rows, by weight or by group", "riskcert's, over those"]
    print_table(f"AUC with weights or groups: {name}", header, map(line, (None, 1, 5)))


def recall_rows(data: Path, repetitions: int) -> None:
    def lines() -> Iterator[list[str]]:
        for name, population in populations(data):
            for share, budget in RATES:
                point = OperatingPoint.of(*population, share, budget=budget)
                if (guess := normal_rows(point, len(population[0]))) > 60_000:
                    continue
                tests = (partial(t, share, budget) for t in (bootstrap_recall, our_recall))
                limit = needed(next(tests), population, guess, repetitions)
                ratio = needed(next(tests), population, 2.8 * limit, repetitions) / limit
                yield [
                    name,
                    f"{'budget' if budget else 'fpr'}:{share}",
                    rows(limit),
                    f"{ratio:.2f}",
                ]

    print_table(
        "Recall at a fixed rate, wherever about 60,000 rows show a gain",
        ["File", "Rate", "The bootstrap's rows", "riskcert's, over those"],
        lines(),
    )


def rare_harm(test: Test, n: int, rng: np.random.Generator) -> bool:
    """Almost every positive gains 0.03, and 0.56% sink to the bottom: the AUC falls by 0.00005."""
    y = np.arange(n) < 100
    old = rng.normal(1.5 * y)
    return test((y, old, np.where(y & (rng.random(n) < 0.0056), -99.0, old + 0.03 * y)), rng)


def equal_models(test: Test, n: int, rng: np.random.Generator) -> bool:
    y = np.arange(n) < n // 5
    shared = rng.normal(1.0 * y)
    return test((y, shared + 0.4 * rng.normal(size=n), shared + 0.4 * rng.normal(size=n)), rng)


def false_releases(repetitions: int) -> None:
    laws = {
        "Rare harm, 100 positives in 2,100 rows": (rare_harm, 2100),
        "Equal models, 500 rows": (equal_models, 500),
        "Equal models, 5,000 rows": (equal_models, 5000),
    }
    print_table(
        "AUC: false releases (at most 5%)",
        ["Population", *AUC_TESTS],
        (
            [name, *(f"{rate(partial(law, t), n, repetitions):.1%}" for t in AUC_TESTS.values())]
            for name, (law, n) in laws.items()
        ),
    )


def times(sizes: list[int]) -> None:
    def line(n: int) -> list[str]:
        rng = np.random.default_rng(0)
        y = (rng.random(n) < 0.2).astype(int)
        old = rng.normal(1.0 * y)
        new = old + 0.1 * y + 0.3 * rng.normal(size=n)
        gate = seconds(lambda: rc.gate(y, old, {"new": new}, metric="auc").lower, 3)
        peer = seconds(lambda: (roc_auc_score(y, old), roc_auc_score(y, new)), 3)
        return [f"{n:,}", duration(gate), duration(peer), f"{gate / peer:.2f}"]

    header = ["Rows", "Gate", "Two calls of roc_auc_score", "Ratio"]
    print_table("AUC: time for a gate with both bounds", header, map(line, sizes))


def run(data: Path | None, quick: bool) -> None:
    if data is None:
        print("\nThe rows that AUC and recall need are measured only with --data.")
    else:
        auc_rows(data, 40 if quick else 600)
        unit_rows(data, 20 if quick else 300)
        recall_rows(data, 10 if quick else 200)
    false_releases(40 if quick else 1000)
    times([1000, 10_000] if quick else [1000, 10_000, 100_000, 1_000_000, 10_000_000])
