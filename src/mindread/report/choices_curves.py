"""Figures of the decision curve, and of people side by side."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from mindread.choices import quantities, views
from mindread.choices.result import Fit
from mindread.report.choices_density import band, condition_colours, conditions_of, feature_axis
from mindread.report.style import DIVERGING, GREY, INK, SEQUENTIAL, new_figure, styled
from mindread.runtime.errors import MindreadError

_MOST_PANELS = 16


def has_curve(fit: Fit) -> bool:
    return quantities.curve_task(fit.setup) is not None


@styled
def plot_decision_curve(fit: Fit, *, participant: Any = None) -> Figure:
    """β·(logit π + log P/Q) with its 90% band, and beside it the predicted and observed share of the first response.

    With several features, each panel follows one of them, with the others at their median stimulus.
    """
    setup, space, stimuli = fit.setup, fit.setup.space, views.tested(fit, participant)
    n = len(space.features)
    quantities.decision_curve(setup, stimuli[:1], None)  # refuses a task that has no curve
    lines = [(condition, level) for condition in conditions_of(fit, participant) for level in setup.noise_levels]
    figure = new_figure(9, 3.9 if n <= 3 else 3 * -(-n // 3))
    axes = figure.subplots(-(-n // 3), 2 if n == 1 else min(n, 3), squeeze=False).ravel()
    for i, ax in enumerate(axes[:n]):
        points = np.tile(np.median(stimuli, axis=0), (101, 1))
        points[:, i] = space.to_user(np.tile(np.linspace(-0.5, 0.5, 101)[:, None], n))[:, i]
        prior = quantities.decision_curve(setup, points, setup.noise_levels[0])(views.prior_draws(setup, 2000))
        band(ax, points[:, i], prior, GREY, "prior", alpha=0.13, linestyle=":")
        for colour, (condition, level) in zip(condition_colours(len(lines)), lines, strict=True):
            draws = fit.average(quantities.decision_curve(setup, points, level), participant, condition, views.N_DRAWS)
            label = ", ".join(filter(None, [condition, level and f"noise level {level}"])) or "posterior"
            band(ax, points[:, i], draws, colour, label, alpha=0.2 if len(lines) < 3 else 0.1)
            if n == 1:
                _proportions(axes[1], fit, participant, condition, level, colour)
        ax.axhline(0, color=INK, lw=0.7)
        ax.set(ylim=(-8, 8), ylabel=f'log odds of "{_first_response(fit)}" when attending' * (i % 3 == 0))
        feature_axis(ax, space, i)
    for ax in axes[max(n, 2) :]:
        ax.remove()
    if n == 1:
        axes[1].set(ylim=(-0.03, 1.03), ylabel=f'share of "{_first_response(fit)}"')
        feature_axis(axes[1], space, 0)
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside upper right",
        ncols=min(len(lines) + 1, 4 + 3 * (not any(setup.noise_levels))),
    )
    return figure


@styled
def plot_people(fit: Fit) -> Figure:
    """Each person's decision curve or, where there is none, density: a panel each for few, a row each for many."""
    if len(fit.participants) < 2:
        raise MindreadError("This fit has one participant. Use plot_density.")
    roster, space, profiles = fit.roster, fit.setup.space, _profiles(fit)
    if len(profiles) == 1 and len(fit.participants) <= _MOST_PANELS:
        return _panels(fit, *profiles[0])
    condition, person = np.nonzero(roster.counts.T)
    members = [("posterior", roster.index(*unit)) for unit in zip(person, condition, strict=True)]
    figure = new_figure(9, min(7, 2.2 + 0.16 * len(members)))
    axes, order, cache = figure.subplots(1, len(profiles), sharey=True, squeeze=False)[0], None, {}
    for ax, (title, i, positions, function, part) in zip(axes, profiles, strict=True):
        if function not in cache:
            cache[function] = np.array([function(fit.observers(member, 40)).mean(axis=0) for member in members])
        rows, is_curve = cache[function][:, part], title.startswith("probability")
        if order is None:
            order = np.lexsort((rows.sum(axis=1) if is_curve else rows @ positions, condition))
        colours = {"cmap": DIVERGING, "vmin": 0, "vmax": 1} if is_curve else {"cmap": SEQUENTIAL, "vmin": 0}
        mesh = ax.pcolormesh(positions, np.arange(len(rows)), rows[order], rasterized=True, **colours)
        figure.colorbar(mesh, ax=ax, location="top", label=title, shrink=0.9, aspect=40 / len(profiles))
        feature_axis(ax, space, i)
        for edge in np.flatnonzero(np.diff(condition)):
            ax.axhline(edge + 0.5, color="white", lw=2)
    if len(members) <= 40:
        names = [
            ", ".join(filter(None, (roster.participants[p], roster.conditions[c])))
            for p, c in zip(person, condition, strict=True)
        ]
        axes[0].set_yticks(np.arange(len(names)), [_short(names[at]) for at in np.asarray(order)], fontsize=8)
    else:
        middles = [np.flatnonzero(condition == at).mean() for at in range(len(fit.conditions))]
        axes[0].set_yticks(middles, list(map(_short, fit.conditions)))
        axes[0].set_ylabel(f"{len(fit.participants)} people" + ", by condition" * bool(fit.conditions))
    axes[0].invert_yaxis()
    return figure


Profile = tuple[str, int, np.ndarray, Callable[[np.ndarray], np.ndarray], slice]
"""A title, a feature, positions along it, a function of observers, and the part of its result that lies there."""


def _profiles(fit: Fit) -> list[Profile]:
    setup, found = fit.setup, []
    if has_curve(fit) and len(setup.space.features) == 1 and len(setup.distributions) != 1:
        points = views.grid(setup)
        curve = quantities.decision_curve(setup, points, setup.noise_levels[-1])
        return [
            (
                f'probability of "{_first_response(fit)}" when attending',
                0,
                points[:, 0],
                lambda x: expit(curve(x)),
                slice(None),
            )
        ]
    for mixture, name in enumerate(setup.distributions):
        positions, densities = views.marginals(setup, mixture)
        n = len(positions)
        found += [
            (f"density of {name}", i, along, densities, slice(i * n, (i + 1) * n))
            for i, along in enumerate(positions.T)
        ]
    return found[:6]


def _panels(fit: Fit, title: str, i: int, positions: np.ndarray, function: Callable, part: slice) -> Figure:
    n_columns = min(4, len(fit.participants))
    n_rows = -(-len(fit.participants) // n_columns)
    figure = new_figure(9, 0.8 + 1.7 * n_rows)
    axes = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    colours = dict(zip(conditions_of(fit, None), condition_colours(len(fit.roster.conditions)), strict=True))
    population = fit.average(function, None, None, 100).mean(axis=0)[part]
    for ax, name in zip(axes, fit.participants, strict=False):
        ax.plot(positions, population, color=GREY, lw=1, label="population")
        for condition in conditions_of(fit, name):
            band(ax, positions, fit.average(function, name, condition, 200)[:, part], colours[condition], condition)
        feature_axis(ax, fit.setup.space, i, label=False)
        ax.set_title(_short(name))
    for ax in axes[len(fit.participants) :]:
        ax.remove()
    entries = {
        label: handle for ax in figure.axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper right", ncols=min(len(entries), 8))
    figure.supxlabel(fit.setup.space.features[i], fontsize=10)
    figure.supylabel(title, fontsize=10)
    return figure


def _proportions(ax: Any, fit: Fit, participant: Any, condition: Any, level: str, colour: Any) -> None:
    """Observed (dots) and predicted (line) shares, in bins of equal count."""
    setup, (person, met), columns = fit.setup, fit.locate(participant, condition), []
    for trials in (each for each in fit.trials if setup.task_number(each.task) == quantities.curve_task(setup)):
        people, conditions = fit.roster.locate(trials)
        levels = setup.noise_levels.positions(trials.noise_level, len(trials), "noise level")
        keep = (
            (levels == setup.noise_levels.find(level))
            & (person is None or people == person)
            & (met is None or conditions == met)
        )
        own, first = trials[keep], setup.response_order(trials.task).index(0)
        predicted = np.empty(len(own))
        for rows, draws in fit.predictive_draws(own, n_draws=50):
            predicted[rows] = draws[:, :, first].mean(axis=0)
        columns.append(np.array([own.stimuli.ravel(), own.response == first, predicted]))
    table = np.concatenate(columns, axis=1)
    if table.size:
        bins = np.searchsorted(
            np.unique(np.quantile(table[0], np.linspace(0, 1, 19), method="lower"))[:-1], table[0], "right"
        )
        bins = np.unique(table[0], return_inverse=True)[1] if len(np.unique(table[0])) <= 25 else bins
        counts = np.bincount(bins)
        x, observed, predicted = (np.bincount(bins, row)[counts > 0] / counts[counts > 0] for row in table)
        ax.plot(x, predicted, color=colour, lw=1.3)
        ax.plot(x, observed, "o", color=colour, ms=4)


def _first_response(fit: Fit) -> str:
    return next(
        it.responses[0] for it in fit.trials if fit.setup.task_number(it.task) == quantities.curve_task(fit.setup)
    )


def _short(label: str) -> str:
    return label if len(label) <= 24 else f"{label[:11]}…{label[-12:]}"
