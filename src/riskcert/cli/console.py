"""Talking to the terminal."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from riskcert.base import printable

_FLAGS = {
    "y": "--target",
    "groups": "--group",
    "slices": "--slice",
    "sample_weight": "--weight",
    "apply": "riskcert apply",
    "blend=True": "--blend",
    "guard=True": "--guard",
} | {
    name: "--" + name.replace("_", "-")
    for name in (
        "classes",
        "margin",
        "max_change",
        "max_weight",
        "relative_margin",
        "slice_margin",
        "support",
        "target_range",
    )
}


def in_flags(message: str) -> str:
    """A message about Python arguments, in terms of the command's flags."""
    return re.sub(r"`([\w=]+)`", lambda found: f"`{_FLAGS.get(found[1], found[1])}`", message)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text in which no character can drive the terminal or fail to encode."""
    stream = stream or sys.stdout
    lines = "\n".join(map(printable, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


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
