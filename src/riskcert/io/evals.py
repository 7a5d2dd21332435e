"""`evals`: the gate, straight from the logs of an evaluation harness."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from riskcert.core.errors import AssumptionError, InputError
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate_table import gate_table
from riskcert.gating.requirements import Requirement
from riskcert.io.harness.log import TaskLog
from riskcert.io.harness.runs import find_logs
from riskcert.io.harness.suite import Address, Names, Suite, item_keys, run_names


def evals(
    old: Address,
    new: Address | Sequence[Address] | Mapping[str, Address],
    *,
    tasks: Names = None,
    score: Names = None,
    filter: Names = None,
    macro: bool = False,
    missing: Literal["error", "worst"] = "error",
    ledger: Any = None,
    holdout: str | None = None,
    **options: Any,
) -> GateDecision:
    """Gate a language model on the logs of lm-evaluation-harness, Inspect or promptfoo.

    The logs supply the score, its direction and range, the items, their repeats and their tasks.
    An item counts once however often it was run, and each task is a slice.

    Parameters
    ----------
    old : path
        The incumbent's run: a folder or a file that the harness wrote. "FILE:PROVIDER" or
        "FILE:NUMBER" is one column of promptfoo's output.
    new : path, or several in a list or by name
        The candidates' runs.
    tasks : str or list of str, optional
        Tasks, groups of tasks, or patterns such as "mmlu_*". By default, all.
    score : str or list of str, optional
        The score, if the logs hold several. Given a list, a task takes the first that it has.
    filter : str or list of str, optional
        The filter of lm-evaluation-harness or the reducer of Inspect, if a task has several.
    macro : bool, default False
        Weigh the tasks equally. Otherwise their items are pooled.
    missing : "error" or "worst", default "error"
        What to do about failed samples, and items that a run lacks. "worst" takes the worst case
        for a release: the worst score for a candidate, and the best for the incumbent.
    ledger : Ledger, optional
        Share one alpha among all attempts on these items.
    holdout : str, optional
        The suite's name in the ledger.
    **options
        As for `gate`: `alpha`, `margin`, `relative_margin`, `slice_margin`, `require`, `trim`,
        `support`, `max_change`, `max_per`, `max_group_size` and `accept`. With `require` alone,
        no gain is needed. `metric` may be "pass@K", or "score" or "loss" to say that higher or
        lower is better.

    Returns
    -------
    GateDecision
        Its `n` counts items.

    Examples
    --------
    >>> import json, pathlib, tempfile
    >>> import riskcert as rc
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> for run, right in [("old", 50), ("new", 70)]:
    ...     rows = (json.dumps({"doc_id": i, "acc": int(i < right)}) for i in range(100))
    ...     _ = (folder / f"{run}.jsonl").write_text("\\n".join(rows))
    >>> decision = rc.evals(folder / "old.jsonl", folder / "new.jsonl")
    >>> decision.weights, decision.criteria[0].candidate
    ({'new': 1.0}, 0.7)
    """
    chosen = {"tasks": tasks, "score": score, "filter": filter, "macro": macro, "missing": missing}
    return gate_runs(runs_of(old, new), ledger, holdout, **chosen, **options)


def runs_of(
    old: Address, new: Address | Sequence[Address] | Mapping[str, Address]
) -> dict[str, list[TaskLog]]:
    """The logs of each model by its name, with the incumbent's first."""
    if not isinstance(new, Mapping):
        listed = [new] if isinstance(new, str | Path) or not isinstance(new, Sequence) else new
        new = dict(zip(run_names([old, *listed])[1:], listed, strict=True))
    incumbent = "the incumbent"
    if not new or incumbent in new:
        raise InputError(f"Give at least one new run, and call none of them {incumbent!r}.")
    return {name: find_logs(address) for name, address in {incumbent: old, **new}.items()}


def gate_runs(
    runs: Mapping[str, Sequence[TaskLog]], ledger: Any, holdout: str | None, **options: Any
) -> GateDecision:
    """`evals` for logs that are already found."""
    read = partial(Suite.read, runs, **options)
    suite = ledger.shielded(partial(_discreetly, read)) if ledger and ledger.blind else read()
    items, settings, (incumbent, *names) = suite.items, suite.settings, runs
    each_task = any(Requirement.parse(text).column for text in settings.require)
    sliced = len(set(items.tasks)) > 1 or each_task or settings.slice_margin is not None
    columns = suite.columns(incumbent, {name: f"the run {name}" for name in names}, sliced)
    models = {column: items.worst[name] for name, column in columns.candidates.items()}
    models[incumbent] = items.best[incumbent]
    if ledger is None:
        if holdout is not None:
            raise InputError("`holdout` names the suite in a ledger, so it needs a `ledger`.")
        return suite.explained(gate_table(suite.table(models), columns, settings), columns)
    table = suite.table(models, item=np.array(item_keys(items)))
    return suite.explained(ledger.gate_table(table, columns, settings, "item", holdout), columns)


def _discreetly(read: "partial[Suite]") -> Suite:
    """An error about the logs' tasks, names or items quotes no score, so blind mode may show it."""
    try:
        return read()
    except InputError as error:
        quotes_a_score = isinstance(error, AssumptionError) and error.where
        raise error.replace(discreet=None if quotes_a_score else str(error)) from None
