"""Several chains that advance side by side and share their tuning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mindread.runtime.parallel import Arrays, parallel_map, stop_if_interrupted
from mindread.sampling.adaptation import masses
from mindread.sampling.chain import advancer
from mindread.sampling.state import STATISTICS, STEPS, Chain
from mindread.sampling.target import Target

MAX_TRAJECTORY = 1500
_CHUNK_SECONDS = 0.1  # between looks for Ctrl-C
_ROUND_SECONDS = 5.0  # between checkpoints


class Round(NamedTuple):
    """The work of one chain between two meetings with the others."""

    chain: Chain
    n_draws: int
    thinning: int
    tuning_rate: float


class Ensemble:
    """Each round of each chain has its own random stream, so the draws do not depend on the number of threads."""

    def __init__(self, target: Target, positions: Sequence[np.ndarray], seed: int, n_jobs: int | None) -> None:
        self.target, self.seed, self.n_jobs = target, seed, n_jobs
        self.n_rounds = self.n_steps = 0
        self.positions = list(positions)
        """For each chain, (rung, coordinate)."""
        self.power = np.ones(1)
        self.step = np.full(1, 0.3 / len(target.variance) ** 0.25)
        self.trajectory = np.full(1, 8.0)
        self.scale = np.sqrt(target.variance)[None]

    def run(self, n_draws: int, thinning: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draws (chain, draw, coordinate) and their `STATISTICS` (chain, draw)."""
        return self._run(n_draws, thinning, 0.0)[:2]

    def tune(self, n_iterations: int, rate: float, length: float | None) -> np.ndarray:
        """Adapt the step and, given a trajectory's `length` in posterior SDs, the masses. Return log likelihoods."""
        before = self.step
        _, statistics, sums = self._run(n_iterations, 1, rate)
        log_likelihood = statistics["log_likelihood"]
        if length is None:
            self.trajectory = np.minimum(self.trajectory * before / self.step, MAX_TRAJECTORY)
            return log_likelihood
        for rung, means in enumerate(sums / (n_iterations * len(self.positions))):
            self.scale[rung], growth, crossing = masses(self.target, means, self.scale[rung])
            self.step[rung] *= growth
            self.trajectory[rung] = min(length * crossing / self.step[rung], MAX_TRAJECTORY)
        return log_likelihood

    def set_ladder(self, power: np.ndarray) -> None:
        """Run at these powers of the likelihood. New rungs start as copies of the last."""
        rungs = np.minimum(np.arange(len(power)), len(self.power) - 1)
        self.positions = [position[rungs] for position in self.positions]
        self.power, self.step, self.trajectory = power, self.step[rungs], self.trajectory[rungs]
        self.scale = self.scale[rungs]

    def _run(self, n_draws: int, thinning: int, rate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        draws, statistics, sums = [], [], np.zeros((len(self.power), 3, len(self.target.variance)))
        for size in _portions(n_draws, _ROUND_SECONDS / (thinning * _seconds(self.target, self.trajectory))):
            self.n_rounds += 1
            settings = self.power, self.step, self.trajectory, self.scale
            rounds = {
                (self.n_rounds, number): Round(Chain.start(position, *settings), size, thinning, rate)
                for number, position in enumerate(self.positions)
            }
            results = parallel_map(play, self.target, rounds, seed=self.seed, n_jobs=self.n_jobs)
            self.positions = [result["position"] for result in results]
            self.n_steps += int(np.mean([result["record"][:, STEPS].sum() for result in results]))
            if rate:
                self.step = np.exp(np.median([np.log(result["step"]) for result in results], axis=0))
                sums += sum(result["sums"] for result in results)
            draws.append(np.stack([result["draws"] for result in results]))
            statistics.append(np.stack([result["statistics"] for result in results]))
        return np.concatenate(draws, axis=1), np.concatenate(statistics, axis=1), sums


def play(target: Target, work: Round, rng: np.random.Generator) -> Arrays:
    """Advance a copy of the chain, and return its new state with its draws."""
    n_rungs, size = work.chain.position.shape
    chain = Chain(*(part.copy() for part in work.chain))
    chain = chain._replace(sums=np.zeros((n_rungs, 3, size if work.tuning_rate else 0)))
    *functions, model = target.compiled()
    draws, statistics = np.empty((work.n_draws, size), np.float32), np.zeros(work.n_draws, STATISTICS)
    scratch = np.empty((4, size))
    n_jumps = int(np.clip(chain.n_steps[0] / 5, 6, 60))
    settings = (model, chain, rng, target.first_latent, n_jumps, work.tuning_rate)
    affordable = _CHUNK_SECONDS / _seconds(target, chain.n_steps)
    start = 0
    for n_draws in _portions(work.n_draws, affordable / work.thinning):
        for thinning in _portions(work.thinning, affordable):  # of several passes over a draw, the last is kept
            stop_if_interrupted()
            kept = slice(start, start + n_draws)
            advancer(*functions)(*settings, thinning, draws[kept], statistics[kept], scratch)
        start += n_draws
    state = {name: getattr(chain, name) for name in ("position", "step", "sums", "record")}
    return state | {"draws": draws[:, : 0 if work.tuning_rate else size], "statistics": statistics}


def _seconds(target: Target, trajectory: np.ndarray) -> float:
    """Roughly how long one iteration takes."""
    return float((trajectory + 10).sum()) * target.seconds_per_gradient


def _portions(total: int, most: float) -> list[int]:
    whole, rest = divmod(total, size := max(1, int(most)))
    return [size] * whole + [rest] * (rest > 0)
