"""Moves that change the population and τ while every person stays where they are.

Gradient steps hold z still, which pins the population when each person has many trials. Holding the people still is
the opposite choice, and interweaving the two (Yu and Meng 2011) mixes well for few trials and for many.
"""

import math

import numpy as np

from mindread.observer.families import FIXED, log_prior
from mindread.observer.posterior import Posterior
from mindread.runtime.jit import kernel


@kernel
def recentre(model: Posterior, theta: np.ndarray, rng: np.random.Generator) -> None:
    """Draw each value as if its prior were flat, and accept it by the ratio of its prior."""
    hierarchy, priors, size = model.hierarchy, model.priors, model.vectors.shape[1]
    for kind in range(len(model.spreads)):
        at, members = size + kind, hierarchy.kind_z[hierarchy.kind_starts[kind] : hierarchy.kind_starts[kind + 1]]
        if priors[at].family != FIXED:
            squares = 0.0
            for z in members:
                squares += theta[z] ** 2
            growth = squares / (2 * rng.standard_gamma(len(members) / 2))  # of τ²
            proposed = theta[at] + math.log(growth)
            if math.log(rng.random()) < log_prior(priors[at], proposed)[0] - log_prior(priors[at], theta[at])[0]:
                theta[at] = proposed
                for z in members:
                    theta[z] /= math.sqrt(growth)

    for f in range(len(hierarchy.factors)):
        factor = hierarchy.factors[f]
        first = factor.effect
        for z in range(factor.block_size):
            stop = first
            while stop < factor.effect_stop and hierarchy.effects[stop].z == z:
                stop += 1
            column = theta[factor.z + z : factor.z + factor.block_size * factor.n_blocks : factor.block_size]
            shift = rng.standard_normal() / math.sqrt(len(column))
            for person in range(len(column)):
                shift += column[person] / len(column)
            effect = hierarchy.effects[first]
            move, log_ratio = shift * effect.size * math.exp(0.5 * theta[size + effect.kind]), 0.0
            for e in range(first, stop):
                target = hierarchy.effects[e].target
                log_ratio += log_prior(priors[target], theta[target] + move)[0]
                log_ratio -= log_prior(priors[target], theta[target])[0]
            if math.log(rng.random()) < log_ratio:
                for e in range(first, stop):
                    theta[hierarchy.effects[e].target] += move
                for person in range(len(column)):
                    column[person] -= shift
            first = stop
