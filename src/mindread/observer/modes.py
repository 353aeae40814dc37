"""The local maxima of mixtures of Gaussians inside the bounds, which are the box from −½ to ½."""

import math
from typing import NamedTuple

import numpy as np

from mindread.runtime.jit import inner, routine

_MOST_STEPS = 300
_SETTLED = 2e-5
_SADDLE_POINTS = 12
_REACH_STEP = 0.01


class Mixtures(NamedTuple):
    """One mixture a draw. Its density is Σk exp(log_heights k − ½ (x − μk)ᵀ Λk (x − μk))."""

    log_heights: np.ndarray
    """(draw, component)"""
    means: np.ndarray
    precisions: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "Mixtures":
        log_heights = np.log(np.maximum(weights, 1e-300)) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
        return cls(*map(np.ascontiguousarray, (log_heights, means, np.linalg.inv(covariances))))


def log_density(mixtures: Mixtures, points: np.ndarray) -> np.ndarray:
    """(draw, point) at each draw's own points (draw, point, feature)."""
    result = np.empty(points.shape[:2])
    _log_densities(mixtures, np.array(points, order="C"), np.empty(mixtures.means.shape[1]), result)
    return result


def modes(mixtures: Mixtures, starts: np.ndarray, dip: float) -> tuple[np.ndarray, np.ndarray]:
    """The maxima (draw, start, feature) that are reached from `starts`, and their log densities (draw, start).

    A maximum counts only if the density falls below `dip` times its height on the straight way to each higher one.
    The others, and the repeats, have a log density of −∞.
    """
    places, heights = np.array(np.clip(starts, -0.5, 0.5), order="C"), np.empty(starts.shape[:2])
    n = starts.shape[2]
    _modes(mixtures, places, math.log(dip), np.empty(mixtures.means.shape[1]), np.empty((n + 1, n)), heights)
    return places, heights


def reach(mixtures: Mixtures, points: np.ndarray, falls: np.ndarray) -> np.ndarray:
    """How far (draw, point, feature) along each feature the log density takes to drop by `falls` (draw,).

    This is the mean of the two sides, or of those on which it drops so far inside the box, and otherwise 1.
    """
    result, terms = np.empty(points.shape), np.empty(mixtures.means.shape[1])
    _reaches(mixtures, np.array(points, order="C"), falls, terms, np.empty(points.shape[2]), result)
    return result


@inner
def _log_density(mixtures: Mixtures, draw: int, point: np.ndarray, shares: np.ndarray) -> float:
    """`shares` gets each component's part of the density, up to a common factor."""
    means, precisions, top = mixtures.means[draw], mixtures.precisions[draw], -math.inf
    for k in range(len(shares)):
        square = 0.0
        for i in range(len(point)):
            for j in range(len(point)):
                square += (point[i] - means[k, i]) * precisions[k, i, j] * (point[j] - means[k, j])
        shares[k] = mixtures.log_heights[draw, k] - square / 2
        top = max(top, shares[k])
    total = 0.0
    for k in range(len(shares)):
        shares[k] = math.exp(shares[k] - top) if shares[k] > top - 25 else 0.0
        total += shares[k]
    return top + math.log(total)


@routine
def _log_densities(mixtures: Mixtures, points: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    for draw in range(len(points)):
        for at in range(points.shape[1]):
            out[draw, at] = _log_density(mixtures, draw, points[draw, at], shares)


@inner
def _climb(mixtures: Mixtures, draw: int, point: np.ndarray, shares: np.ndarray, system: np.ndarray) -> float:
    """Move `point` uphill to a maximum, and return its log density.

    Each step raises the quadratic lower bound −½ Σk share_k (x − μk)ᵀ Λk (x − μk), one feature at a time.
    """
    n, means, precisions = len(point), mixtures.means[draw], mixtures.precisions[draw]
    for _ in range(_MOST_STEPS):
        _log_density(mixtures, draw, point, shares)
        for i in range(n + 1):
            for j in range(n):
                system[i, j] = 0.0
        for k in range(len(shares)):
            for i in range(n if shares[k] > 0 else 0):
                for j in range(n):
                    system[i, j] += shares[k] * precisions[k, i, j]
                    system[n, i] += shares[k] * precisions[k, i, j] * means[k, j]
        moved = 0.0
        for sweep in range(3 * n - 2):
            i = sweep % n
            slope = system[n, i]
            for j in range(n):
                slope -= system[i, j] * point[j]
            new = min(max(point[i] + slope / system[i, i], -0.5), 0.5)
            moved, point[i] = max(moved, abs(new - point[i])), new
        if moved < _SETTLED:
            break
    return _log_density(mixtures, draw, point, shares)


@routine
def _modes(
    mixtures: Mixtures, places: np.ndarray, log_dip: float, shares: np.ndarray, system: np.ndarray, out: np.ndarray
) -> None:
    n_starts, between = places.shape[1], system[0]
    for draw in range(len(places)):
        for at in range(n_starts):
            out[draw, at] = _climb(mixtures, draw, places[draw, at], shares, system)
        for at in range(n_starts):
            for other in range(n_starts):
                if other == at or out[draw, other] < out[draw, at] or out[draw, at] == -math.inf:
                    continue
                is_apart = False
                for step in range(1, _SADDLE_POINTS):
                    for i in range(len(between)):
                        gap = places[draw, other, i] - places[draw, at, i]
                        between[i] = places[draw, at, i] + gap * (step / _SADDLE_POINTS) ** 1.5
                    if _log_density(mixtures, draw, between, shares) < out[draw, at] + log_dip:
                        is_apart = True
                        break
                if not is_apart:
                    out[draw, at] = -math.inf


@routine
def _reaches(
    mixtures: Mixtures, points: np.ndarray, falls: np.ndarray, shares: np.ndarray, moved: np.ndarray, out: np.ndarray
) -> None:
    for draw in range(len(points)):
        for at in range(points.shape[1]):
            start = points[draw, at]
            top = _log_density(mixtures, draw, start, shares)
            for feature in range(len(start)):
                total, n_sides = 0.0, 0
                for side in (-1, 1):
                    for i in range(len(start)):
                        moved[i] = start[i]
                    distance = before = 0.0  # near a peak, the root of the drop is linear in the distance
                    while side * moved[feature] < 0.5:
                        step = min(_REACH_STEP + 0.1 * distance, 0.5 - side * moved[feature])
                        moved[feature] += side * step
                        now = math.sqrt(max(top - _log_density(mixtures, draw, moved, shares), 0.0) / falls[draw])
                        if now >= 1:
                            total, n_sides = total + distance + step * (1 - before) / (now - before), n_sides + 1
                            break
                        distance, before = distance + step, now
                out[draw, at, feature] = total / n_sides if n_sides else 1.0
