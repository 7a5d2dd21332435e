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
    newline: bytes

    def load(self) -> bytes:
        """The block's lines, each ending in a line feed."""
        data = _read(self.origin, self.start, self.size)
        if len(data) < self.size:
            raise InputError(f"{self.path} changed while it was being read.", "Run again.")
        data = data if self.newline == b"\n" else data.replace(self.newline, b"\n")
        return data if data.endswith(b"\n") else data + b"\n"

    def __getstate__(self) -> dict[str, Any]:
        """No other process can open a temporary file, so its bytes travel."""
        if not isinstance(self.origin, Store):
            return vars(self)
        return vars(replace(self, origin=self.origin.read(self.start, self.size), start=0))


@dataclass(frozen=True)
class TextFile:
    """UTF-8 text that begins at byte `start` with the lines `head`, less their ends.

    A file that is compressed, piped or in another encoding is first copied to a temporary one.
    `shift` is added to the numbers of its lines.
    """

    path: Path
    origin: Path | Store
    start: int
    newline: bytes
    head: list[bytes]
    shift: int

    @classmethod
    def open(cls, path: Path, stored: Path | None = None, shift: int = 0) -> "TextFile":
        origin = _as_utf8(path, _unpacked(stored or path))
        size = _HEAD_BYTES
        while len(data := _read(origin, 0, size)) == size and len(data.splitlines()) < 3:
            size *= 4
        newline = b"\r" if data.count(b"\r") > 2 * data.count(b"\n") else b"\n"
        data = data[: data.rfind(newline) + 1] if len(data) == size else data
        text = data.removeprefix(codecs.BOM_UTF8)
        if not text.strip():
            raise InputError(f"{path} is empty, so it has no rows.", "Export it again.")
        head = text.split(newline, 1000)[:1000]
        return cls(path, origin, len(data) - len(text), newline, head, shift)

    def blocks(
        self, skip: int, cut: Callable[[bytes, int], int] | None = None
    ) -> Iterator[TextBlock]:
        """The text below the first `skip` lines.

        `cut` is given some whole lines and the number of the first, and says how many of their
        bytes are whole records.
        """
        start, line = self.start + sum(len(text) + 1 for text in self.head[:skip]), skip + 1
        line += self.shift
        total, reach = _size(self.origin), BLOCK_BYTES
        while start < total:
            data, last = (
                _read(self.origin, start, min(reach, total - start)),
                start + reach >= total,
            )
            size = len(data) if last else data.rfind(self.newline) + 1
            if cut and size and b'"' in data:
                whole = cut(data[:size].replace(self.newline, b"\n"), line)
                size = size if last else whole
            if not size and not last:
                reach *= 2
                continue
            ends = np.frombuffer(data, np.uint8, size) == ord(self.newline)
            lines = int(np.count_nonzero(ends[:-1])) + 1
            if not data.isascii():
                _check_encoding(self, data[:size], line)
            yield TextBlock(self.path, self.origin, start, size, line, lines, self.newline)
            start, line, reach = total if last else start + size, line + lines, BLOCK_BYTES


def _size(origin: Path | Store) -> int:
    return origin.size if isinstance(origin, Store) else origin.stat().st_size


def _read(origin: Path | Store | bytes, start: int, size: int) -> bytes:
    if isinstance(origin, Path):
        with origin.open("rb") as file:
            file.seek(start)
            return file.read(size)
    return origin if isinstance(origin, bytes) else origin.read(start, size)


def _unpacked(path: Path) -> Path | Store:
    if path == STANDARD_INPUT:
        return _piped(sys.stdin.buffer)
    if path.suffix.lower() not in UNPACKERS and path.is_file():
        return path.absolute()
    try:
        with UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
            return _copied(file)
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot unpack {path}: {error}.", "Export it again.") from None


def _copied(file: BinaryIO) -> Store:
    copy = Store()
    for data in iter(partial(file.read, BLOCK_BYTES), b""):
        copy.append(data)
    return copy


_piped = lru_cache(maxsize=1)(_copied)
"""Standard input can be read only once, and may be opened twice."""


def _as_utf8(path: Path, origin: Path | Store) -> Path | Store:
    head = _read(origin, 0, _HEAD_BYTES)
    with suppress(UnicodeDecodeError):
        codecs.utf_8_decode(head, "strict", len(head) < _HEAD_BYTES)
        return origin
    from charset_normalizer import from_bytes

    match = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1).best()
    copy, starts = Store(), range(0, _size(origin), BLOCK_BYTES)
    parts = (_read(origin, start, BLOCK_BYTES) for start in starts)
    try:
        for text in codecs.iterdecode(parts, match.encoding if match else "utf_8"):
            copy.append(text.encode())
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in an encoding that is read.", _SAVE) from None
    return copy


def _check_encoding(text: TextFile, data: bytes, line: int) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        where = f"line {line + data.count(text.newline, 0, error.start)} of {text.path}"
        raise InputError(f"The text in {where} is not UTF-8.", _SAVE, where=where) from None
