"""A holdout as numbered rows that can be read again, whatever kind of loader it came in.

A loader's own order is never used to divide the rows: it may change from pass to pass, follow
the labels, repeat rows or drop the last ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
    default_collate,
)

from riskcert.core.errors import AssumptionError, InputError
from riskcert.core.types import Ints
from riskcert.torch.batches import as_tensors, batch_rows, map_tensors, take_rows
from riskcert.torch.running import Report

BATCH_SIZE = 128
"""For rows that do not come in a loader."""


class Holdout(ABC):
    """`places` holds each row's index in a data set of `size` rows, in increasing order."""

    places: Ints
    size: int
    assumptions: tuple[str, ...] = ()
    shuffled = False

    @property
    def n(self) -> int:
        return len(self.places)

    @abstractmethod
    def batches(self, rows: Ints) -> Iterator[Any]:
        """Batches that hold just these rows, which are in increasing order, in that order."""

    @abstractmethod
    def shares_rows_with(self, other: "Holdout") -> bool:
        """Catches the slip of passing rows twice; copies of rows cannot be seen."""

    def column(self, values: Any, name: str) -> Any:
        """One value per row, from one per row of the data set."""
        if self.shuffled:
            raise InputError(
                f"{name} cannot be matched to the rows of a shuffled stream.",
                "Pass a plain DataLoader, not its iterator, or do not shuffle.",
            )
        column = np.asarray(values.cpu() if isinstance(values, torch.Tensor) else values)
        if len(column) != self.size:
            raise InputError(
                f"{name} has {len(column):,} values but the data set has {self.size:,} rows.",
                "Give one per row, in the data set's own order.",
            )
        return column[self.places]


class IndexedHoldout(Holdout):
    """The distinct rows of a map-style data set that a loader's sampler names.

    `columns` are the caller's own arrays, if the data set was copied from them.
    """

    def __init__(self, loader: DataLoader[Any], columns: Sequence[Any] = ()) -> None:
        self.loader = loader
        self._columns = [c if isinstance(c, torch.Tensor) else np.asarray(c) for c in columns]
        self.size = len(loader.dataset)  # type: ignore[arg-type]
        batcher: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        if type(batcher) is BatchSampler:
            self.places, self.batch_size = _distinct(batcher.sampler), batcher.batch_size
        else:
            listed = list(batcher)
            self.places = _distinct(chain.from_iterable(listed))
            self.batch_size = min(map(len, listed[:-1] or listed), default=1)

    def batches(self, rows: Ints) -> Iterator[Any]:
        loader, places, size = self.loader, self.places[rows].tolist(), self.batch_size
        indices = [places[start : start + size] for start in range(0, len(places), size)]
        if type(loader.dataset) is TensorDataset and loader.collate_fn is default_collate:
            return (list(loader.dataset[batch]) for batch in indices)  # type: ignore[index]
        if loader.batch_sampler is None:
            return iter(_like(loader, sampler=indices, batch_size=None))
        return iter(_like(loader, batch_sampler=indices))

    def shares_rows_with(self, other: Holdout) -> bool:
        if not isinstance(other, IndexedHoldout):
            return False
        return not set(self._rows()).isdisjoint(other._rows())

    def _rows(self) -> Iterator[tuple[int, ...]]:
        """Each row's address in every column, or else its data set and index."""
        source, places = self.loader.dataset, self.places
        while isinstance(source, Subset):
            places, source = np.asarray(source.indices)[places], source.dataset
        if not isinstance(source, TensorDataset):
            return ((id(source), place) for place in places.tolist())
        return zip(*(_addresses(c, places) for c in self._columns or source.tensors), strict=True)


class StreamedHoldout(Holdout):
    """Batches that can be read only in their own order. They are read once and kept in memory."""

    assumptions = ("The stream of batches yields each row once.",)

    def __init__(self, batches: Iterable[Any], source: object, report: Report) -> None:
        self.source = source
        self._batches: list[Any] = []
        self._starts = [0]
        for batch in batches:
            # A copy, since a generator may refill one buffer for every batch.
            self._batches.append(map_tensors(_copy_to_cpu, batch))
            self._starts.append(self._starts[-1] + batch_rows(self._batches[-1]))
            report("Reading the stream", self._starts[-1], None)
        self.size = self._starts[-1]
        self.places = np.arange(self.size)

    def batches(self, rows: Ints) -> Iterator[Any]:
        parts = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        for batch, start, part in zip(self._batches, self._starts[:-1], parts, strict=True):
            if len(part):
                yield take_rows(batch, part - start)

    def shares_rows_with(self, other: Holdout) -> bool:
        return isinstance(other, StreamedHoldout) and other.source is self.source


def as_holdout(data: Any, report: Report, name: str = "data") -> Holdout:
    """From a loader, a data set, a tuple of whole tensors, or any iterable of batches."""
    holdout: Holdout
    if isinstance(data, tuple | list) and data and all(hasattr(part, "shape") for part in data):
        if len({len(part) for part in data}) > 1:
            raise InputError(f"The tensors of {name} differ in rows: {[len(p) for p in data]}.")
        holdout = IndexedHoldout(DataLoader(TensorDataset(*as_tensors(data)), BATCH_SIZE), data)
    elif isinstance(data, Dataset):
        holdout = _from_loader(DataLoader(data, BATCH_SIZE), report)
    elif isinstance(data, DataLoader) and type(data).__iter__ is DataLoader.__iter__:
        holdout = _from_loader(data, report)
    elif isinstance(data, Iterable) and not isinstance(data, str | Mapping | torch.Tensor):
        sampler = _fair_sampler(data, name)
        holdout = StreamedHoldout(data, data, report)
        holdout.shuffled = hasattr(sampler, "__len__") and type(sampler) is not SequentialSampler
    else:
        raise InputError(
            f"{name} must be a DataLoader, a Dataset, a pair of tensors (inputs, targets) or an "
            f"iterable of batches, not {type(data).__name__}."
        )
    if not holdout.n:
        raise InputError(f"{name} holds no rows. If it is an iterator, it may be used up.")
    return holdout


def _from_loader(loader: DataLoader[Any], report: Report) -> Holdout:
    if isinstance(loader.dataset, IterableDataset):
        # Workers would each repeat a stream that does not shard itself.
        batches = _like(loader, batch_size=loader.batch_size, num_workers=0)
    elif loader.batch_sampler is None and not isinstance(loader.sampler, BatchSampler):
        batches = _like(loader, sampler=_distinct(loader.sampler).tolist(), batch_size=None)
    else:
        return IndexedHoldout(loader)
    return StreamedHoldout(batches, loader.dataset, report)


def _fair_sampler(stream: Any, name: str) -> Any:
    """A loader's iterator, or a subclass that iterates in its own way, still shows its sampler."""
    batcher = getattr(stream, "_index_sampler", None)
    sampler: Any = getattr(batcher, "sampler", batcher)
    if (
        getattr(batcher, "drop_last", False)
        or isinstance(sampler, WeightedRandomSampler)
        or getattr(sampler, "replacement", False)
        or (isinstance(sampler, RandomSampler) and len(sampler) > len(sampler.data_source))
    ):
        raise AssumptionError(
            f"{name} repeats or drops rows, and can only be read as a stream, where that cannot be "
            "undone.",
            "Pass a plain DataLoader, not its iterator.",
        )
    return sampler


def _addresses(column: torch.Tensor | np.ndarray, places: Ints) -> Any:
    if isinstance(column, np.ndarray):
        return (column.ctypes.data + column.strides[0] * places).tolist()
    return (column.data_ptr() + column.stride(0) * column.element_size() * places).tolist()


def _distinct(sampler: Iterable[Any]) -> Ints:
    if isinstance(sampler, WeightedRandomSampler):
        raise AssumptionError(
            "The loader has a WeightedRandomSampler, so its rows are repeated and are not a fair "
            "sample of the population.",
            "Certify on a loader without it.",
        )
    if isinstance(sampler, RandomSampler) and len(sampler) >= len(sampler.data_source):
        return np.arange(len(sampler.data_source))
    return np.unique(np.fromiter(map(int, sampler), dtype=np.intp))


def _like(loader: DataLoader[Any], **changes: Any) -> DataLoader[Any]:
    """A loader that builds batches as this one does, and leaves the global seed alone."""
    kept = ["collate_fn", "pin_memory"]
    if changes.get("num_workers") != 0:
        kept += ["num_workers", "worker_init_fn", "multiprocessing_context", "prefetch_factor"]
    options = {name: getattr(loader, name) for name in kept} | changes
    return DataLoader(loader.dataset, generator=torch.Generator().manual_seed(0), **options)


def _copy_to_cpu(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True)
