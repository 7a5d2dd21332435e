"""One spelling for each id, group or label, whether it comes from a file or from Python.

Stored digests are made from this spelling, so it must not change. Polars is imported only when
some text may need it, which plain words and numbers do not.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl

EXACT = 2.0**53
"""Whole numbers smaller than this are the same as integers and as floats."""

_UNUSUAL = r"^\s|\s$|[^\x00-\x7f]|[0-9][.,:][0-9]|^(?i:true|false)$"
_FEW = 20_000
"""Up to this many texts are searched in less time than it takes to import Polars."""


class Respelled(str):
    """A spelling that differs from how Python prints the value, which `printed` keeps."""

    printed: str


def spellings(values: Sequence[Any]) -> list[str]:
    """`spelled` for Python's values. Blank text gives the empty string."""
    texts = [value if type(value) is str else _text(value) for value in values]
    if len(texts) <= _FEW and not any(
        re.search(_UNUSUAL, text) and not isinstance(value, float | np.floating | bool | np.bool_)
        for value, text in zip(values, texts, strict=True)
    ):
        return texts
    import polars as pl

    try:
        before = pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError:  # Lone surrogates, as in some file names.
        before = pl.Series([text.encode(errors="backslashreplace").decode() for text in texts])
    after = spelled(before).fill_null("")
    changed = (before != after).arg_true()
    for index, text in zip(changed.to_list(), after.gather(changed).to_list(), strict=True):
        texts[index] = _respelled(text, values[index])
    return texts


def _text(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return _respelled(str(value).lower(), value)
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < EXACT:
        return str(int(value))
    return str(value)


def _respelled(text: str, value: object) -> str:
    spelling = Respelled(text)
    spelling.printed = str(value)
    return spelling


def spelled(cells: "pl.Series") -> "pl.Series":
    """The cells as text, null where missing. 7, 7.0 and " 7" agree; "007" and "3.10" stay."""
    import polars as pl

    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    if cells.dtype.is_float():
        whole = cells.cast(pl.Int128, strict=False)
        is_whole = (whole.cast(cells.dtype) == cells).fill_null(False)
        return whole.cast(pl.String).zip_with(is_whole, cells.fill_nan(None).cast(pl.String))
    if cells.dtype.is_decimal():
        return cells.cast(pl.String).str.replace(r"\.0+$|(\.[0-9]*[1-9])0+$", "$1")
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if isinstance(cells.dtype, pl.Duration):
        return cells.dt.to_string()
    text = cells.cast(pl.String)
    unusual = text.str.contains(_UNUSUAL)
    if unusual.any():
        old = text.filter(unusual).unique()
        new = _tidy(old)
        if not new.equals(old):
            text = text.replace(old, new)
    return text.replace("", None) if (text == "").any() else text


def _tidy(text: "pl.Series") -> "pl.Series":
    import polars as pl

    text = text.str.strip_chars().str.normalize("NFC")
    lower = text.str.to_lowercase()
    text = lower.zip_with(lower.is_in(["true", "false"]), text)
    text = text.str.replace(r"^(-?(?:0|[1-9][0-9]*))[.,](?:00?|0{4,})$", "$1")  # Not 1,000.
    if (powers := text.str.contains(r"^-?[0-9]\.[0-9]+[eE][-+][0-9]+$")).any():
        numbers = text.cast(pl.Float64, strict=False)
        text = spelled(numbers).zip_with(powers & (numbers.abs() < EXACT), text)
    if text.str.contains(":", literal=True).any():
        day, time = "([0-9]{4}-[0-9]{2}-[0-9]{2})", "([0-9]{2}:[0-9]{2}:[0-9]{2})"
        stamp = rf"^{day}[T ]{time}(?:\.0*|(\.[0-9]*[1-9])0*)?([-+][0-9]{{2}}:[0-9]{{2}})?$"
        text = text.str.replace(stamp, "$1 $2$3$4").str.replace(f"^{day} 00:00:00$", "$1")
    return text
