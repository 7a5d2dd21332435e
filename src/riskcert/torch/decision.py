"""What `certify_merge` returns."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from riskcert.core.decision import CandidateBounds, ComparisonDecision
from riskcert.core.verdict import Verdict
from riskcert.report import comparison
from riskcert.report.merge import Shares, merge_verdict
from riskcert.torch.saving import save_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MergeDecision(ComparisonDecision):
    """A merge of fine-tunes, or the incumbent if none is proved.

    It has the attributes of `Decision`, where `n` counts the certifying rows, and these.

    Attributes
    ----------
    model : torch.nn.Module
        In evaluation mode, with exactly the weights that were certified. After a retain it is a
        copy of the incumbent.
    weights, considered : mapping
        The weight of each fine-tune's difference from the base in the released merge, and in the
        merge that the bounds describe, released or not.
    against : {"base model", "incumbent"}
        What the merge was compared with.
    quantity, average : str
        What is certified, and what weighs the same in it: "rows", "tokens" or "groups".
    tested : sequence of (weights, bounds)
        Each merge that was measured on the certifying rows.
    searched : sequence of (weights, float)
        Each merge that was tried on the search rows, with its change there, which proves nothing.
    search_rows, forward_rows : int
        The rows that chose the merge, and all the rows that were run through a model.
    rows_needed : float
        About how many certifying rows would give an 80% chance of a release.

    Examples
    --------
    >>> import torch
    >>> from riskcert.torch import certify_merge
    >>> base = torch.nn.Embedding.from_pretrained(torch.tensor([[1.0, 0.0]]))
    >>> tune = {"weight": torch.tensor([[0.0, 1.0]])}
    >>> data = torch.zeros(50, dtype=torch.long), torch.ones(50, dtype=torch.long)
    >>> decision = certify_merge(base, {"tune": tune}, data)
    >>> decision.weights, decision.criteria[0].incumbent, decision.criteria[0].candidate
    ({'tune': 1.0}, 1.0, 0.0)
    """

    model: nn.Module
    against: str
    average: str
    tested: Sequence[tuple[Shares, CandidateBounds]]
    searched: Sequence[tuple[Shares, float]]
    search_rows: int
    forward_rows: int

    @property
    def passes(self) -> float:
        """The cost, in forward passes over all the rows."""
        return self.forward_rows / (self.n + self.search_rows)

    def state_dict(self) -> dict[str, Tensor]:
        """The tensors of `model`, for `load_state_dict`."""
        return self.model.state_dict()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `model` with its verdict. Only what riskcert itself saved is ever replaced.

        Parameters
        ----------
        path : str or path
            For a Hugging Face model, a folder that `from_pretrained` loads. For any other model,
            or if the name ends in .safetensors, one file in that format.
        """
        save_model(self.model, path, str(self))

    def to_dict(self) -> dict[str, Any]:
        """The decision as plain data, without the tensors."""
        shown = ("against", "average", "search_rows", "forward_rows")
        return super().to_dict() | {
            **{name: getattr(self, name) for name in shown},
            "tested": [{"weights": merge} | asdict(bounds) for merge, bounds in self.tested],
        }

    def verdict(self) -> Verdict:
        merges = [merge for merge, _ in self.tested]
        name = list(self.candidates)[merges.index(self.considered)]
        return merge_verdict(
            self, name, self.against, self.searched, self.search_rows, self.forward_rows
        )

    def plot(self) -> "Figure":
        """The interval of each merge that was tested, and the slices."""
        return comparison.figure(self)
