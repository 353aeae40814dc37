"""The label that the confounds lead one to expect, by which people are matched for permutations."""

import warnings

import numpy as np
from scipy.stats import rankdata

from mindread.decoding.confounds import Confounds
from mindread.gp.kernels import Linear, Rbf
from mindread.gp.link import class_signs
from mindread.gp.posterior import fit, refit
from mindread.gp.stack import Stack, matrix_stack
from mindread.runtime.threads import one_blas_thread
from mindread.validation.grouping import first_rows
from mindread.validation.matching import Likeness
from mindread.validation.permutations import Exchanges

_TUNED_ON, _ENOUGH, _FITTED_TO, _AT_ONCE = 400, 540, 2000, 5000  # units


def among_like_confounds(
    exchanges: Exchanges, n_classes: int, confounds: Confounds, design: np.ndarray, holes: np.ndarray | None
) -> Exchanges:
    """If the features say nothing beyond the confounds, those with one expected label are exchangeable.

    That expectation is only estimated, so people are matched on the confounds themselves too, as far as it is in doubt.
    """
    units = exchanges.units
    quantities = [design[:, span.start] for confound, span in confounds.spans() if not confound.levels]
    quantities += [] if holes is None else list(holes.T)
    if not (quantities or confounds.columns):
        return exchanges
    means = np.array([np.bincount(units, column) / np.bincount(units) for column in quantities]).reshape(
        -1, units.max() + 1
    )
    ranks = (rankdata(means.round(9), axis=1).T / means.shape[1] - 0.5) * np.sqrt(12)
    design = design[first_rows(units)]
    levels = np.hstack([np.empty((len(design), 0)), *(design[:, span] for span in confounds.category_spans())])

    targets = class_signs(exchanges.labels, n_classes) if n_classes else [exchanges.labels]
    with one_blas_thread(), warnings.catch_warnings(action="ignore"):  # a rough fit will do
        expected, noise, doubt = zip(*(_smooth(target, means.T, ranks, levels) for target in targets), strict=True)
    # A small sample cannot show an interaction, so the fit leaves it out and is surer of itself than it should be.
    weight = max(*doubt, 1 / np.sqrt(len(design))) * max(np.sqrt(_ENOUGH / len(design)), 1)
    own = np.hstack([ranks, levels]) * weight / np.sqrt(max(len(quantities), 1))
    likeness = Likeness(confounds.categories(design), np.hstack([np.transpose(expected) / noise, own]))
    return exchanges.among_alike(likeness, None if n_classes else expected[0])


def _smooth(
    target: np.ndarray, quantities: np.ndarray, ranks: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Fit lines, offsets, curves and their interactions. Give the fit, the noise's SD, and the fit's SD over that."""
    parts = [(np.hstack([quantities - quantities.mean(axis=0), levels]), Linear), (ranks, Rbf)]
    if levels.size:
        parts.append((np.hstack([ranks, levels]), Rbf))
    tables, kernels = zip(*(part for part in parts if part[0].size), strict=True)

    def related(rows: np.ndarray, train: np.ndarray) -> Stack:
        each = [
            kernel.relate(table[rows] @ table[train].T, *(np.vecdot(table[at], table[at]) for at in (rows, train)))
            for table, kernel in zip(tables, kernels, strict=True)
        ]
        return matrix_stack(np.array([base for base, _ in each]), np.array([own for _, own in each]), kernels)

    order = np.random.default_rng(0).permutation(len(target))
    few, many = order[:_TUNED_ON], order[:_FITTED_TO]
    posterior = refit(fit(related(few, few), target[few], probit=False), related(many, many), target[many])
    batches = np.array_split(np.arange(len(target)), len(target) // _AT_ONCE + 1)
    latents = [posterior.predict(related(rows, many)) for rows in batches]
    mean, variance = np.hstack(latents)
    noise = float(np.std(target - mean)) + 1e-12
    return mean, noise, float(np.sqrt(variance.mean())) / noise
