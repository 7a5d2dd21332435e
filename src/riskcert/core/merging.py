"""Adding up the summaries of two chunks of rows, where a part may be absent from either."""

from collections.abc import Mapping
from typing import Any, TypeVar

K = TypeVar("K")
S = TypeVar("S", bound=Any)


def added_by_key(first: Mapping[K, S], second: Mapping[K, S]) -> dict[K, S]:
    """Every key of either, with the sum of its two values if it has two."""
    return {**first, **{k: first[k] + v if k in first else v for k, v in second.items()}}


def added_if_both(first: S | None, second: S | None) -> S | None:
    """The sum, or None if either chunk lacks this part."""
    return None if first is None or second is None else first + second
