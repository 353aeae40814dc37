"""The one way that code here is compiled."""

import hashlib
import re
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
_COMPILES = rb"runtime(\.| import .*)(jit|lanes|seats)"


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first call, without the GIL, and keep the machine code between runs where a folder is writable."""
    return _compile(function)


def routine(function: Callable[..., Any]) -> Any:
    """As `jit`, for a function that allocates nothing. It counts no references, which threads would contend for."""
    return _compile(function, _nrt=False)


def inner(function: Callable[..., Any]) -> Any:
    """A part of a `routine`. Python cannot call it, which makes it much quicker to compile."""
    bare: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    _name_after_callees(function)
    return numba.njit(function, **_OPTIONS, **bare)


def _name_after_callees(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """A closure may hold only compiled functions. It is named after all that it reaches, to keep its variants apart."""
    callees = sorted(_reached(function), key=lambda callee: callee.__qualname__)
    function.__qualname__ = "_".join(
        [function.__qualname__, *(it.__qualname__ for it in callees if not it.__closure__)]
    )
    return callees


def _reached(function: Callable[..., Any]) -> set[Callable[..., Any]]:
    held = [cell.cell_contents.py_func for cell in function.__closure__ or ()]
    return set(held).union(*map(_reached, held))


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    callees = _name_after_callees(function)
    dispatcher: Any = numba.njit(function, **_OPTIONS, **options)
    with suppress(RuntimeError):  # raised when no cache folder is writable
        dispatcher._cache = _SourcesCache(function, callees)
    return dispatcher


class _SourcesCache(FunctionCache):
    """Numba's cache, outdated by a change to any file that could be compiled in, not only the function's own."""

    def __init__(self, function: Callable[..., Any], callees: list[Callable[..., Any]]) -> None:
        super().__init__(function)
        files = [__file__, *(each.__code__.co_filename for each in (function, *callees))]
        stamp = (numba.__version__, *(_digest(_layer(Path(file))) for file in files))
        # Numba's own name has the whole qualified name, which could take the path past Windows' 260 characters.
        name = f"{function.__name__[:16]}-{hashlib.sha256(self._impl.filename_base.encode()).hexdigest()[:12]}"
        self._cache_file = _CacheFiles(self._cache_path, name, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # with a full or unwritable cache, the next run compiles again
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba's own key has a hash of the closure, which differs in every process."""
        return signature, codegen.magic_tuple()


class _CacheFiles(IndexDataCacheFile):
    """Files that are unreadable, cut short or outdated count as absent.

    Numba writes its index before the code, and reuses the code's file names. A full disk between the two, or a race
    between processes, leaves the index pointing at other code. So the code is stored with what it was compiled for.
    """

    def save(self, key: Any, code: Any) -> None:
        super().save(key, (self._source_stamp, key, code))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            stamp, stored_key, code = super().load(key)
            if (stamp, stored_key) == (self._source_stamp, key):
                return code
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


def _layer(file: Path) -> Path:
    """The folder of the package's layer that holds this file. For a file from elsewhere, its own folder."""
    package = Path(__file__).parents[1]
    return next((folder for folder in file.parents if folder.parent == package), file.parent)


def _compiled_sources(folder: Path) -> list[Path]:
    """Those that compile code, and those of the layer from which they import, whose constants are compiled in."""
    is_layer = folder.parent == Path(__file__).parents[1]
    sources = {path: path.read_bytes() for path in sorted(folder.glob("**/*.py" if is_layer else "*.py"))}
    compiling = [path for path, text in sources.items() if path == Path(__file__) or re.search(_COMPILES, text)]
    imported = {name.decode() for path in compiling for name in re.findall(rb"\.(\w+) import", sources[path])}
    return [path for path in sources if path in compiling or (is_layer and path.stem in imported)]


@cache
def _digest(folder: Path) -> str:
    """Hash a layer's compiled sources. The import layers let compiled code call only its own layer and this one."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in _compiled_sources(folder))).hexdigest()
