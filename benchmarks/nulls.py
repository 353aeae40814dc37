"""Simulated studies in which there is nothing to find. `benchmarks.confounded` has those on real brains.

python -m benchmarks.nulls [--draws N] [--only WORD]

Each null design is one on which an obvious way of validating reports a finding. With 19 permutations, p ≤ 0.05 means
that the true labels beat every one of them, which a valid test allows in at most 5% of studies.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import binom

from benchmarks.plans import PERMUTATIONS, beats_all, held_of, plan_of
from benchmarks.real_sets import publish
from mindread.decoding.procedures import HeldOutSet
from mindread.runtime.parallel import generator
from mindread.validation.scores import score

VOXELS = 300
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


def drifting_score(rng: np.random.Generator, memory: float = 0.85, trend: float = 0.0) -> dict:
    """Four runs of 30 autocorrelated volumes, and a score that wanders as slowly.

    A `memory` of 1 is a random walk. A `trend` is the same in every run, as of a warming scanner and a tiring person.
    """
    white = np.column_stack([rng.normal(size=200), noise(rng, 200)])
    series = np.concatenate([lfilter([1], [1, -memory], run, axis=0)[20:] for run in np.split(white, 4)])
    series += trend * np.outer(np.tile(np.sqrt(np.linspace(0, 1, 30)), 4), [1, *noise(rng, 1)[0]])
    return {"X": series[:, 1:], "y": series[:, 0], "regression": True, "groups": np.arange(4).repeat(30), "cv": "loo"}


def missing_values(rng: np.random.Generator, whole: bool, kernel: str) -> dict:
    """Patients lack far more of a modality than controls do: some of its cells, or all of it."""
    y = np.arange(60) < 20
    X = noise(rng, 60)[:, :20] + rng.normal(size=(60, 1))
    X[np.broadcast_to(rng.random((60, 1 if whole else 20)) < 0.05 + 0.5 * y[:, None], X.shape)] = np.nan
    return {"X": {"holed": X, "whole": noise(rng, 60)[:, :5]}, "y": y, "kernel": kernel, "standardise": True, "cv": 3}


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
    "regression, a score that walks at random": partial(drifting_score, memory=1.0),
    "regression, a trend in score and scanner": partial(drifting_score, trend=5.0),
    "patients lack cells": partial(missing_values, whole=False, kernel="linear"),
    "patients lack a modality": partial(missing_values, whole=True, kernel="linear"),
    "patients lack cells, rbf": partial(missing_values, whole=False, kernel="rbf"),
}


def _null_study(name: str, seed: int, rng: np.random.Generator) -> np.ndarray:
    given = NULLS[name](rng)
    plan = plan_of(**given, repeats=1, permutations=PERMUTATIONS, seed=seed)
    scores = score(HeldOutSet.of(held_of(plan)).own)
    shown = ("auc", "balanced_accuracy") if plan.own.n_classes else ("correlation", "r2")
    observed, places = np.array([scores[key] for key in shown]), [list(scores).index(key) for key in shown]
    return np.column_stack([observed, beats_all(plan, observed, lambda null: null["scores"][0, places])])


def null_studies(name: str, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean AUC and balanced accuracy (or correlation and R²), and in how many studies each had p ≤ 0.05."""
    found = np.array([_null_study(name, seed, generator(0, (name, seed))) for seed in range(draws)])
    return found[:, :, 0].mean(0), found[:, :, 1].sum(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    rows = []
    for name in (name for name in NULLS if options.only in name):
        means, hits = null_studies(name, options.draws)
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


if __name__ == "__main__":
    main()
