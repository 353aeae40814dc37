"""The report of a brain study, and the folder of files that goes with it."""

import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from mindread.brain.modality import Modality
from mindread.brain.result import BrainResult
from mindread.brain.wording import SCORE_NAMES, higher, question
from mindread.files.writers import write_json, write_tsv
from mindread.report import brain_figures as figures
from mindread.report import brain_text as text
from mindread.report.brain_anatomy import in_standard_space, plot_glass_brain, plot_slices
from mindread.report.brain_checks import checks
from mindread.report.page import Listing, Page, Panel
from mindread.report.style import styled

_SIMULATED = (
    "These data are simulated. Tissue loss was planted around the left hippocampus of a grey-matter template, "
    "and the first figure shows that truth beside the estimate."
)
_DEFAULTS = {"regression": None, "id_column": None, "cv": 10, "permutations": 0, "seed": 0}


@styled
def brain_report(result: BrainResult, command: str | None = None) -> Page:
    """The page for a result of `classify` or `regress`. It shows in a notebook, and has `save`."""
    simulated = "truth" in result.values[0]
    maps = [panel for modality in result.modalities for panel in _map_panels(result, modality)]
    scores = _score_panels(result)
    return Page(
        title=f"Predicting {question(result)}",
        answer=text.answer(result),
        highlights=text.highlights(result),
        figures=maps + scores if simulated else scores + maps,
        tables=_tables(result),
        checks=checks(result),
        left_out=result.left_out,
        methods=text.methods(result),
        command=command or ("mindread demo" if simulated else _command(result)),
        notice=_SIMULATED if simulated else None,
    )


def write_brain(result: BrainResult, folder: Path, command: str | None = None) -> None:
    """Write the report, the model, and every map and table, into a folder that exists."""
    suffixes = [modality.suffix for modality in result.modalities]
    for modality in result.modalities:
        ending = f"_{modality.name}" * (suffixes.count(modality.suffix) > 1) + modality.suffix
        maps = result.maps(modality.name)
        for name, values in maps.items() if modality.grid else [("weights", maps)]:
            write_map(values, folder / f"{name}{ending}")
    for name, table in (
        ("predictions", result.predictions),
        ("regions", result.regions),
        ("clusters", result.clusters),
    ):
        if len(table.columns):
            write_tsv(folder / f"{name}.tsv", table)
    write_json(folder / "summary.json", result.summary())
    result.save(folder / "model.nc")
    brain_report(result, command).save(folder / "report.html")


def write_map(values: Any, path: Path) -> None:
    if isinstance(values, pd.DataFrame):
        write_tsv(path, values)
    else:
        values.to_filename(path)


def _command(result: BrainResult) -> str:
    """The command that does what a call from Python did."""
    words = ["mindread", "classify" if result.classes else "regress", "TABLE"]
    for name, value in result.settings.items():
        if value is None or (name in _DEFAULTS and _DEFAULTS[name] in (None, value)):
            continue
        flag = "--target" if name == "label" and not result.classes else f"--{name.replace('_', '-')}"
        if name in ("confounds", "categorical") and (value or name == "categorical"):
            value = ",".join(value)
        words += [word for item in (value if isinstance(value, list) else [value]) for word in (flag, str(item))]
    return shlex.join([*words, "--out", "DIR"])


def _score_panels(result: BrainResult) -> list[Panel]:
    unseen = "Each dot is one row, predicted by models that were not trained on it."
    calibration = "Calibration sets what was predicted against what was so; on the diagonal they agree."
    captions = {
        "binary": (
            f"{unseen} The bars are medians. The dashed line is the threshold, which is the training prevalence.",
            f"The dot on the ROC curve is the threshold at which the cases are counted. {calibration}",
        ),
        "multiclass": (f"{unseen} The bars are medians, and the dashed line is chance.", calibration),
        "regression": (f"{unseen} Predictions shrink towards the mean as far as the data leave doubt.", calibration),
    }[result.kind]
    panels = [
        Panel("Each prediction", figures.plot_predictions(result), captions[0]),
        Panel("How far to trust a prediction", figures.plot_scores(result), captions[1]),
    ]
    if not result.classes and len(result.study.calibration) < 4:
        panels.pop()  # a line through so few points says less than the figure above it
    if result.p_values:
        caption = "The whole analysis, tuning included, was repeated with the labels shuffled."
        panels.append(Panel("What chance alone gives", figures.plot_null(result), caption))
    if result.study.site_scores is not None:
        column = result.settings["strata"] or result.settings["groups"] or "participant"
        caption = "The score among each one's own rows. Small ones scatter widely by chance."
        panels.append(Panel(f"Each {column}", figures.plot_sites(result), caption))
    return panels


def _map_panels(result: BrainResult, modality: Modality) -> list[Panel]:
    name, tested = modality.name, bool(result.p_values)
    of = f": {name}" * (len(result.modalities) > 1 and name != modality.unit)
    reading = (
        f"The pattern shows what differs along with the prediction: positive means higher {higher(result)}. The "
        "weights show what the model uses, which includes cancelling noise, so they do not locate an effect."
    )
    if modality.grid is None or modality.grid.kind != "volume":
        marks = " A star or dot marks a corrected p of 0.05 or less." * tested
        surface = " Open the map files in a surface viewer to see the anatomy." * bool(modality.grid)
        return [
            Panel(f"Which {modality.unit} say so{of}", figures.plot_features(result, name), reading + marks + surface),
            *_region_panels(result, modality, of),
        ]
    standard = in_standard_space(modality, result.values[result.index(name)]["pattern"])
    behind = "the MNI template" if standard else "the study's own mask"
    marks = " Black outlines enclose a corrected p of 0.05 or less." if tested else " Nothing here has been tested."
    caption = f"{reading}{marks} Drawn on {behind}, with the person's left (L) on the left."
    panels = [Panel(f"Which voxels say so{of}", plot_slices(result, modality=name), caption)]
    if min(modality.grid.shape) > 3:
        caption = "The strongest value of the pattern along each line of sight" + (
            ", among the significant voxels if there are any." if tested else "."
        )
        panels.append(Panel(f"The whole brain{of}", plot_glass_brain(result, modality=name), caption))
    return panels + _region_panels(result, modality, of)


def _region_panels(result: BrainResult, modality: Modality, of: str) -> list[Panel]:
    if result.regions.empty or modality.grid is None:
        return []
    caption = (
        "The atlas's regions with the strongest mean pattern. A large region has a large share for its size alone."
    )
    stars = " A star marks one that holds a significant voxel." * bool(result.p_values)
    return [Panel(f"Which regions say so{of}", figures.plot_regions(result, modality.name), caption + stars)]


def _tables(result: BrainResult) -> list[Listing]:
    scores = result.study.summary().rename(columns={"2.5%": "from", "97.5%": "to"})
    scores = scores.loc[[name for name in SCORE_NAMES if name in scores.index]]
    if "p" in scores:
        scores["p"] = scores.p.where(scores.index != "coverage")
    scores = scores.rename(index=SCORE_NAMES).rename_axis("").reset_index()
    caption = "Of held-out predictions, with 95% intervals."
    if result.kind == "regression":
        caption += " The correlation is not that of the figure's dots: each fold's predictions were put on one scale."
    tables = [Listing("Scores", scores, caption)]
    if len(result.modalities) > 1:
        shares = pd.DataFrame(result.summary()["modalities"])[["name", "source", "n_used", "share"]]
        caption = "The share of the signal's variance that the evidence gave to each modality."
        tables.append(Listing("Modalities", shares.rename(columns={"n_used": "size"}), caption))
    for title, table, caption in (
        (
            "Clusters",
            result.clusters,
            "Touching voxels with a corrected p of 0.05 or less, at their peaks in millimetres.",
        ),
        ("Regions", result.regions, "By their share of the absolute weights."),
    ):
        if len(table):
            more = f" These are the first 40 of {len(table):,}; {title.lower()}.tsv has all." * (len(table) > 40)
            shown = table.head(40).drop(columns=["number", "mean_weight", "mean_stability"], errors="ignore")
            shown = shown.rename(columns=lambda name: name.removeprefix("n_").replace("_", " "))
            tables.append(Listing(title, shown.round(dict.fromkeys("xyz", 1)), caption + more))
    return tables
