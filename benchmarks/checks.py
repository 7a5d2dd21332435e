"""How often each check stops sound input, and how often it catches the slip that it is for."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

import riskcert as rc
from riskcert.data.columns import Columns
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import Settings
from riskcert.io.tables import open_table

SIZES = (50, 300, 2000)


def simulated(rate, rows=400_000):
    """Labels with about that share of positives, and two fairly calibrated models."""
    rng = np.random.default_rng(0)
    logit = np.log(rate / (1 - rate)) - 0.7 * (rate < 0.2) + rng.normal(0, 1.2, rows)
    old, new = (1 / (1 + np.exp(-logit - rng.normal(0, noise, rows))) for noise in (0.6, 0.2))
    return (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int), old, new


def sound_populations(folder):
    found = {}
    for path in sorted(folder.glob("*_predictions.parquet")) if folder else ():
        frame = pl.read_parquet(path)
        if frame["y"].n_unique() == 2:
            name = path.stem.removesuffix("_predictions")
            for old, new in [
                ("incumbent", "retrained"),
                ("forest", "broken"),
                ("broken", "boosted"),
            ]:
                found[f"{name}, {old} and {new}"] = tuple(
                    frame[c].to_numpy() for c in ("y", old, new)
                )
    for rate in (0.3, 0.01, 0.001):
        y, old, new = found[f"rate {rate}"] = simulated(rate)
        found[f"rate {rate}, constant incumbent"] = y, np.full(len(y), y.mean()), new
    for name, (y, old, new) in list(found.items()):
        if "constant" not in name and "broken" not in name:
            for digits in (1, 2):
                found[f"{name}, rounded to {digits}"] = y, old.round(digits), new.round(digits)
    return found


def slips():
    y, old, new = simulated(0.3)
    return {
        "classes reversed": (1 - y, old, new),
        "score of the predicted label": (y, np.maximum(old, 1 - old), np.maximum(new, 1 - new)),
        "predict for predict_proba": (y, 1.0 * (old > 0.5), new),
        "positives only": (y[y == 1], old[y == 1], new[y == 1]),
    }


def stops(run, population, size, trials):
    rng, found = np.random.default_rng(size), Counter()
    for _ in range(trials):
        rows = rng.integers(len(population[0]), size=size)
        try:
            run(*(column[rows] for column in population))
        except rc.InputError as error:
            if error.check is None:
                raise
            found[error.check] += 1
    return found


def gate(metric, **options):
    return lambda y, old, new: rc.gate(y, old, new, metric, **options)


def watch(y, old, new):
    watcher = rc.Watch("brier")
    for rows in np.array_split(np.arange(len(y)), 10):
        watcher.update(y[rows], old[rows], new[rows])


def gate_file(y, old, new):
    """With unused columns of ids and dates that have nothing to do with the changes."""
    rng = np.random.default_rng(int(1e6 * old.sum()))
    days = np.datetime64("2024-01-01") + rng.integers(25, size=len(y))
    users = rng.zipf(1.5, len(y)) % 500
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "holdout.parquet"
        pl.DataFrame({"y": y, "old": old, "new": new, "day": days, "user_id": users}).write_parquet(
            path
        )
        columns = Columns(target="y", incumbent="old", candidates={"new": "new"})
        gate_table(open_table([path], columns.names), columns, Settings(metric="brier"))


def score_file(kind, rng):
    """Per-item scores with an unused column. Only the independent rows have a true gain."""
    hours = np.datetime64("2024-01-01T00", "ms") + np.arange(2000).astype("m8[h]")
    if kind == "independent rows, a small gain":
        change = rng.choice([-0.5, 0, 0.5], 2000, p=[0.1, 0.77, 0.13])
        return {"time": hours, "user_id": rng.zipf(1.5, 2000) % 500, "new": 0.5 + change}
    if kind == "20 copies of each row, no gain":
        return {"id": np.tile(np.arange(100), 20), "new": np.tile(rng.integers(2, size=100), 20)}
    drift = np.convolve(rng.normal(size=2200), 0.95 ** np.arange(201), "valid")
    return {"time": hours, "new": 0.5 + 0.5 * np.tanh(0.1 * drift + rng.normal(size=2000))}


def report_dependence(trials):
    print(f"\nDependence: of {trials} files, releases without the check, and with it")
    rng, columns = (
        np.random.default_rng(0),
        Columns(target=None, incumbent="old", candidates={"new": "new"}),
    )
    for kind in (
        "independent rows, a small gain",
        "20 copies of each row, no gain",
        "hourly rows, no gain",
    ):
        releases = Counter()
        for _ in range(trials):
            with tempfile.TemporaryDirectory() as folder, suppress(rc.AssumptionError):
                path = Path(folder) / "scores.parquet"
                pl.DataFrame(score_file(kind, rng) | {"old": 0.5}).write_parquet(path)
                table = open_table([path], columns.names)
                for accept in (("dependence",), ()):
                    settings = Settings(metric="score", support=(0, 1), accept=accept)
                    releases[accept] += gate_table(table, columns, settings).released
        print(f"  {kind:52} {releases['dependence',]:5} {releases[()]:5}")


def report(title, run, populations, sizes, trials):
    print(f"\n{title}: stops in {trials} samples of {', '.join(map(str, sizes))} rows")
    total = Counter()
    for name, population in populations.items():
        found = [stops(run, population, size, trials) for size in sizes]
        total += sum(found, Counter())
        if any(found):
            print(f"  {name:52}", *(f"{each.total():5}" for each in found), *sum(found, Counter()))
    print(f"  in all {len(populations) * len(sizes) * trials:,} samples: {dict(total) or 'none'}")


def regressions(folder):
    for path in sorted(folder.glob("*_predictions.parquet")) if folder else ():
        frame = pl.read_parquet(path)
        for old in ("incumbent", "forest", "broken") * (frame["y"].n_unique() > 2):
            yield old, tuple(frame[column].to_numpy() for column in ("y", old, "boosted"))


def run(data, quick):
    sound, trials = sound_populations(data), 10 if quick else 100
    report("Sound input, Brier loss", gate("brier"), sound, SIZES, trials)
    report("Sound input, accuracy at 0.2", gate("accuracy", threshold=0.2), sound, SIZES, trials)
    common = {name: each for name, each in sound.items() if each[0].mean() > 0.05}
    report("Sound input, AUC", gate("auc"), common, SIZES[1:], trials // 5)
    report("Sound input, MAE", gate("mae", guard=True), dict(regressions(data)), SIZES, trials)
    report("Sound input, a watch with 10 looks", watch, sound, SIZES[-1:], trials // 5)
    report("Sound input, files", gate_file, sound, (5000,), trials // 5)
    report("Slips, Brier loss", gate("brier"), slips(), SIZES, trials)
    report_dependence(6 * trials)
