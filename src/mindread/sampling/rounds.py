"""One chain's work between two meetings with the others, on whichever thread or machine has it."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mindread.runtime.linking import address_of
from mindread.runtime.parallel import Arrays, stop_if_interrupted
from mindread.sampling.adaptation import Metric, Pools
from mindread.sampling.chain import advance
from mindread.sampling.state import N_RECORDS, N_SUMS, STATISTICS, Chain, Linked, Scratch
from mindread.sampling.target import Target

_CHUNK_SECONDS = 0.1  # between looks for Ctrl-C
_IDLE: WeakKeyDictionary[Target, list[Linked]] = WeakKeyDictionary()
_STEPS_A_JUMP, _FEWEST_JUMPS, _MOST_JUMPS = 5, 3, 60


class Round(NamedTuple):
    chain: Chain
    n_draws: int
    thinning: int
    tuning_rate: float
    is_guided: bool
    """Whether to follow the target's guide, if it has one."""


def start_chain(
    position: np.ndarray, power: np.ndarray, step: np.ndarray, n_steps: np.ndarray, metrics: list[Metric]
) -> Chain:
    """Each argument has an entry for each rung."""
    ridges = np.zeros((len(metrics), max(len(metric.ridges) for metric in metrics), len(metrics[0].scale)))
    for rung, metric in enumerate(metrics):
        ridges[rung, : len(metric.ridges)] = metric.ridges
    scale = np.array([metric.scale for metric in metrics])
    return Chain(position, power, step, n_steps, scale, ridges, np.zeros((len(position), N_RECORDS)))


def play(target: Target, work: Round, rng: np.random.Generator) -> Arrays:
    """Advance a copy of the chain, and return its new state with its draws."""
    chain, idle = Chain(*(part.copy() for part in work.chain)), _IDLE.setdefault(target, [])
    try:
        linked = idle.pop()
    except IndexError:
        linked = _link(target, rng)
    (n_rungs, n_ridges, n_pools), size = chain.ridges.shape, len(target.variance)
    n_momenta = n_ridges + np.count_nonzero(target.variance)
    scratch = Scratch._make(map(np.zeros, (size, size, size, n_momenta, n_ridges, n_pools)))
    draws, statistics = np.empty((work.n_draws, size), np.float32), np.zeros(work.n_draws, STATISTICS)
    sums = np.empty((work.n_draws, n_rungs, N_SUMS, n_pools))
    guide = target.guide if work.is_guided and target.guide else target
    worth = chain.n_steps[0] * guide.seconds_per_gradient / target.seconds_per_gradient  # in steps of the whole model
    n_jumps = min(max(int(worth / _STEPS_A_JUMP), _FEWEST_JUMPS), _MOST_JUMPS)
    followed = linked if work.is_guided else linked._replace(guide=linked.model, is_guided=False)
    settings = followed, chain, rng, scratch, n_jumps, work.tuning_rate
    affordable, start = _CHUNK_SECONDS / seconds_an_iteration(target, chain.n_steps, work.is_guided), 0
    for n_draws in portions(work.n_draws, affordable / work.thinning):
        for thinning in portions(work.thinning, affordable):  # of several passes over a draw, the last is kept
            stop_if_interrupted()
            kept = slice(start, start + n_draws)
            advance(*settings, thinning, draws[kept], statistics[kept], sums[kept])
        start += n_draws
    idle.append(linked)
    state = {"position": chain.position, "step": chain.step, "record": chain.record}
    return state | {"draws": draws[:, : 0 if work.tuning_rate else size], "statistics": statistics, "sums": sums}


def _link(target: Target, rng: np.random.Generator) -> Linked:
    log_density, propose, refresh, model = target.compiled()
    theta = np.zeros(0)
    proposing, refreshing = (address_of(move, model, theta, rng) for move in (propose, refresh))
    addresses = address_of(log_density, model, theta, 1.0, theta), proposing, refreshing
    guide = target.guide.compiled()[-1] if target.guide else model
    return Linked(*addresses, model, guide, target.guide is not None, Pools.of(target).runs, target.first_latent)


def seconds_an_iteration(target: Target, trajectory: np.ndarray, is_guided: bool) -> float:
    """Roughly."""
    guide = target.guide if is_guided and target.guide else target
    return float((trajectory * guide.seconds_per_gradient + 10 * target.seconds_per_gradient).sum())


def portions(total: int, most: float) -> list[int]:
    whole, rest = divmod(total, size := max(1, int(most)))
    return [size] * whole + [rest] * (rest > 0)
