"""`riskcert gate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from riskcert.cli import Retained
from riskcert.cli import options as o
from riskcert.cli.console import in_flags, say
from riskcert.data.table import Table
from riskcert.decisions.gate.procedure import gate_table
from riskcert.decisions.gate.result import PredictionDecision
from riskcert.decisions.gate.settings import Settings
from riskcert.io.json_text import to_json
from riskcert.io.progress import progress
from riskcert.io.release import Origin, save_release
from riskcert.report.html import write_page

Report = Annotated[Path | None, o.output_option("--report", help="Write an HTML report.")]
Out = Annotated[Path | None, o.output_option("--out", help="Write a release file, for apply.")]
Scheduler = Annotated[
    str | None,
    o.output_option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler, or local."),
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
    as_json: o.Json = False,
    report: Report = None,
    out: Out = None,
    scheduler: Scheduler = None,
) -> None:
    """Release the best update that a holdout proves better, or keep the incumbent.

    Exits 0 for a release, 1 for a retain, and 2 if anything went wrong.
    """
    from riskcert.io.tables import open_table

    columns = o.columns_of(target, incumbent, candidates, group, slices, weight)
    settings = Settings(
        loss=loss,
        alpha=alpha,
        margin=margin,
        relative_margin=relative_margin,
        slice_margin=slice_margin,
        blend=blend,
        guard=guard,
        support=support,
        max_change=max_change,
        target_range=target_range,
        max_weight=max_weight,
        classes=o.class_list(classes),
    )
    settings.check(columns)
    with ExitStack() as stack:
        shown = stack.enter_context(progress())
        table = open_table(files, columns.names, id_column=id_column, group=group, progress=shown)
        o.check_outputs([report, out], table.paths)
        rows: Table = table
        if scheduler is not None:
            from riskcert.dask import on_scheduler

            rows = stack.enter_context(on_scheduler(table, scheduler))
        decision = gate_table(rows, columns, settings)
        fingerprint = table.fingerprint(columns.names) if out else None

    if report:
        verdict = decision.verdict().reworded(in_flags)
        write_page(verdict, decision.plot(), report, ", ".join(Path(file).name for file in files))
    if out:
        origin = Origin(incumbent=incumbent, weight=weight, fingerprint=fingerprint)
        save_release(decision, out, origin)
    announce(decision, as_json)


def announce(decision: PredictionDecision, as_json: bool) -> None:
    """Print a decision, and end the command with its exit code."""
    if as_json:
        record = decision.to_dict()
        say(to_json(record | {"assumptions": list(map(in_flags, record["assumptions"]))}))
    else:
        say(str(decision.verdict().reworded(in_flags)))
    if not decision.released:
        raise Retained
