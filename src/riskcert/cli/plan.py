"""`riskcert plan`."""

from pathlib import Path
from typing import Annotated

from riskcert.cli import options as o
from riskcert.cli.console import in_flags, say
from riskcert.cli.gate import Report
from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.gating.settings import Settings
from riskcert.io.progress import progress
from riskcert.report.html import write_page

Power = Annotated[
    float, o.rule_option("--power", metavar="P", help="The chance of a release to plan for (0.8).")
]
Plot = Annotated[
    Path | None, o.output_option("--plot", help="Draw power against rows, as PNG, SVG or PDF.")
]


def plan(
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
    power: Power = 0.8,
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
    plot: Plot = None,
    report: Report = None,
) -> None:
    """Forecast, from a pilot file, how many rows a gate needs to release.

    Covers the candidate as it is, behind the guard, and as a blend. Exits 0, or 2 on an error.
    """
    from riskcert.gating.planning.plan import plan_table
    from riskcert.io.tables import open_table

    columns = o.columns_of(target, incumbent, candidates, group, slices, weight)
    settings = Settings.among(locals() | {"classes": o.class_list(classes)})
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw {plot}. Give a name that ends in .png, .svg or .pdf.")
    with progress() as shown:
        table = open_table(files, columns.names, id_column=id_column, group=group, progress=shown)
        o.check_outputs([plot, report], table.paths)
        planned = plan_table(table, columns, settings, power, table.rows)

    verdict = planned.verdict().reworded(in_flags)
    figure = planned.plot() if plot or report else None
    if plot and figure:
        with atomic_write(plot) as file:
            figure.savefig(file, format=plot.suffix[1:].lower(), dpi=150)
    if report:
        write_page(verdict, figure, report, ", ".join(Path(file).name for file in files))
    reasons = {name: in_flags(reason) for name, reason in planned.unavailable.items()}
    say(to_json(planned.to_dict() | {"unavailable": reasons}) if as_json else str(verdict))
