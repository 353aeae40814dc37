"""Threshold-free cluster enhancement (Smith and Nichols 2009), on any graph.

    TFCE(v) = Σ extent(v, h)^E · h² · dh,    over 100 heights h up to the map's largest

Labelling the clusters anew at each height would take 200 passes. Instead the points join a union-find forest from the
highest down, and a cluster's sum is brought up to date only when its size changes. A point's value is the sum of
the `gains` on its way to its root.
"""

import numpy as np
from scipy import sparse

from mindread.runtime.jit import jit

_HEIGHTS = 100


def enhance(statistic: np.ndarray, graph: sparse.csr_array, power: float) -> np.ndarray:
    """Of both signs, each by itself, and never negative. Nodes of the `graph` past the last point are junctions."""
    return _enhance(statistic, graph.indptr, graph.indices, power)


@jit
def _enhance(statistic: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, power: float) -> np.ndarray:
    n, n_nodes, top = len(statistic), len(starts) - 1, 0.0
    enhanced = np.zeros(n)
    for value in statistic:
        top = max(top, abs(value))
    if top == 0:
        return enhanced
    below = np.zeros(_HEIGHTS + 1)  # Σ h²·dh, up to each level
    for level in range(1, _HEIGHTS + 1):
        below[level] = below[level - 1] + level**2 * (top / _HEIGHTS) ** 3
    parents, sizes = np.empty(n_nodes, np.int32), np.empty(n_nodes, np.int32)
    since, gains = np.empty(n_nodes, np.uint8), np.empty(n_nodes)
    for sign in (1.0, -1.0):
        levels, order = _by_level(statistic, sign, top)
        for node in range(n_nodes):
            parents[node], sizes[node], since[node], gains[node] = -1 if node < n else node, 0, _HEIGHTS, 0.0
        for point in order:
            level, root = levels[point], point
            parents[point], sizes[point], since[point] = point, 1, level
            for link in range(starts[point], starts[point + 1]):
                other = neighbours[link]
                if parents[other] < 0:
                    continue
                while parents[other] != other:
                    parent = parents[other]
                    if parents[parent] != parent:  # halve the path
                        gains[other] += gains[parent]
                        parents[other] = parents[parent]
                    other = parents[other]
                if other == root:
                    continue
                if since[other] != level:
                    gains[other] += sizes[other] ** power * (below[since[other]] - below[level])
                    since[other] = level
                if sizes[other] >= sizes[root]:
                    root, other = other, root
                parents[other] = root
                gains[other] -= gains[root]
                sizes[root] += sizes[other]
        for node in range(n_nodes):
            if parents[node] == node:
                gains[node] += sizes[node] ** power * below[since[node]]
        for point in order:
            node, total = point, gains[point]
            while parents[node] != node:
                node = parents[node]
                total += gains[node]
            enhanced[point] = total
    return enhanced


@jit
def _by_level(statistic: np.ndarray, sign: float, top: float) -> tuple[np.ndarray, np.ndarray]:
    """How many heights each point reaches, and those that reach any, from the highest down."""
    levels, places = np.empty(len(statistic), np.uint8), np.zeros(_HEIGHTS + 1, np.int64)
    for point in range(len(statistic)):
        levels[point] = int(max(sign * statistic[point], 0.0) / top * _HEIGHTS + 1e-9)
        places[levels[point]] += 1
    count = 0
    for level in range(_HEIGHTS, 0, -1):
        places[level], count = count, count + places[level]
    order = np.empty(count, np.int32)
    for point in range(len(statistic)):
        if levels[point]:
            order[places[levels[point]]] = point
            places[levels[point]] += 1
    return levels, order
