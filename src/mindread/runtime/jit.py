"""The one way that code here is compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

# Enough freedom to vectorise sums and fuse multiply-adds, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first call, without the GIL, and keep the machine code between runs where a folder is writable."""
    return _compile(function)


def inline(function: Callable[..., Any]) -> Any:
    """As `jit`, for a small function that must dissolve into its caller's loop for that loop to vectorise."""
    return _compile(function, forceinline=True)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", fastmath=_FAST_MATH, **options)
    with suppress(RuntimeError):  # raised when no cache folder is writable
        dispatcher._cache = _SourcesCache(function)
    return dispatcher


class _SourcesCache(FunctionCache):
    """Numba's cache, outdated by a change to any file that could be compiled in, not only the function's own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _digest(Path(function.__code__.co_filename).parent), _digest(Path(__file__).parent)
        self._cache_file = IndexDataCacheFile(self._cache_path, self._impl.filename_base, stamp)


@cache
def _digest(folder: Path) -> str:
    """Hash a folder's compiled sources. The import layers let compiled code call only its own folder and this one."""
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"runtime.jit" in text)).hexdigest()
