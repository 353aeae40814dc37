"""Whether the draws so far have converged."""

from typing import NamedTuple

import numpy as np

from mindread.sampling.diagnostics import diagnose, tail_ess
from mindread.sampling.target import Target

MAX_RHAT = 1.01


class Convergence(NamedTuple):
    kept: np.ndarray
    """The positions of the draws that were judged."""
    rhat: float
    ess: float
    tail_ess: float
    shortfall: float
    """The factor by which the worst of the three misses its target. The draws have converged if it is at most 1."""


def judge(
    target: Target, draws: np.ndarray, log_likelihood: np.ndarray, n_kept: int, min_ess: int, in_full: bool
) -> Convergence:
    """Judge `n_kept` draws from the whole run and, if they fail, from its last three quarters. Return the better.

    A chain can start in a mode that has no mass, and be slow to leave it. That is warm-up if no chain goes there in
    three times as long again. To drop more would risk dropping a mode that matters.
    """
    n_draws, verdicts = draws.shape[1], []
    for first in sorted({0, min(n_draws // 4, n_draws - n_kept)}):
        kept = np.linspace(first, n_draws - 1, n_kept).round().astype(int)
        rhat, ess, tail = _worst(target, draws[:, kept], log_likelihood[:, kept], 0 if in_full else min_ess)
        shortfall = max(min_ess / max(min(ess, tail), 0.5), (rhat - 1) / (MAX_RHAT - 1))
        verdicts.append(Convergence(kept, rhat, ess, tail, shortfall))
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
