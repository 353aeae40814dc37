"""Studies in which there is nothing to find, and the coverage of intervals where there is.

python -m benchmarks.nulls [nulls] [coverage] [--draws N] [--n-jobs N]

Each null design is one on which an obvious way of validating reports a finding. With 19 permutations, p ≤ 0.05 means
that the true labels beat every one of them, which a valid test allows in at most 5% of studies.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import binom

import mindread as mr
from benchmarks.real_sets import publish
from mindread.gp.link import probabilities
from mindread.runtime.parallel import parallel_map
from mindread.validation.scores import HeldOut, score

VOXELS, PERMUTATIONS = 300, 19
Design = Callable[[np.random.Generator], dict]


def noise(rng: np.random.Generator, rows: int) -> np.ndarray:
    """As in images, a few patterns carry much of the variance."""
    return rng.normal(size=(rows, VOXELS)) * np.arange(1, VOXELS + 1) ** -0.3


def people(rng: np.random.Generator, sizes: tuple[int, ...], features: int = VOXELS, **options: object) -> dict:
    y = np.arange(len(sizes)).repeat(sizes)
    return {"X": noise(rng, len(y))[:, :features], "y": y, **options}


def repeated_scans(rng: np.random.Generator) -> dict:
    person = np.arange(20).repeat(3)
    return {"X": noise(rng, 20)[person] + 0.5 * noise(rng, 60), "y": person < 8, "groups": person}


def matched_pairs(rng: np.random.Generator) -> dict:
    pair = np.arange(15).repeat(2)
    return {"X": noise(rng, 15)[pair] + noise(rng, 30), "y": np.arange(30) % 2, "groups": pair, "cv": "loo"}


def sites(rng: np.random.Generator, remove: bool) -> dict:
    """Three sites with offsets of their own, where 20%, 50% and 80% are patients."""
    site = np.arange(3).repeat(20)
    given = {"X": noise(rng, 3)[site] * 0.5 + noise(rng, 60), "y": np.arange(60) % 20 < 4 + 6 * site}
    return given | ({"confounds": pd.DataFrame({"site": site})} if remove else {"strata": site})


def age(rng: np.random.Generator) -> dict:
    y = np.arange(60) < 25
    years = rng.normal(size=60) + 1.5 * y
    return {"X": noise(rng, 60) + 0.5 * years[:, None] * noise(rng, 1), "y": y, "confounds": {"age": years}}


def block_design(rng: np.random.Generator, name_blocks: bool) -> dict:
    """Four runs of four blocks of five autocorrelated volumes, each run with an offset of its own."""
    run, block = np.arange(4).repeat(20), np.arange(16).repeat(5)
    X = lfilter([1], [1, -0.8], noise(rng, 80), axis=0) + noise(rng, 4)[run]
    y = np.concatenate([rng.permutation([0, 0, 1, 1]) for _ in range(4)])[block]
    return {"X": X, "y": y, "groups": run, "cv": "loo"} | ({"blocks": block} if name_blocks else {})


def clinical_score(rng: np.random.Generator) -> dict:
    return {"X": noise(rng, 30), "y": rng.normal(size=30), "regression": True, "cv": "loo"}


def drifting_score(rng: np.random.Generator) -> dict:
    """Four runs of 30 autocorrelated volumes, and a score that wanders as slowly."""
    white = np.column_stack([rng.normal(size=200), noise(rng, 200)])
    series = np.concatenate([lfilter([1], [1, -0.85], run, axis=0)[20:] for run in np.split(white, 4)])
    return {"X": series[:, 1:], "y": series[:, 0], "regression": True, "groups": np.arange(4).repeat(30), "cv": "loo"}


NULLS: dict[str, Design] = {
    "leave-one-out, 20 v 59": partial(people, sizes=(59, 20), cv="loo"),
    "10-fold, 20 v 59": partial(people, sizes=(59, 20)),
    "10-fold, 21 v 22": partial(people, sizes=(21, 22)),
    "leave-one-out, 5 features, 10 v 20": partial(people, sizes=(20, 10), features=5, cv="loo", standardise=True),
    "three classes": partial(people, sizes=(10, 15, 20), cv=5),
    "3 scans a person": repeated_scans,
    "matched pairs": matched_pairs,
    "sites tied to the label, as strata": partial(sites, remove=False),
    "sites tied to the label, as a confound": partial(sites, remove=True),
    "age tied to the label, as a confound": age,
    "block design, by run": partial(block_design, name_blocks=True),
    "block design, blocks not given": partial(block_design, name_blocks=False),
    "regression, leave-one-out": clinical_score,
    "regression, 10-fold": lambda rng: clinical_score(rng) | {"cv": 10},
    "regression, a drifting score, by run": drifting_score,
}


def _null_study(name: str, seed: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    given = NULLS[name](rng)
    study = mr.cross_validate(**given, repeats=1, permutations=PERMUTATIONS, seed=seed, n_jobs=1)
    shown = ("auc", "balanced_accuracy") if study.classes else ("correlation", "r2")
    return {"found": np.array([[study.scores[key], study.p_values[key]] for key in shown])}


def null_studies(name: str, draws: int, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
    """The mean AUC and balanced accuracy (or correlation and R²), and in how many studies each had p ≤ 0.05."""
    units = {(name, seed): seed for seed in range(draws)}
    found = np.array([result["found"] for result in parallel_map(_null_study, name, units, seed=0, n_jobs=n_jobs)])
    return found[:, :, 0].mean(0), (found[:, :, 1] <= 0.05).sum(0)


class Effect(NamedTuple):
    sizes: tuple[int, ...]  # of the classes in people, or one size for a regression
    distance: float  # between the classes, in SDs of the noise
    features: int = VOXELS
    scans: int = 1  # of each person, who keeps half the variance between them
    runs: int = 0  # to share the rows among, each with its own version of the effect


EFFECTS = {
    "noise, 40 v 40": Effect((40, 40), 0.0),
    "weak signal, 40 v 40": Effect((40, 40), 2.0),
    "weak signal, 20 v 59": Effect((59, 20), 2.0),
    "strong signal, 20 v 20": Effect((20, 20), 5.0),
    "5 features, 100 v 100": Effect((100, 100), 1.0, features=5),
    "15 v 15 with 3 scans each": Effect((15, 15), 3.0, scans=3),
    "12 runs of 4 v 4": Effect((48, 48), 2.5, runs=12),
    "regression, 80 people": Effect((80,), 3.0),
}
COVERED = ("auc", "balanced_accuracy", "sensitivity", "log_loss", "correlation", "rmse")


def _covered(name: str, seed: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Whether each interval holds the score that the model of all rows earns on 30 times as many new people."""
    sizes, distance, features, scans, runs = EFFECTS[name]
    regression = len(sizes) == 1

    def draw(times: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        y = rng.normal(size=sizes[0] * times) if regression else np.arange(2).repeat(np.multiply(sizes, times))
        X, groups, effect = rng.normal(size=(len(y), features)), np.arange(len(y)), distance / np.sqrt(features)
        if runs:
            groups %= runs * times
            effect = effect * rng.uniform(0.25, 1.75, (runs * times, 1))[groups]
        if scans > 1:
            groups = groups.repeat(scans)
            X, y = (X[groups] + rng.normal(size=(len(groups), features))) / np.sqrt(2), y[groups]
        return X + y[:, None] * effect, y, groups

    (X, y, groups), (new_X, new_y, _) = draw(1), draw(30)
    study = mr.cross_validate(X, y, groups=groups, regression=regression, seed=seed, n_jobs=1)
    if regression:
        predicted, reference = np.column_stack(mr.GPRegressor().fit(X, y).predict(new_X, return_std=True)), y.mean()
    else:
        mean, variance = mr.GPClassifier().fit(X, y).predict_latent(new_X)
        predicted = probabilities(mean[:, None], variance[:, None], study.fits.calibration)
        reference = study.fits.prevalence
    truth = score(HeldOut.of_one_model(new_y, predicted, reference, regression))
    bounds = [(study.intervals[key], truth[key]) if key in truth else None for key in COVERED]
    return {"inside": np.array([np.nan if b is None else b[0][0] <= b[1] <= b[0][1] for b in bounds], float)}


def coverage(name: str, draws: int, n_jobs: int | None = 1) -> dict[str, float]:
    units = {(name, seed): seed for seed in range(draws)}
    inside = np.mean(
        [result["inside"] for result in parallel_map(_covered, name, units, seed=0, n_jobs=n_jobs)], axis=0
    )
    return dict(zip(COVERED, inside, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["nulls", "coverage"])
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    if "nulls" in options.parts:
        rows = []
        for name in NULLS:
            means, hits = null_studies(name, options.draws, options.n_jobs)
            rates = [f"{count / options.draws:.1%}" for count in hits]
            rows.append(
                {
                    "Design": name,
                    "AUC": f"{means[0]:.3f}",
                    "Balanced accuracy": f"{means[1]:.3f}",
                    "p ≤ 0.05, AUC": rates[0],
                    "p ≤ 0.05, balanced accuracy": rates[1],
                }
            )
        publish("nulls", rows)
        limit = binom.ppf(0.975, options.draws, 0.05) / options.draws
        print(f"A true rate of 5% stays at or below {limit:.1%} 39 times in 40.\n")
    if "coverage" in options.parts:
        found = {name: coverage(name, options.draws, options.n_jobs) for name in EFFECTS}
        cells = {
            name: {key: "" if np.isnan(v) else f"{v:.1%}" for key, v in row.items()} for name, row in found.items()
        }
        publish("coverage", [{"Data": name, **row} for name, row in cells.items()])


if __name__ == "__main__":
    main()
