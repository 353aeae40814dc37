"""Units of work for the tests of the parallel map, in a module that other processes can import."""

import errno
import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import parallel_map, stop_if_interrupted


def environment():
    """For a process that is to import this module."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def note(diary):
    with Path(diary).open("a") as file:
        file.write(f"{os.getpid()}\n")


def notes(diary):
    return Path(diary).read_text().split() if Path(diary).exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def draw(shared, unit, rng):
    """Note the call in the diary, and from unit `shared["hold"]` on, wait for the gate to open."""
    if unit == "bad":
        raise MindreadError("A bad unit.")
    if "diary" in shared:
        note(shared["diary"])
    while "gate" in shared and unit >= shared["hold"] and not Path(shared["gate"]).exists():
        stop_if_interrupted()
        time.sleep(0.02)
    return {"value": shared["scale"] * rng.random(2) + unit}


def die(shared, unit, rng):
    os._exit(1)


def thread_of(shared, unit, rng):
    return {"thread": np.array(threading.get_ident())}


def nest(shared, unit, rng):
    inner = parallel_map(thread_of, unit, dict.fromkeys(range(3)), seed=0, n_jobs=2)
    return {"own": np.array([result["thread"] == threading.get_ident() for result in inner])}


def values(shared, n_units=6, seed=0, n_jobs=2):
    results = parallel_map(draw, shared, {unit: unit for unit in range(n_units)}, seed=seed, n_jobs=n_jobs)
    return np.array([result["value"] for result in results]).tolist()


class Arrivals:
    """Notes each process that it is sent to."""

    def __init__(self, diary):
        self.diary = diary

    def __setstate__(self, state):
        self.__dict__ = state
        note(self.diary)


@contextmanager
def left_open(path):
    """As on Windows, where a file that Excel has open can be read, but not renamed, replaced or removed."""

    def guarded(original):
        def call(*paths, **options):
            if any(os.path.realpath(each) == os.path.realpath(path) for each in paths):
                raise PermissionError(errno.EACCES, "The file is being used by another process", str(paths[0]))
            return original(*paths, **options)

        return call

    with mock.patch.multiple(os, **{name: guarded(getattr(os, name)) for name in ("rename", "replace", "unlink")}):
        yield
