"""`riskcert select`, and `riskcert gate --selection` on the labels of its rows."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from riskcert.cli import options as o
from riskcert.cli.console import in_flags, say
from riskcert.cli.holdout import HoldoutOptions
from riskcert.core.errors import InputError
from riskcert.core.json_text import to_json
from riskcert.gating.decision import GateDecision
from riskcert.io.progress import progress

if TYPE_CHECKING:
    from riskcert.ledger.ledger import Ledger

_LABEL = "label"
_NOT_FOR_A_POOL = ("strata", "trim", "show", "where", "model_column", "value_column")
_KNOWN_LATER = ("y", "ids", "classes", "positive", "accept")
"""What a gate may still be told, because it says only how to read the labels."""


def _option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return o.in_panel("Labelling", *flags, help=help, metavar=metavar)


SelectionFile = Annotated[
    Path | None,
    _option(
        "--selection",
        metavar="FILE",
        help="Gate the labels of the rows that select drew, one FILE for each round. Its state "
        "file holds the predictions and the settings.",
    ),
]
Missing = Annotated[
    str | None,
    _option(
        "--missing", metavar="worst", help="Count a drawn row with no label as its worst case."
    ),
]
Out = Annotated[Path, o.output_option("--out", help="The rows to label, as CSV or xlsx.")]
State = Annotated[Path, o.output_option("--state", help="The draw. Keep it for gate --selection.")]
Budget = Annotated[
    int | None,
    _option(
        "--budget",
        metavar="N",
        help="The rows, or groups, to label first. Without it, all are put in an order in which "
        "you may stop early.",
    ),
]
MostRounds = Annotated[
    int | None,
    _option("--rounds", metavar="K", help="At most K rounds of N rows. By default rounds double."),
]
NextRound = Annotated[
    bool, _option("--next-round", help="Draw the next round of the selection in --state.")
]
Steer = Annotated[
    bool, _option("--steer", help="Favour the items on which the judge sees a change.")
]
Seed = Annotated[int | None, _option("--seed", metavar="S", help="By default it is fresh.")]
Shown = Annotated[
    bool, _option("--show-predictions", help="Let those who label see the models' predictions.")
]


@o.taking(o.COLUMNS, o.SETTINGS, o.PROXY, o.MODELS_IF_NO_SELECTION, without=_NOT_FOR_A_POOL)
def select(
    files: o.Files,
    out: Out,
    state: State,
    budget: Budget = None,
    rounds: MostRounds = None,
    next_round: NextRound = False,
    steer: Steer = False,
    seed: Seed = None,
    show_predictions: Shown = False,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Draw the rows of an unlabelled pool whose labels say most about which model is better.

    For per-item scores, --incumbent and --candidate name the columns to fill in. Exits 0, or 2 on
    an error.
    """
    from riskcert.gating.selection.drawing import drawn_again, first_round
    from riskcert.gating.selection.pool import target_kind
    from riskcert.gating.selection.rounds import Rounds
    from riskcert.io.labelling import PoolFile
    from riskcert.io.selection_file import read_selection, save_selection
    from riskcert.io.tables import open_table

    options |= {"budget": budget, "rounds": rounds, "steer": steer, "seed": seed}
    earlier = None
    if next_round:
        earlier, stored = read_selection(state)
        options = _as_fixed(options, stored, state)
    _refuse_to_replace(out, None if next_round else state)
    given = HoldoutOptions(files, options)
    if given.id_column is None:
        raise InputError("Labels come back by id.", "Name the pool's id column with --id.")
    columns, settings = given.columns, given.settings
    per_item = target_kind(settings) == "none"
    to_fill = columns.models if per_item else [columns.target or _LABEL]
    needed = [name for name in columns.names if name not in to_fill]
    with progress() as shown:
        table = open_table(
            files,
            needed,
            id_column=given.id_column,
            group=columns.group,
            scores=per_item and given.scores,
            claimed=to_fill,
            progress=shown,
            **given.layout,
        )
        o.check_outputs([out, state], table.paths)
        if not (per_item or columns.target) and table.sources[0].find(_LABEL):
            raise InputError(
                f"The pool already has a column {_LABEL!r}, which could be taken for the labels.",
                "Name the column that the labels will go in with --target.",
            )
        pool = PoolFile(table, given.id_column, columns.group)
        if earlier:
            selection = drawn_again(earlier, table, pool.keys)
        else:
            columns = replace(columns, target=None if per_item else to_fill[0])
            schedule = Rounds(budget, rounds)
            selection = first_round(table, columns, settings, schedule, steer, seed, pool.keys)
    hidden = () if show_predictions else (*columns.models, *columns.proxies)
    pool.write(selection, out, to_fill, hidden)
    save_selection(selection, state, options | {"config": None})
    if as_json:
        record = {"rows": len(selection.new_rows), "stops": selection.stops, "seed": selection.seed}
        say(to_json(record | asdict(selection.labelling) | {"draw": selection.name}))
        return
    files_so_far = "EARLIER_ROUNDS... " * bool(earlier) + str(out)
    say(in_flags(str(selection)))
    say(f"Fill in {' and '.join(map(repr, to_fill))} in {out}, and then run:")
    say(f"  riskcert gate {files_so_far} --selection {state}")


def gate_selection(
    files: Sequence[str],
    state: Path,
    options: Mapping[str, Any],
    missing: str | None,
    ledger: "Ledger | None",
    holdout: str | None,
) -> tuple[GateDecision, HoldoutOptions]:
    """The decision on the labels in these files, and the options that the selection fixed."""
    from riskcert.io.labelling import read_labels
    from riskcert.io.selection_file import read_selection

    selection, stored = read_selection(state)
    if not stored:
        raise InputError(
            f"{state} was saved from Python, so it does not name the columns of any file.",
            "Gate its labels in Python, after `load_selection`.",
        )
    given = HoldoutOptions(files, _as_fixed(options, stored, state, _KNOWN_LATER))
    columns, per_item = selection.columns, selection.columns.target is None
    ours = columns.models if per_item else (str(columns.target),)
    theirs = ours if per_item else (given.options["y"] or _LABEL,)
    scores = per_item and given.scores
    ids, cells = read_labels(files, selection, str(given.id_column), theirs, scores)
    stated = {name: getattr(given.settings, name) for name in ("classes", "positive", "accept")}
    labels = dict(zip(ours, cells, strict=True))
    return selection.gate_columns(labels, ids, missing or "error", stated, ledger, holdout), given


def _as_fixed(
    options: Mapping[str, Any], stored: Mapping[str, Any], state: Path, free: Collection[str] = ()
) -> dict[str, Any]:
    """The options that a selection was drawn with. Flags may repeat them, but not change them."""
    fixed, declared = dict(stored), o.COLUMNS | o.SETTINGS | o.MODELS_IF_NO_SELECTION
    for name, value in json.loads(json.dumps(options, default=str)).items():
        default = declared[name][2] if name in declared else None
        unset = value == default if name in declared else value is None or value is False
        if name == "config" or unset or value == [] or value == stored.get(name):
            continue
        if name not in free:
            raise InputError(
                f"`{name}` is not as it was when the rows in {state} were drawn. "
                "The draw and its settings are part of the proof.",
                "Leave it out: the state file holds it.",
                "Select again, from rows whose labels you have not seen.",
            )
        fixed[name] = value
    return fixed


def _refuse_to_replace(out: Path, state: Path | None) -> None:
    if state is not None and state.exists():
        raise InputError(
            f"{state} already exists. Drawing again until a draw looks good would break the proof.",
            "To go on labelling, add --next-round.",
            "For other models or another pool, give another --state.",
        )
    if out.exists():
        raise InputError(f"{out} already exists, and may hold labels.", "Give another --out.")
