"""From a study's conditions, covariates and people to the tables of `effects`, and to the prior of θ.

| Term | Its columns | Its τ |
|---|---|---|
| a factor, or an interaction | orthonormal contrasts, so the conditions average to the population | fixed and wide |
| the covariates | each person's values, centred on the people | fixed and wide |
| people, and people within the levels of a factor | an indicator for each | learned |
| drift | the waves of `drift`, for each condition and for each unit | learned |

A learned τ is sampled as it is, not as its log, whose stiffness would grow with τ. So it has a sign, which means
nothing. The z are stored by kind, then by effect, and then by block, so neighbouring units have neighbouring z.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from mindread.observer.drift import WALK, cosines
from mindread.observer.effects import EFFECT, MEMBERSHIP, OWN, TRADE, Hierarchy, Structure
from mindread.observer.families import FIXED, NORMAL, PRIOR, moments
from mindread.observer.layout import Layout
from mindread.observer.parameters import COMPARISON_BIAS, PRIOR_BIAS
from mindread.runtime import lanes

CONDITION_SPREAD = 0.4
PERSON_SPREAD = 0.4  # the scale of the half-normal prior on τ
_COVARIATE_SHARE = 0.5  # so that two SDs of a covariate count for about as much as two conditions
_PLACE_SHARE = 0.5  # a mean's prior spans the bounds, and people agree better on where a peak is than on its shape
_LARGEST_SIZE = 2.5  # the SDs of log weights and of logit κ come from long tails, in which nothing changes
_BIAS_DRIFT = 2.0  # a bias that follows a changing base rate swings further than people differ
_SLOW_WAVES = 8  # of a single component's drift


class Units(NamedTuple):
    """A *unit* is one person in one condition. They are sorted by condition, and then by person."""

    person: np.ndarray
    condition: np.ndarray
    """Positions in a table with an axis for each factor."""
    factors: dict[str, int]
    """The number of levels of each."""
    covariates: np.ndarray
    """(person, column), standardised."""
    n_stretches: int = 1
    """Of each unit's trials. With more than one, observers drift."""


class Move(NamedTuple):
    """Adjacent coordinates that one z moves."""

    kind: str
    target: int
    n_targets: int
    size: float
    n_waves: int = 1
    divisor: int = -1


class Term(NamedTuple):
    """Columns of the design matrix that move the same coordinates. Each column is a block of z."""

    name: str
    moves: list[Move]
    n_blocks: int
    of_conditions: np.ndarray | None = None
    """(condition, block) codes."""
    of_units: np.ndarray | None = None
    """(unit, block) codes."""
    labels: np.ndarray | None = None
    """(unit,) the block that each has for its own."""
    is_walk: bool = False

    @property
    def is_learned(self) -> bool:
        return self.is_walk or self.labels is not None


def build(
    layout: Layout, priors: np.ndarray, units: Units, partial: bool, noise_varies: bool, components_drift: bool = True
) -> Structure:
    """Unless pooling is `partial`, people share their distributions."""
    slow_waves = _SLOW_WAVES if components_drift else 0
    terms = [term for term in _terms(layout, priors, units, partial, noise_varies, slow_waves) if term.moves]
    kinds = [(term, kind) for term in terms for kind in dict.fromkeys(move.kind for move in term.moves)]
    own_pools = np.arange(layout.size)
    for mixture in range(len(layout.mixtures)):
        for row in np.vstack(layout.fields(mixture)):
            own_pools[row] = row[0]

    z, placed, pools = layout.size + len(kinds), {}, [own_pools, layout.size + np.arange(len(kinds))]
    kind_starts, shapes = [], dict[tuple, int]()
    for number, (term, kind) in enumerate(kinds):
        kind_starts.append(z)
        for move in (move for move in term.moves if move.kind == kind):
            placed[term.name, move.target, move.n_targets] = _Placed(move, z, number, term.n_blocks)
            z += term.n_blocks * move.n_waves
            # A whole distribution is stiffer than one component, and a slow wave than a fast one.
            parts = [(number, own_pools[move.target], move.n_targets > 1, k.bit_length()) for k in range(move.n_waves)]
            own = [kind_starts[0] + shapes.setdefault(part, len(shapes)) for part in parts]
            pools.append(np.tile(own, term.n_blocks))

    learned, fixed = (NORMAL, 0, PERSON_SPREAD), (FIXED, CONDITION_SPREAD, 0)
    spreads = np.array([learned if term.is_learned else fixed for term, _ in kinds], PRIOR)
    standard = np.repeat(np.array([(NORMAL, 0, 1)], PRIOR), z - layout.size - len(kinds))
    owned = [start for start, (term, _) in zip(kind_starts, kinds, strict=True) if term.labels is not None]
    return Structure(
        _Tables(units, terms, placed).hierarchy(np.array([*kind_starts, z])),
        np.concatenate([priors, spreads, standard]),
        np.unique(np.concatenate(pools), return_inverse=True)[1],
        [f"{kind}, {term.name}" for term, kind in kinds],
        min(owned, default=z),
    )


def _terms(
    layout: Layout, priors: np.ndarray, units: Units, partial: bool, noise_varies: bool, slow_waves: int
) -> Iterator[Term]:
    """Those of the population come first."""
    sizes = np.minimum(np.sqrt(moments(priors)[1]), _LARGEST_SIZE)
    personal = sizes.copy()
    for mixture in range(len(layout.components)):
        personal[layout.fields(mixture).mean] *= _PLACE_SHARE
    everything = _moves(layout, sizes, True, noise_varies)
    for name, codes in _contrasts(units.factors):
        yield Term(f"between {name}", everything, codes.shape[1], of_conditions=codes)
    if n_covariates := units.covariates.shape[1]:
        moves = [move._replace(size=_COVARIATE_SHARE * move.size) for move in everything]
        yield Term("with the covariates", moves, n_covariates, of_units=units.covariates[units.person])

    n_units, n_people, n_waves = len(units.person), units.person.max() + 1, units.n_stretches - 1
    if n_waves and n_people > 1:
        shared = _drifting(layout, personal, True, n_waves, slow_waves)
        yield Term("over everyone's trials", shared, units.condition.max() + 1, is_walk=True)
    if n_people > 1:
        for name, labels in _groupings(units):
            moves = _moves(layout, personal, partial, noise_varies)
            yield Term(f"between {name}", moves, labels.max() + 1, labels=labels)
    if n_waves:
        own = _drifting(layout, personal, partial or n_people == 1, n_waves, slow_waves)
        yield Term("over a person's trials", own, n_units, labels=np.arange(n_units), is_walk=True)


def _contrasts(factors: dict[str, int]) -> Iterator[tuple[str, np.ndarray]]:
    """Each main effect and interaction, with its codes (condition, contrast)."""
    varied = [name for name, n in factors.items() if n > 1]
    for order in range(1, len(varied) + 1):
        for chosen in combinations(varied, order):
            parts = [helmert(n).T if name in chosen else np.full((n, 1), n**-0.5) for name, n in factors.items()]
            yield f"levels of {' × '.join(chosen)}" if len(varied) > 1 else "conditions", reduce(np.kron, parts)


def _groupings(units: Units) -> Iterator[tuple[str, np.ndarray]]:
    """People, then people within each factor that varies within them, and then within all of those at once.

    So each main effect allows for people who differ in their response to it. Labels rise as the units come.
    """
    levels = dict(zip(units.factors, np.unravel_index(units.condition, list(units.factors.values())), strict=True))

    def labels(*columns: np.ndarray) -> np.ndarray:
        keys = np.column_stack([units.person, *columns])
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[which]

    yield "people", labels()
    within = [name for name in levels if labels(levels[name]).max() > units.person.max()]
    for name in within if len(within) > 1 else ():
        yield f"people within levels of {name}", labels(levels[name])
    if within:
        yield "people within conditions", np.arange(len(units.person))


def _together(kind: str, sizes: np.ndarray, rows: np.ndarray, more: float = 0) -> list[Move]:
    """A move for each row of coordinates that is not fixed."""
    return [Move(kind, row[0], len(row), np.hypot(sizes[row[0]], more)) for row in rows if sizes[row[0]] > 0]


def _each(kind: str, sizes: np.ndarray, coordinates: np.ndarray) -> list[Move]:
    return _together(kind, sizes, coordinates.reshape(-1, 1))


def _moves(layout: Layout, sizes: np.ndarray, distributions_vary: bool, noise_varies: bool) -> list[Move]:
    """What differs between conditions and people.

    A distribution shifts and stretches as a whole, and each component moves, widens, turns and is reweighted by itself.
    These can stand in for each other, so they are one kind. With a τ each, the posterior has a mode for whichever does
    the work, and to pass between those a chain must move every person at once.
    """
    moves = []
    for at in map(layout.fields, range(len(layout.components)) if distributions_vary else ()):
        moves += _together("distribution", sizes, at.mean)
        moves += _together("distribution", sizes, at.variance, sizes[at.scale[0, 0]])
        moves += _each("distribution", sizes, at.correlation)
        if at.weight.size > 1:
            moves += _each("distribution", sizes, np.vstack([at.weight, at.mean, at.variance]))
    for level in range(layout.n_noise_levels) if noise_varies else ():
        moves += _each("noise", sizes, np.vstack(layout.fields(layout.noise(level))))
    for block, task, coordinates in layout.slots:
        kind = block.name.replace("_", " ") + ("" if task is None else f" in task {task + 1}")
        moves += _each(kind, sizes, coordinates)
    for term, (weights, scale) in zip(layout.biases, layout.bias_positions, strict=True):
        moves += _each(f"weight of {term.name} in task {term.task + 1}", sizes, weights)
        moves += _each(f"{term.scale} of {term.name} in task {term.task + 1}", sizes, scale)
    return moves


def _drifting(layout: Layout, sizes: np.ndarray, distributions_vary: bool, n_waves: int, slow_waves: int) -> list[Move]:
    """The bias and the whole of a distribution can change abruptly. One component's place and weight change slowly."""
    fast, slow = [], []
    for at in map(layout.fields, range(len(layout.components)) if distributions_vary else ()):
        fast += _together("distribution", sizes, at.mean)
        fast += _together("distribution", sizes / 2, at.variance, sizes[at.scale[0, 0]] / 2)
        if at.weight.size > 1 and slow_waves:
            slow += _each("distribution", sizes, np.vstack([at.weight, at.mean]))
    for block, task, coordinates in layout.slots:
        if task is not None and block in (PRIOR_BIAS, COMPARISON_BIAS):
            divisor = layout.behaviour(task).inverse_temperature if block is PRIOR_BIAS else -1
            moves = _each(f"{block.name.replace('_', ' ')} in task {task + 1}", _BIAS_DRIFT * sizes, coordinates)
            fast += [move._replace(divisor=divisor) for move in moves]
    return [move._replace(n_waves=n_waves) for move in fast] + [
        move._replace(n_waves=min(n_waves, slow_waves)) for move in slow
    ]


class _Placed(NamedTuple):
    move: Move
    z: int
    kind: int
    n_blocks: int


class _Tables:
    def __init__(self, units: Units, terms: list[Term], placed: dict[tuple[str, int, int], _Placed]) -> None:
        self.units, self.terms, self.placed = units, terms, placed
        self.condition_units = np.searchsorted(units.condition, np.arange(units.condition.max() + 2))
        self.codes = [np.ones(len(units.person))]

    def hierarchy(self, kind_starts: np.ndarray) -> Hierarchy:
        effects, owners = self._memberships()
        trades, n_stretches = [*self._trades(), *self._trades_of_walks()], self.units.n_stretches
        waves = lanes.empty(n_stretches - 1)
        waves[:, :n_stretches] = cosines(n_stretches)
        return Hierarchy(
            condition_units=self.condition_units,
            members=np.cumsum([0, *map(len, owners)]),
            memberships=np.array([member for each in owners for member in each], MEMBERSHIP),
            effects=np.array(effects, EFFECT),
            kind_starts=kind_starts,
            codes=np.concatenate([*self.codes, np.zeros(lanes.WIDTH)]),
            trades=np.array(trades, TRADE),
            walks=self._walks(),
            waves=waves,
        )

    def _of(self, term: Term) -> list[_Placed]:
        return [each for (name, *_), each in self.placed.items() if name == term.name]

    def _kept(self, codes: np.ndarray) -> int:
        """Where these codes will stand."""
        self.codes.append(codes)
        return sum(map(len, self.codes[:-1]))

    def _memberships(self) -> tuple[list[tuple], list[list[tuple]]]:
        """The effects, and the memberships of each condition and then each unit."""
        n_conditions, effects = len(self.condition_units) - 1, list[tuple]()
        owners: list[list[tuple]] = [[] for _ in range(n_conditions + len(self.units.person))]
        for term in (term for term in self.terms if not term.is_walk):
            own = len(effects), len(effects) + len(term.moves)
            effects += [
                (it.move.target, it.move.n_targets, it.z, it.n_blocks, it.kind, it.move.size) for it in self._of(term)
            ]
            if term.of_conditions is not None:
                for condition, block in zip(*np.nonzero(term.of_conditions), strict=True):
                    owners[condition].append((block, *own, OWN, term.of_conditions[condition, block]))
            for block, codes in enumerate(() if term.of_units is None else term.of_units.T):
                start = self._kept(codes)
                for unit, owner in enumerate(owners[n_conditions:]):
                    owner.append((block, *own, start + unit, 1.0))
            for unit, block in enumerate(() if term.labels is None else term.labels):
                owners[n_conditions + unit].append((block, *own, OWN, 1.0))
        return effects, owners

    def _walks(self) -> np.ndarray:
        rows, moves = [], dict[tuple[int, int], int]()
        for term in (term for term in self.terms if term.is_walk):
            for move, z, kind, _ in self._of(term):
                number = moves.setdefault((move.target, move.n_targets), len(moves))
                is_own = term.labels is not None
                rows.append(
                    (move.target, move.n_targets, z, move.n_waves, kind, is_own, number, move.divisor, move.size)
                )
        walks = np.array(rows, WALK)
        return walks[np.argsort(walks["move"], kind="stable")]

    def _pairs(self, upper: Term, lower: Term) -> Iterator[tuple[_Placed, _Placed, tuple[int, int, float]]]:
        """The moves that two terms share, each with what a trade needs to know of their scales."""
        for ours in self._of(upper):
            if theirs := self.placed.get((lower.name, ours.move.target, ours.move.n_targets)):
                yield ours, theirs, (ours.kind, theirs.kind, ours.move.size / theirs.move.size)

    def _trades(self) -> Iterator[tuple]:
        """A contrast or a covariate trades with the first grouping of people within whose blocks it is constant."""
        groupings = [term for term in self.terms if term.labels is not None and not term.is_walk]
        for term in (term for term in self.terms if not term.is_learned):
            codes = term.of_units if term.of_conditions is None else term.of_conditions[self.units.condition]
            assert codes is not None
            for grouping in groupings:
                by_block = codes[np.unique(np.asarray(grouping.labels), return_index=True)[1]]
                if np.allclose(by_block[grouping.labels], codes):
                    for block, start in enumerate(map(self._kept, by_block.T)):
                        for ours, theirs, scales in self._pairs(term, grouping):
                            yield ours.z + block, theirs.z, 1, grouping.n_blocks, start, *scales
                    break

    def _trades_of_walks(self) -> Iterator[tuple]:
        """Each wave of a condition trades with that wave of its units."""
        walks = [term for term in self.terms if term.is_walk]
        for ours, theirs, scales in self._pairs(*walks) if len(walks) == 2 else ():
            n = ours.move.n_waves
            for condition, (first, count) in enumerate(
                zip(self.condition_units, np.diff(self.condition_units), strict=False)
            ):
                for k in range(n):
                    yield ours.z + condition * n + k, theirs.z + first * n + k, n, count, 0, *scales
