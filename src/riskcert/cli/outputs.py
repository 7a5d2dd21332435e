"""The files that a command writes: which may be replaced, and which are left from earlier runs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from riskcert.core.atomic import PICTURE, RELEASE, REPORT, SUMMARY, check_replaceable, kind_of
from riskcert.core.text import timestamp

_KINDS = {"report": REPORT, "markdown": SUMMARY, "plot": PICTURE, "out": RELEASE}
_WRITE_ROWS = ("apply", "select")
"""The commands whose --out is a table, and not a release file."""


class Outputs:
    """The outputs that one command line names, as they were before it ran.

    They are first taken from the bare arguments, since even those may fail to parse.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self._before: dict[str, tuple[str | None, tuple[int, int]]] = {}
        self._words = [part for word in arguments for part in word.split("=", "--" in word[:2])]
        for flag, path in pairwise(self._words):
            if flag.startswith("--") and flag[2:] in _KINDS:
                self._remember(flag[2:], path)

    def check(self, options: Mapping[str, Any]) -> None:
        """Refuse, before any work, to replace a file of another kind."""
        paths = {name: str(options[name]) for name in _KINDS if options.get(name)}
        for name, path in paths.items():  # A config file may have named more of them.
            self._remember(name, path)
        for name, path in paths.items():
            check_replaceable(path, self._kind(name))

    def stale(self) -> Iterator[str]:
        """After a failure, a warning for each output that could be taken for this run's."""
        for path, (kind, before) in self._before.items():
            if _version(path) == before and os.access(path, os.R_OK) and kind_of(path) == kind:
                yield (
                    f"{path} is from an earlier run: it was written at {timestamp(before[1] / 1e9)}"
                    ", and is kept as it was."
                )

    def _kind(self, option: str) -> str | None:
        return None if option == "out" and self._words[0] in _WRITE_ROWS else _KINDS[option]

    def _remember(self, option: str, path: str) -> None:
        if (version := _version(path)) and self._words.count(path) < 2:  # Or it is an input too.
            self._before.setdefault(os.path.normpath(path), (self._kind(option), version))


def _version(path: str) -> tuple[int, int] | None:
    """What changes whenever a file is replaced."""
    if not (os.path.isfile(path) and (status := os.stat(path)).st_size):
        return None
    return status.st_ino, status.st_mtime_ns
