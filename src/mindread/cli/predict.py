"""`mindread predict`, for a saved result of either analysis."""

from pathlib import Path
from typing import Annotated

import typer

from mindread.cli.brain import Explain, Images, Join, Participant, predict_brain
from mindread.cli.options import NJobs, OutFile, Overwrite, Where
from mindread.runtime.errors import MindreadError


def predict(
    result: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of an analysis, or its model.nc.")],
    table: Annotated[str, typer.Argument(metavar="TABLE", help="New people or trials, with the same columns.")],
    out: OutFile,
    where: Where = None,
    images: Images = None,
    join: Join = None,
    participant: Participant = None,
    explain: Explain = None,
    n_jobs: NJobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply a saved result to new people or trials, and score it if the answers are there."""
    from mindread.files.store import read_result

    stored = read_result(result)
    if stored.kind != "brain":
        raise MindreadError(f'{result} holds a result of kind "{stored.kind}", which has no model to predict with.')
    options = {"images": images, "join": join, "participant": participant, "where": where, "n_jobs": n_jobs}
    predict_brain(stored, table, out, overwrite, explain, **options)
