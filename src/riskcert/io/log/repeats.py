"""Recognizing rows that were written to a log twice, where no id could tell."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.data.checks import stopped
from riskcert.data.hashing import Words, scramble
from riskcert.io.log.counting import running
from riskcert.io.watch_format import Mark

_TELLING = 40
"""Two files agree by chance on this many unusual rows with probability below 2⁻⁴⁰."""
_STEPS = (1, 2, 4, 8, 16, 16)
"""These build a digest of 48 runs of equal rows. Independent rows, however few their values,
repeat a given stretch of that length with probability below 2⁻⁷⁰."""
_KEPT_ONE_IN = 16
_PATTERN_VALUES, _PATTERN_RUNS = 8, 16
_WITH_IDS = "If rows have ids, start a new watch with --id, which skips copies."


def refuse_copied_files(rows: Mapping[str, Words], marks: Mapping[str, Mark], log: str) -> None:
    """Stop if a new file begins with all the rows of another, as a backup or a snapshot does."""
    known: dict[int, dict[int, str]] = defaultdict(dict)
    for name, mark in marks.items():
        known[mark.rows][mark.values] = name
    new = [name for name in rows if not marks[name].rows]
    for name in sorted(new, key=lambda name: rows[name].size):
        own, digests = rows[name], running(rows[name])
        for count, names in known.items():
            first = names.get(int(digests[count])) if 0 < count <= own.size else None
            if first is None:
                continue
            if count - np.unique(own[:count], return_counts=True)[1].max() >= _TELLING:
                raise stopped(
                    "dependence",
                    f"In {log}, {name} repeats the rows of {first}, which would count them twice.",
                    "Move one of them out.",
                    _WITH_IDS,
                )
        known[own.size][int(digests[-1])] = name


def stretches(rows: Words) -> tuple[Ints, Words]:
    """Where each stretch of runs begins among the rows, and its digest.

    Rows that only cycle through a few values are a pattern and not a copy, so they have none.
    """
    starts = 1 + np.flatnonzero(rows[1:] != rows[:-1])  # The first and last run may be cut short.
    digests = scramble(rows[starts[:-1]] + np.diff(starts).astype(np.uint64))
    for step in _STEPS:
        digests = scramble(digests[:-step].copy()) + digests[step:]
    starts = starts[: digests.size]
    if np.unique(rows[:1000]).size <= _PATTERN_VALUES:
        lags = range(1, _PATTERN_RUNS + 1)
        cycling = [digests[lag:][digests[lag:] == digests[:-lag]] for lag in lags]
        kept = ~np.isin(digests, np.concatenate(cycling))
        starts, digests = starts[kept], digests[kept]
    return starts, digests


def first_repeat(digests: Words, marks: Mapping[str, Mark]) -> int | None:
    """The first stretch that repeats an earlier one, of these or of those that the marks keep."""
    earlier = np.unique(np.frombuffer(b"".join(mark.runs for mark in marks.values()), "<u8"))
    both = np.append(earlier, digests)
    if (np.diff(np.sort(both)) != 0).all():
        return None
    repeated = np.ones(both.size, bool)
    repeated[np.unique(both, return_index=True)[1]] = False
    return int(repeated.argmax()) - earlier.size


def to_keep(digests: Words) -> bytes:
    """Enough of the stretches to recognize their batch again."""
    kept = np.append(digests[:1], digests[digests % np.uint64(_KEPT_ONE_IN) == 0])
    return kept.astype("<u8").tobytes()


def repeated_batch(where: str) -> InputError:
    error = stopped(
        "dependence",
        f"From about {where}, the log repeats a long stretch of earlier rows, so a batch was "
        "probably appended twice. Its rows would count twice.",
        "Remove the second copy, and run again.",
        _WITH_IDS,
    )
    return error.replace(where=where)
