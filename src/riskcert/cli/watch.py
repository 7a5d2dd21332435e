"""`riskcert watch`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from riskcert.cli import options as o
from riskcert.cli.console import say
from riskcert.cli.gate import Markdown, Out, Report, announce, write_outputs
from riskcert.core.arguments import check_positive
from riskcert.core.errors import InputError
from riskcert.io.progress import progress
from riskcert.io.release import Origin
from riskcert.report.phrases import interval_cells

if TYPE_CHECKING:
    from riskcert.io.log.catching_up import CaughtUp, Log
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
Follow = Annotated[bool, _log_option("--follow", "Keep looking until there is a verdict.")]
Every = Annotated[
    float, _log_option("--every", "The time between looks with --follow (10).", "SECONDS")
]
Complete = Annotated[
    bool, _log_option("--complete", "Count the last group, and a last line that has no end.")
]
Id = Annotated[
    str | None, o.column_option("--id", help="Row ids. With them the log may be rotated.")
]
BurnIn = Annotated[
    int | None,
    o.range_option("--burn-in", metavar="N", help="The rows that only set the guard (100)."),
]


def watch(
    source: Source,
    incumbent: o.Incumbent,
    candidates: o.Candidates,
    loss: o.LossName,
    state: StateFile = None,
    follow: Follow = False,
    every: Every = 10.0,
    complete: Complete = False,
    target: o.Target = None,
    group: o.Group = None,
    slices: o.Slices = None,
    weight: o.Weight = None,
    id_column: Id = None,
    classes: o.Classes = None,
    blend: o.Blend = False,
    alpha: o.Alpha = 0.05,
    margin: o.Margin = 0.0,
    relative_margin: o.RelativeMargin = None,
    slice_margin: o.SliceMargin = None,
    guard: o.Guard = None,
    burn_in: BurnIn = None,
    support: o.Support = None,
    max_change: o.MaxChange = None,
    target_range: o.TargetRange = None,
    max_weight: o.MaxWeight = None,
    as_json: o.Json = False,
    report: Report = None,
    markdown: Markdown = None,
    out: Out = None,
) -> None:
    """Give a verdict on a growing log that stays valid however often you look.

    Exits 0 for "better", 1 for "worse" or "undecided", and 2 if anything went wrong.
    """
    from riskcert.io.log.catching_up import Log
    from riskcert.watching.watch import BURN_IN, Watch

    check_positive(every, "--every")
    if follow and complete:
        raise InputError("A log that is --complete does not grow, so there is nothing to --follow.")
    columns = o.columns_of(target, incumbent, candidates, group, slices, weight)
    log = Log(source=source, columns=columns, id_column=id_column, complete=complete)
    watcher = Watch(
        loss=loss,
        alpha=alpha,
        margin=margin,
        relative_margin=relative_margin,
        slice_margin=slice_margin,
        blend=blend,
        guard=guard,
        burn_in=BURN_IN if burn_in is None else burn_in,
        support=support,
        max_change=max_change,
        target_range=target_range,
        max_weight=max_weight,
        classes=o.class_list(classes),
    )
    o.check_outputs([state, report, markdown, out], log.files()[1].values())

    look, told = _look(log, watcher, state, None), -1
    while follow and not (latest := look.decision).stopped:
        if latest.n > told:
            estimate, lower, upper = interval_cells(latest.estimate, latest.lower, latest.upper)
            bounds = f"; change {estimate}, between {lower} and {upper}" * bool(latest.units)
            say(f"{latest.n:,} rows: undecided{bounds}", sys.stderr)
            told = latest.n
        time.sleep(every)
        look = _look(log, watcher, state, look)

    decision, name = look.decision, Path(source).name
    if look.waiting:
        say(f"Not counted yet: {'; '.join(look.waiting)}. If whole, add --complete.", sys.stderr)
    origin = Origin(incumbent=incumbent, weight=weight, columns=columns.names)
    write_outputs(decision, name, origin, report=report, markdown=markdown, out=out)
    announce(decision, as_json)


def _look(log: "Log", watcher: "Watch", state: Path | None, last: "CaughtUp | None") -> "CaughtUp":
    with progress() as shown:
        if state is None:
            return log.catch_up(watcher, last.marks if last else {}, shown)
        from riskcert.io.log.resuming import resume

        return resume(log, watcher, state, shown)
