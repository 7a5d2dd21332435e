"""Real predictions with the guard and no range declared: rows needed, gain kept, and misses.

A file serves as the population: samples are drawn from it with replacement, and a release is
scored by applying it to the whole file.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import riskcert as rc
from benchmarks._peers import t_test
from benchmarks.common import print_table, rows, rows_needed
from riskcert.metrics.losses import as_loss

FILES = {"credit_default": "log", "bank_marketing": "log", "bike_hourly": "absolute"}


@dataclass
class Population:
    y: np.ndarray
    incumbent: np.ndarray
    candidate: np.ndarray
    loss: str

    def changes(self, predictions: np.ndarray) -> np.ndarray:
        value = as_loss(self.loss).value
        return value(self.y, predictions) - value(self.y, self.incumbent)

    def gate(self, n: int, rng: np.random.Generator, **options) -> rc.GateDecision:
        drawn = rng.integers(len(self.y), size=n)
        sample = (self.y[drawn], self.incumbent[drawn], self.candidate[drawn])
        return rc.gate(*sample, loss=self.loss, **options)

    def true_change(self, decision: rc.GateDecision) -> float:
        return float(self.changes(decision.apply(self.incumbent, self.candidate)).mean())


def _measure(population: Population, repetitions: int) -> tuple[float, float, float, float, float]:
    changes = population.changes(population.candidate)
    guess = round((2.487 * changes.std() / changes.mean()) ** 2)
    baseline = rows_needed(lambda n, rng: t_test(rng.choice(changes, n)), guess, 3 * repetitions)

    def needed(start: float, **options) -> float:
        return rows_needed(
            lambda n, rng: population.gate(n, rng, **options).released, round(start), repetitions
        )

    whole, blend = needed(1.1 * baseline, guard=True), needed(baseline / 5, blend=True)
    move = population.candidate - population.incumbent
    best = min(
        population.changes(population.incumbent + weight * move).mean()
        for weight in np.linspace(0, 1, 101)
    )
    decisions = [
        population.gate(round(blend), np.random.default_rng([1, r]), blend=True)
        for r in range(repetitions)
    ]
    truths = np.array([(population.true_change(d), d.upper) for d in decisions if d.released])
    misses = (truths[:, 0] > truths[:, 1]).sum() / repetitions
    return baseline, whole / baseline, blend / baseline, truths[:, 0].mean() / best, misses


def run(data: Path | None, quick: bool) -> None:
    if data is None:
        print("\nReal predictions need --data.")
        return
    results = {}
    for name, loss in FILES.items():
        frame = pl.read_parquet(data / f"{name}_predictions.parquet")
        columns = (frame[column].to_numpy() for column in ("y", "incumbent", "retrained"))
        results[name] = _measure(Population(*columns, loss), 20 if quick else 800)
    print_table(
        "Real predictions: rows as a multiple of the t-test's for the whole candidate",
        ["File", "t-test rows", "Whole", "Blend", "Gain kept", "Misses"],
        (
            [name, rows(n), f"{whole:.2f}", f"{blend:.3f}", f"{kept:.0%}", f"{misses:.1%}"]
            for name, (n, whole, blend, kept, misses) in results.items()
        ),
    )
    mean = np.exp(np.mean([np.log(result[2]) for result in results.values()]))
    print(f"\nThe blend's geometric mean is {mean:.3f}.")
