"""The command on small and very large files, and on Dask. Peak memory needs Linux or macOS."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import duration, print_table, seconds
from riskcert.core.json_text import to_json
from riskcert.dask import local_cluster, on_scheduler
from riskcert.data.columns import Columns
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import Settings
from riskcert.io.tables import open_table

COMMAND = [sys.executable, "-c", "from riskcert.cli import main; main()"]
MODELS = ["--target", "y", "--incumbent", "old", "--candidate", "new"]
GATES = {
    "brier": ["--loss", "brier"],
    "zero_one": ["--loss", "zero_one"],
    "log, guard": ["--loss", "log", "--guard"],
    "log, blend": ["--loss", "log", "--blend"],
}
PASS = (
    "import sys, polars as pl;"
    "scan = pl.scan_csv if sys.argv[1].endswith('.csv') else pl.scan_parquet;"
    "scan(sys.argv[1]).select(pl.col('y', 'old', 'new').sum()).collect(engine='streaming')"
)
# A child inherits its parent's peak memory, so a small process in between starts and measures it.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "code = subprocess.call(sys.argv[1:]); use = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(code, time.perf_counter() - start, use.ru_utime + use.ru_stime, use.ru_maxrss)"
)


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    output: str


def population(data: Path | None) -> pl.DataFrame:
    """The predictions of real boosted trees, which tie; or else smooth, synthetic ones."""
    if data is not None:
        real = pl.read_parquet(data / "credit_default_predictions.parquet")
        return real.select("y", old="incumbent", new="retrained", region="education")
    rng, rows = np.random.default_rng(0), 10**6
    truth = rng.uniform(0.15, 0.85, rows)
    return pl.DataFrame(
        {
            "y": (rng.random(rows) < truth).astype(np.int8),
            "old": truth + rng.uniform(-0.14, 0.14, rows),
            "new": truth + rng.uniform(-0.1, 0.1, rows),
            "region": pl.Series(["north", "south", "east", "west"])[rng.integers(0, 4, rows)],
        }
    )


def holdout(people: pl.DataFrame, rows: int, start: int = 0, users: int = 10**7) -> pl.DataFrame:
    """Rows drawn with replacement. Ids and users come in no order."""
    rng = np.random.default_rng(start)
    ids = np.arange(start, start + rows) * 48_271 % (2**31 - 1)
    drawn = people[rng.integers(0, len(people), rows)]
    return drawn.with_columns(row=ids, user=rng.integers(0, users, rows))


def write(path: Path, people: pl.DataFrame, rows: int) -> None:
    """One file with ten rows for each user, made a million rows at a time."""
    step = 10**6
    parts = (holdout(people, min(step, rows - at), at, rows // 10) for at in range(0, rows, step))
    source = pl.io.plugins.register_io_source(lambda *_: parts, schema=holdout(people, 1).schema)
    source.sink_csv(path) if path.suffix == ".csv" else source.sink_parquet(path)


def cost(*command: object, repeats: int = 1) -> Cost:
    """The quickest of several runs of a whole process."""
    runs = []
    for _ in range(repeats):
        arguments = [sys.executable, "-c", MEASURE, *map(str, command)]
        done = subprocess.run(arguments, capture_output=True, text=True, check=True)
        *output, last = done.stdout.splitlines()
        code, wall, cpu, peak = map(float, last.split())
        if code not in (0, 1):
            raise RuntimeError(done.stderr)
        unit = 1 if sys.platform == "darwin" else 1024
        runs.append(Cost(wall, cpu, peak * unit / 1e6, "\n".join(output)))
    return min(runs)


def start_up(folder: Path, people: pl.DataFrame, repeats: int) -> None:
    frame = holdout(people, 30_000)
    files = {
        "parquet": frame.write_parquet,
        "csv": frame.write_csv,
        "jsonl": frame.write_ndjson,
        "xlsx": frame.write_excel,
    }
    base = cost(sys.executable, "-c", "import numpy, scipy.special, polars", repeats=repeats)
    lines = [("importing NumPy, scipy.special and Polars", duration(base.wall), "1×")]
    for suffix, save in files.items():
        save(path := folder / f"small.{suffix}")
        took = cost(*COMMAND, "gate", path, *MODELS, *GATES["log, blend"], repeats=repeats).wall
        lines.append((f"gate, .{suffix}", duration(took), f"{took / base.wall:.2f}×"))
    header = ["Process", "Time", "Ratio"]
    print_table("`riskcert gate --loss log --blend` on 30,000 rows", header, lines)


def compare(path: Path, title: str, jobs: dict[str, list[Any]], repeats: int) -> None:
    """Each job's command beside one pass of Polars over the same file."""
    base = cost(sys.executable, "-c", PASS, path, repeats=3)

    def line(name: str, took: Cost) -> list[str]:
        ratios = [f"{took.wall / base.wall:.1f}×", f"{took.cpu / base.cpu:.1f}×"]
        return [name, duration(took.wall), *ratios, f"{took.megabytes:,.0f} MB"]

    lines = [line("one Polars streaming pass", base)]
    for name, job in jobs.items():
        lines.append(line(name, cost(*COMMAND, *job, repeats=repeats)))
    print_table(title, ["Process", "Time", "Ratio", "CPU ratio", "Peak memory"], lines)


def out_of_core(path: Path, rows: int, repeats: int) -> None:
    gates = {name: ["gate", path, *MODELS, *flags] for name, flags in GATES.items()}
    release, brier = path.with_name("release.json"), gates["brier"]
    jobs = {
        "gate, brier": brier,
        "gate, zero_one": gates["zero_one"],
        "gate, log, guard": gates["log, guard"],
        "gate, log, blend": gates["log, blend"],
        "gate, log, blend, --out": [*gates["log, blend"], "--out", release],
        "gate, brier, --slice": [*brier, "--slice", "region"],
        "gate, brier, --id": [*brier, "--id", "row"],
        "gate, brier, --group": [*brier, "--group", "user", "--average", "groups"],
        "apply": ["apply", release, path, "--out", path.with_name("served.parquet")],
    }
    compare(path, f"{rows:,} rows of Parquet", jobs, repeats)


def processor_times(cluster: Any) -> np.ndarray:
    """The seconds used so far by all the workers, and by this process."""
    import psutil

    workers = [psutil.Process(nanny.pid).cpu_times() for nanny in cluster.workers.values()]
    return np.array([sum(used.user + used.system for used in workers), time.process_time()])


def on_dask(path: Path, rows: int) -> None:
    columns = Columns(target="y", incumbent="old", candidates={"new": "new"})
    settings, table = Settings(metric="log", blend=True), open_table([str(path)], columns.names)
    expected, times, lines = to_json(gate_table(table, columns, settings).to_dict()), [], []
    for workers in (1, 2):
        start = time.perf_counter()
        with (
            local_cluster(workers) as cluster,
            on_scheduler(table, cluster.scheduler_address) as remote,
        ):
            ready = time.perf_counter() - start
            same = to_json(gate_table(remote, columns, settings).to_dict()) == expected
            before = processor_times(cluster)
            times.append(seconds(lambda t=remote: gate_table(t, columns, settings), 1))
            busy = [duration(spent) for spent in processor_times(cluster) - before]
        gain = f"{times[0] / times[-1]:.2f}×"
        verdict = "identical" if same else "DIFFERENT"
        lines.append([workers, duration(ready), duration(times[-1]), gain, *busy, verdict])
    header = ["Workers", "Start of cluster", "Gate", "Speed-up"]
    header += ["Workers' CPU", "Scheduler's and client's CPU", "Verdict"]
    print_table(f"A log-loss blend on {rows:,} rows, on Dask workers of one core", header, lines)


def run(data: Path | None, quick: bool) -> None:
    """The full run writes files of several gigabytes under TMPDIR; leave 15 GB free."""
    rows, people = 2 * 10**6 if quick else 10**8, population(data)
    print(f"\nRows are drawn from {'credit_default' if data else 'synthetic'} predictions.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        start_up(folder, people, 2 if quick else 7)
        write(path := folder / "large.csv", people, rows // 10)
        gate = ["gate", path, *MODELS, *GATES["brier"]]
        compare(path, f"{rows // 10:,} rows of CSV", {"gate, brier": gate}, 3)
        pl.scan_csv(path).rename({"row": "id"}).sink_csv(path := folder / "ids.csv")
        title, gate = f"{rows // 10:,} rows of CSV with an unused id", ["gate", path, *gate[2:]]
        compare(path, title, {"gate, brier": gate}, 3)
        write(path := folder / "large.parquet", people, rows)
        out_of_core(path, rows, 1 if quick else 2)
        on_dask(path, rows)
