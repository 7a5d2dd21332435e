"""Talking to the terminal."""

import re
import sys
from typing import TextIO

from riskcert.core.text import printable

_FLAGS = {
    "y": "--target",
    "groups": "--group",
    "slices": "--slice",
    "sample_weight": "--weight",
    "apply": "riskcert apply",
    "plan": "riskcert plan",
    "ids": "--id",
    "blend=True": "--blend",
    "blind=True": "--blind",
    "guard=True": "--guard",
} | {
    name: "--" + name.replace("_", "-")
    for name in (
        "alpha",
        "burn_in",
        "classes",
        "holdout",
        "margin",
        "max_change",
        "max_weight",
        "power",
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
