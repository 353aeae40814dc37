"""What goes wrong for users, as opposed to faults in the program."""

from numbers import Integral
from typing import Any


class MindreadError(ValueError):
    """Bad input. The message is one line that says what is wrong, where, and what to do."""


class MindreadWarning(UserWarning):
    """A result that should not be trusted as it stands. The message says why, and what to do."""


class ClusterError(MindreadError):
    """The cluster failed, not the input, so the same command can resume."""


class OutputError(MindreadError):
    """The result cannot go where it was to go. The work itself is sound, so the same command can resume."""


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """The value of an option that takes a whole number."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= (most or int(value)):
        return int(value)
    allowed = f"from {least} to {most:,}" if most else f"of at least {least}"
    raise MindreadError(f"{name} is {value!r}. Give a whole number {allowed}.")
