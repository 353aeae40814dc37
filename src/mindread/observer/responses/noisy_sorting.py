"""A choice about one stimulus, averaged over its percepts. Each node of the grid is decided once, for all trials."""

import numpy as np

from mindread.observer.panels import VALUE, Panels, Scratch
from mindread.observer.percepts.noise import grid_around, noise_variance, noise_variance_reverse, weigh, weigh_reverse
from mindread.observer.percepts.packets import D_WEIGHT, WEIGHT
from mindread.observer.responses.evidence import decide, decide_reverse
from mindread.observer.responses.lapse import with_lapses
from mindread.observer.responses.prior_bias import log_bias, log_bias_reverse
from mindread.observer.responses.softmax import CHANCE, SLOPE
from mindread.runtime.jit import routine
from mindread.runtime.lanes import WIDTH, every, exp, get, n_vectors, put, store, total
from mindread.runtime.seats import ALONE


@routine
def noisy_sorting(
    panels: Panels,
    number: int,
    counts: np.ndarray,
    scratch: Scratch,
    state: np.ndarray,
    x: np.ndarray,
    dx: np.ndarray,
    out: np.ndarray,
) -> float:
    panel, rows, own_rows, terms = panels.table[number], scratch.rows, scratch.trial_rows, scratch.terms
    n, noise, percepts = panel.n_responses, panels.noises[panel.noise], scratch.percepts[0, VALUE]
    variance, beta = noise_variance(state, noise), exp(every(x[panel.attention - 1]))
    for v in range(panel.n_vectors):
        store(percepts, v * WIDTH, get(panels.points, panel.points + v, 0))
    grid = grid_around(panel, percepts, variance, 0.0, terms.shape[1])
    n_used = n_vectors(grid[2])
    for m in range(n_used * WIDTH):
        percepts[m] = grid[0] + m * grid[1]
    log_bias(ALONE, x, panel.behaviour, n, scratch.bias)
    decide(panels, panel, scratch, state, n_used, beta)
    for v in range(n_used):
        for j in range(n):
            put(rows, v, SLOPE, j, 0.0)

    result = d_logit = d_variance = every(0.0)
    for v in range(panel.n_vectors):
        stimuli = get(panels.points, panel.points + v, 0)
        start, stop = weigh(stimuli, variance, grid, terms[WEIGHT])
        for j in range(n):
            chance = every(0.0)
            for m in range(start, stop):
                chance += get(terms, WEIGHT, m) * rows[m // WIDTH, CHANCE, j, m % WIDTH]
            put(own_rows, 0, CHANCE, j, chance)
        part, d_part = with_lapses(own_rows, 1, n, every(x[panel.attention]), counts, panel.row + v, out)
        result += part
        if len(dx):
            for m in range(start, stop):
                d_weight = every(0.0)
                for j in range(n):
                    d_weight += get(own_rows, 0, SLOPE, j) * rows[m // WIDTH, CHANCE, j, m % WIDTH]
                    rows[m // WIDTH, SLOPE, j, m % WIDTH] += total(get(own_rows, 0, SLOPE, j) * get(terms, WEIGHT, m))
                put(terms, D_WEIGHT, m, d_weight)
            d_variance += weigh_reverse(stimuli, variance, grid, start, stop, terms[WEIGHT], terms[D_WEIGHT])[1]
            d_logit += d_part
    if len(dx):
        dx[panel.attention] += total(d_logit)
        dx[panel.attention - 1] += total(decide_reverse(panels, panel, scratch, state, n_used, beta))
        noise_variance_reverse(state, noise, total(d_variance))
        log_bias_reverse(ALONE, x, dx, panel.behaviour, n, scratch.bias)
    return np.float64(total(result))
