"""Correlation matrices in the tangent space at their mean, log(M^−½ · C · M^−½), where their edges depend less on
each other (Varoquaux et al. 2010). M is the log-Euclidean mean, exp(mean log C), of a fold's training rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mindread.decoding.modalities import Learned, Training
from mindread.runtime.parallel import Arrays

_SHRINKAGE = 0.1  # towards the identity, so that a series may be shorter than it has regions


def _of_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def shrunk(correlations: np.ndarray) -> np.ndarray:
    """Positive definite, even if they were thresholded."""
    return _of_eigenvalues(lambda values: (1 - _SHRINKAGE) * np.maximum(values, 0) + _SHRINKAGE, correlations)


def in_tangent_space(matrix: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """The part above the diagonal, from a matrix that was `shrunk` and M^−½."""
    return _of_eigenvalues(np.log, whitening @ matrix @ whitening)[np.triu_indices(len(whitening), 1)]


@dataclass(frozen=True)
class Tangent(Learned):
    """`matrices` were `shrunk`, and `logs` are their logarithms. It learns the `whitening`, M^−½."""

    matrices: np.ndarray  # (row that is present, region, region)
    logs: np.ndarray

    @classmethod
    def of(cls, plain: np.ndarray, correlations: np.ndarray) -> "Tangent":
        matrices = np.array(list(map(shrunk, correlations)))
        return cls(plain, matrices, np.array([_of_eigenvalues(np.log, matrix) for matrix in matrices]))

    def learn(self, training: Training) -> tuple[np.ndarray, Arrays]:
        present = np.flatnonzero(~np.isnan(self.matrix.diagonal()))
        chosen = np.isin(present, training.rows)
        mean = np.tensordot(chosen / max(float(chosen.sum()), 1), self.logs, 1)
        whitening = _of_eigenvalues(lambda values: np.exp(-values / 2), mean)
        edges = np.array([in_tangent_space(matrix, whitening) for matrix in self.matrices])
        matrix = np.full(self.matrix.shape, np.nan)
        matrix[np.ix_(present, present)] = edges @ edges.T
        return matrix, {"whitening": whitening}
