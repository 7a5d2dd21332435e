"""The text of a result, in a form that suits the terminal, Markdown and HTML alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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


class ScoreCurves(NamedTuple):
    """Points of a classifier's ROC curve, and of its calibration curve if it has one."""

    false_positive_rates: Sequence[float]
    recalls: Sequence[float]
    predicted: Sequence[float]
    observed: Sequence[float]


@dataclass(frozen=True)
class Verdict:
    """The words of a decision, for the terminal, Markdown and HTML alike.

    Only the HTML report shows `facts`, which are labelled, `method` and `curves`.
    """

    headline: str
    findings: Sequence[str]
    listings: Sequence[Listing]
    assumptions: Sequence[str]
    facts: Sequence[tuple[str, str]] = ()
    method: Sequence[str] = ()
    curves: Mapping[str, ScoreCurves] = field(default_factory=dict)

    def reworded(self, reword: Callable[[str], str]) -> "Verdict":
        """The verdict with its sentences rewritten, as for naming a command's flags."""
        findings, assumed = (list(map(reword, said)) for said in (self.findings, self.assumptions))
        return replace(self, findings=findings, assumptions=assumed)

    def __str__(self) -> str:
        def wrapped(text: str, lead: str = "") -> str:
            indents = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
            return fill(printable(text), _WIDTH, break_on_hyphens=False, **indents)  # type: ignore[arg-type]

        opening = "\n".join(map(wrapped, [self.headline, *self.findings]))
        assumed = "\n".join(["Assumed:", *(wrapped(line, "  - ") for line in self.assumptions)])
        return "\n\n".join([opening, *map(str, self.listings), assumed])
