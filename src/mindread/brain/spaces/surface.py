"""The vertices of a cortical surface."""

import math
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np

from mindread.brain.spaces.base import Space


@dataclass(frozen=True)
class Surface(Space):
    """`anatomy` is the file's structure."""

    kind, unit = "gifti", "vertices"
    shape: tuple[int, ...]
    anatomy: str

    @classmethod
    def of(cls, image: Any) -> tuple["Surface", int]:
        shapes = {tuple(array.dims) for array in image.darrays}
        if len(shapes) != 1 or image.get_arrays_from_intent("NIFTI_INTENT_POINTSET"):
            raise ValueError("it does not hold one value for each vertex")
        vertices, *columns = shapes.pop()
        structure = image.meta.get("AnatomicalStructurePrimary", "")
        return cls((vertices,), structure), len(image.darrays) * math.prod(columns)

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Surface":
        return cls(tuple(saved["shape"]), saved["anatomy"])

    @property
    def size(self) -> int:
        return self.shape[0]

    @property
    def suffix(self) -> str:
        return ".func.gii"

    def __str__(self) -> str:
        return f"{self.kind.upper()} with {self.size:,} {self.unit}"

    def maps_of(self, image: Any) -> np.ndarray:
        return np.concatenate([array.data.reshape(self.size, -1).T for array in image.darrays])

    def difference(self, other: Space) -> str | None:
        if not isinstance(other, Surface) or self.kind != other.kind or self.size != other.size:
            return self.unlike(other)
        unstated = not (self.anatomy and other.anatomy)
        return None if unstated or self.anatomy == other.anatomy else "it covers other parts of the brain"

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        arrays = [nib.gifti.GiftiDataArray(v, meta={"Name": n}) for v, n in zip(values, names, strict=True)]
        structure = {"AnatomicalStructurePrimary": self.anatomy} if self.anatomy else {}
        return nib.GiftiImage(darrays=arrays, meta=nib.gifti.GiftiMetaData(structure))
