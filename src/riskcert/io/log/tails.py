"""The uncounted end of one file of a log, set aside as a file that can be read on its own."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO

import numpy as np

from riskcert.io.tables.blocks import TextFile
from riskcert.io.tables.delimited import DelimitedPiece, open_delimited
from riskcert.io.tables.parquet import open_parquet
from riskcert.io.watch_format import Mark

_BLOCK = 1 << 22


@dataclass(kw_only=True)
class FileTail:
    """`copy` holds the header and the whole records after `mark`, unless the tail is `empty`.

    If the file no longer begins with the bytes that were counted, or is Parquet, `mark` is that of
    an unread file. If `unfinished`, the file ends in a record that is still being written.
    """

    path: Path
    copy: Path
    mark: Mark
    hasher: "hashlib._Hash"
    stamp: tuple[int, int]
    text: bool
    header: int = 0
    header_lines: int = 0
    empty: bool = True
    unfinished: bool = False

    @property
    def shift(self) -> int:
        """What turns the copy's line numbers into the file's."""
        return self.mark.lines - self.header_lines

    def counted(self, before: int | None = None) -> Mark:
        """The mark's bytes once the copy is counted: all of it, or up to a line of the file."""
        stamp = self.stamp if before is None and not self.unfinished else None
        if not self.text:
            return Mark(stamp=stamp)
        hasher, size, lines = self.hasher.copy(), self.mark.size, self.mark.lines
        with self.copy.open("rb") as file:
            file.seek(self.mark.header)
            for block in _blocks(file):
                if before is not None:
                    wanted = before - 1 - lines
                    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
                    if wanted <= ends.size:
                        block = block[: ends[wanted - 1] + 1 if wanted else 0]
                hasher.update(block)
                size, lines = size + len(block), lines + block.count(b"\n")
        digest = hasher.hexdigest()
        return Mark(size=size, digest=digest, header=self.header, lines=lines, stamp=stamp)


def stamp_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def tail_of(
    path: Path, format: str, mark: Mark, copy: Path, names: Sequence[str], complete: bool
) -> FileTail:
    """The file from `mark` on, or else all of it. If `complete`, it will not grow."""
    with path.open("rb") as file, copy.open("wb") as out:
        stamp, hasher = stamp_of(os.fstat(file.fileno())), hashlib.sha256()
        last = b"\n"
        for last in _blocks(file, mark.size):
            hasher.update(last)
        grown = not last.endswith(b"\n") and file.read(1).strip()
        if grown or not mark.size or hasher.hexdigest() != mark.digest:
            mark, hasher = Mark(), hashlib.sha256()
        file.seek(0)
        out.write(header := file.read(mark.header))
        file.seek(mark.size)
        shutil.copyfileobj(file, out)
    tail = FileTail(
        path=path,
        copy=copy,
        mark=mark,
        hasher=hasher,
        stamp=stamp,
        text=format != "Parquet",
        header_lines=header.count(b"\n"),
    )
    if not tail.text:
        torn = stamp != stamp_of(path.stat())
        tail.unfinished = torn or not (complete or _has_footer(copy))
        tail.empty = tail.unfinished or not open_parquet(path, (), stored=copy).rows
        return tail
    if not complete:
        _drop_last_line(tail, may_be_whole=format == "JSON Lines")
    tail.empty = not _holds_text(copy, mark.header)
    if format == "CSV" and not tail.empty:
        _keep_whole_records(tail, names, complete)
    return tail


def _blocks(file: BinaryIO, size: float = float("inf")) -> Iterator[bytes]:
    while block := file.read(int(min(size, _BLOCK))):
        size -= len(block)
        yield block


def _holds_text(path: Path, start: int) -> bool:
    with path.open("rb") as file:
        file.seek(start)
        return any(block.strip() for block in _blocks(file))


def _drop_last_line(tail: FileTail, may_be_whole: bool) -> None:
    """Cut off a line with no end, since 0.7 may be the start of 0.75. JSON shows if it is whole."""
    if not tail.copy.stat().st_size:
        return
    with tail.copy.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        end = data.rfind(b"\n") + 1
        line = data[end:]
    if line and not (may_be_whole and _is_object(line)):
        os.truncate(tail.copy, end)
        tail.unfinished = True


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _keep_whole_records(tail: FileTail, names: Sequence[str], complete: bool) -> None:
    """Find the header, and cut off a last record whose quoted cell is still open."""
    text = TextFile(tail.path, tail.copy, tail.shift)
    found = open_delimited(tail.path, names, text).pieces
    pieces = [piece for piece in found if isinstance(piece, DelimitedPiece)]
    if pieces and not (complete or pieces[-1].dialect.stray):
        block = pieces[-1].block
        if (whole := pieces[-1].dialect.whole_records(block.load(), block.line)) < block.size:
            os.truncate(tail.copy, block.start + whole)
            tail.unfinished = True
    tail.header = pieces[0].block.start if pieces else 0
    tail.empty = not (pieces and _holds_text(tail.copy, tail.header))


def _has_footer(path: Path) -> bool:
    """A Parquet file is whole once it ends with its footer."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4, 0))
        return size >= 12 and file.read(4) == b"PAR1"
