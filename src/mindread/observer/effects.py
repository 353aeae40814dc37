"""The effects of conditions and the random effects of people, as a sparse design matrix over an observer's coordinates.

The sampled vector θ holds the population's coordinates, then τ for each kind of effect, then standard normal
variables z. A *unit* is one person in one condition, and its coordinates are

    x = population + Σ weight · τ(kind) · size · z

over the blocks of z that it is a member of: its condition's, its person's and, if people meet several conditions, its
own. `size` is the prior SD of the coordinate, so τ has no unit. Conditions are Helmert-coded, so they average to the
population, and their τ is fixed and wide, so that contrasts are not shrunk. People's τ is learned.
It is sampled as it is, not as its log, whose stiffness would grow with τ. So it has a sign, which means nothing.

The z are stored by kind, then by effect, and then by block, so neighbouring units have neighbouring z.

A membership is one entry of the design matrix: its `weight` is a contrast's code, 1 for a person, or any other number.
A *factor* is a set of columns that move the same coordinates.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from mindread.observer.families import FIXED, NORMAL, PRIOR, moments
from mindread.observer.layout import Layout
from mindread.runtime.jit import inner, routine
from mindread.runtime.seats import ALONE, Seats, add_scaled

# An effect moves `n_targets` adjacent coordinates. Block b's z for it is θ[z + b].
EFFECT = np.dtype(
    [*((name, np.int32) for name in ("target", "n_targets", "z", "n_blocks", "kind")), ("size", np.float32)]
)
MEMBERSHIP = np.dtype([("block", np.int32), ("effect", np.int32), ("effect_stop", np.int32), ("weight", np.float32)])
CONDITION_SPREAD = 0.4
PERSON_SPREAD = 0.4  # the scale of the half-normal prior on τ
_PLACE_SHARE = 0.5  # a mean's prior spans the bounds, and people agree better on where a peak is than on its shape
_LARGEST_SIZE = 2.5  # the SDs of log weights and of logit κ come from long tails, in which nothing changes


class Hierarchy(NamedTuple):
    condition_units: np.ndarray
    """Condition c owns units condition_units[c] to condition_units[c + 1]."""
    members: np.ndarray
    """The range of `memberships` that belongs to each condition, and then to each unit."""
    memberships: np.ndarray
    effects: np.ndarray
    kind_starts: np.ndarray
    """The range in θ of the z that each kind scales."""


class Structure(NamedTuple):
    hierarchy: Hierarchy
    priors: np.ndarray
    """Of θ."""
    pools: np.ndarray
    """Equal for coordinates of θ that play the same part: one field of a mixture's components, or of all people."""
    kinds: list[str]
    """What each τ scales."""
    first_own: int
    """From here on θ belongs to single people, so that redrawing it gives new ones."""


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
    person = np.argsort(np.argsort(np.unique(person, return_index=True)[1]))[person]  # numbered as the units come
    for labels in [person] * int(n_people > 1) + [np.arange(n_units)] * int(1 < n_people < n_units):
        for unit, level in enumerate(labels):
            owners[n_conditions + unit].append((len(factors), level, 1.0))
        factors.append((partial, labels.max() + 1, True))

    sizes = np.minimum(np.sqrt(moments(priors)[1]), _LARGEST_SIZE)
    kinds: list[tuple[int, str]] = []
    listed, first_effects = [], [0]  # (kind's number, coordinates moved, size, blocks) of every effect
    personal = sizes.copy()
    for mixture in range(len(layout.components)):
        personal[layout.fields(mixture).mean] *= _PLACE_SHARE
    for factor, (distributions_vary, n_blocks, is_people) in enumerate(factors):
        scales = personal if is_people else sizes
        for kind, moves in _effects(layout, scales, distributions_vary, noise_varies).items():
            listed += [(len(kinds), targets, size, n_blocks) for targets, size in moves]
            kinds.append((factor, kind))
        first_effects.append(len(listed))
    z = np.cumsum([layout.size + len(kinds), *(n_blocks for *_, n_blocks in listed)])
    rows = [(at[0], len(at), z[e], n_blocks, kind, size) for e, (kind, at, size, n_blocks) in enumerate(listed)]
    effects = np.array(rows, EFFECT)
    memberships = [(block, *first_effects[f : f + 2], weight) for each in owners for f, block, weight in each]
    hierarchy = Hierarchy(
        condition_units=np.searchsorted(condition, np.arange(n_conditions + 1)),
        members=np.cumsum([0, *map(len, owners)]),
        memberships=np.array(memberships, MEMBERSHIP),
        effects=effects,
        kind_starts=z[np.searchsorted(effects["kind"], np.arange(len(kinds) + 1))],
    )

    learned, fixed = (NORMAL, 0, PERSON_SPREAD), (FIXED, CONDITION_SPREAD, 0)
    spreads = np.array([learned if factors[factor][2] else fixed for factor, _ in kinds], PRIOR)
    standard = np.repeat(np.array([(NORMAL, 0, 1)], PRIOR), z[-1] - z[0])
    parts = 2 * effects["kind"] + (effects["n_targets"] > 1)  # a whole distribution is stiffer than one component
    z_pools = np.repeat(z[0] + parts * layout.size + pools[effects["target"]], effects["n_blocks"])
    pools = np.unique(np.concatenate([pools, np.arange(layout.size, z[0]), z_pools]), return_inverse=True)[1]
    levels = ["conditions"] * int(n_conditions > 1) + ["people", "people within conditions"]
    names = [f"{kind}, between {levels[factor]}" for factor, kind in kinds]
    first_own = int(z[first_effects[int(n_conditions > 1)]])
    return Structure(hierarchy, np.concatenate([priors, spreads, standard]), pools, names, first_own)


def _effects(
    layout: Layout, sizes: np.ndarray, distributions_vary: bool, noise_varies: bool
) -> dict[str, list[tuple[np.ndarray, float]]]:
    """By kind, the coordinates moved and the size of each z in a block.

    A distribution shifts and stretches as a whole, and each component moves, widens, turns and is reweighted by itself.
    These can stand in for each other, so they are one kind. With a τ each, the posterior has a mode for whichever does
    the work, and to pass between those a chain must move every person at once.
    """
    found: dict[str, list[tuple[np.ndarray, float]]] = {}

    def together(kind: str, rows: np.ndarray, more: float = 0) -> None:
        for row in rows[sizes[rows[:, 0]] > 0]:
            found.setdefault(kind, []).append((row, np.hypot(sizes[row[0]], more)))

    def each_of(kind: str, coordinates: np.ndarray | int) -> None:
        together(kind, np.reshape(coordinates, (-1, 1)))

    for at in map(layout.fields, range(len(layout.components) * distributions_vary)):
        together("distribution", at.mean)
        together("distribution", at.variance, sizes[at.scale[0, 0]])
        each_of("distribution", at.correlation)
        if at.weight.size > 1:
            each_of("distribution", np.vstack([at.weight, at.mean, at.variance]))
    for at in (layout.fields(layout.noise(level)) for level in range(layout.n_noise_levels * noise_varies)):
        each_of("noise", np.vstack(at))
    for block, task, coordinates in layout.slots:
        each_of(block.name.replace("_", " ") + ("" if task is None else f" in task {task + 1}"), coordinates)
    return found


@inner
def add_effects(
    hierarchy: Hierarchy, seats: Seats, owner: int, count: int, theta: np.ndarray, spreads: np.ndarray, x: np.ndarray
) -> None:
    """Add to x (coordinate, seat) the effects of `count` conditions or units from `owner` on. `spreads` holds τ."""
    for at in range(hierarchy.members[owner], hierarchy.members[owner + 1]):
        member = hierarchy.memberships[at]
        for e in range(member.effect, member.effect_stop):
            effect = hierarchy.effects[e]
            factor = member.weight * effect.size * spreads[effect.kind]
            for target in range(effect.target, effect.target + effect.n_targets):
                add_scaled(seats, count, x, target * len(seats), factor, theta, effect.z + member.block)


@inner
def add_effects_reverse(
    hierarchy: Hierarchy, seats: Seats, owner: int, count: int, d_theta: np.ndarray, spreads: np.ndarray, dx: np.ndarray
) -> None:
    for at in range(hierarchy.members[owner], hierarchy.members[owner + 1]):
        member = hierarchy.memberships[at]
        for e in range(member.effect, member.effect_stop):
            effect = hierarchy.effects[e]
            factor = member.weight * effect.size * spreads[effect.kind]
            for target in range(effect.target, effect.target + effect.n_targets):
                add_scaled(seats, count, d_theta, effect.z + member.block, factor, dx, target * len(seats))


@routine
def expand(hierarchy: Hierarchy, thetas: np.ndarray, condition: int, unit: int, out: np.ndarray) -> None:
    """Fill `out` (draw, coordinate) with a condition's observer or, if `unit` is not negative, with that unit's."""
    for draw in range(len(thetas)):
        theta, x = thetas[draw], out[draw]
        spreads = theta[len(x) :]
        for at in range(len(x)):
            x[at] = theta[at]
        add_effects(hierarchy, ALONE, condition, 1, theta, spreads, x)
        if unit >= 0:
            add_effects(hierarchy, ALONE, len(hierarchy.condition_units) - 1 + unit, 1, theta, spreads, x)
