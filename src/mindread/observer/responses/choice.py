"""A choice among hypotheses about stimuli that are seen exactly (Huszár, Noppeney and Lengyel 2010, S1 to S8).

    P(response j) = (1 − κ)/R + κ · softmax(β · (log π + log L) + the trial's bias)j

The paper's (1 − κ)/2 is the case of R = 2 responses.
"""

from typing import Any

import numpy as np

from mindread.observer.design import Design, Workspace
from mindread.observer.responses.lapse import with_lapses
from mindread.observer.responses.prior_bias import LOG_BIAS, log_bias, log_bias_reverse
from mindread.observer.responses.softmax import EVIDENCE, SLOPE, softmax, softmax_reverse
from mindread.observer.responses.trial_bias import set_factors, set_factors_reverse, trial_bias, trial_bias_reverse
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, add, exp, get, put, total
from mindread.runtime.seats import collect, spread


@inner
def respond(design: Design, work: Workspace, block: Any, x: np.ndarray, dx: np.ndarray, out: np.ndarray) -> float:
    """From the surfaces' values to the block's log likelihood, and back to the gradient of those values."""
    seats, n, rows = design.seats, block.n_responses, work.rows
    at_beta, at_kappa = (block.behaviour + n - 1) * len(seats), (block.behaviour + n) * len(seats)
    beta = exp(spread(seats, x, at_beta))
    log_bias(seats, x, block.behaviour, n, work.bias)
    _evidence(design, work, block)
    entries, columns = design.panels.biases.entries[block.bias : block.bias_stop], design.panels.biases.columns
    factors = work.scratch.factors
    if len(entries):
        set_factors(seats, x, entries, 1 / beta, factors)
        for v in range(block.n_vectors):
            for j in range(n - 1):
                add(rows, v, EVIDENCE, j, trial_bias(entries, factors, columns, block.row + v, j))
    softmax(rows, block.n_vectors, n, beta)
    result, d_logit = with_lapses(rows, block.n_vectors, n, spread(seats, x, at_kappa), design.counts, block.row, out)
    if len(dx):
        collect(seats, dx, at_kappa, d_logit)
        collect(seats, dx, at_beta, softmax_reverse(rows, block.n_vectors, n, beta, work.bias))
        if len(entries):
            for v in range(block.n_vectors):
                for j in range(n - 1):
                    trial_bias_reverse(entries, factors, columns, block.row + v, j, get(rows, v, SLOPE, j))
            collect(seats, dx, at_beta, 0 - set_factors_reverse(seats, x, dx, entries, 1 / beta, factors))
        _evidence_reverse(design, work, block)
        log_bias_reverse(seats, x, dx, block.behaviour, n, work.bias)
    return total(result)


@inner
def _evidence(design: Design, work: Workspace, block: Any) -> None:
    """log π + log L, where log L is a constant plus some of the surfaces' values."""
    copies, flat, to = design.copies[block.copy :], work.values.flat, np.uintp(block.copies_to * WIDTH)
    for i in range(np.uintp(block.copy_stop - block.copy)):
        flat[to + i] = flat[copies[i]]
    for j in range(block.n_responses):
        offset = get(work.bias, LOG_BIAS, j) + design.constants[block.constant + j]
        for v in range(block.n_vectors):
            put(work.rows, v, EVIDENCE, j, offset)
    for link in range(block.link, block.link_stop):
        j, start = design.links[link].hypothesis, design.links[link].values
        for v in range(block.n_vectors):
            add(work.rows, v, EVIDENCE, j, get(work.values, start + v))


@inner
def _evidence_reverse(design: Design, work: Workspace, block: Any) -> None:
    for v in range(block.copies_to + (block.copy_stop - block.copy) // WIDTH):
        put(work.d_values, v, 0.0)
    for link in range(block.link, block.link_stop):
        j, start = design.links[link].hypothesis, design.links[link].values
        for v in range(block.n_vectors):
            add(work.d_values, start + v, get(work.rows, v, SLOPE, j))
    copies, flat, to = design.copies[block.copy :], work.d_values.flat, np.uintp(block.copies_to * WIDTH)
    for i in range(np.uintp(block.copy_stop - block.copy)):
        flat[copies[i]] += flat[to + i]
