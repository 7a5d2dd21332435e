"""The words for a draw of rows to label, and for a gate on labels that are not a plain sample."""

import math
from collections.abc import Mapping, Sequence

from riskcert.core.decision import Labelling
from riskcert.core.verdict import Listing
from riskcert.report.phrases import about, counted

_WAYS = {
    "select": "label the rows that select draws, in one round",
    "proxy": "have people score a random few, and a judge all of them",
    "order": "run the items in the order that select gives, and stop at a verdict",
}
JUDGED = (
    "The bounds are on people's scores, and the rows counted are those that people scored. The "
    "judge's scores of all the items only serve to narrow the bounds."
)
PICKED_AT_RANDOM = (
    "The items that people scored were picked at random, and each one that was picked was scored. "
    "The judge may be biased in any way, but was not tuned on these items."
)


def drawn(labelling: Labelling, stops: Sequence[int], seed: int, final: bool) -> str:
    """What was drawn, and what to do with it."""
    pool = f"a pool of {counted(labelling.pool, labelling.unit)}"
    if labelling.in_order:
        places = ", ".join(f"{stop:,}" for stop in stops)
        return (
            f"Put {counted(stops[-1])} from {pool} in order, with the seed {seed}. Take them in "
            f"that order, and gate as often as you like. A verdict can change after {places} rows."
        )
    new = stops[-1] - (stops[-2] if len(stops) > 1 else 0)
    total = f", {stops[-1]:,} in all," * (len(stops) > 1)
    return (
        f"Round {labelling.round}: drew {counted(new)}{total} from {pool}, with the seed {seed}. "
        f"Label every one of them. This round has {100 * labelling.alpha_share:.3g}% of alpha"
        f"{', and is the last' * final}."
    )


def notes(labelling: Labelling, level_unknown: bool, settled: bool) -> tuple[str, ...]:
    """What a verdict on a selection's labels adds to its findings."""
    said = [
        f"These are the labels of {counted(labelling.drawn, labelling.unit)} drawn from a pool of "
        f"{labelling.pool:,}, by the end of round {labelling.round}. The confidence is for all the "
        "rounds together, and the estimates allow for how the rows were drawn."
    ]
    if level_unknown:
        said.append(
            "Rows were drawn for how much the models differ on them, so the labels show the "
            "change, and not how good either model is."
        )
    if labelling.missing:
        said.append(f"{counted(labelling.missing)} had no label, and counted as their worst case.")
    if labelling.next_size and labelling.in_order:
        said.append(
            f"This is not yet a verdict. Go on to {counted(labelling.next_size, labelling.unit)}, "
            "and gate again."
        )
    elif labelling.next_size:
        more = counted(labelling.next_size - labelling.drawn, f"more {labelling.unit}")
        said.append(f"This is not yet a verdict. `next_round` draws up to {more} to label.")
    elif not settled:
        said.append("No further round can change this.")
    return tuple(said)


def assumptions(seed: int, fresh: bool) -> tuple[str, ...]:
    """What a gate on a selection's labels takes on trust."""
    if fresh:
        draw = (
            f"This is the only draw from this pool for these models. Its seed, {seed}, was fresh."
        )
    else:
        draw = (
            f"The given seed {seed} is the only one tried on this pool. Either it was drawn at "
            "random, or the order of the pool is unrelated to its values."
        )
    return "The pool, and not only its labelled rows, is a sample of the population.", draw


def labels_listing(labels: Mapping[str, float], way: str, pool: int, grouped: bool) -> Listing:
    """A plan's forecasts for labels that are not a plain sample."""
    rows = [
        [
            name,
            about(size) if math.isfinite(size) else "over the pool",
            _WAYS[name],
        ]
        for name, size in labels.items()
    ]
    unit = "group" if grouped else "row"
    title = f"Labels needed {way}, with a pool of {counted(pool, unit)}"
    return Listing(title, ["way", f"{unit}s", "how"], rows)
