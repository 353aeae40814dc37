"""Centring and the removal of confounds, which are one operation: a regression on the training rows."""

import math

import numpy as np

from mindread.gp.ep import dot
from mindread.runtime.jit import jit


def training_basis(design: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Recombine the columns of `design` (row, q), of which the first is 1, to be orthonormal on the training rows."""
    if design.shape[1] == 1:
        return design / math.sqrt(len(train))
    _, sizes, directions = np.linalg.svd(design[train], full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    return design @ (directions[kept].T / sizes[kept])


@jit
def project_gram(
    gram: np.ndarray, basis: np.ndarray, train: np.ndarray, rows: np.ndarray, out: np.ndarray, diagonal: np.ndarray
) -> None:
    """Write into `out` (n, m) and `diagonal` (n,) the inner products of the residuals of `rows` with those of `train`.

    With Q the basis and Z the same with zeros outside the training rows, residuals are X − Q·ZᵀX. Their products are
    K − Q·E − (Q·E)ᵀ, where E = ZᵀK − ½·ZᵀKZ·Qᵀ. A kernel of which only rounding error is left becomes zero.
    """
    size, q = basis.shape
    inside = np.zeros((size, q))
    for i in train:
        for c in range(q):
            inside[i, c] = basis[i, c]
    explained = gram @ inside
    twice = basis @ (inside.T @ explained)
    left, right = np.empty((len(rows), 2 * q)), np.empty((len(train), 2 * q))
    before = after = 0.0
    for i in range(size):
        for c in range(q):
            explained[i, c] -= 0.5 * twice[i, c]
    for b, i in enumerate(train):
        before += gram[i, i]
        after += gram[i, i] - 2 * dot(basis[i], explained[i])
        for c in range(q):
            right[b, c], right[b, q + c] = explained[i, c], basis[i, c]
    for a, i in enumerate(rows):
        for c in range(q):
            left[a, c], left[a, q + c] = basis[i, c], explained[i, c]
    removed, kept = left @ right.T, 1.0 if after > 1e-13 * before else 0.0
    for a, i in enumerate(rows):
        diagonal[a] = kept * (gram[i, i] - 2 * dot(basis[i], explained[i]))
        for b in range(len(train)):
            out[a, b] = kept * (gram[i, train[b]] - removed[a, b])


@jit
def project_features(
    features: np.ndarray, basis: np.ndarray, rows: np.ndarray, m: int, standardise: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals (n, d) of `rows`, whose first `m` are the training rows, and what each feature was divided by.

    To standardise, that is its training SD, or infinity if it has none. A feature of which only rounding error is left
    becomes zero.
    """
    d, q = features.shape[1], basis.shape[1]
    residuals, coefficients = np.empty((len(rows), d)), np.zeros((q, d))
    totals, before, after, origin = np.zeros(d), np.zeros(d), np.zeros(d), features[rows[0]]
    for a, i in enumerate(rows):
        for c in range(d):
            residuals[a, c] = features[i, c] - origin[c]
        if a < m:
            _add(totals, 1.0, residuals[a])
            for j in range(q):
                _add(coefficients[j], basis[i, j], residuals[a])
            for c in range(d):
                before[c] += residuals[a, c] * residuals[a, c]
    for a, i in enumerate(rows):
        for j in range(q):
            _add(residuals[a], -basis[i, j], coefficients[j])
        for c in range(d if a < m else 0):
            after[c] += residuals[a, c] * residuals[a, c]
    scales, factors = np.ones(d), np.empty(d)
    for c in range(d):
        if standardise:
            scales[c] = math.sqrt(before[c] / m - (totals[c] / m) ** 2) if before[c] > 0 else math.inf
        factors[c] = 1 / scales[c] if after[c] > 1e-24 * before[c] else 0.0
    for a in range(len(rows)):
        for c in range(d):
            residuals[a, c] *= factors[c]
    return residuals, scales


@jit
def _add(total: np.ndarray, factor: float, row: np.ndarray) -> None:
    for c in range(len(row)):
        total[c] += factor * row[c]
