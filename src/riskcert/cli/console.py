"""Talking to the terminal."""

import re
import sys
from contextvars import ContextVar
from dataclasses import fields
from typing import TextIO

from riskcert.core.text import printable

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
    *("per", "pool", "power", "proxy", "rounds", "score", "seed", "steer", "strata"),
)


def in_flags(message: str) -> str:
    """Render a message for the command line, where a Python argument in backticks is its flag."""
    from riskcert.gating.settings import Settings

    options = {*_OTHER_OPTIONS, *(option.name for option in fields(Settings))}

    def flag(found: re.Match[str]) -> str:
        name = found[1]
        return f"`--{name.replace('_', '-')}`" if name in options else f"`{_FLAGS.get(name, name)}`"

    return re.sub(r"`(\w+)(?:=True)?`", flag, message)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text in which no character can drive the terminal or fail to encode."""
    stream = stream or sys.stdout
    lines = "\n".join(map(printable, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
