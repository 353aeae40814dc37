"""Finished units of work, kept on disk so that an interrupted run can resume."""

import hashlib
import io
import os
import pickle
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np

from mindread.runtime.errors import ClusterError, MindreadError, OutputError

Arrays = dict[str, np.ndarray]

_HEAD = struct.Struct("<32sQI")  # the key, the length of the arrays, and the CRC of both


class Log:
    """One file that only grows. A record that a kill or a full disk cut short fails its CRC, and is dropped.

    It needs no lock and no sync, which are slow or absent on a cluster's file system, and a crash costs only its tail.
    SQLite needs both to promise that, a zip archive loses its index, and a file for each unit would use up a quota.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[bytes, int] = {}
        if not path.exists():
            return
        with path.open("rb+") as file:
            offset = 0
            while record := _read(file):
                self._offsets[record[0]] = offset
                offset = file.tell()
            file.truncate(offset)

    def get(self, key: bytes) -> Arrays | None:
        if key not in self._offsets:
            return None
        with self.path.open("rb") as file:
            file.seek(self._offsets[key])
            record = _read(file)
        if not record or record[0] != key:
            return None
        content = io.BytesIO(record[1])
        return {str(name): np.load(content, allow_pickle=False) for name in np.load(content, allow_pickle=False)}

    def put(self, key: bytes, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        for array in (np.array(list(arrays), str), *arrays.values()):
            np.save(buffer, array, allow_pickle=False)
        content = buffer.getvalue()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(_HEAD.pack(key, len(content), zlib.crc32(content, zlib.crc32(key))) + content)


def _read(file: io.BufferedIOBase) -> tuple[bytes, bytes] | None:
    head = file.read(_HEAD.size)
    if len(head) < _HEAD.size:
        return None
    key, length, crc = _HEAD.unpack(head)
    content = file.read(min(length, os.fstat(file.fileno()).st_size))
    return (key, content) if zlib.crc32(content, zlib.crc32(key)) == crc else None


active_log: ContextVar[Log | None] = ContextVar("active_log", default=None)


@contextmanager
def checkpoints(folder: str | Path) -> Iterator[None]:
    """Make the analyses in a `with` block resume after an interruption.

    Finished work is kept in a folder. If you run the same code again, it is reused. The checkpoints are removed when
    the block succeeds, or when it refuses its input.

    Parameters
    ----------
    folder : str or Path
        Where to keep the finished work.

    Returns
    -------
    context manager
        Use it as in `with mr.checkpoints("work"): ...`.
    """
    log = Log(Path(folder).expanduser().absolute() / "mindread-checkpoints.log")
    made, token = not log.path.parent.exists(), active_log.set(log)
    resumed, finished = log.path.exists(), False
    try:
        yield
        finished = True
    except MindreadError as error:
        # A slip in the command that resumes a long run must not cost that run.
        finished = not (
            resumed or isinstance(error, ClusterError | OutputError) or isinstance(error.__cause__, OSError)
        )
        raise
    finally:
        active_log.reset(token)
        if finished:
            with suppress(OSError):
                log.path.unlink()
                if made:
                    log.path.parent.rmdir()


def fingerprint(*values: Any) -> bytes:
    """A digest of these values' contents that is the same in every process. Nothing is ever unpickled.

    `joblib.hash` would miss a change to the file that a path names, and would hash a compiled function's random ID.
    """
    digest = hashlib.sha256()
    walker = _Walker(SimpleNamespace(write=digest.update), protocol=4)
    walker.fast = True  # no memo, so that equal values hash alike whether or not they are one object
    walker.dump(values)
    return digest.digest()


class _Walker(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        """Stand in for the values whose pickle varies between runs, copies a large array, or misses a change."""
        if type(value) is np.ndarray and not value.dtype.hasobject:
            content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return f"{value.dtype.descr}{value.shape}{hashlib.sha256(content.data).hexdigest()}"
        if isinstance(value, set | frozenset):
            return str(sorted(map(fingerprint, value)))
        if isinstance(value, PurePath) and Path(value).is_file():
            status = Path(value).stat()
            return f"{value}:{status.st_size}:{status.st_mtime_ns}"
        if callable(value) and hasattr(value, "py_func"):  # compiled by Numba
            return f"{value.py_func.__module__}.{value.py_func.__qualname__}"
        return None


@cache
def code_version() -> str:
    """The package's version and a digest of its sources, which change between releases in a checkout."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"{version('mindread')}+{hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:16]}"
