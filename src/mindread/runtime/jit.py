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
# Every call is inlined. A callee left standing has a copy in each caller, each with its sums in another order, and the
# first copy to load serves all of them. The run that compiled would then round otherwise than the runs after it.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "forceinline": True}


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first call, without the GIL, and keep the machine code between runs where a folder is writable."""
    return _compile(function)


def kernel(function: Callable[..., Any]) -> Any:
    """As `jit`, for a function that allocates nothing. It counts no references, which threads would contend for."""
    return _compile(function, _nrt=False)


def inner(function: Callable[..., Any]) -> Any:
    """A part of a `kernel`. Python cannot call it, which makes it much quicker to compile."""
    bare: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, **_OPTIONS, **bare)


def with_callbacks(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Compile `function` for arguments like these, where a pair (compiled function, its arguments) is a callback.

    Numba compiles a function anew in every run if it is passed another. Typed by signature alone, it is cached.
    """

    def type_of(argument: Any) -> Any:
        if type(argument) is not tuple:
            return numba.typeof(argument)
        callback, signature = argument[0], tuple(map(numba.typeof, argument[1]))
        callback.compile(signature)
        return numba.types.FunctionType(callback.overloads[signature].signature)

    return function.compile(tuple(map(type_of, arguments)))


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = numba.njit(function, **_OPTIONS, **options)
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
