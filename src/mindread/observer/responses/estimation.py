"""An estimate of one stimulus, given with motor noise.

    p(r | s) = (1 − κ) · guess(r) + κ ∫ N(m; F(s), σ²) · N(r; ŝ(m) + the trial's bias, σ_motor²) dm

Under the softmax rule ŝ is drawn from the belief to the power β. Responses that were rounded to a step q have q²/12
more variance, and an SD of at least 0.4 q, so that no value can be more than certain. The task's coordinates are log
σ_motor and, for that rule, log β.
"""

import math
from typing import Any

import numpy as np

from mindread.observer.panels import AXIS, D_IMAGE, D_VALUE, IMAGE, POINT, VALUE, Panels, Scratch
from mindread.observer.perception import SOFTMAX
from mindread.observer.percepts.encoding import NARROWEST, encode, encode_reverse
from mindread.observer.percepts.estimate import estimate, estimate_reverse
from mindread.observer.percepts.noise import grid_around, noise_variance, noise_variance_reverse, weigh, weigh_reverse
from mindread.observer.percepts.packets import (
    CENTRE,
    CHANCE,
    D_CHANCE,
    D_WEIGHT,
    FIRST,
    KERNEL,
    PACKET,
    PULL,
    SCALE,
    SECOND,
    STRAIN,
    WEIGHT,
    Z,
    packets,
    packets_reverse,
)
from mindread.observer.responses.lapse import attention
from mindread.observer.responses.trial_bias import set_factors, set_factors_reverse, trial_bias, trial_bias_reverse
from mindread.runtime.jit import inner, routine
from mindread.runtime.lanes import (
    WIDTH,
    Lanes,
    add,
    every,
    exp,
    get,
    load,
    log,
    normal_below,
    normal_density,
    put,
    store,
    total,
    wrap,
)
from mindread.runtime.seats import ALONE

STIMULUS, RESPONSE, GUESS = range(3)
"""The columns of a panel's points."""
DENSITY, BELOW, ERROR, SQUARED_ERROR, FIRST_MEAN, SECOND_MEAN, N_PREDICTIONS = range(7)
"""What is predicted of an attentive response r: its density and distribution function at the given one, the means of
r − s and its square, and those of r (of e^r on a log scale) or, on a circle, of its cosine and its sine."""
_UNTHOUGHT = 1e-7  # a belief


@routine
def estimation(
    panels: Panels,
    number: int,
    counts: np.ndarray,
    scratch: Scratch,
    state: np.ndarray,
    x: np.ndarray,
    dx: np.ndarray,
    out: np.ndarray,
) -> float:
    panel, terms, codes = panels.table[number], scratch.terms, scratch.percepts[0, VALUE]
    noise, is_drawn = panels.noises[panel.noise], panel.rule == SOFTMAX
    variance, beta = noise_variance(state, noise), math.exp(x[panel.behaviour + 1]) if is_drawn else 1.0
    axis = encode(panels, panel, scratch, state, x, variance, 0.0)
    cells = grid_around(panel, codes, variance, 0.0, terms.shape[1])
    estimate(panels, panel, scratch, state, 0, variance, beta, cells, axis)

    motor, least = math.exp(2 * x[panel.behaviour]), max(0.4 * panel.rounding, 1e-4)
    if is_drawn:  # the percepts are the cells' edges, and the estimates are the nodes of the axis
        grid, spread, least = (cells[0] - cells[1] / 2, cells[1], cells[2]), variance, max(least, NARROWEST * axis[1])
        estimates, n_packets = scratch.nodes[AXIS, POINT], axis[2]
        chances, d_chances = terms[CHANCE], terms[D_CHANCE]
    else:
        grid, spread = cells, variance - PACKET * cells[1] ** 2
        estimates, n_packets = scratch.nodes[0, IMAGE], cells[2]
        chances, d_chances = terms[WEIGHT], terms[D_WEIGHT]
    blur = motor + panel.rounding**2 / 12
    packets(scratch, estimates, n_packets, max(blur, least**2), not is_drawn)
    if len(out):
        _means(panel, scratch, n_packets)

    entries, columns = panels.biases.entries[panel.bias : panel.bias_stop], panels.biases.columns
    set_factors(ALONE, x, entries, every(1.0), scratch.factors)
    kappa, lapse = attention(every(x[panel.attention]))
    result = d_logit = d_spread = every(0.0)
    for v in range(panel.n_vectors):
        points, code = panels.points[panel.points + v], load(codes, v * WIDTH)
        start, stop = weigh(code, spread, grid, terms[WEIGHT])
        low, high = _draw(scratch, start, stop) if is_drawn else (start, stop)
        shift = trial_bias(entries, scratch.factors, columns, panel.row + v, 0)
        density = _move(scratch, chances, low, high, get(points, RESPONSE) - shift, panel.n_images > 1)
        whole, count = kappa * density + lapse * get(points, GUESS) + 1e-30, get(counts, panel.row + v, 0)
        result += count * log(whole)
        if len(out):
            put(out, panel.row + v, DENSITY, density)
            _predict(scratch, chances, low, high, points, shift, out[panel.row + v])
            if len(entries):
                _shift_means(panel, shift, out[panel.row + v])
        if len(dx):
            slope = kappa * count / whole
            d_logit += slope * lapse * (density - get(points, GUESS))
            _move_reverse(scratch, chances, d_chances, low, high, slope)
            if len(entries):
                d_shift = slope * _pull(scratch, chances, low, high)
                trial_bias_reverse(entries, scratch.factors, columns, panel.row + v, 0, d_shift)
            if is_drawn:
                _draw_reverse(scratch, start, stop)
            d_code, d_own = weigh_reverse(code, spread, grid, start, stop, terms[WEIGHT], terms[D_WEIGHT])
            store(scratch.percepts[0, D_VALUE], v * WIDTH, d_code)
            d_spread += d_own
    if len(dx):
        d_blur = packets_reverse(scratch, estimates, scratch.nodes[0, D_IMAGE], n_packets, not is_drawn)
        d_variance, d_log_beta = estimate_reverse(panels, panel, scratch, state, 0, variance, beta, cells, axis)
        encode_reverse(panels, panel, scratch, state, dx, axis, 0.0)
        noise_variance_reverse(state, noise, d_variance + total(d_spread))
        set_factors_reverse(ALONE, x, dx, entries, every(1.0), scratch.factors)
        dx[panel.attention] += total(d_logit)
        if blur > least**2:
            dx[panel.behaviour] += 2 * motor * d_blur
        if is_drawn:
            dx[panel.behaviour + 1] += d_log_beta
    return np.float64(total(result))


@inner
def _move(scratch: Scratch, chances: np.ndarray, low: int, high: int, responses: Lanes, is_circular: bool) -> Lanes:
    """The density of the responses, from the chance of each packet of estimates."""
    density, centres, scales = every(0.0), scratch.packets[CENTRE], scratch.packets[SCALE]
    for j in range(np.uintp(low), np.uintp(high)):
        z = (wrap(responses - centres[j]) if is_circular else responses - centres[j]) * scales[j]
        height = normal_density(z) * scales[j]
        put(scratch.terms, Z, j, z)
        put(scratch.terms, KERNEL, j, height)
        density += get(chances, j) * height
    return density


@inner
def _move_reverse(
    scratch: Scratch, chances: np.ndarray, d_chances: np.ndarray, low: int, high: int, slope: Lanes
) -> None:
    for j in range(low, high):
        d_chance, z = slope * get(scratch.terms, KERNEL, j), get(scratch.terms, Z, j)
        share = d_chance * get(chances, j)
        put(d_chances, j, d_chance)
        add(scratch.terms, PULL, j, share * z)
        add(scratch.terms, STRAIN, j, share * (z * z - 1))


@inner
def _pull(scratch: Scratch, chances: np.ndarray, low: int, high: int) -> Lanes:
    """The slope of the density in a shift of all the estimates."""
    pull = every(0.0)
    for j in range(low, high):
        pull += get(chances, j) * get(scratch.terms, KERNEL, j) * get(scratch.terms, Z, j) * scratch.packets[SCALE, j]
    return pull


@inner
def _draw(scratch: Scratch, start: int, stop: int) -> tuple[int, int]:
    """From the WEIGHT of each percept to the CHANCE of drawing each node of the axis. Return the nodes' range."""
    spans, low, high = scratch.spans[0], len(scratch.terms[CHANCE]), 0
    for v in range(start // WIDTH, (stop + WIDTH - 1) // WIDTH):
        low, high = min(low, spans[v, 0]), max(high, spans[v, 1])
    for j in range(low, high):
        put(scratch.terms, CHANCE, j, 0.0)
    for m in range(start, stop):
        beliefs, weight = scratch.beliefs[0, VALUE, m // WIDTH], get(scratch.terms, WEIGHT, m)
        for j in range(np.uintp(spans[m // WIDTH, 0]), np.uintp(spans[m // WIDTH, 1])):
            if beliefs[j, m % WIDTH] > _UNTHOUGHT:
                add(scratch.terms, CHANCE, j, weight * beliefs[j, m % WIDTH])
    return min(low, high), high


@inner
def _draw_reverse(scratch: Scratch, start: int, stop: int) -> None:
    spans = scratch.spans[0]
    for m in range(start, stop):
        beliefs, d_beliefs = scratch.beliefs[0, VALUE, m // WIDTH], scratch.beliefs[0, D_VALUE, m // WIDTH]
        weight, d_weight = get(scratch.terms, WEIGHT, m), every(0.0)
        for j in range(np.uintp(spans[m // WIDTH, 0]), np.uintp(spans[m // WIDTH, 1])):
            if beliefs[j, m % WIDTH] > _UNTHOUGHT:
                d_weight += get(scratch.terms, D_CHANCE, j) * beliefs[j, m % WIDTH]
                d_beliefs[j, m % WIDTH] += total(weight * get(scratch.terms, D_CHANCE, j))
        put(scratch.terms, D_WEIGHT, m, d_weight)


@inner
def _means(panel: Any, scratch: Scratch, n: int) -> None:
    """Each packet's part in FIRST_MEAN and SECOND_MEAN."""
    for j in range(n):
        centre, variance = scratch.packets[CENTRE, j], 1 / scratch.packets[SCALE, j] ** 2
        first, second = float(centre), 0.0
        if panel.n_images > 1:
            length = math.exp(-2 * math.pi**2 * variance)
            first, second = length * math.cos(2 * math.pi * centre), length * math.sin(2 * math.pi * centre)
        elif panel.stretch:
            first = math.exp(min(panel.stretch * centre + panel.stretch**2 * variance / 2, 60.0))
        scratch.packets[FIRST, j], scratch.packets[SECOND, j] = first, second


@inner
def _predict(
    scratch: Scratch, chances: np.ndarray, low: int, high: int, points: np.ndarray, shift: Lanes, out: np.ndarray
) -> None:
    below = error = square = first = second = every(0.0)
    for j in range(low, high):
        chance, centre, scale = get(chances, j), scratch.packets[CENTRE, j], scratch.packets[SCALE, j]
        z, offset = (get(points, RESPONSE) - shift - centre) * scale, centre + shift - get(points, STIMULUS)
        below += chance * normal_below(z, normal_density(z))
        error += chance * offset
        square += chance * (offset * offset + 1 / (scale * scale))
        first += chance * scratch.packets[FIRST, j]
        second += chance * scratch.packets[SECOND, j]
    put(out, BELOW, below)
    put(out, ERROR, error)
    put(out, SQUARED_ERROR, square)
    put(out, FIRST_MEAN, first)
    put(out, SECOND_MEAN, second)


@inner
def _shift_means(panel: Any, shift: Lanes, out: np.ndarray) -> None:
    first, second = get(out, FIRST_MEAN), get(out, SECOND_MEAN)
    if panel.n_images > 1:
        put(out, FIRST_MEAN, shift)  # to take its lanes one at a time
        for lane in range(WIDTH):
            angle = 2 * math.pi * out[FIRST_MEAN, lane]
            out[FIRST_MEAN, lane], out[SECOND_MEAN, lane] = math.cos(angle), math.sin(angle)
        cosine, sine = get(out, FIRST_MEAN), get(out, SECOND_MEAN)
        put(out, FIRST_MEAN, first * cosine - second * sine)
        put(out, SECOND_MEAN, second * cosine + first * sine)
    else:
        put(out, FIRST_MEAN, first * exp(shift * panel.stretch) if panel.stretch else first + shift)
