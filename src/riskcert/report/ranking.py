"""The words of a leaderboard."""

from collections.abc import Collection, Mapping, Sequence

from riskcert.core.verdict import Listing
from riskcert.report.phrases import capitalized, confidence, counted, sample_size, some

_PAGE = 50  # Models in one table, which keeps a long ranking whole in Markdown.


def headline(ranks: Mapping[str, tuple[int, int]]) -> str:
    leaders = [name for name, (best, _) in ranks.items() if best == 1]
    if len(leaders) == 1:
        return f"RANKING: {leaders[0]} is proved the best of {len(ranks)} models"
    if len(leaders) == len(ranks):
        return f"RANKING: none of the {len(ranks)} models is proved better than another"
    return f"RANKING: the best of {len(ranks)} models is one of {some(leaders)}"


def findings(
    models: int, proved: int, quantity: str, rows: int, groups: int | None, alpha: float
) -> list[str]:
    pairs = models * (models - 1) // 2
    basis = sample_size(rows, groups)
    said = [
        f"{basis} prove the order of {proved:,} of the {counted(pairs, 'pair')}, by the "
        f"{quantity}. All of these claims and ranges hold together, with {confidence(alpha)}."
    ]
    if proved < pairs:
        said.append("A pair that is not proved may still differ. More rows would settle more.")
    return said


def listings(
    values: Mapping[str, float],
    ranks: Mapping[str, tuple[int, int]],
    better: Collection[tuple[str, str]],
    title: str,
) -> list[Listing]:
    names, claims, distinct = list(values), set(better), set(values.values())
    digits = next(
        (d for d in (4, 5) if len({f"{value:.{d}g}" for value in distinct}) == len(distinct)), 6
    )
    rows = [
        [
            name,
            f"{value:#.{digits}g}".rstrip("."),
            " to ".join(map(str, dict.fromkeys(ranks[name]))),
            _beaten([other for other in names if (name, other) in claims], names),
        ]
        for name, value in values.items()
    ]
    header = ["Model", capitalized(title), "Rank", "Proved better than"]
    return [
        Listing("Models, continued" if start else "Models", header, rows[start : start + _PAGE])
        for start in range(0, len(rows), _PAGE)
    ]


def _beaten(losers: Sequence[str], names: Sequence[str]) -> str:
    """The models that one is proved above, with the whole end of the table in a few words."""
    tail = sum(losers[-count:] == names[-count:] for count in range(1, len(losers) + 1))
    if tail < 3:
        return some(losers)
    return "; ".join(filter(None, [some(losers[:-tail]), f"{losers[-tail]} and all below it"]))
