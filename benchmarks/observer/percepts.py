"""Exact and noisy percepts on real choices, each person apart: left-out log loss, cost, and the inferred categories.

python -m benchmarks.observer.percepts [heading] [every_heading] [orientation]
"""

import sys
import time

import numpy as np
import pandas as pd

from benchmarks.observer import common
from benchmarks.observer.common import QUICK, show
from mindread.choices.checking.comparison import left_out_loss
from mindread.choices.checking.rival import gp_loss
from mindread.choices.fitting import fit_quietly

TRUE = {"A": [(-4, 5), (4, 5)], "B": [(0, 3), (0, 12)]}


def timed(trials, **options):
    began = time.process_time()
    fit = fit_quietly(trials, pooling="none", **QUICK, **options)
    found = {"CPU seconds": time.process_time() - began, "log loss": left_out_loss(fit).mean()}
    return fit, found | {"converged": float(fit.groups["diagnostics"]["converged"].sum())}


def heading(where="visual_noise_level=1"):
    trials, rows = common.heading(where, noise_by=["vestibular", "visual_noise_level"]), {}
    for percept in ("exact", "noisy"):
        fit, rows[percept] = timed(trials, percept=percept)
        if percept == "exact":
            rival = gp_loss(fit, None, 1000, None)
        excess = rival - left_out_loss(fit)
        rows[percept] |= {"GP's excess": excess.mean(), "its standard error": excess.std() / len(excess) ** 0.5}
        show(pd.DataFrame(rows).T.rename_axis("percept"), f"Heading ({where}), a noise for each sense", 4)


def every_heading():
    heading(None)


def orientation():
    rows = {}
    for task, truths in TRUE.items():
        trials = common.orientation(f"task={task}", noise_by="reliability_level")
        for percept in ("exact", "noisy"):
            fit, rows[task, percept] = timed(trials, percept=percept, priors={"components": 1}, bounds=[(-50, 50)])
            medians = fit.by_participant().median(numeric_only=True)
            for name, (mean, sd) in zip("12", truths, strict=True):
                found = np.round(medians[[f"mean[{name}]", f"sd[{name}]"]].to_numpy(), 1)
                rows[task, percept][f"category {name}"] = f"{found[0]} ± {found[1]} (true {mean} ± {sd})"
    show(pd.DataFrame(rows).T.rename_axis(["task", "percept"]), "Orientation, with one Gaussian a category", 4)


if __name__ == "__main__":
    for part in (heading, every_heading, orientation):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
