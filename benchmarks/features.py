"""Every public feature at three sizes, in Python and on the command line, and how costs grow."""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from sklearn.linear_model import LogisticRegression

import riskcert as rc
from benchmarks.common import duration, print_table, seconds
from riskcert.metrics.losses import as_loss
from riskcert.sklearn import SafeUpdateClassifier

Jobs = dict[str, Callable[[], object]]
MOST_PLANNED = 10**6


def _holdout(n: int, models: int = 4) -> pl.DataFrame:
    rng = np.random.default_rng(n)
    logit = rng.standard_t(6, n) - 1
    noises = np.linspace(0.6, 0.4, models)
    return pl.DataFrame(
        {
            "y": (rng.logistic(size=n) < logit).astype(np.int8),
            **{f"m{j}": 1 / (1 + np.exp(-rng.normal(logit, s))) for j, s in enumerate(noises)},
            "id": np.arange(n),
            "user": rng.integers(n // 5, size=n),
            "region": rng.integers(20, size=n),
            "weight": rng.random(n),
        }
    )


def _prediction_jobs(frame: pl.DataFrame, folder: Path) -> Jobs:
    y, old, new, *others, ids, user, region, weight = (column.to_numpy() for column in frame)
    three = dict(enumerate([new, *others]))
    release = rc.Release(as_loss("log"), {"candidate": 0.5}, rc.Guard({"candidate": 3.0}))
    ledgers = (folder / f"{len(y)}-{number}.db" for number in count())
    return {
        "Peer: Brier losses and a t-test": lambda: stats.ttest_1samp(
            (new - y) ** 2 - (old - y) ** 2, 0
        ),
        "`mean_bounds`": lambda: rc.mean_bounds(new, (0, 1)),
        "`gate`, Brier": lambda: rc.gate(y, old, new, "brier"),
        "`gate`, log, guard": lambda: rc.gate(y, old, new, "log", guard=True),
        "`gate`, log, blend of three": lambda: rc.gate(y, old, three, "log", blend=True),
        "`gate`, groups": lambda: rc.gate(y, old, new, "brier", groups=user),
        "`gate`, 20 slices": lambda: rc.gate(y, old, new, "brier", slices=region),
        "`gate`, weights": lambda: rc.gate(
            y, old, new, "brier", sample_weight=weight, max_weight=1
        ),
        "`apply`": lambda: release.apply(old, {"candidate": new}),
        "`Ledger.gate`": lambda: rc.Ledger(next(ledgers)).gate(y, old, new, "brier", ids=ids),
        "`Watch.update`": lambda: rc.Watch("brier").update(y, old, new),
        "`safe_stop`, three checkpoints": lambda: rc.safe_stop(y, old, three, "brier"),
        "`plan`": lambda: rc.plan(y, old, new, "log"),
    }


def _problem(n: int, k: int) -> rc.LinearProblem:
    rng = np.random.default_rng(n + k)
    X, best = rng.uniform(-1, 1, (n, k)), rng.normal(size=k) * 2 / k**0.5
    y = rng.logistic(size=n) < X @ best
    return rc.LinearProblem(X, y, best / 2, "log", norm_bound=k**0.5)


def _linear_jobs(problem: rc.LinearProblem) -> Jobs:
    ball, X, y = rc.Ball(1.0), problem.X, problem.y
    steps = np.random.default_rng(0).uniform(-1, 1, (10, problem.d)) / problem.d
    incumbent = LogisticRegression().fit(X[:50], y[:50])
    return {
        "Peer: `LogisticRegression.fit`": lambda: LogisticRegression().fit(X, y),
        "`band`, 10 steps": lambda: rc.band(problem, ball).upper(steps),
        "`band`, guard, 10 steps": lambda: rc.band(problem, ball, guard=True).upper(steps),
        "`band`, the paper's, 10 steps": lambda: rc.band(problem, ball, method="bernstein").upper(
            steps
        ),
        "`safe_step`": lambda: rc.safe_step(problem, ball),
        "`safe_path`": lambda: rc.safe_path(problem, ball),
        "`SafeUpdateClassifier.fit`": lambda: SafeUpdateClassifier(incumbent).fit(X, y),
    }


def _command_jobs(frame: pl.DataFrame, folder: Path) -> Jobs:
    frame.write_parquet(folder / "h.parquet")
    frame.write_csv(folder / "h.csv")
    models = "--target y --incumbent m0 --candidate m1"
    commands = {
        "gate, Parquet": f"gate h.parquet {models} --loss brier",
        "gate, CSV": f"gate h.csv {models} --loss brier",
        "gate --blend --out": f"gate h.parquet {models} --loss log --blend --out r.json",
        "gate --report": f"gate h.parquet {models} --loss brier --report r.html",
        "gate --group": f"gate h.parquet {models} --loss brier --group user",
        "gate --slice": f"gate h.parquet {models} --loss brier --slice region",
        "gate --id --ledger": f"gate h.parquet {models} --loss brier --id id --ledger new.db",
        "apply": "apply r.json h.parquet --out served.parquet",
        "watch": f"watch h.parquet {models} --loss brier --state new.json",
        "plan": f"plan h.parquet {models} --loss log",
    }

    def process(*arguments: str) -> Callable[[], None]:
        def once() -> None:
            for stale in folder.glob("new.*"):
                stale.unlink()
            done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True)
            if done.returncode > 1:
                raise RuntimeError(done.stderr.decode())

        return once

    read = "import numpy, scipy.special, polars; polars.read_parquet('h.parquet')"
    return {"Peer: import, and read the Parquet file": process("-c", read)} | {
        f"`riskcert {name}`": process("-m", "riskcert", *line.split())
        for name, line in commands.items()
    }


def _by_size(title: str, sizes: list[int], make: Callable[[int], Jobs]) -> None:
    cells: dict[str, list[str]] = {}
    for n in sizes:
        for name, job in make(n).items():
            refused = name.endswith("plan`") and n > MOST_PLANNED
            took = "over its limit" if refused else duration(seconds(job, 3 if n < 10**6 else 1))
            cells.setdefault(name, []).append(took)
    header = ["Work", *(f"{n:,} rows" for n in sizes)]
    print_table(title, header, ([name, *times] for name, times in cells.items()))


def _growth(n: int) -> Iterator[list[str]]:
    def gate(models: int, blend: bool) -> Callable[[], object]:
        frame = _holdout(n, models + 1)
        y, old, *new = (column.to_numpy() for column in frame[:, : models + 2])
        return lambda: rc.gate(y, old, dict(enumerate(new)), "log", guard=True, blend=blend)

    def linear(name: str) -> Callable[[int], Callable[[], object]]:
        return lambda k: _linear_jobs(_problem(n // 4, k))[name]

    cases = {
        "`gate`, candidates": (lambda models: gate(models, False), 30),
        "`gate`, blended candidates": (lambda models: gate(models, True), 4),
        "`band`, dimension": (linear("`band`, 10 steps"), 50),
        "`safe_step`, dimension": (linear("`safe_step`"), 50),
    }
    for name, (make, size) in cases.items():
        line = [name, f"{size}, {10 * size}"]
        for job in map(make, (size, 10 * size)):
            took = seconds(job, 2)
            tracemalloc.start()
            job()
            line.append(f"{duration(took)}, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()
        yield line


def run(data: Path | None, quick: bool) -> None:
    sizes = [10**3] if quick else [10**3, 10**5, 10**7]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _by_size("Predictions, in Python", sizes, lambda n: _prediction_jobs(_holdout(n), folder))
        _by_size("Logistic loss in 10 dimensions", sizes, lambda n: _linear_jobs(_problem(n, 10)))
        _by_size("The command line", sizes, lambda n: _command_jobs(_holdout(n), folder))
    n = 4_000 if quick else 100_000
    print_table(
        f"Time and added memory at ten times the size ({n:,} rows; {n // 4:,} for coefficients)",
        ["Work", "Sizes", "Smaller", "Larger"],
        _growth(n),
    )
