"""Figures of what factors and covariates do, and of what biases a trial."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mindread.choices.measures.contrasts import likely_draws
from mindread.choices.measures.effects import COVARIATE, FACTOR, INTERACTION
from mindread.choices.measures.quantities import quantiles
from mindread.choices.model.biases import MEMORY, REACH, Bias
from mindread.choices.model.covariates import Covariate
from mindread.choices.model.estimates import ATTENDED, bias_and_spread, errors
from mindread.choices.result import Fit
from mindread.choices.trials import condition_name
from mindread.report.choices.axes import band, condition_colours, entry, legend, short
from mindread.report.choices.designs import PLACES, ranked_effects
from mindread.report.style import COLOURS, GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError

_MOST_QUANTITIES, _MOST_ROWS, _MOST_PEOPLE = 3, 5, 40
_N_VALUES, _N_DRAWS = 5, 400
_SLANTED: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}


@styled
def plot_effects(fit: Fit) -> Figure:
    """Draw the quantities that change most clearly, by condition and against each covariate.

    Lines and bars are the typical person's median and 90% interval. Dots are people's own medians.

    Parameters
    ----------
    fit
        As in `choices_report`. It needs conditions or covariates.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    table = ranked_effects(fit)
    table = table[table["kind"].isin([FACTOR, INTERACTION, COVARIATE])]
    if not len(table):
        raise MindreadError("This fit has no effects of conditions or covariates to draw.")
    is_wanted = (table["strength"] > 1) | table["quantity"].map(lambda name: fit.quantities[name].kind in PLACES)
    names = list(dict.fromkeys(table["quantity"][is_wanted] if is_wanted.any() else table["quantity"]))[
        :_MOST_QUANTITIES
    ]
    rows: list[Covariate | None] = [None] if len(fit.conditions) > 1 else []
    rows = [*rows, *fit.roster.covariates][:_MOST_ROWS]
    is_turned = len(names) == 1 and len(rows) <= _MOST_QUANTITIES
    shape = (1, len(rows)) if is_turned else (len(rows), len(names))
    figure = new_figure(min(9, 2 + 3 * shape[1]), 0.6 + 2.5 * shape[0])
    for axes, covariate in zip(figure.subplots(*shape, squeeze=False).reshape(len(rows), -1), rows, strict=True):
        for ax, name in zip(axes, names, strict=True):
            at = fit.quantities.names.get_indexer([name])[0]
            if covariate is None:
                _by_condition(ax, fit, at)
            else:
                _by_covariate(ax, fit, at, covariate)
            ax.set_ylabel(short(name, 28))
    legend(figure)
    return figure


def _lines(fit: Fit) -> tuple[int, np.ndarray, list[str]]:
    """The factor that runs along the axis, each condition's line, and the lines' names."""
    factors = fit.roster.factors
    along = max(range(len(factors.shape)), key=lambda at: (factors.shape[at], fit.roster.is_within[at]))
    others = [at for at in range(len(factors.shape)) if at != along]
    rows, line = np.unique(factors.table * (np.arange(len(factors.shape)) != along), axis=0, return_inverse=True)
    return along, line, [condition_name([factors.levels[at][row[at]] for at in others]) for row in rows]


def _by_condition(ax: Axes, fit: Fit, at: int) -> None:
    factors, (along, line, names) = fit.roster.factors, _lines(fit)
    ends = np.array([quantiles(likely_draws(fit.quantities, it), [0.5, 0.05, 0.95])[:, at] for it in fit.conditions])
    places = factors.table[:, along] + 0.5 * (line + 0.5) / len(names) - 0.25
    condition = np.nonzero(fit.roster.counts)[1]
    for number, (name, colour) in enumerate(zip(names, condition_colours(len(names)), strict=True)):
        own, people = line == number, line[condition] == number
        if len(fit.participants) > 1:
            medians = fit.quantities.of_people[people, 0, at]
            ax.plot(places[condition[people]] + 0.06, medians, ".", color=colour, ms=4, mew=0, alpha=0.4)
        ax.vlines(places[own], ends[own, 1], ends[own, 2], colour, lw=2.5)
        ax.plot(places[own], ends[own, 0], "o-", color=colour, mec="white", lw=1.2, label=entry(name))
    levels = [short(level, 12) for level in factors.levels[along]]
    ax.set_xticks(range(len(levels)), levels, **(_SLANTED if sum(map(len, levels)) > 28 else {}))
    ax.set(xlabel=short(factors.names[along]), xlim=(-0.5, len(levels) - 0.5))


def _by_covariate(ax: Axes, fit: Fit, at: int, covariate: Covariate) -> None:
    """The line is the average over the conditions. Each person's dot is the average over theirs."""
    values: list[Any]
    places: np.ndarray
    if covariate.levels:
        values, places = list(covariate.levels), np.arange(len(covariate.levels))
        people = covariate.levels.positions(covariate.values, 0, covariate.name) + 0.08
        ax.set(xlim=(-0.5, len(values) - 0.5), xticks=places, xticklabels=[short(it, 12) for it in values])
    else:
        people, places = covariate.values, np.linspace(covariate.values.min(), covariate.values.max(), _N_VALUES)
        values = places.tolist()
    settings = [fit.setting_at({covariate.name: value}, None) for value in values]
    ends = np.array([quantiles(likely_draws(fit.quantities, None, it), [0.5, 0.05, 0.95])[:, at] for it in settings])
    person = np.nonzero(fit.roster.counts)[0]
    medians = np.bincount(person, fit.quantities.of_people[:, 0, at]) / np.bincount(person)
    ax.plot(people, medians, ".", color=INK, ms=5, mew=0, alpha=min(0.6, 0.1 + 20 / len(people)))
    if covariate.levels:
        ax.vlines(places, ends[:, 1], ends[:, 2], INK, lw=2.5)
    else:
        ax.fill_between(places, ends[:, 1], ends[:, 2], color=GREY, alpha=0.3, lw=0)
    ax.plot(places, ends[:, 0], "o-" if covariate.levels else "-", color=INK, lw=1.4)
    ax.set_xlabel(short(covariate.name))


@styled
def plot_bias(fit: Fit) -> Figure:
    """Draw what each entry of `bias_by` does to a response, with a 90% band, beside each person's own.

    A recent value is drawn as the weight of each earlier trial. The previous trial's pull on an estimate is drawn
    against its difference from the stimulus, over the errors that were made, less what else the fit expects of them.

    Parameters
    ----------
    fit
        As in `choices_report`. Its trials must have been read with `bias_by`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if not (biases := fit.setup.biases):
        raise MindreadError("This fit has no bias to draw. Name the columns with bias_by, in read_trials.")
    n_rows = -(-len(biases) // 2)
    figure = new_figure(9 if len(biases) > 1 else 6.5, 0.4 + 3 * n_rows)
    for number, (bias, positions) in enumerate(zip(biases, fit.setup.layout.bias_positions, strict=True), 1):
        ax, at = figure.add_subplot(n_rows, min(len(biases), 2), number), np.append(*positions)
        {MEMORY: _by_lag, REACH: _by_difference, "": _by_person}[bias.in_layout.scale](ax, fit, bias, at)
        ax.axhline(0, color=GREY, lw=0.8)
        task = f" in {fit.setup.task_labels[bias.number]}" if len(fit.setup.tasks) > 1 else ""
        ax.set_title(short(bias.term.name + task, 44))
    legend(figure)
    return figure


def _curves(ax: Axes, fit: Fit, along: np.ndarray, curve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Draw a function of observers for some people and for the population, and return the population's mean."""
    for name in fit.participants[:: len(fit.participants) // _MOST_PEOPLE + 1] if len(fit.participants) > 1 else ():
        ax.plot(along, np.median(fit.average(curve, name, None, 100), axis=0), color=GREY, lw=0.7, label="people")
    draws = fit.average(curve, None, None, _N_DRAWS)
    band(ax, along, draws, COLOURS[0], "population" if len(fit.participants) > 1 else "posterior")
    return draws.mean(axis=0)


def _by_lag(ax: Axes, fit: Fit, bias: Bias, at: np.ndarray) -> None:
    weight, *_, memory = (fit.setup.bias_parameters[each - fit.setup.layout.of_biases.start] for each in at)
    typical = np.median(fit.average(lambda x: memory.read(x[:, at[-1:]]), None, None, _N_DRAWS))
    lags = np.arange(1, np.clip(4 * typical, 10, 100) + 1)

    def curve(x: np.ndarray) -> np.ndarray:
        decay = np.exp(-1 / memory.read(x[:, at[-1:]]))
        return weight.read(x[:, at[:1]]) * (1 - decay) * decay ** (lags - 1)

    _curves(ax, fit, lags, curve)
    label = ", ".join(filter(None, [weight.kind.replace("_", " "), *weight.where]))
    ax.set(xlabel="trials ago", ylabel=short(f"{label} from that trial", 40), xlim=(0, lags[-1]))


def _by_difference(ax: Axes, fit: Fit, bias: Bias, at: np.ndarray) -> None:
    space, distances = fit.setup.space, np.linspace(-0.5, 0.5, 101)
    span, parts = space.range[0], []
    mean = _curves(ax, fit, distances * span, lambda x: bias.pulls(x[:, at], distances) * span)
    for trials, (predicted, _) in zip(fit.trials, fit.left_out_predictions, strict=True):
        if fit.setup.task_number(trials.task) == bias.number:
            missed = errors(space, trials.stimuli[:, 0, 0], np.asarray(trials.response)) - bias_and_spread(predicted)[0]
            parts.append([bias.distances(trials), missed * span, predicted[:, ATTENDED]])
    apart, missed, weight = (each := np.hstack(parts))[:, np.abs(each[0]) <= 0.5]
    bins = np.unique(np.clip(np.round(apart * 16), -7, 7), return_inverse=True)[1]
    total, pulled = (
        np.bincount(bins, weight),
        missed - np.average(missed, weights=weight) + np.interp(apart, distances, mean),
    )
    places, means = (np.bincount(bins, weight * it) / total for it in (apart * span, pulled))
    error = np.sqrt(np.bincount(bins, (weight * (pulled - means[bins])) ** 2)) / total
    is_shown = total >= 10
    ax.errorbar(
        places[is_shown], means[is_shown], error[is_shown], fmt="o", color=INK, ms=3.5, lw=1, label="errors ± 1 SE"
    )
    scale = ", in ln units" if space.log_scale else ""
    ax.set(xlabel=f"previous {short(bias.term.column, 20)} less this stimulus{scale}", ylabel="shift in the estimate")


def _by_person(ax: Axes, fit: Fit, bias: Bias, at: np.ndarray) -> None:
    parameters = [fit.setup.bias_parameters[each - fit.setup.layout.of_biases.start] for each in at]
    table, people = fit.summary(), fit.by_participant()
    for place, parameter in enumerate(parameters):
        row, own = table.loc[parameter.name], np.sort(people[parameter.name])
        if len(fit.participants) > 1:
            ax.plot(place + np.linspace(0.08, 0.4, len(own)), own, ".", color=GREY, ms=5, mew=0, label="people")
        ax.vlines(place, row["lower"], row["upper"], COLOURS[0], lw=3)
        ax.plot(place, row["median"], "o", color=COLOURS[0], mec="white")
    labels = [short(", ".join(filter(None, parameter.where)), 20) for parameter in parameters]
    ax.set_xticks(range(len(labels)), labels, **(_SLANTED if len(labels) > 3 else {}))
    ax.set(xlim=(-0.5, len(labels) - 0.3), ylabel=parameters[0].kind.replace("_", " "))
