"""`mindread classify`, `mindread regress`, and `mindread predict` for their results."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.cli.options import NJobs, Out, Overwrite, Scheduler, Seed, Where, analysis, command_line, option

Table = Annotated[str, typer.Argument(metavar="TABLE", help="A table with a row for each image.")]
Images = Annotated[
    list[str] | None,
    option("COL", "A column of image paths, or a pattern like '{participant_id}/anat/*_gm.nii.gz'. Can repeat."),
]
Features = Annotated[
    list[str] | None, option("GLOB", "Columns to predict from, like 'lh_*,rh_*', or a joined table. Can repeat.")
]
Join = Annotated[
    list[str] | None, option("TABLE", "Another table, or the folder of a fit, to match by ID. Can repeat.")
]
Participant = Annotated[str | None, option("COL", "The column of IDs.  [default: participant_id, or the like]")]
Mask = Annotated[list[str] | None, option("FILE", "Use only the voxels where this image is not zero.")]
Atlas = Annotated[list[str] | None, option("FILE", "Add a table of the maps by this atlas's regions.")]
Confounds = Annotated[str | None, option("COLS", "Remove these inside each fold, and score them alone.")]
Categorical = Annotated[str | None, option("COLS", "The numeric confounds that are codes, such as a site's number.")]
Groups = Annotated[str | None, option("COL", "Never split these between training and test: runs, sites, pairs.")]
Strata = Annotated[str | None, option("COL", "Permute labels only within these, such as sites.")]
Blocks = Annotated[str | None, option("COL", "Permute labels a block at a time.  [default: found in 4-D files]")]
StandardiseWithin = Annotated[str | None, option("COL", "Z-score each voxel within each of these, such as runs.")]
Cv = Annotated[str, option("K|loo", "The number of folds, or loo to leave out one row or group at a time.")]
Repeats = Annotated[int | None, option("N", "How often to draw the folds.  [default: 5, fewer if large]", min=1)]
Permutations = Annotated[int, option("N", "Shuffle the labels this often, for p-values and a corrected map.", min=0)]
Explain = Annotated[str | None, option("ID", "Also write a map of what makes up this person's prediction.")]


def classify(
    table: Table,
    label: Annotated[str, option("COL", "The column of classes.")],
    out: Out,
    positive: Annotated[str | None, option("VALUE", "The class to give the probability of, if there are two.")] = None,
    negative: Annotated[str | None, option("VALUE", "The class to set against it, if there are more.")] = None,
    images: Images = None,
    features: Features = None,
    join: Join = None,
    participant: Participant = None,
    where: Where = None,
    mask: Mask = None,
    atlas: Atlas = None,
    confounds: Confounds = None,
    categorical: Categorical = None,
    groups: Groups = None,
    strata: Strata = None,
    blocks: Blocks = None,
    standardise_within: StandardiseWithin = None,
    cv: Cv = "10",
    repeats: Repeats = None,
    permutations: Permutations = 0,
    seed: Seed = 0,
    n_jobs: NJobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Tell groups apart from brain images or features, and map what says so."""
    _study("classify", **locals())


def regress(
    table: Table,
    target: Annotated[str, option("COL", "The column of scores to predict.")],
    out: Out,
    images: Images = None,
    features: Features = None,
    join: Join = None,
    participant: Participant = None,
    where: Where = None,
    mask: Mask = None,
    atlas: Atlas = None,
    confounds: Confounds = None,
    categorical: Categorical = None,
    groups: Groups = None,
    strata: Strata = None,
    blocks: Blocks = None,
    standardise_within: StandardiseWithin = None,
    cv: Cv = "10",
    repeats: Repeats = None,
    permutations: Permutations = 0,
    seed: Seed = 0,
    n_jobs: NJobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict a score from brain images or features, and map what says so."""
    _study("regress", **locals())


def _study(call: str, out: Path, overwrite: bool, scheduler: str | None, cv: str, **options: Any) -> None:
    with analysis(out, overwrite, scheduler) as folder:
        from mindread.brain import study
        from mindread.report.brain import write_brain

        result = getattr(study, call)(cv=int(cv) if cv.isdecimal() else cv.lower(), **options)
        write_brain(result, folder, command_line())
    print(f"{result}\nReport: {out / 'report.html'}")


def predict_brain(result: Any, table: str, out: Path, overwrite: bool, explain: str | None, **options: Any) -> None:
    """Write the predictions to `out`, and beside it their summary and any maps, all or none of them."""
    from contextlib import ExitStack

    from mindread.files.output import output_file
    from mindread.files.writers import write_json, write_tsv
    from mindread.report.brain import write_map
    from mindread.runtime.progress import show_progress

    with ExitStack() as stack:

        def beside(ending: str) -> Path:
            return stack.enter_context(output_file(out.with_name(out.stem + ending), overwrite))

        predictions, summary = beside(out.suffix), beside("_summary.json")
        maps = {m.name: beside(f"_explain_{m.name}{m.suffix}") for m in result.modalities if explain is not None}
        with show_progress():
            explanation = result.explain(explain, table, **options).maps if maps else {}
            prediction = result.predict(table, **options)
        write_tsv(predictions, prediction.predictions)
        write_json(summary, prediction.summary())
        for name, path in maps.items():
            write_map(explanation[name], path)
    print(f"{prediction}\nPredictions: {out}")
