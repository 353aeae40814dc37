"""Whether 95% intervals hold what the model of all rows earns on new people, for scores and for their differences.

python -m benchmarks.coverage [scores] [differences] [--draws N]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import mindread as mr
from benchmarks.plans import held_of, plan_of
from benchmarks.real_sets import publish
from mindread.decoding.comparison import compare_studies
from mindread.decoding.procedures import OWN, HeldOutSet
from mindread.gp.link import probabilities
from mindread.runtime.parallel import generator
from mindread.validation.scores import HeldOut, score


class Effect(NamedTuple):
    sizes: tuple[int, ...]  # of the classes in people, or one size for a regression
    distance: float  # between the classes, in SDs of the noise
    features: int = 300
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
    "regression on noise": Effect((80,), 0.0),
}


def draw(effect: Effect, times: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes, distance, features, scans, runs = effect
    y = rng.normal(size=sizes[0] * times) if len(sizes) == 1 else np.arange(2).repeat(np.multiply(sizes, times))
    X, groups, shift = rng.normal(size=(len(y), features)), np.arange(len(y)), distance / np.sqrt(features)
    if runs:
        groups %= runs * times
        shift = shift * rng.uniform(0.25, 1.75, (runs * times, 1))[groups]
    if scans > 1:
        groups = groups.repeat(scans)
        X, y = (X[groups] + rng.normal(size=(len(groups), features))) / np.sqrt(2), y[groups]
    return X + y[:, None] * shift, y, groups


def _scores(name: str, seed: int, rng: np.random.Generator) -> dict[str, int]:
    """For each score, −1, 0 or 1 as the truth on 30 times as many new people is below, inside or above its interval."""
    regression = len(EFFECTS[name].sizes) == 1
    (X, y, groups), (new_X, new_y, _) = (draw(EFFECTS[name], times, rng) for times in (1, 30))
    study = mr.cross_validate(X, y, groups=groups, regression=regression, seed=seed, n_jobs=1)
    if regression:
        predicted, reference = np.column_stack(mr.GPRegressor().fit(X, y).predict(new_X, return_std=True)), None
    else:
        mean, variance = mr.GPClassifier().fit(X, y).predict_latent(new_X)
        predicted = probabilities(mean[:, None], variance[:, None], study.fits.calibration)
        reference = study.fits.prevalence
    truth = score(HeldOut.of_one_model(new_y, predicted, reference, regression))
    return {key: _side(truth[key], *study.intervals[key]) for key in truth}


class Pair(NamedTuple):
    """Two modalities of 100 features, and a confound of two levels, each with its distance between the classes."""

    n: int
    first: float
    second: float
    confound: float
    regression: bool = False


PAIRS = {
    "noise beside a confound": Pair(80, 0.0, 0.0, 1.5),
    "two equal modalities": Pair(80, 1.5, 1.5, 1.0),
    "one better modality": Pair(120, 2.0, 0.7, 1.0),
    "regression, noise beside a confound": Pair(80, 0.0, 0.0, 1.5, True),
    "regression, one better modality": Pair(80, 1.5, 0.7, 1.0, True),
}


def _differences(name: str, seed: int, rng: np.random.Generator) -> dict[str, int]:
    """The truth is from one split of a larger cohort, which trains on the study's rows and tests 20 times as many."""
    n, first, second, confound, regression = PAIRS[name]
    y = rng.normal(size=21 * n) if regression else np.arange(21 * n) % 2
    a, b = (rng.normal(size=(21 * n, 100)) + size / 10 * y[:, None] for size in (first, second))
    sex = pd.DataFrame({"sex": rng.normal(size=21 * n) + confound * (y - y.mean()) > 0})

    def studies(function: Callable, rows: slice, **options: object) -> list:
        options |= {"regression": regression, "standardise": True, "seed": seed, "n_jobs": 1}
        whole = function({"a": a[rows], "b": b[rows]}, y[rows], confounds=sex[rows], **options)
        return [whole, *(function(x[rows], y[rows], **options) for x in (a, b))]

    whole, *alone = studies(mr.cross_validate, slice(n), repeats=1)
    with patch("mindread.decoding.cross_validation.keep_alike_together", lambda layout, *_: (layout, 0)):
        held, *others = map(held_of, studies(plan_of, slice(None), cv=[(np.arange(n), np.arange(n, len(y)))]))
    own, confounds, both = map(score, answers := HeldOutSet.of(held))
    of_a, of_b = (score(each[OWN]) for each in others)
    found = {}
    for key, row in whole.added_value.iterrows():
        found[f"added {key}"] = _side(both[key] - confounds[key], row.lower, row.upper)
    for (*_, key), row in compare_studies(dict(zip("ab", alone, strict=True))).iterrows():
        found[f"compare {key}"] = _side(of_a[key] - of_b[key], row.lower, row.upper)
    for key, row in whole.comparisons.iterrows():
        other = score(replace(held[key], baseline=answers.own.baseline))
        found[f"comparisons {key}"] = _side(own[whole.main_score] - other[whole.main_score], row.lower, row.upper)
    return found


def _side(value: float, low: float, high: float) -> int:
    return int(not value <= high) - int(value < low)


def sides(name: str, draws: int) -> pd.DataFrame:
    function = _scores if name in EFFECTS else _differences
    return pd.DataFrame([function(name, seed, generator(0, (name, seed))) for seed in range(draws)])


def coverage(name: str, draws: int) -> pd.Series:
    return (sides(name, draws) == 0).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scores", "differences"])
    parser.add_argument("--draws", type=int, default=300)
    options = parser.parse_args()
    for part in options.parts:
        names = EFFECTS if part == "scores" else PAIRS
        table = pd.DataFrame({name: coverage(name, options.draws) for name in names}).T
        cells = table.map("{:.1%}".format, na_action="ignore").fillna("")
        publish(f"coverage_of_{part}", cells.rename_axis("Data").reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
