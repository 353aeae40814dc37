"""The simulations of Huszár, Noppeney and Lengyel (2010): recovery (S2, S3), the test stimuli (S4), and S5."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.stats import norm

import mindread as mr
from benchmarks.observer.common import FISH, misplaced, points_over, run_all, save, show
from mindread.choices.fitting import fit_quietly
from mindread.choices.measures import views
from mindread.report.style import COLOURS, new_figure, styled

PARAMETERS = {"π": "prior_bias", "β": "inverse_temperature", "κ": "attention", "Σn": "noise_covariance"}
CUBE = [(0, 1)] * 3


def recover(task, seed, n_trials=1000):
    trials = mr.simulate("fish", task, n_trials, bounds=FISH, seed=seed)
    fit, truth, found = fit_quietly(trials, FISH, "fish", seed=seed), trials.truth, {}
    for symbol, name in PARAMETERS.items():
        value = np.ravel(truth.noise if symbol == "Σn" else getattr(truth, name))[0]
        lower, upper = np.quantile(fit.posterior[name], [0.05, 0.95])
        found |= {
            f"true {symbol}": value,
            symbol: float(fit.posterior[name].mean()),
            f"covers {symbol}": lower <= value <= upper,
        }
    points = points_over(FISH, 20)
    lower, upper = np.quantile(fit.density(points), [0.05, 0.95], axis=(0, 1))
    covered = (lower <= truth.density(points)) & (truth.density(points) <= upper)
    return found | {"covers P": covered.mean(), "converged": fit.converged}


@styled
def recovery(n_observers=100):
    runs = run_all(recover, product(["discrimination", "preference"], range(n_observers)), ["task", "seed"])
    figure, rows = new_figure(10, 5.4), {}
    for axes, (task, own) in zip(figure.subplots(2, 4), runs.groupby("task"), strict=True):
        rows[task] = {f"r {symbol}": own[symbol].corr(own[f"true {symbol}"]) for symbol in PARAMETERS}
        rows[task] |= own.filter(regex="covers|converged").mean().to_dict()
        for ax, symbol in zip(axes, PARAMETERS, strict=True):
            ax.axline((own[symbol].mean(),) * 2, slope=1, color="grey", lw=0.8)
            ax.plot(own[f"true {symbol}"], own[symbol], ".")
            ax.set(
                xlabel=f"true {symbol}", ylabel="posterior mean", title=f"{task}, r = {rows[task][f'r {symbol}']:.2f}"
            )
    show(pd.DataFrame(rows).T.rename_axis("task"), "Recovery", 2)
    save(figure, "recovery")


def with_stimuli(design, seed):
    """200 preference trials from one observer, with stimuli spread evenly, near its peaks, or away from them."""
    peaks = np.array([[0.25, 0.3, 0.3], [0.7, 0.75, 0.65]])
    observer = mr.Observer(mr.Mixture(peaks, 0.22), bounds=CUBE, noise=0.14, attention=0.95)
    trials = mr.random_trials("preference", 200, CUBE, seed=seed)
    if design != "uniform":
        centres = peaks if design == "near the peaks" else np.array([[0.25, 0.75, 0.3], [0.7, 0.3, 0.65]])
        centre = centres[np.random.default_rng(seed).integers(2, size=(200, 2))]
        low, high = norm.cdf(0, centre, 0.25), norm.cdf(1, centre, 0.25)
        trials = replace(trials, response=None, stimuli=norm.ppf(low + trials.stimuli * (high - low), centre, 0.25))
    fit = fit_quietly(mr.simulate(observer, trials, seed=seed), CUBE, "cube", seed=seed)
    points = points_over(CUBE, 50)
    draws, truth = fit.density(points).values.reshape(-1, len(points)), observer.density(points)
    relative_sd, is_peak = np.log(draws).std(axis=0), truth > np.quantile(truth, 0.9)
    steps, x = (np.arange(28) + 0.5) / 28, fit.mixed(fit.members(None, None), 200)
    cells = np.stack(np.meshgrid(*[steps] * 3, indexing="ij"), axis=-1)
    return {
        "density": draws.mean(axis=0),
        "correlation with the truth": np.corrcoef(draws.mean(axis=0), truth)[0, 1],
        "SD of log P at the peaks": relative_sd[is_peak].mean(),
        "SD of log P elsewhere": relative_sd[truth < np.median(truth)].mean(),
        "view": views.marginal(fit.setup.layout.read_mixture(x, 0), [1, 0], steps - 0.5).mean(axis=0),
        "true view": observer.density(cells.reshape(-1, 3)).reshape(cells.shape[:3]).sum(axis=2).T,
        "stimuli": trials.stimuli.reshape(-1, 3),
    }


@styled
def choice_of_stimuli(repeats=8):
    runs = run_all(
        with_stimuli, product(["uniform", "near the peaks", "away from them"], range(repeats)), ["stimuli are", "seed"]
    )
    designs = runs.groupby("stimuli are", sort=False)
    means = {design: np.mean(list(own["density"]), axis=0) for design, own in designs}
    table = designs[list(runs.filter(regex="correlation|SD"))].mean()
    table["mean misplaced, against uniform"] = [misplaced(mean, means["uniform"]) for mean in means.values()]
    show(table, "Figure S4", 2)
    figure = new_figure(10, 3)
    axes = figure.subplots(1, 4, sharey=True)
    pictures = {"truth": runs["true view"][0]} | {design: np.mean(list(own["view"]), axis=0) for design, own in designs}
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        ax.imshow(gaussian_filter(picture, 1.2), origin="lower", extent=(0, 1, 0, 1), cmap="Blues")
        if title != "truth":
            ax.plot(*designs.get_group(title)["stimuli"].iloc[0][:, :2].T, "k.", ms=1.5)
        ax.set(title=title if title == "truth" else f"stimuli {title}", xlabel="feature 1")
    axes[0].set_ylabel("feature 2")
    save(figure, "test-stimuli")


@styled
def as_classification():
    """Figure S5, on simulated responses, since the paper's own are not published."""
    observer, figure = (
        mr.Observer(mr.Mixture([3, 5.5], 0.4), bounds=FISH, noise=0.2, attention=0.95),
        new_figure(10, 3.4),
    )
    side = np.linspace(*FISH[0], 80)
    for ax, task in zip(figure.subplots(1, 3), ["preference", "membership", "discrimination"], strict=True):
        trials = mr.simulate(observer, task, 400)
        fit, shown = mr.fit(trials, bounds=FISH, priors="fish"), trials.stimuli[:, :, 0]
        if task == "membership":
            shown = np.column_stack([shown, 1 - trials.response + np.random.default_rng(0).uniform(-0.04, 0.04, 400)])
            ax.plot(side, fit.predict(replace(trials, response=None, stimuli=side[:, None, None]))[:, 0], "k")
        else:
            pairs = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2, 1)
            ax.contour(
                side,
                side,
                fit.predict(replace(trials, response=None, stimuli=pairs))[:, 0].reshape(80, 80),
                [0.5],
                colors="k",
                linewidths=1,
            )
        for response, marker in enumerate("xo"):
            ax.plot(*shown[trials.response == response].T, marker, color=COLOURS[response], ms=3, mfc="none", mew=0.7)
        ax.set(
            title=task,
            xlabel="first stimulus (cm)",
            ylabel="P(member)" if task == "membership" else "second stimulus (cm)",
        )
    save(figure, "as-classification")


if __name__ == "__main__":
    recovery()
    choice_of_stimuli()
    as_classification()
