"""The boundary between responses, drawn over the responses themselves."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from mindread.choices.arguments import Label
from mindread.choices.measures.boundaries import response_names, sorting_task, when_attending
from mindread.choices.measures.views import sorted_trials
from mindread.choices.result import Fit
from mindread.report.choices.axes import (
    along,
    band,
    binned,
    entry,
    fade_untested,
    feature_axis,
    legend,
    plane_axes,
    short,
)
from mindread.report.style import COLOURS, INK, new_figure, styled
from mindread.runtime.errors import MindreadError
from mindread.runtime.parallel import generator

MOST_PANELS = 12
_MOST_DOTS, _N_STEPS, _N_DRAWS = 900, 61, 400
_MARKERS = "osD^vP"


@styled
def plot_boundary(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw where the likelier response changes, with its 90% band, over the responses that were given.

    Each condition and noise level has a panel, up to 12. The boundary fades where nothing was tested. With one feature,
    the probability of each response is drawn.

    With three features or more, each pair of the three that matter most has a panel. It is a slice at the medians of
    the other features, over the third of the trials that are nearest to it.

    Parameters
    ----------
    fit
        As in `choices_report`.
    participant
        As in `Fit.density`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if sorting_task(fit.setup) is None:
        raise MindreadError("Only a task with one stimulus has a boundary. Use plot_density.")
    space, n = fit.setup.space, len(fit.setup.space.features)
    views = [(condition, level) for condition in fit.conditions_of(participant) for level in fit.setup.noise_levels]
    pairs = list(combinations(_telling_features(fit, participant), 2)) if n > 1 else [(0,)]
    panels = [(*view, pair) for view in views for pair in pairs][:MOST_PANELS]
    n_columns = 2 if len(panels) == 4 else min(len(panels), 3)
    n_rows, side = -(-len(panels) // n_columns), {1: 5.4, 2: 4.5, 3: 3.0}[n_columns]
    figure = new_figure(side * n_columns + (0.3 if n_columns == 1 else 0), 0.4 + side * n_rows * (1 if n > 1 else 0.7))
    for at, (condition, level, pair) in enumerate(panels, 1):
        ax = figure.add_subplot(n_rows, n_columns, at)
        ax.set_title(short(", ".join(filter(None, [condition, level and f"noise level {level}"]))))
        stimuli, responses, _ = sorted_trials(fit, participant, condition, level)
        x = fit.mixed(fit.members(*fit.locate(participant, condition)), _N_DRAWS)
        if n == 1:
            _shares(ax, fit, x, level, stimuli[:, 0], responses)
        elif len(stimuli):
            centre, others = np.median(stimuli, axis=0), [i for i in range(n) if i not in pair]
            distances = np.linalg.norm((space.to_model(stimuli) - space.to_model(centre))[:, others], axis=1)
            is_near = distances <= np.quantile(distances, 1 / 3)
            _boundary(ax, fit, x, level, centre, pair)
            _responses(ax, fit, stimuli[is_near][:, pair], responses[is_near])
            fade_untested(ax, space, pair, stimuli[is_near])
            plane_axes(ax, space, pair)
    legend(figure)
    return figure


def _telling_features(fit: Fit, participant: Label | None) -> list[int]:
    """The three features whose shuffling most changes the predictions, in their own order."""
    n, level = len(fit.setup.space.features), fit.setup.noise_levels[0]
    if n <= 3:
        return list(range(n))
    x, rng = fit.mixed(fit.members(*fit.locate(participant, None)), 50), generator(0, "features")
    stimuli, changes = rng.permutation(sorted_trials(fit, None, None, None)[0])[:500], []
    plain = when_attending(fit.setup, x, stimuli, level)[0].mean(axis=0)
    for i in range(n):
        shuffled = stimuli.copy()
        shuffled[:, i] = rng.permutation(stimuli[:, i])
        changes.append(np.abs(when_attending(fit.setup, x, shuffled, level)[0].mean(axis=0) - plain).sum())
    return sorted(np.argsort(changes)[-3:].tolist())


def _boundary(ax: Axes, fit: Fit, x: np.ndarray, level: str, centre: np.ndarray, pair: Sequence[int]) -> None:
    """A response's lead is its log odds against the likeliest other. The band is where that may have either sign."""
    positions, points = along(fit.setup.space, _N_STEPS)[1], np.tile(centre, (_N_STEPS, _N_STEPS, 1))
    grid = positions[:, pair[0]], positions[:, pair[1]]
    points[:, :, pair[0]], points[:, :, pair[1]] = np.meshgrid(*grid)
    logs = np.log(when_attending(fit.setup, x, points.reshape(-1, len(centre)), level)[0])
    doubts = []
    for response in range(logs.shape[2]):
        lead = logs[:, :, response] - np.delete(logs, response, axis=2).max(axis=2)
        lower, median = (
            gaussian_filter(it.reshape(_N_STEPS, -1), 0.8, mode="nearest")
            for it in np.quantile(lead, [0.05, 0.5], axis=0)
        )
        doubts.append(lower)
        ax.contourf(*grid, median, [0, np.inf], colors=[COLOURS[response % len(COLOURS)]], alpha=0.08)
        if median.min() < 0 < median.max():
            ax.contour(*grid, median, [0], colors=[INK], linewidths=1.6, zorder=2.2)
    ax.contourf(*grid, np.max(doubts, axis=0), [-np.inf, 0], colors=[INK], alpha=0.2)
    ax.plot([], [], color=INK, lw=1.6, label="boundary")
    ax.fill_between([], [], color=INK, alpha=0.2, lw=0, label="90% band")


def _responses(ax: Axes, fit: Fit, stimuli: np.ndarray, responses: np.ndarray) -> None:
    """A sample of the trials. Those that share a stimulus are spread a little, so that each shows."""
    rng = generator(0, "dots")
    shown = rng.permutation(len(stimuli))[:_MOST_DOTS]
    stimuli, responses = stimuli[shown], responses[shown]
    if len(np.unique(stimuli, axis=0)) < len(stimuli) / 2:
        stimuli = stimuli + rng.normal(0, 0.012, stimuli.shape) * np.ptp(stimuli, axis=0)
    for at, name in enumerate(response_names(fit)):
        look: dict[str, Any] = {
            "color": COLOURS[at % len(COLOURS)],
            "ms": 4 if len(stimuli) < 400 else 3,
            "mew": 0,
            "alpha": 0.75,
        }
        ax.plot(*stimuli[responses == at].T, _MARKERS[at % len(_MARKERS)], label=entry(name), zorder=2, **look)


def _shares(ax: Axes, fit: Fit, x: np.ndarray, level: str, stimuli: np.ndarray, responses: np.ndarray) -> None:
    positions = along(fit.setup.space, 151)[1]
    attending, kappa = when_attending(fit.setup, x, positions, level)
    probabilities = (1 - kappa[:, None, None]) / attending.shape[2] + kappa[:, None, None] * attending
    for at, name in enumerate(response_names(fit)):
        band(ax, positions[:, 0], probabilities[:, :, at], COLOURS[at % len(COLOURS)], name)
        ax.plot(*binned(stimuli, responses == at), "o", color=COLOURS[at % len(COLOURS)], ms=4)
    ax.set(ylim=(-0.03, 1.03), ylabel="share of responses")
    feature_axis(ax, fit.setup.space, 0)
