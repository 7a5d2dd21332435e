"""How close `plan` comes to the rows at which the real gate releases 80% of the time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import riskcert as rc
from benchmarks.common import duration, print_table, rows, rows_needed

_WAYS = {
    "as_is": {},
    "guarded": {"guard": True},
    "blend": {"blend": True},
    "trimmed": {"trim": True},
}
_MOST_SIMULATED = 150_000


@dataclass
class Task:
    """A file as the population. `columns` and `options` are further arguments of the gate."""

    name: str
    y: np.ndarray | None
    incumbent: np.ndarray
    candidates: dict[str, np.ndarray]
    loss: str
    ways: tuple[str, ...] = tuple(_WAYS)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.members = None
        if "groups" in self.columns:
            codes = np.unique(self.columns["groups"], return_inverse=True)[1]
            self.members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]

    def call(self, function: Any, chosen: Any = slice(None), **more: Any) -> Any:
        columns = {name: values[chosen] for name, values in self.columns.items()}
        candidates = {name: values[chosen] for name, values in self.candidates.items()}
        y = None if self.y is None else self.y[chosen]
        arguments = columns | self.options | more
        return function(y, self.incumbent[chosen], candidates, self.loss, **arguments)

    def releases(self, units: int, rng: np.random.Generator, way: str) -> bool:
        if self.members is None:
            chosen = rng.integers(len(self.incumbent), size=units)
            return self.call(rc.gate, chosen, **_WAYS[way]).released
        drawn = [self.members[g] for g in rng.integers(len(self.members), size=units)]
        groups = np.repeat(np.arange(units), list(map(len, drawn)))
        return self.call(rc.gate, np.concatenate(drawn), groups=groups, **_WAYS[way]).released


def _tasks(data: Path | None) -> Iterator[Task]:
    old, new = np.repeat([[0.0, 1, 1], [1, 0, 1]], [300, 200, 9500], axis=1)
    yield Task("fixes 3%, breaks 2%", np.ones(old.size), old, {"new": new}, "zero_one", ("as_is",))
    if data is None:
        return
    losses = {"credit_default": "log", "bank_marketing": "log", "bike_hourly": "absolute"}

    def real(file: str, models: list[str], note: str = "", **more: Any) -> Task:
        frame = pl.read_parquet(data / f"{file}_predictions.parquet")
        columns = {
            role: frame[name].rank("dense").to_numpy() for role, name in more.pop("by", {}).items()
        }
        return Task(
            f"{file}, {' and '.join(models)}{note}",
            frame["y"].to_numpy(),
            frame["incumbent"].to_numpy(),
            {name: frame[name].to_numpy() for name in models},
            more.pop("metric", losses[file]),
            columns=columns,
            **more,
        )

    for file in losses:
        yield real(file, ["retrained"])
        yield real(file, ["boosted"], ways=("guarded", "blend"))
    yield real("bank_marketing", ["retrained", "boosted", "forest"], ways=("guarded", "blend"))
    guarded = {"ways": ("guarded",)}
    yield real("bike_hourly", ["boosted"], ", by date", by={"groups": "date"}, **guarded)
    yield real("bike_hourly", ["boosted"], ", margin 5", options={"margin": 5.0}, **guarded)
    relative = {"relative_margin": -0.01}
    yield real("credit_default", ["retrained"], ", at most 1% worse", options=relative, **guarded)
    sliced = {"by": {"slices": "season"}, "options": {"slice_margin": 0.0}}
    yield real("bike_hourly", ["boosted"], ", every season proved", **sliced, **guarded)
    weighted = {"by": {"sample_weight": "season"}, "options": {"max_weight": 4.0}}
    yield real("bike_hourly", ["boosted"], ", weighted", **weighted, **guarded)
    for metric, options in {"auc": {}, "f1": {"threshold": 0.3}}.items():
        as_is = {"metric": metric, "options": options, "ways": ("as_is",)}
        yield real("bank_marketing", ["boosted"], f", {metric}", **as_is)
    policy = {"threshold": 0.2, "require": "recall >= incumbent - 0.01"}
    yield real(
        "bank_marketing", ["boosted"], ", a policy", metric="brier", options=policy, ways=("as_is",)
    )
    yield real("bank_marketing", ["boosted"], ways=("trimmed",))
    for file in ("llm_mmlu", "llm_gsm8k"):
        frame = pl.read_parquet(data / f"{file}.parquet")
        scores = [c.to_numpy() for c in frame if c.dtype.is_numeric() and c.max() == 1]
        second, best = sorted(scores, key=np.mean)[-2:]
        task = (None, second, {"best": best}, "score", ("as_is",))
        yield Task(f"{file}, best against second", *task, options={"support": (0, 1)})


def _compare(task: Task, repetitions: int) -> Iterator[list[object]]:
    start = time.process_time()
    plan = task.call(rc.plan)
    took = time.process_time() - start
    for way in task.ways:
        if way not in plan.options:
            continue
        planned = plan.options[way].units
        if planned > _MOST_SIMULATED:
            continue

        def trial(units: int, rng: np.random.Generator, way: str = way) -> bool:
            return task.releases(units, rng, way)

        simulated = rows_needed(trial, math.ceil(planned * 0.9), repetitions)
        hint = task.call(rc.gate, **_WAYS[way]).rows_needed * plan.units / plan.n
        ratios = [f"{planned / simulated:.2f}", f"{hint / simulated:.2f}"]
        yield [task.name, way, rows(planned), rows(simulated), *ratios, duration(took)]


def run(data: Path | None, quick: bool) -> None:
    repetitions = 40 if quick else 200
    print_table(
        f"Rows (or groups) for 80% power from a whole file as pilot; {repetitions} gates a size",
        [
            "Task",
            "Way",
            "plan",
            "Simulated",
            "Ratio",
            "Ratio of the gate's own hint",
            "plan's CPU time",
        ],
        (line for task in _tasks(None if quick else data) for line in _compare(task, repetitions)),
    )
