"""From dispersed starts to converged draws.

1. Eight scouts start from the prior and take on the likelihood gradually. Four go on as chains: the best, so that a
   mode that any scout found must be found by all, and three that are as unlike it as possible.
2. The chains run until they agree. If they make slow headway they start again from where they are, first with longer
   trajectories, and then with a ladder of temperatures each.
"""

from typing import NamedTuple

import numpy as np

from mindread.runtime.progress import track
from mindread.sampling.diagnostics import diagnose
from mindread.sampling.ensemble import Ensemble
from mindread.sampling.target import Target

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_STEPS = 4_000_000
N_CHAINS = 4
_N_SCOUTS = 8
_EASY_OBSERVATIONS = 30  # so few leave one broad mode


class Effort(NamedTuple):
    length: float
    """Of a trajectory, in posterior SDs."""
    n_rungs: int
    patience: float
    """The most iterations that convergence may be expected to take, before the next effort is tried."""


_EFFORTS = (Effort(2.0, 1, 4_000), Effort(4.5, 1, 20_000), Effort(3.0, 6, np.inf))


class Samples(NamedTuple):
    draws: np.ndarray
    """(chain, draw, coordinate)"""
    log_likelihood: np.ndarray
    max_rhat: float
    min_ess: float
    converged: bool
    n_steps: int
    """Leapfrog steps a chain, with the warm-up."""
    n_rungs: int


def sample(
    target: Target, seed: int, n_jobs: int | None, min_ess: int = MIN_ESS, max_steps: int = MAX_STEPS
) -> Samples:
    """Sample until R-hat ≤ 1.01 and ESS ≥ `min_ess` for all that is monitored, or a chain has taken `max_steps`."""
    n_kept = max(500, int(1.25 * min_ess))
    with track("Sampling", 1.0) as advance:
        ensemble, shown = _scout(target, seed, n_jobs), 0.0
        for effort in _EFFORTS:
            _warm_up(ensemble, effort)
            draws, log_likelihood = ensemble.run(n_kept)
            thinning = 1
            while True:
                kept = np.linspace(0, draws.shape[1] - 1, n_kept).round().astype(int)
                is_last = ensemble.n_steps >= max_steps
                rhat, ess = _judge(target, draws[:, kept], log_likelihood[:, kept], 0 if is_last else min_ess)
                converged = rhat <= MAX_RHAT and ess >= min_ess
                if converged or is_last:
                    state = ensemble.n_steps, effort.n_rungs
                    return Samples(draws[:, kept], log_likelihood[:, kept], rhat, ess, converged, *state)
                n_iterations = draws.shape[1] * thinning
                shortfall = max(min_ess / max(ess, 1), (rhat - 1) / (MAX_RHAT - 1))
                advance(max(0.0, 1 / shortfall - shown))
                shown = max(shown, 1 / shortfall)
                if n_iterations * shortfall > effort.patience and n_iterations >= effort.patience / 8:
                    break
                affordable = (max_steps - ensemble.n_steps) / (ensemble.trajectory.sum() * thinning) + 1
                n_more = min(np.clip(shortfall - 0.9, 0.25, 1) * draws.shape[1], affordable)
                more = ensemble.run(int(n_more), thinning)
                draws, log_likelihood = (
                    np.concatenate(pair, 1) for pair in zip((draws, log_likelihood), more, strict=True)
                )
                if draws.shape[1] >= 2 * n_kept:
                    draws, log_likelihood, thinning = draws[:, 1::2], log_likelihood[:, 1::2], 2 * thinning
    raise AssertionError("the last effort has no limit")


def _scout(target: Target, seed: int, n_jobs: int | None) -> Ensemble:
    starts = target.draw_from_prior(np.random.default_rng(seed), _N_SCOUTS)
    ensemble = Ensemble(target, list(starts[:, None]), seed, n_jobs)
    n_doublings = max(0, int(np.ceil(np.log2(max(target.n_observations, 1) / _EASY_OBSERVATIONS))))
    for power in 0.5 ** np.arange(n_doublings, -1, -1):
        ensemble.set_ladder(np.array([power]))
        log_likelihood = ensemble.tune(12, 0.4, 1.5)
    score = ensemble.tune(12, 0.4, 1.5).mean(axis=1)
    # A scout that is worse by more than any saving in complexity could repay is in a mode with no mass.
    order, gap = np.argsort(-score), 10 + 5 * np.median(log_likelihood.std(axis=1))
    n_plausible = max(N_CHAINS, int((score >= score.max() - gap).sum()))
    ensemble.positions = [ensemble.positions[order[round(at)]] for at in np.linspace(0, n_plausible - 1, N_CHAINS)]
    return ensemble


def _warm_up(ensemble: Ensemble, effort: Effort) -> None:
    if effort.n_rungs > 1:
        # Neighbours swap about a third of the time when their log powers differ by 1.2 SDs of the log likelihood.
        spread = np.median(ensemble.tune(100, 0.05, None).std(axis=1))
        ensemble.set_ladder(np.exp(-min(1.2 / spread, 0.8) * np.arange(effort.n_rungs)))
    slowness = 1 if effort is _EFFORTS[0] else 4
    ensemble.tune(20 * slowness, 0.3 / slowness, effort.length)
    ensemble.tune(40 * slowness, 0.2 / slowness, effort.length)
    ensemble.tune(30 * slowness, 0.1 / slowness, None)


def _judge(target: Target, draws: np.ndarray, log_likelihood: np.ndarray, min_ess: float) -> tuple[float, float]:
    """The worst R-hat and ESS, as far as the first block that fails. With `min_ess` 0, over every block."""
    rhat, ess = (float(each[0]) for each in diagnose(log_likelihood[:, :, None]))
    for block in target.monitor(draws.reshape(-1, draws.shape[2])):
        rhats, sizes = diagnose(block.reshape(*draws.shape[:2], -1))
        rhat, ess = max(rhat, float(rhats.max())), min(ess, float(sizes.min()))
        if min_ess and (rhat > MAX_RHAT or ess < min_ess):
            break
    return rhat, min(ess, 10.0 * log_likelihood.size)
