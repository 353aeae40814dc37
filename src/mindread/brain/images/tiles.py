"""A cohort's images, read once and then visited in small cubes, so that memory never holds people × voxels.

Files come person by person, but a kernel or a map needs everyone's values at a few voxels. So each image is cut into
tiles and set aside in a temporary file. Tiles of zeros are not kept and take no part in any product, which is what
makes lesion maps cheap.
"""

import hashlib
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mindread.brain.images.preparation import Prepare
from mindread.brain.images.reading import ImageFile, Scan
from mindread.brain.spaces import Space
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import thread_stream

_SIDE = 16
_WORKING_BYTES = 1 << 30  # for all threads together


class Tile(NamedTuple):
    """`values` has shape (row, position). Rows that are not listed are zero at all of these positions."""

    rows: np.ndarray
    positions: np.ndarray
    values: np.ndarray


class _Stored(NamedTuple):
    offset: int
    dtype: np.dtype
    slope: float
    intercept: float


class Tiles:
    """The values of `scans` at `positions` of the space, once `fill` has read them and `prepare` has changed each.

    With `runs`, a code for each scan, each voxel is standardised within each run. Tiles then give only the first
    `n_rows` scans: the others are there to complete their runs.
    """

    def __init__(
        self,
        scans: Sequence[Scan],
        space: Space,
        positions: np.ndarray,
        *,
        n_rows: int,
        runs: np.ndarray | None,
        threads: int,
        prepare: Prepare | None = None,
    ) -> None:
        self.scans, self.space, self.n_rows, self.n_positions = scans, space, n_rows, len(positions)
        self.fingerprints = [b""] * len(scans)
        self.threads, self._prepare = threads, prepare
        self._runs = None if runs is None else [np.flatnonzero(runs == run) for run in np.unique(runs)]
        self._layout = _layout(space, positions)
        n_tiles, width = self._layout.shape
        self._tile_of = np.full(space.size, n_tiles, np.uint16)
        self._tile_of[self._layout] = np.arange(n_tiles)[:, None]
        self._slots = np.full((n_tiles, len(scans)), -1, np.int16)  # where each tile is among its scan's stored ones
        self._stored: dict[int, _Stored] = {}
        self._lock = threading.Lock()
        self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives until `close`)
        self._tile_bytes = 8 * len(scans) * 3 * width

    def fill(self, files: Mapping[Path, ImageFile], others: Sequence["Tiles"] = ()) -> None:
        """Read each file once, for these tiles and for any `others` of the same scans."""
        wanted: dict[Path, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, scan in enumerate(self.scans):
            wanted[scan.path][scan.volume or 0].append(row)

        def take(path: Path) -> None:
            file = files[path]
            for volume, values in enumerate(file.read()):
                for row in wanted[path].get(volume, ()):
                    for tiles in (self, *others):
                        tiles._keep(row, file, file.space.reorder(values, self.space))

        list(self._threaded(take, wanted, 24 * self.space.size, "Reading images"))

    def close(self) -> None:
        self._spool.close()

    def map[T](self, function: Callable[[Tile], T], label: str) -> Iterator[T]:
        """`function` of each tile that is not all zero, computed on threads and given in a fixed order."""
        used = np.flatnonzero((self._slots >= 0).any(axis=1)).tolist()
        return self._threaded(lambda index: function(self._tile(index)), used, self._tile_bytes, label)

    def _keep(self, row: int, file: ImageFile, values: np.ndarray) -> None:
        filled = values != 0
        content = values[filled]
        if not np.isfinite(content).any():
            raise MindreadError(f"{self.scans[row]} is empty: every value is 0 or NaN. Replace it, or leave it out.")
        digest = hashlib.sha256(np.packbits(filled).data)
        digest.update(content.astype(np.float32) * np.float32(file.slope) + np.float32(file.intercept))
        self.fingerprints[row] = digest.digest()
        if self._prepare:
            values = self._prepare(file.scaled(values))
            file, filled = replace(file, slope=1, intercept=0), values != 0

        present = np.full(len(self._layout) + 1, file.intercept != 0)
        present[self._tile_of[filled]] = True
        tiles = np.flatnonzero(present[:-1])
        self._slots[tiles, row] = np.arange(len(tiles))
        pending = values.take(self._layout[tiles].ravel()).view(np.uint8)
        with self._lock:
            self._stored[row] = _Stored(self._spool.seek(0, 2), values.dtype, file.slope, file.intercept)
            try:
                while pending.size:
                    pending = pending[self._spool.write(pending.data) :]
            except OSError as error:
                raise MindreadError(
                    f"The images cannot be set aside in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with room for them uncompressed."
                ) from error

    def _tile(self, index: int) -> Tile:
        width = self._layout.shape[1]
        rows = np.flatnonzero(self._slots[index] >= 0)
        values = np.empty((len(rows), width))
        stored = [self._stored[row] for row in rows.tolist()]
        with self._lock:  # once for the tile: threads that took turns row by row would spend their time waiting
            for line, where, slot in zip(values, stored, self._slots[index, rows].tolist(), strict=True):
                length = width * where.dtype.itemsize
                self._spool.seek(where.offset + slot * length)
                line[:] = np.frombuffer(self._spool.read(length), where.dtype)
        scaling = np.array([(where.slope, where.intercept) for where in stored])
        if (scaling != (1, 0)).any():
            values *= scaling[:, :1]
            values += scaling[:, 1:]
        if self._runs is not None:
            rows, values = np.arange(self.n_rows), self._standardised(rows, values, self._runs)[: self.n_rows]
        count = min(width, self.n_positions - index * width)
        return Tile(rows, self._layout[index, :count], values[:, :count])

    def _standardised(self, rows: np.ndarray, values: np.ndarray, runs: list[np.ndarray]) -> np.ndarray:
        whole = np.zeros((len(self.scans), values.shape[1]))
        whole[rows] = np.where(np.isinf(values), np.nan, values)
        for run in runs:
            part = whole[run] - whole[run[0]]  # exactly zero where the voxel is constant
            part -= part.mean(axis=0)
            spread = part.std(axis=0)
            whole[run] = part / np.where(spread > 0, spread, 1)
        return whole

    def _threaded[T](self, function: Callable[[Any], T], items: Iterable[Any], nbytes: int, label: str) -> Iterator[T]:
        """On as many threads as there is memory for, if each call needs `nbytes`."""
        threads = min(self.threads, max(2, _WORKING_BYTES // nbytes))
        return thread_stream(function, list(items), threads, 4 * threads if nbytes < 1 << 27 else threads + 1, label)


def _layout(space: Space, positions: np.ndarray) -> np.ndarray:
    """Positions as (tile, place), cube by cube. The last tile is filled up by repeating the last position."""
    cubes = np.zeros((), np.int32)
    for side in space.lattice:
        cubes = np.add.outer((cubes.max() + 1) * (np.arange(side, dtype=np.int32) // _SIDE), cubes)
    ordered = positions[np.argsort(cubes.ravel()[positions], kind="stable")].astype(np.int32)
    width = min(_SIDE**3, len(ordered))
    return np.pad(ordered, (0, -len(ordered) % width), mode="edge").reshape(-1, width)
