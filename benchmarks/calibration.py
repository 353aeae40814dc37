"""Held-out log loss with and without recalibration, on simulations and on real data.

MINDREAD_SHARED=... python -m benchmarks.calibration [--draws N] [--n-jobs N]
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

import mindread as mr
from benchmarks import real_sets

Draw = Callable[[np.random.Generator], dict]


def simulated(
    rng: np.random.Generator, sizes: tuple[int, int], effect: float, scans: int = 1, voxels: int = 5000
) -> dict:
    """Independent voxels, all shifted by `effect` in the second class. A person's scans share half their variance."""
    y = np.repeat([0, 1], sizes)
    X = rng.normal(size=(len(y), voxels)) + effect * y[:, None]
    if scans == 1:
        return {"X": X, "y": y}
    groups = np.arange(len(y)).repeat(scans)
    return {"X": X[groups] + rng.normal(size=(len(groups), voxels)), "y": y[groups], "groups": groups}


SIMULATIONS: dict[str, Draw] = {
    "noise, 40 v 40": partial(simulated, sizes=(40, 40), effect=0.0),
    "noise, 20 v 59": partial(simulated, sizes=(59, 20), effect=0.0),
    "noise, 20 v 20 with 3 scans each": partial(simulated, sizes=(20, 20), effect=0.0, scans=3),
    "weak signal, 40 v 40": partial(simulated, sizes=(40, 40), effect=0.07),
    "weak signal, 20 v 59": partial(simulated, sizes=(59, 20), effect=0.07),
    "weak signal, 20 v 20 with 3 scans each": partial(simulated, sizes=(20, 20), effect=0.1, scans=3),
}


def real() -> Iterator[tuple[str, Draw, bool]]:
    """Each set, and whether it is drawn many times."""

    def sample(rng: np.random.Generator, X: np.ndarray, y: np.ndarray, size: int, **options: object) -> dict:
        rows = rng.permutation(len(y))[:size]
        return {"X": X[np.ix_(rows, rows)] if options.get("kernel") else X[rows], "y": y[rows], **options}

    kernel, people = real_sets.stroke()
    for size in (80, 250, 944):
        draw = partial(sample, X=kernel, y=people.severity.to_numpy(), size=size, kernel="precomputed")
        yield f"stroke severity, {size} people", draw, size < len(people)
    X, people = real_sets.abide()
    for name, y in (("diagnosis", people.DX_GROUP), ("age over 14", people.AGE_AT_SCAN > 14)):
        yield f"abide {name}, 100 people", partial(sample, X=X, y=y.to_numpy(), size=100, standardise=True), True
    for name in ("sonar", "USPS 3 v 5"):
        X, y = real_sets.table(name)
        yield f"{name}, 100 rows", partial(sample, X=X, y=y, size=100, standardise=True), True
    volumes, categories, runs = real_sets.haxby()

    def pair(rng: np.random.Generator) -> dict:
        rows = np.isin(categories, rng.choice(list(combinations(np.unique(categories), 2))))
        return {"X": volumes[rows], "y": categories[rows], "groups": runs[rows], "cv": "loo", "repeats": None}

    yield "haxby, two categories, by run", pair, True
    yield "haxby, all eight, by run", lambda rng: {"X": volumes, "y": categories, "groups": runs, "cv": 4}, False


def compare(draw: Draw, draws: int, n_jobs: int | None = 1) -> dict[str, np.ndarray]:
    """For each draw, the log loss of the base rate, and (plain, recalibrated) log loss, AUC and balanced accuracy."""
    found: dict[str, list] = {"base rate": [], "log_loss": [], "auc": [], "balanced_accuracy": []}
    for seed in range(draws):
        given = {"repeats": 1, **draw(np.random.default_rng(seed))}
        pair = [mr.cross_validate(**given, recalibrate=on, seed=seed, n_jobs=n_jobs) for on in (False, True)]
        found["base rate"].append(-np.log(pair[0].prevalence[pair[0].truth]).mean())
        for name in list(found)[1:]:
            found[name].append([study.scores[name] for study in pair])
    return {name: np.array(values) for name, values in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--n-jobs", type=int)
    options, rows = parser.parse_args(), []
    for name, draw, repeated in [*((name, draw, True) for name, draw in SIMULATIONS.items()), *real()]:
        found = compare(draw, options.draws if repeated else 1, options.n_jobs)
        change = np.diff(found["log_loss"]).ravel()
        error = f" ± {change.std(ddof=1) / np.sqrt(len(change)):.3f}" if repeated else ""
        rows.append(
            {
                "Data": name,
                "Base rate": f"{found['base rate'].mean():.3f}",
                "Plain": f"{found['log_loss'][:, 0].mean():.3f}",
                "Recalibrated": f"{found['log_loss'][:, 1].mean():.3f}",
                "Change": f"{change.mean():+.3f}{error}",
                "AUC": f"{found['auc'][:, 1].mean():.2f}",
                "Balanced accuracy": "{:.2f} → {:.2f}".format(*found["balanced_accuracy"].mean(0)),
            }
        )
    real_sets.publish("calibration", rows)


if __name__ == "__main__":
    main()
