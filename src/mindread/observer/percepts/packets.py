"""A normal kernel around a function of the percept, integrated safely however narrow the kernel is.

To sum N(r; g(m), v) over nodes m would make a spike at each node once v is small. So each node stands for a normal
*packet* of percepts, of variance PACKET · step², which is taken off the percept's own. Through a g that is straight
across a cell, a packet becomes N(r; g, v + PACKET · rise²), and neighbours overlap even when v is 0. The only error is
from g's curvature within a cell.
"""

import numpy as np

from mindread.observer.panels import Scratch
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, get, load, n_vectors, put, sqrt, store, total

PACKET = 0.4
CENTRE, SCALE, EDGE, D_EDGE, PLACE, FIRST, SECOND, N_PACKET_TABLES = range(8)
"""The tables of `Scratch.packets`. SCALE is 1/SD. Those from EDGE on are for the response rules' own use."""
WEIGHT, D_WEIGHT, CHANCE, D_CHANCE, KERNEL, Z, PULL, STRAIN, N_TERMS = range(9)
"""The tables of `Scratch.terms`. A centre's slope is SCALE · PULL, and a variance's is SCALE² · STRAIN / 2."""


@inner
def packets(scratch: Scratch, edges: np.ndarray, n: int, variance: float, is_cells: bool) -> None:
    """Of n cells, from g at their n + 1 `edges`. Otherwise of n points, each with just the `variance`."""
    for v in range(n_vectors(n)):
        low, high = load(edges, v * WIDTH), load(edges, v * WIDTH + int(is_cells))
        store(scratch.packets[CENTRE], v * WIDTH, 0.5 * (low + high))
        store(scratch.packets[SCALE], v * WIDTH, 1 / sqrt(variance + PACKET * (high - low) * (high - low)))
    for j in range(n):
        put(scratch.terms, PULL, j, 0.0)
        put(scratch.terms, STRAIN, j, 0.0)


@inner
def packets_reverse(scratch: Scratch, edges: np.ndarray, d_edges: np.ndarray, n: int, is_cells: bool) -> float:
    """Add to the slopes of cells' edges, and return that of the variance."""
    d_variance = 0.0
    for j in range(n):
        scale = scratch.packets[SCALE, j]
        d_own = 0.5 * scale * scale * total(get(scratch.terms, STRAIN, j))
        d_variance += d_own
        if is_cells:
            d_centre = scale * total(get(scratch.terms, PULL, j))
            d_rise = 2 * PACKET * (edges[j + 1] - edges[j]) * d_own
            d_edges[j] += 0.5 * d_centre - d_rise
            d_edges[j + 1] += 0.5 * d_centre + d_rise
    return d_variance
