"""How a column of text writes its numbers, decided from every one of its cells."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from riskcert.core.errors import InputError
from riskcert.io.tables.base import first

UNCALCULATED = "#UNCALCULATED!"
"""What a workbook's cell holds if it is a formula that was saved without its result."""

SCORE_WORDS = {
    **dict.fromkeys(["1", "true", "yes", "pass", "passed", "correct", "c"], 1.0),
    **dict.fromkeys(["0", "false", "no", "fail", "failed", "incorrect", "i"], 0.0),
}

_SPACE = "[ \u00a0\u202f'’]"
_LEAD = "[1-9][0-9]{0,2}"
_POWER = "(?:e[-+]?[0-9]+)?"
_SIGN = "[-+−]?"
_PERCENT = r"^([-+−]?[0-9.,]*[0-9])\s?%$"

_FORMS = {
    "blank": f"|{UNCALCULATED}",
    "gap": r"[-+]?nan|na|n/a|<na>|null|none|\\n|[-.?]|#(?:n/a|[a-z/0]+[!?])",
    "truth": "true|false",
    "text": r"(?s:[^-+−0-9.,\[i].*)",
    "short": rf"{_SIGN}[0-9]{{1,3}}",
    "whole": rf"{_SIGN}(?:[0-9]+{_POWER}|{_LEAD}(?:{_SPACE}[0-9]{{3}})+|inf|infinity)",
    "1.234": rf"{_SIGN}{_LEAD}\.[0-9]{{3}}",
    "1,234": rf"{_SIGN}{_LEAD},[0-9]{{3}}",
    "1.5": rf"{_SIGN}(?:(?:[0-9]+\.[0-9]*|\.[0-9]+){_POWER}"
    rf"|{_LEAD}(?:(?:,[0-9]{{3}})+|(?:{_SPACE}[0-9]{{3}})+)(?:\.[0-9]*)?)",
    "1,5": rf"{_SIGN}(?:[0-9]*,[0-9]+{_POWER}|{_LEAD}(?:{_SPACE}[0-9]{{3}})+,[0-9]+)",
    "1.234,5": rf"{_SIGN}{_LEAD}(?:\.[0-9]{{3}})+(?:,[0-9]+)?",
    "list": r"\[[-+0-9.e,\s]+\]",
}
"""A cell has the first form that fits it, or else is text. A percentage also has the form "%"."""

_FRACTIONS = ("1.234", "1,234", "1.5", "1,5", "1.234,5", "list")
_NUMBERS = ("truth", "short", "whole", *_FRACTIONS)


class Seen(NamedTuple):
    """The first cell of some form, and how many there are."""

    place: int
    cell: str
    cells: int


Survey = dict[str, Seen]
Style = Literal["text", "point", "comma", "list", "words"]


@dataclass(frozen=True)
class Notation:
    """`style` says how to read a column's cells as numbers, or that they are labels.

    `gap` is the first missing cell. `problem` says why the column cannot be read as numbers.
    """

    style: Style
    gap: Seen | None = None
    problem: InputError | None = None
    percent: bool = False


def survey(cells: pl.Series, places: pl.Series) -> tuple[Survey, pl.Series]:
    """The forms that the cells take; and the cells, as numbers if a cast alone settles them."""
    if not len(cells):
        return {}, cells
    if plain := _plain(cells):
        form, row, numbers = plain
        return {form: Seen(places[row], cells[row], len(cells))}, numbers
    rest, found = cells.str.strip_chars().fill_null(""), []
    percent = rest.str.contains(_PERCENT)
    if (mark := first(percent)) is not None:
        found.append({"%": Seen(places[mark], rest[mark], int(percent.sum()))})
        rest = rest.str.replace(_PERCENT, "$1")
    for name, shape in [*_FORMS.items(), ("text", "(?s:.*)")]:
        fits = rest.str.contains(f"(?i)^(?:{shape})$")
        if (at := first(fits)) is not None:
            found.append({name: Seen(places[at], rest[at], int(fits.sum()))})
            if fits.all():
                break
            rest, places = rest.filter(~fits), places.filter(~fits)
    return combined(found), cells


def _plain(cells: pl.Series) -> tuple[str, int, pl.Series] | None:
    """The form, a row that shows it and the numbers. Integers are those that lose no spelling."""
    head = cells.head(64)
    if head.cast(pl.Float64, strict=False).null_count():
        return None
    for row, cell in enumerate(head):
        if "." in cell and (cell.startswith("0") or cell[-4:-3] != "."):
            numbers = cells.cast(pl.Float64, strict=False)
            return None if numbers.null_count() or numbers.is_nan().any() else ("1.5", row, numbers)
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count():
        return None
    exact = cells.str.len_bytes().max() == 1 or whole.cast(pl.String).equals(cells)
    return "short" if whole.is_between(-999, 999).all() else "whole", 0, whole if exact else cells


def combined(surveys: Iterable[Survey]) -> Survey:
    total: Survey = {}
    for part in surveys:
        for form, seen in part.items():
            known = total.get(form, seen._replace(cells=0))
            total[form] = min(known, seen)._replace(cells=known.cells + seen.cells)
    return total


def numeric_forms(surveys: Iterable[Survey]) -> set[str]:
    """The forms that occur in columns of numbers, which show how a file writes its fractions."""
    return {form for found in surveys if not found.keys() & {"text", "%"} for form in found}


def decide(
    name: str, own: Survey, near: set[str], separator: str | None, locate: Callable[[int], str]
) -> Notation:
    """A column's notation, from its own cells and, where those leave it open, the forms `near`."""

    def earliest(*forms: str) -> Seen | None:
        return min((own[form] for form in forms if form in own), default=None)

    def fault(seen: Seen, problem: str, remedy: str) -> InputError:
        where = locate(seen.place)
        holds = f"Column {name!r} holds {seen.cell[:60]!r} in {where}"
        return InputError(f"{holds}{problem}.", remedy, where=where)

    numbers = sum(own[form].cells for form in _NUMBERS if form in own)
    stranger = own.get("text") if numbers else earliest("text", "gap")
    percentages = own["%"].cells if "%" in own else 0
    if not stranger and 0 < percentages < numbers:
        stranger = own["%"]
    if stranger:
        # A few words among fractions are a damaged column of numbers, not a column of labels.
        damaged = numbers - percentages > stranger.cells and earliest(*_FRACTIONS)
        remedy = "Correct the cell, or delete the row if it holds only notes or units."
        return Notation(
            "point" if damaged else "text",
            earliest("blank", "gap") if damaged else own.get("blank"),
            fault(stranger, ", which is not a plain number", remedy),
        )
    gap = earliest("blank", "gap")
    if "list" in own:
        single = earliest(*set(_NUMBERS) - {"list"})
        remedy = "Give every row a list."
        return Notation("list", gap, single and fault(single, ", but lists elsewhere", remedy))
    point, comma = earliest("1.5"), earliest("1,5", "1.234,5")
    if point and comma:
        one, other = sorted([point, comma])
        problem = f" but {one.cell!r} in {locate(one.place)}"
        return Notation("point", gap, fault(other, problem, "Use one decimal mark throughout."))
    near_point, near_comma = "1.5" in near, bool(near & {"1,5", "1.234,5"})
    if not point and (comma or (near_comma and not near_point)):
        style: Style = "comma"
        # Without a separator the file declares types, and its true numbers look like "1.234".
        grouped = "1.234,5" in own or ("1.234,5" in near and separator and not near_point)
        doubt = None if grouped else earliest("1.234")
    else:
        style = "point"
        counts = separator and own.keys() == {"short", "1.234"}  # Such as 998 beside 1.012.
        doubt = earliest("1,234", *["1.234"] * bool(separator == ";" or near_comma or counts))
        if point or (near_point and not near_comma):
            doubt = None
    if doubt is None:
        return Notation(style, gap, percent="%" in own)
    whole = doubt.cell.replace(",", "").replace(".", "")
    problem = f", which could mean {whole} or {doubt.cell.replace(',', '.')}"
    remedy = f"Write no thousands separators and, if these are decimals, write {doubt.cell}0."
    return Notation(style, gap, fault(doubt, problem, remedy))


def holds_scores(cells: pl.Series) -> bool:
    """Whether most of the cells that have a value are numbers, or words such as PASS and FAIL."""
    text = cells.drop_nulls().cast(pl.String, strict=False)
    numbers = parse(text, "point").fill_null(parse(text, "words"))
    return not cells.dtype.is_temporal() and numbers.count() > len(text) / 2


def parse(cells: pl.Series, style: Style) -> pl.Series:
    """The numbers that text stands for, and null where it is no number."""
    if style == "list":
        entries = cells.str.extract_all(r"[^\[\],\s]+")
        return entries.cast(pl.List(pl.Float64), strict=False)
    if style == "words":
        words = cells.str.strip_chars().str.to_lowercase()
        return words.replace_strict(SCORE_WORDS, default=None, return_dtype=pl.Float64)
    if style != "comma":
        numbers = cells.cast(pl.Float64, strict=False)
        if style == "text" or numbers.null_count() == cells.null_count():
            return numbers
    marks = {".": "", ",": "."} if style == "comma" else {",": ""}
    marks |= dict.fromkeys(_SPACE[1:-1], "") | {"−": "-", "%": "e-2", "true": "1", "false": "0"}
    plain = cells.str.strip_chars().str.replace_many(marks, ascii_case_insensitive=True)
    return plain.cast(pl.Float64, strict=False)
