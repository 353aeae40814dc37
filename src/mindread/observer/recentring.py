"""Moves that change the population and τ while every person stays where they are.

Gradient steps hold z still, which pins the population when each person has many trials. Holding the people still is
the opposite choice, and interweaving the two (Yu and Meng 2011) mixes well for few trials and for many.
"""

import math

import numpy as np

from mindread.observer.effects import trade
from mindread.observer.families import CIRCLE, FIXED, log_prior
from mindread.observer.posterior import StudyModel
from mindread.runtime.jit import routine


@routine
def recentre(model: StudyModel, theta: np.ndarray, rng: np.random.Generator) -> None:
    """Draw each value (log |τ|, for τ) as if its prior were flat, and accept it by the ratio of its prior.

    τ is left positive, so that its mass is tuned to its spread and not to the gap between its two signs. Means on a
    circle are brought within the bounds, likewise.
    """
    hierarchy, priors = model.hierarchy, model.priors
    n_kinds = len(hierarchy.kind_starts) - 1
    size = hierarchy.kind_starts[0] - n_kinds
    for at in range(size):
        if priors[at].family == CIRCLE:
            theta[at] -= np.rint(theta[at])
    for kind in range(n_kinds):
        at, z = size + kind, theta[hierarchy.kind_starts[kind] : hierarchy.kind_starts[kind + 1]]
        if priors[at].family != FIXED:
            squares = 0.0
            for i in range(len(z)):
                squares += z[i] ** 2
            growth = math.sqrt(squares / (2 * rng.standard_gamma(len(z) / 2)))
            log_ratio = log_prior(priors[at], theta[at] * growth)[0] - log_prior(priors[at], theta[at])[0]
            if math.log(rng.random()) > log_ratio + math.log(growth):
                growth = 1.0
            growth = math.copysign(growth, theta[at])
            theta[at] *= growth
            for i in range(len(z)):
                z[i] /= growth

    trade(hierarchy, theta, theta[size:], rng)
    for e in range(len(hierarchy.effects)):
        effect = hierarchy.effects[e]
        if priors[size + effect.kind].family == FIXED:  # contrasts and covariates are centred already
            continue
        z = theta[effect.z : effect.z + effect.n_blocks]
        targets = range(effect.target, effect.target + effect.n_targets)
        shift = rng.standard_normal() / math.sqrt(len(z))
        for person in range(len(z)):
            shift += z[person] / len(z)
        move, log_ratio = shift * effect.size * theta[size + effect.kind], 0.0
        for target in targets:
            log_ratio += (
                log_prior(priors[target], theta[target] + move)[0] - log_prior(priors[target], theta[target])[0]
            )
        if math.log(rng.random()) < log_ratio:
            for target in targets:
                theta[target] += move
            for person in range(len(z)):
                z[person] -= shift
