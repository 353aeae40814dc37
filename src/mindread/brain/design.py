"""From a table and the options to everything that a study needs, checked before any voxel is read."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mindread.brain import cohort, finding
from mindread.brain.cohort import ImageSet, Runs
from mindread.brain.options import Options
from mindread.brain.people import People, read_people, refuse_informed_summaries
from mindread.files.cells import key, quoted
from mindread.runtime.errors import MindreadError

MAX_ROWS = 10_000  # the kernel then takes 0.8 GB, and a fit several of its size


@dataclass(frozen=True)
class Design:
    """Each array and frame has a row for each of `people`."""

    people: People
    y: np.ndarray
    positive: str | None
    images: list[ImageSet]
    features: list[pd.DataFrame]
    confounds: pd.DataFrame
    categorical: list[str] | None
    groups: np.ndarray | None
    strata: np.ndarray | None
    blocks: np.ndarray | None


def read_design(options: Options) -> Design:
    label = options.label
    image_columns = [name for images in options.images for name in finding.columns_named(images)]
    needed = [*image_columns, *options.design_columns, *options.confounds]
    chosen = read_people(options.table, [label, *needed], options.participant, options.join).where(options.where)
    people = _labelled(chosen, options)
    people = cohort.drop_lacking(people, cohort.complete(people, [], needed))
    text = _text_confounds(people, options)

    def numbers(people: People) -> list[pd.DataFrame]:
        columns = [cohort.feature_columns(people, features, label, needed) for features in options.features]
        for source in {table.name: table for some in columns for table, _ in some}.values():
            refuse_informed_summaries(source, label, people.labels(label))
        return [cohort.read_confounds(people, options.confounds, text), *map(cohort.read_features, columns)]

    frames = numbers(people)
    lacking = cohort.complete(people, frames, [])
    people = cohort.drop_lacking(people, lacking)
    confounds, *features = (frame[lacking == ""].reset_index(drop=True) for frame in frames)
    people.tables()  # every join must match, whether or not it is used
    if len(people) > MAX_ROWS:
        raise MindreadError(
            f"{people.table.name} has {len(people):,} usable rows, and the limit is {MAX_ROWS:,}. "
            "Choose some with --where."
        )

    y = people.having(label).numbers(label) if options.regression else people.labels(label)
    positive = (
        None if options.regression else cohort.choose_classes(people, label, options.positive, options.negative)[1]
    )
    runs = Runs(options.standardise_within, chosen) if options.standardise_within else None
    images = [cohort.find_images(people, source, runs) for source in options.images]
    series = next((s.scans[: len(y)] for s in images if any(scan.volume is not None for scan in s.scans)), None)
    if series and not options.groups:
        raise MindreadError(
            f"{next(scan.path for scan in series if scan.volume is not None)} is a 4-D file, whose neighbouring "
            "volumes are alike. Give --groups the column of runs, or of participants if each volume is another person."
        )
    groups = _groups(people, options, y)
    strata, blocks = (people.labels(name) if name else None for name in (options.strata, options.blocks))
    if series and blocks is None and groups is not None and len(set(groups)) < len(groups):
        blocks = finding.stretches(series, y, groups, *([] if strata is None else [strata]))
    categorical = None if options.categorical is None else text
    return Design(people, y, positive, images, features, confounds, categorical, groups, strata, blocks)


def _labelled(people: People, options: Options) -> People:
    label = options.label
    if options.regression:
        return people.keep(np.isfinite(people.having(label).numbers(label)), f"no {label}")
    return cohort.choose_classes(people, label, options.positive, options.negative)[0]


def _text_confounds(people: People, options: Options) -> list[str]:
    confounds, declared = set(map(key, options.confounds)), set(map(key, options.categorical or ()))
    if key(options.label) in confounds:
        raise MindreadError(f"{quoted(options.label)} is what is being predicted, so it cannot be a confound.")
    if strays := declared - confounds:
        raise MindreadError(
            f"--categorical names {quoted(min(strays))}, which is not among the --confounds. Add it there."
        )
    words = cohort.text_columns(people, options.confounds)
    return [name for name in options.confounds if name in words or key(name) in declared]


def _groups(people: People, options: Options, y: np.ndarray) -> np.ndarray | None:
    """What must stay together in a fold: the user's groups or, when someone has several rows, each person."""
    ids = np.array(people.names(), object)
    counts = Counter(ids)
    if not options.groups:
        if len(counts) == 1:
            raise MindreadError(f"Every row is of {quoted(ids[0])}. Give --groups the column of runs or sessions.")
        return ids if people.id_column and len(counts) < len(ids) else None
    groups = people.labels(options.groups)
    person_gives_label = len(set(zip(ids, y, strict=True))) == len(counts)
    if people.id_column and person_gives_label:
        person, n_groups = Counter(person for person, _ in sorted(set(zip(ids, groups, strict=True)))).most_common(1)[0]
        if n_groups > 1:
            raise MindreadError(
                f"{quoted(person)} has rows in {n_groups} groups of {quoted(options.groups)}, so would be both trained "
                "and tested on. Keep each person in one group, or name the right ID column with --participant."
            )
    return groups
