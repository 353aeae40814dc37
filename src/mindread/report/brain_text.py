"""What the brain report says: the answer, and the methods."""

from importlib.metadata import version

from mindread.brain.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.wording import MAIN_SCORE, SCORE_NAMES, census, chance, higher, identification_by_table, spoken
from mindread.files.cells import and_list
from mindread.report.page import Highlight

_PERCENT = {"balanced_accuracy", "sensitivity", "specificity", "accuracy", "coverage"}
_HIGHLIGHTS = {
    "binary": ["auc", "balanced_accuracy", "sensitivity", "specificity"],
    "multiclass": ["balanced_accuracy", "auc", "bits"],
    "regression": ["r2", "mae", "coverage"],
}


def rounded(name: str, value: float) -> str:
    form = ".0%" if name in _PERCENT else ".2f" if abs(value) >= 0.1 or name not in ("mae", "rmse") else ".2g"
    return format(value, "z" + form).replace("-", "−")


def _interval(result: BrainResult, name: str) -> str:
    low, high = result.intervals[name]
    if name in _PERCENT:
        return f"95% interval {100 * low:.0f}–{100 * high:.0f}%"
    return f"95% interval {rounded(name, low)} to {rounded(name, high)}"


def sources(result: BrainResult) -> str:
    return "the " + and_list(list(dict.fromkeys("images" if m.grid else "features" for m in result.modalities)))


def _beats_chance(result: BrainResult) -> bool:
    main = MAIN_SCORE[result.kind]
    better = result.scores[main] > chance(result)
    return better and (
        result.p_values[main] <= ALPHA if can_test(result) else result.intervals[main][0] > chance(result)
    )


def can_test(result: BrainResult) -> bool:
    return 1 / (len(result.study.null) + 1) <= ALPHA


def highlights(result: BrainResult) -> list[Highlight]:
    names = _HIGHLIGHTS[result.kind]
    return [Highlight(rounded(n, result.scores[n]), SCORE_NAMES[n], _interval(result, n)) for n in names]


def answer(result: BrainResult) -> list[str]:
    main, scores, label, classes = MAIN_SCORE[result.kind], result.scores, result.settings["label"], spoken(result)
    value, interval = rounded(main, scores[main]), _interval(result, main)
    if result.kind == "binary":
        task = f"tell {classes[1]} from {classes[0]}"
        detail = (
            f"Given one new case of each, the model ranks the two correctly {scores[main]:.0%} of the time, where "
            f"chance is 50% (AUC {value}, {interval}"
        )
    elif result.kind == "multiclass":
        task = f"tell the {len(classes)} classes of {label} apart"
        detail = (
            f"Where chance is {chance(result):.0%}, the model names the right one for {value} of new cases ({interval}"
        )
    else:
        task = f"predict {label}"
        detail = (
            f"The model explains {max(scores[main], 0):.0%} of its variance in new cases, and is off by "
            f"{rounded('mae', scores['mae'])} on average (R² {value}, {interval}"
        )
    p = f"; p = {result.p_values[main]:.2g} by permutation" if result.p_values else ""
    inputs = sources(result)
    verdict = (
        f"{inputs.capitalize()} {task} better than chance."
        if _beats_chance(result)
        else (f"This study does not show that {inputs} can {task}.")
    )
    return [f"{verdict} {detail}{p}).", *filter(None, [" ".join(_comparisons(result)), _where(result)])]


def _comparisons(result: BrainResult) -> list[str]:
    main, table = MAIN_SCORE[result.kind], result.study.comparisons
    name = SCORE_NAMES[main] if main != "balanced_accuracy" else "balanced accuracy"
    values = {str(row): rounded(main, value) for row, value in table[main].items()}
    sentences = []
    if "confounds only" in values:
        sentences.append(
            f"That is after removing {and_list(result.settings['confounds'])}, which without {sources(result)} "
            f"{'gives' if len(result.settings['confounds']) == 1 else 'give'} {name} {values.pop('confounds only')}."
        )
    if values:
        sentences.append(
            f"On the same folds, the {name} is {and_list([f'{v} for {row}' for row, v in values.items()])}."
        )
    return sentences


def _where(result: BrainResult) -> str:
    if not can_test(result):
        return ""
    counts = [int((values["pattern_p"] <= ALPHA).any(axis=0).sum()) for values in result.values]
    if not any(counts):
        return "No single place or feature stands out, allowing for how many were examined."
    several = len(result.modalities) > 1
    found = [
        f"{count:,} of {m.size}" + f" in {m.name}" * (several and m.name != m.unit)
        for m, count in zip(result.modalities, counts, strict=True)
    ]
    label = result.settings["label"]
    text = f"Allowing for how many were examined, {and_list(found)} are linked to {label} beyond chance."
    if result.kind == "multiclass" or result.clusters.empty:
        return text
    peak = result.clusters.loc[result.clusters.n_voxels.idxmax()]
    place = ", ".join(f"{peak[axis]:z.0f}" for axis in "xyz").replace("-", "−")
    grid = result.modalities[result.index(peak.get("modality"))].grid
    side = "" if abs(peak.x) < 4 or (grid and grid.space == 1) else f" on the {'left' if peak.x < 0 else 'right'}"
    side += " (if the files' sides are as assumed)" if grid and not grid.space else ""
    region = f" ({peak.region})" if "region" in peak else ""
    direction = "lower" if peak.pattern < 0 else "higher"
    return (
        f"{text} The largest cluster peaks{side} at {place} mm{region}, where values are {direction} {higher(result)}."
    )


def methods(result: BrainResult) -> str:
    settings, sample = result.settings, f"{result.n_samples:,} observations{census(result)}"
    sizes = [
        f"{m.size} ({m.grid})" if m.grid else m.size + f" ({m.source})" * (len(m.source) < 80)
        for m in result.modalities
    ]
    model = {
        "binary": "classifier (probit likelihood, expectation propagation;",
        "multiclass": "classifier for each class against the rest (probit likelihood, expectation propagation;",
        "regression": "regression (Gaussian likelihood;",
    }[result.kind]
    sentences = [
        f"We predicted {settings['label']} in {sample} from {and_list(sizes)}, using a linear Gaussian-process "
        f"{model} Rasmussen and Williams, 2006) in mindread {version('mindread')} with seed {settings['seed']}."
    ]
    if settings["images"]:
        inside = " inside a mask" * bool(settings["mask"])
        sentences.append(f"We used the locations{inside} that were finite in every image and not constant.")
    if settings["standardise_within"]:
        sentences.append(f"Each was z-scored within each {settings['standardise_within']}.")
    if len(result.modalities) > 1:
        sentences.append("Each modality had its own kernel, weighted by maximising the evidence.")
    sentences += [
        identification_by_table(result),
        result.study.scheme,
        "From the model fitted to all observations we derived the weights and the activation pattern "
        "(Haufe et al., 2014).",
    ]
    if len(result.study.null):
        sentences.append(
            "Each location's correlation with the labels, in the direction of its pattern, was compared with the "
            "largest absolute correlation anywhere under each permutation, which controls the family-wise error "
            "(Nichols and Holmes, 2002)."
        )
    return " ".join(sentences)
