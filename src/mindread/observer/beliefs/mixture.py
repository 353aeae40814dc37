"""The one hot kernel: the log density of a smoothed Gaussian mixture at many points, and its gradient.

    log f(s) = log Σk wk N(s; μk, Σk + factor · Σn)

A component's gradient is linear in the quadratic features of s, which are (sd, then sd·se for e ≤ d). Its value is
found from s − μ, since in float32 those features would cancel for a narrow component. Lanes run over components while
their terms are made, and over points while those are used. Each forward step is followed by its reverse. Matrices are
lanes with leading axes (i, j), and gradients carry the prefix `d`.

People with few trials would leave most lanes idle, so several can share them, each in a seat (see `runtime.seats`).
Coordinates are then (coordinate, seat), and a mixture's (component, seat) pairs fill one or more vectors c.
"""

import math
from typing import Any

import numpy as np

from mindread.observer.layout import field_rows
from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, Lanes, add, every, exp, get, give, log, put, take
from mindread.runtime.seats import Seats, collect, seat_totals, spread

# The tables of `state[mixture, c]`, each (D, D) lanes. Vectors use row 0, and the log weight uses its first cell.
LOG_WEIGHT, MEAN, ROOT, PARTIAL, SLOPE, COVARIANCE, D_LOG_WEIGHT, D_MEAN, D_COVARIANCE, N_TABLES = range(10)


def quadratic_features(points: np.ndarray) -> np.ndarray:
    """(point, D) to (point, D + D(D+1)/2)."""
    i, j = np.tril_indices(points.shape[1])
    return np.hstack([points, points[:, i] * points[:, j]])


@inner
def _n_vectors(seats: Seats, size: int) -> int:
    """How many vectors `size` components fill. The bounds tell the compiler that one seat needs no loop."""
    return min(max((size * len(seats) + WIDTH - 1) // WIDTH, 1), len(seats))


@inner
def unpack(seats: Seats, x: np.ndarray, mixture: Any, state: np.ndarray) -> None:
    """Turn a mixture's coordinates into log weights, means and covariances, and zero their gradients.

    Σ = L Lᵀ, where Lij = σi zij Πk<j √(1 − zik²) for partial correlations z, and zii = 1.
    """
    n, start, row = state.shape[2], mixture.start * len(seats), mixture.size * len(seats)
    weights = every(0.0)
    for c in range(_n_vectors(seats, mixture.size)):
        weights += exp(take(x, start + c * WIDTH, row - c * WIDTH, -40.0))
    log_total = log(seat_totals(seats, weights))
    for c in range(_n_vectors(seats, mixture.size)):
        own, at, count = state[c], start + c * WIDTH, row - c * WIDTH
        mean, scale, variance, correlation, _ = field_rows(n)
        put(own, LOG_WEIGHT, 0, 0, take(x, at, count, -40.0) - log_total)
        put(own, D_LOG_WEIGHT, 0, 0, 0.0)
        for i in range(n):
            put(own, MEAN, 0, i, take(x, at + (mean + i) * row, count, 0.0))
            put(own, D_MEAN, 0, i, 0.0)
            left = exp((take(x, at + scale * row, count, 0.0) + take(x, at + (variance + i) * row, count, 0.0)) * 0.5)
            for j in range(i):
                half = exp(take(x, at + correlation * row, count, 0.0) * 0.5)
                sech = 2 / (half + 1 / half)
                partial = half * sech - 1
                put(own, PARTIAL, i, j, partial)
                put(own, SLOPE, i, j, left * sech * sech)
                put(own, ROOT, i, j, left * partial)
                left *= sech
                correlation += 1
            put(own, ROOT, i, i, left)
            for j in range(i + 1):
                product = every(0.0)
                for k in range(j + 1):
                    product += get(own, ROOT, i, k) * get(own, ROOT, j, k)
                put(own, COVARIANCE, i, j, product)
                put(own, D_COVARIANCE, i, j, 0.0)


@inner
def unpack_reverse(seats: Seats, dx: np.ndarray, mixture: Any, state: np.ndarray) -> None:
    n, start, row = state.shape[2], mixture.start * len(seats), mixture.size * len(seats)
    d_total = every(0.0)
    for c in range(_n_vectors(seats, mixture.size)):
        d_total += get(state, c, D_LOG_WEIGHT, 0, 0)
    d_total = seat_totals(seats, d_total)
    for c in range(_n_vectors(seats, mixture.size)):
        own, at, count = state[c], start + c * WIDTH, row - c * WIDTH
        mean, scale, variance, correlation, _ = field_rows(n)
        give(dx, at, count, get(own, D_LOG_WEIGHT, 0, 0) - exp(get(own, LOG_WEIGHT, 0, 0)) * d_total)
        d_scale = every(0.0)
        for i in range(n):
            give(dx, at + (mean + i) * row, count, get(own, D_MEAN, 0, i))
            later = every(0.0)  # Σ dLik Lik / 2 over the columns k to the right of j
            for j in range(i, -1, -1):
                d_root = every(0.0)  # dLij / 2
                for k in range(j, n):
                    d_root += get(own, D_COVARIANCE, max(i, k), min(i, k)) * get(own, ROOT, k, j)
                if j < i:
                    d_partial = d_root * get(own, SLOPE, i, j) - get(own, PARTIAL, i, j) * later
                    give(dx, at + (correlation + j) * row, count, d_partial)
                later += d_root * get(own, ROOT, i, j)
            give(dx, at + (variance + i) * row, count, later)
            d_scale += later
            correlation += i
        give(dx, at + scale * row, count, d_scale)


@inner
def smooth(
    seats: Seats,
    size: int,
    state: np.ndarray,
    factor: float,
    noise: np.ndarray,
    precisions: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Find the precisions Λ of the smoothed components, and their `terms` (term, c) for `log_component`."""
    n = state.shape[2]
    for c in range(_n_vectors(seats, size)):
        own, precision = state[c], precisions[c]
        for i in range(n):
            for j in range(i + 1):
                smoothed = get(own, COVARIANCE, i, j) + factor * spread(seats, noise, 0, COVARIANCE, i, j, 0)
                put(precision, i, j, smoothed)
                put(precision, j, i, smoothed)
        constant = get(own, LOG_WEIGHT, 0, 0) - 0.5 * n * math.log(2 * math.pi)
        for k in range(n):  # Gauss-Jordan inversion in place, whose pivots multiply to the determinant
            pivot = np.maximum(get(precision, k, k), 1e-20)
            constant -= 0.5 * log(pivot)
            put(precision, k, k, 1.0)
            for j in range(n):
                put(precision, k, j, get(precision, k, j) / pivot)
            for i in range(n):
                if i != k:
                    multiple = 0 - get(precision, i, k)
                    put(precision, i, k, 0.0)
                    for j in range(n):
                        add(precision, i, j, multiple * get(precision, k, j))
        f = n
        for i in range(n):
            put(terms, i, c, get(own, MEAN, 0, i))
            for j in range(i + 1):
                put(terms, f, c, get(precision, i, j) * (-0.5 if i == j else -1.0))
                f += 1
        put(terms, f, c, constant)


@inner
def smooth_reverse(
    seats: Seats,
    size: int,
    state: np.ndarray,
    factor: float,
    noise: np.ndarray,
    precisions: np.ndarray,
    moments: np.ndarray,
    spare: np.ndarray,
) -> None:
    """From the weighted moments (m1, M2, m0) of the points: dμ = Λ(m1 − m0 μ) and dΣ = (Λ C Λ − m0 Λ)/2.

    C is the second moment about μ.
    """
    n = state.shape[2]
    for c in range(_n_vectors(seats, size)):
        own, precision, count = state[c], precisions[c], get(moments, len(moments) - 1, c)
        add(own, D_LOG_WEIGHT, 0, 0, count)
        f = n
        for i in range(n):
            mean = get(own, MEAN, 0, i)
            offset = get(moments, i, c) - count * mean
            for j in range(n):
                add(own, D_MEAN, 0, j, get(precision, j, i) * offset)
            for j in range(i + 1):
                central = get(moments, f, c) - offset * get(own, MEAN, 0, j) - mean * get(moments, j, c)
                put(spare, i, j, central)
                put(spare, j, i, central)
                f += 1
        for i in range(n):
            for j in range(n):
                product = every(0.0)
                for k in range(n):
                    product += get(precision, i, k) * get(spare, k, j)
                put(spare, n, j, product)
            for j in range(i + 1):
                product = (0 - count) * get(precision, i, j)
                for k in range(n):
                    product += get(spare, n, k) * get(precision, k, j)
                add(own, D_COVARIANCE, i, j, 0.5 * product)
                collect(seats, noise, 0, D_COVARIANCE, i, j, 0, 0.5 * factor * product)


@inner
def log_component(seats: Seats, n: int, points: np.ndarray, terms: np.ndarray, k: int) -> Lanes:
    """At one vector of `points` (feature). The terms are μ, then the factors on (s − μ)i (s − μ)j, then a constant."""
    at, f = k * len(seats), n
    result = spread(seats, terms, n * (n + 3) // 2, 0, at)
    for i in range(n):
        row = every(-0.0)
        for j in range(i + 1):
            row += (get(points, j) - spread(seats, terms, j, 0, at)) * spread(seats, terms, f, 0, at)
            f += 1
        result += (get(points, i) - spread(seats, terms, i, 0, at)) * row
    return result


@inner
def evaluate(
    seats: Seats,
    n: int,
    size: int,
    features: np.ndarray,
    surface: Any,
    terms: np.ndarray,
    values: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Write the log density at the surface's points, which have n features, to `values`.

    `shares` gets each component's unnormalised share of the density, and in its last row their sum.
    """
    for v in range(surface.n_vectors):
        points, out = features[np.uintp(surface.points + v)], surface.values + v
        top = every(-1e30)
        for k in range(size):
            log_density = log_component(seats, n, points, terms, k)
            put(shares, out, k, log_density)
            top = np.maximum(top, log_density)
        density = every(0.0)
        for k in range(size):
            share = exp(get(shares, out, k) - top)
            put(shares, out, k, share)
            density += share
        put(shares, out, size, density)
        put(values, out, top)
    for out in range(surface.values, surface.values + surface.n_vectors):  # apart, so that the slow logs overlap
        add(values, out, log(get(shares, out, size)))


@inner
def evaluate_reverse(
    seats: Seats,
    size: int,
    features: np.ndarray,
    surface: Any,
    moments: np.ndarray,
    d_values: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Sum the features over points, weighted by `d_values` and each component's share, with the plain sum last."""
    n_features, points, values = features.shape[1], surface.points, surface.values
    for v in range(values, values + surface.n_vectors):
        put(d_values, v, get(d_values, v) / get(shares, v, size))
    for f in range(n_features + 1):
        for c in range(_n_vectors(seats, size)):
            put(moments, f, c, 0.0)
    for k in range(size):
        for f in range(0, n_features, 3):  # three sums at once keep the multipliers busy
            g, h = min(f + 1, n_features - 1), min(f + 2, n_features - 1)
            count = first = second = third = every(0.0)
            for v in range(surface.n_vectors):
                weight = get(shares, values + v, k) * get(d_values, values + v)
                count += weight
                first += weight * get(features, points + v, f)
                second += weight * get(features, points + v, g)
                third += weight * get(features, points + v, h)
            collect(seats, moments, f, 0, k * len(seats), first)
            if g > f:
                collect(seats, moments, g, 0, k * len(seats), second)
            if h > g:
                collect(seats, moments, h, 0, k * len(seats), third)
            if f == 0:
                collect(seats, moments, n_features, 0, k * len(seats), count)
