"""Where an image's values lie. Each kind of space is a class in a file of its own, listed here."""

from typing import Any

import nibabel as nib

from mindread.brain.spaces.base import Space
from mindread.brain.spaces.grayordinates import Grayordinates
from mindread.brain.spaces.surface import Surface
from mindread.brain.spaces.volume import Volume

__all__ = ["Space", "Volume", "restore_space", "space_of"]

_KINDS: dict[str, type[Space]] = {kind.kind: kind for kind in (Volume, Surface, Grayordinates)}


def space_of(image: Any) -> tuple[Space, int]:
    """The space of a nibabel image and how many maps it holds, or ValueError if it does not hold maps of a brain."""
    if isinstance(image, nib.GiftiImage):
        return Surface.of(image)
    if isinstance(image, nib.Cifti2Image):
        return Grayordinates.of(image)
    return Volume.of(image)


def restore_space(saved: dict[str, Any]) -> Space:
    return _KINDS[saved["kind"]].restored(saved)
