"""Reading the arguments of `certify_merge` that say which merges to try, and on which rows."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from riskcert.bands.shuffle import Shuffle
from riskcert.core.arguments import check_finite
from riskcert.core.errors import InputError
from riskcert.core.types import Ints
from riskcert.gating.settings import MOST_CANDIDATES
from riskcert.torch.evaluator import HoldoutPart
from riskcert.torch.holdout import Holdout
from riskcert.torch.search import SCALES, Weights

_SEARCH_SHARE, _MOST_SEARCH_UNITS = 0.2, 10_000


def divide(
    holdout: Holdout, units: Ints, search: Any, shuffle: Shuffle
) -> tuple[HoldoutPart, Ints, Ints]:
    """The search rows, the unit of every row of their holdout, and the certifying rows."""
    if isinstance(search, Holdout):
        if search.shares_rows_with(holdout):
            raise InputError(
                "`search` shares rows with the holdout, so a merge fitted to their noise could "
                "pass.",
                "Leave `search` out, and the holdout is divided safely.",
            )
        return HoldoutPart(search, np.arange(search.n)), np.arange(search.n), np.arange(holdout.n)
    total = int(units.max()) + 1
    if search is None:
        size = min(math.ceil(_SEARCH_SHARE * total), _MOST_SEARCH_UNITS)
    else:
        share = float(search) / holdout.n if isinstance(search, Integral) else float(search)
        size = max(round(share * total), 1) if 0 < share < 1 else 0
    if not 0 < size < total:
        raise InputError(
            f"The holdout has {total:,} independent rows or groups, which search={search!r} cannot "
            "divide.",
            "Give a share between 0 and 1, a smaller number of rows, or `weights`.",
        )
    searches = (shuffle.generator().permutation(total) < size)[units]
    return HoldoutPart(holdout, np.flatnonzero(searches)), units, np.flatnonzero(~searches)


def scales_to_search(method: str, scales: Sequence[float] | None) -> Sequence[float]:
    if method not in SCALES:
        raise InputError(
            f"Unknown method {method!r}.",
            f"Choose from {', '.join(SCALES)}. With one fine-tune, either is an interpolation or "
            "a LoRA scale.",
        )
    chosen = SCALES[method] if scales is None else tuple(map(float, scales))
    if not chosen or not all(scale and math.isfinite(scale) for scale in chosen):
        raise InputError(f"`scales` must be finite numbers other than zero, not {scales!r}.")
    return chosen


def listed_merges(weights: Any, names: list[str]) -> list[Weights]:
    merges: dict[Weights, None] = {}
    for entry in [weights] if isinstance(weights, Mapping | Real) else weights:
        if isinstance(entry, Mapping):
            if strangers := [name for name in entry if str(name) not in names]:
                raise InputError(f"`weights` names {strangers[0]!r}, not among {names}.")
            entry = [{str(k): v for k, v in entry.items()}.get(name, 0.0) for name in names]
        merge = tuple(np.asarray(entry, dtype=float).ravel().tolist())
        if len(merge) != len(names):
            raise InputError(
                f"`weights` is a list of merges, each with a weight for every one of {names} or a "
                f"mapping by name, but one entry is {entry!r}."
            )
        check_finite(sum(merge), "Each weight")
        if any(merge):
            merges[merge] = None
    if not 0 < len(merges) <= MOST_CANDIDATES:
        raise InputError(
            f"`weights` must list from 1 to {MOST_CANDIDATES:,} merges other than the base model "
            f"itself, not {len(merges):,}."
        )
    return list(merges)
