"""From a pool to a `Selection`, for its first round and for each further one."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from riskcert.core.errors import InputError
from riskcert.core.seeds import seed_of
from riskcert.core.types import Ints, Seed
from riskcert.data.columns import Columns
from riskcert.data.table import Table
from riskcert.gating.checking import check_sources
from riskcert.gating.selection.checks import check_drawn_predictions
from riskcert.gating.selection.draw import Draw
from riskcert.gating.selection.policy import interests_of
from riskcert.gating.selection.pool import pool_policy
from riskcert.gating.selection.reading import PRIORITY
from riskcert.gating.selection.rounds import MOST_DRAWN, Rounds
from riskcert.gating.selection.selection import Selection, Stop
from riskcert.gating.settings import Settings
from riskcert.metrics.base import TRIM_REMEDY
from riskcert.metrics.losses.base import SteepLoss

Keys = Callable[[Ints], tuple[list[str], Mapping[str, Sequence[str]]]]
"""Gives the ids of the pool's rows at some positions, and by column their groups and any other
values that may cluster them, all as text."""


def first_round(
    table: Table,
    columns: Columns,
    settings: Settings,
    rounds: Rounds,
    steer: bool,
    rng: Seed,
    keys: Keys,
) -> Selection:
    """`riskcert.select` for a pool from any source."""
    if steer and not columns.proxies:
        raise InputError("`steer` follows a judge's scores.", "Give them as `proxy`.")
    if columns.proxies and rounds.budget is None:
        raise InputError("With `proxy`, say how many items people will score.", "Give a `budget`.")
    return _drawn(table, columns, settings, rounds, steer, seed_of(rng), rng is None, keys, 1)


def drawn_again(selection: Selection, table: Table, keys: Keys) -> Selection:
    """The selection's next round. The pool must be the same, so the earlier rows come first."""
    if selection.is_last or selection.rounds.budget is None:
        raise InputError(
            "This selection has no further round: its `rounds` or its pool's rows are used up.",
            "Keep the incumbent, or select from a pool of new rows.",
        )
    steer = selection.sampling.steered_by is not None
    given = selection.columns, selection.settings, selection.rounds, steer
    later = _drawn(table, *given, selection.seed, selection.fresh, keys, selection.round + 1)
    count, before = len(selection.rows), selection.sampling
    same = later.sampling.pool == before.pool and later.ids[:count] == list(selection.ids)
    shared = selection.cells.keys() & later.cells.keys()
    if not (same and all(_alike(later.cells[k][:count], selection.cells[k]) for k in shared)):
        raise InputError(
            "This is not the pool that the selection was drawn from, or its rows have changed.",
            "Give the same rows, in the same order.",
        )
    return later


def _drawn(
    table: Table,
    columns: Columns,
    settings: Settings,
    rounds: Rounds,
    steer: bool,
    seed: int,
    fresh: bool,
    keys: Keys,
    number: int,
) -> Selection:
    try:
        policy = pool_policy(table, columns, settings)
    except InputError as error:
        raise error.replace(remedies=tuple(r for r in error.remedies if r != TRIM_REMEDY)) from None
    if isinstance(guard := policy.setup.guard, SteepLoss):  # Ask before labels are paid for.
        targets = guard.possible_targets(policy.setup.target_range)
        guard.max_loss_change(np.ones(1), np.ones(1), targets)
    columns, interests = policy.columns, interests_of(policy, "`select`")
    if columns.target is not None:
        check_sources(table, policy)
    wanted = MOST_DRAWN if rounds.budget is None else min(rounds.size(number), MOST_DRAWN)
    stream = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    draw = Draw(policy=policy, interests=interests, stream=stream, steer=steer).designed(table)
    drawn, sampling = draw.take(table, wanted)
    if not sampling.drawn:
        raise InputError(
            f"No label could tell the models apart in {policy.main.title}: they agree on all the "
            f"{sampling.pool:,} rows of the pool that may be drawn.",
            "Check that each model's own predictions were given, and any `threshold`.",
        )
    if sampling.drawn == MOST_DRAWN and math.isfinite(sampling.cutoff):
        raise InputError(f"A selection holds fewer than {MOST_DRAWN:,} rows.", "Give a `budget`.")

    positions, firsts = drawn.places["position"], drawn.places["first"]
    units = np.cumsum(np.diff(firsts, prepend=-1) != 0) - 1
    cutoffs, ends = np.append(drawn.units["key"], sampling.cutoff), []
    for each in range(1, 1 + (number if rounds.budget else rounds.last(sampling.drawn))):
        count = min(rounds.size(each), sampling.drawn)
        ends.append(Stop(int(np.searchsorted(units, count)), count, float(cutoffs[count])))
    cells = {**drawn.cells, PRIORITY: drawn.units["priority"][units]}
    if rounds.budget:  # In the pool's order, a round's labels line up even if a filter found them.
        order = np.lexsort((positions, np.searchsorted([e.units for e in ends], units, "right")))
        positions, cells = positions[order], {name: each[order] for name, each in cells.items()}
    ids, clusters = keys(positions)
    if len(set(ids)) < len(ids):
        raise InputError(
            f"The id {Counter(ids).most_common(1)[0][0]!r} belongs to several rows, so their "
            "labels could not be told apart.",
            "Give `ids` that differ from row to row.",
        )
    cells |= {name: np.array(values, dtype=object) for name, values in clusters.items()}
    check_drawn_predictions(cells, policy)
    models = columns.models if columns.target else ()
    return Selection(
        rows=positions,
        ids=ids,
        seed=seed,
        fresh=fresh,
        rounds=rounds,
        ends=ends,
        columns=columns,
        settings=settings,
        sampling=sampling,
        cells=cells,
        class_names={name: names for name in models if (names := table.class_names(name))},
    )


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape or object in (first.dtype, second.dtype):
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=1e-9, atol=0)
