"""Measuring and printing, shared by the benchmarks."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist

import numpy as np

Trial = Callable[[int, np.random.Generator], bool]
"""Draws a sample of that many rows and says whether it leads to a release."""

_quantile = NormalDist().inv_cdf


def rate(trial: Trial, n: int, repetitions: int, seed: int = 0) -> float:
    return float(np.mean([trial(n, np.random.default_rng([seed, r])) for r in range(repetitions)]))


def rows_needed(trial: Trial, guess: int, repetitions: int, most: int = 2_000_000) -> float:
    """The n at which 80% of samples release, or infinity if that is beyond `most`.

    Brackets it, narrows the bracket to a factor of 1.25, and interpolates on the probit scale.
    """
    rates: dict[int, float] = {}
    low, high, n = 0, math.inf, guess
    while high > 1.26 * low + 1:
        if n > most:
            return math.inf
        rates[n] = rate(trial, n, repetitions)
        low, high = (n, high) if rates[n] < 0.8 else (low, n)
        jump = 1.25 if 0.65 < rates[n] < 0.92 else 2.0
        if high == math.inf:
            n = math.ceil(n * jump)
        else:
            n = round(math.sqrt(low * high)) if low else math.floor(n / jump)
    if not low:
        return high
    below, above = (_quantile(min(max(rates[end], 0.01), 0.99)) for end in (low, int(high)))
    return low * (high / low) ** ((_quantile(0.8) - below) / (above - below))


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least wall time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def rows(n: float) -> str:
    return "none found" if math.isinf(n) else f"{float(f'{n:.3g}'):,.0f}"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(title: str, header: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for line in body:
        print(f"| {' | '.join(map(str, line))} |", flush=True)
