"""`mindread compare`, for saved results of either analysis."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from mindread.cli.options import Overwrite, option
from mindread.files.endings import check_ending
from mindread.runtime.errors import MindreadError


def compare(
    results: Annotated[
        list[Path], typer.Argument(metavar="DIR DIR...", help="The folders of two or more analyses, or their model.nc.")
    ],
    out: Annotated[Path | None, option("FILE", "Also write the table.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Set saved results against each other: brain studies of the same people, or fits of the same trials."""
    if len({path.resolve() for path in results}) < max(len(results), 2):
        raise MindreadError("Give two or more different results, as in: mindread compare linear curved")
    if out is not None:
        check_ending(out, "table")
    from mindread import api
    from mindread.files.output import output_file
    from mindread.files.writers import write_tsv

    with nullcontext() if out is None else output_file(out, overwrite) as path:
        table = api.compare({str(result): api.load(result) for result in results})
        if path is not None:
            write_tsv(path, table.reset_index())
    if "excess" in table:
        print(table.to_string(float_format="{:.4f}".format))
        print("\nHeld-out log loss in nats a trial, best first. An excess under two standard errors may be chance.")
    else:
        from mindread.brain.findings.comparison import printed_comparison

        print(printed_comparison(table))
