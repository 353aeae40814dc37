"""A ladder of temperatures, for chains that stay apart."""

import math

import numpy as np

from mindread.runtime.jit import inner
from mindread.sampling.state import LOG_LIKELIHOOD, LOG_PRIOR, Chain, copy

N_RUNGS = 6


def ladder(log_likelihood: np.ndarray) -> np.ndarray | None:
    """Powers of the likelihood, from its values (chain, draw). None if the hottest would be too cold to help.

    Neighbours swap about a third of the time when their log powers differ by 1.3 / SD(log likelihood).
    """
    spacing = min(1.3 / np.median(log_likelihood.std(axis=1)), 0.8)
    return None if spacing * (N_RUNGS - 1) < 0.5 else np.exp(-spacing * np.arange(N_RUNGS))


@inner
def swap(chain: Chain, rng: np.random.Generator, spare: np.ndarray) -> int:
    """Offer a swap to each pair of neighbouring rungs, and return how many were made."""
    position, record, n_swaps = chain.position, chain.record, 0
    for parity in range(2):
        for cold in range(parity, len(position) - 1, 2):
            colder, hotter = record[cold, LOG_LIKELIHOOD], record[cold + 1, LOG_LIKELIHOOD]
            if math.log(rng.random()) < (chain.power[cold] - chain.power[cold + 1]) * (hotter - colder):
                copy(position[cold], spare)
                copy(position[cold + 1], position[cold])
                copy(spare, position[cold + 1])
                for at in (LOG_LIKELIHOOD, LOG_PRIOR):
                    record[cold, at], record[cold + 1, at] = record[cold + 1, at], record[cold, at]
                n_swaps += 1
    return n_swaps
