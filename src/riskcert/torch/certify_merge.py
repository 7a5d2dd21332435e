"""`certify_merge`: search on some rows, certify on the others. See docs/proofs/merge.md."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import nn

from riskcert.core.arguments import check_finite
from riskcert.core.decision import CandidateBounds
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints, Seed
from riskcert.data.labels import factorize
from riskcert.gating.decision import GateDecision
from riskcert.gating.gate import holdout as as_table
from riskcert.gating.gate import named
from riskcert.gating.gate_table import gate_table
from riskcert.gating.settings import MOST_CANDIDATES, Settings
from riskcert.metrics.losses import Loss
from riskcert.torch.batches import Forward, standard_forward
from riskcert.torch.capped_loss import CappedLoss
from riskcert.torch.decision import MergeDecision
from riskcert.torch.evaluator import LossEvaluator, Part
from riskcert.torch.fine_tunes import by_name
from riskcert.torch.holdout import Holdout, as_holdout
from riskcert.torch.merging import MergeBuilder
from riskcert.torch.own_loss import RowLoss
from riskcert.torch.running import Report, check_model, own_randomness, reporting
from riskcert.torch.search import SCALES, MergeSearch, Weights

MOST_FINE_TUNES = 256
_SEARCH_SHARE, _MOST_SEARCH_UNITS = 0.2, 10_000
# With one fine-tune, sharing alpha among a few scales costs fewer rows than a search does.
_FEW_SCALES, _MOST_UNSEARCHED_UNITS = (1.0, 0.5, 0.25, 0.125), 100_000
_UNDEFINED = CandidateBounds(estimate=math.nan, lower=-math.inf, upper=math.inf, proved=False)


@torch.inference_mode(False)
def certify_merge(
    base: nn.Module,
    fine_tunes: Any,
    data: Any,
    loss: str | Loss | RowLoss = "zero_one",
    *,
    cap: float | None = None,
    support: Sequence[float] | None = None,
    alpha: float = 0.05,
    margin: float = 0.0,
    relative_margin: float | None = None,
    method: str = "soup",
    scales: Sequence[float] | None = None,
    search: Any = None,
    weights: Sequence[Any] | None = None,
    groups: Any = None,
    slices: Any = None,
    slice_margin: float | None = None,
    forward: Forward = standard_forward,
    rng: Seed = 0,
    progress: bool | Report = True,
) -> MergeDecision:
    """Find a merge base + Σ weight·(fine-tune − base), and release it if it is proved better.

    Guarantee: with probability at least 1 - alpha, the population risk of the merge minus that of
    `base`, both in evaluation mode, is at most `upper` (docs/proofs/merge.md).
    Checked: each row counts once; no row both searches and certifies; losses stay in range.
    Assumed: rows (or groups) are i.i.d., in any order; no model or setting was chosen with them.

    Args:
        base: The incumbent. It is never changed; a copy is run on the same device.
        fine_tunes: One fine-tune, a list, or a mapping by name. Each is a module, a state dict,
            the path of safetensors, a `Delta` or a `Lora`.
        data: The holdout: a `DataLoader`, a `Dataset`, (inputs, targets), or iterable batches.
        loss: A name, a `Loss`, or a function of (output, target) with one value per row.
        cap: Certify the loss lowered to at most this value.
        support: A range that the loss can never leave.
        alpha: The probability that the guarantee fails.
        margin: The improvement to prove.
        relative_margin: The same as a share of the base's risk.
        method: "soup", whose weights sum to a scale, or "task_arithmetic", where the largest is it.
        scales: The scales to try.
        search: The share or number of rows that choose the merge, or other data to choose it on.
            By default a fifth; one fine-tune has its few scales tested on all rows instead.
        weights: Merges to test as they are on all rows, with no search. They share alpha.
        groups: The sampling unit of each row of the data set, where rows are not independent.
        slices: As in `riskcert.gate`, with one value per row of the data set.
        slice_margin: A margin that every slice must be proved to meet.
        forward: Maps (model, batch) to (output, target), for batches of another shape.
        rng: Seeds the split.
        progress: Report long work on standard error, or to a function of (stage, done, total).
    """
    check_model(base)
    criterion = CappedLoss(loss, cap, support)
    settings = Settings(
        loss="loss",
        support=criterion.range,
        alpha=alpha,
        margin=margin,
        relative_margin=relative_margin,
        slice_margin=slice_margin,
    )
    given = by_name(fine_tunes)
    names = list(given)
    if not 0 < len(names) <= MOST_FINE_TUNES:
        raise InputError(f"A merge takes from 1 to {MOST_FINE_TUNES} fine-tunes, not {len(names)}.")
    few = scales if scales is not None else _FEW_SCALES
    if weights is None:
        scales = _scales(method, scales, settings)
    elif search is not None or scales is not None:
        raise InputError("`weights` are tested as they are, so leave out `search` and `scales`.")
    merges = [] if weights is None else _listed(weights, names)
    if slice_margin is not None and slices is None:
        raise InputError("`slice_margin` needs `slices`.")

    with reporting(progress) as report, own_randomness(base):
        bench, holdout = MergeBuilder(base, given, None), as_holdout(data, report)
        if not (search is None or isinstance(search, Real)):
            search = as_holdout(search, report, "search")
        units = np.arange(holdout.n)
        if groups is not None:
            units = factorize(holdout.column(groups, "`groups`"), "`groups`").codes
        cuts = {} if slices is None else named(slices, "slice")
        cuts = {name: holdout.column(cut, f"The slice {name!r}") for name, cut in cuts.items()}
        meter = LossEvaluator(bench, criterion, forward, report)
        meter.inspect(holdout)
        rows, search_rows, tried = np.arange(holdout.n), 0, {}
        alone = len(names) == 1 and search is None and len(few) <= len(_FEW_SCALES)
        if scales is not None and alone and units.max() < _MOST_UNSEARCHED_UNITS:
            merges = _listed(few, names)
        elif scales is not None:
            searching, searching_units, rows = _divide(holdout, units, search, rng, report)
            finder = MergeSearch(
                changes=_changes(meter, searching, searching_units),
                count=len(names),
                method=method,
                scales=scales,
                certifying=len(np.unique(units[rows])),
                alpha=alpha,
                width=criterion.range.width,
            )
            merges, search_rows = [finder.run()], int(searching.counted.sum())
            tried = {merge: float(changes[0].mean()) for merge, changes in finder.tried.items()}
        part = Part(holdout, rows)
        before = meter.base_losses(part, "Certifying: the base model")[0]
        after = [
            meter.losses(merge, part, f"Certifying: merge {number} of {len(merges)}")[0]
            for number, merge in enumerate(merges, 1)
        ]
    criterion.classes.refuse_misreadings()
    rows = rows[part.counted]
    grouping = None if groups is None else units[rows]
    gated = _gate(before, after, grouping, {name: v[rows] for name, v in cuts.items()}, settings)

    def shares(merge: Weights) -> dict[str, float]:
        return {name: weight for name, weight in zip(names, merge, strict=True) if weight}

    considered = merges[int(next(iter(gated.considered))) if gated else 0]
    released = gated is not None and gated.released
    bounds = gated.candidates if gated else {}
    reported = gated or _UNDEFINED
    return MergeDecision(
        released=released,
        estimate=reported.estimate,
        lower=reported.lower,
        upper=reported.upper,
        alpha=alpha,
        margin=gated.margin if gated else margin,
        n=len(rows),
        assumptions=_assumptions(groups is not None, holdout, search, criterion),
        model=bench.build(considered if released else [0.0] * len(names)),
        considered=shares(considered),
        tested=[(shares(m), bounds.get(str(i), _UNDEFINED)) for i, m in enumerate(merges)],
        searched=[(shares(merge), change) for merge, change in tried.items()],
        slices=gated.slices if gated else (),
        quantity=criterion.quantity + " per group" * (groups is not None),
        incumbent_risk=gated.incumbent_risk if gated else float(before.mean()),
        search_rows=search_rows,
        forward_rows=meter.forward_rows,
        rows_needed=gated.rows_needed if gated else math.inf,
    )


def _gate(
    before: Floats, after: list[Floats], groups: Ints | None, slices: Any, settings: Settings
) -> GateDecision | None:
    """Gate the merges, by number. One with a NaN loss is out, and its share is not reused."""
    defined = {str(i): losses for i, losses in enumerate(after) if not np.isnan(losses).any()}
    if not defined:
        return None
    settings = replace(settings, alpha=settings.alpha * len(defined) / len(after))
    return gate_table(*as_table(None, before, defined, groups, slices or None), settings)


def _assumptions(
    grouped: bool, holdout: Holdout, search: Any, criterion: CappedLoss
) -> tuple[str, ...]:
    sampling = (
        "Groups are independent draws from the population, and weigh equally."
        if grouped
        else "Rows are independent draws from the population. If they are not, give `groups`."
    )
    logits = criterion.from_logits and not criterion.classes.probabilities
    return (
        sampling,
        "No model was trained or chosen on this holdout, and no setting either.",
        *["The search data share no row or group with the holdout."] * isinstance(search, Holdout),
        *holdout.assumptions,
        "A row's loss does not depend on the other rows of its batch, or on its padding.",
        *criterion.assumptions,
        *["The model's outputs are logits."] * logits,
    )


def _divide(
    holdout: Holdout, units: Ints, search: Any, rng: Seed, report: Report
) -> tuple[Part, Ints, Ints]:
    """The search rows, the unit of each, and the certifying rows."""
    if isinstance(search, Holdout):
        if search.shares_rows_with(holdout):
            raise InputError(
                "`search` shares rows with the holdout, so a merge fitted to their noise could "
                "pass. Leave `search` out, and the holdout is divided safely."
            )
        return Part(search, np.arange(search.n)), np.arange(search.n), np.arange(holdout.n)
    total = int(units.max()) + 1
    if search is None:
        size = min(math.ceil(_SEARCH_SHARE * total), _MOST_SEARCH_UNITS)
    else:
        share = float(search) / holdout.n if isinstance(search, Integral) else float(search)
        size = max(round(share * total), 1) if 0 < share < 1 else 0
    if not 0 < size < total:
        raise InputError(
            f"The holdout has {total:,} independent rows or groups, which search={search!r} cannot "
            "divide. Give a share between 0 and 1, a smaller number of rows, or `weights`."
        )
    searches = (holdout.shuffler(rng, report).permutation(total) < size)[units]
    rows = np.flatnonzero(searches)
    return Part(holdout, rows), units[rows], np.flatnonzero(~searches)


def _changes(meter: LossEvaluator, part: Part, units: Ints) -> Callable[[Weights], Floats]:
    before = meter.base_losses(part, "Searching: the base model", guided=True)
    codes, numbers = np.unique(units[part.counted], return_inverse=True)[1], count(1)

    def changes(weights: Weights) -> Floats:
        after = meter.losses(weights, part, f"Searching: merge {next(numbers)}", guided=True)
        return np.array([np.bincount(codes, row) for row in after - before]) / np.bincount(codes)

    return changes


def _scales(method: str, scales: Sequence[float] | None, settings: Settings) -> Sequence[float]:
    if method not in SCALES:
        raise InputError(
            f"Unknown method {method!r}. Choose from {', '.join(SCALES)}; with one fine-tune, "
            "either is an interpolation or a LoRA scale."
        )
    if (settings.relative_margin or settings.margin) < 0:
        raise InputError(
            "A negative margin cannot go with a search: a tiny weight of anything would pass. "
            "List the merges to test in `weights`."
        )
    chosen = SCALES[method] if scales is None else tuple(map(float, scales))
    if not chosen or not all(scale and math.isfinite(scale) for scale in chosen):
        raise InputError(f"`scales` must be finite numbers other than zero, not {scales!r}.")
    return chosen


def _listed(weights: Any, names: list[str]) -> list[Weights]:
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
