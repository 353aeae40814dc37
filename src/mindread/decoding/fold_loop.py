"""The one fold loop, for modalities, classes, regression, comparisons, permutations and the final model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mindread.decoding.baseline import Noise
from mindread.decoding.confounds import Confounds
from mindread.decoding.covariates import Covariates
from mindread.decoding.modalities import FoldKernels, Modality, fold_kernels, prepare
from mindread.decoding.steps import Step
from mindread.gp.kernels import Kernel, Linear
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
    covariates: Covariates
    confounds: Confounds
    design: np.ndarray  # (row, q)
    n_classes: int  # 0 for a regression
    kernel: type[Kernel]
    steps: tuple[Step, ...]
    cases: np.ndarray  # (row,) the rows that recalibration leaves out together
    weights: np.ndarray  # (row,) each one's share of an independent observation
    recalibrate: bool
    on_weights: bool = False  # linear, on so few features that no m×m matrix is needed

    @property
    def confound_kernels(self) -> slice:
        """Where the confounds' kernels are in the stack."""
        return slice(len(self.modalities), len(self.modalities) + len(self.covariates.maps))

    def nbytes(self) -> int:
        """Roughly the most that one fit holds in matrices of rows × rows."""
        k = len(self.modalities) + len(self.covariates.maps) + (self.covariates.holes is not None)
        return 0 if self.on_weights else 8 * len(self.design) ** 2 * max(2 * k, k + 3)

    def seconds(self) -> float:
        """Roughly what one fold costs, by which work is cut into units."""
        m = len(self.design)
        width = sum(np.shape(modality)[-1] for modality in self.modalities if isinstance(modality, np.ndarray))
        one = m * (1e-6 + 1e-9 * (width + self.covariates.width) ** 2) if self.on_weights else 2.5e-10 * m**3
        return (5e-4 + one) * (self.n_classes if self.n_classes > 2 else 1) + 1e-8 * m * width


class FoldFit(NamedTuple):
    train: np.ndarray
    basis: np.ndarray  # (training row, q), orthonormal
    posteriors: list[Posterior]  # one an output
    calibration: np.ndarray  # (output, 3)
    noise: Noise | None  # of a regression with confounds
    hidden: np.ndarray  # (output,) the latent variance that went with missingness in training
    test_design: np.ndarray
    latents: np.ndarray  # (output, 2, test row): the mean and variance
    signals: Callable[[], Any]  # gives (output, training row): straight modalities' part of the latent mean
    learned: list[dict[str, np.ndarray]]  # by the steps, for each modality
    diagonals: np.ndarray  # (kernel, training row)


def fit_fold(procedure: Procedure, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> FoldFit:
    """Learn everything from the rows `train`. The features of `test` are only made ready to predict."""
    stop_if_interrupted()
    design = procedure.confounds.as_trained_on(procedure.design, train)
    basis = training_basis(design if procedure.modalities else design[:, :1], train)
    targets = class_signs(y[train], procedure.n_classes) if procedure.n_classes else [y[train]]
    kernels = _kernels(procedure, design, basis, np.concatenate([train, test]), list(targets))
    basis = basis[train]
    posteriors = [fit(kernels.train, target, probit=procedure.n_classes > 0) for target in targets]
    calibration, own = [UNCALIBRATED] * len(targets), len(procedure.modalities)
    if procedure.recalibrate:
        cases, weights = procedure.cases[train], procedure.weights[train]
        calibration = [
            recalibrate(posterior, kernels.train, target, basis, cases, weights, own)
            for posterior, target in zip(posteriors, targets, strict=True)
        ]
    hidden = np.zeros(len(targets))
    if procedure.covariates.holes is not None:
        hidden = np.array([posterior.signal(kernels.train, slice(-1, None)).var() for posterior in posteriors])
    latents = [_latent(procedure, kernels, *each) for each in zip(posteriors, calibration, hidden, strict=True)]
    return FoldFit(
        train=train,
        basis=basis,
        posteriors=posteriors,
        calibration=np.array(calibration),
        noise=learn_noise(procedure, posteriors[0], y[train], design[train]),
        hidden=hidden,
        test_design=design[test],
        latents=np.array(latents),
        signals=lambda: [posterior.signal(kernels.train, slice(own)) for posterior in posteriors],
        learned=kernels.learned,
        diagonals=kernels.train.diagonals,
    )


def learn_noise(procedure: Procedure, posterior: Posterior, y: np.ndarray, design: np.ndarray) -> Noise | None:
    if procedure.n_classes or not procedure.covariates.maps:
        return None
    between = float(posterior.signal_variances[procedure.confound_kernels][-1])
    return Noise.learn(posterior, y, procedure.confounds, design, between)


def _kernels(
    procedure: Procedure, design: np.ndarray, basis: np.ndarray, rows: np.ndarray, targets: list[np.ndarray]
) -> FoldKernels:
    m = len(targets[0])
    blocks = [prepare(modality, procedure.steps, rows, m, basis[rows], targets) for modality in procedure.modalities]
    covariates = procedure.covariates.blocks(design, rows, m)
    kernels = [procedure.kernel] * len(blocks) + [Linear] * len(covariates)
    return fold_kernels(blocks + covariates, kernels, procedure.on_weights)


def fit_folds(procedure: Procedure, y: np.ndarray, folds: Folds) -> Iterable[FoldFit]:
    return (fit_fold(procedure, y, train.nonzero()[0], test.nonzero()[0]) for train, test in zip(*folds, strict=True))


def predict(procedure: Procedure, fits: Iterable[FoldFit]) -> Arrays:
    """The `values` and `margins` of a `HeldOut`, for the folds' test rows, fold by fold."""
    latents, calibrations, constants, spreads = [], [], [], []
    for fold in fits:
        latents.append(fold.latents)
        calibrations.append(fold.calibration)
        constants.append([(p.intercept, p.strength, p.noise_variance) for p in fold.posteriors])
        if fold.noise:
            whole = latents[-1][0, 1] + fold.posteriors[0].noise_variance
            spreads.append(fold.noise.scaled(whole, procedure.confounds, fold.test_design))
    sizes = [latent.shape[2] for latent in latents]
    mean, variance = np.concatenate(latents, axis=2).transpose(1, 2, 0)
    intercept, strength, noise = np.repeat(constants, sizes, axis=0).transpose(2, 0, 1)
    if procedure.n_classes:
        values = probabilities(mean, variance, np.repeat(calibrations, sizes, axis=0))
    else:
        values = np.column_stack([mean, np.concatenate(spreads) if spreads else variance + noise])
    return {"values": values, "margins": (mean - intercept) / np.sqrt(noise + variance) / strength}


def _latent(
    procedure: Procedure, kernels: FoldKernels, posterior: Posterior, calibration: tuple[float, ...], hidden: float
) -> np.ndarray:
    """The test rows' latent mean and variance, (2, n)."""
    latent = posterior.predict(kernels.test)
    latent[1] += hidden
    for j, doubt in kernels.doubts.items():
        latent[1] += posterior.signal_variances[j] * doubt
    if procedure.recalibrate and procedure.covariates.maps:  # the slope is the features', so keep it off the confounds
        latent[0] += (1 / calibration[1] - 1) * posterior.signal(kernels.test, procedure.confound_kernels)
    return latent


def held_out(y: np.ndarray, n_classes: int, folds: Folds, predicted: Arrays) -> HeldOut:
    fold, rows = np.nonzero(folds.test)
    counts = np.bincount(y, folds.train.sum(0), n_classes) if n_classes else None
    prevalence = None if counts is None else counts / counts.sum()
    return HeldOut(y, rows, fold, predicted["values"], prevalence, predicted.get("margins"))
