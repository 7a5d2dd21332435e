"""One look at a log, from a state file and back to it."""

import copy
import os
from pathlib import Path

from filelock import FileLock

from riskcert.core.errors import InputError
from riskcert.io.log.catching_up import CaughtUp, WatchedLog
from riskcert.io.tables import Progress
from riskcert.io.watch_format import SETTINGS
from riskcert.io.watch_state import read_state, save_watch
from riskcert.watching.watch import Watch


def resume(log: WatchedLog, new: Watch, path: Path, progress: Progress) -> CaughtUp:
    """Count the log's new rows into the watch saved at `path`, or into a copy of `new`.

    The rows and the marks that say they were counted are saved in one atomic write, before any
    verdict is shown. Runs that share the file take turns.
    """
    with FileLock(f"{os.path.realpath(path)}.lock"):
        watch, marks = read_state(path) if path.exists() else (copy.copy(new), {})
        if marks is None:
            raise InputError(
                f"{path} was saved from Python, so it does not say which rows of a log it has "
                "counted.",
                "Go on with it there, or name a new state file.",
            )
        if not (watch.state and (watch.state.rows or watch.state.waiting)):
            watch = copy.copy(new)  # No row has bound it to its settings yet.
        watch.accept(*new.settings.accept)
        _refuse_changes(watch, new, path)
        if new.settings.average == "groups":
            watch.weigh_groups_equally()
        look = log.catch_up(watch, marks, progress)
        if look.marks != marks or log.labels is not None:
            save_watch(watch, path, look.marks)
        return look


def _refuse_changes(saved: Watch, asked: Watch, path: Path) -> None:
    old, new = (SETTINGS.write(w.settings) | {"burn_in": w.burn_in} for w in (saved, asked))
    for each in (old, new):  # Neither of these changes what is measured.
        each |= {"accept": None, "average": each["average"] or "groups"}
    if changes := [f"{k} was {old[k]}, now {new[k]}" for k in old if old[k] != new[k]]:
        raise InputError(
            f"The settings differ from those saved in {path}: {'; '.join(changes)}. A verdict is "
            "valid only for settings fixed beforehand.",
            "Keep them, or start a new watch on new rows.",
        )
