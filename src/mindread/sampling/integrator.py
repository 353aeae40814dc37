"""Hamiltonian trajectories."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mindread.runtime.jit import inner
from mindread.sampling.state import STEPS, Chain, copy

_LATENT_MEMORY = 6.0  # the mean time between fresh momenta for latent coordinates, whose period is about 2π
_DIVERGENT_ERROR = 1000.0  # in the energy, as in Stan


def integrator(log_density: Callable[..., tuple[float, float]]) -> Callable[..., tuple[float, float, float]]:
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
        copy(chain.position[rung], trial)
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

    return leapfrog
