"""The default band: its width over the asymptotic limit, its miss rate and its speed."""

import math
from pathlib import Path

import numpy as np
from scipy import stats

import riskcert as rc
from benchmarks._tasks import Synthetic, Task, real_tasks
from benchmarks.common import duration, print_table, seconds
from riskcert.bounds.classical import bernstein_radius
from riskcert.core.types import Floats

ALPHA = 0.05


def _directions(task: Task, count: int, rng: np.random.Generator) -> Floats:
    return stats.uniform_direction(task.k).rvs(count, rng).reshape(count, task.k)


def _limit(problem: rc.LinearProblem, deviation: Floats) -> Floats:
    return math.sqrt(stats.chi2.ppf(1 - ALPHA, problem.d) / problem.n) * deviation


def _half_widths(band: rc.Band, steps: Floats) -> Floats:
    return (band.upper(steps) - band.lower(steps)) / 2


def _synthetic_widths(k: int, repetitions: int) -> list[str]:
    task, ratios = Synthetic(k), []
    for seed in range(repetitions):
        rng = np.random.default_rng(seed)
        problem, units = task.problem(10_000, rng), _directions(task, 20, rng)
        band = rc.band(problem, rc.Ball(0.4), ALPHA)
        cases = [(band, length * units) for length in (0.1, 1e-6, 0.01, 0.4)]
        cases.append((rc.band(problem, rc.Ball(0.4), ALPHA, "bernstein"), 0.1 * units))
        ratios.append(
            [
                np.mean(
                    _half_widths(b, steps) / _limit(problem, problem.changes(steps).std(axis=1))
                )
                for b, steps in cases
            ]
        )
    return [str(k), *(f"{ratio:.3g}" for ratio in np.mean(ratios, axis=0))]


def _real_widths(task: Task, n: int, repetitions: int) -> list[str]:
    """At a quarter of the radius. The splits bound one step on half the rows, and are no bands."""
    way = task.optimum - task.theta
    everyone = rc.LinearProblem(task.X, task.y, task.theta, task.loss)
    ratios = []
    for seed in range(repetitions):
        rng = np.random.default_rng(seed)
        problem = task.problem(n, rng)
        steps = np.vstack([way / np.linalg.norm(way), _directions(task, 10, rng)]) * task.radius / 4
        deviation = everyone.changes(steps).std(axis=1)
        most = problem.loss.lipschitz * task.norm_bound * task.radius / 4
        ours, papers = (
            _half_widths(rc.band(problem, rc.Ball(task.radius), ALPHA, method), steps)
            for method in ("auto", "bernstein")
        )
        widths = [
            ours,
            np.full(len(steps), -math.log(ALPHA) * most / n),
            papers,
            bernstein_radius(deviation, n // 2, 2 * most, ALPHA / 2),
            stats.norm.isf(ALPHA / 2) * deviation / math.sqrt(n // 2),
        ]
        each = widths / _limit(problem, deviation)
        ratios.append([each[0, 1:].mean(), *each[:, 0]])
    return [task.name, str(task.k), f"{n:,}", *(f"{r:.3g}" for r in np.mean(ratios, axis=0))]


def _guarded_widths(task: Task, n: int, repetitions: int) -> list[str]:
    """Toward the optimum, over the limit of the step that serves every row, and over its own."""
    way = task.optimum - task.theta
    step = way / np.linalg.norm(way) * task.radius / 4
    changes = rc.LinearProblem(task.X, task.y, task.theta, task.loss).changes(step[None])[0]
    found = []
    for seed in range(repetitions):
        problem = task.problem(n, np.random.default_rng(seed))
        band = rc.band(problem, rc.Ball(task.radius), ALPHA, guard=True, rng=seed)
        served = changes * band.serves(task.X)
        ratios = _half_widths(band, step) / _limit(problem, np.std([changes, served], axis=1))
        found.append([*ratios, band.fallback_share, served.mean() / changes.mean()])
    plain, own, outside, gain = np.mean(found, axis=0)
    return [task.name, f"{n:,}", f"{plain:.3g}", f"{own:.3g}", f"{outside:.1%}", f"{gain:.0%}"]


def _misses(task: Task, n: int, repetitions: int) -> list[str]:
    """Misses at fixed steps, and along the direction in which each sample's gradient errs most."""
    rng = np.random.default_rng(0)
    lengths = task.radius * np.array([1e-3, 0.05, 0.25, 1.0])[:, None, None]
    fixed = (lengths * _directions(task, 10, rng)).reshape(-1, task.k)
    truth, nudges = task.change(fixed), 1e-6 * task.radius * np.eye(task.k)
    slopes, misses, closest = task.change(nudges), 0, 0.0
    for _ in range(repetitions):
        problem = task.problem(n, rng)
        band, nudged = rc.band(problem, rc.Ball(task.radius), ALPHA), problem.changes(nudges)
        error = np.linalg.lstsq(np.cov(nudged), nudged.mean(axis=1) - slopes)[0]
        aimed = (lengths * np.outer([-1, 1], error / np.linalg.norm(error))).reshape(-1, task.k)
        steps, true = np.vstack([fixed, aimed]), np.append(truth, task.change(aimed))
        estimate = band.estimate(steps)
        room = np.where(true > estimate, band.upper(steps), band.lower(steps)) - estimate
        used = float(np.max((true - estimate) / room))
        misses, closest = misses + (used > 1), max(closest, used)
    return [task.name, f"{n:,}", f"{misses} in {repetitions}", f"{closest:.0%}"]


def _timing(k: int, loss: str, n: int, m: int) -> list[str]:
    task, rng = Synthetic(k), np.random.default_rng(0)
    X, y = task.draw(n, rng)
    steps = _directions(task, m, rng) * 0.4 * rng.random((m, 1)) ** (1 / k)
    value = rc.LinearProblem(X, y, task.theta, loss).loss.value

    def plain():
        sums = np.zeros((2, m))
        for start in range(0, n, 256):  # The fastest size of chunk.
            rows, labels = X[start : start + 256], y[start : start + 256]
            scores = rows @ task.theta
            changes = value(labels, scores + steps @ rows.T) - value(labels, scores)
            sums += changes.sum(axis=1), np.square(changes).sum(axis=1)

    def ours():
        problem = rc.LinearProblem(X, y, task.theta, loss, norm_bound=task.norm_bound)
        band = rc.band(problem, rc.Ball(0.4), ALPHA)
        return band.lower(steps), band.estimate(steps), band.upper(steps)

    theirs, mine = seconds(plain, 3), seconds(ours, 3)
    case = f"{loss}, k = {k:,}, n = {n:,}, {m} steps"
    return [case, duration(theirs), duration(mine), f"{mine / theirs:.2g}"]


def run(data: Path | None, quick: bool) -> None:
    repetitions = 1 if quick else 10
    print_table(
        "Band half-width over the limit, hinge loss, Ball(0.4), n = 10,000",
        ["k", "‖v‖ = 0.1", "10⁻⁶", "0.01", "0.4", "Paper's method at 0.1"],
        (_synthetic_widths(k, repetitions) for k in (2, 10, 50)),
    )
    real = [] if data is None else [t for s in ("standard", "maxabs") for t in real_tasks(data, s)]
    if real:
        sizes = [10_000] if quick else [10_000, 100_000, 1_000_000]
        toward = ["Band", "Floor", "Paper's method", "Split + Bernstein", "Split + t-test"]
        print_table(
            "Half-width over the limit on real features, at a quarter of the radius",
            ["Task", "k", "n", "Band, random directions", *toward],
            (_real_widths(task, n, 1 if quick or n > 1e5 else 4) for task in real for n in sizes),
        )
        print(
            "\nThe last five columns are for the step toward the optimum. The floor is what a row "
            "of length `norm_bound` can add while 5% of samples lack it; no valid upper limit lies "
            "much closer to the estimate. A split bounds one step, and the t-test proves nothing."
        )
        print_table(
            "The same step toward the optimum with `guard=True`",
            [
                *("Task", "n", "Over the limit above", "Over the guarded step's own limit"),
                *("Rows outside the guard", "Share of the step's gain kept"),
            ],
            (_guarded_widths(task, n, 1 if quick else 4) for task in real for n in sizes[:2]),
        )
    cases = [(Synthetic(k), 2000) for k in (2, 10, 50)] + [(task, 5000) for task in real[:3]]
    print_table(
        "Misses anywhere in the band, at alpha = 0.05",
        ["Task", "n", "Misses", "Largest error, as a share of the room"],
        (_misses(task, n, 5 if quick else 300) for task, n in cases),
    )
    shrink = 20 if quick else 1
    timings = [
        (2, "hinge", 10**6, 321),
        (2, "absolute", 10**6, 321),
        (2, "log", 10**6, 321),
        (10, "hinge", 10**5, 321),
        (1000, "hinge", 20_000, 321),
    ]
    print_table(
        "Time to build a band and read all three curves",
        ["Case", "Chunked NumPy mean and variance", "riskcert", "Ratio"],
        (_timing(k, loss, n // shrink, m) for k, loss, n, m in timings),
    )
