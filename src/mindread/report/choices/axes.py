"""What the figures of choices share: axes of features, bands, colours, and the veil over what was not tested."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from mindread.observer.space import FeatureSpace
from mindread.report.style import COLOURS, INK

_VEIL = 0.72


def along(space: FeatureSpace, n: int) -> tuple[np.ndarray, np.ndarray]:
    """n even steps over the bounds, in the model's units (n,) and in the user's (n, feature)."""
    steps = np.linspace(-0.5, 0.5, n)
    return steps, space.to_user(np.tile(steps[:, None], len(space.features)))


def condition_colours(n: int) -> list[Any]:
    return list(COLOURS[:n] if n <= 3 else colormaps["viridis"](np.linspace(0, 0.88, n)))


def band(
    ax: Axes, x: np.ndarray, draws: np.ndarray, colour: Any, label: str | None, alpha: float = 0.2, **line: Any
) -> float:
    """Draw the mean of `draws` (draw, x) with its 90% band, unless `alpha` is 0, and return the top."""
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
    if alpha:
        ax.fill_between(x, lower, upper, color=colour, alpha=alpha, lw=0)
    ax.plot(x, draws.mean(axis=0), color=colour, label=entry(label), **line)
    return float((upper if alpha else draws.mean(axis=0)).max())


def feature_axis(ax: Axes, space: FeatureSpace, i: int, axis: str = "x", label: bool = True) -> None:
    settings = {"scale": "log" if space.is_log[i] else "linear", "lim": space.bounds[i]}
    ax.set(**{axis + name: value for name, value in (settings | {"label": space.features[i] if label else ""}).items()})


def show_stimuli(ax: Axes, values: np.ndarray, space: FeatureSpace, i: int, top: float) -> None:
    """Hang a histogram of the stimuli below 0, and end the axis at `top`."""
    edges = (np.geomspace if space.is_log[i] else np.linspace)(space.bounds[i, 0], space.bounds[i, 1], 61)
    counts = np.histogram(values, edges)[0]
    ax.stairs(
        -0.09 * top * counts / max(int(counts.max()), 1), edges, fill=True, color=INK, alpha=0.45, label="stimuli shown"
    )
    ax.set_yticks([tick for tick in ax.yaxis.get_major_locator().tick_values(0, top) if 0 <= tick <= top])
    ax.set_ylim(-0.1 * top, top)


def binned(stimuli: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of both at each stimulus or, if there are many, in bins of equal count."""
    edges = np.unique(stimuli)
    if len(edges) > 25:
        edges = np.unique(np.quantile(stimuli, np.linspace(0, 1, 19)[:-1], method="lower"))
    bins = np.searchsorted(edges, stimuli, "right") - 1
    return np.bincount(bins, stimuli) / np.bincount(bins), np.bincount(bins, values) / np.bincount(bins)


def plane_axes(ax: Axes, space: FeatureSpace, pair: Sequence[int]) -> None:
    feature_axis(ax, space, pair[0])
    feature_axis(ax, space, pair[1], "y")
    ax.set_box_aspect(1)
    ax.spines[["top", "right"]].set_visible(True)


def fade_untested(ax: Axes, space: FeatureSpace, pair: Sequence[int], stimuli: np.ndarray) -> None:
    """Veil the plane of two features where it is far from every one of the stimuli (stimulus, feature)."""
    tested = np.unique(space.to_model(stimuli)[:, list(pair)].round(2), axis=0)
    steps, positions = along(space, 101)
    tree = KDTree(tested)
    spacing = np.clip(2 * np.median(tree.query(tested, 2)[0][:, 1]), 0.05, 0.12)
    distances = tree.query(np.stack(np.meshgrid(steps, steps), axis=-1))[0]
    veil = np.ones((*distances.shape, 4))
    veil[..., 3] = _VEIL * np.clip((distances - spacing) / 0.05, 0, 1)
    if space.is_log[list(pair)].any():
        ax.pcolormesh(positions[:, pair[0]], positions[:, pair[1]], veil, zorder=2.4, rasterized=True)
    else:
        extent = tuple(space.bounds[list(pair)].ravel())
        ax.imshow(veil, origin="lower", extent=extent, aspect="auto", interpolation="bilinear", zorder=2.4)


def entry(label: str | None) -> str | None:
    """Matplotlib leaves out of the legend a label that starts with an underscore."""
    return label and f"\u200b{short(label)}"


def short(label: str, most: int = 32) -> str:
    return label if len(label) <= most else f"{label[: most // 2 - 1]}…{label[-most // 2 :]}"


def legend(figure: Figure) -> None:
    """One legend above the figure, of every distinct label in it."""
    entries = {label: it for ax in figure.axes for it, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    if entries:
        columns = max(1, int(11 * figure.get_figwidth() / (8 + np.mean(list(map(len, entries))))))
        figure.legend(
            entries.values(), entries, loc="outside upper right", markerscale=1.4, ncols=min(len(entries), columns)
        )
