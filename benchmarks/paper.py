"""The paper's certificates with valid constants, its experiment, and peeling."""

import itertools
import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import riskcert as rc
from benchmarks._tasks import Synthetic
from benchmarks.common import duration, print_table, rows, rows_needed, seconds
from riskcert import paper
from riskcert.paper.experiment import calibrated, tables, true_level

GAFFKE = {"taylor": "dirichlet", "crossing": "dirichlet"}
BANDS = {
    "bernstein": {},
    "bernstein's nets with Gaffke's bound": GAFFKE,
    "rademacher": {"method": "rademacher"},
    "local_rademacher": {"method": "local_rademacher"},
}


def run(data: Path | None, quick: bool) -> None:
    tasks = [Synthetic(k) for k in ([2] if quick else [2, 10, 50])]
    widths(tasks, 1 if quick else 5)
    rows_to_release(tasks[:2], 3 if quick else 20)
    scaling([(10_000, 5), (10_000, 50)] + ([] if quick else [(100_000, 50), (100_000, 500)]))
    experiment(quick)
    peeling(data, 3 if quick else 40)


def steps_of_length(length: float, count: int, k: int, rng: np.random.Generator):
    steps = rng.standard_normal((count, k))
    return steps * length / np.linalg.norm(steps, axis=1, keepdims=True)


def widths(tasks: list[Synthetic], samples: int) -> None:
    def ratio(task, options, seed, n=10_000):
        rng = np.random.default_rng(seed)
        problem, steps = task.problem(n, rng), steps_of_length(0.1, 16, task.k, rng)
        band = paper.paper_band(problem, rc.Ball(0.4), **options)
        limit = np.sqrt(stats.chi2.ppf(0.95, task.k) * problem.changes(steps).var(axis=1) / n)
        return (band.upper(steps) - band.lower(steps)) / 2 / limit

    print_table(
        "The paper's bands: half-width over the limit at ‖v‖ = 0.1 in Ball(0.4), n = 10,000",
        ["Band", *(f"k = {task.k}" for task in tasks)],
        (
            [
                name,
                *(f"{np.mean([ratio(t, options, s) for s in range(samples)]):.1f}" for t in tasks),
            ]
            for name, options in BANDS.items()
        ),
    )


def rows_to_release(tasks: list[Synthetic], repetitions: int) -> None:
    methods = {
        "Algorithm 1": (partial(paper.full_ball_step, region=rc.Ball(0.4)), 10_000, 60_000),
        "Split gate": (partial(paper.split_gate, radius=0.4), 14_000, 25_000),
    }

    def needed(method, task, guess):
        return rows_needed(lambda n, rng: method(task.problem(n, rng)).released, guess, repetitions)

    print_table(
        f"Rows for the paper's algorithms to release a step ({repetitions} repetitions)",
        ["Algorithm, Bernstein band", *(f"k = {task.k}" for task in tasks)],
        (
            [name, *(rows(needed(method, *pair)) for pair in zip(tasks, guesses, strict=False))]
            for name, (method, *guesses) in methods.items()
        ),
    )


def scaling(sizes: list[tuple[int, int]]) -> None:
    def line(n, k):
        rng = np.random.default_rng(0)
        X, steps = steps_of_length(math.sqrt(k), n, k, rng), steps_of_length(0.1, 100, k, rng)
        problem = rc.LinearProblem(X, X[:, 0] > 0, steps[0] * 5, norm_bound=math.sqrt(k))

        def upper(method):
            return paper.paper_band(problem, rc.Ball(0.4), method=method).upper(steps)

        works = [partial(upper, "bernstein"), partial(upper, "local_rademacher")]
        works.append(lambda: [problem.changes(part).std(axis=1) for part in np.split(steps, 10)])
        return [f"{n:,}", k, *(duration(seconds(work, 2)) for work in works)]

    print_table(
        "Time to build a band on the hinge loss and bound 100 steps from above",
        ["n", "k", "bernstein", "local_rademacher", "The losses and their spread alone"],
        itertools.starmap(line, sizes),
    )


def experiment(quick: bool) -> None:
    for seeds in [12] if quick else [12, 120]:
        print_table(*tables.comparison(calibrated.sweep([64], seeds)[64], 64))
    print_table(*tables.at_true_level(true_level.measure(2 if quick else 12)))

    def timed(arguments):
        program = "from riskcert.cli import main; main()"
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            command = [sys.executable, "-c", program, "reproduce", *arguments.split()]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            return duration(time.perf_counter() - start)

    runs = ["--batch-size 64 --json"] + [""] * (not quick)
    print_table(
        "Time for `riskcert reproduce`, whole process",
        ["Options", "Time"],
        ([options or "none", timed(options)] for options in runs),
    )


def threshold_losses():
    """5,001 cuts on a uniform feature, a fifth of the labels flipped: losses by kind of row."""
    x = (np.arange(5000) + 0.5) / 5000
    wrong = (x > np.linspace(0, 1, 5001)[:, None]) != (x > 0.5)
    return np.hstack([wrong, ~wrong]).astype(np.float32), np.repeat([0.8, 0.2], 5000) / 5000


def blend_losses(file: Path):
    """Brier losses of 1,001 blends of five models' predictions, in tenths."""
    import polars as pl

    frame = pl.read_parquet(file)
    models = frame.select("incumbent", "retrained", "boosted", "forest", "broken").to_numpy()
    tenths = [w for w in itertools.product(range(11), repeat=5) if sum(w) == 10]
    losses = np.square(np.array(tenths) / 10 @ models.T - frame["y"].to_numpy())
    return losses, np.full(len(frame), 1 / len(frame))


def peeling(data: Path | None, repetitions: int) -> None:
    classes = {"5,001 thresholds": threshold_losses}
    for name in ("credit_default", "bank_marketing") if data else ():
        classes[f"1,001 blends, {name}"] = partial(
            blend_losses, data / f"{name}_predictions.parquet"
        )
    lines = []
    for name, make in classes.items():
        losses, chances = make()
        risks = losses @ chances
        excess, gaps = risks - risks.min(), losses - losses[risks.argmin()]
        worse = excess > 1e-12
        factor = ((np.square(gaps) @ chances - excess**2)[worse] / excess[worse]).max()
        for n in (2000, 20_000):
            models, results = paper.FiniteClass(n=n, bound=1, variance_factor=factor), []
            counts = np.random.default_rng(0).multinomial(n, chances, repetitions)
            for sample in counts.astype(losses.dtype) @ losses.T / np.float64(n):
                best, behind = sample.argmin(), sample - sample.min()
                peeled = models.excess_risk_bounds(sample)
                unions = [models.union_bounds(behind, own_variance=own) for own in (False, True)]
                dyadic = models.excess_risk_bounds(
                    sample, shells=paper.Shells.dyadic(15 * factor / n, 1)
                )
                uppers = [peeled[best], dyadic[best], *(union.upper[best] for union in unions)]
                results.append([excess[best], *uppers, (excess > peeled).any()])
            *means, missed = np.mean(results, axis=0)
            figures = [f"{mean:.2g}" for mean in means]
            lines.append([name, f"{factor:.2f}", f"{n:,}", *figures, f"{missed:.0%}"])
    print_table(
        "Excess risk of the model that is best on the sample (v is measured on the population)",
        [
            "Models",
            "v",
            "n",
            "True",
            "Peeled",
            "Peeled, dyadic",
            "Plain union",
            "Union, own variance",
            "Peeled misses",
        ],
        lines,
    )
