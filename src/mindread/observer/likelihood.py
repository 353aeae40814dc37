"""The likelihood of an observer's responses: each part's forward step in turn, and then their reverse steps."""

from typing import Any

import numpy as np

from mindread.observer.beliefs.mixture import (
    N_TABLES,
    evaluate,
    evaluate_reverse,
    smooth,
    smooth_reverse,
    unpack,
    unpack_reverse,
)
from mindread.observer.design import Design, Workspace
from mindread.observer.responses.choice import respond
from mindread.runtime.jit import inner, routine
from mindread.runtime.lanes import assume
from mindread.runtime.linking import call_at


@routine
def log_likelihood(
    design: Design, work: Workspace, tile: Any, x: np.ndarray, dx: np.ndarray, probabilities: np.ndarray
) -> float:
    """The log likelihood of one tile's trials for the observers x, which is (coordinate, seat) flattened.

    Unless they are empty, `dx` gets the gradient, and `probabilities` (vector, response, lane) gets P(response).
    """
    seats, mixtures, state, precisions, terms = design.seats, design.mixtures, work.state, work.precisions, work.terms
    n = len(work.axes)
    assume(state.shape[2] == N_TABLES)
    assume(state.shape[3] == n)
    assume(state.shape[4] == n)
    assume(precisions.shape[2] == n + 1)
    assume(precisions.shape[3] == n)
    assume(design.features.shape[1] == n * (n + 3) // 2)
    assume(len(terms) == n * (n + 3) // 2 + 1)
    assume(len(seats) > 1 or terms.shape[1] == 1)
    for m in range(len(mixtures)):
        unpack(seats, x, mixtures[m], state[m])
    for at in range(len(dx)):
        dx[at] = 0.0
    result = 0.0
    for b in range(tile.block, tile.block_stop):
        block = design.blocks[b]
        for s in range(block.surface_stop - block.surface):
            surface = design.surfaces[block.surface + s]
            size, own, noise = mixtures[surface.mixture].size, state[surface.mixture], state[surface.noise]
            smooth(seats, size, own, surface.factor, noise, precisions[s], terms)
            if surface.is_wrapped:
                _on_circle(work.kernels[-2], design, work, surface, work.values)
            else:
                evaluate(seats, n, size, design.features, surface, terms, work.values, work.shares)
        result += respond(design, work, block, x, dx, probabilities)
        for s in range(block.surface_stop - block.surface if len(dx) else 0):
            surface = design.surfaces[block.surface + s]
            size, own, noise = mixtures[surface.mixture].size, state[surface.mixture], state[surface.noise]
            if surface.is_wrapped:
                _on_circle(work.kernels[-1], design, work, surface, work.d_values)
            else:
                evaluate_reverse(seats, size, design.features, surface, terms, work.d_values, work.shares)
            smooth_reverse(seats, size, own, surface.factor, noise, precisions[s], terms, precisions[-1, 0])
    for number in range(np.intp(tile.panel), np.intp(tile.panel_stop)):
        rule = work.kernels[design.panels.table[number].kernel]
        result += call_at(rule, design.panels, number, design.counts, work.scratch, state, x, dx, probabilities)
    for m in range(len(mixtures) if len(dx) else 0):
        unpack_reverse(seats, dx, mixtures[m], state[m])
    return result


@inner
def _on_circle(step: int, design: Design, work: Workspace, surface: Any, values: np.ndarray) -> None:
    size, own, at = np.intp(design.mixtures[surface.mixture].size), work.state[surface.mixture], surface.values
    features = design.features[surface.points : surface.points + surface.n_vectors]
    call_at(step, work.circle, size, own, features, work.terms, values[at:], work.shares[at:])
