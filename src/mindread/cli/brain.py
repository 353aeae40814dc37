"""`mindread classify`, `mindread regress`, and `mindread predict` for their results."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.cli.options import Missing, NJobs, Out, Overwrite, Scheduler, Where, analysis, command_line, option

Column = Annotated[str | None, option("COL")]
Images = Annotated[list[str] | None, option("COL")]
Join = Annotated[list[str] | None, option("TABLE")]
_Files = Annotated[list[str] | None, option("FILE")]
_CLASSES = {
    "positive": Annotated[str | None, option("VALUE")],
    "negative": Annotated[str | None, option("VALUE")],
    "prevalence": Annotated[float | None, option("P")],
}
_SHARED = {
    "images": Images,
    "features": Annotated[list[str] | None, option("GLOB")],
    "join": Join,
    "participant": Column,
    "where": Where,
    "missing": Missing,
    "mask": _Files,
    "atlas": _Files,
    "mesh": _Files,
    "by_region": Annotated[bool | None, typer.Option("--by-region")],
    "smoothing": Annotated[list[str] | None, option("MM,MM")],
    "tangent": Annotated[bool | None, typer.Option("--tangent")],
    "confounds": Annotated[str | None, option("COLS")],
    "categorical": Annotated[str | None, option("COLS")],
    "groups": Column,
    "strata": Column,
    "blocks": Column,
    "standardise_within": Column,
    "kernel": Annotated[str | None, option("linear|rbf")],
    "cv": Annotated[str | None, option("K|loo")],
    "repeats": Annotated[int | None, option("N", min=1)],
    "permutations": Annotated[int | None, option("N", min=0)],
    "seed": Annotated[int | None, option("N", min=0)],
    "n_jobs": NJobs,
}


def _command(name: str, predicted: str, flags: dict[str, Any]) -> Callable[..., None]:
    """The command that runs the Python function of this name. A flag that is not given has that function's default."""

    def command(
        table: Annotated[str, typer.Argument(metavar="TABLE")],
        *,
        out: Out,
        scheduler: Scheduler = None,
        overwrite: Overwrite = False,
        **options: Any,
    ) -> None:
        with analysis(out, overwrite, scheduler) as folder:
            from mindread.brain import analyses
            from mindread.report.brain.report import write_brain

            given = {flag: value for flag, value in options.items() if value is not None}
            result = getattr(analyses, name)(table, **given)
            write_brain(result, folder, command_line())
        print(f"{result}\nReport: {out / 'report.html'}")

    table, out, *last, _ = inspect.signature(command).parameters.values()
    others = [inspect.Parameter(flag, out.kind, default=None, annotation=kind) for flag, kind in flags.items()]
    parameters = [table, inspect.Parameter(predicted, out.kind, annotation=Column), out, *others, *last]
    command.__name__ = name
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


classify = _command("classify", "label", _CLASSES | _SHARED)
classify.__doc__ = "Tell groups apart from brain images or features, and map what says so."
regress = _command("regress", "target", _SHARED)
regress.__doc__ = "Predict a score from brain images or features, and map what says so."


def predict_brain(result: Any, table: str, out: Path, overwrite: bool, explain: str | None, **options: Any) -> None:
    """Write the predictions to `out`, and beside it their summary and any maps, all or none of them."""
    from mindread.brain.new_people.explanation import FROM_CONFOUNDS
    from mindread.files.output import output_files
    from mindread.files.writers import write_json, write_tsv
    from mindread.report.brain.report import write_map
    from mindread.runtime.progress import show_progress

    explained = {(each.name, side): end for each in result.modalities for side, end in each.endings().items()}
    if result.model.baseline:
        explained[FROM_CONFOUNDS, ""] = f"_{FROM_CONFOUNDS}.tsv"
    if explain is None:
        explained = {}
    endings = [out.suffix, "_summary.json", *(f"_explain{ending}" for ending in explained.values())]
    with output_files([out.with_name(out.stem + end) for end in endings], overwrite) as (predictions, summary, *paths):
        maps = dict(zip(explained, paths, strict=True))
        with show_progress():
            explanation = result.explain(explain, table, **options).maps if maps else {}
            prediction = result.predict(table, **options)
        write_tsv(predictions, prediction.predictions)
        write_json(summary, prediction.summary())
        for (name, side), path in maps.items():
            write_map(explanation[name][side] if side else explanation[name], path)
    print(f"{prediction}\nPredictions: {out}")
