"""Where each of an observer's parameters sits in one vector of unconstrained coordinates.

Features are measured from the middle of the bounds, in units of their range. The vector holds each distribution, then
each noise level, then each task:

- A distribution of K components is a (field, K) table, row by row. Its fields are the log of an unnormalised weight,
  D means, one log variance shared by the features, D log variances to add to it, and the D(D−1)/2 canonical partial
  correlations z, as logit((1 + z)/2). Wishart and LKJ priors are both independent in these coordinates.
- A noise level is a distribution of one component, with its mean at 0.
- A task with R responses has R − 1 stick-breaking logits for π, then log β and logit κ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit, softmax

from mindread.runtime.jit import inner

MIXTURE = np.dtype([("start", np.int32), ("size", np.int32)])
_CERTAIN = 36.0  # the logit beyond which a float64 probability is 1


@inner
def field_rows(n_features: int) -> tuple[int, int, int, int, int]:
    """The first rows of the means, the shared scale, the variances and the correlations, and the number of rows."""
    return (
        1,
        n_features + 1,
        n_features + 2,
        2 * n_features + 2,
        2 * n_features + 2 + n_features * (n_features - 1) // 2,
    )


class Fields(NamedTuple):
    """The positions of one mixture's coordinates, each with shape (row, component)."""

    weight: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    variance: np.ndarray
    correlation: np.ndarray


class Behaviour(NamedTuple):
    """The positions of one task's coordinates."""

    prior_bias: np.ndarray
    inverse_temperature: int
    attention: int


@dataclass(frozen=True)
class Layout:
    """The sizes that fix the vector. Mixtures are numbered with distributions first, then noise levels."""

    n_features: int
    components: tuple[int, ...]
    n_noise_levels: int
    responses: tuple[int, ...]

    @cached_property
    def mixtures(self) -> np.ndarray:
        sizes = np.array(self.components + (1,) * self.n_noise_levels)
        starts = (np.cumsum(sizes) - sizes) * self._rows[-1]
        return np.array(list(zip(starts, sizes, strict=True)), MIXTURE)

    @property
    def size(self) -> int:
        return self._task_start(len(self.responses))

    def noise(self, level: int) -> int:
        """The number of the mixture that is this noise level."""
        return len(self.components) + level

    def fields(self, mixture: int) -> Fields:
        start, size = self.mixtures[mixture]
        return Fields(*np.split(start + np.arange(self._rows[-1] * size).reshape(-1, size), self._rows[:-1]))

    def behaviour(self, task: int) -> Behaviour:
        start, stop = self._task_start(task), self._task_start(task + 1)
        return Behaviour(np.arange(start, stop - 2), stop - 2, stop - 1)

    def read_mixture(self, x: np.ndarray, mixture: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weights (..., K), means (..., K, D) and covariances (..., K, D, D) of vectors x (..., size)."""
        weight, mean, scale, variance, partial = (x[..., rows.T] for rows in self.fields(mixture))
        root = np.zeros((*mean.shape, self.n_features), x.dtype)
        left = np.exp((scale + variance) / 2)
        for at, (i, j) in enumerate(zip(*np.tril_indices(self.n_features, -1), strict=True)):
            root[..., i, j] = left[..., i] * np.tanh(partial[..., at] / 2)
            left[..., i] /= np.cosh(partial[..., at] / 2)
        root += left[..., None] * np.eye(self.n_features)
        return softmax(weight[..., 0], axis=-1), mean, root @ root.swapaxes(-1, -2)

    def write_mixture(self, x: np.ndarray, mixture: int, weights: Any, means: Any, covariances: np.ndarray) -> None:
        """The inverse of `read_mixture`."""
        fields, root = self.fields(mixture), np.linalg.cholesky(covariances)
        left = np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1]
        i, j = np.tril_indices(self.n_features, -1)
        x[..., fields.weight[0]] = np.log(np.maximum(weights, np.finfo(np.float32).tiny))
        x[..., fields.mean.T] = means
        x[..., fields.scale] = 0
        x[..., fields.variance.T] = np.log(left[..., 0])
        x[..., fields.correlation.T] = 2 * np.arcsinh(root[..., i, j] / np.sqrt(left[..., i, j + 1]))

    def read_behaviour(self, x: np.ndarray, task: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """π (..., R), β (...) and κ (...) of vectors x (..., size)."""
        sticks, beta, kappa = (x[..., at] for at in self.behaviour(task))
        none = np.zeros_like(beta)[..., None]
        log_bias = np.append(log_expit(sticks), none, -1) + np.append(none, np.cumsum(log_expit(-sticks), -1), -1)
        return np.exp(log_bias), np.exp(beta), expit(kappa)

    def write_behaviour(self, x: np.ndarray, task: int, bias: np.ndarray, beta: Any, kappa: Any) -> None:
        """The inverse of `read_behaviour`."""
        at, rest = self.behaviour(task), np.cumsum(bias[..., :0:-1], axis=-1)[..., ::-1]
        x[..., at.prior_bias] = np.log(bias[..., :-1] / rest)
        x[..., at.inverse_temperature] = np.log(beta)
        x[..., at.attention] = np.clip(logit(kappa), -_CERTAIN, _CERTAIN)

    @property
    def _rows(self) -> tuple[int, ...]:
        return field_rows.py_func(self.n_features)

    def _task_start(self, task: int) -> int:
        n_components = sum(self.components) + self.n_noise_levels
        return n_components * self._rows[-1] + sum(count + 1 for count in self.responses[:task])
