"""Thousands of estimates of a few stimuli, as a few hundred weighted ones with the same log likelihood."""

import numpy as np

_STIMULUS_CELL, _RESPONSE_CELL = 0.15, 0.5  # in SDs of the responses to one stimulus
_FEWEST = 500


def merged(stimuli: np.ndarray, responses: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Trials that are sorted by stimulus, merged if that halves their number.

    The log likelihood is smooth in both the stimulus and the response. So the trials in a small cell are replaced by
    the two that have their count, their first three moments in the response, and their regression of stimulus on
    response (Gaussian quadrature).
    """
    spread = _spread(stimuli, responses, counts) if len(counts) >= _FEWEST else 0.0
    if not spread > 0:
        return stimuli, responses, counts
    is_first = np.append(True, np.diff(stimuli) > _STIMULUS_CELL * spread)
    cluster = np.cumsum(is_first) - 1
    along = (stimuli - stimuli[is_first][cluster]) // (_STIMULUS_CELL * spread)
    keys = np.column_stack([cluster, along, responses // (_RESPONSE_CELL * spread)])
    cell = np.unique(keys, axis=0, return_inverse=True)[1]
    total = np.bincount(cell, counts)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, counts * values) / total

    offsets = responses - mean(responses)[cell]
    sd = np.sqrt(mean(offsets**2))
    is_spread = sd > 1e-4 * spread
    z = offsets / np.where(is_spread, sd, np.inf)[cell]
    skew = mean(z**3)
    nodes = (skew / 2 + np.sqrt(1 + skew**2 / 4) * np.array([[-1], [1]])) * is_spread
    upper = (1 - skew / np.sqrt(4 + skew**2)) / 2 * is_spread
    found = mean(stimuli) + nodes * mean(z * stimuli), mean(responses) + nodes * sd, total * [1 - upper, upper]
    is_kept = found[2].T > 0
    if is_kept.sum() > len(counts) / 2:
        return stimuli, responses, counts
    return tuple(each.T[is_kept] for each in found)


def _spread(stimuli: np.ndarray, responses: np.ndarray, counts: np.ndarray) -> float:
    """A robust SD of the responses about the mean of those to about the same stimulus."""
    group = np.unique(np.searchsorted(stimuli, stimuli) // 20, return_inverse=True)[1]
    residuals = responses - (np.bincount(group, counts * responses) / np.bincount(group, counts))[group]
    return 1.48 * float(np.quantile(np.abs(residuals), 0.5, weights=counts, method="inverted_cdf"))
