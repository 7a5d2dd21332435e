"""`riskcert watch`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from riskcert.cli import options as o
from riskcert.cli.console import say
from riskcert.cli.gate import Markdown, Out, Report, announce, write_outputs
from riskcert.cli.holdout import HoldoutOptions
from riskcert.core.arguments import check_positive
from riskcert.core.errors import InputError
from riskcert.io.progress import progress
from riskcert.report.phrases import interval_cells

if TYPE_CHECKING:
    from riskcert.io.log.catching_up import CaughtUp, WatchedLog
    from riskcert.watching.watch import Watch


def _log_option(flag: str, help: str, metavar: str | None = None) -> Any:
    return o.in_panel("The log", flag, help=help, metavar=metavar)


Source = Annotated[
    str,
    Argument(
        metavar="LOG", help="A growing CSV, TSV, JSON Lines or Parquet file, a folder or a glob."
    ),
]
StateFile = Annotated[
    Path | None, _log_option("--state", "Resume from this file, and save to it.", "FILE")
]
LabelLog = Annotated[
    str | None,
    _log_option("--labels", "A log of labels that arrive late, joined by --id.", "FILE"),
]
Follow = Annotated[bool, _log_option("--follow", "Keep looking until there is a verdict.")]
Every = Annotated[
    float, _log_option("--every", "The time between looks with --follow (10).", "SECONDS")
]
Complete = Annotated[
    bool, _log_option("--complete", "Count the last group, and a last line that has no end.")
]
BurnIn = Annotated[
    int | None,
    o.range_option("--burn-in", metavar="N", help="The rows that only set the guard (100)."),
]


@o.taking(o.COLUMNS, o.SETTINGS)
def watch(
    source: Source,
    state: StateFile = None,
    labels: LabelLog = None,
    follow: Follow = False,
    every: Every = 10.0,
    complete: Complete = False,
    burn_in: BurnIn = None,
    as_json: o.Json = False,
    report: Report = None,
    markdown: Markdown = None,
    out: Out = None,
    **options: Any,
) -> None:
    """Give a verdict on a growing log that stays valid however often you look.

    Exits 0 for "better", 1 for "worse" or "undecided", and 2 if anything went wrong.
    """
    from riskcert.io.log.catching_up import WatchedLog
    from riskcert.watching.watch import BURN_IN, Watch

    check_positive(every, "--every")
    if follow and complete:
        raise InputError("A log that is --complete does not grow, so there is nothing to --follow.")
    given = HoldoutOptions([source], options)
    log = WatchedLog(
        source=source,
        columns=given.columns,
        id_column=given.id_column,
        labels=labels,
        complete=complete,
        layout=given.layout,
        scores=given.scores,
    )
    watcher = Watch(burn_in=BURN_IN if burn_in is None else burn_in, **vars(given.settings))
    o.check_outputs([state, report, markdown, out], log.paths())

    look, told = _look(log, watcher, state, None), -1
    while follow and not (latest := look.decision).stopped:
        if latest.n + latest.waiting != told:
            ends = [latest.estimate, latest.lower, latest.upper]
            if latest.higher_is_better:
                ends = [0.0 - latest.estimate, -latest.upper, -latest.lower]
            estimate, lower, upper = interval_cells(*ends)
            bounds = f"; change {estimate}, between {lower} and {upper}" * bool(latest.units)
            late = f"; {latest.waiting:,} waiting for labels" * bool(latest.waiting)
            say(f"{latest.n:,} rows: undecided{bounds}{late}", sys.stderr)
            told = latest.n + latest.waiting
        time.sleep(every)
        look = _look(log, watcher, state, look)

    decision = given.stated(look.decision)
    if look.waiting:
        say(f"Not counted yet: {'; '.join(look.waiting)}. If whole, add --complete.", sys.stderr)
    write_outputs(decision, given.source, given.origin(), report=report, markdown=markdown, out=out)
    announce(decision, as_json)


def _look(
    log: "WatchedLog", watcher: "Watch", state: Path | None, last: "CaughtUp | None"
) -> "CaughtUp":
    with progress() as shown:
        if state is None:
            return log.catch_up(watcher, last.marks if last else {}, shown)
        from riskcert.io.log.resuming import resume

        return resume(log, watcher, state, shown)
