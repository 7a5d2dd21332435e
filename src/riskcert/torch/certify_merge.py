"""`certify_merge`: search on some rows, certify on the others. See docs/proofs/merge.md."""

from collections.abc import Callable, Sequence
from itertools import count
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from riskcert.bands.shuffle import Shuffle
from riskcert.core.errors import InputError
from riskcert.core.types import Floats, Ints, Seed
from riskcert.data.labels import factorize
from riskcert.gating.holdout import named
from riskcert.metrics.losses import Loss
from riskcert.report.merge import merge_assumptions
from riskcert.torch.batches import Forward, standard_forward
from riskcert.torch.capped_loss import CappedLoss
from riskcert.torch.decision import MergeDecision
from riskcert.torch.evaluator import (
    HoldoutPart,
    LossEvaluator,
    RowLosses,
    aligned,
    check_incumbent,
)
from riskcert.torch.fine_tunes import by_name
from riskcert.torch.holdout import Holdout, as_holdout
from riskcert.torch.merge_arguments import divide, listed_merges, scales_to_search
from riskcert.torch.merge_gate import MergeGate
from riskcert.torch.merging import MergeBuilder
from riskcert.torch.own_loss import RowLoss
from riskcert.torch.running import Report, check_model, own_randomness, reporting
from riskcert.torch.search import MergeSearch, Weights

MOST_FINE_TUNES = 256
# With one fine-tune, sharing alpha among a few scales costs fewer rows than a search does.
_FEW_SCALES, _MOST_UNSEARCHED_UNITS = (1.0, 0.5, 0.25, 0.125), 100_000


@torch.inference_mode(False)
def certify_merge(
    base: nn.Module,
    fine_tunes: Any,
    data: Any,
    loss: str | Loss | RowLoss = "zero_one",
    *,
    incumbent: Any = None,
    cap: float | None = None,
    support: Sequence[float] | None = None,
    trim: bool = False,
    average: Literal["rows", "tokens", "groups"] | None = None,
    max_tokens: int | None = None,
    alpha: float = 0.05,
    margin: float = 0.0,
    relative_margin: float | None = None,
    method: str = "soup",
    scales: Sequence[float] | None = None,
    search: Any = None,
    weights: Sequence[Any] | None = None,
    groups: Any = None,
    max_group_size: int | None = None,
    slices: Any = None,
    slice_margin: float | None = None,
    forward: Forward = standard_forward,
    rng: Seed = None,
    progress: bool | Report = True,
) -> MergeDecision:
    """Find a merge base + Σ weight·(fine-tune − base), and release it if it is proved better.

    With probability at least 1 - alpha, the population risk of the merge minus that of the
    incumbent, both in evaluation mode, is at most `upper` (docs/proofs/merge.md). This assumes
    that the rows, or groups, are independent draws, and that no model or setting was chosen with
    them. Your models are never changed: copies are run on the same device.

    Parameters
    ----------
    base : torch.nn.Module
        The model from which the fine-tunes were trained.
    fine_tunes : one fine-tune, a list of them, or a mapping by name
        Each is a module, a `PeftModel`, a state dict, a saved file or folder, a `Delta` or a
        `Lora`.
    data : DataLoader, Dataset, (inputs, targets), or iterable of batches
        The holdout.
    loss : str, Loss or callable
        A name, or a function of (output, target) with one value per row.
    incumbent : module, fine-tune or str, optional
        The model that is served, which the merge must beat: any module, a fine-tune of `base` in
        any form, or the name of one of `fine_tunes`. The default is `base`.
    cap : float, optional
        Certify each row's loss lowered to at most this value.
    support : (float, float), optional
        A range that a row's loss can never leave.
    trim : bool
        Leave the worst few rows of the population out of the claim, so that no range is needed.
    average : {"rows", "tokens", "groups"}, optional
        What weighs the same. The default is rows, or groups if there are `groups`. Tokens give a
        language model's usual loss, and need `max_tokens` or `trim`.
    max_tokens : int, optional
        A number of targets that no row of the population exceeds, such as the truncation length.
    alpha : float
        The probability that the guarantee fails.
    margin, relative_margin : float
        The gain to prove, in the loss's units or as a share of the incumbent's risk.
    method : {"soup", "task_arithmetic"}
        In a soup the weights sum to a scale. In task arithmetic the largest weight is the scale.
    scales : sequence of float, optional
        The scales to try.
    search : float, int or data, optional
        The share or number of rows that choose the merge, or other data to choose it on. The
        default is a fifth; a single fine-tune has its few scales tested on all rows instead.
    weights : sequence, optional
        Merges to test as they are on all rows, with no search. They share alpha.
    groups : array-like, optional
        The sampling unit of each row of the data set, where rows are not independent.
    max_group_size : int, optional
        A number of rows that no group exceeds, for an average over rows or tokens with `groups`.
    slices : array-like or mapping, optional
        As in `riskcert.gate`, with one value per row of the data set.
    slice_margin : float, optional
        A margin that every slice must be proved to meet.
    forward : callable
        Maps (model, batch) to (output, target), for batches of another shape.
    rng : int or numpy.random.Generator, optional
        Seeds the choice of search rows. The default is a fresh seed, kept in `decision.seed`.
    progress : bool or callable
        Report long work on standard error, or to a function of (stage, done, total).

    Returns
    -------
    MergeDecision
        Its `model` is the certified merge or, after a retain, a copy of the incumbent.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import certify_merge
    >>> x = torch.randn(400, 3, generator=torch.Generator().manual_seed(0))
    >>> base = torch.nn.Linear(3, 3, bias=False).requires_grad_(False)
    >>> _ = base.weight.zero_()
    >>> tunes = {"good": {"weight": torch.eye(3)}, "bad": {"weight": -torch.eye(3)}}
    >>> decision = certify_merge(base, tunes, (x, x.argmax(1)), rng=0)
    >>> decision.released, list(decision.weights)
    (True, ['good'])
    """
    check_model(base)
    row_loss, shuffle = CappedLoss(loss, cap, support, trim), Shuffle.of(rng)
    gate = MergeGate.among(locals())
    given = by_name(fine_tunes)
    names = list(given)
    if not 0 < len(names) <= MOST_FINE_TUNES:
        raise InputError(f"A merge takes from 1 to {MOST_FINE_TUNES} fine-tunes, not {len(names)}.")
    few = scales if scales is not None else _FEW_SCALES
    if weights is not None and (search is not None or scales is not None):
        raise InputError("`weights` are tested as they are, so leave out `search` and `scales`.")
    if weights is None and incumbent is None and (relative_margin or margin) < 0:
        raise InputError(
            "A negative margin cannot go with a search against the base model: a tiny weight of "
            "anything would pass.",
            "List the merges to test in `weights`.",
        )
    scales = scales_to_search(method, scales) if weights is None else None
    merges = [] if weights is None else listed_merges(weights, names)
    rival = "base model" if incumbent is None else "incumbent"

    with reporting(progress) as report, own_randomness(base):
        builder, holdout = MergeBuilder(base, given, incumbent), as_holdout(data, report)
        if not (search is None or isinstance(search, Real)):
            search = as_holdout(search, report, "search")
        units = np.arange(holdout.n)
        if groups is not None:
            units = factorize(holdout.column(groups, "`groups`"), "`groups`").codes
        cuts = {} if slices is None else named(slices, "slice")
        cuts = {name: holdout.column(cut, f"The slice {name!r}") for name, cut in cuts.items()}
        of_merges = of_incumbent = LossEvaluator(row_loss, forward, report)
        of_merges.inspect(builder.build([0.0] * len(names)), holdout)
        if incumbent is not None:  # It may give probabilities where the merges give logits.
            of_incumbent = LossEvaluator(CappedLoss(loss, cap, support, trim), forward, report)
            of_incumbent.inspect(builder.incumbent(), holdout)

        def measure(part: HoldoutPart, stage: str) -> tuple[RowLosses, Callable[[Weights], Floats]]:
            """The incumbent's losses on these rows, and a function that gives any merge's."""
            guided, numbers = stage == "Searching", count(1)
            before = of_incumbent.losses(builder.incumbent(), part, f"{stage}: the {rival}", guided)
            check_incumbent(before, part.holdout, rival)

            def after(merge: Weights) -> Floats:
                title = f"{stage}: merge {next(numbers)}" + f" of {len(merges)}" * (not guided)
                return aligned(of_merges.losses(builder.build(merge), part, title, guided), before)

            return before, after

        rows, search_rows, tried = np.arange(holdout.n), 0, {}
        alone = len(names) == 1 and search is None and len(few) <= len(_FEW_SCALES)
        if scales is not None and alone and units.max() < _MOST_UNSEARCHED_UNITS:
            merges = listed_merges(few, names)
        elif scales is not None:
            searching, searching_units, rows = divide(holdout, units, search, shuffle)
            before, after = measure(searching, "Searching")
            finder = MergeSearch(
                changes=_changes_by_unit(before, after, searching_units[before.rows], average),
                count=len(names),
                method=method,
                scales=scales,
                certifying=len(np.unique(units[rows])),
                alpha=alpha,
                width=None if trim else row_loss.range.width,
            )
            merges, search_rows = [finder.run()], len(before.rows)
            tried = {merge: float(changes[0].mean()) for merge, changes in finder.tried.items()}
        before, after = measure(HoldoutPart(holdout, rows), "Certifying")
        measured = [after(merge)[0] for merge in merges]
    evaluators = [of_merges] if incumbent is None else [of_merges, of_incumbent]
    for evaluator in evaluators:
        evaluator.row_loss.outputs.refuse_misreadings()

    def shares(merge: Weights) -> dict[str, float]:
        return {name: weight for name, weight in zip(names, merge, strict=True) if weight}

    chosen, found = gate.decide(
        before,
        list(zip(map(shares, merges), measured, strict=True)),
        groups=None if groups is None else units[before.rows],
        slices={name: cut[before.rows] for name, cut in cuts.items()},
    )
    shuffled = bool(tried) and not isinstance(search, Holdout)
    found["notes"] = (*builder.notes, *found["notes"])
    return MergeDecision(
        **found,
        assumptions=(
            *merge_assumptions(groups is not None, isinstance(search, Holdout), trim),
            *[shuffle.assumption] * shuffled,
            *holdout.assumptions,
            *gate.assumptions,
            *dict.fromkeys(said for one in evaluators for said in one.row_loss.assumptions),
        ),
        seed=shuffle.seed if shuffled else None,
        model=builder.build(merges[chosen]) if found["released"] else builder.incumbent(),
        against=rival,
        searched=[(shares(merge), change) for merge, change in tried.items()],
        search_rows=search_rows,
        forward_rows=sum(evaluator.forward_rows for evaluator in evaluators),
    )


def _changes_by_unit(
    before: RowLosses, after: Callable[[Weights], Floats], units: Ints, average: str | None
) -> Callable[[Weights], Floats]:
    """For the search: values for each unit whose mean is the change in the chosen average."""
    codes = np.unique(units, return_inverse=True)[1]
    weights = before.tokens if average == "tokens" else np.ones(len(codes))
    sizes = np.bincount(codes, weights)
    divisor = sizes.mean() if average in ("rows", "tokens") else sizes

    def changes(merge: Weights) -> Floats:
        by_row = (after(merge) - before.values) * weights
        return np.array([np.bincount(codes, values) for values in by_row]) / divisor

    return changes
