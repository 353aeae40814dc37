"""Scaling each column of a table to unit variance."""

import math

import numpy as np

from mindread.decoding.steps.base import Block, Step
from mindread.runtime.jit import jit


class Standardise(Step):
    """`scales` are the training SDs, and infinite for a column that has none."""

    words, needs_features = "standardising", True

    def apply(self, block: Block) -> None:
        if block.is_table:
            block.learned["scales"] = _standardise(block.values, block.m)


@jit
def _standardise(features: np.ndarray, m: int) -> np.ndarray:
    n, d = features.shape
    totals, squares, scales, factors = np.zeros(d), np.zeros(d), np.empty(d), np.empty(d)
    for i in range(m):
        for c in range(d):
            totals[c] += features[i, c]
            squares[c] += features[i, c] * features[i, c]
    for c in range(d):
        variance = squares[c] / m - (totals[c] / m) ** 2
        scales[c] = math.sqrt(variance) if variance > 1e-12 * squares[c] / m else math.inf
        factors[c] = 1 / scales[c]
    for i in range(n):
        for c in range(d):
            features[i, c] *= factors[c]
    return scales
