"""The log posterior of a whole study, and its gradient."""

from typing import NamedTuple

import numpy as np

from mindread.observer.design import Design, Workspace, workspace
from mindread.observer.families import FIXED, log_prior
from mindread.observer.hierarchy import Hierarchy, Structure, depart, depart_reverse, read_spreads
from mindread.observer.layout import Layout
from mindread.observer.likelihood import log_likelihood
from mindread.runtime import lanes
from mindread.runtime.jit import kernel

_CONDITION, _UNIT, _D_CONDITION, _D_UNIT = range(4)


class Posterior(NamedTuple):
    """All that one chain needs. Only the scratch arrays, from `work` on, are its own."""

    design: Design
    hierarchy: Hierarchy
    priors: np.ndarray
    movable: np.ndarray
    """The mixtures whose components can jump."""
    work: Workspace
    vectors: np.ndarray
    spreads: np.ndarray
    no_probabilities: np.ndarray


def posterior(layout: Layout, design: Design, structure: Structure) -> Posterior:
    is_free, starts = structure.priors["family"] != FIXED, layout.mixtures["start"]
    movable = [m for m in range(len(layout.components)) if is_free[starts[m] : starts[m + 1]].any()]
    return Posterior(
        design,
        structure.hierarchy,
        structure.priors,
        layout.mixtures[movable],
        workspace(design, layout.n_features),
        np.zeros((4, layout.size)),
        np.zeros(len(structure.hierarchy.kind_starts) - 1),
        lanes.empty(0, 0),
    )


@kernel
def log_density(model: Posterior, theta: np.ndarray, power: float, gradient: np.ndarray) -> tuple[float, float]:
    """The log prior and log likelihood. `gradient`, unless empty, gets that of prior + power · likelihood."""
    hierarchy, vectors, spreads = model.hierarchy, model.vectors, model.spreads
    size, n_conditions = vectors.shape[1], len(hierarchy.condition_units) - 1
    d_condition, d_unit = vectors[_D_CONDITION], vectors[_D_UNIT, : size if len(gradient) else 0]
    for at in range(len(gradient)):
        gradient[at] = 0.0
    read_spreads(theta, size, spreads)
    likelihood = 0.0
    for condition in range(n_conditions):
        depart(hierarchy, condition, theta, spreads, theta, vectors[_CONDITION])
        for at in range(size):
            d_condition[at] = 0.0
        for unit in range(hierarchy.condition_units[condition], hierarchy.condition_units[condition + 1]):
            depart(hierarchy, n_conditions + unit, theta, spreads, vectors[_CONDITION], vectors[_UNIT])
            likelihood += log_likelihood(model.design, model.work, unit, vectors[_UNIT], d_unit, model.no_probabilities)
            if len(gradient):
                depart_reverse(hierarchy, n_conditions + unit, gradient, spreads, d_condition, d_unit)
        if len(gradient):
            depart_reverse(hierarchy, condition, gradient, spreads, gradient, d_condition)
    for kind in range(len(spreads) if len(gradient) else 0):  # τ and z enter only as τ·z
        slope = 0.0
        for at in hierarchy.kind_z[hierarchy.kind_starts[kind] : hierarchy.kind_starts[kind + 1]]:
            slope += theta[at] * gradient[at]
        gradient[size + kind] = 0.5 * slope

    prior, z = 0.0, size + len(spreads)
    for at in range(z):
        value, slope = log_prior(model.priors[at], theta[at])
        prior += value
        if len(gradient):
            gradient[at] = slope + power * gradient[at]
    standard, d_standard = theta[z:], gradient[z:]
    for at in range(len(standard)):
        prior -= 0.5 * standard[at] * standard[at]
    for at in range(len(d_standard)):
        d_standard[at] = power * d_standard[at] - standard[at]
    return prior, likelihood
