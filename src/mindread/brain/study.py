"""`classify` and `regress`: read the images once, validate on their kernel, and go back once for the maps."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from mindread.brain import cohort, finding
from mindread.brain.design import Design, read_design
from mindread.brain.final import finish
from mindread.brain.images import read_on_grid
from mindread.brain.kernel import gram, refuse_copies
from mindread.brain.modality import Columns, Modality, Values
from mindread.brain.options import Options
from mindread.brain.regions import Atlas, read_atlas, tabulate
from mindread.brain.result import BrainResult
from mindread.decoding.cross_validation import cross_validate
from mindread.decoding.modalities import Gram
from mindread.files.reader import Source
from mindread.files.where import Where
from mindread.runtime.parallel import generator, worker_count

Several: TypeAlias = str | Path | Sequence[str | Path] | None
Names: TypeAlias = str | Sequence[str] | None


def classify(
    table: Source,
    *,
    label: str,
    positive: object = None,
    negative: object = None,
    images: Several = None,
    features: Several = None,
    join: Any = None,
    participant: str | None = None,
    where: Where = None,
    mask: Several = None,
    atlas: Several = None,
    confounds: Names = None,
    categorical: Names = None,
    groups: str | None = None,
    strata: str | None = None,
    blocks: str | None = None,
    standardise_within: str | None = None,
    cv: Any = 10,
    repeats: int | None = None,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BrainResult:
    """Tell classes apart from images or features, score that on people who were held out, and map what says so.

    table: a path or DataFrame with a row for each image.
    label: the column of classes. `positive` is the class to give the probability of, and `negative` picks the other
        from several. With neither, three or more classes are all told apart.
    images: a column of paths, or a pattern such as "{participant_id}/anat/*_gm.nii.gz". A list is several modalities.
    features: columns or globs, such as "lh_*,rh_*", or a table named in `join`. Each glob is a modality.
    join: further tables, matched by the ID column, which `participant` names if it is not a usual one.
    where: conditions that rows must meet, such as "age>=18".
    mask, atlas: images, one for all modalities or one for each.
    confounds: columns to remove inside each fold. `categorical` says which of the numeric ones are codes.
    groups: rows that share a value are never split between training and test.
    strata, blocks: labels are permuted within each stratum, and a block at a time.
    standardise_within: the column of runs within which each voxel is z-scored.
    cv, repeats: the number of folds, "loo" or a scikit-learn splitter, and how often to draw the folds anew.
    permutations: how often to repeat everything on shuffled labels, for p-values and the corrected map.
    """
    return _run(table, Options.of(locals() | {"regression": False}), n_jobs)


def regress(
    table: Source,
    *,
    target: str,
    images: Several = None,
    features: Several = None,
    join: Any = None,
    participant: str | None = None,
    where: Where = None,
    mask: Several = None,
    atlas: Several = None,
    confounds: Names = None,
    categorical: Names = None,
    groups: str | None = None,
    strata: str | None = None,
    blocks: str | None = None,
    standardise_within: str | None = None,
    cv: Any = 10,
    repeats: int | None = None,
    permutations: int = 0,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BrainResult:
    """Predict the numeric column `target`, with an interval for each person. The options are those of `classify`."""
    return _run(table, Options.of(locals() | {"label": target, "regression": True}), n_jobs)


def _run(table: Source, options: Options, n_jobs: int | None) -> BrainResult:
    design = read_design(table, options)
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
        options.saved() | {"id_column": people.id_column},
        modalities,
        maps,
        model,
        distances,
        study.fits.confounds,
        dict(people.table.left_out),
        people=people.identities(),
        source=(table, options.join),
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
