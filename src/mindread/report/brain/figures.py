"""Figures of a brain study's predictions and scores, and of maps that are not volumes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mindread.brain.findings.verdict import at_chance, predicts_nothing
from mindread.brain.findings.wording import (
    chance,
    has_confounds_in_model,
    p_text,
    rounded,
    score_names,
    site_column,
    sources,
    spoken,
)
from mindread.brain.maps.regions import ALPHA
from mindread.brain.result import BrainResult
from mindread.decoding.reliability import calibration_slope
from mindread.files.cells import listed, quoted
from mindread.report.brain.scatter import GUIDE, dot_opacity, dot_size, on_one_scale, predicted_against_observed
from mindread.report.style import COLOURS, GREY, INK, new_figure, styled
from mindread.runtime.errors import MindreadError

_BLUE, _RED = COLOURS[:2]


def _short(names: Sequence[str], most: int = 20) -> list[str]:
    return [name if len(name) <= most else f"{name[: most - 1]}…" for name in map(str, names)]


def _score(result: BrainResult, score: str | None) -> tuple[str, str]:
    """The score that was asked for, or else the main one, and its name for an axis."""
    score, names = score or result.study.main_score, score_names(result)
    if score not in names:
        raise MindreadError(f"There is no score {quoted(score)}. There are {listed(list(names))}.")
    if has_confounds_in_model(result) and score != "partial_r2":
        return score, f"{names[score]}, of the confounds and {sources(result)} together"
    return score, names[score]


def warned(result: BrainResult, figure: Figure) -> Figure:
    """A figure of a map, which says so if its model has found nothing."""
    if at_chance(result):
        figure.suptitle("The model is not shown to beat chance, so this may be noise", color=_RED, fontsize=9)
    return figure


@styled
def plot_predictions(result: BrainResult) -> Figure:
    """Draw each row's probability by its true class, or its predicted score against the true one.

    A regression with confounds has a second panel. It shows what is left of both scores after taking off what the
    confounds predict.

    Parameters
    ----------
    result
        As in `brain_report`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    study, label = result.study, result.settings["label"]
    if result.kind == "regression":
        return predicted_against_observed(result)
    binary, classes, rng = result.kind == "binary", result.classes, np.random.default_rng(0)
    figure = new_figure(8.6, min(9, 1.1 + (0.85 if binary else 0.42) * len(classes)))
    axes = figure.subplots()
    for at in range(len(classes)):
        column = 1 if binary else at
        values = study.values[study.truth == at, column]
        heights = at + rng.uniform(-0.3, 0.3, len(values))
        size, colour = dot_size(study.n_samples), COLOURS[at if binary else 0]
        axes.scatter(values, heights, size, colour, alpha=dot_opacity(len(values)), linewidth=0)
        axes.vlines(study.prevalence[column], at - 0.5, at + 0.5, **GUIDE)
        axes.vlines(np.nanmedian(values), at - 0.38, at + 0.38, INK, linewidth=2)
    axes.set_yticks(range(len(classes)), _short(classes))
    of = spoken(result)[1] if binary else "the true class"
    axes.set(
        xlim=(-0.015, 1.015), xlabel=f"probability of {of}", ylabel=f"true {label}", ylim=(len(classes) - 0.5, -0.5)
    )
    return figure


@styled
def plot_scores(result: BrainResult) -> Figure:
    """Draw the ROC curve, the confusion matrix and the calibration.

    The ROC curve needs two classes, and a regression has only the calibration.

    Parameters
    ----------
    result
        As in `brain_report`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    study = result.study
    widths = {"binary": [1.0, 0.8, 1], "multiclass": [1.25, 1], "regression": [1.0]}[result.kind]
    figure = new_figure(*{"binary": (9, 3.1), "multiclass": (9, 4.4), "regression": (4.2, 3.8)}[result.kind])
    row = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False, gridspec_kw={"wspace": 0.08})[0]
    if (roc := study.roc) is not None:
        row[0].plot(1 - roc.false_positive_rate, roc.true_positive_rate, clip_on=False)
        row[0].plot(study.scores["specificity"], study.scores["sensitivity"], "o", color=INK, clip_on=False)
        row[0].plot([1, 0], [0, 1], **GUIDE)
        row[0].set(title="ROC curve", xlabel="specificity", ylabel="sensitivity", xlim=(1, 0), ylim=(0, 1), aspect=1)
    if (confusion := study.confusion) is not None:
        _confusion(row[-2], confusion.to_numpy(), _short(result.classes, 12))
    bins, axes = study.calibration, row[-1]
    axes.plot(bins.predicted, bins.observed, "o-", markersize=5, clip_on=False)
    axes.axline((bins.predicted.mean(),) * 2, slope=1, **GUIDE)
    slope = np.nan if predicts_nothing(result) else calibration_slope(study).value
    axes.set(title="Calibration" if np.isnan(slope) else f"Calibration, slope {rounded('slope', slope)}", box_aspect=1)
    if result.classes:
        axes.set(xlabel="predicted probability", ylabel="observed share", xlim=(0, 1), ylim=(0, 1))
    else:
        axes.set(xlabel=f"mean predicted {result.settings['label']}", ylabel="mean observed")
        on_one_scale(axes)
    return figure


def _confusion(axes: Axes, counts: np.ndarray, classes: list[str]) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (true, called), count in np.ndenumerate(counts) if len(classes) <= 12 else ():
        colour = "white" if shares[true, called] > 0.6 else INK
        axes.text(called, true, f"{count:,}", ha="center", va="center", color=colour, fontsize=9)
    tilt: dict = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if len(classes) > 2 else {}
    axes.set_xticks(range(len(classes)), classes, **tilt)
    axes.set_yticks(range(len(classes)), classes)
    axes.set(title="Confusion (counts)", xlabel="predicted", ylabel="true")
    axes.spines[:].set_visible(False)


@styled
def plot_null(result: BrainResult, score: str | None = None) -> Figure:
    """Draw the scores on shuffled labels, beside the real one. The study needs permutations.

    Parameters
    ----------
    result
        As in `brain_report`.
    score : str, optional
        The name of one of the result's `scores`. The default is the main one, such as "auc".

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    score, name = _score(result, score)
    if not result.p_values:
        raise MindreadError(f"There is no null of {score}. Run the study with permutations.")
    null, figure = result.study.null[score].dropna(), new_figure(7, 2.7)
    axes = figure.subplots()
    axes.hist(null, min(40, max(8, len(null) // 10)), color=GREY, label=f"{len(null):,} permutations")
    axes.axvline(result.scores[score], color=_RED, label=f"real labels, {p_text(result.p_values[score])}")
    axes.set(xlabel=name, ylabel="permutations")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@styled
def plot_sites(result: BrainResult, score: str | None = None) -> Figure:
    """Draw the score in each site, stratum or run, beside the score over all of them.

    The study needs `strata`, or `groups` that each have several labels. The main score has intervals.

    Parameters
    ----------
    result
        As in `brain_report`.
    score
        As in `plot_null`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    (score, title), sites = _score(result, score), result.study.site_scores
    if sites is None:
        raise MindreadError("There are no scores by site. Run the study with strata, or with groups of mixed labels.")
    sites, figure = sites.sort_values(score, na_position="first"), new_figure(7, min(7, 1.1 + 0.21 * len(sites)))
    axes = figure.subplots()
    axes.axvspan(*result.intervals[score], color=_BLUE, alpha=0.12, linewidth=0, label="all, 95% interval")
    axes.axvline(result.scores[score], color=_BLUE, linewidth=1)
    places = np.arange(len(sites))
    axes.scatter(sites[score], places, 10 + 50 * sites.n_samples / sites.n_samples.max(), INK, linewidth=0, zorder=3)
    if score == result.study.main_score:
        axes.axvline(chance(result), label="confounds alone" if score == "partial_r2" else "chance", **GUIDE)
        if "lower" in sites:
            axes.hlines(places, sites.lower, sites.upper, INK, linewidth=0.9, label="each, 95% interval")
            floor = np.fmin(sites[score].min() - 0.1, -1)  # an R² has no lower limit
            axes.set_xlim(left=max(axes.get_xlim()[0], floor))
    names = [f"{name} (n = {n:,})" for name, n in zip(_short(list(sites.index)), sites.n_samples, strict=True)]
    names = names if len(names) <= 40 else []
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=title, ylabel=site_column(result), ylim=(-0.7, len(sites) - 0.3))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


@styled
def plot_features(result: BrainResult, modality: str | None = None, most: int = 20) -> Figure:
    """Draw the pattern and the weights of the strongest features of a table.

    Of a surface that has no mesh, every vertex is drawn.

    Parameters
    ----------
    result
        As in `brain_report`.
    modality
        As in `plot_slices`.
    most : int, default 20
        How many features to draw. Those with the strongest pattern are chosen.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    at = result.index(modality)
    chosen, values = result.modalities[at], result.values[at]
    flagged = values.get("pattern_p", np.ones_like(values["pattern"])) <= ALPHA
    kinds: list[str] = [name for name in ("pattern", "weights") if name in values]
    if chosen.space is not None:
        figure = new_figure(9, 0.6 + 1.6 * len(kinds))
        for axes, name in zip(figure.subplots(len(kinds), sharex=True, squeeze=False)[:, 0], kinds, strict=True):
            for output, line in zip(_short(result.outputs), values[name], strict=True):
                axes.plot(chosen.positions, line, linewidth=0.4, label=output)
            axes.set_ylabel("pattern (image units)" if name == "pattern" else "weight")
        figure.axes[0].plot(chosen.positions[flagged.nonzero()[1]], values["pattern"][flagged], ".", color=INK, ms=3)
        axes.set_xlabel(f"position among the {chosen.unit}")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
        return warned(result, figure)
    top = np.argsort(-np.abs(values["pattern"]).max(axis=0), kind="stable")[:most]
    shown = {name: values[name][:, top] for name in kinds}
    labels = {"pattern": "pattern (SD of the feature)", "weights": "weight (latent units per SD)"}
    return _bars(result, _short([chosen.features[at] for at in top], 40), shown, labels, flagged[:, top])


@styled
def plot_regions(result: BrainResult, modality: str | None = None, most: int = 20) -> Figure:
    """Draw the mean pattern and the share of the weights in the strongest regions of the atlas.

    After `by_region`, the regions are those that the model gave the largest shares. Each share is drawn with its
    standard deviation over the folds.

    Parameters
    ----------
    result
        As in `brain_report`.
    modality
        As in `plot_slices`.
    most : int, default 20
        How many regions to draw.

    Returns
    -------
    matplotlib.figure.Figure
        The figure.
    """
    regions, name = result.regions, result.modalities[result.index(modality)].name
    regions = regions[regions.modality == name] if "modality" in regions else regions
    if regions.empty:
        raise MindreadError(f"There are no regions of {name}. Run the study with an atlas.")
    regions = pd.DataFrame({"class": result.outputs[0], "min_p": 1} | dict(regions.items()))
    order = (
        regions["share" if "share" in regions else "mean_pattern"]
        .abs()
        .groupby(regions.number)
        .max()
        .nlargest(most)
        .index
    )

    def wide(column: str) -> np.ndarray:
        return regions.pivot(index="class", columns="number", values=column).loc[result.outputs, order].to_numpy()

    shown = {"pattern": wide("mean_pattern")}
    if "share" in regions:
        shown["share"] = 100 * wide("share")[:1]
    elif "weight_share" in regions:
        shown["weights"] = 100 * wide("weight_share")
    labels = {
        "pattern": "mean pattern (image units)",
        "weights": "share of the weights (%)",
        "share": "share of the kernel (%), and its SD over folds",
    }
    figure = _bars(result, _short(wide("region")[0], 52), shown, labels, wide("min_p") <= ALPHA)
    if "share" in regions:
        figure.axes[1].errorbar(
            shown["share"][0], range(len(order)), xerr=100 * wide("share_sd")[0], fmt="none", color=INK, linewidth=1
        )
        figure.axes[1].set_xlim(left=0)
    return figure


def _bars(
    result: BrainResult, names: list[str], shown: dict[str, np.ndarray], labels: dict[str, str], flagged: np.ndarray
) -> Figure:
    """Values of shape (output, name): bars for one output and dots for several. A star marks what is flagged."""
    figure, places = new_figure(9, 1 + 0.23 * len(names)), np.arange(len(names))
    row = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, (kind, values) in zip(row, shown.items(), strict=True):
        if len(values) == 1:
            signed = np.where(values[0] > 0, _RED, _BLUE) if kind == "pattern" else GREY
            axes.barh(places, values[0], 0.7, color=signed)
        for at, line in enumerate(values if len(values) > 1 else ()):
            axes.plot(line, places, "osD^v"[at % 5], markersize=4, label=_short(result.outputs)[at])
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.locator_params(axis="x", nbins=5)
        axes.set(xlabel=labels[kind], ylim=(len(names) - 0.4, -0.6))
    row[0].set_yticks(
        places, [f"{name} *" if flag else name for name, flag in zip(names, flagged.sum(axis=0), strict=True)]
    )
    if len(result.outputs) > 1:
        figure.legend(row[0].lines[:-1], _short(result.outputs), loc="outside right upper")
    return warned(result, figure)
