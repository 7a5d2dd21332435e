"""Numbers and names as every verdict shows them."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal


def describe(weights: Mapping[str, float]) -> str:
    """A candidate's name, or the shares of a blend."""
    if list(weights.values()) == [1.0]:
        return next(iter(weights))
    shares = [*weights.items(), ("incumbent", 1 - sum(weights.values()))]
    return " + ".join(f"{100 * weight:.3g}% {name}" for name, weight in shares if weight > 1e-9)


def bound_text(value: float, upward: bool, sign: str = "+", digits: int = 3) -> str:
    """A few digits of a bound, rounded outward."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    unit = 10.0 ** (math.floor(math.log10(abs(value))) - digits + 1)
    return f"{(math.ceil if upward else math.floor)(value / unit) * unit:{sign}.{digits}g}"


def interval_cells(estimate: float, lower: float, upper: float) -> list[str]:
    return [change_text(estimate), bound_text(lower, upward=False), bound_text(upper, upward=True)]


def change_text(change: float) -> str:
    return "-" if math.isnan(change) else f"{change:+.3g}" if change else "0"


def value_cells(old: float, new: float) -> list[str]:
    """Two models' values, with enough digits to tell them apart."""
    digits = next((d for d in range(4, 9) if f"{old:.{d}g}" != f"{new:.{d}g}"), 4)
    digits = max(digits, len(f"{min(abs(old), 1e9):.0f}"))
    return ["-" if math.isnan(value) else f"{value + 0.0:.{digits}g}" for value in (old, new)]


def movement(old: float, new: float) -> str:
    """Such as "0.7706 → 0.7765 (+0.0059)"."""
    return f"{' → '.join(value_cells(old, new))} ({change_text(new - old)})"


def share_text(share: float) -> str:
    """A share as a percentage, rounded up."""
    return f"{Decimal(bound_text(100 * share, upward=True, sign='', digits=2)):f}%"


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sample_size(rows: int, groups: int | None) -> str:
    """The number of rows, and of the groups that they form if they do."""
    return counted(rows) + ("" if groups is None else f" in {counted(groups, 'group')}")


def about(count: float, digits: int = 3) -> str:
    """A forecast's count, cut to the digits that mean something."""
    return f"{float(f'{count:.{digits}g}'):,.0f}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):.12g}% confidence"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def demand(margin: float, relative: float | None = None) -> str:
    """What a margin, or a relative one, asks of an update."""
    if not (margin or relative):
        return "better"
    size = f"{100 * abs(relative):g}%" if relative else f"{abs(margin):g}"
    return f"better by at least {size}" if (relative or margin) > 0 else f"at most {size} worse"


def proved_size(upper: float, higher_is_better: bool = False) -> str:
    """What an upper bound on the change in risk says."""
    if upper < 0:
        side = "higher" if higher_is_better else "lower"
        return f"{side} than the incumbent's by at least {bound_text(-upper, False, '')}"
    if upper == 0:
        return "no worse than the incumbent's"
    return f"at most {bound_text(upper, True, '')} worse than the incumbent's"
