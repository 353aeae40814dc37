"""The one parallel map: participants, simulations, folds and permutations all go through it.

Work runs on the threads of `threads.completed`. Only if the user names a joblib backend does it go elsewhere: through
joblib, or for Dask through `cluster.completed`, since joblib's own route does not outlive a worker.
"""

import hashlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from joblib.parallel import MultiprocessingBackend, get_active_backend

from mindread.runtime import cluster, threads
from mindread.runtime.checkpoints import Arrays as Arrays
from mindread.runtime.checkpoints import active_log, code_version, fingerprint
from mindread.runtime.errors import ClusterError, MindreadError
from mindread.runtime.progress import track
from mindread.runtime.threads import stop_if_interrupted as stop_if_interrupted

Function = Callable[[Any, Any, np.random.Generator], Arrays]


def generator(seed: int, *key: object) -> np.random.Generator:
    """The random stream of the unit of work named by `key`, whatever else runs and in whatever order."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *key))).encode(errors="surrogatepass")).digest()
    return np.random.default_rng(int.from_bytes(digest))


def worker_count(n_jobs: int | None) -> int:
    """How many cores to use: every one that this process may, unless told otherwise. −1 is all, −2 all but one."""
    if n_jobs is None:
        n_jobs = get_active_backend()[1] or -1  # from `joblib.parallel_config`, if that gives one
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise MindreadError(f"n_jobs is {n_jobs!r}. Give a number of cores, or leave it out to use them all.")
    count = int(n_jobs)
    return count if count > 0 else max(1, joblib.cpu_count() + 1 + count)


def parallel_map(
    function: Function,
    shared: Any,
    units: Mapping[Any, Any],
    *,
    seed: int,
    n_jobs: int | None,
    label: str | None = None,
) -> list[Arrays]:
    """Return `function(shared, unit, rng)` for each unit, in order, with `rng` seeded by the unit's key.

    `function` must be defined at module level, depend on its arguments alone, and leave them unchanged. It runs on
    threads, so it should spend its time in compiled code, unless `joblib.parallel_config` names another backend.

    Of nested maps, the outermost with several units spreads its work, keeps checkpoints and shows the bar.
    """
    n_workers, items = worker_count(n_jobs), list(units.items())
    call = partial(_call, function, shared, seed)
    log = None if threads.inside_unit() else active_log.get()
    results: dict[int, Arrays] = {}
    if log:
        job = fingerprint(code_version(), function, shared, seed)
        keys = [fingerprint(job, str(key), unit) for key, unit in items]
        results = {position: kept for position, key in enumerate(keys) if (kept := log.get(key)) is not None}
    missing = [position for position in range(len(items)) if position not in results]
    if len(items) == 1:  # not as a unit, so that a map inside it can have the cores
        stop_if_interrupted()
        label, outcomes = None, ((0, call(items[0])) for _ in missing)
    else:
        outcomes = _spread(call, [items[position] for position in missing], n_workers)
    with threads.one_blas_thread(), track(label, len(items)) as advance, closing(outcomes):
        advance(len(results))
        for at, result in outcomes:
            results[missing[at]] = result
            if log:
                log.put(keys[missing[at]], result)
            advance(1)
    return [results[position] for position in range(len(items))]


def thread_map(function: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None) -> list[Any]:
    """Return `function(item)` for each item, on this process's threads, or in turn inside an outer map.

    This is for short steps that share memory or change it in place. They never leave the process or reach the disk.
    """
    return list(thread_stream(function, items, n_jobs, ahead=len(items)))


def thread_stream(
    function: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None, ahead: int, label: str | None = None
) -> Iterator[Any]:
    """As `thread_map`, for results too large to hold together: at most `ahead` are made before they are taken."""
    outcomes = threads.completed(function, items, worker_count(n_jobs), ahead)
    with threads.one_blas_thread(), track(label, len(items)) as advance, closing(outcomes):
        for _, result in outcomes:
            yield result
            advance(1)


def interruptibly(call: Callable[[], Any]) -> Any:
    """Make one long call into a library on another thread, so that this one can answer Ctrl-C meanwhile."""
    return thread_map(lambda each: each(), [call, lambda: None], n_jobs=2)[0]


def _call(function: Function, shared: Any, seed: int, item: tuple[Any, Any]) -> Arrays:
    key, unit = item
    return function(shared, unit, generator(seed, key))


def _spread(call: Callable[[Any], Arrays], items: list[Any], n_workers: int) -> Generator[tuple[int, Any]]:
    backend, _ = get_active_backend(prefer="threads")
    on_threads = getattr(backend, "uses_threads", False) and not hasattr(backend, "client")
    if on_threads or not items or threads.inside_unit():
        return threads.completed(call, items, n_workers)  # joblib's own threads poll, which costs 10 ms a call
    if hasattr(backend, "client"):
        return cluster.completed(partial(_elsewhere, call), items, backend.client)
    return _through_joblib(partial(_elsewhere, call), items, n_workers, backend)


def _through_joblib(
    call: Callable[[Any], Arrays], items: list[Any], n_workers: int, backend: Any
) -> Generator[tuple[int, Arrays]]:
    if isinstance(backend, MultiprocessingBackend):
        # Its pool gives no result before the last, so none could be kept, and waits for ever if a process is killed.
        parallel = joblib.Parallel(n_workers, backend="loky", return_as="generator")
    else:
        parallel = joblib.Parallel(n_workers, return_as="generator" if backend.supports_return_generator else "list")
    try:
        yield from enumerate(parallel(map(joblib.delayed(call), items)))
    except BrokenExecutor as error:
        raise ClusterError("A worker process died, perhaps for lack of memory. Run again with fewer n_jobs.") from error


def _elsewhere(call: Callable[[Any], Arrays], item: Any) -> Arrays:
    with threads.one_blas_thread():
        return threads.as_unit(None, call, item)
