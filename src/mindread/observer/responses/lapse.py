"""The lapse: with probability 1 − κ the person guesses."""

import numpy as np

from mindread.observer.responses.softmax import CHANCE, SLOPE
from mindread.runtime.jit import inner
from mindread.runtime.lanes import Lanes, every, exp, get, log, put


@inner
def attention(logit: Lanes) -> tuple[Lanes, Lanes]:
    """κ and 1 − κ."""
    odds = exp(logit)
    return odds / (1 + odds), 1 / (1 + odds)


@inner
def with_lapses(
    rows: np.ndarray, n_vectors: int, n: int, logit: Lanes, counts: np.ndarray, first: int, out: np.ndarray
) -> tuple[Lanes, Lanes]:
    """The log likelihood of the counts from vector `first` on, under (1 − κ)/n + κ · CHANCE, and its slope in logit κ.

    This step is the last, so its reverse comes with it: SLOPE gets the slope of CHANCE. Unless `out` is empty, it gets
    the probabilities.
    """
    kappa, lapse = attention(logit)
    guess = lapse / n
    result = d_logit = every(0.0)
    for v in range(n_vectors):
        for j in range(n):
            chance, count = get(rows, v, CHANCE, j), get(counts, first + v, j)
            probability = guess + kappa * chance
            slope = kappa * count / probability
            result += count * log(probability)
            d_logit += slope * (chance - 1 / n)
            put(rows, v, SLOPE, j, slope)
            if len(out):
                put(out, first + v, j, probability)
    return result, lapse * d_logit
