"""Reading image files, one map at a time, and refusing those that would spoil a study."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage
from zlib_ng import gzip_ng

from mindread.brain.grid import Grid, grid_of
from mindread.runtime.errors import MindreadError

MAX_VOXELS = 64_000_000  # a whole head at 0.5 mm has 58 million
_BEST_COMPRESSION = {".gz": 1032, ".mgz": 1032, ".nii": 1, ".img": 1}


@dataclass(frozen=True)
class Scan:
    """The image of one row of a table. `volume` counts from 0, and is None for a file that holds one image."""

    path: Path
    who: str
    volume: int | None = None

    def __str__(self) -> str:
        return f"{self.path}{'' if self.volume is None else f',{self.volume + 1}'} ({self.who})"


@dataclass(frozen=True)
class ImageFile:
    """A file whose header has been read. Its values are `slope` × those that `read` gives + `intercept`."""

    path: Path
    grid: Grid
    n_volumes: int
    proxy: Any = None  # nibabel's account of where the bytes lie, for volumes that are stored one after another

    @property
    def slope(self) -> float:
        return float(getattr(self.proxy, "slope", 1))

    @property
    def intercept(self) -> float:
        return float(getattr(self.proxy, "inter", 0))

    def read(self) -> Iterator[np.ndarray]:
        """Each map in turn, flat and in its stored type."""
        with _blamed_on(self.path):
            if self.proxy is None:
                yield from _read_whole(nib.load(self.path), self.grid)
                return
            # Going round nibabel's reader gains zlib-ng, which inflates far faster, and spares a copy in floats.
            source = Path(self.proxy.file_like)
            packed = source.suffix.lower() in (".gz", ".mgz")
            with gzip_ng.open(source) if packed else nib.openers.ImageOpener(str(source)) as stream:
                stream.read(self.proxy.offset)
                for _ in range(self.n_volumes):
                    values = np.empty(self.grid.size, self.proxy.dtype)
                    if stream.readinto(values.view(np.uint8).data) != values.nbytes:
                        raise EOFError("it is cut short")
                    yield values.astype(values.dtype.newbyteorder("="), copy=False)
                stream.read(1)  # reaching the end checks gzip's checksum


def _read_whole(image: Any, grid: Grid) -> np.ndarray:
    if grid.kind == "gifti":
        return np.concatenate([array.data.reshape(grid.size, -1).T for array in image.darrays]).astype(float)
    return image.get_fdata() if grid.kind == "cifti" else image.get_fdata().reshape(grid.size, -1, order="F").T


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except MindreadError:
        raise
    except Exception as error:  # each of the formats and compressors has errors of its own for a damaged file
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise MindreadError(f"{path} cannot be read as an image: {reason}. Replace it, or leave it out.") from error


def open_image(path: Path) -> ImageFile:
    """Read a header, and refuse at once a file that is too large or cannot hold what it claims."""
    with _blamed_on(path):
        if not path.is_file():
            raise MindreadError(f"There is no image {path}.")
        image: Any = nib.load(path)
        grid, n_volumes = grid_of(image)
        if grid.size > MAX_VOXELS:
            raise MindreadError(f"{path} has {grid.size:,} voxels, and the limit is {MAX_VOXELS:,}. Resample it.")
        proxy = getattr(image, "dataobj", None)
        if not isinstance(proxy, nib.arrayproxy.ArrayProxy):
            return ImageFile(path, grid, n_volumes)
        source = Path(proxy.file_like)
        capacity = source.stat().st_size * _BEST_COMPRESSION.get(source.suffix.lower(), np.inf)
        if grid.size * n_volumes * proxy.dtype.itemsize > capacity:
            raise EOFError("it is cut short")
        streams = grid.kind == "volume" and type(proxy) is nib.arrayproxy.ArrayProxy
        return ImageFile(path, grid, n_volumes, proxy if streams else None)


def common_grid(files: Sequence[ImageFile], scans: Sequence[Scan], required: Grid | None = None) -> Grid:
    """The grid that most files have, or `required`. A file on another is refused."""
    counts = Counter(file.grid for file in files)
    grid = required or _commonest(counts)
    differences = {other: other.difference(grid) for other in counts}
    strays = {file.path: differences[file.grid] for file in files if differences[file.grid]}
    for scan in scans:
        if scan.path in strays:
            more = f" (as are {len(strays) - 1} more)" if len(strays) > 1 else ""
            raise MindreadError(
                f"{scan} is on another grid than {'the training' if required else 'the other'} images{more}: "
                f"{strays[scan.path]}. Register and resample it like them, or leave it out."
            )
    return grid


def _commonest(counts: Counter[Grid]) -> Grid:
    """Rounding can make every header unique, so the leading candidates are ranked by how many files agree with them."""
    leaders = [grid for grid, _ in counts.most_common(3)]
    return max(leaders, key=lambda grid: sum(n for other, n in counts.items() if not other.difference(grid)))


def read_on_grid(path: Path, grid: Grid) -> np.ndarray:
    """A mask or an atlas as a flat vector on `grid`, resampled by nearest neighbour. NaN counts as 0."""
    file = open_image(path)
    if file.n_volumes != 1:
        raise MindreadError(f"{path} holds {file.n_volumes} images. A mask or an atlas is one image.")
    (stored,) = file.read()
    values = np.nan_to_num(stored.astype(np.float32) * file.slope + file.intercept, posinf=0, neginf=0)
    difference = file.grid.difference(grid)
    if difference is None:
        values = file.grid.reorder(values, grid)
    elif grid.kind == file.grid.kind == "volume":
        to_file = np.linalg.solve(file.grid.matrix, grid.matrix)
        volume = values.reshape(file.grid.shape, order="F")
        values = ndimage.affine_transform(volume, to_file, output_shape=grid.shape, order=0, mode="grid-constant")
    else:
        raise MindreadError(f"{path} does not fit the images: {difference}. Only volumes are resampled.")
    if not values.any():
        raise MindreadError(f"{path} is empty where the images lie. Check that it is in the same space as they are.")
    return values.ravel(order="F")
