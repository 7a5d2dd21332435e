"""The rows a watch needs, how often it misses, and what a look costs."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import ttest_1samp

import riskcert as rc
from benchmarks.common import duration, print_table, rows, seconds
from riskcert.metrics.losses import as_loss

Population = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Targets, and the incumbent's and the candidate's predictions."""


def _errors(fixes: int, breaks: int) -> Population:
    """Of a hundred rows, the candidate fixes some and breaks some."""
    old, new = np.repeat([[0.0, 1, 1], [1, 0, 1]], [fixes, breaks, 100 - fixes - breaks], axis=1)
    return np.ones(100), old, new


def _looks(
    population: Population, seed: int, batch: int, most: int, repeats: int = 1, **options: Any
) -> Iterator[rc.WatchDecision]:
    rng, watch = np.random.default_rng(seed), rc.Watch(accept="no-skill", **options)
    for start in range(0, most, batch):
        drawn = np.repeat(rng.integers(len(population[0]), size=batch), repeats)
        groups = start + np.arange(drawn.size) // repeats if repeats > 1 else None
        y, old, new = (column[drawn] for column in population)
        yield watch.update(None if options["loss"] == "loss" else y, old, new, groups=groups)


def _first_releases(
    population: Population, runs: int, guess: int, **options: Any
) -> tuple[float, list[rc.WatchDecision]]:
    """The rows by which 80% of runs have released, and the releases."""
    looks = (_looks(population, seed, guess // 40, 5 * guess, **options) for seed in range(runs))
    firsts = [next((look for look in run if look.released), None) for run in looks]
    sizes = sorted(first.n if first else math.inf for first in firsts)
    return sizes[math.ceil(0.8 * runs) - 1], [first for first in firsts if first]


def _rows_table(data: Path | None, runs: int) -> Iterator[list[object]]:
    needed, _ = _first_releases(_errors(3, 2), 10 * runs, 4000, loss="zero_one")
    fixed = rc.plan(*(np.tile(column, 100) for column in _errors(3, 2)), "zero_one").rows
    yield ["fixes 3%, breaks 2%", "as it is", rows(needed), rows(fixed), ""]
    losses = {"credit_default": "log", "bank_marketing": "log", "bike_hourly": "absolute"}
    for name, loss in losses.items() if data else ():
        frame = pl.read_parquet(Path(str(data), f"{name}_predictions.parquet"))
        y, old, new = (frame[column].to_numpy() for column in ("y", "incumbent", "retrained"))
        plan = rc.plan(y, old, new, loss)

        def gain(served: np.ndarray, y: Any = y, old: Any = old, loss: str = loss) -> float:
            return float(np.mean(as_loss(loss).value(y, old) - as_loss(loss).value(y, served)))

        best = max(gain(old + weight * (new - old)) for weight in np.linspace(0, 1, 33))
        for way, option in (("guarded", {"guard": True}), ("blend", {"blend": True})):
            fixed = round(plan.rows_needed[way])
            needed, firsts = _first_releases((y, old, new), runs, 2 * fixed, loss=loss, **option)
            taken = np.mean([gain(first.apply(old, new)) for first in firsts]) / best
            yield [name, way, rows(needed), rows(fixed), f"{taken:.0%}" * (way == "blend")]


def _miss_table(runs: int) -> Iterator[list[object]]:
    def share(event: Callable[[int], bool]) -> str:
        return f"{np.mean([event(seed) for seed in range(runs)]):.1%}"

    harm = (np.zeros(250), np.zeros(250), np.r_[1.0, np.full(249, -1 / 249)])
    tasks = {
        "fixes 25%, breaks 25%": (_errors(25, 25), 1, {"loss": "zero_one"}),
        "rare large harm": (harm, 1, {"loss": "loss", "max_change": 1}),
        "fixes 25%, breaks 25%, groups of 10 copies": (_errors(25, 25), 10, {"loss": "zero_one"}),
    }
    for name, (population, repeats, options) in tasks.items():

        def released(seed: int, task: Any = (population, repeats, options)) -> bool:
            looks = _looks(task[0], seed, 50, 3000, task[1], **task[2])
            return any(look.released for look in looks)

        yield [name, share(released)]


def _metric_table(runs: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(20_000) < 0.3)
    shared, own = rng.normal(size=20_000), rng.normal(0, 0.5, (2, 20_000))
    old, new = expit(np.outer([0.6, 0.7], 2 * y - 1) + shared + own)
    for metric in ("rmse", "recall", "f1", "balanced_accuracy", "macro_f1", "auc"):
        options: dict[str, Any] = {"target_range": (0, 1)} if metric == "rmse" else {}
        fixed = round(rc.plan(y, old, new, metric, **options).rows)
        needed, _ = _first_releases((y, old, new), runs, 6 * fixed, loss=metric, **options)
        yield [metric, rows(needed), rows(fixed), f"{needed / fixed:.1f}"]


def _late_table(runs: int) -> Iterator[list[object]]:
    """The models are equally good, but the candidate is right more often on positives."""

    def released(seed: int, in_order: bool) -> bool:
        rng, ids = np.random.default_rng(seed), np.arange(1000)
        y, luck = rng.integers(2, size=1000), rng.random((2, 1000)) < 0.6
        old, new = 0.1 + 0.8 * ((luck | (y == [[0], [1]])) == y)
        known, watch = (
            ids + rng.exponential(np.where(y, 2, 100)),
            rc.Watch("brier", accept="no-skill"),
        )
        if in_order:
            watch.update(None, old, new, ids=ids)
        for new_labels in np.array_split(np.argsort(known), 20):
            columns = (y[new_labels], old[new_labels], new[new_labels])
            if (
                watch.label(new_labels, columns[0]) if in_order else watch.update(*columns)
            ).released:
                return True
        return False

    for name, in_order in (("prediction, as `label` does", True), ("labelling", False)):
        yield [name, f"{np.mean([released(seed, in_order) for seed in range(runs)]):.1%}"]


def _time_table(largest: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    for size in (1, 1000, largest):
        truth = rng.uniform(0.2, 0.8, size)
        y, (old, new) = 1 * (rng.random(size) < truth), truth + rng.uniform(-0.1, 0.1, (2, size))
        watch = rc.Watch("brier")
        own = seconds(lambda: watch.update(y, old, new))  # noqa: B023
        peer = ""
        if size > 1:
            peer = duration(seconds(lambda: ttest_1samp((new - y) ** 2 - (old - y) ** 2, 0)))  # noqa: B023
        yield [f"{size:,}", duration(own), peer]


def run(data: Path | None, quick: bool) -> None:
    print_table(
        "Rows by which 80% of watches release, burn-in included",
        ["Task", "Way", "Watch", "One gate, by plan", "Share of the best blend's gain"],
        _rows_table(None if quick else data, 5 if quick else 80),
    )
    print_table(
        "Rows by which 80% of watches release, by metric, on simulated scores",
        ["Metric", "Watch", "One gate, by plan", "Ratio"],
        _metric_table(5 if quick else 40),
    )
    runs = 20 if quick else 400
    print_table(
        f"Watches that ever release a model that is no better, in 60 looks; {runs} runs",
        ["Task", "Released"],
        _miss_table(runs),
    )
    print_table(
        f"False releases when positives are labelled sooner, at alpha 5%; {runs} runs",
        ["Rows counted in the order of", "Released"],
        _late_table(runs),
    )
    print_table(
        "Time for one batch and a look, Brier loss",
        ["Rows", "Watch.update", "The losses and SciPy's t-test"],
        _time_table(10**5 if quick else 10**6),
    )
