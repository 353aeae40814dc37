"""From dispersed starts to converged draws.

1. Eight scouts start from the prior and take on the likelihood gradually. Four go on as chains: the best, so that a
   mode that any scout found must be found by all, and three that are as unlike it as is plausible. If too few are
   plausible, more scouts go out.
2. Trajectories are lengthened or shortened until successive draws are neither too alike nor wastefully unlike.
3. The chains run until they agree, over all their draws or without the first quarter. The metric and the step
   are refined each time that they are judged.
4. If they stay apart, each gets a ladder of temperatures, and they start again.
"""

from typing import NamedTuple

import numpy as np

from mindread.runtime.progress import track
from mindread.sampling.diagnostics import diagnose
from mindread.sampling.ensemble import Ensemble
from mindread.sampling.stopping import MAX_RHAT as MAX_RHAT
from mindread.sampling.stopping import judge
from mindread.sampling.target import Target
from mindread.sampling.tempering import N_RUNGS, ladder

MIN_ESS = 400
MAX_STEPS = 5_000_000
N_CHAINS = 4
_N_SCOUTS, _MOST_PARTIES = 8, 4
_EASY_OBSERVATIONS = 30  # so few leave one broad mode
_SCOUTING_LENGTH, _FIRST_LENGTH, _LONGEST = 1.5, 2.5, 10.0  # of a trajectory, in posterior SDs
_PILOT_DRAWS = 100
_BRISK, _STUCK = 0.25, 0.005  # effective draws a draw


class Samples(NamedTuple):
    draws: np.ndarray
    """(chain, draw, coordinate)"""
    statistics: np.ndarray
    """(chain, draw) of `state.STATISTICS`."""
    max_rhat: float
    min_ess: float
    min_tail_ess: float
    converged: bool
    n_steps: int
    """Leapfrog steps a chain, with the warm-up."""
    n_rungs: int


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
            if len(ensemble.power) == 1:
                ensemble.learn_metric(forget=False)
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
            if is_stuck and affordable > 2 * N_RUNGS * n_kept and _temper(ensemble, log_likelihood):
                draws, statistics, n_more, thinning = draws[:, :0], statistics[:, :0], n_kept, 1


def scout(target: Target, seed: int, n_jobs: int | None) -> Ensemble:
    """Send out parties of scouts until enough of them have reached modes that could matter."""
    positions, log_likelihoods, n_steps = list[np.ndarray](), list[np.ndarray](), 0
    for party in range(_MOST_PARTIES):
        ensemble, log_likelihood = _send_party(target, seed + party, n_jobs)
        positions, n_steps = positions + ensemble.positions, n_steps + ensemble.n_steps
        log_likelihoods += list(log_likelihood)
        # A scout that is worse by more than any saving in complexity could repay is in a mode with no mass.
        score, gap = np.mean(log_likelihoods, axis=1), 10 + 5 * np.median(np.std(log_likelihoods, axis=1))
        n_plausible = int((score >= score.max() - gap).sum())
        if n_plausible >= N_CHAINS:
            break
    if n_plausible < 2:  # a mode that was found only once may not be the best, so others must still find it
        n_plausible = N_CHAINS
    order = np.argsort(-score)
    ensemble.positions = [positions[order[round(at)]] for at in np.linspace(0, n_plausible - 1, N_CHAINS)]
    ensemble.n_steps = n_steps
    ensemble.tune(20, 0.3)
    ensemble.learn_metric()
    return ensemble


def _send_party(target: Target, seed: int, n_jobs: int | None) -> tuple[Ensemble, np.ndarray]:
    """Scouts that have taken on the likelihood gradually, and their last log likelihoods (scout, iteration)."""
    starts = target.draw_from_prior(np.random.default_rng(seed), _N_SCOUTS)
    ensemble = Ensemble(target, list(starts[:, None]), seed, n_jobs)
    n_doublings = max(0, int(np.ceil(np.log2(max(target.n_observations, 1) / _EASY_OBSERVATIONS))))
    for power in 0.5 ** np.arange(n_doublings, -1, -1):
        ensemble.set_ladder(np.array([power]))
        ensemble.tune(12, 0.4)
        ensemble.learn_metric()
        ensemble.length = _SCOUTING_LENGTH
    log_likelihood = ensemble.tune(12, 0.4)
    ensemble.learn_metric()
    return ensemble, log_likelihood


def _pilot(ensemble: Ensemble, most_steps: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the length of trajectory at which the slow quantities move briskly, and return the last trial run."""
    ensemble.length = _FIRST_LENGTH
    ensemble.tune(40, 0.2)
    while True:
        ensemble.learn_metric(forget=False)
        ensemble.tune(20, 0.1)
        draws, statistics = ensemble.run(_PILOT_DRAWS)
        monitored = next(ensemble.target.monitor(draws.reshape(-1, draws.shape[2])))
        sizes = diagnose(monitored.reshape(*draws.shape[:2], -1))[1]
        rate = max(np.quantile(sizes, 0.05, method="lower"), 1) / statistics.size
        room = max(min(_LONGEST / ensemble.length, most_steps / max(ensemble.trajectory[0], 1)), 1)
        # While a chain diffuses, its rate grows with the square of the length.
        growth = min(max(np.sqrt(_BRISK / rate), 0.6), room)
        ensemble.length *= growth
        if growth < 2:
            return draws, statistics


def _temper(ensemble: Ensemble, log_likelihood: np.ndarray) -> bool:
    """Give each chain a ladder, unless it has one or none would help."""
    if len(ensemble.power) > 1 or (powers := ladder(log_likelihood)) is None:
        return False
    ensemble.set_ladder(powers)
    ensemble.length = 2 * _FIRST_LENGTH
    for n_iterations, rate in ((30, 0.2), (150, 0.05)):
        ensemble.tune(n_iterations, rate)
        ensemble.learn_metric()
    ensemble.tune(100, 0.03)
    return True
