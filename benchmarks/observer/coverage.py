"""How often the 90% intervals of peaks and boundaries hold the truth, for one person and for groups.

python -m benchmarks.observer.coverage [--scale 0.2] [DESIGN]...

The truths come from formulas, or from SciPy's optimiser on a stated density, and not from the code that is judged.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal

import mindread as mr
from benchmarks.observer.common import QUICK, run_designs
from mindread.choices.fitting import fit_quietly


def answered(trials, first, rng, lapse=0.04):
    """The trials with responses from these log odds of the first."""
    return replace(trials, response=(rng.random(len(trials)) > lapse / 2 + (1 - lapse) * expit(first)).astype(int))


def holds(row, truth, period=None):
    if period:
        truth += period * np.round((row["median"] - truth) / period)
    return float(row["lower"] <= truth <= row["upper"])


def peak_coverage(table, truths):
    """Each true peak (peak, feature) against the nearest that is more likely than not, if it is within 0.2."""
    listed = [rows for _, rows in table[table["probability"] > 0.5].groupby("peak")]
    covered, found = [], []
    for truth in truths:
        distances = [np.linalg.norm(rows["median"] - truth) for rows in listed]
        found.append(bool(listed) and min(distances) < 0.2)
        if found[-1]:
            covered += [
                holds(row, at) for (_, row), at in zip(listed[np.argmin(distances)].iterrows(), truth, strict=True)
            ]
    return {"peak": np.mean(covered) if covered else np.nan, "found": np.mean(found)}


def stated_peaks(seed, n_features, n_peaks, n_trials):
    rng, bounds = np.random.default_rng(seed), [(0, 1)] * n_features
    means, width = rng.uniform(0.25, 0.75, (n_peaks, n_features)), rng.uniform(0.06, 0.1) * n_features**0.5
    if n_peaks == 2:
        means[:, 0], width = rng.permutation([0.25, 0.72]) + rng.normal(0, 0.03, 2), rng.uniform(0.06, 0.1)
    weights = [0.6, 0.4][:n_peaks]
    observer = mr.Observer(mr.Mixture(means, width, weights), bounds=bounds, noise=0.03, attention=0.96)
    seen = mr.Observer(mr.Mixture(means, np.hypot(width, 0.03), weights), bounds=bounds, noise=0.03)
    truths = [minimize(lambda at: -np.log(seen.density(at)[0]), it, method="Nelder-Mead").x for it in means]
    fit = fit_quietly(mr.simulate(observer, "preference", n_trials, seed=seed), bounds, **QUICK)
    return peak_coverage(fit.peaks(), truths)


def highest_peak(observer):
    """Of an observer's P through their noise, inside the bounds."""
    mixture, n = observer.distributions["P"], len(observer.bounds)
    noise = observer.noise if np.ndim(observer.noise) else observer.noise**2 * np.eye(n)
    parts = list(map(multivariate_normal, mixture.means, mixture.covariances + noise))

    def depth(at):
        return -logsumexp([part.logpdf(at) for part in parts], b=mixture.weights)

    tops = [minimize(depth, start, bounds=observer.bounds) for start in np.clip(mixture.means, 0, 1)]
    return min(tops, key=lambda top: top.fun).x


def uneven_peak(seed, n_features, n_trials, is_from_priors):
    """The highest peak of an observer from the default priors, or of a narrow Gaussian on the flank of a broad one."""
    rng, bounds = np.random.default_rng(seed), [(0, 1)] * n_features
    skewed = mr.Mixture(
        rng.uniform(0.3, 0.5, n_features) + np.array([[0], [0.13]]), [[0.07], [0.14]], [1, n_features**2]
    )
    observer = "default" if is_from_priors else mr.Observer(skewed, bounds=bounds, noise=0.03, attention=0.96)
    trials = mr.simulate(observer, "preference", n_trials, bounds=bounds, seed=seed)
    return peak_coverage(fit_quietly(trials, bounds, **QUICK).peaks(), [highest_peak(trials.truth)])


def logistic_boundary(seed, n_trials=300):
    rng = np.random.default_rng(seed)
    place, slope = rng.uniform(0.3, 0.7), rng.uniform(10, 25)
    trials = mr.random_trials("categorisation", n_trials, [(0, 1)], seed=seed)
    table = fit_quietly(answered(trials, slope * (trials.stimuli[:, 0, 0] - place), rng), [(0, 1)], **QUICK).summary()
    if "boundary" not in table.index:
        return {"boundary": np.nan, "steepness": np.nan, "found": 0.0}
    return {
        "boundary": holds(table.loc["boundary"], place),
        "steepness": holds(table.loc["steepness"], slope),
        "found": 1.0,
    }


def plane_coverage(table, normal, position, steepness):
    if "boundary_position" not in table.index:
        return dict.fromkeys(["direction", "position", "steepness"], np.nan) | {"found": 0.0}
    angles = [np.arctan2(normal[1], normal[0])] if len(normal) == 2 else np.arccos(normal)
    directions = table[table.index.str.match("boundary_direction")].iterrows()
    return {
        "direction": np.mean(
            [holds(row, it, 360) for (_, row), it in zip(directions, np.degrees(angles), strict=True)]
        ),
        "position": holds(table.loc["boundary_position"], position),
        "steepness": holds(table.loc["steepness"], steepness),
        "found": 1.0,
    }


def logistic_plane(seed, n_features, n_trials=300):
    rng, bounds = np.random.default_rng(seed), [(0, 1)] * n_features
    normal, position, steepness = rng.normal(size=n_features), rng.uniform(-0.15, 0.15), rng.uniform(8, 20)
    normal /= np.linalg.norm(normal)
    trials = mr.random_trials("categorisation", n_trials, bounds, seed=seed)
    trials = answered(trials, steepness * ((trials.stimuli[:, 0] - 0.5) @ normal - position), rng)
    return plane_coverage(fit_quietly(trials, bounds, **QUICK).summary(), normal, position, steepness)


def listeners(seed, n_people=30, n_trials=80):
    """Logistic listeners, whose boundaries differ with heavy tails, and whose slopes and lapses differ too."""
    rng, bounds = np.random.default_rng(seed), [(0, 1)]
    trials = mr.random_trials("categorisation", n_trials, bounds, participants=n_people, seed=seed)
    trials, centre = replace(trials, stimuli=trials.stimuli.round(1)), rng.uniform(0.35, 0.65)
    place, slope, lapse = (
        np.repeat(it, n_trials)
        for it in (
            centre + 0.05 * rng.standard_t(4, n_people),
            rng.lognormal(np.log(16), 0.3, n_people),
            rng.beta(1, 25, n_people),
        )
    )
    fit = fit_quietly(answered(trials, slope * (trials.stimuli[:, 0, 0] - place), rng, lapse), bounds, **QUICK)
    table = fit.summary()
    return {
        "boundary": holds(table.loc["boundary"], centre),
        "steepness": holds(table.loc["steepness"], 16),
        "found": 1.0,
    }


def choosers(seed, shifts=(0.0,), n_people=20, n_trials=60):
    """People with one heavy-tailed peak each, whose places, widths and β differ. Each shift is a condition."""
    rng, bounds, n = np.random.default_rng(seed), [(0, 1)], n_people * len(shifts)
    trials = mr.random_trials("preference", n_trials, bounds, participants=n, seed=seed)
    centres = rng.uniform(0.42, 0.58) + np.array(shifts)
    place, width, beta = (
        np.repeat(it, n_trials)[:, None]
        for it in (
            np.repeat(centres, n_people) + 0.04 * rng.standard_t(4, n),
            *rng.lognormal([[-2.3], [0.3]], 0.3, (2, n)),
        )
    )
    logs = -2.5 * beta * np.log1p(((trials.stimuli[:, :, 0] - place) / width) ** 2 / 4)
    conditions = np.repeat(np.array(list("abc"[: len(shifts)]), object), n_people * n_trials)
    fit = fit_quietly(replace(answered(trials, logs[:, 0] - logs[:, 1], rng), condition=conditions), bounds, **QUICK)
    each = [peak_coverage(fit.peaks(condition=it), [[at]]) for it, at in zip(fit.conditions, centres, strict=True)]
    return pd.DataFrame(each).mean().to_dict()


DESIGNS = {
    "peak from the priors, 1-D": (uneven_peak, (1, 200, True), 150),
    "peak from the priors, 2-D": (uneven_peak, (2, 300, True), 50),
    "peak from the priors, 3-D": (uneven_peak, (3, 400, True), 30),
    "skewed peak, 1-D": (uneven_peak, (1, 200, False), 80),
    "two Gaussian peaks, 1-D": (stated_peaks, (1, 2, 400), 50),
    "one Gaussian peak, 1-D": (stated_peaks, (1, 1, 200), 60),
    "one Gaussian peak, 3-D": (stated_peaks, (3, 1, 300), 20),
    "boundary, 1-D": (logistic_boundary, (), 120),
    "boundary, 2-D": (logistic_plane, (2,), 80),
    "boundary, 3-D": (logistic_plane, (3,), 30),
    "group of listeners": (listeners, (), 60),
    "group of choosers": (choosers, (), 30),
    "groups of choosers in three conditions": (choosers, ((-0.3, 0, 0.3), 7), 15),
}

if __name__ == "__main__":
    run_designs(DESIGNS, __doc__)
