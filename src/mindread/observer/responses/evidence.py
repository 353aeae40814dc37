"""The decision among hypotheses about percepts of one feature, each with its own noise σi².

A source seen as the percepts mi, whose mean weighted by precision is m̄ with variance v, has the likelihood

    √(2πv) · Πi N(mi; m̄, σi²) · Σk wk N(m̄; μk, σk² + v)
"""

import math
from typing import Any

import numpy as np

from mindread.observer.beliefs.profile import profile, profile_reverse
from mindread.observer.panels import D_LOG_DENSITY, D_POINT, D_VALUE, LOG_DENSITY, POINT, VALUE, Panels, Scratch
from mindread.observer.percepts.noise import noise_variance, noise_variance_reverse
from mindread.observer.responses.prior_bias import LOG_BIAS
from mindread.observer.responses.softmax import EVIDENCE, SLOPE, softmax, softmax_reverse
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, Lanes, add, every, get, load, put, store, total, wrap


@inner
def _variance(panels: Panels, panel: Any, state: np.ndarray, i: int) -> float:
    return noise_variance(state, panels.noises[panel.noise + i])


@inner
def _pooled_variance(panels: Panels, panel: Any, state: np.ndarray, source: Any) -> float:
    precision = 0.0
    for i in range(panel.n_stimuli):
        if source.stimuli >> i & 1:
            precision += 1 / _variance(panels, panel, state, i)
    return 1 / precision


@inner
def _gap(panel: Any, scratch: Scratch, i: int, slot: int, v: int) -> Lanes:
    """From a slot's POINT to stimulus i's percept, the short way round."""
    gap = load(scratch.percepts[i, VALUE], v * WIDTH) - load(scratch.nodes[slot, POINT], v * WIDTH)
    return wrap(gap) if panel.n_images > 1 else gap


@inner
def decide(panels: Panels, panel: Any, scratch: Scratch, state: np.ndarray, n: int, beta: Lanes) -> None:
    """From n vectors of `percepts` to the CHANCE of each response in `rows`."""
    for v in range(n):
        for j in range(panel.n_responses):
            put(scratch.rows, v, EVIDENCE, j, get(scratch.bias, LOG_BIAS, j))
    for slot in range(panel.source_stop - panel.source):
        source, means, precision = panels.sources[panel.source + slot], scratch.nodes[slot, POINT], 0.0
        for i in range(panel.n_stimuli):  # a running mean
            if source.stimuli >> i & 1:
                own = 1 / _variance(panels, panel, state, i)
                for v in range(n):
                    if precision:
                        mean = load(means, v * WIDTH) + _gap(panel, scratch, i, slot, v) * (own / (own + precision))
                    else:
                        mean = load(scratch.percepts[i, VALUE], v * WIDTH)
                    store(means, v * WIDTH, mean)
                precision += own
        profile(scratch, slot, n, state, source, panel.n_images, 1 / precision, 0.0)
        logs, constant = scratch.nodes[slot, LOG_DENSITY], 0.5 * math.log(2 * math.pi / precision)
        for i in range(panel.n_stimuli):
            if source.stimuli >> i & 1:
                variance = _variance(panels, panel, state, i)
                constant -= 0.5 * math.log(2 * math.pi * variance)
                for v in range(n):
                    gap = _gap(panel, scratch, i, slot, v)
                    store(logs, v * WIDTH, load(logs, v * WIDTH) - gap * gap * (0.5 / variance))
        for j in range(panel.n_responses):
            for v in range(n if source.hypotheses >> j & 1 else 0):
                add(scratch.rows, v, EVIDENCE, j, load(logs, v * WIDTH) + constant)
    softmax(scratch.rows, n, panel.n_responses, beta)


@inner
def decide_reverse(panels: Panels, panel: Any, scratch: Scratch, state: np.ndarray, n: int, beta: Lanes) -> Lanes:
    """From the SLOPE of each CHANCE to those of the percepts, the mixtures and the noise. Return that of log β."""
    d_log_beta = softmax_reverse(scratch.rows, n, panel.n_responses, beta, scratch.bias)
    for i in range(panel.n_stimuli):
        for v in range(n):
            store(scratch.percepts[i, D_VALUE], v * WIDTH, 0.0)
    for slot in range(panel.source_stop - panel.source):
        source, nodes = panels.sources[panel.source + slot], scratch.nodes[slot]
        for v in range(n):
            slope = every(0.0)
            for j in range(panel.n_responses):
                if source.hypotheses >> j & 1:
                    slope += get(scratch.rows, v, SLOPE, j)
            store(nodes[D_LOG_DENSITY], v * WIDTH, slope)
            store(nodes[LOG_DENSITY], v * WIDTH, slope)  # a copy, since the next step uses up the first
        pooled = _pooled_variance(panels, panel, state, source)
        d_pooled = profile_reverse(scratch, slot, n, state, source, panel.n_images, pooled, 0.0)
        for i in range(panel.n_stimuli):
            if source.stimuli >> i & 1:
                precision, d_percepts = 1 / _variance(panels, panel, state, i), scratch.percepts[i, D_VALUE]
                share, d_variance = pooled * precision, every(0.0)
                for v in range(n):
                    slope, pull = load(nodes[LOG_DENSITY], v * WIDTH), _gap(panel, scratch, i, slot, v) * precision
                    d_mean = load(nodes[D_POINT], v * WIDTH) * share
                    store(d_percepts, v * WIDTH, load(d_percepts, v * WIDTH) + d_mean - slope * pull)
                    d_variance += 0.5 * slope * (pull * pull + (share - 1) * precision) - d_mean * pull
                noise_variance_reverse(state, panels.noises[panel.noise + i], total(d_variance) + d_pooled * share**2)
    return d_log_beta
