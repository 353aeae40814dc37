"""Maps drawn on the brain: slices and a glass brain. The person's left is always on the left of the page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from mindread.brain.modality import Modality
from mindread.brain.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.simulate import template
from mindread.brain.spaces import Volume
from mindread.files.cells import listed, quoted
from mindread.report.brain_figures import warned
from mindread.report.outline import draw_outline
from mindread.report.style import DIVERGING, GREY, INK, SEQUENTIAL, new_figure, styled
from mindread.runtime.errors import MindreadError

_TITLES = {"truth": "Planted truth", "pattern": "Pattern", "weights": "Weights", "stability": "Stability"}
_UNITS = {
    "truth": "difference\n(image units)",
    "pattern": "image units per\nSD of prediction",
    "weights": "latent units per\nimage unit",
    "stability": "share of folds",
}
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


def _choose(result: BrainResult, modality: str | None, names: Sequence[str]) -> tuple[int, Modality, dict]:
    at = result.index(modality)
    chosen, values = result.modalities[at], result.values[at]
    if not isinstance(chosen.space, Volume):
        raise MindreadError(f"{quoted(chosen.name)} is not a volume. Draw it with plot_features.")
    for name in names:
        if name not in _TITLES or name not in values:
            raise MindreadError(
                f"There is no map {quoted(name)} to draw. Choose from {listed(values.keys() & _TITLES)}."
            )
    return at, chosen, values


def _colours(name: str, values: np.ndarray) -> ScalarMappable:
    if name == "stability":
        return ScalarMappable(Normalize(0.5, 1), SEQUENTIAL)
    sizes = np.abs(values).ravel()
    limit = float(np.quantile(sizes[:: max(1, sizes.size // 200_000)], 0.999) or sizes.max() or 1)
    return ScalarMappable(Normalize(-limit, limit), DIVERGING)


def _paint(colours: ScalarMappable, plane: np.ndarray) -> np.ndarray:
    """Small values fade out, so that the anatomy shows through them."""
    painted = colours.to_rgba(plane)
    painted[..., 3] = np.clip(2.5 * np.abs(plane) / colours.norm.vmax, 0, 1)
    return painted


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


def _colour_bar(figure: Figure, colours: ScalarMappable, axes: Any, name: str) -> None:
    low, high = colours.get_clim()
    bar = figure.colorbar(colours, ax=axes, shrink=0.8, aspect=12, pad=0.015, ticks=[low, (low + high) / 2, high])
    bar.ax.set_yticklabels([f"{tick:.2g}".replace("-", "−") for tick in bar.get_ticks()], fontsize=8)
    bar.set_label(_UNITS[name], fontsize=8)
    bar.outline.set_visible(False)


@styled
def plot_slices(result: BrainResult, maps: str | Sequence[str] | None = None, modality: str | None = None) -> Figure:
    """A row of slices for each of `maps`, with a column for each class if there are several.

    Voxels with a corrected p of 0.05 or less are outlined on the pattern.
    """
    names = [maps] if isinstance(maps, str) else list(maps or ())
    at, chosen, values = _choose(result, modality, names)
    names = names or [name for name in ("truth", "pattern", "weights") if name in values]
    mask, standard = _Volume.of(chosen, 1), in_standard_space(chosen, values["pattern"])
    axis = 2 if min(mask.values.shape) > 3 else int(np.argmin(mask.values.shape))
    mean = result.model.parts[at].means[0]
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
        colours = _colours(name, values[name])
        volumes = [_Volume.of(chosen, output) for output in values[name]]
        flagged = [_Volume.of(chosen, p <= ALPHA) for p in values.get("pattern_p", ()) if name == "pattern"]
        for axes, (output, cut) in zip(row, columns, strict=False):
            behind = anatomy.cut(axis, cut)
            shown = np.ma.masked_where((behind if standard else mask.cut(axis, cut)) == 0, behind)
            anatomy.show(axes, axis, shown, cmap="gray", vmin=-1.2 * brightest, vmax=1.1 * brightest)
            mask.show(axes, axis, _paint(colours, volumes[output].cut(axis, cut)))
            if flagged:
                mask.outline(axes, axis, flagged[output].cut(axis, cut), "black")
            _frame(axes, axis, bounds, marked=axes is row[0])
            place = f"{'xyz'[axis]} = {cut:.0f} mm".replace("-", "−")
            axes.set_xlabel(f"{result.outputs[output][:20]}, {place}" if several else place, fontsize=8, labelpad=1)
        for axes in row[len(columns) :]:
            axes.set_axis_off()
        row[0].set_ylabel(_TITLES[name], fontweight="bold")
        _colour_bar(figure, colours, row, name)
    return warned(result, figure)


@styled
def plot_glass_brain(result: BrainResult, name: str = "pattern", modality: str | None = None) -> Figure:
    """The strongest value of a map along each line of sight. With several classes, of whichever has the strongest.

    If any voxel has a corrected p of 0.05 or less, the pattern is drawn at those voxels alone.
    """
    _, chosen, values = _choose(result, modality, [name])
    shown = values[name]
    if name == "pattern" and (flagged := values.get("pattern_p", np.ones(1)) <= ALPHA).any():
        shown = shown * flagged
    volume, mask = _Volume.of(chosen, _strongest(shown, 0)), _Volume.of(chosen, 1)
    standard = in_standard_space(chosen, values["pattern"])
    bounds, colours = _bounds(mask, standard), _colours(name, shown[shown != 0] if shown.any() else shown)
    figure = new_figure(9, 2.9)
    row = figure.subplots(1, 3, width_ratios=np.diff(bounds).ravel()[[1, 0, 0]].tolist(), gridspec_kw={"wspace": 0.1})
    for axis, (axes, view) in enumerate(zip(row, ("from the side", "from behind", "from above"), strict=True)):
        volume.show(axes, axis, _paint(colours, _strongest(volume.values, axis)))
        if standard:
            draw_outline(axes, "xyz"[axis], edgecolor=INK, alpha=0.45)
        else:
            mask.outline(axes, axis, mask.values.max(axis=axis), GREY)
        _frame(axes, axis, bounds)
        axes.set_xlabel(view, fontsize=8, labelpad=1)
    _colour_bar(figure, colours, row, name)
    return warned(result, figure)


def _strongest(values: np.ndarray, axis: int) -> np.ndarray:
    high, low = values.max(axis=axis), values.min(axis=axis)
    return np.where(high >= -low, high, low)
