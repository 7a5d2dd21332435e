"""`riskcert rank`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from riskcert.cli import gate as g
from riskcert.cli import options as o
from riskcert.cli.console import show, verdict_of
from riskcert.cli.evals import LOGS, files_of, named_runs
from riskcert.cli.holdout import HoldoutOptions, input_paths, source_name
from riskcert.core.errors import AssumptionError, InputError
from riskcert.data.labels import few
from riskcert.report.html import write_page
from riskcert.report.markdown import write_markdown

if TYPE_CHECKING:
    from riskcert.gating.ranking import Ranking

Sources = Annotated[
    list[str],
    Argument(
        metavar="FILE|RUN",
        help="A table with a column for each model; a long one, with --model and --value; a file "
        "for each model, with --id; or runs of lm-eval, Inspect or promptfoo.",
    ),
]
_MODELS = o.column_option("--candidate", help="A model to rank. Repeatable; by default, all.")
_OF_A_GATE = ("incumbent", "slices", "require", "show", "blend", "guard")
_MARGINS = ("margin", "relative_margin", "slice_margin")
_OF_RUNS = (
    *LOGS,
    "metric",
    "alpha",
    "accept",
    "trim",
    "support",
    "max_change",
    "max_per",
    "max_group_size",
)
_OF_TABLES = ("y", "ids", "model_column", "value_column", "groups", "strata", "per", "by_position")


@o.taking(
    o.COLUMNS,
    {"candidates": (list[str] | None, _MODELS, None)},
    o.SETTINGS,
    LOGS,
    without=(*_OF_A_GATE, *_MARGINS),
)
def rank(
    files: Sources,
    as_json: o.Json = False,
    report: g.Report = None,
    markdown: g.Markdown = None,
    **options: Any,
) -> None:
    """Prove who is above whom among up to 100 models, with all claims true together.

    Exits 0 with a ranking, and 2 if anything went wrong.
    """
    del options["config"]
    outputs = [report, markdown]
    ranking = _of_runs(files, outputs, options) or _of_tables(files, outputs, options)
    verdict, source = verdict_of(ranking), source_name(files)
    if report:
        write_page(verdict, ranking.plot(), report, source)
    if markdown:
        write_markdown(verdict, markdown, source)
    show(ranking, as_json)


def _of_runs(
    files: Sequence[str], outputs: Sequence[Path | None], options: dict[str, Any]
) -> "Ranking | None":
    """None if the files are tables."""
    from riskcert.io.harness.runs import NoLogs
    from riskcert.io.rank_runs import models_of, rank_logs

    if any(options.get(name) for name in _OF_TABLES):
        return None
    try:
        runs = models_of(named_runs(files) if len(files) > 1 else files)
    except NoLogs:
        if options["metric"] and not _given(options, LOGS):
            return None
        raise
    if others := [name for name, value in options.items() if value and name not in _OF_RUNS]:
        raise InputError(f"`{others[0]}` is for tables, and these are a harness's logs.")
    o.check_outputs(outputs, files_of(runs))
    return rank_logs(runs, **{name: options[name] for name in _OF_RUNS})


def _of_tables(
    files: Sequence[str], outputs: Sequence[Path | None], options: dict[str, Any]
) -> "Ranking":
    from riskcert.gating.rank import check_rankable, rank_table
    from riskcert.io.progress import progress

    if given := _given(options, LOGS):
        raise InputError(
            f"`{given[0]}` is for a harness's logs, which take no options for columns."
        )
    o.check_outputs(outputs, input_paths(files))
    models = list(dict.fromkeys(options["candidates"] or _all_models(files, options)))
    check_rankable(len(models), options)
    holdout = HoldoutOptions(files, options | {"incumbent": models[0], "candidates": models})
    try:
        with progress() as shown:
            ranking = rank_table(holdout.open(shown), holdout.columns, holdout.settings)
    except AssumptionError as error:
        if not error.where or options["candidates"] or options["model_column"]:
            raise
        taken = f"If some of {few(models)} are not models, name the models with --candidate."
        raise error.replace(remedies=(taken, *error.remedies)) from None
    return holdout.stated(ranking)


def _all_models(files: Sequence[str], options: dict[str, Any]) -> list[str]:
    from riskcert.io.tables import model_names

    roles = ("y", "groups", "sample_weight", "per", "strata", "value_column")
    claimed = [*filter(None, map(options.get, roles)), *(options["ids"] or ())]
    where = HoldoutOptions(files, options).where
    return model_names(files, model=options["model_column"], where=where, claimed=claimed)


def _given(options: dict[str, Any], declared: o.Declared) -> list[str]:
    return [name for name, (*_, default) in declared.items() if options[name] not in (default, [])]
