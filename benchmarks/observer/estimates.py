"""Estimation and comparison: recovery, the real intervals and orientations, and what a design can tell apart.

python -m benchmarks.observer.estimates [recovery] [intervals] [joint] [orientations] [designs]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.observer import common
from benchmarks.observer.common import QUICK, misplaced, points_over, run_all, save, show
from mindread.choices.fitting import fit_quietly
from mindread.choices.model.estimates import bias_and_spread, errors
from mindread.report.style import new_figure

TWO_PEAKS = mr.Observer(
    mr.Mixture([3.5, 6.5], [0.5, 0.6], [0.4, 0.6]),
    bounds=[(0, 10)],
    noise={"low": 0.4, "high": 0.9},
    motor_noise=0.2,
    attention=0.98,
)
PUBLISHED = {  # Acerbi, Wolpert and Vijayakumar (2012), tables 2 and 3: the inferred prior's mean, in ms
    ("1", "Short Uniform"): 644,
    ("1", "Long Uniform"): 930,
    ("2", "Medium Uniform"): 806,
    ("2", "Medium Peaked"): 724,
    ("3", "Medium Uniform"): 783,
    ("4", "Medium High-Peaked"): 702,
}
INTERVALS = np.geomspace(0.3, 1.5, 160)


def mean_density(fit, points):
    return fit.density(points).mean(("chain", "draw")).values


def last(trials, n):
    """Each person's last n trials, which follow their training."""
    rows = [np.flatnonzero(trials.participant == name)[-n:] for name in sorted(set(trials.participant))]
    return trials[np.concatenate(rows)]


def recovered(seed):
    fit, points = fit_quietly(mr.simulate(TWO_PEAKS, "estimation", 1000, seed=seed), [(0, 10)]), points_over([(0, 10)])
    return {"misplaced": misplaced(mean_density(fit, points), TWO_PEAKS.density(points)), "converged": fit.converged}


def recovery():
    runs = run_all(recovered, [(seed,) for seed in range(10)], ["seed"])
    show(runs[["misplaced", "converged"]].astype(float).agg(["mean", "min", "max"]).rename_axis("of 10"), "Recovery")


def intervals():
    """Each person's last 1,000 trials of each block, fitted apart on a log scale."""
    figure, rows = new_figure(9, 4.6), {}
    blocks = common.presented_intervals().groupby(["experiment", "block"], sort=False)
    for ax, ((experiment, block), shown) in zip(figure.subplots(2, 4).flat, blocks, strict=True):
        trials = last(common.reproduction([f"experiment={experiment}", f"block={block}"]), 1000)
        fit = fit_quietly(trials, log_scale="interval_s", pooling="none")
        inside = INTERVALS[(fit.bounds[0, 0] <= INTERVALS) & (fit.bounds[0, 1] >= INTERVALS)]
        for name in fit.participants:
            ax.plot(inside, fit.density(inside, participant=name).mean(("chain", "draw")), color="grey", lw=0.6)
        ax.plot(inside, mean_density(fit, inside), lw=2)
        ax.bar(shown["interval_s"], shown["probability"] / 0.075, 0.02, color="black", alpha=0.45)
        ax.set(xlim=(0.35, 1.3), ylim=(0, 12), yticks=[], xlabel="interval (s)")
        ax.set_title(f"{experiment}: {block}", fontsize=9)
        found = 1000 * fit.by_participant()[["mean", "sd"]].mean()
        rows[experiment, block] = {
            "presented mean": 1000 * shown["interval_s"] @ shown["probability"],
            "paper's": PUBLISHED.get((experiment, block), np.nan),
            "ours": found["mean"],
            "our SD": found["sd"],
            "converged": f"{fit.groups['diagnostics']['converged'].sum().item()} of {len(fit.participants)}",
        }
    show(pd.DataFrame(rows).T.rename_axis(["experiment", "block"]), "The priors' means, in ms", 0)
    save(figure, "interval-priors")


def one_person_in_two_tasks(name):
    """The last block that the person reproduced, and all their comparisons, each halved to fit and to test."""
    estimates = common.reproduction(f"participant={name}", condition="block")
    estimates = replace(estimates[estimates.condition == estimates.condition[-1]][-1000:], condition=None)
    pairs, losses = common.which_is_longer(where=f"participant={name}"), {}
    named = {
        "estimation": [estimates[::2]],
        "comparison": [pairs[::2]],
        "both": [estimates[::2], pairs[::2]],
    }
    for label, sets in named.items():
        fit = fit_quietly(sets, [(0.2, 1.5)], log_scale="interval_s", **QUICK)
        losses[f"comparisons from {label}"] = fit.log_loss(pairs[1::2]).mean()
        losses[f"estimates from {label}"] = fit.log_loss(estimates[1::2]).mean()
        losses[f"noise from {label}"] = fit.summary().loc["noise_sd", "median"]
    return losses


def joint():
    runs = run_all(one_person_in_two_tasks, [(name,) for name in range(1, 11)], ["person"]).set_index("person")
    table = pd.Series(runs.mean().values, pd.MultiIndex.from_tuples(name.split(" from ") for name in runs)).unstack(0)
    show(table.rename_axis("fitted to"), "Held-out log loss, and the noise in ln s, over ten people")


def orientations():
    trials, fits, rows = common.reported_orientation(), {}, {}
    past = trials.stimuli[:, 0, 0] % 90
    bins = {
        "5 to 22": (past >= 5) & (past <= 22),
        "oblique": abs(past - 45) <= 8,
        "69 to 86": (past >= 69) & (past <= 86),
    }
    for encoding in ("even", "efficient", "free"):
        options = {"circular": "orientation", "encoding": encoding, "pooling": "none"}
        fits[encoding] = fit = fit_quietly(trials, [(0, 180)], **options)
        bias = 180 * bias_and_spread(fit.left_out_predictions[0].probabilities)[0]
        density = mean_density(fit, np.arange(180.0))
        rows[encoding] = {name: bias[rows_].mean() for name, rows_ in bins.items()}
        rows[encoding]["P at cardinals / obliques"] = density[[0, 90]].sum() / density[[45, 135]].sum()
        rows[encoding]["converged"] = float(fit.groups["diagnostics"]["converged"].sum())
    error = 180 * errors(fit.setup.space, trials.stimuli[:, 0, 0], trials.response)
    rows["responses"] = {name: error[rows_ & (abs(error) < 45)].mean() for name, rows_ in bins.items()}
    show(pd.DataFrame(rows).T.rename_axis("encoding"), "Mean error by degrees past a cardinal", 2)
    show(mr.compare(fits), "Left-out log loss")
    common.RESULTS.mkdir(exist_ok=True)
    for encoding, fit in fits.items():
        fit.save(common.RESULTS / f"orientations-{encoding}.nc")


def told_apart(noise, seed):
    """An efficient observer with the mean rule, fitted with its own model and with three others."""
    truth = replace(
        TWO_PEAKS, distributions=mr.Mixture([3.5, 6.5], 1.1), encoding="efficient", noise=noise, motor_noise=0.4
    )
    trials, points = mr.simulate(truth, "estimation", 1000, seed=seed), points_over([(0, 10)])
    models = {
        "true": {"encoding": "efficient"},
        "even": {},
        "free": {"encoding": "free"},
        "median": {"encoding": "efficient", "rule": "median"},
    }
    fits = {
        name: fit_quietly(trials, [(0, 10)], {"components": 4}, **options, **QUICK) for name, options in models.items()
    }
    losses = mr.compare(fits)["log_loss"]
    found = {f"{name}: excess nats": 1000 * (losses[name] - losses["true"]) for name in list(models)[1:]}
    return found | {
        f"{name}: misplaced": misplaced(mean_density(fits[name], points), truth.density(points)) for name in models
    }


def designs():
    noises = {"one level": 0.7, "three levels": {"a": 0.3, "b": 0.7, "c": 1.4}}
    table = {
        name: pd.DataFrame([told_apart(noise, seed) for seed in range(2)]).mean() for name, noise in noises.items()
    }
    show(pd.DataFrame(table).rename_axis("model"), "1,000 estimates, mean of two studies", 2)


if __name__ == "__main__":
    for part in (recovery, intervals, joint, orientations, designs):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
