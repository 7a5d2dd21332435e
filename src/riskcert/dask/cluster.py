"""Passes over files, run by the workers of a Dask scheduler."""

import logging
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from riskcert.core.errors import InputError
from riskcert.data.parallel import WORKERS

if TYPE_CHECKING:
    from riskcert.io.tables import FileTable

A = TypeVar("A")
B = TypeVar("B")

CONNECT_SECONDS = 3
WORKER_SECONDS = 60
"""How long a scheduler may be without workers before the run is given up."""

_BATCH = 8
_LIGHT_BYTES = 1 << 20


@contextmanager
def on_scheduler(table: "FileTable", address: str) -> Iterator["FileTable"]:
    """The same table, with its passes run at `address`, or by new processes here for "local".

    Workers get the pieces that threads would get, and their summaries are merged in the same
    order, so the result is the same to the last bit. They need this version of riskcert, and the
    files at the same paths.

    Parameters
    ----------
    table : FileTable
        A table from `riskcert.io.tables.open_table`.
    address : str
        A scheduler's address, such as "tcp://scheduler:8786", or "local".

    Yields
    ------
    FileTable

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from riskcert.io.tables import open_table
    >>> path = pathlib.Path(tempfile.mkdtemp(), "holdout.csv")
    >>> _ = path.write_text("y\\n1\\n0\\n")
    >>> table = open_table([str(path)], ["y"])
    >>> with on_scheduler(table, "local") as remote:
    ...     remote.fingerprint(["y"]) == table.fingerprint(["y"])
    True
    """
    try:
        import distributed
    except ImportError:
        raise InputError(
            "A scheduler needs Dask.", "Install riskcert with its `dask` extra."
        ) from None
    if not address.strip():
        raise InputError("The scheduler's address is empty.", "Give tcp://HOST:PORT, or 'local'.")
    with ExitStack() as stack:
        place = stack.enter_context(local_cluster(WORKERS)) if address == "local" else address
        try:
            client = distributed.Client(place, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({error}).",
                "Check the address, which looks like tcp://HOST:8786, or use 'local'.",
            ) from None
        stack.enter_context(client)
        _check_workers(client, address, table)
        yield table.mapped(partial(_map, client, address))


def local_cluster(workers: int) -> Any:
    """Processes on loopback, each using one core. Nothing else listens, and nothing is logged."""
    import dask.config
    import distributed

    settings = {
        # Handing every freed array back to the system, as Dask would, doubles the time of a pass.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
        # These feed only the dashboard, and take time from the same cores.
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.gil.enabled": False,
        "distributed.admin.tick.interval": "500ms",
    }
    with dask.config.set(settings):
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            env={"POLARS_MAX_THREADS": "1"},
        )


def _check_workers(client: Any, address: str, table: "FileTable") -> None:
    from riskcert import __version__

    def inspect(paths: list[str]) -> tuple[str | None, list[str]]:
        """Defined here so that it travels whole, to workers that may lack riskcert."""
        try:
            from riskcert import __version__ as version
        except ImportError:
            return None, []
        return version, [path for path in paths if not os.path.exists(path)]

    _await_workers(client, address)
    shared = [source for source in table.sources if not source.small]
    files = {path for source in shared for path in source.listing.paths if path != Path("-")}
    paths = sorted(str(path.absolute()) for path in files)
    for worker, found in client.run(inspect, paths, on_error="ignore").items():
        if found[0] != __version__:
            raise InputError(
                f"Worker {worker} has {f'riskcert {found[0]}' if found[0] else 'no riskcert'}.",
                f"Install riskcert {__version__} on every worker.",
            )
        if found[1]:
            raise InputError(
                f"Worker {worker} cannot see {found[1][0]}.",
                "Put the files in a folder that every worker has at the same path.",
            )


def _await_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The Dask scheduler at {address} has had no workers for {WORKER_SECONDS} seconds.",
            "Start some with 'dask worker'.",
        ) from None


def _map(client: Any, address: str, function: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
    """`map` on the workers, only a few tasks ahead, since an item may carry its rows.

    A task costs the scheduler milliseconds, so items that only point to their rows go in batches,
    which shrink toward the end for the workers to finish together.
    """
    threads = max(sum(client.nthreads().values()), 1)
    most = _BATCH if len(pickle.dumps(items[0])) < _LIGHT_BYTES else 1
    running: deque[Any] = deque()
    start = 0
    while start < len(items) or running:
        while start < len(items) and len(running) < 3 * threads:
            stop = start + min(most, (len(items) - start) // (3 * threads) + 1)
            running.append(
                client.submit(partial(_attempt, function, items[start:stop]), pure=False)
            )
            start = stop
        yield from _result(client, address, running.popleft())


def _attempt(function: Callable[[A], B], items: Sequence[A]) -> list[B] | InputError:
    """A fault in the input is returned, because a worker logs a task that raises with its rows."""
    try:
        return [function(item) for item in items]
    except InputError as error:
        return error


def _result(client: Any, address: str, future: Any) -> Any:
    """The scheduler reruns what a lost worker held. This only waits, while any worker remains."""
    from distributed import KilledWorker

    while True:
        try:
            result = future.result(timeout=5)
        except TimeoutError:
            _await_workers(client, address)
        except (CancelledError, KilledWorker) as error:
            raise InputError(
                f"The Dask cluster at {address} could not finish ({error}).",
                "See its logs, give its workers more memory, or run without a scheduler.",
            ) from None
        else:
            if isinstance(result, InputError):
                raise result
            return result
