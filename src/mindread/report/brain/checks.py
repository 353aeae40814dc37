"""What a reader should know before relying on a brain study."""

import numpy as np

from mindread.brain.findings.digest import with_interval
from mindread.brain.findings.verdict import at_chance, can_test, predicts_nothing
from mindread.brain.findings.wording import (
    class_counts,
    has_confounds_in_model,
    identification,
    in_sentence,
    rounded,
    score_names,
    sources,
)
from mindread.brain.images.modality import Modality
from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Cortex, Volume
from mindread.decoding.reliability import calibration_slope
from mindread.report.brain.text import harmed_sites, significant
from mindread.report.page import Check

_FAIR_SLOPE = 1.25  # a slope within this factor of 1 does little harm
_NAMED = 5


def checks(result: BrainResult) -> list[Check]:
    found = [*_permutations(result), *_maps(result), _confounds(result), _calibration(result), *_slope(result)]
    found += [*_size(result), *_outlier(result)]
    if harmed := harmed_sites(result):
        found.insert(0, Check("Not in every part of the sample", False, harmed))
    found.append(Check("Who is who", None, identification(result)))
    for modality in result.modalities:
        found += _image_checks(modality, f" ({modality.name})" if len(result.modalities) > 1 else "")
    if "truth" in result.values[0]:
        planted, flagged = result.values[0]["truth"] != 0, result.values[0]["pattern_p"] <= ALPHA
        inside, total = int((planted & flagged).sum()), int(flagged.sum())
        text = (
            f"{inside:,} of the {total:,} significant voxels lie within the {planted.sum():,} where loss was planted."
        )
        found.insert(0, Check("The planted loss is found", inside > 0.9 * total, text))
    return found


def _permutations(result: BrainResult) -> list[Check]:
    n, main = len(result.study.null), result.study.main_score
    if not can_test(result):
        done = f"{n} permutations cannot reach p = 0.05" if n else "No labels were permuted"
        return [
            Check(
                "No significance test", None, f"{done}, so no voxel or feature is tested. Ask for 1,000 permutations."
            )
        ]
    null = rounded(main, result.study.null[main].mean())
    text = f"With the labels shuffled, the mean {in_sentence(score_names(result)[main])} is {null}. "
    text += f"The least p that {n:,} permutations can give is {1 / (n + 1):.2g}."
    return [Check("Permutation test", None, text)]


def _maps(result: BrainResult) -> list[Check]:
    """The corrected test does not rest on the model, so it can pass where the model fails."""
    if not at_chance(result):
        return []
    text = "They are in the result and its folder, but do not report them as a finding."
    if found := significant(result):
        named = [
            name
            for modality, values in zip(result.modalities, result.values, strict=True)
            for name, p in zip(modality.features, values["pattern_p"].min(axis=0), strict=False)
            if p <= ALPHA
        ]
        which = f" ({', '.join(named)})" if 0 < len(named) <= _NAMED else ""
        text += (
            f" A separate test, of each by itself, gives a corrected p of 0.05 or less in {found}{which}. That may "
            "be a real link, too weak or too local for the model to use, but up to one study of noise in 20 has some. "
            "It does not show that anyone can be predicted."
        )
    return [Check("The maps", None, text)]


def _confounds(result: BrainResult) -> Check:
    if not result.settings["confounds"]:
        text = "Age, site, head size, motion or lesion volume may be what the model sees. Name them as confounds."
        return Check("No confounds were given", None, text)
    text = (
        f"Only those that were named are allowed for. How well {sources(result)} predict with no allowance for them is "
        "another question, which a study without confounds answers."
    )
    return Check("Confounds", None, text)


def _slope(result: BrainResult) -> list[Check]:
    if predicts_nothing(result):
        return []  # predictions that hardly vary have no slope to speak of
    slope = calibration_slope(result.study)
    if np.isnan(slope.value):
        text = "It has no finite value: the predictions separate the classes wholly, or do not vary."
        return [Check("Calibration slope", None, text)]
    of = f", for the confounds and {sources(result)} together" if has_confounds_in_model(result) else ""
    text = f"It is {with_interval('slope', *slope)}{of}, where 1 is ideal."
    passed: bool | None = None
    if slope.upper < 1 or slope.lower > 1:
        passed = 1 / _FAIR_SLOPE < slope.value < _FAIR_SLOPE
        text += f" The predictions are {'a little ' if passed else ''}too {'bold' if slope.upper < 1 else 'cautious'}."
    elif slope.lower > 0.5 and slope.upper < 2:
        passed = True
    elif np.isfinite(slope.lower):
        text += " The interval is too wide to judge by."
    return [Check("Calibration slope", passed, text)]


def _calibration(result: BrainResult) -> Check:
    if result.kind == "regression":
        low, high = result.intervals["coverage"]
        text = f"The 95% intervals hold {result.scores['coverage']:.0%} of the true scores."
        if high < 0.92:
            text += " They are too narrow."
        return Check("Predictive intervals", high >= 0.92, text)
    bits, (low, high) = result.scores["bits"], result.intervals["bits"]
    text = f"They carry {bits:z.2f} bits a case beyond the base rate ({low:z.2f} to {high:z.2f}).".replace("-", "−")
    if high < 0:
        text += " Do not rely on them."
    return Check("Probabilities", None if low <= 0 <= high else low > 0, text)


def _size(result: BrainResult) -> list[Check]:
    name, count = min((class_counts(result) or {"": result.n_samples}).items(), key=lambda item: item[1])
    rows = f"rows of {name}" if name else "rows"
    text = f"There are only {count} {rows}. Scores from so few are often far from the truth."
    return [Check("A small sample", False, text)] if count < 15 else []


def _outlier(result: BrainResult) -> list[Check]:
    squares, worst = result.distances**2, result.distances.argmax()
    if squares[worst] < max(0.15 * squares.sum(), 9):
        return []
    who = (
        "One row"
        if result.people is None
        else result.people.get("participant", "Row " + result.people.row.astype(str))[worst]
    )
    text = (
        f"{who} lies {result.distances[worst]:.1f} times as far from the others as is usual. It can dominate the maps, "
        "and show through them. Look at it, and leave it out if it is faulty."
    )
    return [Check("One case is unlike the rest", False, text)]


def _mesh(space: Cortex) -> str:
    meshed, sentences = list(space.meshed()), []
    if standard := {mesh.name for _, mesh in meshed if mesh not in space.meshes}:
        sentences.append(
            f"The files were taken to be on {min(standard).rstrip('345')}, from their number of "
            "vertices. If they are on another, give it as --mesh. Only smoothing makes the scores depend on it."
        )
    elif meshed:
        sentences.append(f"Neighbours and positions are from {meshed[0][1].name}.")
    if not space.is_meshed:
        sentences.append(f"A mesh or a side is not known, so no cluster is formed or tested. {space.remedy}.")
    if any(patch.vertices.max() >= len(mesh.points) for patch, mesh in meshed):
        sentences.append(
            "The figure and the table of clusters use only the first 10,242 vertices of a hemisphere, which are those "
            "of fsaverage5. For all, and for the test of clusters, give FreeSurfer's lh.white and rh.white as --mesh."
        )
    if not all(mesh.anatomical for _, mesh in meshed):
        sentences.append("The mesh is inflated or flattened, so it gives no positions.")
    return " ".join(sentences) or "These grayordinates are all voxels, and need none."


def _image_checks(modality: Modality, of: str) -> list[Check]:
    space, used, lost = modality.space, len(modality.positions), modality.n_missing
    if space is None:
        return []
    text = (
        f"Every image is on one grid ({space}), and none is empty or in two folds. The mask has {used:,} {space.unit}."
    )
    if lost:
        text += f" Another {lost:,} were left out for being NaN in some people."
    found = [Check(f"The images{of}", lost < used / 2, text)]
    if isinstance(space, Cortex):
        found.append(Check(f"The mesh{of}", None, _mesh(space)))
    if isinstance(space, Volume) and not space.code:
        start, end = ("right", "left") if space.matrix[0, 0] < 0 else ("left", "right")
        text = (
            f"The files state no orientation. It was taken that their first axis runs from the person's {start} to "
            f"their {end}, as SPM takes it. Check a landmark before you report a side. The scores do not depend on it."
        )
        found.append(Check(f"Left and right{of}", False, text))
    return found
