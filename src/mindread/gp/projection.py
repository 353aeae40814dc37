"""Centring and the removal of confounds, which are one operation: a regression on the training rows.

Rows come with the m training rows first, and so does the basis Q (n, q), which is orthonormal on those m.
"""

import math

import numpy as np

from mindread.gp.ep import add_multiple, dot
from mindread.runtime.jit import jit

_ROWS_AT_ONCE = 128


def training_basis(design: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Recombine the columns of `design` (row, q), of which the first is 1, to be orthonormal on the training rows."""
    if design.shape[1] == 1:
        return design / math.sqrt(len(train))
    _, sizes, directions = np.linalg.svd(design[train], full_matrices=False)
    kept = sizes > 1e-9 * sizes[0]
    return design @ (directions[kept].T / sizes[kept])


@jit
def project_products(products: np.ndarray, lengths: np.ndarray, basis: np.ndarray) -> None:
    """Turn inner products with the training rows (n, m), and squared lengths (n,), into those of the residuals.

    Residuals are X − Q·QₘᵀXₘ. Their products are K − Q·Eₘᵀ − E·Qₘᵀ, where E = K·Qₘ − ½·Q·QₘᵀKₘQₘ. A kernel of which
    only rounding error is left becomes zero.
    """
    (n, m), q = products.shape, basis.shape[1]
    explained = products @ basis[:m]
    twice = basis @ (basis[:m].T @ explained[:m])
    left, right = np.empty((n, 2 * q)), np.empty((m, 2 * q))
    before = after = 0.0
    for i in range(n):
        for c in range(q):
            explained[i, c] -= 0.5 * twice[i, c]
            left[i, c], left[i, q + c] = basis[i, c], explained[i, c]
        length = lengths[i] - 2 * dot(basis[i], explained[i])
        if i < m:
            before, after = before + lengths[i], after + length
            for c in range(q):
                right[i, c], right[i, q + c] = explained[i, c], basis[i, c]
        lengths[i] = length
    kept = 1.0 if after > 1e-13 * before else 0.0
    for start in range(0, n, _ROWS_AT_ONCE):
        removed = left[start : start + _ROWS_AT_ONCE] @ right.T
        for i in range(len(removed)):
            lengths[start + i] *= kept
            row = products[start + i]
            for c in range(m):
                row[c] = kept * (row[c] - removed[i, c])


@jit
def project_features(features: np.ndarray, basis: np.ndarray, m: int) -> None:
    """Turn features (n, d) into their residuals. One of which only rounding error is left becomes zero."""
    (n, d), q = features.shape, basis.shape[1]
    coefficients, before, after = np.zeros((q, d)), np.zeros(d), np.zeros(d)
    for i in range(m):
        for j in range(q):
            add_multiple(coefficients[j], basis[i, j], features[i])
        for c in range(d):
            before[c] += features[i, c] * features[i, c]
    for i in range(n):
        for j in range(q):
            add_multiple(features[i], -basis[i, j], coefficients[j])
        for c in range(d if i < m else 0):
            after[c] += features[i, c] * features[i, c]
    for c in range(d):
        if not after[c] > 1e-24 * before[c]:
            for i in range(n):
                features[i, c] = 0.0
