"""Text files cut into blocks of whole records, each of which can be read on its own."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from riskcert.core.errors import InputError

BLOCK_BYTES = 1 << 23
_HEAD_BYTES = 1 << 20


def _with_line_feeds(data: bytes, newline: bytes) -> bytes:
    return data if newline == b"\n" else data.replace(newline, b"\n")


@dataclass(frozen=True)
class Block:
    """`size` bytes from `start`, which are `lines` lines, the first of them number `line`."""

    path: Path
    absolute: Path
    start: int
    size: int
    line: int
    lines: int
    newline: bytes

    def load(self) -> bytes:
        """The block's lines, each ending in a line feed."""
        with self.absolute.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.size)
        if len(data) < self.size:
            raise InputError(f"{self.path} changed while it was being read. Run again.")
        data = _with_line_feeds(data, self.newline)
        return data if data.endswith(b"\n") else data + b"\n"


@dataclass(frozen=True)
class TextFile:
    """A UTF-8 file whose text begins at byte `start` with the lines `head`, less their ends."""

    path: Path
    start: int
    newline: bytes
    head: list[bytes]

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        with path.open("rb") as file:
            data = file.read(_HEAD_BYTES)
            newline = b"\r" if data.count(b"\r") > 2 * data.count(b"\n") else b"\n"
            if newline == b"\n":
                data += file.readline()
        text = data.removeprefix(codecs.BOM_UTF8)
        if not text.strip():
            raise InputError(f"{path} is empty, so it has no rows. Export it again.")
        opened = cls(path, len(data) - len(text), newline, text.split(newline, 1000)[:1000])
        opened.check_encoding(opened.head[0], 1)
        return opened

    def blocks(self, skip: int, cut: Callable[[bytes, int], int] | None = None) -> Iterator[Block]:
        """The text below the first `skip` lines.

        `cut` is given some whole lines and the number of the first, and says how many of their
        bytes are whole records.
        """
        start, line = self.start + sum(len(text) + 1 for text in self.head[:skip]), skip + 1
        total, reach = self.path.stat().st_size, BLOCK_BYTES
        with self.path.open("rb") as file:
            while start < total:
                file.seek(start)
                data = file.read(min(reach, total - start))
                last = start + reach >= total
                if not last:
                    data = data[: data.rfind(self.newline) + 1]
                if cut and data:
                    whole = cut(_with_line_feeds(data, self.newline), line)
                    data = data if last else data[:whole]
                if not data and not last:
                    reach *= 2
                    continue
                self.check_encoding(data, line)
                lines = data.count(self.newline) + (not data.endswith(self.newline))
                yield Block(
                    self.path, self.path.absolute(), start, len(data), line, lines, self.newline
                )
                start, line, reach = total if last else start + len(data), line + lines, BLOCK_BYTES

    def check_encoding(self, data: bytes, line: int) -> None:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line += data.count(self.newline, 0, error.start)
            raise InputError(
                f"{self.path} is not UTF-8 text (first in line {line}). Save it with the UTF-8 "
                f"encoding, which Excel calls 'CSV UTF-8'."
            ) from None
