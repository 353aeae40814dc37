"""Scaling each column of a table to unit variance."""

import math

import numpy as np

from mindread.decoding.steps.base import FoldModality, Step
from mindread.runtime.jit import jit


class Standardise(Step):
    """`scales` are the training SDs, and infinite for a column that has none."""

    words, needs_features = "standardising", True

    def apply(self, block: FoldModality) -> None:
        if block.is_table:
            block.learned["scales"] = _standardise(block.values, block.m)


@jit
def _standardise(features: np.ndarray, m: int) -> np.ndarray:
    n, d = features.shape
    counts, totals, squares, scales, factors = np.zeros(d), np.zeros(d), np.zeros(d), np.empty(d), np.empty(d)
    for i in range(m):
        for c in range(d):
            present = features[i, c] == features[i, c]
            value = features[i, c] if present else 0.0
            counts[c] += present
            totals[c] += value
            squares[c] += value * value
    for c in range(d):
        variance = squares[c] / counts[c] - (totals[c] / counts[c]) ** 2
        scales[c] = math.sqrt(variance) if variance > 1e-12 * squares[c] / counts[c] else math.inf
        factors[c] = 1 / scales[c]
    for i in range(n):
        for c in range(d):
            features[i, c] *= factors[c]
    return scales
