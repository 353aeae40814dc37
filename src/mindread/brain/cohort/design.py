"""From a table and the options to everything that a study needs, checked before any voxel is read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mindread.brain.cohort import coverage
from mindread.brain.cohort.columns import (
    ImageSet,
    Runs,
    choose_classes,
    complete,
    drop_lacking,
    feature_columns,
    find_images,
    read_confounds,
    read_features,
    text_columns,
)
from mindread.brain.cohort.identity import Clue, Identity, Likeness, gather_clues, inferred, stated
from mindread.brain.cohort.pairs import find_pairs, joined
from mindread.brain.cohort.paths import stretches
from mindread.brain.cohort.people import People, read_people
from mindread.brain.cohort.sources import ImageSource, columns_in, read_sources
from mindread.brain.cohort.splits import among
from mindread.brain.cohort.summaries import refuse_informed_summaries, target_reliability
from mindread.brain.options import Options
from mindread.brain.spaces import Volume
from mindread.decoding.modalities import MAX_KERNEL_ROWS
from mindread.files.cells import key, quoted
from mindread.runtime.errors import MindreadError


@dataclass(frozen=True)
class StudyDesign:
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
    cv: Any
    sources: list[ImageSource]
    identity: Identity
    clues: list[Clue]
    arguments: list[ImageSource]  # a source for each `images`, before hemispheres are joined
    pairs: list[list[int]]  # the places among those of each left and right
    reliability: float | None  # of a target that a fit estimated

    def heeding(self, likenesses: Sequence[Likeness]) -> "StudyDesign":
        """With the rows of each person kept together, where it takes the data to show which column names people."""
        identity = inferred(self.identity, self.clues, self.y, likenesses)
        return self if identity is self.identity else replace(self, identity=identity, groups=identity.persons)


def read_design(options: Options) -> StudyDesign:
    label = options.label
    required = [*options.design_columns, *options.confounds]
    needed = [*columns_in(options.images), *required]
    everyone = read_people(options.table, [label, *needed], options.participant, options.join, missing=options.missing)
    chosen = coverage.choose(
        everyone, options.where, [label, *required], _joined_features(everyone, options, needed), options.images
    )
    people = _labelled(chosen, options)
    people = drop_lacking(people, complete(people, [], required))
    text = _text_confounds(people, options)

    def numbers(people: People) -> list[pd.DataFrame]:
        columns = [feature_columns(people, features, label, needed) for features in options.features]
        for source in {table.name: table for some in columns for table, _ in some}.values():
            refuse_informed_summaries(source, label, people.labels(label))
        return [read_confounds(people, options.confounds, text), *map(read_features, columns)]

    frames, rows = numbers(people), people.table.row
    people.tables()  # every join must match, whether or not it is used
    people = drop_lacking(people, complete(people, frames[:1], []))
    tables = [frame[np.isin(rows, people.table.row)] for frame in frames[1:]]
    arguments = read_sources(options.images, everyone, options.table)
    pairs = find_pairs(arguments, people)
    sources = joined(arguments, pairs)
    people = coverage.with_values(people, tables, sources, MAX_KERNEL_ROWS)
    confounds, *features = (frame[np.isin(rows, people.table.row)].reset_index(drop=True) for frame in frames)

    y = people.having(label).numbers(label) if options.regression else people.labels(label)
    positive = None if options.regression else choose_classes(people, label, options.positive, options.negative)[1]
    runs = Runs(options.standardise_within, chosen) if options.standardise_within else None
    images = [find_images(people, source, runs) for source in sources]
    scans = [some.by_row() for some in images]
    series = next((some for some in scans if any(scan and scan.volume is not None for scan in some)), None)
    # A stack of surfaces or of matrices is as a rule of people, and the table's IDs say so.
    of_people = people.id_column and not any(
        isinstance(some.space, Volume) and any(scan.volume is not None for scan in some.scans) for some in images
    )
    if series and not options.groups and not of_people:
        path = next(scan.path for scan in series if scan and scan.volume is not None)
        raise MindreadError(
            f"{path} is a 4-D file, whose neighbouring "
            "volumes are alike. Give --groups the column of runs, or of participants if each volume is another person."
        )
    in_use = [people.having(name).find(name) for name in (label, *needed)]
    in_use += [name for frame in features for name in frame.columns]
    clues = gather_clues(people, scans, in_use, only_ids=bool(options.participant))
    identity = stated(people, clues)
    groups = _groups(people, identity, options, y)
    strata, blocks = (people.labels(name) if name else None for name in (options.strata, options.blocks))
    if series and blocks is None and groups is not None and len(set(groups)) < len(groups):
        blocks = stretches(series, y, groups, *([] if strata is None else [strata]))
    return StudyDesign(
        people,
        y,
        positive,
        images,
        features,
        confounds,
        None if options.categorical is None else text,
        groups,
        strata,
        blocks,
        among(options.cv, people),
        sources,
        identity,
        [] if options.groups else clues,
        arguments,
        pairs,
        target_reliability(people.having(label), label, options.confounds) if options.regression else None,
    )


def _joined_features(everyone: People, options: Options, in_use: Sequence[str]) -> list[str]:
    """The names of the features, where there are joins that they bear on."""
    nobody = replace(everyone, table=everyone.table.keep(np.zeros(len(everyone), bool), ""))
    patterns = options.features if everyone.joins else []
    return [name for each in patterns for _, name in feature_columns(nobody, each, options.label, in_use)]


def _labelled(people: People, options: Options) -> People:
    label = options.label
    if options.regression:
        return people.keep(np.isfinite(people.having(label).measurements(label)), f"no {label}")
    return choose_classes(people, label, options.positive, options.negative)[0]


def _text_confounds(people: People, options: Options) -> list[str]:
    confounds, declared = set(map(key, options.confounds)), set(map(key, options.categorical or ()))
    if key(options.label) in confounds:
        raise MindreadError(f"{quoted(options.label)} is what is being predicted, so it cannot be a confound.")
    if strays := declared - confounds:
        raise MindreadError(
            f"--categorical names {quoted(min(strays))}, which is not among the --confounds. Add it there."
        )
    words = text_columns(people, options.confounds)
    return [name for name in options.confounds if name in words or key(name) in declared]


def _groups(people: People, identity: Identity, options: Options, y: np.ndarray) -> np.ndarray | None:
    """What must stay together in a fold: the user's groups or, when someone has several rows, each person."""
    ids = identity.persons
    counts = Counter(ids)
    if not options.groups:
        if len(counts) == 1:
            raise MindreadError(f"Every row is of {quoted(ids[0])}. Give --groups the column of runs or sessions.")
        return ids if identity.repeats else None
    groups = people.labels(options.groups)
    person_gives_label = len(set(zip(ids, y, strict=True))) == len(counts)
    if identity.repeats and person_gives_label:
        person, n_groups = Counter(person for person, _ in sorted(set(zip(ids, groups, strict=True)))).most_common(1)[0]
        if n_groups > 1:
            raise MindreadError(
                f"{quoted(person)} has rows in {n_groups} groups of {quoted(options.groups)}, so would be both trained "
                "and tested on. Keep each person in one group, or name the right ID column with --participant."
            )
    return groups
