"""Drift: a random walk of an observer's coordinates over the stretches into which their trials are cut.

The walk is written as its cosine series, whose terms are independent under the prior and nearly so under the posterior:

    x(s) = x + τ · size · Σk zk · √2 cos(πk (s + ½)/S) / k,    k = 1 … S − 1

So the waves are columns of the design matrix, x is the mean over the stretches, and the walk vanishes with τ. Each
condition has a walk that its people share, and each person in it has their own. The stretches of one unit fill one
vector of lanes.
"""

import math
from typing import Any

import numpy as np

from mindread.runtime.jit import inner
from mindread.runtime.lanes import WIDTH, every, get, put, total
from mindread.runtime.seats import Seats, add_scaled

MOST_STRETCHES = WIDTH
# A walk moves `n_targets` adjacent coordinates. Its z start at θ[z], with `n_waves` for each condition or, if it is
# `own`, each unit. Walks that move the same coordinates have the same `move`, and follow each other. Unless
# `divisor` is negative, a walk is divided by e to that coordinate: log β, so that a bias drifts in log odds.
WALK = np.dtype(
    [
        *((name, np.int32) for name in ("target", "n_targets", "z", "n_waves", "kind", "own", "move", "divisor")),
        ("size", np.float32),
    ]
)


def cosines(n_stretches: int) -> np.ndarray:
    """(wave, stretch)"""
    order = np.arange(1, n_stretches)[:, None]
    return np.sqrt(2) * np.cos(np.pi * order * (np.arange(n_stretches) + 0.5) / n_stretches) / order


def waves_of(walks: np.ndarray) -> np.ndarray:
    """(4, amplitude) the first coordinate that each of the `amplitudes` moves, how many, its k, and its divisor."""
    moves = walks[np.unique(walks["move"], return_index=True)[1]]
    rows = [
        (move["target"], move["n_targets"], k + 1, move["divisor"]) for move in moves for k in range(move["n_waves"])
    ]
    return np.array(rows, np.int32).reshape(-1, 4).T


def amplitudes(walks: np.ndarray, spreads: np.ndarray, thetas: np.ndarray, condition: int, unit: int) -> np.ndarray:
    """(draw, wave of each move) τ · size · z, of a condition and, unless it is negative, of one of its units."""
    orders = waves_of(walks)[2]
    result, starts = np.zeros((len(thetas), len(orders)), np.float32), np.flatnonzero(orders == 1)
    for walk in walks if unit >= 0 else walks[walks["own"] == 0]:
        first = walk["z"] + (unit if walk["own"] else condition) * walk["n_waves"]
        z = thetas[:, first : first + walk["n_waves"]]
        result[:, starts[walk["move"]] :][:, : walk["n_waves"]] += spreads[:, [walk["kind"]]] * walk["size"] * z
    return result


@inner
def take_walks(
    walks: np.ndarray,
    waves: np.ndarray,
    owners: tuple[int, int],
    theta: np.ndarray,
    spreads: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Fill `paths` (move, stretch) for `owners`, a condition and one of its units."""
    for move in range(len(paths)):
        put(paths, move, 0.0)
    for at in range(len(walks)):
        walk, path = walks[at], every(0.0)
        first = walk.z + owners[walk.own] * walk.n_waves
        for k in range(walk.n_waves):
            path += get(waves, k) * theta[first + k]
        put(paths, walk.move, get(paths, walk.move) + path * (walk.size * spreads[walk.kind]))


@inner
def take_walks_reverse(
    walks: np.ndarray,
    waves: np.ndarray,
    owners: tuple[int, int],
    d_theta: np.ndarray,
    spreads: np.ndarray,
    d_paths: np.ndarray,
) -> None:
    """This uses up `d_paths`, which are left at 0."""
    for at in range(len(walks)):
        walk = walks[at]
        first = walk.z + owners[walk.own] * walk.n_waves
        slopes = get(d_paths, walk.move) * (walk.size * spreads[walk.kind])
        for k in range(walk.n_waves):
            d_theta[first + k] += total(get(waves, k) * slopes)
    for move in range(len(d_paths)):
        put(d_paths, move, 0.0)


@inner
def _gain(walk: Any, seats: Seats, x: np.ndarray) -> float:
    return math.exp(-x[walk.divisor * len(seats)]) if walk.divisor >= 0 else 1.0


@inner
def add_paths(walks: np.ndarray, seats: Seats, first: int, count: int, paths: np.ndarray, x: np.ndarray) -> None:
    """Add to x (coordinate, seat) where the walks stand in `count` stretches from `first` on."""
    for at in range(len(walks)):
        walk = walks[at]
        if at == 0 or walk.move != walks[at - 1].move:
            for target in range(walk.target, walk.target + walk.n_targets):
                add_scaled(seats, count, x, target * len(seats), _gain(walk, seats, x), paths[walk.move], first)


@inner
def add_paths_reverse(
    walks: np.ndarray, seats: Seats, first: int, paths: np.ndarray, d_paths: np.ndarray, x: np.ndarray, dx: np.ndarray
) -> None:
    """Seats that are not in use must have slopes of 0."""
    for at in range(len(walks)):
        walk = walks[at]
        if at == 0 or walk.move != walks[at - 1].move:
            path, slopes, gain = paths[walk.move, first:], d_paths[walk.move, first:], _gain(walk, seats, x)
            for target in range(walk.target, walk.target + walk.n_targets):
                for seat in range(len(seats)):
                    slopes[seat] += gain * dx[np.uintp(target * len(seats) + seat)]
                for seat in range(len(seats) if walk.divisor >= 0 else 0):
                    dx[walk.divisor * len(seats) + seat] -= gain * path[seat] * dx[target * len(seats) + seat]
