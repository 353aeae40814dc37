"""A lattice of voxels."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from scipy import ndimage

from mindread.brain.spaces.base import FWHM_IN_SDS, Space

_TOLERANCE = 0.02  # of a voxel's side: far above the rounding of a header, far below any misregistration
_UNITS = {1: ("metres", 1e3), 3: ("microns", 1e-3)}  # by NIfTI's code; 2 is millimetres, and 0 is unstated


@dataclass(frozen=True)
class Volume(Space):
    """`code` is NIfTI's for what the affine leads to, and 0 when the file states no orientation."""

    kind, unit = "volume", "voxels"
    shape: tuple[int, ...]
    affine: tuple[tuple[float, ...], ...]
    code: int

    @classmethod
    def of(cls, image: Any, shape: tuple[int, ...]) -> "Volume":
        affine = image.affine
        if affine is None or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise ValueError("its header does not give the voxels a size")
        affine = _in_millimetres(image, shape)
        return cls(shape, tuple(map(tuple, affine.tolist())), _code(image))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Volume":
        return cls(tuple(saved["shape"]), tuple(map(tuple, saved["affine"])), saved["space"])

    def saved(self) -> dict[str, Any]:
        return {"kind": self.kind, "shape": self.shape, "affine": self.affine, "space": self.code}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def suffix(self) -> str:
        return ".nii.gz"

    @property
    def lattice(self) -> tuple[int, ...]:
        return self.shape

    @property
    def matrix(self) -> np.ndarray:
        return np.array(self.affine)

    def __str__(self) -> str:
        sides = " × ".join(f"{side:.3g}" for side in nib.affines.voxel_sizes(self.matrix))
        return f"{' × '.join(map(str, self.shape))} voxels of {sides} mm"

    def maps_of(self, image: Any) -> np.ndarray:
        return np.moveaxis(np.asanyarray(image.dataobj).reshape(*self.shape, -1), -1, 0)

    def difference(self, other: Space) -> str | None:
        if not isinstance(other, Volume) or self.size != other.size:
            return self.unlike(other)
        turn = self._turn(other)
        if tuple(np.array(self.shape)[np.argsort(turn[:, 0])]) != other.shape:
            return self.unlike(other)
        corners = np.array(list(itertools.product(*((0, side) for side in other.shape), [1])))
        gap = self.matrix @ inv_ornt_aff(turn, self.shape) - other.matrix
        shift = np.linalg.norm(corners @ gap.T, axis=1).max()
        if shift <= _TOLERANCE * nib.affines.voxel_sizes(other.matrix).min():
            return None
        return f"its voxels lie up to {shift:.2g} mm from where they should"

    def reorder(self, values: np.ndarray, other: "Volume") -> np.ndarray:
        if self.affine == other.affine:
            return values
        return apply_orientation(values.reshape(self.shape, order="F"), self._turn(other)).ravel(order="F")

    def _turn(self, other: "Volume") -> np.ndarray:
        return ornt_transform(io_orientation(self.matrix), io_orientation(other.matrix))

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        """Millimetres, shape (position, 3), of positions in a flat volume."""
        return nib.affines.apply_affine(self.matrix, np.stack(np.unravel_index(positions, self.shape, order="F"), -1))

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.coordinates(positions), columns=["x", "y", "z"])

    def links(self, positions: np.ndarray) -> np.ndarray:
        """Voxels that share a face."""
        places = np.full(self.size, -1, np.int32)
        places[positions] = np.arange(len(positions))
        pairs = []
        for axis in range(3):
            along = np.moveaxis(places.reshape(self.shape[::-1]), axis, 0)
            both = (along[:-1] >= 0) & (along[1:] >= 0)
            pairs.append([along[:-1][both], along[1:][both]])
        return np.hstack(pairs)

    def components(self, positions: np.ndarray) -> np.ndarray:
        """Here a shared corner is enough."""
        chosen = np.zeros(self.size, bool)
        chosen[positions] = True
        return ndimage.label(chosen.reshape(self.shape[::-1]), np.ones((3, 3, 3)))[0].ravel()[positions]

    def blur(self, width: float) -> Callable[[np.ndarray], np.ndarray]:
        deviations = width / FWHM_IN_SDS / nib.affines.voxel_sizes(self.matrix)[::-1]
        return lambda values: ndimage.gaussian_filter(values.reshape(self.shape[::-1]), deviations).ravel()

    def resample(self, labels: np.ndarray, other: Space) -> np.ndarray | None:
        """By nearest neighbour."""
        if not isinstance(other, Volume):
            return None
        volume, to_here = labels.reshape(self.shape, order="F"), np.linalg.solve(self.matrix, other.matrix)
        moved = ndimage.affine_transform(volume, to_here, output_shape=other.shape, order=0, mode="grid-constant")
        return moved.ravel(order="F")

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        shape = self.shape if len(values) == 1 else (*self.shape, len(values))
        volume = nib.Nifti1Image(values.astype(np.float32, copy=False).T.reshape(shape, order="F"), self.matrix)
        volume.set_sform(self.matrix, self.code or "aligned")
        volume.header.set_xyzt_units("mm")
        return volume


def _in_millimetres(image: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The affine, which nibabel leaves in the header's unit of length."""
    code = int(image.header["xyzt_units"]) % 8 if isinstance(image, nib.Nifti1Pair) else 0
    if code not in _UNITS:
        return image.affine
    unit, millimetres = _UNITS[code]
    affine = np.diag([millimetres] * 3 + [1]) @ image.affine
    width = (nib.affines.voxel_sizes(affine) * shape).max()
    if not 1 <= width <= 2000:
        raise ValueError(f"its xyzt_units say {unit}, which would make it {width:,.6g} mm across and must be wrong")
    return affine


def _code(image: Any) -> int:
    if isinstance(image, nib.Nifti1Pair):
        return int(image.header["sform_code"] or image.header["qform_code"])
    if isinstance(image, nib.AnalyzeImage) and np.array_equal(image.affine, image.header.get_best_affine()):
        return 0  # Analyze states no side, unless a .mat file from SPM has replaced the header's guess
    return 2
