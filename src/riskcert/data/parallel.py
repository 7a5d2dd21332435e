"""Work spread over the machine's cores with threads; NumPy releases the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import numpy as np

A = TypeVar("A")
B = TypeVar("B")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
WORKERS = min(_CORES or 1, 8)
"""The threads of a pass: one for each core that this process may use."""


def keep_freed_memory() -> None:
    """Free one large, untouched block, after which glibc reuses smaller ones.

    Until then it faults in fresh pages for every temporary array, which can double a pass's time.
    """
    np.empty(30 << 20, np.uint8)


def ordered_map(function: Callable[[A], B], items: Iterable[A], most: int = 8) -> Iterator[B]:
    """`map` on up to `most` threads, reading only a few items ahead so that memory is bounded."""
    keep_freed_memory()
    rest, workers = iter(items), min(WORKERS, most)
    head = list(islice(rest, 2))
    if len(head) < 2:
        yield from map(function, head)
        return
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[B]] = deque()
        for item in chain(head, rest):
            running.append(pool.submit(function, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
