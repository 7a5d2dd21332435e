"""A decision as Markdown, for a pull request or a CI job's summary."""

import os
import re
from collections.abc import Iterable, Sequence

import riskcert
from riskcert.core.atomic import atomic_write
from riskcert.core.text import printable, timestamp
from riskcert.core.verdict import Listing, Verdict
from riskcert.report.html import Reportable

MOST_ROWS = 60
"""Rows per table. GitHub refuses a comment of more than 65,536 characters."""

_MOST_CHARACTERS = 120
_FOLDED = 12
_SYNTAX = re.compile(r"([\\`*_\[\]|~$!])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub makes mentions, issue links, addresses and emoji of plain text, but not of code.
_LIVE = re.compile(r"\S*(?:@|#\w|://|www\.|GH-\d|:[\w+-]+:)\S*", re.IGNORECASE)
_ARGUMENT = r"`(?P<name>[-\w= ]+)`"
_CODE = re.compile(f"{_ARGUMENT}|{_LIVE.pattern}", re.IGNORECASE)


def to_markdown(decision: Reportable) -> str:
    """A decision in GitHub's Markdown, for a pull request or a job's summary.

    Parameters
    ----------
    decision : Decision, Plan or Ranking
        Users' names in it stay plain text.

    Returns
    -------
    str
        The verdict, its tables, its assumptions and the present time.

    Examples
    --------
    >>> import riskcert as rc
    >>> decision = rc.gate([0, 1] * 50, [0.5] * 100, {"new": [0.1, 0.9] * 50}, "brier")
    >>> rc.to_markdown(decision).splitlines()[0]
    '### RELEASE new'
    """
    return _page(decision.verdict())


def write_markdown(verdict: Verdict, path: str | os.PathLike[str], source: str = "") -> None:
    with atomic_write(path) as file:
        file.write(_page(verdict, source).encode())


def _page(verdict: Verdict, source: str = "") -> str:
    assumed = "\n".join(f"- {_text(line, _CODE)}" for line in verdict.assumptions)
    footer = f"riskcert {riskcert.__version__}" + f" on {source}" * bool(source)
    parts = [
        f"### {_text(verdict.headline)}",
        *(_text(finding, _CODE) for finding in verdict.findings),
        *map(_table, verdict.listings),
        _folded("Assumed", assumed),
        f"<sub>{_text(footer)}, {timestamp()}</sub>",
    ]
    return "\n\n".join(parts) + "\n"


def _table(listing: Listing) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def cell(text: str) -> str:
        short = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
        return _text(short, cell=True)

    rows = _foremost(listing.rows)
    rule = line([":--", *["--:"] * (len(listing.header) - 2), ":--"])
    header, *body = (line(map(cell, row)) for row in (listing.header, *rows))
    table = "\n".join([header, rule, *body])
    if hidden := len(listing.rows) - len(rows):
        table += f"\n\nThe HTML report and the JSON hold the other {hidden:,} rows."
    if len(rows) > _FOLDED:
        table = _folded(f"{len(listing.rows):,} rows", table)
    return f"{_text(listing.title)}:\n\n{table}"


def _foremost(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """The rows that fit. If not all do, those with a rare finding come first."""
    if len(rows) <= MOST_ROWS:
        return rows
    findings = [row[-1] for row in rows]
    counts = {finding: findings.count(finding) for finding in set(findings)}
    return sorted(rows, key=lambda row: counts[row[-1]])[:MOST_ROWS]


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _text(text: str, code: re.Pattern[str] = _LIVE, cell: bool = False) -> str:
    """Markdown that shows `text` as it is, with the matches of `code` in code spans."""
    text, parts, done = printable(text).strip(), [], 0
    for found in code.finditer(text):
        if gap := text[done : found.start()]:
            parts.append(_escaped(gap))
        elif parts:
            parts.append("<!---->")  # Two spans that touched would pair the wrong backticks.
        span = _span(found.groupdict().get("name") or found[0])
        parts.append(span.replace("|", r"\|") if cell else span)
        done = found.end()
    marked = "".join([*parts, _escaped(text[done:])])
    return marked if cell else re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", marked)


def _escaped(text: str) -> str:
    return _SYNTAX.sub(r"\\\1", text).translate(_ENTITIES).replace("#", r"\#")


def _span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"
