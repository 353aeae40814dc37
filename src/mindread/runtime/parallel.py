"""The one parallel map: participants, simulations, folds and permutations all go through it."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from mindread.runtime.errors import MindreadError
from mindread.runtime.progress import track

Arrays = dict[str, np.ndarray]


def generator(seed: int, *key: object) -> np.random.Generator:
    """The random stream of the unit of work named by `key`, whatever else runs and in whatever order."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *key))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def worker_count(n_jobs: int | None) -> int:
    """How many cores to use: every one that this process may, unless told otherwise."""
    if n_jobs == 0:
        raise MindreadError("n_jobs is 0. Give a number of cores, or leave it out to use them all.")
    return int(joblib.cpu_count() if n_jobs is None else joblib.effective_n_jobs(n_jobs))


def stop_if_interrupted() -> None:
    """Long units call this about every 100 ms, so that Ctrl-C in the main thread also ends them."""


def parallel_map(
    function: Callable[[Any, Any, np.random.Generator], Arrays],
    shared: Any,
    units: Mapping[Any, Any],
    *,
    seed: int,
    n_jobs: int | None,
    label: str | None = None,
) -> list[Arrays]:
    """Return `function(shared, unit, rng)` for each unit, in order, with `rng` seeded by the unit's key.

    `function` must be defined at module level and depend on its arguments alone. It runs on threads, so it should
    spend its time in compiled code, unless `joblib.parallel_config` names another backend.
    """
    calls = (joblib.delayed(function)(shared, unit, generator(seed, key)) for key, unit in units.items())
    results = []
    with threadpool_limits(1), track(label, len(units)) as advance:
        for result in joblib.Parallel(worker_count(n_jobs), prefer="threads", return_as="generator")(calls):
            results.append(result)
            advance(1)
    return results
