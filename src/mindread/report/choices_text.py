"""What a report on choices says in words."""

import re
from importlib.metadata import version
from itertools import pairwise

import numpy as np
import pandas as pd

from mindread.choices import quantities, views
from mindread.choices.result import Fit
from mindread.files.cells import and_list
from mindread.report.page import Check, Highlight

_POOLING = {
    "partial": "Each participant's parameters departed from the population's by normal amounts, of learned scales.",
    "complete": "Participants shared their distributions, and their other parameters varied by learned amounts.",
    "none": "Each participant was fitted separately. Population intervals are from a Bayesian bootstrap over people.",
}


def number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}").replace("-", "−")


def interval(row: pd.Series) -> str:
    return f"90% interval {number(row['lower'])} to {number(row['upper'])}"


def answer(fit: Fit, comparison: pd.DataFrame) -> list[str]:
    table, features = fit.summary(), fit.setup.space.features
    whose = (
        "The average person's"
        if fit.is_apart
        else "The typical person's"
        if len(fit.participants) > 1
        else "This person's"
    )
    found = []
    if len(boundaries := table[table.index.str.match("boundary")]):
        places = [
            f"{number(row['median'])} ({_within(name)}{interval(row)})" for name, row in boundaries.iloc[:4].iterrows()
        ]
        more = f", and at {len(boundaries) - 4} more in the table below" * (len(boundaries) > 4)
        found.append(f"{whose} more likely response changes where {features[0]} is {and_list(places)}{more}.")
    if "mean" not in quantities.undetermined(fit.setup):
        found += [
            f"{whose} {_describe(fit, table, name)}" for name in fit.distributions[:2] if name not in fit.priors.known
        ]
    elif not found:
        found.append("These choices determine the decision curve between the distributions, not each one by itself.")
    if len(fit.conditions) > 1:
        found.append(_conditions(fit))
    return [" ".join(found), _evidence(comparison)]


def highlights(fit: Fit) -> list[Highlight]:
    table, people = fit.summary(), len(fit.participants)
    found = [
        Highlight(
            f"{fit.n_trials:,}", "trials", f"from {people} people" if people > 1 else and_list(fit.setup.task_labels)
        )
    ]
    names = [*table.index[table.index.str.match("boundary|mean") & (table["set_by"] == "data")][:2]]
    names += [*table.index[table.index.str.match("attention")][:1]]
    return found + [
        Highlight(number(table["median"][name]), name.replace("_", " "), interval(table.loc[name])) for name in names
    ]


def checks(fit: Fit, comparison: pd.DataFrame, replications: pd.DataFrame) -> list[Check]:
    outside = int(
        ((replications["observed"] < replications["lower"]) | (replications["observed"] > replications["upper"])).sum()
    )
    gp, flat = comparison.loc["rbf GP"], comparison.loc["flat observer"]
    found = [
        Check("Convergence", fit.converged, fit.convergence),
        Check(
            "The fit reproduces the responses",
            outside <= 1,
            f"{outside} of {len(replications)} bins of predicted probability fall outside 99% of replicated data sets."
            + " The observer misses something in these data, such as a drift, or noise that differs by condition."
            * (outside > 1),
        ),
        Check(
            "The distribution improves predictions",
            bool(flat["excess"] > 2 * flat["excess_standard_error"]) or None,
            f"A flat distribution's held-out log loss is {_margin(flat)}.",
        ),
        Check(
            "Prediction beside a model-free rival",
            bool(gp["excess"] >= -2 * gp["excess_standard_error"]) or not np.isfinite(gp["excess_standard_error"]),
            f"A Gaussian-process classifier's held-out log loss is {_margin(gp)}.",
        ),
    ]
    titles = {
        "noise_sd": "the noise",
        "inverse_temperature": "β",
        "sd": "the width",
        "mean": "each distribution",
        "prior_bias": "π",
    }
    return found + [
        Check(f"This task cannot determine {titles[name]}", None, reason)
        for name, reason in quantities.undetermined(fit.setup).items()
    ]


def methods(fit: Fit) -> str:
    setup, priors, diagnostics = fit.setup, fit.priors, fit.groups["diagnostics"]
    bounds = and_list(
        [
            f"{name} from {low:.4g} to {high:.4g}"
            for name, (low, high) in zip(setup.space.features, fit.bounds, strict=True)
        ]
    )
    stated = {
        "weights": priors.weights,
        "component means": priors.mean,
        "component SDs": priors.width,
        "noise SD": priors.noise,
        "π": priors.prior_bias,
        "β": priors.inverse_temperature,
        "κ": priors.attention,
    }
    sentences = [
        f"We modelled {fit.n_trials:,} {and_list(setup.task_labels)} trials with the Bayesian observer of "
        f"Huszár, Noppeney and Lengyel (2010), using mindread {version('mindread')}.",
        f"Each inferred distribution was a mixture of {priors.components} Gaussians, "
        f"reported as a density renormalised over {bounds}.",
    ]
    if setup.space.log_scale:
        sentences.append(f"{and_list(setup.space.log_scale)} entered on a log scale.")
    if priors.known:
        sentences.append(f"The distribution of {and_list(list(priors.known))} was fixed.")
    sentences.append(f"Priors were: {'; '.join(f'{name} {_prior(prior)}' for name, prior in stated.items())}.")
    if len(fit.participants) > 1:
        sentences.append(_POOLING[fit.settings["pooling"]])
    if len(fit.conditions) > 1 and (fit.roster.is_crossed or not fit.is_apart):
        sentences.append("Each condition had its own departure from the average.")
    tempering = " and parallel tempering" if diagnostics["n_rungs"].max() > 1 else ""
    sentences += [
        f"We ran {fit.posterior.sizes['chain']} chains of Hamiltonian Monte Carlo with component jumps{tempering} "
        f"(seed {fit.settings['seed']}), and kept {fit.n_draws:,} draws.",
        "Over the densities on a grid, the observer's parameters and the log likelihood, the largest rank-normalised "
        f"R-hat was {fit.max_rhat:.3f} and the smallest bulk effective sample size {fit.min_ess:.0f}.",
        "Held-out log loss was estimated by leaving out one trial at a time.",
    ]
    return " ".join(sentences)


def _describe(fit: Fit, table: pd.DataFrame, name: str) -> str:
    features, mixture = fit.setup.space.features, fit.setup.mixture(name)
    subject = f'distribution of "{name}"' if len(fit.distributions) > 1 else "distribution"
    means = table[table.index.str.match("mean")].iloc[mixture * len(features) : (mixture + 1) * len(features)]
    places = [f"{number(row['median'])} ({interval(row)})" for _, row in means.iterrows()]
    if len(features) == 1:
        subject, centre = f"{subject} over {features[0]}", places[0]
    else:
        centre = and_list([f"{place} in {feature}" for feature, place in zip(features, places, strict=True)])
    peaks = _peaks(fit, mixture) if len(features) == 1 else []
    shape = (
        f"has {'a clear peak' if len(peaks) == 1 else 'clear peaks'} near {and_list(list(map(number, peaks)))}, and "
        if peaks
        else ""
    )
    return f"{subject} {shape}has its mean at {centre}."


def _peaks(fit: Fit, mixture: int) -> list[float]:
    """Maxima of the mean density that, in 90% of draws, stand above the lowest point on either side before the next."""
    points, densities = views.marginals(fit.setup, mixture)
    draws = fit.average(densities, None, None, views.N_DRAWS)
    mean = draws.mean(axis=0)
    tops = np.flatnonzero((mean[1:-1] > mean[:-2]) & (mean[1:-1] >= mean[2:]) & (mean[1:-1] > mean.max() / 10)) + 1
    ends = [0, *tops, len(mean) - 1]
    dips = [start + int(mean[start : stop + 1].argmin()) for start, stop in pairwise(ends)]
    sure = [
        ((draws[:, top] > draws[:, dips[at]]) & (draws[:, top] > draws[:, dips[at + 1]])).mean() > 0.9
        for at, top in enumerate(tops)
    ]
    return points[tops[np.array(sure, bool)], 0].tolist()


def _conditions(fit: Fit) -> str:
    if not quantities.has_contrasts(fit):
        return "A condition has one participant, so without pooling the conditions cannot be contrasted."
    table = fit.contrasts()
    lead = table[table["quantity"] == table["quantity"].iloc[0]]
    row = lead.loc[lead["difference"].abs().fillna(0).idxmax()]
    which = f"Of the {len(lead)} pairs of conditions, the largest" if len(lead) > 1 else "Between the conditions, the"
    return (
        f'{which} difference in {row["quantity"]} is "{row["condition"]}" minus "{row["minus"]}": '
        f"{number(row['difference'])} (95% interval {number(row['lower'])} to {number(row['upper'])})."
    )


def _evidence(comparison: pd.DataFrame) -> str:
    def verdict(model: str) -> str:
        excess, error = comparison.loc[model, ["excess", "excess_standard_error"]]
        return "better than" if excess > 2 * error else "worse than" if excess < -2 * error else "about as well as"

    doubt = " So these trials give little evidence on the distribution's shape." * (
        verdict("flat observer") != "better than"
    )
    return (
        f"On held-out trials this observer predicts {verdict('rbf GP')} a model-free Gaussian-process classifier, and "
        f"{verdict('flat observer')} the same observer with a flat distribution.{doubt}"
    )


def _margin(row: pd.Series) -> str:
    side = "higher" if row["excess"] >= 0 else "lower"
    return f"{abs(row['excess']):.3f} ± {row['excess_standard_error']:.3f} nats a trial {side} than the observer's"


def _within(name: object) -> str:
    return f"noise level {str(name).partition('[')[2][:-1]}, " if "[" in str(name) else ""


def _prior(prior: object) -> str:
    text = ", ".join(map(str, prior)) if isinstance(prior, list | tuple) else str(prior)
    text = re.sub(r"-?\d+\.\d{5,}(e[-+]?\d+)?", lambda match: f"{float(match[0]):.4g}", text)
    return text if "(" in text or text == "equal" else f"fixed at {text}"
