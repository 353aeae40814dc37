"""The permutations of a regression on one fixed kernel, whose folds all follow from one eigendecomposition."""

import numpy as np
from scipy import linalg

from mindread.decoding.baseline import Noise
from mindread.decoding.fold_loop import Procedure, fit_fold, predict
from mindread.decoding.modalities import Gram
from mindread.gp.projection import training_basis
from mindread.gp.spectral import SpectralFold, decompose
from mindread.runtime.parallel import Arrays, stop_if_interrupted
from mindread.runtime.threads import one_blas_thread
from mindread.validation.folds import Folds

Spectrum = tuple[np.ndarray, np.ndarray]

_FEWEST_ROWS = 250  # below which the compiled fit is as quick
_LEAST_LEFT = 1e-6  # of the kernel, once the design is taken off. Less than this may be mere rounding.
_MOST_LEVERAGE = 1e4


def spectrum_of(procedure: Procedure, folds: Folds) -> Spectrum | None:
    """What `predict_values` needs, if it applies to `procedure`, and would be the quicker for folds like these."""
    n, m = len(procedure.design), int(folds.train.sum(axis=1).min())
    if procedure.n_classes or procedure.kernel.curved or procedure.covariates.holes is not None:
        return None
    if [type(each) for each in procedure.modalities] != [Gram] or n < _FEWEST_ROWS or 4 * (n - m) ** 2 * n > m**3:
        return None
    (gram,) = procedure.modalities
    assert isinstance(gram, Gram)
    with one_blas_thread():
        values, vectors = decompose(gram.matrix.copy(), linalg.orth(procedure.design, 1e-9))
    return (values, vectors) if values.sum() > _LEAST_LEFT * gram.matrix.trace() else None


def predict_values(procedure: Procedure, spectrum: Spectrum, y: np.ndarray, folds: Folds) -> Arrays:
    """The `values` of `fold_loop.predict`."""
    return {"values": np.concatenate([_fold(procedure, spectrum, y, *fold) for fold in zip(*folds, strict=True)])}


def _fold(procedure: Procedure, spectrum: Spectrum, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    stop_if_interrupted()
    design, confounds, rows = procedure.design, procedure.confounds, np.flatnonzero(train)
    basis, fold = training_basis(design, rows), None
    # The training rows must span the design, which they do not if they lack a category.
    if basis.shape[1] == len(y) - len(spectrum[0]) and np.vecdot(basis, basis).max() < _MOST_LEVERAGE:
        tables = [(design - design[rows].mean(axis=0)) @ each for each in procedure.covariates.maps]
        with np.errstate(invalid="ignore"):  # a kernel that is not one gives NaN, and the usual fit then says so
            fold = SpectralFold(*spectrum, basis, tables, y, train)
    if fold is None or not fold.converged:
        return predict(procedure, [fit_fold(procedure, y, rows, np.flatnonzero(test))])["values"]
    mean, variance = fold.predict()[:, test[~train]]
    if confounds.category_spans():
        noise = Noise.learn(fold.squared_errors(), confounds, design[rows], fold.variances[-3])
        variance = noise.scaled(variance, confounds, design[test])
    return np.column_stack([mean, variance])
