"""`riskcert gate`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from riskcert.cli import options as o
from riskcert.cli.console import COMMAND_LINE, Retained, show, verdict_of
from riskcert.cli.holdout import HoldoutOptions, input_paths
from riskcert.cli.select import Missing, SelectionFile, gate_selection
from riskcert.core.errors import InputError
from riskcert.data.table import Table
from riskcert.gating.decision import PredictionDecision
from riskcert.gating.gate_table import gate_table
from riskcert.io.progress import progress
from riskcert.io.release import Origin, save_release
from riskcert.report.html import figure_of, write_page
from riskcert.report.markdown import write_markdown

if TYPE_CHECKING:
    from riskcert.ledger.ledger import Ledger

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
Unrelated = Annotated[
    bool,
    o.reuse_option(
        "--unrelated", help="Declare that rows with a new --holdout name were never gated before."
    ),
]


@o.taking(o.COLUMNS, o.SETTINGS, o.PROXY, o.MODELS_IF_NO_SELECTION)
def gate(
    files: o.Files,
    selection: SelectionFile = None,
    missing: Missing = None,
    ledger_file: LedgerFile = None,
    holdout: HoldoutName = None,
    blind: Blind = False,
    unrelated: Unrelated = False,
    as_json: o.Json = False,
    report: Report = None,
    markdown: Markdown = None,
    out: Out = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> None:
    """Release the best update that a holdout proves better, or keep the incumbent.

    Exits 0 for a release, 1 for a retain, and 2 if anything went wrong.
    """
    ledger = ledger_of(ledger_file, blind, holdout, unrelated)
    outputs = [report, markdown, out, ledger_file]
    if selection is not None:
        o.check_outputs(outputs, [*input_paths(files), selection])
        drawn, given = gate_selection(files, selection, options, missing, ledger, holdout)
        write_outputs(
            drawn, given.source, given.origin(), report=report, markdown=markdown, out=out
        )
        announce(drawn, as_json)
        return
    if missing is not None:
        raise InputError("--missing is for the rows that select drew.", "Add --selection FILE.")
    given = HoldoutOptions(files, options)
    columns, settings, id_column = given.columns, given.settings, given.id_column
    settings.check(columns)
    if ledger:
        settings = ledger.checked(columns, settings, id_column, holdout)

    with ExitStack() as stack:
        # Which passes run depends on the evidence, so a blind gate reports no progress.
        shown = None if blind else stack.enter_context(progress())
        o.check_outputs(outputs, input_paths(files))
        read = partial(given.open, shown)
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
        fingerprint = table.fingerprint(columns.names) if (out or report) and not blind else None

    decision = given.stated(decision)
    write_outputs(
        decision, given.source, given.origin(fingerprint), report=report, markdown=markdown, out=out
    )
    announce(decision, as_json)


def ledger_of(
    path: Path | None, blind: bool, holdout: str | None, unrelated: bool
) -> "Ledger | None":
    """The ledger that the options ask for, if any."""
    if path is not None:
        from riskcert.ledger.ledger import Ledger

        return Ledger(path, blind=blind, unrelated=unrelated)
    if blind or unrelated or holdout is not None:
        flag = "--blind" if blind else "--unrelated" if unrelated else "--holdout"
        raise InputError(f"{flag} needs a ledger: add --ledger FILE.")
    return None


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
        facts = {"Data fingerprint": origin.fingerprint, "Command": COMMAND_LINE.get()}
        known = [(name, value) for name, value in facts.items() if value]
        write_page(verdict_of(decision), figure_of(decision), report, source, known)
    if markdown:
        write_markdown(verdict_of(decision), markdown, source)
    if out:
        save_release(decision, out, origin)


def announce(decision: PredictionDecision, as_json: bool) -> None:
    """Print a decision, and end the command with its exit code."""
    show(decision, as_json)
    if not decision.released:
        raise Retained
