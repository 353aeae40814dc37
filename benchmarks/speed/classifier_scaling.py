"""Time and peak memory of the classifier's calls against size, each in a process of its own.

python -m benchmarks.speed.classifier_scaling [--large]

Memory is the rise in the process's peak after its inputs were made. --large adds the largest size of each.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import mindread as mr
from benchmarks.real_sets import publish


def table(rows: int, columns: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """With no classes, the label is a score."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X *= np.arange(1, columns + 1) ** -0.4
    latent = X[:, : max(classes, 1)] + 0.5 * rng.normal(size=(rows, max(classes, 1)))
    return X, latent.argmax(1) if classes else latent[:, 0]


def fit(model: object, rows: int, columns: int, classes: int = 2) -> Callable[[], object]:
    return partial(model.fit, *table(rows, columns, classes))


def study(rows: int, columns: int, classes: int = 2, **options: object) -> Callable[[], object]:
    return partial(mr.cross_validate, *table(rows, columns, classes), regression=not classes, **options)


def predict(rows: int) -> Callable[[], object]:
    return partial(mr.GPClassifier("rbf").fit(*table(500, 6)).predict_proba, table(rows, 6)[0])


CASES: dict[str, tuple[Callable[[int], Callable[[], object]], tuple[int, ...]]] = {
    "GPClassifier, 3,000 features: rows": (lambda n: fit(mr.GPClassifier(), n, 3000), (100, 1000, 5000)),
    "GPClassifier, 20 features: rows": (lambda n: fit(mr.GPClassifier(), n, 20), (1000, 100_000, 1_000_000)),
    "GPClassifier, rbf on 2 features: rows": (lambda n: fit(mr.GPClassifier("rbf"), n, 2), (100, 500, 2000)),
    "GPClassifier, rbf on 6 features: rows": (lambda n: fit(mr.GPClassifier("rbf"), n, 6), (100, 500, 2000)),
    "predict_proba, rbf of 500 rows: new rows": (predict, (1000, 100_000)),
    "GPRegressor, 3,000 features: rows": (lambda n: fit(mr.GPRegressor(), n, 3000, 0), (100, 1000, 5000)),
    "cross_validate, 3,000 features: rows": (lambda n: study(n, 3000), (100, 1000, 2000)),
    "cross_validate, 20 features: rows": (lambda n: study(n, 20, standardise=True), (100, 10_000, 100_000)),
    "cross_validate, 80 rows, standardised: features": (lambda n: study(80, n, standardise=True), (1000, 100_000)),
    "cross_validate, regression: rows": (lambda n: study(n, 3000, 0), (100, 1000, 2000)),
    "cross_validate, 400 rows: classes": (lambda n: study(400, 3000, n), (2, 4, 16)),
    "cross_validate, 80 rows, 10-fold once: permutations": (
        lambda n: study(80, 3000, repeats=1, permutations=n),
        (100, 1000, 10_000),
    ),
}


def measure(name: str, size: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    for warm in (study(30, 40), study(30, 3, 0), fit(mr.GPClassifier(), 500, 300)):
        warm()
    call, unit = CASES[name][0](size), 1e6 if sys.platform == "darwin" else 1e3
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    call()
    return time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    large, rows = parser.parse_args().large, []
    for name, (_, sizes) in CASES.items():
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for size in sizes if large else sizes[:-1]:
                seconds, megabytes = pool.apply(measure, (name, size))
                rows.append({"Call": name, "Size": f"{size:,}", "Seconds": f"{seconds:.3f}", "MB": f"{megabytes:,.0f}"})
    publish("classifier_scaling", rows)


if __name__ == "__main__":
    main()
