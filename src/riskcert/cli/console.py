"""Talking to the terminal."""

import re
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import fields
from typing import Any, TextIO

from riskcert.core.text import printable
from riskcert.core.verdict import Verdict

COMMAND_LINE = ContextVar("COMMAND_LINE", default="")
"""The command that is running, as a report quotes it."""

_FLAGS = {
    "y": "--target",
    "groups": "--group",
    "slices": "--slice",
    "sample_weight": "--weight",
    "ids": "--id",
    "tasks": "--task",
    "loss": "--metric",
    "apply": "riskcert apply",
    "plan": "riskcert plan",
    "select": "riskcert select",
    "next_round": "riskcert select --next-round",
}
_OTHER_OPTIONS = (
    *("blind", "budget", "burn_in", "filter", "holdout", "macro", "missing"),
    *("per", "pool", "power", "proxy", "rounds", "score", "seed", "steer", "strata", "unrelated"),
)
_PROSE = ("assumptions", "notes", "unavailable")


class Retained(Exception):
    """Raised by a command that ran to its end and keeps the incumbent."""


def in_flags(message: str) -> str:
    """Render a message for the command line, where a Python argument in backticks is its flag."""
    from riskcert.gating.settings import Settings

    options = {*_OTHER_OPTIONS, *(option.name for option in fields(Settings))}

    def flag(found: re.Match[str]) -> str:
        name = found[1]
        return f"`--{name.replace('_', '-')}`" if name in options else f"`{_FLAGS.get(name, name)}`"

    return re.sub(r"`(\w+)(?:=True)?`", flag, message)


def verdict_of(result: Any) -> Verdict:
    """The verdict of a decision, a plan or a ranking, with options named as flags."""
    verdict: Verdict = result.verdict()
    return verdict.reworded(in_flags)


def show(result: Any, as_json: bool) -> None:
    """Print a decision, a plan or a ranking."""
    from riskcert.core.json_text import to_json  # A failure to import NumPy must exit 2.

    say(to_json(_reworded(result.to_dict())) if as_json else str(verdict_of(result)))


def _reworded(value: Any, is_prose: bool = False) -> Any:
    """Plain data in which the sentences, and no user's names, have options named as flags."""
    if isinstance(value, Mapping):
        return {key: _reworded(item, is_prose or key in _PROSE) for key, item in value.items()}
    if is_prose and isinstance(value, list | tuple):
        return [_reworded(item, is_prose) for item in value]
    return in_flags(value) if is_prose and isinstance(value, str) else value


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text in which no character can drive the terminal or fail to encode."""
    stream = stream or sys.stdout
    lines = "\n".join(map(printable, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    try:
        print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        error.add_note("(in writing to standard output)")
        raise
