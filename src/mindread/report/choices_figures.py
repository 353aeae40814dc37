"""Figures of an observer's parameters, of how well it predicts, and of a planned study."""

import pandas as pd
from matplotlib.figure import Figure

from mindread.choices import views
from mindread.choices.result import Fit
from mindread.report.choices_density import condition_colours
from mindread.report.style import COLOURS, GREY, INK, new_figure, styled
from mindread.runtime.parallel import generator

_PARAMETERS = {
    "prior_bias": "prior bias π (probability)",
    "inverse_temperature": "inverse temperature β",
    "attention": "attention κ (probability)",
    "noise_sd": "noise SD (units of the feature)",
}
_ERRORS = {
    "density_error": "a person's distribution\n(share misplaced)",
    "population_error": "the population's distribution\n(share misplaced)",
    "choice_error": "a predicted choice\n(probability)",
}


@styled
def plot_parameters(fit: Fit) -> Figure:
    """π, β, κ and the noise: the posterior's median and 90% interval over the prior's, and each person's median."""
    table, people = fit.summary(), fit.by_participant()
    groups = {kind: table[table.index.str.match(kind)] for kind in _PARAMETERS}
    figure = new_figure(9, 2 * (1.15 + 0.22 * min(max(map(len, groups.values())), 14)))
    figure.get_layout_engine().set(hspace=0.15, wspace=0.08)  # type: ignore[union-attr, call-arg]
    for ax, (kind, rows) in zip(figure.subplots(2, 2).flat, groups.items(), strict=True):
        at = range(len(rows))
        ax.hlines(at, rows["prior_lower"], rows["prior_upper"], GREY, lw=13, alpha=0.3, label="prior")
        for row, name in enumerate(rows.index if len(people) > 1 else ()):
            jitter = generator(0, "jitter").uniform(0.14, 0.38, len(people))
            ax.plot(
                people[name],
                row + jitter,
                ".",
                color=INK,
                ms=4,
                mew=0,
                alpha=min(0.7, 0.1 + 15 / len(people)),
                label="people" * (row == 0),
            )
        ax.hlines(at, rows["lower"], rows["upper"], COLOURS[0], lw=3, label="posterior")
        ax.plot(rows["median"], at, "o", color=COLOURS[0], mec="white")
        ax.set_yticks(at, [name[len(kind) + 1 : -1] for name in rows.index])
        ax.tick_params(left=False)
        ax.spines["left"].set_visible(False)
        is_probability = "probability" in _PARAMETERS[kind]
        ax.set(
            title=_PARAMETERS[kind],
            ylim=(len(rows) - 0.45, -0.55),
            **({"xlim": (-0.02, 1.02)} if is_probability else {"xscale": "log"}),
        )
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


@styled
def plot_predictive_check(fit: Fit, check: pd.DataFrame | None = None) -> Figure:
    """Observed against predicted shares of responses, with the range that 99% of replicated data sets fall in."""
    tasks = (views.predictive_check(fit) if check is None else check).groupby("task", sort=False)
    figure = new_figure(9 if len(tasks) > 1 else 5, 3.7 * -(-len(tasks) // 3))
    for at, (task, rows) in enumerate(tasks):
        ax = figure.add_subplot(-(-len(tasks) // 3), min(len(tasks), 3), at + 1)
        ax.plot([0, 1], [0, 1], color=GREY, lw=0.8)
        ax.vlines(rows["predicted"], rows["lower"], rows["upper"], COLOURS[5], lw=6, alpha=0.5, label="replicated")
        ax.plot(rows["predicted"], rows["observed"], "o", color=INK, ms=4.5, label="observed")
        ax.set(title=task, xlabel="predicted probability of a response", ylabel="share of trials with that response")
    figure.axes[0].legend(loc="upper left")
    return figure


@styled
def plot_comparison(comparison: pd.DataFrame) -> Figure:
    """The table from `compare`: each model's loss, with 2 standard errors of its difference from the observer's."""
    figure = new_figure(7, 1.9)
    ax = figure.subplots()
    ax.axvline(comparison["log_loss"].iloc[0], color=GREY, lw=0.8)
    ax.errorbar(comparison["log_loss"], comparison.index, xerr=2 * comparison["excess_standard_error"], fmt="o")
    ax.set(xlabel="held-out log loss (nats a trial; lower is better)", ylim=(len(comparison) - 0.5, -0.5))
    return figure


@styled
def plot_plan(plan: pd.DataFrame) -> Figure:
    """The table from `plan`: mean error against the number of trials, with bars that hold 80% of studies."""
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
