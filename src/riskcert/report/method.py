"""For a report that others will sign: what was compared, and how it was proved."""

from riskcert.core.decision import ComparisonDecision
from riskcert.report.phrases import confidence, sample_size


def facts(decision: ComparisonDecision) -> list[tuple[str, str]]:
    rows = sample_size(decision.n, decision.units if decision.grouped else None)
    if decision.events is not None:
        rows += f", of which {decision.events:,} are positive ({decision.events / decision.n:.1%})"
    return [
        ("Incumbent", decision.incumbent_name),
        *[("Candidates", ", ".join(decision.candidates))] * bool(decision.candidates),
        ("Holdout", rows),
        ("Guarantee", f"{confidence(decision.alpha)} (alpha = {decision.alpha:g})"),
    ]


def method(decision: ComparisonDecision) -> list[str]:
    """The general argument, and then the bound behind each metric."""
    results = decision.criteria
    said = [
        "Both models are measured on the same rows, and the change in each metric on the "
        "population is bounded. The bounds hold at every sample size and for every distribution, "
        "with no normal approximation. A retain proves nothing by itself."
    ]
    if len(decision.candidates) > 1 or list(decision.considered.values()) not in ([], [1.0]):
        said.append(
            "Alpha was divided among all the updates on offer before any row was read, so the "
            "guarantee covers the choice of the best."
        )
    if len(results) > 1 or any(result.slices for result in results):
        said.append(
            "A release needs every criterion, so the chance of releasing an update that misses "
            "any of them is at most alpha. Each bound in the tables holds by itself at that "
            "confidence; they are not claimed to hold all together."
        )
    titles: dict[str, dict[str, None]] = {}
    for result in results:
        titles.setdefault(result.method, {})[result.title] = None
    said += [f"For the {' and the '.join(names)}: {how}" for how, names in titles.items() if how]
    return said
