"""What a reader should know before relying on a brain study."""

from mindread.brain.modality import Modality
from mindread.brain.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.wording import MAIN_SCORE, chance, class_counts, identification
from mindread.report.brain_text import can_test, rounded, sources
from mindread.report.page import Check


def checks(result: BrainResult) -> list[Check]:
    found = [*_permutations(result), *_confounds(result), _calibration(result), *_size(result), *_outlier(result)]
    found.append(Check("Who is who", None, identification(result)))
    for modality in result.modalities:
        found += _image_checks(modality, f" ({modality.name})" * (len(result.modalities) > 1))
    if "truth" in result.values[0]:
        planted, flagged = result.values[0]["truth"] != 0, result.values[0]["pattern_p"] <= ALPHA
        inside, total = int((planted & flagged).sum()), int(flagged.sum())
        text = (
            f"{inside:,} of the {total:,} significant voxels lie within the {planted.sum():,} where loss was planted."
        )
        found.insert(0, Check("The planted loss is found", inside > 0.9 * total, text))
    return found


def _permutations(result: BrainResult) -> list[Check]:
    n, main = len(result.study.null), MAIN_SCORE[result.kind]
    if not can_test(result):
        done = f"{n} permutations cannot reach p = 0.05" if n else "No labels were permuted"
        return [
            Check(
                "No significance test", None, f"{done}, so no voxel or feature is tested. Ask for 1,000 permutations."
            )
        ]
    null = rounded(main, result.study.null[main].mean())
    text = f"With the labels shuffled, the mean score is {null}. "
    text += f"The least p that {n:,} permutations can give is {1 / (n + 1):.2g}."
    return [Check("Permutation test", None, text)]


def _confounds(result: BrainResult) -> list[Check]:
    main, table = MAIN_SCORE[result.kind], result.study.comparisons
    if "confounds only" not in table.index:
        text = "Age, site, head size, motion or lesion volume may be what the model sees. Name them as confounds."
        return [Check("No confounds were given", None, text)]
    theirs, ours = table.loc["confounds only", main], result.scores[main]
    text = (
        f"The confounds alone score {rounded(main, theirs)}, and {sources(result)} without them {rounded(main, ours)}."
    )
    worse = theirs >= ours and theirs > chance(result)
    return [
        Check(
            "Comparison with the confounds", not worse, text + " The confounds are the better predictor." * bool(worse)
        )
    ]


def _calibration(result: BrainResult) -> Check:
    if result.kind == "regression":
        low, high = result.intervals["coverage"]
        text = f"The 95% intervals hold {result.scores['coverage']:.0%} of the true scores."
        return Check("Predictive intervals", high >= 0.92, text + " They are too narrow." * (high < 0.92))
    bits, (low, high) = result.scores["bits"], result.intervals["bits"]
    text = f"They carry {bits:z.2f} bits a case beyond the base rate ({low:z.2f} to {high:z.2f}).".replace("-", "−")
    return Check("Probabilities", None if low <= 0 <= high else low > 0, text + " Do not rely on them." * (high < 0))


def _size(result: BrainResult) -> list[Check]:
    name, count = min((class_counts(result) or {"": result.n_samples}).items(), key=lambda item: item[1])
    text = f"There are only {count} rows{f' of {name}' * bool(name)}. Scores from so few are often far from the truth."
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


def _image_checks(modality: Modality, of: str) -> list[Check]:
    grid, used, lost = modality.grid, len(modality.positions), modality.n_missing
    if grid is None:
        return []
    text = f"Every image is on one grid ({grid}), and none is empty or in two folds. The mask has {used:,} {grid.unit}."
    text += f" Another {lost:,} were left out for being NaN in some people." * bool(lost)
    found = [Check(f"The images{of}", lost < used / 2, text)]
    if grid.kind == "volume" and not grid.space:
        start, end = ("right", "left") if grid.matrix[0, 0] < 0 else ("left", "right")
        text = (
            f"The files state no orientation. It was taken that their first axis runs from the person's {start} to "
            f"their {end}, as SPM takes it. Check a landmark before you report a side. The scores do not depend on it."
        )
        found.append(Check(f"Left and right{of}", False, text))
    return found
