"""--config: a command's options from a TOML file, so that a policy can be kept in a repository."""

import tomllib
from pathlib import Path
from typing import Any

from typer import Context

from riskcert.core.errors import InputError

_PLURALS = {"candidates": "candidate", "slices": "slice", "groups": "group", "ids": "id"}
_OF_A_GATE = (
    "report",
    "markdown",
    "out",
    "json",
    "ledger",
    "holdout",
    "blind",
    "unrelated",
    "scheduler",
)
"""One file may serve several commands, so those that lack these options pass over them."""


def read_config(context: Context, path: Path | None) -> Path | None:
    """Make the file's values the command's defaults. A key is a flag without its dashes."""
    if path is None:
        return None
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the options in {path}: {error}.", where=str(path)) from None
    options = {flag.lstrip("-"): each for each in context.command.params for flag in each.opts}
    defaults: dict[str, Any] = {}
    for key, value in values.items():
        option = options.get(_PLURALS.get(key, key.replace("_", "-")))
        if option is None and key in _OF_A_GATE:
            continue
        if option is None or option.name == "config":
            raise InputError(
                f"{path} sets {key!r}, which is not an option of riskcert {context.info_name}.",
                "Write each key as its flag without the dashes, outside any [section].",
                where=str(path),
            )
        if option.name in defaults:
            raise InputError(f"{path} sets {option.opts[0]} twice.", where=str(path))
        defaults[str(option.name)] = _as_typed(value, option, f"{key!r} in {path}")
    context.default_map = defaults
    return path


def _as_typed(value: Any, option: Any, what: str) -> Any:
    """The value as it would be typed after the flag, so that both are converted alike."""
    if isinstance(value, dict) and option.name == "threshold":
        value = [f"{name}={each}" for name, each in value.items()]
    items = [str(each) for each in (value if isinstance(value, list) else [value])]
    if option.name == "classes":
        return ",".join(items)
    if not isinstance(value, dict) and (option.multiple or option.nargs != 1):
        return items
    if isinstance(value, dict | list):
        raise InputError(f"{what} takes one value, not {value!r}.")
    return items[0]
