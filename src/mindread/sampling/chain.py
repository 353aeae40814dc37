"""One chain, compiled: Hamiltonian trajectories, jumps, and swaps along a ladder of temperatures.

The model comes as three compiled functions of its own `model` value:

- `log_density(model, θ, power, gradient)` returns the log prior and the log likelihood and, unless `gradient` is
  empty, fills it for log prior + power · log likelihood.
- `propose(model, θ, rng)` changes θ in place, and returns log q(old | new) − log q(new | old).
- `refresh(model, θ, rng)` makes any move that keeps the prior invariant and the likelihood unchanged.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from mindread.runtime.jit import routine
from mindread.sampling.adaptation import adapt
from mindread.sampling.integrator import integrator
from mindread.sampling.jumps import jumper
from mindread.sampling.state import ACCEPTED, LOG_LIKELIHOOD, LOG_PRIOR, Chain, copy
from mindread.sampling.tempering import swap

_LATENT_CROSSING = 2.0  # the time in which latent coordinates forget where they were


@cache
def advancer(
    log_density: Callable[..., tuple[float, float]], propose: Callable[..., float], refresh: Callable[..., None]
) -> Callable[..., None]:
    """The function that advances a chain, with the model's functions compiled into it."""
    leapfrog, jump = integrator(log_density), jumper(log_density, propose)

    @routine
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
                        copy(trial, theta)
                        copy(gradient, start_gradient)
                record[rung, ACCEPTED] += acceptance
                record[rung, LOG_LIKELIHOOD], record[rung, LOG_PRIOR] = likelihood, prior
                if tuning_rate:
                    adapt(chain, rung, tuning_rate, acceptance, start_gradient)
                for _ in range(n_jumps):
                    jump(model, chain, rung, rng, trial)
            swap(chain, rng, trial)
            copy(position[0], draws[iteration // thinning])
            latest.log_likelihood = record[0, LOG_LIKELIHOOD]
            latest.lp = record[0, LOG_LIKELIHOOD] + record[0, LOG_PRIOR]

    return advance
