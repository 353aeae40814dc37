"""Progress, which shows only inside `show_progress`: bars on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol

from mindread.runtime.threads import inside_unit

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, Task

LINE_SECONDS = 30.0

_displays: list["Progress"] = []


class Advance(Protocol):
    def __call__(self, amount: float, status: str | None = None) -> None:
        """Add to the work done. A status, such as "R-hat 1.08", shows beside it until the next is given."""


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of the analyses in a `with` block, on standard error.

    A terminal or a notebook gets bars. A pipe or a file gets a plain line every 30 seconds.

    Returns
    -------
    context manager
        Use it as in `with mr.show_progress(): ...`.
    """
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    if _displays:
        yield
        return
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[status]}", markup=False)
    # Rich would otherwise send what is printed to its own console, and so past a redirection of standard output.
    display = Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    with _bars(display) if console.is_interactive or console.is_jupyter else _lines(display):
        _displays.append(display)
        try:
            yield
        finally:
            _displays.remove(display)


@contextmanager
def track(label: str | None, total: float | None) -> Iterator[Advance]:
    """Give a function that advances a bar towards `total`. With no label, or in an outer map, there is no bar."""
    if not _displays or label is None or inside_unit():
        yield lambda amount, status=None: None
        return
    from rich.markup import escape

    display = _displays[-1]
    bar = display.add_task(escape(label), total=total, label=label, status="")

    def advance(amount: float, status: str | None = None) -> None:
        display.advance(bar, amount)
        if status is not None:
            display.update(bar, status=status)

    try:
        yield advance
    finally:
        display.remove_task(bar)


@contextmanager
def _bars(display: "Progress") -> Iterator[None]:
    with display, _announce_compiling(display.console):
        yield


@contextmanager
def _lines(display: "Progress") -> Iterator[None]:
    started = time.monotonic()

    def say() -> None:
        if tasks := display.tasks:
            elapsed = timedelta(seconds=round(time.monotonic() - started))
            with suppress(OSError):  # the work goes on when no one reads the pipe
                print(f"[{elapsed}] {'; '.join(map(_describe, tasks))}", file=sys.stderr, flush=True)

    with _every(LINE_SECONDS, say):
        yield


def _describe(task: "Task") -> str:
    """As "Permutations: 12 of 999" or "Sampling: 40%, R-hat 1.08"."""
    facts = []
    if isinstance(task.total, int):
        facts.append(f"{task.completed:,.0f} of {task.total:,}")
    elif task.total is not None:
        facts.append(f"{int(task.percentage)}%")
    if task.fields["status"]:
        facts.append(task.fields["status"])
    return f"{task.fields['label']}: {', '.join(facts)}" if facts else task.fields["label"]


@contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _announce_compiling(console: "Console") -> AbstractContextManager:
    """Say once why the first run is slow. Numba sends this event only for code that is not in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].py_func.__module__.startswith("mindread."):
                self.said = True
                console.print("Compiling for this machine. This can take a minute, on first use only.", style="dim")

        def on_end(self, ended: Any) -> None:
            pass

    return event.install_listener("numba:compile", Announcer())
