"""Saving a watch as a versioned JSON file, and resuming it. `watch_format` lists the keys."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace

from riskcert.core.errors import InputError
from riskcert.io.records import Format, checksum, write_line
from riskcert.io.watch_format import MARKS, SETTINGS, STATE, Mark
from riskcert.io.watch_migration import from_version_1
from riskcert.metrics.as_metric import MetricLike, as_metric
from riskcert.watching.state import WatchState
from riskcert.watching.watch import Watch

_FORMAT = Format(
    "riskcert-watch", 2, "is not a whole state file of a watch. Name one, or a new file.", (1,)
)


def save_watch(
    watch: Watch, path: str | os.PathLike[str], marks: Mapping[str, Mark] | None = None
) -> None:
    """Write a watch's state atomically, as a versioned file that later releases can resume.

    The file holds sums and digests. The only rows in it are those that wait for labels and, for
    the AUC, the labels and scores of the latest rows.

    Parameters
    ----------
    watch : Watch
        The watch to save.
    path : str or path-like
        The file to write.
    marks : mapping, optional
        How much of each file of a log was counted. Only the command line gives this.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import riskcert as rc
    >>> path, watch = pathlib.Path(tempfile.mkdtemp(), "watch.json"), rc.Watch("brier")
    >>> decision = watch.update([0, 1], [0.4, 0.6], [0.2, 0.9])
    >>> rc.save_watch(watch, path)
    >>> rc.load_watch(path).decision.n
    2
    """
    content = {
        "settings": SETTINGS.write(watch.settings),
        "own_loss": not isinstance(watch.settings.metric, str | None),
        "burn_in": watch.burn_in,
        "state": STATE.write(watch.state),
        "marks": MARKS.write(marks),
    }
    record = _FORMAT.stamped({"checksum": checksum(content), "watch": content})
    write_line(path, json.dumps(record))


def load_watch(path: str | os.PathLike[str], loss: MetricLike | None = None) -> Watch:
    """Resume a watch that this release, or an earlier one, saved.

    Parameters
    ----------
    path : str or path-like
        A file from `save_watch`, or the state file of ``riskcert watch``.
    loss : Metric, Loss or callable, optional
        The main metric again, if the watch was given an object and not a name.

    Returns
    -------
    Watch

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import riskcert as rc
    >>> path = pathlib.Path(tempfile.mkdtemp(), "watch.json")
    >>> rc.save_watch(rc.Watch("brier"), path)
    >>> rc.load_watch(path).update([0, 1], [0.4, 0.6], [0.2, 0.9]).outcome
    'undecided'
    """
    return read_state(path, loss)[0]


def read_state(
    path: str | os.PathLike[str], loss: MetricLike | None = None
) -> tuple[Watch, dict[str, Mark] | None]:
    """A saved watch and, if it follows a log, its marks there."""
    record = _FORMAT.read(path)
    if record.get("checksum") != checksum(record.get("watch")):
        raise InputError(f"{path} is damaged, or was edited.", "Restore it from a copy.")
    content = from_version_1(record["watch"]) if record["version"] == 1 else record["watch"]
    settings = SETTINGS.read(content["settings"])
    if loss is not None:
        if (name := as_metric(loss).name) != settings.metric:
            raise InputError(f"{path} watches the loss {settings.metric!r}, not {name!r}.")
        settings = replace(settings, metric=loss)
    elif content["own_loss"]:
        raise InputError(
            f"{path} watches a loss of your own, {settings.metric!r}.", "Pass it to `load_watch`."
        )
    watch = Watch(**vars(settings), burn_in=content["burn_in"])
    if parts := STATE.read(content["state"]):
        watch.state = WatchState(settings=watch.settings, burn_in=watch.burn_in, **parts)
    return watch, MARKS.read(content["marks"])
