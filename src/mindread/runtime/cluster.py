"""Units of work on a Dask cluster."""

import logging
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

import joblib

from mindread.runtime.errors import ClusterError, MindreadError, MindreadWarning

_CONNECT_SECONDS = 3
_MAX_BATCHES = 2000


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Send the parallel work of this block to the Dask scheduler at this address, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise MindreadError(
            '--scheduler needs Dask. In the project\'s folder, run: pip install ".[cluster]"'
        ) from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs a traceback for each error that it raises
    try:
        if not address.strip():
            raise ValueError("Dask would take this as a request to start its own cluster")
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise ClusterError(
            f'No Dask scheduler answers at "{address}". Start one with `dask scheduler`, and give the address that it '
            "prints, such as tcp://127.0.0.1:8786."
        ) from error
    try:
        if not client.nthreads():
            warnings.warn(f"The scheduler at {address} has no workers yet. Waiting for one.", MindreadWarning, 3)
        with joblib.parallel_config(backend="dask", wait_for_workers_timeout=0):
            yield
    finally:
        with suppress(OSError):
            client.close(timeout=0.5)


class _Parcel:
    """Hides a value from Dask, which would search lists and dicts for tasks of its own."""

    def __init__(self, content: Any) -> None:
        self.content, self.version = content, version("mindread")


def _deliver(parcel: _Parcel) -> _Parcel:
    if parcel.version != version("mindread"):
        raise ClusterError(f"A worker has mindread {version('mindread')}, not {parcel.version}. Install one version.")
    return parcel


def _run(function: _Parcel, batch: _Parcel) -> list[tuple[int, Any]]:
    return [(position, function.content(item)) for position, item in batch.content]


def completed(
    function: Callable[[Any], Any], items: Sequence[Any], client: Any
) -> Generator[tuple[int, Any], None, None]:
    """Yield the position and result of each item as it finishes.

    `function`, with all that it holds, reaches each worker once. It is the result of a task, not scattered data as
    joblib would make it, so the scheduler can send it again when the only worker that had it dies.
    """
    from distributed import KilledWorker, as_completed
    from distributed.client import ClosedClientError

    numbered, size = list(enumerate(items)), -(-len(items) // _MAX_BATCHES)
    batches = [_Parcel(numbered[start : start + size]) for start in range(0, len(items), size)]
    futures = []
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_deliver, _Parcel(function), pure=False)
            futures = client.map(_run, [shared] * len(batches), batches, pure=False)
        for _, results in as_completed(futures, with_results=True, loop=client.loop):
            if isinstance(results, BaseException):
                raise results
            yield from results
    except KilledWorker as error:
        raise ClusterError("Workers keep dying on this work. Give them more memory, and run it again.") from error
    except (CancelledError, ClosedClientError, ConnectionError, TimeoutError) as error:
        raise ClusterError("The Dask scheduler was lost. Start it again, and run the same command.") from error
    finally:
        for future in futures:
            future.release()  # which cancels those that have not started
