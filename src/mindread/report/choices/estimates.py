"""Figures of estimates, of comparisons and of the encoding."""

import numpy as np
from matplotlib.figure import Figure

from mindread.choices.arguments import Label
from mindread.choices.measures import views
from mindread.choices.measures.thresholds import pairings
from mindread.choices.model.estimates import ATTENDED, bias_and_spread, errors
from mindread.choices.result import Fit
from mindread.observer.space import FeatureSpace
from mindread.observer.tasks import COMPARISON, ESTIMATION
from mindread.report.choices.axes import along, band, binned, condition_colours, entry, feature_axis, legend
from mindread.report.style import GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError

_MOST_DOTS = 2500


def units(space: FeatureSpace) -> str:
    return f"ln {space.features[0]}" if space.log_scale else space.features[0]


def _label(condition: str | None, level: str) -> str | None:
    return entry(", ".join(filter(None, [condition, level and f"noise level {level}"])) or "fitted")


@styled
def plot_estimates(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw people's estimates against the stimuli, and beside them their bias and their spread.

    The first panel has the fitted mean and one standard deviation on each side. In the others, dots are the responses,
    each weighted by the chance that it was no guess. Lines predict the same trials, each from the rest.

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
    setup, space, figure = fit.setup, fit.setup.space, new_figure(9, 3.5)
    met = {
        condition: views.left_out_of(fit, ESTIMATION, participant, condition)
        for condition in fit.conditions_of(participant)
    }
    lines = [(condition, level) for condition, (_, _, levels, _) in met.items() for level in np.unique(levels)]
    whole, of_bias, of_spread = figure.subplots(1, 3)
    for colour, (condition, level) in zip(condition_colours(len(lines)), lines, strict=True):
        stimuli, responses, _, predicted = (column[met[condition][2][:, 0] == level] for column in met[condition])
        steps, name = space.to_model(stimuli)[:, 0], setup.noise_levels[level]
        shown, error = _placed(space, steps), errors(space, stimuli[:, 0], responses)
        some = slice(None, None, len(shown) * len(lines) // _MOST_DOTS + 1)
        whole.plot(
            shown[some],
            _placed(space, space.to_model(responses[some, None])),
            ".",
            color=colour,
            ms=2.5,
            mew=0,
            alpha=0.35,
        )
        grid = np.linspace(np.quantile(steps, 0.002), np.quantile(steps, 0.998), 80)
        points = _placed(space, grid)
        bias, spread = views.estimate_curves(fit, points, participant, condition, name).mean(axis=1)
        whole.fill_between(
            points, *(_placed(space, grid + bias + side * spread) for side in (-1, 1)), color=colour, alpha=0.2, lw=0
        )
        whole.plot(points, _placed(space, grid + bias), color=colour, lw=1.4, label=_label(condition, name))

        (bias, spread), weight = bias_and_spread(predicted), predicted[:, ATTENDED] + 1e-9
        centres, total = binned(shown, weight)
        for values, variances, look in ((bias, spread**2, "-"), (error, (error - bias) ** 2, "o")):
            mean, variance = (binned(shown, weight * each)[1] / total for each in (values, variances))
            of_bias.plot(centres, mean * space.range[0], look, color=colour, lw=1.3, ms=3.5)
            of_spread.plot(centres, np.sqrt(variance) * space.range[0], look, color=colour, lw=1.3, ms=3.5)
    whole.plot(space.bounds[0], space.bounds[0], color=INK, lw=0.7)
    of_bias.axhline(0, color=INK, lw=0.7)
    for ax in figure.axes:
        feature_axis(ax, space, 0)
    feature_axis(whole, space, 0, "y")
    whole.set_ylabel("response")
    of_bias.set_ylabel(f"bias ({units(space)})")
    of_spread.set(ylabel=f"SD ({units(space)})", ylim=(0, 1.1 * of_spread.get_ylim()[1]))
    legend(figure)
    return figure


@styled
def plot_psychometric(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw how often the first stimulus was called the larger, against the difference between the two.

    Lines predict each trial from the rest.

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
    setup, space, conditions = fit.setup, fit.setup.space, fit.conditions_of(participant)
    met = {condition: views.left_out_of(fit, COMPARISON, participant, condition) for condition in conditions}
    figure, lines = new_figure(7, 3.9), [(condition, pairing) for condition in conditions for pairing in pairings(fit)]
    ax = figure.subplots()
    for colour, (condition, pairing) in zip(condition_colours(len(lines)), lines, strict=True):
        is_own = (met[condition][2] == list(map(setup.noise_levels.find, pairing.levels))).all(axis=1)
        if is_own.any():
            stimuli, responses, _, predicted = (column[is_own] for column in met[condition])
            differences = errors(space, stimuli[:, 1], stimuli[:, 0]).round(6) * space.range[0]
            ax.plot(*binned(differences, predicted[:, 0]), color=colour, lw=1.4, label=_label(condition, pairing.label))
            ax.plot(*binned(differences, responses == 0), "o", color=colour, ms=4)
    ax.axhline(0.5, color=GREY, lw=0.7)
    ax.axvline(0, color=GREY, lw=0.7)
    ax.set(xlabel=f"first less second ({units(space)})", ylabel="share of “first is larger”", ylim=(-0.03, 1.03))
    legend(figure)
    return figure


@styled
def plot_encoding(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw how the precision of perception varies over the feature, with its 90% band.

    The fit needs a "free" encoding. Where the curve is 2, percepts have half their average noise.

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
    if fit.setup.perception.encoding != "free":
        raise MindreadError('Only encoding="free" is inferred. An efficient encoding\'s slope is the density.')
    setup, conditions, figure = fit.setup, fit.conditions_of(participant), new_figure(9, 3.2)
    ax, (steps, positions) = figure.subplots(), along(setup.space, 201)
    band(
        ax,
        positions[:, 0],
        views.encoding_gain(setup, views.prior_draws(setup), steps),
        GREY,
        "prior",
        0.13,
        linestyle=":",
    )
    for colour, condition in zip(condition_colours(len(conditions)), conditions, strict=True):
        draws = fit.average(lambda x: views.encoding_gain(setup, x, steps), participant, condition, views.N_DRAWS)
        band(ax, positions[:, 0], draws, colour, condition or "posterior")
    feature_axis(ax, setup.space, 0)
    ax.set(ylabel="precision, against its average", ylim=(0, None))
    legend(figure)
    return figure


def _placed(space: FeatureSpace, steps: np.ndarray) -> np.ndarray:
    return space.to_user(steps.reshape(-1, 1).astype(float))[:, 0]
