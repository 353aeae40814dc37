"""`mindread classify`, `mindread regress`, and `mindread predict` for their results."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.brain.options import Classification, Regression
from mindread.brain.record import Option, Record
from mindread.cli.options import Out, Overwrite, Scheduler, analysis, command_line, option


def _flag(field: Option) -> Any:
    if field.flag is bool:
        return typer.Option(f"--{field.name.replace('_', '-')}", help=field.help)
    text = f"{field.help} Can repeat." if field.flag == list[str] else field.help
    return option(field.metavar, text, min=field.least)


Table = Annotated[str, typer.Argument(metavar="TABLE", help="A table with a row for each image.")]
Explain = Annotated[str | None, option("ID", "Also write a map of what makes up this person's prediction.")]
Controls = Annotated[
    list[str] | None, option("COL=VALUE", "Learn each new site's offset from the rows that meet this condition.")
]
Images = Annotated[list[str] | None, _flag(Regression.options()["images"])]
Join = Annotated[list[str] | None, _flag(Regression.options()["join"])]
Participant = Annotated[str | None, _flag(Regression.options()["participant"])]


def _command(name: str, record: type[Record], summary: str) -> Callable[..., None]:
    """The command that runs the Python function of this name, with a flag for each option in its record."""

    def command(
        table: Table, *, out: Out, scheduler: Scheduler = None, overwrite: Overwrite = False, **options: Any
    ) -> None:
        with analysis(out, overwrite, scheduler) as folder:
            from mindread.brain import study
            from mindread.report.brain.report import write_brain

            result = getattr(study, name)(table, **options)
            write_brain(result, folder, command_line())
        print(f"{result}\nReport: {out / 'report.html'}")

    table, out, *last, _ = inspect.signature(command).parameters.values()
    predicted, *others = (
        inspect.Parameter(
            field.name, out.kind, default=field.default, annotation=Annotated[field.flag | None, _flag(field)]
        )
        for field in record.options().values()
    )
    parameters = [table, predicted, out, *others, *last]
    command.__name__, command.__doc__ = name, summary
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    return command


classify = _command(
    "classify", Classification, "Tell groups apart from brain images or features, and map what says so."
)
regress = _command("regress", Regression, "Predict a score from brain images or features, and map what says so.")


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
