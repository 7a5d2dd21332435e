"""A watch's state as a versioned JSON file.

The file holds the bets and ranges as well as the wealth, so a watch goes on with the same
martingale in later releases. Records are stored by field name: renaming a field of any class in
`_RECORDS` needs a new version, and a way to read the old one.
"""

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

import riskcert
from riskcert.base import InputError, Interval
from riskcert.bounds.betting import Bets
from riskcert.data.labels import canonical
from riskcert.decisions.gate.lattice import Update
from riskcert.decisions.gate.settings import Columns, Settings
from riskcert.decisions.watch.account import Account
from riskcert.decisions.watch.book import Book
from riskcert.decisions.watch.design import Design
from riskcert.decisions.watch.means import Means
from riskcert.decisions.watch.reading import Reading
from riskcert.decisions.watch.repeats import Memory
from riskcert.decisions.watch.state import State
from riskcert.decisions.watch.stream import Watch
from riskcert.io.atomic import atomic_write
from riskcert.losses import Loss, as_loss

FORMAT = "riskcert-watch"
VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Mark:
    """How much of one file of a log has been counted.

    `digest` is that of its first `size` bytes, of which `header` come before the rows. `counted`
    is a number of lines of text, or of rows of Parquet. `stamp` is the file's size and time of
    change, if nothing in it is left to count.
    """

    size: int = 0
    digest: str = hashlib.sha256().hexdigest()
    header: int = 0
    counted: int = 0
    stamp: tuple[int, int] | None = None


_RECORDS = {
    kind.__name__: kind
    for kind in (
        *(Account, Bets, Book, Columns, Design, Interval, Mark),
        *(Means, Memory, Reading, Settings, State, Update),
    )
}


def save_watch(
    watch: Watch, path: str | os.PathLike[str], marks: Mapping[str, Mark] | None = None
) -> None:
    """Write a watch's state atomically. It holds sums and digests, and no rows."""
    settings = plain_settings(watch.settings)
    content = {
        "settings": settings,
        "burn_in": watch.burn_in,
        "state": watch.state and replace(watch.state, settings=settings),
        "marks": marks,
    }
    packed = _packed(content)
    record = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"riskcert {riskcert.__version__}",
        "checksum": _checksum(packed),
        "watch": packed,
    }
    with atomic_write(path) as file:
        file.write(f"{json.dumps(record)}\n".encode())


def load_watch(path: str | os.PathLike[str], loss: Loss | None = None) -> Watch:
    """Resume a saved watch. One under a loss of your own needs that `loss`."""
    return read_state(path, loss)[0]


def read_state(
    path: str | os.PathLike[str], loss: Loss | None = None
) -> tuple[Watch, dict[str, Mark] | None]:
    """A saved watch and, if it follows a log, its marks there."""
    try:
        record = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        record = None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{path} is not a whole state file of a watch. Name one, or a new file.")
    if record.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {record.get('version')!r}, and this riskcert reads "
            f"{VERSION}. Upgrade riskcert."
        )
    if record.get("checksum") != _checksum(record.get("watch")):
        raise InputError(f"{path} is damaged, or was edited. Restore it from a copy.")
    content = _unpacked(record["watch"])
    settings = content["settings"]
    if loss is not None:
        if loss.name != settings.loss:
            raise InputError(f"{path} watches the loss {settings.loss!r}, not {loss.name!r}.")
        settings = replace(settings, loss=loss)
    watch = Watch(**vars(settings), burn_in=content["burn_in"])
    watch.state = content["state"] and replace(content["state"], settings=settings)
    return watch, content["marks"]


def plain_settings(settings: Settings) -> Settings:
    """The settings in one spelling, fit to be saved and compared."""

    def each(convert: Any, values: Any) -> Any:
        return None if values is None else tuple(map(convert, values))

    return replace(
        settings,
        loss=as_loss(settings.loss).name,
        support=each(float, settings.support),
        target_range=each(float, settings.target_range),
        classes=each(canonical, settings.classes),
    )


def _checksum(packed: Any) -> str:
    return hashlib.sha256(json.dumps(packed).encode()).hexdigest()


def _packed(value: Any) -> Any:
    """Plain JSON. An object has one key, which names the type of what it holds."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) in _RECORDS.values():
        names = getattr(value, "_fields", None) or [field.name for field in fields(value)]
        return {type(value).__name__: {name: _packed(getattr(value, name)) for name in names}}
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]}
    if isinstance(value, Mapping):
        return {"mapping": _packed(tuple(value.items()))}
    if isinstance(value, frozenset):
        return {"set": sorted(value)}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    return list(map(_packed, value)) if isinstance(value, tuple) else value


def _unpacked(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_unpacked, value)) if isinstance(value, list) else value
    ((kind, content),) = value.items()
    if kind in _RECORDS:
        return _RECORDS[kind](**{name: _unpacked(item) for name, item in content.items()})
    if kind == "array":
        dtype, shape, data = content
        return np.frombuffer(base64.b64decode(data), dtype).reshape(shape)
    return {"mapping": dict, "set": frozenset, "float": float}[kind](_unpacked(content))
