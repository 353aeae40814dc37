"""A result on disk: one flat DataTree in netCDF, with its kind and settings. It holds data only, never code."""

import io
import json
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from mindread.files.endings import check_ending
from mindread.files.seal import Seal
from mindread.files.writers import plain
from mindread.runtime.errors import MindreadError

FORMAT_VERSION = 3
"""The newest that can be read. A result is written in the oldest that holds it, so that more releases can open it."""
MAX_BYTES = 16 * 2**30

# HDF5 ignores what follows its own end, and does not notice a changed value. So this mark and a digest go there.
_SEAL = Seal(b"\nmindread sha256 ")
# HDF5 text cannot hold a NUL or half a surrogate pair. A variable with one is stored as JSON strings, and says so.
_ESCAPED = "mindread_json_strings"


class Stored(NamedTuple):
    kind: str
    tree: xr.DataTree
    settings: dict[str, Any]


def write_result(
    path: str | Path, tree: xr.DataTree, kind: str, settings: Mapping[str, Any], format_version: int = 2
) -> None:
    """Write the file whole, or leave what was there. Only a result that is as mindread saved it is replaced."""
    check_ending(path, "result")
    if tree.depth > 1:
        raise ValueError("A stored tree must be flat, or ArviZ cannot open it.")
    stored = xr.DataTree.from_dict({node.path: _escape(node.to_dataset(inherit=False)) for node in tree.subtree})
    stored.attrs = {
        **tree.attrs,
        "kind": kind,
        "format_version": format_version,
        "mindread_version": version("mindread"),
        "settings": json.dumps(settings, default=plain),
    }
    # With a Dask client about, xarray would ask its scheduler to lock this buffer, which is no one else's.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        content = stored.to_netcdf(engine="h5netcdf")
    _SEAL.write(path, content)


def read_result(path: str | Path) -> Stored:
    """Read a file, or the `model.nc` of an output folder, into memory."""
    path = Path(path).expanduser()
    path = path / "model.nc" if path.is_dir() else path
    try:
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise MindreadError(f"Cannot read {path}: {error.strerror}. Give a saved result or its folder.") from error
    damaged = MindreadError(f"{path} is damaged, or is not a mindread result. Restore it, or run the analysis again.")
    if _SEAL.is_on(content) and not _SEAL.is_intact(content):
        raise damaged
    try:
        return _decode(path, content)
    except MindreadError:
        raise
    except Exception as error:  # HDF5 and xarray raise a dozen kinds
        raise damaged from error


def _decode(path: Path, content: bytes) -> Stored:
    options: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "create_default_indexes": False}
    with xr.open_datatree(io.BytesIO(content), engine="h5netcdf", **options) as lazy:
        if int(lazy.attrs["format_version"]) > FORMAT_VERSION:
            raise MindreadError(
                f"{path} has format {lazy.attrs['format_version']}, from a newer mindread "
                f"({lazy.attrs.get('mindread_version')}). Upgrade mindread to read it."
            )
        _check_size(path, lazy.nbytes)
        tree = xr.DataTree.from_dict({node.path: _unescape(node.to_dataset(inherit=False)) for node in lazy.subtree})
    return Stored(str(tree.attrs.pop("kind")), tree, dict(json.loads(tree.attrs.pop("settings"))))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise MindreadError(f"{path} claims {size / 2**30:,.0f} GiB, past the limit of {MAX_BYTES >> 30} GiB.")


def _escape(group: xr.Dataset) -> xr.Dataset:
    def escape(variable: xr.Variable) -> xr.Variable:
        if variable.dtype.kind not in "OU":
            return variable
        texts = variable.values.astype(object)
        if not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in set("".join(map(str, texts.flat)))):
            return xr.Variable(variable.dims, texts if texts.size else texts.astype(str), variable.attrs)
        return xr.Variable(variable.dims, np.frompyfunc(json.dumps, 1, 1)(texts), {**variable.attrs, _ESCAPED: 1})

    return _rebuild(group, {name: escape(variable) for name, variable in group.variables.items()})


def _unescape(group: xr.Dataset) -> xr.Dataset:
    def unescape(variable: xr.Variable) -> xr.Variable:
        attrs = dict(variable.attrs)
        values = np.frompyfunc(json.loads, 1, 1)(variable.values) if attrs.pop(_ESCAPED, 0) else variable.values
        return xr.Variable(variable.dims, values, attrs)

    return _rebuild(group, {name: unescape(variable) for name, variable in group.variables.items()})


def _rebuild(group: xr.Dataset, variables: dict[Any, xr.Variable]) -> xr.Dataset:
    data, coords = ({name: variables[name] for name in names} for names in (group.data_vars, group.coords))
    return xr.Dataset(data, coords, dict(group.attrs))
