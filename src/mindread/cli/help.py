"""A command's help, from the docstrings of the functions that it calls."""

import re
from typing import Any

from typer.core import TyperCommand

from mindread.runtime.docstrings import Entry, parameters_of

_FUNCTIONS = {
    "fit": ("read_trials", "fit"),
    "plan": ("plan", "fit"),
    "live": ("read_trials", "fit"),
    "classify": ("classify",),
    "regress": ("regress",),
    "predict": ("BrainResult.predict",),
    "demo": ("demo",),
}
_PYTHON_NAMES = {"stimulus": "stimuli"}


class Command(TyperCommand):
    """A flag's help is the first paragraph on the parameter of that name, and then whatever the flag itself says."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.explain()
        super().format_help(ctx, formatter)

    def explain(self) -> None:
        flags: dict[str, Any] = {_PYTHON_NAMES.get(str(each.name), str(each.name)): each for each in self.params}
        functions = reversed(_FUNCTIONS.get(str(self.name), ()))
        entries = {name: entry for function in functions for name, entry in parameters_of(function).items()}
        for name, flag in flags.items():
            if name in entries:
                flag.help = _help(entries[name], flag, flags)


def _help(entry: Entry, flag: Any, flags: dict[str, Any]) -> str:
    def as_flag(code: re.Match[str]) -> str:
        return flags[code[1]].opts[0] if code[1] in flags else code[1]

    parts = [re.sub(r"`([^`]+)`", as_flag, " ".join(entry.text.split("\n\n")[0].split()))]
    if flag.help:
        parts.append(flag.help)
    elif flag.multiple:
        parts.append("Can repeat.")
    default = entry.kind.partition(", default ")[2].strip('"')
    if default not in ("", "False") and flag.default is None:
        parts.append(f" [default: {default}]")
    return " ".join(parts)
