"""What all spaces of vertices share. Each is a row of patches, one for each structure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mindread.brain.spaces.base import FWHM_IN_SDS, Space
from mindread.brain.spaces.mesh import SIDES, Mesh, standard_mesh

_MOST_MOVED = 0.8  # of a vertex's value, in one step of smoothing


class Patch(NamedTuple):
    """The positions from `start` on are these `vertices` of a mesh of `n_vertices`, which is 0 if it is not known."""

    structure: str
    start: int
    vertices: np.ndarray
    n_vertices: int
    template: str = ""

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.vertices))

    def fits(self, structure: str, n_vertices: int) -> bool:
        """Whether it could be on a mesh of this structure and size, either of which may be unknown."""
        if structure and self.structure and structure != self.structure:
            return False
        if self.n_vertices and n_vertices:
            return self.n_vertices == n_vertices
        return not n_vertices or self.vertices.max() < n_vertices


@dataclass(frozen=True)
class Cortex(Space):
    """`meshes` has one for each patch, or None, where they came from the files or from the user."""

    unit, extent_power = "vertices", 1.0
    meshes: Sequence[Mesh | None] = field(default=(), compare=False, repr=False, kw_only=True)

    @property
    def patches(self) -> list[Patch]:
        raise NotImplementedError

    def meshed(self) -> Iterator[tuple[Patch, Mesh]]:
        """The patches that have a mesh. That of a patch with no side of its own may give it one."""
        for patch, own in zip(self.patches, self._own_meshes(), strict=True):
            if mesh := own or standard_mesh(patch.template, patch.structure, patch.n_vertices):
                yield patch._replace(structure=patch.structure or mesh.structure), mesh

    @property
    def is_meshed(self) -> bool:
        return len(list(self.meshed())) == len(self.patches)

    @property
    def remedy(self) -> str:
        """For the lack of a mesh."""
        if not self.is_meshed and any(p.template == "fs_LR" and p.structure in SIDES for p in self.patches):
            return "Give each hemisphere's --mesh, or get fs_LR's with pip install \"mindread[fslr]\""
        return "Give each hemisphere's --mesh, such as lh.white, and not an inflated one"

    def _own_meshes(self) -> list[Mesh | None]:
        return list(self.meshes) or [None] * len(self.patches)

    def with_meshes(self, meshes: Sequence[Mesh]) -> Self:
        """Each patch takes the mesh that fits it, if there is one."""
        chosen = self._own_meshes()
        for at, patch in enumerate(self.patches):
            fitting = [mesh for mesh in meshes if patch.fits(mesh.structure, len(mesh.points))]
            fitting = [mesh for mesh in fitting if mesh.structure == patch.structure] or fitting
            if len(fitting) > 1 or (fitting and not fitting[0].structure and len(self.patches) > 1):
                raise ValueError("nothing says which hemisphere has which mesh. Begin their files' names with lh or rh")
            chosen[at] = fitting[0] if fitting else chosen[at]
        return replace(self, meshes=chosen)

    def resample(self, labels: np.ndarray, other: Space) -> np.ndarray | None:
        return self.carry(labels, other, 0) if isinstance(other, Cortex) else None

    def carry(self, values: np.ndarray, other: "Cortex", elsewhere: float) -> np.ndarray | None:
        """Values by structure and vertex, or None if no patch is shared."""
        carried, shared = np.full(other.size, elsewhere, values.dtype), False
        for there in other.patches:
            fitting = [here for here in self.patches if here.fits(there.structure, there.n_vertices)]
            if len(fitting) == 1 and there.fits(fitting[0].structure, fitting[0].n_vertices):
                here, shared = fitting[0], True
                whole = np.full(max(here.vertices.max(), there.vertices.max()) + 1, elsewhere, values.dtype)
                whole[here.vertices] = values[here.span]
                carried[there.span] = whole[there.vertices]
        return carried if shared else None

    def places(self, positions: np.ndarray) -> pd.DataFrame:
        structures, vertices = np.full(self.size, None, object), np.full(self.size, np.nan)
        for patch in [*self.patches, *(patch for patch, _ in self.meshed())]:
            structures[patch.span] = f"{SIDES[patch.structure]} cortex" if patch.structure in SIDES else None
            vertices[patch.span] = patch.vertices
        table = pd.DataFrame(self.points()[positions], columns=["x", "y", "z"])
        return table.assign(structure=structures[positions], vertex=pd.array(vertices[positions], "Int64"))

    def points(self) -> np.ndarray:
        """(position, 3) in millimetres, and NaN where no mesh gives them."""
        points = np.full((self.size, 3), np.nan)
        for patch, mesh in self.meshed():
            known = patch.vertices < len(mesh.points)
            if mesh.anatomical:
                points[patch.span][known] = mesh.points[patch.vertices[known]]
        return points

    def linked(self, positions: np.ndarray) -> np.ndarray:
        """None are unless every patch has a mesh, or clusters would be reported from a part of the brain alone."""
        known = np.full(self.size, self.is_meshed)
        for patch, mesh in self.meshed():
            known[patch.span] &= patch.vertices < len(mesh.points)
        return known[positions]

    def links(self, positions: np.ndarray) -> np.ndarray:
        places = np.full(self.size, -1)
        places[positions] = np.arange(len(positions))
        pairs = [np.empty((2, 0), int)]
        for patch, mesh in self.meshed():
            of_vertex = np.full(max(len(mesh.points), patch.vertices.max() + 1), -1)
            of_vertex[patch.vertices] = places[patch.span]
            ends = of_vertex[np.array(sparse.triu(mesh.neighbours).coords)]
            pairs.append(ends[:, (ends >= 0).all(axis=0)])
        return np.hstack(pairs)

    def blur(self, width: float) -> Callable[[np.ndarray], np.ndarray]:
        """Diffusion along the mesh. A step that moves a share p over edges of length l adds p·l²/d to the variance
        along each of d dimensions. So each vertex moves as much as its own edges need.
        """
        points, graph = self.points(), self.graph(np.arange(self.size)).astype(np.float32)
        if np.isnan(points).any():
            raise ValueError(f"no mesh gives the distances between all of its vertices. {self.remedy}")
        a, b = graph.nonzero()
        degrees = np.maximum(graph.sum(axis=1), 1)
        squares = np.bincount(a, np.square(points[a] - points[b]).sum(axis=1), self.size) / degrees
        dimensions = np.full(self.size, 3)
        for patch in self.patches:
            dimensions[patch.span] = 2
        moves = dimensions * (width / FWHM_IN_SDS) ** 2 / np.maximum(squares, np.median(squares) / 4) * (squares > 0)
        n_steps = max(math.ceil(moves.max() / _MOST_MOVED), 1)
        step = sparse.diags_array(moves / n_steps / degrees) @ graph + sparse.diags_array(1 - moves / n_steps)
        step = step.tocsr().astype(np.float32)

        def diffuse(values: np.ndarray) -> np.ndarray:
            for _ in range(n_steps):
                values = step @ values
            return values

        return diffuse
