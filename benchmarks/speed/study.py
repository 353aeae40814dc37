"""A whole study with its permutations, beside the fastest route through nilearn and scikit-learn.

    python -m benchmarks.speed.study [usual] [large]

The peer masks the images with nilearn, computes the kernel once, and loops over a support vector machine on it with
scikit-learn's checks turned off. It has as many folds and permutations as mindread, and nilearn's `permuted_ols` tests
its map. mindread also tunes each fit and tests clusters, so each of those is then added to the peer. They are slow, so
they are timed on a few permutations and scaled. Times are CPU seconds on one core, without imports.
"""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.maskers import NiftiMasker
from nilearn.masking import apply_mask
from nilearn.mass_univariate import permuted_ols
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.svm import SVC

import mindread as mr
from benchmarks.speed.classifier import timed
from benchmarks.speed.commands import run_parts

_PENALTIES = (0.1, 1, 10, 100)
_FEW = 3


def fold_auc(kernel: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, penalty: float) -> float:
    columns = kernel.take(train, axis=1)
    ranks = rankdata(
        SVC(kernel="precomputed", C=penalty).fit(columns[train], y[train]).decision_function(columns[test])
    )
    n = y[test].sum()
    return (ranks[y[test]].sum() - n * (n + 1) / 2) / (n * (len(test) - n))


def auc(kernel: np.ndarray, y: np.ndarray, repeats: int, tuned: bool) -> float:
    """If `tuned`, each fold chooses its penalty by three inner folds."""
    scores = []
    for train, test in RepeatedStratifiedKFold(n_splits=10, n_repeats=repeats, random_state=0).split(y, y):
        best = 1.0
        if tuned:
            inner = [(train[a], train[b]) for a, b in StratifiedKFold(3).split(train, y[train])]
            best = max(_PENALTIES, key=lambda penalty: sum(fold_auc(kernel, y, *fold, penalty) for fold in inner))
        scores.append(fold_auc(kernel, y, train, test, best))
    return float(np.mean(scores))


def race(n: int, repeats: int, permutations: int) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as folder:
        path = mr.simulate_cohort(folder, n)
        table = pd.read_csv(path, sep="\t")
        files, y = [Path(folder, name) for name in table.image], (table.group == "patient").to_numpy()
        mask = nib.Nifti1Image(((first := nib.load(files[0])).get_fdata() != 0).astype(np.uint8), first.affine)
        study = partial(mr.classify, path, images="image", label="group", positive="patient", n_jobs=1)
        study(permutations=1, repeats=1)  # compiles, if need be
        ours, _, result = timed(partial(study, repeats=repeats, permutations=permutations))
        reading, _, X = timed(lambda: apply_mask(files, mask))

    def validate(count: int, tuned: bool) -> float:
        centred = X - X.mean(axis=0)
        kernel, rng = (centred @ centred.T).astype(float), np.random.default_rng(0)
        kernel /= kernel.diagonal().mean()
        with config_context(assume_finite=True, skip_parameter_validation=True):
            scores = [auc(kernel, rng.permutation(y) if at else y, repeats, tuned) for at in range(count + 1)]
        return scores[0]

    test_map = partial(permuted_ols, y[:, None].astype(float), X, random_state=0, verbose=0)
    voxels = timed(partial(test_map, n_perm=permutations))[0]
    masker, scale = NiftiMasker(mask).fit(), (permutations + 1) / (_FEW + 1)
    clusters = timed(partial(test_map, n_perm=_FEW, masker=masker, tfce=True))[0] * scale
    fixed, _, fixed_auc = timed(partial(validate, permutations, False))
    tuned, _, tuned_auc = timed(partial(validate, _FEW, True))
    for route, seconds, score in [
        ("one fixed penalty, voxels tested", reading + fixed + voxels, fixed_auc),
        ("the penalty tuned", reading + tuned * scale + voxels, tuned_auc),
        ("tuned, and clusters tested", reading + tuned * scale + clusters, tuned_auc),
    ]:
        times = {"Peer (s)": f"{seconds:.1f}", "mindread (s)": f"{ours:.1f}", "Lead": f"{seconds / ours:.1f}"}
        scores = {"Peer's AUC": f"{score:.3f}", "mindread's": f"{result.scores['auc']:.3f}"}
        yield {f"{n} images, {permutations} permutations": route, **times, **scores}


def usual() -> Iterator[dict]:
    return race(80, 5, 99)


def large() -> Iterator[dict]:
    return race(800, 2, 19)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="nilearn")
    run_parts("study", __doc__, [usual, large])
