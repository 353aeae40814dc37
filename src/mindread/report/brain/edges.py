"""Maps of a connectome, drawn as matrices whose regions are gathered by network."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Edges
from mindread.files.cells import quoted
from mindread.report.brain.colours import OUTLINES, TITLES, chosen_maps, colour_bar, colours_for
from mindread.report.brain.figures import warned
from mindread.report.style import GREY, new_figure, styled
from mindread.runtime.errors import MindreadError

_MOST_NAMED = 40


@styled
def plot_connectome(
    result: BrainResult, maps: str | Sequence[str] | None = None, modality: str | None = None
) -> Figure:
    """Draw a connectome's maps as matrices, with the regions gathered by network.

    Edges with a corrected p of 0.05 or less get a dot.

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
    if not isinstance(space, Edges):
        raise MindreadError(f"{quoted(chosen.name)} is not a connectome. Draw it with plot_slices or plot_features.")
    several = len(result.outputs) > 1
    names = chosen_maps(maps, values, ["pattern"] if several else ["pattern", "weights", "share"])
    order = np.argsort(pd.factorize(np.array(space.networks or [""] * space.n_regions))[0], kind="stable")

    def matrix(some: np.ndarray, outside: float) -> np.ndarray:
        return space.filled(some[None], chosen.positions, [""], outside).to_numpy()[np.ix_(order, order)]

    panels = [(name, output) for name in names for output in range(len(result.outputs))]
    across = min(len(panels), 2)
    down = -(-len(panels) // across)
    figure = new_figure(9 if across > 1 else 6, (4.6 if across > 1 else 5.4) * down)
    grid = figure.subplots(down, across, squeeze=False).ravel()
    for place, (axes, (name, output)) in enumerate(zip(grid, panels, strict=False)):
        colours = colours_for(name, values[name])
        axes.imshow(matrix(values[name][output], np.nan), colours.cmap, colours.norm, interpolation="nearest")
        for test, colour in OUTLINES.items() if name == "pattern" else ():
            if test in values:
                rows, columns = np.nonzero(matrix(values[test][output], 1) <= np.float32(ALPHA))
                axes.scatter(columns, rows, min(12, (110 / space.n_regions) ** 2 + 0.5), colour, linewidths=0)
        axes.set_title(f"{TITLES[name]}: {result.outputs[output][:20]}" if several else TITLES[name], fontweight="bold")
        _label(axes, space, order)
        axes.tick_params(labelsize=7, length=0, labelleft=place % across == 0)
        colour_bar(figure, colours, axes, name, shrink=0.55)
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
    return warned(result, figure)


def _label(axes: Axes, space: Edges, order: np.ndarray) -> None:
    axes.spines[:].set_visible(True)
    names = np.array(space.networks or space.names)[order]
    starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
    middles = (starts + np.r_[starts[1:], len(names)] - 1) / 2
    shown = np.s_[:: -(-len(starts) // _MOST_NAMED)]
    labels = [name[:24] for name in names[starts][shown]]
    axes.set_xticks(middles[shown], labels, rotation=90)
    axes.set_yticks(middles[shown], labels)
    for start in starts[1:] if space.networks else ():
        axes.axhline(start - 0.5, color=GREY, linewidth=0.5)
        axes.axvline(start - 0.5, color=GREY, linewidth=0.5)
