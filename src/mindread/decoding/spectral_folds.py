"""A regression on one fixed kernel, whose folds and permutations all follow from one eigendecomposition."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from mindread.decoding.fold_loop import FoldFit, Procedure, fit_fold, learn_noise, predict
from mindread.decoding.modalities import Gram
from mindread.gp.link import UNCALIBRATED
from mindread.gp.projection import training_basis
from mindread.gp.spectral import SpectralFold, decompose
from mindread.runtime.parallel import Arrays, interruptibly, stop_if_interrupted
from mindread.validation.folds import Folds

_FEWEST_ROWS, _FEWEST_FOLDS = 250, 3  # below which the usual fits are as quick
_LEAST_LEFT = 1e-6  # of the kernel, once the design is taken off. Less than this may be mere rounding.
_MOST_LEVERAGE = 1e4


@dataclass(frozen=True)
class SpectralFolds:
    """Another way to the results of `fold_loop`, for a `procedure` whose kernel has these `values` and `vectors`."""

    procedure: Procedure
    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, procedure: Procedure, folds: Folds) -> "SpectralFolds | None":
        """None unless it applies to `procedure`, and is the quicker way for folds like these."""
        gram, *others = procedure.modalities
        if others or type(gram) is not Gram or procedure.covariates.holes is not None:
            return None
        if procedure.n_classes or procedure.kernel.curved:
            return None
        (n_folds, n), m = folds.train.shape, int(folds.train.sum(axis=1).min())
        if n < _FEWEST_ROWS or n_folds < _FEWEST_FOLDS or 4 * (n - m) ** 2 * n > m**3:
            return None
        values, vectors = interruptibly(lambda: decompose(gram.matrix.copy(), linalg.orth(procedure.design, 1e-9)))
        return cls(procedure, values, vectors) if values.sum() > _LEAST_LEFT * gram.matrix.trace() else None

    def fit(self, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> FoldFit:
        """As `fit_fold`, but from masks."""
        design, rows = self.procedure.design, np.flatnonzero(train)
        if (fold := self._tuned(y, train)) is None:
            return fit_fold(self.procedure, y, rows, np.flatnonzero(test))
        posterior, latent = fold.posterior(), fold.predict()[:, test[~train]]
        return FoldFit(
            train=rows,
            basis=fold.basis,
            posteriors=[posterior],
            calibration=np.array([UNCALIBRATED]),
            noise=learn_noise(self.procedure, posterior, y[rows], design[rows]),
            hidden=np.zeros(1),
            test_design=design[test],
            latents=latent[None],
            signals=partial(np.atleast_2d, fold.signal()),
            learned=[{}],
            diagonals=fold.diagonals,
        )

    def predict_values(self, y: np.ndarray, folds: Folds) -> Arrays:
        """The `values` of `fold_loop.predict`. Without categories, they take half the time of a whole fit."""
        parts, is_plain = [], not self.procedure.confounds.category_spans()
        for train, test in zip(*folds, strict=True):
            if is_plain and (fold := self._tuned(y, train)):
                parts.append(fold.predict().T[test[~train]] + [0, fold.noise_variance])
            else:
                parts.append(predict(self.procedure, [self.fit(y, train, test)])["values"])
        return {"values": np.concatenate(parts)}

    def _tuned(self, y: np.ndarray, train: np.ndarray) -> SpectralFold | None:
        """None if the training rows do not span the design, as when they lack a category, or if the fit fails."""
        stop_if_interrupted()
        design = self.procedure.design
        basis = training_basis(design, np.flatnonzero(train))
        if basis.shape[1] != len(y) - len(self.values) or np.vecdot(basis, basis).max() > _MOST_LEVERAGE:
            return None
        tables = [(design - design[train].mean(axis=0)) @ each for each in self.procedure.covariates.maps]
        with np.errstate(invalid="ignore"):  # a kernel that is not one gives NaN, and the usual fit then says so
            fold = SpectralFold(self.values, self.vectors, basis, tables, y, train)
        return fold if fold.converged else None
