"""The files of a log, with those that were rotated out of it while it was watched."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from riskcert.core.errors import InputError
from riskcert.data.units import natural_order
from riskcert.io.tables.blocks import STANDARD_INPUT, UNPACKERS
from riskcert.io.tables.paths import list_files

_FORMATS = ("CSV", "JSON Lines", "Parquet")
_ROTATED = re.compile(r"[.-]\d[\dT_.:-]*(?:\.(?:gz|bz2|xz|zst|zip))?$")


@dataclass(frozen=True)
class LogFiles:
    """`paths` are by their names within the log, from the oldest rows to the newest.

    `rotated` names those of them that were rotated out.
    """

    format: str
    paths: Mapping[str, Path]
    rotated: Sequence[str] = ()

    @classmethod
    def of(cls, source: str, since: int | None = None) -> "LogFiles":
        """A rotated file, such as a.csv.1, belongs to the log if it was written to `since` that
        time, in nanoseconds. Older ones hold rows from before the watch began."""
        if (folder := Path(source)).is_dir() and not any(folder.iterdir()):
            return cls("Parquet", {})
        listing = list_files(source)
        beside = [] if since is None else _rotated(listing.paths, since)
        rotated = sorted(beside, key=lambda path: path.stat().st_mtime_ns)
        for path in (*rotated, *listing.paths):
            packed = path.suffix.lower() in (*UNPACKERS, ".zst", ".zip")
            if packed or path == STANDARD_INPUT or listing.format not in _FORMATS:
                raise InputError(
                    f"{path} cannot be watched.",
                    "Keep the log as uncompressed CSV, JSON Lines or Parquet files.",
                )
        root = listing.folder or listing.paths[0].parent
        old = {path.relative_to(root).as_posix(): path for path in rotated}
        current = {
            p.relative_to(root).as_posix() if listing.folder else "": p for p in listing.paths
        }
        names = sorted(current, key=lambda name: natural_order((name,)))
        return cls(listing.format, old | {name: current[name] for name in names}, tuple(old))


def _rotated(paths: Sequence[Path], since: int) -> list[Path]:
    current = set(paths)
    others = {other for folder in {p.parent for p in paths} for other in folder.iterdir()} - current
    named = (other for other in others if other.parent / _ROTATED.sub("", other.name) in current)
    return [other for other in named if other.stat().st_mtime_ns >= since]
