"""One chain, compiled: Hamiltonian trajectories, jumps, and swaps along a ladder of temperatures.

The model comes as three compiled functions of its own `model` value:

- `log_density(model, θ, power, gradient)` returns the log prior and the log likelihood and, unless `gradient` is
  empty, fills it for log prior + power · log likelihood.
- `propose(model, θ, rng)` changes θ in place, and returns log q(old | new) − log q(new | old).
- `refresh(model, θ, rng)` makes any move that keeps the prior invariant and the likelihood unchanged.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mindread.runtime.jit import inner, kernel

TARGET_ACCEPTANCE = 0.75
_LATENT_MEMORY = 3.0  # the mean time between fresh momenta for latent coordinates, whose period is about 2π
POSITION, SQUARE, GRADIENT_SQUARE = range(3)
LOG_LIKELIHOOD, ACCEPTED, STEPS = range(3)


class Chain(NamedTuple):
    """The state of one chain. Rung 0 of its ladder samples the posterior, and the rest flatten the likelihood."""

    position: np.ndarray
    """(rung, coordinate)"""
    power: np.ndarray
    """(rung,) the exponent of the likelihood."""
    step: np.ndarray
    """(rung,) the largest leapfrog step."""
    n_steps: np.ndarray
    """(rung,) the mean number of steps in a trajectory."""
    scale: np.ndarray
    """(rung, coordinate) the root of the inverse mass, which is 0 for a fixed coordinate."""
    sums: np.ndarray
    """(rung, 3, coordinate) of POSITION, SQUARE and GRADIENT_SQUARE while tuning."""
    record: np.ndarray
    """(rung, 3) the current LOG_LIKELIHOOD, and the totals ACCEPTED and STEPS."""

    @classmethod
    def start(
        cls, position: np.ndarray, power: np.ndarray, step: np.ndarray, n_steps: np.ndarray, scale: np.ndarray
    ) -> "Chain":
        return cls(position, power, step, n_steps, scale, np.zeros((len(position), 3, 0)), np.zeros((len(position), 3)))


@cache
def advancer(
    log_density: Callable[..., tuple[float, float]], propose: Callable[..., float], refresh: Callable[..., None]
) -> Callable[..., None]:
    """The function that advances a chain, with the model's functions compiled into it."""

    @kernel
    def advance(
        model: Any,
        chain: Chain,
        rng: np.random.Generator,
        first_latent: int,
        n_jumps: int,
        tuning_rate: float,
        thinning: int,
        draws: np.ndarray,
        log_likelihoods: np.ndarray,
        scratch: np.ndarray,
    ) -> None:
        """Fill `draws` (draw, coordinate) from rung 0, keeping one iteration in `thinning`. `scratch` has 4 such rows.

        Coordinates from `first_latent` on get fresh momenta at random times within a trajectory, which is accepted on
        its integration error alone (Riou-Durand and Vogrinc 2022). Thousands of them that keep their energy act as a
        stiff spring on whatever sets their frequencies, such as the spread between people.
        """
        position, record = chain.position, chain.record
        trial, momentum, gradient, start_gradient = scratch[0], scratch[1], scratch[2], scratch[3]
        for iteration in range(len(draws) * thinning):
            for rung in range(len(position)):
                theta, power, scale = position[rung], chain.power[rung], chain.scale[rung]
                refresh(model, theta, rng)
                prior, likelihood = log_density(model, theta, power, gradient)
                _copy(theta, trial)
                _copy(gradient, start_gradient)

                # Steps of random size get through narrow places, and trajectories of random length do not resonate.
                step = chain.step[rung] * (1 - rng.random() ** 2 * 0.8)
                n_steps = 1 + int(chain.n_steps[rung] * (0.5 + rng.random()))
                energy = -prior - power * likelihood
                for at in range(len(theta)):
                    momentum[at] = rng.standard_normal()
                    energy += 0.5 * momentum[at] ** 2
                    momentum[at] += 0.5 * step * scale[at] * gradient[at]
                new_prior = new_likelihood = error = 0.0
                for done in range(n_steps):
                    if done and first_latent < len(theta) and rng.random() < step / _LATENT_MEMORY:
                        for at in range(first_latent, len(theta)):
                            kick, fresh = 0.5 * step * scale[at] * gradient[at], rng.standard_normal()
                            energy += 0.5 * (fresh**2 - (momentum[at] - kick) ** 2)
                            momentum[at] = fresh + kick
                    for at in range(len(theta)):
                        trial[at] += step * scale[at] * momentum[at]
                    new_prior, new_likelihood = log_density(model, trial, power, gradient)
                    error = -energy - new_prior - power * new_likelihood
                    for at in range(len(theta)):
                        kick = 0.5 * step * scale[at] * gradient[at]
                        error += 0.5 * (momentum[at] + kick) ** 2
                        momentum[at] += 2 * kick
                    record[rung, STEPS] += 1
                    if not error < 1000:  # diverged
                        break
                acceptance = math.exp(min(-error, 0.0)) if error < 1000 else 0.0
                record[rung, ACCEPTED] += acceptance
                if rng.random() < acceptance:
                    prior, likelihood = new_prior, new_likelihood
                    _copy(trial, theta)
                    _copy(gradient, start_gradient)
                if tuning_rate:
                    chain.step[rung] *= math.exp(tuning_rate * (acceptance - TARGET_ACCEPTANCE))
                    for at in range(len(theta)):
                        chain.sums[rung, POSITION, at] += theta[at]
                        chain.sums[rung, SQUARE, at] += theta[at] ** 2
                        chain.sums[rung, GRADIENT_SQUARE, at] += start_gradient[at] ** 2

                for _ in range(n_jumps):
                    _copy(theta, trial)
                    log_ratio = propose(model, trial, rng)
                    if log_ratio > -math.inf:
                        new_prior, new_likelihood = log_density(model, trial, power, gradient[:0])
                        if math.log(rng.random()) < log_ratio + new_prior - prior + power * (
                            new_likelihood - likelihood
                        ):
                            prior, likelihood = new_prior, new_likelihood
                            _copy(trial, theta)
                record[rung, LOG_LIKELIHOOD] = likelihood

            for parity in range(2):
                for cold in range(parity, len(position) - 1, 2):
                    colder, hotter = record[cold, LOG_LIKELIHOOD], record[cold + 1, LOG_LIKELIHOOD]
                    if math.log(rng.random()) < (chain.power[cold] - chain.power[cold + 1]) * (hotter - colder):
                        _copy(position[cold], trial)
                        _copy(position[cold + 1], position[cold])
                        _copy(trial, position[cold + 1])
                        record[cold, LOG_LIKELIHOOD], record[cold + 1, LOG_LIKELIHOOD] = hotter, colder
            _copy(position[0], draws[iteration // thinning])
            log_likelihoods[iteration // thinning] = record[0, LOG_LIKELIHOOD]

    return advance


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]
