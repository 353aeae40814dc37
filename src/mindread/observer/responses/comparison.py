"""Which of two stimuli is the larger.

    P(first) = (1 − κ)/2 + κ · P(ŝ1(m1) > ŝ2(m2)),    m1 ~ N(F(s1 + bias), σ1²),  m2 ~ N(F(s2), σ2²)

ŝ rises with m, so each percept of one stimulus is matched by one percept of the other, and the probability is a single
integral. It runs over the noisier stimulus, whose match moves the more slowly. With equal noise a percept is its own
match, and P drops out. The task's first coordinate is the bias. A trial's own bias is added to F(s1 + bias).
"""

import numpy as np

from mindread.observer.panels import D_IMAGE, D_VALUE, IMAGE, VALUE, Grid, Panels, Scratch
from mindread.observer.percepts.encoding import encode, encode_reverse
from mindread.observer.percepts.estimate import estimate, estimate_reverse
from mindread.observer.percepts.noise import grid_around, noise_variance, noise_variance_reverse, weigh, weigh_reverse
from mindread.observer.percepts.packets import (
    CENTRE,
    D_EDGE,
    D_WEIGHT,
    EDGE,
    KERNEL,
    PACKET,
    PLACE,
    PULL,
    SCALE,
    STRAIN,
    WEIGHT,
    Z,
    packets,
    packets_reverse,
)
from mindread.observer.responses.lapse import with_lapses
from mindread.observer.responses.softmax import CHANCE, SLOPE
from mindread.observer.responses.trial_bias import set_factors, set_factors_reverse, trial_bias, trial_bias_reverse
from mindread.runtime.jit import inner, routine
from mindread.runtime.lanes import WIDTH, Lanes, add, every, get, load, normal_below, normal_density, put, store, total
from mindread.runtime.seats import ALONE

_LEAST_RISE = 1e-7


@routine
def comparison(
    panels: Panels,
    number: int,
    counts: np.ndarray,
    scratch: Scratch,
    state: np.ndarray,
    x: np.ndarray,
    dx: np.ndarray,
    out: np.ndarray,
) -> float:
    panel, terms, codes, rows = panels.table[number], scratch.terms, scratch.percepts, scratch.trial_rows
    noises, bias = panels.noises[panel.noise :], x[panel.behaviour]
    variances = noise_variance(state, noises[0]), noise_variance(state, noises[1])
    own = int(variances[1] > variances[0])
    other, is_equal = 1 - own, noises[0] == noises[1]
    axis = encode(panels, panel, scratch, state, x, variances[other], bias)
    entries, columns = panels.biases.entries[panel.bias : panel.bias_stop], panels.biases.columns
    set_factors(ALONE, x, entries, every(1.0), scratch.factors)
    for v in range(panel.n_vectors if len(entries) else 0):
        shift = trial_bias(entries, scratch.factors, columns, panel.row + v, 0)
        store(codes[0, VALUE], v * WIDTH, load(codes[0, VALUE], v * WIDTH) + shift)
    grid = grid_around(panel, codes[own, VALUE], variances[own], 0.0, terms.shape[1])
    others = grid_around(panel, codes[other, VALUE], variances[other], 3 * grid[1], terms.shape[1])
    for i in range(0 if is_equal else 2):
        estimate(panels, panel, scratch, state, i, variances[i], 1.0, grid if i == own else others, axis)
    _match(scratch, own, grid, others, is_equal)
    packets(scratch, scratch.packets[EDGE], grid[2], variances[other], True)

    spread, logit = variances[own] - PACKET * grid[1] ** 2, every(x[panel.attention])
    result = d_logit = d_spread = every(0.0)
    for v in range(panel.n_vectors):
        code = load(codes[own, VALUE], v * WIDTH)
        start, stop = weigh(code, spread, grid, terms[WEIGHT])
        larger, smaller = _exceed(scratch, start, stop, load(codes[other, VALUE], v * WIDTH))
        put(rows, 0, CHANCE, own, larger)
        put(rows, 0, CHANCE, other, smaller)
        part, d_part = with_lapses(rows, 1, 2, logit, counts, panel.row + v, out)
        result += part
        if len(dx):
            d_rival = _exceed_reverse(scratch, start, stop, get(rows, 0, SLOPE, own), get(rows, 0, SLOPE, other))
            d_code, d_own = weigh_reverse(code, spread, grid, start, stop, terms[WEIGHT], terms[D_WEIGHT])
            store(codes[own, D_VALUE], v * WIDTH, d_code)
            store(codes[other, D_VALUE], v * WIDTH, d_rival)
            trial_bias_reverse(entries, scratch.factors, columns, panel.row + v, 0, d_rival if own else d_code)
            d_spread += d_own
            d_logit += d_part
    if len(dx):
        d_variance = packets_reverse(scratch, scratch.packets[EDGE], scratch.packets[D_EDGE], grid[2], True)
        noise_variance_reverse(state, noises[other], d_variance)
        noise_variance_reverse(state, noises[own], total(d_spread))
        if not is_equal:
            _match_reverse(scratch, own, grid, others)
        for i in range(0 if is_equal else 2):
            cells = grid if i == own else others
            d_variance = estimate_reverse(panels, panel, scratch, state, i, variances[i], 1.0, cells, axis)[0]
            noise_variance_reverse(state, noises[i], d_variance)
        dx[panel.behaviour] += encode_reverse(panels, panel, scratch, state, dx, axis, bias)
        set_factors_reverse(ALONE, x, dx, entries, every(1.0), scratch.factors)
        dx[panel.attention] += total(d_logit)
    return np.float64(total(result))


@inner
def _match(scratch: Scratch, own: int, grid: Grid, others: Grid, is_equal: bool) -> None:
    """For each edge of the grid, write to EDGE the other stimulus's percept that gives the same estimate."""
    ours, theirs, table, k = scratch.nodes[own, IMAGE], scratch.nodes[1 - own, IMAGE], scratch.packets, 0
    for j in range(grid[2] + 1):
        table[D_EDGE, j] = 0.0
        if is_equal:
            table[EDGE, j] = grid[0] + (j - 0.5) * grid[1]
            continue
        while k < others[2] - 1 and theirs[k + 1] < ours[j]:
            k += 1
        part = min(max((ours[j] - theirs[k]) / max(theirs[k + 1] - theirs[k], _LEAST_RISE), 0.0), 1.0)
        table[PLACE, j], table[EDGE, j] = k, others[0] + (k + part - 0.5) * others[1]


@inner
def _match_reverse(scratch: Scratch, own: int, grid: Grid, others: Grid) -> None:
    ours, theirs = scratch.nodes[own], scratch.nodes[1 - own]
    for j in range(grid[2] + 1):
        k = int(scratch.packets[PLACE, j])
        rise = max(theirs[IMAGE, k + 1] - theirs[IMAGE, k], _LEAST_RISE)
        part, slope = (ours[IMAGE, j] - theirs[IMAGE, k]) / rise, scratch.packets[D_EDGE, j] * others[1] / rise
        if 0 <= part <= 1:
            ours[D_IMAGE, j] += slope
            theirs[D_IMAGE, k] -= slope * (1 - part)
            theirs[D_IMAGE, k + 1] -= slope * part


@inner
def _exceed(scratch: Scratch, start: int, stop: int, rivals: Lanes) -> tuple[Lanes, Lanes]:
    """The chances that the match lies above the percept of the other stimulus, whose codes these are, and below."""
    larger = smaller = every(0.0)
    for j in range(np.uintp(start), np.uintp(stop)):
        z = (scratch.packets[CENTRE, j] - rivals) * scratch.packets[SCALE, j]
        chance = normal_below(z, normal_density(z))
        put(scratch.terms, Z, j, z)
        put(scratch.terms, KERNEL, j, chance)
        larger += get(scratch.terms, WEIGHT, j) * chance
        smaller += get(scratch.terms, WEIGHT, j) * (1 - chance)
    return larger, smaller


@inner
def _exceed_reverse(scratch: Scratch, start: int, stop: int, d_larger: Lanes, d_smaller: Lanes) -> Lanes:
    d_rivals = every(0.0)
    for j in range(np.uintp(start), np.uintp(stop)):
        z = get(scratch.terms, Z, j)
        d_z = (d_larger - d_smaller) * get(scratch.terms, WEIGHT, j) * normal_density(z)
        put(scratch.terms, D_WEIGHT, j, d_smaller + (d_larger - d_smaller) * get(scratch.terms, KERNEL, j))
        add(scratch.terms, PULL, j, d_z)
        add(scratch.terms, STRAIN, j, 0 - d_z * z)
        d_rivals -= d_z * scratch.packets[SCALE, j]
    return d_rivals
