"""Work on this process's threads, and what it means to be inside a unit of work."""

import ctypes
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from queue import Empty, SimpleQueue
from typing import Any

from threadpoolctl import ThreadpoolController

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
_GRACE_SECONDS = 0.4
_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_BLAS_THREADING_SINGLE_THREADED = 1


def inside_unit() -> bool:
    """Whether this code is one of several units of an outer map, which has the cores, the bar and the checkpoints."""
    return _stop.get() is not None


def stop_if_interrupted() -> None:
    """Long units call this about every 100 ms, so that Ctrl-C in the main thread also ends them."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise KeyboardInterrupt


def as_unit(stop: threading.Event | None, function: Callable[..., Any], *arguments: Any) -> Any:
    token = _stop.set(stop or _stop.get() or threading.Event())
    try:
        return function(*arguments)
    finally:
        _stop.reset(token)


def completed(
    function: Callable[[Any], Any], items: Sequence[Any], n_threads: int, ahead: int | None = None
) -> Generator[tuple[int, Any]]:
    """Yield the position and result of each item as it finishes. Closing the generator stops the rest.

    With `ahead`, they come in order, errors too, and no more than that many are ever under way or waiting to be taken.
    """
    if n_threads == 1 or len(items) <= 1 or inside_unit():
        for position, item in enumerate(items):
            stop_if_interrupted()
            yield position, as_unit(None, function, item)
        return
    unstarted, stop = deque(enumerate(items)), threading.Event()
    room = threading.Semaphore(ahead or len(items))
    finished: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()

    @_one_accelerate_thread()
    def work() -> None:
        while unstarted and room.acquire() and not stop.is_set():
            try:
                position, item = unstarted.popleft()
            except IndexError:
                return
            try:
                finished.put((position, as_unit(stop, function, item), None))
            except BaseException as error:
                finished.put((position, None, error))
                return

    # Daemons, unlike an executor's threads, cannot hold up the exit while one of them is compiling.
    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(n_threads, len(items)))]
    try:
        for thread in threads:
            thread.start()
        early: dict[int, tuple[int, Any, BaseException | None]] = {}
        for turn in range(len(items)):
            while turn not in early:
                outcome = _next(finished)
                early[outcome[0] if ahead else turn] = outcome
            position, result, error = early.pop(turn)
            if error:
                raise error
            yield position, result
            room.release()
    finally:
        stop.set()
        room.release(len(threads))
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0.0, deadline - time.monotonic()))


def _next(queue: SimpleQueue) -> Any:
    while True:
        try:
            return queue.get(timeout=0.1)  # an endless wait can miss Ctrl-C
        except Empty:
            continue


class _OneBlasThread:
    """Hold BLAS to one thread while any map runs, so that no result depends on the number of cores."""

    def __init__(self) -> None:
        self._lock, self._limits, self._users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits.enter_context(_libraries(len(sys.modules)).limit(limits=1))
            self._users += 1
        try:
            with _one_accelerate_thread():
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.close()


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """The scan takes milliseconds, and only an import can add to what it finds."""
    import scipy.linalg  # noqa: F401 (Numba loads its BLAS later, in the middle of a unit)

    return ThreadpoolController()


@contextmanager
def _one_accelerate_thread() -> Iterator[None]:
    """threadpoolctl does not know Apple's BLAS. From macOS 15 it has a switch, which each thread sets for itself."""
    library = _accelerate()
    if not hasattr(library, "BLASSetThreading"):
        yield
        return
    before = library.BLASGetThreading()
    library.BLASSetThreading(_BLAS_THREADING_SINGLE_THREADED)
    try:
        yield
    finally:
        library.BLASSetThreading(before)


@cache
def _accelerate() -> Any:
    return ctypes.CDLL(_ACCELERATE) if sys.platform == "darwin" else None


one_blas_thread = _OneBlasThread()
