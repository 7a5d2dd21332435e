"""The gate's policy as a watch takes it. What has no bound at every look is refused here."""

import math
from collections.abc import Mapping
from dataclasses import replace

from riskcert.core.errors import AssumptionError, InputError
from riskcert.data.classes import ClassReading
from riskcert.data.columns import Columns
from riskcert.data.needs import Needs
from riskcert.gating.policy import Policy
from riskcert.gating.requirements import Requirement
from riskcert.gating.settings import Settings
from riskcert.metrics.auc import Auc
from riskcert.metrics.base import TRIM_REMEDY

_GATE_INSTEAD = "Gate the finished data instead."


def watched_policy(columns: Columns, settings: Settings, reading: ClassReading) -> Policy:
    for option, used in (("`trim=True`", settings.trim), ("`proxy`", columns.proxies)):
        if used:
            raise AssumptionError(
                f"No valid bound is known for a watch with {option}.",
                "Declare a range, or use `guard=True`." * settings.trim,
                _GATE_INSTEAD,
            )
    try:
        policy = Policy.declared(columns, settings, reading, reading.width, watched=True)
    except InputError as error:
        raise error.without(TRIM_REMEDY) from None
    of_ranks = [metric.title for metric in policy.metrics.values() if isinstance(metric, Auc)]
    if of_ranks and (columns.group or columns.weight):
        option = "`groups`" if columns.group else "`sample_weight`"
        raise AssumptionError(
            f"No valid bound is known for the {of_ranks[0]} with {option} in a watch.",
            "Watch a metric such as brier or recall.",
            _GATE_INSTEAD,
        )
    sized = (c for c in policy.criteria if c.offset < 0 and c.factor == 1)
    if math.isinf(policy.setup.max_weight) and (settings.relative_margin or any(sized)):
        raise AssumptionError(
            "Without a bound on the weights, a watch cannot prove the size of a gain.",
            "Declare `max_weight`, or leave out the margin.",
        )
    return policy


def needs_of(settings: Settings) -> Needs:
    """What a watch needs of each row. It refuses the settings if no columns could suit them."""
    named = (Requirement.parse(text).column for text in settings.require)
    slices = {name: name for name in named if name}
    columns = Columns(target="y", incumbent="old", candidates={"new": "new"}, slices=slices)
    if isinstance(settings.threshold, Mapping):
        settings = replace(settings, threshold=0.5)
    try:
        return watched_policy(columns, settings, ClassReading()).needs
    except InputError as error:
        try:
            return watched_policy(replace(columns, group="groups"), settings, ClassReading()).needs
        except InputError:
            raise error from None
