"""From what the user typed to a list of files."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from riskcert.core.errors import InputError
from riskcert.io.tables.blocks import STANDARD_INPUT, UNPACKERS

FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet"),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], "Feather"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "CSV"),
    **dict.fromkeys([".jsonl", ".ndjson"], "JSON Lines"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
}
_IF_NAMED = {".txt": "CSV", ".dat": "CSV", "": "CSV", ".json": "JSON Lines"}
"""Files with these endings are read when they are named, but are not data in a folder."""

_TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}


Copies = Mapping[Path, tuple[Path, int]]
"""For some files, a copy to read instead, and what to add to its line numbers."""


@dataclass(frozen=True)
class FileList:
    """The files of one source. `name` is its NAME if `named`, and otherwise its stem.

    `column` holds its predictions, if the user said so. A file in `copies` is read from its copy.
    """

    text: str
    name: str
    named: bool
    column: str | None
    format: str
    paths: tuple[Path, ...]
    folder: Path | None
    copies: Copies = field(default_factory=dict)

    def partition(self, path: Path) -> dict[str, str | None]:
        """The columns that folder names such as `region=north` hold for one file."""
        folders = path.relative_to(self.folder).parts[:-1] if self.folder else ()
        pairs = (unquote(part).split("=", 1) for part in folders if "=" in part)
        return {key: None if cell == "__HIVE_DEFAULT_PARTITION__" else cell for key, cell in pairs}

    def constants(self, path: Path) -> dict[str, str | None]:
        """The partition's columns, and `file` and `folder`, which name the file and its folder."""
        names = {"file": _unpacked(path).stem, "folder": path.absolute().parent.name}
        return names | self.partition(path)

    def stored(self, path: Path) -> tuple[Path, int]:
        return self.copies.get(path, (path, 0))

    def would_list(self, path: Path) -> bool:
        """Whether a new file at `path` would be among these the next time."""
        source, new = _expand(self.text), path.resolve()
        if source.is_dir():
            return new.is_relative_to(source.resolve())
        return self.folder is not None and new.match(_pattern(source.resolve()))


def list_files(source: str) -> FileList:
    """The files of `PATH`, `NAME=PATH` or `NAME=PATH:COLUMN`; PATH is a file, folder or glob."""
    name, text, column = "", source, None
    if "=" in source and not _matches(source):
        before, after = source.split("=", 1)
        if before and Path(before).name == before:
            name, text = before, after
        if name and not _matches(text) and _matches(text.rpartition(":")[0]):
            text, _, column = text.rpartition(":")
    path, found = _expand(text), _matches(text)
    if not found:
        raise InputError(f"There is no file {text}.", "Check the path; it must be on this machine.")
    folder: Path | None = path if path.is_dir() else None
    if found != [path]:
        folder = next(parent for parent in path.parents if parent.is_dir())
    paths = sorted({file for match in found for file in _files(match, named=folder is None)})
    if folder is not None:
        _refuse_table_formats(paths)
    stem = _unpacked(path).stem if folder is None else folder.resolve().name
    return FileList(text, name or stem, bool(name), column, _format(text, paths), (*paths,), folder)


def stacked(listings: Sequence[FileList]) -> FileList:
    """The files of several sources as those of one."""
    paths = tuple(dict.fromkeys(path for listing in listings for path in listing.paths))
    text = ", ".join(listing.text for listing in listings)
    folder = listings[0].folder if len(listings) == 1 else None
    return FileList(text, listings[0].name, False, None, _format(text, paths), paths, folder)


def _expand(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in UNPACKERS else path


def _pattern(path: Path) -> str:
    """The glob in which the folders that exist, such as `run[2]`, stand for themselves."""
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    return str(Path(glob.escape(str(folder)), path.relative_to(folder)))


def _matches(text: str) -> list[Path]:
    path = _expand(text)
    if text and (path == STANDARD_INPUT or path.exists()):
        return [path]
    return [Path(match) for match in glob.glob(_pattern(path), recursive=True) if text]


def _files(path: Path, named: bool) -> list[Path]:
    if not path.is_dir():
        return [path] if named or not path.name.startswith(("_", "~$")) else []
    return [
        file
        for child in path.iterdir()
        if not child.name.startswith((".", "_")) or "=" in child.name
        if child.is_dir() or _unpacked(child).suffix.lower() in FORMATS
        for file in _files(child, named=False)
    ]


def _refuse_table_formats(paths: Sequence[Path]) -> None:
    """These formats keep the files of earlier versions beside those of the current one."""
    for folder in sorted({parent for path in paths for parent in path.resolve().parents}):
        for kind, mark in _TABLE_FORMATS.items():
            if glob.glob(mark, root_dir=folder):
                raise InputError(
                    f"{folder} is a table in the {kind} format, whose files may hold rows that "
                    f"were deleted or replaced.",
                    f"Read it with a reader for {kind}, and export its current rows as Parquet.",
                )


def _format(text: str, paths: Sequence[Path]) -> str:
    formats = {(FORMATS | _IF_NAMED).get(_unpacked(path).suffix.lower()): path for path in paths}
    if None in formats:
        raise InputError(
            f"Cannot read {formats[None]}: {formats[None].suffix} is not a format that is read.",
            "Save or unpack it as .parquet, .feather, .csv, .tsv, .jsonl, .json or .xlsx.",
        )
    if not formats:
        raise InputError(
            f"{text} holds no Parquet, Feather, CSV, TSV, JSON Lines or xlsx file.",
            "For other files, give a pattern in quotes, such as 'runs/*.json'.",
        )
    if len(formats) > 1:
        one, other, *_ = formats.values()
        raise InputError(
            f"{text} holds files of several formats, such as {one} and {other}.",
            f"Pick one with a pattern in quotes, such as '{one.parent / '*'}{one.suffix}'.",
        )
    return str(*formats)
