"""Progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """A callback that reports long work on standard error, and stays quiet about short work."""
    terminal = sys.stderr.isatty()
    due, shown = time.monotonic() + (0.7 if terminal else 5.0), False

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal due, shown
        if time.monotonic() < due:
            return
        due, shown = time.monotonic() + (0.1 if terminal else 5.0), True
        line = f"{stage}: {done:,}" + (
            f" of {total:,} rows ({done / total:.0%})" if total else " rows"
        )
        sys.stderr.write(f"\r{line}\x1b[K" if terminal else f"{line}\n")
        sys.stderr.flush()

    try:
        yield report
    finally:
        if terminal and shown:
            sys.stderr.write("\r\x1b[K")
