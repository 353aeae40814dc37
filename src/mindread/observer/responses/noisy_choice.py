"""A choice about several stimuli, averaged over a fixed set of samples of their percepts.

One sample with no error gives exact percepts that each have their own believed noise. A choice about one stimulus comes
here if its trials have biases of their own, since they cannot then share their decisions.
"""

import math
from functools import cache
from itertools import product

import numpy as np
from scipy.special import ndtri

from mindread.observer.panels import D_VALUE, VALUE, Panels, Scratch
from mindread.observer.percepts.noise import noise_variance, noise_variance_reverse
from mindread.observer.responses.evidence import decide, decide_reverse
from mindread.observer.responses.lapse import with_lapses
from mindread.observer.responses.prior_bias import D_LOG_BIAS, LOG_BIAS, log_bias, log_bias_reverse
from mindread.observer.responses.softmax import CHANCE, SLOPE
from mindread.observer.responses.trial_bias import set_factors, set_factors_reverse, trial_bias, trial_bias_reverse
from mindread.observer.truncation import spread_points
from mindread.runtime.jit import routine
from mindread.runtime.lanes import WIDTH, add, every, exp, get, load, put, store, total
from mindread.runtime.seats import ALONE

_SPACING, _RADIUS = 0.8, 3.5  # of the lattice for two stimuli, in SDs
_N_SAMPLES = 256


@cache
def samples(n_stimuli: int, is_noisy: bool) -> np.ndarray:
    """(sample, 1 + stimulus) weights, and errors with a mean of 0 and a covariance of 1.

    One stimulus has a grid, and two have a hexagonal lattice. Decisions turn mostly on their difference, so no
    row of the lattice lies across that direction. More have evenly spread quantiles, in opposite pairs.
    """
    if not is_noisy:
        return np.eye(1, 1 + n_stimuli)
    if n_stimuli == 1:
        errors = np.linspace(-4, 4, 25)[:, None]
        weights = np.exp(-(errors[:, 0] ** 2) / 2)
    elif n_stimuli == 2:
        steps = np.array(list(product(range(-6, 7), repeat=2))) @ [1, np.exp(1j * np.pi / 3)]
        points = _SPACING * steps[np.abs(steps) * _SPACING < _RADIUS] * np.exp(1j * np.radians(-45 + 11))
        errors, weights = np.column_stack([points.real, points.imag]), np.exp(-(np.abs(points) ** 2) / 2)
    else:
        errors = ndtri(spread_points(_N_SAMPLES // 2, n_stimuli))
        errors, weights = np.vstack([errors, -errors]), np.ones(_N_SAMPLES)
    weights /= weights.sum()
    variances, axes = np.linalg.eigh((errors.T * weights) @ errors)
    return np.column_stack([weights, errors @ (axes / np.sqrt(variances)) @ axes.T])


@routine
def noisy_choice(
    panels: Panels,
    number: int,
    counts: np.ndarray,
    scratch: Scratch,
    state: np.ndarray,
    x: np.ndarray,
    dx: np.ndarray,
    out: np.ndarray,
) -> float:
    panel, rows, own_rows, percepts = panels.table[number], scratch.rows, scratch.trial_rows, scratch.percepts
    n, noises, errors = (
        panel.n_responses,
        panels.noises[panel.noise :],
        panels.samples[panel.sample : panel.sample_stop],
    )
    beta, result = exp(every(x[panel.attention - 1])), every(0.0)
    entries, columns = panels.biases.entries[panel.bias : panel.bias_stop], panels.biases.columns
    set_factors(ALONE, x, entries, 1 / beta, scratch.factors)
    for v in range(panel.n_vectors):
        if v == 0 or len(entries):
            log_bias(ALONE, x, panel.behaviour, n, scratch.bias)
            for j in range(n - 1):
                add(scratch.bias, LOG_BIAS, j, trial_bias(entries, scratch.factors, columns, panel.row + v, j))
        for i in range(panel.n_stimuli):
            stimuli, sd = get(panels.points, panel.points + v, i), math.sqrt(noise_variance(state, noises[i]))
            for q in range(len(errors)):
                store(percepts[i, VALUE], q * WIDTH, stimuli + sd * errors[q, 1 + i])
        decide(panels, panel, scratch, state, len(errors), beta)
        for j in range(n):
            chance = every(0.0)
            for q in range(len(errors)):
                chance += get(rows, q, CHANCE, j) * errors[q, 0]
            put(own_rows, 0, CHANCE, j, chance)
        part, d_logit = with_lapses(own_rows, 1, n, every(x[panel.attention]), counts, panel.row + v, out)
        result += part
        if len(dx):
            for q in range(len(errors)):
                for j in range(n):
                    put(rows, q, SLOPE, j, get(own_rows, 0, SLOPE, j) * errors[q, 0])
            dx[panel.attention] += total(d_logit)
            dx[panel.attention - 1] += total(decide_reverse(panels, panel, scratch, state, len(errors), beta))
            for i in range(panel.n_stimuli):
                d_sd = every(0.0)
                for q in range(len(errors)):
                    d_sd += load(percepts[i, D_VALUE], q * WIDTH) * errors[q, 1 + i]
                noise_variance_reverse(
                    state, noises[i], 0.5 * total(d_sd) / math.sqrt(noise_variance(state, noises[i]))
                )
            if v == panel.n_vectors - 1 or len(entries):
                for j in range(n - 1):
                    slope = get(scratch.bias, D_LOG_BIAS, j)
                    trial_bias_reverse(entries, scratch.factors, columns, panel.row + v, j, slope)
                log_bias_reverse(ALONE, x, dx, panel.behaviour, n, scratch.bias)
    if len(dx):
        dx[panel.attention - 1] -= total(set_factors_reverse(ALONE, x, dx, entries, 1 / beta, scratch.factors))
    return np.float64(total(result))
