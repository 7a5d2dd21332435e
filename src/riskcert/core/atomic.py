"""Writing a file so that readers see the old one or the whole new one, never a part."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from riskcert.core.errors import InputError

RELEASE, REPORT, SUMMARY, PICTURE = "a release file", "a report", "a Markdown summary", "a picture"
_SIGNATURES = {
    RELEASE: rb'\s*\{.*"format":\s*"riskcert-release"',
    "the state of a watch": rb'\s*\{.*"format":\s*"riskcert-watch"',
    "a selection": rb'\s*\{.*"format":\s*"riskcert-selection"',
    "a ledger or another database": rb"SQLite format 3\x00",
    REPORT: rb"\s*<!doctype html>.*<title>riskcert: ",
    SUMMARY: rb"### .*\n<sub>riskcert [^\n]*</sub>\s*\Z",
    PICTURE: rb"\x89PNG|%PDF|(<\?xml[^>]*>\s*)?<(!DOCTYPE )?svg",
}
_READ = 1 << 16


def kind_of(path: str | os.PathLike[str]) -> str | None:
    """Which of the kinds of file that riskcert writes this is, by its two ends, if any."""
    with open(path, "rb") as file:
        ends = file.read(_READ).removeprefix(b"\xef\xbb\xbf")
        file.seek(max(file.tell(), os.path.getsize(path) - _READ))
        ends += file.read()
    return next((k for k, pattern in _SIGNATURES.items() if re.match(pattern, ends, re.S)), None)


def check_replaceable(path: str | os.PathLike[str], kind: str | None) -> None:
    """Refuse to replace a file of another kind. None is the kind of all that `kind_of` lacks."""
    _check_is_file(path)
    if os.path.exists(path) and os.path.getsize(path) and (found := kind_of(path)) != kind:
        raise InputError(
            f"{path} exists, and is {found or 'another kind of file'}, so it is not replaced"
            + f" by {kind}" * bool(kind)
            + ".",
            "Choose another name, or remove the file if you do not need it.",
            where=str(path),
        )


def _check_is_file(path: str | os.PathLike[str]) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"Cannot write {path}: it is a folder or a device.", "Give a file name.")


@contextmanager
def atomic_write(path: str | os.PathLike[str], keep: bool = False) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an exception.

    Only an empty file, or one of the same kind, is replaced. It keeps its permissions, and a
    symbolic link keeps pointing to it. With `keep`, a file that exists by then stays as it is.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        _check_is_file(path)
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not keep:
            check_replaceable(path, kind_of(draft))
        (os.link if keep else os.replace)(draft, target)
    except OSError as error:
        if not (keep and isinstance(error, FileExistsError)):
            raise InputError(
                f"Cannot write {path}: {error.strerror or error}.",
                "Choose a folder that exists, is writable and has room.",
                where=str(path),
            ) from None
    except BaseException as error:
        if not isinstance(error, Exception):  # A signal's message would not name the file.
            error.add_note(f"{path} was not written.")
        raise
    finally:
        if os.path.exists(draft):
            draft.unlink()
