"""The likelihood of an observer's responses (Huszár, Noppeney and Lengyel 2010, S1 to S8).

    P(response j) = (1 − κ)/R + κ · softmax(β · (log π + log L))j

The paper's (1 − κ)/2 is the case of R = 2 responses.
"""

from typing import Any

import numpy as np

from mindread.observer.design import Design, Workspace
from mindread.observer.mixture import (
    N_TABLES,
    evaluate,
    evaluate_reverse,
    smooth,
    smooth_reverse,
    unpack,
    unpack_reverse,
)
from mindread.runtime.jit import inner, kernel
from mindread.runtime.lanes import WIDTH, add, assume, every, exp, get, log, put, total
from mindread.runtime.seats import collect, spread

# The tables of `Workspace.choice` and of `Workspace.rows[vector]`, each with one entry a hypothesis.
_OFFSET, _D_OFFSET = range(2)
_EVIDENCE, _SOFTMAX, _SLOPE = range(3)


@kernel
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
            size, own, noise = mixtures[surface.mixture].size, state[surface.mixture], state[block.noise]
            smooth(seats, size, own, surface.factor, noise, precisions[s], terms)
            evaluate(seats, size, design.features, surface, terms, work.values, work.shares)
        result += _respond(design, work, block, x, dx, probabilities)
        for s in range(block.surface_stop - block.surface if len(dx) else 0):
            surface = design.surfaces[block.surface + s]
            size, own, noise = mixtures[surface.mixture].size, state[surface.mixture], state[block.noise]
            evaluate_reverse(seats, size, design.features, surface, terms, work.d_values, work.shares)
            smooth_reverse(seats, size, own, surface.factor, noise, precisions[s], terms, precisions[-1, 0])
    for m in range(len(mixtures) if len(dx) else 0):
        unpack_reverse(seats, dx, mixtures[m], state[m])
    return result


@inner
def _respond(
    design: Design, work: Workspace, block: Any, x: np.ndarray, dx: np.ndarray, probabilities: np.ndarray
) -> float:
    """From the surfaces' values to the block's log likelihood, and back to the gradient of those values."""
    n, at, choice, values, d_values = block.n_responses, block.behaviour, work.choice, work.values, work.d_values
    seats, n_seats, rows = design.seats, len(design.seats), work.rows
    n_copies, to = np.uintp(block.copy_stop - block.copy), np.uintp(block.copies_to * WIDTH)
    copies, flat_values, flat_d_values = design.copies[block.copy :], values.flat, d_values.flat
    for i in range(n_copies):
        flat_values[to + i] = flat_values[copies[i]]
    for v in range(block.copies_to + (block.copy_stop - block.copy) // WIDTH if len(dx) else 0):
        put(d_values, v, 0.0)

    stick = every(0.0)  # the log of what is left of π
    for j in range(n):
        logit = spread(seats, x, (at + j) * n_seats) if j < n - 1 else every(0.0)
        if j < n - 1:
            stick -= np.maximum(logit, 0.0) + log(1 + exp(np.minimum(logit, 0 - logit)))
        put(choice, _OFFSET, j, stick + logit + design.constants[block.constant + j])
        put(choice, _D_OFFSET, j, 0.0)
    beta, attentive = exp(spread(seats, x, (at + n - 1) * n_seats)), exp(spread(seats, x, (at + n) * n_seats))
    lapse = 1 / (1 + attentive)
    kappa, guess = attentive * lapse, lapse / n

    # Short passes overlap their exponentials, divisions and logs, which one long pass would wait for in turn.
    for v in range(block.n_vectors):
        for j in range(n):
            put(rows, v, _EVIDENCE, j, get(choice, _OFFSET, j))
    for link in range(block.link, block.link_stop):
        j, start = design.links[link].hypothesis, design.links[link].values
        for v in range(block.n_vectors):
            add(rows, v, _EVIDENCE, j, get(values, start + v))
    for v in range(block.n_vectors):
        top = every(-1e30)
        for j in range(n):
            top = np.maximum(top, get(rows, v, _EVIDENCE, j))
        for j in range(n):
            put(rows, v, _EVIDENCE, j, get(rows, v, _EVIDENCE, j) - top)
            put(rows, v, _SOFTMAX, j, exp(beta * get(rows, v, _EVIDENCE, j)))
    for v in range(block.n_vectors):
        norm = every(0.0)
        for j in range(n):
            norm += get(rows, v, _SOFTMAX, j)
        norm = 1 / norm
        for j in range(n):
            put(rows, v, _SOFTMAX, j, get(rows, v, _SOFTMAX, j) * norm)
    result = d_beta = d_kappa = every(0.0)
    for v in range(block.n_vectors):
        for j in range(n):
            probability, count = guess + kappa * get(rows, v, _SOFTMAX, j), get(design.counts, block.row + v, j)
            result += count * log(probability)
            put(rows, v, _SLOPE, j, count / probability)
            if len(probabilities):
                put(probabilities, block.row + v, j, probability)

    if len(dx):
        for v in range(block.n_vectors):
            pull = every(0.0)
            for j in range(n):
                pull += get(rows, v, _SLOPE, j) * get(rows, v, _SOFTMAX, j)
            for j in range(n):
                excess = get(rows, v, _SLOPE, j) - pull
                d_logit = kappa * get(rows, v, _SOFTMAX, j) * excess
                d_beta += d_logit * get(rows, v, _EVIDENCE, j)
                d_kappa -= excess * (1 / n)
                add(choice, _D_OFFSET, j, beta * d_logit)
                put(rows, v, _SLOPE, j, beta * d_logit)
        for link in range(block.link, block.link_stop):
            j, start = design.links[link].hypothesis, design.links[link].values
            for v in range(block.n_vectors):
                add(d_values, start + v, get(rows, v, _SLOPE, j))
        for i in range(n_copies):
            flat_d_values[copies[i]] += flat_d_values[to + i]
        later = get(choice, _D_OFFSET, n - 1)
        for j in range(n - 2, -1, -1):
            own = get(choice, _D_OFFSET, j)
            later += own
            if j:  # a softmax's slopes sum to 0, so the first has no such part
                own -= later / (1 + exp(0 - spread(seats, x, (at + j) * n_seats)))
            collect(seats, dx, (at + j) * n_seats, own)
        collect(seats, dx, (at + n - 1) * n_seats, beta * d_beta)
        collect(seats, dx, (at + n) * n_seats, kappa * lapse * d_kappa)
    return total(result)
