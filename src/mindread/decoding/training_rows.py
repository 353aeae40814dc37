"""What an estimator keeps of its training rows, to relate new rows to them."""

from dataclasses import dataclass

import numpy as np

from mindread.decoding.inputs import check_symmetric
from mindread.decoding.modalities import check_kernel_size
from mindread.gp.kernels import Kernel
from mindread.gp.stack import Stack, feature_stack, features_are_few, matrix_stack


@dataclass(frozen=True)
class Features:
    mean: np.ndarray
    centred: np.ndarray
    kernel: type[Kernel]

    @classmethod
    def learn(cls, X: np.ndarray, kernel: type[Kernel]) -> tuple["Features", Stack]:
        mean = np.where(np.ptp(X, axis=0) > 0, X.mean(0), X[0])  # a constant column leaves no rounding error
        rows = cls(mean, np.subtract(X, mean, order="C"), kernel)
        if not rows._on_weights:
            check_kernel_size(len(X))
        return rows, rows._stack(rows.centred)

    def stack(self, X: np.ndarray, diagonal: np.ndarray | None) -> Stack:
        return self._stack(np.subtract(X, self.mean, order="C"))

    @property
    def _on_weights(self) -> bool:
        return not self.kernel.curved and features_are_few(self.centred.shape[1], len(self.centred))

    def _stack(self, centred: np.ndarray) -> Stack:
        if self._on_weights:
            return feature_stack(centred, np.zeros(centred.shape[1], np.int64))
        lengths = (np.einsum("ij,ij->i", rows, rows) for rows in (centred, self.centred))
        matrix, diagonal = self.kernel.relate(centred @ self.centred.T, *lengths)
        return matrix_stack(matrix[None], diagonal[None], [self.kernel])


@dataclass(frozen=True)
class Precomputed:
    """Inner products are centred, as the linear kernel is. One with a constant diagonal has no origin to remove."""

    centred: np.ndarray  # (m, m)
    means: np.ndarray | None  # (m,) of the columns, if the kernel was centred

    @classmethod
    def learn(cls, kernel: np.ndarray) -> tuple["Precomputed", Stack]:
        check_symmetric("X", kernel)
        if np.ptp(kernel.diagonal()) <= 1e-9 * abs(kernel[0, 0]):
            rows = cls(np.array(kernel, order="C"), None)
        else:
            means = kernel.mean(0)
            rows = cls(np.subtract(kernel - means, (means - means.mean())[:, None], order="C"), means)
        return rows, matrix_stack(rows.centred[None], rows.centred.diagonal().copy()[None])

    def stack(self, cross: np.ndarray, diagonal: np.ndarray | None) -> Stack:
        if self.means is None:
            own = np.full(len(cross), self.centred[0, 0]) if diagonal is None else diagonal
        else:
            level = cross.mean(1)
            cross = cross - self.means - (level - self.means.mean())[:, None]
            own = self._estimate(cross) if diagonal is None else diagonal - 2 * level + self.means.mean()
        return matrix_stack(np.array(cross, order="C")[None], np.array(own)[None])

    def _estimate(self, cross: np.ndarray) -> np.ndarray:
        """scikit-learn does not pass a new row's kernel with itself. Its part in the span of the training rows follows
        from `cross`, and the rest is taken to be what is typical of a training row against the others."""
        sizes, directions = np.linalg.eigh(self.centred)
        kept = sizes > max(1e-10 * sizes[-1], -10 * sizes[0], 0.0)
        whitening = directions[:, kept] / np.sqrt(sizes[kept])
        leverage = np.median(np.square(directions[:, kept]).sum(1))
        spans_all = kept.sum() < len(sizes) - 1 and leverage < 1 - 2 / len(sizes)
        outside = 0.0 if spans_all or not kept.any() else 1 / np.median(np.square(whitening).sum(1))
        return np.square(cross @ whitening).sum(1) + outside
