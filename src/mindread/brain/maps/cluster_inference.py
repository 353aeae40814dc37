"""`cluster_p`: each point's t statistic for the labels, enhanced by its cluster, against each permutation's largest."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mindread.brain.images.modality import Values
from mindread.brain.maps.enhancement import enhance
from mindread.brain.maps.projection import corrected_p, correlate, unit_labels
from mindread.brain.spaces import Space
from mindread.runtime.parallel import thread_map

_MOST_BYTES = 1 << 27  # of permuted maps at a time. Each batch is one pass over the images.


class Search(NamedTuple):
    """Somewhere that clusters are looked for."""

    space: Space
    positions: np.ndarray
    values: Values


class Enhanced(NamedTuple):
    """In units of the median of its maxima, so that spaces of any size and smoothness can be set side by side."""

    observed: np.ndarray  # (output, position), with the sign of the correlation
    null: np.ndarray  # (permutation,)
    correlations: np.ndarray  # (permutation,): the largest of each, unenhanced


def run_search(search: Search, labels: np.ndarray, design: np.ndarray, threads: int) -> Enhanced:
    """`labels` are (row, 1 + permutation, output), the real ones first."""
    space, positions, values = search
    n_outputs, (basis, columns) = labels.shape[2], unit_labels(labels, design)
    graph, freedom = space.graph(positions), max(len(basis) - basis.shape[1] - 1, 1)

    def enhanced(r: np.ndarray) -> np.ndarray:
        return enhance(r * np.sqrt(freedom / np.maximum(1 - r * r, 1e-6)), graph, space.extent_power)

    step = max(_MOST_BYTES // (4 * len(positions)), n_outputs)
    maxima, largest, observed = [], [], np.empty(0)
    for start in range(0, columns.shape[1], step):
        batch = np.zeros((min(step, columns.shape[1] - start), len(positions)), np.float32)
        work = partial(correlate, positions, basis, columns[:, start : start + step].astype(np.float32))
        for places, part in values.map(work, "Testing clusters"):
            batch[:, places] = part
        if not start:
            observed = np.array([np.sign(r) * enhanced(r) for r in batch[:n_outputs]])
        maxima += thread_map(lambda r: enhanced(r).max(), list(batch), min(threads, 8))
        largest += [np.abs(r).max() for r in batch]
    tops, correlations = (np.reshape(each, (-1, n_outputs)).max(axis=1) for each in (maxima, largest))
    unit = np.median(tops) or 1
    return Enhanced(observed / unit, tops[1:] / unit, correlations[1:])


def cluster_p(own: Enhanced, pattern: np.ndarray, family: Sequence[Enhanced]) -> np.ndarray:
    """As for `pattern_p`, a point counts only in the direction of its pattern."""
    return corrected_p(own.observed * np.sign(pattern), np.max([each.null for each in family], axis=0))
