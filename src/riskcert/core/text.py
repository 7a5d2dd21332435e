"""Showing users' text safely, and writing the time."""

import time


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def timestamp(seconds: float | None = None) -> str:
    """The present time, or that many `seconds` after 1970, in ISO 8601 and UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
