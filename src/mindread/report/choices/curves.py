"""Figures of the log odds that a task determines, along each feature."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mindread.choices.arguments import Label
from mindread.choices.measures import views
from mindread.choices.measures.boundaries import decision_curve, response_names
from mindread.choices.result import Fit
from mindread.report.choices.axes import along, band, binned, condition_colours, feature_axis, legend
from mindread.report.style import GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError


@styled
def plot_decision_curve(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw the curve of `Fit.decision_curve` with its 90% band, beside the predicted and observed responses.

    With several features, each panel follows one of them, with the others at their median.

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
    setup, space, stimuli = fit.setup, fit.setup.space, views.tested(fit, participant)
    n = len(space.features)
    decision_curve(setup, stimuli[:1], None)  # refuses a task that has no curve
    lines = [(condition, level) for condition in fit.conditions_of(participant) for level in setup.noise_levels]
    figure = new_figure(9, 3.9 if n <= 3 else 3 * -(-n // 3))
    axes = figure.subplots(-(-n // 3), 2 if n == 1 else min(n, 3), squeeze=False).ravel()
    for i, ax in enumerate(axes[:n]):
        points = np.tile(np.median(stimuli, axis=0), (101, 1))
        points[:, i] = along(space, 101)[1][:, i]
        prior = decision_curve(setup, points, setup.noise_levels[0])(views.prior_draws(setup, 2000))
        band(ax, points[:, i], prior, GREY, "prior", alpha=0.13, linestyle=":")
        for colour, (condition, level) in zip(condition_colours(len(lines)), lines, strict=True):
            draws = fit.average(decision_curve(setup, points, level), participant, condition, views.N_DRAWS)
            label = ", ".join(filter(None, [condition, level and f"noise level {level}"])) or "posterior"
            band(ax, points[:, i], draws, colour, label, alpha=0.2 if len(lines) < 3 else 0.1)
            if n == 1:
                shown, responses, predicted = views.sorted_trials(fit, participant, condition, level)
                axes[1].plot(*binned(shown[:, 0], predicted), color=colour, lw=1.3)
                axes[1].plot(*binned(shown[:, 0], responses == 0), "o", color=colour, ms=4)
        ax.axhline(0, color=INK, lw=0.7)
        ax.set(ylim=(-8, 8), ylabel="" if i % 3 else f"log odds of “{response_names(fit)[0]}” when attending")
        feature_axis(ax, space, i)
    for ax in axes[max(n, 2) :]:
        ax.remove()
    if n == 1:
        axes[1].set(ylim=(-0.03, 1.03), ylabel=f"share of “{response_names(fit)[0]}”")
        feature_axis(axes[1], space, 0)
    legend(figure)
    return figure


@styled
def plot_preference(fit: Fit, *, participant: Label | None = None) -> Figure:
    """Draw the log odds of choosing each stimulus over the best one, with their 90% band.

    This curve is what a preference task determines. With several features, each panel follows one of them through the
    highest peak.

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
    measure = next((each for each in fit.quantities.peaks.values() if each.has_odds), None)
    if measure is None:
        raise MindreadError("Only a task that sets one distribution against uniform has a curve of preference.")
    space, conditions, n = fit.setup.space, fit.conditions_of(participant), len(fit.setup.space.features)
    figure, positions = new_figure(9, 3.4 if n == 1 else 2.9 * -(-n // 3)), along(space, 101)[1]
    axes = [figure.add_subplot(-(-n // 3), min(n, 3), at + 1) for at in range(n)]
    n_draws = views.n_averaged(fit, participant, 400)
    for colour, condition in zip(condition_colours(len(conditions)), conditions, strict=True):
        peak = fit.peaks(measure.name, participant=participant, condition=condition)["median"].to_numpy()[:n]
        for i, ax in enumerate(axes):
            points = np.tile(peak if len(peak) else np.median(positions, axis=0), (len(positions), 1))
            points[:, i] = positions[:, i]
            draws = fit.average(partial(measure.log_odds, fit.setup, points=points), participant, condition, n_draws)
            band(ax, points[:, i], draws, colour, condition)
            ax.set(ylim=(-8, 0.3), ylabel="" if i % 3 else "log odds against the best")
            feature_axis(ax, space, i)
    legend(figure)
    return figure
