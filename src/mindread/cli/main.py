"""The entry point. Commands import what is heavy inside their functions, so that help is instant."""

import os
import sys
import warnings
from typing import Annotated, Any

import typer

import mindread
from mindread.cli import options
from mindread.cli.brain import classify, regress
from mindread.cli.choices import fit, plan
from mindread.cli.compare import compare
from mindread.cli.demo import demo
from mindread.cli.help import Command
from mindread.cli.live import live
from mindread.cli.predict import predict
from mindread.runtime.errors import MindreadError, MindreadWarning

INTERRUPTED = 130

app = typer.Typer(
    name="mindread",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mindread {mindread.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Infer mental distributions from choices, and groups from brain images, with honest probabilities."""


for command in (demo, fit, classify, regress, predict, compare, plan, live):
    app.command(cls=Command)(command)


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    show = warnings.showwarning

    def show_ours_plainly(message: Warning | str, category: type[Warning], *details: Any, **more: Any) -> None:
        if issubclass(category, MindreadWarning):
            _say("Warning", message)
        else:
            show(message, category, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("default", MindreadWarning)
        warnings.showwarning = show_ours_plainly
        try:
            options.arguments.set(arguments)
            app(arguments, prog_name="mindread")
        except SystemExit as stop:
            return int(stop.code or 0)
        except (MindreadError, OSError) as error:
            _say("Error", error)
        except MemoryError:
            _say("Error", "This machine ran out of memory. Use fewer cores with --n-jobs, or a larger machine.")
    return 1


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # not every terminal has β
    status = run(sys.argv[1:])
    if status == INTERRUPTED:
        print("Interrupted. Run the same command to resume.", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(status)  # without waiting for a thread that is still in compiled code
    sys.exit(status)


def _say(kind: str, message: object) -> None:
    """One line, in which users' text cannot move the cursor."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(message))
    print(f"{kind}: {line}", file=sys.stderr)
