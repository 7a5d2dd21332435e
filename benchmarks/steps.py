"""Rows needed to release a step in the coefficients, what it gains, and how long it takes."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import optimize, stats

import riskcert as rc
from benchmarks._tasks import Real, Synthetic, Task, real_tasks
from benchmarks.common import duration, print_table, rows, rows_needed, seconds
from riskcert.bands.envelope import Envelope
from riskcert.steps.learner import Learner

ALPHA = 0.05
AMPLE_ROWS = {2: 650, 10: 1400, 50: 3000}
"""For each dimension, a size at which most samples release, and the gain is measured."""
MOST = 150_000

Method = Callable[[rc.LinearProblem, rc.Ball], bool]


def ours(**options) -> Method:
    return lambda problem, ball: rc.safe_step(problem, ball, ALPHA, rng=0, **options).released


def _held_out_changes(problem: rc.LinearProblem, ball: rc.Ball, ranged: bool):
    """A step fitted to half of the rows by riskcert's own learner, and its changes on the rest.

    The step is shortened, since a plain refit would need several times as many rows. A test
    that ignores the range gets a learner that ignores it too.
    """
    half = problem.n // 2
    pilot = problem.take(slice(half))
    envelope = Envelope.declared(problem) if ranged else Envelope.around(pilot, half)
    learner = Learner(problem, ball, envelope, half if ranged else 10 * half).fit(pilot)
    step = learner.project(0.55 * learner.propose().first)
    most = problem.slope_bound(ball.radius) * problem.norm_bound * float(np.linalg.norm(step))
    return problem.take(slice(half, None)).changes(step[None])[0], most * (1 + 1e-6)


def split_t_test(problem: rc.LinearProblem, ball: rc.Ball) -> bool:
    changes, _ = _held_out_changes(problem, ball, ranged=False)
    return changes.std() > 0 and stats.ttest_1samp(changes, 0, alternative="less").pvalue <= ALPHA


def split_bernstein(problem: rc.LinearProblem, ball: rc.Ball) -> bool:
    changes, most = _held_out_changes(problem, ball, ranged=True)
    return most > 0 and rc.mean_bounds(changes, (-most, most), ALPHA, method="bernstein").upper <= 0


def needed(task: Task, method: Method, guess: float, repetitions: int) -> float:
    ball = rc.Ball(task.radius)
    guess = round(min(guess, MOST))
    return rows_needed(lambda n, rng: method(task.problem(n, rng), ball), guess, repetitions, MOST)


def true_change(task: Task, decision: rc.StepDecision) -> float:
    """Of what `apply` serves."""
    if not decision.requires_apply:
        return float(task.change(decision.step)[0])
    assert isinstance(task, Real)
    whole = rc.LinearProblem(task.X, task.y, task.theta, task.loss)
    return float(whole.loss.value(whole.y, decision.apply(task.X)).mean()) - task.risk(task.theta)


def outcome(task: Task, n: float, repetitions: int, **options) -> tuple[float, float, int]:
    """The share of samples that release, the mean share of the excess risk taken, and misses."""
    released, changes, misses = 0, [], 0
    for seed in range(repetitions):
        problem = task.problem(round(n), np.random.default_rng([1, seed]))
        decision = rc.safe_step(problem, rc.Ball(task.radius), ALPHA, rng=0, **options)
        changes.append(true_change(task, decision))
        released += decision.released
        misses += decision.released and changes[-1] > decision.upper
    return released / repetitions, -float(np.mean(changes)) / task.excess, misses


def limit_rows(task: Task) -> float:
    """The rows with which the asymptotic χ² test rejects a zero gradient in 80% of samples."""
    nudges = 1e-6 * np.eye(task.k)
    slopes = task.change(nudges)
    spread = np.cov(task.problem(200_000, np.random.default_rng(0)).changes(nudges))
    critical = stats.chi2.isf(ALPHA, task.k)
    needed = optimize.brentq(lambda shift: stats.ncx2.sf(critical, task.k, shift) - 0.8, 1, 1000)
    return needed / float(slopes @ np.linalg.solve(spread, slopes))


def synthetic_rows(repetitions: int, dimensions: list[int]):
    for k in dimensions:
        task, n = Synthetic(k), AMPLE_ROWS[k]
        released, gain, misses = outcome(task, n, repetitions)
        _, later_gain, later_misses = outcome(task, 4 * n, repetitions // 4)
        yield (
            k,
            f"**{rows(needed(task, ours(), 0.85 * n, repetitions))}**",
            rows(limit_rows(task)),
            rows(needed(task, ours(method="split"), 1.3 * n, repetitions // 2)),
            rows(needed(task, ours(method="band"), 2 * k**0.25 * n, repetitions // 8)),
            rows(needed(task, split_t_test, 1.2 * n, repetitions // 2)),
            rows(needed(task, split_bernstein, 4 * n, repetitions // 2)),
            f"{n:,}",
            f"{released:.0%}",
            f"{gain:.0%}",
            f"**{later_gain:.0%}**",
            f"{misses + later_misses} of {repetitions + repetitions // 4}",
        )


def range_floor(task: Real) -> float:
    """Below this, 80% of samples cannot rule out rows of full length that cancel the gradient."""
    whole = rc.LinearProblem(task.X, task.y, task.theta, task.loss)
    gradient = whole.loss.derivative(whole.y, whole.scores, 1) @ task.X / whole.n
    share = np.linalg.norm(gradient) / (whole.loss.lipschitz * task.norm_bound)
    return math.log(0.8 / ALPHA) / math.log1p(share)


def real_rows(data: Path, scalings: list[str], repetitions: int):
    for scaling in scalings:
        for task in real_tasks(data, scaling):
            floor = range_floor(task)
            plain = needed(task, ours(), 500 + 2 * floor, repetitions)
            guarded = needed(task, ours(guard=True), 800, repetitions)
            trials = repetitions // 5
            gains = [
                outcome(task, 4 * min(plain, MOST), trials),
                outcome(task, 4 * guarded, trials, guard=True),
            ]
            yield (
                task.name,
                rows(plain),
                rows(floor),
                rows(guarded),
                rows(needed(task, split_t_test, guarded, repetitions)),
                rows(needed(task, split_bernstein, 5 * plain, repetitions // 2)),
                " / ".join(f"{gain:.0%}" for _, gain, _ in gains),
                f"{sum(misses for *_, misses in gains)} of {2 * trials}",
            )


def path_row(task: Task, n: int, radius: float, repetitions: int):
    start, ball = np.zeros(task.k), rc.Ball(radius)
    available = task.risk(start) - task.risk(task.optimum)
    gains, lengths, climbs, moved = [], [], 0, 0
    for seed in range(repetitions):
        rng = np.random.default_rng([2, seed])
        path = rc.safe_path(task.problem(n, rng, start), ball, ALPHA, max_steps=60, rng=0)
        risks = [task.risk(theta) for theta in path.thetas]
        gains.append((risks[0] - risks[-1]) / available)
        lengths.append(len(risks) - 1)
        climbs += (np.diff(risks) > 0).any()
        moved += rc.safe_path(task.problem(n, rng, task.optimum), ball, ALPHA, rng=0).released
    counts = (f"{count} of {repetitions}" for count in (climbs, moved))
    return task.name, f"{n:,}", f"**{np.mean(gains):.1%}**", f"{np.median(lengths):g}", *counts


def noise_row(n: int, repetitions: int):
    released = np.zeros(3, dtype=int)
    for seed in range(repetitions):
        rng = np.random.default_rng([3, seed])
        X, y = rng.integers(2, size=(n, 1000)) * 2.0 - 1, rng.integers(2, size=n)
        problem = rc.LinearProblem(X, y, np.zeros(1000), "log", norm_bound=1000**0.5)
        ball = rc.Ball(0.4)
        guarded = rc.safe_step(problem, ball, rng=0, guard=True)
        plain, path = rc.safe_step(problem, ball, rng=0), rc.safe_path(problem, ball, rng=0)
        released += [decision.released for decision in (plain, guarded, path)]
    return f"{n:,}", *(f"{count} of {repetitions}" for count in released)


def time_rows(n: int):
    from sklearn.linear_model import LogisticRegression

    task = Synthetic(1000)
    X, y = task.draw(n, np.random.default_rng(0))
    peer = seconds(lambda: LogisticRegression().fit(X, y))
    for loss, guard in ("hinge", False), ("log", False), ("log", True):

        def work(loss=loss, guard=guard):
            problem = rc.LinearProblem(X, y, task.theta, loss, norm_bound=task.norm_bound)
            return rc.safe_step(problem, rc.Ball(task.radius), rng=0, guard=guard)

        spent = seconds(work)
        yield loss + ", guard" * guard, duration(spent), duration(peer), f"**{spent / peer:.2f}**"


def run(data: Path | None, quick: bool) -> None:
    print_table(
        "Rows to release a step (hinge loss; the t-test has no finite-sample guarantee)",
        [
            *(
                "k",
                "`safe_step`",
                "Limit",
                '`method="split"`',
                '`method="band"`',
                "Split + t-test",
            ),
            *("Split + Bernstein", "n", "Released at n", "Excess risk taken at n"),
            *("At 4n", "Released bounds that missed"),
        ],
        synthetic_rows(12 if quick else 200, [2] if quick else list(AMPLE_ROWS)),
    )
    repetitions = 5 if quick else 100
    paths = [(Synthetic(2), 1200, 2.0, repetitions), (Synthetic(10), 5000, 2.0, repetitions // 2)]
    if data:
        print_table(
            "Rows to release a step on real features (`norm_bound` is the longest row of the file)",
            [
                *("Task", "`safe_step`", "Floor set by the range", "With guard", "Split + t-test"),
                *("Split + Bernstein", "Excess taken at 4× rows, plain / guard", "Missed"),
            ],
            real_rows(
                data, ["maxabs"] if quick else ["standard", "maxabs", "raw"], 6 if quick else 40
            ),
        )
        for task in real_tasks(data):
            paths.append((task, 10_000, 2 * np.linalg.norm(task.optimum), repetitions // 4))
    print_table(
        "`safe_path`, one alpha for the whole path",
        ["Task", "Rows", "Gain from zero", "Steps", "Paths that climbed", "Left the optimum"],
        (path_row(*case) for case in paths),
    )
    print_table(
        "False releases on pure noise in 1,000 dimensions (at most 5% allowed)",
        ["Rows", "`safe_step`", "With guard", "`safe_path`"],
        (noise_row(n, repetitions) for n in ([300] if quick else [300, 2000])),
    )
    n = 10_000 if quick else 100_000
    print_table(
        f"Time at k = 1,000, n = {n:,}, checking the input included",
        ["Loss", "`safe_step`", "`LogisticRegression.fit`", "Ratio"],
        time_rows(n),
    )
