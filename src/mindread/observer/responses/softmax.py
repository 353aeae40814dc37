"""The decision among hypotheses: softmax(β · evidence)."""

import numpy as np

from mindread.observer.responses.prior_bias import D_LOG_BIAS
from mindread.runtime.jit import inner
from mindread.runtime.lanes import Lanes, add, every, exp, get, put

EVIDENCE, CHANCE, SLOPE = range(3)
"""The tables of `rows[vector]`, each with one entry a response. CHANCE is its probability when the person attends."""


@inner
def softmax(rows: np.ndarray, n_vectors: int, n: int, beta: Lanes) -> None:
    """From EVIDENCE, which is left with its largest at 0, to CHANCE."""
    # Short passes overlap their exponentials and divisions, which one long pass would wait for in turn.
    for v in range(n_vectors):
        top = every(-1e30)
        for j in range(n):
            top = np.maximum(top, get(rows, v, EVIDENCE, j))
        for j in range(n):
            put(rows, v, EVIDENCE, j, get(rows, v, EVIDENCE, j) - top)
            put(rows, v, CHANCE, j, exp(beta * get(rows, v, EVIDENCE, j)))
    for v in range(n_vectors):
        norm = every(0.0)
        for j in range(n):
            norm += get(rows, v, CHANCE, j)
        norm = 1 / norm
        for j in range(n):
            put(rows, v, CHANCE, j, get(rows, v, CHANCE, j) * norm)


@inner
def softmax_reverse(rows: np.ndarray, n_vectors: int, n: int, beta: Lanes, bias: np.ndarray) -> Lanes:
    """Turn SLOPE from that of CHANCE to that of EVIDENCE, add it to the slope of log π, and return that of log β."""
    d_log_beta = every(0.0)
    for v in range(n_vectors):
        pull = every(0.0)
        for j in range(n):
            pull += get(rows, v, SLOPE, j) * get(rows, v, CHANCE, j)
        for j in range(n):
            slope = beta * get(rows, v, CHANCE, j) * (get(rows, v, SLOPE, j) - pull)
            d_log_beta += slope * get(rows, v, EVIDENCE, j)
            add(bias, D_LOG_BIAS, j, slope)
            put(rows, v, SLOPE, j, slope)
    return d_log_beta
