"""One candidate with changes in [-1, 1]: false releases and rows needed, beside the peers."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import riskcert as rc
from benchmarks._peers import ALPHA, PEERS, Test
from benchmarks.common import print_table, rate, rows, rows_needed


def _edges(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1.0, 1.0], n)


def _rare_harm(n: int, rng: np.random.Generator) -> np.ndarray:
    noise = rng.uniform(-1e-3, 1e-3, n)
    return np.where(rng.random(n) < 0.004, 1.0, -0.003 + noise)


def _heavy_tail(n: int, rng: np.random.Generator) -> np.ndarray:
    cap = 1000.0  # Pareto with index 1, capped; its mean is 1 + log(cap).
    return (np.minimum(1 / rng.random(n), cap) - 1 - np.log(cap)) / cap


def _sorted(n: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.choice([-1.0, 0.0, 1.0], n, p=[0.03, 0.94, 0.03]))


def _fixes(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice([-1.0, 0.0, 1.0], n, p=[0.03, 0.95, 0.02])


def _normal(n: int, rng: np.random.Generator) -> np.ndarray:
    return np.clip(rng.normal(-0.01, 0.15, n), -1, 1)


def ours(changes: np.ndarray) -> bool:
    before, after = np.maximum(-changes, 0), np.maximum(changes, 0)
    return rc.gate(None, before, after, loss="loss", support=(0, 1)).released


def _trial(test: Test, law, n: int, rng: np.random.Generator) -> bool:
    return test(law(n, rng))


def exact_rows_for_fixes() -> int:
    """The gate is the sign test there, so its power is a sum of binomial terms."""

    def power(n: int) -> float:
        differing = np.arange(1, n // 8)
        most_breaks = stats.binom.ppf(ALPHA, differing, 0.5) - 1
        chances = stats.binom.pmf(differing, n, 0.05)
        return float(chances @ stats.binom.cdf(most_breaks, differing, 0.4))

    return next(n for n in range(3000, 4000, 10) if power(n) >= 0.8)


def run(data: Path | None, quick: bool) -> None:
    tests = {"riskcert": ours, **PEERS}
    repetitions = 40 if quick else 2000
    hostile = {
        "±1 with equal chance, n = 100": (_edges, 100),
        "+1 with chance 0.004, else about -0.003, n = 300": (_rare_harm, 300),
        "heavy tail (capped Pareto), n = 300": (_heavy_tail, 300),
        "fixes 3%, breaks 3%, sorted, n = 1,000": (_sorted, 1000),
    }
    print_table(
        f"False releases of a model that is no better ({repetitions:,} samples)",
        ["Change per row", *tests],
        (
            [
                name,
                *(f"{rate(partial(_trial, t, law), n, repetitions):.1%}" for t in tests.values()),
            ]
            for name, (law, n) in hostile.items()
        ),
    )

    def needed(name: str, law, guess: int) -> str:
        count = {"riskcert": 2 * repetitions, "bootstrap": repetitions // 5}.get(name, repetitions)
        guess *= {"MAPIE Bernstein": 3, "MAPIE Learn-then-Test": 16}.get(name, 1)
        return rows(rows_needed(partial(_trial, tests[name], law), guess, count))

    tasks = {"fixes 3%, breaks 2%": (_fixes, 3000), "N(-0.01, 0.15²)": (_normal, 1500)}
    print_table(
        "Rows at which 80% of samples release",
        ["Change per row", *tests],
        (
            [task, *(needed(name, law, guess) for name in tests)]
            for task, (law, guess) in tasks.items()
        ),
    )
    print(f"\nOn the first task, riskcert's exact figure is {exact_rows_for_fixes():,} rows.")
