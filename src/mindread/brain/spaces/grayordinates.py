"""The vertices and voxels of a dense CIFTI file."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from mindread.brain.spaces.base import Space
from mindread.brain.spaces.cortex import Cortex, Patch
from mindread.brain.spaces.mesh import template_for
from mindread.brain.spaces.volume import Volume

_HEADER = 540  # bytes, in NIfTI-2
_INTENTS = range(3000, 3100)
_parsed: dict[bytes, "Grayordinates"] = {}  # the last list that was met, by its text


@dataclass(frozen=True)
class Grayordinates(Cortex):
    """`anatomy` is the XML that lists them."""

    kind, unit = "cifti", "grayordinates"
    count: int
    anatomy: str = field(repr=False)

    @classmethod
    def of(cls, image: Any) -> tuple["Grayordinates", int]:
        models = image.header.get_axis(1)
        if len(image.shape) != 2 or not isinstance(models, nib.cifti2.BrainModelAxis):
            raise ValueError("only dense CIFTI files, parcellated connectomes and parcellated series are read")
        # The list is half a megabyte, so everyone shares one copy.
        bare = nib.Cifti2Header.from_axes((nib.cifti2.ScalarAxis([""]), models))
        return cls(len(models), sys.intern(bare.to_xml().decode())), image.shape[0]

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Grayordinates":
        return cls(saved["shape"][0], saved["anatomy"])

    def saved(self) -> dict[str, Any]:
        return {"kind": self.kind, "shape": [self.count], "anatomy": self.anatomy}

    @property
    def size(self) -> int:
        return self.count

    @property
    def suffix(self) -> str:
        return ".dscalar.nii"

    @cached_property
    def models(self) -> Any:
        return nib.cifti2.Cifti2Extension(32, self.anatomy.encode()).get_object().get_axis(1)

    @cached_property
    def patches(self) -> list[Patch]:
        found = []
        for name, span, part in self.models.iter_structures():
            if count := self.models.nvertices.get(name):
                structure = name.removeprefix("CIFTI_STRUCTURE_").title().replace("_", "")
                found.append(Patch(structure, span.start, part.vertex, count, template_for(count, "fs_LR", False)))
        return found

    @cached_property
    def deep(self) -> tuple[Volume, np.ndarray] | None:
        """The volume that its voxels are in, and each position's place in that, or -1 for a vertex."""
        models = self.models
        if not models.volume_mask.any():
            return None
        volume = Volume(tuple(map(int, models.volume_shape)), tuple(map(tuple, models.affine.tolist())), 2)
        flat = np.ravel_multi_index(models.voxel.T, volume.shape, mode="clip", order="F")
        return volume, np.where(models.volume_mask, flat, -1)

    def __str__(self) -> str:
        return f"CIFTI with {self.size:,} grayordinates"

    def difference(self, other: Space) -> str | None:
        if not isinstance(other, Grayordinates) or self.size != other.size:
            return self.unlike(other)
        return None if self.anatomy == other.anatomy else "it covers other parts of the brain"

    def resample(self, labels: np.ndarray, other: Space) -> np.ndarray | None:
        placed = super().resample(labels, other)
        if not (self.deep and isinstance(other, Grayordinates) and other.deep):
            return placed
        (here, sources), (there, targets) = self.deep, other.deep
        whole = np.zeros(here.size, labels.dtype)
        whole[sources[sources >= 0]] = labels[sources >= 0]
        moved = here.resample(whole, there)
        assert moved is not None
        return np.where(targets >= 0, moved[targets], 0 if placed is None else placed)

    def points(self) -> np.ndarray:
        points = super().points()
        if self.deep:
            volume, flat = self.deep
            points[flat >= 0] = volume.coordinates(flat[flat >= 0])
        return points

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        names = [name.removeprefix("CIFTI_STRUCTURE_").lower().split("_") for name in self.models.name[positions]]
        words = [" ".join([name[-1], *name[:-1]] if name[-1] in ("left", "right") else name) for name in names]
        return super().places(positions).assign(structure=words)

    def links(self, positions: np.ndarray) -> np.ndarray:
        """Voxels are linked only within a structure."""
        if not self.deep:
            return super().links(positions)
        volume, flat = self.deep
        voxels = np.flatnonzero(flat[positions] >= 0)
        pairs = voxels[volume.links(flat[positions[voxels]])]
        structures = pd.factorize(self.models.name)[0][positions[pairs]]
        return np.hstack([super().links(positions), pairs[:, structures[0] == structures[1]]])

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        cifti = nib.Cifti2Image(values, (nib.cifti2.ScalarAxis(names), self.models))
        cifti.nifti_header.set_intent("ConnDenseScalar")
        return cifti


def peek(path: Path) -> tuple[Grayordinates, Any] | None:
    """The space and the NIfTI header of a dense CIFTI file. None for any other file.

    Nearly all of nibabel's time goes on parsing the list of grayordinates, which is the same text in everyone's file.
    """
    if not path.name.endswith((".dscalar.nii", ".dtseries.nii")):
        return None
    with path.open("rb") as file:
        start = file.read(_HEADER)
        if not nib.Nifti2Header.may_contain_header(start):
            return None
        header = nib.Nifti2Header(start, check=False)
        if int(header["intent_code"]) not in _INTENTS or header["dim"][0] != 6 or header["dim"][5] < 1:
            return None
        xml = file.read(min(header.get_data_offset(), path.stat().st_size) - _HEADER)
    listing = b"".join(part for part in xml.split(b"<MatrixIndicesMap")[1:] if b"TYPE_BRAIN_MODELS" in part)
    if not listing:
        return None
    space = _parsed.get(listing)
    if space is None:
        space = Grayordinates.of(nib.load(path))[0]
        _parsed.clear()
        _parsed[listing] = space
    return (space, header) if header["dim"][6] == space.size else None
