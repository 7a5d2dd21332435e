"""`certify_merge` on trained networks: miss rate, rows needed, gain taken, and cost."""

import copy
import itertools
import time
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import riskcert as rc
from benchmarks.common import duration, print_table, rows, rows_needed

if find_spec("torch"):
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    from riskcert.torch import certify_merge

ALPHA, POPULATION, CAP = 0.05, 40_000, 4.0
TASKS = {  # Fine-tunes, how many of them have wrong labels, and the rows each is trained on.
    "5 fine-tunes, 1 mislabelled": (5, 1, 600),
    "5 overfitted fine-tunes": (5, 0, 120),
    "1 fine-tune": (1, 0, 2000),
}


class Task:
    """Networks trained on a noisy teacher's labels, and a finite population with an exact risk."""

    def __init__(self, seed: int, count: int, bad: int, trained_on: int, loss: str) -> None:
        torch.manual_seed(seed)
        self.teacher = nn.Sequential(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 4))
        network = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 4))
        self.base = _trained(network, *self._draw(600))
        samples = [self._draw(trained_on) for _ in range(count)]
        self.tunes = {
            str(index): _trained(self.base, x, (y + (index < bad)) % 4)
            for index, (x, y) in enumerate(samples)
        }
        self.X, self.y = self._draw(POPULATION)
        self.loss, self.high = loss, CAP if loss == "log" else 1.0
        self._before = self._losses(self.base.state_dict())

    def changes(self, weights: dict[str, float]) -> np.ndarray:
        """Every row's change in loss, computed without riskcert."""
        state = {
            key: start
            + sum(w * (self.tunes[k].state_dict()[key] - start) for k, w in weights.items())
            for key, start in self.base.state_dict().items()
        }
        return self._losses(state) - self._before

    @cached_property
    def grid(self) -> list[np.ndarray]:
        """The changes under every even mix of the fine-tunes, at four scales."""
        return [
            self.changes(dict.fromkeys(members, scale / size))
            for size in range(1, len(self.tunes) + 1)
            for members in itertools.combinations(self.tunes, size)
            for scale in (0.25, 0.5, 0.75, 1.0)
        ]

    def certify(self, n: int, rng: np.random.Generator, **options: object):
        drawn = rng.integers(POPULATION, size=n)
        drawn = drawn[np.argsort(self.y[drawn].numpy(), kind="stable")]
        loader = DataLoader(TensorDataset(self.X[drawn], self.y[drawn]), 4096)
        cap = CAP if self.loss == "log" else None
        return certify_merge(
            self.base, self.tunes, loader, self.loss, cap=cap, rng=rng, progress=False, **options
        )

    def needed_by_list(self, listed: list[np.ndarray], repetitions: int) -> float:
        """Rows to prove one of some merges, which share alpha, on all the rows."""

        def trial(n: int, rng: np.random.Generator) -> bool:
            drawn = rng.integers(POPULATION, size=n)
            samples = (changes[drawn] for changes in listed)
            likeliest = sorted(samples, key=lambda x: (x.mean() + 2 / n) / (x.std() + 1e-9))[:3]
            support, level = (-self.high, self.high), ALPHA / len(listed)
            return any(rc.mean_bounds(x, support, level).upper <= 0 for x in likeliest)

        if min(changes.mean() for changes in listed) >= 0:
            return np.inf
        return rows_needed(trial, 2000, repetitions, most=100_000)

    def _draw(self, n: int):
        x = 1.5 * torch.randn(n, 12)
        with torch.no_grad():
            return x, torch.multinomial((14 * self.teacher(x)).softmax(1), 1)[:, 0]

    def _losses(self, state: dict) -> np.ndarray:
        with torch.no_grad():
            logits = torch.func.functional_call(self.base, state, self.X)
        if self.loss == "zero_one":
            return (logits.argmax(1) != self.y).double().numpy()
        losses = nn.functional.cross_entropy(logits, self.y, reduction="none")
        return losses.clamp(max=CAP).double().numpy()


def _trained(model, x, y):
    model = copy.deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return model


def _miss_rate(task: Task, n: int, trials: int) -> list[str]:
    found = [task.certify(n, np.random.default_rng([1, trial])) for trial in range(trials)]
    merges = {tuple(decision.considered.items()) for decision in found}
    truth = {merge: task.changes(dict(merge)).mean() for merge in merges}
    true = np.array([truth[tuple(decision.considered.items())] for decision in found])
    missed = true > [decision.upper for decision in found]
    released = np.array([decision.released for decision in found])
    harmful = (released & (true > 0)).sum()
    return [f"{trials:,}", f"{missed.mean():.1%}", f"{released.mean():.1%}", str(harmful)]


def _rows(task: Task, repetitions: int) -> list[str]:
    best = min(changes.mean() for changes in task.grid)
    needed = rows_needed(lambda n, rng: task.certify(n, rng).released, 2000, repetitions, 50_000)
    oracle = min(task.grid, key=lambda changes: changes.mean() / changes.std())
    oracles = [oracle, min(task.grid, key=np.mean)]
    limit = min(task.needed_by_list([changes], repetitions) for changes in oracles)
    soup = task.changes(dict.fromkeys(task.tunes, 1 / len(task.tunes)))
    singles = [task.changes({name: 1.0}) for name in task.tunes]
    peers = (task.needed_by_list(listed, repetitions) for listed in ([soup], singles, task.grid))
    n = int(min(needed, 50_000))
    found = [task.certify(n, np.random.default_rng([2, r])) for r in range(repetitions // 4)]
    gains = [task.changes(decision.weights).mean() for decision in found if decision.released]
    return [
        *map(rows, (needed, limit, *peers)),
        f"{np.mean(gains) / best:.0%}" if gains else "none",
        f"{np.mean([decision.passes for decision in found]):.1f}",
    ]


def _cost(n: int) -> list[str]:
    torch.manual_seed(0)
    layers = [nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)]
    base, x, y = nn.Sequential(*layers), torch.randn(n, 256), torch.randint(10, (n,))
    tunes = [
        _trained(base, x[start : start + 8], y[start : start + 8]) for start in range(0, 40, 8)
    ]
    start = time.process_time()
    found = certify_merge(base, tunes, DataLoader(TensorDataset(x, y), 256), rng=0, progress=False)
    whole, start = time.process_time() - start, time.process_time()
    with torch.no_grad():
        for batch in x.split(256):
            base(batch)
    bare = (time.process_time() - start) * found.passes
    return [f"{n:,}", f"{found.passes:.1f}", duration(whole), f"{whole / bare:.2f}×"]


def run(data: Path | None, quick: bool) -> None:
    if not find_spec("torch"):
        print("\nThe merge benchmark needs the torch extra.")
        return
    torch.set_num_threads(1)
    losses = {"zero_one": "error rate", "log": f"log loss, cap {CAP:g}"}
    tasks = {
        (name, words): Task(seed, *shape, loss)
        for seed, (name, shape) in enumerate(list(TASKS.items())[: 1 if quick else None], 10)
        for loss, words in losses.items()
    }
    print_table(
        "certify_merge: miss rate on 1,000 rows sorted by label",
        ["Task", "Loss", "Holdouts", "True change above `upper`", "Released", "Harmful releases"],
        ([*key, *_miss_rate(task, 1000, 20 if quick else 600)] for key, task in tasks.items()),
    )
    print_table(
        "certify_merge: rows needed, search rows included",
        [
            *("Task", "Loss", "certify_merge", "Limit: the best merge, known beforehand"),
            *("Uniform soup", "Each fine-tune, sharing alpha", "A grid of soups, sharing alpha"),
            *("Share of the grid's best gain", "Passes"),
        ],
        ([*key, *_rows(task, 12 if quick else 100)] for key, task in tasks.items()),
    )
    print_table(
        "certify_merge: CPU time for 5 fine-tunes of a network with 400,000 weights",
        ["Rows", "Passes", "Time", "Over the bare forward passes"],
        map(_cost, [2_000] if quick else [2_000, 20_000, 200_000]),
    )
