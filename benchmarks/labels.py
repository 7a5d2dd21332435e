"""Labels needed when rows are chosen or a judge helps, false releases, and the time to select.

A file serves as the population, and each repetition draws a new pool from it with replacement.
The peers are the t-test on rows labelled at random, and PPI++ as ppi_py computes it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import riskcert as rc
from benchmarks._peers import ALPHA, t_test
from benchmarks.common import Trial, duration, print_table, rate, rows, rows_needed, seconds
from riskcert.metrics.losses import as_loss

POOL = 200_000
LOSSES = {
    "credit_default": ("zero_one", "brier", "log"),
    "bank_marketing": ("zero_one", "brier", "log"),
    "bike_hourly": ("absolute",),
}
Scores = tuple[np.ndarray, np.ndarray]


def _t_test_rows(changes: np.ndarray, repetitions: int) -> float:
    """Large sizes are taken from the normal law, which is then exact enough."""
    guess = math.ceil((2.487 * changes.std() / changes.mean()) ** 2)
    if guess > 1000:
        return guess
    return rows_needed(lambda n, rng: t_test(rng.choice(changes, n)), guess, 10 * repetitions)


def _chosen_rows(data: Path, repetitions: int) -> None:
    def measured(frame: pl.DataFrame, loss: str, candidate: str) -> list[str]:
        y, old, new = (frame[name].to_numpy() for name in ("y", "incumbent", candidate))
        changes = as_loss(loss).value(y, new) - as_loss(loss).value(y, old)
        options = {"metric": loss, "guard": loss == "absolute"}

        def trial(n: int, rng: np.random.Generator) -> bool:
            pool = rng.integers(len(y), size=POOL)
            selection = rc.select(old[pool], new[pool], budget=n, rng=rng, **options)
            return selection.gate(y[pool[selection.rows]]).released

        if changes.mean() >= 0:
            return ["no gain", "", "", "", ""]
        baseline = _t_test_rows(changes, repetitions)
        forecast = rc.plan(y, old, new, pool=POOL, **options).labels["select"]
        if math.isinf(forecast):
            return [rows(baseline), "more than the pool", "", "", ""]
        needed = rows_needed(trial, round(0.9 * forecast), repetitions, POOL)
        disagree = f"{np.mean(changes != 0):.4f}" if loss == "zero_one" else ""
        return [rows(baseline), rows(needed), f"{needed / baseline:.3g}", disagree, rows(forecast)]

    print_table(
        f"Labels for an 80% chance of a release, from a pool of {POOL:,}",
        ["file", "loss", "candidate", "t-test", "select", "ratio", "share that disagree", "plan"],
        (
            [name, loss, candidate, *measured(frame, loss, candidate)]
            for name, losses in LOSSES.items()
            for frame in [pl.read_parquet(data / f"{name}_predictions.parquet")]
            for loss in losses
            for candidate in ("retrained", "boosted")
        ),
    )


@dataclass
class Judging:
    """The candidate fixes some items and breaks others, and `judge` scores a model's results."""

    fixes: float
    breaks: float
    judge: Callable[[Scores, np.random.Generator], Scores]
    pool: int = POOL

    def draw(self, rng: np.random.Generator) -> tuple[Scores, Scores]:
        u = rng.random(self.pool)
        people = 1.0 * (u < 0.6), 1.0 * ((u > self.breaks) & (u < 0.6 + self.fixes))
        return people, self.judge(people, rng)

    def by_t_test(self, n: int, rng: np.random.Generator) -> bool:
        u = rng.random(n)
        return t_test(1.0 * (u < self.breaks) - (u > 1 - self.fixes))

    def by_judge_alone(self, n: int, rng: np.random.Generator) -> bool:
        return t_test(np.subtract(*self.draw(rng)[1]))

    def by_ppi(self, n: int, rng: np.random.Generator) -> bool:
        from ppi_py import ppi_mean_ci

        truth, guess = (np.subtract(*scores) for scores in self.draw(rng))
        _, upper = ppi_mean_ci(truth[:n], guess[:n], guess[n:], alpha=ALPHA, alternative="smaller")
        return bool(upper[0] < 0)

    def by_proxy(self, n: int, rng: np.random.Generator) -> bool:
        (old, new), proxy = self.draw(rng)
        unscored = np.where(np.arange(self.pool) < n, 0, np.nan)
        return rc.gate(
            None, old + unscored, new + unscored, "score", support=(0, 1), proxy=proxy
        ).released

    def by_steering(self, n: int, rng: np.random.Generator) -> bool:
        (old, new), proxy = self.draw(rng)
        options = {"metric": "score", "support": (0, 1), "budget": n, "rounds": 1, "steer": True}
        selection = rc.select(proxy=proxy, rng=rng, **options)
        return selection.gate(None, old[selection.rows], new[selection.rows]).released

    @property
    def methods(self) -> dict[str, Trial]:
        return {"ppi_py": self.by_ppi, "proxy": self.by_proxy, "steered": self.by_steering}


def _right_on(share: float) -> Callable[[Scores, np.random.Generator], Scores]:
    def judge(people: Scores, rng: np.random.Generator) -> Scores:
        old, new = (np.abs(scores - (rng.random(len(scores)) >= share)) for scores in people)
        return old, new

    return judge


def _favours_candidate(people: Scores, rng: np.random.Generator) -> Scores:
    old, new = _right_on(0.95)(people, rng)
    return old, np.maximum(new, rng.random(len(new)) < 0.2)


def _blind_to_breaks(people: Scores, rng: np.random.Generator) -> Scores:
    """Exact, except that it passes a tenth of the candidate's new mistakes."""
    old, new = people
    return old, np.maximum(new, old * (rng.random(len(old)) < 0.1))


def _judges(repetitions: int) -> None:
    baseline = rows_needed(Judging(0.125, 0.1, _right_on(1)).by_t_test, 2000, 20 * repetitions)

    def ratios(share: float, guess: float) -> list[str]:
        methods = Judging(0.125, 0.1, _right_on(share)).methods.values()
        sizes = (rows_needed(each, round(guess * baseline), repetitions) for each in methods)
        return [f"{size / baseline:.2f}" for size in sizes]

    print_table(
        f"People's labels over the t-test's {rows(baseline)}: fixes 12.5%, breaks 10%",
        ["judge is right on", "ppi_py", "proxy", "steered"],
        ([f"{s:.0%}", *ratios(s, guess)] for s, guess in ((0.98, 0.23), (0.95, 0.42), (0.5, 1))),
    )


def _false_releases(repetitions: int) -> None:
    def rates(judge: Callable[[Scores, np.random.Generator], Scores], n: int) -> list[str]:
        task = Judging(0.1, 0.1, judge, pool=20_000)
        trials = [task.by_judge_alone, task.by_t_test, *task.methods.values()]
        return [f"{rate(trial, n, repetitions):.1%}" for trial in trials]

    judges = {"favours the candidate": _favours_candidate, "misses some harm": _blind_to_breaks}
    print_table(
        "False releases of an equal model, with a judge's scores of 20,000 items",
        ["judge", "labels", "judge alone", "t-test", "ppi_py", "proxy", "steered"],
        ([name, n, *rates(judge, n)] for name, judge in judges.items() for n in (100, 500)),
    )


def _hidden_harm(repetitions: int) -> None:
    """Both models are sure of a few rows and wrong, and the candidate is the surer."""

    def draw(n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        hidden, y = rng.random(n) < 0.002, rng.random(n) < 0.5
        old, new = 0.5 + 0.1 * (2 * y - 1), 0.5 + 0.11 * (2 * y - 1)
        return y | hidden, np.where(hidden, 1e-3, old), np.where(hidden, 1e-7, new)

    def by_t_test(n: int, rng: np.random.Generator) -> bool:
        y, old, new = draw(n, rng)
        return t_test(as_loss("log").value(y, new) - as_loss("log").value(y, old))

    def by_select(n: int, rng: np.random.Generator) -> bool:
        y, old, new = draw(20_000, rng)
        selection = rc.select(old, new, "log", budget=n, rng=rng)
        return selection.gate(y[selection.rows]).released

    print_table(
        "False releases in log loss, where 0.2% of rows hide harm that outweighs the gain",
        ["labels", "t-test", "select"],
        (
            [n, *(f"{rate(each, n, repetitions):.1%}" for each in (by_t_test, by_select))]
            for n in (100, 500)
        ),
    )


def _speed(size: int) -> None:
    rng = np.random.default_rng(0)
    old = rng.uniform(0.05, 0.95, size)
    new, y = old + rng.uniform(-0.04, 0.04, size), (rng.random(size) < old).astype(int)

    def timed(metric: str) -> list[str]:
        gate = seconds(lambda: rc.gate(y, old, new, metric), 3)
        select = seconds(lambda: rc.select(old, new, metric, budget=2000), 3)
        return [metric, duration(gate), duration(select), f"{select / gate:.2f}"]

    header = ["metric", "gate", "select", "ratio"]
    print_table(f"Time on {size:,} rows", header, map(timed, ("accuracy", "brier", "log")))


def run(data: Path | None, quick: bool) -> None:
    repetitions = 20 if quick else 400
    if data is not None:
        _chosen_rows(data, repetitions)
    _judges(repetitions)
    _false_releases(5 * repetitions)
    _hidden_harm(repetitions)
    _speed(10**6 if quick else 10**7)
