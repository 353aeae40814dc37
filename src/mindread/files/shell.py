"""A command as text that can be pasted into a shell."""

import re
import shlex
import sys
from collections.abc import Sequence

_BARE = re.compile(r"[\w./][\w./:=+-]*|--[\w-]+", re.ASCII)
_SPECIAL_IN_QUOTES = re.compile(r'["“”„$`\x00-\x1f]|!(?!=)|\\(\\|\Z)')
"""To a POSIX shell or to PowerShell, inside double quotes."""


def command_text(arguments: Sequence[str], windows: bool = sys.platform == "win32") -> str:
    """`mindread` with these arguments, quoted so that pasting it runs that and nothing else.

    Double quotes mean the same in POSIX shells, cmd.exe and PowerShell, except around a few characters. A word with
    one of those is written for this system's shell, which on Windows is PowerShell.
    """

    def written(word: str) -> str:
        if _BARE.fullmatch(word):
            return word
        if not _SPECIAL_IN_QUOTES.search(word):
            return f'"{word}"'
        return _for_powershell(word) if windows else shlex.quote(word)

    return " ".join(["mindread", *map(written, arguments)])


def _for_powershell(word: str) -> str:
    """Still in double quotes, since cmd.exe would run what follows an & in single ones."""
    escaped = re.sub("[“”„$`]", r"`\g<0>", word).replace('"', '""')
    return '"' + re.sub(r"[\x00-\x1f]", lambda control: f"$([char]{ord(control[0])})", escaped) + '"'
