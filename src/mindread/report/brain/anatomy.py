"""Maps drawn on the brain: slices and a glass brain. The person's left is always on the left of the page."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mindread.brain.images.modality import Modality
from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.simulate import template
from mindread.brain.spaces import Grayordinates, Volume
from mindread.files.cells import quoted
from mindread.report.brain.colours import OUTLINES, TITLES, chosen_maps, colour_bar, colours_for, paint
from mindread.report.brain.figures import warned
from mindread.report.brain.outline import draw_outline
from mindread.report.style import GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError

_SIDES = [("P", "A"), ("L", "R"), ("L", "R")]  # of the page, looking along x, y and z


class _Volume(NamedTuple):
    """Values whose axes run to the right, forwards and up, with each axis's outer edges in millimetres."""

    values: np.ndarray
    edges: np.ndarray

    @classmethod
    def upright(cls, values: np.ndarray, affine: np.ndarray) -> "_Volume":
        turn = nib.io_orientation(affine)
        affine = affine @ nib.orientations.inv_ornt_aff(turn, values.shape)
        values = nib.apply_orientation(values, turn)
        centre = nib.affines.apply_affine(affine, (np.array(values.shape) - 1) / 2)
        reach = nib.affines.voxel_sizes(affine) * values.shape / 2
        return cls(values, np.column_stack([centre - reach, centre + reach]))

    @classmethod
    def of(cls, modality: Modality, values: Any) -> "_Volume":
        assert isinstance(modality.space, Volume)
        whole = np.zeros(modality.space.size, np.float32)
        whole[modality.positions] = values
        return cls.upright(whole.reshape(modality.space.shape, order="F"), modality.space.matrix)

    def centres(self, axis: int) -> np.ndarray:
        return np.linspace(self.edges[axis, 0], self.edges[axis, 1], 2 * self.values.shape[axis] + 1)[1::2]

    def cut(self, axis: int, at: float) -> np.ndarray:
        return np.moveaxis(self.values, axis, 0)[np.abs(self.centres(axis) - at).argmin()]

    def show(self, axes: Axes, axis: int, plane: np.ndarray, **options: Any) -> None:
        extent = tuple(np.delete(self.edges, axis, 0).ravel())
        axes.imshow(plane.swapaxes(0, 1), origin="lower", extent=extent, interpolation="nearest", **options)

    def outline(self, axes: Axes, axis: int, plane: np.ndarray, colour: str) -> None:
        """Along the edges of the voxels that are set."""
        edges = np.delete(self.edges, axis, 0)
        padded = np.pad(plane > 0, 1)
        ticks = [np.linspace(low, high, side + 1) for (low, high), side in zip(edges, plane.shape, strict=True)]
        across, up = np.nonzero(np.diff(padded[:, 1:-1], axis=0))
        axes.vlines(ticks[0][across], ticks[1][up], ticks[1][up + 1], colour, linewidth=0.7, capstyle="round")
        across, up = np.nonzero(np.diff(padded[1:-1], axis=1))
        axes.hlines(ticks[1][up], ticks[0][across], ticks[0][across + 1], colour, linewidth=0.7, capstyle="round")


def in_standard_space(modality: Modality, pattern: np.ndarray) -> bool:
    """Whether the pattern lies where the MNI template's brain does, so that the template may be drawn behind it."""
    space = modality.space
    if not isinstance(space, Volume) or np.abs(nib.affines.obliquity(space.matrix)).max() > 0.01:
        return False
    if space.code == 4:
        return True
    brain, affine = template("t1")
    some = np.s_[:: max(1, len(modality.positions) // 5000)]
    points, sizes = space.coordinates(modality.positions[some]), np.abs(pattern[0, some])
    voxels = np.rint(nib.affines.apply_affine(np.linalg.inv(affine), points)).astype(int)
    inside = brain[tuple(np.clip(voxels, 0, np.array(brain.shape) - 1).T)] > 0
    return bool(space.code != 1 and sizes @ inside > 0.7 * sizes.sum() and min(space.shape) > 8)


def voxels_of(modality: Modality) -> tuple[Modality, Any] | None:
    """A volume itself, or the subcortex of CIFTI, with the places of its voxels among the modality's positions."""
    if isinstance(modality.space, Volume):
        return modality, np.s_[:]
    if not (isinstance(modality.space, Grayordinates) and modality.space.deep):
        return None
    volume, flat = modality.space.deep
    places = np.flatnonzero(flat[modality.positions] >= 0)
    return (
        (replace(modality, space=volume, positions=flat[modality.positions[places]]), places) if len(places) else None
    )


def _choose(result: BrainResult, modality: str | None) -> tuple[Modality, dict, np.ndarray]:
    """The voxels, their maps and their mean."""
    at = result.index(modality)
    if not (found := voxels_of(result.modalities[at])):
        raise MindreadError(
            f"{quoted(result.modalities[at].name)} is not a volume. Draw it with plot_surface, plot_connectome or "
            "plot_features."
        )
    (chosen, places), part = found, result.model.parts[at]
    mean = part.means[0] * part.scales if len(part.scales) else part.means[0]
    return chosen, {name: values[:, places] for name, values in result.values[at].items()}, mean[places]


def _frame(axes: Axes, axis: int, bounds: np.ndarray, marked: bool = True) -> None:
    across, up = np.delete(bounds, axis, 0)
    axes.set(xlim=across, ylim=up, xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    for side, x, align in zip(_SIDES[axis], (0.03, 0.97), ("left", "right"), strict=True) if marked else ():
        axes.text(x, 1, side, transform=axes.transAxes, ha=align, va="top", fontsize=9, fontweight="bold")


def _bounds(mask: _Volume, standard: bool) -> np.ndarray:
    if standard:
        return np.array([[-76, 76], [-110, 78], [-76, 86]])
    filled = [mask.centres(axis)[mask.values.any(axis=tuple({0, 1, 2} - {axis}))] for axis in range(3)]
    margin = np.diff(mask.edges).ravel() / mask.values.shape + 0.05 * max(map(np.ptp, filled))
    return np.array([[along.min() - pad, along.max() + pad] for along, pad in zip(filled, margin, strict=True)])


def _cuts(volume: _Volume, mask: _Volume, axis: int, count: int) -> list[float]:
    """The strongest slices that are not close to each other."""
    others = tuple({0, 1, 2} - {axis})
    strength, centres = (volume.values**2).sum(axis=others), volume.centres(axis)
    used = np.flatnonzero(mask.values.any(axis=others))
    gap = np.ptp(centres[used]) / (2 * count + 1)
    cuts: list[float] = []
    for at in centres[used[np.argsort(-strength[used], kind="stable")]]:
        if len(cuts) < count and all(abs(at - cut) >= gap for cut in cuts):
            cuts.append(float(at))
    return sorted(cuts)


@styled
def plot_slices(result: BrainResult, maps: str | Sequence[str] | None = None, modality: str | None = None) -> Figure:
    """Draw slices through the maps of a study of volumes.

    Each map has a row, and each class a column if there are more than two. Voxels with a corrected p of 0.05 or less
    are outlined on the pattern.

    Parameters
    ----------
    result
        As in `brain_report`.
    maps : str or list of str, optional
        Which maps to draw: "pattern", "weights", "stability" or "share". The default is the main ones that the result
        has. `BrainResult.maps` says what each means.
    modality : str, optional
        The name of the modality to draw. The default is the first.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. Write it to a file with its `savefig`.

    Examples
    --------
    >>> import mindread as mr
    >>> table = mr.simulate_cohort("cohort", n=40, loss=0.3, voxel_size=8)
    >>> result = mr.classify(table, images="image", label="group", positive="patient")
    >>> mr.plot_slices(result, "pattern").savefig("slices.png")
    """
    chosen, values, mean = _choose(result, modality)
    names = chosen_maps(maps, values, ["truth", "pattern", "weights", "share"])
    mask, standard = _Volume.of(chosen, 1), in_standard_space(chosen, values["pattern"])
    axis = 2 if min(mask.values.shape) > 3 else int(np.argmin(mask.values.shape))
    flat = result.settings["standardise_within"] is not None
    anatomy = _Volume.upright(*template("t1")) if standard else mask if flat else _Volume.of(chosen, mean - mean.min())
    brightest = float(anatomy.values.max() or 1) * (2 if anatomy is mask else 1)
    bounds, several = _bounds(mask, standard), len(result.outputs) > 1

    patterns = (_Volume.of(chosen, pattern) for pattern in values["pattern"])
    columns = [
        (o, cut) for o, pattern in enumerate(patterns) for cut in _cuts(pattern, mask, axis, 1 if several else 6)
    ]
    width, height = np.diff(np.delete(bounds, axis, 0)).ravel()
    across = min(len(columns), 4 if width > height else 6) if several else len(columns)
    down = -(-len(columns) // across)
    side = min(7.9 / across, 3.5 * min(1, width / height))
    figure = new_figure(side * across + 1.3, len(names) * down * (side * height / width + 0.3))
    grid = figure.subplots(len(names) * down, across, squeeze=False).reshape(len(names), -1)
    for name, row in zip(names, grid, strict=True):
        colours = colours_for(name, values[name])
        volumes = [_Volume.of(chosen, output) for output in values[name]]
        tests = [test for test in OUTLINES if test in values and name == "pattern"]
        flagged = {test: [_Volume.of(chosen, p <= ALPHA) for p in values[test]] for test in tests}
        for axes, (output, cut) in zip(row, columns, strict=False):
            behind = anatomy.cut(axis, cut)
            shown = np.ma.masked_where((behind if standard else mask.cut(axis, cut)) == 0, behind)
            anatomy.show(axes, axis, shown, cmap="gray", vmin=-1.2 * brightest, vmax=1.1 * brightest)
            mask.show(axes, axis, paint(colours, volumes[output].cut(axis, cut)))
            for test in tests:
                mask.outline(axes, axis, flagged[test][output].cut(axis, cut), OUTLINES[test])
            _frame(axes, axis, bounds, marked=axes is row[0])
            place = f"{'xyz'[axis]} = {cut:.0f} mm".replace("-", "−")
            axes.set_xlabel(f"{result.outputs[output][:20]}, {place}" if several else place, fontsize=8, labelpad=1)
        for axes in row[len(columns) :]:
            axes.set_axis_off()
        row[0].set_ylabel(TITLES[name], fontweight="bold")
        colour_bar(figure, colours, row, name)
    return warned(result, figure)


@styled
def plot_glass_brain(result: BrainResult, name: str = "pattern", modality: str | None = None) -> Figure:
    """Draw a see-through brain from three sides, with a map's strongest value along each line of sight.

    If any voxel has a corrected p of 0.05 or less, the pattern is drawn at those voxels alone. With more than two
    classes, each voxel shows its strongest. Of CIFTI files, the subcortex is drawn.

    Parameters
    ----------
    result
        As in `brain_report`.
    name : str, default "pattern"
        Which map to draw.
    modality
        As in `plot_slices`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    chosen, values, _ = _choose(result, modality)
    shown = values[chosen_maps(name, values, ["pattern"])[0]]
    flagged = np.any([values[test] <= ALPHA for test in OUTLINES if test in values], axis=0)
    if name == "pattern" and flagged.any():
        shown = shown * flagged
    volume, mask = _Volume.of(chosen, _strongest(shown, 0)), _Volume.of(chosen, 1)
    standard = in_standard_space(chosen, values["pattern"])
    bounds, colours = _bounds(mask, standard), colours_for(name, shown[shown != 0] if shown.any() else shown)
    figure = new_figure(9, 2.9)
    row = figure.subplots(1, 3, width_ratios=np.diff(bounds).ravel()[[1, 0, 0]].tolist(), gridspec_kw={"wspace": 0.1})
    for axis, (axes, view) in enumerate(zip(row, ("from the side", "from behind", "from above"), strict=True)):
        volume.show(axes, axis, paint(colours, _strongest(volume.values, axis)))
        if standard:
            draw_outline(axes, "xyz"[axis], edgecolor=INK, alpha=0.45)
        else:
            mask.outline(axes, axis, mask.values.max(axis=axis), GREY)
        _frame(axes, axis, bounds)
        axes.set_xlabel(view, fontsize=8, labelpad=1)
    colour_bar(figure, colours, row, name)
    return warned(result, figure)


def _strongest(values: np.ndarray, axis: int) -> np.ndarray:
    high, low = values.max(axis=axis), values.min(axis=axis)
    return np.where(high >= -low, high, low)
