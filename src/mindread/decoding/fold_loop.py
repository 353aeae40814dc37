"""The one fold loop, for modalities, classes, regression, comparisons, permutations and the final model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mindread.decoding.confounds import Confounds
from mindread.decoding.modalities import FoldKernels, Modality, fold_kernels, prepare
from mindread.decoding.steps import Step
from mindread.gp.kernels import Kernel
from mindread.gp.link import UNCALIBRATED, class_signs, probabilities
from mindread.gp.posterior import Posterior, fit
from mindread.gp.projection import training_basis
from mindread.gp.recalibration import recalibrate
from mindread.runtime.parallel import Arrays, stop_if_interrupted
from mindread.validation.folds import Folds
from mindread.validation.scores import HeldOut


@dataclass(frozen=True)
class Procedure:
    """All that turns labels and training rows into a model."""

    modalities: tuple[Modality, ...]
    confounds: Confounds
    design: np.ndarray  # (row, q)
    n_classes: int  # 0 for a regression
    kernel: type[Kernel]
    steps: tuple[Step, ...]
    on_weights: bool  # linear, on so few features that no m×m matrix is needed
    recalibrate: bool
    cases: np.ndarray  # (row,) the rows that recalibration leaves out together
    weights: np.ndarray  # (row,) each one's share of an independent observation

    def seconds(self) -> float:
        """Roughly what one fold costs, by which work is cut into units."""
        m = len(self.design)
        width = sum(np.shape(modality)[-1] for modality in self.modalities if isinstance(modality, np.ndarray))
        one = m * (1e-6 + 1e-9 * width**2) if self.on_weights else 2.5e-10 * m**3
        return (5e-4 + one) * (self.n_classes if self.n_classes > 2 else 1) + 1e-8 * m * width


class FoldFit(NamedTuple):
    train: np.ndarray
    basis: np.ndarray  # (training row, q), orthonormal
    kernels: FoldKernels
    posteriors: list[Posterior]  # one an output
    calibration: np.ndarray  # (output, 3)


def fit_fold(procedure: Procedure, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> FoldFit:
    """Learn everything from the rows `train`. The features of `test` are only made ready to predict."""
    stop_if_interrupted()
    basis = training_basis(procedure.confounds.as_trained_on(procedure.design, train), train)
    rows = np.concatenate([train, test])
    blocks = [prepare(modality, procedure.steps, rows, len(train), basis[rows]) for modality in procedure.modalities]
    kernels = fold_kernels(blocks, [procedure.kernel] * len(blocks), procedure.on_weights)
    del blocks
    basis = basis[train]
    targets = class_signs(y[train], procedure.n_classes) if procedure.n_classes else [y[train]]
    posteriors = [fit(kernels.train, target, probit=procedure.n_classes > 0) for target in targets]
    calibration = [
        recalibrate(posterior, kernels.train, target, basis, procedure.cases[train], procedure.weights[train])
        if procedure.recalibrate
        else UNCALIBRATED
        for posterior, target in zip(posteriors, targets, strict=True)
    ]
    return FoldFit(train, basis, kernels, posteriors, np.array(calibration))


def fit_folds(procedure: Procedure, y: np.ndarray, folds: Folds) -> Iterable[FoldFit]:
    return (fit_fold(procedure, y, train.nonzero()[0], test.nonzero()[0]) for train, test in zip(*folds, strict=True))


def predict(procedure: Procedure, fits: Iterable[FoldFit]) -> Arrays:
    """The `values` and `margins` of a `HeldOut`, for the folds' test rows, fold by fold."""
    latents, calibrations, constants = [], [], []
    for fold in fits:
        latents.append(np.array([posterior.predict(fold.kernels.test) for posterior in fold.posteriors]))
        calibrations.append(fold.calibration)
        constants.append([(p.intercept, p.strength, p.noise_variance, p.centre) for p in fold.posteriors])
    sizes = [latent.shape[2] for latent in latents]
    mean, variance = np.concatenate(latents, axis=2).transpose(1, 2, 0)
    intercept, strength, noise, centre = np.repeat(constants, sizes, axis=0).transpose(2, 0, 1)
    if procedure.n_classes:
        values = probabilities(mean, variance, np.repeat(calibrations, sizes, axis=0))
    else:
        values = np.hstack([mean, variance + noise, centre])
    return {"values": values, "margins": (mean - intercept) / np.sqrt(noise + variance) / strength}


def held_out(y: np.ndarray, n_classes: int, folds: Folds, predicted: Arrays) -> HeldOut:
    fold, rows = np.nonzero(folds.test)
    counts = np.bincount(y, folds.train.sum(0), n_classes) if n_classes else None
    prevalence = None if counts is None else counts / counts.sum()
    return HeldOut(y, rows, fold, predicted["values"], prevalence, predicted["margins"])
