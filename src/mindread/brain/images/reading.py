"""Reading image files, one map at a time, and refusing those that would spoil a study."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from zlib_ng import gzip_ng

from mindread.brain.spaces import Contents, Cortex, Grayordinates, Hemispheres, Space, Surface, space_of
from mindread.brain.spaces.grayordinates import peek
from mindread.brain.spaces.matrices import from_cifti, is_parcellated, read_connectome
from mindread.brain.spaces.mesh import LEFT, RIGHT
from mindread.brain.spaces.surface import read_freesurfer
from mindread.runtime.errors import MindreadError

MAX_VOXELS = 64_000_000  # a whole head at 0.5 mm has 58 million
_BEST_COMPRESSION = {".gz": 1032, ".mgz": 1032, ".nii": 1, ".img": 1}
_FORMATS = (nib.AnalyzeImage, nib.MGHImage, nib.GiftiImage, nib.Cifti2Image)  # NIfTI descends from Analyze
_PADDING = 4096  # some programs fill a file's last block

type Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Scan:
    """The image of one row of a table. `volume` counts from 0, and is None for a file that holds one image."""

    path: Path
    who: str
    volume: int | None = None

    def __str__(self) -> str:
        return f"{self.path}{'' if self.volume is None else f',{self.volume + 1}'} ({self.who})"


@dataclass(frozen=True)
class Stream:
    """Volumes that are stored one after another from `offset`, and are followed by fewer than `slack` bytes.

    Those of CIFTI are `interleaved`: it has all of one position's values together.
    """

    source: Path
    offset: int
    dtype: np.dtype
    slack: int | None
    interleaved: bool = False

    def read(self, size: int, n_volumes: int) -> Iterator[np.ndarray]:
        if self.interleaved:
            (whole,) = replace(self, interleaved=False).read(size * n_volumes, 1)
            yield from whole.reshape(size, n_volumes).T
            return
        # Going round nibabel's reader gains zlib-ng, which inflates far faster, and spares a copy in floats.
        packed = self.source.suffix.lower() in (".gz", ".mgz")
        with gzip_ng.open(self.source) if packed else nib.openers.ImageOpener(str(self.source)) as stream:
            stream.read(self.offset)
            for _ in range(n_volumes):
                values = np.empty(size, self.dtype)
                if stream.readinto(values.view(np.uint8).data) != values.nbytes:
                    raise EOFError("it is cut short")
                yield values.astype(values.dtype.newbyteorder("="), copy=False)
            rest = stream.read(self.slack or 1)  # reaching the end also checks gzip's checksum
            if len(rest) == self.slack:
                raise ValueError("it holds more data than its header accounts for")


@dataclass(frozen=True)
class ImageFile:
    """An image whose header has been read. Its values are `slope` × those that `read` gives + `intercept`.

    They come from the `stream`, or from the nibabel `image` that the user gave, or else from loading `path` whole.
    An image that was given as an object has its place among the arguments, such as images[3], for a `path`.
    Two hemispheres are read as one file, from their `parts`.
    """

    path: Path
    space: Space
    n_volumes: int
    stamps: Mapping[Path, Stamp]
    stream: Stream | None = None
    slope: float = 1
    intercept: float = 0
    image: Any = None
    parts: Sequence["ImageFile"] = ()

    def read(self) -> Iterator[np.ndarray]:
        """Each map in turn, flat and in its stored type."""
        with blamed_on(self.path), _unchanged(self.stamps):
            if self.parts:
                for halves in zip(*(map(part.scaled, part.read()) for part in self.parts), strict=True):
                    yield np.concatenate(halves)
            elif self.stream:
                yield from self.stream.read(self.space.size, self.n_volumes)
            else:
                loaded = self.load()
                for values in loaded.maps if isinstance(loaded, Contents) else self.space.maps_of(loaded):
                    yield np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan).ravel("F")

    def load(self) -> Any:
        return _load(self.path, self.image)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """What was `read`, as floats in the image's units."""
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        return values if (self.slope, self.intercept) == (1, 0) else values * self.slope + self.intercept


def _load(path: Path, given: Any) -> Any:
    """A nibabel image, or the `Contents` of a file that is not one."""
    image = given or read_connectome(path) or read_freesurfer(path) or nib.load(path, mmap=False)
    return from_cifti(image) if is_parcellated(image) else image


def side_of(file: ImageFile) -> str:
    return file.space.side if isinstance(file.space, Surface) else ""


def both_sides(*files: ImageFile) -> ImageFile:
    """The two hemispheres of one person, or of one stack of people, in either order."""
    left, right = sorted(files, key=side_of)
    if (side_of(left), side_of(right)) != (LEFT, RIGHT) or left.n_volumes != right.n_volumes:
        raise MindreadError(
            f"{left.path} and {right.path} are not a left and a right hemisphere with as many maps each. Correct the "
            "table, or leave them out."
        )
    assert isinstance(left.space, Surface)
    assert isinstance(right.space, Surface)
    return ImageFile(files[0].path, Hemispheres(left.space, right.space), left.n_volumes, {}, parts=(left, right))


@contextmanager
def blamed_on(path: Path, what: str = "an image") -> Iterator[None]:
    try:
        yield
    except MindreadError:
        raise
    except Exception as error:  # each of the formats and compressors has errors of its own for a damaged file
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise MindreadError(f"{path} cannot be read as {what}: {reason}. Replace it, or leave it out.") from error


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _unchanged(stamps: Mapping[Path, Stamp]) -> Iterator[None]:
    """Bytes that were written after the header was read would be given that header's type, scale and place."""
    try:
        yield
    finally:
        for path, stamp in stamps.items():
            if _stamp(path) != stamp:
                raise MindreadError(f"{path} changed while it was being read. Run again once nothing is writing to it.")


def is_image(value: object) -> bool:
    return isinstance(value, nib.filebasedimages.FileBasedImage)


def open_image(path: Path, given: Any = None) -> ImageFile:
    """Read the header of a file, or of the nibabel image that is `given` and goes by this name.

    A file that is too large, or cannot hold what it claims, is refused at once.
    """
    with blamed_on(path):
        if given is None and not path.is_file():
            raise MindreadError(f"There is no image {path}.")
        stamps = {path: _stamp(path)} if given is None else {}
        if given is None and (dense := peek(path)):
            return _dense_cifti(path, *dense, stamps)
        image = _load(path, given)
        if isinstance(image, Contents):
            return ImageFile(path, image.space, len(image.maps), stamps, image=given)
        if not isinstance(image, _FORMATS):
            raise MindreadError(
                f"{path} is in a format that is not read ({type(image).__name__.removesuffix('Image')}). "
                "Convert it to NIfTI, GIFTI or CIFTI."
            )
        space, n_volumes = space_of(image, Path(given.get_filename() or "").name if given else path.name)
        if space.size > MAX_VOXELS:
            raise MindreadError(f"{path} has {space.size:,} voxels, and the limit is {MAX_VOXELS:,}. Resample it.")
        proxy = getattr(image, "dataobj", None)
        if not (isinstance(proxy, nib.arrayproxy.ArrayProxy) and isinstance(proxy.file_like, str | Path)):
            return ImageFile(path, space, n_volumes, stamps, image=given)
        source, nbytes = Path(proxy.file_like), space.size * proxy.dtype.itemsize
        parts = [source, *(Path(part.filename) for part in image.file_map.values() if part.filename)]
        stamps |= {part: _stamp(part) for part in set(parts) - stamps.keys()}
        if nbytes * n_volumes > source.stat().st_size * _BEST_COMPRESSION.get(source.suffix.lower(), np.inf):
            raise EOFError("it is cut short")
        if isinstance(space, Grayordinates):
            return ImageFile(path, space, n_volumes, stamps, image=given)
        stream = _stream(image, source, nbytes)
        return ImageFile(path, space, n_volumes, stamps, stream, float(proxy.slope), float(proxy.inter), given)


def _dense_cifti(path: Path, space: Space, header: Any, stamps: Mapping[Path, Stamp]) -> ImageFile:
    stream = Stream(path, header.get_data_offset(), header.get_data_dtype(), None, interleaved=True)
    (slope, intercept), n_maps = header.get_slope_inter(), int(header["dim"][5])
    if stream.offset + n_maps * space.size * stream.dtype.itemsize > path.stat().st_size:
        raise EOFError("it is cut short")
    return ImageFile(path, space, n_maps, stamps, stream, slope or 1, intercept or 0)


def _stream(image: Any, source: Path, volume_bytes: int) -> Stream:
    proxy = image.dataobj
    if isinstance(image, nib.MGHImage):
        return Stream(source, proxy.offset, proxy.dtype, None)  # any number of tags follow
    if isinstance(image, nib.Nifti1Image | nib.Nifti2Image) and ".nii" in source.name.lower() and not proxy.offset:
        # With a vox_offset of 0, nibabel reads the header as voxels. They follow it, if that accounts for every byte.
        return Stream(source, image.header.single_vox_offset, proxy.dtype, 1)
    return Stream(source, proxy.offset, proxy.dtype, max(volume_bytes, _PADDING))


def common_space(files: Sequence[ImageFile], scans: Sequence[Scan], required: Space | None = None) -> Space:
    """The grid that most files have, or `required`. A file on another is refused."""
    counts = Counter(file.space for file in files)
    space = required or _commonest(counts)
    differences = {other: other.difference(space) for other in counts}
    strays = {file.path: differences[file.space] for file in files if differences[file.space]}
    for scan in scans:
        if scan.path in strays:
            more = f" (as are {len(strays) - 1} more)" if len(strays) > 1 else ""
            raise MindreadError(
                f"{scan} is on another grid than {'the training' if required else 'the other'} images{more}: "
                f"{strays[scan.path]}. Register and resample it like them, or leave it out."
            )
    return space


def _commonest(counts: Counter[Space]) -> Space:
    """Rounding can make every header unique, so the leading candidates are ranked by how many files agree with them."""
    leaders = [space for space, _ in counts.most_common(3)]
    return max(leaders, key=lambda space: sum(n for other, n in counts.items() if not other.difference(space)))


def open_map(given: Any, option: str) -> ImageFile:
    """A mask or an atlas, from a path or a nibabel image."""
    if isinstance(given, ImageFile):
        return given
    if not (is_image(given) or isinstance(given, str | os.PathLike)):
        raise MindreadError(f"{option} is of type {type(given).__name__}. Give a path or a nibabel image.")
    file = open_image(Path(f"The {option}"), given) if is_image(given) else open_image(Path(given).expanduser())
    if file.n_volumes != 1:
        raise MindreadError(f"{file.path} holds {file.n_volumes} images. A mask or an atlas is one image.")
    return file


def read_map(file: ImageFile) -> np.ndarray:
    """The values of a mask or an atlas. NaN counts as 0."""
    (stored,) = file.read()
    return np.nan_to_num(stored * np.float64(file.slope) + file.intercept, copy=False, posinf=0, neginf=0)


def read_mask(given: Any, space: Space) -> np.ndarray:
    """The positions of `space` that lie inside a mask."""
    file = open_map(given, "mask")
    values = read_map(file)
    low, high = values.min(), values.max()
    inside = values > high / 2
    if np.abs(values - high * inside).max() > 1e-3 * high:  # scaled integers come back slightly off
        raise MindreadError(
            f"{file.path} is not a mask: it has {len(np.unique(values)):,} different values, from {low:.3g} to "
            f"{high:.3g}. Threshold it, so that it is 1 in the voxels to use and 0 elsewhere."
        )
    return np.flatnonzero(in_space(inside.view(np.uint8), file, space))


def in_space(values: np.ndarray, file: ImageFile, space: Space) -> np.ndarray:
    """A flat map from `file` as one on `space`, resampled by nearest neighbour or matched by structure and vertex."""
    difference = file.space.difference(space)
    is_sparse = isinstance(space, Cortex) and file.space.size != space.size
    placed = file.space.resample(values, space) if difference or is_sparse else file.space.reorder(values, space)
    if placed is None and isinstance(space, Hemispheres) and isinstance(file.space, Surface) and not is_sparse:
        placed = None if file.space.pieces[0][0] else values  # both in one file, as CAT12 has them, the left first
    if placed is None:
        raise MindreadError(f"{file.path} does not fit the images: {difference}. Only volumes are resampled.")
    placed = np.nan_to_num(placed).astype(values.dtype, copy=False) if placed.dtype != values.dtype else placed
    if not placed.any():
        raise MindreadError(
            f"{file.path} is empty where the images lie. Check that it is in the same space as they are."
        )
    return placed
