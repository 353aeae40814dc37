"""`classify` and `regress`: read the images once, validate on their kernel, and go back once for the maps."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mindread.brain import cohort, finding
from mindread.brain.design import Design, read_design
from mindread.brain.final import finish
from mindread.brain.images import read_on_grid
from mindread.brain.kernel import gram, refuse_copies
from mindread.brain.modality import Columns, Modality, Values
from mindread.brain.options import Classification, Options, Regression, settings
from mindread.brain.record import taking
from mindread.brain.regions import Atlas, read_atlas, tabulate
from mindread.brain.result import BrainResult
from mindread.decoding.cross_validation import cross_validate
from mindread.decoding.modalities import Gram
from mindread.runtime.parallel import generator, worker_count


@taking(Classification)
def classify(options: Classification) -> BrainResult:
    """Tell classes apart from images or features, score that on people who were held out, and map what says so.

    table: A path or DataFrame with a row for each image.
    """
    return _run(options)


@taking(Regression)
def regress(options: Regression) -> BrainResult:
    """Predict a score from images or features, with an interval for each person, and map what says so.

    table: A path or DataFrame with a row for each image.
    """
    return _run(options)


def _run(options: Options) -> BrainResult:
    design, n_jobs = read_design(options), options.n_jobs
    masks, atlases = _masks_and_atlases(design, options)
    names = cohort.slugs(
        [*map(finding.short_name, options.images), *(["features"] if len(options.features) == 1 else options.features)]
    )
    modalities: list[Modality] = []
    inputs: dict[str, Any] = {}
    values: list[Values] = []
    with ExitStack() as stack:
        for name, source, images, mask in zip(names, options.images, design.images, masks, strict=False):
            tiles = stack.enter_context(images.tiles(mask, worker_count(n_jobs)))
            refuse_copies(tiles, design.groups)
            kernel, positions, n_missing = gram(tiles)
            modalities.append(Modality(name, source, positions, images.grid, n_missing=n_missing))
            inputs[name] = Gram(kernel)
            values.append(tiles)
        for name, source, frame in zip(names[len(inputs) :], options.features, design.features, strict=True):
            modalities.append(Modality(name, source, np.arange(frame.shape[1]), features=tuple(frame.columns)))
            inputs[name] = frame
            values.append(Columns(frame.to_numpy()))
        study = cross_validate(
            inputs,
            design.y,
            positive=design.positive,
            regression=options.regression,
            standardise=True,
            cv=options.cv,
            repeats=options.repeats,
            groups=design.groups,
            strata=design.strata,
            blocks=design.blocks,
            confounds=design.confounds if options.confounds else None,
            categorical=design.categorical,
            permutations=options.permutations,
            seed=options.seed,
            n_jobs=n_jobs,
        )
        kernels = [inputs[modality.name].matrix if modality.grid else None for modality in modalities]
        rng = generator(options.seed, "model")
        with threadpool_limits(worker_count(n_jobs) if study.n_samples > 1000 else 1):  # small products lose by threads
            model, maps, distances = finish(study, modalities, values, kernels, rng)

    assert study.fits is not None
    people = design.people
    result = BrainResult(
        study,
        settings(options) | {"id_column": people.id_column},
        modalities,
        maps,
        model,
        distances,
        study.fits.confounds,
        dict(people.table.left_out),
        people=people.identities(),
        source=(options.table, options.join),
    )
    result.regions, result.clusters = tabulate(modalities, maps, atlases, result.outputs)
    return result


def _masks_and_atlases(design: Design, options: Options) -> tuple[list[np.ndarray], list[Atlas | None]]:
    masks, atlases = [], []
    for at, images in enumerate(design.images):
        grid = images.grid
        mask, atlas = (
            Path(paths[at % len(paths)]).expanduser() if paths else None for paths in (options.mask, options.atlas)
        )
        masks.append(np.flatnonzero(read_on_grid(mask, grid)) if mask else np.arange(grid.size, dtype=np.int32))
        atlases.append(read_atlas(atlas, grid) if atlas else None)
    return masks, atlases + [None] * len(design.features)
