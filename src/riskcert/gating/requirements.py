"""Reading a requirement such as "recall >= incumbent - 0.01 for each region".

The text is matched against a small grammar, and never evaluated.
"""

import math
import re
from typing import NamedTuple

from riskcert.core.criterion import Criterion
from riskcert.core.errors import InputError
from riskcert.metrics.base import Metric

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_REQUIREMENT = re.compile(
    r"(?P<metric>[^\s<>=≤≥]+) ?(?P<relation>>=|<=|≥|≤|>|<) ?(?P<limit>.+?)"
    r"(?: for each (?P<column>.+))?",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    rf"(?P<fixed>[+-]?{_NUMBER})|(?:(?P<before>{_NUMBER}) ?\* ?)?incumbent"
    rf"(?(before)|(?: ?\* ?(?P<after>{_NUMBER}))?)(?: ?(?P<offset>[+-] ?{_NUMBER}))?",
    re.IGNORECASE,
)
_FORMS = (
    "Write it like 'recall >= incumbent - 0.01', 'brier <= incumbent * 1.02', 'precision >= 0.4' "
    "or 'auc >= incumbent - 0.02 for each region'."
)


class Requirement(NamedTuple):
    """The metric is at least, or at most, `factor` × the incumbent's + `offset`."""

    text: str
    metric: str
    at_least: bool
    factor: float
    offset: float
    column: str | None

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        text = " ".join(str(text).split())
        parts = _REQUIREMENT.fullmatch(text.replace("−", "-").replace("×", "*"))
        if parts and "%" in parts["limit"]:
            raise InputError(
                f"In the requirement {text!r}, a percentage could be points of the metric or a "
                "share of the incumbent's value.",
                "Write 'incumbent - 0.01' for one point, or 'incumbent * 0.99' for 1% of it.",
            )
        if not (parts and (limit := _LIMIT.fullmatch(parts["limit"]))):
            raise InputError(f"The requirement {text!r} cannot be read.", _FORMS)
        factor = 0.0 if limit["fixed"] else float(limit["before"] or limit["after"] or 1)
        offset = float((limit["fixed"] or limit["offset"] or "0").replace(" ", ""))
        if not math.isfinite(factor + offset):
            raise InputError(f"The numbers in the requirement {text!r} must be finite.")
        at_least = parts["relation"] in (">=", ">", "≥")
        return cls(text, parts["metric"], at_least, factor, offset, parts["column"])

    def criterion(self, metric: Metric) -> Criterion:
        """The same demand in terms of risk. Scorers named neg_... are the metric negated."""
        rises = metric.higher_is_better != self.metric.lower().startswith("neg_")
        if self.at_least != rises:
            direction, relation = ("Higher", ">=") if rises else ("Lower", "<=")
            raise InputError(
                f"The requirement {self.text!r} points the wrong way. {direction} is better for "
                f"{self.metric}, so it would be met by a worse model.",
                f"Write it with {relation}.",
            )
        return Criterion(
            metric=self.metric,
            factor=self.factor,
            offset=0.0 - self.offset if rises else self.offset,
            slices=() if self.column is None else (self.column,),
            text=self.text,
        )
