"""Progress bars, which show only inside `show_progress`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from mindread.runtime.threads import inside_unit

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_displays: list["Progress"] = []


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress bars, on a terminal or in a notebook, for the work done inside this block."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if _displays or not (console.is_terminal or console.is_jupyter):
        yield
        return
    # Rich would otherwise send what is printed to its own console, and so past a redirection of standard output.
    display = Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    with display, _announce_compiling(console):
        _displays.append(display)
        try:
            yield
        finally:
            _displays.remove(display)


@contextmanager
def track(label: str | None, total: float | None) -> Iterator[Callable[[float], None]]:
    """Give a function that advances a bar towards `total`. With no label, or in an outer map, there is no bar."""
    if not _displays or label is None or inside_unit():
        yield lambda amount: None
        return
    from rich.markup import escape

    display = _displays[-1]
    bar = display.add_task(escape(label), total=total)
    try:
        yield lambda amount: display.advance(bar, amount)
    finally:
        display.remove_task(bar)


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
