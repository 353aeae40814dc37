"""What the models of a study learned, in the form from which one pass over the features makes every map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mindread.decoding.baseline import Baseline
from mindread.decoding.confounds import Confounds
from mindread.decoding.fold_loop import FoldFit, Procedure
from mindread.gp.posterior import Posterior
from mindread.runtime.parallel import Arrays


@dataclass(frozen=True)
class Duals:
    """Linear models as combinations of rows. There is one output, or one for each of several classes.

    Both `weights(name)` and `latent` are (row, fit, output), zero outside a fit's training rows, and orthogonal to 1
    and to the confounds, so the features X that they multiply need no centring or cleaning.
    """

    alpha: np.ndarray
    latent: np.ndarray  # the fitted latent mean less the intercept; the activation pattern is Xᵀ·latent/(n − 1)
    signal_variances: dict[str, np.ndarray]  # (fit, output) by modality

    def weights(self, name: str) -> np.ndarray:
        """The weight map of a modality is Xᵀ·this, and of a table, in its own units, that over `Fits.scales`²."""
        return self.alpha * self.signal_variances[name]

    @classmethod
    def gather(cls, names: Sequence[str], procedure: Procedure, parts: Sequence[Arrays]) -> "Duals":
        """Join results of `dual_arrays`."""
        n_outputs = procedure.n_classes if procedure.n_classes > 2 else 1

        def join(name: str, *shape: int) -> np.ndarray:
            return np.concatenate([np.empty((0, *shape)), *(part[name] for part in parts if name in part)])

        alpha, latent = (
            join(name, n_outputs, len(procedure.design)).transpose(2, 0, 1) for name in ("alpha", "latent")
        )
        variances = join("signal_variances", n_outputs, len(names)).transpose(2, 0, 1)
        return cls(alpha, latent, dict(zip(names, variances, strict=True)))


class Lesson(NamedTuple):
    """One thing that a `Learned` kernel learned."""

    final: np.ndarray
    folds: np.ndarray  # with a first axis for the fold


def lessons(place: int, final: Arrays, folds: Sequence[Arrays]) -> dict[str, Lesson]:
    """Those of one modality, from results of `learned_arrays`."""
    keys = {name: f"{name}_{place}" for name in ("choice", "weights", "shares", "whitening")}
    return {
        name: Lesson(final[key][0], np.concatenate([part[key] for part in folds]))
        for name, key in keys.items()
        if key in final
    }


@dataclass(frozen=True)
class Fits:
    """The model of all rows and of each fold, and the labels of each permutation."""

    names: list[str]  # the modalities
    final: Duals | None  # None unless the kernel is straight
    folds: Duals | None
    scales: dict[str, np.ndarray]  # (feature,) by table: what the final model divided it by; infinite if constant
    permuted_y: np.ndarray  # (permutation, row) class indices, or values
    confounds: Confounds
    design: np.ndarray  # (row, q)
    posteriors: list[Posterior]  # the final model's, one an output; their first kernels are the modalities'
    calibration: np.ndarray  # (output, 3), for `gp.link.probabilities`
    prevalence: np.ndarray  # (class,), for `validation.scores.decide`; empty for a regression
    baseline: Baseline | None  # the confounds' part in the final model of a regression
    gap_line: np.ndarray | None  # of a regression, for `baseline.gaps`
    hidden: np.ndarray  # (output,) to add to a new row's latent variance, for what missingness said in training
    incomplete: bool  # some values were filled in, as by `steps.impute.filled` and `stand_ins`
    learned: dict[str, dict[str, Lesson]]  # by modality

    @property
    def regressor(self) -> np.ndarray:
        """(q, row). A row x with design c is centred and cleaned as x − c·regressor·X."""
        return np.linalg.pinv(self.design, rcond=1e-9)


def dual_arrays(fold: FoldFit, procedure: Procedure) -> Arrays:
    """One linear fit's share of a `Duals`, with a leading axis of length 1."""
    alpha, latent = np.zeros((2, 1, len(fold.posteriors), len(procedure.design)))
    own = slice(len(procedure.modalities))
    for output, posterior in enumerate(fold.posteriors):
        alpha[0, output, fold.train] = posterior.alpha - fold.basis @ (posterior.alpha @ fold.basis)
    latent[0][:, fold.train] = fold.signals()
    variances = np.array([[posterior.signal_variances[own] for posterior in fold.posteriors]])
    return {"alpha": alpha, "latent": latent, "signal_variances": variances, **learned_arrays(fold)}


def learned_arrays(fold: FoldFit) -> Arrays:
    """What the steps learned, named after the modality's place."""
    return {f"{name}_{j}": part[None] for j, parts in enumerate(fold.learned) for name, part in parts.items()}
