"""How a column of text writes its numbers, decided from every one of its cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from riskcert.io.tables.base import first

_SPACE = "[ \u00a0\u202f'’]"
_LEAD = "[1-9][0-9]{0,2}"
_POWER = "(?:e[-+]?[0-9]+)?"
_SIGN = "[-+−]?"

_FORMS = {
    "blank": "",
    "gap": r"[-+]?nan|na|n/a|<na>|null|none|\\n|[-.?]|#(?:n/a|[a-z/0]+[!?])",
    "truth": "true|false",
    "text": r"(?s:[^-+−0-9.,\[i].*)",
    "whole": rf"{_SIGN}(?:[0-9]+{_POWER}|{_LEAD}(?:{_SPACE}[0-9]{{3}})+|inf|infinity)",
    "1.234": rf"{_SIGN}{_LEAD}\.[0-9]{{3}}",
    "1,234": rf"{_SIGN}{_LEAD},[0-9]{{3}}",
    "1.5": rf"{_SIGN}(?:(?:[0-9]+\.[0-9]*|\.[0-9]+){_POWER}"
    rf"|{_LEAD}(?:(?:,[0-9]{{3}})+|(?:{_SPACE}[0-9]{{3}})+)(?:\.[0-9]*)?)",
    "1,5": rf"{_SIGN}(?:[0-9]*,[0-9]+{_POWER}|{_LEAD}(?:{_SPACE}[0-9]{{3}})+,[0-9]+)",
    "1.234,5": rf"{_SIGN}{_LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?",
    "list": r"\[[-+0-9.e,\s]+\]",
}
"""A cell has the first form that fits it, or else is text."""

_FRACTIONS = ("1.234", "1,234", "1.5", "1,5", "1.234,5", "list")
_NUMBERS = ("truth", "whole", *_FRACTIONS)


class Seen(NamedTuple):
    """The first cell of some form, and how many there are."""

    place: int
    cell: str
    cells: int


Survey = dict[str, Seen]
Style = Literal["text", "point", "comma", "list"]


@dataclass(frozen=True)
class Notation:
    """`style` says how to read a column's cells as numbers, or that they are labels.

    `gap` is the first missing cell. `problem` says why the column cannot be read as numbers.
    """

    style: Style
    gap: Seen | None = None
    problem: str | None = None


def survey(cells: pl.Series, places: pl.Series) -> Survey:
    """The forms that the cells take."""
    if not len(cells):
        return {}
    if (form := _plain_form(cells)) is not None:
        return {form[0]: Seen(places[form[1]], cells[form[1]], len(cells))}
    cells, found = cells.str.strip_chars().fill_null(""), []
    for name, shape in [*_FORMS.items(), ("text", "(?s:.*)")]:
        fits = cells.str.contains(f"(?i)^(?:{shape})$")
        if (row := first(fits)) is not None:
            found.append({name: Seen(places[row], cells[row], int(fits.sum()))})
            if fits.all():
                break
            cells, places = cells.filter(~fits), places.filter(~fits)
    return combined(found)


def _plain_form(cells: pl.Series) -> tuple[str, int] | None:
    """The form and a row that shows it, for the usual columns that a cast alone settles."""
    head = cells.head(64)
    if head.cast(pl.Float64, strict=False).null_count():
        return None
    for row, cell in enumerate(head):
        if "." in cell and (cell.startswith("0") or cell[-4:-3] != "."):
            numbers = cells.cast(pl.Float64, strict=False)
            return None if numbers.null_count() or numbers.is_nan().any() else ("1.5", row)
    return None if cells.cast(pl.Int64, strict=False).null_count() else ("whole", 0)


def combined(surveys: Iterable[Survey]) -> Survey:
    total: Survey = {}
    for part in surveys:
        for form, seen in part.items():
            known = total.get(form, seen._replace(cells=0))
            total[form] = min(known, seen)._replace(cells=known.cells + seen.cells)
    return total


def decide(
    name: str,
    own: Survey,
    others: Iterable[Survey],
    separator: str | None,
    locate: Callable[[int], str],
) -> Notation:
    """A column's notation, from its own cells and, where those leave it open, its neighbours'."""

    def earliest(*forms: str) -> Seen | None:
        return min((own[form] for form in forms if form in own), default=None)

    def holds(seen: Seen) -> str:
        return f"Column {name!r} holds {seen.cell[:60]!r} in {locate(seen.place)}"

    numbers = sum(own[form].cells for form in _NUMBERS if form in own)
    if stranger := own.get("text") if numbers else earliest("text", "gap"):
        # A few words among fractions are a damaged column of numbers, not a column of labels.
        damaged = numbers > stranger.cells and earliest(*_FRACTIONS)
        return Notation(
            "point" if damaged else "text",
            earliest("blank", "gap") if damaged else own.get("blank"),
            f"{holds(stranger)}, which is not a number. Correct the cell, or delete the row if it "
            f"holds notes or units.",
        )
    gap = earliest("blank", "gap")
    if "list" in own:
        single = earliest(*set(_NUMBERS) - {"list"})
        problem = single and f"{holds(single)}, but lists elsewhere. Give every row a list."
        return Notation("list", gap, problem or None)
    point, comma = earliest("1.5"), earliest("1,5", "1.234,5")
    if point and comma:
        one, other = sorted([point, comma])
        problem = (
            f"{holds(other)} but {one.cell!r} in {locate(one.place)}. Use one decimal mark "
            f"throughout."
        )
        return Notation("point", gap, problem)
    forms = {form for other in others if "text" not in other for form in other}
    near_point, near_comma = "1.5" in forms, bool(forms & {"1,5", "1.234,5"})
    if not point and (comma or (near_comma and not near_point)):
        style: Style = "comma"
        # Without a separator the file declares types, and its true numbers look like "1.234".
        grouped = "1.234,5" in own or ("1.234,5" in forms and separator and not near_point)
        doubt = None if grouped else earliest("1.234")
    else:
        style = "point"
        doubt = earliest("1,234", *["1.234"] * (separator == ";" or near_comma))
        if point or (near_point and not near_comma):
            doubt = None
    if doubt is None:
        return Notation(style, gap)
    whole = doubt.cell.replace(",", "").replace(".", "")
    return Notation(
        style,
        gap,
        f"{holds(doubt)}, which could mean {whole} or {doubt.cell.replace(',', '.')}. Write the "
        f"column without thousands separators and, if these are decimals, as {doubt.cell}0.",
    )


def parse(cells: pl.Series, style: Style) -> pl.Series:
    """The numbers that text stands for, and null where it is no number."""
    if style == "list":
        entries = cells.str.extract_all(r"[^\[\],\s]+")
        return entries.cast(pl.List(pl.Float64), strict=False)
    if style != "comma":
        numbers = cells.cast(pl.Float64, strict=False)
        if style == "text" or numbers.null_count() == cells.null_count():
            return numbers
    marks = {".": "", ",": "."} if style == "comma" else {",": ""}
    marks |= dict.fromkeys(_SPACE[1:-1], "") | {"−": "-", "true": "1", "false": "0"}
    plain = cells.str.strip_chars().str.replace_many(marks, ascii_case_insensitive=True)
    return plain.cast(pl.Float64, strict=False)
