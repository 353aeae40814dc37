"""Isokinetic trajectories: the gradient turns the momentum, and never changes its length (Robnik et al. 2025).

A Hamiltonian trajectory keeps its energy, so its log density can change only a little. These have no such limit, and
cannot gather speed on a steep slope.
"""

import math
from typing import Any

import numpy as np

from mindread.runtime.jit import inner
from mindread.runtime.linking import pair_at
from mindread.sampling.state import STEPS, Chain, Linked, Scratch, copy

_LATENT_MEMORY = 6.0  # the mean time between fresh momenta for latent coordinates, whose period is about 2π
_DIVERGENT_ERROR = 1000.0  # as in Stan


@inner
def leapfrog(
    target: Linked,
    chain: Chain,
    rung: int,
    start: float,
    length: float,
    rng: np.random.Generator,
    scratch: Scratch,
    statistics: Any,
) -> tuple[float, float, float]:
    """Take about `length` leapfrog steps from a rung's position, whose tempered log density is `start`.

    Return the chance of accepting the end, and its log prior and log likelihood, all by the guide. `scratch` has the
    start's gradient, and gets the end's position and gradient. Rung 0 fills `statistics`.

    Latent coordinates get fresh momenta at random times, and the trajectory is accepted on its integration error alone
    (Riou-Durand and Vogrinc 2022). Thousands of them that keep swinging act as a stiff spring on whatever sets their
    frequencies, such as the spread between people.
    """
    power, scale, ridges, runs = chain.power[rung], chain.scale[rung], chain.ridges[rung], target.runs
    # Steps of random size get through narrow places, and trajectories of random length do not resonate.
    step, n_steps = chain.step[rung] * (1 - rng.random() ** 2 * 0.8), 1 + int(length * (0.5 + rng.random()))
    copy(chain.position[rung], scratch.position)
    copy(scratch.start_gradient, scratch.gradient)
    momentum, square = scratch.momentum, 0.0
    for at in range(len(momentum)):
        momentum[at] = rng.standard_normal()
        square += momentum[at] ** 2
    latent = momentum[len(momentum) - (len(scratch.position) - target.first_latent) :]
    speed, work, kick, n_taken = math.sqrt(square), start, step / 2, 0
    while True:
        work += _turn_and_move(runs, scale, ridges, speed, kick, step, scratch)
        prior, likelihood = pair_at(target.log_density, target.guide, scratch.position, power, scratch.gradient)
        n_taken, kick = n_taken + 1, step
        if not work - prior - power * likelihood < _DIVERGENT_ERROR:
            break
        if n_taken == n_steps or (len(latent) and rng.random() < step / _LATENT_MEMORY):
            kick = step / 2
            work += _turn_and_move(runs, scale, ridges, speed, kick, 0.0, scratch)
            if n_taken == n_steps:
                break
            _redirect(latent, rng)
    chain.record[rung, STEPS] += n_taken
    error = work - prior - power * likelihood
    diverged = not abs(error) < math.inf or error >= _DIVERGENT_ERROR
    acceptance = 0.0 if diverged else math.exp(min(-error, 0.0))
    if rung == 0:
        statistics.energy, statistics.acceptance_rate, statistics.step_size = square / 2 - start, acceptance, step
        statistics.n_steps, statistics.diverging = n_taken, diverged
    return acceptance, prior, likelihood


@inner
def _turn_and_move(
    runs: np.ndarray, scale: np.ndarray, ridges: np.ndarray, speed: float, kick: float, step: float, scratch: Scratch
) -> float:
    """Turn the momentum by the gradient for the time `kick`, and follow it for `step`. Return the work done."""
    position, gradient, momentum, pooled = scratch.position, scratch.gradient, scratch.momentum, scratch.pooled
    square, along = _force(runs, scale, ridges, scratch)
    kept, added, work = _turn(square, along, speed, kick, len(momentum))
    for pool in range(len(pooled)):
        pooled[pool] = 0.0
    for ridge in range(len(ridges)):
        momentum[ridge] = kept * momentum[ridge] + added * scratch.ridge_force[ridge]
        velocity = momentum[ridge]
        for pool in range(len(pooled)):
            pooled[pool] += velocity * ridges[ridge, pool]
    first = np.uintp(len(ridges))
    for run in runs:
        own, shared, start = scale[run.pool], pooled[run.pool], np.uintp(run.start)
        for at in range(np.uintp(run.stop) - start):
            turned = kept * momentum[first + at] + added * own * gradient[start + at]
            momentum[first + at] = turned
            position[start + at] += step * (own * turned + shared)
        first += np.uintp(run.stop) - start
    return work


@inner
def _force(runs: np.ndarray, scale: np.ndarray, ridges: np.ndarray, scratch: Scratch) -> tuple[float, float]:
    """The square of the force on the momentum, and the product of the two. It fills in the force on each ridge."""
    gradient, momentum, pooled = scratch.gradient, scratch.momentum, scratch.pooled
    for pool in range(len(pooled)):
        pooled[pool] = 0.0
    square, along, first = 1e-300, 0.0, np.uintp(len(ridges))
    for run in runs:
        start, total, squares, products = np.uintp(run.start), 0.0, 0.0, 0.0
        for at in range(np.uintp(run.stop) - start):
            slope = gradient[start + at]
            total, squares, products = total + slope, squares + slope * slope, products + slope * momentum[first + at]
        pooled[run.pool] += total
        square, along = square + scale[run.pool] ** 2 * squares, along + scale[run.pool] * products
        first += np.uintp(run.stop) - start
    for ridge in range(len(ridges)):
        force = 0.0
        for pool in range(len(pooled)):
            force += ridges[ridge, pool] * pooled[pool]
        scratch.ridge_force[ridge] = force
        square, along = square + force * force, along + force * momentum[ridge]
    return square, along


@inner
def _turn(square: float, along: float, speed: float, time: float, d: int) -> tuple[float, float, float]:
    """The exact turn under a constant force: the factors on the momentum and on the force, and the work done.

    The work is −log of the Jacobian. With c the cosine between the two and δ = time · speed · |force| / (d − 1), it is
    (d − 1) log(cosh δ + c sinh δ).
    """
    size = math.sqrt(square)
    delta, cosine = time * speed * size / (d - 1), along / (size * speed)
    decay = math.exp(-delta)
    growth = max(1 + cosine + (1 - cosine) * decay * decay, 1e-300) / 2
    added = (1 - decay) * (1 + decay + cosine * (1 - decay)) / (2 * growth) * speed / size
    return decay / growth, added, (d - 1) * (delta + math.log(growth))


@inner
def _redirect(momentum: np.ndarray, rng: np.random.Generator) -> None:
    """Give it a random direction, and keep its length."""
    before = after = 0.0
    for at in range(len(momentum)):
        before += momentum[at] ** 2
        momentum[at] = rng.standard_normal()
        after += momentum[at] ** 2
    for at in range(len(momentum)):
        momentum[at] *= math.sqrt(before / after)
