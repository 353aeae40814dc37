"""What the brain report says: the answer, and the methods."""

from importlib.metadata import version

import pandas as pd
from scipy.special import bdtrc

from mindread.brain.findings.digest import modalities_alone
from mindread.brain.findings.verdict import added_finding, at_chance, can_test, headline, own_finding
from mindread.brain.findings.wording import (
    census,
    chance,
    has_confounds_in_model,
    higher,
    identification_by_table,
    in_sentence,
    rounded,
    score_names,
    site_column,
    sources,
)
from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Edges, Volume
from mindread.files.cells import and_list
from mindread.report.page import Highlight

_NOTABLE = 0.1  # the least share of a region that is named
_HIGHLIGHTS = {
    "binary": ["balanced_accuracy", "sensitivity", "specificity"],
    "multiclass": ["auc", "bits"],
    "regression": ["mae", "coverage"],
}


def highlights(result: BrainResult) -> list[Highlight]:
    names, own, added = score_names(result), own_finding(result), added_finding(result)
    main = Highlight(own.number(own.value), names[own.score], own.interval)
    if added is None or result.added_value is None:
        return [main, *(_highlight(result, name, names[name]) for name in _HIGHLIGHTS[result.kind])]
    name, inputs, row = names[added.score], sources(result), result.added_value.loc[added.score]
    return [
        Highlight(added.number(added.value, "+"), f"Added {in_sentence(name)}", added.interval),
        Highlight(added.number(float(row["confounds"])), "Confounds alone", name),
        Highlight(added.number(float(row["both"])), f"With {inputs}", name),
        main._replace(name="Confounds removed", detail=f"{name} of {inputs}, {own.interval}")
        if result.classes
        else main,
    ]


def _highlight(result: BrainResult, score: str, name: str) -> Highlight:
    low, high = (rounded(score, end) for end in result.intervals[score])
    return Highlight(rounded(score, result.scores[score]), name, f"95% interval {low} to {high}")


def answer(result: BrainResult) -> list[str]:
    alone = " ".join(f"{sentence}." for sentence in modalities_alone(result))
    return [*headline(result), *filter(None, [alone, harmed_sites(result), _where(result), _learned(result)])]


def _learned(result: BrainResult) -> str:
    """What the folds made of the regions and the widths of smoothing."""
    sentences = []
    if "share" in result.regions and not at_chance(result):
        raised = result.regions[(result.regions.share_stability > 0.5) & (result.regions.share > _NOTABLE)]
        if raised.empty:
            sentences.append("No region stands out from the rest, so their shares mostly reflect size and variance.")
        else:
            top = raised.loc[raised.share.idxmax()]
            lead = f"Of the regions that were given extra weight, {top.region} has the largest share of the kernel"
            sentences.append(f"{lead} ({top.share:.0%}). It was given that in {top.share_stability:.0%} of the folds.")
    for modality in result.modalities:
        if modality.choices:
            width, of = modality.preparation.smoothing, f" of {modality.name}" if len(result.modalities) > 1 else ""
            share = modality.choices[result.settings["smoothing"].index(width)]
            sentences.append(f"The maps{of} are smoothed by {width:g} mm, which {share:.0%} of the folds also chose.")
    return " ".join(sentences)


def harmed_sites(result: BrainResult) -> str:
    """The sites where a finding is reversed, if there are more of them than chance would give."""
    sites = result.study.site_scores
    if sites is None or "upper" not in sites or at_chance(result):
        return ""
    harmed, n_judged = list(map(str, sites.index[sites.upper < chance(result)])), int(sites.upper.count())
    if not harmed or bdtrc(len(harmed) - 1, n_judged, 0.025) > ALPHA:
        return ""
    than = "the confounds alone" if has_confounds_in_model(result) else "chance" if result.classes else "their own mean"
    named = f" ({and_list(harmed)})" if len(harmed) <= 8 else ""
    return (
        f"It does not hold for every {site_column(result)}. In {len(harmed)} of {n_judged:,}{named}, the model "
        f"predicts worse than {than}, by the whole of its 95% interval."
    )


def significant(result: BrainResult) -> str:
    """How many voxels or features pass the corrected test, in words. Empty if none does."""
    counts = [int((values["pattern_p"] <= ALPHA).any(axis=0).sum()) for values in result.values if can_test(result)]
    if not any(counts):
        return ""
    several = len(result.modalities) > 1
    return and_list(
        [
            f"{count:,} of {m.size}" + (f" in {m.name}" if several and m.name != m.unit else "")
            for m, count in zip(result.modalities, counts, strict=True)
        ]
    )


def _where(result: BrainResult) -> str:
    found = significant(result)
    if at_chance(result):
        apart = " apart from the confounds" if result.settings["confounds"] else ""
        return (
            f"The maps are left out, since the model has not shown that it finds anything in {sources(result)}{apart}. "
            "A model of noise has maps too."
        )
    if not can_test(result):
        return ""
    if not found:
        text = "No single place or feature stands out, allowing for how many were examined."
        if result.clusters.empty:
            return text
        wider = "The test of clusters does find a link, which is spread wider."
        return f"{text} {wider} {_largest(result, result.clusters)}".strip()
    allowing = "the confounds and for how many" if result.settings["confounds"] else "how many"
    text = f"Allowing for {allowing} were examined, a link to {result.settings['label']} is found in {found}."
    own = result.clusters[result.clusters.test == "pattern_p"] if "test" in result.clusters else result.clusters
    return f"{text} {_largest(result, own)}".strip()


def _largest(result: BrainResult, clusters: pd.DataFrame) -> str:
    """Where the largest of these is, as far as the files say."""
    if clusters.empty or result.kind == "multiclass":
        return ""
    peak = clusters.loc[clusters.n_voxels.idxmax()].dropna()
    space, words = result.modalities[result.index(peak.get("modality"))].space, []
    if isinstance(space, Volume):
        if abs(peak.x) >= 4 and space.code != 1:
            words.append(f"on the {'left' if peak.x < 0 else 'right'}")
        if not space.code:
            words.append("(if the files' sides are as assumed)")
    if "structure" in peak:
        words.append(f"in the {peak.structure}")
    if "x" in peak:
        words.append("at " + ", ".join(f"{peak[axis]:z.0f}" for axis in "xyz").replace("-", "−") + " mm")
    elif "vertex" in peak:
        words.append(f"at vertex {int(peak.vertex)}")
    if "region_a" in peak:
        words.append(f"between {peak.region_a} and {peak.region_b}")
    if "region" in peak:
        words.append(f"({peak.region})")
    direction = "lower" if peak.pattern < 0 else "higher"
    return (
        f"The largest cluster peaks {' '.join(words)}, where values are {direction} {higher(result)}." if words else ""
    )


def methods(result: BrainResult) -> str:
    settings, sample = result.settings, f"{result.n_samples:,} observations{census(result)}"
    sizes = [
        f"{m.size} ({m.space})" if m.space else f"{m.size} ({m.source})" if len(m.source) < 80 else m.size
        for m in result.modalities
    ]
    model = {
        "binary": "classifier (probit likelihood, expectation propagation;",
        "multiclass": "classifier for each class against the rest (probit likelihood, expectation propagation;",
        "regression": "regression (Gaussian likelihood;",
    }[result.kind]
    curved = settings.get("kernel") == "rbf"
    form = "squared-exponential" if curved else "linear"
    sentences = [
        f"We predicted {settings['label']} in {sample} from {and_list(sizes)}, using a {form} Gaussian-process "
        f"{model} Rasmussen and Williams, 2006) in mindread {version('mindread')} with seed {settings['seed']}."
    ]
    if settings["images"]:
        inside = " inside a mask" if settings["mask"] else ""
        sentences.append(f"We used the locations{inside} that were finite in every image and not constant.")
    if any(isinstance(m.space, Edges) and m.space.from_series for m in result.modalities):
        sentences.append("An edge was Fisher's z of the correlation between two regions' time series.")
    if widths := [f"{width:g}" for width in settings.get("smoothing", [])]:
        chosen = ", of which each fold chose one by the evidence of its training rows" if widths[1:] else ""
        sentences.append(f"Images were smoothed with a full width at half maximum of {and_list(widths)} mm{chosen}.")
    if settings.get("tangent"):
        sentences.append(
            "Correlation matrices were shrunk by a tenth towards the identity, and taken into the tangent space at the "
            "log-Euclidean mean of each fold's training rows."
        )
    if settings.get("by_region"):
        sentences.append(
            "Each region had its own kernel. Inside each fold, these were weighted by their expected effects, under a "
            "prior that few regions or none stand out."
        )
    if settings["standardise_within"]:
        sentences.append(f"Each was z-scored within each {settings['standardise_within']}.")
    if len(result.modalities) > 1:
        sentences.append("Each modality had its own kernel, weighted by maximising the evidence.")
    sentences += [identification_by_table(result), result.study.scheme]
    if (added := added_finding(result)) is not None:
        sentences.append(
            f"To measure what {sources(result)} add, we tested a model of the confounds alone and one of both on the "
            f"same folds, and took the paired difference in {in_sentence(score_names(result)[added.score])}."
        )
    maps = "the activation pattern" if curved else "the weights and the activation pattern"
    sentences.append(f"From the model fitted to all observations we derived {maps} (Haufe et al., 2014).")
    if len(result.study.null):
        sentences.append(
            "Each location's correlation with the labels, in the direction of its pattern, was compared with the "
            "largest absolute correlation anywhere under each permutation, which controls the family-wise error "
            "(Nichols and Holmes, 2002)."
        )
    if any("cluster_p" in values for values in result.values):
        sentences.append(
            "Its t statistic was tested in the same way after threshold-free cluster enhancement (Smith and Nichols, "
            "2009; H = 2, and E = 0.5 or, on surfaces, 1)."
        )
    return " ".join(sentences)
