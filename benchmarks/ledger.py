"""The ledger: its miss rate over 50 attempts, the rows that its shares cost, and its time."""

import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import riskcert as rc
from benchmarks.common import duration, print_table, rate, rows, rows_needed
from riskcert.gating.accounts import Budget, rows_factor
from riskcert.paper.peeling import allocate

ALPHA, ATTEMPTS, ROWS = 0.05, 50, 1500


class Referee:
    """Gates columns of changes in loss, in a mode: "none", "ordinary" or "blind"."""

    def __init__(self, mode: str, folder: str) -> None:
        self.ledger = None if mode == "none" else rc.Ledger(f"{folder}/l.db", blind=mode == "blind")
        self.level = Budget(ALPHA).level if self.ledger else ALPHA

    def releases(self, change: np.ndarray, most: float, margin: float) -> bool:
        call = (None, np.zeros(len(change)), change, "loss")
        options = {"support": (-most, most), "max_change": most, "margin": margin}
        if self.ledger is None:
            return rc.gate(*call, **options).released
        decision = self.ledger.gate(*call, holdout="holdout", **options)
        self.level = decision.ledger.account.next_level
        return decision.released


def rerun(referee: Referee, rng: np.random.Generator) -> bool:
    """Submit useless models until one passes."""
    return any(referee.releases(rng.choice([-1.0, 1.0], ROWS), 1, 1e-9) for _ in range(ATTEMPTS))


def respond(referee: Referee, rng: np.random.Generator) -> bool:
    """Learn from true claims how 45 noise columns lean, then submit five useless sums of them."""
    even, leanings = np.resize([-1.0, 1.0], ROWS), []
    for column in rng.choice([-1.0, 1.0], (ATTEMPTS - 5, ROWS)):
        radius = rc.mean_bounds(even, support=(-1, 1), alpha=referee.level).upper
        leanings.append(column if referee.releases(column, 1, -radius) else -column)
    total = np.sum(leanings, axis=0) / math.sqrt(len(leanings))
    return any(referee.releases(np.clip(total, -c, c), c, 1e-9) for c in (2, 1.5, 2.5, 1, 3))


def _misses(strategy: Callable[..., bool], mode: str, runs: int) -> str:
    def trial(_: int, rng: np.random.Generator) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            return strategy(Referee(mode, folder), rng)

    return f"{round(rate(trial, ROWS, runs) * runs)} of {runs}"


def _rows_at(level: float, repetitions: int) -> float:
    def trial(n: int, rng: np.random.Generator) -> bool:
        draw = rng.random(n)
        old, new = 1.0 * (draw < 0.03), 1.0 * (draw > 0.98)
        return rc.gate(None, old, new, "loss", support=(0, 1), alpha=level).released

    return rows_needed(trial, round(3200 * rows_factor(level, ALPHA)), repetitions)


def _times(n: int) -> list[str]:
    rng = np.random.default_rng(0)
    new = rng.uniform(0.1, 0.9, n)
    y, old = 1 * (rng.random(n) < new), new + rng.uniform(-0.09, 0.09, n)

    def cpu(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    with tempfile.TemporaryDirectory() as folder:
        ledger = rc.Ledger(f"{folder}/l.db")
        plain = min(cpu(lambda: rc.gate(y, old, new, "log")) for _ in range(3))
        kept = min(
            cpu(lambda k=k: ledger.gate(y, old, {f"new {k}": new}, "log", ids=np.arange(n)))
            for k in range(3)
        )
        return [f"{n:,}", duration(plain), duration(kept), f"{ledger.path.stat().st_size:,}"]


def run(data: Path | None, quick: bool) -> None:
    few, many = (1, 2) if quick else (30, 200)
    print_table(
        f"Runs with a false release in {ATTEMPTS} attempts on {ROWS:,} rows",
        ["Strategy", "No ledger", "Ordinary mode", "Blind mode"],
        (
            [name, *(_misses(strategy, mode, runs) for mode, runs in counts.items())]
            for name, strategy, counts in (
                ("Rerun useless models", rerun, {"none": many, "ordinary": many, "blind": many}),
                (
                    "Respond to verdicts (only blind mode covers this)",
                    respond,
                    {"none": few, "ordinary": few, "blind": many},
                ),
            )
        ),
    )

    levels = {"No ledger": ALPHA} | {str(j): Budget(ALPHA, j - 1).level for j in (1, 5, 20, 50)}
    print_table(
        'Rows to release the "fixes 3%, breaks 2%" model, by attempt',
        ["Attempt", "Level", "Rows", "As a multiple of no ledger, by the normal approximation"],
        (
            [
                name,
                f"{a:g}",
                rows(_rows_at(a, 20 if quick else 400)),
                f"{rows_factor(a, ALPHA):.2f}",
            ]
            for name, a in levels.items()
        ),
    )

    horizons = (1, 3, 5, 10, 20, 50)
    rules = {
        "The ledger's, 3/((j + 2)(j + 3))": lambda n: [Budget(1.0, j).level for j in range(n)],
        "1/(j(j + 1))": lambda n: allocate(n, "harmonic"),
        "2⁻ʲ": lambda n: allocate(n, "dyadic"),
        "Equal, were the number known": lambda n: allocate(n, "uniform"),
    }
    print_table(
        "Mean rows per attempt, as a multiple of no ledger (normal approximation)",
        ["Shares", *(f"{n} attempt{'s' * (n > 1)}" for n in horizons)],
        (
            [name]
            + [f"{np.mean([rows_factor(ALPHA * s, ALPHA) for s in rule(n)]):.2f}" for n in horizons]
            for name, rule in rules.items()
        ),
    )

    print_table(
        "CPU time of one attempt from arrays with ids, log loss",
        ["Rows", "Gate alone", "With a ledger", "Ledger's bytes"],
        map(_times, (30_000,) if quick else (30_000, 1_000_000)),
    )
