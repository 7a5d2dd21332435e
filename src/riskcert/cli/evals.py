"""`riskcert evals`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from riskcert.cli import gate as g
from riskcert.cli import options as o
from riskcert.cli.holdout import source_name
from riskcert.core.errors import InputError
from riskcert.io.release import Origin


def _log_option(flag: str, help: str, metavar: str | None = None) -> Any:
    return o.in_panel("A harness's logs", flag, help=help, metavar=metavar)


LOGS: o.Declared = {
    "tasks": (
        list[str] | None,
        _log_option("--task", "A task, a group or a pattern such as 'mmlu_*'. Repeatable.", "T"),
        None,
    ),
    "score": (
        list[str] | None,
        _log_option(
            "--score", "The score to compare. If repeated, a task takes the first it has.", "S"
        ),
        None,
    ),
    "filter": (
        list[str] | None,
        _log_option("--filter", "A filter of lm-eval, or a reducer of Inspect. Repeatable.", "F"),
        None,
    ),
    "macro": (bool, _log_option("--macro", "Weigh tasks equally instead of pooling them."), False),
    "missing": (
        str,
        _log_option("--missing", "Count failed or absent samples as the worst case.", "worst"),
        "error",
    ),
}
_METRIC = o.rule_option(
    "--metric",
    "--loss",
    metavar="NAME",
    help="pass@K from repeats; or score (higher is better) or loss, where the logs do not say.",
)
OF_ITEM_SCORES: o.Declared = {
    name: o.SETTINGS[name]
    for name in ("require", "alpha", "margin", "relative_margin", "slice_margin", "accept")
}
_RANGES = {
    name: o.SETTINGS[name]
    for name in ("trim", "support", "max_change", "max_per", "max_group_size")
}
_RUN = "a folder or file from lm-eval, Inspect or promptfoo"


@o.taking(LOGS, {"metric": (str | None, _METRIC, None)}, OF_ITEM_SCORES, _RANGES)
def evals(
    old: Annotated[str, Argument(metavar="OLD", help=f"The incumbent's run: {_RUN}.")],
    new: Annotated[
        list[str], Argument(metavar="NEW", help="Each candidate's run, as PATH or NAME=PATH.")
    ],
    ledger_file: g.LedgerFile = None,
    holdout: g.HoldoutName = None,
    blind: g.Blind = False,
    unrelated: g.Unrelated = False,
    as_json: o.Json = False,
    report: g.Report = None,
    markdown: g.Markdown = None,
    out: g.Out = None,
    **options: Any,
) -> None:
    """Gate a language model straight from the logs of an evaluation harness.

    Exits 0 for a release, 1 for a retain, and 2 if anything went wrong.
    """
    from riskcert.io.evals import gate_runs, runs_of

    del options["config"]
    ledger = g.ledger_of(ledger_file, blind, holdout, unrelated)
    (_, incumbent), *candidates = named_runs([old, *new]).items()
    runs = runs_of(incumbent, dict(candidates))
    o.check_outputs([report, markdown, out, ledger_file], files_of(runs))
    decision = gate_runs(runs, ledger, holdout, **options)
    source = source_name([old, *new])
    g.write_outputs(decision, source, Origin(), report=report, markdown=markdown, out=out)
    g.announce(decision, as_json)


def named_runs(arguments: Sequence[str]) -> dict[str, str]:
    """Each run's path by its name, from arguments of the form PATH or NAME=PATH."""
    from riskcert.io.harness.suite import run_names

    given = [
        ("", text) if os.path.exists(text) or "=" not in text else tuple(text.split("=", 1))
        for text in arguments
    ]
    defaults = run_names([path for _, path in given])
    runs = {name or default: path for (name, path), default in zip(given, defaults, strict=True)}
    if len(runs) < len(given):
        raise InputError("Two runs have the same name.", "Name each one, as NAME=PATH.")
    return runs


def files_of(runs: Mapping[str, Sequence[Any]]) -> list[Path]:
    return [file for logs in runs.values() for log in logs for file in log.files]
