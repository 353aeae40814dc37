"""What the user gives beside the images, fitted to each modality: masks, atlases and meshes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np

from mindread.brain.cohort.columns import ImageSet
from mindread.brain.cohort.pairs import couples, grouped
from mindread.brain.images.atlas import Atlas, atlas_of_networks, join_atlases, name_regions, read_atlas
from mindread.brain.images.reading import ImageFile, blamed_on, is_image, open_map, read_mask
from mindread.brain.options import Options
from mindread.brain.spaces import Cortex, Edges, Hemispheres, Space, Surface
from mindread.brain.spaces.mesh import LEFT, RIGHT, Mesh, mesh_in, read_mesh
from mindread.runtime.errors import MindreadError

_MESHES_AVERAGED = 20


class Anatomy(NamedTuple):
    space: Space
    mask: np.ndarray  # positions
    atlas: Atlas | None


def read_anatomies(images: Sequence[ImageSet], pairs: Sequence[Sequence[int]], options: Options) -> list[Anatomy]:
    spaces = _with_meshes([_with_own_meshes(some) for some in images], options.mesh)
    masks, atlases = (_share_out(getattr(options, name), name, spaces, pairs) for name in ("mask", "atlas"))
    anatomies = []
    for space, own_masks, own_atlases in zip(spaces, masks, atlases, strict=True):
        inside = [read_mask(file, space) for file in _open(own_masks, "mask", space)]
        mask = (
            np.unique(np.concatenate(inside))
            if inside[1:]
            else inside[0]
            if inside
            else np.arange(space.size, dtype=np.int32)
        )
        if isinstance(space, Edges):
            space = name_regions(own_atlases[0], space) if own_atlases else space
            atlas = atlas_of_networks(space)
        else:
            atlas = join_atlases([read_atlas(file, space) for file in _open(own_atlases, "atlas", space)])
        anatomies.append(Anatomy(space, mask, atlas))
    return anatomies


def _share_out(
    given: list[Any], option: str, spaces: Sequence[Space], pairs: Sequence[Sequence[int]]
) -> list[list[Any]]:
    """What each modality gets: nothing, one file, or the left one and the right one."""
    n_arguments = len(spaces) + len(pairs)
    groups = grouped(len(given), pairs if len(given) == n_arguments else [])
    if len(given) > 1 and any(isinstance(space, Cortex) and len(space.patches) > 1 for space in spaces):
        files = {at: open_map(each, option) for at, each in enumerate(given) if not _is_list(each)}
        by_side = grouped(len(given), couples(files))
        groups = by_side if len(by_side) in (1, len(spaces)) else groups
    if len(groups) not in (0, 1, len(spaces)):
        raise MindreadError(
            f"Give one --{option} for all the images, or one for each --images. Two hemispheres may have one each."
        )
    return [[given[each] for each in groups[at % len(groups)]] if groups else [] for at in range(len(spaces))]


def _is_list(given: Any) -> bool:
    return not is_image(given) and Path(str(given)).suffix.lower() in (".txt", ".csv", ".tsv")


def _open(given: list[Any], option: str, space: Space) -> list[ImageFile]:
    """Of two, the first is the left. One that states no side is for both hemispheres."""
    files = [open_map(each, option) for each in given]
    if not (isinstance(space, Cortex) and len(space.patches) > 1 and files):
        return files
    if len(files) == 1 and _is_unsided(files[0]) and files[0].space.size != space.size:
        if not isinstance(space, Hemispheres):
            raise MindreadError(
                f"{files[0].path} does not say which hemisphere it is of. Begin its name with lh or rh."
            )
        files *= 2
    if len(files) == 1:
        return files
    return [_sided(file, side) if _is_unsided(file) else file for file, side in zip(files, (LEFT, RIGHT), strict=True)]


def _is_unsided(file: ImageFile) -> bool:
    return isinstance(file.space, Surface) and not file.space.pieces[0][0]


def _sided(file: ImageFile, side: str) -> ImageFile:
    assert isinstance(file.space, Surface)
    return replace(file, space=replace(file.space, pieces=((side, file.space.pieces[0][1]),)))


def _with_own_meshes(images: ImageSet) -> Space:
    """The mean of some of the files' meshes, since each may be one person's own."""
    space, files = images.space, list(images.files.values())
    if not isinstance(space, Cortex):
        return space
    meshes = []
    for side in zip(*(file.parts or [file] for file in files), strict=True):
        own = [file for file in side if isinstance(file.space, Surface) and file.space.has_mesh]
        loaded = (file.image or nib.load(file.path) for file in own[:: len(own) // _MESHES_AVERAGED + 1])
        found = list(filter(None, (mesh_in(image, "the files' own mesh") for image in loaded)))
        if found and isinstance(first := own[0].space, Surface):
            points = np.mean([mesh.points for mesh in found if mesh.points.shape == found[0].points.shape], axis=0)
            meshes += replace(found[0], points=points, structure=first.side).hemispheres()
    return space.with_meshes(meshes) if meshes else space


def _with_meshes(spaces: Sequence[Space], given: Sequence[Any]) -> list[Space]:
    meshes = [half for each in given for half in _read_mesh(each).hemispheres()]
    try:
        spaces = [space.with_meshes(meshes) if isinstance(space, Cortex) and meshes else space for space in spaces]
    except ValueError as error:
        raise MindreadError(f"--mesh cannot be used: {error}.") from None
    used = [mesh for space in spaces if isinstance(space, Cortex) for mesh in space.meshes]
    for mesh in meshes:
        if mesh not in used:
            raise MindreadError(
                f"{mesh.name}, with {len(mesh.points):,} vertices, is the mesh of none of the images "
                f"({'; '.join(map(str, spaces))}). Give the one that they were resampled to, of the same side."
            )
    return list(spaces)


def _read_mesh(given: Any) -> Mesh:
    if isinstance(given, nib.GiftiImage):
        with blamed_on(Path("The mesh"), "a mesh"):
            if mesh := mesh_in(given, "the given mesh"):
                return mesh
    if not isinstance(given, str | os.PathLike):
        raise MindreadError("mesh should be a path, or a GIFTI image with points and triangles.")
    with blamed_on(Path(given), "a mesh"):
        return read_mesh(Path(given).expanduser())
