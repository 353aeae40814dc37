"""The likelihood of an observer's responses (Huszár, Noppeney and Lengyel 2010, S1 to S8).

    P(response j) = (1 − κ)/R + κ · softmax(β · (log π + log L))j

The paper's (1 − κ)/2 is the case of R = 2 responses.
"""

import math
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

# The rows of `Workspace.choice`, each with one entry a hypothesis.
_OFFSET, _EVIDENCE, _SOFTMAX, _D_OFFSET = range(4)


@kernel
def log_likelihood(
    design: Design, work: Workspace, unit: int, x: np.ndarray, dx: np.ndarray, probabilities: np.ndarray
) -> float:
    """The log likelihood of one unit's trials for the observer x.

    Unless they are empty, `dx` gets the gradient, and `probabilities` (vector, response, lane) gets P(response).
    """
    mixtures, state, precisions, terms = design.mixtures, work.state, work.precisions, work.terms
    n = len(work.axes)
    assume(state.shape[1] == N_TABLES)
    assume(state.shape[2] == n)
    assume(state.shape[3] == n)
    assume(precisions.shape[1] == n + 1)
    assume(precisions.shape[2] == n)
    assume(design.features.shape[1] == n * (n + 3) // 2)
    assume(len(terms) == n * (n + 3) // 2 + 1)
    for m in range(len(mixtures)):
        unpack(x, mixtures[m].start, mixtures[m].size, state, m)
    for at in range(len(dx)):
        dx[at] = 0.0
    result = 0.0
    for b in range(design.unit_blocks[unit], design.unit_blocks[unit + 1]):
        block = design.blocks[b]
        for s in range(block.surface_stop - block.surface):
            surface = design.surfaces[block.surface + s]
            smooth(state, surface, block.noise, precisions, s, terms)
            evaluate(design.features, surface, mixtures[surface.mixture].size, terms, work.values, work.shares)
        result += _respond(design, work, block, x, dx, probabilities)
        for s in range(block.surface_stop - block.surface if len(dx) else 0):
            surface = design.surfaces[block.surface + s]
            size = mixtures[surface.mixture].size
            evaluate_reverse(design.features, surface, size, terms, work.d_values, work.shares)
            smooth_reverse(state, surface, block.noise, precisions, s, terms, precisions[-1])
    for m in range(len(mixtures) if len(dx) else 0):
        unpack_reverse(dx, mixtures[m].start, mixtures[m].size, state, m)
    return result


@inner
def _respond(
    design: Design, work: Workspace, block: Any, x: np.ndarray, dx: np.ndarray, probabilities: np.ndarray
) -> float:
    """From the surfaces' values to the block's log likelihood, and back to the gradient of those values."""
    n, at, choice, values, d_values = block.n_responses, block.behaviour, work.choice, work.values, work.d_values
    n_copies, to = np.uintp(block.copy_stop - block.copy), np.uintp(block.copies_to * WIDTH)
    copies, flat_values, flat_d_values = design.copies[block.copy :], values.flat, d_values.flat
    for i in range(n_copies):
        flat_values[to + i] = flat_values[copies[i]]
    for v in range(block.copies_to + (block.copy_stop - block.copy) // WIDTH if len(dx) else 0):
        put(d_values, v, 0.0)

    stick = 0.0  # log of what is left of π
    for j in range(n):
        logit = x[at + j] if j < n - 1 else 0.0
        if j < n - 1:
            stick -= max(logit, 0.0) + math.log1p(math.exp(-abs(logit)))
        put(choice, _OFFSET, j, stick + logit + design.constants[block.constant + j])
        put(choice, _D_OFFSET, j, 0.0)
    beta, lapse = math.exp(x[at + n - 1]), 1 / (1 + math.exp(x[at + n]))
    kappa = 1 - lapse

    result = d_beta = d_kappa = every(0.0)
    for v in range(block.n_vectors):
        for j in range(n):
            put(choice, _EVIDENCE, j, get(choice, _OFFSET, j))
        for link in range(block.link, block.link_stop):
            add(choice, _EVIDENCE, design.links[link].hypothesis, get(values, design.links[link].values + v))
        top = every(-1e30)
        for j in range(n):
            top = np.maximum(top, get(choice, _EVIDENCE, j))
        norm = every(0.0)
        for j in range(n):
            odds = exp(beta * (get(choice, _EVIDENCE, j) - top))
            put(choice, _SOFTMAX, j, odds)
            norm += odds
        norm, pull = 1 / norm, every(0.0)
        for j in range(n):
            softmax, count = get(choice, _SOFTMAX, j) * norm, get(design.counts, block.row + v, j)
            probability = lapse / n + kappa * softmax
            result += count * log(probability)
            if len(probabilities):
                put(probabilities, block.row + v, j, probability)
            put(work.slopes, j, count / probability)
            pull += count / probability * softmax
        if len(dx):
            for j in range(n):
                d_logit = kappa * norm * get(choice, _SOFTMAX, j) * (get(work.slopes, j) - pull)
                d_beta += d_logit * (get(choice, _EVIDENCE, j) - top)
                d_kappa += (pull - get(work.slopes, j)) * (1 / n)
                add(choice, _D_OFFSET, j, beta * d_logit)
                put(work.slopes, j, beta * d_logit)
            for link in range(block.link, block.link_stop):
                add(d_values, design.links[link].values + v, get(work.slopes, design.links[link].hypothesis))

    if len(dx):
        for i in range(n_copies):
            flat_d_values[copies[i]] += flat_d_values[to + i]
        later = total(get(choice, _D_OFFSET, n - 1))
        for j in range(n - 2, -1, -1):
            own = total(get(choice, _D_OFFSET, j))
            later += own
            dx[at + j] += own - (later / (1 + math.exp(-x[at + j])) if j else 0.0)  # a softmax's slopes sum to 0
        dx[at + n - 1] += beta * total(d_beta)
        dx[at + n] += kappa * lapse * total(d_kappa)
    return total(result)
