"""From what the user typed to a list of files."""

import glob
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from riskcert.core.errors import InputError

FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "CSV"),
    **dict.fromkeys([".jsonl", ".ndjson"], "JSON Lines"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
}
_IF_NAMED = {".txt": "CSV", ".dat": "CSV", "": "CSV", ".json": "JSON Lines"}
"""Files with these endings are read when they are named, but are not data in a folder."""


@dataclass(frozen=True)
class FileList:
    """The files of one source. `name` is its NAME if `named`, and otherwise its stem.

    `column` holds its predictions, if the user said so.
    """

    text: str
    name: str
    named: bool
    column: str | None
    format: str
    paths: tuple[Path, ...]
    folder: Path | None

    def partition(self, path: Path) -> dict[str, str | None]:
        """The columns that folder names such as `region=north` hold for one file."""
        folders = path.relative_to(self.folder).parts[:-1] if self.folder else ()
        pairs = (unquote(part).split("=", 1) for part in folders if "=" in part)
        return {key: None if cell == "__HIVE_DEFAULT_PARTITION__" else cell for key, cell in pairs}

    def would_list(self, path: Path) -> bool:
        """Whether a new file at `path` would be among these the next time."""
        source, new = _expand(self.text), path.resolve()
        if source.is_dir():
            return new.is_relative_to(source.resolve())
        return self.folder is not None and new.match(str(source.resolve()))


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
        raise InputError(f"There is no file {text}. Check the path; it must be on this machine.")
    folder: Path | None = path if path.is_dir() else None
    if not path.exists():
        folder = next(parent for parent in path.parents if parent.is_dir())
    paths = sorted({file for match in found for file in _files(match, named=folder is None)})
    formats = {_format(file): file for file in paths}
    if not formats:
        raise InputError(f"{text} holds no Parquet, CSV, TSV, JSON Lines or xlsx file.")
    if len(formats) > 1:
        one, other, *_ = formats.values()
        raise InputError(
            f"{text} holds files of several formats, such as {one} and {other}. Pick one with a "
            f"pattern in quotes, such as '{one.parent / '*'}{one.suffix}'."
        )
    stem = path.stem if folder is None else folder.resolve().name
    (format,) = formats
    return FileList(text, name or stem, bool(name), column, format, tuple(paths), folder)


def _expand(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _matches(text: str) -> list[Path]:
    path = _expand(text)
    if text and path.exists():
        return [path]
    return [Path(match) for match in glob.glob(str(path), recursive=True) if text]


def _files(path: Path, named: bool) -> list[Path]:
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} cannot be read more than once. Save it as a file first.")
        return [path] if named or not path.name.startswith(("_", "~$")) else []
    if (path / "_delta_log").exists():
        raise InputError(
            f"{path} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    return [
        file
        for child in path.iterdir()
        if not child.name.startswith((".", "_")) or "=" in child.name
        if child.is_dir() or child.suffix.lower() in FORMATS
        for file in _files(child, named=False)
    ]


def _format(path: Path) -> str:
    if found := (FORMATS | _IF_NAMED).get(path.suffix.lower()):
        return found
    raise InputError(
        f"Cannot read {path}: {path.suffix} is not a format that riskcert reads. Save or unpack "
        f"it as .parquet, .csv, .tsv, .jsonl or .xlsx."
    )
