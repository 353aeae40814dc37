"""One chain, compiled: trajectories, jumps, and swaps along a ladder of temperatures."""

import math

import numpy as np

from mindread.runtime.jit import inner, routine
from mindread.runtime.linking import pair_at, run_at
from mindread.sampling.integrator import leapfrog
from mindread.sampling.jumps import jump
from mindread.sampling.state import (
    ACCEPTED,
    GRADIENT,
    GRADIENT_SQUARE,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    MISLED,
    POSITION,
    SQUARE,
    Chain,
    Linked,
    Scratch,
    copy,
)
from mindread.sampling.tempering import swap

TARGET_ACCEPTANCE = 0.75
_LATENT_CROSSING = 2.0  # the time in which latent coordinates forget where they were


@routine
def advance(
    target: Linked,
    chain: Chain,
    rng: np.random.Generator,
    scratch: Scratch,
    n_jumps: int,
    tuning_rate: float,
    thinning: int,
    draws: np.ndarray,
    statistics: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `draws` (draw, coordinate) from rung 0 and `sums` (draw, rung, N_SUMS, pool), one iteration in `thinning`.

    With latent coordinates, a short trajectory comes before the long one. It renews them even when the long one is
    rejected, and the worst R-hat among thousands of people passes only if their draws are nearly independent.
    """
    position, record = chain.position, chain.record
    n_trajectories = 2 if target.first_latent < position.shape[1] else 1
    for iteration in range(len(draws) * thinning):
        draw = iteration // thinning
        latest = statistics[draw]
        for rung in range(len(position)):
            theta, power, acceptance, chance = position[rung], chain.power[rung], 0.0, 0.0
            run_at(target.refresh, target.model, theta, rng)
            prior, likelihood = pair_at(target.log_density, target.guide, theta, power, scratch.start_gradient)
            error = _guides_error(target, theta, likelihood)
            for number in range(n_trajectories):
                length = chain.n_steps[rung]
                if number < n_trajectories - 1:
                    length = min(length, _LATENT_CROSSING / chain.step[rung])
                acceptance, new_prior, new_likelihood = leapfrog(
                    target, chain, rung, prior + power * likelihood, length, rng, scratch, latest
                )
                new_error = _guides_error(target, scratch.position, new_likelihood) if acceptance else error
                chance = acceptance * math.exp(min(power * (new_error - error), 0.0))
                if rng.random() < chance:
                    prior, likelihood, error = new_prior, new_likelihood, new_error
                    copy(scratch.position, theta)
                    copy(scratch.gradient, scratch.start_gradient)
            record[rung, ACCEPTED] += acceptance
            record[rung, MISLED] += acceptance - chance
            record[rung, LOG_LIKELIHOOD], record[rung, LOG_PRIOR] = likelihood + error, prior
            chain.step[rung] *= math.exp(tuning_rate * (acceptance - TARGET_ACCEPTANCE))
            _sum_pools(target.runs, theta, scratch.start_gradient, sums[draw, rung])
            for _ in range(n_jumps):
                jump(target, chain, rung, rng, scratch.position)
        swap(chain, rng, scratch.position)
        copy(position[0], draws[draw])
        latest.log_likelihood = record[0, LOG_LIKELIHOOD]
        latest.lp = record[0, LOG_LIKELIHOOD] + record[0, LOG_PRIOR]


@inner
def _guides_error(target: Linked, theta: np.ndarray, guess: float) -> float:
    """What the guide's log likelihood lacks. A second test of a trajectory makes up for it (Christen and Fox 2005)."""
    return pair_at(target.log_density, target.model, theta, 1.0, theta[:0])[1] - guess if target.is_guided else 0.0


@inner
def _sum_pools(runs: np.ndarray, theta: np.ndarray, gradient: np.ndarray, sums: np.ndarray) -> None:
    for at in range(sums.size):
        sums.flat[at] = 0.0
    for run in runs:
        for at in range(run.start, run.stop):
            sums[POSITION, run.pool] += theta[at]
            sums[SQUARE, run.pool] += theta[at] ** 2
            sums[GRADIENT, run.pool] += gradient[at]
            sums[GRADIENT_SQUARE, run.pool] += gradient[at] ** 2
