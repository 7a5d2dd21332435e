"""What every reader of a harness gives: one model's logged scores on one task."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from riskcert.core.errors import InputError
from riskcert.core.types import Floats


class Scale(NamedTuple):
    """What a log says about a score. None stands for what it does not say.

    `metric` is the metric that turns the items' values into the harness's own figure.
    It is `assumed` if the harness has no way to say whether a higher score is better.
    """

    metric: str | None
    support: tuple[float, float] | None = None
    assumed: bool = False


SHARE = Scale("score", (0.0, 1.0), assumed=True)


@dataclass(frozen=True, kw_only=True)
class Samples:
    """One score of each sample. An item that was run several times has several samples.

    `values` is NaN where a sample failed. `contents` is equal for samples that put the same
    question, in any run or task, and empty where the log does not say. `per` holds the counts
    under a ratio, such as words, and `target` the true labels if the values are predicted ones.
    `clusters` names each sample's cluster of related items, if the task declares them.
    `reducer` names how the harness has already combined an item's repeats into one sample.
    """

    items: Sequence[str]
    values: Floats
    contents: Sequence[str]
    scale: Scale
    per: Floats | None = None
    target: Floats | None = None
    clusters: Sequence[str] = ()
    reducer: str = ""
    notes: Sequence[str] = ()


@dataclass(kw_only=True)
class TaskLog:
    """One model's log of one task. Its samples are read only once they are needed.

    `address` is what a user types to pick the log's run. `name` is the model's name, and `setup`
    whatever else tells two models apart. `groups` are the groups that the task belongs to.
    `expected` is the number of items that the harness says it scored. `terms` are the settings
    that change a score whatever the model is, such as the task's version. None is unknown.
    """

    address: str
    files: Sequence[Path]
    task: str
    name: str = ""
    setup: str = ""
    groups: Sequence[str] = ()
    expected: int = 0
    terms: Mapping[str, Any] = field(default_factory=dict)

    def scores(self) -> Sequence[str]:
        """The names of the scores that were logged."""
        raise NotImplementedError

    def filters(self) -> Sequence[str]:
        """The ways in which the harness turned an item's answers into a score."""
        return ["none"]

    def has_filter(self, name: str) -> bool:
        return name in self.filters()

    def samples(self, score: str, filter: str) -> Samples:
        """One score under one filter."""
        raise NotImplementedError


@contextmanager
def understood(path: Path | str) -> Iterator[None]:
    """Report a file whose contents are not what its harness writes."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(path, f"{type(error).__name__}: {error}") from None


def damaged(path: Path | str, reason: str) -> InputError:
    return InputError(
        f"{path} is cut short, or is not a log as its harness writes it ({reason}).",
        "Copy the file again, or run the evaluation again.",
        where=str(path),
    )


def read_json(path: Path) -> Any:
    with understood(path):
        return json.loads(path.read_bytes())


def json_lines(path: Path, parse: Callable[[bytes], Any] = json.loads) -> Iterator[Any]:
    with path.open("rb", buffering=1 << 18) as file:
        file.seek(len(BOM_UTF8) * (file.read(len(BOM_UTF8)) == BOM_UTF8))
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield parse(line)
            except ValueError as error:
                raise damaged(f"Line {number} of {path}", str(error)) from None
