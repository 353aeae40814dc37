"""Which files a command reads, so that its output never takes the place of one.

Python reports each file that any code opens to its audit hooks, so no command or reader has to list its inputs. Files
are told apart by device and inode, which links and other spellings of a path share.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mindread.runtime.errors import OutputError

# The one beside a table is read unasked, to learn whether a fit wrote that table.
_NEVER_AN_INPUT = "summary.json"

_watching: list["Inputs"] = []  # not a context variable, since images are read on other threads


class Inputs:
    """The files that have been opened."""

    def __init__(self, replaced: Iterable[Path]) -> None:
        self._replaced = {_identity(path): path for path in replaced}
        self._opened: set[tuple[int, int]] = set()

    def refuse_to_replace(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if _identity(path) in self._opened and path.name != _NEVER_AN_INPUT:
                raise OutputError(f"{path} is an input, and the result would take its place. Choose another --out.")

    def note(self, path: Any) -> None:
        if identity := _identity(path):
            self._opened.add(identity)
            if identity in self._replaced:
                self.refuse_to_replace([self._replaced[identity]])


@contextmanager
def watch_inputs(replaced: list[Path]) -> Iterator[Inputs]:
    """Note the files that this block opens, and stop it as soon as it opens one that is to be `replaced`."""
    _listen()
    inputs = Inputs(replaced)
    _watching.append(inputs)
    try:
        yield inputs
    finally:
        _watching.remove(inputs)
        inputs.refuse_to_replace(replaced)  # again, since a reader may have taken the refusal for a damaged file


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            for inputs in _watching:
                inputs.note(arguments[0])

    sys.addaudithook(hook)


def _identity(path: Any) -> tuple[int, int] | None:
    try:
        status = Path(os.fsdecode(path)).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino or hash(os.path.realpath(path))  # some network drives number no files
