"""Showing users' text safely."""


def printable(text: str) -> str:
    """The text with control characters spelled out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
