"""The log posterior of a whole study, and its gradient."""

from typing import NamedTuple

import numpy as np

from mindread.observer.design import Design, Workspace, workspace
from mindread.observer.drift import add_paths, add_paths_reverse, take_walks, take_walks_reverse
from mindread.observer.effects import Hierarchy, Structure, add_effects, add_effects_reverse
from mindread.observer.families import FIXED, log_prior
from mindread.observer.layout import Layout
from mindread.observer.likelihood import log_likelihood
from mindread.observer.parameters import ATTENTION
from mindread.runtime import lanes
from mindread.runtime.jit import routine
from mindread.runtime.seats import ALONE

_TYPICAL, _CONDITION, _TILE, _D_CONDITION, _D_TILE = range(5)


class StudyModel(NamedTuple):
    """All that one chain needs. Only the scratch arrays, from `work` on, are its own."""

    design: Design
    hierarchy: Hierarchy
    priors: np.ndarray
    movable: np.ndarray
    """The mixtures whose components can jump."""
    attentions: np.ndarray
    """The coordinates of each κ that is not fixed."""
    work: Workspace
    vectors: np.ndarray
    paths: np.ndarray
    """Lanes (values or slopes, move) of one unit's drift."""
    no_probabilities: np.ndarray


def posterior(layout: Layout, design: Design, structure: Structure) -> StudyModel:
    is_free, starts = structure.priors["family"] != FIXED, layout.mixtures["start"]
    movable = [m for m in range(len(layout.components)) if is_free[starts[m] : starts[m + 1]].any()]
    attentions = np.array([slot.positions[0] for slot in layout.slots if slot.block is ATTENTION], np.int64)
    return StudyModel(
        design,
        structure.hierarchy,
        structure.priors,
        layout.mixtures[movable],
        attentions[is_free[attentions]],
        workspace(design, layout),
        np.zeros((5, layout.size * len(design.seats))),
        lanes.empty(2, structure.hierarchy.walks["move"].max(initial=-1) + 1),
        lanes.empty(0, 0),
    )


@routine
def log_density(model: StudyModel, theta: np.ndarray, power: float, gradient: np.ndarray) -> tuple[float, float]:
    """The log prior and log likelihood. `gradient`, unless empty, gets that of prior + power · likelihood."""
    hierarchy, vectors = model.hierarchy, model.vectors
    seats, tiles = model.design.seats, model.design.tiles
    size, n_conditions = vectors.shape[1] // len(seats), len(hierarchy.condition_units) - 1
    typical, shared, d_shared = vectors[_TYPICAL], vectors[_CONDITION], vectors[_D_CONDITION]
    x, dx = vectors[_TILE], vectors[_D_TILE, : vectors.shape[1] if len(gradient) else 0]
    for at in range(len(gradient)):
        gradient[at] = 0.0
    spreads = theta[size : hierarchy.kind_starts[0]]
    walks, waves, paths, d_paths = hierarchy.walks, hierarchy.waves, model.paths[0], model.paths[1]
    # The seats of a tile have a group in common. They are the units of a condition or, with drift, a unit's stretches.
    likelihood, t, condition, n_stretches = 0.0, 0, 0, len(waves) + 1
    for group in range(hierarchy.condition_units[-1] if len(waves) else n_conditions):
        if len(waves):
            condition += group == hierarchy.condition_units[condition + 1]
            stop = (group + 1) * n_stretches
        else:
            condition, stop = group, hierarchy.condition_units[group + 1]
        for at in range(size):
            typical[at] = theta[at]
        add_effects(hierarchy, ALONE, condition, 1, theta, spreads, typical)
        if len(waves):
            add_effects(hierarchy, ALONE, n_conditions + group, 1, theta, spreads, typical)
            take_walks(walks, waves, (condition, group), theta, spreads, paths)
        for at in range(len(x)):
            shared[at], d_shared[at] = typical[at // len(seats)], 0.0
        while t < len(tiles) and tiles[t].unit < stop:
            tile, t = tiles[t], t + 1
            for at in range(len(x)):
                x[at] = shared[at]
            if len(waves):
                add_paths(walks, seats, tile.unit % n_stretches, tile.n_units, paths, x)
            else:
                add_effects(hierarchy, seats, n_conditions + tile.unit, tile.n_units, theta, spreads, x)
            likelihood += log_likelihood(model.design, model.work, tile, x, dx, model.no_probabilities)
            if len(gradient) and len(waves):
                add_paths_reverse(walks, seats, tile.unit % n_stretches, paths, d_paths, x, dx)
            elif len(gradient):
                add_effects_reverse(hierarchy, seats, n_conditions + tile.unit, tile.n_units, gradient, spreads, dx)
            for at in range(len(dx)):
                d_shared[at] += dx[at]
        if len(gradient):
            d_typical = typical  # whose values are no longer needed
            for at in range(size):
                slope = 0.0
                for seat in range(len(seats)):
                    slope += d_shared[at * len(seats) + seat]
                d_typical[at] = slope
                gradient[at] += slope
            add_effects_reverse(hierarchy, ALONE, condition, 1, gradient, spreads, d_typical)
            if len(waves):
                add_effects_reverse(hierarchy, ALONE, n_conditions + group, 1, gradient, spreads, d_typical)
                take_walks_reverse(walks, waves, (condition, group), gradient, spreads, d_paths)
    for kind in range(len(spreads) if len(gradient) else 0):  # τ and z enter only as τ·z
        slope = 0.0
        for at in range(np.uintp(hierarchy.kind_starts[kind]), np.uintp(hierarchy.kind_starts[kind + 1])):
            slope += theta[at] * gradient[at]
        gradient[size + kind] = slope / spreads[kind]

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
