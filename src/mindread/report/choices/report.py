"""The report and the files of a fit to choices."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mindread.choices.checking.comparison import GP_TRIALS, compare_with_rivals
from mindread.choices.experiments.simulation import Observer
from mindread.choices.measures import views
from mindread.choices.measures.boundaries import has_curve
from mindread.choices.measures.contrasts import has_contrasts
from mindread.choices.measures.digits import as_text
from mindread.choices.measures.effects import has_design
from mindread.choices.measures.parameters import is_ratio_only
from mindread.choices.measures.summaries import DATA_BELOW, PRIOR_ABOVE
from mindread.choices.result import Fit
from mindread.files.writers import write_json, write_tsv
from mindread.observer.tasks import COMPARISON, ESTIMATION
from mindread.report.choices import designs, drift, findings, text
from mindread.report.choices.boundary import MOST_PANELS, plot_boundary
from mindread.report.choices.curves import plot_decision_curve, plot_preference
from mindread.report.choices.density import is_blurred, plot_density, plot_prior
from mindread.report.choices.effects import plot_bias, plot_effects
from mindread.report.choices.estimates import plot_encoding, plot_estimates, plot_psychometric
from mindread.report.choices.figures import plot_comparison, plot_parameters, plot_predictive_check
from mindread.report.choices.people import has_panels, plot_people
from mindread.report.choices.perception import is_confounded, proviso
from mindread.report.page import Listing, Page, Panel
from mindread.report.style import styled

_MOST_ROWS = 150
_CAPTIONS = {
    "The observer": "Medians and 90% intervals. A posterior as wide as its prior was not informed by the data.",
    "Observed against predicted": (
        "Each trial is predicted from all the others. A choice counts towards the two nearest dots. "
        "The check of the responses fails if a dot is outside its bar."
    ),
    "Against rivals": "Bars are two standard errors of the difference from the observer.",
    "What was assumed": (
        "Before the data: densities drawn from the prior, over its mean and 90% band, "
        "and how sure a response it expects."
    ),
}
_MEANINGS = {
    "peak": "A peak is a maximum of the distribution as choices see it, through the believed noise.",
    "tolerance": "Its tolerance is the distance from it over which the log odds of choosing a stimulus fall by 1.",
    "height": "Its height is the log odds of choosing it over peak 1.",
    "boundary": "Steepness is the change in log odds for a unit of the feature, at the boundary.",
    "boundary_position": (
        "With each feature scaled to a range of 1, a boundary's direction is in degrees and points across it to the "
        "first response, its position is its distance that way from the middle of the bounds, and its steepness is "
        "the change in log odds over a distance of 1."
    ),
    "pse": (
        "The point of subjective equality (pse) is the value of the varied stimulus that seems equal to the median "
        "standard, and the threshold is half the distance from 16% to 84% “larger”."
    ),
    "mean": "Means and SDs are of the density inside the bounds.",
}


@styled
def choices_report(fit: Fit, command: str | None = None, comparison: pd.DataFrame | None = None) -> Page:
    """Make the report of a fit to choices: its answer, figures, checks and methods.

    Parameters
    ----------
    fit : Fit
        What `fit` returned, or `load` opened.
    command : str, optional
        The command that ran the analysis, for the report to show.
    comparison : DataFrame, optional
        What `compare` returned for this fit, if you have it already. By default it is worked out here.

    Returns
    -------
    Page
        The report. A notebook shows it, and its `save` writes an HTML file.
    """
    comparison, truths = compare_with_rivals(fit) if comparison is None else comparison, [it.truth for it in fit.trials]
    truth = truths[0] if isinstance(truths[0], Observer) and all(each is truths[0] for each in truths) else None
    return Page(
        title=_title(fit),
        answer=findings.answer(fit, comparison),
        highlights=findings.highlights(fit),
        figures=_panels(fit, truth, comparison),
        tables=[
            *([_effects(fit)] if has_design(fit) else []),
            _estimates(fit, truth),
            *([_contrasts(fit)] if has_contrasts(fit) else []),
            _losses(fit, comparison),
        ],
        checks=text.checks(fit, comparison),
        left_out=_left_out(fit),
        methods=text.methods(fit),
        command=command,
        notice="These data are simulated. No person made these choices." if all(truths) else None,
    )


def _title(fit: Fit) -> str:
    if fit.setup.is_blind:
        return f"How {'these people compare' if len(fit.participants) > 1 else 'this person compares'} stimuli"
    return f"What {'these people hold' if len(fit.participants) > 1 else 'this person holds'} in mind"


def write_choices(fit: Fit, folder: Path, command: str | None = None) -> None:
    """Write the report, the model and every table into a folder that exists."""
    comparison = compare_with_rivals(fit)
    if not fit.setup.is_blind:
        write_tsv(folder / "density.tsv", views.density_table(fit))
    if fit.participants:
        write_tsv(folder / "participants.tsv", fit.by_participant())
    if has_contrasts(fit):
        write_tsv(folder / "contrasts.tsv", fit.contrasts())
    if has_design(fit):
        write_tsv(folder / "effects.tsv", fit.effects())
    if fit.roster.timeline:
        write_tsv(folder / "drift.tsv", fit.by_trial())
    write_json(folder / "summary.json", _summary(fit, comparison))
    fit.save(folder / "model.nc")
    choices_report(fit, command, comparison).save(folder / "report.html")


def _summary(fit: Fit, comparison: pd.DataFrame) -> dict[str, Any]:
    checks, peaks = fit.checks().astype(object), {name: fit.peaks(name) for name in fit.quantities.peaks}
    return {
        "finding": findings.answer(fit, comparison)[0],
        "n_trials": fit.n_trials,
        "n_participants": len(fit.roster.participants),
        "converged": fit.converged,
        "max_rhat": fit.max_rhat,
        "min_ess": fit.min_ess,
        "min_tail_ess": fit.min_tail_ess,
        "n_divergent": fit.n_divergent,
        "convergence": fit.convergence,
        "tasks": list(fit.setup.task_labels),
        "features": fit.setup.space.features,
        "bounds": fit.bounds.tolist(),
        "condition": findings.condition_column(fit),
        "left_out": _left_out(fit),
        "conditions": {name: fit.summary(condition=name).to_dict("index") for name in fit.conditions},
        "contrasts": fit.contrasts().to_dict("records") if has_contrasts(fit) else [],
        "effects": fit.effects().to_dict("records") if has_design(fit) else [],
        "quantities": fit.summary().to_dict("index"),
        "peaks": {name: table.to_dict("records") for name, table in peaks.items()},
        "not_determined": fit.quantities.reasons,
        "checks": checks.where(checks.notna(), None).to_dict("index"),
        "comparison": comparison.to_dict("index"),
        "settings": fit.settings | {"priors": fit.priors.settings()},
    }


def _left_out(fit: Fit) -> dict[str, int]:
    return dict(sum((Counter(trials.left_out) for trials in fit.trials), Counter()))


def _panels(fit: Fit, truth: Observer | None, comparison: pd.DataFrame) -> list[Panel]:
    quantities, panels = fit.quantities, []
    if quantities.boundaries:
        is_curve = has_curve(fit.setup) and len(fit.setup.space.features) == 1
        panels.append(_curve_panel(fit) if is_curve else _boundary_panel(fit))
    if (
        fit.distributions
        and not fit.setup.is_blind
        and (quantities.has_honest_bands or not (is_ratio_only(fit.setup) and panels))
    ):
        panels.insert(0 if quantities.peaks else len(panels), _density_panel(fit, truth))
    panels[:0] = _perception_panels(fit)
    has_odds = any(each.has_odds for each in quantities.peaks.values())
    if has_odds and not quantities.has_honest_bands and not quantities.boundaries:
        caption = "The log odds of choosing each stimulus over the best, which this task determines, with a 90% band."
        if len(fit.setup.space.features) > 1:
            caption += " Each panel follows one feature through the highest peak."
        panels.append(Panel("The preference", plot_preference(fit), caption + _whose(fit)))
    panels[:0] = _design_panels(fit)
    if len(fit.participants) > 1:
        caption = "Each person's posterior mean over the population's, with any band holding 90% of the posterior."
        if not has_panels(fit):
            caption = "Each person's median and 90% interval, over the population's interval."
        if fit.population is not None:
            caption += " Pooling draws each person towards the others."
        panels.append(Panel("People side by side", plot_people(fit), caption))
    figures = {
        "The observer": plot_parameters(fit),
        "Observed against predicted": plot_predictive_check(fit),
        "Against rivals": plot_comparison(comparison),
        "What was assumed": plot_prior(fit),
    }
    return panels + [Panel(title, figure, _CAPTIONS[title]) for title, figure in figures.items() if figure.axes]


def _design_panels(fit: Fit) -> list[Panel]:
    panels, is_group = [], len(fit.participants) > 1
    if designs.of_people(fit):
        caption = "The quantities that change most clearly, as medians with 90% intervals." + _whose(fit)
        if is_group:
            caption += " Small dots are people." + (
                " Pooling draws them towards the lines." if not fit.is_apart else ""
            )
        panels.append(Panel("The effects", plot_effects(fit), caption))
    if caption := drift.caption(fit):
        panels.append(Panel("Over the trials", drift.plot_drift(fit), caption))
    if fit.setup.biases:
        caption = "What each term adds to the log odds or to the estimate, with 90% of the posterior." + _whose(fit)
        panels.append(
            Panel("The bias on a trial", plot_bias(fit), caption + " The estimates are for a trial with none.")
        )
    return panels


def _perception_panels(fit: Fit) -> list[Panel]:
    panels, kinds = [], fit.setup.layout.kinds
    whose = " Dots and lines pool everyone's trials." if len(fit.participants) > 1 else ""
    if ESTIMATION in kinds:
        caption = (
            f"On the left, responses under the fitted mean ± 1 SD.{_whose(fit)} Beside it, dots are the bias and the "
            "spread of the responses, without likely lapses, and lines the left-out predictions for the same trials."
        )
        panels.append(Panel("The estimates", plot_estimates(fit), caption + whose))
    if COMPARISON in kinds:
        caption = "Dots are the responses given, and lines the left-out predictions for the same trials."
        panels.append(Panel("The psychometric curves", plot_psychometric(fit), caption + whose))
    if fit.setup.perception.encoding == "free":
        caption = "The slope of the encoding, with its 90% band. Where it is 2, percepts have half the average noise."
        panels.append(Panel("The encoding", plot_encoding(fit), caption + _whose(fit)))
    return panels


def _density_panel(fit: Fit, truth: Observer | None) -> Panel:
    caption = "Curves are posterior means. They have no band, since this task leaves their widths open."
    if fit.quantities.has_honest_bands:
        caption = (
            "Curves are posterior means, and bands hold 90% of the posterior. Where the band is as wide as the grey "
            "prior, or no stimuli fell, the data say nothing."
        )
    if fit.quantities.peaks:
        caption += " Peaks that are more likely than not are marked, with their 90% intervals."
    if len(fit.setup.space.features) > 1:
        shares = "50%" if len(fit.conditions) > 1 else "25%, 50%, 70% and 90%"
        caption += f" Contours hold {shares} of the mass, and fade away from the stimuli, which are the small dots."
    if is_blurred(fit.setup):
        caption += " The distribution is drawn as choices see it, blurred by the believed noise."
    if is_ratio_only(fit.setup):
        caption += " This task shows only the ratio of these distributions, so their separate shapes lean on the prior."
    title = "The distributions" if len(fit.distributions) > 1 else "The distribution"
    if is_confounded(fit):
        title += proviso(fit).removesuffix(",")
    return Panel(title, plot_density(fit, truth=truth), caption + _whose(fit))


def _curve_panel(fit: Fit) -> Panel:
    caption = "The curve β·(logit π + log P/Q), with its 90% band, is what this task determines." + _whose(fit)
    caption += " On the right, dots are the responses given, and lines the left-out predictions for the same trials."
    return Panel("The decision curve", plot_decision_curve(fit), caption)


def _boundary_panel(fit: Fit) -> Panel:
    n_features, figure = len(fit.setup.space.features), plot_boundary(fit)
    caption = "Lines are each response's probability, with its 90% band, and dots are the responses given."
    if n_features > 1:
        caption = (
            "The likelier response changes at the line. In the grey band, no response is the likelier with 95% "
            "probability. Dots are responses, or a random sample of them, and all fades where nothing was tested."
        )
    if n_features > 2:
        caption += " Each panel is a slice at the other features' medians, over the nearest third of the trials."
    if len(figure.axes) == MOST_PANELS:
        caption += f" At most {MOST_PANELS} panels are drawn."
    return Panel("The boundary", figure, caption + _whose(fit))


def _whose(fit: Fit) -> str:
    if len(fit.participants) < 2:
        return ""
    return " The fit is the average of the people." if fit.is_apart else " The fit is the typical person's."


def _estimates(fit: Fit, truth: Observer | None) -> Listing:
    table, quantities = fit.estimates().reset_index(), fit.quantities
    table = table.iloc[np.argsort(quantities.names.get_indexer(table["quantity"]), kind="stable")]
    numbers = ["median", "lower", "upper"]
    if truth is not None:
        setup, x = truth.model(fit.setup.tasks)
        if setup.noise_levels == fit.setup.noise_levels:
            values = quantities(x, 0, setup)[0][quantities.names.get_indexer(table["quantity"])]
            table.insert(table.columns.get_loc("median"), "truth", values)
            numbers.append("truth")
    kinds = {quantities[name].kind for name in table["quantity"]}
    whose = "the median person's interval" if fit.is_apart else "the interval"
    sentences = [
        "Medians and 90% intervals.",
        *(meaning for kind, meaning in _MEANINGS.items() if kind in kinds),
        f"“Set by” is “data” where {whose} is under {DATA_BELOW:.0%} as wide as the prior's, “prior” where it is over "
        f"{PRIOR_ABOVE:.0%} as wide, and “both” between. "
        "For a tolerance, a steepness, an SD or β, the widths are on a log scale.",
    ]
    if fit.setup.space.log_scale:
        sentences.append(
            "So they are for a peak or boundary in a feature on a log scale, where tolerance is in ln units."
        )
    if (table["set_by"] == "model").any():
        sentences.append("It is “model”, whatever the width, for what this task leaves open.")
    if table["probability"].isna().all():
        table = table.drop(columns="probability")
    else:
        chance = "that one of these people has" if fit.is_apart else "that there is"
        sentences.append(
            f"“Probability” is the chance {chance} such a peak or boundary, and intervals suppose that there is."
        )
    if (table["set_by"] == "doubtful").any():
        sentences.append("One that is too unlikely to claim is “doubtful”.")
    if len(fit.participants) > 1 and quantities.reasons:
        sentences.append(
            "What this task leaves open is not listed, since a group's interval for it would be too narrow."
        )
    return _listing("Estimates", as_text(table, numbers), sentences, "summary.json")


def _effects(fit: Fit) -> Listing:
    table = designs.ranked_effects(fit).drop(columns=["kind", "causes"])
    table["clear"] = table.pop("strength") > 1
    sentences = [
        f"Effects{' in the population' if len(fit.participants) > 1 else ''}, with 95% intervals. A covariate's is for "
        "one unit of it. The adjusted intervals hold for all the rows at once, and an effect is clear if that interval "
        "leaves out 0. Those come first."
    ]
    numbers = ["median", "lower", "upper", "adjusted_lower", "adjusted_upper"]
    return _listing("Effects", as_text(table, numbers), sentences, "effects.tsv")


def _contrasts(fit: Fit) -> Listing:
    table = findings.ranked_contrasts(fit)
    table["clear"] = table.pop("strength") > 1
    numbers = ["difference", "lower", "upper", "adjusted_lower", "adjusted_upper"]
    sentences = [
        f"Differences{' in the population' if len(fit.participants) > 1 else ''}, with 95% intervals. The adjusted "
        "intervals hold for all the rows at once. A contrast is clear if its adjusted interval leaves out 0, in a "
        "quantity that the task determines. Those come first."
    ]
    return _listing("Contrasts between conditions", as_text(table, numbers), sentences, "contrasts.tsv")


def _losses(fit: Fit, comparison: pd.DataFrame) -> Listing:
    sentences = ["Nats a trial, leaving out one trial at a time. Excess is the loss less the observer's."]
    if ESTIMATION in fit.setup.layout.kinds:
        sentences.append(
            "An estimate's loss is of its density per unit of the feature, so it can be negative. For estimates, each "
            "person in each condition has their own Gaussian process, which leaves out a tenth of the trials at a time."
        )
    elif fit.population is not None:
        sentences.append(
            "The Gaussian process has a part that everyone shares, and a part for each person and condition."
        )
    elif fit.is_apart:
        sentences.append("Each person has their own Gaussian process, as they have their own observer.")
    if fit.roster.counts.max() > GP_TRIALS:
        sentences.append(f"It learns from at most {GP_TRIALS:,} trials of a task for each person and condition.")
    return _listing("Held-out log loss", comparison.reset_index(), sentences, "summary.json")


def _listing(title: str, table: pd.DataFrame, sentences: list[str], file: str) -> Listing:
    if len(table) > _MOST_ROWS:
        sentences = [*sentences, f"These are the first {_MOST_ROWS} of {len(table):,} rows, which {file} has."]
    shown = table.head(_MOST_ROWS).rename(columns=lambda name: name.replace("_", " "))
    words = ("term", "quantity", "condition", "minus", "set by", "clear", "model")
    shown.attrs["numbers"] = [name for name in shown.columns if name not in words]
    return Listing(title, shown, " ".join(sentences))
