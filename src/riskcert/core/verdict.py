"""The text of a result, in a form that suits the terminal, Markdown and HTML alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import NamedTuple

from riskcert.core.text import printable

_WIDTH = 96


class Listing(NamedTuple):
    """A table of text. Its first and last columns are words and the others numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = [list(map(printable, line)) for line in (self.header, *self.rows)]
        first, *widths, _ = (max(map(len, column)) for column in zip(*lines, strict=True))
        body = (
            "  ".join(["", name.ljust(first), *map(str.rjust, numbers, widths), word]).rstrip()
            for name, *numbers, word in lines
        )
        return "\n".join([f"{printable(self.title)}:", *body])


@dataclass(frozen=True)
class Verdict:
    """The words of a decision, for the terminal, Markdown and HTML alike."""

    headline: str
    findings: Sequence[str]
    listings: Sequence[Listing]
    assumptions: Sequence[str]

    def reworded(self, reword: Callable[[str], str]) -> "Verdict":
        """The verdict with its sentences rewritten, as for naming a command's flags."""
        findings, assumed = (list(map(reword, said)) for said in (self.findings, self.assumptions))
        return Verdict(self.headline, findings, self.listings, assumed)

    def __str__(self) -> str:
        def wrapped(text: str, lead: str = "") -> str:
            indents = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
            return fill(printable(text), _WIDTH, break_on_hyphens=False, **indents)  # type: ignore[arg-type]

        opening = "\n".join(map(wrapped, [self.headline, *self.findings]))
        assumed = "\n".join(["Assumed:", *(wrapped(line, "  - ") for line in self.assumptions)])
        return "\n\n".join([opening, *map(str, self.listings), assumed])
