"""Maps drawn on the cortex: each hemisphere from outside and from the midline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Cortex
from mindread.brain.spaces.cortex import Patch
from mindread.brain.spaces.mesh import LEFT, RIGHT, SIDES, Mesh
from mindread.files.cells import quoted
from mindread.report.brain.colours import OUTLINES, TITLES, chosen_maps, colour_bar, colours_for, paint
from mindread.report.brain.figures import warned
from mindread.report.brain.raster import rasterise
from mindread.report.style import new_figure, styled
from mindread.runtime.errors import MindreadError

_PIXELS = 380
_VIEWS = {  # each with the end of the x axis that it is seen from
    LEFT: [("lateral", -1), ("medial", 1)],
    RIGHT: [("medial", -1), ("lateral", 1)],
    "": [("from −x", -1), ("from +x", 1)],
}


class _View(NamedTuple):
    """Arrays of (height, width), and of each pixel's three corners."""

    title: str
    patch: Patch
    n_vertices: int
    corners: np.ndarray
    weights: np.ndarray
    inside: np.ndarray
    grey: np.ndarray
    light: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """A picture of values at every position of the space."""
        whole = np.zeros(max(self.n_vertices, self.patch.vertices.max() + 1))
        whole[self.patch.vertices] = values[self.patch.span]
        return (whole[self.corners] * self.weights).sum(axis=2)

    def draw(self, axes: Axes, colours: ScalarMappable, values: np.ndarray) -> None:
        painted = paint(colours, self.of(values))
        opacity = painted[..., 3:]
        colour = (opacity * painted[..., :3] + (1 - opacity) * self.grey[..., None]) * self.light[..., None]
        axes.imshow(np.dstack([colour.clip(0, 1), self.inside]), origin="lower")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)


def _normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Of unit length, and pointing outwards."""
    a, b, c = points[faces.T]
    across, normals = np.cross(b - a, c - a), np.zeros(points.shape)
    np.add.at(normals, faces, across[:, None])
    normals *= np.sign(np.vecdot(a - points.mean(axis=0), across).sum()) or 1
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)


def _inflated(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Points that are smoothed until the sulci open, and how far each stood out from there."""
    points = mesh.points.astype(float)
    if not mesh.anatomical:
        return points, np.ones(len(points))
    neighbours = mesh.neighbours.astype(float)
    degrees = neighbours.sum(axis=1)[:, None]
    for _ in range(len(points) // 200):
        points = np.where(degrees, neighbours @ points / np.maximum(degrees, 1), points)
    heights = np.vecdot(mesh.points - points, _normals(points, mesh.faces))
    return points, heights - np.median(heights)


def _views(patch: Patch, mesh: Mesh) -> list[_View]:
    points, heights = _inflated(mesh)
    normals, views = _normals(points, mesh.faces), []
    for title, end in _VIEWS.get(patch.structure, _VIEWS[""]):
        turn = np.array([[0, end, 0], [0, 0, 1], [end, 0, 0]]).T
        seen = points @ turn - (points @ turn).min(axis=0)
        seen = seen * (_PIXELS - 4) / max(seen[:, :2].max(), 1e-9) + 2
        faces, weights = rasterise(seen, mesh.faces.astype(np.int64), _PIXELS, int(seen[:, 1].max()) + 3)
        corners = mesh.faces[faces]
        facing = np.abs(((normals @ turn @ [0, 0.3, 0.95])[corners] * weights).sum(axis=2))
        grey = 0.84 + 0.09 * np.tanh(2 * (heights[corners] * weights).sum(axis=2))
        title = f"{SIDES[patch.structure]} {title}" if patch.structure in SIDES else title
        views.append(_View(title, patch, len(points), corners, weights, faces >= 0, grey, 0.5 + 0.53 * facing))
    return views


@styled
def plot_surface(result: BrainResult, maps: str | Sequence[str] | None = None, modality: str | None = None) -> Figure:
    """Draw the maps on the outer and inner side of each hemisphere.

    Each map and class has a row. Vertices with a corrected p of 0.05 or less are outlined on the pattern.

    Parameters
    ----------
    result, maps, modality
        As in `plot_slices`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    at = result.index(modality)
    chosen, values, space = result.modalities[at], result.values[at], result.modalities[at].space
    if not isinstance(space, Cortex):
        raise MindreadError(f"{quoted(chosen.name)} is not a surface. Draw it with plot_slices or plot_features.")
    views = [view for meshed in space.meshed() for view in _views(*meshed)]
    if not views:
        raise MindreadError(f"{quoted(chosen.name)} has no mesh to draw on. {space.remedy}.")
    several = len(result.outputs) > 1
    names = chosen_maps(maps, values, ["pattern"] if several else ["pattern", "weights", "share"])

    def everywhere(some: np.ndarray) -> np.ndarray:
        whole = np.zeros(space.size)
        whole[chosen.positions] = some
        return whole

    side = min(7.8 / len(views), 2.8)
    height = side * max(len(view.inside) for view in views) / _PIXELS + 0.3
    figure = new_figure(side * len(views) + 1.3, len(names) * len(result.outputs) * height)
    grid = figure.subplots(len(names) * len(result.outputs), len(views), squeeze=False)
    for name, rows in zip(names, np.split(grid, len(names)), strict=True):
        colours = colours_for(name, values[name])
        for output, row in enumerate(rows):
            for axes, view in zip(row, views, strict=True):
                view.draw(axes, colours, everywhere(values[name][output]))
                axes.set_xlabel(view.title, fontsize=8, labelpad=1)
                for test, colour in OUTLINES.items() if name == "pattern" else ():
                    if test in values and (flagged := view.of(everywhere(values[test][output] <= ALPHA))).max() > 0.5:
                        axes.contour(flagged, [0.5], colors=colour, linewidths=0.8)
            row[0].set_ylabel(result.outputs[output][:20] if several else TITLES[name], fontweight="bold")
        colour_bar(figure, colours, rows, name)
    return warned(result, figure)
