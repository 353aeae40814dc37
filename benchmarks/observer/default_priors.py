"""The default priors beside others, by held-out log loss on simulated and real data."""

from itertools import product

import numpy as np

import mindread as mr
from benchmarks.observer.common import (
    REAL,
    bounds_of,
    excess_loss,
    misplaced,
    peaked,
    people,
    points_over,
    run_all,
    show,
)
from mindread.choices.checking.comparison import left_out_loss
from mindread.choices.fitting import fit_quietly

# Widths are (median as a share of the range, SD of the log).
CANDIDATES = {
    "default": {},
    "3 components": {"components": 3, "weights": "dirichlet(1)"},
    "16 components": {"components": 16, "weights": "dirichlet(0.05)"},
    "less sparse weights (0.4)": {"weights": "dirichlet(0.4)"},
    "equal weights": {"weights": "equal"},
    "narrow widths (4%, 0.4)": {"width": (0.04, 0.4)},
    "widths (15%, 0.7)": {"width": (0.15, 0.7)},
    "broad widths (32%, 0.3)": {"width": (0.32, 0.3)},
}
TRUTHS = {"narrow": (2, 0.04), "broad": (1, 0.25)}
DESIGNS = [("preference", 1), ("discrimination", 1), ("preference", 2)]
N_PEOPLE = {"heading": 5, "orientation": 4, "voice-onset": 10, "gait": 1}


def fitted(trials, candidate, bounds):
    settings = dict(CANDIDATES[candidate])
    if "width" in settings:
        median, spread = settings["width"]
        settings["width"] = [f"lognormal({median * span}, {spread})" for span in np.ptp(bounds, axis=1)]
    return fit_quietly(trials, bounds, mr.Priors(**settings), min_ess=100, max_steps=20_000)


def simulated(candidate, truth, design, seed):
    observer = peaked(TRUTHS[truth][0], design[1], TRUTHS[truth][1], seed)
    fit = fitted(mr.simulate(observer, design[0], 200, seed=seed), candidate, observer.bounds)
    test, points = mr.random_trials(design[0], 1000, observer.bounds, seed=999), points_over(observer.bounds, 50)
    return {
        "loss": excess_loss(observer.predict(test), fit.predict(test)),
        "misplaced": misplaced(observer.density(points), fit.density(points).mean(["chain", "draw"]).values),
    }


def real(candidate, name):
    trials = REAL[name]()
    fits = [fitted(own[:600], candidate, bounds_of(trials)) for own in people(trials, N_PEOPLE[name])]
    return {"loss": np.concatenate([left_out_loss(fit) for fit in fits]).mean()}


def main(repeats=5):
    names = ["priors", "truth", "design", "seed"]
    runs = run_all(simulated, product(CANDIDATES, TRUTHS, DESIGNS, range(repeats)), names)
    table = runs.pivot_table(["loss", "misplaced"], "priors", "truth", sort=False)
    table.columns = [f"{truth}: {'excess loss' if what == 'loss' else what}" for what, truth in table.columns]
    losses = run_all(real, product(CANDIDATES, REAL), ["priors", "data"]).pivot_table(
        "loss", "priors", "data", sort=False
    )
    show(table.join(losses), digits=4)


if __name__ == "__main__":
    main()
