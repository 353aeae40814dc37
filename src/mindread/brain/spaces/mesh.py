"""The triangles of a hemisphere: from a file, or a standard set that a package ships."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull

LEFT, RIGHT = "CortexLeft", "CortexRight"
SIDES = {LEFT: "left", RIGHT: "right"}
_FSAVERAGE = (642, 2562, 10242, 40962, 163842)  # each one's vertices are the first of the next
_FS_LR = 32492
_IN_A_NAME = {
    side: re.compile(rf"(?<![^\W_]){letter.lower()}h(?![^\W_])|hemi-{letter}(?![^\W_])|(^|\.){letter}\.")
    for side, letter in ((LEFT, "L"), (RIGHT, "R"))
}
_DISTORTED = re.compile(r"(?i)infl|spher|flat|ellipsoid|hull")


@dataclass(frozen=True, eq=False)
class Mesh:
    """`name` is for the reader. A mesh is not `anatomical` if it was inflated, so that its millimetres mean nothing."""

    points: np.ndarray  # (vertex, 3)
    faces: np.ndarray  # (face, 3)
    name: str
    structure: str = ""
    anatomical: bool = True

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        a, b, n = self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel(), len(self.points)
        return sparse.csr_array((np.ones(2 * len(a), bool), (np.r_[a, b], np.r_[b, a])), (n, n))

    def hemispheres(self) -> list["Mesh"]:
        """Itself or, if it is two closed pieces on either side of x = 0, as CAT12 writes, each of those."""
        count, pieces = connected_components(self.neighbours, directed=False)
        first = int((pieces == 0).sum())
        if count != 2 or pieces[:first].any():
            return [self]
        parts = [
            replace(self, points=self.points[:first], faces=self.faces[self.faces[:, 0] < first]),
            replace(self, points=self.points[first:], faces=self.faces[self.faces[:, 0] >= first] - first),
        ]
        middles = [part.points[:, 0].mean() for part in parts]
        if middles[0] * middles[1] >= 0:
            return [self]
        return [replace(part, structure=LEFT if x < 0 else RIGHT) for part, x in zip(parts, middles, strict=True)]


def side_in(file_name: str) -> str:
    """The hemisphere that a name states as FreeSurfer, BIDS or the HCP do: lh, hemi-L or .L. Otherwise nothing."""
    found = [side for side, form in _IN_A_NAME.items() if form.search(file_name)]
    return found[0] if len(found) == 1 else ""


def without_side(file_name: str) -> str:
    return _IN_A_NAME[LEFT].sub("", _IN_A_NAME[RIGHT].sub("", file_name))


def stated(image: Any, field: str) -> str:
    """A GIFTI file may say a thing of itself, or of one of its arrays."""
    metas: list[Mapping[str, str]] = [image.meta, *(array.meta for array in image.darrays)]
    return next((meta[field] for meta in metas if meta.get(field, "Invalid") not in ("", "Invalid")), "")


def mesh_in(image: Any, name: str) -> Mesh | None:
    """The mesh of a GIFTI image, if it has one."""
    points, faces = (image.get_arrays_from_intent(intent) for intent in ("pointset", "triangle"))
    if not (points and faces):
        return None
    distorted = _DISTORTED.search(stated(image, "GeometricType"))
    structure = stated(image, "AnatomicalStructurePrimary")
    return _checked(Mesh(points[0].data, faces[0].data.astype(np.int32), name, structure, not distorted))


def read_mesh(path: Path) -> Mesh:
    """From GIFTI, or from a FreeSurfer surface such as lh.white."""
    if ".gii" in path.suffixes:
        mesh = mesh_in(nib.load(path), path.name)
    else:
        points, faces = nib.freesurfer.read_geometry(path)[:2]
        mesh = _checked(Mesh(points.astype(np.float32), faces.astype(np.int32), path.name))
    if mesh is None:
        raise ValueError("it has no points and triangles")
    anatomical = mesh.anatomical and not _DISTORTED.search(path.name)
    return replace(mesh, structure=mesh.structure or side_in(path.name), anatomical=anatomical)


def _checked(mesh: Mesh) -> Mesh:
    if mesh.faces.min() < 0 or mesh.faces.max() >= len(mesh.points) or not np.isfinite(mesh.points).all():
        raise ValueError("its triangles do not fit its points")
    return mesh


def template_for(n_vertices: int, file_name: str, from_freesurfer: bool) -> str:
    """The standard mesh that has so many vertices, or nothing if there is none or there could be two."""
    if re.search(r"(?i)onavg|civet|fsnative|fsaverage_?sym|xhemi|dhcp", file_name):
        return ""
    if n_vertices == _FS_LR:
        return "fs_LR"
    if n_vertices not in _FSAVERAGE or re.search(r"(?i)fs_?LR", file_name):
        return ""
    is_shared = n_vertices == _FSAVERAGE[-1]  # with the finest fs_LR
    return "fsaverage" if from_freesurfer or not is_shared or "fsaverage" in file_name else ""


def count_reaching(last_vertex: int) -> int:
    """How many vertices a list must be from, if it ends just short of a standard mesh's last. Otherwise 0."""
    return next((n for n in sorted([*_FSAVERAGE, _FS_LR]) if 0.98 * n <= last_vertex < n), 0)


@cache
def standard_mesh(template: str, structure: str, n_vertices: int) -> Mesh | None:
    """Past fsaverage5, this has only the first of the vertices. fs_LR is there only if BrainSpace is installed."""
    if not template or structure not in SIDES:
        return None
    side = SIDES[structure]
    if template == "fs_LR":
        if find_spec("brainspace") is None:
            return None
        path = _folder("brainspace") / "datasets" / "surfaces" / f"conte69_32k_{side[0]}h.gii"
        return replace(read_mesh(path), name="fs_LR (Conte69)", structure=structure)
    folder = _folder("nilearn") / "datasets" / "data" / "fsaverage5"
    mesh = replace(read_mesh(folder / f"white_{side}.gii.gz"), name="fsaverage5", structure=structure)
    if n_vertices >= len(mesh.points):
        return mesh
    faces = ConvexHull(read_mesh(folder / f"sphere_{side}.gii.gz").points[:n_vertices])
    corners = faces.points[faces.simplices]
    outward = np.where((np.linalg.det(corners) > 0)[:, None], faces.simplices, faces.simplices[:, ::-1])
    return Mesh(mesh.points[:n_vertices], outward, f"fsaverage{3 + _FSAVERAGE.index(n_vertices)}", structure)


def _folder(package: str) -> Path:
    """Found without importing the package, which is slow."""
    return Path(find_spec(package).origin).parent  # type: ignore[union-attr, arg-type]
