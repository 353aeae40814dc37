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

    Return the chance of accepting the end, and its log prior and log likelihood. `scratch` has the start's gradient,
    and gets the end's position and gradient. Rung 0 fills `statistics`.

    Latent coordinates get fresh momenta at random times, and the trajectory is accepted on its integration error alone
    (Riou-Durand and Vogrinc 2022). Thousands of them that keep swinging act as a stiff spring on whatever sets their
    frequencies, such as the spread between people.
    """
    power, scale, ridges, runs = chain.power[rung], chain.scale[rung], chain.ridges[rung], target.runs
    # Steps of random size get through narrow places, and trajectories of random length do not resonate.
    step, n_steps = chain.step[rung] * (1 - rng.random() ** 2 * 0.8), 1 + int(length * (0.5 + rng.random()))
    copy(chain.position[rung], scratch.position)
    _whiten(runs, scale, ridges, scratch.start_gradient, scratch)
    momentum, force = scratch.momentum, scratch.force
    latent, square = momentum[len(momentum) - (len(scratch.position) - target.first_latent) :], 0.0
    for at in range(len(momentum)):
        momentum[at] = rng.standard_normal()
        square += momentum[at] ** 2
    speed, work, kick = math.sqrt(square), start, step / 2
    prior = likelihood = 0.0
    n_taken = 0
    while n_taken < n_steps:
        work += _turn(momentum, force, speed, kick)
        _move(runs, scale, ridges, step, scratch)
        prior, likelihood = pair_at(target.log_density, target.model, scratch.position, power, scratch.gradient)
        n_taken += 1
        if not work - prior - power * likelihood < _DIVERGENT_ERROR:
            break
        _whiten(runs, scale, ridges, scratch.gradient, scratch)
        kick = step
        if n_taken == n_steps or (len(latent) and rng.random() < step / _LATENT_MEMORY):
            kick = step / 2
            work += _turn(momentum, force, speed, kick)
            _redirect(latent[: len(latent) if n_taken < n_steps else 0], rng)
    chain.record[rung, STEPS] += n_taken
    error = work - prior - power * likelihood
    diverged = not abs(error) < math.inf or error >= _DIVERGENT_ERROR
    acceptance = 0.0 if diverged else math.exp(min(-error, 0.0))
    if rung == 0:
        statistics.energy, statistics.acceptance_rate, statistics.step_size = square / 2 - start, acceptance, step
        statistics.n_steps, statistics.diverging = n_taken, diverged
    return acceptance, prior, likelihood


@inner
def _turn(momentum: np.ndarray, force: np.ndarray, speed: float, time: float) -> float:
    """Turn the momentum towards a constant force, exactly. Return the work done, which is −log of the Jacobian.

    With c the cosine between the two and δ = time · speed · |force| / (d − 1), that is (d − 1) log(cosh δ + c sinh δ).
    """
    square, along = 1e-300, 0.0
    for at in range(len(force)):
        square += force[at] * force[at]
        along += force[at] * momentum[at]
    size, n = math.sqrt(square), len(force) - 1
    delta, cosine = time * speed * size / n, along / (size * speed)
    decay = math.exp(-delta)
    growth = max(1 + cosine + (1 - cosine) * decay * decay, 1e-300) / 2
    kept = decay / growth
    added = (1 - decay) * (1 + decay + cosine * (1 - decay)) / (2 * growth) * speed / size
    for at in range(len(force)):
        momentum[at] = kept * momentum[at] + added * force[at]
    return n * (delta + math.log(growth))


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


@inner
def _move(runs: np.ndarray, scale: np.ndarray, ridges: np.ndarray, time: float, scratch: Scratch) -> None:
    position, momentum, pooled, first = scratch.position, scratch.momentum, scratch.pooled, np.uintp(len(ridges))
    for pool in range(len(pooled)):
        pooled[pool] = 0.0
    for ridge in range(len(ridges)):
        for pool in range(len(pooled)):
            pooled[pool] += momentum[ridge] * ridges[ridge, pool]
    for run in runs:
        own, shared, start = time * scale[run.pool], time * pooled[run.pool], np.uintp(run.start)
        for at in range(np.uintp(run.stop) - start):
            position[start + at] += own * momentum[first + at] + shared
        first += np.uintp(run.stop) - start


@inner
def _whiten(runs: np.ndarray, scale: np.ndarray, ridges: np.ndarray, gradient: np.ndarray, scratch: Scratch) -> None:
    """The reverse of `_move`: from a gradient to the force on each momentum."""
    force, pooled, first = scratch.force, scratch.pooled, np.uintp(len(ridges))
    for pool in range(len(pooled)):
        pooled[pool] = 0.0
    for run in runs:
        own, total, start = scale[run.pool], 0.0, np.uintp(run.start)
        for at in range(np.uintp(run.stop) - start):
            force[first + at] = own * gradient[start + at]
            total += gradient[start + at]
        pooled[run.pool] += total
        first += np.uintp(run.stop) - start
    for ridge in range(len(ridges)):
        total = 0.0
        for pool in range(len(pooled)):
            total += ridges[ridge, pool] * pooled[pool]
        force[ridge] = total
