"""People side by side."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from mindread.choices.measures.boundaries import decision_curve, has_curve, response_names
from mindread.choices.result import Fit
from mindread.report.choices.axes import along, band, condition_colours, entry, feature_axis, legend, short
from mindread.report.choices.density import curves
from mindread.report.style import GREY, new_figure, styled
from mindread.runtime.errors import MindreadError

_MOST_PANELS, _MOST_NAMED, _MOST_QUANTITIES = 16, 40, 3


def has_panels(fit: Fit) -> bool:
    """Whether there are few enough people, and one curve for each, to give each a panel."""
    has_one_curve = has_curve(fit.setup) or (len(fit.distributions) == 1 and not fit.setup.is_blind)
    return len(fit.participants) <= _MOST_PANELS and len(fit.setup.space.features) == 1 and has_one_curve


@styled
def plot_people(fit: Fit) -> Figure:
    """Draw each participant's result.

    A few people with one feature each get their own curve. Otherwise their estimates are drawn, with 90% intervals.

    Parameters
    ----------
    fit
        As in `choices_report`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if len(fit.participants) < 2:
        raise MindreadError("This fit has one participant. Use plot_density.")
    if not has_panels(fit):
        return _estimates(fit)
    setup, points = fit.setup, along(fit.setup.space, 201)[1]
    if has_curve(setup):
        curve, title = (
            decision_curve(setup, points, setup.noise_levels[-1]),
            f"probability of “{response_names(fit)[0]}”",
        )
        level = f", at noise level {setup.noise_levels[-1]}" if any(setup.noise_levels) else ""
        return _panels(fit, f"{title} when attending{level}", points[:, 0], lambda x: expit(curve(x)), True)
    return _panels(
        fit, "density", points[:, 0], lambda x: curves(setup, x, 0, 0), fit.is_apart or fit.quantities.has_honest_bands
    )


def _estimates(fit: Fit) -> Figure:
    quantities, (person, condition) = fit.quantities, np.nonzero(fit.roster.counts)
    values, conditions = quantities.of_people, fit.conditions_of(None)
    varies = (values[:, 2] - values[:, 1] > 1e-9).any(axis=0) & ~quantities.is_open
    places_first = np.argsort(
        [it.kind in ("tolerance", "height", "prior_bias") for it in quantities.listed], kind="stable"
    )
    shown = [at for at in places_first if varies[at]][:_MOST_QUANTITIES]
    is_named = len(values) <= _MOST_NAMED
    figure = new_figure(9, (1.2 if is_named else 0.7) + 1.9 * max(len(shown), 1))
    axes = figure.subplots(max(len(shown), 1), sharex=True, squeeze=False)[:, 0]
    gap, size = max(1, len(values) // 40), float(np.clip(40 / len(values) ** 0.5, 2, 5))
    for ax, at in zip(axes, shown, strict=False):
        order = np.lexsort((values[:, 0, shown[0] if is_named else at], condition))
        places = np.empty(len(order))
        places[order] = np.arange(len(order)) + gap * condition[order]
        for number, (name, colour) in enumerate(zip(conditions, condition_colours(len(conditions)), strict=True)):
            own, row = condition == number, fit.summary(condition=name).iloc[at]
            ends = places[own].min() - 0.5, places[own].max() + 0.5
            ax.fill_between(ends, row["lower"], row["upper"], color=GREY, alpha=0.35, lw=0, label="population")
            ax.vlines(places[own], values[own, 1, at], values[own, 2, at], colour, lw=size / 3, alpha=0.5)
            ax.plot(places[own], values[own, 0, at], "o", color=colour, ms=size, mew=0, label=entry(name))
        quantity = quantities.listed[at]
        ax.set(ylabel=short(quantity.name, 24), yscale="log" if quantity.is_scale else "linear", xticks=[])
        if is_named:
            ax.set_xticks(places, [short(fit.participants[it], 14) for it in person], rotation=90, fontsize=8)
    if not is_named:
        axes[-1].set_xlabel(f"{len(fit.participants)} people, in the order of each panel's estimate")
    legend(figure)
    return figure


def _panels(fit: Fit, title: str, positions: np.ndarray, curve: Callable[..., np.ndarray], has_bands: bool) -> Figure:
    n_columns, conditions = min(4, len(fit.participants)), fit.conditions_of(None)
    n_rows = -(-len(fit.participants) // n_columns)
    figure = new_figure(9, 0.8 + 1.7 * n_rows)
    axes = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    colours = dict(zip(conditions, condition_colours(len(conditions)), strict=True))
    population = {condition: fit.average(curve, None, condition, 200).mean(axis=0) for condition in conditions}
    for ax, name in zip(axes, fit.participants, strict=False):
        for condition in fit.conditions_of(name):
            ax.plot(positions, population[condition], color=GREY, lw=1, label="population")
            draws = fit.average(curve, name, condition, 400)
            band(ax, positions, draws, colours[condition], condition, 0.2 if has_bands else 0)
        feature_axis(ax, fit.setup.space, 0, label=False)
        ax.set_title(short(name, 24))
    for ax in axes[len(fit.participants) :]:
        ax.remove()
    legend(figure)
    figure.supxlabel(fit.setup.space.features[0], fontsize=10)
    figure.supylabel(title, fontsize=10)
    return figure
