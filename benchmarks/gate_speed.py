"""The time of one bound, of a gate over many candidates or criteria, and of the whole command."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import riskcert as rc
from benchmarks import scale
from benchmarks._peers import PEERS, bootstrap
from benchmarks.common import duration, print_table, seconds
from benchmarks.options import FOUR_MORE


def _line(work: str, ours: float, peer: str, theirs: float) -> list[str]:
    return [
        work,
        duration(ours),
        f"{peer}: {duration(theirs)}",
        f"{ours / theirs:.4f}" if ours < theirs / 100 else f"{ours / theirs:.2f}",
    ]


def _one_bound(n: int, rng: np.random.Generator) -> list[list[str]]:
    x = np.clip(rng.normal(-0.01, 0.15, n), -1, 1)
    work, ours = f"One bound, n = {n:,}", seconds(lambda: rc.mean_bounds(x, (-1, 1)), 15)
    lines = [
        _line(work, ours, "t-test", seconds(lambda: stats.ttest_1samp(x, 0), 15)),
        _line(work, ours, "bootstrap, 9,999 draws", seconds(lambda: bootstrap(x, 9999), 1)),
    ]
    if mapie := PEERS.get("MAPIE Bernstein"):
        lines.append(_line(work, ours, "MAPIE Bernstein", seconds(lambda: mapie(x), 15)))
    return lines


def _many_candidates(n: int, rng: np.random.Generator) -> list[list[str]]:
    y = rng.normal(size=n)
    old = y + rng.normal(size=n)
    models = {f"m{j}": old + rng.uniform(-0.1, 0.1, n) - 1e-4 * j * (old - y) for j in range(321)}

    def t_tests() -> None:
        before = np.abs(old - y)
        for model in models.values():
            stats.ttest_1samp(np.abs(model - y) - before, 0)

    theirs = seconds(t_tests)
    return [
        _line(
            f"`gate`, 321 candidates, n = {n:,}, {name}",
            seconds(lambda options=options: rc.gate(y, old, models, "absolute", **options)),
            "losses and t-tests",
            theirs,
        )
        for name, options in {"`max_change`": {"max_change": 1}, "guard": {"guard": True}}.items()
    ]


def _command(rng: np.random.Generator) -> list[list[str]]:
    logit = rng.normal(size=30_000)
    models = {name: 1 / (1 + np.exp(-rng.normal(logit, 0.5))) for name in ("old", "a", "b", "c")}
    y = (rng.logistic(size=logit.size) < logit).astype(int)

    def process(*arguments: str) -> float:
        def once() -> None:
            if subprocess.run([sys.executable, *arguments], capture_output=True).returncode > 1:
                raise RuntimeError(f"{arguments} failed")

        return seconds(once, 9)

    imports = process("-c", "import numpy, scipy.special, polars")
    cases = {
        "Parquet, one candidate": ("holdout.parquet", "--candidate a --guard"),
        "CSV, a blend of three": (
            "holdout.csv",
            "--candidate a --candidate b --candidate c --blend",
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        frame = pl.DataFrame({"y": y, **models})
        frame.write_parquet(f"{folder}/holdout.parquet")
        frame.write_csv(f"{folder}/holdout.csv")
        common = ["--target", "y", "--incumbent", "old", "--loss", "log"]
        return [
            _line(
                f"`riskcert gate`, 30,000 rows, {name}",
                process("-m", "riskcert", "gate", f"{folder}/{file}", *common, *flags.split()),
                "importing NumPy, `scipy.special` and Polars",
                imports,
            )
            for name, (file, flags) in cases.items()
        ]


def _many_rows(people: pl.DataFrame, n: int) -> list[list[str]]:
    """A guard on 4 n rows, whose predictions tie if they are real, and five criteria on n."""
    y, old, new = (cells.to_numpy() for cells in scale.holdout(people, n)["y", "old", "new"])
    in_memory = [
        seconds(lambda more=more: rc.gate(y, old, new, "brier", require=more))
        for more in (FOUR_MORE, ())
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "holdout.parquet")

        def gate(*flags: str) -> float:
            return scale.cost(*scale.COMMAND, "gate", path, *scale.MODELS, *flags, repeats=5).wall

        scale.write(path, people, n)
        one = gate("--loss", "brier")
        five = gate("--loss", "brier", *(f"--require={each}" for each in FOUR_MORE))
        scale.write(path, people, 4 * n)
        guarded = gate("--loss", "log", "--guard")
        one_pass = scale.cost(sys.executable, "-c", scale.PASS, path, repeats=5).wall
    work = f"five criteria, n = {n:,}"
    return [
        _line(f"`gate`, {work}", in_memory[0], "one criterion", in_memory[1]),
        _line(f"`riskcert gate`, {work}", five, "one criterion", one),
        _line(f"`riskcert gate --guard`, n = {4 * n:,}", guarded, "a Polars pass", one_pass),
    ]


def run(data: Path | None, quick: bool) -> None:
    rng = np.random.default_rng(0)
    shrink = 100 if quick else 1
    print_table(
        "Time of the gate",
        ["Work", "riskcert", "Peer", "Ratio"],
        [
            *_one_bound(10**6 // shrink, rng),
            *_many_candidates(10**5 // shrink, rng),
            *_command(rng),
            *_many_rows(scale.population(data), 10**7 // shrink),
        ],
    )
