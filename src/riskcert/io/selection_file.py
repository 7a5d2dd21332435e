"""Selection files: a draw of rows to label, with all that the gate on their labels needs."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import numpy as np

from riskcert.bounds.summary import Bulk, Summary
from riskcert.core.errors import InputError
from riskcert.data.columns import Columns
from riskcert.gating.select import next_round
from riskcert.gating.selection.rounds import Rounds
from riskcert.gating.selection.sampling import PriorityFloor, Sampling
from riskcert.gating.selection.selection import Selection, Stop
from riskcert.gating.settings import Settings
from riskcert.io.records import Format, checksum, write_line

_FORMAT = Format(
    "riskcert-selection", 1, "is not a selection file. Write one with `riskcert select --state`."
)
Path = str | os.PathLike[str]


def save_selection(
    selection: Selection, path: Path, origin: Mapping[str, Any] | None = None
) -> None:
    """Write a selection to a file, atomically, so that its labels can be gated later.

    Parameters
    ----------
    selection : Selection
        Its metrics must have been given by name. The file holds the drawn rows' predictions, so
        keep it from the people who label them.
    path : str or path
        Where to write it.
    origin : mapping, optional
        Anything else to keep in the file. The command line keeps the names of its columns there.

    Examples
    --------
    >>> import tempfile
    >>> import riskcert as rc
    >>> selection = rc.select(metric="score", support=(0, 1), ids=range(500), budget=50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rc.save_selection(selection, f"{folder}/selection.json")
    ...     rc.load_selection(f"{folder}/selection.json").ids == selection.ids
    True
    """
    settings, sampling = selection.settings, selection.sampling
    if not isinstance(settings.metric, str | None):
        raise InputError(
            "A selection for a metric of your own cannot be written to a file.",
            "Keep the selection in Python, or repeat it later from the same pool with its `seed`.",
        )
    body = {
        "seed": selection.seed,
        "fresh": selection.fresh,
        "rounds": asdict(selection.rounds),
        "ends": [[rows, units, repr(cutoff)] for rows, units, cutoff in selection.ends],
        "columns": asdict(selection.columns),
        "settings": {each.name: getattr(settings, each.name) for each in fields(Settings)},
        "sampling": asdict(sampling) | {"cutoff": repr(sampling.cutoff)},
        "class_names": selection.class_names,
        "origin": origin or {},
        "rows": selection.rows,
        "ids": selection.ids,
        "labels": {name: c for name, c in selection.cells.items() if c.dtype == object},
        "numbers": {name: c for name, c in selection.cells.items() if c.dtype != object},
    }
    body = json.loads(json.dumps(body, default=_plain))
    write_line(path, json.dumps(_FORMAT.stamped({"checksum": checksum(body), "selection": body})))


def load_selection(path: Path) -> Selection:
    """Read a file that `save_selection` or `riskcert select` wrote.

    Parameters
    ----------
    path : str or path
        A file that was changed in any way since is refused.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import tempfile
    >>> import riskcert as rc
    >>> selection = rc.select(metric="score", support=(0, 1), ids=range(500), budget=50)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rc.save_selection(selection, f"{folder}/selection.json")
    ...     rc.load_selection(f"{folder}/selection.json").stops
    [50]
    """
    return read_selection(path)[0]


def read_selection(path: Path) -> tuple[Selection, dict[str, Any]]:
    """The selection in a file, and its `origin`."""
    record = _FORMAT.read(path)
    if record.get("checksum") != checksum(body := record.get("selection")):
        raise InputError(
            f"{path} is damaged, or was edited. Its draw and its settings are part of the proof.",
            "Restore the file as it was written.",
            where=str(path),
        )
    try:
        return _selection(body), body["origin"]  # type: ignore[arg-type, index]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was edited: {error!r}.", where=str(path)) from None


def _selection(body: dict[str, Any]) -> Selection:
    saved = body["sampling"]
    sampling = saved | {
        "cutoff": float(saved["cutoff"]),
        "covers": {name: PriorityFloor(*cover) for name, cover in saved["covers"].items()},
        "judged": {key: _summary(**summary) for key, summary in saved["judged"].items()},
        **{k: {int(i): v for i, v in saved[k].items()} for k in ("limits", "fallback_shares")},
    }
    cells = {name: np.array(values, dtype=object) for name, values in body["labels"].items()}
    cells |= {name: np.array(values, dtype=float) for name, values in body["numbers"].items()}
    return Selection(
        rows=np.array(body["rows"], dtype=np.intp),
        ids=body["ids"],
        seed=body["seed"],
        fresh=body["fresh"],
        rounds=Rounds(**body["rounds"]),
        ends=[Stop(rows, units, float(cutoff)) for rows, units, cutoff in body["ends"]],
        columns=Columns(**body["columns"] | {"proxies": tuple(body["columns"]["proxies"])}),
        settings=Settings(**body["settings"]),
        sampling=Sampling(**sampling),
        cells=cells,
        class_names=body["class_names"],
        redraw=partial(next_round, None, None),
    )


def _summary(values: Any, counts: Any, bulk: Any, crowd: float) -> Summary:
    bulk = bulk and Bulk(**bulk | {"sums": np.array(bulk["sums"])})
    return Summary(np.array(values, dtype=float), np.array(counts, dtype=float), bulk, crowd)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
