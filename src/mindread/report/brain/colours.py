"""How a map is coloured, on any kind of space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from mindread.files.cells import listed, quoted
from mindread.report.style import DIVERGING, SEQUENTIAL
from mindread.runtime.errors import MindreadError

TITLES = {
    "truth": "Planted truth",
    "pattern": "Pattern",
    "weights": "Weights",
    "stability": "Stability",
    "share": "Region's share",
}
_UNITS = {
    "truth": "difference\n(image units)",
    "pattern": "image units per\nSD of prediction",
    "weights": "latent units per\nimage unit",
    "stability": "share of folds",
    "share": "share of the\nkernel",
}
OUTLINES = {"cluster_p": "#009E73", "pattern_p": "black"}  # the later is drawn on top


def chosen_maps(given: str | Sequence[str] | None, values: Mapping[str, Any], usual: Sequence[str]) -> list[str]:
    """The names of the maps to draw: those given, or else those of the `usual` ones that there are."""
    names = [given] if isinstance(given, str) else list(given or ())
    for name in names:
        if name not in TITLES or name not in values:
            raise MindreadError(
                f"There is no map {quoted(name)} to draw. Choose from {listed(values.keys() & TITLES)}."
            )
    return names or [name for name in usual if name in values]


def colours_for(name: str, values: np.ndarray) -> ScalarMappable:
    if name == "stability":
        return ScalarMappable(Normalize(0.5, 1), SEQUENTIAL)
    if name == "share":
        return ScalarMappable(Normalize(0, float(values.max())), "Oranges")
    sizes = np.abs(values).ravel()
    limit = float(np.quantile(sizes[:: max(1, sizes.size // 200_000)], 0.999) or sizes.max() or 1)
    return ScalarMappable(Normalize(-limit, limit), DIVERGING)


def paint(colours: ScalarMappable, plane: np.ndarray) -> np.ndarray:
    """Small values fade out, so that the anatomy shows through them."""
    painted = colours.to_rgba(plane)
    painted[..., 3] = np.clip(2.5 * np.abs(plane) / colours.get_clim()[1], 0, 1)
    return painted


def colour_bar(figure: Figure, colours: ScalarMappable, axes: Any, name: str, shrink: float = 0.8) -> None:
    low, high = colours.get_clim()
    bar = figure.colorbar(colours, ax=axes, shrink=shrink, aspect=12, pad=0.015, ticks=[low, (low + high) / 2, high])
    bar.ax.set_yticklabels([f"{tick:.2g}".replace("-", "−") for tick in bar.get_ticks()], fontsize=8)
    bar.set_label(_UNITS[name], fontsize=8)
    bar.outline.set_visible(False)
