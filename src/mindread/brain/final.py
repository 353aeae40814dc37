"""Carry the model fitted to everyone from people back to voxels: its maps, and the form in which it is saved."""

from collections.abc import Sequence

import numpy as np

from mindread.brain import summarise
from mindread.brain.maps import Coefficients, corrected_p, multiply
from mindread.brain.modality import Columns, Modality, Values
from mindread.brain.model import Linear, Model
from mindread.decoding.covariates import Covariates, confound_maps
from mindread.decoding.fits import Fits
from mindread.decoding.modalities import fold_kernels
from mindread.decoding.study import Study
from mindread.gp.kernels import Linear as Straight
from mindread.gp.posterior import fit


def finish(
    study: Study,
    modalities: Sequence[Modality],
    values: Sequence[Values],
    kernels: Sequence[np.ndarray | None],
    rng: np.random.Generator,
) -> tuple[Model, list[dict[str, np.ndarray]], np.ndarray]:
    """Return the model, each modality's maps of shape (output, position), and each row's distance from the others.

    A table's kernel is given as None.
    """
    fits, n_classes = study.fits, len(study.classes)
    assert fits and fits.final and fits.folds
    labels = np.vstack([study.truth, fits.permuted_y]).T[:, :, None]
    labels = labels == np.arange(n_classes) if n_classes > 2 else labels
    reference = fits.prevalence if n_classes else np.array([study.truth.mean()])
    design, regressor = fits.design, fits.regressor
    anonymous = summarise.anonymous_regressor(design)
    priors = [
        summarise.Prior(p.signal_variances[: len(modalities)], p.bias_variance, p.site_precision)
        for p in fits.posteriors
    ]
    noise = float(fits.posteriors[0].noise_variance)

    scales, sources, raw, cleaned, axes = [], [], [], [], []
    for modality, source, kernel in zip(modalities, values, kernels, strict=True):
        scales.append(np.empty(0) if modality.grid else fits.final.scales[modality.name][0])
        if isinstance(source, Columns):
            source = Columns(source.values / scales[-1])
            centred = source.values - source.values.mean(axis=0)
            kernel = centred @ centred.T
        assert kernel is not None
        size = len(modality.positions)
        sources.append(source)
        raw.append(kernel)
        cleaned.append(summarise.cleaned(kernel, design, regressor))
        axes.append(summarise.directions(cleaned[-1], design, summarise.n_directions(len(design), size), size))
    shares = summarise.rest_shares(cleaned, design, [len(m.positions) for m in modalities], priors, noise, rng)

    parts, maps, correlations, nulls, farthest = [], [], [], [], np.zeros(len(design))
    for at, modality in enumerate(modalities):
        directions = axes[at] - regressor.T @ (design.T @ axes[at])  # so that not even rounding lets the mean in
        distances = summarise.distances(cleaned[at], design, regressor)
        coefficients = Coefficients(
            weights=fits.final.weights(modality.name)[:, 0],
            latent=fits.final.latent[:, 0],
            folds=fits.folds.weights(modality.name),
            labels=labels,
            design=design,
            extra=np.hstack([anonymous.T, directions]),
        )
        products = multiply(sources[at], modality.positions, coefficients)
        means, vectors = np.split(products.extra, [len(regressor)])
        in_bytes, steps = _in_bytes(vectors)
        has_rest = len(vectors) < len(modality.positions)
        parts.append(
            Linear(
                weights=products.weights,
                means=means.copy(),
                offsets=(regressor - anonymous) @ raw[at] @ coefficients.weights,
                directions=in_bytes,
                steps=steps,
                rest_variances=has_rest * shares * [prior.signal_variances[at] for prior in priors],
                distances=summarise.landmarks(distances),
                scales=scales[at],
            )
        )
        farthest = np.maximum(farthest, distances / parts[-1].distances[0])
        maps.append({"weights": products.weights, "pattern": products.pattern, "stability": products.stability})
        correlations.append(products.correlation)
        nulls.append(products.null)
    null = np.max(nulls, axis=0)  # one family: every voxel of every modality and class
    for named, correlation in zip(maps, correlations, strict=True) if len(null) else ():
        named["pattern_p"] = corrected_p(correlation, null)

    intercepts = np.array([posterior.intercept for posterior in fits.posteriors])
    covariance = np.stack([summarise.covariance(cleaned, axes, prior) for prior in priors])
    alone = None if fits.baseline is None else _from_confounds(fits, study.truth)
    model = Model(
        parts, intercepts, covariance, noise, fits.calibration, reference, fits.baseline, alone, fits.gap_line
    )
    return model, maps, farthest


def _from_confounds(fits: Fits, y: np.ndarray) -> np.ndarray:
    """The weights on the design of the model that has the confounds alone."""
    maps, n = confound_maps(fits.confounds, fits.design), len(y)
    blocks = Covariates(maps).blocks(fits.design, np.arange(n), n)
    alone = fit(fold_kernels(blocks, [Straight] * len(blocks), on_weights=True).train, y, probit=False)
    parts = zip(alone.signal_variances, maps, blocks, strict=True)
    weights = np.sum([variance * each @ (alone.alpha @ block.values) for variance, each, block in parts], axis=0)
    weights[0] = alone.intercept - fits.design.mean(axis=0) @ weights
    return weights


def _in_bytes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole multiples of a step. That quarters the file, and the rounding averages out over voxels."""
    steps = np.array([np.abs(vector).max() / 127 for vector in vectors], np.float32)
    multiples = np.empty(vectors.shape, np.int8)
    for row, vector in enumerate(vectors):
        multiples[row] = np.rint(vector / steps[row])
    return multiples, steps
