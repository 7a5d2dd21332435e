"""`riskcert reproduce`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskcert.cli.console import say

if TYPE_CHECKING:
    from riskcert.paper.experiment.calibrated import Runs

DEFAULT_FOLDER = Path("riskcert-figures")


def reproduce(
    batch_size: Annotated[
        int | None,
        typer.Option(help="Run this batch size alone, and only the paper's three methods."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=2, help="Independent repetitions.")] = 12,
    out: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            help=f"Folder for the figures. A full run without --json uses {DEFAULT_FOLDER}.",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", metavar="", help="Print the means as JSON.")
    ] = False,
) -> None:
    """Rerun the paper's experiment, and show what its data give at a true 5% level."""
    from riskcert.paper.experiment import calibrated

    whole = batch_size is None
    shown = calibrated.TABLE_BATCH_SIZE if batch_size is None else batch_size
    if out is None and whole and not as_json:
        out = DEFAULT_FOLDER
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    results = calibrated.sweep(calibrated.BATCH_SIZES if whole else [shown], seeds)
    valid = {}
    if whole:
        from riskcert.paper.experiment import true_level

        valid = true_level.measure(seeds)
    (_print_json if as_json else _print_tables)(results, shown, valid)
    if out is not None:
        written = _save_figures(results, shown, out)
        say(f"Figures: {', '.join(written)}", sys.stderr if as_json else None)


def _print_json(results: "dict[int, Runs]", shown: int, valid: dict[str, Any]) -> None:
    from riskcert.core.json_text import to_json
    from riskcert.paper.experiment.hinge_task import over_seeds

    def means(measures: dict[str, Any]) -> dict[str, float]:
        return {key: float(values.mean()) for key, values in measures.items()}

    by_size = {
        size: {method: means(over_seeds(paths)) for method, paths in runs.items()}
        for size, runs in results.items()
    }
    extra = {"batch_sizes": by_size, "true_level": {name: means(m) for name, m in valid.items()}}
    say(to_json({**by_size[shown], **(extra if valid else {})}))


def _print_tables(results: "dict[int, Runs]", shown: int, valid: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from riskcert.paper.experiment import tables

    parts = [tables.comparison(results[shown], shown), tables.READING, tables.WARNING]
    if valid:
        parts += [tables.by_batch_size(results), tables.at_true_level(valid), tables.TRUE_LEVEL]
    console = Console(highlight=False, markup=False, color_system=None)
    for part in parts:
        renderable: Any = part
        if isinstance(part, tables.ResultTable):
            table = Table(
                *part.header, title=part.title, box=box.SIMPLE, padding=0, title_justify="left"
            )
            for row in part.rows:
                table.add_row(*row)
            renderable = table
        with console.capture() as text:
            console.print(renderable)
        say(text.get())


def _save_figures(results: "dict[int, Runs]", shown: int, folder: Path) -> list[str]:
    from riskcert.paper.experiment import figures

    drawn = {
        folder / "figure1.png": figures.batch_size_sweep(results),
        folder / "figure2.png": figures.mean_trajectories(results[shown], shown),
        folder / "figure3.png": figures.pathwise(results[shown], shown),
    }
    for path, figure in drawn.items():
        figure.savefig(path, dpi=150)
    return list(map(str, drawn))
