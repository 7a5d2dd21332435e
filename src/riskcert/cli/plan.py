"""`riskcert plan`."""

from pathlib import Path
from typing import Annotated, Any

from riskcert.cli import options as o
from riskcert.cli.console import show, verdict_of
from riskcert.cli.gate import Report
from riskcert.cli.holdout import HoldoutOptions
from riskcert.core.atomic import atomic_write
from riskcert.core.errors import InputError
from riskcert.io.progress import progress
from riskcert.report.html import write_page

Power = Annotated[
    float, o.rule_option("--power", metavar="P", help="The chance of a release to plan for (0.8).")
]
Pool = Annotated[
    int | None,
    o.in_panel(
        "Labelling", "--pool", metavar="N", help="Unlabelled rows to choose from (200,000)."
    ),
]
Plot = Annotated[
    Path | None, o.output_option("--plot", help="Draw power against rows, as PNG, SVG or PDF.")
]


@o.taking(o.COLUMNS, o.SETTINGS, o.PROXY)
def plan(
    files: o.Files,
    power: Power = 0.8,
    pool: Pool = None,
    as_json: o.Json = False,
    plot: Plot = None,
    report: Report = None,
    **options: Any,
) -> None:
    """Forecast, from a pilot file, how many rows a gate needs to release.

    Covers the candidate as it is, behind the guard, and as a blend. Exits 0, or 2 on an error.
    """
    from riskcert.gating.planning.plan import plan_table
    from riskcert.gating.selection.forecast import DEFAULT_POOL

    given = HoldoutOptions(files, options)
    columns, settings = given.columns, given.settings
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw {plot}. Give a name that ends in .png, .svg or .pdf.")
    with progress() as shown:
        table = given.open(shown)
        o.check_outputs([plot, report], table.paths)
        size = DEFAULT_POOL if pool is None else pool
        planned = plan_table(table, columns, settings, power, table.rows, size)

    figure = planned.plot() if plot or report else None
    if plot and figure:
        with atomic_write(plot) as file:
            figure.savefig(file, format=plot.suffix[1:].lower(), dpi=150)
    if report:
        write_page(verdict_of(planned), figure, report, given.source)
    show(planned, as_json)
