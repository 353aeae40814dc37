"""The report of a brain study, and the folder of files that goes with it."""

from pathlib import Path
from typing import Any

import pandas as pd

from mindread.brain.findings.verdict import at_chance, predicts_nothing
from mindread.brain.findings.wording import has_confounds_in_model, higher, question, site_column, sources, whose_model
from mindread.brain.images.modality import Modality
from mindread.brain.result import BrainResult
from mindread.brain.spaces import Cortex, Edges, Hemispheres, Volume
from mindread.files.shell import command_text
from mindread.files.writers import write_json, write_tsv
from mindread.report.brain import figures, text
from mindread.report.brain.anatomy import in_standard_space, plot_glass_brain, plot_slices, voxels_of
from mindread.report.brain.checks import checks
from mindread.report.brain.edges import plot_connectome
from mindread.report.brain.scatter import plot_gaps
from mindread.report.brain.surface import plot_surface
from mindread.report.brain.tables import tables
from mindread.report.brain.viewer import viewer_data
from mindread.report.page import Page, Panel, Viewer
from mindread.report.style import styled

_SIMULATED = (
    "These data are simulated. Tissue loss was planted around the left hippocampus of a grey-matter template, "
    "and the first figure shows that truth beside the estimate."
)
_DEFAULTS = {
    "regression": None,
    "id_column": None,
    "hemispheres": None,
    "cv": 10,
    "permutations": 0,
    "seed": 0,
    "kernel": "linear",
}


@styled
def brain_report(result: BrainResult, command: str | None = None) -> Page:
    """Make the report of a brain study: its answer, figures, checks and methods.

    Parameters
    ----------
    result : BrainResult
        What `classify` or `regress` returned, or `load` opened.
    command
        As in `choices_report`.

    Returns
    -------
    Page
        The report. A notebook shows it, and its `save` writes an HTML file.
    """
    simulated = "truth" in result.values[0]
    mapped = [] if at_chance(result) else result.modalities
    maps = [panel for modality in mapped for panel in _map_panels(result, modality)]
    scores = _score_panels(result)
    return Page(
        title=f"Predicting {question(result)}",
        answer=text.answer(result),
        highlights=text.highlights(result),
        figures=maps + scores if simulated else scores + maps,
        tables=tables(result),
        checks=checks(result),
        left_out=result.left_out,
        methods=text.methods(result),
        command=command or ("mindread demo" if simulated else _command(result)),
        notice=_SIMULATED if simulated else None,
        viewers=[_viewer(result, modality) for modality in mapped if isinstance(modality.space, Volume)],
    )


def write_brain(result: BrainResult, folder: Path, command: str | None = None) -> None:
    """Write the report, the model, and every map and table, into a folder that exists."""
    suffixes = [modality.suffix for modality in result.modalities]
    for modality in result.modalities:
        is_alone = suffixes.count(modality.suffix) == 1 and not isinstance(modality.space, Hemispheres)
        endings = {"": modality.suffix} if is_alone else modality.endings()
        maps = result.maps(modality.name)
        for side, ending in endings.items():
            for name, values in maps.items() if modality.space else [("weights", maps)]:
                write_map(values[side] if side else values, folder / f"{name}{ending}")
        if isinstance(modality.space, Edges):
            write_tsv(folder / f"edges{endings['']}", result.edges(modality.name))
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
        write_tsv(path, values.reset_index(allow_duplicates=True) if any(values.index.names) else values)
    else:
        values.to_filename(path)


def _command(result: BrainResult) -> str:
    """The command that does what a call from Python did."""
    words = ["classify" if result.classes else "regress", "TABLE"]
    for name, value in result.settings.items():
        if value is None or value is False or (name in _DEFAULTS and _DEFAULTS[name] in (None, value)):
            continue
        flag = "--target" if name == "label" and not result.classes else f"--{name.replace('_', '-')}"
        if name in ("confounds", "categorical") and (value or name == "categorical"):
            value = ",".join(value)
        if value is True:
            words.append(flag)
            continue
        words += [word for item in (value if isinstance(value, list) else [value]) for word in (flag, str(item))]
    return command_text([*words, "--out", "DIR"])


def _score_panels(result: BrainResult) -> list[Panel]:
    panels = [Panel("Each prediction", figures.plot_predictions(result), _predictions_caption(result))]
    if result.classes or (len(result.study.calibration) >= 4 and not predicts_nothing(result)):
        caption = "Calibration sets what was predicted against what was so; on the diagonal they agree."
        if result.kind == "binary":
            caption = (
                "The dot on the ROC curve is the threshold at which the cases are counted. The curve pools all folds, "
                f"so its area can differ from the AUC, which allows for each fold's own scale. {caption}"
            )
        panels.append(
            Panel("How far to trust a prediction", figures.plot_scores(result), caption + whose_model(result))
        )
    if result.study.gaps is not None and not at_chance(result):
        panels.append(Panel("Each person's gap", plot_gaps(result), _gaps_caption(result)))
    if result.p_values:
        panels.append(_null_panel(result))
    if result.study.site_scores is not None:
        caption = "The score among each one's own rows. Small ones have wide intervals."
        caption += whose_model(result) if result.classes else " An R² is lower where the scores have a narrow range."
        panels.append(Panel(f"Each {site_column(result)}", figures.plot_sites(result), caption))
    return panels


def _predictions_caption(result: BrainResult) -> str:
    caption = "Each dot is one row, predicted by models that were not trained on it."
    if result.classes:
        line = "the threshold, which is the training prevalence" if result.kind == "binary" else "chance"
        return f"{caption} The bars are medians. The dashed line is {line}.{whose_model(result)}"
    caption += " Predictions shrink towards the mean as far as the data leave doubt."
    if has_confounds_in_model(result):
        return (
            f"{caption} The left panel may owe its slope to the confounds. On the right, what they alone "
            f"predict is taken from both axes, so a rise is due to {sources(result)}."
        )
    if at_chance(result) and result.study.predictions.observed.corr(result.study.predictions.predicted) < 0:
        caption += " A falling trend is no finding: leaving out high scores lowers the mean that a model learns."
    return caption + whose_model(result)


def _gaps_caption(result: BrainResult) -> str:
    label, also = result.settings["label"], " and confounds" if result.settings["confounds"] else ""
    return (
        "Since predictions shrink towards the mean, low scores are predicted too high and high ones too low (left). "
        f"The gap is the error less its linear fit to {label}{also} (right), so it compares a person with others like "
        "them. For age, this is the brain-age gap. Any curve that is left should be allowed for when groups are "
        f"compared. The gap is a column of the predictions. It uses the observed {label}, so is no measure of accuracy."
    )


def _null_panel(result: BrainResult) -> Panel:
    among = " among people with like confounds" if result.added_value is not None else ""
    shuffled = f"The whole analysis, tuning included, was repeated with the labels shuffled{among}."
    if has_confounds_in_model(result):
        caption = (
            f"{shuffled} Each count is the real R² of the confounds alone, plus what {sources(result)} added in one "
            "such repeat. So the p-value is of what they add."
        )
        return Panel("What chance alone gives", figures.plot_null(result, "r2"), caption)
    caption = shuffled + whose_model(result) + (" The test of what they add is another one." if among else "")
    return Panel("What chance alone gives", figures.plot_null(result), caption)


def _of(result: BrainResult, modality: Modality) -> str:
    return f": {modality.name}" if len(result.modalities) > 1 and modality.name != modality.unit else ""


def _viewer(result: BrainResult, modality: Modality) -> Viewer:
    data = viewer_data(result, modality.name)
    caption = "Click or drag in a slice, or move a slider. Colours and outlines are as above, and values are rounded."
    if data["step"] > 1:
        caption += f" One voxel in {data['step']} is shown along each axis; the map files have all."
    return Viewer(f"Move through the map{_of(result, modality)}", data, caption)


def _marks(result: BrainResult, modality: Modality, marks: str) -> str:
    values = result.values[result.index(modality.name)]
    if "pattern_p" not in values:
        return " Nothing here has been tested."
    clusters = " Green ones do so for the test of clusters." if "cluster_p" in values else ""
    return f" Black {marks} mark a corrected p of 0.05 or less.{clusters}"


def _map_panels(result: BrainResult, modality: Modality) -> list[Panel]:
    name, space, tested, of = modality.name, modality.space, bool(result.p_values), _of(result, modality)
    reading = f"The pattern shows what differs along with the prediction: positive means higher {higher(result)}."
    if "weights" in result.values[result.index(name)]:
        reading += (
            " The weights show what the model uses, which includes cancelling noise, so they do not locate an effect."
        )
    title, outlines = f"Which {modality.unit} say so{of}", _marks(result, modality, "outlines")
    if isinstance(space, Volume):
        standard = in_standard_space(modality, result.values[result.index(name)]["pattern"])
        behind = "the MNI template" if standard else "the study's own mask"
        caption = f"{reading}{outlines} Drawn on {behind}, with the person's left (L) on the left."
        panels = [Panel(title, plot_slices(result, modality=name), caption)]
    elif isinstance(space, Edges):
        order = " Regions are gathered by network." if space.networks else ""
        panels = [
            Panel(title, plot_connectome(result, modality=name), reading + _marks(result, modality, "dots") + order)
        ]
    elif isinstance(space, Cortex) and (meshes := list(dict.fromkeys(mesh.name for _, mesh in space.meshed()))):
        caption = f"{reading}{outlines} Drawn on {' and '.join(meshes)}, smoothed to open the sulci."
        panels = [Panel(title, plot_surface(result, modality=name), caption)]
    else:
        marks = " A star or dot marks a corrected p of 0.05 or less." if tested else ""
        advice = f" There is no mesh to draw it on. {space.remedy}." if isinstance(space, Cortex) else ""
        panels = [Panel(title, figures.plot_features(result, name), reading + marks + advice)]
    voxels = voxels_of(modality)
    if voxels and voxels[0].space and min(voxels[0].space.lattice) > 3:
        caption = "The strongest value of the pattern along each line of sight" + (
            ", among the significant voxels if there are any." if tested else "."
        )
        part = "The whole brain" if isinstance(space, Volume) else "Below the cortex"
        panels.append(Panel(f"{part}{of}", plot_glass_brain(result, modality=name), caption))
    return panels + _region_panels(result, modality, of)


def _region_panels(result: BrainResult, modality: Modality, of: str) -> list[Panel]:
    regions = result.regions
    if (
        regions.empty
        or modality.space is None
        or ("modality" in regions and modality.name not in set(regions.modality))
    ):
        return []
    kind = "networks" if isinstance(modality.space, Edges) else "regions"
    caption = f"The {kind} with the strongest mean pattern."
    if "share" in regions:
        caption = (
            f"The {kind} with the largest shares of the kernel. Where none stands out, a share only reflects size and "
            "variance. Regions that carry the same signal split their share, so a small one does not rule a region out."
        )
    elif "weight_share" in regions:
        caption += " A large region has a large share for its size alone."
    stars = " A star marks one that holds a significant point." if result.p_values else ""
    return [Panel(f"Which {kind} say so{of}", figures.plot_regions(result, modality.name), caption + stars)]
