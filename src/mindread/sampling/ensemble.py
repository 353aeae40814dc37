"""Several chains that advance side by side and share their tuning."""

from collections.abc import Sequence

import numpy as np

from mindread.runtime.parallel import parallel_map
from mindread.sampling.adaptation import Pools, learn
from mindread.sampling.chain import TARGET_ACCEPTANCE
from mindread.sampling.rounds import Round, play, portions, seconds_an_iteration, start_chain
from mindread.sampling.state import ACCEPTED, MISLED, N_RECORDS, STEPS
from mindread.sampling.target import Target

MAX_TRAJECTORY = 1500
_ROUND_SECONDS = 5.0  # between checkpoints
_MOST_MISLED = 0.8  # of a chain's trajectories, before it is better to do without the guide
_MOST_SUMS = 4000  # draws that a metric is learned from


class Ensemble:
    """Each round of each chain has its own random stream, so the draws do not depend on the number of threads."""

    def __init__(self, target: Target, positions: Sequence[np.ndarray], seed: int, n_jobs: int | None) -> None:
        self.target, self.pools, self.seed, self.n_jobs = target, Pools.of(target), seed, n_jobs
        self.n_rounds = self.n_steps = 0
        self.positions = list(positions)
        """For each chain, (rung, coordinate)."""
        self.power = np.ones(1)
        self.step = np.full(1, 0.3 / len(target.variance) ** 0.25)
        self.length = 2.4 / len(target.variance) ** 0.25
        """Of a trajectory, in posterior SDs."""
        self.is_guided = target.guide is not None
        self.metrics = [self.pools.first_metric()]
        self.sums: list[np.ndarray] = []
        """Each (draw, rung, N_SUMS, pool), of the draws that the next metric will be learned from."""

    @property
    def trajectory(self) -> np.ndarray:
        """The mean number of steps on each rung."""
        crossing = np.array([metric.crossing for metric in self.metrics])
        return np.minimum(self.length * crossing / self.step, MAX_TRAJECTORY)

    def run(self, n_draws: int, thinning: int = 1, tuning_rate: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Draws (chain, draw, coordinate) and their `STATISTICS` (chain, draw). Tuning keeps no draws."""
        draws, statistics, records = [], [], np.zeros((len(self.positions), len(self.power), N_RECORDS))
        seconds = thinning * seconds_an_iteration(self.target, self.trajectory, self.is_guided)
        for size in portions(n_draws, _ROUND_SECONDS / seconds):
            self.n_rounds += 1
            rounds = {}
            for number, position in enumerate(self.positions):
                chain = start_chain(position, self.power, self.step, self.trajectory, self.metrics)
                rounds[self.n_rounds, number] = Round(chain, size, thinning, tuning_rate, self.is_guided)
            results = parallel_map(play, self.target, rounds, seed=self.seed, n_jobs=self.n_jobs)
            self.positions = [result["position"] for result in results]
            records += [result["record"] for result in results]
            if tuning_rate:
                self.step = np.exp(np.median([np.log(result["step"]) for result in results], axis=0))
            self.sums += [result["sums"] for result in results]
            draws.append(np.stack([result["draws"] for result in results]))
            statistics.append(np.stack([result["statistics"] for result in results]))
        self.n_steps += int(records[..., STEPS].sum() / len(records))
        if not tuning_rate:  # a gentle correction, which comes more and more rarely as runs grow longer
            acceptance = np.median(records[..., ACCEPTED], axis=0) / (n_draws * thinning)
            self.step = self.step * np.exp(acceptance - TARGET_ACCEPTANCE)
        is_misled = records[:, 0, MISLED] > _MOST_MISLED * records[:, 0, ACCEPTED]
        if self.power[0] == 1 and (is_misled.mean() > 0.5 if tuning_rate else is_misled.any()):
            self.is_guided = False
        return np.concatenate(draws, axis=1), np.concatenate(statistics, axis=1)

    def tune(self, n_iterations: int, rate: float) -> np.ndarray:
        """Adapt the step, and return the log likelihoods (chain, iteration)."""
        return self.run(n_iterations, 1, rate)[1]["log_likelihood"]

    def learn_metric(self, forget: bool = True) -> None:
        """From the draws since it last forgot them."""
        sums = np.concatenate(self.sums)[-_MOST_SUMS:]
        learned = [learn(self.pools, sums[:, rung], old) for rung, old in enumerate(self.metrics)]
        self.metrics, self.step = [metric for metric, _ in learned], self.step * [growth for _, growth in learned]
        self.sums = [] if forget else [sums]

    def set_ladder(self, power: np.ndarray) -> None:
        """Run at these powers of the likelihood. New rungs start as copies of the last."""
        rungs = np.minimum(np.arange(len(power)), len(self.power) - 1)
        self.positions = [position[rungs] for position in self.positions]
        self.power, self.step, self.sums = power, self.step[rungs], []
        self.metrics = [self.metrics[rung] for rung in rungs]
