"""The options and the set-up that commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import typer

from mindread.files.output import output_folder
from mindread.files.shell import command_text
from mindread.files.where import split as split


def option(metavar: str, text: str | None = None, **more: Any) -> Any:
    """A flag. `text` is only what the docstring of the function behind it does not say (see `help.py`)."""
    return typer.Option(metavar=metavar, help=text, **more)


Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]
OutFile = Annotated[Path, typer.Option("--out", metavar="FILE", help="The table to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result. Other files are kept.")]
Where = Annotated[list[str] | None, option("COL=VALUE")]
Missing = Annotated[list[str] | None, option("CODES")]
Seed = Annotated[int, option("N", min=0)]
NJobs = Annotated[int | None, option("N")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")
]

arguments: ContextVar[list[str]] = ContextVar("arguments")
"""What followed `mindread` on the command line."""


@contextmanager
def analysis(out: Path, overwrite: bool, scheduler: str | None = None) -> Iterator[Path]:
    """Check the output folder and the cluster, then give a folder to write to. It becomes `out` on success."""
    with output_folder(out, overwrite) as folder:
        from mindread.runtime.cluster import use_scheduler
        from mindread.runtime.progress import show_progress

        with use_scheduler(scheduler), show_progress():
            yield folder


def command_line() -> str:
    """The running command, quoted so that pasting it into a shell runs that and nothing else."""
    return command_text(arguments.get(sys.argv[1:]))
