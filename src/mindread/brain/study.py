"""A study: read the images once, validate on their kernel, and go back once for the maps."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mindread.brain.cohort.anatomy import read_anatomies
from mindread.brain.cohort.columns import slugs
from mindread.brain.cohort.design import StudyDesign, read_design
from mindread.brain.cohort.identity import likeness_of_features, likeness_of_images
from mindread.brain.cohort.pairs import grouped
from mindread.brain.cohort.participants import by_group
from mindread.brain.findings.outcome import Cohort, Identified
from mindread.brain.images.inner_products import refuse_copies
from mindread.brain.images.modality import Columns, Modality, Values
from mindread.brain.maps.regions import tabulate
from mindread.brain.model.candidates import Candidates, check_options
from mindread.brain.model.final import finish
from mindread.brain.new_people.training import checksums, table_checksum
from mindread.brain.options import Options
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Hemispheres, Space
from mindread.decoding.cross_validation import cross_validate
from mindread.decoding.likeness import SameRows, find_copies
from mindread.decoding.study import Study
from mindread.files.codes import Codes
from mindread.runtime.parallel import generator, worker_count


def run_study(options: Options) -> BrainResult:
    design, n_jobs = read_design(options), options.n_jobs
    anatomies = read_anatomies(design.images, design.pairs, options)
    names, given_names = _names(design, options)
    spaces = _named_by_side([anatomy.space for anatomy in anatomies], names, given_names, design)
    atlases = [anatomy.atlas for anatomy in anatomies] + [None] * len(design.features)
    modalities: list[Modality] = []
    inputs: dict[str, Any] = {}
    values: list[Values] = []
    likenesses = []
    anatomies = [anatomy._replace(space=space) for anatomy, space in zip(anatomies, spaces, strict=True)]
    check_options(anatomies, len(design.y), options)
    with ExitStack() as stack:
        forms = [
            Candidates(*each, options, stack, worker_count(n_jobs))
            for each in zip(design.images, anatomies, strict=True)
        ]
        for name, source, form in zip(names, design.sources, forms, strict=False):
            modalities.append(Modality(name, source.text, form.anatomy.mask, form.anatomy.space))
            inputs[name] = form.gram
            values.append(form.values)
            likenesses.append(likeness_of_images(form.plain))
        for name, text, frame in zip(names[len(inputs) :], options.features, design.features, strict=True):
            modalities.append(Modality(name, text, np.arange(frame.shape[1]), features=tuple(frame.columns)))
            inputs[name] = frame
            values.append(Columns(frame.to_numpy()))
            likenesses.append(likeness_of_features(frame.to_numpy()))
        _refuse_copies(design, values)
        design = design.heeding(likenesses)
        study = _validate(inputs, design, options)
        assert study.fits is not None
        settled = [
            form.settle(each, study.fits.learned[each.name]) for form, each in zip(forms, modalities, strict=False)
        ]
        modalities[: len(forms)], values[: len(forms)] = [s.modality for s in settled], [s.values for s in settled]
        kernels = [*(each.kernel for each in settled), *(None for _ in design.features)]
        rivals = [rival for each in settled for rival in each.rivals]
        rng = generator(options.seed, "model")
        with threadpool_limits(worker_count(n_jobs) if study.n_samples > 1000 else 1):  # small products lose by threads
            model, maps, distances = finish(study, modalities, values, kernels, rivals, rng, worker_count(n_jobs))

    shares = [*(each.shares for each in settled), *(None for _ in design.features)]
    for modality, named, atlas, table in zip(modalities, maps, atlases, shares, strict=True):
        if atlas and table is not None:
            own = table.share.loc[atlas.numbers[modality.positions]].to_numpy(np.float32)
            named["share"] = np.tile(own, (len(named["pattern"]), 1))
    people, identity = design.people, design.identity
    kept: dict[str, Any] = {
        "images": [source.text for source in design.arguments],
        "hemispheres": design.pairs,
        "missing": Codes.of(options.missing).saved(),
        "id_column": people.id_column,
    }
    if design.reliability is not None:
        kept["target_reliability"] = design.reliability
    who = people.identities()
    if identity.how and list(identity.persons) != people.names():
        who.insert(len(who.columns) - 1, "person", identity.persons)
    result = BrainResult(
        study,
        options.settings() | kept,
        modalities,
        maps,
        model,
        distances,
        study.fits.confounds,
        dict(people.table.left_out),
        identified=Identified(identity.n_people, identity.how),
        table_checksum=table_checksum(people, options.label),
        participants=by_group(design, options, study.fits.confounds, _incomplete(modalities, values)),
        people=who,
        checksums=checksums(values),
        source=Cohort(options.table, options.images, options.join),
    )
    result.regions, result.clusters = tabulate(modalities, maps, atlases, shares, result.outputs)
    return result


def _incomplete(modalities: list[Modality], values: list[Values]) -> dict[str, np.ndarray]:
    return {
        modality.name: np.isnan(some.values).any(axis=1) if isinstance(some, Columns) else ~some.present
        for modality, some in zip(modalities, values, strict=True)
    }


def _refuse_copies(design: StudyDesign, values: list[Values]) -> None:
    names = design.people.names()
    for some in values:
        if isinstance(some, Columns):
            what = f"has the same {some.values.shape[1]:,} features"
            refuse_copies(find_copies(some.values).tolist(), names, what, design.groups)
        elif tiles := some.tiles:
            groups = None if design.groups is None else design.groups[some.present]
            refuse_copies(tiles.fingerprints[: tiles.n_rows], tiles.scans, "is the same image", groups)


def _validate(inputs: dict[str, Any], design: StudyDesign, options: Options) -> Study:
    try:
        return cross_validate(
            inputs,
            design.y,
            positive=design.positive,
            regression=options.regression,
            kernel=options.kernel,
            standardise=True,
            cv=design.cv,
            repeats=options.repeats,
            groups=design.groups,
            strata=design.strata,
            blocks=design.blocks,
            confounds=design.confounds if options.confounds else None,
            categorical=design.categorical,
            permutations=options.permutations,
            missing=False,  # they were looked for in the table
            seed=options.seed,
            n_jobs=options.n_jobs,
        )
    except SameRows as error:
        raise error.named(design.people.names()) from None


def _names(design: StudyDesign, options: Options) -> tuple[list[str], list[str]]:
    """Of the modalities, and of the `images` as they were given."""
    features = ["features"] if len(options.features) == 1 else options.features
    names = slugs([*(source.name for source in design.sources), *features])
    return names, slugs([*(source.name for source in design.arguments), *features])


def _named_by_side(spaces: list[Space], names: list[str], given: list[str], design: StudyDesign) -> list[Space]:
    """Each hemisphere's maps are named after its own `images`, or else after the modality and the side."""
    named = []
    for space, name, group in zip(spaces, names, grouped(len(design.arguments), design.pairs), strict=False):
        if isinstance(space, Hemispheres):
            sides = (given[group[0]], given[group[1]]) if group[1:] else (f"lh_{name}", f"rh_{name}")
            space = replace(space, names=sides)
        named.append(space)
    return named
