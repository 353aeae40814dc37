"""The report and the files of a fit to choices."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from mindread.choices import quantities, views
from mindread.choices.comparison import GP_TRIALS, compare
from mindread.choices.result import Fit
from mindread.choices.simulation import Observer
from mindread.files.writers import write_json, write_tsv
from mindread.report import choices_text as text
from mindread.report.choices_curves import has_curve, plot_decision_curve, plot_people
from mindread.report.choices_density import plot_density, plot_prior
from mindread.report.choices_figures import plot_comparison, plot_parameters, plot_predictive_check
from mindread.report.page import Listing, Page, Panel

_MOST_ROWS = 40
_CAPTIONS = {
    "People side by side": "Each person's posterior mean and, where there is room, its 90% band.",
    "The observer": "Medians and 90% intervals. A posterior as wide as its prior was not informed by the data.",
    "Observed against predicted": (
        "Trials are binned by the predicted probability. "
        "Bars hold 99% of the data sets that the fitted observer would produce."
    ),
    "Against rivals": "Bars are two standard errors of the difference from the observer.",
    "What was assumed": (
        "Before the data: densities drawn from the prior, over its mean and 90% band, "
        "and how sure a response it expects."
    ),
    "Estimates": (
        'Medians and 90% intervals. "Set by" is "data" where the interval is under half as wide as the prior\'s and '
        'the task can determine the quantity, and "prior" where it is over 80% as wide. '
        "Means and SDs are of the density inside the bounds."
    ),
    "Contrasts between conditions": (
        "Differences in the population, with 95% intervals that are not corrected for their number. "
        "contrasts.tsv has them all."
    ),
    "Held-out log loss": (
        "Nats a trial, leaving out one trial at a time. Excess is the loss less the observer's. "
        f"The Gaussian process is trained for each person, task and condition, on at most {GP_TRIALS:,} trials."
    ),
}


def choices_report(fit: Fit, command: str | None = None, comparison: pd.DataFrame | None = None) -> Page:
    """The report on a fit, with `compare`'s table unless one is given. Show it in a notebook, or `save` it."""
    comparison, replications = compare(fit) if comparison is None else comparison, views.predictive_check(fit)
    truths = [trials.truth for trials in fit.trials]
    truth = truths[0] if isinstance(truths[0], Observer) and all(each is truths[0] for each in truths) else None
    return Page(
        title=f"What {'these people hold' if len(fit.participants) > 1 else 'this person holds'} in mind",
        answer=text.answer(fit, comparison),
        highlights=text.highlights(fit),
        figures=_panels(fit, truth, comparison, replications),
        tables=_listings(fit, truth, comparison),
        checks=text.checks(fit, comparison, replications),
        left_out=_left_out(fit),
        methods=text.methods(fit),
        command=command,
        notice="These data are simulated. No person made these choices." if all(truths) else None,
    )


def write_choices(fit: Fit, folder: Path, command: str | None = None) -> None:
    """Write the report, the model and every table into a folder that exists."""
    comparison = compare(fit)
    write_tsv(folder / "density.tsv", views.density_table(fit))
    if fit.participants:
        write_tsv(folder / "participants.tsv", fit.by_participant())
    if quantities.has_contrasts(fit):
        write_tsv(folder / "contrasts.tsv", fit.contrasts())
    write_json(folder / "summary.json", _summary(fit, comparison))
    fit.save(folder / "model.nc")
    choices_report(fit, command, comparison).save(folder / "report.html")


def _summary(fit: Fit, comparison: pd.DataFrame) -> dict[str, Any]:
    return {
        "n_trials": fit.n_trials,
        "n_participants": len(fit.roster.participants),
        "converged": fit.converged,
        "max_rhat": fit.max_rhat,
        "min_ess": fit.min_ess,
        "convergence": fit.convergence,
        "tasks": list(fit.setup.task_labels),
        "features": fit.setup.space.features,
        "bounds": fit.bounds.tolist(),
        "condition": next((it.reading["condition"] for it in fit.trials if it.reading.get("condition")), None),
        "left_out": _left_out(fit),
        "quantities": fit.summary().to_dict("index"),
        "not_determined": quantities.undetermined(fit.setup),
        "comparison": comparison.to_dict("index"),
        "settings": fit.settings | {"priors": fit.priors.settings()},
    }


def _left_out(fit: Fit) -> dict[str, int]:
    return dict(sum((Counter(trials.left_out) for trials in fit.trials), Counter()))


def _panels(fit: Fit, truth: Observer | None, comparison: pd.DataFrame, replications: pd.DataFrame) -> list[Panel]:
    leading = [_density_panel(fit, truth)] if fit.distributions else []
    if has_curve(fit):  # it leads where the task determines nothing else
        leading.insert(len(fit.distributions) == 1, _curve_panel(fit))
    figures = {"People side by side": plot_people(fit)} if len(fit.participants) > 1 and fit.distributions else {}
    figures |= {
        "The observer": plot_parameters(fit),
        "Observed against predicted": plot_predictive_check(fit, replications),
        "Against rivals": plot_comparison(comparison),
        "What was assumed": plot_prior(fit),
    }
    return leading + [Panel(title, figure, _CAPTIONS[title]) for title, figure in figures.items()]


def _density_panel(fit: Fit, truth: Observer | None) -> Panel:
    caption = "Lines are posterior means, and bands hold 90% of the posterior."
    caption += " Where the band is as wide as the grey prior, or no stimuli fell, the data say nothing."
    if len(fit.setup.space.features) > 1:
        caption += " Contours hold 25%, 50%, 70% and 90% of the mass (50% alone if there are conditions)."
        caption += " Dots are stimuli."
    if "mean" in quantities.undetermined(fit.setup):
        caption += " This task shows only the ratio of these distributions, so their separate shapes lean on the prior."
    title = "The distributions" if len(fit.distributions) > 1 else "The distribution"
    return Panel(title, plot_density(fit, truth=truth), caption + _whose(fit))


def _curve_panel(fit: Fit) -> Panel:
    caption = "The curve β·(logit π + log P/Q), with its 90% band, is what this task determines." + _whose(fit)
    if len(fit.setup.space.features) == 1:
        caption += " On the right, dots are the responses given, and lines the fit's predictions for the same trials."
    else:
        caption += " Other features are held at their medians."
    return Panel("The decision curve", plot_decision_curve(fit), caption)


def _whose(fit: Fit) -> str:
    return " This is the population." if len(fit.participants) > 1 else ""


def _listings(fit: Fit, truth: Observer | None, comparison: pd.DataFrame) -> list[Listing]:
    estimates = fit.summary()
    if truth is not None:
        estimates.insert(0, "truth", quantities.of_observer(fit, *truth.model(fit.setup.tasks)))
    tables = {"Estimates": estimates.reset_index()}
    if quantities.has_contrasts(fit):
        contrasts = fit.contrasts()
        leading = estimates.index[: max(1, _MOST_ROWS * len(estimates) // len(contrasts))]
        tables["Contrasts between conditions"] = contrasts[contrasts["quantity"].isin(leading)].head(3 * _MOST_ROWS)
    tables["Held-out log loss"] = comparison.reset_index()
    return [
        Listing(title, table.rename(columns=lambda name: name.replace("_", " ")), _CAPTIONS[title])
        for title, table in tables.items()
    ]
