"""Where an image's values lie: on a lattice of voxels, or on a surface."""

import itertools
import math
import sys
from dataclasses import dataclass, field
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform

_TOLERANCE = 0.02  # of a voxel's side: far above the rounding of a header, far below any misregistration
_UNITS = {1: ("metres", 1e3), 3: ("microns", 1e-3)}  # by NIfTI's code; 2 is millimetres, and 0 is unstated
_SUFFIXES = {"volume": ".nii.gz", "gifti": ".func.gii", "cifti": ".dscalar.nii"}


@dataclass(frozen=True)
class Grid:
    """The places that one image gives a value to. Values travel as flat vectors, first axis fastest.

    `space` is the NIfTI code of the affine's space, and 0 when the file states no orientation.
    `anatomy` is a GIFTI file's structure, or the XML that lists a CIFTI file's vertices and voxels.
    """

    kind: str
    shape: tuple[int, ...]
    affine: tuple[tuple[float, ...], ...] = ()
    space: int = 0
    anatomy: str = field(default="", repr=False)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Grid":
        affine = tuple(map(tuple, saved["affine"]))
        return cls(saved["kind"], tuple(saved["shape"]), affine, saved["space"], saved["anatomy"])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def suffix(self) -> str:
        return _SUFFIXES[self.kind]

    @property
    def matrix(self) -> np.ndarray:
        return np.array(self.affine)

    @property
    def unit(self) -> str:
        return {"volume": "voxels", "gifti": "vertices", "cifti": "grayordinates"}[self.kind]

    def __str__(self) -> str:
        if self.kind != "volume":
            return f"{self.kind.upper()} with {self.size:,} {self.unit}"
        sides = " × ".join(f"{side:.3g}" for side in nib.affines.voxel_sizes(self.matrix))
        return f"{' × '.join(map(str, self.shape))} voxels of {sides} mm"

    def difference(self, other: "Grid") -> str | None:
        """How this grid departs from `other`, in words, or None if they are the same places in any axis order."""
        unlike = f"it is {self}, not {other}"
        if self.kind != other.kind or self.size != other.size:
            return unlike
        if self.kind != "volume":
            unstated = not (self.anatomy and other.anatomy)
            return None if unstated or self.anatomy == other.anatomy else "it covers other parts of the brain"
        turn = self._turn(other)
        if tuple(np.array(self.shape)[np.argsort(turn[:, 0])]) != other.shape:
            return unlike
        corners = np.array(list(itertools.product(*((0, side) for side in other.shape), [1])))
        gap = self.matrix @ inv_ornt_aff(turn, self.shape) - other.matrix
        shift = np.linalg.norm(corners @ gap.T, axis=1).max()
        if shift <= _TOLERANCE * nib.affines.voxel_sizes(other.matrix).min():
            return None
        return f"its voxels lie up to {shift:.2g} mm from where they should"

    def reorder(self, values: np.ndarray, other: "Grid") -> np.ndarray:
        """Put a flat image from this grid into the axis order of `other`, which has no `difference` from it."""
        if self.affine == other.affine:
            return values
        return apply_orientation(values.reshape(self.shape, order="F"), self._turn(other)).ravel(order="F")

    def _turn(self, other: "Grid") -> np.ndarray:
        return ornt_transform(io_orientation(self.matrix), io_orientation(other.matrix))

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        """Millimetres, shape (position, 3), of positions in a flat volume."""
        return nib.affines.apply_affine(self.matrix, np.stack(np.unravel_index(positions, self.shape, order="F"), -1))

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        """A nibabel image in the input's format, from values of shape (map, size), with a name for each map."""
        values = values.astype(np.float32, copy=False)
        if self.kind == "cifti":
            models = nib.cifti2.Cifti2Extension(32, self.anatomy.encode()).get_object().get_axis(1)
            cifti = nib.Cifti2Image(values, (nib.cifti2.ScalarAxis(names), models))
            cifti.nifti_header.set_intent("ConnDenseScalar")
            return cifti
        if self.kind == "gifti":
            arrays = [nib.gifti.GiftiDataArray(v, meta={"Name": n}) for v, n in zip(values, names, strict=True)]
            structure = {"AnatomicalStructurePrimary": self.anatomy} if self.anatomy else {}
            return nib.GiftiImage(darrays=arrays, meta=nib.gifti.GiftiMetaData(structure))
        shape = self.shape if len(values) == 1 else (*self.shape, len(values))
        volume = nib.Nifti1Image(values.T.reshape(shape, order="F"), self.matrix)
        volume.set_sform(self.matrix, self.space or "aligned")
        volume.header.set_xyzt_units("mm")
        return volume


def grid_of(image: Any) -> tuple[Grid, int]:
    """The grid of a nibabel image and how many maps it holds, or ValueError if it does not hold maps of a brain."""
    if isinstance(image, nib.GiftiImage):
        shapes = {tuple(array.dims) for array in image.darrays}
        if len(shapes) != 1 or image.get_arrays_from_intent("NIFTI_INTENT_POINTSET"):
            raise ValueError("it does not hold one value for each vertex")
        vertices, *columns = shapes.pop()
        structure = image.meta.get("AnatomicalStructurePrimary", "")
        return Grid("gifti", (vertices,), anatomy=structure), len(image.darrays) * math.prod(columns)
    if isinstance(image, nib.Cifti2Image):
        models = image.header.get_axis(1)
        if len(image.shape) != 2 or not isinstance(models, nib.cifti2.BrainModelAxis):
            raise ValueError("only dense CIFTI files are read, such as .dscalar.nii")
        # The list is half a megabyte, so everyone shares one copy.
        bare = nib.Cifti2Header.from_axes((nib.cifti2.ScalarAxis([""]), models))
        return Grid("cifti", (len(models),), anatomy=sys.intern(bare.to_xml().decode())), image.shape[0]
    shape = tuple(map(int, (*image.shape, 1, 1)[:3]))
    if image.dataobj.dtype.kind not in "biuf" or min(image.shape) < 1:
        raise ValueError("it does not hold one real number for each voxel")
    if sum(length > 1 for length in image.shape[3:]) > 1:
        raise ValueError("it has more than four dimensions, so its volumes have no one order")
    if image.affine is None or not np.isfinite(image.affine).all() or np.linalg.matrix_rank(image.affine[:3, :3]) < 3:
        raise ValueError("its header does not give the voxels a size")
    affine = _in_millimetres(image, shape)
    return Grid("volume", shape, tuple(map(tuple, affine.tolist())), _space(image)), math.prod(image.shape[3:])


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


def _space(image: Any) -> int:
    if isinstance(image, nib.Nifti1Pair):
        return int(image.header["sform_code"] or image.header["qform_code"])
    if isinstance(image, nib.AnalyzeImage) and np.array_equal(image.affine, image.header.get_best_affine()):
        return 0  # Analyze states no side, unless a .mat file from SPM has replaced the header's guess
    return 2
