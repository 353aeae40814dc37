"""A regression's predictions as dots, drawn so that a thousand can be read as well as twenty."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mindread.brain.findings.wording import has_confounds_in_model, sources
from mindread.brain.result import BrainResult
from mindread.report.style import COLOURS, GREY, new_figure, styled
from mindread.runtime.errors import MindreadError

GUIDE: dict = {"color": GREY, "linewidth": 1, "linestyle": "--", "zorder": 0}
FEW = 60  # up to so many rows, each is drawn with its interval; past it, they are summed up in bins
_BLUE, _RED = COLOURS[:2]


def dot_size(n: int) -> float:
    return float(np.clip(7000 / n, 3, 28))


def dot_opacity(n: int) -> float:
    return float(np.clip(14 / np.sqrt(n), 0.15, 0.85))


def predicted_against_observed(result: BrainResult) -> Figure:
    frame, label = result.study.predictions.dropna(subset="predicted"), result.settings["label"]
    parted = has_confounds_in_model(result)
    figure = new_figure(9 if parted else 5.6, 4.8)
    row = figure.subplots(1, 2 if parted else 1, squeeze=False, gridspec_kw={"wspace": 0.08})[0]
    if len(frame) <= FEW:
        row[0].vlines(frame.observed, frame.lower, frame.upper, _BLUE, alpha=0.35, linewidth=1, label="95% interval")
    _against(row[0], frame.observed, frame.predicted)
    row[0].set(xlabel=f"observed {label}", ylabel=f"predicted {label}")
    if parted:
        row[0].set_title(f"The confounds and {sources(result)} together")
        _against(row[1], frame.observed - frame.from_confounds, frame.predicted - frame.from_confounds)
        row[1].set(
            title=f"The part that {sources(result)} play",
            xlabel="observed, less the confounds' prediction",
            ylabel="predicted, less the confounds' prediction",
        )
    _legend(figure)
    return figure


@styled
def plot_gaps(result: BrainResult) -> Figure:
    """Draw a regression's errors against the observed score.

    One panel has predicted less observed, which slopes because predictions are drawn towards the mean. The other has
    the gap, from which that slope is removed.

    Parameters
    ----------
    result
        As in `brain_report`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if result.study.gaps is None:
        raise MindreadError("This result has no gaps. They come from regress, in this version or a later one.")
    frame, figure = result.study.predictions.dropna(subset="predicted"), new_figure(9, 3.7)
    row = figure.subplots(1, 2, sharey=True)
    parts = {"Predicted less observed": frame.predicted - frame.observed, "The gap": frame.gap}
    for axes, (title, values) in zip(row, parts.items(), strict=True):
        _cloud(axes, frame.observed, values)
        axes.axhline(0, **GUIDE)
        axes.set(title=title, xlabel=f"observed {result.settings['label']}")
    row[0].set_ylabel(f"in units of {result.settings['label']}")
    _legend(figure)
    return figure


def _against(axes: Axes, observed: pd.Series, predicted: pd.Series) -> None:
    _cloud(axes, observed, predicted)
    limits = on_one_scale(axes)
    axes.plot(limits, limits, label="perfect", **GUIDE)


def on_one_scale(axes: Axes) -> tuple[float, float]:
    """Give both axes the same limits, so that the diagonal is a perfect prediction."""
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    limits = min(ends), max(ends)
    axes.set(xlim=limits, ylim=limits, aspect=1)
    return limits


def _cloud(axes: Axes, x: pd.Series, y: pd.Series) -> None:
    n = len(x)
    axes.scatter(x, y, dot_size(n), _BLUE, alpha=dot_opacity(n), linewidth=0, label="one row")
    if n > FEW:
        bins = np.ceil(x.rank() * min(n // 20, 10) / n)  # equal values share a bin
        means = x.groupby(bins).mean(), y.groupby(bins).mean()
        axes.plot(*means, "o-", color=_RED, markersize=4, linewidth=1.4, label="mean of similar rows")


def _legend(figure: Figure) -> None:
    legend = figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    for handle in filter(None, legend.legend_handles):
        handle.set_alpha(0.9)
