"""The rbf classifier beside Kuss and Rasmussen's EP results (NIPS 2005, table 1), and beside scikit-learn's.

MINDREAD_SHARED=... python -m benchmarks.published [NAME]... [--splits N] [--peer-splits N] [--raw] [--n-jobs N]

Features are standardised and hyperparameters tuned inside each of ten folds. Bits are the mean log2 probability of the
true label plus the entropy of the training labels. ± is the standard deviation between random splits.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import entropy
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mindread as mr
from benchmarks import real_sets
from mindread.runtime.parallel import thread_map

PUBLISHED = {  # error %, bits
    "ionosphere": (7.99, 0.661),
    "Wisconsin": (3.21, 0.805),
    "Pima": (22.63, 0.253),
    "crabs": (2.0, 0.908),
    "sonar": (13.85, 0.537),
    "USPS 3 v 5": (2.21, 0.902),
}


def ours(n_features: int) -> mr.GPClassifier:
    return mr.GPClassifier("rbf")


def scikit_learn(n_features: int) -> GaussianProcessClassifier:
    return GaussianProcessClassifier(ConstantKernel(1.0) * RBF(np.sqrt(n_features)) + ConstantKernel(1.0))


def error_and_bits(name: str, make: object, splits: int, n_jobs: int | None = 1, raw: bool = False) -> np.ndarray:
    """(split, 2)."""
    X, y = real_sets.table(name)

    def totals(fold: tuple[np.ndarray, np.ndarray]) -> tuple[float, float]:
        train, test = fold
        model = make_pipeline(StandardScaler(with_std=not raw), make(X.shape[1])).fit(X[train], y[train])
        p = model.predict_proba(X[test])[np.arange(len(test)), y[test]]
        return 100.0 * (p < 0.5).sum(), (np.log2(p) + entropy(np.bincount(y[train]), base=2)).sum()

    each = (list(StratifiedKFold(10, shuffle=True, random_state=seed).split(X, y)) for seed in range(splits))
    return np.array([np.sum(thread_map(totals, folds, n_jobs), axis=0) / len(y) for folds in each])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--peer-splits", type=int, default=1)
    parser.add_argument("--raw", action="store_true", help="leave the features in their own units")
    parser.add_argument("--n-jobs", type=int)
    options, rows = parser.parse_args(), []
    warnings.filterwarnings("ignore", module="sklearn")  # its optimum is often at a bound
    for name in options.names:
        found = error_and_bits(name, ours, options.splits, options.n_jobs, options.raw)
        peer = error_and_bits(name, scikit_learn, options.peer_splits, options.n_jobs, options.raw).mean(0)
        row = {"Data": name}
        for j, (what, digits) in enumerate([("Error %", 2), ("Bits", 3)]):
            row[f"{what}, published"] = f"{PUBLISHED[name][j]:.{digits}f}"
            row[f"{what}, mindread"] = f"{found[:, j].mean():.{digits}f} ± {found[:, j].std(ddof=1):.{digits}f}"
            row[f"{what}, scikit-learn"] = f"{peer[j]:.{digits}f}"
        rows.append(row)
    real_sets.publish("published", rows)


if __name__ == "__main__":
    main()
