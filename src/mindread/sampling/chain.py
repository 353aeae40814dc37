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
_LATENT_MEMORY = 6.0  # the mean time between fresh momenta for latent coordinates, whose period is about 2π
_LATENT_CROSSING = 2.0  # the time in which they forget where they were
POSITION, SQUARE, GRADIENT_SQUARE = range(3)
LOG_LIKELIHOOD, LOG_PRIOR, ACCEPTED, STEPS = range(4)
_DIVERGENT_ERROR = 1000.0  # in the energy, as in Stan
STATISTICS = np.dtype(
    [(name, float) for name in ("log_likelihood", "lp", "energy", "acceptance_rate", "step_size")]
    + [("n_steps", np.int32), ("diverging", np.bool_)],
    align=True,
)
"""Of a draw and of the last trajectory before it, under ArviZ's names."""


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
    """(rung, 4) the current LOG_LIKELIHOOD and LOG_PRIOR, and the totals ACCEPTED and STEPS."""

    @classmethod
    def start(
        cls, position: np.ndarray, power: np.ndarray, step: np.ndarray, n_steps: np.ndarray, scale: np.ndarray
    ) -> "Chain":
        return cls(position, power, step, n_steps, scale, np.zeros((len(position), 3, 0)), np.zeros((len(position), 4)))


@cache
def advancer(
    log_density: Callable[..., tuple[float, float]], propose: Callable[..., float], refresh: Callable[..., None]
) -> Callable[..., None]:
    """The function that advances a chain, with the model's functions compiled into it."""

    @inner
    def leapfrog(
        model: Any,
        chain: Chain,
        rung: int,
        start: float,
        length: float,
        first_latent: int,
        rng: np.random.Generator,
        scratch: np.ndarray,
        statistics: Any,
    ) -> tuple[float, float, float]:
        """Take about `length` leapfrog steps from a rung's position, whose tempered log density is `start`.

        Return the chance of accepting the end, and its log prior and log likelihood. `scratch` has the start's gradient
        in its last row, and gets the end's position, momentum and gradient in the others. Rung 0 fills `statistics`.

        Coordinates from `first_latent` on get fresh momenta at random times, and the trajectory is accepted on its
        integration error alone (Riou-Durand and Vogrinc 2022). Thousands of them that keep their energy act as a
        stiff spring on whatever sets their frequencies, such as the spread between people.
        """
        trial, momentum, gradient = scratch[0], scratch[1], scratch[2]
        power, scale = chain.power[rung], chain.scale[rung]
        _copy(chain.position[rung], trial)
        # Steps of random size get through narrow places, and trajectories of random length do not resonate.
        step = chain.step[rung] * (1 - rng.random() ** 2 * 0.8)
        n_steps, energy = 1 + int(length * (0.5 + rng.random())), -start
        for at in range(len(trial)):
            momentum[at] = rng.standard_normal()
            energy += 0.5 * momentum[at] ** 2
            momentum[at] += 0.5 * step * scale[at] * scratch[3, at]
        prior = likelihood = error = 0.0
        first_energy, n_taken = energy, 0
        for done in range(n_steps):
            if done and first_latent < len(trial) and rng.random() < step / _LATENT_MEMORY:
                for at in range(first_latent, len(trial)):
                    kick, fresh = 0.5 * step * scale[at] * gradient[at], rng.standard_normal()
                    energy += 0.5 * (fresh**2 - (momentum[at] - kick) ** 2)
                    momentum[at] = fresh + kick
            for at in range(len(trial)):
                trial[at] += step * scale[at] * momentum[at]
            prior, likelihood = log_density(model, trial, power, gradient)
            error = -energy - prior - power * likelihood
            for at in range(len(trial)):
                kick = 0.5 * step * scale[at] * gradient[at]
                error += 0.5 * (momentum[at] + kick) ** 2
                momentum[at] += 2 * kick
            n_taken += 1
            if not error < _DIVERGENT_ERROR:
                break
        chain.record[rung, STEPS] += n_taken
        diverged = not error < _DIVERGENT_ERROR
        acceptance = 0.0 if diverged else math.exp(min(-error, 0.0))
        if rung == 0:
            statistics.energy, statistics.acceptance_rate, statistics.step_size = first_energy, acceptance, step
            statistics.n_steps, statistics.diverging = n_taken, diverged
        return acceptance, prior, likelihood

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
        statistics: np.ndarray,
        scratch: np.ndarray,
    ) -> None:
        """Fill `draws` (draw, coordinate) from rung 0, keeping one iteration in `thinning`. `scratch` has 4 such rows.

        With latent coordinates, a short trajectory comes before the long one. It renews them even when the long one is
        rejected, and the worst R-hat among thousands of people passes only if their draws are nearly independent.
        """
        position, record = chain.position, chain.record
        trial, gradient, start_gradient = scratch[0], scratch[2], scratch[3]
        for iteration in range(len(draws) * thinning):
            latest = statistics[iteration // thinning]
            for rung in range(len(position)):
                theta, power, acceptance = position[rung], chain.power[rung], 0.0
                refresh(model, theta, rng)
                prior, likelihood = log_density(model, theta, power, start_gradient)
                for is_long in range(int(first_latent == len(theta)), 2):
                    length = chain.n_steps[rung]
                    if not is_long:
                        length = min(length, _LATENT_CROSSING / chain.step[rung])
                    acceptance, new_prior, new_likelihood = leapfrog(
                        model, chain, rung, prior + power * likelihood, length, first_latent, rng, scratch, latest
                    )
                    if rng.random() < acceptance:
                        prior, likelihood = new_prior, new_likelihood
                        _copy(trial, theta)
                        _copy(gradient, start_gradient)
                record[rung, ACCEPTED] += acceptance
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
                record[rung, LOG_LIKELIHOOD], record[rung, LOG_PRIOR] = likelihood, prior

            for parity in range(2):
                for cold in range(parity, len(position) - 1, 2):
                    colder, hotter = record[cold, LOG_LIKELIHOOD], record[cold + 1, LOG_LIKELIHOOD]
                    if math.log(rng.random()) < (chain.power[cold] - chain.power[cold + 1]) * (hotter - colder):
                        _copy(position[cold], trial)
                        _copy(position[cold + 1], position[cold])
                        _copy(trial, position[cold + 1])
                        for at in (LOG_LIKELIHOOD, LOG_PRIOR):
                            record[cold, at], record[cold + 1, at] = record[cold + 1, at], record[cold, at]
            _copy(position[0], draws[iteration // thinning])
            latest.log_likelihood = record[0, LOG_LIKELIHOOD]
            latest.lp = record[0, LOG_LIKELIHOOD] + record[0, LOG_PRIOR]

    return advance


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]
