"""Progress bars, which show only inside `show_progress`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_displays: list["Progress"] = []


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress bars, on a terminal or in a notebook, for the work done inside this block."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)) as display:
        _displays.append(display)
        try:
            yield
        finally:
            _displays.remove(display)


@contextmanager
def track(label: str | None, total: float | None) -> Iterator[Callable[[float], None]]:
    """Give a function that advances a bar towards `total`. With no label there is no bar."""
    if not _displays or label is None:
        yield lambda amount: None
        return
    display = _displays[-1]
    bar = display.add_task(label, total=total)
    try:
        yield lambda amount: display.advance(bar, amount)
    finally:
        display.remove_task(bar)
