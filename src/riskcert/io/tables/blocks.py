"""Text files cut into blocks of whole records, each of which can be read on its own."""

import bz2
import codecs
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from riskcert.core.errors import InputError
from riskcert.io.tables.store import Store

STANDARD_INPUT = Path("-")
UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

BLOCK_BYTES = 1 << 23
_HEAD_BYTES = 1 << 20
_ENCODINGS = ["utf_16", "cp1252"]
"""What is read besides UTF-8: the encodings of Excel and PowerShell on Windows."""

_SAVE = "Save the file with the UTF-8 encoding, which Excel calls 'CSV UTF-8'."


@dataclass(frozen=True)
class TextBlock:
    """`size` bytes from `start`, which are `lines` lines, the first of them number `line`."""

    path: Path
    origin: Path | Store | bytes
    start: int
    size: int
    line: int
    lines: int

    def load(self) -> bytes:
        """The block's lines, each ending in a line feed."""
        data = _read(self.origin, self.start, self.size)
        if len(data) < self.size:
            raise InputError(f"{self.path} changed while it was being read.", "Run again.")
        return data if data.endswith(b"\n") else data + b"\n"

    def __getstate__(self) -> dict[str, Any]:
        """No other process can open a temporary file, so its bytes travel."""
        if not isinstance(self.origin, Store):
            return vars(self)
        return vars(replace(self, origin=self.origin.read(self.start, self.size), start=0))


class TextFile:
    """UTF-8 text whose first lines, less their ends, are `head`.

    It is read from `stored`, if that is given, and `shift` is added to the numbers of its lines.
    """

    def __init__(self, path: Path, stored: Path | None = None, shift: int = 0) -> None:
        self.path, self.shift, self._origin = path, shift, _plain(stored or path)
        size = _HEAD_BYTES
        while len(data := _read(self._origin, 0, size)) == size and data.count(b"\n") < 2:
            size *= 4
        data = data[: data.rfind(b"\n") + 1] if len(data) == size else data
        text = data.removeprefix(codecs.BOM_UTF8)
        if not text.strip():
            raise InputError(f"{path} is empty, so it has no rows.", "Export it again.")
        self._start, self.head = len(data) - len(text), text.split(b"\n", 1000)[:1000]

    def blocks(
        self, skip: int, cut: Callable[[bytes, int], int] | None = None
    ) -> Iterator[TextBlock]:
        """The text below the first `skip` lines.

        `cut` is given some whole lines and the number of the first, and says how many of their
        bytes are whole records.
        """
        start = self._start + sum(len(text) + 1 for text in self.head[:skip])
        line, reach = self.shift + skip + 1, BLOCK_BYTES
        while data := _read(self._origin, start, reach):
            last = len(data) < reach
            size = len(data) if last else data.rfind(b"\n") + 1
            if cut and size and b'"' in data:
                whole = cut(data[:size], line)
                size = size if last else whole
            if not size:
                reach *= 2
                continue
            if not data.isascii():
                self._check_encoding(data[:size], line)
            lines = int(np.count_nonzero(np.frombuffer(data, np.uint8, size - 1) == ord("\n"))) + 1
            yield TextBlock(self.path, self._origin, start, size, line, lines)
            if last:
                return
            start, line, reach = start + size, line + lines, BLOCK_BYTES

    def _check_encoding(self, data: bytes, line: int) -> None:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
            where = f"line {line} of {self.path}"
            raise InputError(f"The text in {where} is not UTF-8.", _SAVE, where=where) from None


def _read(origin: Path | Store | bytes, start: int, size: int) -> bytes:
    if isinstance(origin, Path):
        with origin.open("rb") as file:
            file.seek(start)
            return file.read(size)
    return origin if isinstance(origin, bytes) else origin.read(start, size)


def _plain(path: Path) -> Path | Store:
    if path == STANDARD_INPUT:
        return _piped(sys.stdin.buffer, path)
    try:
        with UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
            return _recoded(file, path)
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot unpack {path}: {error}.", "Export it again.") from None


def _recoded(file: BinaryIO, path: Path) -> Path | Store:
    """The file if it is plain UTF-8 with line feeds, and otherwise a temporary copy that is."""
    head = file.read(_HEAD_BYTES)
    encoding = _encoding(head)
    text = head.decode(encoding or "utf_8", "replace")
    end = b"\r" if text.count("\r") > 2 * text.count("\n") else b"\n"
    in_place = path != STANDARD_INPUT and path.suffix.lower() not in UNPACKERS and path.is_file()
    if in_place and not encoding and end == b"\n":
        return path.absolute()
    copy, parts = Store(), chain([head], iter(partial(file.read, BLOCK_BYTES), b""))
    try:
        for data in map(str.encode, codecs.iterdecode(parts, encoding)) if encoding else parts:
            copy.append(data.replace(end, b"\n"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in an encoding that is read.", _SAVE) from None
    return copy


_piped = lru_cache(maxsize=1)(_recoded)
"""Standard input can be read only once, and may be opened twice."""


def _encoding(head: bytes) -> str | None:
    """The encoding to decode with, or None if the text begins as UTF-8."""
    with suppress(UnicodeDecodeError):
        codecs.utf_8_decode(head, "strict", len(head) < _HEAD_BYTES)
        return None
    from charset_normalizer import from_bytes

    match = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1).best()
    return match.encoding if match else "utf_8"
