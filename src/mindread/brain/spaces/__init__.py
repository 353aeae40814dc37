"""Where an image's values lie. Each kind of space is a class in a file of its own, listed here."""

import math
from typing import Any

import nibabel as nib

from mindread.brain.spaces.base import Contents, Space
from mindread.brain.spaces.cortex import Cortex
from mindread.brain.spaces.edges import Edges
from mindread.brain.spaces.grayordinates import Grayordinates
from mindread.brain.spaces.hemispheres import Hemispheres
from mindread.brain.spaces.surface import Surface, is_overlay
from mindread.brain.spaces.volume import Volume

__all__ = ["Contents", "Cortex", "Edges", "Grayordinates", "Hemispheres", "Space", "Surface", "Volume"]

_KINDS: dict[str, type[Space]] = {kind.kind: kind for kind in (Volume, Surface, Hemispheres, Grayordinates, Edges)}


def space_of(image: Any, name: str = "") -> tuple[Space, int]:
    """The space of a nibabel image and how many maps it holds, or ValueError if it does not hold maps of a brain.

    `name` is its file's, which is all that says which side a FreeSurfer overlay is of.
    """
    if isinstance(image, nib.GiftiImage):
        return Surface.of_gifti(image, name)
    if isinstance(image, nib.Cifti2Image):
        return Grayordinates.of(image)
    shape, is_mgh = tuple(map(int, (*image.shape, 1, 1)[:3])), isinstance(image, nib.MGHImage)
    if image.dataobj.dtype.kind not in "biuf" or min(image.shape) < 1:
        raise ValueError("it does not hold one real number for each voxel")
    if sum(length > 1 for length in image.shape[3:]) > 1:
        raise ValueError("it has more than four dimensions, so its volumes have no one order")
    count = math.prod(map(int, image.shape[3:]))
    if is_overlay(shape, is_mgh):
        return Surface.of_overlay(shape, name, "FreeSurfer" if is_mgh else "NIfTI"), count
    return Volume.of(image, shape), count


def restore_space(saved: dict[str, Any]) -> Space:
    if saved["kind"] == Volume.kind and is_overlay(tuple(saved["shape"]), False):  # format 1 took these for volumes
        return Surface.of_overlay(tuple(saved["shape"]), "", "NIfTI")
    return _KINDS[saved["kind"]].restored(saved)
