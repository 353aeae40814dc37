"""A stack of kernels, and the prior covariance that hyperparameters make of it.

    k = Σj signal_j · kernel_j(xj, x′j) + bias

Hyperparameters travel as one vector of logs: each kernel's signal variance, the bias variance, the noise variance,
and then each kernel's own.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mindread.gp.kernels import KERNELS, Kernel, Linear, value
from mindread.runtime.jit import jit

_ROOT_FROM = 150  # rows, below which a whole kernel costs less than looking for its root
_ROOT_TOLERANCE = 1e-7  # variance that a root may leave out, in units of the noise


class Stack(NamedTuple):
    """How n rows relate to the m training rows in each of k kernels: by matrices or, if they are few, by features."""

    matrices: np.ndarray  # (k, n, m) each kernel's base; empty with features
    diagonals: np.ndarray  # (k, n) each row's kernel with itself
    features: np.ndarray  # (n, d); d = 0 with matrices
    owners: np.ndarray  # (d,) the kernel of each feature
    kinds: np.ndarray  # (k,) each kernel's place in `KERNELS`
    starts: np.ndarray  # (k + 1,) where each kernel's own hyperparameters start among the logs, and where all end

    @property
    def kernels(self) -> list[type[Kernel]]:
        return [KERNELS[kind] for kind in self.kinds]


def matrix_stack(matrices: np.ndarray, diagonals: np.ndarray, kernels: Sequence[type[Kernel]] = ()) -> Stack:
    """The kernels are linear unless they are named."""
    no_features = np.empty((matrices.shape[1], 0)), np.empty(0, np.int64)
    return Stack(
        matrices, diagonals, *no_features, *_numbered(*(kernel.name for kernel in kernels or [Linear] * len(matrices)))
    )


def feature_stack(features: np.ndarray, owners: np.ndarray) -> Stack:
    diagonals = np.equal.outer(np.arange(owners[-1] + 1), owners) @ np.square(features).T
    return Stack(np.empty((0, 0, 0)), diagonals, features, owners, *_numbered(*[Linear.name] * len(diagonals)))


@cache
def _numbered(*names: str) -> tuple[np.ndarray, np.ndarray]:
    kinds = [[kernel.name for kernel in KERNELS].index(name) for name in names]
    starts = np.cumsum([len(kinds) + 2, *(len(KERNELS[kind].hyperparameters) for kind in kinds)], dtype=np.int64)
    return np.array(kinds, np.int64), starts


def features_are_few(n_features: int, n_rows: int) -> bool:
    """Whether inference costs less on the weights, 3·m·d² + d³, than on the rows, m³."""
    return 2 * (n_features + 1) <= n_rows


@jit
def covariance(stack: Stack, logs: np.ndarray) -> np.ndarray:
    """K (n, m) from matrices, or from features a root Φ (n, d + 1) with K = ΦΦᵀ, whose last column is the bias."""
    k, n = stack.diagonals.shape
    d = len(stack.owners)
    if d:
        root = np.full((n, d + 1), math.exp(0.5 * logs[k]))
        for c in range(d):
            deviation = math.exp(0.5 * logs[stack.owners[c]])
            for i in range(n):
                root[i, c] = deviation * stack.features[i, c]
        return root
    total = np.full((n, stack.matrices.shape[2]), math.exp(logs[k]))
    row = np.empty(total.shape[1])
    for j in range(k):
        for i in range(n):
            kernel_row(stack, logs, j, i, row)
            for c in range(len(row)):
                total[i, c] += row[c]
    return total


@jit
def kernel_row(stack: Stack, logs: np.ndarray, j: int, i: int, out: np.ndarray) -> None:
    """Row i of kernel j, times its signal variance."""
    value(stack.kinds[j], stack.matrices[j, i], math.exp(logs[j]), logs[stack.starts[j] : stack.starts[j + 1]], out)


@jit
def training_prior(stack: Stack, logs: np.ndarray) -> np.ndarray:
    """The covariance of the training rows: K if it is square, and otherwise a root of it.

    A curved kernel on few features is smooth, so a pivoted Cholesky factor of few columns gives all but a trace of it.
    """
    prior = covariance(stack, logs)
    m = len(prior)
    if not stack.kinds[0] or m < _ROOT_FROM:
        return prior
    tolerance = _ROOT_TOLERANCE * math.exp(logs[len(stack.diagonals) + 1])
    columns, left = np.empty((m // 3, m)), np.empty(m)
    for i in range(m):
        left[i] = prior[i, i]
    for rank in range(len(columns)):
        pivot = 0
        for i in range(m):
            pivot = i if left[i] > left[pivot] else pivot
        if rank and left[pivot] < tolerance:
            root = np.empty((m, rank))
            for i in range(m):
                for c in range(rank):
                    root[i, c] = columns[c, i]
            return root
        column, scale = columns[rank], 1 / math.sqrt(left[pivot])
        for i in range(m):
            column[i] = prior[pivot, i] * scale
        for c in range(rank):
            overlap = columns[c, pivot] * scale
            for i in range(m):
                column[i] -= overlap * columns[c, i]
        for i in range(m):
            left[i] -= column[i] * column[i]
    return prior
