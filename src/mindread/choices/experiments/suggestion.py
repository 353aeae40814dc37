"""Which trials to run next."""

from dataclasses import replace

import numpy as np

from mindread.choices.model.draws import Draws
from mindread.choices.trials import Trials
from mindread.runtime.errors import MindreadError, check_count

_N_DRAWS = 1000
_MAX_TARGETS = 1024
_SHORTLIST = 4000


def suggest(fit: Draws, candidates: Trials, n: int) -> np.ndarray:
    """Choose among the candidates or, of very many, among the most doubtful and an even spread of the rest."""
    _check_size(n, len(candidates))
    if fit.roster.timeline is not None and fit.setting.stretch is None:  # the next trials come after all the others
        fit = replace(fit, setting=fit.setting._replace(stretch=fit.roster.n_stretches - 1))
    listed, size = np.arange(len(candidates)), max(_SHORTLIST, 2 * n)
    if len(candidates) > size:
        doubt = np.empty(len(candidates))
        for rows, draws in fit.predictive_draws(candidates, lambda draws, _: draws, n_draws=100, binned=True):
            doubt[rows] = (draws.var(axis=0) / draws.mean(axis=0)).sum(axis=1)
        listed = np.union1d(np.argsort(doubt)[-size // 2 :], np.linspace(0, len(doubt) - 1, size // 2).astype(int))
    parts = list(fit.predictive_draws(candidates[listed], lambda draws, _: draws, n_draws=_N_DRAWS, binned=True))
    probabilities = np.empty((len(parts[0][1]), len(listed), parts[0][1].shape[2]), np.float32)
    for rows, draws in parts:
        probabilities[:, rows] = draws
    return listed[choose(probabilities, n)]


def choose(probabilities: np.ndarray, n: int) -> np.ndarray:
    """The positions of n candidates, from draws (draw, candidate, response) of their response probabilities.

    The posterior's excess log loss on a trial is about Σj var(pj) / 2p̄j. Each pick is the candidate whose response
    would most lower that, summed over the candidates, under the best linear update. That update does not depend on the
    response, so it is applied before the next pick, which is then worth only what it adds.
    """
    n_draws, n_candidates, n_responses = probabilities.shape
    _check_size(n, n_candidates)
    # A response among R is R − 1 nested yes-or-no answers, which are uncorrelated. Each has unit noise after scaling.
    rest = np.cumsum(probabilities[:, :, ::-1], axis=2)[:, :, ::-1][:, :, :-1]
    share = probabilities[:, :, :-1].mean(axis=0) / rest.mean(axis=0)
    signal = probabilities[:, :, :-1] - share * rest
    variance = rest.mean(axis=0) * share * (1 - share) + np.float32(1e-6)
    noise = np.maximum(variance - (signal**2).mean(axis=0), 1e-3 * variance).ravel()
    signal = signal.reshape(n_draws, -1) / np.sqrt(n_draws * noise)
    # A candidate that is listed twice counts once.
    distinct = np.unique(probabilities[:3, :, :-1].reshape(min(n_draws, 3), -1), return_index=True, axis=1)[1]
    some = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _MAX_TARGETS)).astype(int)]
    effect = (signal[:, some] * np.sqrt(noise / variance.ravel())[some]).T @ signal  # covariances (target, answer)
    uncertainty, is_free, chosen = (signal**2).sum(axis=0), np.ones(n_candidates, bool), []
    for _ in range(n):
        gain = (np.einsum("ta,ta->a", effect, effect) / (1 + uncertainty)).reshape(n_candidates, -1).sum(axis=1)
        chosen.append(int(np.argmax(np.where(is_free, gain, -1))))
        is_free[chosen[-1]] = False
        if len(chosen) == n:
            break
        for answer in range(chosen[-1] * (n_responses - 1), (chosen[-1] + 1) * (n_responses - 1)):
            covariance, total = signal[:, answer] @ signal, 1 + uncertainty[answer]
            effect -= np.outer(effect[:, answer] / total, covariance)
            signal -= np.outer(signal[:, answer] / (total + np.sqrt(total)), covariance)
            uncertainty -= covariance**2 / total
    return np.array(chosen)


def _check_size(n: int, n_candidates: int) -> None:
    if check_count("n", n) > n_candidates:
        raise MindreadError(f"n is {n}, but there are {n_candidates} candidates. Ask for fewer.")
