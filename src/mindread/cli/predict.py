"""`mindread predict`, for a saved result of either analysis."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.cli.brain import Column, Images, Join, predict_brain
from mindread.cli.choices import predict_choices
from mindread.cli.options import Missing, NJobs, OutFile, Overwrite, Where, option
from mindread.files.endings import check_ending
from mindread.runtime.errors import MindreadError


def predict(
    result: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of an analysis, or its model.nc.")],
    table: Annotated[str, typer.Argument(metavar="TABLE", help="For a fit to choices, the new trials.")],
    out: OutFile,
    where: Where = None,
    missing: Missing = None,
    task: Annotated[str | None, option("TASK", "For choices: another task than the first fitted one.")] = None,
    stimulus: Annotated[list[str] | None, option("COLS", "For choices: as in fit.  [default: as fitted]")] = None,
    response: Annotated[str | None, option("COL", "For choices: as in fit.  [default: as fitted]")] = None,
    responses: Annotated[str | None, option("A,B", "For choices: as in fit.  [default: as fitted]")] = None,
    images: Images = None,
    join: Join = None,
    participant: Column = None,
    controls: Annotated[list[str] | None, option("COL=VALUE")] = None,
    explain: Annotated[
        str | None, option("ID", "For a brain study: also map what makes up the prediction for this ID or row number.")
    ] = None,
    n_jobs: NJobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply a saved result to new people or trials, and score it if the answers are there."""
    check_ending(out, "table")
    from mindread.api import restore
    from mindread.files.store import read_result

    stored = read_result(result)
    own = {
        "brain": {"images": images, "explain": explain, "controls": controls},
        "choices": {"task": task, "stimulus": stimulus, "response": response, "responses": responses},
    }
    if stored.kind not in own:
        raise MindreadError(f'{result} holds a result of kind "{stored.kind}", which has no model to predict with.')
    options: dict[str, Any] = own.pop(stored.kind)
    if misplaced := [name for others in own.values() for name, value in others.items() if value is not None]:
        raise MindreadError(f"--{misplaced[0]} does not apply to {result}, which is an analysis of {stored.kind}.")
    options |= {"participant": participant, "join": join, "missing": missing}
    restored = restore(stored, result)
    if stored.kind == "brain":
        predict_brain(restored, table, out, overwrite, where=where, n_jobs=n_jobs, **options)
    else:
        fit = replace(restored, n_jobs=n_jobs)
        predict_choices(fit, table, out, overwrite, where, **options)
