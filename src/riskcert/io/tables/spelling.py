"""One spelling for each id, group or label, however a file types or pads it."""

import polars as pl

EXACT = 2.0**53
"""Whole numbers smaller than this are the same as integers and as floats."""

_UNUSUAL = r"^\s|\s$|[^\x00-\x7f]|[0-9][.,:][0-9]|^(?i:true|false)$"


def spelled(cells: pl.Series) -> pl.Series:
    """The cells as text, null where missing. 7, 7.0 and " 7" agree; "007" and "3.10" stay."""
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


def _tidy(text: pl.Series) -> pl.Series:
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
