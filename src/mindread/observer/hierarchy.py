"""How the observers of a study depart from their population.

The sampled vector θ holds the population's coordinates, then log τ² for each kind of departure, then standard normal
variables z. A *unit* is one person in one condition, and its coordinates are

    x = population + Σ weight · τ(kind) · size · z

over the blocks of z that it is a member of: its condition's, its person's and, if people meet several conditions, its
own. `size` is the prior SD of the coordinate, so τ has no unit. Conditions are Helmert-coded, so they average to the
population, and their τ is fixed and wide, so that contrasts are not shrunk. People's τ is learned.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from mindread.observer.families import FIXED, LOG_GAMMA, NORMAL, PRIOR, moments
from mindread.observer.layout import Layout
from mindread.runtime.jit import inner, kernel

EFFECT = np.dtype([("target", np.uint32), ("z", np.uint32), ("kind", np.uint32), ("size", np.float32)])
MEMBERSHIP = np.dtype([("z", np.uint32), ("effect", np.uint32), ("effect_stop", np.uint32), ("weight", np.float32)])
FACTOR = np.dtype([(name, np.int64) for name in ("z", "block_size", "effect", "effect_stop", "n_blocks")])
CONDITION_SPREAD = 0.4
PERSON_SPREAD = 0.4  # the scale of the half-normal prior on τ
_LARGEST_SIZE = 2.5  # the SDs of log weights and of logit κ come from long tails, in which nothing changes


class Hierarchy(NamedTuple):
    condition_units: np.ndarray
    """Condition c owns units condition_units[c] to condition_units[c + 1]."""
    members: np.ndarray
    """The range of `memberships` that belongs to each condition, and then to each unit."""
    memberships: np.ndarray
    effects: np.ndarray
    factors: np.ndarray
    """The runs of z blocks that belong to people."""
    kind_starts: np.ndarray
    """With `kind_z`, the positions in θ of the z that each kind scales."""
    kind_z: np.ndarray


class Structure(NamedTuple):
    hierarchy: Hierarchy
    priors: np.ndarray
    """Of θ."""
    pools: np.ndarray
    """Equal for coordinates of θ that play the same part: one field of a mixture's components, or of all people."""
    kinds: list[str]
    """What each τ scales."""
    own_z: np.ndarray
    """Whether each coordinate of θ belongs to people, so that redrawing these gives a new person."""


def build(
    layout: Layout, priors: np.ndarray, person: np.ndarray, condition: np.ndarray, partial: bool, noise_varies: bool
) -> Structure:
    """The hierarchy of units sorted by condition. Unless pooling is `partial`, people share their distributions."""
    n_people, n_conditions, n_units = person.max() + 1, condition.max() + 1, len(person)
    pools = np.arange(layout.size)
    for mixture in range(len(layout.mixtures)):
        for row in np.vstack(layout.fields(mixture)):
            pools[row] = row[0]
    owners: list[list[tuple[int, int, float]]] = [[] for _ in range(n_conditions + n_units)]  # (factor, block, weight)
    factors = []  # (whether distributions vary, blocks of z, whether τ is learned)
    if n_conditions > 1:
        for level, weights in enumerate(helmert(n_conditions).T):
            owners[level] = [(0, block, weight) for block, weight in enumerate(weights) if weight]
        factors.append((True, n_conditions - 1, False))
    for labels in [person] * int(n_people > 1) + [np.arange(n_units)] * int(1 < n_people < n_units):
        for unit, level in enumerate(labels):
            owners[n_conditions + unit].append((len(factors), level, 1.0))
        factors.append((partial, labels.max() + 1, True))

    sizes = np.minimum(np.sqrt(moments(priors)[1]), _LARGEST_SIZE)
    departures = [_departures(layout, sizes, shapes, noise_varies) for shapes, _, _ in factors]
    kinds = list(dict.fromkeys((factor, kind) for factor, each in enumerate(departures) for kind, _, _ in each))
    learned, fixed = (LOG_GAMMA, 0.5, 0.5 / PERSON_SPREAD**2), (FIXED, 2 * np.log(CONDITION_SPREAD), 0)
    spreads = np.array([learned if factors[factor][2] else fixed for factor, _ in kinds], PRIOR)
    start = layout.size + len(kinds)
    all_pools, z_kinds, own = [pools, np.arange(layout.size, start)], [np.full(start, -1)], [np.zeros(start, bool)]
    effects: list[tuple] = []
    places = []
    for factor, (each, (_, n_blocks, is_person)) in enumerate(zip(departures, factors, strict=True)):
        numbers, first = [kinds.index((factor, kind)) for kind, _, _ in each], len(effects)
        effects += [(at, z, numbers[z], size) for z, (_, targets, size) in enumerate(each) for at in targets]
        places.append((start, len(each), first, len(effects), n_blocks))
        parts = [(kind, pools[targets[0]]) for kind, targets, _ in each]
        all_pools.append(np.tile(np.array([start + parts.index(part) for part in parts], int), n_blocks))
        z_kinds.append(np.tile(np.array(numbers, int), n_blocks))
        own.append(np.full(n_blocks * len(each), is_person))
        start += n_blocks * len(each)

    memberships = [(places[f][0] + block * places[f][1], *places[f][2:4], w) for each in owners for f, block, w in each]
    z_kind = np.concatenate(z_kinds)
    order = np.argsort(z_kind, kind="stable")
    hierarchy = Hierarchy(
        condition_units=np.searchsorted(condition, np.arange(n_conditions + 1)),
        members=np.cumsum([0, *map(len, owners)]),
        memberships=np.array(memberships, MEMBERSHIP),
        effects=np.array(effects, EFFECT),
        factors=np.array([place for place, factor in zip(places, factors, strict=True) if factor[2]], FACTOR),
        kind_starts=np.searchsorted(z_kind[order], np.arange(len(kinds) + 1)),
        kind_z=order,
    )
    standard = np.repeat(np.array([(NORMAL, 0, 1)], PRIOR), (z_kind >= 0).sum())
    pools = np.unique(np.concatenate(all_pools), return_inverse=True)[1]
    levels = ["conditions"] * int(n_conditions > 1) + ["people", "people within conditions"]
    names = [f"{kind}, between {levels[factor]}" for factor, kind in kinds]
    return Structure(hierarchy, np.concatenate([priors, spreads, standard]), pools, names, np.concatenate(own))


def _departures(
    layout: Layout, sizes: np.ndarray, distributions_vary: bool, noise_varies: bool
) -> list[tuple[str, np.ndarray, float]]:
    """(kind, coordinates moved, size) of each z in a block.

    A distribution shifts and stretches as a whole, and each component moves, turns and is reweighted by itself.
    """
    found: list[tuple[str, np.ndarray, float]] = []

    def each_of(kind: str, coordinates: np.ndarray | int) -> None:
        found.extend((kind, np.array([at]), sizes[at]) for at in np.ravel(coordinates) if sizes[at])

    def together(kind: str, rows: np.ndarray, more: float = 0) -> None:
        found.extend((kind, row, np.hypot(sizes[row[0]], more)) for row in rows if sizes[row[0]])

    for at in map(layout.fields, range(len(layout.components) * distributions_vary)):
        together("shift", at.mean)
        together("stretch", at.variance, sizes[at.scale[0, 0]])
        each_of("component correlation", at.correlation)
        if at.weight.size > 1:
            each_of("component weight", at.weight)
            each_of("component mean", at.mean)
    for at in (layout.fields(layout.noise(level)) for level in range(layout.n_noise_levels * noise_varies)):
        each_of("noise", np.vstack(at))
    for task in range(len(layout.responses)):
        for name, coordinates in layout.behaviour(task)._asdict().items():
            each_of(f"{name.replace('_', ' ')} in task {task + 1}", coordinates)
    return found


@inner
def depart(
    hierarchy: Hierarchy, owner: int, theta: np.ndarray, spreads: np.ndarray, origin: np.ndarray, x: np.ndarray
) -> None:
    """x = origin + the departures of one condition or unit. `spreads` holds τ."""
    for at in range(len(x)):
        x[at] = origin[at]
    for at in range(hierarchy.members[owner], hierarchy.members[owner + 1]):
        member = hierarchy.memberships[at]
        for e in range(member.effect, member.effect_stop):
            effect = hierarchy.effects[e]
            x[effect.target] += member.weight * effect.size * spreads[effect.kind] * theta[member.z + effect.z]


@inner
def depart_reverse(
    hierarchy: Hierarchy, owner: int, d_theta: np.ndarray, spreads: np.ndarray, d_origin: np.ndarray, dx: np.ndarray
) -> None:
    for at in range(len(dx)):
        d_origin[at] += dx[at]
    for at in range(hierarchy.members[owner], hierarchy.members[owner + 1]):
        member = hierarchy.memberships[at]
        for e in range(member.effect, member.effect_stop):
            effect = hierarchy.effects[e]
            d_theta[member.z + effect.z] += member.weight * effect.size * spreads[effect.kind] * dx[effect.target]


@inner
def read_spreads(theta: np.ndarray, start: int, spreads: np.ndarray) -> None:
    for kind in range(len(spreads)):
        spreads[kind] = np.exp(0.5 * theta[start + kind])


@kernel
def expand(
    hierarchy: Hierarchy, thetas: np.ndarray, spreads: np.ndarray, condition: int, unit: int, out: np.ndarray
) -> None:
    """Fill `out` (draw, coordinate) with a condition's observer or, if `unit` is not negative, with that unit's."""
    for draw in range(len(thetas)):
        theta, x = thetas[draw], out[draw]
        read_spreads(theta, len(x), spreads)
        depart(hierarchy, condition, theta, spreads, theta, x)
        if unit >= 0:
            depart(hierarchy, len(hierarchy.condition_units) - 1 + unit, theta, spreads, x, x)
