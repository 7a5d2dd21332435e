"""`riskcert gate`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from riskcert.cli import Retained
from riskcert.cli import options as o
from riskcert.cli.console import in_flags, say
from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.data.table import Table
from riskcert.gating.decision import PredictionDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import Settings
from riskcert.io.progress import progress
from riskcert.io.release import Origin, save_release
from riskcert.report.html import figure_of, write_page
from riskcert.report.markdown import write_markdown

Report = Annotated[Path | None, o.output_option("--report", help="Write an HTML report.")]
Markdown = Annotated[
    Path | None, o.output_option("--markdown", help="Write a summary for a pull request.")
]
Out = Annotated[Path | None, o.output_option("--out", help="Write a release file, for apply.")]
Scheduler = Annotated[
    str | None,
    o.output_option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler, or local."),
]
LedgerFile = Annotated[
    Path | None,
    o.reuse_option(
        "--ledger", metavar="FILE", help="Share one alpha among all attempts on this holdout."
    ),
]
HoldoutName = Annotated[
    str | None,
    o.reuse_option(
        "--holdout",
        metavar="NAME",
        help="The holdout's name in the ledger, if --id cannot tell it.",
    ),
]
Blind = Annotated[
    bool,
    o.reuse_option(
        "--blind", help="Show only pass or fail, so that later candidates may respond to it."
    ),
]


def gate(
    files: o.Files,
    incumbent: o.Incumbent,
    candidates: o.Candidates,
    loss: o.LossName,
    target: o.Target = None,
    group: o.Group = None,
    slices: o.Slices = None,
    weight: o.Weight = None,
    id_column: o.Id = None,
    classes: o.Classes = None,
    blend: o.Blend = False,
    alpha: o.Alpha = 0.05,
    margin: o.Margin = 0.0,
    relative_margin: o.RelativeMargin = None,
    slice_margin: o.SliceMargin = None,
    guard: o.Guard = None,
    support: o.Support = None,
    max_change: o.MaxChange = None,
    target_range: o.TargetRange = None,
    max_weight: o.MaxWeight = None,
    ledger_file: LedgerFile = None,
    holdout: HoldoutName = None,
    blind: Blind = False,
    as_json: o.Json = False,
    report: Report = None,
    markdown: Markdown = None,
    out: Out = None,
    scheduler: Scheduler = None,
) -> None:
    """Release the best update that a holdout proves better, or keep the incumbent.

    Exits 0 for a release, 1 for a retain, and 2 if anything went wrong.
    """
    from riskcert.io.tables import open_table
    from riskcert.io.tables.paths import list_files

    columns = o.columns_of(target, incumbent, candidates, group, slices, weight)
    settings = Settings.among(locals() | {"classes": o.class_list(classes)})
    settings.check(columns)
    outputs = [report, markdown, out, ledger_file]
    if ledger_file is None and (blind or holdout is not None):
        raise InputError(
            f"{'--blind' if blind else '--holdout'} needs a ledger: add --ledger FILE."
        )
    ledger = None
    if ledger_file is not None:
        from riskcert.ledger.ledger import Ledger

        ledger = Ledger(ledger_file, blind=blind)
        settings = ledger.checked(columns, settings, id_column, holdout)

    with ExitStack() as stack:
        # Which passes run depends on the evidence, so a blind gate reports no progress.
        shown = None if blind else stack.enter_context(progress())
        o.check_outputs(outputs, [path for file in files for path in list_files(file).paths])
        read = partial(
            open_table, files, columns.names, id_column=id_column, group=group, progress=shown
        )
        table = ledger.shielded(read) if ledger else read()
        rows: Table = table
        if scheduler is not None:
            from riskcert.dask import on_scheduler

            rows = stack.enter_context(on_scheduler(table, scheduler))
        decision: PredictionDecision
        if ledger:
            decision = ledger.gate_table(rows, columns, settings, id_column, holdout)
        else:
            decision = gate_table(rows, columns, settings)
        fingerprint = table.fingerprint(columns.names) if out and not blind else None

    source = ", ".join(Path(file).name for file in files)
    origin = Origin(
        incumbent=incumbent, weight=weight, columns=columns.names, fingerprint=fingerprint
    )
    write_outputs(decision, source, origin, report=report, markdown=markdown, out=out)
    announce(decision, as_json)


def write_outputs(
    decision: PredictionDecision,
    source: str,
    origin: Origin,
    *,
    report: Path | None,
    markdown: Path | None,
    out: Path | None,
) -> None:
    """Write whichever of a decision's files were asked for. `source` names the rows."""
    if report:
        write_page(decision.verdict().reworded(in_flags), figure_of(decision), report, source)
    if markdown:
        write_markdown(decision.verdict().reworded(in_flags), markdown, source)
    if out:
        save_release(decision, out, origin)


def announce(decision: PredictionDecision, as_json: bool) -> None:
    """Print a decision, and end the command with its exit code."""
    if as_json:
        record = decision.to_dict()
        record["assumptions"] = list(map(in_flags, record["assumptions"]))
        if "ledger" in record:
            record["ledger"]["notes"] = list(map(in_flags, record["ledger"]["notes"]))
        say(to_json(record))
    else:
        say(str(decision.verdict().reworded(in_flags)))
    if not decision.released:
        raise Retained
