"""Stored JSON files, each of which names its format and version."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import riskcert
from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError


@dataclass(frozen=True)
class Format:
    """`stranger` completes the error for a file of another kind, after the file's name.

    Files of the `older` versions are read too, for the caller to migrate.
    """

    name: str
    version: int
    stranger: str
    older: tuple[int, ...] = ()

    def stamped(self, body: Mapping[str, Any]) -> dict[str, Any]:
        writer = f"riskcert {riskcert.__version__}"
        return {"format": self.name, "version": self.version, "written_by": writer, **body}

    def read(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        try:
            record = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} {self.stranger} It is not JSON: {error}.") from None
        if not isinstance(record, dict) or record.get("format") != self.name:
            raise InputError(f"{path} {self.stranger}")
        if record.get("version") not in (self.version, *self.older):
            raise InputError(
                f"{path} has format version {record.get('version')!r}, and this riskcert reads "
                f"{self.version}.",
                "Upgrade riskcert.",
            )
        return record


def write_line(path: str | os.PathLike[str], text: str) -> None:
    with atomic_write(path) as file:
        file.write(f"{text}\n".encode())


def checksum(body: Any) -> str:
    """A digest of a state as it is written. The order of candidates matters, so none is sorted."""
    return hashlib.sha256(json.dumps(body).encode()).hexdigest()
