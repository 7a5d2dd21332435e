"""`rank_runs`: a leaderboard, straight from the logs of an evaluation harness."""

from collections.abc import Mapping, Sequence
from typing import Any

from riskcert.gating.rank import check_rankable, rank_table
from riskcert.gating.ranking import Ranking
from riskcert.io.harness.log import TaskLog
from riskcert.io.harness.runs import by_model, find_logs
from riskcert.io.harness.suite import Address, Suite, run_names


def rank_runs(runs: Address | Sequence[Address] | Mapping[str, Address], **options: Any) -> Ranking:
    """`rank` for the logs of lm-evaluation-harness, Inspect or promptfoo.

    Parameters
    ----------
    runs : list of paths, paths by name, or one path
        Each model's run, as `evals` takes one. A single folder or file may hold all the models.
    **options
        As for `evals`: `tasks`, `score`, `filter`, `macro`, `missing`, `metric`, `alpha`,
        `support`, `max_change` and `accept`.

    Returns
    -------
    Ranking

    Examples
    --------
    >>> import json, pathlib, tempfile
    >>> import riskcert as rc
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> for run, right in [("a", 80), ("b", 52), ("c", 50)]:
    ...     rows = (json.dumps({"doc_id": i, "acc": int(i < right)}) for i in range(100))
    ...     _ = (folder / f"{run}.jsonl").write_text("\\n".join(rows))
    >>> rc.rank_runs(sorted(folder.iterdir())).ranks
    {'a': (1, 1), 'b': (2, 3), 'c': (2, 3)}
    """
    return rank_logs(models_of(runs), **options)


def models_of(
    runs: Address | Sequence[Address] | Mapping[str, Address],
) -> dict[str, list[TaskLog]]:
    """The logs of each model, by its name."""
    if isinstance(runs, Mapping):
        return {str(name): find_logs(address) for name, address in runs.items()}
    listed: Sequence[Any] = (
        [runs] if isinstance(runs, str) or not isinstance(runs, Sequence) else runs
    )
    if len(listed) != 1:
        return dict(zip(run_names(listed), map(find_logs, listed), strict=True))
    models = by_model(find_logs(listed[0]))
    names = [logs[0].name for logs in models]
    if len(set(names) - {""}) < len(names):
        folders = [logs[0].files[0].parent for logs in models]
        apart = len(set(folders)) == len(folders)
        names = run_names(folders if apart else [logs[0].address for logs in models])
    return dict(zip(names, models, strict=True))


def rank_logs(runs: Mapping[str, Sequence[TaskLog]], **options: Any) -> Ranking:
    """`rank_runs` for logs that are already found."""
    check_rankable(len(runs), options)
    suite = Suite.read(runs, **options)
    items, names = suite.items, {name: f"the run {name}" for name in runs}
    values = {column: items.worst[name] for name, column in names.items()}
    at_best = {
        name: f"the best case of {name}"
        for name in runs
        if (items.best[name] != items.worst[name]).any()
    }
    values |= {column: items.best[name] for name, column in at_best.items()}
    columns = suite.columns(next(iter(names.values())), names, sliced=False)
    ranking = rank_table(suite.table(values), columns, suite.settings, at_best)
    return suite.explained(ranking, columns)
