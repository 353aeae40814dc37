"""Conditions, covariates and people, as a sparse design matrix over an observer's coordinates.

The sampled vector θ holds the population's coordinates, then τ for each kind of effect, then standard normal
variables z. A *unit* is one person in one condition, and its coordinates are

    x = population + Σ code · τ(kind) · size · z

over the blocks of z that it is a member of. `size` is the prior SD of the coordinate, so τ has no unit. A membership is
one entry of the design matrix: its code is a contrast's, a covariate's value, or 1 for a person. `structure` makes the
tables, and `drift` has the columns that change over a unit's trials.
"""

import math
from typing import NamedTuple

import numpy as np

from mindread.runtime.jit import inner, routine
from mindread.runtime.seats import ALONE, Seats, add_scaled


def _record(integers: str, number: str) -> np.dtype:
    return np.dtype([*((name, np.int32) for name in integers.split()), (number, np.float32)])


EFFECT = _record("target n_targets z n_blocks kind", "size")
"""An effect moves `n_targets` adjacent coordinates. Block b's z for it is θ[z + b]."""
MEMBERSHIP = _record("block effect effect_stop code", "weight")
"""The units that follow share this one's block, and each has the next of the `codes` from `code` on. If that is OWN,
each has the next block instead. The `weight` multiplies the code."""
OWN = -1
TRADE = _record("upper lower stride count code upper_kind lower_kind", "ratio")
"""θ[upper] moves the same units as `count` others from θ[lower] on, with the codes from `code` on. `ratio` is of their
sizes."""


class Hierarchy(NamedTuple):
    condition_units: np.ndarray
    """Condition c owns units condition_units[c] to condition_units[c + 1]."""
    members: np.ndarray
    """The range of `memberships` that belongs to each condition, and then to each unit."""
    memberships: np.ndarray
    effects: np.ndarray
    kind_starts: np.ndarray
    """The range in θ of the z that each kind scales."""
    codes: np.ndarray
    trades: np.ndarray
    walks: np.ndarray
    waves: np.ndarray
    """Lanes (wave) of `drift.cosines`. A unit has one more stretch than there are waves."""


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


@inner
def add_effects(
    hierarchy: Hierarchy, seats: Seats, owner: int, count: int, theta: np.ndarray, spreads: np.ndarray, x: np.ndarray
) -> None:
    """Add to x (coordinate, seat) the effects of `count` conditions or units from `owner` on. `spreads` holds τ."""
    for at in range(hierarchy.members[owner], hierarchy.members[owner + 1]):
        member = hierarchy.memberships[at]
        for e in range(member.effect, member.effect_stop):
            effect = hierarchy.effects[e]
            factor, z = member.weight * effect.size * spreads[effect.kind], effect.z + member.block
            for target in range(effect.target, effect.target + effect.n_targets):
                if member.code == OWN:
                    add_scaled(seats, count, x, target * len(seats), factor, theta, z)
                else:
                    add_scaled(seats, count, x, target * len(seats), factor * theta[z], hierarchy.codes, member.code)


@inner
def add_effects_reverse(
    hierarchy: Hierarchy, seats: Seats, owner: int, count: int, d_theta: np.ndarray, spreads: np.ndarray, dx: np.ndarray
) -> None:
    """Seats that are not in use must have slopes of 0."""
    for at in range(hierarchy.members[owner], hierarchy.members[owner + 1]):
        member = hierarchy.memberships[at]
        for e in range(member.effect, member.effect_stop):
            effect = hierarchy.effects[e]
            factor, z = member.weight * effect.size * spreads[effect.kind], effect.z + member.block
            for target in range(effect.target, effect.target + effect.n_targets):
                if member.code == OWN:
                    add_scaled(seats, count, d_theta, z, factor, dx, target * len(seats))
                else:
                    slope = 0.0
                    for seat in range(len(seats)):
                        slope += (
                            hierarchy.codes[np.uintp(member.code + seat)] * dx[np.uintp(target * len(seats) + seat)]
                        )
                    d_theta[z] += factor * slope


@inner
def trade(hierarchy: Hierarchy, theta: np.ndarray, spreads: np.ndarray, rng: np.random.Generator) -> None:
    """Redraw each contrast, slope and shared wave while the people's own effects make up the difference.

    No observer changes, and along that line the prior is normal, so this is a Gibbs step.
    """
    for at in range(len(hierarchy.trades)):
        each = hierarchy.trades[at]
        ratio = each.ratio * spreads[each.upper_kind] / spreads[each.lower_kind]
        pull, precision = -theta[each.upper], 1.0
        for i in range(each.count):
            rate = ratio * hierarchy.codes[each.code + i]
            pull += rate * theta[each.lower + i * each.stride]
            precision += rate * rate
        shift = pull / precision + rng.standard_normal() / math.sqrt(precision)
        theta[each.upper] += shift
        for i in range(each.count):
            theta[each.lower + i * each.stride] -= shift * ratio * hierarchy.codes[each.code + i]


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


def slopes(hierarchy: Hierarchy, thetas: np.ndarray, size: int) -> np.ndarray:
    """(draw, covariate, coordinate) what one SD of a covariate adds to an observer with `size` coordinates."""
    first = len(hierarchy.condition_units) - 1
    members = hierarchy.memberships[hierarchy.members[first] : hierarchy.members[first + 1]]
    members = members[members["code"] != OWN]
    result = np.zeros((len(thetas), len(members), size), np.float32)
    for block, start, stop, _, weight in members.tolist():
        for target, n_targets, z, _, kind, scale in hierarchy.effects[start:stop].tolist():
            result[:, block, target : target + n_targets] += (
                weight * scale * thetas[:, [size + kind]] * thetas[:, [z + block]]
            )
    return result
