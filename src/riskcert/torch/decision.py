"""What `certify_merge` returns."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from riskcert.core.decision import CandidateBounds, Decision, SliceBounds
from riskcert.core.verdict import Listing, Verdict
from riskcert.report.phrases import bound_text, interval_cells
from riskcert.torch.saving import save_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Shares = Mapping[str, float]
_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MergeDecision(Decision):
    """A merge, or the base model if none is proved.

    `model` is a copy of the base in evaluation mode that holds exactly the weights certified;
    after a retain, the base's. `considered` is the merge that the bounds describe, released or
    not. `tested` holds the bounds on each merge that met the certifying rows, and `searched` each
    one's mean change on the search rows, which proves nothing. `n` counts the certifying rows, and
    `forward_rows` every row that was run through a model. `rows_needed` is about how many
    certifying rows would give an 80% chance of a release, if the estimates are right.
    """

    model: nn.Module
    considered: Shares
    tested: Sequence[tuple[Shares, CandidateBounds]]
    searched: Sequence[tuple[Shares, float]]
    slices: Sequence[SliceBounds]
    quantity: str
    incumbent_risk: float
    search_rows: int
    forward_rows: int
    rows_needed: float

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each fine-tune's difference from the base; empty after a retain."""
        return dict(self.considered) if self.released else {}

    def state_dict(self) -> dict[str, Tensor]:
        """The tensors of `model`, for `load_state_dict`."""
        return self.model.state_dict()

    @property
    def passes(self) -> float:
        """The cost, in forward passes over all the rows."""
        return self.forward_rows / (self.n + self.search_rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `model` as safetensors, with the verdict in the file's metadata."""
        save_model(self.model, path, str(self))

    def to_dict(self) -> dict[str, Any]:
        """The decision as plain data, without the tensors."""
        shown = "released weights considered estimate lower upper alpha margin n quantity"
        shown += " incumbent_risk search_rows forward_rows"
        return {name: getattr(self, name) for name in shown.split()} | {
            "tested": [{"weights": merge} | asdict(bounds) for merge, bounds in self.tested],
            "slices": [asdict(bounds) for bounds in self.slices],
            "assumptions": list(self.assumptions),
        }

    def verdict(self) -> Verdict:
        """The decision in plain language; `print` shows it."""
        headline = f"RELEASE {describe(self.weights)}" if self.released else "RETAIN the base model"
        findings = self._released() if self.released else self._retained()
        searched = (
            f"{len(self.searched)} merges were tried on {self.search_rows:,} other rows. "
        ) * bool(self.searched)
        findings.append(
            f"{searched}It took {self.forward_rows:,} forward passes of one row, "
            f"{self.passes:.1f} for each row."
        )
        return Verdict(headline, findings, self._listings(), self.assumptions)

    def plot(self) -> "Figure":
        """The interval of each merge that was tested, and the slices."""
        from riskcert.report.plots.intervals import Whisker, draw_gate

        return draw_gate(
            [Whisker(describe(merge), b.lower, b.estimate, b.upper) for merge, b in self.tested],
            None,
            [Whisker(f"{s.column} = {s.value}", s.lower, s.estimate, s.upper) for s in self.slices],
            threshold=-self.margin,
        )

    def __str__(self) -> str:
        return str(self.verdict())

    def __repr__(self) -> str:
        shown = ("released", "weights", "estimate", "lower", "upper", "alpha", "n")
        return f"MergeDecision({', '.join(f'{k}={getattr(self, k)!r}' for k in shown)})"

    def _basis(self) -> str:
        return f"with {100 * (1 - self.alpha):.12g}% confidence from {self.n:,} rows"

    def _released(self) -> list[str]:
        if self.upper <= 0:
            size = f"lower than the base model's by at least {bound_text(-self.upper, False, '')}"
        else:
            size = f"at most {bound_text(self.upper, True, '')} above the base model's"
        return [
            f"Its {self.quantity} on the population is proved {size}, {self._basis()}. On those "
            f"rows it is {self.incumbent_risk + self.estimate:.4g} against "
            f"{self.incumbent_risk:.4g}.",
            "The certificate is for exactly the weights of `model`, in evaluation mode.",
        ]

    def _retained(self) -> list[str]:
        if math.isnan(self.estimate):
            return ["Every merge that was tested has a NaN loss on some row."]
        if self.upper <= -self.margin:
            blocking = next(bounds for bounds in self.slices if bounds.blocks)
            return [
                f"{describe(self.considered)} passes overall, {self._basis()}, but fails on the "
                f"slice {blocking.column} = {blocking.value}."
            ]
        demand = f"by {self.margin:g} " * bool(self.margin)
        findings = [f"No merge is proved to lower the {self.quantity} {demand}{self._basis()}."]
        if math.isinf(self.rows_needed):
            return [*findings, "None looks good enough on those rows, so more rows may not help."]
        return [
            *findings,
            f"If the estimates are right, about {float(f'{self.rows_needed:.2g}'):,.0f} certifying "
            "rows would probably settle it. Trying again on these rows spends alpha again.",
        ]

    def _listings(self) -> list[Listing]:
        def finding(bounds: CandidateBounds) -> str:
            if math.isnan(bounds.estimate):
                return "NaN loss"
            return "proved" if bounds.proved else "worse" if bounds.proved_worse else "not proved"

        rows = [
            [describe(merge), *interval_cells(b.estimate, b.lower, b.upper), finding(b)]
            for merge, b in self.tested
        ]
        title = f"Change in {self.quantity} (negative is better)"
        header = ["estimate", "lower", "upper", "finding"]
        listings = [Listing(title, ["merge", *header], rows)]
        alone: dict[str, list[str]] = {}
        for merge, change in self.searched:
            if len(merge) == 1:
                use = "used" if next(iter(merge)) in self.considered else "left out"
                alone.setdefault(next(iter(merge)), [describe(merge), f"{change:+.3g}", use])
        if len(alone) > 1:
            title = "Each fine-tune alone on the search rows, which prove nothing"
            listings.append(Listing(title, ["merge", "estimate", "finding"], [*alone.values()]))
        if self.slices:
            rows = [
                [
                    f"{s.column} = {s.value}",
                    *interval_cells(s.estimate, s.lower, s.upper),
                    "blocks" * s.blocks,
                ]
                for s in self.slices
            ]
            listings.append(Listing("Slices", ["slice", *header], rows))
        return listings


def describe(weights: Shares) -> str:
    terms = [f"{weight:.3g} × {name}" for name, weight in weights.items()]
    hidden = len(terms) - _MOST_LISTED
    return " + ".join(terms[:_MOST_LISTED]) + f" + {hidden} more" * (hidden > 0)
