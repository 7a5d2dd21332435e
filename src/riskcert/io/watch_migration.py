"""Version 1 of a watch's state, rewritten as version 2.

Version 1 knew one metric that is a mean, with its margins. Its bets and its levels are those that
such a watch still has, so the wealth carries over as it is. See docs/proofs/watch.md.
"""

from typing import Any

import numpy as np

from riskcert.data.spelling import spellings
from riskcert.io.watch_format import FLAGS, FLOATS

Json = dict[str, Any]


def from_version_1(content: Json) -> Json:
    settings, state = dict(content["settings"]), content["state"]
    settings["metric"] = settings.pop("loss")
    if state:
        state = {**state, "reading": _reading(state["reading"])}
        book = state.pop("book")
        state["evidence"] = book and _evidence(book, settings)
        if state["columns"]["group"] is not None:
            settings["average"] = "groups"
    return {**content, "settings": settings, "state": state}


def _reading(saved: Json) -> Json:
    """Text labels were sorted, and the watch goes on in that order."""
    kept = {key: value for key, value in saved.items() if key not in ("moments", "spellings")}
    digits = all(label.isdecimal() and len(label) == 1 for label in saved["classes"] or ())
    return {"stated": None if digits else saved["classes"]} | kept


def _evidence(book: Json, settings: Json) -> Json:
    design = {key: value for key, value in book["design"].items() if key != "ranges"}
    design["updates"] = [{"ray": u["ray"], "steps": u["sixteenths"]} for u in design["updates"]]
    overall = _criterion(book["overall"], -float(book["margin"]), -float(book["lenient_margin"]))
    overall |= {"gained": book["gained"], "harmed": book["harmed"]}
    criteria: list[Any] = [[[None, 0], overall]]
    rows: list[Any] = [[None, book["overall"]["rows"]]]
    margin = settings["slice_margin"]
    allowed = 0.0 - (margin or 0.0)
    for scope, saved in _respelled(book["slices"]):
        criteria.append([[scope, int(margin is not None)], _criterion(saved, allowed, allowed)])
        rows.append([scope, saved["rows"]])
    return {
        "design": design,
        "rows": rows,
        "units": book["overall"]["units"],
        "criteria": criteria,
        "has_released": book["stopped"],
    }


def _respelled(slices: list[Any]) -> list[tuple[list[str], Json]]:
    """The slices under today's spelling. Of several that are now one, the first goes on, and the
    others keep their old names and what was proved of them."""
    named: dict[tuple[str, str], Json] = {}
    values = spellings([value for (_, value), _ in slices])
    for ((column, old), saved), new in zip(slices, values, strict=True):
        taken = new != old and any(key == [column, new] for key, _ in slices)
        named[column, old if taken or (column, new) in named else str(new)] = saved
    return [(list(scope), saved) for scope, saved in named.items()]


def _criterion(saved: Json, least_allowed: float, most_allowed: float) -> Json:
    stream = {key: saved[key] for key in ("changes", "baseline", "units", "incumbent_total")}
    none = FLAGS.write(np.zeros(FLOATS.read(saved["lower"]).size, bool))
    return {
        "stream": {"mean": stream | {"denominators": saved["weights"]}},
        **{key: saved[key] for key in ("lower", "upper", "best_lower", "best_upper")},
        **dict.fromkeys(["gained", "harmed", "met", "missed"], none),
        "least_allowed": least_allowed,
        "most_allowed": most_allowed,
    }
