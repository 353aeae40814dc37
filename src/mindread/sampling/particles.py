"""A posterior that follows its data one observation at a time (resample-move; Gilks and Berzuini 2001)."""

import numpy as np

from mindread.runtime.parallel import generator, thread_map
from mindread.sampling.adaptation import Pools, learn
from mindread.sampling.chain import TARGET_ACCEPTANCE
from mindread.sampling.rounds import Round, play, start_chain
from mindread.sampling.state import ACCEPTED
from mindread.sampling.target import Target

N_PARTICLES = 400
_N_GROUPS = 8
_AFFORDABLE = 1.1e-6  # seconds a gradient, up to which every group moves after every observation
_TRAJECTORY = 16.0


class Particles:
    """Equally weighted draws, which start from the prior."""

    def __init__(self, target: Target, seed: int, n_jobs: int | None) -> None:
        self.seed, self.n_jobs, self.n_updates, self.n_moves = seed, n_jobs, 0, 0
        self.positions = target.draw_from_prior(generator(seed, "particles"), N_PARTICLES)
        self.pools = Pools.of(target)
        self.step, self.metric = 0.3, self.pools.first_metric()

    def update(self, target: Target, likelihoods: np.ndarray) -> None:
        """Resample by each particle's likelihood of the new data, then move them under `target`, which has the data.

        One observation changes less and less as they add up, while a move costs more. So costly groups take turns.
        """
        self.n_updates += 1
        ticks = (np.arange(N_PARTICLES) + generator(self.seed, self.n_updates).random()) / N_PARTICLES
        chosen = np.searchsorted(np.cumsum(likelihoods, dtype=float)[:-1] / likelihoods.sum(dtype=float), ticks)
        groups = np.split(self.positions[chosen], _N_GROUPS)

        def move(number: int) -> dict[str, np.ndarray]:
            n = len(groups[number])  # a chain whose rungs all have power 1 is a set of particles
            chain = start_chain(
                groups[number], np.ones(n), np.full(n, self.step), np.full(n, _TRAJECTORY), [self.metric] * n
            )
            return play(target, Round(chain, 1, 1, 0.0, True), generator(self.seed, self.n_updates, number))

        n_pairs = round(_N_GROUPS / 2 * _AFFORDABLE / target.seconds_per_gradient)  # a pair keeps two cores busy
        n_moved = min(2 * max(n_pairs, 1), _N_GROUPS)
        moved = [(self.n_moves + at) % _N_GROUPS for at in range(n_moved)]
        results = thread_map(move, moved, self.n_jobs)
        for number, result in zip(moved, results, strict=True):
            groups[number] = result["position"]
        self.positions, self.n_moves = np.concatenate(groups), self.n_moves + n_moved
        record = np.concatenate([result["record"] for result in results])
        self.step *= np.exp(record[:, ACCEPTED].mean() - TARGET_ACCEPTANCE)
        self.metric, growth = learn(self.pools, np.concatenate([it["sums"][0] for it in results]), self.metric)
        self.step *= growth
