"""The vertices that one file of GIFTI or of FreeSurfer's gives values to."""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from mindread.brain.spaces.base import Contents, Space
from mindread.brain.spaces.cortex import Cortex, Patch
from mindread.brain.spaces.mesh import SIDES, count_reaching, mesh_in, side_in, stated, template_for

_SUFFIXES = {"GIFTI": ".func.gii", "FreeSurfer": ".mgh", "NIfTI": ".nii.gz"}
_GEOMETRY = {nib.nifti1.intent_codes.code[name] for name in ("pointset", "triangle", "node index")}
_CURV = b"\xff\xff\xff"


@dataclass(frozen=True)
class Surface(Cortex):
    """`form` and `shape` are those that maps are written in. `pieces` are (structure, number of vertices): one, unless
    the file has both hemispheres. A sparse file lists its `nodes`.
    """

    kind = "gifti"
    form: str
    shape: tuple[int, ...]
    pieces: tuple[tuple[str, int], ...]
    nodes: tuple[int, ...] = field(default=(), repr=False)
    template: str = field(default="", compare=False)
    has_mesh: bool = field(default=False, compare=False)

    @classmethod
    def of_gifti(cls, image: Any, name: str) -> tuple["Surface", int]:
        arrays = _value_arrays(image)
        shapes = {tuple(array.dims) for array in arrays}
        if len(shapes) != 1:
            raise ValueError("it does not hold one value for each vertex")
        size, *columns = shapes.pop()
        listed, mesh = image.get_arrays_from_intent("node index"), mesh_in(image, name)
        nodes = _shared(tuple(listed[0].data.ravel().tolist())) if listed else ()
        if listed and (len(set(nodes)) != size or len(nodes) != size or min(nodes) < 0):
            raise ValueError("its list of vertices does not match its values")
        if mesh and (max(nodes) >= len(mesh.points) if nodes else size != len(mesh.points)):
            raise ValueError("its mesh does not match its values")
        count = len(mesh.points) if mesh else 0 if nodes else size
        pieces = [(stated(image, "AnatomicalStructurePrimary") or side_in(name), count)]
        if mesh and not nodes and len(halves := mesh.hemispheres()) == 2:
            pieces = [(half.structure, len(half.points)) for half in halves]
        template = template_for(pieces[0][1] or count_reaching(max(nodes)), name, False)
        return cls("GIFTI", (size,), tuple(pieces), nodes, template, bool(mesh)), len(arrays) * math.prod(columns)

    @classmethod
    def of_overlay(cls, shape: tuple[int, ...], name: str, form: str = "FreeSurfer") -> "Surface":
        size = math.prod(shape)
        return cls(form, shape, ((side_in(name), size),), (), template_for(size, name, True))

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Surface":
        shape = tuple(saved["shape"])
        if "pieces" not in saved:
            return cls("GIFTI", shape, ((saved["anatomy"], shape[0]),), (), template_for(shape[0], "", False))
        return cls(saved["form"], shape, tuple(map(tuple, saved["pieces"])), tuple(saved["nodes"]), saved["template"])

    def saved(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kind", "form", "shape", "pieces", "nodes", "template")}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def suffix(self) -> str:
        return _SUFFIXES[self.form]

    @property
    def side(self) -> str:
        """Its structure, if that is one hemisphere."""
        return self.pieces[0][0] if len(self.pieces) == 1 and self.pieces[0][0] in SIDES else ""

    @property
    def patches(self) -> list[Patch]:
        if self.nodes:
            structure, count = self.pieces[0]
            count = count or (count_reaching(self._nodes.max()) if self.template and not self.meshes else 0)
            return [Patch(structure, 0, self._nodes, count, self.template)]
        starts = [0, self.pieces[0][1]]
        return [Patch(s, at, np.arange(n), n, self.template) for (s, n), at in zip(self.pieces, starts, strict=False)]

    @cached_property
    def _nodes(self) -> np.ndarray:
        return np.array(self.nodes)

    def __str__(self) -> str:
        where = f" of the {SIDES[self.side]} cortex" if self.side else " of both hemispheres" if self.pieces[1:] else ""
        return f"{self.size:,} vertices{where}, in {self.form}'s format"

    def maps_of(self, image: Any) -> np.ndarray:
        if isinstance(image, nib.GiftiImage):
            return np.concatenate([array.data.reshape(self.size, -1).T for array in _value_arrays(image)])
        return np.asanyarray(image.dataobj).reshape((self.size, -1), order="F").T

    def difference(self, other: Space) -> str | None:
        if not isinstance(other, Surface):
            return self.unlike(other)
        if self.nodes or other.nodes:
            here, there = self.patches[0], other.patches[0]
            shared = here.fits(there.structure, there.n_vertices) and there.fits(here.structure, here.n_vertices)
            shared = shared and len(self.pieces) == len(other.pieces)
        elif self.size != other.size:
            return self.unlike(other)
        else:
            shared = all(a == b or not (a and b) for (a, _), (b, _) in zip(self.pieces, other.pieces, strict=False))
        return None if shared else "it covers other parts of the brain"

    def reorder(self, values: np.ndarray, other: "Surface") -> np.ndarray:
        """A vertex that a sparse file does not list is NaN."""
        if self.nodes == other.nodes:
            return values
        carried = self.carry(values.astype(np.result_type(values, np.float32)), other, np.nan)
        assert carried is not None
        return carried

    def image(self, values: np.ndarray, names: list[str]) -> Any:
        if self.form != "GIFTI":
            overlay = values.T.reshape(self.shape if len(values) == 1 else (*self.shape, len(values)), order="F")
            if self.form == "FreeSurfer":
                return nib.MGHImage(overlay, np.eye(4))
            return (nib.Nifti1Image if max(self.shape) < 1 << 15 else nib.Nifti2Image)(overlay, np.eye(4))
        arrays = [nib.gifti.GiftiDataArray(v, meta={"Name": n}) for v, n in zip(values, names, strict=True)]
        if self.nodes:
            arrays.insert(0, nib.gifti.GiftiDataArray(self._nodes.astype(np.int32), "node index"))
        structure = "" if self.pieces[1:] else self.pieces[0][0]
        meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
        return nib.GiftiImage(darrays=arrays, meta=meta)


@lru_cache(4)
def _shared(nodes: tuple[int, ...]) -> tuple[int, ...]:
    """Everyone with the same list holds one copy of it."""
    return nodes


def _value_arrays(image: Any) -> list[Any]:
    return [array for array in image.darrays if array.intent not in _GEOMETRY]


def is_overlay(shape: tuple[int, ...], is_mgh: bool) -> bool:
    """Whether a volume's shape is one in which FreeSurfer keeps a row of vertices: whole, or folded to fit NIfTI."""
    least, middle, most = sorted(shape)
    is_row = least == 1 and ((is_mgh and middle == 1) or (most > 1000 and middle <= 64))
    return is_row or shape == (42, 47, 83)


def read_freesurfer(path: Path) -> Contents | None:
    """An annotation, a label, or a curv file such as lh.thickness. None if it is something else."""
    if path.suffix in (".nii", ".gz"):
        return None
    if path.suffix == ".label":
        nodes = tuple(np.unique(nib.freesurfer.read_label(path)).tolist())
        space = Surface("GIFTI", (len(nodes),), ((side_in(path.name), 0),), nodes)
        return Contents(space, np.ones((1, len(nodes))), {1: path.stem})
    names = {}
    if path.suffix == ".annot":
        indices, _, listed = nib.freesurfer.read_annot(path)
        names = {at: name.decode(errors="replace") for at, name in enumerate(listed, 1)}
        names = {at: name for at, name in names.items() if not _is_background(name)}
        # The first entry is as a rule the background, and then a region's number is its place in the file's table.
        shift = 0 if 1 in names else 1
        values = np.where(np.isin(indices + 1, list(names)), indices + 1 - shift, 0)
        names = {at - shift: name for at, name in names.items()}
    else:
        with path.open("rb") as file:
            start = file.read(7)
        if not start.startswith(_CURV):
            return None
        values = nib.freesurfer.read_morph_data(path)
        if len(values) != int.from_bytes(start[3:], "big"):
            raise EOFError("it is cut short")
    return Contents(Surface.of_overlay((len(values), 1, 1), path.name), values[None], names)


def _is_background(name: str) -> bool:
    return any(word in name.lower() for word in ("unknown", "background", "medial_wall", "???"))
