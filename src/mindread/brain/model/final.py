"""Carry the model fitted to everyone from people back to voxels: its maps, and the form in which it is saved."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mindread.brain.images.modality import Columns, Images, Modality, Values
from mindread.brain.maps.cluster_inference import Search, cluster_p, run_search
from mindread.brain.maps.projection import Coefficients, corrected_p, multiply
from mindread.brain.model import curve, summarise
from mindread.brain.model.curve import Curve, Points
from mindread.brain.model.saved import Model, ModelPart
from mindread.decoding.covariates import Covariates, confound_maps
from mindread.decoding.fits import Fits
from mindread.decoding.modalities import fold_kernels
from mindread.decoding.steps.impute import filled, stand_ins
from mindread.decoding.study import Study
from mindread.gp.kernels import Linear, Rbf
from mindread.gp.posterior import fit
from mindread.gp.projection import training_basis


class FinalInputs(NamedTuple):
    """One modality as the final model saw it, with whatever was missing filled in."""

    values: Values
    scales: np.ndarray  # as in `ModelPart`
    present: np.ndarray  # (row,): whether it has any value
    anonymous: np.ndarray  # (q, row): the regressor that gives the saved means
    exposing: np.ndarray  # (q, row): the products of what those lack with each row
    kernel: np.ndarray  # cleaned
    axes: np.ndarray  # (row, direction)
    doubts: np.ndarray  # each feature's variance once it is cleaned or, for images, the mean of them
    doubt: np.ndarray  # (row,): the sum of those over its missing values
    known: np.ndarray  # the share of rows that have each feature, or an image

    @property
    def lengths(self) -> np.ndarray:
        """Each row's expected squared length."""
        return np.maximum(self.kernel.diagonal(), 0) + self.doubt

    @property
    def points(self) -> Points:
        return Points(self.kernel @ self.axes, self.lengths)


def finish(
    study: Study,
    modalities: Sequence[Modality],
    values: Sequence[Values],
    kernels: Sequence[np.ndarray | None],
    rivals: Sequence[Search],
    rng: np.random.Generator,
    threads: int,
) -> tuple[Model, list[dict[str, np.ndarray]], np.ndarray]:
    """Return the model, each modality's maps of shape (output, position), and each row's distance from the others.

    A table's kernel is given as None. `rivals` are forms of the images that the model might have chosen instead.
    """
    fits, n_classes = study.fits, len(study.classes)
    assert fits is not None
    labels = np.vstack([study.truth, fits.permuted_y]).T[:, :, None]
    labels = labels == np.arange(n_classes) if n_classes > 2 else labels
    design, regressor = fits.design, fits.regressor
    trainings = [_training(fits, *each) for each in zip(modalities, values, kernels, strict=True)]
    shape = _straight(fits, modalities, trainings, rng) if fits.final else _curved(fits, trainings, rng)

    parts, made, farthest = [], [], np.zeros(len(design))
    for at, (modality, training) in enumerate(zip(modalities, trainings, strict=True)):
        directions = training.axes - regressor.T @ (design.T @ training.axes)  # not even rounding may let the mean in
        weights, extra = shape.weights[at], np.hstack([training.anonymous.T, directions])
        folds = fits.folds.weights(modality.name) if fits.folds else weights[:, None]
        made.append(
            multiply(
                training.values, modality.positions, Coefficients(weights, shape.latent, folds, labels, design, extra)
            )
        )
        means, vectors = np.split(made[-1].extra, [len(regressor)])
        if isinstance(source := values[at], Columns):
            means = summarise.anonymous_means(means, source.values / training.scales, design)
        made[-1] = replace(made[-1], extra=np.empty(0))
        made[-1].pattern[:] /= np.where(training.known, training.known, 1)  # stand-ins add nothing to a covariance
        has_rest = len(vectors) < len(modality.positions)
        # A short length scale would magnify the rounding of a few features.
        vectors, steps = _in_bytes(vectors) if fits.final or has_rest else (vectors.copy(), np.ones(len(vectors), "f4"))
        distances = summarise.distances(training.lengths, design, regressor) * training.present
        signals = np.array([posterior.signal_variances[at] for posterior in fits.posteriors])
        parts.append(
            ModelPart(
                weights=made[-1].weights,
                means=means.copy(),
                offsets=training.exposing @ weights,
                directions=vectors,
                steps=steps,
                rest_variances=shape.shares * signals if has_rest or not fits.final else 0 * signals,
                distances=summarise.landmarks(distances[training.present]),
                scales=training.scales,
                signal_variances=signals,
                doubts=training.doubts,
                curves=shape.curves[at],
            )
        )
        if modality.space and len(training.scales):  # maps are in the images' own units
            made[-1] = replace(made[-1], weights=(made[-1].weights / training.scales).astype("f4"))
            made[-1].pattern[:] *= training.scales
        farthest = np.maximum(farthest, distances / parts[-1].distances[0])

    model = Model(
        parts,
        intercepts=np.array([posterior.intercept for posterior in fits.posteriors]),
        covariance=shape.covariance,
        noise_variance=fits.posteriors[0].noise_variance,
        calibration=fits.calibration,
        reference=fits.prevalence if n_classes else np.array([study.truth.mean()]),
        baseline=fits.baseline,
        from_confounds=_from_confounds(fits, study.truth) if fits.baseline else None,
        gap_line=fits.gap_line,
        hidden=fits.hidden,
        class_means=_class_means(study, fits) if n_classes else None,
        error=0.0 if fits.final else _error(shape.curves, fits),
    )
    names = ("weights", "pattern", "stability") if fits.final else ("pattern",)
    maps = [{name: getattr(products, name) for name in names} for products in made]
    if len(fits.permuted_y):
        searches = {
            at: Search(modality.space, modality.positions, trainings[at].values)
            for at, modality in enumerate(modalities)
            if modality.space and modality.space.linked(modality.positions).all()
        }
        others = [rival._replace(values=_stood_in(rival.values, design)) for rival in rivals]
        found = [run_search(search, labels, design, threads) for search in (*searches.values(), *others)]
        # One family: every point of every modality, class and width of smoothing.
        null = np.max([*(each.null for each in made), *(each.correlations for each in found[len(searches) :])], axis=0)
        for named, products in zip(maps, made, strict=True):
            named["pattern_p"] = corrected_p(products.correlation, null)
        for at, own in zip(searches, found, strict=False):
            maps[at]["cluster_p"] = cluster_p(own, maps[at]["pattern"], found)
    return model, maps, farthest


def _stood_in(values: Values, design: np.ndarray) -> Values:
    """With a stand-in for each missing image."""
    if not isinstance(values, Images) or values.present.all():
        return values
    basis = training_basis(design, np.arange(len(design)))
    return replace(values, stand_ins=(basis[~values.present], stand_ins(basis, values.present)))


def _training(fits: Fits, modality: Modality, values: Values, kernel: np.ndarray | None) -> FinalInputs:
    design, regressor, present, size = fits.design, fits.regressor, values.present, len(modality.positions)
    basis, scales = training_basis(design, np.arange(len(design))), fits.scales.get(modality.name, np.empty(0))
    if isinstance(values, Columns):
        holes, table = np.isnan(values.values), values.values / scales
        values = Columns(filled(table, basis) if holes.any() else table)
        table = values.values - values.values.mean(axis=0)
        kernel = table @ table.T
        table -= design @ (regressor @ table)
        doubts = np.einsum("ij,ij->j", table, table) / np.maximum(len(table) - holes.sum(axis=0), 1)
        doubt, known = holes @ doubts, 1 - holes.mean(axis=0)
    assert kernel is not None
    if isinstance(values, Images) and not present.all():
        values, kernel = _stood_in(values, design), np.nan_to_num(kernel)
        assert isinstance(values, Images)
        assert values.stand_ins is not None
        terms, mix = values.stand_ins
        kernel[~present] = terms @ (mix @ kernel)
        kernel[:, ~present] = kernel @ mix.T @ terms.T
    cleaned = summarise.cleaned(kernel, design, regressor)
    if isinstance(values, Images):
        scales = values.scales
        doubts = np.array([cleaned.diagonal()[present].mean() / size])
        doubt, known = ~present * doubts * size, present.mean(keepdims=True)
    anonymous = np.zeros(regressor.shape)  # stand-ins do not count, or they would copy a site's only image
    anonymous[:, present] = summarise.anonymous_regressor(design[present])
    axes = summarise.directions(cleaned, design, summarise.n_directions(int(present.sum()), size), size)
    return FinalInputs(
        values, scales, present, anonymous, (regressor - anonymous) @ kernel, cleaned, axes, doubts, doubt, known
    )


class Shape(NamedTuple):
    """What depends on the kernel."""

    weights: list[np.ndarray]  # by modality, (row, output): the combinations of rows that give the linear term
    latent: np.ndarray  # (row, output): the modalities' part of the fitted latent mean, free of the confounds
    curves: list[list[Curve]]  # by modality and output
    covariance: np.ndarray
    shares: np.ndarray  # (output,)


def _straight(
    fits: Fits, modalities: Sequence[Modality], trainings: Sequence[FinalInputs], rng: np.random.Generator
) -> Shape:
    assert fits.final is not None
    kernels, axes = [training.kernel for training in trainings], [training.axes for training in trainings]
    priors = [
        summarise.Prior(p.signal_variances[: len(modalities)], p.bias_variance, p.site_precision)
        for p in fits.posteriors
    ]
    sizes, noise = [len(modality.positions) for modality in modalities], fits.posteriors[0].noise_variance
    return Shape(
        [fits.final.weights(modality.name)[:, 0] for modality in modalities],
        fits.final.latent[:, 0],
        [[] for _ in modalities],
        np.stack([summarise.covariance(kernels, axes, prior) for prior in priors]),
        summarise.rest_shares(kernels, fits.design, sizes, priors, noise, rng),
    )


def _curved(fits: Fits, trainings: Sequence[FinalInputs], rng: np.random.Generator) -> Shape:
    n, design, regressor = len(fits.design), fits.design, fits.regressor
    latent, weights, curves = np.zeros((n, len(fits.posteriors))), [], []
    points = [training.points for training in trainings]
    for at, (training, own) in enumerate(zip(trainings, points, strict=True)):
        anchors = curve.draw_anchors(own.coordinates[training.present], rng)
        apart = Rbf.relate(training.kernel, own.square, own.square)[0]
        np.fill_diagonal(apart, 0)
        slopes, learned = [], []
        for output, posterior in enumerate(fits.posteriors):
            alpha, length = posterior.alpha * posterior.signal_variances[at], float(posterior.length_scales[at])
            latent[:, output] += np.exp(apart * (-0.5 / length**2)) @ alpha
            slopes.append(alpha * own.over(length).envelope / length**2)
            learned.append(Curve.learn(own, training.kernel, alpha, length, anchors))
        weights.append(np.transpose(slopes) - design @ (regressor @ np.transpose(slopes)))
        curves.append(learned)

    terms = []
    for output, posterior in enumerate(fits.posteriors):
        exact = posterior.cavity_variance
        if fits.baseline:  # which adds its own part
            centred = design - fits.baseline.centre
            exact = np.maximum(exact - np.vecdot(centred @ fits.baseline.covariance, centred), 0)
        bases = [learned[output].basis(own) for learned, own in zip(curves, points, strict=True)]
        seen = [learned[output].seen(each.doubt) for learned, each in zip(curves, trainings, strict=True)]
        terms.append(curve.variance_terms(bases, seen, posterior, exact))
    covariance, shares = map(np.array, zip(*terms, strict=True))
    return Shape(weights, latent - design @ (regressor @ latent), curves, covariance, shares)


def _error(curves: Sequence[Sequence[Curve]], fits: Fits) -> float:
    squares = np.sum([[each.error**2 for each in own] for own in curves], axis=0)
    return float(np.sqrt(max(squares / [p.noise_variance + p.cavity_variance.mean() for p in fits.posteriors])))


def _from_confounds(fits: Fits, y: np.ndarray) -> np.ndarray:
    """The weights on the design of the model that has the confounds alone."""
    maps, n = confound_maps(fits.confounds, fits.design), len(y)
    blocks = Covariates(maps).blocks(fits.design, np.arange(n), n)
    alone = fit(fold_kernels(blocks, [Linear] * len(blocks), on_weights=True).train, y, probit=False)
    parts = zip(alone.signal_variances, maps, blocks, strict=True)
    weights = np.sum([variance * each @ (alone.alpha @ block.values) for variance, each, block in parts], axis=0)
    weights[0] = alone.intercept - fits.design.mean(axis=0) @ weights
    return weights


def _class_means(study: Study, fits: Fits) -> np.ndarray:
    """(class, output): the latent mean that new people of each class get, from the held-out margins.

    The training rows' own latent means lie too far apart.
    """
    held = study.held
    assert held is not None
    assert held.margins is not None
    members = study.truth[held.rows] == np.arange(len(study.classes))[:, None]
    margins = members @ held.margins / np.maximum(members.sum(axis=1, keepdims=True), 1)
    sizes = np.array([p.strength * np.sqrt(p.noise_variance + p.cavity_variance.mean()) for p in fits.posteriors])
    return [p.intercept for p in fits.posteriors] + margins * np.where(np.isfinite(sizes), sizes, 0)


def _in_bytes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole multiples of a step. That quarters the file, and the rounding averages out over voxels."""
    steps = np.array([np.abs(vector).max() / 127 for vector in vectors], np.float32)
    multiples = np.empty(vectors.shape, np.int8)
    for row, vector in enumerate(vectors):
        multiples[row] = np.rint(vector / steps[row])
    return multiples, steps
