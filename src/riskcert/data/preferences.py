"""Head-to-head judgments: a column that names the winner, read as two columns of scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.core.arguments import as_texts
from riskcert.core.errors import InputError
from riskcert.core.types import Floats
from riskcert.data.arrays import as_column
from riskcert.data.columns import distinct
from riskcert.data.labels import canonical, class_key, factorize
from riskcert.data.table import Chunk, Labels, Request, T, Table

_TIES = ("tie", "draw", "both", "neither", "equal", "tie (bothbad)", "both_bad")


def are_preferences(metric: object, require: Any, target: object) -> bool:
    """A win rate has no true values, so a target beside it holds the winners."""
    texts = [metric, *as_texts(require)]
    return target is not None and any(str(t).strip().lower().startswith("win_rate") for t in texts)


def the_two(incumbent: object, candidates: Any) -> tuple[str, str]:
    """The names under which the judgments know the incumbent and the candidate."""
    names = [incumbent, *(candidates if isinstance(candidates, list | tuple) else [candidates])]
    if len(names) != 2 or not all(map(np.isscalar, names)) or len(set(map(class_key, names))) < 2:
        raise InputError(
            "For a win rate, `y` holds each judgment's winner, so the incumbent and the one "
            "candidate must be two of its names.",
            "Give those two names.",
            "To compare the models' own scores row by row, leave out `y`.",
        )
    return canonical(names[0]), canonical(names[1])


def as_scores(winners: Any, incumbent: object, candidate: Any) -> tuple[Floats, dict[str, Floats]]:
    """The incumbent's and the candidate's columns, for winners that are held in Python."""
    old, new = the_two(incumbent, candidate)
    shares = wins(factorize(as_column(winners, "y"), "y"), old, new, "row {}".format)
    return shares, {new: 1 - shares}


def wins(winners: Labels, model: str, rival: str, locate: Callable[[int], str]) -> Floats:
    """How far each judgment favours a model over its rival, from 0 to 1.

    A judgment names the winner or says "tie". If the names are numbers, it may lie between them.
    """
    known = dict.fromkeys(_TIES, 0.5) | {class_key(model): 1.0, class_key(rival): 0.0}

    def share(label: str) -> float:
        try:
            between = (float(label) - float(rival)) / (float(model) - float(rival))
        except (ValueError, ZeroDivisionError):
            between = math.nan
        return known.get(class_key(label), between)

    shares = np.array(list(map(share, winners.levels)))[winners.codes]
    if (unknown := np.flatnonzero(~((shares >= 0) & (shares <= 1)))).size:
        where = locate(int(unknown[0]))
        raise InputError(
            f"The winner at {where} is {winners.levels[winners.codes[unknown[0]]]!r}, which is "
            f"neither {model!r}, {rival!r} nor a tie.",
            "Name the incumbent and the candidate as the judgments do, and write a tie as 'tie'.",
            "If the judge failed there, judge that pair again or count it for the incumbent.",
            where=where,
        )
    return shares


@dataclass(frozen=True)
class PreferenceTable:
    """A table with a column for each of two `models`, made from its column of `winners`."""

    table: Any
    winners: str
    models: tuple[str, str]

    def is_numeric(self, column: str) -> bool:
        return column in self.models or self.table.is_numeric(column)

    def width(self, column: str) -> int | None:
        return None if column in self.models else self.table.width(column)

    def class_names(self, column: str) -> tuple[str, ...] | None:
        return None

    def fold(
        self, request: Request, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        stored = replace(
            request,
            numbers=tuple(name for name in request.numbers if name not in self.models),
            labels=distinct(*request.labels, self.winners),
        )
        return self.table.fold(
            stored, partial(_scored, self.winners, self.models, summarize), merge
        )

    def fingerprint(self, columns: tuple[str, ...]) -> str:
        return self.table.fingerprint([name for name in columns if name not in self.models])

    def copied_files(self) -> Any:
        return self.table.copied_files()

    def cluster_columns(self) -> Any:
        return self.table.cluster_columns()

    def sampled_by(self, column: str) -> Table:
        return replace(self, table=self.table.sampled_by(column))


def _scored(
    winners: str, models: tuple[str, str], summarize: Callable[[Chunk], T], chunk: Chunk
) -> T:
    first = wins(chunk.labels[winners], *models, chunk.locate)
    scores = {models[0]: first, models[1]: 1 - first}
    return summarize(replace(chunk, numbers={**chunk.numbers, **scores}))
