"""From dispersed starts to converged draws.

1. Eight scouts start from the prior and take on the likelihood gradually. Four go on as chains: the best, so that a
   mode that any scout found must be found by all, and three that are as unlike it as possible.
2. Trajectories lengthen until successive draws are not too alike.
3. The chains run until they agree, over all their draws or without the first quarter.
4. If they stay apart, each gets a ladder of temperatures, and they start again.
"""

from typing import NamedTuple

import numpy as np

from mindread.runtime.progress import track
from mindread.sampling.diagnostics import diagnose, tail_ess
from mindread.sampling.ensemble import MAX_TRAJECTORY, Ensemble
from mindread.sampling.target import Target

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_STEPS = 5_000_000
N_CHAINS = 4
_N_SCOUTS = 8
_EASY_OBSERVATIONS = 30  # so few leave one broad mode
_SHORTEST, _LONGEST = 3.0, 16.0  # of a trajectory, in posterior SDs
_PILOT_DRAWS = 100
_BRISK, _STUCK = 0.2, 0.005  # effective draws a draw
_N_RUNGS = 6


class Samples(NamedTuple):
    draws: np.ndarray
    """(chain, draw, coordinate)"""
    statistics: np.ndarray
    """(chain, draw) of `chain.STATISTICS`."""
    max_rhat: float
    min_ess: float
    min_tail_ess: float
    converged: bool
    n_steps: int
    """Leapfrog steps a chain, with the warm-up."""
    n_rungs: int


class Verdict(NamedTuple):
    kept: np.ndarray
    """The positions of the draws that were judged."""
    rhat: float
    ess: float
    tail_ess: float
    shortfall: float
    """The factor by which the worst of the three misses its target. The draws have converged if it is at most 1."""


def sample(
    target: Target, seed: int, n_jobs: int | None, min_ess: int = MIN_ESS, max_steps: int = MAX_STEPS
) -> Samples:
    """Sample until all that is monitored has R-hat ≤ 1.01 and bulk and tail ESS ≥ `min_ess`, or to `max_steps`."""
    n_kept = max(500, int(1.25 * min_ess))
    with track("Warming up", None):
        ensemble = scout(target, seed, n_jobs)
        draws, statistics = _pilot(ensemble, max_steps / (2 * n_kept))
    n_more, thinning, shown = n_kept - _PILOT_DRAWS, 1, 0.0
    with track("Sampling", 1.0) as advance:
        while True:
            more = ensemble.run(n_more, thinning)
            draws, statistics = np.append(draws, more[0], axis=1), np.append(statistics, more[1], axis=1)
            if draws.shape[1] >= 2 * n_kept:
                draws, statistics, thinning = draws[:, 1::2], statistics[:, 1::2], 2 * thinning
            log_likelihood = statistics["log_likelihood"]
            affordable = (max_steps - ensemble.n_steps) / (ensemble.trajectory + 1).sum()  # iterations
            kept, rhat, ess, tail, shortfall = judge(target, draws, log_likelihood, n_kept, min_ess, affordable <= 0)
            if shortfall <= 1 or affordable <= 0:
                effort = ensemble.n_steps, len(ensemble.power)
                return Samples(draws[:, kept], statistics[:, kept], rhat, ess, tail, shortfall <= 1, *effort)

            status = f"R-hat {rhat:.3f}, effective sample size {min(ess, tail):.0f} of {min_ess}"
            advance(max(0.0, 1 / shortfall - shown), status=status)
            shown, n_iterations = max(shown, 1 / shortfall), draws.shape[1] * thinning
            n_more = int(min(np.clip((shortfall - 1) / 2, 0.15, 1) * draws.shape[1], affordable / thinning + 1))
            is_stuck = n_iterations >= 1500 and ess < _STUCK * N_CHAINS * n_iterations
            if is_stuck and affordable > 2 * _N_RUNGS * n_kept and _temper(ensemble, log_likelihood):
                draws, statistics, n_more, thinning = draws[:, :0], statistics[:, :0], n_kept, 1


def scout(target: Target, seed: int, n_jobs: int | None) -> Ensemble:
    starts = target.draw_from_prior(np.random.default_rng(seed), _N_SCOUTS)
    ensemble = Ensemble(target, list(starts[:, None]), seed, n_jobs)
    n_doublings = max(0, int(np.ceil(np.log2(max(target.n_observations, 1) / _EASY_OBSERVATIONS))))
    for power in 0.5 ** np.arange(n_doublings, -1, -1):
        ensemble.set_ladder(np.array([power]))
        ensemble.tune(12, 0.4, 1.5)
    log_likelihood = ensemble.tune(12, 0.4, 1.5)
    # A scout that is worse by more than any saving in complexity could repay is in a mode with no mass.
    score, gap = log_likelihood.mean(axis=1), 10 + 5 * np.median(log_likelihood.std(axis=1))
    order, n_plausible = np.argsort(-score), max(N_CHAINS, int((score >= score.max() - gap).sum()))
    ensemble.positions = [ensemble.positions[order[round(at)]] for at in np.linspace(0, n_plausible - 1, N_CHAINS)]
    ensemble.tune(20, 0.3, _SHORTEST)
    return ensemble


def _pilot(ensemble: Ensemble, most_steps: float) -> tuple[np.ndarray, np.ndarray]:
    """Lengthen trajectories until the slow quantities move briskly, and return the draws of the last trial run."""
    length = _SHORTEST
    ensemble.tune(40, 0.2, length)
    while True:
        ensemble.tune(20, 0.1, None)
        draws, statistics = ensemble.run(_PILOT_DRAWS)
        monitored = next(ensemble.target.monitor(draws.reshape(-1, draws.shape[2])))
        sizes = diagnose(monitored.reshape(*draws.shape[:2], -1))[1]
        rate = max(np.quantile(sizes, 0.05, method="lower"), 1) / statistics.size
        # While a chain diffuses, its rate grows with the square of the length.
        growth = min(
            np.sqrt(_BRISK / rate), _LONGEST / length, min(most_steps, MAX_TRAJECTORY) / max(ensemble.trajectory[0], 1)
        )
        if growth < 1.6:
            return draws, statistics
        length *= growth
        ensemble.tune(30, 0.1, length / growth)
        ensemble.trajectory = np.minimum(ensemble.trajectory * growth, MAX_TRAJECTORY)


def _temper(ensemble: Ensemble, log_likelihood: np.ndarray) -> bool:
    """Give each chain a ladder, unless it has one, or its hottest rung would be too like the coldest to help.

    Neighbours swap about a third of the time when their log powers differ by 1.3 / SD(log likelihood).
    """
    spacing = min(1.3 / np.median(log_likelihood.std(axis=1)), 0.8)
    if len(ensemble.power) > 1 or spacing * (_N_RUNGS - 1) < 0.5:
        return False
    ensemble.set_ladder(np.exp(-spacing * np.arange(_N_RUNGS)))
    for n_iterations, rate, length in ((30, 0.2, 2 * _SHORTEST), (150, 0.05, 2 * _SHORTEST), (100, 0.03, None)):
        ensemble.tune(n_iterations, rate, length)
    return True


def judge(
    target: Target, draws: np.ndarray, log_likelihood: np.ndarray, n_kept: int, min_ess: int, in_full: bool
) -> Verdict:
    """Judge `n_kept` draws from the whole run and, if they fail, from its last three quarters. Return the better.

    A chain can start in a mode that has no mass, and be slow to leave it. That is warm-up if no chain goes there in
    three times as long again. To drop more would risk dropping a mode that matters.
    """
    n_draws, verdicts = draws.shape[1], []
    for first in sorted({0, min(n_draws // 4, n_draws - n_kept)}):
        kept = np.linspace(first, n_draws - 1, n_kept).round().astype(int)
        rhat, ess, tail = _worst(target, draws[:, kept], log_likelihood[:, kept], 0 if in_full else min_ess)
        shortfall = max(min_ess / max(min(ess, tail), 0.5), (rhat - 1) / (MAX_RHAT - 1))
        verdicts.append(Verdict(kept, rhat, ess, tail, shortfall))
        if verdicts[-1].shortfall <= 1:
            break
    return min(verdicts, key=lambda verdict: verdict.shortfall)


def _worst(target: Target, draws: np.ndarray, log_likelihood: np.ndarray, min_ess: float) -> tuple[float, ...]:
    """The worst R-hat, bulk ESS and tail ESS, up to the first block that fails. With `min_ess` 0, over all."""
    rhat, ess = (float(each[0]) for each in diagnose(log_likelihood[:, :, None]))
    tail, most = float(tail_ess(log_likelihood[:, :, None])[0]), log_likelihood.size * np.log10(log_likelihood.size)
    for block in target.monitor(draws.reshape(-1, draws.shape[2])):
        block = block.reshape(*draws.shape[:2], -1)
        rhats, sizes = diagnose(block)
        rhat, ess = max(rhat, float(rhats.max())), min(ess, float(sizes.min()))
        if min_ess and (rhat > MAX_RHAT or ess < min_ess):
            break
        tail = min(tail, float(tail_ess(block).min()))
        if tail < min_ess:
            break
    return rhat, min(ess, float(most)), min(tail, float(most))
