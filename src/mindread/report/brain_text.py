"""What the brain report says: the answer, the checks and the methods."""

from importlib.metadata import version

from mindread.brain.modality import Modality
from mindread.brain.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.wording import MAIN_SCORE, SCORE_NAMES, and_list, chance, class_counts
from mindread.report.page import Check, Highlight

_PERCENT = {"balanced_accuracy", "sensitivity", "specificity", "accuracy", "coverage"}
_HIGHLIGHTS = {
    "binary": ["auc", "balanced_accuracy", "sensitivity", "specificity"],
    "multiclass": ["balanced_accuracy", "auc", "bits"],
    "regression": ["r2", "correlation", "mae", "coverage"],
}


def _number(name: str, value: float) -> str:
    form = ".0%" if name in _PERCENT else ".2f" if abs(value) >= 0.1 or name not in ("mae", "rmse") else ".2g"
    return format(value, "z" + form).replace("-", "−")


def _interval(result: BrainResult, name: str) -> str:
    low, high = result.intervals[name]
    if name in _PERCENT:
        return f"95% interval {100 * low:.0f}–{100 * high:.0f}%"
    return f"95% interval {_number(name, low)} to {_number(name, high)}"


def _inputs(result: BrainResult) -> str:
    return "the " + and_list(list(dict.fromkeys("images" if m.grid else "features" for m in result.modalities)))


def _beats_chance(result: BrainResult) -> bool:
    main = MAIN_SCORE[result.kind]
    better = result.scores[main] > chance(result)
    return better and (
        result.p_values[main] <= ALPHA if _can_test(result) else result.intervals[main][0] > chance(result)
    )


def _can_test(result: BrainResult) -> bool:
    return 1 / (len(result.study.null) + 1) <= ALPHA


def highlights(result: BrainResult) -> list[Highlight]:
    names = _HIGHLIGHTS[result.kind]
    return [Highlight(_number(n, result.scores[n]), SCORE_NAMES[n], _interval(result, n)) for n in names]


def answer(result: BrainResult) -> list[str]:
    main, scores, label, classes = MAIN_SCORE[result.kind], result.scores, result.settings["label"], result.classes
    value, interval = _number(main, scores[main]), _interval(result, main)
    if result.kind == "binary":
        task = f"tell {classes[1]} from {classes[0]}"
        detail = (
            f"Given one new case of each, the model ranks the two correctly {scores[main]:.0%} of the time, where "
            f"chance is 50% (AUC {value}, {interval}"
        )
    elif result.kind == "multiclass":
        task = f"tell the {len(classes)} classes of {label} apart"
        detail = (
            f"The model names the right one for {value} of new cases, where chance is {chance(result):.0%} ({interval}"
        )
    else:
        task = f"predict {label}"
        detail = (
            f"The model explains {max(scores[main], 0):.0%} of its variance in new cases, and is off by "
            f"{_number('mae', scores['mae'])} on average (R² {value}, {interval}"
        )
    p = f"; p = {result.p_values[main]:.2g} by permutation" if result.p_values else ""
    inputs = _inputs(result)
    verdict = (
        f"{inputs.capitalize()} {task} better than chance."
        if _beats_chance(result)
        else (f"This study does not show that {inputs} can {task}.")
    )
    return [f"{verdict} {detail}{p}).", *filter(None, [" ".join(_comparisons(result)), _where(result)])]


def _comparisons(result: BrainResult) -> list[str]:
    main, table = MAIN_SCORE[result.kind], result.study.comparisons
    name = SCORE_NAMES[main] if main != "balanced_accuracy" else "balanced accuracy"
    values = {str(row): _number(main, value) for row, value in table[main].items()}
    sentences = []
    if "confounds only" in values:
        sentences.append(
            f"That is after removing {and_list(result.settings['confounds'])}, which without {_inputs(result)} "
            f"{'gives' if len(result.settings['confounds']) == 1 else 'give'} {name} {values.pop('confounds only')}."
        )
    if values:
        sentences.append(
            f"On the same folds, the {name} is {and_list([f'{v} for {row}' for row, v in values.items()])}."
        )
    return sentences


def _where(result: BrainResult) -> str:
    if not _can_test(result):
        return ""
    counts = [int((values["pattern_p"] <= ALPHA).any(axis=0).sum()) for values in result.values]
    if not any(counts):
        return "No single place or feature stands out after correcting for all that were examined."
    several = len(result.modalities) > 1
    found = [
        f"{count:,} of {len(m.positions):,} {m.unit}" + f" in {m.name}" * (several and m.name != m.unit)
        for m, count in zip(result.modalities, counts, strict=True)
    ]
    text = f"After correcting for all that were examined, {and_list(found)} vary with the prediction more than chance allows."
    if result.kind == "multiclass" or result.clusters.empty:
        return text
    peak = result.clusters.loc[result.clusters.n_voxels.idxmax()]
    place = ", ".join(f"{peak[axis]:z.0f}" for axis in "xyz").replace("-", "−")
    grid = result.modalities[result.index(peak.get("modality"))].grid
    side = "" if abs(peak.x) < 4 or (grid and grid.space == 1) else f" on the {'left' if peak.x < 0 else 'right'}"
    region = f" ({peak.region})" if "region" in peak else ""
    towards = f"in {result.classes[1]}" if result.classes else f"with higher {result.settings['label']}"
    direction = "lower" if peak.pattern < 0 else "higher"
    return f"{text} The largest cluster peaks{side} at {place} mm{region}, where values are {direction} {towards}."


def checks(result: BrainResult) -> list[Check]:
    found = [*_permutations(result), *_confounds(result), _calibration(result), *_size(result), *_outlier(result)]
    for modality in result.modalities:
        found += _image_checks(modality, f" of {modality.name}" * (len(result.modalities) > 1))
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
    if not _can_test(result):
        done = f"{n} permutations cannot reach p = 0.05" if n else "No labels were permuted"
        return [
            Check("No significance test", None, f"{done}, so no voxel or feature is tested. Use --permutations 1000.")
        ]
    null = _number(main, result.study.null[main].mean())
    text = f"With the labels shuffled, the mean score is {null}. The least p that {n:,} permutations can give is {1 / (n + 1):.2g}."
    return [Check("Permutation test", None, text)]


def _confounds(result: BrainResult) -> list[Check]:
    main, table = MAIN_SCORE[result.kind], result.study.comparisons
    if "confounds only" not in table.index:
        text = (
            "Age, sex, site or head size may differ along with the label and be what the model sees. Try --confounds."
        )
        return [Check("No confounds were given", None, text)]
    theirs, ours = table.loc["confounds only", main], result.scores[main]
    text = (
        f"The confounds alone score {_number(main, theirs)}, and {_inputs(result)} without them {_number(main, ours)}."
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


def methods(result: BrainResult) -> str:
    settings, counts = result.settings, class_counts(result)
    sample = f"{result.n_samples:,} observations" + (
        f" ({', '.join(f'{count:,} {name}' for name, count in counts.items())})" if counts else ""
    )
    sources = [
        f"{len(m.positions):,} {m.unit} ({m.grid})" if m.grid else f"{len(m.positions):,} features ({m.source})"
        for m in result.modalities
    ]
    model = {
        "binary": "classifier (probit likelihood, expectation propagation;",
        "multiclass": "classifier for each class against the rest (probit likelihood, expectation propagation;",
        "regression": "regression (Gaussian likelihood;",
    }[result.kind]
    sentences = [
        f"We predicted {settings['label']} in {sample} from {and_list(sources)}, using a linear Gaussian-process {model} "
        f"Rasmussen and Williams, 2006) in mindread {version('mindread')} with seed {settings['seed']}."
    ]
    if settings["images"]:
        inside = " inside a mask" * bool(settings["mask"])
        sentences.append(f"We used the locations{inside} that were finite in every image and not constant.")
    if settings["standardise_within"]:
        sentences.append(f"Each was z-scored within each {settings['standardise_within']}.")
    if len(result.modalities) > 1:
        sentences.append("Each modality had its own kernel, weighted by maximising the evidence.")
    sentences += [
        result.study.scheme,
        "From the model fitted to all observations we derived the weights and the activation pattern "
        "(Haufe et al., 2014).",
    ]
    if len(result.study.null):
        sentences.append(
            "The pattern was tested by each location's absolute correlation with the latent mean, against its maximum "
            "over all locations in the model refitted to each permutation, which controls the family-wise error "
            "(Nichols and Holmes, 2002)."
        )
    return " ".join(sentences)
