"""Saving a watch as a versioned JSON file, and resuming it. `watch_format` lists the keys."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from riskcert.core.errors import InputError
from riskcert.io.records import Format, write_line
from riskcert.io.watch_format import MARKS, SETTINGS, STATE, Mark
from riskcert.metrics.losses import Loss
from riskcert.watching.state import WatchState
from riskcert.watching.watch import Watch

_FORMAT = Format(
    "riskcert-watch", 1, "is not a whole state file of a watch. Name one, or a new file."
)


def save_watch(
    watch: Watch, path: str | os.PathLike[str], marks: Mapping[str, Mark] | None = None
) -> None:
    """Write a watch's state atomically. It holds sums and digests, and no rows."""
    content = {
        "settings": SETTINGS.write(watch.settings),
        "own_loss": not isinstance(watch.settings.metric, str),
        "burn_in": watch.burn_in,
        "state": STATE.write(watch.state),
        "marks": MARKS.write(marks),
    }
    record = _FORMAT.stamped({"checksum": _checksum(content), "watch": content})
    write_line(path, json.dumps(record))


def load_watch(path: str | os.PathLike[str], loss: Loss | None = None) -> Watch:
    """Resume a saved watch. One that was given a `Loss`, not a name, needs that `loss` again."""
    return read_state(path, loss)[0]


def read_state(
    path: str | os.PathLike[str], loss: Loss | None = None
) -> tuple[Watch, dict[str, Mark] | None]:
    """A saved watch and, if it follows a log, its marks there."""
    record = _FORMAT.read(path)
    if record.get("checksum") != _checksum(record.get("watch")):
        raise InputError(f"{path} is damaged, or was edited. Restore it from a copy.")
    content = record["watch"]
    settings = SETTINGS.read(content["settings"])
    if loss is not None:
        if loss.name != settings.metric:
            raise InputError(f"{path} watches the loss {settings.metric!r}, not {loss.name!r}.")
        settings = replace(settings, metric=loss)
    elif content["own_loss"]:
        raise InputError(
            f"{path} watches a loss of your own, {settings.metric!r}. Pass it to `load_watch`."
        )
    watch = Watch(**vars(settings), burn_in=content["burn_in"])
    if parts := STATE.read(content["state"]):
        watch.state = WatchState(settings=watch.settings, burn_in=watch.burn_in, **parts)
    return watch, MARKS.read(content["marks"])


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
