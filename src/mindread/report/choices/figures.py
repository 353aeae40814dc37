"""Figures of an observer's parameters, of how well it predicts, and of a planned study."""

import pandas as pd
from matplotlib.figure import Figure

from mindread.choices.checking.checks import calibration
from mindread.choices.result import Fit
from mindread.report.choices.axes import condition_colours, legend
from mindread.report.style import COLOURS, GREY, INK, new_figure, styled
from mindread.runtime.parallel import generator

_PARAMETERS = {
    "prior_bias": "prior bias π (probability)",
    "inverse_temperature": "inverse temperature β",
    "attention": "attention κ (probability)",
    "noise_sd": "noise SD (units of the feature)",
    "motor_noise": "motor noise SD (units of the feature)",
    "comparison_bias": "bias to the first (units of the feature)",
}
_MOST_ROWS = 24
_ERRORS = {
    "density_error": "a person's distribution\n(share misplaced)",
    "population_error": "the population's distribution\n(share misplaced)",
    "choice_error": "a predicted choice\n(probability)",
}


@styled
def plot_parameters(fit: Fit) -> Figure:
    """Draw the estimates of bias, consistency, attention and noise, with their 90% intervals.

    Each lies over the prior's interval, with a mark for each person. Each condition has its own row. What a group's
    tasks leave open is not drawn.

    Parameters
    ----------
    fit
        As in `choices_report`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    conditions, people = fit.conditions_of(None), fit.by_participant()
    tables = {condition: fit.summary(condition=condition).dropna(subset="median") for condition in conditions}
    groups = {
        kind: [
            (name, it)
            for name in fit.quantities.names
            for it in conditions
            if fit.quantities[name].kind == kind and name in tables[it].index
        ][:_MOST_ROWS]
        for kind in _PARAMETERS
    }
    groups = {kind: rows for kind, rows in groups.items() if rows}
    n_rows = -(-len(groups) // 2)
    figure = new_figure(
        9 if len(groups) > 1 else 5.5, max(n_rows, 1) * (1.3 + 0.22 * max(map(len, groups.values()), default=0))
    )
    figure.get_layout_engine().set(hspace=0.15, wspace=0.08)  # type: ignore[union-attr, call-arg]
    for number, (kind, rows) in enumerate(groups.items(), 1):
        ax = figure.add_subplot(n_rows, min(len(groups), 2), number)
        for at, (name, condition) in enumerate(rows):
            row = tables[condition].loc[name]
            ax.hlines(at, row["prior_lower"], row["prior_upper"], GREY, lw=13, alpha=0.3, label="prior")
            if len(fit.participants) > 1:
                own = people[name][people["condition"] == condition] if condition else people[name]
                heights, alpha = (
                    at + generator(0, "jitter").uniform(0.14, 0.38, len(own)),
                    min(0.7, 0.1 + 15 / len(own)),
                )
                ax.plot(own, heights, ".", color=INK, ms=4, mew=0, alpha=alpha, label="people")
            ax.hlines(at, row["lower"], row["upper"], COLOURS[0], lw=3, label="posterior")
            ax.plot(row["median"], at, "o", color=COLOURS[0], mec="white")
        ax.set_yticks(range(len(rows)), [", ".join(filter(None, (name[len(kind) + 1 : -1], it))) for name, it in rows])
        ax.tick_params(left=False)
        ax.spines["left"].set_visible(False)
        scale = {"xlim": (-0.02, 1.02)} if "probability" in _PARAMETERS[kind] else {"xscale": "log"}
        scale = {} if kind == "comparison_bias" else scale
        title = _PARAMETERS[kind]
        if fit.setup.space.is_log.any():
            title = title.replace(
                "units of the feature", "natural logs" if fit.setup.space.is_log.all() else "own scale"
            )
        ax.set(title=title, ylim=(len(rows) - 0.45, -0.55), **scale)
    legend(figure)
    return figure


@styled
def plot_predictive_check(fit: Fit) -> Figure:
    """Draw how often each response was given, against how often the fit expects it.

    Each trial is predicted from the rest. Bars show the range in which the check passes.

    Parameters
    ----------
    fit
        As in `choices_report`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    tasks = calibration(fit, fit.left_out_predictions).groupby("task", sort=False)
    figure = new_figure(9 if len(tasks) > 1 else 5, 3.7 * -(-len(tasks) // 3))
    for at, (task, rows) in enumerate(tasks):
        ax = figure.add_subplot(-(-len(tasks) // 3), min(len(tasks), 3), at + 1)
        ax.plot([0, 1], [0, 1], color=GREY, lw=0.8)
        ax.vlines(rows["predicted"], rows["lower"], rows["upper"], COLOURS[5], lw=6, alpha=0.5, label="expected")
        ax.plot(rows["predicted"], rows["observed"], "o", color=INK, ms=4.5, label="observed")
        ax.set(title=task, xlabel="left-out probability of a response", ylabel="share of trials with that response")
        if task == "estimation":
            ax.set(xlabel="left-out quantile", ylabel="share of estimates below it")
    figure.axes[0].legend(loc="upper left")
    return figure


@styled
def plot_comparison(comparison: pd.DataFrame) -> Figure:
    """Draw each model's loss, with two standard errors of its difference from the first model's.

    Parameters
    ----------
    comparison : DataFrame
        What `compare` returned for fits to choices.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    figure = new_figure(7, 1 + 0.3 * len(comparison))
    ax = figure.subplots()
    ax.axvline(comparison["log_loss"].iloc[0], color=GREY, lw=0.8)
    ax.errorbar(comparison["log_loss"], range(len(comparison)), xerr=2 * comparison["excess_standard_error"], fmt="o")
    ax.set_yticks(range(len(comparison)), map(str, comparison.index))
    ax.set(xlabel="held-out log loss (nats a trial; lower is better)", ylim=(len(comparison) - 0.5, -0.5))
    return figure


@styled
def plot_plan(plan: pd.DataFrame) -> Figure:
    """Draw the mean error against the number of trials, with bars that hold 80% of the simulated studies.

    For a plan with an effect, draw the power.

    Parameters
    ----------
    plan : DataFrame
        What `plan` returned.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    if "power" in plan:
        return _plot_power(plan)
    by_people = plan.groupby("participants")
    names = [name for name in _ERRORS if name != "population_error" or plan["participants"].max() > 1]
    figure = new_figure(9, 3.7)
    for ax, name in zip(figure.subplots(1, len(names)), names, strict=True):
        for colour, (people, rows) in zip(condition_colours(len(by_people)), by_people, strict=True):
            errors = rows.groupby("n_trials")[name]
            ax.vlines(errors.mean().index, errors.quantile(0.1), errors.quantile(0.9), colour, lw=5, alpha=0.25)
            ax.plot(errors.mean(), "o-", color=colour, label="1 person" if people == 1 else f"{people} people")
        ax.set(title=f"Error in {_ERRORS[name]}", xlabel="trials a person", xscale="log", ylim=(0, None))
        ax.set_xticks(counts := sorted(set(plan["n_trials"])), map(str, counts))
        ax.minorticks_off()
    figure.axes[0].legend()
    return figure


def _plot_power(plan: pd.DataFrame) -> Figure:
    """Against the number of people or, if there is only one such number, of trials."""
    along, lines = ("participants", "n_trials") if plan["participants"].nunique() > 1 else ("n_trials", "participants")
    figure, groups = new_figure(6.5, 3.9), plan.groupby(lines)
    ax = figure.subplots()
    ax.axhline(0.8, color=GREY, lw=0.8)
    for colour, (count, rows) in zip(condition_colours(len(groups)), groups, strict=True):
        power, label = rows.groupby(along)["power"], f"{count} {'trials each' if lines == 'n_trials' else 'people'}"
        ax.errorbar(power.mean().index, power.mean(), 2 * power.sem().fillna(0), fmt="o-", color=colour, label=label)
    ax.set(
        xlabel="people in all" if lines == "n_trials" else "trials a person",
        xscale="log",
        ylabel="power",
        ylim=(0, 1.03),
    )
    ax.set_xticks(counts := sorted(set(plan[along])), map(str, counts))
    ax.minorticks_off()
    legend(figure)
    return figure
