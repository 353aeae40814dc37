"""The checks and the methods of a report on choices, in words."""

import re
from importlib.metadata import version

import numpy as np
import pandas as pd

from mindread.choices.measures.boundaries import Planes
from mindread.choices.measures.contrasts import has_contrasts
from mindread.choices.measures.digits import number
from mindread.choices.result import Fit
from mindread.files.cells import and_list
from mindread.report.choices import designs, perception
from mindread.report.page import Check

_POOLING = {
    "partial": "Each participant's parameters departed from the population's by normal amounts, of learned scales.",
    "complete": "Participants shared their distributions, and their other parameters varied by learned amounts.",
    "none": "Each participant was fitted separately. Population intervals are from a Bayesian bootstrap over people.",
}
_CHECKS = {
    "convergence": "Convergence",
    "divergences": "Divergences",
    "responses": "Responses against predictions",
    "drift": "Drift",
    "previous": "The previous trial",
    "people": "Each person",
}
_OPEN = {
    "mean": "the mean",
    "sd": "the SD",
    "inverse_temperature": "β",
    "noise_sd": "the noise",
    "prior_bias": "π",
    "distribution": "the distribution",
}


def checks(fit: Fit, comparison: pd.DataFrame) -> list[Check]:
    found = [
        Check(_CHECKS[name], None if passed is pd.NA else bool(passed), message)
        for name, passed, message in fit.checks().itertuples()
    ]
    gp, flat = comparison.loc["rbf GP"], comparison.loc["flat observer"]
    found += [
        Check(
            "The distribution's worth in prediction",
            bool(flat["excess"] > 2 * flat["excess_standard_error"]) or None,
            f"A flat distribution's held-out log loss is {_margin(flat)}.",
        ),
        Check(
            "Prediction beside a model-free rival",
            bool(gp["excess"] >= -2 * gp["excess_standard_error"]) or not np.isfinite(gp["excess_standard_error"]),
            f"A Gaussian process's held-out log loss is {_margin(gp)}.",
        ),
    ]
    if fit.setup.is_blind:
        del found[-2]
    reasons = fit.quantities.reasons
    for reason in dict.fromkeys(reasons.values()):
        names = and_list([_OPEN[kind] for kind in reasons if reasons[kind] == reason])
        found.append(Check(f"This task leaves open {names}", None, reason))
    return found + perception.design_check(fit)


def methods(fit: Fit) -> str:
    setup, priors, diagnostics = fit.setup, fit.priors, fit.groups["diagnostics"]
    bounds = and_list(
        [
            f"{name} from {number(low, (high - low) / 100)} to {number(high, (high - low) / 100)}"
            for name, (low, high) in zip(setup.space.features, fit.bounds, strict=True)
        ]
    )
    stated = {
        "weights": priors.weights,
        "component means": priors.mean,
        "component SDs": priors.width,
        "noise SD": priors.noise,
    } | {block.symbol: getattr(priors, block.name) for block, _, _ in setup.layout.slots}
    sentences = [
        f"We modelled {fit.n_trials:,} {and_list(setup.task_labels)} trials with the Bayesian observer of "
        f"Huszár, Noppeney and Lengyel (2010), using mindread {version('mindread')}.",
        f"Each inferred distribution was a mixture of {priors.components} Gaussians, "
        f"reported as a density renormalised over {bounds}.",
    ]
    sentences += perception.methods(fit)
    if setup.space.log_scale:
        sentences.append(f"{and_list(setup.space.log_scale)} entered on a log scale.")
    if priors.known:
        sentences.append(f"The distribution of {and_list(list(priors.known))} was fixed.")
    sentences.append(f"Priors were: {'; '.join(f'{name} {_prior(prior)}' for name, prior in stated.items())}.")
    if len(fit.participants) > 1:
        sentences.append(_POOLING[fit.settings["pooling"]])
    if len(fit.conditions) > 1 and (fit.roster.is_crossed or not fit.is_apart):
        sentences.append("Each condition had its own departure from the average.")
    sentences += designs.methods(fit)
    tempering = " and parallel tempering" if diagnostics["n_rungs"].max() > 1 else ""
    sentences += [
        f"We ran {fit.posterior.sizes['chain']} Markov chains with gradient steps and component jumps{tempering} "
        f"(seed {fit.settings['seed']}), and kept {fit.n_draws:,} draws.",
        "Over the densities on a grid, the observer's parameters and the log likelihood, the largest rank-normalised "
        f"R-hat was {fit.max_rhat:.3f} and the smallest bulk effective sample size {fit.min_ess:.0f}.",
    ]
    if fit.sample_stats is not None:
        sentences.append(f"The smallest tail effective sample size was {fit.min_tail_ess:.0f}.")
    if fit.quantities.peaks:
        sentences.append(
            "Peaks are the local maxima, inside the bounds, of the distribution blurred by the believed noise."
        )
    if any(isinstance(each, Planes) and each.sides for each in fit.quantities.boundaries):
        sentences.append(
            "A boundary's direction, position and steepness are those of the logistic function nearest, by least "
            "squares over the tested stimuli, to each draw's response probabilities."
        )
    if has_contrasts(fit):
        sentences.append("Adjusted intervals of contrasts are Bonferroni-corrected for the number of contrasts.")
    sentences.append(
        "Held-out log loss and the checks of the responses used predictions that left out each trial in turn."
    )
    return " ".join(sentences)


def _margin(row: pd.Series) -> str:
    side = "higher" if row["excess"] >= 0 else "lower"
    excess, error = (
        number(abs(row[it]), 4 * row["excess_standard_error"]) for it in ("excess", "excess_standard_error")
    )
    return f"{excess} ± {error} nats a trial {side} than the observer's"


def _prior(prior: object) -> str:
    text = ", ".join(map(str, prior)) if isinstance(prior, list | tuple) else str(prior)
    text = re.sub(
        r"\bnormal\(([^,]+), ([^)]+)\)", lambda it: f"normal({number(float(it[1]), float(it[2]))}, {it[2]})", text
    )
    text = re.sub(r"\d+\.\d{5,}(e[-+]?\d+)?", lambda match: f"{float(match[0]):.4g}", text)
    return text if "(" in text or text in ("equal", "uniform") else f"fixed at {text}"
