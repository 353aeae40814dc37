"""Units of work on a Dask cluster."""

import asyncio
import logging
import time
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
_CHECK_SECONDS = 1.0
NO_WORKER_SECONDS = 20.0
"""Long enough for Dask to restart a worker that died."""
NO_ANSWER_SECONDS = 30.0
_LOST = "The Dask scheduler was lost. Start it again, and run the same command."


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
    for name in ("distributed", "distributed.client"):  # they log a traceback for each error that they raise
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        if not address.strip():
            raise ValueError("Dask would take this as a request to start its own cluster")
        asyncio.run(asyncio.wait_for(_greet(address), _CONNECT_SECONDS))
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise ClusterError(
            f'No Dask scheduler answers at "{address}". Start one with `dask scheduler`, and give the address that it '
            "prints, such as tcp://127.0.0.1:8786."
        ) from error
    try:
        with joblib.parallel_config(backend="dask", wait_for_workers_timeout=0):
            yield
    finally:
        with suppress(OSError):
            client.close(timeout=0.5)


async def _greet(address: str) -> None:
    """A client's own timeout does not cover a port that accepts the connection, and then says nothing."""
    from distributed import Security, connect

    connection = await connect(address, **Security().get_connection_args("client"))
    connection.abort()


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


def completed(function: Callable[[Any], Any], items: Sequence[Any], client: Any) -> Generator[tuple[int, Any]]:
    """Yield the position and result of each item as it finishes.

    `function`, with all that it holds, reaches each worker once. It is the result of a task, not scattered data as
    joblib would make it, so the scheduler can send it again when the only worker that had it dies.
    """
    from distributed import KilledWorker, as_completed
    from distributed.client import ClosedClientError

    numbered, size = list(enumerate(items)), -(-len(items) // _MAX_BATCHES)
    batches = [_Parcel(numbered[start : start + size]) for start in range(0, len(items), size)]
    futures, watch = [], _Watch(client)
    try:
        watch.check()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_deliver, _Parcel(function), pure=False)
            futures = client.map(_run, [shared] * len(batches), batches, pure=False)
        finished = as_completed(futures, with_results=True, loop=client.loop)
        for _ in futures:
            while not _is_ready(finished):
                watch.check()
            _, results = next(finished)
            if isinstance(results, BaseException):
                raise results
            yield from results
    except KilledWorker as error:
        raise ClusterError("Workers keep dying on this work. Give them more memory, and run it again.") from error
    except (CancelledError, ClosedClientError, ConnectionError, TimeoutError) as error:
        raise ClusterError(_LOST) from error
    finally:
        for future in futures:
            future.release()  # which cancels those that have not started


def _is_ready(finished: Any) -> bool:
    with finished.thread_condition:
        return finished.thread_condition.wait_for(finished.has_ready, _CHECK_SECONDS)


class _Watch:
    """Dask itself waits for ever on a scheduler that has fallen silent, or that has lost all its workers."""

    def __init__(self, client: Any) -> None:
        self._client, self._warned = client, False
        self._deadline: float | None = None

    def check(self) -> None:
        if self._ask("ncores"):
            self._deadline = None
        elif self._expects_workers():
            if not self._warned:
                warnings.warn("The Dask scheduler has no workers yet. Waiting for one.", MindreadWarning, stacklevel=1)
            self._warned = True
        elif self._deadline is None:
            self._deadline = time.monotonic() + NO_WORKER_SECONDS
        elif time.monotonic() > self._deadline:
            raise ClusterError("All of the Dask scheduler's workers are gone. Start some, and run the same command.")

    def _expects_workers(self) -> bool:
        """The first may be in a batch queue for hours, and an adaptive cluster starts them when there is work."""
        if getattr(self._client.cluster, "_adaptive", None):
            return True
        return not any(event.get("action") == "remove-worker" for _, event in self._ask("events", topic="all"))

    def _ask(self, question: str, **details: Any) -> Any:
        scheduler = self._client.scheduler
        if self._client.status != "running" or scheduler is None:
            raise ClusterError(_LOST)
        try:
            return self._client.sync(getattr(scheduler, question), callback_timeout=NO_ANSWER_SECONDS, **details)
        except (OSError, RuntimeError) as error:  # the second if the client closes meanwhile
            raise ClusterError(_LOST) from error
