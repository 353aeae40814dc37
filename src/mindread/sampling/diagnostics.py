"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021), for many quantities at once.

ArviZ gives the same numbers one quantity at a time, which takes longer than the sampling itself.
"""

from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import ndtri


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and bulk ESS of each quantity in `draws` (chain, draw, quantity). A constant's are 1 and infinity."""
    split, shape = _split(draws)
    bulk, median = _normal_scores(split)
    folded, _ = _normal_scores(np.abs(split - median[:, None]))
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat = np.fmax(_rhat(bulk.reshape(shape)), _rhat(folded.reshape(shape)))
        ess = _ess(bulk.reshape(shape))
    constant, broken = np.ptp(split, axis=1) == 0, np.isnan(split).any(axis=1)
    return np.select([broken, constant], [np.inf, 1], rhat), np.select([broken, constant], [0, np.inf], ess)


def tail_ess(draws: np.ndarray) -> np.ndarray:
    """The lesser ESS of the 5% and 95% quantiles of each quantity in `draws` (chain, draw, quantity)."""
    split, shape = _split(draws)
    ordered, sizes = np.sort(split, axis=1), []
    for share in (0.05, 0.95):
        is_below = split <= ordered[:, int(share * (split.shape[1] - 1)), None]
        with np.errstate(invalid="ignore", divide="ignore"):
            sizes.append(np.where(is_below.all(axis=1), np.inf, _ess(is_below.reshape(shape).astype(np.float32))))
    return np.where(np.isnan(ordered[:, -1]), 0, np.minimum(*sizes))


def _split(draws: np.ndarray) -> tuple[np.ndarray, tuple[int, int, int]]:
    """A row for each quantity, and the shape (quantity, half of a chain, draw) that those rows have."""
    n_chains, half, n_quantities = len(draws), draws.shape[1] // 2, draws.shape[2]
    rows = np.concatenate([draws[:, :half], draws[:, -half:]]).reshape(-1, n_quantities).T.copy()
    return rows, (n_quantities, 2 * n_chains, half)


@lru_cache(8)
def _scores_by_twice_the_rank(n: int) -> np.ndarray:
    return ndtri((np.arange(2 * n - 1) / 2 + 1 - 3 / 8) / (n + 1 / 4)).astype(np.float32)


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's values replaced by the normal quantiles of their ranks, with ties averaged; and each row's median."""
    n = values.shape[1]
    order = (np.argsort(values, axis=1) + n * np.arange(len(values))[:, None]).ravel()
    ordered = values.ravel()[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::n] = True
    first = np.flatnonzero(is_first)
    count = np.diff(first, append=len(order))
    scores = np.empty(len(order), np.float32)
    scores[order] = np.repeat(_scores_by_twice_the_rank(n)[2 * (first % n) + count - 1], count)
    return scores, (ordered[n // 2 :: n] + ordered[(n - 1) // 2 :: n]) / 2


def _rhat(chains: np.ndarray) -> np.ndarray:
    n, within = chains.shape[2], chains.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt((n - 1) / n + chains.mean(axis=2).var(axis=1, ddof=1) / within)


def _ess(chains: np.ndarray) -> np.ndarray:
    """From autocorrelations summed in pairs while the pairs stay positive, and made to fall (Geyer 1992)."""
    n, means = chains.shape[2], chains.mean(axis=2, keepdims=True)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(chains - means, length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, : n - n % 2] / n
    variance = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / variance
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    total = chains.shape[1] * n
    return total / np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1, 1 / np.log10(total))
