"""A stack of kernels, and the prior covariance that hyperparameters make of it.

    linear: k = Σj signal_j · xj·x′j + bias          rbf: k = Σj signal_j · exp(−|xj−x′j|² / (2·length_j²)) + bias

Hyperparameters travel as one vector of logs: each kernel's signal variance, the bias variance, the noise variance,
and then each length scale if the kernels are rbf.
"""

import math
from typing import NamedTuple

import numpy as np

from mindread.runtime.jit import jit

_ROOT_FROM = 150  # rows, below which a whole kernel costs less than looking for its root
_ROOT_TOLERANCE = 1e-7  # variance that a root may leave out, in units of the noise


class Stack(NamedTuple):
    """How n rows relate to the m training rows in each of k kernels: by matrices or, if they are few, by features."""

    matrices: np.ndarray  # (k, n, m) inner products, or squared distances if radial; empty with features
    diagonals: np.ndarray  # (k, n) each row's kernel with itself
    features: np.ndarray  # (n, d); d = 0 with matrices
    owners: np.ndarray  # (d,) the kernel of each feature
    radial: bool


def matrix_stack(matrices: np.ndarray, diagonals: np.ndarray, radial: bool = False) -> Stack:
    return Stack(matrices, diagonals, np.empty((matrices.shape[1], 0)), np.empty(0, np.int64), radial)


def feature_stack(features: np.ndarray, owners: np.ndarray) -> Stack:
    diagonals = np.equal.outer(np.arange(owners[-1] + 1), owners) @ np.square(features).T
    return Stack(np.empty((0, 0, 0)), diagonals, features, owners, False)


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
    row, signal = stack.matrices[j, i], math.exp(logs[j])
    if stack.radial:
        rate = -0.5 * math.exp(-2 * logs[len(stack.diagonals) + 2 + j])
        for c in range(len(out)):
            out[c] = signal * math.exp(max(rate * row[c], -100.0))  # the floor keeps slow subnormal numbers out of BLAS
    else:
        for c in range(len(out)):
            out[c] = signal * row[c]


@jit
def training_prior(stack: Stack, logs: np.ndarray) -> np.ndarray:
    """The covariance of the training rows: K if it is square, and otherwise a root of it.

    An rbf kernel on few features is smooth, so a pivoted Cholesky factor of few columns gives all but a trace of it.
    """
    prior = covariance(stack, logs)
    m = len(prior)
    if not stack.radial or m < _ROOT_FROM:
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
